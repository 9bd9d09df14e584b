"""IBM Model 1 with a bigram language model, after section 5.4 of the Bhinneka Korpus paper."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np
from pydantic import Field

from lrmt.config import Config
from lrmt.statistical.arrays import best_of_groups, in_threads, kernel, offsets_of, pack, ranges
from lrmt.statistical.bitext import Bitext, WordPairs
from lrmt.statistical.decoder import Chart, Search
from lrmt.statistical.language_model import LanguageModel, LanguageModels, laplace_bigrams
from lrmt.statistical.options import Options
from lrmt.statistical.prepared import Prepared
from lrmt.statistical.segments import OutputWords, Segment, System
from lrmt.statistical.vocabulary import Vocabulary

MIN_PROBABILITY = 1e-12
POSITION_TENSION = 4.0
CHOICES_PER_WORD = 5


class Ibm1Settings(Config):
    iterations: int = Field(25, ge=1, le=1000)
    start: Literal["positions", "uniform"] = "positions"
    lm_weight: float = Field(0.1, ge=0)


@dataclass(frozen=True)
class TranslationTable:
    """p(target word | source word) for each pair of words that met."""

    source: np.ndarray
    target: np.ndarray
    probability: np.ndarray
    from_null: np.ndarray
    """For each target word."""

    @classmethod
    def train(cls, bitext: Bitext, settings: Ibm1Settings) -> "TranslationTable":
        pairs, target = WordPairs.of(bitext), bitext.target
        # As in NLTK, a word that a target sentence repeats counts once.
        _, kinds, repeats = np.unique(
            pack(target.rows, target.values), return_inverse=True, return_counts=True
        )
        text = (pairs.cells.values, pairs.cells.offsets, target.values, target.offsets, 1 / repeats[kinds])
        table, from_null = np.ones(len(pairs.source)), np.ones(len(bitext.target_words))
        work = np.zeros(target.lengths.max())
        for tension in [POSITION_TENSION] * (settings.start == "positions") + [0.0] * settings.iterations:
            counts, null_counts = np.zeros_like(table), np.zeros_like(from_null)
            _count(text, table, from_null, tension, (counts, null_counts, work))
            table = np.maximum(counts / np.bincount(pairs.source, counts)[pairs.source], MIN_PROBABILITY)
            from_null = np.maximum(null_counts / null_counts.sum(), MIN_PROBABILITY)
        return cls(pairs.source, pairs.target, table, from_null)


@kernel
def _count(text: tuple, table: np.ndarray, from_null: np.ndarray, tension: float, out: tuple) -> None:
    """One expectation step. With `tension`, words at like relative positions get more of the counts."""
    cells, cell_offsets, target, offsets, weights = text
    counts, null_counts, totals = out
    for row in range(len(offsets) - 1):
        first, m = offsets[row], offsets[row + 1] - offsets[row]
        n = (cell_offsets[row + 1] - cell_offsets[row]) // m
        for j in range(m):
            totals[j] = from_null[target[first + j]]
        for is_counting in range(2):
            for i in range(n):
                for j in range(m):
                    pair = cells[cell_offsets[row] + i * m + j]
                    share = table[pair]
                    if tension:
                        share *= np.exp(-tension * np.abs((i + 0.5) / n - (j + 0.5) / m))
                    if is_counting:
                        counts[pair] += share * totals[j]
                    else:
                        totals[j] += share
            for j in range(0 if is_counting else m):
                totals[j] = weights[first + j] / totals[j]
                null_counts[target[first + j]] += from_null[target[first + j]] * totals[j]


@dataclass(frozen=True)
class Ibm1Model:
    """Replaces each word in place, choosing among its likeliest translations with the language model."""

    source_words: Vocabulary
    target_words: Vocabulary
    first_choice: np.ndarray
    choices: np.ndarray
    scores: np.ndarray
    language_model: LanguageModel
    weights: dict[str, float]
    search: Search

    @cached_property
    def _models(self) -> LanguageModels:
        return LanguageModels({"lm": self.language_model})

    def chart(self, segments: Sequence[Segment]) -> tuple[Chart, OutputWords]:
        keys = [[token.key for token in segment] for segment in segments]
        source, output = self.source_words.encode(keys), OutputWords(self.target_words)
        counts = self.first_choice[source.values + 1] - self.first_choice[source.values]
        entries, unknown = ranges(self.first_choice[source.values], counts), np.flatnonzero(counts == 0)
        positions = np.repeat(np.arange(len(counts)), counts)
        options = Options.of_words(positions, self.choices[entries], {"table": self.scores[entries]})
        copies = np.array([output.id(key) for row in keys for key in row])
        options += Options.of_words(unknown, copies[unknown], {})
        return Chart(source, options, options.words.values[:, None].copy(), self._models), output


def train_ibm1(text: Prepared, settings: Ibm1Settings) -> list[System[Ibm1Model]]:
    """The system from source to target, and the one back."""
    return in_threads(partial(_train_direction, text, settings), (0, 1))


def _train_direction(text: Prepared, settings: Ibm1Settings, side: int) -> System[Ibm1Model]:
    bitext = text.bitext.reversed() if side else text.bitext
    table, source_words, words = (
        TranslationTable.train(bitext, settings),
        bitext.source_words,
        bitext.target_words,
    )
    # Numbers and marks get no choices, so they are copied.
    usable = np.flatnonzero(source_words.is_word[table.source] & words.is_word[table.target])
    kept = usable[best_of_groups(table.source[usable], table.probability[usable], CHOICES_PER_WORD)]
    model = Ibm1Model(
        source_words,
        words,
        offsets_of(np.bincount(table.source[kept], minlength=len(source_words))),
        table.target[kept],
        np.log(table.probability[kept]).astype(np.float32),
        laplace_bigrams(words.encode([*text.sentences[1 - side], *text.monolingual[1 - side]])),
        {"table": 1.0, "lm": settings.lm_weight},
        Search(beam=CHOICES_PER_WORD, reordering_words=0),
    )
    return System(text.writings[side], text.writings[1 - side], model)
