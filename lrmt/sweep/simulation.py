"""The real scheduler on a clock that believes the estimates."""

import heapq
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass

from lrmt.sweep.scheduler import Assign, Release, Replica, Scheduler, Start
from lrmt.sweep.tasks import Costs, Task


@dataclass(frozen=True)
class Simulation:
    seconds: float
    slot_seconds: float
    """With GPUs, how long they were held in all, start-up included."""
    prefilled_tokens: int
    even_seconds: float
    """All the work spread evenly, with no start-up and no second prefill. No schedule is faster."""
    chain_seconds: float
    """The longest leg on one replica. Only splitting it can be faster."""


def simulate(tasks: Iterable[Task], slots: int, costs: Mapping[Hashable, Costs]) -> Simulation:
    scheduler = Scheduler(slots, costs)
    for task in tasks:
        scheduler.add(task)
    legs = [(sum(leg.step_seconds()), leg.costs) for leg in scheduler.waiting]
    work = sum(seconds * cost.slots for seconds, cost in legs)
    chain = max((seconds + cost.start_seconds for seconds, cost in legs), default=0.0)
    now, slot_seconds, prefilled = 0.0, 0.0, 0
    events: list[tuple[float, int, Replica]] = []
    last_tasks: dict[Replica, Task] = {}
    while True:
        for action in scheduler.decide(now):
            replica = action.replica
            if isinstance(action, Start | Release):
                slot_seconds += costs[replica.kind].slots * (now if isinstance(action, Release) else -now)
            if isinstance(action, Assign):
                prefilled += max(
                    0, action.task.prefix_tokens - action.task.held_after(last_tasks.get(replica))
                )
                last_tasks[replica] = action.task
            if not isinstance(action, Release):
                heapq.heappush(events, (replica.free_at, replica.number, replica))
        if scheduler.is_done:
            return Simulation(now, slot_seconds, prefilled, work / slots, chain)
        now, _, replica = heapq.heappop(events)
        scheduler.freed(replica)
