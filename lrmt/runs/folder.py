"""Reading and writing a run folder; docs/runs.md describes the format."""

import json
import os
import platform
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import metadata
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lrmt.config import validate
from lrmt.errors import InputError
from lrmt.runs.lock import sole_writer
from lrmt.runs.records import ROW_SCHEMA, Cell
from lrmt.storage import Folder, check_lasting, fingerprint

FORMAT_VERSION = 1
MANIFEST, CELLS, SCORES, BEST, REPORT = "run.json", "cells.json", "scores.parquet", "best.json", "report.html"
TRANSLATIONS, FAILURES = "translations", "failures"


class Run:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder

    @classmethod
    def open(cls, location: str | os.PathLike[str]) -> "Run":
        run = cls(Folder.at(location))
        run.manifest()
        return run

    @classmethod
    @contextmanager
    def write(cls, location: str | os.PathLike[str], kind: str) -> Iterator["Run"]:
        """Become the only writer of a new folder, or of an earlier run of the same `kind`."""
        run = cls(Folder.at(location))
        check_lasting(run.folder.root)
        try:
            is_used = bool(run.folder.names())
        except OSError as error:
            raise InputError(f"cannot use {run.folder} as a run folder: {error}") from error
        if is_used and not run.folder.exists(MANIFEST):
            raise InputError(f"{run.folder} holds other files and is not a run folder; choose another --out")
        if is_used and (found := run.manifest()["kind"]) != kind:
            raise InputError(f"{run.folder} holds a {found} run, not a {kind} run; choose another --out")
        with sole_writer(run.folder):
            yield run

    def manifest(self) -> dict[str, Any]:
        if not self.folder.exists(MANIFEST):
            raise InputError(f"{self.folder} is not a run folder: it has no {MANIFEST}")
        manifest = self.folder.read_json(MANIFEST)
        version = manifest.get("format_version") if isinstance(manifest, dict) else None
        if version != FORMAT_VERSION:
            raise InputError(f"{self.folder} has format version {version}; this lrmt reads {FORMAT_VERSION}")
        return manifest

    def start(
        self,
        kind: str,
        config: Mapping[str, Any],
        data: Mapping[str, Any],
        notes: Sequence[str] = (),
        hardware: Mapping[str, Any] | None = None,
    ) -> None:
        """Write the manifest, before any other file. That of another config or data moves to history/."""
        config, notes = _without_passwords(config), _without_passwords(list(notes))
        earlier = self.manifest() if self.folder.exists(MANIFEST) else {}
        name = fingerprint(earlier.get("config"), earlier.get("data"))
        if earlier and name != fingerprint(config, data):
            for file in filter(self.folder.exists, (MANIFEST, CELLS, SCORES, BEST)):
                self.folder.write_bytes(f"history/{name}/{file}", self.folder.read_bytes(file))
        manifest = {
            "format_version": FORMAT_VERSION,
            "kind": kind,
            "config": config,
            "data": data,
            "notes": notes,
            "versions": _versions(),
            "hardware": {"platform": platform.platform(), "cpus": os.cpu_count(), **(hardware or {})},
        }
        self.folder.write_json(MANIFEST, earlier | manifest)

    def record(self, **entries: Any) -> None:
        """Add to the manifest what is known only once the work has begun."""
        self.folder.write_json(MANIFEST, self.manifest() | _without_passwords(entries))

    def add_notes(self, *notes: str) -> None:
        """Sentences that the report shows above its results."""
        self.record(notes=list(dict.fromkeys([*self.manifest()["notes"], *notes])))

    def set_cells(self, cells: Sequence[Cell], translators: Mapping[str, Mapping[str, Any]]) -> None:
        """Say which cells the run consists of, and the spec behind each `Cell.translator`."""
        listed = [cell.model_dump(exclude_defaults=True) for cell in cells]
        self.folder.write_json(CELLS, {"translators": translators, "cells": listed}, indent=None)

    def cells(self) -> list[Cell]:
        return [validate(Cell, cell, CELLS) for cell in self.folder.read_json(CELLS)["cells"]]

    def translators(self) -> dict[str, dict[str, Any]]:
        return self.folder.read_json(CELLS)["translators"]

    def commit(self, rows: pa.Table) -> list[str]:
        """Store rows of one cell. Those that may succeed later are kept apart, and count until they do."""
        may_pass, files = rows["is_retryable"], []
        for directory, part in (
            (TRANSLATIONS, rows.filter(pc.invert(may_pass))),
            (FAILURES, rows.filter(may_pass)),
        ):
            if part.num_rows:
                indices = part["index"].to_pylist()
                name = f"{part['cell'][0]}-{indices[0]:06}-{fingerprint(indices)[:6]}.parquet"
                files.append(f"{directory}/{name}")
                self.folder.write_table(files[-1], part)
        return files

    def parts(self) -> dict[str, list[str]]:
        """The row files of each cell id, final rows first."""
        parts = defaultdict(list)
        for directory in (TRANSLATIONS, FAILURES):
            for name in self.folder.names(directory):
                parts[name.partition("-")[0]].append(f"{directory}/{name}")
        return dict(parts)

    def rows(self, parts: Sequence[str]) -> pa.Table:
        """The rows in one cell's `parts`, one for each sentence, in order."""
        rows = pa.concat_tables([ROW_SCHEMA.empty_table(), *map(self.folder.read_table, parts)])
        return rows.take(np.unique(rows["index"].to_numpy(), return_index=True)[1])

    def done(self, parts: Sequence[str]) -> set[int]:
        """The sentences in one cell's `parts` that need no further try."""
        final = (self.folder.read_table(part, ["index"]) for part in parts if part.startswith(TRANSLATIONS))
        return {index for table in final for index in table["index"].to_pylist()}


def final_first(part: str) -> tuple[bool, str]:
    """The order in which `Run.parts` lists a cell's files."""
    return not part.startswith(TRANSLATIONS), part


def _without_passwords(value: Any) -> Any:
    """People exchange run folders, and a corpus may be given as s3://key:secret@bucket."""
    return json.loads(re.sub(r'://[^\s/@":]+:[^\s@"]+@', "://", json.dumps(value)))


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in ("lrmt", "ray", "torch", "transformers", "vllm", "sacrebleu"):
        if found := next(iter(metadata.distributions(name=package)), None):
            versions[package] = found.version
    return versions
