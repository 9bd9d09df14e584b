"""The driver's loop: it does what the scheduler decides, and tells it what happened."""

import logging
import time
from collections import Counter, deque
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import cast

from lrmt.engines.sharding import GIB, kv_gib
from lrmt.errors import InputError
from lrmt.ray_runtime import autoscaler_node_types, running_nodes
from lrmt.report.scoring import score_cell
from lrmt.runs.folder import Run
from lrmt.runs.records import Cell, Translation
from lrmt.sweep.backlog import Backlog
from lrmt.sweep.cluster import has_room, slots_of
from lrmt.sweep.early_stopping import Frontier
from lrmt.sweep.grid import Grid
from lrmt.sweep.monitor import Monitor
from lrmt.sweep.pool import Freed, Pool
from lrmt.sweep.replica import Progress
from lrmt.sweep.scheduler import Assign, Replica, Scheduler, Start
from lrmt.sweep.tasks import Costs, Task
from lrmt.translators.setup import Setup

MAX_TRIES = 3
CENSUS_SECONDS = 10.0
REJOIN_SECONDS = 300.0  # for a lost node to come back, where no autoscaler is known to replace it


@dataclass
class _Working:
    seconds_per_sequence: float = 0.0
    error: str | None = None


class Dispatcher:
    def __init__(self, run: Run, grid: Grid, costs: Mapping[Hashable, Costs], pool: Pool) -> None:
        self.run, self.grid, self.costs, self.pool = run, grid, costs, pool
        self.backlog = Backlog(run, grid, costs)
        self.frontier = Frontier(grid.ladders, grid.config.early_stopping)
        self.scheduler = Scheduler(slots_of(grid.hardware), costs)
        self.monitor = Monitor(run.folder.root.rpartition("/")[2])
        self.problems: list[str] = []
        self.engine_settings: list[dict[str, object]] = []
        self._tries = Counter[Task]()
        self._strikes = Counter[Hashable]()  # of a kind of replica: crashes in a row that no task explains
        self._strikes_at_start: dict[Replica, int] = {}
        self._has_worked: set[Hashable] = set()
        self._halvings = Counter[Hashable]()
        self._working: dict[Replica, _Working] = {}
        self._scores: dict[str, float] = {}
        self._unscored: deque[Cell] = deque()
        self._retries = 0
        self._census_at = time.monotonic()
        self._homeless_since: dict[Setup, float] = {}

    def run_all(self) -> None:
        try:
            self._open_rungs()
            left = self.backlog.num_left
            self.monitor.say(
                logging.INFO, f"{len(self.backlog.missing) - left:,} cells are done; {left:,} to compute."
            )
            while True:
                self._act()
                self._show()
                if self.scheduler.is_done:
                    return
                self._handle_events()
                self._give_up_homeless()
        finally:
            self.monitor.close()
            self.pool.close()

    def _open_rungs(self) -> None:
        last: dict[Hashable, Task] = {}
        for rung in self.frontier.release(
            lambda cell: None if self.backlog.missing[cell.id] else self._score(cell)
        ):
            for task in self.backlog.open(rung):
                if self._strikes[task.kind] >= MAX_TRIES:
                    continue
                prefill = self.costs[task.kind].prefill(
                    task.held_after(last.get(task.ladder)), task.prefix_tokens
                )
                self.monitor.expect(task.seconds + prefill)
                self.scheduler.add(task)
                last[task.ladder] = task

    def _act(self) -> None:
        now = time.monotonic()
        for action in self.scheduler.decide(now):
            replica, setup = action.replica, cast(Setup, action.replica.kind)
            if isinstance(action, Start):
                window = max(
                    rung.num_tokens for rungs in self.grid.ladders for rung in rungs if rung.setup == setup
                )
                self._strikes_at_start[replica] = self._strikes[setup]
                self.pool.start(
                    replica, setup, window, max(1, setup.model.max_batch >> self._halvings[setup])
                )
            elif isinstance(action, Assign):
                task, pieces = action.task, self.backlog.pieces(action.task)
                sequences = max(1, sum(len(piece.indices) for piece in pieces))
                self._working[replica] = _Working((replica.free_at - now) / sequences)
                self.pool.run(replica, self.backlog.rung(task), pieces)
            else:
                self.pool.release(replica)

    def _handle_events(self) -> None:
        is_quiet = True
        for replica, event in self.pool.events(timeout=0 if self._unscored else 1):
            is_quiet = False
            if isinstance(event, Progress):
                working = self._working[replica]
                working.error = event.error or working.error
                self._unscored += self.backlog.settle(event.final, event.files)
                self.monitor.advance(event.counts["sequences"] * working.seconds_per_sequence, event)
            elif isinstance(event, Freed):
                self._freed(replica, event)
            else:
                self._lost(replica, event)
        if not is_quiet:
            self._open_rungs()
        elif self._unscored:  # scoring fills idle moments only, and never keeps a replica waiting for long
            cell = self._unscored.popleft()
            if cell.prompt is None:  # the tone sweep has no references
                self._score(cell)

    def _freed(self, replica: Replica, event: Freed) -> None:
        task = replica.task
        self.scheduler.freed(replica)
        if event.settings and event.settings not in self.engine_settings:
            self.engine_settings.append(event.settings)
        if task:
            self._has_worked.add(replica.kind)
            self._strikes[replica.kind] = self._strikes_at_start[replica] = 0
            if self.backlog.pieces(task) and self._may_retry(task, self._working[replica].error or "unknown"):
                self._retries += 1
                self.scheduler.add(task)

    def _lost(self, replica: Replica, error: Exception) -> None:
        if isinstance(cause := getattr(error, "cause", None), InputError):
            raise cause from None
        setup, task = cast(Setup, replica.kind), replica.task
        reason = " ".join((repr(cause) if isinstance(cause, Exception) else _gist(error)).split())[:400]
        self.monitor.say(logging.WARNING, f"A replica of {setup.model.name} was lost: {reason}")
        self.pool.release(replica)
        self._retries += 1
        # Replicas that die together, as on one node, count once; a reclaimed node does not count at all.
        is_blameless = getattr(error, "preempted", False)
        if not is_blameless and self._strikes_at_start[replica] >= self._strikes[setup]:
            # Where the kind has worked, a crash in a task is held against that task alone.
            self._strikes[setup] += not (task and setup in self._has_worked)
            self._halvings[setup] += "memory" in reason.lower()
        if task:
            self._unscored += self.backlog.recover(task)
            is_left = bool(self.backlog.pieces(task))
            if not (is_left and (is_blameless or self._may_retry(task, f"its replica crashed: {reason}"))):
                replica.task = None
                if is_left and replica.leg:  # the rungs above it would crash too
                    replica.leg.tasks.clear()
        self.scheduler.lost(replica)
        if self._strikes[setup] >= MAX_TRIES:
            self.scheduler.give_up(setup)
            self._report(f"Gave up on {setup.model.name}: {MAX_TRIES} replicas in a row crashed: {reason}")

    def _give_up_homeless(self) -> None:
        """A placement group would wait for ever for nodes that the cluster has lost and cannot replace."""
        starting = {cast(Setup, replica.kind) for replica in self.scheduler.replicas if not replica.is_ready}
        if (now := time.monotonic()) < self._census_at + CENSUS_SECONDS:
            return
        self._census_at, earlier = now, self._homeless_since
        nodes = running_nodes() + autoscaler_node_types() if starting else []
        self._homeless_since = {
            setup: earlier.get(setup, now)
            for setup in starting
            if not has_room(setup, self.grid.hardware, nodes)
        }
        for setup, since in self._homeless_since.items():
            needs = f"{setup.gpus} GPUs" if setup.gpus else f"{self.grid.hardware.cpus_per_replica} CPUs"
            problem = f"the nodes that are left cannot hold a replica of {setup.model.name} on {needs}"
            if now >= since + REJOIN_SECONDS:
                self._strikes[setup] = MAX_TRIES
                self.scheduler.give_up(setup)
                self._report(f"Gave up on some rungs: {problem}.")
            elif setup not in earlier:
                self.monitor.say(logging.WARNING, f"Waiting {REJOIN_SECONDS:.0f} s for a node: {problem}.")

    def _may_retry(self, task: Task, reason: str) -> bool:
        self._tries[task] += 1
        if self._tries[task] < MAX_TRIES:
            return True
        self._report(f"Some sentences failed {MAX_TRIES} times: {reason}")
        for piece in self.backlog.pieces(task):
            failures = [Translation.failed(reason, is_retryable=True)] * len(piece.indices)
            piece.commit(self.run, self.grid.query_sets[piece.query_set], failures)
        return False

    def _report(self, problem: str) -> None:
        if problem not in self.problems and len(self.problems) < 10:
            self.problems.append(problem)
            self.monitor.say(logging.ERROR, problem)

    def _score(self, cell: Cell) -> float:
        if cell.id not in self._scores:
            self._scores[cell.id] = score_cell(self.run, cell, self.backlog.parts[cell.id]).chrf
            self.monitor.scored(cell, self._scores[cell.id])
        return self._scores[cell.id]

    def _show(self) -> None:
        replicas, gpus, kv_bytes = self.scheduler.replicas, 0, 0.0
        for replica in (replica for replica in replicas if replica.last_task):
            setup = cast(Setup, replica.kind)
            card, gpus = self.grid.subjects[setup.model.name].card, gpus + setup.gpus
            if card and setup.dtype and replica.last_task:
                kv_bytes += GIB * kv_gib(card, replica.last_task.prefix_tokens, setup.dtype)
        left = self.backlog.num_left
        self.monitor.show(
            len(self.backlog.missing) - left,
            left,
            [r.is_ready for r in replicas],
            gpus,
            kv_bytes,
            self._retries,
        )


def _gist(error: Exception) -> str:
    """Ray's message without the lines that describe the actor."""
    if "connection error code 2" in str(error):
        return "its process was killed or crashed, perhaps for lack of memory"
    lines = [line for line in str(error).splitlines() if not line.startswith("\t")]
    return " ".join(lines[1:] or lines)
