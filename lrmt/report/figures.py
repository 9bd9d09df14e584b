"""Scaling curves: a figure for each model and measure, with a panel for each direction."""

import math
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from lrmt.report.board import is_outside_encoder, languages_of
from lrmt.report.curves import ORDERS, Curve, Rung
from lrmt.report.results import METRICS, grouped
from lrmt.report.style import COLORS, GREY, PAGE_WIDTH, figure_style

LENGTH = "length"
LINES: dict[Any, Any] = {"first": "-", "random": (0, (1.2, 1.2)), None: "-"}
BASELINE_LINE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": (0, (5, 2))}
PLAIN_AREA: dict[str, Any] = {"facecolor": "#ececec", "linewidth": 0}
# What sets a point apart, and how it is drawn.
MARKERS: dict[str, dict[str, Any]] = {
    "corpus ran out": {"marker": "s", "markersize": 3.8, "markeredgecolor": "white", "markeredgewidth": 0.4},
    "window ran out": {"marker": "D", "markersize": 3.6, "markeredgecolor": "white", "markeredgewidth": 0.4},
    "fewer repeats": {"marker": "o", "markersize": 2.8, "markerfacecolor": "white", "markeredgewidth": 0.7},
}
ZERO_GAP = 1.6  # doublings between zero and the smallest budget


def colors_of(curves: Sequence[Curve]) -> dict[str, Any]:
    """One colour for each corpus, the same in every figure."""
    labels = list(dict.fromkeys(curve.label for curve in curves))
    palette = (
        COLORS
        if len(labels) <= len(COLORS)
        else [colormaps["tab20"](n % 10 * 2 + n // 10) for n in range(20)]
    )
    return dict(zip(labels, cycle(palette)))


def scaling_figure(
    curves: Sequence[Curve], measure: str, colors: Mapping[str, Any], baselines: Mapping[str, float]
) -> Figure:
    """`measure` is a metric or LENGTH, and `baselines` its value for copying, by direction."""
    panels = grouped(curves, lambda curve: curve.cell.direction)
    columns = len(panels) if len(panels) <= 3 else 2 if len(panels) == 4 else 3 if len(panels) <= 6 else 4
    rows = math.ceil(len(panels) / columns)
    scale = _BudgetScale([rung.budget for curve in curves for rung in curve.rungs])
    with figure_style():
        size = (PAGE_WIDTH * (0.6 if columns == 1 else 1), rows * (2.1 if columns <= 2 else 1.8) + 0.8)
        figure = Figure(figsize=size)
        has_baseline = False
        for place, (direction, members) in enumerate(panels.items()):
            axes = figure.add_subplot(rows, columns, place + 1)
            for curve in members:
                _draw(axes, curve, measure, scale, colors[curve.label])
            if measure == LENGTH:
                axes.set_ylim(0, axes.get_ylim()[1] * 1.05)
            elif direction in baselines:
                has_baseline |= _draw_baseline(axes, baselines[direction])
            scale.apply(axes, ticks=9 if columns <= 2 else 4)
            if plain := [rung.budget for curve in members for rung in curve.rungs if rung.is_plain]:
                axes.axvspan(scale(min(plain)) - 0.5, axes.get_xlim()[1], zorder=0, **PLAIN_AREA)
            axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
            is_unreliable = measure == "comet" and is_outside_encoder(members[0].cell)
            axes.set_title(languages_of(members[0].cell) + "\n(outside COMET's languages)" * is_unreliable)
            if place % columns == 0:
                axes.set_ylabel(METRICS.get(measure, "Mean output tokens"))
            if place + columns >= len(panels):
                axes.set_xlabel("Demonstration tokens")
        figure.suptitle(curves[0].model)
        _add_legend(figure, _legend(curves, colors, has_baseline))
        figure.draw_without_rendering()
        figure.set_layout_engine("none")  # laid out once, not again for each format
    return figure


def tokens_label(tokens: int) -> str:
    for unit, suffix in ((1 << 20, "M"), (1 << 10, "K")):
        if tokens >= unit:
            return f"{tokens // unit}{suffix}"
    return str(tokens)


class _BudgetScale:
    """Logarithmic, with a place for zero to the left of a break."""

    def __init__(self, budgets: Sequence[int]) -> None:
        positive = [budget for budget in budgets if budget] or [128]
        self._low, self._high = math.floor(math.log2(min(positive))), math.log2(max(positive))
        self._has_zero = 0 in budgets

    def __call__(self, budget: int) -> float:
        return math.log2(budget) if budget else self._low - ZERO_GAP

    def apply(self, axes: Axes, ticks: int) -> None:
        powers = range(self._low, round(self._high) + 1)
        step = math.ceil(len(powers) / ticks)
        # Counted from the top, and clear of the label of zero.
        named = [
            1 << power for power in powers[::-step] if step < 3 or power > self._low or not self._has_zero
        ]
        named += [0] * self._has_zero
        axes.set_xticks([self(budget) for budget in named], [tokens_label(budget) for budget in named])
        axes.set_xticks(powers, minor=True)
        left, right = self(0) if self._has_zero else self._low, max(self._high, powers[-1])
        margin = 0.04 * (right - left) + 0.1
        axes.set_xlim(left - margin, right + margin)
        if self._has_zero:
            at_break: dict[str, Any] = {
                "transform": axes.get_xaxis_transform(),
                "clip_on": False,
                "zorder": 5,
            }
            axes.text(self._low - ZERO_GAP / 2, 0, "//", ha="center", va="center", fontsize=6, **at_break)


def _draw(axes: Axes, curve: Curve, measure: str, scale: _BudgetScale, color: Any) -> None:
    x = np.array([scale(rung.budget) for rung in curve.rungs])
    if measure == LENGTH:
        y = np.array([rung.test.mean("mean_output_tokens") for rung in curve.rungs])
    else:
        estimates = [rung.test.estimate(measure) for rung in curve.rungs]
        y = np.array([estimate.value for estimate in estimates])
        low, high = zip(*(estimate.interval for estimate in estimates), strict=True)
        if len(x) > 1:
            axes.fill_between(x, low, high, color=color, alpha=0.11, linewidth=0)
        else:
            axes.vlines(x, low, high, color=color, linewidth=0.8)
    axes.plot(
        x, y, color=color, linestyle=LINES[curve.cell.order], marker="o", markersize=2.2, markeredgewidth=0
    )
    for name, style in MARKERS.items():
        if marked := [n for n, rung in enumerate(curve.rungs) if name in _marks(rung, curve)]:
            axes.plot(x[marked], y[marked], color=color, linestyle="none", zorder=3, **style)


def _draw_baseline(axes: Axes, score: float) -> bool:
    """A line, unless it lies so far below that it would flatten the curves: then its value in words."""
    low, high = axes.get_ylim()
    if score < low - 0.35 * (high - low):
        axes.set_ylim(low - 0.1 * (high - low), high)
        words = f"↓ copying: {score:.1f}"
        axes.text(0.04, 0.03, words, transform=axes.transAxes, color=GREY, fontsize=6.5, va="bottom")
        return False
    axes.axhline(score, zorder=1, **BASELINE_LINE)
    low, high = min(low, score), max(high, score)
    axes.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))
    return True


