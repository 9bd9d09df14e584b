"""The `lrmt train` workflow."""

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from lrmt.config import read_recipe
from lrmt.errors import InputError
from lrmt.languages import Language
from lrmt.report.finish import RunResult, finish_run
from lrmt.runs.folder import Run
from lrmt.training.data import LOCATIONS, TrainingData, read_data
from lrmt.training.recipe import TrainingRecipe, parse_recipe
from lrmt.translators.evaluation import evaluate, spec_key
from lrmt.translators.kinds.copy import CopySpec
from lrmt.translators.seen import hashes_of, record_seen
from lrmt.translators.spec import Spec, parse_spec

log = logging.getLogger(__name__)

KIND = "train"
TRAINED = "model/trained.json"
"""The spec of each direction; written last, so it marks a finished training."""

Location = str | os.PathLike[str]


def train(
    recipe: str | Path | Mapping[str, Any],
    overrides: Iterable[str] = (),
    *,
    train: Location | None = None,
    dev: Location | None = None,
    test: Location | None = None,
    source: Language | str | None = None,
    target: Language | str | None = None,
    columns: str | None = None,
    out: Location | None = None,
) -> RunResult:
    """Train both directions, score them beside the copy baseline and write the run folder `out`."""
    given = {"train": train, "dev": dev, "test": test, "source": source, "target": target, "columns": columns}
    settings = read_recipe(recipe, overrides) | {
        key: str(value) for key, value in given.items() if value is not None
    }
    parsed = parse_recipe(settings, "the recipe" if isinstance(recipe, Mapping) else str(recipe))
    data = read_data(parsed)
    name = parsed.method if isinstance(recipe, Mapping) else Path(recipe).stem
    with Run.write(out or f"runs/{name}", KIND) as run:
        _start(run, parsed, data)
        if run.folder.exists(TRAINED):
            log.info(f"{run.folder} is trained already")
        else:
            record_seen(
                run.folder,
                hashes_of(
                    text
                    for pairs in (data.final_train, data.lexicon)
                    for text in pairs.sources + pairs.targets
                ),
            )
            run.folder.write_json(TRAINED, [spec.model_dump(mode="json") for spec in parsed.fit(data, run)])
        for note in run.manifest()["notes"]:
            log.info(note)
        specs = [parse_spec(stored) for stored in run.folder.read_json(TRAINED)]
        _evaluate(run, parsed, specs, data)
        return finish_run(run)


def _start(run: Run, recipe: TrainingRecipe, data: TrainingData) -> None:
    config, described = recipe.model_dump(mode="json"), data.describe()
    if not run.folder.names("model"):
        run.start(KIND, config, described, data.notes)
        return
    earlier = run.manifest()
    changed = [key for key in config if key not in LOCATIONS and config[key] != earlier["config"].get(key)]
    changed = changed or [f"{key} data" for key in described if described[key] != earlier["data"].get(key)]
    if changed:
        raise InputError(f"{run.folder} was trained with other settings ({changed[0]}); choose another --out")


def _evaluate(run: Run, recipe: TrainingRecipe, specs: list[Spec], data: TrainingData) -> None:
    log.info("Translating the dev and test sets")
    cells, copy = [], CopySpec()
    for spec, is_reversed in zip(specs, (False, True), strict=True):
        translator = spec.load(run.folder)
        for sentences in (data.evaluation_set("dev", is_reversed), data.evaluation_set("test", is_reversed)):
            cells.append(evaluate(run, "copy", copy, sentences))
            cells.append(evaluate(run, recipe.method, spec, sentences, translator))
    run.set_cells(cells, {spec_key(spec): spec.model_dump(mode="json") for spec in (copy, *specs)})
    recipe.add_to_report(run, cells)
