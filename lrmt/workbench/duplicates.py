"""Exact and near duplicates, found from a few bytes a row."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from lrmt.workbench.characters import Characters

SKETCH_BYTES = 64
NONE = -1
_BASE = 0x9E3779B97F4A7C15
_MULTIPLIERS = np.random.RandomState(0).randint(0, 1 << 32, (2, SKETCH_BYTES), np.uint32) | np.uint32(1)
_ROWS_AT_ONCE = 1 << 16


class Hashes:
    """Hashes of one side of some rows. Those of a row do not depend on its neighbours."""

    def __init__(self, text: Characters) -> None:
        self._text = text
        bounds = np.append(text.starts, len(text.codes))
        self.exact = _Spans(text.codes).hash(bounds[:-1], bounds[1:])
        self._positions = np.flatnonzero(text.folded != 0)
        self._bounds = np.searchsorted(self._positions, bounds)
        self._letters = _Spans(text.folded[self._positions])
        self.loose = self._letters.hash(self._bounds[:-1], self._bounds[1:])
        """Equal for texts that differ only in case, spacing and punctuation."""

    def min_hashes(self, side: int) -> np.ndarray:
        """[row, hash]: the least hash of a row's word pairs, under each of many hash functions."""
        begins = self._text.stands_alone[self._positions]
        begins[:1] = True
        begins[1:] |= np.diff(self._positions) > 1
        words = np.flatnonzero(begins)
        first_words = np.searchsorted(words, self._bounds)
        sizes = np.diff(first_words)
        ends = np.minimum(np.append(words, [len(begins)] * 2)[2:], np.repeat(self._bounds[1:], sizes))
        pairs = (self._letters.hash(words, ends) >> np.uint64(32)).astype(np.uint32)
        # A row without words resembles only itself.
        least = self.exact.astype(np.uint32)[:, None] * _MULTIPLIERS[side]
        # Rows of one length form a box, over which numpy finds minima many times faster than by reduceat.
        for size in np.unique(sizes[sizes > 0]):
            rows = np.flatnonzero(sizes == size)
            box = pairs[first_words[rows] + np.arange(size)[:, None]]
            least[rows] = (box[:, :, None] * _MULTIPLIERS[side]).min(axis=0)
        return least


def combine(hashes: Sequence[np.ndarray]) -> np.ndarray:
    """One hash a row from one for each side."""
    return hashes[0] if len(hashes) == 1 else _mix(hashes[0]) + hashes[1]


def sketches(sides: Sequence[Hashes]) -> np.ndarray:
    """[row, byte]: two rows agree in about the share of bytes that they have of word pairs in common."""
    least = np.minimum.reduce([side.min_hashes(index) for index, side in enumerate(sides)])
    return (least * np.uint32(0x9E3779B1) >> np.uint32(24)).astype(np.uint8)


def first_equal(hashes: np.ndarray) -> np.ndarray:
    """For each row the first earlier one with its hash, or NONE."""
    _, first, group = np.unique(hashes, return_index=True, return_inverse=True)
    return np.where(first[group] == np.arange(len(hashes)), NONE, first[group])


def first_similar(all_sketches: np.ndarray, rows: np.ndarray, similarity: float) -> np.ndarray:
    """For each of `rows` the place in `rows` of an earlier one with a similar sketch, or NONE.

    Only rows that agree in a band of four bytes are compared, each with the first of its group.
    """
    found = np.full(len(rows), NONE)
    places = np.arange(len(rows), dtype=np.uint64)
    for band in all_sketches.view(np.uint32).T:
        keys = np.sort(band[rows].astype(np.uint64) << np.uint64(32) | places)
        order = keys.astype(np.uint32)
        repeats = np.flatnonzero(np.diff(keys >> np.uint64(32)) == 0) + 1
        heads = np.maximum.accumulate(np.where(np.diff(repeats, prepend=-1) > 1, repeats - 1, 0))
        is_open = found[order[repeats]] == NONE
        later, earlier = order[repeats[is_open]], order[heads[is_open]]
        for start in range(0, len(later), _ROWS_AT_ONCE):
            a, b = later[start : start + _ROWS_AT_ONCE], earlier[start : start + _ROWS_AT_ONCE]
            agreement = (all_sketches[rows[a]] == all_sketches[rows[b]]).sum(axis=1)
            is_similar = agreement >= similarity * SKETCH_BYTES
            found[a[is_similar]] = b[is_similar]
    return found


class _Spans:
    """The polynomial hash of any span of `values`, from one running sum."""

    def __init__(self, values: np.ndarray) -> None:
        powers, self._inverse_powers = _powers(len(values).bit_length())
        self._sums = np.zeros(len(values) + 1, np.uint64)
        np.multiply(values, powers[: len(values)], out=self._sums[1:], dtype=np.uint64, casting="unsafe")
        np.cumsum(self._sums, out=self._sums)

    def hash(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        return _mix((self._sums[ends] - self._sums[starts]) * self._inverse_powers[starts])


@cache
def _powers(bits: int) -> tuple[np.ndarray, np.ndarray]:
    up, down = (np.cumprod(np.full(1 << bits, base, np.uint64)) for base in (_BASE, pow(_BASE, -1, 1 << 64)))
    return up, down


def _mix(hashes: np.ndarray) -> np.ndarray:
    hashes = (hashes ^ hashes >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)
    return (hashes ^ hashes >> np.uint64(29)) * np.uint64(0x94D049BB133111EB)
