"""How many workers a training gets, and what each of them has."""

from dataclasses import dataclass

from lrmt.errors import InputError
from lrmt.ray_runtime import NodeType, autoscaler_node_types, running_nodes
from lrmt.training.loop.settings import LoopSettings

TOKENS_A_GPU = 4096  # with fewer in a step, a further GPU mostly waits
CPUS_A_GPU = 4
MOST_THREADS = 16


@dataclass(frozen=True)
class Placement:
    workers: int
    cpus: int
    uses_gpus: bool


def place(settings: LoopSettings, step_tokens: float) -> Placement:
    """On the Ray cluster that this process has joined, as it is or as it can grow."""
    return place_on(settings, step_tokens, running_nodes(), autoscaler_node_types())


def place_on(
    settings: LoopSettings, step_tokens: float, running: list[NodeType], possible: list[NodeType]
) -> Placement:
    nodes = running + possible
    with_gpus = [node for node in nodes if node.amount("GPU")]
    uses_gpus = settings.device != "cpu" and bool(with_gpus) and (len(nodes) > 1 or _torch_has_cuda())
    if settings.device == "cuda" and not uses_gpus:
        raise InputError("device is cuda, but Ray has no GPU that torch can use")

    def places(cpus: int) -> int:
        def on(node: NodeType) -> int:
            by_cpus = node.amount("CPU") // cpus if cpus else node.amount("GPU")
            return min(by_cpus, node.amount("GPU")) if uses_gpus else by_cpus

        return max(sum(on(node) * node.count for node in choice) for choice in (running, possible))

    if uses_gpus:
        fair = min(CPUS_A_GPU, *(node.amount("CPU") // node.amount("GPU") for node in with_gpus))
        cpus = settings.cpus_per_worker or fair
        workers = settings.workers or max(1, min(places(cpus), int(step_tokens / TOKENS_A_GPU + 0.5)))
    else:
        workers = settings.workers or 1
        fitting = (cpus for cpus in range(MOST_THREADS, 0, -1) if places(cpus) >= workers)
        cpus = settings.cpus_per_worker or next(fitting, 1)
    if workers > places(cpus):
        each = f"{cpus} CPUs and a GPU" if uses_gpus else f"{cpus} CPUs"
        raise InputError(
            f"Ray has room for {places(cpus)} workers of {each}, not {workers}; "
            "lower workers or cpus_per_worker"
        )
    return Placement(workers, cpus, uses_gpus)


def _torch_has_cuda() -> bool:
    """On a single machine, Ray also counts GPUs that its torch cannot use, such as Apple's."""
    import torch

    return bool(torch.version.cuda)
