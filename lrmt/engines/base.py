"""The interface of every engine."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

TokenIds = NDArray[np.int32]
REFUSED = "refused: "
"""How the error of a refused sentence begins, whether the model or its server declined."""


@dataclass(frozen=True, eq=False)
class Prefix:
    """The token ids that many requests begin with. They hold the same object, never a copy."""

    ids: TokenIds = field(default_factory=lambda: np.empty(0, np.int32))

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True, eq=False)
class Request:
    """A prompt as `prefix` then `tail` for a local engine, or as `chat` for a remote one."""

    prefix: Prefix = field(default_factory=Prefix)
    tail: tuple[int, ...] = ()
    chat: tuple[str, str, str] = ("", "", "")
    """The system message, and the user's turn as its shared start and its own end."""
    max_tokens: int = 512
    temperature: float | None = 0.0
    """None leaves it to a remote API, and is greedy elsewhere."""
    seed: int = 0
    ignore_eos: bool = False

    @property
    def num_prompt_tokens(self) -> int:
        return len(self.prefix) + len(self.tail)


@dataclass(frozen=True)
class Completion:
    """The output as `token_ids` from a local engine, or as `text` from a remote one."""

    finish_reason: Literal["stop", "length", "error"]
    token_ids: Sequence[int] = ()
    text: str | None = None
    prompt_tokens: int = 0
    cached_tokens: int = 0
    """Prompt tokens whose keys and values were not computed for this request."""
    output_tokens: int = 0
    error: str | None = None
    is_retryable: bool = False


class Engine(ABC):
    @abstractmethod
    def submit(self, requests: Sequence[Request]) -> None:
        """Queue requests, also while others run. Those sent together may share more than their prefix."""

    @abstractmethod
    def step(self) -> list[tuple[Request, Completion]]:
        """Do some work, and return the requests that it finished."""

    def settings(self) -> dict[str, object]:
        """What the engine really runs with."""
        return {}

    def close(self) -> None:  # noqa: B027
        """Give back the memory that dropping the engine would not."""

    def stream(self, *groups: Sequence[Request]) -> Iterator[tuple[Request, Completion]]:
        """Run groups of requests together, and yield each as it finishes."""
        num_left = sum(map(len, groups))
        for group in groups:
            self.submit(group)
        while num_left:
            finished = self.step()
            num_left -= len(finished)
            yield from finished

    def generate(self, requests: Sequence[Request]) -> list[Completion]:
        completions = dict(self.stream(requests))
        return [completions[request] for request in requests]


def common_length(first: TokenIds, second: TokenIds) -> int:
    """How many ids two sequences begin with in common."""
    length = min(len(first), len(second))
    differs = first[:length] != second[:length]
    return int(differs.argmax()) if differs.any() else length


def refuse_overlong(request: Request, window: int) -> Completion | None:
    """The error for a request that cannot fit; a prompt is never cut."""
    if request.num_prompt_tokens + request.max_tokens <= window:
        return None
    error = (
        f"too long: {request.num_prompt_tokens} prompt tokens and up to {request.max_tokens} "
        f"output tokens exceed the window of {window}"
    )
    return Completion("error", prompt_tokens=request.num_prompt_tokens, error=error)
