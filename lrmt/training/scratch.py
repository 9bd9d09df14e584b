"""What the bilingual and the multilingual recipe share: a transformer trained from scratch."""

import logging
import time
from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import ModelWrapValidatorHandler, PrivateAttr, model_validator

from lrmt.config import validate
from lrmt.languages import Language
from lrmt.neural.examples import Row
from lrmt.neural.learner import Learner
from lrmt.neural.scratch import ScratchSettings, prepare
from lrmt.ray_runtime import max_gpus, start_ray
from lrmt.runs.folder import Run
from lrmt.training.data import Bitexts
from lrmt.training.neural import NeuralRecipe
from lrmt.training.presets import with_preset
from lrmt.training.recipe import MODEL, Trained

log = logging.getLogger(__name__)

AUTO, CPU = "auto", "cpu"


class ScratchRecipe(ScratchSettings, NeuralRecipe):
    preset: str = AUTO
    """`auto` is the method's own preset where the cluster has a GPU, and `cpu` elsewhere."""
    shared_model: bool = True
    """One model for all directions, or one for each."""

    _given: dict[str, Any] = PrivateAttr(default_factory=dict)

    @model_validator(mode="wrap")
    @classmethod
    def _fill_in_preset(cls, given: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(given, dict):
            return handler(given)
        preset, method = str(given.get("preset", AUTO)), str(given.get("method"))
        # Until the cluster is known, `cpu` stands in, but its optimizer does not go with FSDP.
        stand_in = method if given.get("strategy") == "fsdp" else CPU
        recipe = handler(with_preset(given, stand_in if preset == AUTO else preset, method))
        recipe._given = given
        return recipe

    def resolved(self, earlier: Mapping[str, Any]) -> Self:
        if self.preset != AUTO:
            return self
        if not (preset := earlier.get("preset")):
            start_ray()
            preset = self.method if self.device != "cpu" and max_gpus() else CPU
        return validate(type(self), self._given | {"preset": preset})

    def learner_for(
        self, rows: Sequence[Row], languages: Sequence[Language]
    ) -> tuple[Learner, Sequence[Row], Mapping[str, str]]:
        log.info(f"Preparing {len(rows):,} rows and their vocabulary")
        settings = ScratchSettings(**self.model_dump(include=set(ScratchSettings.model_fields)))
        learner, prepared = prepare(rows, languages, settings, self.seed)
        return learner, prepared, learner.tags

    def fit(self, data: Bitexts, run: Run, name: str = MODEL) -> list[Trained]:
        if self.shared_model:
            return super().fit(data, run, name)
        directions = [one for one in self.directions_of(data) if one.test]
        return [
            self._part(done, len(directions)).fit_one([one], run, f"{name}/{one.name}")
            for done, one in enumerate(directions)
        ]

    def _part(self, done: int, count: int) -> Self:
        """With an equal share of the time, for one of `count` networks that train in turn."""
        now = time.time()
        deadline = self.deadline and now + (self.deadline - now) / (count - done)
        return self.model_copy(
            update={"minutes": self.minutes and self.minutes / count, "deadline": deadline}
        )
