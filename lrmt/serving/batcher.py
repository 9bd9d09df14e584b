"""Gathering the lines of concurrent requests into batches, one batch at a time."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from lrmt.runs.records import Translation

WAIT_SHARE, MAX_WAIT_SECONDS = 0.05, 0.25


@dataclass
class Answer:
    translations: list[Translation] = field(default_factory=list)
    batch_sizes: list[int] = field(default_factory=list)
    """Of the batches that began with this request, so that each batch is reported once."""


@dataclass(eq=False)
class _Job:
    direction: str
    lines: deque[str]
    done: asyncio.Future[Answer]
    answer: Answer = field(default_factory=Answer)


class Batcher:
    """Unlike `serve.batch`, it takes turns among requests, so that a document does not hold up a sentence,
    and waits after each batch, so that the callers just answered can join the next.
    """

    def __init__(
        self, translate: Callable[[str, list[str]], list[Translation]], size: int, wait_seconds: float | None
    ) -> None:
        """`translate` takes a direction and lines. It runs in a thread, and must not raise."""
        self._translate, self._size, self._wait_seconds = translate, size, wait_seconds
        self._jobs: list[_Job] = []
        self._is_full = asyncio.Event()
        self._worker: asyncio.Task[None] | None = None
        self._last_seconds = 0.0

    async def submit(self, direction: str, lines: Sequence[str]) -> Answer:
        if not lines:
            return Answer()
        job = _Job(direction, deque(lines), asyncio.get_running_loop().create_future())
        self._jobs.append(job)
        self._review()
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        try:
            return await job.done
        finally:
            self._review()

    async def _work(self) -> None:
        while self._jobs:
            adapted = min(WAIT_SHARE * self._last_seconds, MAX_WAIT_SECONDS)
            wait = adapted if self._wait_seconds is None else self._wait_seconds
            if wait >= 0.001:  # a timer is no finer
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._is_full.wait(), wait)
            self._review()
            if self._jobs:
                await self._run(self._take())
            self._review()

    def _take(self) -> list[tuple[_Job, str]]:
        """A line of each request in turn, in the direction of the one that has waited longest."""
        turns = deque(job for job in self._jobs if job.direction == self._jobs[0].direction)
        batch: list[tuple[_Job, str]] = []
        while turns and len(batch) < self._size:
            job = turns.popleft()
            batch.append((job, job.lines.popleft()))
            if job.lines:
                turns.append(job)
        return batch

    async def _run(self, batch: list[tuple[_Job, str]]) -> None:
        first, started = batch[0][0], time.perf_counter()
        translations = await asyncio.to_thread(self._translate, first.direction, [line for _, line in batch])
        self._last_seconds = time.perf_counter() - started
        first.answer.batch_sizes.append(len(batch))
        for (job, _), translation in zip(batch, translations, strict=True):
            job.answer.translations.append(translation)
        served = dict.fromkeys(job for job, _ in batch)
        self._jobs = [job for job in self._jobs if job not in served] + [job for job in served if job.lines]
        for job in served:
            if not job.lines and not job.done.done():
                job.done.set_result(job.answer)

    def _review(self) -> None:
        """Forget the requests whose callers have left, and note whether the next batch is full."""
        self._jobs = [job for job in self._jobs if not job.done.done()]
        waiting = sum(len(job.lines) for job in self._jobs if job.direction == self._jobs[0].direction)
        (self._is_full.set if waiting >= self._size else self._is_full.clear)()
