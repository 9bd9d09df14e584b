"""The driver's progress bar. It reads a small file that the first worker keeps writing."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tqdm import tqdm

from lrmt.errors import InputError
from lrmt.training.loop.job import Job
from lrmt.training.loop.state import PROGRESS

log = logging.getLogger(__name__)

LINE_SECONDS = 60  # between two lines of a log, where there is no terminal
LABELS = {"loss": "loss", "dev_loss": "dev loss", "dev_chrf": "dev chrF++"}


@contextmanager
def progress_bar(job: Job) -> Iterator[None]:
    done = threading.Event()
    watcher = threading.Thread(target=_watch, args=(job, done), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _watch(job: Job, done: threading.Event) -> None:
    has_end, logged_at = job.steps or job.settings.minutes, time.monotonic()
    layout = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}" if has_end else "{desc}: {elapsed}{postfix}"
    with tqdm(desc="Training", total=1, bar_format=layout, leave=False, disable=None) as bar:
        while not done.wait(1 if job.folder.is_local else 10):
            with suppress(InputError, OSError):  # not there yet
                shown = job.folder.read_json(PROGRESS)
                bar.set_postfix_str(describe(shown), refresh=False)
                bar.update(share_done(job, shown) - bar.n)
                if bar.disable and time.monotonic() - logged_at >= LINE_SECONDS:
                    log.info(f"Training {job.folder}: {describe(shown)}")
                    logged_at = time.monotonic()


def share_done(job: Job, shown: dict[str, Any]) -> float:
    limits = (shown["step"], job.steps), (shown["seconds"] / 60, job.settings.minutes)
    return min(1.0, max((done / limit for done, limit in limits if limit), default=0.0))


def describe(shown: dict[str, Any]) -> str:
    scores = [f"{label} {shown[key]:.2f}" for key, label in LABELS.items() if key in shown]
    return ", ".join(
        [f"step {shown['step']}", *scores, f"{shown['tokens'] / shown['seconds']:,.0f} tokens/s"]
    )
