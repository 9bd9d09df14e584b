"""The figures of a training run: loss curves, and a study's scores."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import TYPE_CHECKING, Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from lrmt.report.figures import BASELINE_LINE
from lrmt.report.style import COLORS, GREY, PAGE_WIDTH, figure_style

if TYPE_CHECKING:
    from lrmt.report.studies import Arm, Panel
    from lrmt.report.trainings import Training

COPYING = "copy the source"


def loss_figure(trainings: Sequence["Training"]) -> Figure:
    with _grid(len(trainings), 4 if len(trainings) > 6 else 3, "Steps", "Loss") as (figure, panels):
        for axes, training in zip(panels, trainings, strict=True):
            points = training.history
            axes.plot([one.step for one in points], [one.loss for one in points], label="training")
            if dev := [(one.step, one.dev_loss) for one in points if one.dev_loss is not None]:
                axes.plot(*zip(*dev, strict=True), marker="o", markersize=2, label="dev")
            axes.set_title(training.name if len(trainings) > 1 else "")
            axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    return figure


def size_figure(panels: Sequence["Panel"]) -> Figure:
    """Figure 1 of Maillard et al. (2023). A faint line is one language."""
    kinds = dict.fromkeys((arm.method, arm.has_public) for panel in panels for arm in panel.arms)
    colors = dict(zip(kinds, cycle(COLORS)))
    with _grid(len(panels), 2, "Training pairs", "chrF++") as (figure, grid):
        for axes, panel in zip(grid, panels, strict=True):
            for series in panel.series():
                method, has_public = kind = series[0].method, series[0].has_public
                sizes, scores = [panel.pairs(arm) for arm in series], [panel.estimate(arm) for arm in series]
                label = f"{method}, {'public and seed data' if has_public else 'seed data'}"
                axes.plot(sizes, [one.value for one in scores], "o-", color=colors[kind], label=label)
                axes.vlines(sizes, *zip(*(one.interval for one in scores), strict=True), color=colors[kind])
                for arm, size, score in zip(series, sizes, scores, strict=True):
                    above: dict[str, Any] = {
                        "xytext": (0, 2),
                        "textcoords": "offset points",
                        "ha": "center",
                        "fontsize": 6.5,
                    }
                    axes.annotate(arm.label, (size, score.interval[1]), color=colors[kind], **above)
                for _, part in list(panel.parts())[:-1]:
                    own = [part.estimate(arm).value for arm in series]
                    axes.plot(sizes, own, color=colors[kind], alpha=0.2, linewidth=0.6)
            axes.axhline(panel.estimate(None).value, label=COPYING, **BASELINE_LINE)
            axes.margins(0.07, 0.14)
            axes.set_xlim(left=0)
            axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
            axes.set_title(panel.title)
    return figure


def bar_figure(panels: Sequence["Panel"]) -> Figure:
    """After the paper's Figure 2: each trial with monolingual text, beside the same data without."""
    shown = [_augmented(panel) for panel in panels]
    height = 0.6 + 0.22 * max(map(len, shown))
    with _grid(len(panels), 2, "chrF++", "", height) as (figure, grid):
        for axes, panel, arms in zip(grid, panels, shown, strict=True):
            for place, arm in enumerate(arms):
                score = panel.estimate(arm)
                axes.barh(place, score.value, 0.65, color=COLORS[1] if arm.addition else COLORS[0], alpha=0.8)
                axes.hlines(place, *score.interval, color="black", linewidth=0.8)
                axes.text(score.interval[1], place, f" {score.value:.1f}", va="center", color=GREY, size=6.5)
            axes.axvline(panel.estimate(None).value, label=COPYING, **BASELINE_LINE)
            axes.set_yticks(range(len(arms)), [panel.name(arm) for arm in arms])
            axes.invert_yaxis()
            axes.margins(x=0.12)
            axes.grid(visible=False)
            axes.set_title(panel.title)
    return figure


def _augmented(panel: "Panel") -> list["Arm"]:
    mixes = dict.fromkeys(arm.mix for arm in panel.arms if arm.addition)
    return [arm for mix in mixes for arm in panel.arms if arm.mix == mix]


@contextmanager
def _grid(
    count: int, most_columns: int, x: str, y: str, height: float = 1.9
) -> Iterator[tuple[Figure, list[Axes]]]:
    """Panels to draw in, under which one legend is then put."""
    columns = min(count, most_columns)
    rows = math.ceil(count / columns)
    with figure_style():
        figure = Figure(figsize=(PAGE_WIDTH * (0.6 if columns == 1 else 1), rows * height + 0.5))
        panels = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
        yield figure, panels
        entries: dict[str, Any] = {}
        for place, axes in enumerate(panels):
            axes.set(xlabel=x if place + columns >= count else "", ylabel="" if place % columns else y)
            handles, labels = axes.get_legend_handles_labels()
            entries |= dict(zip(labels, handles, strict=True))
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=2 if columns == 1 else 4)
        figure.draw_without_rendering()
        figure.set_layout_engine("none")
