"""Finds a table's header, and the columns that hold the languages asked for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from lrmt.corpus import headers
from lrmt.corpus.table import Row, Table
from lrmt.errors import InputError
from lrmt.languages import Language

FIELDS = {
    "parallel": ("source", "target"),
    "monolingual": ("text",),
    "instruction": ("instruction", "input", "output"),
}
MAX_TITLE_ROWS = 12

_INSTRUCTION_HEADERS = (
    ("instruction", "instructions", "inputs", "prompt", "question"),
    ("input", "context"),
    ("output", "targets", "response", "completion", "answer"),
)
_ID = re.compile(r"(?=.*\d)[\w.,:/#+-]*")


class NoColumnError(InputError):
    """The table does not hold what was asked for, though another sheet may."""


@dataclass(frozen=True)
class Request:
    kind: str
    languages: tuple[Language, ...]
    columns: tuple[str, ...] | None = None
    has_header: bool | None = None


@dataclass(frozen=True)
class Layout:
    indices: list[int | None]
    """The column of each field; None for the absent input of instruction data."""
    header: Row
    start: int
    """The first row of data."""
    width: int


class _Heading:
    """One of a table's first rows, taken as its header."""

    def __init__(self, table: Table, row: int) -> None:
        self.name, self.row, self.below = table.name, row, table.head[row + 1 :]
        self.cells = [cell.strip().lstrip("\ufeff") for cell in table.head[row]]

    def values(self, index: int) -> list[str]:
        return [row[index].strip() for row in self.below if index < len(row) and row[index].strip()]

    def holds_ids(self, index: int) -> bool:
        values = self.values(index)
        return sum(bool(_ID.fullmatch(value)) for value in values) > 0.8 * len(values)

    @cached_property
    def text_columns(self) -> list[int]:
        return [i for i, cell in enumerate(self.cells) if not headers.is_bookkeeping(cell) and self.values(i)]

    def languages(self, index: int) -> list[Language]:
        return [] if self._is_row_id(index) else headers.languages_named(self.cells[index])

    def all_languages(self) -> list[Language]:
        named = (language for index in range(len(self.cells)) for language in self.languages(index)[:1])
        return list(dict.fromkeys(named))

    def of_language(self, language: Language) -> int | None:
        found = [i for i, cell in enumerate(self.cells) if headers.names_language(cell, language)]
        found = [i for i in found if not self._is_row_id(i)]
        # `id` is the row's id beside another Indonesian column.
        found = [i for i in found if not headers.is_bookkeeping(self.cells[i])] or found
        found = [i for i in found if self.languages(i)[:1] == [language]] or found
        return self._only(found, language.name)

    def of_role(self, role: set[str], what: str) -> int | None:
        found = [i for i, cell in enumerate(self.cells) if headers.has_role(cell, role)]
        return self._only(found, what)

    def named(self, names: Sequence[str]) -> int | None:
        for name in names:
            exact = [i for i, cell in enumerate(self.cells) if cell == name]
            if found := exact or [
                i for i, cell in enumerate(self.cells) if cell.casefold() == name.casefold()
            ]:
                return self._only(found, f"'{name}'")
        return None

    def _is_row_id(self, index: int) -> bool:
        cell = self.cells[index]
        return headers.is_bookkeeping(cell) and (
            self.holds_ids(index) or (not self.values(index) and bool(self.below))
        )

    def _only(self, found: list[int], what: str) -> int | None:
        found = [i for i in found if self.values(i)] or found[:1]
        if len(found) > 1:
            choices = " and ".join(f"'{self.cells[i]}' (column {i + 1})" for i in found[:4])
            raise InputError(f"{self.name}: {choices} could each be {what}; choose with --columns")
        return found[0] if found else None


