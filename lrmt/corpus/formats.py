"""Opens a file by its format. Workbooks and Parquet are read here."""

import io
import json
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any
from xml.etree.ElementTree import ParseError

import pyarrow as pa

from lrmt.corpus.delimited import delimited_tables
from lrmt.corpus.extent import extent_of, extents_in, refuse_stray_cells
from lrmt.corpus.files import File
from lrmt.corpus.records import json_lines_tables, json_tables, tmx_tables
from lrmt.corpus.table import BATCH_ROWS, HEAD_ROWS, Layout, Table
from lrmt.errors import InputError, suggest

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
MAX_WORKBOOK_BYTES = 1 << 30
LANGUAGES_KEY = b"lrmt.languages.v1"
"""In a Parquet file's metadata: the language of each column that has one."""


def tables(file: File) -> list[Table]:
    """The file's one table, or each sheet that is not empty."""
    found = READERS.get(file.suffix, delimited_tables)(file)
    filled = [table for table in found if any(cell.strip() for row in table.head for cell in row)]
    if not filled:
        raise InputError(f"{file} is empty")
    return filled


def _sheets(file: File) -> Iterator[Table]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

    with file.open() as stream:
        content = io.BytesIO(stream.read(MAX_WORKBOOK_BYTES + 1))
    try:
        archive = zipfile.ZipFile(content) if zipfile.is_zipfile(content) else None
        parts = archive.infolist() if archive else []
        if max(content.getbuffer().nbytes, sum(part.file_size for part in parts)) > MAX_WORKBOOK_BYTES:
            raise InputError(f"{file} is too large for a workbook (the limit is 1 GiB unpacked): use CSV")
        wanted = file.options.get("sheet")
        extents = extents_in(archive, wanted) if archive else {}
        refuse_stray_cells(extents, str(file))
        content.seek(0)
        workbook = CalamineWorkbook.from_filelike(content)
        names = [sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        if wanted is not None and wanted not in names:
            raise InputError(f"{file} has no sheet '{wanted}'; {suggest(wanted, names)}")
        for name in names if wanted is None else [wanted]:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            if not archive and sheet.start:
                extents[name] = extent_of(sheet.iter_rows(), sheet.start[1])
                refuse_stray_cells(extents, str(file))
            rows = ([_cell_text(cell) for cell in row] for row in sheet.to_python())
            yield Table(f"{file}#sheet={name}" if len(names) > 1 else str(file), rows)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ParseError) as error:
        raise InputError(f"{file} is not a workbook that can be opened: {error}") from error


def _cell_text(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)


class _ParquetTable(Table):
    """Reads only the chosen columns, a row group at a time."""

    def __init__(self, file: File) -> None:
        self._file = file
        batch = next(self._batches(HEAD_ROWS), None)
        first = _flatten(batch) if batch else {}
        self._paths = list(first)
        stored = (batch.schema.metadata or {}).get(LANGUAGES_KEY, b"{}") if batch else b"{}"
        languages = json.loads(stored)
        header = [languages.get(path, path.removeprefix("translation.")) for path in first]
        header = [
            f"row {key}" if f"translation.{path}" in first else key
            for key, path in zip(header, first, strict=True)
        ]
        rows = zip(*(_as_text(cells).to_pylist() for cells in first.values()), strict=True)
        super().__init__(str(file), [header, *rows], is_keyed=True)

    def columns(self, layout: Layout, left_out: Counter[str]) -> Iterator[list[pa.Array]]:
        paths = [self._paths[index] for index in layout.present]
        for batch in self._batches(BATCH_ROWS, list(dict.fromkeys(paths))):
            flat = _flatten(batch)
            yield [_as_text(flat[path]) for path in paths]

    def _batches(self, size: int, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        import pyarrow.parquet as pq

        with self._file.open() as stream:
            try:
                parquet = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
                yield from parquet.iter_batches(size, columns=columns, use_threads=False)
            except pa.ArrowException as error:
                raise InputError(f"{self._file} is not a Parquet file that can be read: {error}") from error


def _flatten(batch: pa.RecordBatch) -> dict[str, pa.Array]:
    flat: dict[str, pa.Array] = {}
    for name, cells in zip(batch.schema.names, batch.columns, strict=True):
        if pa.types.is_struct(cells.type):
            flat |= {
                f"{name}.{key.name}": part for key, part in zip(cells.type, cells.flatten(), strict=True)
            }
        else:
            flat[name] = cells
    return flat


def _as_text(cells: pa.Array) -> pa.Array:
    try:
        return cells.cast(pa.string()).fill_null("")
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # lists and pictures hold no sentence
        return pa.repeat("", len(cells))


READERS: dict[str, Callable[[File], Iterator[Table]]] = {
    ".csv": delimited_tables,
    ".tsv": delimited_tables,
    ".json": json_tables,
    ".jsonl": json_lines_tables,
    ".ndjson": json_lines_tables,
    ".tmx": tmx_tables,
    ".parquet": lambda file: iter([_ParquetTable(file)]),
    **dict.fromkeys(WORKBOOKS, _sheets),
}
