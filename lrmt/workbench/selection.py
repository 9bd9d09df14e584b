"""Choosing the sentences that cover the most vocabulary (appendix A of the many-shot paper)."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count

import numpy as np
import regex
from scipy import sparse

from lrmt.corpus.words import words

_THRESHOLD_STEP = 0.9  # a chosen sentence is worth at least this share of the best one left
_SYLLABLE = regex.compile(r"[\p{Ideographic}\p{Hira}\p{Kana}\p{Hang}\p{Ethi}\p{lb=SA}\p{sc=Java}\p{sc=Bali}]")


class Vocabulary:
    """The words of many sentences, as numbers."""

    def __init__(self, texts: Iterable[str]) -> None:
        numbers: dict[str, int] = defaultdict(count().__next__)
        ids, ends, letters = array("i"), array("q", [0]), array("i")
        for text in texts:
            found = words(text.lower())
            ids.extend(map(numbers.__getitem__, found))
            ends.append(len(ids))
            letters.append(_weigh("".join(found)))
        self._ids, self._ends = np.asarray(ids), np.asarray(ends)
        self.sizes, self.letters = np.diff(self._ends), np.asarray(letters)
        self.frequencies = np.bincount(self._ids, minlength=len(numbers))
        self.presence = sparse.csr_array(
            (np.ones(len(ids), np.float32), self._ids.copy(), self._ends.copy()),
            shape=(len(self.sizes), len(numbers)),
        )
        """[sentence, word]: 1 where the word occurs."""
        self.presence.sum_duplicates()
        self.presence.data[:] = 1

    def sequence(self, row: int) -> list[int]:
        return self._ids[self._ends[row] : self._ends[row + 1]].tolist()

    def distinct(self, row: int) -> np.ndarray:
        return self.presence.indices[self.presence.indptr[row] : self.presence.indptr[row + 1]]


class DiverseOrder:
    """Yields sentences, the most valuable first; call `accept` for each that is taken.

    A word is worth 1 / (1 + n)², n being the accepted sentences that hold it, and a sentence the
    worth of its distinct words over its length. Worth only falls, so one product of a matrix and a vector
    finds all that may pass a threshold, and each is checked again in its turn.
    """

    def __init__(self, vocabulary: Vocabulary, is_eligible: np.ndarray, costs: np.ndarray) -> None:
        self._vocabulary, self._is_open, self._costs = vocabulary, is_eligible.copy(), np.maximum(costs, 1)
        self._uses = np.zeros(len(vocabulary.frequencies), np.float32)
        self._worth = np.ones(len(vocabulary.frequencies), np.float32)
        self._accepted = _Containment(vocabulary.frequencies, min(vocabulary.sizes[is_eligible].min(), 4))
        self.num_contained = 0

    def __iter__(self) -> Iterator[int]:
        patience = 100 + len(self._is_open) // 50  # so many checks cost as much as a new product
        while self._is_open.any():
            scores = np.where(self._is_open, self._vocabulary.presence @ self._worth / self._costs, -1)
            threshold = scores.max() * _THRESHOLD_STEP
            rows = np.flatnonzero(scores >= threshold)
            misses = 0
            for row in rows[np.argsort(-scores[rows], kind="stable")].tolist():
                if self._worth[self._vocabulary.distinct(row)].sum() < threshold * self._costs[row]:
                    if (misses := misses + 1) > patience:
                        break
                    continue
                self._is_open[row] = False
                if self._accepted.overlaps(self._vocabulary.sequence(row)):
                    self.num_contained += 1
                else:
                    yield row

    def accept(self, row: int) -> None:
        ids = self._vocabulary.distinct(row)
        self._uses[ids] += 1
        self._worth[ids] = (1 + self._uses[ids]) ** -2
        self._accepted.add(self._vocabulary.sequence(row))


class _Containment:
    """Finds whether a sequence of words lies within an added one, or holds one.

    Either way the longer has the shorter's anchor: the run of `size` words at its rarest word.
    """

    def __init__(self, frequencies: np.ndarray, size: int) -> None:
        self._frequency, self._size = frequencies.tolist().__getitem__, size
        self._by_run: dict[tuple[int, ...], list[str]] = defaultdict(list)
        self._by_anchor: dict[tuple[int, ...], list[str]] = defaultdict(list)

    def add(self, ids: list[int]) -> None:
        text = _spell(ids)
        self._by_anchor[self._anchor(ids)].append(text)
        for run in self._runs(ids):
            self._by_run[run].append(text)

    def overlaps(self, ids: list[int]) -> bool:
        text = _spell(ids)
        if any(text in other for other in self._by_run.get(self._anchor(ids), ())):
            return True
        return any(other in text for run in self._runs(ids) for other in self._by_anchor.get(run, ()))

    def _runs(self, ids: list[int]) -> set[tuple[int, ...]]:
        return set(zip(*(ids[start:] for start in range(self._size)), strict=False))

    def _anchor(self, ids: list[int]) -> tuple[int, ...]:
        start = min(ids.index(min(ids, key=self._frequency)), len(ids) - self._size)
        return tuple(ids[start : start + self._size])


def _weigh(letters: str) -> int:
    """A character that stands for a syllable or a word counts as several letters."""
    return len(letters) if letters.isascii() else len(letters) + 2 * len(_SYLLABLE.findall(letters))


def _spell(ids: list[int]) -> str:
    return f" {' '.join(map(str, ids))} "