def headings(table: Table) -> list[_Heading]:
    """The rows that can be the header: the first, and those below a title."""
    filled = [i for i, row in enumerate(table.head) if any(cell.strip() for cell in row)]
    sizes = [sum(bool(cell.strip()) for cell in table.head[i]) for i in filled]
    found, num_full = [], 0
    for row, size in zip(filled[: 1 if table.is_keyed else MAX_TITLE_ROWS], sizes, strict=False):
        found.append(_Heading(table, row))
        num_full += size == max(sizes)
        if num_full > 3:  # that many full rows are data
            break
    return found


def find_layout(table: Table, request: Request) -> Layout:
    numbers = _column_numbers(table, request)
    if numbers is None and (request.has_header is not False or table.is_keyed):
        candidates = headings(table)
        widest = max(len([cell for cell in heading.cells if cell]) for heading in candidates)
        # A title may name a language too, so a row of one cell is tried last.
        for heading in sorted(candidates, key=lambda heading: sum(map(bool, heading.cells)) < min(2, widest)):
            if indices := _match(heading, request):
                return Layout(indices, heading.cells, heading.row + 1, len(heading.cells))
    return _by_position(table, request, numbers)


def _match(heading: _Heading, request: Request) -> list[int | None] | None:
    if request.columns:
        found = [heading.named([name]) for name in request.columns]
        return None if None in found else _with_input(found, request)
    if request.kind == "instruction":
        instruction, given, output = (heading.named(names) for names in _INSTRUCTION_HEADERS)
        if instruction is None:
            instruction, given = given, None
        return None if instruction is None or output is None else [instruction, given, output]
    found = [heading.of_language(language) for language in request.languages]
    if request.kind == "monolingual":
        index = found[0] if found and found[0] is not None else _monolingual_column(heading, request)
        return None if index is None else [index]
    if found == [None, None] or request.languages[0] == request.languages[1]:
        source = heading.of_role(headers.SOURCE, "the source")
        target = heading.of_role(headers.TARGET, "the target")
        plain = [i for i in heading.text_columns if set(headers.parts(heading.cells[i])) <= headers.TEXT]
        found = [plain[0] if source is None and len(plain) == 1 else source, target]
    elif None in found:
        missing = found.index(None)
        found[missing] = _remaining_column(heading, found[1 - missing], request.languages[missing])
    return None if None in found or found[0] == found[1] else found


def _monolingual_column(heading: _Heading, request: Request) -> int | None:
    plain = [
        i for i, cell in enumerate(heading.cells) if cell and set(headers.parts(cell) or "?") <= headers.TEXT
    ]
    if plain:
        return heading._only(plain, "the text")
    if request.languages:
        return _remaining_column(heading, None, request.languages[0]) if heading.row == 0 else None
    named = [i for i in range(len(heading.cells)) if heading.languages(i)]
    return (
        named[0] if len(named) == 1 and heading.row == 0 and set(heading.text_columns) <= set(named) else None
    )


def _remaining_column(heading: _Heading, taken: int | None, language: Language) -> int | None:
    """The column left for a language that no header names: `tgt_text`, or `day` for Beaye."""
    others = [i for i in heading.text_columns if i != taken and not heading.holds_ids(i)]
    generic = [i for i in others if headers.is_generic(heading.cells[i])]
    if len(generic) == 1:
        return generic[0] if taken is not None or len(others) == 1 else None
    if len(others) != 1 or (taken is None and len(heading.cells) == 1):
        return None
    named = heading.languages(others[0])
    if not named:
        return others[0] if taken is not None and (language.is_family or not language.is_listed) else None
    family, member = (language, named[0]) if language.is_family else (named[0], language)
    return others[0] if family.is_family and (not member.is_listed or family.name in member.name) else None


def _column_numbers(table: Table, request: Request) -> list[int | None] | None:
    names = request.columns or ()
    if not names or not all(name.isdecimal() for name in names) or set(names) <= set(table.head[0]):
        return None
    width = max(map(len, table.head))
    if not all(1 <= int(name) <= width for name in names):
        raise NoColumnError(f"{table.name} has columns 1 to {width}, not {','.join(names)}")
    return _with_input([int(name) - 1 for name in names], request)


