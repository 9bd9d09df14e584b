"""A sweep's progress bar, and its Ray metrics for the dashboards."""

import logging
import sys
import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from ray.util.metrics import Counter, Gauge
from tqdm import tqdm

from lrmt.runs.records import Cell
from lrmt.sweep.replica import Progress

SCORE_TAGS = ("model", "corpus", "direction", "split", "order", "hints", "budget")
SCORE_SECONDS = 120  # Ray forgets a gauge that is not set again, often before Prometheus has seen it

log = logging.getLogger(__name__)


class Monitor:
    """The driver reports for its replicas, since one that is released may never be scraped."""

    def __init__(self, run_name: str) -> None:
        def metric(kind: type, name: str, description: str, *tags: str) -> Any:
            return kind(f"lrmt_{name}", description, ("run", *tags)).set_default_tags({"run": run_name})

        self._cells = metric(Gauge, "cells", "Cells that are done or left.", "state")
        self._replicas = metric(Gauge, "replicas", "Replicas that are starting or running.", "state")
        self._gpus = metric(Gauge, "gpus", "GPUs that running replicas hold.")
        self._kv_bytes = metric(Gauge, "kv_cache_bytes", "KV cache of the prefixes that replicas hold.")
        self._retries = metric(Gauge, "retries", "Replicas that were lost, and tasks that were tried again.")
        self._tokens = metric(
            Counter, "tokens", "Prompt tokens, those of them cached, and output tokens.", "kind"
        )
        self._score = metric(Gauge, "chrf", "chrF++ of the latest finished cell.", *SCORE_TAGS)
        self._recent_scores: dict[tuple[str, ...], tuple[float, float]] = {}
        self._repeated_at = 0.0
        self._total_seconds = 0.0

    @cached_property
    def _bar(self) -> tqdm:
        return tqdm(
            total=self._total_seconds,
            desc="Translating",
            bar_format="{desc}: {percentage:3.0f}%|{bar}| {elapsed} so far, {remaining} left{postfix}",
            mininterval=0.5 if sys.stderr.isatty() else 15,
            miniters=0,
            smoothing=0,
        )

    def expect(self, seconds: float) -> None:
        """The bar counts estimated work, so that the time left allows for the long rungs to come."""
        self._total_seconds += seconds

    def advance(self, seconds: float, progress: Progress) -> None:
        self._bar.update(min(seconds, self._bar.total - self._bar.n))
        for kind in ("prompt", "cached", "output"):
            if progress.counts[kind]:
                self._tokens.inc(progress.counts[kind], {"kind": kind})

    def show(
        self, done: int, left: int, replicas: Sequence[bool], gpus: int, kv_bytes: float, retries: int
    ) -> None:
        """`replicas` says of each whether it is ready."""
        running, starting = sum(replicas), len(replicas) - sum(replicas)
        for gauge, counts in (
            (self._cells, {"done": done, "left": left}),
            (self._replicas, {"running": running, "starting": starting}),
        ):
            for state, value in counts.items():
                gauge.set(value, {"state": state})
        for gauge, amount in ((self._gpus, gpus), (self._kv_bytes, kv_bytes), (self._retries, retries)):
            gauge.set(amount)
        self._repeat_scores()
        if not running and not self._bar.n:  # the wait for the first replica says nothing of the pace
            self._bar.start_t = time.time()
        waiting = f", {starting} replicas starting" if starting else ""
        self._bar.set_postfix_str(f"{done:,} of {done + left:,} cells{waiting}", refresh=False)
        self._bar.total = self._total_seconds
        self._bar.update(0)

    def scored(self, cell: Cell, chrf: float) -> None:
        self._recent_scores[tuple(str(getattr(cell, tag)) for tag in SCORE_TAGS)] = chrf, time.monotonic()

    def _repeat_scores(self) -> None:
        if (now := time.monotonic()) < self._repeated_at + 1:
            return
        self._repeated_at = now
        for tags, (chrf, scored_at) in list(self._recent_scores.items()):
            self._score.set(chrf, dict(zip(SCORE_TAGS, tags, strict=True)))
            if now > scored_at + SCORE_SECONDS:
                del self._recent_scores[tags]

    def say(self, level: int, message: str) -> None:
        """Log on a line of its own, above the bar."""
        with tqdm.external_write_mode(sys.stderr):
            log.log(level, message)

    def close(self) -> None:
        self._bar.close()
