import random
from collections import Counter

import pytest

from lrmt.sweep.plan import plan_sweep
from lrmt.sweep.scheduler import Assign, Release, Scheduler, Start
from lrmt.sweep.simulation import simulate
from lrmt.sweep.tasks import Costs, Task, cut_rung

COSTS = {"small": Costs(1, 10, token_seconds=0.01), "large": Costs(2, 10, token_seconds=0.01)}


def task(ladder, level, seconds, kind="small", tokens=None):
    return Task(ladder, level, range(1000), kind, 100 << level if tokens is None else tokens, seconds)


def scheduler_with(tasks, slots):
    scheduler = Scheduler(slots, COSTS)
    for one in tasks:
        scheduler.add(one)
    return scheduler


def play(scheduler, losses=0, seed=0):
    """Finishes or loses replicas in a random order. Returns the (replica, task) that finished."""
    draws, finished, now = random.Random(seed), [], 0.0
    while True:
        scheduler.decide(now)
        assert sum(COSTS[replica.kind].slots for replica in scheduler.replicas) <= scheduler.slots
        if scheduler.is_done:
            assert not scheduler.replicas
            return finished
        replica = draws.choice(scheduler.replicas)
        now = max(now, replica.free_at)
        if losses and draws.random() < 0.2:
            losses -= 1
            scheduler.lost(replica)
            continue
        finished += [(replica.number, replica.task)] if replica.task else []
        scheduler.freed(replica)


def test_a_ladder_stays_on_one_replica_and_the_longest_starts_first():
    tasks = [
        task(name, level, seconds) for name, seconds in (("a", 1), ("b", 3), ("c", 2)) for level in range(3)
    ]
    assert [(one.ladder, one.level) for _, one in play(scheduler_with(tasks, 1))] == [
        (name, level) for name in "bca" for level in range(3)
    ]
    assert len({(replica, one.ladder) for replica, one in play(scheduler_with(tasks, 3))}) == 3


def test_short_rungs_do_not_hold_the_gpus_of_long_ones():
    scheduler = scheduler_with([task("a", 0, 5), task("a", 1, 500, "large")], 3)
    large, small = (action.replica for action in scheduler.decide(0) if isinstance(action, Start))
    assert (large.kind, small.kind) == ("large", "small")
    scheduler.freed(small)
    assert scheduler.decide(10) == [Assign(small, task("a", 0, 5))]
    scheduler.freed(small)
    assert scheduler.decide(15) == [Release(small)]


@pytest.mark.parametrize(("prefix_tokens", "replicas"), [(1_000, 2), (100_000, 1)])
def test_a_rung_is_split_only_when_that_beats_a_second_prefill(prefix_tokens, replicas):
    pieces = cut_rung(task("a", 0, 600, tokens=prefix_tokens), 10_000)
    assert [index for piece in pieces for index in piece.sentences] == list(range(1000))
    assert simulate(pieces, 2, COSTS).prefilled_tokens == replicas * prefix_tokens


@pytest.mark.parametrize("seed", range(30))
def test_every_task_runs_once_whatever_is_lost(seed):
    draws = random.Random(seed)
    tasks = [
        piece
        for ladder in range(draws.randint(1, 5))
        for level in range(draws.randint(1, 5))
        for piece in cut_rung(
            task(ladder, level, draws.uniform(1, 400), "large" if level > 2 else "small"), 4000
        )
    ]
    finished = play(scheduler_with(tasks, draws.randint(2, 9)), losses=5, seed=seed)
    assert Counter(one for _, one in finished) == Counter(tasks)


@pytest.mark.parametrize("gpus", [8, 32, 256])
def test_the_papers_grid_ends_near_its_lower_bound(gpus, tmp_path, monkeypatch):
    monkeypatch.setenv("LRMT_CACHE", str(tmp_path))
    simulation = plan_sweep("many-shot", [f"cluster.gpus={gpus}"]).simulate()
    assert simulation.seconds <= 1.25 * max(simulation.even_seconds, simulation.chain_seconds)


def test_slots_of_a_kind_that_was_given_up_go_to_the_next():
    scheduler = scheduler_with([task("a", 0, 900), task("b", 0, 900), task("c", 0, 5, "large")], 2)
    scheduler.lost(scheduler.decide(0)[0].replica)
    scheduler.give_up("small")
    assert [(type(action), action.replica.kind) for action in scheduler.decide(1)] == [
        (Release, "small"),
        (Start, "large"),
    ]
