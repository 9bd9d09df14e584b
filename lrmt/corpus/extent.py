"""Refuses an .xlsx with a far stray cell, before calamine allocates the whole rectangle up to that cell."""

import posixpath
import re
from collections.abc import Collection, Iterator
from typing import IO
from xml.etree import ElementTree
from zipfile import ZipFile, ZipInfo

from lrmt.errors import InputError

FREE_CELLS = 2_000_000
CELLS_PER_FILLED = 100
BLOCK_BYTES = 1 << 20

# Cells that only have a style take no memory. A sheet's own <dimension> counts them, and is optional.
_FILLED_CELL = re.compile(rb"""r=["']([A-Z]{1,3})(\d{1,9})["'][^<>/]{0,200}>\s{0,40}<[^/]""")
_OVERLAP_BYTES = 300


def refuse_stray_cells(archive: ZipFile, sheets: Collection[str], file_name: str) -> None:
    sizes = {}
    for name, part in _sheet_parts(archive):
        if name in sheets:
            with archive.open(part) as stream:
                sizes[name] = _measure(stream)
    spanned, filled = sum(size[0] for size in sizes.values()), sum(size[1] for size in sizes.values())
    if spanned > max(FREE_CELLS, CELLS_PER_FILLED * filled):
        name = max(sizes, key=lambda name: sizes[name][0] - sizes[name][1])
        raise InputError(
            f"{file_name}: sheet '{name}' reaches to {sizes[name][2]}, so the workbook spans {spanned:,} "
            "cells, nearly all empty. Delete what lies outside the table."
        )


def _sheet_parts(archive: ZipFile) -> Iterator[tuple[str, ZipInfo]]:
    parts = {part.filename.lower(): part for part in archive.infolist()}
    book, relations = parts.get("xl/workbook.xml"), parts.get("xl/_rels/workbook.xml.rels")
    if book is None or relations is None:  # an .ods
        return
    targets = {one.get("Id"): one.get("Target", "") for one in ElementTree.XML(archive.read(relations))}
    for sheet in ElementTree.XML(archive.read(book)).iterfind(".//{*}sheet"):
        relation = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        if part := parts.get(posixpath.join("/xl", targets.get(relation, "")).lower().lstrip("/")):
            yield sheet.get("name", ""), part


def _measure(sheet: IO[bytes]) -> tuple[int, int, str]:
    """The cells of the rectangle around the filled ones, how many are filled, and the farthest."""
    row_of_column: dict[bytes, bytes] = {}
    column_of_row: dict[int, bytes] = {}  # only each block's first and last row
    filled, tail = 0, b""
    while block := sheet.read(BLOCK_BYTES):
        if cells := _FILLED_CELL.findall(tail + block):
            filled += len(cells)
            row_of_column.update(cells)
            column_of_row |= {int(row): column for column, row in (cells[0], cells[-1])}
        tail = block[-_OVERLAP_BYTES:]
    if not filled:
        return 0, 0, ""
    left, right = min(row_of_column, key=_number), max(row_of_column, key=_number)
    top, bottom = min(column_of_row), max(column_of_row)
    farthest = [b"%s%d" % (column_of_row[bottom], bottom), right + row_of_column[right]]
    spanned = (bottom - top + 1) * (_number(right) - _number(left) + 1)
    return spanned, filled, b" and ".join(dict.fromkeys(farthest)).decode()


def _number(column: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(column)))
