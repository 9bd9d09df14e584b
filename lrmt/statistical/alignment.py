"""Word alignment by two HMMs that are trained to agree (Liang, Taskar and Klein, 2006).

Rare words, of which a small corpus is mostly made, borrow from words with the same beginning and
lean towards words that are spelled like them.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from lrmt.statistical.arrays import in_threads, kernel, pack, unpack
from lrmt.statistical.bitext import MAX_TOKENS, Bitext, WordPairs
from lrmt.statistical.vocabulary import Vocabulary, similarities

DIAGONAL_ITERATIONS, HMM_ITERATIONS = 3, 4
STEM_LENGTH = 4
STEM_PRIOR, SPELLING_PRIOR = 2.0, 1.0
"""As many occurrences as each is worth."""
NULL_PROBABILITY = 0.15
LINK_THRESHOLD = 0.4
NO_JUMP = MAX_TOKENS + 1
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
    nulls = (sides[1].null_table(None) + 0.02, sides[0].null_table(None) + 0.02)
    jump_counts = np.tile(0.5 ** np.abs(np.arange(2 * NO_JUMP + 1) - NO_JUMP - 1), (2, 1))
    strengths = np.empty(len(pairs.cells.values), np.float32)
    for iteration in range(DIAGONAL_ITERATIONS + HMM_ITERATIONS + 1):
        is_hmm = iteration >= DIAGONAL_ITERATIONS
        model = (tables, *nulls, _smooth_jumps(jump_counts), is_hmm)
        shards = in_threads(partial(_expect_shard, bitext, pairs, model, strengths), range(SHARDS))
        if iteration == DIAGONAL_ITERATIONS + HMM_ITERATIONS:
            break
        counts = sum((shard[0] for shard in shards), np.float32(0))
        jump_counts = sum(shard[1] for shard in shards) if is_hmm else jump_counts
        stem_counts = np.bincount(stem_pairs, counts + prior / 4).astype(np.float32)[stem_pairs]
        estimates = in_threads(partial(_estimate, sides, counts, prior, stem_counts), (0, 1))
        tables, nulls = (
            np.stack([table for table, _ in estimates], axis=1),
            (estimates[1][1], estimates[0][1]),
        )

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

    def null_table(self, linked: np.ndarray | None) -> np.ndarray:
        unlinked = self.counts + 0.01 if linked is None else np.maximum(self.counts - linked, 0) + 0.01
        return (unlinked / unlinked.sum()).astype(np.float32)


def _stems(words: Vocabulary) -> np.ndarray:
    ids: dict[str, int] = {}
    return np.array([ids.setdefault(word[:STEM_LENGTH], len(ids)) for word in words.words], np.int32)


def _estimate(
    sides: list[_Side], counts: np.ndarray, prior: np.ndarray, stem_counts: np.ndarray, direction: int
) -> tuple[np.ndarray, np.ndarray]:
    """p(other word | given word) for each pair, and p(given word | nothing)."""
    given, other = sides[direction], sides[1 - direction]
    linked = np.bincount(given.of_pair, counts, len(given.counts))
    stem_totals = (np.bincount(given.stems, linked)[given.stems] + 0.5).astype(np.float32)
    by_stem = stem_counts / stem_totals[given.of_pair] * other.share_of_stem[other.of_pair]
    table = (counts + prior + STEM_PRIOR * by_stem) / (linked + STEM_PRIOR).astype(np.float32)[given.of_pair]
    return table + np.float32(1e-6), given.null_table(linked)


def _smooth_jumps(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=1, keepdims=True) + 2e-4


def _expect_shard(
    bitext: Bitext, pairs: WordPairs, model: tuple, strengths: np.ndarray, shard: int
) -> tuple[np.ndarray, np.ndarray]:
    counts, jump_counts = np.zeros(len(pairs.source), np.float32), np.zeros((2, 2 * NO_JUMP + 1))
    size = max(bitext.source.lengths.max(), bitext.target.lengths.max()) + 2
    _expect(
        np.arange(shard, len(bitext.source), SHARDS),
        (bitext.source.values, bitext.target.values, pairs.cells.values),
        (bitext.source.offsets, bitext.target.offsets, pairs.cells.offsets),
        model,
        (counts, jump_counts, strengths, np.zeros((2, size, size)), np.zeros((2, size))),
        (np.zeros((size, size)), np.zeros((size, size)), np.zeros((5, size))),
    )
    return counts, jump_counts


@kernel
def _expect(rows: np.ndarray, ids: tuple, offsets: tuple, model: tuple, out: tuple, work: tuple) -> None:
    source, target, cells = ids
    source_offsets, target_offsets, cell_offsets = offsets
    tables, target_null, source_null, jumps, is_hmm = model
    counts, jump_counts, strengths, scores, nulls = out
    for row in rows:
        n, m = source_offsets[row + 1] - source_offsets[row], target_offsets[row + 1] - target_offsets[row]
        first = cell_offsets[row]
        for j in range(m):
            nulls[0, j] = NULL_PROBABILITY * target_null[target[target_offsets[row] + j]]
        for i in range(n):
            nulls[1, i] = NULL_PROBABILITY * source_null[source[source_offsets[row] + i]]
            for j in range(m):
                pair = cells[first + i * m + j]
                scores[0, j, i + 1] = (1 - NULL_PROBABILITY) * tables[pair, 0]
                scores[1, i, j + 1] = (1 - NULL_PROBABILITY) * tables[pair, 1]
        for side in range(2):
            states, steps = (n, m) if side == 0 else (m, n)
            if is_hmm:
                _hmm_posteriors(
                    scores[side], nulls[side], states, steps, jumps[side], jump_counts[side], work
                )
            else:
                _diagonal_posteriors(scores[side], nulls[side], states, steps)
        for i in range(n):
            for j in range(m):
                forward, backward = scores[0, j, i + 1], scores[1, i, j + 1]
                counts[cells[first + i * m + j]] += forward * backward
                strengths[first + i * m + j] = (forward + backward) / 2


@kernel
def _diagonal_posteriors(scores: np.ndarray, nulls: np.ndarray, states: int, steps: int) -> None:
    for j in range(steps):
        total = nulls[j] * states / 3
        for i in range(1, states + 1):
            gap = (i - 0.5) / states - (j + 0.5) / steps
            scores[j, i] /= 1 + 60 * gap * gap
            total += scores[j, i]
        for i in range(1, states + 1):
            scores[j, i] /= total


@kernel
def _hmm_posteriors(
    scores: np.ndarray,
    nulls: np.ndarray,
    states: int,
    steps: int,
    jumps: np.ndarray,
    jump_counts: np.ndarray,
    work: tuple,
) -> None:
    """Turns emissions [step, state] into posteriors. State 0 is the start; a null step keeps its state."""
    before, linked, vectors = work
    norms, scales, after, emitted, earlier = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    size, one = np.uint64(states + 1), np.uint64(1)  # unsigned indices let the loops vectorise
    for k in range(states + 1):
        total = 0.0
        for i in range(1, states + 2):
            total += jumps[NO_JUMP + i - k]
        norms[k], before[0, k] = 1 / total, k == 0
    for j in range(steps):
        for k in range(states + 1):
            linked[j, k] = 0
        for k in range(states + 1):
            mass, base = before[j, k] * norms[k], np.uint64(NO_JUMP - k)
            for to in range(one, size):
                linked[j, to] += mass * jumps[base + to]
        total = 0.0
        for k in range(states + 1):
            linked[j, k] *= scores[j, k]
            before[j + 1, k] = linked[j, k] + before[j, k] * nulls[j]
            total += before[j + 1, k]
        scales[j] = 1 / total
        for k in range(states + 1):
            before[j + 1, k] *= scales[j]
    total = 0.0
    for k in range(states + 1):
        earlier[k] = jumps[NO_JUMP + states + 1 - k] * norms[k]
        total += earlier[k] * before[steps, k]
    for j in range(steps - 1, -1, -1):
        for k in range(states + 1):
            after[k] = earlier[k] * scales[j]
            emitted[k] = scores[j, k] * after[k]
            scores[j, k] = linked[j, k] * after[k] / total
        for k in range(states + 1):
            mass, base, onward = before[j, k] * norms[k] / total, np.uint64(NO_JUMP - k), 0.0
            for to in range(one, size):
                step = jumps[base + to] * emitted[to]
                onward += step
                jump_counts[base + to] += mass * step
            earlier[k] = onward * norms[k] + nulls[j] * after[k]
