"""The aligner's expectation step, for both directions at once."""

import numpy as np

from lrmt.statistical.arrays import kernel
from lrmt.statistical.bitext import MAX_TOKENS

NULL_PROBABILITY = 0.1
NO_JUMP = MAX_TOKENS + 1
"""Where a jump of 0 stands in the jump tables."""


@kernel
def expect(rows: np.ndarray, ids: tuple, offsets: tuple, model: tuple, out: tuple, work: tuple) -> None:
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
    for k in range(states + 1):
        jump_counts[NO_JUMP + states + 1 - k] += earlier[k] * before[steps, k] / total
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
