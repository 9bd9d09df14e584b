"""Ray Data encodes the steps to come, a stretch at a time, while the workers learn from those before.

One endless dataset would not do: Ray Data runs ahead until the object store is full, and its
executor would take its share of a small machine all the time.
"""

import math
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import numpy as np
import pyarrow as pa
import ray

from lrmt.training.loop.job import Job
from lrmt.training.loop.peers import Peers

STRETCH_TOKENS = 1 << 22  # for each worker, up to MOST_STRETCHES
MOST_STRETCHES = 8
TASKS_A_GPU = 4
CPU_WORKERS_A_TASK = 8


def feed(job: Job, peers: Peers, start: int) -> Iterator[pa.Table]:
    """The examples of each step from `start` on. Every worker gets them all, and takes its share."""
    order = job.order
    window_tokens = order.step_tokens * order.window_steps
    end = math.ceil(job.steps / order.window_steps) if job.steps else 2**62

    def stretch(first: int, tokens: int) -> range:
        return range(first, min(end, first + math.ceil(tokens / window_tokens)))

    windows = stretch(start // order.window_steps, job.head_start_tokens)
    tables: Iterator[pa.Table] = map(partial(order.window, job.learner, ray.get(job.rows)), windows)
    tasks = TASKS_A_GPU * peers.count if job.uses_gpus else math.ceil(peers.count / CPU_WORKERS_A_TASK)
    background = ThreadPoolExecutor(1)
    while True:
        following = stretch(windows.stop, STRETCH_TOKENS * min(peers.count, MOST_STRETCHES))
        coming: Future[pa.Table] | None = None
        # A CPU is slow to use up a stretch, and training may end before it needs the next.
        due = 0 if job.uses_gpus else (windows.start + windows.stop) * order.window_steps // 2
        for step, examples in (pair for table in tables for pair in steps_of(table)):
            if peers.is_first and following and not coming and step >= due:
                coming = background.submit(_encode, job, following, tasks)
            if step >= start:
                yield examples
        windows, tables = following, iter([peers.from_first(coming.result() if coming else None)])


def steps_of(table: pa.Table) -> Iterator[tuple[int, pa.Table]]:
    steps, firsts, counts = np.unique(table["step"].to_numpy(), return_index=True, return_counts=True)
    for step, first, count in zip(steps.tolist(), firsts.tolist(), counts.tolist(), strict=True):
        yield step, table.slice(first, count)


def _encode(job: Job, windows: range, tasks: int) -> pa.Table:
    import ray.data

    def make(block: pa.Table) -> pa.Table:
        rows = ray.get(job.rows)
        return pa.concat_tables(job.order.window(job.learner, rows, at) for at in block["window"].to_pylist())

    blocks = ray.data.from_items(
        [{"window": at} for at in windows], override_num_blocks=min(tasks, len(windows))
    )
    blocks.context.execution_options.preserve_order = True
    blocks.context.enable_progress_bars = False
    # The workers may hold every CPU of the cluster, so these tasks ask for none.
    encoded = blocks.map_batches(
        make, batch_size=None, batch_format="pyarrow", num_cpus=0, max_retries=job.settings.retries
    )
    return pa.concat_tables(ray.get(encoded.materialize().to_arrow_refs()))
