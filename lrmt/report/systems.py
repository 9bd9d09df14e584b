"""The systems of a run, and the choice among them on dev data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from lrmt.errors import InputError
from lrmt.report.results import METRICS, Repeats, Results, Scored, grouped
from lrmt.runs.records import Cell

BASELINE = "copy"
BEST_FORMAT_VERSION = 1
LIMITS = {"corpus": "whole corpus", "window": "full window"}


@dataclass(frozen=True, eq=False)
class System:
    """One translator in one direction. `dev` and `test` hold its complete cells only."""

    cell: Cell
    dev: Repeats
    test: Repeats
    is_complete: bool
    """Each split that it was given has a complete cell."""

    @classmethod
    def of(cls, members: Sequence[Scored]) -> "System":
        # A budget too small for one example gives the same translator as zero does.
        members = sorted(members, key=lambda member: member.cell.budget or 0)
        complete = [member for member in members if member.scores.is_complete]
        dev, test = (Repeats(one for one in complete if one.cell.split == split) for split in ("dev", "test"))
        is_complete = {one.cell.split for one in complete} == {one.cell.split for one in members}
        return cls((dev.members or members)[0].cell, dev, test, is_complete)

    @property
    def is_baseline(self) -> bool:
        return self.cell.method == BASELINE

    @property
    def can_win(self) -> bool:
        tried = self.dev or self.test
        return self.is_complete and tried.total("failed") < tried.total("sentences")

    @property
    def label(self) -> str:
        return describe(self.cell)


def describe(cell: Cell) -> str:
    """A cell's system in words."""
    if cell.method == BASELINE:
        return "copy the source"
    if cell.budget is None:
        parts = [cell.method, cell.model, cell.corpus]
    elif cell.budget == 0 and not cell.limited_by:
        parts = [short_model(cell.model), None if cell.k else "0-shot"]
    else:
        limit = f" ({LIMITS[cell.limited_by]})" if cell.limited_by else ""
        order = f"random-k (repeat {cell.repeat})" if cell.order == "random" else cell.order and "first-k"
        parts = [short_model(cell.model), cell.corpus, f"{cell.budget:,} tokens{limit}", order]
    parts += [cell.hints, "plain attention" if cell.attention == "plain" else None]
    return ", ".join(filter(None, parts))


def short_model(model: str | None) -> str:
    return (model or "").rstrip("/").rpartition("/")[2]


def systems_by_direction(results: Results) -> dict[str, list[System]]:
    return {
        direction: [System.of(cells) for cells in grouped(members, lambda one: one.cell.translator).values()]
        for direction, members in grouped(results.scored, lambda one: one.cell.direction).items()
    }


def choose(systems: Iterable[System]) -> System | None:
    """The best by dev chrF++, and of equals the one with the shortest prompt. Test scores never count.

    Of systems that are ranked by cost, only the cheapest within noise of their best is considered.
    """
    systems = list(systems)
    entrants = [system for system in systems if not system.is_baseline] or systems
    able = [system for system in entrants if system.can_win]
    if judged := [system for system in able if system.dev]:
        ranked = [system for system in judged if system.cell.rank is not None]
        unranked = [system for system in judged if system not in ranked]
        return max([*_cheapest_of_the_best(ranked), *unranked], key=_merit)
    return able[0] if len(able) == len(entrants) == 1 else None


def beats_on_dev(challenger: System, holder: System) -> bool:
    """Whether the 95% interval of their paired difference in chrF++ lies above zero."""
    low, _ = (challenger.dev.estimate("chrf++") - holder.dev.estimate("chrf++")).interval
    return low > 0


def _cheapest_of_the_best(ranked: Sequence[System]) -> list[System]:
    if not ranked:
        return []
    best = max(ranked, key=_merit)
    close = (system for system in ranked if not beats_on_dev(best, system))
    return [min(close, key=lambda system: (system.cell.rank, -_merit(system)[0]))]


def _merit(system: System) -> tuple[float, int]:
    return system.dev.value("chrf++") or 0.0, -(system.cell.budget or 0)


def best_json(results: Results, systems: dict[str, list[System]]) -> dict[str, Any]:
    specs, directions = results.run.translators(), {}
    for direction, entrants in systems.items():
        if winner := choose(entrants):
            if winner.cell.translator not in specs:
                raise InputError(f"{results.run.folder} has no spec for translator {winner.cell.translator}")
            directions[direction] = {
                "source": winner.cell.source_language,
                "target": winner.cell.target_language,
                "spec": specs[winner.cell.translator],
                "cell": winner.cell.id,
                "description": winner.label,
                "dev": _scores(winner.dev),
                "test": _scores(winner.test),
            }
    return {"format_version": BEST_FORMAT_VERSION, "directions": directions}


def _scores(repeats: Repeats) -> dict[str, Any] | None:
    scores = {metric: repeats.value(metric) for metric in METRICS if repeats.has(metric)}
    return {**scores, "cells": list(repeats.ids)} if repeats else None
