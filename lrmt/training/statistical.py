"""What the recipes of the statistical methods share."""

import logging
from collections.abc import Sequence
from typing import ClassVar

from lrmt.runs.folder import Run
from lrmt.runs.records import direction_name
from lrmt.statistical.prepared import Prepared
from lrmt.statistical.segments import System
from lrmt.training.data import TrainingData
from lrmt.training.recipe import TrainingRecipe
from lrmt.translators.evaluation import evaluate
from lrmt.translators.kinds.phrase import StatisticalSpec, StatisticalTranslator
from lrmt.translators.spec import Spec

log = logging.getLogger(__name__)


class StatisticalRecipe(TrainingRecipe):
    spec_class: ClassVar[type[StatisticalSpec]]

    def systems(self, text: Prepared, data: TrainingData) -> Sequence[System]:
        raise NotImplementedError

    def retrained(self, text: Prepared, data: TrainingData, tuned: Sequence[System]) -> Sequence[System]:
        """The systems on more text, with whatever was tuned kept as it is."""
        return self.systems(text, data)

    def fit(self, data: TrainingData, run: Run) -> Sequence[Spec]:
        text = Prepared.of(data.train, data.lexicon, data.monolingual)
        systems = tuned = self.systems(text, data)
        if data.is_dev_held_out:
            log.info("Training again with the dev pairs")
            text = Prepared.of(data.final_train, data.lexicon, data.monolingual)
            systems = self.retrained(text, data, tuned)
            run.add_notes("The stored model learned the dev pairs last; dev scores are from before that.")
        run.add_notes(*text.notes())
        specs = []
        for is_reversed, system, unexposed in zip((False, True), systems, tuned, strict=True):
            dev = data.evaluation_set("dev", is_reversed)
            specs.append(self.spec_class.store(run.folder, system, dev.source, dev.target))
            translator = StatisticalTranslator(unexposed, direction_name(dev.source.code, dev.target.code))
            evaluate(run, self.method, specs[-1], dev, translator)
        return specs
