"""Files on a local disk or any pyarrow filesystem."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import platformdirs
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from lrmt.errors import InputError


def cache_dir() -> Path:
    """Where downloads and helper environments are kept."""
    return Path(os.environ.get("LRMT_CACHE") or platformdirs.user_cache_dir("lrmt"))


def fingerprint(*parts: Any) -> str:
    """A short stable hash of JSON-serialisable values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def locate(location: str | os.PathLike[str]) -> tuple[fs.FileSystem, str]:
    """The filesystem and the absolute path of a local path or a URI."""
    text = os.fspath(location)
    if "://" not in text:
        return fs.LocalFileSystem(), Path(text).expanduser().resolve().as_posix()
    try:
        return fs.FileSystem.from_uri(text)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"cannot open {text.split('?')[0]}: {error}") from error


def check_lasting(path: str) -> None:
    """Refuses to write into the copy of `--working-dir` that a Ray job runs in."""
    if "/runtime_resources/working_dir_files/" in path:
        raise InputError(
            "a relative path leads into this job's copy of --working-dir, which Ray deletes; "
            "give --out an absolute path or a bucket (s3://...)"
        )


@dataclass(frozen=True)
class Folder:
    """A folder whose files appear whole or not at all, and whose names cannot lead outside it."""

    filesystem: fs.FileSystem
    root: str

    @classmethod
    def at(cls, location: str | os.PathLike[str]) -> "Folder":
        filesystem, root = locate(location)
        return cls(filesystem, root.rstrip("/"))

    def __str__(self) -> str:
        return self.root if self.is_local else f"{self.filesystem.type_name}://{self.root}"

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    def path(self, name: str) -> str:
        """The full path of `name`. Folders come from other people, so links are checked too."""
        relative = PurePosixPath(name)
        path = f"{self.root}/{relative}" if relative.parts else self.root
        escapes = relative.is_absolute() or ".." in relative.parts
        if escapes or (self.is_local and not Path(path).resolve().is_relative_to(self.root)):
            raise InputError(f"'{name}' leads outside {self}")
        return path

    def exists(self, name: str) -> bool:
        return self.filesystem.get_file_info(self.path(name)).type != fs.FileType.NotFound

    def names(self, directory: str = "") -> list[str]:
        """The entries of a directory, hidden ones aside; none if it is absent."""
        selector = fs.FileSelector(self.path(directory), allow_not_found=True)
        names = (info.base_name for info in self.filesystem.get_file_info(selector))
        return sorted(name for name in names if not name.startswith("."))

    def read_bytes(self, name: str) -> bytes:
        try:
            with self.filesystem.open_input_file(self.path(name)) as file:
                return file.read()
        except FileNotFoundError as error:
            raise InputError(f"{self} has no file {name}") from error

    def write_bytes(self, name: str, data: bytes) -> None:
        with self._whole(name) as path, self.filesystem.open_output_stream(path, compression=None) as file:
            file.write(data)

    @contextmanager
    def _whole(self, name: str) -> Iterator[str]:
        """A path to write to, which becomes `name` only once it is complete."""
        if not self.is_local:  # an object store does that by itself
            yield self.path(name)
            return
        check_lasting(self.root)
        path = Path(self.path(name))
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            yield str(draft)
            with draft.open("ab") as file:
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    def subfolder(self, name: str) -> "Folder":
        path = self.path(name)
        return Folder(self.filesystem, Path(path).resolve().as_posix() if self.is_local else path)

    def copy_file(self, origin: "Folder", name: str, new_name: str) -> None:
        """Take a file unless it is here already, streaming it: it may hold a model's weights."""
        if not self.exists(new_name):
            with self._whole(new_name) as path:
                filesystems = {
                    "source_filesystem": origin.filesystem,
                    "destination_filesystem": self.filesystem,
                }
                fs.copy_files(origin.path(name), path, **filesystems, chunk_size=1 << 24)

    def copy_tree(self, origin: "Folder", name: str) -> None:
        """Take a file, or a directory with all that it holds, under the same name."""
        if origin.filesystem.get_file_info(origin.path(name)).type != fs.FileType.Directory:
            self.copy_file(origin, name, name)
            return
        for entry in origin.names(name):
            self.copy_tree(origin, f"{name}/{entry}")

    def local_copy(self, directory: str) -> str:
        """A path on this machine with the files of `directory`, whose content must never change."""
        source = self.subfolder(directory)
        if self.is_local:
            return source.root
        copy = Folder.at(cache_dir() / "copies" / fingerprint(str(source)))
        copy.copy_tree(source, ".")
        return copy.root

    def delete(self, name: str) -> None:
        self.filesystem.delete_file(self.path(name))

    def read_json(self, name: str) -> Any:
        try:
            return json.loads(self.read_bytes(name))
        except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"{self}/{name} is not valid JSON: {error}") from error

    def write_json(self, name: str, value: Any, indent: int | None = 2) -> None:
        self.write_bytes(name, (json.dumps(value, ensure_ascii=False, indent=indent) + "\n").encode())

    def read_table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        try:
            return pq.ParquetFile(pa.BufferReader(self.read_bytes(name))).read(columns, use_threads=False)
        except pa.ArrowInvalid as error:
            raise InputError(f"{self}/{name} is damaged: {error}") from error

    def write_table(self, name: str, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink, compression="zstd")
        self.write_bytes(name, sink.getvalue().to_pybytes())
