"""Rows parked on the local disk, and a function mapped over them here or on Ray Data."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

PART_BYTES = 4 << 20
_READERS = 2
_RAY_BUFFER_BYTES_PER_CPU = 8 * PART_BYTES


class Spool:
    """Tables of about PART_BYTES, in order, a file each."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._folder = folder
        self.paths: list[str] = []
        self.num_bytes = 0

    def append(self, table: pa.Table) -> None:
        self.paths.append(str(self._folder / f"{len(self.paths)}.arrow"))
        self.num_bytes += table.nbytes
        with pa.ipc.new_file(self.paths[-1], table.schema) as file:
            file.write_table(table)

    def extend(self, batches: Iterable[pa.RecordBatch]) -> None:
        waiting, size = [], 0
        for piece in (piece for batch in batches for piece in slices(batch, PART_BYTES // 4)):
            waiting.append(piece)
            size += piece.nbytes
            if size >= PART_BYTES:
                self.append(pa.Table.from_batches(waiting))
                waiting, size = [], 0
        if waiting:
            self.append(pa.Table.from_batches(waiting))

    def __iter__(self) -> Iterator[pa.Table]:
        return map(_read, self.paths)

    @property
    def is_worth_ray(self) -> bool:
        """Ray takes some ten seconds to start, which two cores win back only slowly."""
        from lrmt.ray_runtime import has_cluster

        has_many_cores = has_cluster() or (os.cpu_count() or 1) >= 4
        return self.num_bytes >= (128 << 20 if has_many_cores else 1 << 30)

    def map_on_ray(self, function: Callable[[pa.Table], pa.Table]) -> Iterator[pa.Table]:
        """`function` of each table, in order. This node reads the files, and any node computes."""
        from lrmt.ray_runtime import has_cluster, on_this_node, start_ray

        start_ray()
        import ray.data

        parts = ray.data.from_items(
            [{"path": path} for path in self.paths], override_num_blocks=len(self.paths)
        )
        options = parts.context.execution_options
        options.preserve_order = True
        cpus = int(ray.cluster_resources().get("CPU", 1))
        options.resource_limits = options.resource_limits.copy(
            object_store_memory=cpus * _RAY_BUFFER_BYTES_PER_CPU
        )
        whole: dict[str, Any] = {"batch_size": None, "batch_format": "pyarrow"}
        # With equal options Ray fuses the two steps, and the text is not copied between processes.
        here: dict[str, Any] = (
            on_this_node() | {"compute": ray.data.TaskPoolStrategy(size=_READERS)}
            if has_cluster() or len(ray.nodes()) > 1
            else {}
        )
        tables = parts.map_batches(_read_listed, **whole, **here)
        yield from tables.map_batches(function, **whole).iter_batches(**whole)


def slices(rows: pa.Table | pa.RecordBatch, num_bytes: int) -> Iterator[pa.Table | pa.RecordBatch]:
    """`rows` in pieces of about `num_bytes`."""
    step = max(1, rows.num_rows * num_bytes // max(rows.nbytes, 1))
    return (rows.slice(start, step) for start in range(0, rows.num_rows, step))


def _read(path: str) -> pa.Table:
    with pa.OSFile(path) as file:
        return pa.ipc.open_file(file).read_all()


def _read_listed(listing: pa.Table) -> pa.Table:
    return pa.concat_tables(map(_read, listing["path"].to_pylist()))
