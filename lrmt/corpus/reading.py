"""From one file, or two aligned ones, to batches of the columns asked for."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice

import pyarrow as pa

from lrmt.corpus import aligned, formats, headers
from lrmt.corpus.columns import NoColumnError, Request, find_layout
from lrmt.corpus.files import File
from lrmt.corpus.lines import line_blocks
from lrmt.corpus.table import Layout, Table, strings
from lrmt.errors import InputError
from lrmt.languages import Language


def read_files(files: list[File], request: Request, left_out: Counter[str]) -> Iterator[list[pa.Array]]:
    for file in files:
        if file.is_pipe:  # a corpus is opened more than once
            raise InputError(f"{file} is a pipe; save its content to a file first")
    if len(files) == 2 and request.kind == "parallel":
        files = aligned.in_order(files, request.languages)
        sides = [partial(_side, *side) for side in zip(files, request.languages, strict=True)]
        return aligned.side_by_side(files, sides)
    file = files[0] if len(files) == 1 else aligned.pick(files, request)
    if header := file.options.get("header"):
        request = replace(request, has_header=header == "yes")
    if request.kind == "monolingual" and is_plain_text(file):
        if not (request.columns or request.has_header or _starts_with_header(file, request)):
            return plain_text(file)
        if not request.columns:  # one column, exported from a spreadsheet
            file = replace(file, options={**file.options, "separator": "none"})
    return _from_table(file, request, left_out)


def plain_text(file: File) -> Iterator[list[pa.Array]]:
    return ([strings(lines, str(file))] for lines in line_blocks(file))


def is_plain_text(file: File) -> bool:
    """A sentence a line, unless tabs show it to be a spreadsheet's export."""
    if file.suffix in formats.READERS or "separator" in file.options:
        return False
    first = _first_lines(file, 50)
    return sum("\t" in line.strip() for line in first) <= len(first) / 2


def _first_lines(file: File, count: int) -> list[str]:
    return list(islice(filter(str.strip, chain.from_iterable(line_blocks(file))), count))


def _starts_with_header(file: File, request: Request) -> bool:
    if request.has_header is False or file.suffix != ".txt":
        return False
    line = "".join(_first_lines(file, 1)).strip()
    is_language = len(line) > 2 and any(headers.names_language(line, x) for x in request.languages)
    return is_language or line.casefold() in ("text", "sentence")


def _side(file: File, language: Language) -> Iterator[list[str]]:
    if file.suffix not in formats.READERS:
        return line_blocks(file)
    cells = _from_table(file, Request("monolingual", (language,)), Counter())
    return (batch[0].to_pylist() for batch in cells)


def _from_table(file: File, request: Request, left_out: Counter[str]) -> Iterator[list[pa.Array]]:
    table, layout = _choose_table(file, request)
    titles = table.head[: max(0, layout.start - 1)]
    left_out += Counter({"above the header": sum(any(cell.strip() for cell in row) for row in titles)})
    for cells in table.columns(layout, left_out):
        if None in layout.indices:
            cells.insert(1, pa.repeat("", len(cells[0])))
        yield cells


def _choose_table(file: File, request: Request) -> tuple[Table, Layout]:
    found, errors = [], []
    for table in formats.tables(file):
        try:
            found.append((table, find_layout(table, request)))
        except NoColumnError as error:
            errors.append((len(table.head), error))
    if not found:
        raise max(errors, key=lambda error: error[0])[1]
    found = [(table, layout) for table, layout in found if layout.header] or found
    if len(found) > 1:
        names = " or ".join(table.name for table, _ in found[:3])
        raise InputError(f"{len(found)} sheets of {file} hold such columns; choose one, as in {names}")
    return found[0]
