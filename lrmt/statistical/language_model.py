"""N-gram language models in back-off form."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from lrmt.statistical.arrays import Ragged, kernel, offsets_of, pack, unpack
from lrmt.statistical.ngrams import index_ngrams
from lrmt.statistical.vocabulary import END, START

MIXER = 0x2545F4914F6CDD1D


@dataclass(frozen=True)
class LanguageModel:
    """A trie and, for each node, natural logarithms. The root's back-off is an unseen word's probability."""

    trie: np.ndarray
    probability: np.ndarray
    backoff: np.ndarray
    suffix: np.ndarray
    """The node of the n-gram without its first word."""

    def __post_init__(self) -> None:
        # Kernels follow these without checks, and the file may be a stranger's.
        nodes = np.arange(1, len(self.trie) + 1)
        parents = unpack(self.trie)[0]
        is_whole = len(self.probability) == len(self.backoff) == len(self.suffix) == len(nodes) + 1 > 1
        if not is_whole or not all(((0 <= up) & (up < nodes)).all() for up in (parents, self.suffix[1:])):  # noqa: SIM300
            raise ValueError("the language model is no trie")


class _Counts:
    """The n-grams of a text, with a slice of nodes for each order."""

    def __init__(self, text: Ragged, order: int) -> None:
        offsets = offsets_of(text.lengths + 2)
        values = np.full(offsets[-1], END, np.int32)
        values[offsets[:-1]] = START
        values[np.arange(len(text.values)) + 2 * text.rows + 1] = text.values
        self.trie, nodes = index_ngrams(Ragged(values, offsets), order)
        size = len(self.trie) + 1
        self.parent = np.concatenate([[0], unpack(self.trie)[0]])
        self.counts = np.bincount(nodes[1:].ravel(), minlength=size).astype(float)
        self.counts[:2] = 0  # the root, and <s>, which is never predicted
        self.suffix = np.zeros(size, np.int32)
        for length in range(2, order + 1):
            self.suffix[nodes[length, :-1]] = nodes[length - 1, 1:]
        self.suffix[0] = 0
        ends = np.maximum.accumulate(nodes.max(axis=1)) + 1
        self.levels = [slice(ends[length], ends[length + 1]) for length in range(order)]

    def sum_by_parent(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.parent[1:], values[1:], len(self.parent))

    def model(self, probability: np.ndarray, backoff: np.ndarray) -> LanguageModel:
        logs = (np.log(np.maximum(values, 1e-30)).astype(np.float32) for values in (probability, backoff))
        return LanguageModel(self.trie, next(logs), next(logs), self.suffix)


def kneser_ney(text: Ragged, order: int) -> LanguageModel:
    """Interpolated, with three discounts an order (Chen and Goodman, 1998)."""
    grams = _Counts(text, order)
    continuations = np.bincount(grams.suffix, minlength=len(grams.counts))
    counts = np.where(continuations > 0, continuations, grams.counts)  # longest n-grams, and those from <s>
    counts[:2] = 0
    discounts = np.zeros(len(counts))
    for level in grams.levels:
        capped = np.minimum(counts[level], 5).astype(int)
        discounts[level] = _discounts(np.bincount(capped, minlength=6))[np.minimum(capped, 3)]
    totals = grams.sum_by_parent(counts)
    backoff = np.where(totals > 0, grams.sum_by_parent(discounts) / np.maximum(totals, 1), 1)
    probability = np.zeros(len(counts))
    probability[0] = 1 / (grams.levels[0].stop - 1)  # every word but <s>, and one for the unseen
    for level in grams.levels:
        parent = grams.parent[level]
        own = (counts[level] - discounts[level]) / totals[parent]
        probability[level] = own + backoff[parent] * probability[grams.suffix[level]]
    backoff[0] *= probability[0]
    return grams.model(probability, backoff)


def _discounts(frequencies: np.ndarray) -> np.ndarray:
    """For the counts 0, 1, 2 and more, from the number of n-grams with each count."""
    n, counts = frequencies + 1.0, np.arange(1, 4)
    estimates = counts - (counts + 1) * n[1] / (n[1] + 2 * n[2]) * n[counts + 1] / n[counts]
    return np.concatenate([[0], np.clip(estimates, 0.2, counts - 0.05)])


def laplace_bigrams(text: Ragged) -> LanguageModel:
    """Add-one bigrams; the mass of a word's unseen successors is shared out by the add-one unigrams."""
    grams = _Counts(text, 2)
    size = grams.levels[0].stop - 1
    totals = grams.sum_by_parent(grams.counts)
    probability = (grams.counts + 1) / (totals[grams.parent] + size)
    unclaimed = 1 - grams.sum_by_parent(probability)
    backoff = unclaimed / np.maximum(1 - grams.sum_by_parent(probability[grams.suffix]), 1e-12)
    backoff[0] = 1 / (totals[0] + size)
    return grams.model(probability, backoff)


