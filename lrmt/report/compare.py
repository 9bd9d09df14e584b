"""Comparing across cells and across runs, on the same sentences only."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from lrmt.errors import InputError
from lrmt.report import board as boards
from lrmt.report.notices import warnings_of
from lrmt.report.page import render, render_page
from lrmt.report.results import METRICS, Results, Scored, grouped
from lrmt.report.samples import samples_across
from lrmt.report.systems import System, choose, describe, systems_by_direction
from lrmt.report.tables import Column, Table
from lrmt.report.tone_scores import KIND as TONE
from lrmt.runs.folder import MANIFEST, Run
from lrmt.storage import Folder, fingerprint

Location = str | os.PathLike[str]
BOARD = "board.html"


@dataclass(frozen=True)
class Comparison:
    table: Table
    """Its `rows` hold the numbers."""
    notes: Sequence[str] = ()
    report: str | None = None

    def summary(self) -> str:
        where = [f"Report: {self.report}"] if self.report else []
        return "\n".join([self.table.text(), self.table.caption, *self.notes, *where])


def compare_cells(runs: Location | Sequence[Location], first: str, second: str) -> Comparison:
    """A paired bootstrap of two cells of the runs, each named by its id or the start of it."""
    opened = [_open(run) for run in ([runs] if isinstance(runs, str | os.PathLike) else runs)]
    (a, a_comet), (b, b_comet) = (_find(opened, name) for name in (first, second))
    if a.scores.data != b.scores.data:
        sets = (f"{one.cell.id} is {one.cell.direction} {one.cell.split}" for one in (a, b))
        raise InputError(
            f"the cells translate different sentences, so they cannot be paired: {', '.join(sets)}"
        )
    shared = [metric for metric in a.estimates if metric in b.estimates]
    rows = [
        {"metric": metric, "a": a.estimates[metric].value, "b": b.estimates[metric].value}
        | boards.difference_fields("difference", b.estimates[metric] - a.estimates[metric])
        for metric in shared
        if metric != "comet" or a_comet == b_comet
    ]
    columns = [
        Column("Metric", lambda row: METRICS[row["metric"]], False),
        Column.number("A", "a"),
        Column.number("B", "b"),
        Column.interval("B − A [95% CI]", "difference"),
        Column.p_value("difference_p"),
    ]
    caption = f"Paired bootstrap over {a.cell.sentences:,} {a.cell.split} sentences, {a.cell.direction}."
    notes = [f"{letter}: {one.cell.id}  {describe(one.cell)}" for letter, one in (("A", a), ("B", b))]
    if "comet" in shared and boards.is_outside_encoder(a.cell):
        notes.append(boards.OUTSIDE_NOTE.removeprefix(f"{boards.OUTSIDE_MARK} "))
    return Comparison(Table("comparison", "Comparison", columns, rows, caption), notes)


def compare_runs(runs: Sequence[Location], out: Location | None = None) -> Comparison:
    """One board for runs on the same test set, written to `out` or else inside the first run."""
    opened = list({str(run.folder): run for run in map(_open, runs)}.values())
    if len(opened) < 2:
        raise InputError("a board needs two different runs")
    results = dict(zip(_names(opened), map(Results, opened), strict=True))
    folder = _destination(out, opened[0].folder, list(results))
    systems = {name: systems_by_direction(one) for name, one in results.items()}
    entries = [
        entry
        for name, one in results.items()
        for entry in boards.entries_of(one, systems[name].values(), name)
    ]
    shown, winners, notes = _merge(entries)
    metrics = [metric for metric in METRICS if any(metric in one.metrics for one in results.values())]
    if len({one.comet.signature for one in results.values() if "comet" in one.metrics}) > 1:
        metrics.remove("comet")
        notes.append("COMET is left out, since the runs used different checkpoints.")
    table = boards.board(shown, winners, metrics)
    table.save(folder)
    warnings = [
        f"{name}: {text}" for name, one in results.items() for text in warnings_of(one, systems[name])
    ]
    manifests = {name: one.run.manifest() for name, one in results.items()}
    outputs = boards.outputs_table(table)
    samples = samples_across(results, shown, winners)
    body = render(
        "board.html",
        warnings=[*notes, *warnings],
        board=table,
        outputs=outputs,
        samples=samples,
        runs=manifests,
    )
    folder.write_bytes(BOARD, render_page(f"Leaderboard: {', '.join(results)}", body).encode())
    short = boards.terminal_table(table)
    tests = [column for column in table.columns if column.group.endswith("★")]
    return Comparison(replace(short, columns=[*short.columns, *tests]), notes, f"{folder}/{BOARD}")


def _open(location: Location) -> Run:
    if (run := Run.open(location)).manifest()["kind"] == TONE:
        raise InputError(
            f"{run.folder} is a tone sweep, which has no references; its own report compares its systems"
        )
    return run


def _merge(entries: Sequence[boards.Entry]) -> tuple[list[boards.Entry], list[System], list[str]]:
    """The entries with one baseline a direction, the winners, and what must be said of them."""
    shown: list[boards.Entry] = []
    winners, notes = [], []
    directions = grouped(entries, lambda entry: entry.system.cell.direction)
    if not any(len({entry.run for entry in same}) > 1 for same in directions.values()):
        raise InputError(f"the runs have no direction in common: they translate {', '.join(directions)}")
    for direction, same in directions.items():
        tested = {one.scores.data: entry.run for entry in same for one in entry.system.test.members}
        if len(tested) > 1:
            first, second = list(tested.values())[:2]
            raise InputError(
                f"{first} and {second} have different test sets for {direction}; they cannot share a board"
            )
        baselines = [entry for entry in same if entry.system.is_baseline]
        others = [entry for entry in same if not entry.system.is_baseline]
        shown += [*others, *baselines[:1]]
        groups = [others or baselines[:1]]
        if len({one.scores.data for entry in others for one in entry.system.dev.members}) > 1:
            groups = list(grouped(others, lambda entry: entry.run).values())
            notes.append(f"The dev sets for {direction} differ, so each run keeps its own winner.")
        winners += [winner for group in groups if (winner := choose(entry.system for entry in group))]
    return shown, winners, notes


def _find(runs: Sequence[Run], name: str) -> tuple[Scored, str | None]:
    """The cell, and the signature of its COMET scores."""
    found = {cell.id: (run, cell) for run in runs for cell in run.cells() if cell.id.startswith(name.lower())}
    if not found:
        raise InputError(f"no cell id starts with '{name}'; the report and scores.parquet list the ids")
    if len(found) > 1:
        raise InputError(f"{len(found):,} cell ids start with '{name}'; give more of the id")
    ((run, cell),) = found.values()
    results = Results(run, [cell])
    if results.incomplete:
        raise InputError(f"cell {cell.id} is incomplete; resume the run to finish it")
    return results.scored[0], results.comet.signature


def _names(runs: Sequence[Run]) -> list[str]:
    """The shortest ends of their locations that tell the runs apart."""
    paths = [str(run.folder).split("/") for run in runs]
    depth = 1
    while len(set(names := ["/".join(path[-depth:]) for path in paths])) < len(runs):
        depth += 1
    return names


def _destination(out: Location | None, first: Folder, names: Sequence[str]) -> Folder:
    if out is None:
        return Folder(first.filesystem, first.path(f"boards/{fingerprint(names)[:8]}"))
    folder = Folder.at(out)
    try:
        is_free = not folder.names() or (folder.exists(BOARD) and not folder.exists(MANIFEST))
    except OSError as error:
        raise InputError(f"cannot write a board to {folder}: {error}") from error
    if not is_free:
        raise InputError(f"{folder} holds other files than a board; choose another --out")
    return folder
