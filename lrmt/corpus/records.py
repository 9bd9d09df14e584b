"""Formats whose rows name their own cells: JSON, JSON Lines and TMX."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any
from xml.etree import ElementTree

from lrmt.corpus.files import File
from lrmt.corpus.lines import line_blocks, text_blocks
from lrmt.corpus.table import Table, peek
from lrmt.errors import InputError

KEY_ROWS = 2000
"""The columns are the keys of this many first rows."""
MAX_COLUMNS = 2000
MAX_JSON_LENGTH = 1 << 29

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_FORMATTING_CODES = {"bpt", "ept", "it", "ph", "ut"}
# Numbers stay as written. A bare NaN is how pandas writes an empty cell.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)


def json_lines_tables(file: File) -> Iterator[Table]:
    is_array = next(text_blocks(file), "").lstrip().startswith("[")
    yield from json_tables(file) if is_array else [_table(file, _json_lines(file))]


def json_tables(file: File) -> Iterator[Table]:
    """An array of rows, bare or under one key; or JSON Lines under the name `.json`."""
    blocks, length = [], 0
    for block in text_blocks(file):
        blocks.append(block)
        if (length := length + len(block)) > MAX_JSON_LENGTH:
            raise InputError(f"{file} is too large for one JSON value (the limit is 512 MiB): use .jsonl")
    text = "".join(blocks).strip()
    del blocks
    try:
        value, end = _DECODER.raw_decode(text) if text else ([], 0)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {error}") from error
    if end < len(text):
        yield _table(file, _json_lines(file))
        return
    if isinstance(value, dict):
        lists = [item for item in value.values() if isinstance(item, list)]
        value = lists[0] if len(lists) == 1 else [value]
    rows = value if isinstance(value, list) else [value]
    yield _table(file, (_cells(row, file, number) for number, row in enumerate(rows, 1)))


def tmx_tables(file: File) -> Iterator[Table]:
    yield _table(file, _translation_units(file))


def _table(file: File, records: Iterable[dict[str, str]]) -> Table:
    first, records = peek(records, KEY_ROWS)
    keys = list(dict.fromkeys(chain.from_iterable(first)))
    if len(keys) > MAX_COLUMNS:
        raise InputError(f"{file} has more than {MAX_COLUMNS:,} columns")
    rows = ([record.get(key, "") for key in keys] for record in records)
    return Table(str(file), chain([keys], rows), is_keyed=True)


def _json_lines(file: File) -> Iterator[dict[str, str]]:
    for number, line in enumerate(chain.from_iterable(line_blocks(file)), 1):
        if not line.strip():
            continue
        try:
            value = _DECODER.decode(line.lstrip("\ufeff"))
        except (json.JSONDecodeError, RecursionError) as error:
            problem = getattr(error, "msg", "nested too deeply")
            raise InputError(f"{file}, line {number} is not valid JSON: {problem}") from error
        yield _cells(value, file, number)


def _cells(row: Any, file: File, number: int) -> dict[str, str]:
    if isinstance(row, str):
        return {"text": row}
    if not isinstance(row, dict):
        raise InputError(f'{file}, row {number}: expected an object such as {{"source": ..., "target": ...}}')
    cells = {key: value if isinstance(value, str) else "" for key, value in row.items()}
    if isinstance(nested := row.get("translation"), dict):
        del cells["translation"]
        for key, value in nested.items():
            if key in cells:  # the row's id beside Indonesian
                cells[f"row {key}"] = cells[key]
            cells[key] = value if isinstance(value, str) else ""
    return cells


def _translation_units(file: File) -> Iterator[dict[str, str]]:
    spellings: dict[str, str] = {}
    with file.open() as stream:
        try:
            parent = None
            for event, element in ElementTree.iterparse(stream, ("start", "end")):
                if event == "start" and _tag(element) == "body":
                    parent = element
                elif event == "end" and _tag(element) == "tu":
                    cells: dict[str, str] = {}
                    for variant in element.iterfind("{*}tuv"):
                        language = variant.get(_XML_LANG) or variant.get("lang") or ""
                        text = "".join(_text(segment) for segment in variant.iterfind("{*}seg"))
                        cells.setdefault(spellings.setdefault(language.lower(), language), text)
                    yield cells
                    (element if parent is None else parent).clear()
        except (ElementTree.ParseError, RecursionError, LookupError, ValueError) as error:
            raise InputError(f"{file} is not valid TMX: {error}") from error


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _text(element: ElementTree.Element) -> str:
    inner = (("" if _tag(part) in _FORMATTING_CODES else _text(part)) + (part.tail or "") for part in element)
    return (element.text or "") + "".join(inner)
