"""Phrase pairs and their scores. An entry points at one of its occurrences in the aligned text."""

from dataclasses import dataclass

import numpy as np

from lrmt.statistical.alignment import Alignment
from lrmt.statistical.arrays import (
    Ragged,
    best_of_groups,
    find,
    offsets_of,
    pack,
    range_sums,
    ranges,
    unpack,
)
from lrmt.statistical.extraction import Extractor, add_word_pairs, link_counts
from lrmt.statistical.ngrams import find_ngrams, index_ngrams
from lrmt.statistical.options import Options
from lrmt.statistical.vocabulary import similarities

MAX_SOURCE_LENGTH, MAX_TARGET_LENGTH = 5, 6
ENTRIES_PER_PHRASE = 20
DISCOUNT = 0.8
FEATURES = (
    "forward",
    "backward",
    "lexical_forward",
    "lexical_backward",
    "rarity",
    "long_rarity",
    "unlinked_source",
    "unlinked_target",
    "likeness",
    "punctuation_changed",
    "deletion",
    "in_lexicon",
)


@dataclass(frozen=True)
class PhraseTable:
    trie: np.ndarray
    first_entry: np.ndarray
    """For each node of the trie of source phrases, where its entries begin."""
    spans: np.ndarray
    """[entry, (source start, target start, target length)]"""
    features: np.ndarray
    orientations: np.ndarray
    class_orientations: np.ndarray
    """What to expect of a word that has no entry, by its class."""
    target: np.ndarray
    partners: np.ndarray

    @classmethod
    def train(cls, alignment: Alignment, lexicon_rows: int = 0) -> "PhraseTable":
        """The last `lexicon_rows` sentence pairs are a lexicon's entries."""
        return _Builder(alignment, lexicon_rows).table()

    def options(self, source: Ragged) -> Options:
        starts, lengths, nodes = find_ngrams(self.trie, source, MAX_SOURCE_LENGTH)
        counts = self.first_entry[nodes + 1] - self.first_entry[nodes]
        entries = ranges(self.first_entry[nodes], counts)
        starts, lengths = np.repeat(starts, counts), np.repeat(lengths, counts)
        source_start, target_start, target_length = self.spans[entries].T
        positions = ranges(target_start, target_length)
        partners = self.partners[positions]
        return Options(
            starts,
            lengths,
            Ragged(self.target[positions].astype(np.int32), offsets_of(target_length)),
            np.where(partners < 0, -1, partners + np.repeat(starts - source_start, target_length)),
            dict(zip(FEATURES, self.features[entries].T.astype(np.float32, order="C"), strict=True)),
            self.orientations[entries].astype(np.float32),
        )


