"""Phrase-based statistical MT."""

from collections.abc import Sequence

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


RECIPE = PhraseRecipe
