"""One function for each format that lrmt writes."""

import csv
import io
import json
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from html import escape
from importlib.metadata import version
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from lrmt.corpus.delimited import guard_formulas
from lrmt.corpus.files import File
from lrmt.corpus.formats import LANGUAGES_KEY
from lrmt.errors import InputError
from lrmt.languages import Language

log = logging.getLogger(__name__)

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_to_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


@dataclass(frozen=True)
class Job:
    name: str
    batches: Iterator[pa.RecordBatch]
    schema: pa.Schema
    languages: dict[str, Language]
    """By column, where they are known."""

    @property
    def codes(self) -> dict[str, str]:
        """Pairs under their languages' codes read back right in either direction."""
        codes = {name: language.code for name, language in self.languages.items()}
        return codes if len(set(codes.values()) - set(self.schema.names)) == 2 else {}

    @property
    def header(self) -> list[str]:
        return [self.codes.get(name, name) for name in self.schema.names]


def for_suffix(file: File) -> Callable[[Job, IO[bytes]], None]:
    if file.suffix == ".txt":
        return WRITERS[".tsv"]
    if file.suffix not in WRITERS:
        raise InputError(f"{file}: end the name in {', '.join(WRITERS)}, or give two files as a.ind,a.jav")
    return WRITERS[file.suffix]


def write_lines(job: Job, streams: Sequence[IO[bytes]], fields: Sequence[str]) -> None:
    num_joined = 0
    for batch in job.batches:
        for stream, name in zip(streams, fields, strict=True):
            texts = _texts(batch[name]).to_pylist()
            block = "\n".join([*texts, ""])
            if block.count("\n") > len(texts) or "\r" in block:
                lines = [" ".join(filter(None, re.split(r"[\r\n]", text))) for text in texts]
                num_joined += sum(line != text for line, text in zip(lines, texts, strict=True))
                block = "\n".join([*lines, ""])
            stream.write(block.encode())
    if num_joined:
        log.info("%s: line breaks became spaces in %d texts", job.name, num_joined)


def _write_delimited(job: Job, stream: IO[bytes], separator: str) -> None:
    line_end = "\r\n" if separator == "," else "\n"

    def write(rows: Any) -> None:
        text = io.StringIO()
        csv.writer(text, delimiter=separator, lineterminator=line_end).writerows(rows)
        stream.write(text.getvalue().encode())

    write([job.header])
    for batch in job.batches:
        write(zip(*(guard_formulas(_texts(cells)).to_pylist() for cells in batch.columns), strict=True))


def _write_json_lines(job: Job, stream: IO[bytes]) -> None:
    for batch in job.batches:
        stream.write("".join(line + "\n" for line in _json_rows(job, batch)).encode())


def _write_json(job: Job, stream: IO[bytes]) -> None:
    lead = "\n"
    stream.write(b"[")
    for batch in job.batches:
        if batch.num_rows:
            stream.write((lead + ",\n".join(_json_rows(job, batch))).encode())
            lead = ",\n"
    stream.write(b"\n]\n")


def _json_rows(job: Job, batch: pa.RecordBatch) -> Iterator[str]:
    direction = {f"{name}_lang": code for name, code in job.codes.items()}
    for row in batch.to_pylist():
        line = _to_json(row | direction)
        # Escaped, these cannot split the row in a reader that takes them for line ends.
        yield line.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029").replace("\x85", "\\u0085")


def _write_parquet(job: Job, stream: IO[bytes]) -> None:
    import pyarrow.parquet as pq

    schema = job.schema.with_metadata({LANGUAGES_KEY: json.dumps(job.codes)})
    with pq.ParquetWriter(stream, schema, compression="zstd") as writer:
        for batch in job.batches:
            writer.write_batch(batch)


def write_cell(sheet: Any, row: int, column: int, text: str, style: Any) -> int:
    """Text as text, in an xlsxwriter sheet. Gives 0, or the library's code for what did not fit."""
    if text.startswith("<r>"):  # the library would take it for markup of its own
        return sheet.write_rich_string(row, column, text[0], text[1], text[2:], style)
    return sheet.write_string(row, column, text, style) if text else 0


def _write_workbook(job: Job, stream: IO[bytes]) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook(stream, {"constant_memory": True, "use_zip64": True}) as workbook:
        sheet = workbook.add_worksheet()
        as_text = workbook.add_format({"num_format": "@"})  # so it stays text when someone edits it
        sheet.set_column(0, len(job.header) - 1, 60, as_text)
        sheet.freeze_panes(1, 0)
        for number, row in enumerate(_text_rows(job, job.header)):
            for column, cell in enumerate(row):
                if write_cell(sheet, number, column, cell, as_text):
                    raise InputError(
                        f"{job.name}, row {number + 1}: a sheet holds 1,048,576 rows, and a cell 32,767 "
                        "characters; write .csv or .parquet"
                    )


def _write_tmx(job: Job, stream: IO[bytes]) -> None:
    if not job.languages:
        raise InputError(f"{job.name}: TMX holds pairs or text, and needs their languages")
    tags = {name: escape(_bcp47(language)) for name, language in job.languages.items()}
    stream.write(
        f'<?xml version="1.0" encoding="UTF-8"?>\n<tmx version="1.4">\n<header creationtool="lrmt" '
        f'creationtoolversion="{version("lrmt")}" segtype="sentence" o-tmf="lrmt" adminlang="en" '
        f'srclang="{next(iter(tags.values()))}" datatype="plaintext"/>\n<body>\n'.encode()
    )
    num_replaced = 0
    for row in _text_rows(job):
        cells = {
            name: escape(cell, False).replace("\r", "&#13;")
            for name, cell in zip(job.schema.names, row, strict=True)
        }
        notes = [
            f'<prop type="x-{escape(name)}">{cell}</prop>' for name, cell in cells.items() if name not in tags
        ]
        texts = [f'<tuv xml:lang="{tag}"><seg>{cells[name]}</seg></tuv>' for name, tag in tags.items()]
        unit, count = _NOT_IN_XML.subn(" ", "".join(["<tu>", *notes, *texts, "</tu>\n"]))
        num_replaced += count
        stream.write(unit.encode())
    stream.write(b"</body>\n</tmx>\n")
    if num_replaced:
        log.info("%s: %d control characters, which XML cannot hold, became spaces", job.name, num_replaced)


def _bcp47(language: Language) -> str:
    return language.short_code + language.code.removeprefix(language.base).replace("_", "-")


def _text_rows(job: Job, *first: Sequence[str]) -> Iterator[Sequence[str]]:
    yield from first
    for batch in job.batches:
        yield from zip(*(_texts(cells).to_pylist() for cells in batch.columns), strict=True)


def _texts(cells: pa.Array) -> pa.Array:
    if pa.types.is_nested(cells.type):
        return pa.array([_to_json(cell) for cell in cells.to_pylist()], pa.string())
    cells = cells.cast(pa.string())
    return pc.fill_null(cells, "") if cells.null_count else cells


WRITERS: dict[str, Callable[[Job, IO[bytes]], None]] = {
    ".csv": partial(_write_delimited, separator=","),
    ".tsv": partial(_write_delimited, separator="\t"),
    ".jsonl": _write_json_lines,
    ".json": _write_json,
    ".parquet": _write_parquet,
    ".xlsx": _write_workbook,
    ".tmx": _write_tmx,
}
