"""Clipped n-gram matches between many sentences and their references, a whole test set at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, repeat

import numpy as np


@dataclass(frozen=True)
class Sentences:
    """Sentences as one array of symbols (characters or words) and the length of each."""

    symbols: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of_characters(cls, texts: Sequence[str]) -> "Sentences":
        """Without whitespace, as chrF reads them."""
        packed = ["".join(text.split()) for text in texts]
        symbols = np.frombuffer("".join(packed).encode("utf-32-le", "surrogatepass"), "<u4")
        return cls(symbols.astype(np.int64), np.fromiter(map(len, packed), np.int64))

    @classmethod
    def of_words(cls, sentences: Sequence[Sequence[str]], vocabulary: dict[str, int]) -> "Sentences":
        """Words outside the vocabulary share an id that matches nothing."""
        ids = map(vocabulary.get, chain.from_iterable(sentences), repeat(len(vocabulary)))
        return cls(np.fromiter(ids, np.int64), np.fromiter(map(len, sentences), np.int64))

    def totals(self, orders: int) -> np.ndarray:
        """How many n-grams each sentence has: (sentences, orders)."""
        return np.maximum(self.lengths[:, None] - np.arange(orders), 0)

    def starts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each symbol: its position, its sentence, and the position at which that sentence ends."""
        sentence = np.repeat(np.arange(len(self.lengths)), self.lengths)
        return np.arange(len(sentence)), sentence, np.cumsum(self.lengths)[sentence]


class NgramIndex:
    """The n-grams of each reference, as a trie with one sorted array of edges for each order.

    An edge is (parent node, symbol) packed in an integer, and each reference has a root of its own.
    """

    def __init__(self, references: Sentences, orders: int) -> None:
        self.totals = references.totals(orders)
        self._levels = []
        positions, nodes, ends = references.starts()
        owners = np.arange(len(references.lengths), dtype=np.int32)
        for offset in range(orders):
            fits = positions + offset < ends[positions]
            positions = positions[fits]
            keys = nodes[fits] << 32 | references.symbols[positions + offset]
            edges, nodes, counts = np.unique(keys, return_inverse=True, return_counts=True)
            owners = owners[edges >> 32]
            self._levels.append((np.append(edges, np.iinfo(np.int64).max), counts.astype(np.int32), owners))

    def matches(self, hypotheses: Sentences) -> np.ndarray:
        """The n-grams that each hypothesis shares with its reference: (sentences, orders)."""
        matches = np.zeros_like(self.totals)
        positions, nodes, ends = hypotheses.starts()
        for offset, (edges, counts, owners) in enumerate(self._levels):
            fits = positions + offset < ends[positions]
            positions = positions[fits]
            keys = nodes[fits] << 32 | hypotheses.symbols[positions + offset]
            nodes = np.searchsorted(edges, keys)
            is_found = edges[nodes] == keys
            positions, nodes = positions[is_found], nodes[is_found]
            clipped = np.minimum(np.bincount(nodes, minlength=len(counts)), counts)
            matches[:, offset] = np.bincount(owners, clipped, minlength=len(matches))
        return matches
