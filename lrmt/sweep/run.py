"""A sweep from recipe to report."""

import logging
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from lrmt.engines.vllm import require_vllm
from lrmt.errors import InputError
from lrmt.ray_runtime import check_shared, start_ray
from lrmt.runs.folder import MANIFEST, Run
from lrmt.runs.records import Cell
from lrmt.storage import Folder
from lrmt.sweep.cluster import find_hardware
from lrmt.sweep.config import GridConfig, Recipe, SweepConfig, is_tone, load_config
from lrmt.sweep.costs import estimate_costs
from lrmt.sweep.evaluation_sets import EvaluationSets, read_evaluation_sets
from lrmt.sweep.grid import Grid, GridRung
from lrmt.sweep.ladders import readings, stream_ladders
from lrmt.sweep.queries import QuerySet, build_query_sets
from lrmt.sweep.replica import Context
from lrmt.sweep.retrieval import Retrievals
from lrmt.sweep.subjects import Subject
from lrmt.sweep.tasks import Costs
from lrmt.translators.evaluation import evaluate, spec_key
from lrmt.translators.kinds.copy import CopySpec
from lrmt.translators.seen import record_seen
from lrmt.translators.setup import Hardware
from lrmt.translators.weights import Weights

if TYPE_CHECKING:
    from lrmt.report.finish import RunResult

W = TypeVar("W", bound=Weights)

log = logging.getLogger(__name__)


def run_sweep(
    recipe: Recipe, overrides: Iterable[str] = (), out: str | os.PathLike[str] | None = None, **data: Any
) -> "RunResult":
    """Run a sweep, or what `out` lacks of it. `data` takes train, dev, test, source, target and columns."""
    out = out or Path("runs") / ("sweep" if isinstance(recipe, Mapping) else Path(recipe).stem)
    if is_tone(recipe):
        from lrmt.sweep.tone.run import run_tone_sweep

        return run_tone_sweep(recipe, overrides, out, **data)
    config = load_config(recipe, overrides, **data)
    for reading in readings(config, {}, ()):  # wrong input must not wait for Ray or a model
        next(reading.batches())
    sets = read_evaluation_sets(config)
    subjects = look_up_subjects(config, Folder.at(out))
    embedders = {
        entry.embedder: as_first_run(entry.embedder, Folder.at(out)).looked_up()
        for entry in config.retrieval
        if entry.by == "embeddings" and max(entry.k)
    }
    from lrmt.report.finish import finish_run

    with Run.write(out, "sweep") as run:
        start_ray()
        hardware = find_hardware(config.cluster)
        facts = {
            "sets": {f"{s.split} {s.source.code}-{s.target.code}": s.fingerprint for s in sets},
            "revisions": revisions(
                [*(one.model for one in subjects), *(one for one, _ in embedders.values())]
            ),
        }
        start = partial(run.start, "sweep", config.model_dump(mode="json"), facts, hardware=asdict(hardware))
        if not run.folder.exists(MANIFEST):  # an earlier run's stays until the new grid is known to be good
            start()
        mark, notes = check_shared(run.folder), list(sets.notes)
        retrievals = Retrievals(config, sets, embedders, run.folder, notes)
        query_sets = build_query_sets(config, sets, run.folder, notes, retrievals.points)
        grid = _build_grid(run, config, sets, query_sets, subjects, hardware, notes)
        start(list(dict.fromkeys(notes)))
        run.record(
            demonstrations=sorted({spec["demonstrations"] for spec in grid.translators.values()} - {None})
        )
        run.record(models={subject.model.name: subject.facts() for subject in subjects})
        record_seen(run.folder, retrievals.seen.union(*(rungs[0].ladder.seen for rungs in grid.ladders)))
        baseline = [evaluate(run, "copy", CopySpec(), data_set) for data_set in sets]
        _list_cells(run, grid, baseline)
        if skipped := translate_grid(run, grid, mark):
            _list_cells(run, grid, baseline, skipped)
        return finish_run(run, config.comet)


def look_up_subjects(config: GridConfig, out: Folder) -> list[Subject]:
    subjects = [Subject.look_up(as_first_run(model, out), config) for model in config.models]
    if any(model.engine == "vllm" for model in config.models):
        require_vllm()
    return subjects


def revisions(models: Iterable[Weights]) -> dict[str, str | None]:
    return {model.name: model.hub_revision for model in models}


