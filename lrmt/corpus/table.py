"""What every format is read into: rows of text, of which the first can be looked at."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TypeVar

import pyarrow as pa

from lrmt.errors import InputError

HEAD_ROWS = 200
BATCH_ROWS = 8192
BATCH_CHARACTERS = 1 << 23

T = TypeVar("T")
Row = Sequence[str]


class Table:
    """A table that can be read once."""

    def __init__(self, name: str, rows: Iterable[Row], is_keyed: bool = False) -> None:
        self.name = name
        self.is_keyed = is_keyed
        """Whether the format names its columns, so that the first row is surely the header."""
        self.head, self._rows = peek(rows, HEAD_ROWS)

    def columns(self, indices: Sequence[int], start: int) -> Iterator[list[pa.Array]]:
        """Batches of the chosen columns, from row `start` on."""
        for rows in _batches(islice(self._rows, start, None)):
            yield [strings([row[i] if i < len(row) else "" for row in rows], self.name) for i in indices]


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
