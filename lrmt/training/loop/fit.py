"""Training a network, or resuming it, from the driver."""

import hashlib
import logging
import threading
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from lrmt.errors import InputError
from lrmt.neural.batching import Order, Sampler, row_table
from lrmt.neural.examples import Row
from lrmt.neural.learner import Learner
from lrmt.ray_runtime import WITNESS, check_shared, start_ray
from lrmt.storage import Folder, fingerprint
from lrmt.training.loop.job import Job
from lrmt.training.loop.placement import place
from lrmt.training.loop.progress import progress_bar
from lrmt.training.loop.settings import OPERATIONAL, LoopSettings
from lrmt.training.loop.state import CHECKPOINTS, FITTED, PROGRESS, RAY_FILES, STATE, Fitted, State, read

log = logging.getLogger(__name__)

PROBE_ROWS = 200
_starting = threading.Lock()  # trials call from several threads


def fit_network(
    learner: Learner,
    rows: Sequence[Row],
    dev: Sequence[Row],
    settings: LoopSettings,
    folder: Folder,
    name: str,
    seed: int,
) -> Fitted:
    """Train under `folder/name`, or go on from its last checkpoint. The model ends up in `name/hf`."""
    job, table = plan(learner, rows, dev, settings, folder.subfolder(name), seed)
    if not job.folder.exists(FITTED):
        _run(job, table, dev)
    _tidy(job.folder)
    fitted = read(job.folder, FITTED, Fitted)
    assert fitted
    return fitted


def plan(
    learner: Learner,
    rows: Sequence[Row],
    dev: Sequence[Row],
    settings: LoopSettings,
    folder: Folder,
    seed: int,
) -> tuple[Job, pa.Table]:
    """The job, without its place on a cluster, and its rows. Refuses a folder that another job has begun."""
    if not rows:
        raise InputError("there is nothing to train on")
    if not dev and not settings.has_limit:
        raise InputError("without a dev set, training would never end; set steps, epochs or minutes")
    identity = _identity(learner, rows, dev, settings, seed)
    if earlier := read(folder, FITTED, Fitted) or read(folder, STATE, State):
        for key in earlier.identity:  # a setting that is newer than the folder did not exist to be changed
            if earlier.identity[key] != identity.get(key):
                raise InputError(f"{folder} was trained with other settings ({key}); choose another --out")
        if isinstance(earlier, State):
            log.info(f"Resuming {folder} from step {earlier.steps}")
    table, sizes = row_table(rows)
    sampler = Sampler(sizes, settings.temperature, seed)
    order = Order.plan(
        learner, table, sampler, settings.batch_tokens, settings.batch_sentences, settings.sorted_tokens
    )
    steps = settings.steps or (
        max(order.steps_in(settings.epochs), settings.min_steps) if settings.epochs else None
    )
    return Job(learner, order, settings, steps, seed, folder, identity), table


def _run(job: Job, table: pa.Table, dev: Sequence[Row]) -> None:
    with _starting:
        start_ray()
        import ray

        from lrmt.training.loop.launch import launch

    mark, where = check_shared(job.folder), place(job.settings, job.order.step_tokens)
    job = replace(
        job,
        rows=ray.put(table),
        dev=ray.put(list(dev)),
        mark=mark,
        uses_gpus=where.uses_gpus,
        cpus=where.cpus,
    )
    with progress_bar(job):
        launch(job, where.workers)


def _identity(
    learner: Learner, rows: Sequence[Row], dev: Sequence[Row], settings: LoopSettings, seed: int
) -> dict[str, str]:
    values = settings.model_dump(mode="json", include=set(LoopSettings.model_fields) - OPERATIONAL)
    probe = learner.encode(rows[:: max(1, len(rows) // PROBE_ROWS)], None)
    return {key: str(value) for key, value in values.items()} | {
        "seed": str(seed),
        "train data": _digest(rows),
        "dev data": _digest(dev),
        "vocabulary": fingerprint([(one.source.tolist(), one.target.tolist()) for one in probe]),
    }


def _digest(rows: Sequence[Row]) -> str:
    digest = hashlib.sha256()
    for row in rows:
        digest.update(
            ascii((row.source_language, row.target_language, row.kind, row.source, row.target)).encode()
        )
    return digest.hexdigest()[:20]


def _tidy(folder: Folder) -> None:
    """Once the model is written, nothing will resume."""
    for name in (STATE, PROGRESS, WITNESS):
        if folder.exists(name):
            folder.delete(name)
    for name in (CHECKPOINTS, RAY_FILES):
        if folder.exists(name):
            folder.filesystem.delete_dir(folder.path(name))
