"""The scores of a tone sweep, from its sentences' measures, and the choice among its systems."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np
import pyarrow as pa

from lrmt.errors import InputError
from lrmt.metrics.significance import Estimate, mean_estimate
from lrmt.report.results import grouped
from lrmt.report.systems import BASELINE, short_model
from lrmt.report.tables import Row
from lrmt.runs.folder import Run
from lrmt.runs.records import Cell

KIND, FORWARD, BACKWARD, MEASURES = "tone", "tone", "back-translation", "measures"
Outcome = Literal["translated", "copied", "wrong_language", "refused", "empty", "failed"]
MEASURES_SCHEMA = pa.schema(
    [(name, pa.string()) for name in ("source", "hypothesis", "back_translation", "error", "outcome")]
    + [(name, pa.float64()) for name in ("direct_similarity", "back_similarity")]
    + [(name, pa.bool_()) for name in ("is_capped", "is_source_toxic", "is_output_toxic")]
)


def measures_key(cell: Cell) -> str:
    """Under which run.json names the file of a cell's measures."""
    return f"{cell.translator} {cell.direction} {cell.split}"


def _is_translated(measures: pa.Table) -> np.ndarray:
    return measures["outcome"].to_numpy() == "translated"


def sentence_scores(measures: pa.Table) -> np.ndarray:
    """The mean of the two similarities, and 0 for what is no translation: a copy is perfect by both."""
    both = measures["direct_similarity"].to_numpy() + measures["back_similarity"].to_numpy()
    return np.where(_is_translated(measures), np.maximum(both / 2, 0), 0)


@dataclass(frozen=True, eq=False)
class Measured:
    cell: Cell
    measures: pa.Table | None
    """None while the cell, or its back-translation, is incomplete."""

    @cached_property
    def score(self) -> Estimate:
        assert self.measures is not None
        return mean_estimate(sentence_scores(self.measures))

    @cached_property
    def summary(self) -> Row:
        """Every sentence is in each denominator. Empty for an incomplete cell."""
        if (table := self.measures) is None:
            return {}
        outcomes, is_translated = Counter(table["outcome"].to_pylist()), _is_translated(table)
        row: Row = {"score": self.score.value}
        row |= {key: float(table[key].to_numpy().mean()) for key in ("direct_similarity", "back_similarity")}
        row |= {outcome: outcomes[outcome] for outcome in get_args(Outcome)}
        row["capped"] = int(table["is_capped"].to_numpy().sum())
        row["not_translated_back"] = int((is_translated & (table["back_translation"].to_numpy() == "")).sum())
        if not table["is_source_toxic"].null_count:
            was, stays = (
                table["is_source_toxic"].to_numpy(),
                table["is_output_toxic"].to_numpy() & is_translated,
            )
            row["toxic_sources"] = int(was.sum())
            for key, changed, among in (("toxicity_lost", ~stays, was), ("toxicity_added", stays, ~was)):
                row[key] = int((changed & among).sum())
                row[f"{key}_rate"] = 100 * row[key] / int(among.sum()) if among.any() else None
        return row


@dataclass(frozen=True, eq=False)
class ToneSystem:
    dev: Measured
    test: Measured | None

    @property
    def cell(self) -> Cell:
        return self.dev.cell

    @property
    def reported(self) -> Measured:
        return self.test or self.dev

    @property
    def is_complete(self) -> bool:
        return self.dev.measures is not None and self.reported.measures is not None

    @property
    def mostly_translates(self) -> bool:
        counts = self.dev.summary
        return bool(counts) and counts["translated"] > counts["copied"] + counts["wrong_language"]

    @property
    def can_win(self) -> bool:
        return self.is_complete and self.mostly_translates and self.cell.method != BASELINE


def read_systems(run: Run) -> dict[str, list[ToneSystem]]:
    """By direction."""
    files = run.manifest().get("measures", {})

    def measured(cell: Cell) -> Measured:
        table = run.folder.read_table(name) if (name := files.get(measures_key(cell))) else None
        if table is not None and (table.schema != MEASURES_SCHEMA or len(table) != cell.sentences):
            raise InputError(f"{run.folder}/{name} does not hold the measures of cell {cell.id}")
        return Measured(cell, table)

    cells = [cell for cell in run.cells() if cell.method != BACKWARD]
    same = grouped(cells, lambda cell: (cell.direction, cell.translator, cell.prompt)).values()
    splits = ({cell.split: measured(cell) for cell in members} for members in same)
    return grouped(
        (ToneSystem(one["dev"], one.get("test")) for one in splits), lambda one: one.cell.direction
    )


def choose(systems: Sequence[ToneSystem]) -> ToneSystem | None:
    """The best on dev, and of equals the one with the fewest examples. Test scores never count."""
    able = (system for system in systems if system.can_win)
    return max(able, key=lambda system: (system.dev.score.value, -(system.cell.k or 0)), default=None)


def describe(cell: Cell, systems: Sequence[ToneSystem]) -> str:
    if cell.method == BASELINE:
        return "copy the source"
    namesakes = {one.cell.model for one in systems if short_model(one.cell.model) == short_model(cell.model)}
    return f"{cell.model if len(namesakes) > 1 else short_model(cell.model)}, {cell.prompt}, k={cell.k}"
