"""Sequences of unequal length as flat arrays, and how the inner loops are compiled and run."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeVar

import numba
import numpy as np
from joblib import cpu_count

T = TypeVar("T")
R = TypeVar("R")

# Kernels get their work arrays from the caller, so they need no reference counting (`_nrt`) and compile fast.
# Numba's cache notices a change only in a kernel's own file: after editing `step`, touch beam.py.
kernel: Any = numba.njit(
    cache=True,
    nogil=True,
    _nrt=False,
    error_model="numpy",
    fastmath={"reassoc", "contract"},
    no_cfunc_wrapper=True,
)


def in_threads(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`map` on the cores that this process may use. Kernels and NumPy release the GIL."""
    if len(items) < 2:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(min(cpu_count(), 8))
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


def offsets_of(lengths: Any) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The positions in each range, end to end."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def range_sums(values: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    totals = np.concatenate([[0], np.cumsum(values, dtype=np.float64)])
    return (totals[starts + lengths] - totals[starts]).astype(np.float32)


def best_of_groups(groups: np.ndarray, scores: np.ndarray, limit: int) -> np.ndarray:
    """The positions of each group's `limit` highest scores, by group and then best first."""
    bits = scores.astype(np.float32).view(np.int32).astype(np.int64)
    falling = np.where(bits < 0, bits + (1 << 32), (1 << 31) - 1 - bits)  # one sort is 3 times as fast as two
    order = np.argsort(groups.astype(np.int64) << 32 | falling, kind="stable")
    return order[ranks_in_groups(groups[order]) < limit]


def ranks_in_groups(sorted_groups: np.ndarray) -> np.ndarray:
    positions = np.arange(len(sorted_groups))
    is_first = np.diff(sorted_groups, prepend=-1) != 0
    return positions - np.maximum.accumulate(np.where(is_first, positions, 0))


def pack(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """Two ids as one key that sorts by the first."""
    return high.astype(np.int64) << 32 | low


def unpack(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (keys >> 32).astype(np.int32), (keys & 0xFFFFFFFF).astype(np.int32)


def find(sorted_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The position of each key, or -1."""
    if not len(sorted_keys):
        return np.full(len(keys), -1)
    positions = np.minimum(np.searchsorted(sorted_keys, keys), len(sorted_keys) - 1)
    return np.where(sorted_keys[positions] == keys, positions, -1)


@dataclass(frozen=True)
class Ragged:
    """Sequence `i` is `values[offsets[i] : offsets[i + 1]]`."""

    values: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, sequences: Iterable[Sequence[int]]) -> "Ragged":
        listed = list(sequences)
        values = np.fromiter(chain.from_iterable(listed), np.int32)
        return cls(values, offsets_of([len(sequence) for sequence in listed]))

    @classmethod
    def join(cls, *parts: "Ragged") -> "Ragged":
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(np.concatenate([part.values for part in parts]), offsets_of(lengths))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> np.ndarray:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def rows(self) -> np.ndarray:
        """The sequence that each value is in."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    def positions(self, rows: np.ndarray) -> "Ragged":
        """Where the values of `rows` are."""
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        return Ragged(ranges(starts, lengths), offsets_of(lengths))

    def take(self, rows: np.ndarray) -> "Ragged":
        positions = self.positions(rows)
        return positions.holding(self.values[positions.values])

    def holding(self, values: np.ndarray) -> "Ragged":
        return Ragged(values, self.offsets)

    def shifted(self, step: int, filler: int) -> np.ndarray:
        """For each value, the one `step` places on in its sequence."""
        positions, rows = np.arange(len(self.values)) + step, self.rows
        is_inside = (positions >= self.offsets[rows]) & (positions < self.offsets[rows + 1])
        return np.where(is_inside, self.values[np.where(is_inside, positions, 0)], filler)

    def lists(self) -> list[list[Any]]:
        values, offsets = self.values.tolist(), self.offsets.tolist()
        return [values[offsets[row] : offsets[row + 1]] for row in range(len(self))]