def as_first_run(model: W, folder: Folder) -> W:
    """A resumed run keeps the revisions that it began with, or a new commit on the hub would restart it."""
    with suppress(InputError, OSError):  # a folder that cannot be used is reported when it is opened
        earlier = Run(folder).manifest()["data"].get("revisions", {})
        return model.model_copy(update={"revision": model.revision or earlier.get(model.name)})
    return model


def _build_grid(
    run: Run,
    config: SweepConfig,
    sets: EvaluationSets,
    query_sets: list[QuerySet],
    subjects: list[Subject],
    hardware: Hardware,
    notes: list[str],
) -> Grid:
    stored = {s.model.name: replace(s, model=s.model.stored(s.origin, run.folder)) for s in subjects}
    grid = Grid(config, stored, query_sets, hardware, run.folder)
    tokenizers = {name: (s.tokenizer, min(s.window, max(config.budgets))) for name, s in stored.items()}
    work = readings(config, tokenizers, sets.texts())
    log.info("Reading and tokenising the corpora.")
    # In the recipe's order whatever ends first: a shared cell belongs to the first ladder that has it.
    places = [(reading.corpus.label, reading.language) for reading in work]
    models, orders = list(stored), config.orders
    for ladder in sorted(
        stream_ladders(work),
        key=lambda one: (
            models.index(one.model),
            places.index((one.corpus, one.language)),
            orders.index(one.order),
            one.repeats.start,
        ),
    ):
        grid.add(ladder)
    notes += grid.notes()
    if hardware.device == "cuda" and not hardware.has_vllm and any(m.engine == "auto" for m in config.models):
        notes.append("vLLM is not installed, so the shared-prefix engine ran on the GPUs.")
    for note in dict.fromkeys(notes):
        log.info(note)
    return grid


def _list_cells(run: Run, grid: Grid, baseline: Sequence[Cell], skipped: Sequence[GridRung] = ()) -> None:
    left_out = set(map(id, skipped))
    cells = [
        cell for rungs in grid.ladders for rung in rungs if id(rung) not in left_out for cell, _ in rung.cells
    ]
    translators = grid.translators | {spec_key(CopySpec()): CopySpec().model_dump(mode="json")}
    run.set_cells([*cells, *baseline], translators)


def translate_grid(run: Run, grid: Grid, mark: bytes) -> list[GridRung]:
    """Compute what the folder lacks. Returns the rungs that early stopping skipped."""
    from lrmt.sweep.dispatch import Dispatcher
    from lrmt.sweep.pool import Pool

    config = grid.config
    costs: dict[Hashable, Costs] = {
        setup: estimate_costs(
            setup, grid.subjects[setup.model.name].card, grid.hardware, config.decoding.max_tokens
        )
        for setup in {rung.setup for rungs in grid.ladders for rung in rungs}
    }
    contexts = {
        name: Context(run, mark, config.decoding, subject.tokenizer, grid.query_sets)
        for name, subject in grid.subjects.items()
    }
    dispatcher = Dispatcher(run, grid, costs, Pool(contexts, grid.hardware))
    dispatcher.run_all()
    engines = run.manifest().get("engines", [])
    run.record(engines=engines + [one for one in dispatcher.engine_settings if one not in engines])
    skipped = dispatcher.frontier.skipped
    run.add_notes(*dispatcher.problems, *([_savings(grid, skipped, costs)] if skipped else []))
    return skipped


def _savings(grid: Grid, skipped: Sequence[GridRung], costs: Mapping[Hashable, Costs]) -> str:
    def work(rung: GridRung) -> float:
        cost, tokens = costs[rung.setup], rung.filling.demonstration_tokens
        sequences = sum({cell.id: cell.sentences for cell, _ in rung.cells}.values())
        return max(cost.slots, 1) * (cost.sentences(sequences, tokens) + cost.prefill(tokens // 2, tokens))

    saved, total = sum(map(work, skipped)), sum(work(rung) for rungs in grid.ladders for rung in rungs)
    hours = f" ({saved / 3600:,.1f} GPU-hours)" if grid.hardware.gpus else ""
    note = (
        f"Early stopping ended {len({rung.ladder.key for rung in skipped})} of {len(grid.ladders)} "
        f"ladders and skipped {len(skipped):,} rungs: an estimated {saved / total:.0%} of the work{hours}."
    )
    log.info(note)
    return note
