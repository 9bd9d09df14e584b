from dataclasses import replace

import pytest
from scipy import stats

from lrmt.report.analysis import order_tests, shape_of
from lrmt.report.curves import find_curves
from lrmt.report.results import Results
from lrmt.report.sweep_tables import summary_table
from lrmt.report.systems import choose, systems_by_direction
from tests.report.runs import RunBuilder, first_half

BUDGETS = [0, 128, 256, 512, 1024, 2048]


@pytest.fixture
def builder(tmp_path):
    return RunBuilder(tmp_path)


def curves_of(builder):
    return find_curves(Results(builder.done()).scored)


def ladder(*qualities):
    return dict(zip(BUDGETS, qualities, strict=False))


@pytest.mark.parametrize(
    ("qualities", "trend", "saturation", "collapse"),
    [
        ((0.1, 0.5, 1, 1, 1), "saturates", 256, None),
        ((0.1, 0.5, 1, 0.95, 0.3, 0.1), "saturates", 256, 1024),
        ((0.1, 1, 0.1, 1), "saturates", 128, None),  # a dip that recovers
        ((0.1, 0.3, 0.5, 0.8), "still rising", None, None),
        ((0.5, 0.5, 0.5, 0.5, 0.5, 0.5), "no gain", None, None),
        ((1, 1, 0.2), "no gain", None, 256),
        ((0.5,), "one budget", None, None),
    ],
)
def test_saturation_and_collapse(builder, qualities, trend, saturation, collapse):
    builder.curve(ladder(*qualities))
    shape = shape_of(*curves_of(builder))
    budgets = [
        rung and rung.budget for rung in (shape.saturation, shape.score_collapse, shape.length_collapse)
    ]
    assert (shape.trend, *budgets) == (trend, saturation, collapse, None)


@pytest.mark.parametrize("factor", [3, 0])
def test_output_length_collapses(builder, factor):
    def stretch(rows):
        return {n: replace(row, output_tokens=row.output_tokens * factor) for n, row in rows.items()}

    builder.curve(
        ladder(0.2, 1, 0.9, 0.9, 0.9), at=lambda budget, _: {"edit": stretch} if budget > 256 else {}
    )
    shape = shape_of(*curves_of(builder))
    assert (shape.length_collapse.budget, shape.length_factor) == (512, pytest.approx(factor))


def test_the_papers_best_is_on_test_and_the_choice_on_dev(builder):
    builder.curve(ladder(0.2, (0.9, 0.5), (0.5, 0.9)))
    (curve,) = curves_of(builder)
    zero, chosen, best = (rung.test.value("chrf++") for rung in curve.rungs)
    (row,) = summary_table([curve], "chrf++").rows
    assert (row["best_on_test_at"], row["chosen_on_dev_at"]) == (256, 128)
    assert (row["zero_shot"], row["best_on_test"], row["chosen_on_dev"]) == pytest.approx(
        (zero, best, chosen)
    )
    assert row["best_on_test_delta_percent"] == pytest.approx(100 * (best - zero) / zero)
    assert 0 < row["chosen_on_dev_delta_low"] < chosen - zero < row["chosen_on_dev_delta_high"]


def test_first_against_random_is_a_paired_t_test_without_zero(builder):
    for corpus in ("a", "b"):
        builder.curve(ladder(0.2, 0.5, 0.6, 0.7), corpus, "first")
        builder.curve(ladder(0.2, 0.4, 0.5, 0.6, 0.9), corpus, "random")
    curves = curves_of(builder)
    first, random = (
        [
            rung.test.value("chrf++")
            for curve in curves
            if curve.cell.order == order
            for rung in curve.rungs[1:4]
        ]
        for order in ("first", "random")
    )
    tests = order_tests(curves)
    assert (tests["budget"].pairs, tests["curve"].pairs) == (6, 2)
    assert (tests["budget"].t, tests["budget"].p) == pytest.approx(tuple(stats.ttest_rel(first, random)))


def test_one_id_is_one_observation(builder):
    builder.curve(ladder(0.5, 0.6), repeats=3, at=lambda *_: {"seed": 0})  # greedy repeats are the same cell
    results = Results(builder.done())
    rung = find_curves(results.scored)[0].rungs[0]
    assert (len(rung.test), rung.repeats) == (1, 3)
    assert rung.test.estimate("chrf++").interval == results.scored[0].estimates["chrf++"].interval


def test_zero_shot_is_one_system_under_every_corpus(builder):
    for corpus in ("a", "b"):
        builder.curve(ladder(0.9, 0.2), corpus)
    systems = systems_by_direction(Results(builder.done()))["eng-jav"]
    winner = choose(systems)
    assert (len(systems), winner.label, len(winner.test), len(winner.dev)) == (3, "model, 0-shot", 2, 1)


def test_a_ladder_that_ran_out_ends_at_its_true_size(builder):
    def at(budget, repeat):
        return {"limited_by": "corpus", "budget": 200 + repeat} if budget == 256 else {}

    builder.curve(ladder(0.2, 0.5, 0.9), order="random", at=at)
    (curve,) = curves_of(builder)
    assert [(rung.budget, len(rung.test)) for rung in curve.rungs] == [(0, 2), (128, 2), (200, 2)]
    table = summary_table([curve], "chrf++")
    assert "200†+" in table.text() and "† The corpus ran out" in table.caption


def test_stopped_and_incomplete_repeats_are_left_out_and_marked(builder):
    odd = {(256, 1): None, (128, 1): {"edit": first_half}}
    builder.curve(ladder(0.2, 0.5, 0.9), order="random", at=lambda *rung: odd.get(rung, {}))
    (curve,) = curves_of(builder)
    assert [rung.repeats for rung in curve.rungs] == [2, 1, 1]
    assert "256°" in summary_table([curve], "chrf++").text()
