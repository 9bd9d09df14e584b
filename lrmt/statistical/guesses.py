"""Translations for words that the corpus shows rarely or never."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import log

import numpy as np
from rapidfuzz import distance, process

from lrmt.statistical.alignment import Alignment
from lrmt.statistical.analogy import Relatives, Rules, mirrored
from lrmt.statistical.arrays import best_of_groups
from lrmt.statistical.spelling import SpellingModel
from lrmt.statistical.vocabulary import romanise, similarities

MAX_WORD_LENGTH = 40
MIN_COGNATES, MAX_COGNATES, MIN_COGNATE_LIKENESS = 30, 8_000, 0.55
MIN_NEIGHBOUR_LIKENESS = 0.7
MIN_PROBABILITY = 0.01

Guesses = dict[str, dict[str, float]]
"""The features of each candidate."""


@dataclass(frozen=True)
class Guesser:
    translations: dict[str, dict[str, float]]
    """The best few of each known word."""
    endings: Rules
    beginnings: Rules
    spelling: SpellingModel | None

    @classmethod
    def train(cls, alignment: Alignment, names: frozenset[str]) -> "Guesser":
        source_words, target_words = alignment.bitext.source_words, alignment.bitext.target_words
        source, target, counts = alignment.word_counts()
        is_usable = source_words.is_word[source] & target_words.is_word[target]
        is_usable &= np.maximum(source_words.lengths[source], target_words.lengths[target]) <= MAX_WORD_LENGTH
        source, target, counts = source[is_usable], target[is_usable], counts[is_usable]
        shares = counts / np.maximum(np.bincount(source, counts)[source], source_words.counts[source])
        likeness = similarities(source_words.romanised[source], target_words.romanised[target])
        translations: dict[str, dict[str, float]] = defaultdict(dict)
        cognates = []
        for pair in best_of_groups(source, shares + 0.05 * likeness, 3).tolist():
            word, other = source_words.words[source[pair]], target_words.words[target[pair]]
            if shares[pair] >= 0.15 and not (word == other and word in names):
                translations[word][other] = round(float(shares[pair]), 2)
                cognates += (
                    [(word, other)] if likeness[pair] >= MIN_COGNATE_LIKENESS and len(word) > 3 else []
                )
        spelling = None
        if len(cognates) >= MIN_COGNATES:
            spread = np.unique(np.linspace(0, len(cognates) - 1, MAX_COGNATES).astype(int))
            is_spelled = target_words.is_word & (target_words.lengths <= MAX_WORD_LENGTH)
            spelled = [target_words.words[index] for index in np.flatnonzero(is_spelled)]
            spelling = SpellingModel.train([cognates[index] for index in spread], spelled)
        endings, beginnings = (Relatives(way).learn_rules() for way in (translations, mirrored(translations)))
        return cls(dict(translations), endings, beginnings, spelling)

    def guess(self, words: Sequence[str]) -> dict[str, Guesses]:
        words = [word for word in words if len(word) <= MAX_WORD_LENGTH]
        spellings = self.spelling.respell(words) if self.spelling else {}
        guesses = {}
        for word in words:
            found: Guesses = defaultdict(dict)
            evidence = {
                "spelling": spellings.get(word, {}),
                "analogy": self._by_analogy(word),
                "neighbour": self._by_neighbours(word),
            }
            for kind, candidates in evidence.items():
                for candidate, probability in candidates.items():
                    if probability >= MIN_PROBABILITY:
                        found[candidate] |= {f"by_{kind}": 1, f"{kind}_score": log(probability)}
            guesses[word] = dict(found)
        return guesses

    def _by_analogy(self, word: str) -> dict[str, float]:
        found: dict[str, float] = defaultdict(float)
        for candidate, probability in self._relatives[0].translate(word, self.endings):
            found[candidate] += probability
        for candidate, probability in self._relatives[1].translate(word[::-1], self.beginnings):
            found[candidate[::-1]] += probability
        return found

    def _by_neighbours(self, word: str) -> dict[str, float]:
        """Through known words of nearly the same spelling: slips, variants, missing accents."""
        plain = romanise(word)
        spellings, known = self._by_initial.get(plain[0], ([], []))
        scorer = distance.Indel.normalized_similarity
        found: dict[str, float] = defaultdict(float)
        for _, likeness, index in process.extract(
            plain, spellings, scorer=scorer, limit=3, score_cutoff=MIN_NEIGHBOUR_LIKENESS
        ):
            if known[index] != word:
                for candidate, share in self.translations[known[index]].items():
                    found[candidate] += share * likeness**10
        return found

    @cached_property
    def _relatives(self) -> tuple[Relatives, Relatives]:
        return Relatives(self.translations), Relatives(mirrored(self.translations))

    @cached_property
    def _by_initial(self) -> dict[str, tuple[list[str], list[str]]]:
        groups: dict[str, tuple[list[str], list[str]]] = {}
        for word in self.translations:
            plain = romanise(word)
            spellings, known = groups.setdefault(plain[0], ([], []))
            spellings.append(plain)
            known.append(word)
        return groups
