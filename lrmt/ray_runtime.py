"""Joining a Ray cluster, or starting a private one on loopback."""

import logging
import os
import secrets
import signal
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from lrmt.errors import InputError
from lrmt.storage import Folder

# Read when Ray is imported or starts its processes.
EMBEDDED_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # makes the node's address 127.0.0.1
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "file:///dev/null",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
}
WORKER_ENVIRONMENT = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
LAUNCHER_CONFIG = "ray_bootstrap_config.yaml"  # in the head's home folder, where `ray up` puts it
WITNESS = ".witness"
AUTOSCALER_SECONDS = 15.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NodeType:
    resources: Mapping[str, float]
    count: int = 1
    node_id: str | None = None
    """Of a node that is running."""

    def amount(self, resource: str) -> int:
        return int(self.resources.get(resource, 0))


def start_ray(**embedded_options: Any) -> None:
    """Use the Ray that this process has, else the cluster in RAY_ADDRESS, else an embedded one."""
    is_verbose = bool(os.environ.get("LRMT_VERBOSE"))
    import ray

    if not ray.is_initialized():
        quiet: dict[str, Any] = {} if is_verbose else {"logging_level": logging.ERROR, "log_to_driver": False}
        if not is_verbose:  # this thread prints on stdout what lrmt reports in its own words
            ray._private.worker.listen_error_messages = _watch_autoscaler
        if has_cluster():
            ray.init(os.environ["RAY_ADDRESS"], **quiet)
        else:
            _start_embedded(quiet | embedded_options)
        if not is_verbose and threading.current_thread() is threading.main_thread():
            # Takes out a C++ handler, whose stack dump makes `ray job stop` look like a crash.
            signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM))
    if not is_verbose:
        _quieten_ray_data()


def has_cluster() -> bool:
    """Whether `start_ray` joins a cluster, which may have or gain other nodes."""
    return os.environ.get("RAY_ADDRESS", "local") not in ("", "local")


def this_node_id() -> str:
    import ray

    return ray.get_runtime_context().get_node_id()


def on_this_node() -> dict[str, Any]:
    """Task options for work on a file that perhaps only this machine can see."""
    return on_node(this_node_id())


def on_node(node_id: str) -> dict[str, Any]:
    return {"num_cpus": 0, "label_selector": {"ray.io/node-id": node_id}}


def running_nodes() -> list[NodeType]:
    import ray

    return [NodeType(node["Resources"], node_id=node["NodeID"]) for node in ray.nodes() if node["Alive"]]


def autoscaler_node_types() -> list[NodeType]:
    """The workers that the cluster can grow to. Ray does not tell, so they are read from its config file."""
    config = _head_config()
    types, most = [], config.get("max_workers", 0)
    for name, node in config.get("available_node_types", {}).items():
        count = min(most, node.get("max_workers", 0 if name == config.get("head_node_type") else most))
        types += [NodeType(node.get("resources", {}), count)] if count else []
    return types


def autoscaler_problems(since: float = 0) -> list[str]:
    """Why the autoscaler has failed to give nodes: a quota, no capacity, or its own crash."""
    import ray
    from ray._private.ray_constants import DEBUG_AUTOSCALING_ERROR
    from ray.autoscaler.v2.sdk import get_cluster_status
    from ray.experimental.internal_kv import _internal_kv_get

    status = get_cluster_status(ray.get_runtime_context().gcs_address)
    problems = [
        f"The autoscaler could not start a node of type {launch.ray_node_type_name}: {launch.details}"
        for launch in status.failed_launches
        if (launch.failed_ts_s or since) >= since
    ]
    crash = _internal_kv_get(DEBUG_AUTOSCALING_ERROR)
    return problems + ([crash.decode()] if crash else [])


def _watch_autoscaler(worker: Any, threads_stopped: threading.Event) -> None:
    """Whatever waits for a node would otherwise wait without a word."""
    started, told = time.time(), set[str]()
    while has_cluster() and not threads_stopped.wait(AUTOSCALER_SECONDS):
        with suppress(Exception):  # a head that is gone is reported by the work itself
            for problem in set(autoscaler_problems(started)) - told:
                told.add(problem)
                log.warning(problem)


def max_gpus() -> int:
    """The GPUs that the cluster has, or can grow to."""
    choices = running_nodes(), autoscaler_node_types()
    return max(sum(node.amount("GPU") * node.count for node in nodes) for nodes in choices)


def check_shared(folder: Folder) -> bytes:
    """Refuse a folder that some running node cannot see. Returns the mark by which later nodes check it."""
    import ray

    mark = uuid.uuid4().hex.encode()
    folder.write_bytes(WITNESS, mark)
    others = [node.node_id for node in running_nodes() if node.node_id and node.node_id != this_node_id()]
    for check in [ray.remote(require_mark).options(**on_node(node)).remote(folder, mark) for node in others]:
        try:
            ray.get(check)
        except ray.exceptions.RayError as error:  # a node that has just died needs no folder
            if isinstance(cause := getattr(error, "cause", None), InputError):
                raise cause from None
    return mark


def require_mark(folder: Folder, mark: bytes) -> None:
    if not folder.exists(WITNESS) or folder.read_bytes(WITNESS) != mark:
        raise InputError(
            f"{folder} is not visible from every node; give --out a shared disk or a bucket (s3://...)"
        )


def _head_config() -> dict[str, Any]:
    import ray

    own_node = ray._private.worker._global_node
    if own_node and own_node.is_head():  # an embedded Ray, perhaps on the head machine of another
        return {}
    head = next(str(node.node_id) for node in running_nodes() if node.amount("node:__internal_head__"))
    if head == this_node_id():
        return _launcher_config()
    return ray.get(ray.remote(_launcher_config).options(**on_node(head)).remote())


def _launcher_config() -> dict[str, Any]:
    file = Path.home() / LAUNCHER_CONFIG
    return (yaml.safe_load(file.read_bytes()) if file.exists() else None) or {}


def _start_embedded(options: dict[str, Any]) -> None:
    import ray
    from ray._private import ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = False  # Ray read the variable on import, perhaps before we set it
    # Ray asks cloud metadata addresses at every start unless this file is in its home folder.
    home = tempfile.TemporaryDirectory(prefix="lrmt-ray-")
    _homes.append(home)
    (Path(home.name) / LAUNCHER_CONFIG).write_text("{}")
    workers = {"env_vars": WORKER_ENVIRONMENT | {"HOME": str(Path.home())}}
    options = {"include_dashboard": False, "runtime_env": workers, **options}
    token = {} if "RAY_AUTH_TOKEN_PATH" in os.environ else {"RAY_AUTH_TOKEN": _auth_token()}
    with _environment(EMBEDDED_ENVIRONMENT | token | {"HOME": home.name}):
        ray.init("local", **options)


def _auth_token() -> str:
    """The token that this process uses, since Ray's processes will not find it under their home."""
    if token := os.environ.get("RAY_AUTH_TOKEN"):
        return token
    file = Path.home() / ".ray" / "auth_token"
    if not file.exists():  # Ray would make it too, and say so on stderr
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.touch(0o600)
        file.write_text(secrets.token_hex(32))
    return file.read_text().strip()


_homes: list[tempfile.TemporaryDirectory[str]] = []  # removed when the process ends


def _quieten_ray_data() -> None:
    import ray.data

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
