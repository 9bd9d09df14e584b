"""Translating many texts with a spec: the one Ray Data stage, and the same loop without Ray."""

import re
import warnings
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from lrmt.errors import InputError, RunError
from lrmt.languages import Language
from lrmt.ray_runtime import has_cluster, max_gpus, start_ray
from lrmt.runs.records import ROW_SCHEMA
from lrmt.storage import Folder
from lrmt.translators.spec import Spec, Translator

if TYPE_CHECKING:
    import ray.data

TRANSLATION_SCHEMA = pa.schema(list(ROW_SCHEMA)[ROW_SCHEMA.get_field_index("hypothesis") :])
"""The fields of a `Translation`."""
BATCH_SIZE = 128


class Stage:
    """Adds the fields of a `Translation` to rows that have a `text` and the code of a `target`."""

    def __init__(self, spec: Spec, folder: Folder, source: Language, targets: Sequence[Language]) -> None:
        self._spec, self._folder, self._source = spec, folder, source
        self._targets = {target.code: target for target in targets}
        self._translator: Translator | None = None

    def __call__(self, rows: pa.Table) -> pa.Table:
        if self._translator is None:  # not in __init__, where Ray would hide an InputError
            self._translator = self._spec.load(self._folder)
        texts, codes = rows["text"].to_pylist(), rows["target"].to_pylist()
        records: list[dict[str, Any]] = [{}] * len(texts)
        for code in dict.fromkeys(codes):
            places = [place for place, other in enumerate(codes) if other == code]
            done = self._translator.translate([texts[p] for p in places], self._source, self._targets[code])
            for place, translation in zip(places, done, strict=True):
                records[place] = vars(translation)
        added = pa.Table.from_pylist(records, TRANSLATION_SCHEMA)
        return pa.table([*rows.columns, *added.columns], [*rows.column_names, *added.column_names])


def translate_dataset(
    dataset: "ray.data.Dataset",
    spec: Spec,
    folder: Folder,
    source: Language,
    targets: Sequence[Language],
    replicas: int = 1,
    gpus_per_replica: int | None = None,
    batch_size: int = BATCH_SIZE,
) -> "ray.data.Dataset":
    """`Stage` on a pool of actors. Each loads the spec once, and by default has a GPU if Ray has any."""
    import ray.data

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # nothing replaces max_restarts
        return dataset.map_batches(
            Stage,
            fn_constructor_args=(spec, folder, source, targets),
            batch_size=batch_size,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(min_size=1, max_size=replicas, initial_size=replicas),
            max_restarts=0,  # Ray Data would restart a crashing actor for ever
            **_resources(replicas, gpus_per_replica),
        )


def translate_rows(
    rows: pa.Table,
    spec: Spec,
    folder: Folder,
    source: Language,
    targets: Sequence[Language],
    replicas: int | None = None,
    gpus_per_replica: int | None = None,
    batch_size: int = BATCH_SIZE,
) -> Iterator[pa.Table]:
    """Translated batches as they finish, in any order: from `replicas` Ray actors, or from this process."""
    # Each slice is copied, or Ray would send the whole table along with it.
    batches = [
        rows.take(list(range(start, min(start + batch_size, len(rows)))))
        for start in range(0, len(rows), batch_size)
    ]
    if not replicas or not batches:
        yield from map(Stage(spec, folder, source, targets), batches)
        return
    start_ray()
    import ray.data

    dataset = translate_dataset(
        ray.data.from_arrow(batches),
        *(spec, folder, source, targets, min(replicas, len(batches)), gpus_per_replica, batch_size),
    )
    try:
        yield from dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)
    except ray.exceptions.RayError as error:
        raise _cause(error) from error


def _resources(replicas: int, gpus_per_replica: int | None) -> dict[str, Any]:
    import ray

    available = max_gpus()
    gpus = min(available, 1) if gpus_per_replica is None else gpus_per_replica
    if gpus > available and not has_cluster():
        raise InputError(f"a replica needs {gpus} GPUs, and Ray has {available}")
    # One CPU stays free for the tasks that read and write, without which the pool would wait for ever.
    cpus = max(ray.cluster_resources().get("CPU", 0) - 1, 0) / replicas
    if cpus >= 1:
        cpus = int(cpus) if len(ray.nodes()) == 1 and not gpus else 1
    return {"num_cpus": int(cpus * 100) / 100, "num_gpus": gpus}


def _cause(error: BaseException) -> Exception:
    """What the translator raised. Ray Data passes it on only as the text of its traceback."""
    raised = re.findall(r"^(?:\w+\.)*(\w*Error): (.*)$", str(error), re.MULTILINE)
    kind, message = raised[-1] if raised else (type(error).__name__, str(error)[:400])
    return InputError(message) if kind == "InputError" else RunError(f"a replica failed: {kind}: {message}")
