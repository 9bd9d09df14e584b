"""Running a study's trials side by side, each once those that it needs are done."""

import logging
import queue
import threading
from collections.abc import Callable, Sequence

from lrmt.ray_runtime import NodeType, autoscaler_node_types, running_nodes, start_ray
from lrmt.training.loop.placement import MOST_THREADS
from lrmt.training.loop.settings import LoopSettings
from lrmt.training.neural import wanted_gpus
from lrmt.training.studies.trial import Trial

log = logging.getLogger(__name__)

CPUS_A_TRIAL = 4
"""A smaller machine trains one model at a time, so that each has it whole within its time limit."""


def share_cluster(pending: Sequence[Trial], asked: int | None) -> int:
    """How many trials run at once. Those that do not say how much they want get an equal share."""
    neural = [trial for trial in pending if isinstance(trial.recipe, LoopSettings)]
    if len(neural) < 2:
        return 1
    start_ray()
    nodes = running_nodes(), autoscaler_node_types()
    most = min(asked or len(neural), sum(not set(trial.needs) & set(neural) for trial in neural))
    counts: list[int] = []
    for trial in neural:
        assert isinstance(trial.recipe, LoopSettings)
        count, share = share_of(trial.recipe, most, asked is not None, *nodes)
        trial.recipe = trial.recipe.model_copy(update=share)
        counts.append(count)
    return min(counts)


def share_of(
    settings: LoopSettings, most: int, is_asked: bool, *choices: list[NodeType]
) -> tuple[int, dict[str, int]]:
    """How many such trainings fit on the larger of the clusters, and the settings that give each its part."""

    def places(resource: str, each: int) -> int:
        return max(sum(node.amount(resource) // each * node.count for node in nodes) for nodes in choices)

    workers = settings.workers or 1
    if gpus := 0 if settings.device == "cpu" else places("GPU", 1):
        count = max(1, min(most, gpus // workers))
        return count, {"workers": min(wanted_gpus(settings), gpus // count)} if count > 1 else {}
    least = settings.cpus_per_worker or (1 if is_asked else CPUS_A_TRIAL)
    if (count := min(most, places("CPU", least) // workers)) <= 1:
        return 1, {}
    fitting = (cpus for cpus in range(MOST_THREADS, 0, -1) if places("CPU", cpus) >= count * workers)
    return count, {"cpus_per_worker": settings.cpus_per_worker or next(fitting)}


def run_trials(
    trials: Sequence[Trial], work: Callable[[Trial], None], at_once: int
) -> dict[Trial, Exception]:
    """The errors of those that failed. The others go on, unless they need a failed one."""
    ended: queue.SimpleQueue[tuple[Trial, Exception | None]] = queue.SimpleQueue()

    def attempt(trial: Trial) -> None:
        try:
            work(trial)
            ended.put((trial, None))
        except Exception as error:
            ended.put((trial, error))

    errors: dict[Trial, Exception] = {}
    waiting, done, running = list(trials), set[Trial](), 0
    while True:
        for trial in [one for one in waiting if done.issuperset(one.needs)][: at_once - running]:
            waiting.remove(trial)
            running += 1
            if at_once == 1:
                attempt(trial)
            else:  # a daemon, or Ctrl-C would wait for it
                threading.Thread(target=attempt, args=(trial,), daemon=True).start()
        if not running:
            return errors
        trial, error = ended.get()
        running -= 1
        if error:
            log.warning(f"{trial} failed: {error}")
            errors[trial] = error
        else:
            done.add(trial)
