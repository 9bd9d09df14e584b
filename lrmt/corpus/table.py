"""What every format is read into: rows of text, of which the first can be looked at."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import TypeVar

import pyarrow as pa

from lrmt.errors import InputError

HEAD_ROWS = 200
BATCH_ROWS = 8192
BATCH_CHARACTERS = 1 << 23

T = TypeVar("T")
Row = Sequence[str]


@dataclass(frozen=True)
class Layout:
    """Where a table keeps what was asked for."""

    indices: list[int | None]
    """The column of each field; None for the absent input of instruction data."""
    header: list[str]
    start: int
    """The first row of data."""
    width: int

    @property
    def present(self) -> list[int]:
        return [index for index in self.indices if index is not None]


class Table:
    """A table that can be read once."""

    def __init__(self, name: str, rows: Iterable[Row], is_keyed: bool = False) -> None:
        self.name = name
        self.is_keyed = is_keyed
        """Whether the format names its columns, so that the first row is surely the header."""
        self.head, self._rows = peek(rows, HEAD_ROWS)

    def columns(self, layout: Layout, left_out: Counter[str]) -> Iterator[list[pa.Array]]:
        """Batches of the chosen columns."""
        indices, header = layout.present, [] if self.is_keyed else layout.header
        for rows in _batches(islice(self._rows, layout.start, None)):
            if max(map(len, rows)) > layout.width:  # a separator inside a text has shifted its cells
                even = [row for row in rows if not "".join(row[layout.width :]).strip()]
                left_out += Counter({"with too many cells": len(rows) - len(even)})
                rows = even
            columns = [[row[i] if i < len(row) else "" for row in rows] for i in indices]
            if len(header) > max(1, indices[0]) and header[indices[0]] in columns[0]:  # files were joined
                kept = [n for n, row in enumerate(rows) if list(row) != header]
                left_out += Counter({"repeating the header": len(rows) - len(kept)})
                columns = [[column[n] for n in kept] for column in columns]
            yield [strings(column, self.name) for column in columns]


def peek(items: Iterable[T], count: int) -> tuple[list[T], Iterator[T]]:
    """The first few items, and all of them."""
    rest = iter(items)
    first = list(islice(rest, count))
    return first, chain(first, rest)


def strings(texts: Sequence[str], name: str) -> pa.Array:
    try:
        return pa.array(texts, pa.string())
    except UnicodeEncodeError as error:
        raise InputError(f"{name} holds half of a surrogate pair in {error.object[:60]!a}") from error


def _batches(rows: Iterator[Row]) -> Iterator[list[Row]]:
    batch: list[Row] = []
    size = 0
    while step := list(islice(rows, 64)):
        batch += step
        size += sum(map(len, chain.from_iterable(step)))
        if len(batch) >= BATCH_ROWS or size >= BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
