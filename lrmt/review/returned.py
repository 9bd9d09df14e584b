"""Finds the rows in a workbook that has come back, however it was rearranged."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from unicodedata import normalize

from lrmt.corpus import formats
from lrmt.corpus.files import File
from lrmt.corpus.table import Layout, Table
from lrmt.errors import InputError
from lrmt.review.limits import MAX_CHUNK, MAX_COLUMNS, tidy
from lrmt.review.workbook import COLUMNS

MAX_FILLED_ROWS = 10 * MAX_CHUNK
_NEEDED = ("id", "source", "translation")


@dataclass
class Returned:
    rows: list[dict[str, str]] = field(default_factory=list)
    """The cells of each row, by the names in `COLUMNS`."""
    ignored: list[str] = field(default_factory=list)
    """The columns that were added and hold something."""


def read_returned(file: File) -> Returned:
    returned, is_found = Returned(), False
    for table in formats.tables(file):
        for number, row in enumerate(table.head):
            if all(name in map(_name, row) for name in _NEEDED):
                _read_table(table, number, returned)
                is_found = True
                break
    if not is_found:
        raise InputError(
            f"{file} has no header with ID, Source and Translation. Is it the file that went out?"
        )
    return returned


def _name(cell: str) -> str:
    return normalize("NFKC", cell.lstrip("\ufeff")).casefold().partition("(")[0].strip()


def _read_table(table: Table, header_row: int, returned: Returned) -> None:
    width = max(map(len, table.head))
    if width > MAX_COLUMNS:
        raise InputError(f"{table.name} has {width:,} columns, and the limit is {MAX_COLUMNS}")

    def padded(row: Sequence[str]) -> list[str]:
        return [*map(tidy, row), *[""] * (width - len(row))]

    header = padded(table.head[header_row])
    left_out: Counter[str] = Counter()
    # A sort that takes the header along leaves rows above it. Those of one cell are titles.
    above = (padded(row) for row in table.head[:header_row])
    rows = [row for row in above if sum(map(bool, row)) > 1]
    for columns in table.columns(Layout([*range(width)], [], header_row + 1, width), left_out):
        cells = map(padded, zip(*(column.to_pylist() for column in columns), strict=True))
        rows += (row for row in cells if any(row) and row != header)
        if len(rows) > MAX_FILLED_ROWS:
            raise InputError(f"{table.name} has more than {MAX_FILLED_ROWS:,} rows")
    if left_out.total():
        raise InputError(f"{table.name} has rows with more cells than its header; save it as .xlsx")
    places: dict[str, int] = {}
    for name in COLUMNS["evaluate"]:
        named = [index for index, cell in enumerate(header) if _name(cell) == name]
        filled = [index for index in named if any(row[index] for row in rows)]
        if len(filled) > 1 or (len(named) > 1 and filled and name == "translation"):
            choices = " and ".join(f"'{header[index]}'" for index in named)
            raise InputError(f"{table.name}: {choices} could each be the {name}. Rename the added column.")
        if named:
            places[name] = (filled or named)[0]
    found = ({name: row[index] for name, index in places.items()} for row in rows)
    returned.rows += (cells for cells in found if any(cells.values()))
    added = (index for index in range(width) if index not in places.values())
    returned.ignored += [header[i] or f"column {i + 1}" for i in added if any(row[i] for row in rows)]
