"""A table's first rows, each tried as its header."""

import re
from collections.abc import Sequence
from functools import cached_property

from lrmt.corpus import headers
from lrmt.corpus.table import Table
from lrmt.errors import InputError
from lrmt.languages import Language

MAX_TITLE_ROWS = 12
ID = re.compile(r"(?=.*\d)[\w.,:/#+-]*")


class Heading:
    """One of a table's first rows, taken as its header."""

    def __init__(self, table: Table, row: int) -> None:
        self.name, self.row, self.below = table.name, row, table.head[row + 1 :]
        self.cells = [cell.strip().lstrip("\ufeff") for cell in table.head[row]]

    def values(self, index: int) -> list[str]:
        return [row[index].strip() for row in self.below if index < len(row) and row[index].strip()]

    def holds_ids(self, index: int) -> bool:
        values = self.values(index)
        return sum(bool(ID.fullmatch(value)) for value in values) > 0.8 * len(values)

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
        return self.only(found, language.name)

    def of_role(self, role: set[str], what: str) -> int | None:
        found = [i for i, cell in enumerate(self.cells) if headers.has_role(cell, role)]
        return self.only(found, what)

    def named(self, names: Sequence[str]) -> int | None:
        for name in names:
            exact = [i for i, cell in enumerate(self.cells) if cell == name]
            if found := exact or [
                i for i, cell in enumerate(self.cells) if cell.casefold() == name.casefold()
            ]:
                return self.only(found, f"'{name}'")
        return None

    def _is_row_id(self, index: int) -> bool:
        cell = self.cells[index]
        return headers.is_bookkeeping(cell) and (
            self.holds_ids(index) or (not self.values(index) and bool(self.below))
        )

    def only(self, found: list[int], what: str) -> int | None:
        found = [i for i in found if self.values(i)] or found[:1]
        if len(found) > 1:
            choices = " and ".join(f"'{self.cells[i]}' (column {i + 1})" for i in found[:4])
            raise InputError(f"{self.name}: {choices} could each be {what}; choose with --columns")
        return found[0] if found else None


def headings(table: Table) -> list[Heading]:
    """The rows that can be the header: the first, and those below a title."""
    filled = [i for i, row in enumerate(table.head) if any(cell.strip() for cell in row)]
    sizes = [sum(bool(cell.strip()) for cell in table.head[i]) for i in filled]
    found, num_full = [], 0
    for row, size in zip(filled[: 1 if table.is_keyed else MAX_TITLE_ROWS], sizes, strict=False):
        found.append(Heading(table, row))
        num_full += size == max(sizes)
        if num_full > 3:  # that many full rows are data
            break
    return found


def looks_like_header(heading: Heading) -> bool | None:
    """For a row that does not name the columns asked for. None where it could be either."""
    filled = [i for i, cell in enumerate(heading.cells) if cell]
    cells = [heading.cells[i] for i in filled]
    known = [
        headers.is_generic(cell)
        or bool(heading.languages(i))
        or (headers.is_bookkeeping(cell) and cell[0].isalpha())
        for i, cell in zip(filled, cells, strict=True)
    ]
    if not all(map(headers.is_label, cells)):
        return all(known)
    above_ids = any(heading.holds_ids(i) and not ID.fullmatch(heading.cells[i]) for i in filled)
    rows = [row for row in heading.below if any(cell.strip() for cell in row)]
    is_word_list = any(all(headers.is_label(cell.strip()) for cell in row if cell.strip()) for row in rows)
    if all(known) or above_ids or (any(known) and not is_word_list):
        return True
    if any(k and len(cell) > 3 for k, cell in zip(known, cells, strict=True)):
        return None
    is_odd = len(rows) >= 5 or all(cell.islower() or re.search(r"[_\d]", cell) for cell in cells)
    return None if rows and is_odd and not is_word_list else False
