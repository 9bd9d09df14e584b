"""Keys and values: segments that many sequences share, and the tails that are their own."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from lrmt.engines.base import TokenIds


@dataclass(frozen=True)
class CacheShape:
    num_layers: int
    num_heads: int
    head_size: int
    dtype: torch.dtype
    device: torch.device


class KVCache:
    """For each layer, a tensor [key or value, rows, heads, columns, head size]."""

    def __init__(self, shape: CacheShape, num_rows: int, num_columns: int = 0) -> None:
        size = (2, num_rows, shape.num_heads, num_columns, shape.head_size)
        # Zeros, since whatever is masked must still be finite.
        self.layers = [
            torch.zeros(size, dtype=shape.dtype, device=shape.device) for _ in range(shape.num_layers)
        ]

    @property
    def capacity(self) -> int:
        return self.layers[-1].shape[3]

    def resize(self, num_columns: int, keep: int, rows: Tensor | slice = slice(None)) -> None:
        """Keep `rows` and the first `keep` columns. A layer at a time, so the cache never exists twice."""
        for index, old in enumerate(self.layers):
            kept = old[:, rows, :, :keep]
            new = old.new_zeros((*kept.shape[:3], num_columns, kept.shape[4]))
            new[:, :, :, :keep] = kept
            self.layers[index] = new

    def drop_rows(self, holes: list[int], fillers: list[int], num_rows: int, keep: int) -> None:
        """Move the rows `fillers` into `holes`, then forget all but the first `num_rows`."""
        to, source = (torch.tensor(rows, device=self.layers[0].device) for rows in (holes, fillers))
        for index, layer in enumerate(self.layers):
            if holes:
                layer[:, to, :, :keep] = layer[:, source, :, :keep]
            self.layers[index] = layer[:, :num_rows]


@dataclass(eq=False)
class Segment:
    """Tokens that sequences share, after those of `parent`: a prefix, or an instruction that follows it."""

    cache: KVCache
    scale: float
    """What attention scores are multiplied by."""
    parent: "Segment | None" = None
    ids: TokenIds = field(default_factory=lambda: np.empty(0, np.int32))

    @property
    def start(self) -> int:
        return self.parent.stop if self.parent else 0

    @property
    def stop(self) -> int:
        return self.start + len(self.ids)

    def lineage(self) -> Iterator["Segment"]:
        if self.parent:
            yield from self.parent.lineage()
        yield self


class Tails:
    """The own tokens of sequences that start together after `shared`, a row each, from column 0."""

    SPARE_COLUMNS = 64

    def __init__(self, shape: CacheShape, shared: Segment, lengths: list[int]) -> None:
        self.shared = shared
        self.lengths = torch.tensor(lengths, device=shape.device)
        self.width = max(lengths)
        self.cache = KVCache(shape, len(lengths), self.width + self.SPARE_COLUMNS)

    def __len__(self) -> int:
        return len(self.lengths)

    def grow(self) -> None:
        """Add the token that the next decoding step writes."""
        if self.width == self.cache.capacity:
            self.cache.resize(self.width + max(self.width // 2, self.SPARE_COLUMNS), keep=self.width)
        self.width, self.lengths = self.width + 1, self.lengths + 1

    def layout(self) -> tuple[Tensor, Tensor]:
        """Each place's position in the whole prompt, and whether it holds a token: both [rows, width]."""
        columns = torch.arange(self.width, device=self.lengths.device)
        return (self.shared.stop + columns).expand(len(self), -1), columns < self.lengths[:, None]

    def repeat_rows(self, rows: list[int]) -> None:
        index = torch.tensor(rows, device=self.lengths.device)
        self.cache.resize(self.cache.capacity, keep=self.width, rows=index)
        self.lengths = self.lengths[index]

    def keep_rows(self, is_kept: list[bool]) -> list[int]:
        """Drop rows, moving as few as can be. Returns the old row now in each place."""
        num_kept = sum(is_kept)
        holes = [row for row in range(num_kept) if not is_kept[row]]
        fillers = [row for row in range(num_kept, len(is_kept)) if is_kept[row]]
        self.cache.drop_rows(holes, fillers, num_kept, self.width)
        moved = dict(zip(holes, fillers, strict=True))
        order = [moved.get(row, row) for row in range(num_kept)]
        self.lengths = self.lengths[order]
        return order