def _marks(rung: Rung, curve: Curve) -> set[str]:
    applies = (rung.limited_by == "corpus", rung.limited_by == "window", rung.repeats < curve.repeats)
    return {name for name, is_set in zip(MARKERS, applies, strict=True) if is_set}


def _legend(
    curves: Sequence[Curve], colors: Mapping[str, Any], has_baseline: bool
) -> list[tuple[str, Artist]]:
    labels = dict.fromkeys(curve.label for curve in curves)
    entries: list[tuple[str, Artist]] = [
        (label, Line2D([], [], color=colors[label], linewidth=2)) for label in labels
    ]
    orders = {curve.cell.order for curve in curves}
    if "random" in orders:
        lines = ((name, LINES[order]) for order, name in ORDERS.items() if order in orders)
        entries += [(name, Line2D([], [], color="black", linestyle=line)) for name, line in lines]
    if has_baseline:
        entries.append(("copy the source", Line2D([], [], **BASELINE_LINE)))
    if any(rung.is_plain for curve in curves for rung in curve.rungs):
        entries.append(("plain attention", Patch(**PLAIN_AREA)))
    used = {name for curve in curves for rung in curve.rungs for name in _marks(rung, curve)}
    markers = ((name, style) for name, style in MARKERS.items() if name in used)
    return entries + [
        (name, Line2D([], [], color=GREY, linestyle="none", **style)) for name, style in markers
    ]


def _add_legend(figure: Figure, entries: Sequence[tuple[str, Artist]]) -> None:
    """In as few rows as fit the figure's width, read from left to right."""
    for rows in range(1, len(entries) + 1):
        columns = math.ceil(len(entries) / rows)
        labels, handles = zip(*(entry for n in range(columns) for entry in entries[n::columns]), strict=True)
        legend = figure.legend(handles, labels, loc="outside lower center", ncols=columns, columnspacing=1.4)
        if columns == 1 or legend.get_window_extent().width <= 0.98 * figure.bbox.width:
            figure.set_figheight(figure.get_figheight() + 0.14 * (rows - 1))
            return
        legend.remove()