def _with_input(indices: list[int | None], request: Request) -> list[int | None]:
    return [indices[0], None, indices[1]] if request.kind == "instruction" and len(indices) == 2 else indices


def _by_position(table: Table, request: Request, numbers: list[int | None] | None) -> Layout:
    """A table with no header, or with columns chosen by number."""
    candidates = headings(table)
    first = next((heading for heading in candidates if sum(map(bool, heading.cells)) > 1), candidates[0])
    is_header = table.is_keyed or (_is_header(first) if request.has_header is None else request.has_header)
    shown = ", ".join(f"'{cell[:30]}'" for cell in first.cells[:15])
    if is_header is None:
        raise NoColumnError(
            f"{table.name}: cannot tell whether the first row ({shown}) is a header; "
            f"if so, name its columns with --columns, and if not, write {table.name}#header=no"
        )
    width = max(map(len, table.head))
    rows = table.head[first.row + 1 :] if is_header else table.head
    if numbers is None and not request.columns and request.kind != "instruction":
        texts = [
            i
            for i in range(width)
            if any(i < len(r) and r[i].strip() and not _ID.fullmatch(r[i].strip()) for r in rows)
        ]
        wanted = len(FIELDS[request.kind])
        is_told = request.has_header and not any(first.languages(i) for i in texts if i < len(first.cells))
        if not is_header or is_told:
            numbers = list(range(width)) if width == wanted else [*texts] if len(texts) == wanted else None
    if numbers is not None:
        return Layout(numbers, first.cells if is_header else [], first.row + 1 if is_header else 0, width)
    if not is_header and width == 1 and request.kind == "parallel":
        raise NoColumnError(f"{table.name} has one column; pairs need a table, or two files as a.ind,a.jav")
    raise NoColumnError(
        f"{table.name} has no {_lacking(first, request)}; "
        + (
            f"its columns are {shown}. Choose with --columns"
            if is_header
            else f"its first row is {shown}. Add a header, or give the columns' numbers with --columns"
        )
    )


def _lacking(heading: _Heading, request: Request) -> str:
    if request.columns:
        absent = [name for name in request.columns if heading.named([name]) is None] or request.columns
        return "column " + " or ".join(f"'{name}'" for name in absent)
    if request.kind == "instruction":
        return "columns instruction and output"
    lost = [language for language in request.languages if heading.of_language(language) is None]
    names = " or ".join(f"{language.name} ({language.code})" for language in lost or request.languages)
    return f"column for {names}" if names else "single column of text"


def _is_header(heading: _Heading) -> bool | None:
    """For a row that does not name the columns asked for. None where it could be either."""
    filled = [i for i, cell in enumerate(heading.cells) if cell]
    cells = [heading.cells[i] for i in filled]
    known = [
        headers.is_generic(cell)
        or bool(heading.languages(i))
        or (headers.is_bookkeeping(cell) and cell[0].isalpha())
        for i, cell in zip(filled, cells, strict=True)
    ]
    if not all(map(_is_label, cells)):
        return all(known)
    above_ids = any(heading.holds_ids(i) and not _ID.fullmatch(heading.cells[i]) for i in filled)
    rows = [row for row in heading.below if any(cell.strip() for cell in row)]
    is_word_list = any(all(_is_label(cell.strip()) for cell in row if cell.strip()) for row in rows)
    if all(known) or above_ids or (any(known) and not is_word_list):
        return True
    if any(k and len(cell) > 3 for k, cell in zip(known, cells, strict=True)):
        return None
    is_odd = len(rows) >= 5 or all(cell.islower() or re.search(r"[_\d]", cell) for cell in cells)
    return None if rows and is_odd and not is_word_list else False


def _is_label(cell: str) -> bool:
    return re.fullmatch(r"[\w()#-]{1,30}(?: [\w()#-]{1,30})?", cell) is not None
