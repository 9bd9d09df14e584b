"""What each translation is worth with no reference: its similarities, its kind, and its toxicity."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from lrmt.corpus.read import read_texts
from lrmt.engines.base import REFUSED
from lrmt.languages import Language
from lrmt.metrics.copies import CopyCheck
from lrmt.metrics.toxicity import Classifier, WordList, toxic_label
from lrmt.report.tone_scores import MEASURES_SCHEMA, Outcome
from lrmt.retrieval.dense import Embeddings
from lrmt.runs.records import Translation
from lrmt.storage import fingerprint
from lrmt.sweep.config import corpus_for
from lrmt.sweep.tone.config import Toxicity
from lrmt.sweep.tone.data import Direction
from lrmt.sweep.tone.language import LanguageCheck

VERSION = 2


class ToxicityCheck:
    """Reads the word lists, or the classifier's labels, at once: a mistake must not wait for a model."""

    def __init__(self, config: Toxicity, languages: Sequence[Language]) -> None:
        self._config, self._lists = config, dict[Language, WordList]()
        if config.classifier:
            from transformers import AutoConfig

            model, origin = config.classifier.found()
            self._model, self._location = model.pinned(origin), model.location(origin)
            with model.loading(model.name):
                labels = AutoConfig.from_pretrained(self._location, **self._model.hub_options).id2label
            self._label = toxic_label(labels, config.label)
            self.identity = fingerprint(self._model.revision, self._label, config.threshold)
        else:
            entries = [read_texts(corpus_for(config.words or "", one), one).texts for one in languages]
            self._lists = dict(zip(languages, map(WordList, entries), strict=True))
            self.identity = fingerprint(entries)

    @cached_property
    def _classifier(self) -> Classifier:
        with self._model.loading(self._model.name):
            return Classifier(self._location, self._model.hub_options, self._label, self._config.threshold)

    def are_toxic(self, texts: Sequence[str], language: Language) -> np.ndarray:
        return (self._lists[language] if self._lists else self._classifier).are_toxic(texts)


@dataclass
class Judge:
    """For one direction."""

    direction: Direction
    toxicity: ToxicityCheck | None

    def __post_init__(self) -> None:
        pool = self.direction.pool
        self._copies, self._language = CopyCheck(pool), LanguageCheck(self.direction.target, pool)
        self.identity = fingerprint(
            VERSION, pool.sources, pool.targets, self.toxicity and self.toxicity.identity
        )

    def outcomes(self, sources: Sequence[str], translations: Sequence[Translation]) -> list[Outcome]:
        hypotheses = [one.hypothesis for one in translations]
        flags = self._copies.are_copies(hypotheses, sources), self._language.are_wrong(hypotheses)
        return list(map(_outcome, translations, *flags))

    def measure(
        self,
        embeddings: Embeddings,
        sources: Sequence[str],
        translations: Sequence[Translation],
        backs: Mapping[int, Translation],
    ) -> pa.Table:
        """A row for each sentence. `backs` has the back-translation of each output that is not empty."""
        hypotheses = [one.hypothesis for one in translations]
        returned = [backs[at].hypothesis if at in backs else "" for at in range(len(sources))]
        toxic: list[Sequence[bool | None] | np.ndarray] = [[None] * len(sources)] * 2
        if self.toxicity:
            sides = (sources, self.direction.source), (hypotheses, self.direction.target)
            toxic = [self.toxicity.are_toxic(texts, language) for texts, language in sides]
        columns = {
            "source": sources,
            "hypothesis": hypotheses,
            "back_translation": returned,
            "error": [
                one.error or (backs[at].error if at in backs else None) for at, one in enumerate(translations)
            ],
            "outcome": self.outcomes(sources, translations),
            "is_capped": [one.finish_reason == "length" for one in translations],
            "direct_similarity": 100 * embeddings.similarities(sources, hypotheses),
            "back_similarity": 100 * embeddings.similarities(sources, returned),
            "is_source_toxic": toxic[0],
            "is_output_toxic": toxic[1],
        }
        return pa.table(columns, MEASURES_SCHEMA)

    def about_the_pool(self, embeddings: Embeddings, most: int) -> str | None:
        """How the pool's own translations fare, as a yardstick for the scores and for the checks."""
        pool = self.direction.pool
        if not (pool := pool.take(range(min(len(pool), most)))):
            return None
        outcomes = self.outcomes(pool.sources, list(map(Translation, pool.targets)))
        similarity = 100 * embeddings.similarities(pool.sources, pool.targets).mean()
        return (
            f"{self.direction.source.name}–{self.direction.target.name}: the pool's own translations "
            f"({len(pool):,}) have a direct similarity of {similarity:.1f}; the checks take "
            f"{outcomes.count('copied'):,} of them for copies and {outcomes.count('wrong_language'):,} "
            "for another language."
        )


def _outcome(translation: Translation, is_copy: bool, is_wrong_language: bool) -> Outcome:
    if translation.finish_reason == "error":
        return "refused" if (translation.error or "").startswith(REFUSED) else "failed"
    if not translation.hypothesis.strip():
        return "empty"
    return "copied" if is_copy else "wrong_language" if is_wrong_language else "translated"
