"""The tables of a sweep: the paper's summary, the shape of each curve, and the test of example order."""

from collections.abc import Sequence
from dataclasses import asdict

from lrmt.report import analysis
from lrmt.report.board import (
    OUTSIDE_MARK,
    OUTSIDE_NOTE,
    difference_fields,
    interval_fields,
    is_outside_encoder,
)
from lrmt.report.curves import ORDERS, Curve, Rung
from lrmt.report.results import METRICS, grouped
from lrmt.report.systems import LIMITS
from lrmt.report.tables import ABSENT, Column, Row, Table

# What can set a budget apart: its note in CSV, its mark elsewhere, and the mark's explanation.
MARKS = {
    LIMITS["corpus"]: ("†", "The corpus ran out here"),
    LIMITS["window"]: ("‡", "The model's window ran out here"),
    "plain attention": ("§", "Plain attention, beyond the length at which the model asks for dual chunks"),
    "fewer repeats": ("°", "Not every repeat has this budget"),
    "sizes differ": ("+", "Some repeats hold a few tokens more"),
}


def file_name(metric: str) -> str:
    return metric.rstrip("+")


def summary_table(curves: Sequence[Curve], metric: str) -> Table:
    """The paper's table, and beside it what an honest choice of budget gives."""
    rows = []
    for curve in (curve for curve in curves if curve.has(metric)):
        zero = curve.zero_shot.test.estimate(metric) if curve.zero_shot else None
        row = _identity(curve) | {"zero_shot": zero.value if zero else None}
        for key, rung in (("best_on_test", curve.peak(metric)), ("chosen_on_dev", curve.dev_choice())):
            score = rung.test.estimate(metric) if rung else None
            gain = score - zero if score and zero else None
            row |= {key: score.value if score else None, **_budget_fields(f"{key}_at", rung, curve)}
            row |= difference_fields(f"{key}_delta", gain)
            row[f"{key}_delta_percent"] = (
                100 * gain.value / abs(zero.value) if gain and zero and zero.value else None
            )
        if metric == "comet":
            row["comet_outside_encoder"] = is_outside_encoder(curve.cell)
        rows.append(row)
    on_test, on_dev = "Chosen on test", "Chosen on dev"
    columns = [
        *_identity_columns(curves),
        Column.number("0-shot", "zero_shot"),
        Column.number("Best", "best_on_test", group=on_test),
        _budget_column("Best@", "best_on_test_at", on_test),
        Column.number("Δ", "best_on_test_delta", "{:+.2f}", on_test),
        Column.number("Δ%", "best_on_test_delta_percent", "{:+.1f}%", on_test),
        Column.number("Score", "chosen_on_dev", group=on_dev),
        _budget_column("Budget", "chosen_on_dev_at", on_dev),
        Column.interval("Δ [95% CI]", "chosen_on_dev_delta", group=on_dev),
        Column.p_value("chosen_on_dev_delta_p", on_dev),
    ]
    caption = (
        f"Test {METRICS[metric]}, the mean over repeats; Δ is over 0-shot and budgets are in tokens. "
        "Best and Best@ follow Salim et al.: their budget is chosen on the test set, which flatters them. "
        "The other budget is chosen by dev chrF++, and its Δ has a paired bootstrap interval and test."
    )
    if any(row.get("comet_outside_encoder") for row in rows):
        caption += f" {OUTSIDE_NOTE}"
    return _table(f"summary-{file_name(metric)}", f"Summary: {METRICS[metric]}", columns, rows, caption)


def shape_table(curves: Sequence[Curve]) -> Table:
    rows = []
    for curve in curves:
        shape = analysis.shape_of(curve)
        row = _identity(curve) | {"trend": shape.trend, "length_factor": shape.length_factor}
        for key, rung in (
            ("saturates_at", shape.saturation),
            ("peak_at", shape.peak),
            ("score_collapses_at", shape.score_collapse),
            ("length_collapses_at", shape.length_collapse),
            ("ends_at", curve.rungs[-1]),
        ):
            row |= _budget_fields(key, rung, curve)
        last = curve.rungs[-1].test.estimate(analysis.METRIC) - shape.peak.test.estimate(analysis.METRIC)
        rows.append(
            row | difference_fields("last_minus_peak", None if shape.peak is curve.rungs[-1] else last)
        )
    saturation = _budget_column("Saturates at", "saturates_at")
    columns = [
        *_identity_columns(curves),
        Column(saturation.header, lambda row: saturation.show(row).replace(ABSENT, row["trend"])),
        _budget_column("Peak", "peak_at"),
        _budget_column("Score", "score_collapses_at", "Collapses at"),
        _budget_column("Length", "length_collapses_at", "Collapses at"),
        _budget_column("Budget", "ends_at", "Last rung, against the peak"),
        Column.interval("Δ chrF++", "last_minus_peak", group="Last rung, against the peak"),
        Column.p_value("last_minus_peak_p", "Last rung, against the peak"),
        Column.number("Length", "length_factor", "{:.2f}×", "Last rung, against the peak"),
    ]
    caption = (
        f"By test chrF++. A curve saturates at the first budget with {analysis.SATURATED_SHARE:.0%} of its "
        "peak's gain, if that gain is significant. Its score collapses where it falls significantly, and "
        f"for good, by {analysis.COLLAPSED_SHARE:.0%} of that gain and at least "
        f"{analysis.MIN_COLLAPSE_POINTS:g} point. Its length collapses where outputs become "
        f"{analysis.LENGTH_FACTOR:g} times as long, or as short, as at the peak, and stay so."
    )
    return _table("saturation", "Saturation and collapse", columns, rows, caption)


