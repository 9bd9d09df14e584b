"""Choosing a corpus's examples, first-k or random-k, in one pass and in bounded memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from ahocorasick_rs import AhoCorasick

from lrmt.corpus.splits import overlap_key
from lrmt.retrieval.search import MIN_CONTAINED_LETTERS


class HeldOut:
    """Finds dev and test sentences in a row, as a whole cell or inside a paragraph."""

    def __init__(self, sentences: Iterable[str]) -> None:
        self._keys = set(map(overlap_key, sentences))
        self._long = AhoCorasick([key for key in self._keys if len(key) >= MIN_CONTAINED_LETTERS])

    def is_in(self, row: Mapping[str, str]) -> bool:
        keys = (overlap_key(cell) for cell in row.values() if cell)
        return any(key in self._keys or self._long.find_matches_as_indexes(key) for key in keys)


@dataclass
class Selection:
    """The first rows in some order that hold `max_characters`. More characters only add rows at the end."""

    max_characters: int
    seed: Sequence[int] | None = None
    """None keeps the corpus's order."""
    is_whole_corpus: bool = True
    _rows: pa.Table | None = None
    _ranks: np.ndarray = field(default_factory=lambda: np.empty(0))
    _num_seen: int = 0

    def __post_init__(self) -> None:
        self._random = None if self.seed is None else np.random.default_rng(list(self.seed))

    @property
    def wants_more(self) -> bool:
        return self._random is not None or self.is_whole_corpus

    def offer(self, batch: pa.RecordBatch) -> None:
        ranks = (
            self._random.random(len(batch))
            if self._random
            else self._num_seen + np.arange(len(batch), dtype=float)
        )
        self._num_seen += len(batch)
        may_enter = np.full(len(batch), True) if self.is_whole_corpus else ranks < self._ranks[-1]
        if not may_enter.any():
            return
        entrants = pa.Table.from_batches([batch.filter(may_enter)])
        rows = entrants if self._rows is None else pa.concat_tables([self._rows, entrants])
        ranks = np.concatenate([self._ranks, ranks[may_enter]])
        order = ranks.argsort()
        lengths = sum(pc.utf8_length(column).to_numpy() for column in rows.columns)
        num_kept = int(np.searchsorted(np.cumsum(np.asarray(lengths)[order]), self.max_characters)) + 1
        self.is_whole_corpus &= num_kept > len(order)
        self._rows, self._ranks = rows.take(order[:num_kept]), ranks[order[:num_kept]]

    def rows(self) -> list[dict[str, str]]:
        return [] if self._rows is None else self._rows.to_pylist()


def select(batches: Iterator[pa.RecordBatch], selections: Sequence[Selection]) -> None:
    """Fill the selections, reading no further than they need."""
    for batch in batches:
        for selection in selections:
            selection.offer(batch)
        if not any(selection.wants_more for selection in selections):
            return
