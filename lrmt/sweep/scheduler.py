"""Which replicas to start, what each runs next, and when it goes. It knows neither Ray nor models.

A ladder's rungs that need the same kind of replica form a leg, which stays on one replica. Long legs
start first. When none is waiting, the leg that would end last is split if that beats a second prefill.
"""

from collections import deque
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, count

from lrmt.sweep.tasks import Costs, Leg, Task

STAY_BONUS = 3  # an idle replica gives way only to a leg that is longer by this many start-ups
MIN_SPLIT_GAIN = 0.05


@dataclass(eq=False)
class Replica:
    number: int
    kind: Hashable
    costs: Costs
    free_at: float
    is_ready: bool = False
    task: Task | None = None
    last_task: Task | None = None
    leg: Leg | None = None

    @property
    def is_idle(self) -> bool:
        return self.is_ready and self.task is None


@dataclass(frozen=True)
class Start:
    replica: Replica


@dataclass(frozen=True)
class Assign:
    replica: Replica
    task: Task


@dataclass(frozen=True)
class Release:
    replica: Replica


Action = Start | Assign | Release


class Scheduler:
    def __init__(self, slots: int, costs: Mapping[Hashable, Costs]) -> None:
        self.slots, self.costs = slots, costs
        self.replicas: list[Replica] = []
        self.waiting: list[Leg] = []
        self._numbers = count()
        self._kinds: dict[Hashable, Hashable] = {}  # one object for each, which is quick to compare
        self._has_news = False  # a leg has come or gone since the last decision

    @property
    def is_done(self) -> bool:
        return not self.waiting and not any(r.task or (r.leg and r.leg.tasks) for r in self.replicas)

    def add(self, task: Task) -> None:
        """Queue a task behind those of its ladder that it can share a cache with."""
        for leg, last in self._leg_ends():
            if not last or (last.ladder, last.kind) != (task.ladder, task.kind):
                continue
            if last.level == task.level or (last.level < task.level and task.extends):
                leg.tasks.append(task)
                return
        self._has_news = True
        kind = self._kinds.setdefault(task.kind, task.kind)
        self.waiting.append(Leg(task.ladder, kind, self.costs[kind], deque([task])))

    def _leg_ends(self) -> Iterator[tuple[Leg, Task | None]]:
        yield from ((leg, leg.tasks[-1]) for leg in reversed(self.waiting))
        yield from ((r.leg, r.leg.tasks[-1] if r.leg.tasks else r.last_task) for r in self.replicas if r.leg)

    def freed(self, replica: Replica) -> None:
        """It has loaded its model, or finished its task."""
        replica.is_ready, replica.task = True, None

    def lost(self, replica: Replica) -> None:
        """It is gone; what it had left waits for another, its unfinished task first."""
        self.replicas.remove(replica)
        self._has_news = True
        if replica.leg and replica.task:
            replica.leg.tasks.appendleft(replica.task)
        if replica.leg and replica.leg.tasks:
            self.waiting.append(replica.leg)

    def give_up(self, kind: Hashable) -> list[Task]:
        """Take back the tasks of a kind that have not begun."""
        legs = [leg for leg in (*self.waiting, *(r.leg for r in self.replicas)) if leg and leg.kind == kind]
        tasks = [task for leg in legs for task in leg.tasks]
        self._has_news = True
        for leg in legs:
            leg.tasks.clear()
        self.waiting = [leg for leg in self.waiting if leg.tasks]
        return tasks

    def decide(self, now: float) -> list[Action]:
        """What to do now. Releases come before the starts that need their slots."""
        actions: list[Action] = []
        for replica in self.replicas:
            if replica.is_idle and replica.leg and replica.leg.tasks:
                actions.append(self._assign(replica, replica.leg, now))
        spare = [replica for replica in self.replicas if replica.task is None]
        idle_kinds = {replica.kind for replica in spare if replica.is_ready}

        def urgency(leg: Leg) -> float:
            return sum(leg.step_seconds()) + (leg.kind in idle_kinds) * STAY_BONUS * leg.costs.start_seconds

        if not idle_kinds and not self._has_news:
            return actions
        self._has_news = False
        promised: dict[Leg, Replica] = {}
        unplaced = [
            leg
            for leg in sorted(self.waiting, key=urgency, reverse=True)
            if not self._place(leg, spare, promised, now, actions)
        ]
        while not unplaced and (leg := self._split_latest(spare, promised, now)):
            self.waiting.append(leg)
            self._place(leg, spare, promised, now, actions)
        for replica in spare:
            self.replicas.remove(replica)
            actions.append(Release(replica))
        self._has_news = bool(spare and unplaced)  # their slots may be what a waiting leg lacked
        return actions + self.decide(now) if self._has_news else actions

    def _free_slots(self) -> int:
        return self.slots - sum(replica.costs.slots for replica in self.replicas)

    def _delay(self, leg: Leg, spare: list[Replica], now: float) -> float | None:
        """How long until a replica could take this leg; None if there is no room for one."""
        costs = leg.costs
        if alike := [replica for replica in spare if replica.kind is leg.kind]:
            return min(0.0 if replica.is_ready else max(0.0, replica.free_at - now) for replica in alike)
        room = self._free_slots() + sum(replica.costs.slots for replica in spare if replica.is_ready)
        is_capped = costs.max_replicas and costs.max_replicas <= sum(
            r.kind is leg.kind for r in self.replicas
        )
        return costs.start_seconds if room >= costs.slots and not is_capped else None

    def _place(
        self, leg: Leg, spare: list[Replica], promised: dict[Leg, Replica], now: float, actions: list[Action]
    ) -> bool:
        """Give a leg to an idle replica, or have one start for it; the first that is free gets it."""
        if self._delay(leg, spare, now) is None:
            return False
        if alike := [replica for replica in spare if replica.kind is leg.kind]:
            replica = max(alike, key=lambda r: (r.is_ready, leg.tasks[0].held_after(r.last_task), -r.free_at))
            spare.remove(replica)
        else:
            while self._free_slots() < leg.costs.slots:
                spare.remove(idle := next(replica for replica in spare if replica.is_ready))
                self.replicas.remove(idle)
                actions.append(Release(idle))
            replica = Replica(next(self._numbers), leg.kind, leg.costs, now + leg.costs.start_seconds)
            self.replicas.append(replica)
            actions.append(Start(replica))
        if replica.is_ready:
            self.waiting.remove(leg)
            actions.append(self._assign(replica, leg, now))
        else:
            promised[leg] = replica
        return True

    def _assign(self, replica: Replica, leg: Leg, now: float) -> Assign:
        replica.free_at = now + next(leg.step_seconds(replica.last_task))
        replica.leg, replica.task = leg, leg.tasks.popleft()
        replica.last_task = replica.task
        return Assign(replica, replica.task)

    def _split_latest(self, spare: list[Replica], promised: dict[Leg, Replica], now: float) -> Leg | None:
        """Cut the end off the leg that would finish last, if that makes it finish clearly sooner."""
        owners = promised | {r.leg: r for r in self.replicas if r.leg and r.task}
        timelines = {
            leg: list(accumulate(leg.step_seconds(owner.last_task), initial=max(0.0, owner.free_at - now)))
            for leg, owner in owners.items()
            if len(leg.tasks) > (leg in promised)
        }
        if not timelines:
            return None
        leg = max(timelines, key=lambda leg: timelines[leg][-1])
        ends, delay = timelines[leg], self._delay(leg, spare, now)
        if delay is None:
            return None
        choices = []
        for cut, task in enumerate(leg.tasks):
            overhead = delay + leg.costs.prefill(0, task.prefix_tokens)
            if (cut or leg not in promised) and ends[-1] - ends[cut] > overhead:
                choices.append((max(ends[cut], overhead + task.seconds + ends[-1] - ends[cut + 1]), cut))
        end, cut = min(choices, default=(ends[-1], 0))
        if end >= (1 - MIN_SPLIT_GAIN) * ends[-1]:
            return None
        taken = deque(reversed([leg.tasks.pop() for _ in range(len(leg.tasks) - cut)]))
        return Leg(leg.ladder, leg.kind, leg.costs, taken)