def order_table(curves: Sequence[Curve]) -> Table | None:
    scopes = grouped(curves, lambda curve: curve.model)
    if len(scopes) > 1:
        scopes["all models"] = list(curves)
    rows = []
    for scope, members in scopes.items():
        for unit, test in analysis.order_tests(members).items():
            values = asdict(test) if test else {}
            ends = {f"difference_{end}": values.pop(end, None) for end in ("low", "high")}
            rows.append({"model": scope, "paired_by": unit, **values, **ends})
    columns = [
        Column.text("Model", "model"),
        Column.text("Paired by", "paired_by"),
        Column.number("Pairs", "pairs", "{:,}"),
        Column.interval("Δ chrF++ [95% CI]", "difference"),
        Column.number("t", "t"),
        Column.p_value("p"),
    ]
    caption = (
        "First-k minus random-k, by paired t-test. Since the budgets of a curve "
        "share examples, pairing by curve is the more cautious. A dash means too few pairs to test."
    )
    return Table("order", "First-k against random-k", columns, rows, caption) if rows else None


def rung_table(curves: Sequence[Curve]) -> Table:
    """Every point of the figures, for CSV alone."""
    rows = []
    for curve in curves:
        for rung in curve.rungs:
            row = _identity(curve) | _budget_fields("budget", rung, curve)
            row |= {"repeats": len(rung.test), "dev_chrf++": rung.dev.value("chrf++")}
            for metric in METRICS:
                row |= interval_fields(metric, rung.test.estimate(metric) if rung.test.has(metric) else None)
            row |= {key: rung.test.mean(key) for key in ("mean_output_tokens", "copy_rate")}
            row |= {key: rung.test.total(key) for key in ("failed", "empty", "capped")}
            rows.append(row | {"cells": " ".join(rung.test.ids)})
    return Table("curves", "Curves", [], rows)


def _table(name: str, title: str, columns: list[Column], rows: list[Row], caption: str) -> Table:
    """With a section for each model, and a caption that explains the marks in use."""
    used = {
        note for row in rows for key in row if key.endswith("_note") for note in (row[key] or "").split("; ")
    }
    notes = [f"{mark} {meaning}." for note, (mark, meaning) in MARKS.items() if note in used]
    rows = [row for same in grouped(rows, lambda row: row["corpus"]).values() for row in same]
    return Table(name, title, columns, rows, " ".join([caption, *notes]), lambda row: row["model"])


def _identity(curve: Curve) -> Row:
    cell = curve.cell
    return {"model": curve.model, "corpus": curve.label, "direction": cell.direction, "order": cell.order}


def _identity_columns(curves: Sequence[Curve]) -> list[Column]:
    arrows = {one.cell.direction: f"{one.cell.source_language}→{one.cell.target_language}" for one in curves}

    def direction(row: Row) -> str:
        return arrows[row["direction"]] + (OUTSIDE_MARK if row.get("comet_outside_encoder") else "")

    order = Column("Order", lambda row: ORDERS.get(row["order"], ABSENT), False)
    has_orders = len({curve.cell.order for curve in curves}) > 1
    return [Column.text("Corpus", "corpus"), Column("Direction", direction, False), *[order] * has_orders]


def _budget_fields(key: str, rung: Rung | None, curve: Curve) -> Row:
    """The budget, and in words whatever makes it unlike the others."""
    if rung is None:
        return {key: None, f"{key}_note": None}
    notes = {
        LIMITS.get(rung.limited_by or "", ""): rung.limited_by,
        "plain attention": rung.is_plain,
        "fewer repeats": rung.repeats < curve.repeats,
        "sizes differ": not rung.is_exact,
    }
    return {key: rung.budget, f"{key}_note": "; ".join(note for note, applies in notes.items() if applies)}


def _budget_column(header: str, key: str, group: str = "") -> Column:
    def show(row: Row) -> str:
        if row[key] is None:
            return ABSENT
        return f"{row[key]:,}" + "".join(MARKS[note][0] for note in row[f"{key}_note"].split("; ") if note)

    return Column(header, show, True, group)
