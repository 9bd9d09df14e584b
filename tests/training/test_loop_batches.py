"""Data order, schedules and placement, which need neither a model nor Ray."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lrmt.config import validate
from lrmt.errors import InputError
from lrmt.neural import schedule
from lrmt.neural.batching import (
    Order,
    Sampler,
    example_table,
    examples_of,
    lengths_of,
    micro_batches,
    row_table,
)
from lrmt.neural.examples import Example, Row
from lrmt.ray_runtime import NodeType
from lrmt.training.loop.placement import Placement, place_on
from lrmt.training.loop.settings import LoopSettings

LENGTHS = st.lists(st.integers(1, 300), min_size=1, max_size=60)


class Numbers:
    """A row's source is its number, and its target says how long it is."""

    def encode(self, rows, seed):
        return [
            Example(np.array([int(row.source)], np.int32), np.zeros(int(row.target), np.int32))
            for row in rows
        ]


def window_of(lengths, index=0, seed=0, tokens=200, sentences=None, sorted_tokens=4096):
    table, sizes = row_table([Row("a", "b", str(at), str(length)) for at, length in enumerate(lengths)])
    order = Order.plan(Numbers(), table, Sampler(sizes, 1.0, seed), tokens, sentences, sorted_tokens)
    return order, order.window(Numbers(), table, index)


@given(st.lists(st.integers(1, 50), min_size=1, max_size=5), st.floats(0.01, 100), st.integers(1, 200))
def test_draws_are_the_same_however_they_are_cut(sizes, temperature, cut):
    sampler = Sampler(tuple(sizes), temperature, 3)
    first, rest = sampler.rows(0, cut), sampler.rows(cut, 300)
    assert len(first) == cut
    assert Counter(first) + Counter(rest) == Counter(sampler.rows(0, 300))


@pytest.mark.parametrize(("temperature", "small"), [(1, 100), (2, 250), (1e6, 500)])
def test_temperature_sets_each_groups_share(temperature, small):
    assert (Sampler((900, 100), temperature, 0).rows(0, 1000) >= 900).sum() == small


def test_an_epoch_has_each_row_once_in_an_order_of_its_own():
    sampler = Sampler((30, 12), 1.0, 0)
    first, second = sampler.rows(0, 42).tolist(), sampler.rows(42, 84).tolist()
    assert sorted(first) == sorted(second) == list(range(42))
    assert first != second


def test_rows_are_grouped_by_direction_and_kind():
    rows = [Row("a", "b", "1", ""), Row("b", "a", "2", ""), Row("a", "b", "3", "", "back-translated")]
    table, sizes = row_table([*rows, Row("a", "b", "4", "", links=b"\0\1")])
    assert (table["source"].to_pylist(), sizes) == (["3", "1", "4", "2"], (1, 2, 1))
    assert table["links"][2].as_py() == b"\0\1"


@given(LENGTHS, st.integers(0, 5), st.integers(1, 2000), st.integers(1, 500))
def test_a_window_gives_every_step_examples_and_loses_none(lengths, index, tokens, sorted_tokens):
    order, window = window_of(lengths, index, tokens=tokens, sorted_tokens=sorted_tokens)
    steps = window["step"].to_pylist()
    assert steps == sorted(steps)
    assert set(steps) == set(range(index * order.window_steps, (index + 1) * order.window_steps))
    drawn = order.sampler.rows(index * order.window_rows, (index + 1) * order.window_rows)
    assert Counter(one.source[0] for one in examples_of(window)) == Counter(drawn)


def test_steps_have_the_tokens_asked_for_in_sentences_of_similar_length():
    lengths = np.random.default_rng(0).integers(5, 80, 3000)
    _, window = window_of(lengths, tokens=2000)
    steps, tokens = window["step"].to_numpy(), lengths_of(window)
    assert np.bincount(steps, tokens) == pytest.approx(2000, rel=0.08)
    assert max(np.ptp(tokens[steps == step]) for step in set(steps)) < 12
    assert window == window_of(lengths, tokens=2000)[1]
    assert window != window_of(lengths, tokens=2000, seed=1)[1]


def test_the_batak_papers_five_epochs_of_four_sentences_are_8250_steps():
    order, window = window_of(np.random.default_rng(0).integers(20, 90, 6600), sentences=4)
    assert set(np.bincount(window["step"].to_numpy())) == {4}
    assert order.steps_in(5) == 8250


@given(LENGTHS, st.integers(1, 1000), st.integers(1, 8))
def test_micro_batches_share_out_each_example_once(lengths, most, workers):
    examples = [Example(np.full(1, at, np.int32), np.zeros(n, np.int32)) for at, n in enumerate(lengths)]
    parts = micro_batches(example_table(examples), most, workers)
    assert len(parts) % workers == 0
    assert sorted(one.source[0] for part in parts for one in examples_of(part)) == list(range(len(lengths)))
    assert all(lengths_of(part).sum() <= most + max(lengths) + 1 for part in parts)


def test_a_very_long_pair_is_a_micro_batch_of_its_own():
    examples = [Example(*np.zeros((2, length), np.int32)) for length in [1500, *[30] * 60]]
    *others, last = micro_batches(example_table(examples), 8192, 1)
    assert lengths_of(last).tolist() == [3000]
    assert len(others) <= 2


def test_links_survive_and_may_be_absent():
    ids = np.array([4, 2], np.int32)
    first, second = examples_of(
        example_table([Example(ids, ids, np.array([-1, 1], np.int32)), Example(ids, ids)])
    )
    assert (first.links.tolist(), first.links.dtype, second.links) == ([-1, 1], np.int32, None)


def test_the_schedules():
    assert [schedule.inverse_sqrt(step, 4) for step in (0, 3, 15)] == [0.25, 1, 0.5]
    assert [schedule.linear(step, 2, 6) for step in range(6)] == [0.5, 1, 1, 0.75, 0.5, 0.25]
    assert [schedule.linear(4, 2, steps, 0.6) for steps in (6, 100, None)] == [0.5, 0.6, 0.6]


@pytest.mark.parametrize("settings", [{"schedule": "linear"}, {"patience": None}, {"select_by": "last"}])
def test_settings_that_never_end_are_refused(settings):
    with pytest.raises(InputError, match="steps, epochs or minutes"):
        validate(LoopSettings, settings)


HEAD, GPUS = NodeType({"CPU": 4}), NodeType({"CPU": 96, "GPU": 8}, count=4)


@pytest.mark.parametrize(
    ("settings", "tokens", "possible", "expected"),
    [
        ({}, 4096, [], Placement(1, 4, False)),
        ({"workers": 2}, 4096, [], Placement(2, 2, False)),
        ({}, 200, [GPUS], Placement(1, 4, True)),
        ({}, 16_000, [GPUS], Placement(4, 4, True)),
        ({}, 524_000, [GPUS], Placement(32, 4, True)),
        ({"device": "cpu"}, 524_000, [GPUS], Placement(1, 16, False)),
    ],
)
def test_placement(settings, tokens, possible, expected):
    assert place_on(LoopSettings(**settings), tokens, [HEAD], possible) == expected


@pytest.mark.parametrize("settings", [{"workers": 5}, {"cpus_per_worker": 5}, {"device": "cuda"}])
def test_workers_that_could_never_start_are_refused(settings):
    with pytest.raises(InputError, match="Ray has"):
        place_on(LoopSettings(**settings), 4096, [HEAD], [])
