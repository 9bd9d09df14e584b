"""Running out of memory, as a worker and the driver see it."""

from lrmt.errors import RunError

FEWEST_TOKENS = 32


def is_out_of_memory(error: BaseException) -> bool:
    """By its text: torch's CPU allocator raises a plain RuntimeError, and Ray wraps its own error."""
    signs = ("out of memory", "outofmemory", "can't allocate memory", "running low on memory")
    text = f"{type(error).__name__} {error}".lower()
    return isinstance(error, MemoryError) or any(sign in text for sign in signs)


def halved(micro_batch_tokens: int) -> int:
    if micro_batch_tokens <= FEWEST_TOKENS:
        raise RunError(
            "training ran out of memory even with one sentence at a time; "
            "use LoRA or a smaller model, or several workers with strategy=fsdp"
        )
    return micro_batch_tokens // 2
