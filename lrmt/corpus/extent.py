"""Refuses a workbook with a far stray cell, before calamine allocates the whole rectangle up to that cell."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import IO, NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile, ZipInfo

from lrmt.errors import InputError

FREE_CELLS = 2_000_000
CELLS_PER_FILLED = 100
BLOCK_BYTES = 1 << 20

# Cells that only have a style take no memory. A sheet's own <dimension> counts them, and is optional.
_FILLED_CELL = re.compile(rb"""r=["']([A-Z]{1,3})(\d{1,9})["'][^<>/]{0,200}>\s{0,40}<[^/]""")
_OVERLAP_BYTES = 300
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"

Cell = tuple[int, int]
"""Its row and its column, from 1."""


class Extent(NamedTuple):
    spanned: int = 0
    """The cells of the rectangle around the filled ones."""
    filled: int = 0
    farthest: str = ""

    @classmethod
    def around(cls, outermost: Collection[Cell], filled: int) -> "Extent":
        from xlsxwriter.utility import xl_rowcol_to_cell

        if not outermost:
            return cls()
        rows, columns = zip(*outermost, strict=True)
        ends = dict.fromkeys([max(outermost), max(outermost, key=lambda cell: cell[::-1])])
        names = " and ".join(xl_rowcol_to_cell(row - 1, column - 1) for row, column in ends)
        return cls((max(rows) - min(rows) + 1) * (max(columns) - min(columns) + 1), filled, names)


def refuse_stray_cells(sheets: Mapping[str, Extent], file_name: str) -> None:
    spanned, filled = sum(one.spanned for one in sheets.values()), sum(one.filled for one in sheets.values())
    if spanned > max(FREE_CELLS, CELLS_PER_FILLED * filled):
        name = max(sheets, key=lambda name: sheets[name].spanned - sheets[name].filled)
        raise InputError(
            f"{file_name}: sheet '{name}' reaches to {sheets[name].farthest}, so the workbook spans "
            f"{spanned:,} cells, nearly all empty. Delete what lies outside the table."
        )


def extents_in(archive: ZipFile, wanted: str | None) -> dict[str, Extent]:
    """Of the sheets that calamine will lay out: the `wanted` one or all of an .xlsx, and all of an .ods."""
    if "content.xml" in archive.namelist():
        with archive.open("content.xml") as content:
            return dict(_ods_extents(content))
    extents = {}
    for name, part in _sheet_parts(archive):
        if wanted in (None, name):
            with archive.open(part) as sheet:
                extents[name] = _xlsx_extent(sheet)
    return extents


def extent_of(rows: Iterable[Sequence[object]], left: int) -> Extent:
    """For an .xls, which is too small a grid to exhaust memory. The rows lack `left` empty columns."""
    outermost, filled = [], 0
    for number, row in enumerate(rows, 1):
        if count := len(row) - row.count(""):
            columns = [column for column, cell in enumerate(row, left + 1) if cell != ""]
            outermost += [(number, columns[0]), (number, columns[-1])]
            filled += count
    return Extent.around(outermost, filled)


def _ods_extents(content: IO[bytes]) -> Iterator[tuple[str, Extent]]:
    """A value that is repeated down a whole column counts as one filled cell."""
    outermost: list[Cell] = []
    row = filled = 0
    for _, element in ElementTree.iterparse(content):
        if element.tag == f"{_TABLE}table-row":
            columns, column = [], 0
            for cell in element:
                first, column = column + 1, column + _repeats(cell, "columns")
                columns += [first, column] if _VALUE_TYPE in cell.attrib else []
            first, row = row + 1, row + _repeats(element, "rows")
            outermost += [(first, columns[0]), (row, columns[-1])] if columns else []
            filled += len(columns) // 2
            element.clear()
        elif element.tag == f"{_TABLE}table":
            yield element.get(f"{_TABLE}name", ""), Extent.around(outermost, filled)
            outermost, row, filled = [], 0, 0


def _repeats(element: ElementTree.Element, what: str) -> int:
    count = element.get(f"{_TABLE}number-{what}-repeated", "")
    return max(1, int(count[:12])) if count.isdecimal() else 1


def _sheet_parts(archive: ZipFile) -> Iterator[tuple[str, ZipInfo]]:
    parts = {part.filename.lower(): part for part in archive.infolist()}
    book, relations = parts.get("xl/workbook.xml"), parts.get("xl/_rels/workbook.xml.rels")
    if book is None or relations is None:
        return
    targets = {one.get("Id"): one.get("Target", "") for one in ElementTree.XML(archive.read(relations))}
    for sheet in ElementTree.XML(archive.read(book)).iterfind(".//{*}sheet"):
        relation = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        if part := parts.get(posixpath.join("/xl", targets.get(relation, "")).lower().lstrip("/")):
            yield sheet.get("name", ""), part


def _xlsx_extent(sheet: IO[bytes]) -> Extent:
    outermost: list[tuple[bytes, bytes]] = []
    filled, tail = 0, b""
    while block := sheet.read(BLOCK_BYTES):
        if cells := _FILLED_CELL.findall(tail + block):
            filled += len(cells)
            outermost += [cells[0], cells[-1], *dict(cells).items()]
        tail = block[-_OVERLAP_BYTES:]
    return Extent.around({(max(1, int(row)), _number(column)) for column, row in outermost}, filled)


def _number(column: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(column)))
