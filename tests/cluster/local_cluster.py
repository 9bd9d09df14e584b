"""A Ray cluster of real nodes on loopback, with its own home folder, token and ports."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import requests
import yaml
from huggingface_hub.constants import HF_HOME

from lrmt.ray_runtime import EMBEDDED_ENVIRONMENT, LAUNCHER_CONFIG, WORKER_ENVIRONMENT

ROOT = Path(__file__).parents[2]
PATIENCE_SECONDS = 300
HEAD_ID = "f" * 51 + "0" * 5  # the one that Ray's pretend cloud expects
OBJECT_STORE_BYTES = 200 << 20


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not on PATH; .ci/install-programs installs it in .envs/programs/bin")


_ports_given = set()


def free_port():
    while True:
        with socket.create_server(("127.0.0.1", 0)) as server:
            if (port := server.getsockname()[1]) not in _ports_given:
                _ports_given.add(port)
                return port


def wait_for(condition, *processes):
    """The first true result of `condition`, while `processes` run. A server that is not up yet is a no."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError):
            if result := condition():
                return result
        for process in processes:
            assert process.poll() is None, process.output()
        time.sleep(0.2)
    pytest.fail("\n".join(["waited in vain", *(process.output() for process in processes)]))


class Process(subprocess.Popen):
    def __init__(self, command, folder, environment):
        self.log = Path(folder) / f"{secrets.token_hex(4)}.log"
        with self.log.open("wb") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            super().__init__(list(map(str, command)), cwd=ROOT, env=environment, **streams)

    def output(self):
        return self.log.read_text()

    def finish(self, status=0):
        assert self.wait(PATIENCE_SECONDS) == status, self.output()
        return self.output()

    def family(self):
        if self.poll() is not None:
            return []
        return [psutil.Process(self.pid), *psutil.Process(self.pid).children(recursive=True)]

    def kill_family(self):
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.wait()

    def listening_hosts(self):
        hosts = set()
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                hosts |= {one.laddr.ip for one in process.net_connections() if one.status == "LISTEN"}
        return {host.removeprefix("::ffff:") for host in hosts}


class LocalCluster:
    def __init__(self, **variables):
        self.home = Path(tempfile.mkdtemp(prefix="ray"))  # short, since it holds Unix sockets
        self.ray_dir, self.token, self.processes = self.home / "ray", secrets.token_hex(), []
        self.port, self.dashboard_port = free_port(), free_port()
        self.address, self.dashboard = f"127.0.0.1:{self.port}", f"http://127.0.0.1:{self.dashboard_port}"
        (self.home / LAUNCHER_CONFIG).write_text("{}")  # without it, Ray asks cloud metadata addresses
        (self.home / ".ray").mkdir()
        (self.home / ".ray" / "auth_token").write_text(self.token)
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith("RAY_")},
            **EMBEDDED_ENVIRONMENT,
            **WORKER_ENVIRONMENT,
            "HOME": str(self.home),
            "HF_HOME": HF_HOME,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT),
            "AUTOSCALER_METRIC_PORT": str(free_port()),
            "DASHBOARD_METRIC_PORT": str(free_port()),
            "RAY_health_check_period_ms": "500",
            "RAY_enable_worker_prestart": "0",
            "RAY_worker_niceness": "0",
            **variables,
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self.processes):
            process.kill_family()
        shutil.rmtree(self.home, ignore_errors=True)

    def start(self, *command, **variables):
        self.processes.append(Process(command, self.home, self.environment | variables))
        return self.processes[-1]

    def _start_node(self, *command, **variables):
        node = self.start(*command, PYTHONUNBUFFERED="1", **variables)
        wait_for(lambda: "Ray runtime started" in node.output(), node)
        return node

    def start_head(self, *options, **variables):
        settings = {
            "port": self.port,
            "dashboard-port": self.dashboard_port,
            "ray-client-server-port": free_port(),
            "dashboard-agent-listen-port": free_port(),
            "min-worker-port": 0,
            "max-worker-port": 0,
            "temp-dir": self.ray_dir,
            "object-store-memory": OBJECT_STORE_BYTES,
        }
        options = [*options, *(f"--{name}={value}" for name, value in settings.items())]
        self.head = self._start_node("ray", "start", "--head", "--block", *options, **variables)

    def start_autoscaling_head(self, worker, max_workers):
        """Ray's own autoscaler, over a provider that starts each node as processes of this machine."""
        config = {
            "cluster_name": "test",
            "max_workers": max_workers,
            "idle_timeout_minutes": 0.1,
            "provider": {
                "type": "external",
                "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
                "gcs_address": self.address,
                "head_node_id": HEAD_ID,
                "use_node_id_as_ip": True,
                "disable_node_updaters": True,
                "disable_launch_config_check": True,
                "launch_multiple": True,
            },
            "auth": {},
            "file_mounts": {},
            "cluster_synced_files": [],
            **{f"{kind}_commands": [] for kind in ("initialization", "setup", "head_setup", "worker_setup")},
            **{f"{role}_start_ray_commands": [] for role in ("head", "worker")},
            "head_node_type": "ray.head.default",
            "available_node_types": {
                "ray.head.default": {"resources": {"CPU": 2}, "node_config": {}, "max_workers": 0},
                "gpu": {
                    "resources": worker | {"object_store_memory": OBJECT_STORE_BYTES},
                    "node_config": {},
                    "min_workers": 0,
                    "max_workers": max_workers,
                },
            },
        }
        (self.home / LAUNCHER_CONFIG).write_text(yaml.safe_dump(config))
        self.start_head(
            "--num-cpus=2",
            f"--autoscaling-config={self.home / LAUNCHER_CONFIG}",
            RAY_FAKE_CLUSTER="1",
            RAY_enable_autoscaler_v2="1",
            RAY_CLOUD_INSTANCE_ID=HEAD_ID,
            RAY_OVERRIDE_NODE_ID_FOR_TESTING=HEAD_ID,
            AUTOSCALER_UPDATE_INTERVAL_S="1",
        )

    def add_node(self, *wrapper):
        return self._start_node(*wrapper, sys.executable, "-m", "tests.cluster.node", self.address)

    def lrmt(self, *words, gate=None):
        """The command line, as a driver of this cluster."""
        job = {"RAY_JOB_CONFIG_JSON_ENV_VAR": json.dumps({"runtime_env": gate.runtime_env})} if gate else {}
        return self.start(sys.executable, "-m", "lrmt", *words, RAY_ADDRESS=self.address, **job)

    def submit(self, *words):
        return self.start("ray", "job", "submit", f"--address={self.dashboard}", *words)

    def ask_dashboard(self, path):
        headers = {"Authorization": f"Bearer {self.token}"}
        reply = requests.get(self.dashboard + path, headers=headers, timeout=PATIENCE_SECONDS)
        reply.raise_for_status()
        return reply.json()
