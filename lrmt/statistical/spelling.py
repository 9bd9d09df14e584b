"""Respelling a word as the other language would: a phrase-based model whose words are characters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lrmt.statistical.alignment import align
from lrmt.statistical.bitext import Bitext
from lrmt.statistical.decoder import Chart, Search
from lrmt.statistical.language_model import LanguageModel, LanguageModels, kneser_ney
from lrmt.statistical.phrase_table import PhraseTable
from lrmt.statistical.vocabulary import Vocabulary

ORDER = 6
CANDIDATES = 8
SEARCH = Search(beam=10, reordering_words=0)
WEIGHTS = {
    "forward": 0.5,
    "backward": 0.3,
    "lexical_forward": 0.1,
    "lexical_backward": 0.1,
    "rarity": -0.3,
    "deletion": -0.5,
    "characters": 0.7,
    "phrases": -0.5,
    "lm": 0.5,
}


@dataclass(frozen=True)
class SpellingModel:
    source: Vocabulary
    target: Vocabulary
    table: PhraseTable
    language_model: LanguageModel

    @classmethod
    def train(cls, cognates: Sequence[tuple[str, str]], target_words: Sequence[str]) -> "SpellingModel":
        sources, targets = ([_spell(word) for word in side] for side in zip(*cognates, strict=True))
        spelled = [_spell(word) for word in target_words]
        source, target = Vocabulary.of(sources), Vocabulary.of(targets + spelled)
        table = PhraseTable.train(align(Bitext.of(sources, targets, (source, target))))
        return cls(source, target, table, kneser_ney(target.encode(spelled), ORDER))

    @cached_property
    def _models(self) -> LanguageModels:
        return LanguageModels({"lm": self.language_model})

    def _chart(self, words: Sequence[str]) -> Chart:
        source = self.source.encode(map(_spell, words))
        options = self.table.options(source)
        options.features["characters"] = options.words.lengths.astype(np.float32)
        options.features["phrases"] = np.ones(len(options), np.float32)
        return Chart(source, options, options.words.values[:, None].copy(), self._models)

    @cached_property
    def _alphabet(self) -> set[str]:
        letters = self.source.encode([letter] for letter in self.source.words)
        is_missing = self.table.options(letters).untranslated(len(letters))
        return {self.source.words[index] for index in np.flatnonzero(~is_missing)}

    def respell(self, words: Sequence[str]) -> dict[str, dict[str, float]]:
        """The likely spellings of each word, and their probabilities."""
        words = [word for word in words if self._alphabet.issuperset(_spell(word))]
        if not words:
            return {}
        chart = self._chart(words)
        found = chart.decode(WEIGHTS, SEARCH, CANDIDATES)
        shares = np.exp(found.scores - found.scores[np.searchsorted(found.sentence, found.sentence)])
        shares /= np.bincount(found.sentence, shares)[found.sentence]
        spellings: dict[str, dict[str, float]] = {word: {} for word in words}
        letters = self.target.words
        for row, ids, share in zip(
            found.sentence.tolist(), chart.words(found).lists(), shares.tolist(), strict=True
        ):
            if spelling := "".join([letters[index] for index in ids]).replace("^", "").replace("$", ""):
                spellings[words[row]].setdefault(spelling, share)
        return spellings


def _spell(word: str) -> str:
    return f"^{word}$"
