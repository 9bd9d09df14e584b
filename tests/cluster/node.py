"""Joins a head as a node of one CPU. `ray start --address` would not run while Ray is kept to loopback."""

import signal
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams

if __name__ == "__main__":
    ports = {"min_worker_port": 0, "max_worker_port": 0, "dashboard_agent_listen_port": 0}
    node = Node(RayParams(gcs_address=sys.argv[1], num_cpus=1, object_store_memory=200 << 20, **ports))
    print("Ray runtime started", flush=True)
    signal.pause()
