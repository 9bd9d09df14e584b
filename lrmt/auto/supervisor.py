"""Running the attempts against the clock."""

import logging
import os
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

from lrmt.auto.attempts import BLIND, SURVEY, Attempt, Journal, directory_of, not_done
from lrmt.auto.schedule import Room, duration, next_step, patience
from lrmt.auto.settings import CURVE
from lrmt.auto.split import Split
from lrmt.auto.worker import Worker
from lrmt.ray_runtime import has_cluster
from lrmt.report import learning_curve
from lrmt.runs.folder import Run

log = logging.getLogger(__name__)

POLL_SECONDS = 0.05
TRAINING_SHARE = 0.95  # a network that is not scored in time is no row
EXIT_SECONDS = 4.0  # for the interpreter's start and end
REPORTS_IN_RESERVE = 2.5  # one may begin just before the end, and the last one follows it


@dataclass
class Running:
    attempt: Attempt
    worker: Worker
    patience: float
    gpus: list[str]


@dataclass
class Supervisor:
    run: Run
    split: Split
    journal: Journal
    deadline: float
    publish: Callable[[], object]
    report_seconds: float
    """The longest that `publish` took, or else an estimate."""
    room: Room = field(default_factory=Room)
    waiting: list[Attempt] = field(default_factory=list)
    running: list[Running] = field(default_factory=list)
    finished: dict[str, str] = field(default_factory=dict)
    """The folder's name of each method that is done, as it is set now."""
    free_gpus: list[str] = field(default_factory=list)
    """Of this machine, where each method starts a Ray of its own."""

    @property
    def left(self) -> float:
        return self.deadline - time.monotonic() - EXIT_SECONDS - REPORTS_IN_RESERVE * self.report_seconds

    def add(self, attempts: list[Attempt]) -> None:
        for attempt in attempts:
            if earlier := self.journal.finished(attempt.method, attempt.key):
                self.finished[attempt.method] = earlier
                log.info(f"{earlier} is done already")
            if placed := self.journal.place(attempt):
                self.waiting.append(placed)

    def work(self) -> None:
        """Until nothing runs and nothing more fits."""
        try:
            while self.waiting or self.running:
                self._advance()
                time.sleep(POLL_SECONDS)
        finally:
            for one in list(self.running):
                self._end(one, "stopped", "the command was interrupted")

    def _advance(self) -> None:
        for one in list(self.running):
            if answer := one.worker.answer():
                self._take(one, answer)
            elif self.left <= 0:
                self._end(one, "stopped", "the time ran out")
        step = next_step(
            self.waiting, [one.attempt for one in self.running], self.finished, self.room, self.left
        )
        for attempt, reason in step.skip:
            self.waiting.remove(attempt)
            self._note(attempt, outcome="skipped", reason=reason, estimate=attempt.seconds, seconds=None)
        self._tell([attempt for attempt, _ in step.skip])
        for attempt, seconds in step.start:
            self.waiting.remove(attempt)
            self._start(attempt, seconds)
        for one in list(self.running):
            if one.worker.seconds > one.patience and self.room.demand(one.attempt)[0] in step.blocked:
                self._end(one, "stopped", "it ran far past its estimate while other methods waited")

    def _start(self, attempt: Attempt, seconds: float) -> None:
        minutes = attempt.minutes
        if attempt.useful_seconds and not minutes:
            minutes = max(0.01, round(TRAINING_SHARE * (seconds - attempt.fixed_seconds) / 60, 2))
        gpus, self.free_gpus = self.free_gpus[: attempt.slots], self.free_gpus[attempt.slots :]
        if attempt.method != SURVEY:
            log.info(
                f"Starting {attempt.name}: an estimated {duration(seconds)}, of {duration(self.left)} left"
            )
            record = {"method": attempt.method, "key": attempt.key, "estimate": seconds, "minutes": minutes}
            self.journal.write(attempt.name, outcome="unfinished", reason="it was still running", **record)
        overdue = patience(seconds, self.left)
        request = {
            "job": attempt.job,
            "recipe": attempt.recipe,
            "minutes": minutes,
            "deadline": time.time() + min(self.left, overdue) - attempt.closing_seconds,
            "split": asdict(self.split),
            "slots": attempt.slots,
            "out": self.split.inside(directory_of(attempt.name)),
            "blind": self.split.inside(directory_of(self.finished[BLIND])) if attempt.needs else None,
        }
        environment = {"CUDA_VISIBLE_DEVICES": ",".join(gpus)} if gpus else {}
        worker = Worker(attempt.name, request, environment)
        self.running.append(Running(attempt, worker, overdue, gpus))

    def _take(self, one: Running, answer: dict[str, Any]) -> None:
        if "value" not in answer:
            self._end(one, "skipped" if "refused" in answer else "failed", *answer.values())
        elif one.attempt.method == SURVEY:
            self._end(one, "finished")
            self._take_survey(answer["value"])
        else:
            if one.attempt.method == CURVE:
                self.run.record(**{learning_curve.KEY: answer["value"]})
            self._end(one, "finished", wants_longer=answer["value"] == "minutes")
            self.finished[one.attempt.method] = one.attempt.name
            began = time.monotonic()
            if self.left > 0 and (self.waiting or self.running):  # else the last report follows at once
                self.publish()
            self.report_seconds = max(self.report_seconds, time.monotonic() - began)
            log.info(f"Finished {one.attempt.name} in {duration(began - one.worker.began)}")

    def _take_survey(self, survey: dict[str, Any]) -> None:
        gpus = survey["hardware"].get("gpus", 0)
        self.run.record(hardware=self.run.manifest()["hardware"] | survey["hardware"])
        self.room = Room(survey["slots"], is_one_cpu=not gpus and survey["slots"] == 1)
        if not has_cluster():
            visible = os.environ.get("CUDA_VISIBLE_DEVICES")
            self.free_gpus = (visible.split(",") if visible else list(map(str, range(gpus))))[:gpus]
        self.add([Attempt(**attempt) for attempt in survey["attempts"]])

    def _end(self, one: Running, outcome: str, reason: str = "", **more: Any) -> None:
        seconds = one.worker.seconds
        one.worker.end()
        self.running.remove(one)
        self.free_gpus += one.gpus
        self._note(one.attempt, outcome=outcome, reason=reason, seconds=seconds, **more)
        self._tell([one.attempt])

    def _tell(self, attempts: list[Attempt]) -> None:
        names = (attempt.name for attempt in attempts if attempt.method != SURVEY)
        for line in not_done({name: self.journal.entries[name] for name in names}):
            log.info(line)

    def _note(self, attempt: Attempt, **fields: Any) -> None:
        if attempt.method == SURVEY:  # the methods that it was to plan share its fate
            unplanned = [] if fields["outcome"] == "finished" else attempt.recipe["methods"]
            obstacle = f"the hardware and the models were not looked at: {fields['reason']}"
            self.add([Attempt(method, obstacle=obstacle) for method in unplanned])
            return
        self.journal.write(attempt.name, method=attempt.method, **fields)
