"""A training study's tables: each arm's scores, and what each step between two arms gains."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

import numpy as np
from pydantic import Field

from lrmt.config import Config, validate
from lrmt.metrics.significance import Estimate
from lrmt.report.board import difference_fields, language_name, languages_of
from lrmt.report.results import Results, grouped
from lrmt.report.sections import Picture, Section
from lrmt.report.systems import BASELINE, System
from lrmt.report.tables import Column, Row, Table

KEY = "study"
"""In run.json: the arms, each series by rising size."""
METRIC = "chrf++"
AVERAGE = "Average"


class Arm(Config):
    """The trials that one method trains on one kind of data, whatever their languages."""

    method: str
    mix: str
    """The label of its parallel data."""
    has_public: bool = False
    addition: str = ""
    """What it does with monolingual text."""
    after: str = ""
    """The addition of the round before."""
    back_translated: dict[str, int] = Field(default_factory=dict)
    """Pairs, by direction."""

    @property
    def label(self) -> str:
        return "+".join(filter(None, [self.mix, self.addition]))

    @property
    def key(self) -> tuple[str, str]:
        return self.method, self.label


@dataclass(frozen=True)
class Panel:
    """Directions that have the same arms, all from the pivot language or all into it."""

    arms: Sequence[Arm]
    systems: Sequence[Mapping[tuple[str, str | None], System]]
    """For each direction, by method and label."""

    @property
    def title(self) -> str:
        cells = [next(iter(one.values())).cell for one in self.systems]
        sides = {cell.source_language for cell in cells}, {cell.target_language for cell in cells}
        return " → ".join(
            language_name(*side) if len(side) == 1 else f"{len(side)} languages" for side in sides
        )

    def estimate(self, arm: Arm | None) -> Estimate:
        """The mean test score of an arm, or of copying."""
        each = [one[arm.key if arm else (BASELINE, None)].test.estimate(METRIC) for one in self.systems]
        return Estimate(fmean(one.value for one in each), np.mean([one.resampled for one in each], axis=0))

    def pairs(self, arm: Arm) -> int:
        return round(fmean(one[arm.key].cell.examples or 0 for one in self.systems))

    def back_translated(self, arm: Arm) -> int | None:
        counts = [arm.back_translated.get(one[arm.key].cell.direction, 0) for one in self.systems]
        return round(fmean(counts)) if arm.back_translated else None

    def parts(self) -> Iterator[tuple[str, "Panel"]]:
        """Each direction, and then their average."""
        for one in self.systems:
            yield languages_of(next(iter(one.values())).cell), Panel(self.arms, [one])
        if len(self.systems) > 1:
            yield AVERAGE, self

    def name(self, arm: Arm) -> str:
        return arm.label if len({one.method for one in self.arms}) == 1 else f"{arm.method} {arm.label}"

    def series(self) -> list[list[Arm]]:
        """The arms without monolingual text that differ only in their amount of seed data."""
        plain = (arm for arm in self.arms if not arm.addition)
        same = grouped(plain, lambda arm: (arm.method, arm.has_public)).values()
        return [sorted(arms, key=self.pairs) for arms in same]


def study_sections(results: Results, systems: Mapping[str, Sequence[System]]) -> list[Section]:
    folder = results.run.folder
    arms = [validate(Arm, arm, KEY) for arm in results.run.manifest().get(KEY, [])]
    if not (panels := find_panels(arms, systems)):
        return []
    from lrmt.report.training_figures import bar_figure, size_figure

    pictures = []
    if curved := [panel for panel in panels if any(len(series) > 1 for series in panel.series())]:
        pictures.append(
            Picture.save(folder, "seed-data", size_figure(curved), "chrF++ against training pairs")
        )
    if barred := [panel for panel in panels if any(arm.addition for arm in panel.arms)]:
        pictures.append(Picture.save(folder, "monolingual", bar_figure(barred), "chrF++ of each trial"))
    tables = [table for table in (score_table(panels), delta_table(panels)) if table.rows]
    for table in tables:
        table.save(folder)
    caption = (
        "Test chrF++ with 95% bootstrap intervals. 1k is 1,000 seed pairs, which each larger size holds. "
        "P is the public data. BT is back-translation, with its round and any other backward model."
    )
    return [Section("Study", caption, pictures, tables)]


def find_panels(arms: Sequence[Arm], systems: Mapping[str, Sequence[System]]) -> list[Panel]:
    found = []
    for entrants in systems.values():
        tested = {(one.cell.method, one.cell.corpus): one for one in entrants if one.test}
        if (BASELINE, None) in tested and (present := [arm for arm in arms if arm.key in tested]):
            found.append((entrants[0].cell, present, tested))
    pivot = found[0][0].source_language if found else None
    same = grouped(
        found,
        lambda one: (
            one[0].source_language == pivot,
            one[0].target_language == pivot,
            *(a.key for a in one[1]),
        ),
    )
    return [Panel(members[0][1], [tested for *_, tested in members]) for members in same.values()]


def score_table(panels: Sequence[Panel]) -> Table:
    arms = list({arm.key: arm for panel in panels for arm in panel.arms}.values())
    names = {arm.key: Panel(arms, []).name(arm) for arm in arms}
    rows: list[Row] = [
        {"group": panel.title, "direction": direction, BASELINE: part.estimate(None).value}
        | {names[arm.key]: part.estimate(arm).value for arm in panel.arms}
        for panel in panels
        for direction, part in panel.parts()
    ]
    columns = [Column.number(name, name, "{:.1f}") for name in (BASELINE, *names.values())]
    return Table(
        "study", "Test chrF++", [Column.text("Direction", "direction"), *columns], rows, "", _section(panels)
    )


def delta_table(panels: Sequence[Panel]) -> Table:
    rows = [
        {
            "group": panel.title,
            "direction": direction,
            "added": added,
            "from": panel.name(before),
            "to": panel.name(after),
            "back_translated": part.back_translated(after),
            "before": part.estimate(before).value,
            "after": part.estimate(after).value,
        }
        | difference_fields("delta", part.estimate(after) - part.estimate(before))
        for panel in panels
        for added, before, after in comparisons(panel)
        for direction, part in panel.parts()
    ]
    has_synthetic = any(row["back_translated"] for row in rows)
    columns = [
        *(Column.text(key.capitalize(), key) for key in ("direction", "added", "from", "to")),
        *[Column.number("BT pairs", "back_translated", "{:,}")] * has_synthetic,
        Column.number("Before", "before", "{:.1f}"),
        Column.number("After", "after", "{:.1f}"),
        Column.interval("Δ chrF++", "delta", "{:+.1f}"),
        Column.p_value("delta_p"),
    ]
    caption = "A paired bootstrap over test sentences. It does not cover the luck of one training's seed."
    return Table("study-deltas", "What each addition gains", columns, rows, caption, _section(panels))


def comparisons(panel: Panel) -> Iterator[tuple[str, Arm, Arm]]:
    """What was added, and the arms before and after."""
    arms = {arm.key: arm for arm in panel.arms}
    for series in panel.series():
        whole = [(series[0], series[-1])] if len(series) > 2 else []
        yield from (("seed data", *step) for step in (*pairwise(series), *whole))
    for arm in panel.arms:
        befores = [("public data", arm.label.removeprefix("P+"))]
        if arm.addition:
            what = "denoising" if arm.addition == "denoising" else "back-translation"
            befores += [(what, arm.mix), ("a round", f"{arm.mix}+{arm.after}")]
            befores += [("seed data", f"P+{arm.addition}")] * arm.has_public
        for added, label in befores:
            if label != arm.label and (before := arms.get((arm.method, label))):
                yield added, before, arm


def _section(panels: Sequence[Panel]) -> Callable[[Row], str] | None:
    return (lambda row: row["group"]) if any(len(panel.systems) > 1 for panel in panels) else None
