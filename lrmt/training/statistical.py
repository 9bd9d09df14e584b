"""What the recipes of the statistical methods share."""

from collections.abc import Sequence
from typing import ClassVar

from lrmt.runs.folder import Run
from lrmt.statistical.prepared import Prepared
from lrmt.statistical.segments import System
from lrmt.training.data import TrainingData
from lrmt.training.recipe import TrainingRecipe
from lrmt.translators.kinds.phrase import StatisticalSpec
from lrmt.translators.spec import Spec


class StatisticalRecipe(TrainingRecipe):
    spec_class: ClassVar[type[StatisticalSpec]]

    def systems(self, text: Prepared, data: TrainingData) -> Sequence[System]:
        raise NotImplementedError

    def fit(self, data: TrainingData, run: Run) -> Sequence[Spec]:
        text = Prepared.of(data.train, data.lexicon, data.monolingual)
        run.add_notes(*text.notes())
        forward, backward = self.systems(text, data)
        return [
            self.spec_class.store(run.folder, forward, data.source, data.target),
            self.spec_class.store(run.folder, backward, data.target, data.source),
        ]
