"""Looking at the hardware and the models, to plan the methods that depend on them."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from lrmt.auto.attempts import Attempt
from lrmt.auto.machine import Machine
from lrmt.auto.networks import network_attempts
from lrmt.auto.prompting import prompting_attempts
from lrmt.auto.settings import NETWORKS, PROMPTED, AutoConfig
from lrmt.auto.split import Split
from lrmt.auto.worker import in_background, one_line
from lrmt.storage import Folder

LOOK_UP_SECONDS = 60


def survey(config: AutoConfig, split: Split) -> dict[str, Any]:
    machine, attempts = Machine.find(Folder.at(split.out)), []
    for method in (method for method in NETWORKS if method in config.methods):
        attempts += _planned([method], partial(network_attempts, method, config, split, machine))
    if methods := [method for method in PROMPTED if method in config.methods]:
        attempts += _planned(methods, partial(prompting_attempts, config, split, machine))
    able = [attempt for attempt in attempts if not attempt.obstacle]
    attempts = [_with_share(attempt, machine.slots // max(len(able), 1)) for attempt in attempts]
    return {
        "hardware": asdict(machine.hardware),
        "slots": machine.slots,
        "attempts": list(map(asdict, attempts)),
    }


def _planned(methods: list[str], plan: Callable[[], list[Attempt]]) -> list[Attempt]:
    """A model that cannot be had is an obstacle to its own methods only."""
    try:
        return in_background(plan).result(LOOK_UP_SECONDS)
    except TimeoutError:
        obstacle = f"looking up its model took over {LOOK_UP_SECONDS} s"
    except Exception as error:
        obstacle = one_line(error).replace("set model=", "set nllb.model=")  # its key here
    return [Attempt(method, obstacle=obstacle) for method in methods]


def _with_share(attempt: Attempt, share: int) -> Attempt:
    """Slots that would stay idle become further replicas of the sweeps."""
    if attempt.job != "sweep" or attempt.recipe["models"][0].get("engine") == "openai":
        return attempt
    return replace(attempt, slots=max(attempt.slots, share // attempt.slots * attempt.slots))
