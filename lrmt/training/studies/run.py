"""A study from its recipe to its report."""

import logging
import os
from collections.abc import Sequence

from lrmt.errors import InputError, RunError
from lrmt.report.finish import RunResult, finish_run
from lrmt.report.results import grouped
from lrmt.report.studies import KEY
from lrmt.runs.folder import Run
from lrmt.training.multiway import MultiwayRecipe
from lrmt.training.recipe import KIND, MODEL, STUDY
from lrmt.training.studies.data import StudyData
from lrmt.training.studies.plan import plan_trials
from lrmt.training.studies.schedule import run_trials, share_cluster
from lrmt.training.studies.settings import StudySettings
from lrmt.training.studies.trial import Trial
from lrmt.training.systems import is_trained, require_shared, set_cells
from lrmt.translators.seen import hashes_of, record_seen

log = logging.getLogger(__name__)


def run_study(settings: StudySettings, out: str | os.PathLike[str]) -> RunResult:
    data = StudyData(settings)
    trials = plan_trials(settings, data)
    with Run.write(out, KIND) as run:
        require_shared(run.folder, (trial.recipe for trial in trials))
        _start(run, settings, data, trials)
        pending = [trial for trial in trials if not is_trained(run.folder, trial.name)]
        at_once = share_cluster(pending, settings.parallel_trials)
        errors = run_trials(
            trials, lambda one: one.run(run.folder, settings.back_translation.replicas), at_once
        )
        finished = [trial for trial in trials if trial.cells]
        result = _finish(run, finished, [trial for trial in trials if not trial.cells]) if finished else None
    for trial, error in errors.items():
        if result and isinstance(error, InputError | RunError):
            raise type(error)(f"{trial}: {error}. The finished trials are in {result.report}") from error
        raise error
    assert result
    return result


def _start(run: Run, settings: StudySettings, data: StudyData, trials: Sequence[Trial]) -> None:
    """Nothing is written before every trial is known to fit what the folder has of it."""
    earlier = run.manifest()["config"] if run.folder.names(MODEL) else {"method": STUDY}
    if earlier["method"] != STUDY:
        raise InputError(f"{run.folder} holds a {earlier['method']} model, not a study; choose another --out")
    for trial in trials:
        trial.recipe = trial.recipe.resolved((trial.record(run.folder) or {}).get("config", {}))
        trial.check(run.folder)
    own = next(trial.recipe for trial in trials if trial.arm.method == settings.model["method"])
    config = settings.model_dump(mode="json")
    varied = {key for changed in settings.per_trial.values() for key in changed}
    config["model"] = own.model_dump(mode="json", exclude=varied | set(MultiwayRecipe.model_fields))
    notes = [*dict.fromkeys(notice for trial in trials for notice in trial.recipe.notices), *data.seed.notes]
    run.start(KIND, config, data.seed.describe(), notes)
    for note in notes:
        log.info(note)
    record_seen(run.folder, hashes_of({text for trial in trials for text in trial.data.learned()}))


def _finish(run: Run, trials: Sequence[Trial], unfinished: Sequence[Trial]) -> RunResult:
    records = {trial: run.folder.read_json(trial.file) for trial in trials}
    arms = []
    for same in grouped(trials, lambda trial: (trial.arm.method, trial.arm.label)).values():
        counts = {key: n for one in same for key, n in records[one].get("back_translated", {}).items()}
        arms.append(same[0].arm.model_copy(update={"back_translated": counts}).model_dump())
    run.record(**{KEY: arms})
    noted = grouped(
        ((note, trial) for trial in trials for note in records[trial]["notes"]), lambda one: one[0]
    )
    for note, by in noted.items():
        run.add_notes(note if len(by) == len(trials) else f"{'; '.join(str(one) for _, one in by)}: {note}")
    if unfinished:
        run.add_notes(f"Not finished, and left out: {'; '.join(map(str, unfinished))}.")
    cells = list(dict.fromkeys(cell for trial in trials for cell in trial.cells))
    set_cells(run, cells, (system for trial in trials for system in trial.systems))
    return finish_run(run)
