"""Word alignment by two HMMs that are trained to agree (Liang, Taskar and Klein, 2006).

Rare words, of which a small corpus is mostly made, borrow from words with the same beginning and
lean towards words that are spelled like them.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from lrmt.statistical.arrays import in_threads, pack, unpack
from lrmt.statistical.bitext import Bitext, WordPairs
from lrmt.statistical.hmm import NO_JUMP, expect
from lrmt.statistical.vocabulary import Vocabulary, similarities

DIAGONAL_ITERATIONS, HMM_ITERATIONS = 3, 4
STEM_LENGTH = 4
STEM_PRIOR, SPELLING_PRIOR = 2.0, 1.0
"""As many occurrences as each is worth."""
LINK_THRESHOLD = 0.4
SHARDS = 2  # fixed, so that the sums do not depend on the machine


@dataclass(frozen=True)
class Alignment:
    """Links between positions in the bitext's flat arrays."""

    bitext: Bitext
    source: np.ndarray
    target: np.ndarray
    strength: np.ndarray

    def reversed(self) -> "Alignment":
        return Alignment(self.bitext.reversed(), self.target, self.source, self.strength)

    def word_counts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The source words, the target words and how often each pair is linked, in that order of keys."""
        keys = pack(self.bitext.source.values[self.source], self.bitext.target.values[self.target])
        distinct, inverse = np.unique(keys, return_inverse=True)
        return *unpack(distinct), np.bincount(inverse, self.strength).astype(np.float32)

    def partners(self) -> np.ndarray:
        """For each target position, the source position of its strongest link, or -1."""
        partners = np.full(len(self.bitext.target.values), -1, np.int32)
        order = np.argsort(self.strength, kind="stable")
        partners[self.target[order]] = self.source[order]
        return partners


def align(bitext: Bitext) -> Alignment:
    pairs = WordPairs.of(bitext)
    source_words, target_words = bitext.source_words, bitext.target_words
    likeness = similarities(source_words.romanised[pairs.source], target_words.romanised[pairs.target])
    prior = np.where(likeness > 0.5, SPELLING_PRIOR * likeness**3, 0).astype(np.float32)
    stems = _stems(source_words), _stems(target_words)
    stem_pairs = np.unique(pack(stems[0][pairs.source], stems[1][pairs.target]), return_inverse=True)[1]
    sides = [
        _Side(pairs.source, stems[0], np.bincount(bitext.source.values, minlength=len(source_words))),
        _Side(pairs.target, stems[1], np.bincount(bitext.target.values, minlength=len(target_words))),
    ]
    # Direction 0 generates the target from the source.
    tables = np.stack([0.05 + prior] * 2, axis=1)
    # The null word's table stays fixed: learning it would unlink words that always change places.
    nulls = [(side.counts / side.counts.sum()).astype(np.float32) for side in reversed(sides)]
    jump_counts = np.tile(0.5 ** np.abs(np.arange(2 * NO_JUMP + 1) - NO_JUMP - 1), (2, 1))
    strengths = np.empty(len(pairs.cells.values), np.float32)
    for iteration in range(DIAGONAL_ITERATIONS + HMM_ITERATIONS + 1):
        is_hmm = iteration >= DIAGONAL_ITERATIONS
        model = (tables, *nulls, _smooth_jumps(jump_counts), is_hmm)
        shards = in_threads(partial(_expect_shard, bitext, pairs, model, strengths), range(SHARDS))
        if iteration == DIAGONAL_ITERATIONS + HMM_ITERATIONS:
            break
        counts, jumps = (np.sum(parts, axis=0) for parts in zip(*shards, strict=True))
        jump_counts = jumps if is_hmm else jump_counts
        stem_counts = np.bincount(stem_pairs, counts + prior / 4).astype(np.float32)[stem_pairs]
        estimates = in_threads(partial(_estimate, sides, counts, prior, stem_counts), (0, 1))
        tables = np.stack(estimates, axis=1)

    cells = np.flatnonzero(strengths > LINK_THRESHOLD)
    rows = np.searchsorted(pairs.cells.offsets, cells, side="right") - 1
    i, j = np.divmod(cells - pairs.cells.offsets[rows], bitext.target.lengths[rows])
    return Alignment(
        bitext, bitext.source.offsets[rows] + i, bitext.target.offsets[rows] + j, strengths[cells]
    )


class _Side:
    """What the estimates need to know of one language's words."""

    def __init__(self, of_pair: np.ndarray, stems: np.ndarray, counts: np.ndarray) -> None:
        self.of_pair, self.stems, self.counts = of_pair, stems, counts
        self.share_of_stem = (counts / np.maximum(np.bincount(stems, counts), 1)[stems]).astype(np.float32)


def _stems(words: Vocabulary) -> np.ndarray:
    ids: dict[str, int] = {}
    return np.array([ids.setdefault(word[:STEM_LENGTH], len(ids)) for word in words.words], np.int32)


def _estimate(
    sides: list[_Side], counts: np.ndarray, prior: np.ndarray, stem_counts: np.ndarray, direction: int
) -> np.ndarray:
    """p(other word | given word) for each pair."""
    given, other = sides[direction], sides[1 - direction]
    linked = np.bincount(given.of_pair, counts, len(given.counts))
    stem_totals = (np.bincount(given.stems, linked)[given.stems] + 0.5).astype(np.float32)
    by_stem = stem_counts / stem_totals[given.of_pair] * other.share_of_stem[other.of_pair]
    table = (counts + prior + STEM_PRIOR * by_stem) / (linked + STEM_PRIOR).astype(np.float32)[given.of_pair]
    return table + np.float32(1e-6)


def _smooth_jumps(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=1, keepdims=True) + 2e-4


def _expect_shard(
    bitext: Bitext, pairs: WordPairs, model: tuple, strengths: np.ndarray, shard: int
) -> tuple[np.ndarray, np.ndarray]:
    counts, jump_counts = np.zeros(len(pairs.source), np.float32), np.zeros((2, 2 * NO_JUMP + 1))
    size = max(bitext.source.lengths.max(), bitext.target.lengths.max()) + 2
    expect(
        np.arange(shard, len(bitext.source), SHARDS),
        (bitext.source.values, bitext.target.values, pairs.cells.values),
        (bitext.source.offsets, bitext.target.offsets, pairs.cells.offsets),
        model,
        (counts, jump_counts, strengths, np.zeros((2, size, size)), np.zeros((2, size))),
        (np.zeros((size, size)), np.zeros((size, size)), np.zeros((5, size))),
    )
    return counts, jump_counts
