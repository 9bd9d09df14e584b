"""The recipe of a kind of translator that learns by itself, and so needs no file in methods/."""

from collections.abc import Mapping
from typing import Any, Self

from lrmt.config import validate
from lrmt.errors import InputError
from lrmt.runs.folder import Run
from lrmt.storage import fingerprint
from lrmt.training.data import Bitexts, joined
from lrmt.training.recipe import MODEL, Trained, TrainingRecipe
from lrmt.translators.spec import parse_spec


class KindRecipe(TrainingRecipe):
    spec: dict[str, Any]
    """Before learning."""

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        """A key that is not about data is the spec's."""
        common = {key: value for key, value in settings.items() if key in TrainingRecipe.model_fields}
        own = {key: value for key, value in settings.items() if key not in common}
        spec = parse_spec(own | {"kind": settings["method"]})
        return validate(cls, common | {"spec": spec.model_dump(mode="json")})

    def read(self) -> Bitexts:
        if any(self.monolingual.values()):
            raise InputError(
                f"{self.method} learns from pairs only; use monolingual text by back-translation"
            )
        data = super().read()
        data.pairs[0].is_dev_held_out = False  # the stored translator is scored on them, so never learns them
        return data

    def fit(self, data: Bitexts, run: Run, name: str = MODEL) -> list[Trained]:
        trained = []
        for one in data.directions:
            pairs = joined(one.train, one.lexicon, one.back_translated[0])
            # Stored translations are found by their spec, so its files are named by what they came from.
            stem = f"{name}/{one.name}-{fingerprint(self.spec, pairs.sources, pairs.targets)}"
            spec = parse_spec(self.spec).learned(pairs, one.source, one.target, run.folder, stem)
            trained.append(Trained(self.method, spec, [one.name]))
        return trained
