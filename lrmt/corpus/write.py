"""Writes a corpus in the format that its name says. A file appears whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa
from pyarrow import fs

from lrmt.corpus import aligned, writers
from lrmt.corpus.files import COMPRESSIONS, File, Location, files_of
from lrmt.corpus.formats import WORKBOOKS
from lrmt.corpus.table import BATCH_ROWS, peek
from lrmt.errors import InputError
from lrmt.languages import Languages, resolve_languages
from lrmt.storage import check_lasting, locate


def write_corpus(
    destination: Location,
    rows: pa.Table | pa.RecordBatch | Iterable[pa.RecordBatch | pa.Table],
    languages: Languages = None,
    overwrite: bool = False,
) -> int:
    """Writes batches such as `stream` gives, and returns the number of rows.

    `languages` are those of `source` and `target`, or of `text`. Other columns go along, except into
    plain text. Pairs go to a table, or to two files named as `a.ind,a.jav`.
    """
    resolved = resolve_languages(languages)
    files = check_destination(destination, overwrite)
    first, batches = peek(_batches(rows), 1)
    if not first:
        names = ["source", "target"] if len(resolved) == 2 or len(files) == 2 else ["text"]
        schema = getattr(rows, "schema", None) or pa.schema([(name, pa.string()) for name in names])
        first, batches = peek([pa.RecordBatch.from_pylist([], schema)], 1)
    schema = first[0].schema
    fields = ["source", "target"] if {"source", "target"} <= set(schema.names) else ["text"]
    of_column = dict(zip(fields, resolved, strict=True)) if len(resolved) == len(fields) else {}
    of_column = {name: language for name, language in of_column.items() if name in schema.names}
    if len(files) == 2 and len(fields) != 2:
        raise InputError(f"only pairs go to two files; give one name, not {files[0]},{files[1]}")
    if len(files) == 2 and of_column:
        files = aligned.in_order(files, resolved)
    count = 0

    def counted() -> Iterator[pa.RecordBatch]:
        nonlocal count
        for batch in batches:
            count += batch.num_rows
            yield batch

    with _drafts(files) as streams:
        job = writers.Job(",".join(map(str, files)), counted(), schema, of_column)
        if len(files) == 2 or (
            files[0].suffix not in writers.WRITERS and "text" in schema.names and len(fields) == 1
        ):
            writers.write_lines(job, streams, fields)
        else:
            writers.for_suffix(files[0])(job, streams[0])
        check_destination(destination, overwrite)  # the rows may have taken hours
    return count


def check_destination(destination: Location, overwrite: bool = False) -> list[File]:
    """The one or two files to write. Call it before long work, to learn early that they exist."""
    whole = File(str(destination))
    names = [whole.location] if whole.suffix in writers.WRITERS else whole.location.split(",")
    files = [File(name.strip()) for name in names] if len(names) == 2 else [whole]
    if len({locate(file.location)[1] for file in files if not file.is_web}) < len(files):
        raise InputError(f"cannot write to {whole}: give a path or a storage URI, or two different ones")
    for file in files:
        filesystem, path = locate(file.location)
        check_lasting(path)
        try:
            kind = filesystem.get_file_info(path).type
        except OSError as error:
            raise InputError(f"cannot write {file}: {error}") from error
        if kind in (fs.FileType.Directory, fs.FileType.Unknown):
            raise InputError(f"{file} is a folder or a device; give the name of a file")
        if kind != fs.FileType.NotFound and not overwrite:
            raise InputError(f"{file} exists; choose another name, or pass --overwrite")
    return files


def spare_workbooks(destination: Location, *corpora: Location) -> None:
    """Refuses to write over a workbook that is being read, of which only two columns would be left."""
    out = locate(File(str(destination)).location)[1]
    for file in (file for corpus in corpora for file in files_of(corpus)):
        if file.suffix in WORKBOOKS and not file.is_web and locate(file.location)[1] == out:
            raise InputError(
                f"{file} would lose its other columns, its other sheets and its unfinished rows; "
                "give --out another name"
            )


def _batches(
    rows: pa.Table | pa.RecordBatch | Iterable[pa.RecordBatch | pa.Table],
) -> Iterator[pa.RecordBatch]:
    for part in [rows] if isinstance(rows, pa.Table | pa.RecordBatch) else rows:
        yield from part.to_batches(BATCH_ROWS) if isinstance(part, pa.Table) else [part]


@contextmanager
def _drafts(files: list[File]) -> Iterator[list[IO[bytes]]]:
    """Streams whose content takes the files' places once all of it is written."""
    places = [locate(file.location) for file in files]
    try:
        with ExitStack() as folders:
            drafts = []
            for filesystem, path in places:
                beside = Path(path).parent if isinstance(filesystem, fs.LocalFileSystem) else None
                if beside:
                    beside.mkdir(parents=True, exist_ok=True)
                folder = folders.enter_context(tempfile.TemporaryDirectory(prefix=".lrmt-", dir=beside))
                drafts.append(Path(folder, Path(path).name))
            with ExitStack() as opened:
                yield [
                    opened.enter_context(_open(draft, file))
                    for draft, file in zip(drafts, files, strict=True)
                ]
            for draft, (filesystem, path) in zip(drafts, places, strict=True):
                if not isinstance(filesystem, fs.LocalFileSystem):  # an object store shows only whole uploads
                    with draft.open("rb") as content, filesystem.open_output_stream(path, None) as upload:
                        shutil.copyfileobj(content, upload)
                    continue
                if Path(path).exists():
                    shutil.copymode(path, draft)
                draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {files[0]}: {error.strerror or error}") from error


def _open(draft: Path, file: File) -> IO[bytes]:
    if not file.compression:
        return draft.open("wb")
    level = {"compresslevel": 6} if file.compression == ".gz" else {}  # the default, 9, is thrice as slow
    return COMPRESSIONS[file.compression].open(draft, "wb", **level)
