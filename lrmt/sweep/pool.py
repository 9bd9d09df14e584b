"""Replicas as Ray actors, each in a placement group that asks the autoscaler for its nodes."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.placement_group import PlacementGroup, placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from lrmt.engines.base import Completion, Request
from lrmt.engines.openai_api import BASE_URL, KEY
from lrmt.errors import InputError, RunError
from lrmt.ray_runtime import WORKER_ENVIRONMENT
from lrmt.sweep.cluster import placement
from lrmt.sweep.grid import GridRung
from lrmt.sweep.replica import Context, EngineReplica, Piece, Progress
from lrmt.sweep.scheduler import Replica
from lrmt.translators.setup import Hardware, Setup

DRAIN_SECONDS = 0.25


@dataclass(frozen=True)
class Freed:
    """A replica has finished its task, or loaded its engine with these settings."""

    settings: dict[str, object] | None = None


Event = Progress | Freed | ray.exceptions.RayError


class Pool:
    def __init__(self, contexts: Mapping[str, Context], hardware: Hardware) -> None:
        self.contexts, self.hardware = contexts, hardware
        self._actors: dict[Replica, tuple[Any, PlacementGroup]] = {}
        self._calls: dict[Any, Replica] = {}
        self._stored: dict[Any, ray.ObjectRef] = {}

    def _shared(self, key: Any, value: Any) -> ray.ObjectRef:
        """A value goes to the object store once, however many replicas and tasks use it."""
        if key not in self._stored:
            self._stored[key] = ray.put(value)
        return self._stored[key]

    def start(self, replica: Replica, setup: Setup, window: int, max_batch: int) -> None:
        bundles, strategy = placement(setup, self.hardware)
        group = placement_group(bundles, strategy)
        cpus = int(bundles[0].get("CPU", 0))
        variables = {
            "OMP_NUM_THREADS": str(max(1, cpus // (1 if setup.gpus else setup.sharding.size))),
            "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",  # vLLM's driver looks at its workers' GPUs
            "PYTORCH_ALLOC_CONF": "expandable_segments:True" if setup.engine == "shared-prefix" else "",
        }
        actor: Any = (
            ray.remote(EngineReplica)
            .options(
                num_cpus=cpus,
                num_gpus=1 if setup.gpus == 1 else 0,
                scheduling_strategy=PlacementGroupSchedulingStrategy(group, 0, True),
                runtime_env={
                    "env_vars": WORKER_ENVIRONMENT
                    | {name: value for name, value in variables.items() if value}
                },
            )
            .remote()
        )
        self._actors[replica] = actor, group
        secrets = {
            name: os.environ[name] for name in (KEY, BASE_URL) if setup.model.is_remote and name in os.environ
        }
        context = self._shared(setup.model.name, self.contexts[setup.model.name])
        self._calls[actor.load.remote(context, setup, window, max_batch, secrets)] = replica

    def run(self, replica: Replica, rung: GridRung, pieces: Sequence[Piece]) -> None:
        ladder = self._shared(rung.ladder.key, rung.ladder.ladder)
        self._calls[self._actors[replica][0].run.remote(ladder, rung.filling.examples, pieces)] = replica

    def generate(self, replica: Replica, requests: Sequence[Request]) -> list[Completion]:
        """Wait for a replica to load and to answer. For a caller that has no other work in the pool."""
        try:
            ray.get([call for call, owner in self._calls.items() if owner is replica])
            return ray.get(self._actors[replica][0].generate.remote(requests))
        except ray.exceptions.RayError as error:
            if isinstance(cause := getattr(error, "cause", None), InputError):
                raise cause from None
            raise RunError(f"a replica was lost: {' '.join(str(cause or error).split())[:400]}") from error

    def release(self, replica: Replica) -> None:
        actor, group = self._actors.pop(replica)
        self._calls = {call: owner for call, owner in self._calls.items() if owner is not replica}
        ray.kill(actor)
        remove_placement_group(group)

    def close(self) -> None:
        for replica in list(self._actors):
            self.release(replica)

    def events(self, timeout: float) -> Iterator[tuple[Replica, Event]]:
        """What has happened, after waiting up to `timeout` for the first thing."""
        if not self._calls or not ray.wait(list(self._calls), timeout=timeout)[0]:
            return
        # Each call has a turn in each round, and rounds end, or many replicas' reports would leave one idle.
        deadline = time.monotonic() + DRAIN_SECONDS
        while self._calls and time.monotonic() < deadline:
            ready = ray.wait(list(self._calls), num_returns=len(self._calls), timeout=0)[0]
            if not ready:
                return
            for call in ready:
                event = _outcome(call)
                yield (self._calls[call] if isinstance(event, Progress) else self._calls.pop(call)), event


def _outcome(call: Any) -> Event:
    try:
        if isinstance(call, ray.ObjectRef):
            return Freed(ray.get(call))
        report = next(call, None)
        return Freed() if report is None else ray.get(report)
    except ray.exceptions.RayError as error:
        return error
