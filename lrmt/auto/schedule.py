"""What to start next and for how long, and what to give up. No clock and no process is touched here."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from lrmt.auto.attempts import SURVEY, Attempt

OVERRUN = 3  # times its estimate, after which a method may lose its place
FIRST = (SURVEY, "phrase")
"""The system to beat starts first, whatever is cheaper."""


@dataclass(frozen=True)
class Room:
    slots: int = 1
    """GPUs, or else nodes."""
    is_one_cpu: bool = True
    """The only slot is this machine's CPUs, so everything takes turns."""

    def demand(self, attempt: Attempt) -> tuple[str, int, int]:
        """The attempt's queue, what it takes of it and what that queue has."""
        if attempt.method == SURVEY:  # it mostly waits for the network
            return SURVEY, 1, 1
        if self.is_one_cpu or not attempt.slots:
            return "here", 1, 1
        return "slots", attempt.slots, self.slots


@dataclass
class Step:
    start: list[tuple[Attempt, float]] = field(default_factory=list)
    """Each with the seconds that it is meant to take."""
    skip: list[tuple[Attempt, str]] = field(default_factory=list)
    blocked: set[str] = field(default_factory=set)
    """The queues in which something waits."""


def next_step(
    waiting: Sequence[Attempt], running: Sequence[Attempt], finished: Collection[str], room: Room, left: float
) -> Step:
    """`finished` holds methods, and `left` is in seconds."""
    step, queue = Step(), sorted(waiting, key=lambda one: (one.method not in FIRST, one.seconds))
    coming = {one.method for one in (*waiting, *running)}
    for attempt in queue:
        if reason := _why_not(attempt, finished, coming, left):
            step.skip.append((attempt, reason))
    able = [one for one in queue if all(one is not skipped for skipped, _ in step.skip)]
    if not (finished or running or able):  # an estimate is no reason to end with no translator at all
        last_hope = [one for one in queue if not (one.obstacle or one.needs) and left > 0]
        able = sorted(last_hope, key=lambda one: one.seconds)[:1]
        step.skip = [(one, reason) for one, reason in step.skip if one not in able]
    busy = list(running)
    for place, attempt in enumerate(able):
        name, size, capacity = room.demand(attempt)
        if attempt.needs and attempt.needs not in finished:
            continue
        if sum(taken for where, taken, _ in map(room.demand, busy) if where == name) + size > capacity:
            step.blocked.add(name)
        if name not in step.blocked:
            rivals = [one for one in able[place + 1 :] if room.demand(one)[0] == name]
            step.start.append((attempt, _allotment(attempt, rivals, capacity // size, left)))
            busy.append(attempt)
    return step


def patience(seconds: float, left: float) -> float:
    """How long a method meant to take `seconds` may keep others waiting, so that a hung one costs not all."""
    return max(OVERRUN * seconds, left / 2)


def _why_not(attempt: Attempt, finished: Collection[str], coming: Collection[str], left: float) -> str | None:
    if attempt.obstacle:
        return attempt.obstacle
    if attempt.seconds > left:
        least = "at least " if attempt.useful_seconds else ""
        return f"it needs {least}an estimated {duration(attempt.seconds)}, and {duration(left)} remained"
    if attempt.needs and attempt.needs not in finished and attempt.needs not in coming:
        return f"it needs {attempt.needs}, which did not finish"
    return None


def _allotment(attempt: Attempt, rivals: Sequence[Attempt], abreast: int, left: float) -> float:
    """A network shares with the later ones the time that is over once all that fit have their least."""
    if not attempt.useful_seconds:
        return attempt.seconds
    spare, networks = left * abreast - attempt.seconds, 1
    for rival in rivals:
        if rival.seconds <= spare:
            spare, networks = spare - rival.seconds, networks + (rival.useful_seconds > rival.seconds)
    return max(attempt.seconds, min(attempt.seconds + spare / networks, attempt.useful_seconds, left))


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 0):.0f} s"
    return (
        f"{seconds / 60:.{1 if seconds < 600 else 0}f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"
    )
