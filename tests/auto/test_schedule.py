from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from lrmt.auto.attempts import Attempt, Entry, not_done, place
from lrmt.auto.schedule import Room, duration, next_step, patience

CLUSTER = Room(4, is_one_cpu=False)


def job(method, seconds, **more):
    return Attempt(method, seconds=seconds, name=method, **more)


def network(method, least, useful=1e6):
    return job(method, least, useful_seconds=useful, fixed_seconds=20, slots=1)


def started(step):
    return {attempt.method: seconds for attempt, seconds in step.start}


def skipped(step):
    return {attempt.method: reason for attempt, reason in step.skip}


def test_phrase_starts_first_and_then_the_cheapest():
    waiting = [job("many-shot", 90, slots=1), job("ibm1", 5), job("phrase", 40)]
    assert list(started(next_step(waiting, [], [], Room(), 300))) == ["phrase"]
    assert list(started(next_step(waiting[:2], [], ["phrase"], Room(), 300))) == ["ibm1"]


def test_each_skip_has_its_reason():
    waiting = [job("nllb", 0, obstacle="403"), job("many-shot", 7200), job("curve", 5, needs="phrase-blind")]
    step = next_step(waiting, [], ["phrase"], Room(), 200)
    assert not step.start
    assert skipped(step) == {
        "nllb": "403",
        "many-shot": "it needs an estimated 2.0 h, and 3.3 min remained",
        "curve": "it needs phrase-blind, which did not finish",
    }


def test_the_cheapest_is_tried_when_nothing_fits_and_nothing_is_won():
    step = next_step([job("phrase", 400), job("ibm1", 90)], [], [], Room(), 30)
    assert (list(started(step)), list(skipped(step))) == (["ibm1"], ["phrase"])


def test_a_cluster_runs_side_by_side_what_it_has_room_for():
    waiting = [job("ibm1", 5), job("a", 50, slots=2), job("b", 60, slots=1), job("c", 70, slots=2)]
    step = next_step(
        [*waiting, job("d", 80, slots=1), job("e", 9, slots=1, needs="ibm1")], [], [], CLUSTER, 999
    )
    assert (list(started(step)), step.blocked) == (["ibm1", "a", "b"], {"slots"})


def test_networks_share_the_spare_time_and_leave_others_theirs():
    waiting = [
        network("scratch", 100),
        job("retrieval", 200, slots=1),
        network("nllb", 300),
        job("huge", 900),
    ]
    assert started(next_step(waiting, [], ["phrase"], Room(), 1000)) == {"scratch": 100 + 400 / 2}
    assert started(next_step(waiting[:3], [], ["phrase"], CLUSTER, 1000))["scratch"] == 1000
    assert started(next_step([network("scratch", 100, 150)], [], ["phrase"], Room(), 1000)) == {
        "scratch": 150
    }


def test_a_slow_method_keeps_half_of_the_time():
    assert (patience(10, 600), patience(200, 600)) == (300, 600)
    assert [duration(seconds) for seconds in (-3, 59.6, 150, 1800)] == ["0 s", "60 s", "2.5 min", "30 min"]


@given(
    st.lists(st.tuples(st.floats(1, 500), st.booleans(), st.integers(0, 4), st.booleans()), max_size=8),
    st.sampled_from([Room(), CLUSTER]),
    st.floats(-5, 2000),
)
def test_every_attempt_is_settled_in_time_and_within_the_room(shapes, room, limit):
    waiting = [
        job(
            str(n),
            seconds,
            useful_seconds=3 * seconds * grows,
            slots=slots,
            needs=str(n - 1) if needs else None,
        )
        for n, (seconds, grows, slots, needs) in enumerate(shapes)
    ]
    now, ends, finished = 0.0, {}, ["phrase"]
    for _ in range(4 * len(waiting)):
        step = next_step(waiting, [one for one, _ in ends.values()], finished, room, limit - now)
        waiting = [one for one in waiting if one.method not in started(step) | skipped(step)]
        ends |= {one.method: (one, now + seconds) for one, seconds in step.start}
        assert len(ends) <= 1 if room.is_one_cpu else sum(one.slots for one, _ in ends.values()) <= room.slots
        if ends:
            finished.append(min(ends, key=lambda method: ends[method][1]))
            now = ends.pop(finished[-1])[1]
            assert now <= limit + 1e-6
    assert not waiting and not ends


def test_what_resumes_and_what_is_another_row():
    scratch = network("scratch", 100)
    entry = Entry(method="scratch", key=scratch.key, outcome="stopped", minutes=2)
    resumed = place(scratch, {"scratch": entry})
    assert (resumed.name, resumed.minutes, resumed.seconds, resumed.useful_seconds) == (
        "scratch",
        2,
        100,
        140,
    )
    done = entry.model_copy(update={"outcome": "finished"})
    assert place(scratch, {"scratch": done}) is None
    assert place(replace(scratch, identity={"width": 64}), {"scratch": done}).name == "scratch-2"
    longer = place(scratch, {"scratch": done.model_copy(update={"wants_longer": True})})
    assert (longer.name, longer.minutes, longer.seconds) == ("scratch-2", None, 380)
    never_begun = {"scratch": Entry(method="scratch", outcome="skipped", reason="no time")}
    assert place(scratch, never_begun).name == "scratch"
    assert not_done(never_begun | {"a": never_begun["scratch"], "b": done}) == [
        "Skipped scratch, a: no time."
    ]