class _Builder:
    def __init__(self, alignment: Alignment, lexicon_rows: int) -> None:
        self.rows = len(alignment.bitext.source)
        self.text_rows = self.rows - lexicon_rows
        self.alignment, self.row_weights = add_word_pairs(alignment, self.text_rows)
        self.bitext = self.alignment.bitext
        self.extractor = Extractor(self.alignment, MAX_TARGET_LENGTH)
        self.trie, self.source_nodes = index_ngrams(self.bitext.source, MAX_SOURCE_LENGTH)
        target_trie, self.target_nodes = index_ngrams(self.bitext.target, MAX_TARGET_LENGTH)
        self.target_totals = np.zeros((2, len(target_trie) + 1))
        self.lexical = (
            _lexical_scores(alignment, self.alignment),
            _lexical_scores(alignment.reversed(), self.alignment.reversed()),
        )
        self.word_ways: list[np.ndarray] = []
        self.class_ways: list[np.ndarray] = []

    def table(self) -> PhraseTable:
        # One source length at a time, so that only the kept entries of the others take memory.
        parts = [self._entries(phrases) for phrases in self.extractor.phrases(MAX_SOURCE_LENGTH)]
        entries = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
        start, length, target_start, target_length = entries["phrase"].T
        counts = entries["count"]
        features = np.empty((len(counts), len(FEATURES)), np.float16)
        for name, values in self._features(entries).items():
            features[:, FEATURES.index(name)] = values
        per_node = np.bincount(self.source_nodes[length, start], minlength=len(self.trie) + 1)
        return PhraseTable(
            self.trie,
            offsets_of(per_node).astype(np.int32),
            np.stack([start, target_start, target_length], axis=1),
            features,
            entries["orientations"],
            np.log(np.hstack(self.class_ways)).astype(np.float32),
            self.bitext.target.values,
            self.alignment.partners(),
        )

    def _entries(self, phrases: np.ndarray) -> dict[str, np.ndarray]:
        start, length, target_start, target_length = phrases
        rows = self.bitext.source.rows[start]
        keys = pack(self.source_nodes[length, start], self.target_nodes[target_length, target_start])
        distinct, pairs = np.unique(keys, return_inverse=True)
        sources, targets = unpack(distinct)
        counts = np.bincount(pairs, self.row_weights[rows])
        discounts = DISCOUNT * np.minimum(counts, 1)
        for totals, values in zip(self.target_totals, (counts, discounts), strict=True):
            totals += np.bincount(targets, values, len(totals))

        lexical_forward = range_sums(self.lexical[0], target_start, target_length)
        lexical_backward = range_sums(self.lexical[1], start, length)
        examples = best_of_groups(pairs, lexical_forward + lexical_backward, 1)
        lexical_forward, lexical_backward = lexical_forward[examples], lexical_backward[examples]
        spare = np.bincount(sources, discounts)[sources] * np.exp(lexical_forward)
        forward = np.log((counts - discounts + spare) / np.bincount(sources, counts)[sources])
        is_entry = (
            (rows >= self.text_rows) & (rows < self.rows) & (length == self.bitext.source.lengths[rows])
        )
        in_lexicon = np.bincount(pairs, is_entry & (target_length == self.bitext.target.lengths[rows])) > 0
        promise = forward + 0.2 * (lexical_forward + lexical_backward) + 10 * in_lexicon
        kept = best_of_groups(sources, promise, ENTRIES_PER_PHRASE)
        orientations = self._orientations(phrases, rows < self.text_rows, pairs, examples)
        columns = {
            "phrase": phrases.T[examples].astype(np.int32),
            "count": counts.astype(np.float32),
            "forward": forward.astype(np.float32),
            "lexical_forward": lexical_forward,
            "lexical_backward": lexical_backward,
            "in_lexicon": in_lexicon,
            "orientations": orientations,
        }
        return {name: values[kept] for name, values in columns.items()}

    def _orientations(
        self, phrases: np.ndarray, is_text: np.ndarray, pairs: np.ndarray, examples: np.ndarray
    ) -> np.ndarray:
        """Each pair's own counts, smoothed by those of its edge word and of that word's class."""
        start, length, _, target_length = phrases
        words, weights = self.bitext.source_words, is_text & (target_length > 0)
        sides = []
        for side, ways in enumerate(self.extractor.orientations(phrases)):
            edges = self.bitext.source.values[start + side * (length - 1)]
            if len(self.word_ways) == side:  # the one-word phrases come first
                overall = _smooth(np.zeros_like(ways), ways, weights, np.full((1, 3), 1 / 3), 3)
                overall = np.repeat(overall, words.classes.max() + 1, axis=0)
                self.class_ways.append(_smooth(words.classes[edges], ways, weights, overall, 10))
                self.word_ways.append(_smooth(edges, ways, weights, self.class_ways[side][words.classes], 4))
            sides.append(_smooth(pairs, ways, weights, self.word_ways[side][edges[examples]], 2))
        return np.log(np.hstack(sides)).astype(np.float16)

    def _features(self, entries: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        start, length, target_start, target_length = entries["phrase"].T
        counts, bitext, links = entries["count"], self.bitext, self.alignment
        totals, spare = self.target_totals[:, self.target_nodes[target_length, target_start]]
        own = counts - DISCOUNT * np.minimum(counts, 1)
        source_ids, target_ids = bitext.source.values[links.source], bitext.target.values[links.target]
        likeness = similarities(
            bitext.source_words.romanised[source_ids], bitext.target_words.romanised[target_ids]
        )
        most_alike = np.zeros(len(bitext.target.values), np.float32)
        np.maximum.at(most_alike, links.target, likeness)
        is_kept = np.bincount(links.source, likeness == 1, len(bitext.source.values)) > 0
        marks_lost = ~bitext.source_words.is_word[bitext.source.values] & ~is_kept
        marks_new = ~bitext.target_words.is_word[bitext.target.values] & (most_alike < 1)
        target_span = target_start, target_length
        return {name: entries[name] for name in FEATURES if name in entries} | {
            "backward": np.log((own + spare * np.exp(entries["lexical_backward"])) / totals),
            "rarity": 1 / np.maximum(counts, 1),
            "long_rarity": (length > 1) / np.maximum(counts, 1),
            "unlinked_source": range_sums(self.extractor.source_links == 0, start, length),
            "unlinked_target": range_sums(self.extractor.target_links == 0, *target_span),
            "likeness": range_sums(most_alike, *target_span),
            "punctuation_changed": range_sums(marks_lost, start, length)
            + range_sums(marks_new, *target_span),
            "deletion": target_length == 0,
        }


def _smooth(
    groups: np.ndarray, ways: np.ndarray, weights: np.ndarray, prior: np.ndarray, strength: float
) -> np.ndarray:
    counts = np.bincount(groups * 3 + ways, weights, prior.size).reshape(-1, 3) + strength * prior
    return counts / counts.sum(axis=1, keepdims=True)


def _lexical_scores(counted: Alignment, scored: Alignment) -> np.ndarray:
    """At each target position of `scored`, the log of its word's mean probability given its links."""
    source, target, counts = counted.word_counts()
    words = counted.bitext.target
    size = len(counted.bitext.target_words)
    unlinked = np.bincount(words.values, link_counts(counted)[1] == 0, size) + 0.1
    occurrences = np.bincount(counted.bitext.source.values)
    totals = np.maximum(np.bincount(source, counts, len(occurrences)), occurrences) + 0.5
    keys = pack(scored.bitext.source.values[scored.source], scored.bitext.target.values[scored.target])
    probabilities = (counts / totals[source])[find(pack(source, target), keys)]
    links = link_counts(scored)[1]
    mean = np.bincount(scored.target, probabilities, len(links)) / np.maximum(links, 1)
    return np.log(np.where(links > 0, mean, (unlinked / unlinked.sum())[scored.bitext.target.values]))
