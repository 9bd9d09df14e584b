"""What the recipes of the statistical methods share."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from lrmt.corpus.pairs import Pairs
from lrmt.runs.folder import Run
from lrmt.statistical.prepared import Prepared
from lrmt.statistical.segments import System
from lrmt.training.data import Bitexts, TrainingData, joined
from lrmt.training.recipe import MODEL, Trained, TrainingRecipe, tell
from lrmt.translators.evaluation import evaluate
from lrmt.translators.kinds.phrase import StatisticalSpec, StatisticalTranslator

log = logging.getLogger(__name__)


class StatisticalRecipe(TrainingRecipe):
    spec_class: ClassVar[type[StatisticalSpec]]

    def systems(self, text: Prepared, data: TrainingData) -> Sequence[System]:
        raise NotImplementedError

    def retrained(self, text: Prepared, data: TrainingData, tuned: Sequence[System]) -> Sequence[System]:
        """The systems on more text, with whatever was tuned kept as it is."""
        return self.systems(text, data)

    def fit(self, bitexts: Bitexts, run: Run, name: str = MODEL) -> list[Trained]:
        """The files are named by their content, so they need no folder of their own."""
        (data,) = bitexts.pairs
        notes: list[str] = []
        data = replace(data, monolingual=data.unseen_monolingual(notes, keeps_lines=True))
        text = prepared(data.train, data)
        systems = tuned = self.systems(text, data)
        if data.is_dev_held_out:
            log.info("Training again with the dev pairs")
            text = prepared(data.final_train, data)
            systems = self.retrained(text, data, tuned)
            tell(run, "The stored model learned the dev pairs last; dev scores are from before that.")
        tell(run, *notes, *text.notes())
        trained = []
        for direction, system, unexposed in zip(bitexts.directions, systems, tuned, strict=True):
            spec = self.spec_class.store(run.folder, system, direction.source, direction.target)
            translator = StatisticalTranslator(unexposed, direction.name)
            evaluate(run, self.method, spec, direction.evaluation_set("dev"), translator)
            trained.append(Trained(self.method, spec, [direction.name]))
        return trained


def prepared(pairs: Pairs, data: TrainingData) -> Prepared:
    """`pairs`, and all that `data` has beside its training pairs."""
    synthetic = data.back_translated[0], data.back_translated[1].reversed()
    return Prepared.of(joined(pairs, *synthetic), data.lexicon, data.monolingual)
