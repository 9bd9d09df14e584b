"""The models behind a gateway, each a Serve application of its own that is named by its content.

Serve removes a deployment as soon as its application no longer lists it. As separate applications, the old
models serve until the new ones are warm, and a model that both runs have is not loaded again.
"""

import math
import re
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from importlib import metadata
from typing import Any

import ray
from ray import serve
from ray.serve.schema import ReplicaState

from lrmt.errors import InputError, RunError
from lrmt.ray_runtime import max_gpus
from lrmt.serving.catalog import Offer, nested_specs
from lrmt.serving.privacy import LOGGING
from lrmt.serving.replica import MAX_THREADS, Model
from lrmt.serving.settings import Scaling
from lrmt.storage import fingerprint
from lrmt.translators.evaluation import spec_key

POLL_SECONDS = 0.5
LIFECYCLE: dict[str, Any] = {
    "health_check_period_s": 2,
    "graceful_shutdown_wait_loop_s": 0.5,
    "max_surge_percent": 100,  # a new replica is ready before the old one stops
    "logging_config": LOGGING,
}


def weights_of(offer: Offer) -> dict[str, int]:
    """The networks that a translator runs, each with the GPUs that it asks for."""
    found = {}
    for part in nested_specs(offer.spec.model_dump(mode="json")):
        if part["kind"] == "neural":
            found[str(part.get("directory"))] = 1
        elif isinstance(model := part.get("model"), dict):
            gpus = (model.get("tensor_parallel") or 1) * (model.get("pipeline_parallel") or 1)
            found[f"{model.get('name')}@{model.get('revision')}"] = gpus * (model.get("engine") != "openai")
    return found


def group_offers(offers: Sequence[Offer], app_name: str, scaling: Scaling) -> dict[str, list[Offer]]:
    """The translators of each model, by its name: those with weights in common, or one run's tables."""
    groups: list[tuple[set[str], list[Offer]]] = []
    for offer in offers:
        marks = set(weights_of(offer) or [offer.run] if scaling.share_weights else [spec_key(offer.spec)])
        joined = [group for group in groups if group[0] & marks]
        groups = [group for group in groups if not group[0] & marks]
        members = [*(member for _, others in joined for member in others), offer]
        groups.append((marks.union(*(others for others, _ in joined)), members))
    named = {}
    for _, members in groups:
        content = sorted((one.direction, spec_key(one.spec), str(one.folder)) for one in members)
        digest = fingerprint(content, scaling.model_dump(), metadata.version("lrmt"))[:8]
        named[f"{_prefix(app_name)}{members[0].spec.kind}-{digest}"] = members
    return named


def start_models(groups: Mapping[str, Sequence[Offer]], scaling: Scaling) -> None:
    """Deploy those that are not running, and wait until all are warm."""
    started: set[str] = set()
    while True:
        found = serve.status().applications
        failed = [name for name in groups if name in found and found[name].status == "DEPLOY_FAILED"]
        if broken := next((name for name in failed if name in started), None):
            error = failure_of(broken)
            for name in started:
                serve.delete(name, _blocking=False)
            raise error
        if missing := [name for name in groups if name not in found or name in failed]:
            targets = [_target(name, groups, scaling) for name in missing]
            serve.run_many(targets, wait_for_applications_running=False)
            started.update(missing)
        elif all(found[name].status == "RUNNING" for name in groups):
            return
        time.sleep(POLL_SECONDS)


def retire_others(app_name: str, kept: Collection[str]) -> bool:
    """Delete an application's earlier models, unless one of its earlier gateways may still need them."""
    found = serve.status().applications
    if app_name not in found or found[app_name].status != "RUNNING":
        return False
    for name in found.keys() - kept:
        if name.startswith(_prefix(app_name)):
            serve.delete(name, _blocking=False)
    return True


def running_replicas(names: Collection[str]) -> dict[str, int]:
    found = serve.status().applications
    deployments = {name: found[name].deployments.values() if name in found else () for name in names}
    return {
        name: sum(one.replica_states.get(ReplicaState.RUNNING, 0) for one in deployments[name])
        for name in names
    }


def _prefix(app_name: str) -> str:
    return f"{app_name}.model."


def require_room(groups: Mapping[str, Sequence[Offer]], scaling: Scaling) -> None:
    """On one machine, a replica that Ray cannot place would be waited for without end."""
    gpus = sum(_share(name, groups, scaling)[0] for name in groups)
    for resource, each in (("CPU", scaling.cpus * len(groups)), ("GPU", gpus)):
        needed, present = each * scaling.min_replicas, ray.cluster_resources().get(resource, 0)
        if needed > present:
            raise InputError(f"the models ask for {needed:g} {resource}s, and this machine has {present:g}")


def _share(name: str, groups: Mapping[str, Sequence[Offer]], scaling: Scaling) -> tuple[float, int]:
    asked = {
        other: max(max(weights_of(one).values(), default=0) for one in groups[other]) for other in groups
    }
    cluster_cpus = ray.cluster_resources().get("CPU", 1)
    return share_of_cluster(asked[name], sum(asked.values()), max_gpus(), cluster_cpus, scaling)


def _target(name: str, groups: Mapping[str, Sequence[Offer]], scaling: Scaling) -> serve.RunTarget:
    gpus, most = _share(name, groups, scaling)
    deployment = serve.deployment(Model).options(
        ray_actor_options={"num_cpus": scaling.cpus, "num_gpus": gpus},
        # Serve's default of 5 would cap every batch. Twice the batch lets the next one gather meanwhile.
        max_ongoing_requests=2 * scaling.batch_size,
        max_queued_requests=scaling.max_queue,
        autoscaling_config={
            "min_replicas": scaling.min_replicas,
            "max_replicas": scaling.max_replicas or max(most, scaling.min_replicas),
            "target_ongoing_requests": scaling.batch_size,
            "upscale_delay_s": scaling.scale_up_seconds,
            "look_back_period_s": scaling.scale_up_seconds,
            "metrics_interval_s": scaling.scale_up_seconds / 3,
        },
        max_constructor_retry_count=1,
        **LIFECYCLE,
    )
    offers = [replace(offer, dev={}) for offer in groups[name]]
    return serve.RunTarget(deployment.bind(offers, scaling), name, route_prefix=None)


def share_of_cluster(
    asked: int, all_asked: int, gpus: int, cpus: float, scaling: Scaling
) -> tuple[float, int]:
    """The GPUs of a replica whose model has `asked` for some, and the most replicas that would help."""
    if asked and scaling.gpus:  # an autoscaler may bring GPUs that Ray does not know of yet
        return scaling.gpus, int(gpus // scaling.gpus)
    if not asked or not gpus or scaling.gpus == 0:
        return 0, int(cpus // (scaling.cpus or scaling.threads or MAX_THREADS))
    if asked == 1 and gpus < 2 * all_asked:  # a whole GPU each would leave a better run no room to start
        return 100 // math.ceil(2 * all_asked / gpus) / 100, 1  # a share cannot span two GPUs
    return asked, gpus // all_asked - 1


def failure_of(app_name: str) -> Exception:
    """What a constructor raised. Serve passes it on only as the text of its traceback."""
    status = serve.status().applications[app_name]
    message = "\n".join([status.message, *(one.message for one in status.deployments.values())])
    raised = re.findall(r"^(?:\w+\.)*(\w*Error): (.*)$", message, re.MULTILINE)
    kind, text = raised[-1] if raised else ("", message[-400:])
    return InputError(text) if kind == "InputError" else RunError(f"{app_name} did not start: {kind} {text}")
