"""What a Ray cluster has or can grow to, and where on it a replica goes."""

import subprocess
from contextlib import suppress
from dataclasses import replace
from typing import Any

from lrmt.engines.sharding import GIB
from lrmt.engines.vllm import has_vllm
from lrmt.errors import InputError
from lrmt.ray_runtime import NodeType, autoscaler_node_types, max_gpus, on_node, running_nodes, this_node_id
from lrmt.sweep.config import Cluster
from lrmt.translators.setup import Hardware, Setup, machine_memory_gib

# For node types of which none runs yet. Where a name has two sizes, the smaller.
GPU_GIB = {
    "H100": 79.6,
    "H200": 140.0,
    "B200": 178.0,
    "A100-80G": 80.0,
    "A100": 40.0,
    "A100-40G": 40.0,
    "L40S": 44.0,
    "A10G": 22.0,
    "L4": 22.0,
}
ONE_H100_NODE = Hardware("cuda", 8, 8, GPU_GIB["H100"], has_bfloat16=True, has_vllm=True)


def find_hardware(config: Cluster) -> Hardware:
    """The hardware of the Ray cluster that this process has joined, with the recipe's settings on top."""
    import torch

    running, possible = running_nodes(), autoscaler_node_types()
    with_gpus = [node for node in running + possible if node.amount("GPU")]
    # On a single machine, Ray also counts GPUs that its torch cannot use, such as Apple's.
    can_use_gpus = with_gpus and (len(running + possible) > 1 or torch.version.cuda)
    if config.device == "cpu" or (config.device == "auto" and not can_use_gpus):
        return _cpu_hardware(config, running, possible)
    if not with_gpus:
        raise InputError(
            "the recipe asks for GPUs; the Ray cluster has none, and no autoscaler config on its head lists "
            "any (see docs/cluster.md); cluster.device=cpu and --plan need none"
        )
    gpus, gpus_per_node = max_gpus(), max(node.amount("GPU") for node in with_gpus)
    gib, has_bfloat16 = (config.gpu_memory_gib, True) if config.gpu_memory_gib else _gpu_facts(with_gpus)
    cpus = min(4, *(node.amount("CPU") // node.amount("GPU") for node in with_gpus))
    if (config.cpus_per_replica or 0) > (most := max(node.amount("CPU") for node in with_gpus)):
        raise InputError(f"cluster.cpus_per_replica is more than the {most} CPUs of a node with GPUs")
    found = Hardware("cuda", gpus, gpus_per_node, gib, cpus, 1, has_bfloat16, has_vllm())
    if config.device == "rehearsal":
        found = replace(found, device="cpu", has_bfloat16=False)
    return with_settings(found, config.model_copy(update={"gpus": min(config.gpus or gpus, gpus)}))


def with_settings(hardware: Hardware, config: Cluster) -> Hardware:
    settings: dict[str, Any] = {
        "cpus_per_replica": config.cpus_per_replica,
        "cpu_replicas": config.replicas,
        "memory_gib": config.memory_gib,
    }
    if hardware.gpus:
        settings |= {
            "gpus": config.gpus,
            "gpus_per_node": config.gpus_per_node,
            "gpu_gib": config.gpu_memory_gib,
        }
    return replace(hardware, **{key: value for key, value in settings.items() if value})


def slots_of(hardware: Hardware) -> int:
    return hardware.gpus or hardware.cpu_replicas


def placement(setup: Setup, hardware: Hardware) -> tuple[list[dict[str, float]], str]:
    """A replica's bundles and strategy. vLLM's Ray executor wants one GPU a bundle."""
    if setup.model.is_remote:
        return [{"memory": 1 << 20}], "PACK"  # it waits on a server, and a bundle must ask for something
    if not setup.gpus:
        return [{"CPU": hardware.cpus_per_replica}], "STRICT_PACK"
    bundles: list[dict[str, float]] = [{"GPU": 1} for _ in range(setup.gpus)]
    bundles[0] |= {"CPU": hardware.cpus_per_replica} if hardware.cpus_per_replica else {}
    return bundles, "STRICT_PACK" if setup.gpus <= hardware.gpus_per_node else "PACK"


def has_room(setup: Setup, hardware: Hardware, nodes: list[NodeType]) -> bool:
    """Whether these nodes could hold a replica if nothing else ran on them."""
    bundles, strategy = placement(setup, hardware)
    if setup.model.is_remote:
        return True
    hosts = [node for node in nodes if all(node.amount(name) >= need for name, need in bundles[0].items())]
    if strategy == "STRICT_PACK":
        return any(node.amount("GPU") >= setup.gpus for node in hosts)
    return bool(hosts) and sum(node.amount("GPU") * node.count for node in nodes) >= setup.gpus


def _cpu_hardware(config: Cluster, running: list[NodeType], possible: list[NodeType]) -> Hardware:
    import torch

    from lrmt.engines.shared_prefix.kernels import has_fast_bfloat16

    sizes = [node.amount("CPU") for node in running + possible if node.amount("CPU")]
    if not sizes:
        raise InputError("the Ray cluster has no CPUs to run a model on, and can start none")
    total = max(sum(node.amount("CPU") * node.count for node in nodes) for nodes in (running, possible))
    cpus = config.cpus_per_replica or max(1, min(*sizes, total // (config.replicas or 1)))
    if cpus > max(sizes):
        raise InputError(f"cluster.cpus_per_replica is {cpus}, but the largest node has {max(sizes)} CPUs")
    places = max(
        sum(node.amount("CPU") // cpus * node.count for node in nodes) for nodes in (running, possible)
    )
    replicas = min(config.replicas or places, places)
    hosts = [node for node in running + possible if node.amount("CPU") >= cpus]
    neighbours = -(-replicas // sum(node.count for node in hosts))
    return Hardware(
        cpus_per_replica=cpus,
        cpu_replicas=replicas,
        has_bfloat16=has_fast_bfloat16(torch.device("cpu")),
        memory_gib=config.memory_gib or _most_memory_gib(hosts, neighbours),
    )


def _most_memory_gib(nodes: list[NodeType], replicas_a_node: int) -> float | None:
    """A replica's share of the largest node. Of other nodes, Ray knows what was free at their start."""
    sizes = [
        machine_memory_gib()
        if node.node_id and node.node_id == this_node_id()
        else (node.amount("memory") and node.amount("memory") + node.amount("object_store_memory")) / GIB
        for node in nodes
    ]
    return max(sizes) / replicas_a_node if all(sizes) else None


def _gpu_facts(nodes: list[NodeType]) -> tuple[float, bool]:
    """The memory of the smallest GPU, and whether all have bf16."""
    import ray

    names = [
        key.removeprefix("accelerator_type:") for node in nodes if not node.node_id for key in node.resources
    ]
    facts = [(GPU_GIB[name], True) for name in names if name in GPU_GIB]
    query = ray.remote(_query_gpus)
    for answer in [query.options(**on_node(node.node_id)).remote() for node in nodes if node.node_id]:
        with suppress(ray.exceptions.RayError):  # a node that has just died
            facts += ray.get(answer)
    if not facts:
        raise InputError("cannot tell how much memory the cluster's GPUs have; set cluster.gpu_memory_gib")
    return min(gib for gib, _ in facts), all(has_bfloat16 for _, has_bfloat16 in facts)


def _query_gpus() -> list[tuple[float, bool]]:
    command = ["nvidia-smi", "--query-gpu=memory.total,compute_cap", "--format=csv,noheader,nounits"]
    try:
        rows = [line.split(",") for line in subprocess.check_output(command, text=True).splitlines()]
        return [(float(mib) / 1024, float(capability) >= 8) for mib, capability in rows]
    except (OSError, ValueError, subprocess.CalledProcessError):
        return []
