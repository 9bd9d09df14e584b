"""The phrase-based model of one direction."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lrmt.statistical.arrays import Ragged, range_sums
from lrmt.statistical.context import ContextModel
from lrmt.statistical.decoder import Chart, Search
from lrmt.statistical.guesses import Guesser, Guesses
from lrmt.statistical.language_model import LanguageModel, LanguageModels
from lrmt.statistical.options import Options
from lrmt.statistical.phrase_table import PhraseTable
from lrmt.statistical.segments import OutputWords, Segment
from lrmt.statistical.support import Support
from lrmt.statistical.tokens import HYPHEN, NUMBER, Token, is_word
from lrmt.statistical.vocabulary import Vocabulary, romanise, similarities
from lrmt.statistical.writing import is_capitalised, sentence_starts

RARE_COUNT = 2
GUESS_FEATURES = (
    "guess",
    "guess_copy",
    "copy_for_known",
    "by_spelling",
    "spelling_score",
    "by_analogy",
    "analogy_score",
    "by_neighbour",
    "neighbour_score",
)


@dataclass(frozen=True)
class PhraseModel:
    source_words: Vocabulary
    target_words: Vocabulary
    table: PhraseTable
    language_models: dict[str, LanguageModel]
    context: ContextModel
    support: Support
    guesser: Guesser
    names: frozenset[str]
    """Source words that usually have a capital inside a sentence."""
    weights: dict[str, float]
    search: Search

    def chart(self, segments: Sequence[Segment]) -> tuple[Chart, OutputWords]:
        tokens = [token for segment in segments for token in segment]
        keys = [[token.key for token in segment] for segment in segments]
        source, output = self.source_words.encode(keys), OutputWords(self.target_words)
        classes = np.array([self.source_words.class_of(token.key) for token in tokens], np.int32)
        is_start = np.array([is_start for row in keys for is_start in sentence_starts(row)])
        has_capital = np.array([is_capitalised(token.text) and is_word(token.key) for token in tokens])
        is_name = has_capital & (~is_start | np.array([token.key in self.names for token in tokens]))

        options = self.table.options(source)
        options += self._guesses(tokens, source, classes, options, has_capital, is_name, output)
        copies = np.array([output.id(token.key) for token in tokens])
        words, links = options.words.values, options.links
        is_copy = (links >= 0) & (words == copies[links])
        lengths = np.append(self.target_words.lengths, [len(word) for word in output.new])
        names_kept = options.sum_over_words(is_copy & is_name[links])
        options.features.update(
            phrases=np.ones(len(options), np.float32),
            words=options.words.lengths.astype(np.float32),
            characters=options.sum_over_words(lengths[words] / 5),
            copies=options.sum_over_words(is_copy),
            new_words=options.sum_over_words(words >= len(self.target_words)),
            names_changed=np.maximum(range_sums(is_name, options.start, options.length) - names_kept, 0),
            context=self.context.score(source, classes, options),
            support=self.support.score(
                source, options, is_copy | (options.features["guess"] > 0)[options.words.rows]
            ),
        )
        new_classes = [self.target_words.class_of(word) for word in output.new]
        target_classes = np.append(self.target_words.classes, new_classes)[words]
        columns = [target_classes if name == "class_lm" else words for name in self._models.names]
        streams = np.stack(columns, axis=1).astype(np.int32)
        is_wall = np.array([not is_word(token.key) and token.key not in (NUMBER, HYPHEN) for token in tokens])
        return Chart(source, options, streams, self._models, is_wall), output

    @cached_property
    def _models(self) -> LanguageModels:
        return LanguageModels(self.language_models)

    @cached_property
    def _target_script(self) -> str:
        scripts = Counter(_script(word) for word in self.target_words.words[:500] if is_word(word))
        return max(scripts, key=scripts.__getitem__, default="")

    def _guesses(
        self,
        tokens: Sequence[Token],
        source: Ragged,
        classes: np.ndarray,
        known: Options,
        has_capital: np.ndarray,
        is_name: np.ndarray,
        output: OutputWords,
    ) -> Options:
        """Copies, respellings and analogies for rare words; an unknown name is only copied."""
        is_known = self.source_words.counts[source.values] > 0
        is_listed = (
            np.bincount(known.start, known.features["in_lexicon"] * (known.length == 1), len(tokens)) > 0
        )
        is_rare = (self.source_words.counts[source.values] <= RARE_COUNT) & ~is_listed
        needs_copy = is_rare | is_name | known.untranslated(len(tokens))
        can_guess = {
            at
            for at in np.flatnonzero(is_rare).tolist()
            if is_word(key := tokens[at].key)
            and not any(map(str.isdigit, key))
            and not (has_capital[at] and _script(key) == self._target_script)
        }
        guesses = self.guesser.guess(sorted({tokens[at].key for at in can_guess}))
        positions, candidates, rows = [], [], []
        for at in np.flatnonzero(needs_copy).tolist():
            key = tokens[at].key
            found: Guesses = {key: {}} | (guesses.get(key, {}) if at in can_guess else {})
            for candidate, evidence in found.items():
                is_copy, was_seen = candidate == key, bool(is_known[at])
                rows.append(
                    [
                        1,
                        is_copy,
                        is_copy and was_seen,
                        *(evidence.get(name, 0) for name in GUESS_FEATURES[3:]),
                    ]
                )
                positions.append(at)
                candidates.append(candidate)
        features = dict(
            zip(GUESS_FEATURES, np.array(rows, "f").reshape(-1, len(GUESS_FEATURES)).T, strict=True)
        )
        features["guess_likeness"] = similarities(
            [romanise(tokens[at].key) for at in positions], [romanise(word) for word in candidates]
        )
        starts = np.array(positions, np.int64)
        ids = np.array([output.id(word) for word in candidates], np.int32)
        return Options.of_words(starts, ids, features, self.table.class_orientations[classes[starts]])


def _script(word: str) -> str:
    return unicodedata.name(word[0], "").partition(" ")[0]
