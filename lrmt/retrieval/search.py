"""The examples nearest to a sentence."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Protocol

import numpy as np

from lrmt.corpus.pairs import Pairs
from lrmt.corpus.splits import overlap_key

Example = tuple[str, str]
MIN_CONTAINED_LETTERS = 25  # a shorter sentence is found inside other text by chance
BLOCK = 256


class Index(Protocol):
    def scores(self, queries: Sequence[str]) -> Iterator[np.ndarray]:
        """For each query, the score of every text, valid until the next is asked for."""


def nearest(
    index: Index, pool: Pairs, queries: Sequence[str], k: int, avoided: Sequence[Sequence[str]] | None = None
) -> list[list[Example]]:
    """Each query's `k` best pairs, best first. None holds, on either side, one of its `avoided` sentences."""
    found = []
    for scores, sentences in zip(index.scores(queries), avoided or [()] * len(queries), strict=True):
        keys = list(map(overlap_key, sentences))
        examples = ((pool.sources[row], pool.targets[row]) for row in _ranked(scores, k + len(keys)))
        found.append(list(islice((pair for pair in examples if not (keys and _holds(pair, keys))), k)))
    return found


def _holds(example: Example, keys: Sequence[str]) -> bool:
    return any(
        key == side or (len(key) >= MIN_CONTAINED_LETTERS and key in side)
        for side in map(overlap_key, example)
        for key in keys
    )


def _ranked(scores: np.ndarray, expected: int) -> Iterator[int]:
    """Every row from the best down, sorting no more than is asked for."""
    done, count = 0, max(expected, 1)
    while done < len(scores):
        yield from top(scores, count)[done:].tolist()
        done, count = count, 4 * count


def top(scores: np.ndarray, count: int) -> np.ndarray:
    """The rows of the `count` highest scores. Ties go to the earlier row, so more only adds rows."""
    maxima = np.maximum.reduceat(scores, np.arange(0, len(scores), BLOCK))
    bounds = maxima if count <= len(maxima) else scores
    floor = np.partition(bounds, -min(count, len(bounds)))[-min(count, len(bounds))]  # enough rows reach it
    rows = (BLOCK * np.flatnonzero(maxima >= floor)[:, None] + np.arange(BLOCK)).ravel()
    rows = rows[: np.searchsorted(rows, len(scores))]
    rows = rows[scores[rows] >= floor]
    is_above = scores[rows] > floor
    rows = np.concatenate([rows[is_above], rows[~is_above][:count]])
    return rows[np.argsort(-scores[rows], kind="stable")[:count]]
