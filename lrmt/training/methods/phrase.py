"""Phrase-based statistical MT."""

from collections.abc import Sequence
from dataclasses import replace

from lrmt.statistical.phrase_training import PhraseSettings, train_phrase
from lrmt.statistical.prepared import Prepared
from lrmt.statistical.segments import System
from lrmt.training.data import TrainingData
from lrmt.training.statistical import StatisticalRecipe
from lrmt.translators.kinds.phrase import PhraseSpec


class PhraseRecipe(PhraseSettings, StatisticalRecipe):
    spec_class = PhraseSpec

    def systems(self, text: Prepared, data: TrainingData) -> Sequence[System]:
        return train_phrase(text, data.dev, self)

    def retrained(self, text: Prepared, data: TrainingData, tuned: Sequence[System]) -> Sequence[System]:
        untuned = train_phrase(text, data.dev, self.model_copy(update={"tuning_rounds": 0}))
        return [
            replace(new, model=replace(new.model, weights=old.model.weights))
            for new, old in zip(untuned, tuned, strict=True)
        ]


RECIPE = PhraseRecipe
