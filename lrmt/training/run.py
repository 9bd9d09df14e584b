"""The `lrmt train` workflow."""

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from lrmt.config import read_recipe, recipe_names
from lrmt.languages import Language
from lrmt.report.finish import RunResult, finish_run
from lrmt.runs.folder import Run
from lrmt.training.data import Bitexts
from lrmt.training.recipe import KIND, MODEL, STUDY, TrainingRecipe, method_names, parse_recipe
from lrmt.training.systems import (
    is_trained,
    refuse_changes,
    require_shared,
    scored_cells,
    set_cells,
    trained_systems,
)
from lrmt.translators.seen import hashes_of, record_seen

if TYPE_CHECKING:
    from lrmt.training.studies.settings import StudySettings

log = logging.getLogger(__name__)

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
    """Train a recipe's systems, score them beside the copy baseline and write the run folder `out`."""
    given = {"train": train, "dev": dev, "test": test, "source": source, "target": target, "columns": columns}
    is_new_name = isinstance(recipe, str) and recipe not in recipe_names() and not Path(recipe).is_file()
    named = {"method": recipe} if is_new_name and recipe in method_names() else recipe
    settings = read_recipe(named, overrides) | {
        key: str(value) for key, value in given.items() if value is not None
    }
    parsed = parse_recipe(settings, "the recipe" if isinstance(recipe, Mapping) else str(recipe))
    out = out or f"runs/{parsed.method if isinstance(recipe, Mapping) else Path(recipe).stem}"
    if parsed.method == STUDY:
        from lrmt.training.studies.run import run_study

        return run_study(cast("StudySettings", parsed), out)
    data = parsed.read()
    with Run.write(out, KIND) as run:
        train_and_score(run, parsed, data)
        return finish_run(run)


def train_and_score(run: Run, recipe: TrainingRecipe, data: Bitexts) -> None:
    recipe.check_languages([one.source for one in data.directions])
    require_shared(run.folder, [recipe])
    earlier = run.manifest() if run.folder.names(MODEL) else None
    recipe = recipe.resolved(earlier["config"] if earlier else {})
    if earlier:
        refuse_changes(str(run.folder), earlier, recipe, data.describe())
    else:
        run.start(KIND, recipe.model_dump(mode="json"), data.describe(), [*recipe.notices, *data.notes])
    for note in run.manifest()["notes"]:
        log.info(note)
    if is_trained(run.folder):
        log.info(f"{run.folder} is trained already")
    else:
        record_seen(run.folder, hashes_of(data.learned()))
    systems = trained_systems(recipe, data, run)
    log.info("Translating the dev and test sets")
    cells = scored_cells(run, recipe, data, systems)
    set_cells(run, cells, systems)
    recipe.add_to_report(run, cells)
