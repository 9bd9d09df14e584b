"""The words of one language, by number."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from anyascii import anyascii
from rapidfuzz import distance, process

from lrmt.statistical.arrays import Ragged
from lrmt.statistical.tokens import LITERAL, NUMBER, is_word

RESERVED = ("<s>", "</s>", "<unknown>", NUMBER, LITERAL)
START, END, UNKNOWN, NUMBER_ID, LITERAL_ID = range(len(RESERVED))
OWN_CLASS_WORDS = 150


def is_placeholder(ids: np.ndarray) -> np.ndarray:
    return (ids == NUMBER_ID) | (ids == LITERAL_ID)


def romanise(word: str) -> str:
    """A spelling that can be compared across scripts and accents."""
    return word if word.isascii() else anyascii(word).lower() or word


def similarities(first: Sequence[str] | np.ndarray, second: Sequence[str] | np.ndarray) -> np.ndarray:
    """How much of their spelling the words of each pair share, from 0 to 1."""
    step = 1 << 17
    scorer = distance.Indel.normalized_similarity
    parts = [
        process.cpdist(first[start : start + step], second[start : start + step], scorer=scorer)
        for start in range(0, len(first), step)
    ]
    return np.concatenate([np.empty(0, np.float32), *parts])


@dataclass(frozen=True)
class Vocabulary:
    words: list[str]
    """The reserved ones, then the most frequent first."""
    counts: np.ndarray

    @classmethod
    def of(cls, sentences: Iterable[Iterable[str]]) -> "Vocabulary":
        counts = Counter(chain.from_iterable(sentences))
        words = [*RESERVED, *(word for word, _ in counts.most_common() if word not in RESERVED)]
        return cls(words, np.array([counts[word] for word in words], np.int32))

    def extended(self, sentences: Iterable[Iterable[str]]) -> "Vocabulary":
        """With the other words of `sentences`, which count as never seen."""
        new = [word for word in Vocabulary.of(sentences).words if word not in self.ids]
        return Vocabulary(self.words + new, np.pad(self.counts, (0, len(new))))

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    def encode(self, sentences: Iterable[Iterable[str]]) -> Ragged:
        ids = self.ids
        return Ragged.of([ids.get(word, UNKNOWN) for word in sentence] for sentence in sentences)

    @cached_property
    def romanised(self) -> np.ndarray:
        symbols = (chr(index + 1) for index in range(len(RESERVED)))  # each is like itself alone
        return np.array([*symbols, *map(romanise, self.words[len(RESERVED) :])], object)

    @cached_property
    def is_word(self) -> np.ndarray:
        return np.array([is_word(word) for word in self.words])

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.array([1 if word.startswith("<") else len(word) for word in self.words], np.int32)

    @cached_property
    def classes(self) -> np.ndarray:
        """A frequent word is a class of its own; the others go by their ending."""
        return np.array([self.class_of(word) for word in self.words], np.int32)

    def class_of(self, word: str) -> int:
        index = self.ids.get(word, OWN_CLASS_WORDS)
        return index if index < OWN_CLASS_WORDS else self._endings.get(word[-2:], UNKNOWN)

    @cached_property
    def _endings(self) -> dict[str, int]:
        counts = Counter(word[-2:] for word in self.words[OWN_CLASS_WORDS : np.count_nonzero(self.counts)])
        common = (ending for ending, count in counts.most_common() if count >= 10)
        return {ending: index for index, ending in enumerate(common, OWN_CLASS_WORDS)}
