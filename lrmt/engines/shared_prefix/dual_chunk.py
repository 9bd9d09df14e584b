"""Dual Chunk Attention (An et al. 2024), with which Qwen2.5-1M reads past the length it was trained on.

Positions restart in every chunk. A key is always rotated to its place in its chunk; a query is rotated
in one of three ways, by how many chunks back the key lies: 0, 1, or 2 and more.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from torch import Tensor

ENDLESS = 1 << 60


@dataclass(frozen=True)
class DualChunk:
    """The defaults make one endless chunk, which is ordinary attention."""

    chunk_size: int = ENDLESS
    local_size: int = 0
    trained_length: int = ENDLESS

    @classmethod
    def from_config(cls, config: Mapping[str, int] | None) -> "DualChunk":
        if not config:
            return cls()
        trained_length = config.get("original_max_position_embeddings") or ENDLESS
        return cls(config["chunk_size"], config["local_size"], trained_length)

    @property
    def period(self) -> int:
        return self.chunk_size - self.local_size

    def rotary_positions(self, positions: Tensor, chunks_back: int) -> Tensor:
        """Where queries are rotated to; keys are rotated as for 0."""
        within = positions % self.period
        if chunks_back == 0:
            return within
        if chunks_back == 1:
            return (within + self.period).clamp(max=self.chunk_size)
        return within.fill_(min(2 * self.period - 1, self.chunk_size))

    def spans(self, query_chunk: int, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
        """The keys from `start` to `stop` as (chunks back, start, stop), for the queries of one chunk."""
        own, previous = query_chunk * self.period, (query_chunk - 1) * self.period
        for chunks_back, low, high in ((0, own, stop), (1, previous, own), (2, start, previous)):
            if max(low, start) < min(high, stop):
                yield chunks_back, max(low, start), min(high, stop)

    def score_factor(self, prompt_length: int) -> float:
        """Queries and keys both grow with the prompt's length, so their product grows by the square."""
        return max(1.0, 0.1 * math.log(max(prompt_length, 1) / self.trained_length) + 1) ** 2
