"""A chat model as a recipe or a spec names it."""

from contextlib import suppress
from typing import Any, Literal

from pydantic import Field

from lrmt.engines.card import ModelCard
from lrmt.prompts.tokenizer import ChatTokenizer
from lrmt.storage import Folder
from lrmt.translators.weights import Weights


class Model(Weights):
    engine: Literal["auto", "vllm", "shared-prefix", "openai"] = "auto"
    """`auto` is vLLM on GPUs and the shared-prefix engine on a CPU."""
    dtype: Literal["auto", "bfloat16", "float16", "float32"] = "auto"
    """`auto` is bfloat16 where the hardware has it, else float32."""
    attention: Literal["auto", "plain"] = "auto"
    """`plain` goes without the Dual Chunk Attention that a model asks for at long lengths."""
    window: int | None = Field(None, ge=1)
    """Tokens of prompt and output, where fewer than the model's own."""
    max_batch: int = Field(256, ge=1)
    tensor_parallel: int | None = Field(None, ge=1)
    pipeline_parallel: int | None = Field(None, ge=1)
    """Both are chosen from the GPUs' memory unless one is set."""
    tokenizer: str | None = None
    """For an API: the hub tokenizer that counts a sweep's budgets. Default: that of `name`."""
    concurrency: int = Field(8, ge=1, le=1024)
    """For an API: requests in flight."""
    reasoning_effort: str | None = None

    @property
    def is_remote(self) -> bool:
        return self.engine == "openai"

    def card(self, folder: Folder) -> ModelCard:
        from transformers import AutoConfig

        with self.loading(self.name):
            return ModelCard.from_config(
                AutoConfig.from_pretrained(self.location(folder), **self.hub_options)
            )

    def chat_tokenizer(self, folder: Folder, system: str, is_offline: bool = False) -> ChatTokenizer:
        from transformers import AutoTokenizer, GenerationConfig

        options: dict[str, Any] = self.hub_options | {"local_files_only": is_offline}
        if self.is_remote:  # the server applies the chat template; this one only counts
            with self.loading(
                self.tokenizer or self.name, "; name a tokenizer for its budgets with `tokenizer`"
            ):
                counter = AutoTokenizer.from_pretrained(self.tokenizer or self.name, **options)
            return ChatTokenizer(counter.backend_tokenizer.to_str(), "", "", ())
        location, stop_ids = self.location(folder), None
        with self.loading(self.name):
            tokenizer = AutoTokenizer.from_pretrained(location, **options)
        with suppress(OSError):  # a model need not have a generation config
            stop_ids = GenerationConfig.from_pretrained(location, **options).eos_token_id
        return ChatTokenizer.from_transformers(
            tokenizer, system, stop_ids if isinstance(stop_ids, list) else [stop_ids]
        )
