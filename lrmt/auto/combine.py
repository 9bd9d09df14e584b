"""Trying minimum-Bayes-risk selection among the best systems, on the translations that they have stored."""

from collections.abc import Sequence
from dataclasses import fields

from lrmt.auto.gather import Entrant
from lrmt.auto.settings import MBR, RANKED
from lrmt.report.facts import sentence_seconds
from lrmt.report.results import Results, grouped
from lrmt.report.systems import System, choose
from lrmt.report.tables import number
from lrmt.runs.folder import Run
from lrmt.runs.records import Cell, Translation, make_rows
from lrmt.storage import fingerprint
from lrmt.translators.evaluation import spec_key
from lrmt.translators.kinds.mbr import MAX_MEMBERS, MbrSpec, select


def combine(run: Run, entrants: Sequence[Entrant]) -> tuple[list[Entrant], list[str]]:
    """The combinations that win their direction, and what dev showed in each that had one to try."""
    kept, findings = [], []
    for direction, same in grouped(entrants, lambda entrant: entrant.dev.direction).items():
        systems = dict(zip(_on_dev(run, [one.dev for one in same]), same, strict=True))
        ranked = sorted(systems, key=_score, reverse=True)
        fair = [systems[system] for system in ranked if not systems[system].is_tuned_on_dev]
        groups = [fair[:count] for count in range(2, min(len(fair), MAX_MEMBERS) + 1)]
        if not groups:
            continue
        tried = dict(
            zip(_on_dev(run, [_selected(run, group, "dev") for group in groups]), groups, strict=True)
        )
        best, holder = max(tried, key=_score), choose(systems)
        is_kept = choose([*systems, best]) is best
        if is_kept:
            kept.append(Entrant(_spec(tried[best]), best.cell, _selected(run, tried[best], "test")))
        gain = number(_score(best) - _score(holder or ranked[0]), "{:+.2f}")
        verdict = "kept" if is_kept else "dropped, as no gain beyond noise"
        findings.append(f"{direction}: {best.cell.model} gave {gain} dev chrF++ ({verdict})")
    return kept, findings


def _on_dev(run: Run, cells: Sequence[Cell]) -> list[System]:
    return [System.of([scored]) for scored in Results(run, cells).scored]


def _score(system: System) -> float:
    return system.dev.value("chrf++") or 0.0


def _spec(members: Sequence[Entrant]) -> MbrSpec:
    return MbrSpec.model_validate({"members": [member.spec for member in members]})


def _selected(run: Run, members: Sequence[Entrant], split: str) -> Cell:
    cells: list[Cell] = [getattr(member, split) for member in members]
    cell = Cell(
        id=fingerprint(MBR, [cell.id for cell in cells]),
        method=MBR,
        translator=spec_key(_spec(members)),
        rank=RANKED.index(MBR),
        model=" + ".join(cell.method for cell in cells),
        **cells[0].model_dump(include={"source_language", "target_language", "split", "sentences"}),
    )
    results = Results(run, cells)
    if cell.id not in results.parts:
        tables = list(map(results.rows, cells))
        names = [field.name for field in fields(Translation)]
        chosen = select([[Translation(**row) for row in table.select(names).to_pylist()] for table in tables])
        each = [sentence_seconds(results, one) for one in cells]
        seconds = cell.sentences * sum(filter(None, each)) if all(each) else None
        sources, references = (tables[0][key].to_pylist() for key in ("source", "reference"))
        run.commit(make_rows(cell.id, range(cell.sentences), sources, references, chosen, seconds))
    return cell