class LanguageModels:
    """Several models as one hashed automaton. Each reads its own column of the output's tokens."""

    def __init__(self, models: Mapping[str, LanguageModel]) -> None:
        self.names = list(models)
        roots = offsets_of([len(model.suffix) for model in models.values()])
        size = 1 << int(2 * roots[-1]).bit_length()
        table = (np.full(size, -1), np.zeros(size, np.float32), np.zeros(size, np.int32))
        suffixes = []
        for root, model in zip(roots, models.values(), strict=False):
            parents, words = unpack(model.trie)
            states = _shortest_states(model.suffix, parents) + np.int32(root)
            _fill(pack(parents + root, words), model.probability[1:].astype(np.float32), states[1:], table)
            suffixes.append(np.concatenate([[root], model.suffix[1:] + root]))
        backoff = np.concatenate([model.backoff for model in models.values()])
        self.automaton = (*table, backoff.astype(np.float32), np.concatenate(suffixes).astype(np.int32))
        self.roots = roots[:-1]
        self.starts = self.roots + 1

    def score(self, tokens: Ragged, is_sentence: bool) -> np.ndarray:
        """The log probability [sequence, model]: from <s> to </s>, or with no context."""
        scores = np.zeros((len(tokens), len(self.names)), np.float32)
        starts = self.starts if is_sentence else self.roots
        _score(self.automaton, starts, tokens.values, tokens.offsets, is_sentence, scores)
        return scores


def _shortest_states(suffix: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Each node's longest suffix that something follows, so that more hypotheses recombine."""
    is_context = np.zeros(len(suffix), bool)
    is_context[parents] = is_context[0] = True
    states = np.arange(len(suffix), dtype=np.int32)
    while len(ends := np.flatnonzero(~is_context[states])):
        states[ends] = suffix[states[ends]]
    return states


@kernel
def _slot(keys: np.ndarray, key: int) -> int:
    slot = (key * MIXER >> 29) & (len(keys) - 1)
    while keys[slot] != key and keys[slot] != -1:
        slot = (slot + 1) & (len(keys) - 1)
    return slot


@kernel
def _fill(keys: np.ndarray, probabilities: np.ndarray, states: np.ndarray, table: tuple) -> None:
    for index in range(len(keys)):
        slot = _slot(table[0], keys[index])
        table[0][slot], table[1][slot], table[2][slot] = keys[index], probabilities[index], states[index]


@kernel
def step(automaton: tuple, state: int, word: int) -> tuple[float, int]:
    """The log probability of `word`, and the state after it."""
    keys, probabilities, states, backoff, suffix = automaton
    total = 0.0
    while True:
        slot = _slot(keys, state << 32 | word)
        if keys[slot] != -1:
            return total + probabilities[slot], np.int64(states[slot])  # type: ignore[return-value]
        total += backoff[state]
        if suffix[state] == state:
            return total, state
        state = suffix[state]


@kernel
def _score(
    automaton: tuple,
    starts: np.ndarray,
    tokens: np.ndarray,
    offsets: np.ndarray,
    has_end: bool,
    out: np.ndarray,
) -> None:
    for row in range(len(out)):
        for model in range(len(starts)):
            state = starts[model]
            for position in range(offsets[row], offsets[row + 1] + has_end):
                word = tokens[position, model] if position < offsets[row + 1] else END
                score, state = step(automaton, state, word)
                out[row, model] += score
