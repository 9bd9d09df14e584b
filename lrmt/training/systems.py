"""Training a recipe's systems once, and scoring them as cells of a run."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lrmt.errors import InputError
from lrmt.languages import Language
from lrmt.ray_runtime import WITNESS, check_shared, has_cluster, max_gpus, start_ray
from lrmt.runs.folder import Run
from lrmt.runs.records import Cell, Translation
from lrmt.storage import Folder
from lrmt.training.data import Bitexts, TrainingData
from lrmt.training.recipe import MODEL, Trained, TrainingRecipe
from lrmt.translators.evaluation import evaluate, spec_key
from lrmt.translators.kinds.copy import CopySpec
from lrmt.translators.spec import Spec, Translator

TRAINED = "trained.json"
"""The systems of a training; written last, so it marks a finished one."""


def is_trained(folder: Folder, name: str = MODEL) -> bool:
    return folder.exists(f"{name}/{TRAINED}")


def require_shared(folder: Folder, recipes: Iterable[TrainingRecipe]) -> None:
    """Before any work, refuse a folder that the cluster's other nodes will need and cannot see."""
    if has_cluster() and any(recipe.uses_gpus for recipe in recipes):
        start_ray()
        try:
            check_shared(folder)
        finally:
            folder.delete(WITNESS)


def trained_systems(recipe: TrainingRecipe, data: Bitexts, run: Run, name: str = MODEL) -> list[Trained]:
    """Those stored under `name`, which are trained first if they are not there."""
    if not is_trained(run.folder, name):
        run.folder.write_json(f"{name}/{TRAINED}", [one.to_json() for one in recipe.fit(data, run, name)])
    return [recipe.as_scored(Trained.from_json(one)) for one in run.folder.read_json(f"{name}/{TRAINED}")]


def refuse_changes(
    where: str, earlier: Mapping[str, Any], recipe: TrainingRecipe, data: Mapping[str, Any]
) -> None:
    """`earlier` has the `config` and the `data` that the training at `where` began with."""
    parts = dict.fromkeys([*data, *earlier["data"]])
    changed = recipe.changes(earlier["config"])
    had = [f"{key}={json.dumps(earlier['config'][key])}" for key in changed if key in earlier["config"]]
    changed = changed or [f"{key} data" for key in parts if data.get(key) != earlier["data"].get(key)]
    if changed:
        # A preset may have changed since, and then its user never knew the old values.
        advice = "choose another --out" + (f". It had {' '.join(had)}" if had else "")
        raise InputError(f"{where} was trained with other settings ({changed[0]}); {advice}")


def scored_cells(run: Run, recipe: TrainingRecipe, data: Bitexts, systems: Sequence[Trained]) -> list[Cell]:
    """Each system on the dev and test sets of its directions, beside the copy baseline."""
    directions = [
        TrainingData(one.source, one.target, dev=one.dev, test=one.test) for one in recipe.directions_of(data)
    ]
    if recipe.uses_gpus and has_cluster():
        start_ray()
        if max_gpus():  # the driver's node may have none
            import ray

            try:
                return ray.get(ray.remote(_score).options(num_gpus=1).remote(run, systems, directions))
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None
    return _score(run, systems, directions)


def _score(run: Run, systems: Sequence[Trained], directions: Sequence[TrainingData]) -> list[Cell]:
    cells, translators = [], [_OnDemand(system.spec, run.folder) for system in systems]
    for direction in directions:
        entrants = [
            one for one in zip(systems, translators, strict=True) if direction.name in one[0].directions
        ]
        for sentences in (direction.evaluation_set("dev"), direction.evaluation_set("test")):
            if entrants and sentences.sources:
                cells.append(evaluate(run, "copy", CopySpec(), sentences))
                cells += [evaluate(run, one.method, one.spec, sentences, loaded) for one, loaded in entrants]
    return cells


def set_cells(run: Run, cells: Sequence[Cell], systems: Iterable[Trained]) -> None:
    specs = (CopySpec(), *(system.spec for system in systems))
    run.set_cells(cells, {spec_key(spec): spec.model_dump(mode="json") for spec in specs})


@dataclass
class _OnDemand:
    """Loads once for all directions, and not at all if their translations are stored."""

    spec: Spec
    folder: Folder
    translator: Translator | None = None

    def translate(self, texts: Sequence[str], source: Language, target: Language) -> list[Translation]:
        self.translator = self.translator or self.spec.load(self.folder)
        return self.translator.translate(texts, source, target)
