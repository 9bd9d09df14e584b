"""What lrmt needs to know of a model without loading its weights."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lrmt.errors import InputError

SHARED_PREFIX_ARCHITECTURES = ("llama", "mistral", "qwen2", "qwen3")


@dataclass(frozen=True)
class ModelCard:
    architecture: str
    num_layers: int
    num_heads: int
    num_kv_heads: int
    head_size: int
    hidden_size: int
    ffn_size: int
    vocabulary_size: int
    positions: int
    has_tied_embeddings: bool = False
    sliding_window: int | None = None
    dual_chunk: Mapping[str, int] | None = field(default=None, hash=False)

    @classmethod
    def from_config(cls, config: Any) -> "ModelCard":
        config = config.get_text_config()
        try:
            heads = config.num_attention_heads
            # A model with some full layers sees its whole prompt, where an engine can run it.
            layers = set(getattr(config, "layer_types", None) or ["sliding_attention"])
            is_ours = config.model_type in SHARED_PREFIX_ARCHITECTURES
            slides = "sliding_attention" in layers and (is_ours or len(layers) == 1)
            experts = getattr(config, "num_local_experts", None) or getattr(config, "num_experts", None) or 1
            ffn_size = getattr(config, "moe_intermediate_size", None) or getattr(
                config, "intermediate_size", None
            )
            return cls(
                config.model_type,
                config.num_hidden_layers,
                heads,
                getattr(config, "num_key_value_heads", None) or heads,
                getattr(config, "head_dim", None) or config.hidden_size // heads,
                config.hidden_size,
                experts * (ffn_size or 4 * config.hidden_size),
                config.vocab_size,
                config.max_position_embeddings,
                bool(getattr(config, "tie_word_embeddings", False)),
                getattr(config, "sliding_window", None) if slides else None,
                getattr(config, "dual_chunk_attention_config", None),
            )
        except AttributeError as error:
            raise InputError(
                f"a {config.model_type} model is not a chat model that can be prompted"
            ) from error

    @property
    def num_layer_parameters(self) -> int:
        attention = 2 * (self.num_heads + self.num_kv_heads) * self.head_size
        return self.num_layers * self.hidden_size * (attention + 3 * self.ffn_size)

    @property
    def num_parameters(self) -> int:
        embeddings = self.vocabulary_size * self.hidden_size
        return self.num_layer_parameters + embeddings * (1 if self.has_tied_embeddings else 2)

    @property
    def kv_values_per_token(self) -> int:
        return 2 * self.num_layers * self.num_kv_heads * self.head_size

    def needs_dual_chunk(self, num_tokens: int) -> bool:
        return self.dual_chunk is not None and num_tokens > self.dual_chunk["chunk_size"]


# The many-shot paper's models, so that its sweep can be planned offline. A run reads the real configs.
KNOWN_CARDS = {
    "Qwen/Qwen2.5-7B-Instruct-1M": ModelCard(
        *("qwen2", 28, 28, 4, 128, 3584, 18944, 152064, 1_010_000),
        dual_chunk={"chunk_size": 262144, "local_size": 8192, "original_max_position_embeddings": 262144},
    ),
    "nvidia/Llama-3.1-Nemotron-8B-UltraLong-1M-Instruct": ModelCard(
        "llama", 32, 32, 8, 128, 4096, 14336, 128256, 1 << 20
    ),
}
