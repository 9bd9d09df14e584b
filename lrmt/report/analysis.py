"""The many-shot paper's findings, as rules: where curves saturate and collapse, and whether order matters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from lrmt.metrics.significance import TTest, paired_t_test
from lrmt.report.curves import Curve, Rung, family
from lrmt.report.results import grouped

METRIC = "chrf++"
ALPHA = 0.05
SATURATED_SHARE = 0.9
COLLAPSED_SHARE = 0.5
MIN_COLLAPSE_POINTS = 1.0
LENGTH_FACTOR = 1.5


@dataclass(frozen=True)
class Shape:
    peak: Rung
    trend: Literal["saturates", "still rising", "no gain", "one budget"]
    saturation: Rung | None
    score_collapse: Rung | None
    length_collapse: Rung | None
    length_factor: float | None
    """Output length at the last rung over that at the peak."""


def shape_of(curve: Curve) -> Shape:
    """docs/reports.md states the rules."""
    rungs, peak = curve.rungs, curve.peak(METRIC)
    after = rungs[rungs.index(peak) + 1 :]

    def below_peak(rung: Rung) -> float:
        return peak.test.estimate(METRIC).value - rung.test.estimate(METRIC).value

    def is_clearly_below_peak(rung: Rung) -> bool:
        # The peak is the best of many, so one of its differences would pass an uncorrected test by luck.
        difference = peak.test.estimate(METRIC) - rung.test.estimate(METRIC)
        return difference.p_value < ALPHA / max(len(rungs) - 1, 1)

    def length_factor(rung: Rung) -> float | None:
        usual = peak.test.mean("mean_output_tokens")
        return rung.test.mean("mean_output_tokens") / usual if usual else None

    def has_lost_length(rung: Rung) -> bool:
        return (
            not 1 / LENGTH_FACTOR < (1 if (factor := length_factor(rung)) is None else factor) < LENGTH_FACTOR
        )

    gain = below_peak(rungs[0])
    fallen = _final_stretch(
        after, lambda rung: below_peak(rung) >= max(MIN_COLLAPSE_POINTS, COLLAPSED_SHARE * gain)
    )
    collapses = (
        next(filter(is_clearly_below_peak, fallen), None),
        next(iter(_final_stretch(after, has_lost_length)), None),
        length_factor(rungs[-1]),
    )
    if not is_clearly_below_peak(rungs[0]):
        return Shape(peak, "no gain" if len(rungs) > 1 else "one budget", None, *collapses)
    saturation = next(rung for rung in rungs if below_peak(rung) <= (1 - SATURATED_SHARE) * gain)
    if saturation is rungs[-1]:
        return Shape(peak, "still rising", None, *collapses)
    return Shape(peak, "saturates", saturation, *collapses)


def order_tests(curves: Sequence[Curve]) -> dict[str, TTest | None]:
    """First-k minus random-k in test chrF++, paired by `budget` as in the paper, and by `curve`."""
    by_curve = [differences for differences in _order_differences(curves) if differences]
    if not by_curve:
        return {}
    return {
        "budget": paired_t_test([difference for differences in by_curve for difference in differences]),
        "curve": paired_t_test([fmean(differences) for differences in by_curve]),
    }


def _order_differences(curves: Sequence[Curve]) -> list[list[float]]:
    seen, by_curve = set(), []
    for same in grouped(curves, lambda curve: family(curve.cell)).values():
        steps = {curve.cell.order: {rung.step: rung.test for rung in curve.rungs} for curve in same}
        differences = []
        for step, first in steps.get("first", {}).items():
            random = steps.get("random", {}).get(step)
            # Without examples there is no order, and a pair of the same cells says nothing new.
            if step and random and first.ids != random.ids and (first.ids, random.ids) not in seen:
                seen.add((first.ids, random.ids))
                differences.append(first.estimate(METRIC).value - random.estimate(METRIC).value)
        by_curve.append(differences)
    return by_curve


def _final_stretch(rungs: Sequence[Rung], holds: Callable[[Rung], bool]) -> Sequence[Rung]:
    """The rungs from which on `holds` is true to the end: a dip that recovers is no collapse."""
    start = len(rungs)
    while start and holds(rungs[start - 1]):
        start -= 1
    return rungs[start:]
