"""How many GPUs one replica of a model needs for a prompt's KV cache, and how it is split over them."""

from dataclasses import dataclass

from lrmt.engines.card import ModelCard

GIB = 1 << 30
USABLE_SHARE = 0.92  # of a GPU's memory; the rest is CUDA's own
ACTIVATION_GIB = 2.5
TAIL_TOKENS = 32_768  # the sentences in flight: 256 of 128 tokens
BYTES = {"float32": 4, "bfloat16": 2, "float16": 2}


@dataclass(frozen=True)
class Sharding:
    tensor_parallel: int = 1
    pipeline_parallel: int = 1

    @property
    def size(self) -> int:
        return self.tensor_parallel * self.pipeline_parallel

    def __str__(self) -> str:
        return f"TP {self.tensor_parallel} × PP {self.pipeline_parallel}"


def kv_gib(card: ModelCard, num_tokens: int, dtype: str) -> float:
    return card.kv_values_per_token * num_tokens * BYTES[dtype] / GIB


def weights_gib(card: ModelCard, dtype: str) -> float:
    return card.num_parameters * BYTES[dtype] / GIB


def gib_per_gpu(card: ModelCard, num_tokens: int, dtype: str, sharding: Sharding) -> float:
    """The memory that each GPU must have."""
    share_of_layers = -(-card.num_layers // sharding.pipeline_parallel) / card.num_layers
    # Past one KV head a GPU, tensor parallelism copies the cache instead of splitting it.
    kv = kv_gib(card, num_tokens + TAIL_TOKENS, dtype) / min(sharding.tensor_parallel, card.num_kv_heads)
    weights = weights_gib(card, dtype) / sharding.tensor_parallel
    return ((kv + weights) * share_of_layers + ACTIVATION_GIB) / USABLE_SHARE


def choose_sharding(
    card: ModelCard, num_tokens: int, dtype: str, gpu_gib: float, gpus_per_node: int
) -> Sharding | None:
    """The fewest GPUs of a node that fit. Pipeline stages idle in turn, so they are the last resort."""
    tensor_sizes = [size for size in range(1, gpus_per_node + 1) if _splits_heads(card, size)]
    choices = (
        Sharding(tensor, stages) for stages in range(1, card.num_layers + 1) for tensor in tensor_sizes
    )
    return next(
        (choice for choice in choices if gib_per_gpu(card, num_tokens, dtype, choice) <= gpu_gib), None
    )


def _splits_heads(card: ModelCard, size: int) -> bool:
    return card.num_heads % size == 0 and (card.num_kv_heads % size == 0 or size % card.num_kv_heads == 0)
