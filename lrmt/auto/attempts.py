"""A piece of work that `lrmt auto` may start, and the run's record of what became of each."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, Literal

from lrmt.config import Config, validate
from lrmt.report.results import grouped
from lrmt.runs.folder import MANIFEST, Run
from lrmt.storage import fingerprint

BLIND, SURVEY = "phrase-blind", "survey"
JOURNAL = "attempts"
"""In run.json."""
LONGER = 3  # a network that the clock stopped is trained anew once this many times its minutes fit


@dataclass(frozen=True)
class Attempt:
    method: str
    job: str = ""
    """A function of jobs.py, which is given `recipe`."""
    recipe: dict[str, Any] = field(default_factory=dict)
    identity: Any = None
    """What the user or the hardware chose for it. With another identity it is another row."""
    seconds: float = 0.0
    """Estimated. For a network, the least that is worth spending."""
    useful_seconds: float = 0.0
    """Above 0 for a network: the most that it could use."""
    fixed_seconds: float = 0.0
    """The part of a network's time that is not training."""
    closing_seconds: float = 0.0
    """Kept back for saving and converting a network. The loop itself keeps back the time to score it."""
    minutes: float | None = None
    """A network's time to train in, where that is not for the schedule to choose."""
    slots: int = 0
    """The GPUs or nodes that it takes. With none it runs on this machine's CPUs."""
    needs: str | None = None
    """A method that must finish first."""
    obstacle: str | None = None
    """Why it cannot run, whatever the time."""
    name: str = ""
    """Its folder: the method, with a number from the second on."""

    @property
    def key(self) -> str:
        return fingerprint(self.identity)


class Entry(Config):
    method: str
    key: str | None = None
    """None until it has been started."""
    outcome: Literal["finished", "unfinished", "skipped", "stopped", "failed"]
    reason: str = ""
    estimate: float | None = None
    seconds: float | None = None
    minutes: float | None = None
    """Those that a network was given to train in."""
    wants_longer: bool = False


def not_done(entries: Mapping[str, Entry]) -> list[str]:
    """A sentence for each reason why attempts did not finish."""
    undone = (name for name, entry in entries.items() if entry.outcome != "finished")
    groups = grouped(undone, lambda name: (entries[name].outcome, entries[name].reason))
    return [
        f"{how.capitalize()} {', '.join(names)}: {why.removesuffix('.')}."
        for (how, why), names in groups.items()
    ]


def directory_of(name: str) -> str:
    return f"methods/{name}"


class Journal:
    def __init__(self, run: Run) -> None:
        self._run = run
        stored = run.manifest().get(JOURNAL, {})
        self.entries = {name: validate(Entry, entry, MANIFEST) for name, entry in stored.items()}

    def write(self, name: str, **fields: Any) -> None:
        earlier = self.entries[name].model_dump() if name in self.entries else {}
        self.entries[name] = Entry(**earlier | fields)
        self._run.record(**{JOURNAL: {key: entry.model_dump() for key, entry in self.entries.items()}})

    def finished(self, method: str, key: str) -> str | None:
        """The name of the latest such attempt that finished."""
        wanted, latest_first = (method, key, "finished"), reversed(self.entries.items())
        return next(
            (name for name, one in latest_first if (one.method, one.key, one.outcome) == wanted), None
        )

    def place(self, attempt: Attempt) -> Attempt | None:
        """The attempt under the name that it begins or resumes with. None if nothing is left of it."""
        return place(attempt, self.entries)


def place(attempt: Attempt, entries: Mapping[str, Entry]) -> Attempt | None:
    same = [name for name, one in entries.items() if (one.method, one.key) == (attempt.method, attempt.key)]
    latest = entries[same[-1]] if same else None
    if latest and latest.outcome != "finished":
        if latest.minutes:  # its schedule was laid out for these, and a deadline shortens it
            most = attempt.fixed_seconds + 60 * latest.minutes
            least = min(attempt.seconds, most)
            attempt = replace(attempt, seconds=least, useful_seconds=most, minutes=latest.minutes)
        return replace(attempt, name=same[-1])
    if latest:
        seconds = attempt.fixed_seconds + LONGER * 60 * (latest.minutes or 0)
        if not latest.wants_longer or attempt.minutes or seconds > attempt.useful_seconds:
            return None
        attempt = replace(attempt, seconds=seconds)
    names = (attempt.method if n == 1 else f"{attempt.method}-{n}" for n in count(1))
    return replace(attempt, name=next(name for name in names if name not in entries or not entries[name].key))
