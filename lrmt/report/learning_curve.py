"""What more sentence pairs would buy: dev scores against the size of the training set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lrmt.report.board import language_name
from lrmt.report.results import grouped
from lrmt.report.tables import Column, Row, Table, number
from lrmt.storage import Folder

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KEY = "learning_curve"
"""In run.json: a row for each direction and size, the smallest first."""
FILE = "figures/learning-curve.pdf"


@dataclass(frozen=True)
class LearningCurve:
    table: Table
    findings: list[str]
    file: str
    image: str


def write_learning_curve(folder: Folder, manifest: Mapping[str, Any]) -> LearningCurve | None:
    if not (rows := manifest.get(KEY)):
        return None
    from lrmt.report import style  # matplotlib is slow to import

    columns = [
        Column.number("Training pairs", "pairs", "{:,}"),
        Column.interval("Dev chrF++", "chrf++", "{:.2f}"),
        Column.interval("Gain over half as many", "gain"),
    ]
    caption = (
        "The phrase-based system, trained on random parts of the training pairs. Brackets are 95% intervals."
    )
    table = Table("learning-curve", "Learning curve", columns, rows, caption, _languages)
    table.save(folder)
    curves = grouped(rows, _languages)
    figure = _figure(curves)
    folder.write_bytes(FILE, style.pdf_bytes(figure))
    findings = [_finding(name, points[-1]) for name, points in curves.items()]
    return LearningCurve(table, findings, FILE, style.inline_image(figure, "Dev chrF++ by training pairs"))


def _languages(row: Row) -> str:
    return f"{language_name(row['source'])} → {language_name(row['target'])}"


def _finding(name: str, top: Row) -> str:
    gain, low, high = (number(top[key], "{:+.1f}") for key in ("gain", "gain_low", "gain_high"))
    seen = f"{name}: the last doubling, to {top['pairs']:,} pairs, gave {gain} [{low}, {high}] chrF++."
    if top["gain_low"] <= 0:
        return f"{seen} That may be noise, so it is not projected further."
    return f"{seen} If the next gives as much, {2 * top['pairs']:,} pairs would score {_next(top):.1f}."


def _next(top: Row) -> float:
    return min(100.0, top["chrf++"] + top["gain"])


def _figure(curves: Mapping[str, Sequence[Row]]) -> "Figure":
    from matplotlib.figure import Figure

    from lrmt.report.style import COLORS, PAGE_WIDTH, figure_style

    with figure_style():
        figure = Figure(figsize=(PAGE_WIDTH * 0.6, 2.3))
        axes, ticks = figure.subplots(), set()
        for (name, points), color in zip(curves.items(), COLORS, strict=False):
            pairs, scores, low, high = (
                [point[key] for point in points] for key in ("pairs", "chrf++", "chrf++_low", "chrf++_high")
            )
            axes.plot(pairs, scores, marker="o", color=color, label=name)
            axes.fill_between(pairs, low, high, color=color, alpha=0.15, linewidth=0)
            ticks |= set(pairs)
            if points[-1]["gain_low"] > 0:
                axes.plot([pairs[-1], 2 * pairs[-1]], [scores[-1], _next(points[-1])], ":", color=color)
                ticks.add(2 * pairs[-1])
        axes.set_xscale("log", base=2)
        axes.set_xticks(sorted(ticks), [f"{tick:,}" for tick in sorted(ticks)])
        axes.set(xlabel="Training pairs (dotted: if the last gain repeats)", ylabel="Dev chrF++")
        axes.legend()
        figure.draw_without_rendering()
        figure.set_layout_engine("none")
    return figure
