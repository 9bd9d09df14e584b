"""Naive Bayes over character n-grams, trained on the user's own text."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lrmt.workbench.characters import Characters

_ORDERS = (1, 3, 5)
_BITS = 19
_TEXTS_AT_ONCE = 1000
_SMOOTHING = 2e-7  # a probability, not a count, so that a language with more text has no advantage


@dataclass(frozen=True)
class LanguageIdentifier:
    languages: tuple[str, ...]
    weights: np.ndarray
    """[language, n-gram bucket]: log probabilities."""

    @classmethod
    def train(cls, samples: Mapping[str, Sequence[str]]) -> "LanguageIdentifier":
        """Learn from a sample of each language, which may hold some text in the others.

        Each half of a sample is first cleaned by a model that has seen only the other halves.
        """
        halves = [{language: texts[half::2] for language, texts in samples.items()} for half in (0, 1)]
        clean: dict[str, list[str]] = {language: [] for language in samples}
        for seen, unseen in (halves, halves[::-1]):
            model = cls._count(seen)
            for language, texts in unseen.items():
                clean[language] += [texts[row] for row in np.flatnonzero(model.identify(texts) == language)]
        return cls._count({language: texts or samples[language] for language, texts in clean.items()})

    @classmethod
    def _count(cls, samples: Mapping[str, Sequence[str]]) -> "LanguageIdentifier":
        counts = np.zeros((len(samples), 1 << _BITS))
        for row, texts in zip(counts, samples.values(), strict=True):
            for buckets, _ in _ngrams(texts):
                row += np.bincount(buckets.ravel(), minlength=len(row))
        counts[:, 0] = 0  # n-grams without a letter
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        return cls(tuple(samples), np.log(shares + _SMOOTHING).astype(np.float32))

    def identify(self, texts: Sequence[str]) -> np.ndarray:
        """The likeliest language of each text."""
        best = [
            np.argmax([np.add.reduceat(row[buckets].sum(axis=0), starts) for row in self.weights], axis=0)
            for buckets, starts in _ngrams(texts)
        ]
        return np.array(self.languages)[np.concatenate([np.empty(0, np.intp), *best])]


def _ngrams(texts: Sequence[str]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For some texts at a time: their n-grams' buckets as [order, position], and where each starts."""
    reach = max(_ORDERS) - 1
    for first in range(0, len(texts), _TEXTS_AT_ONCE):
        padded = [
            " " * reach + unicodedata.normalize("NFC", t) for t in texts[first : first + _TEXTS_AT_ONCE]
        ]
        characters = Characters(padded, "Latn")
        letters = np.pad(characters.folded, (0, reach))
        hashes, buckets = np.zeros(len(characters.folded), np.uint32), []
        for order in range(1, reach + 2):
            hashes = (hashes + letters[order - 1 :][: len(hashes)]) * np.uint32(0x9E3779B1)
            if order in _ORDERS:
                buckets.append(hashes >> np.uint32(32 - _BITS))
        yield np.array(buckets, np.intp), characters.starts
