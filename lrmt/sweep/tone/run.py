"""A tone sweep from recipe to report."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from lrmt.prompts.ladder import Ladder
from lrmt.ray_runtime import check_shared, start_ray
from lrmt.report.finish import RunResult, finish_run
from lrmt.report.tone_scores import KIND, MEASURES, measures_key
from lrmt.retrieval.dense import Embeddings
from lrmt.runs.folder import MANIFEST, Run
from lrmt.runs.records import Cell, Translation
from lrmt.storage import Folder, fingerprint
from lrmt.sweep.cluster import find_hardware
from lrmt.sweep.config import Recipe
from lrmt.sweep.grid import Grid
from lrmt.sweep.ladders import CorpusLadder
from lrmt.sweep.queries import QuerySet
from lrmt.sweep.run import as_first_run, look_up_subjects, revisions, translate_grid
from lrmt.sweep.subjects import Subject
from lrmt.sweep.tone.config import ToneConfig, load_tone_config
from lrmt.sweep.tone.copro import check_dspy, optimised_prompts
from lrmt.sweep.tone.data import read_directions
from lrmt.sweep.tone.judge import Judge, ToxicityCheck
from lrmt.sweep.tone.questions import Questions, returnable
from lrmt.translators.evaluation import evaluate, spec_key
from lrmt.translators.kinds.copy import CopySpec
from lrmt.translators.seen import hashes_of, record_seen
from lrmt.translators.setup import Hardware

log = logging.getLogger(__name__)


def run_tone_sweep(
    recipe: Recipe, overrides: Iterable[str], out: str | os.PathLike[str], **data: Any
) -> RunResult:
    config, notes = load_tone_config(recipe, overrides, **data), list[str]()
    directions = read_directions(config, notes)
    languages = [directions[0].source, *(direction.target for direction in directions)]
    toxicity = ToxicityCheck(config.toxicity, languages) if config.toxicity else None
    judges = {direction.target.code: Judge(direction, toxicity) for direction in directions}
    if config.copro:
        check_dspy()
    subjects = look_up_subjects(config.grid(), Folder.at(out))
    embedder, origin = as_first_run(config.embedder, Folder.at(out)).looked_up()
    with Run.write(out, KIND) as run:
        start_ray()
        hardware = find_hardware(config.cluster)
        facts = {
            "sets": {
                f"{s.split} {s.source}-{s.target}": s.fingerprint for one in directions for s in one.sets
            },
            "revisions": revisions([embedder, *(subject.model for subject in subjects)]),
        }
        description = KIND, config.model_dump(mode="json"), facts
        if not run.folder.exists(MANIFEST):  # an earlier run's stays until the new grid is known to be good
            run.start(*description)
        embedder = embedder.stored(origin, run.folder)
        embeddings = embedder.embeddings(run.folder)
        # Before any translation, so that an embedder that does not work costs nothing.
        embeddings.of([text for one in directions for data_set in one.sets for text in data_set.sources])
        notes += filter(
            None, (judge.about_the_pool(embeddings, config.dev_sentences) for judge in judges.values())
        )
        notes += [
            f"The {one.target.name} pool has {len(one.pool):,} pairs, so a prompt may hold fewer than k."
            for one in directions
            if len(one.pool) <= max(config.k) > 0
        ]
        stored = {s.model.name: replace(s, model=s.model.stored(s.origin, run.folder)) for s in subjects}
        sweep = _Sweep(config, run, check_shared(run.folder), stored, hardware, embeddings, judges)
        questions = {
            one.target.code: Questions(config, one, run.folder, embedder, embeddings) for one in directions
        }
        forward = sweep.forward_grid(questions)
        run.start(*description, list(dict.fromkeys(notes)), asdict(hardware))
        run.record(measures={})
        record_seen(
            run.folder, hashes_of(t for one in directions for t in (*one.pool.sources, *one.pool.targets))
        )
        sweep.translate_and_measure(forward, questions, embedder.vectors_directory())
        return finish_run(run)


@dataclass
class _Sweep:
    config: ToneConfig
    run: Run
    mark: bytes
    subjects: dict[str, Subject]
    hardware: Hardware
    embeddings: Embeddings
    judges: dict[str, Judge]

    def forward_grid(self, questions: dict[str, Questions]) -> Grid:
        optimised = optimised_prompts(
            self.run, self.mark, self.subjects, self.hardware, self.embeddings, questions, self.judges
        )
        return self._grid([one for code in questions for one in questions[code].forward(optimised[code])])

    def _grid(self, query_sets: Sequence[QuerySet]) -> Grid:
        """Each model and target is a ladder of one rung, whose prefix is the chat template's head."""
        grid = Grid(self.config.grid(), self.subjects, query_sets, self.hardware, self.run.folder)
        for name, subject in self.subjects.items():
            empty = Ladder.tokenise(subject.tokenizer, [])
            for target in dict.fromkeys(one.language for one in query_sets):
                grid.add(CorpusLadder(name, "pool", target, "first", range(1), empty, 0, Counter(), set()))
        return grid

    def translate_and_measure(self, forward: Grid, questions: dict[str, Questions], embedder: str) -> None:
        run, sets = self.run, [data for one in questions.values() for data in one.direction.sets]
        baseline = [evaluate(run, "copy", CopySpec(), data) for data in sets]
        self._translate([forward], baseline)
        parts, asked_back, places = run.parts(), list[QuerySet](), dict[str, int]()
        finished = [
            (cell, forward.query_sets[index], translations)
            for cell, index in _cells(forward)
            if (translations := self._finished(cell, parts))
        ]
        for cell, asked, translations in finished:
            if returnable(translations):
                places[measures_key(cell)] = len(asked_back)
                asked_back.append(questions[cell.target_language].backward(asked, cell.model, translations))
        backward = self._grid(asked_back)
        if asked_back:
            log.info("Translating back.")
            self._translate([forward, backward], baseline)
        parts, back_cells, measures = run.parts(), {index: cell for cell, index in _cells(backward)}, {}
        for cell, asked, translations in finished:
            back = back_cells.get(places.get(measures_key(cell), -1))
            if (returned := self._finished(back, parts) if back else []) is not None:
                name = fingerprint(cell.id, back and back.id, embedder)
                measures[measures_key(cell)] = self._measure(
                    cell, name, asked.data.sources, translations, returned
                )
        for cell, data in zip(baseline, sets, strict=True):
            copies = list(map(Translation, data.sources))
            measures[measures_key(cell)] = self._measure(cell, embedder, data.sources, copies, copies)
        run.record(measures=measures)

    def _translate(self, grids: Sequence[Grid], baseline: Sequence[Cell]) -> None:
        """List the cells of all the grids, and compute what the last lacks."""
        translators = {key: spec for grid in grids for key, spec in grid.translators.items()}
        translators[spec_key(CopySpec())] = CopySpec().model_dump(mode="json")
        self.run.set_cells([*(cell for grid in grids for cell, _ in _cells(grid)), *baseline], translators)
        translate_grid(self.run, grids[-1], self.mark)

    def _finished(self, cell: Cell, parts: dict[str, list[str]]) -> list[Translation] | None:
        rows = self.run.rows(parts.get(cell.id, [])).select([field.name for field in fields(Translation)])
        translations = [Translation(**row) for row in rows.to_pylist()]
        is_whole = len(translations) == cell.sentences and not any(one.is_retryable for one in translations)
        return translations if is_whole else None

    def _measure(
        self,
        cell: Cell,
        key: str,
        sources: Sequence[str],
        outputs: list[Translation],
        backs: list[Translation],
    ) -> str:
        """The file with a cell's measures. `key` covers its back-translations and the embedder."""
        judge = self.judges[cell.target_language]
        name = f"{MEASURES}/{cell.id}-{fingerprint(key, judge.identity)[:10]}.parquet"
        if not self.run.folder.exists(name):
            returned = dict(zip(returnable(outputs), backs, strict=True))
            self.run.folder.write_table(name, judge.measure(self.embeddings, sources, outputs, returned))
        return name


def _cells(grid: Grid) -> list[tuple[Cell, int]]:
    return [entry for rungs in grid.ladders for entry in rungs[0].cells]
