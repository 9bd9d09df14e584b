"""Sentence pairs as numbers, and the word pairs that meet in them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lrmt.errors import InputError
from lrmt.statistical.arrays import Ragged, kernel, offsets_of
from lrmt.statistical.vocabulary import Vocabulary

MAX_TOKENS = 250
"""Aligning a pair takes time in the cube of its length."""

Sentences = Sequence[Sequence[str]]


def can_align(source: Sequence[object], target: Sequence[object]) -> bool:
    return 0 < len(source) <= MAX_TOKENS and 0 < len(target) <= MAX_TOKENS


@dataclass(frozen=True)
class Bitext:
    source_words: Vocabulary
    target_words: Vocabulary
    source: Ragged
    target: Ragged

    @classmethod
    def of(
        cls, sources: Sentences, targets: Sentences, words: tuple[Vocabulary, Vocabulary] | None = None
    ) -> "Bitext":
        """The pairs that `can_align`."""
        pairs = [pair for pair in zip(sources, targets, strict=True) if can_align(*pair)]
        if not pairs:
            raise InputError(
                f"no pair has from 1 to {MAX_TOKENS} words on each side; give one sentence a row"
            )
        sources, targets = zip(*pairs, strict=True)
        source_words, target_words = words or (Vocabulary.of(sources), Vocabulary.of(targets))
        return cls(source_words, target_words, source_words.encode(sources), target_words.encode(targets))

    def reversed(self) -> "Bitext":
        return Bitext(self.target_words, self.source_words, self.target, self.source)


@dataclass(frozen=True)
class WordPairs:
    """The distinct pairs of a source and a target word that share a sentence pair."""

    source: np.ndarray
    target: np.ndarray
    cells: Ragged
    """For each sentence pair, a source × target matrix of word pair numbers."""

    @classmethod
    def of(cls, bitext: Bitext) -> "WordPairs":
        source, target = bitext.source, bitext.target
        offsets = offsets_of(source.lengths * target.lengths)
        cells, sources, targets = (np.empty(offsets[-1], np.int32) for _ in range(3))
        count = _number_pairs(
            np.argsort(source.values, kind="stable"),
            source.rows,
            (source.values, target.values, cells, sources, targets),
            (source.offsets, target.offsets, offsets),
            np.full(len(bitext.target_words), -1, np.int32),
        )
        return cls(sources[:count].copy(), targets[:count].copy(), Ragged(cells, offsets))


@kernel
def _number_pairs(
    by_word: np.ndarray, rows: np.ndarray, ids: tuple, offsets: tuple, latest: np.ndarray
) -> int:
    source, target, cells, pair_sources, pair_targets = ids
    source_offsets, target_offsets, cell_offsets = offsets
    count = 0
    for position in by_word:
        word, row = source[position], rows[position]
        length = target_offsets[row + 1] - target_offsets[row]
        first_cell = cell_offsets[row] + (position - source_offsets[row]) * length
        for j in range(length):
            other = target[target_offsets[row] + j]
            if latest[other] < 0 or pair_sources[latest[other]] != word:
                latest[other], pair_sources[count], pair_targets[count] = count, word, other
                count += 1
            cells[first_cell + j] = latest[other]
    return count
