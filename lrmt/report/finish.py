"""The end of every run: its scores, its winners and its report, all derived from its rows."""

import os
from dataclasses import dataclass, field

import pyarrow as pa

from lrmt.errors import InputError
from lrmt.report.board import board, entries_of, is_outside_encoder, terminal_table
from lrmt.report.document import write_report
from lrmt.report.notices import warnings_of
from lrmt.report.results import Results, Scored
from lrmt.report.systems import best_json, choose, systems_by_direction
from lrmt.report.tables import Row, Table
from lrmt.report.tone import finish_tone
from lrmt.report.tone_scores import KIND as TONE
from lrmt.runs.folder import BEST, REPORT, SCORES, Run
from lrmt.storage import Folder

# The types of the columns that may hold nothing but nulls.
_TEXT = ("model", "engine", "dtype", "attention", "corpus", "language", "order", "hints", "limited_by")
_TYPES = (
    dict.fromkeys((*_TEXT, "prompt", "comet_signature"), pa.string())
    | dict.fromkeys(("rank", "k", "budget", "demonstration_tokens", "examples"), pa.int64())
    | {"comet": pa.float64()}
)


@dataclass(frozen=True)
class RunResult:
    folder: Folder
    scores: pa.Table = field(repr=False)
    """A row for each cell, as in scores.parquet."""
    incomplete: int
    """How many cells lack rows, or have rows that failed for a passing reason."""
    board: Table = field(repr=False)
    warnings: list[str]
    brief: Table | None = field(default=None, repr=False)
    """The board for a terminal, where its columns are not the usual ones."""

    @property
    def report(self) -> str:
        return f"{self.folder}/{REPORT}"

    def summary(self) -> str:
        table = self.brief or terminal_table(self.board)
        return "\n".join([table.text(), table.caption, *self.warnings, f"Report: {self.report}"])


def finish_run(run: Run, comet: bool | str = False) -> RunResult:
    """Score what is left and write all that derives from the rows. The caller holds the writer's lock.

    `comet` is True for COMET-22, or names another checkpoint. Scores computed earlier are kept either way.
    """
    if run.manifest()["kind"] == TONE:
        if comet:
            raise InputError("COMET needs references, and a tone sweep has none")
        return RunResult(run.folder, *finish_tone(run))
    results = Results(run)
    result = _write(results)
    if comet:  # second, so that the run has its report even if COMET cannot be had
        from lrmt.report.stages import add_comet

        add_comet(results, None if comet is True else comet)
        result = _write(Results(run))
    return result


def report_run(run: str | os.PathLike[str], comet: bool | str = False) -> RunResult:
    """Write the report of an existing run again, with COMET added if asked. Nothing is translated."""
    with Run.write(run, Run.open(run).manifest()["kind"]) as opened:
        return finish_run(opened, comet)


def _write(results: Results) -> RunResult:
    folder = results.run.folder
    rows = [_score_row(one, results) for one in results.scored]
    keys = list(rows[0]) if rows else ["cell"]
    scores = pa.table({key: pa.array([row[key] for row in rows], _TYPES.get(key)) for key in keys})
    folder.write_table(SCORES, scores)
    systems = systems_by_direction(results)
    folder.write_json(BEST, best_json(results, systems))
    entries = entries_of(results, systems.values())
    winners = list(filter(None, map(choose, systems.values())))
    table = board(entries, winners, results.metrics)
    warnings = warnings_of(results, systems)
    write_report(results, systems, table, warnings)
    return RunResult(folder, scores, len(results.incomplete), table, warnings)


def _score_row(one: Scored, results: Results) -> Row:
    settings = one.cell.model_dump()
    row = {"cell": settings.pop("id"), "direction": one.cell.direction, **settings, **one.scores.as_row()}
    if "comet" in results.metrics:
        comet = one.estimates.get("comet")
        row["comet"] = comet.value if comet else None
        row["comet_signature"] = results.comet.signature
        row["comet_outside_encoder"] = is_outside_encoder(one.cell)
    return row
