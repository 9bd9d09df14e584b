"""A few test translations of each direction, picked by position so that none is picked for its looks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lrmt.report.board import Entry, languages_of, shortlist
from lrmt.report.curves import Curve, family
from lrmt.report.results import Results, grouped
from lrmt.report.systems import System, choose, describe
from lrmt.report.tables import Row
from lrmt.runs.records import Cell

SENTENCES = 5
MAX_SYSTEMS = 12
MAX_CHARACTERS = 600


@dataclass(frozen=True)
class Samples:
    languages: str
    sentences: list[list[tuple[str, str]]]
    """For each sentence, who wrote what."""


def samples_of(results: Results, systems: Sequence[System], curves: Sequence[Curve]) -> Samples | None:
    """By the winner and, in a sweep, by both ends of its curve; elsewhere by the other leading systems."""
    shown = next((system for system in shortlist(systems) if system.test), None)
    if shown is None:
        return None
    cell = shown.test.members[0].cell
    cells = {"★ " * (shown is choose(systems)) + describe(cell): cell}
    for curve in curves:
        if family(curve.cell) == family(cell) and curve.cell.order == cell.order:
            ends = (curve.rungs[end].test.members[0].cell for end in (0, -1))
            cells |= {describe(end): end for end in ends if end.translator != cell.translator}
    others = [] if curves else [one for one in shortlist(systems) if one.test and not one.is_baseline]
    cells |= {one.label: one.test.members[0].cell for one in others[:MAX_SYSTEMS] if one is not shown}
    return _side_by_side({label: (results, one) for label, one in cells.items()})


def samples_across(
    results: Mapping[str, Results], entries: Sequence[Entry], winners: Sequence[System]
) -> list[Samples]:
    """By the systems on a board of several runs."""
    tested = [entry for entry in entries if entry.system.test and not entry.system.is_baseline]
    tested.sort(key=lambda entry: entry.system not in winners)
    return [
        _side_by_side(
            {
                f"{'★ ' * (entry.system in winners)}{entry.run}: {entry.system.label}": (
                    results[str(entry.run)],
                    entry.system.test.members[0].cell,
                )
                for entry in same[:MAX_SYSTEMS]
            }
        )
        for same in grouped(tested, lambda entry: entry.system.cell.direction).values()
    ]


def _side_by_side(cells: Mapping[str, tuple[Results, Cell]]) -> Samples:
    _, cell = next(iter(cells.values()))
    count = min(SENTENCES, cell.sentences)
    picked = [(2 * n + 1) * cell.sentences // (2 * count) for n in range(count)]
    rows = {label: run.rows(one).take(picked).to_pylist() for label, (run, one) in cells.items() if picked}
    sentences = []
    for same in zip(*rows.values(), strict=True):
        given = [("Source", cut(same[0]["source"])), ("Reference", cut(same[0]["reference"]))]
        sentences.append([*given, *zip(rows, map(_output, same), strict=True)])
    return Samples(languages_of(cell), sentences)


def _output(row: Row) -> str:
    if row["finish_reason"] == "error":
        return f"[failed: {cut(row['error'] or '')}]"
    text = cut(row["hypothesis"]) if row["hypothesis"].strip() else "[empty]"
    return text + " [length limit]" * (row["finish_reason"] == "length")


def cut(text: str) -> str:
    hidden = len(text) - MAX_CHARACTERS
    return f"{text[:MAX_CHARACTERS]}… [{hidden:,} more characters]" if hidden > 0 else text
