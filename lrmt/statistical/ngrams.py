"""An n-gram trie as one sorted array. Node `i + 1` has its key, `pack(parent, word)`, at `i`."""

import numpy as np

from lrmt.statistical.arrays import Ragged, find, pack


def index_ngrams(text: Ragged, order: int) -> tuple[np.ndarray, np.ndarray]:
    """The trie of `text`, and the node [length, start] of each n-gram; 0 where it would pass the end."""
    nodes = np.zeros((order + 1, len(text.values)), np.int32)
    room = _room(text)
    levels: list[np.ndarray] = []
    for length in range(1, order + 1):
        starts = np.flatnonzero(room >= length)
        keys = pack(nodes[length - 1, starts], text.values[starts + length - 1])
        level, inverse = np.unique(keys, return_inverse=True)
        nodes[length, starts] = inverse + 1 + sum(map(len, levels))
        levels.append(level)
    return np.concatenate(levels), nodes


def find_ngrams(trie: np.ndarray, text: Ragged, order: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The start, length and node of each n-gram of `text` that the trie holds."""
    room = _room(text)
    starts, nodes = np.arange(len(text.values)), np.zeros(len(text.values), np.int64)
    found = []
    for length in range(1, order + 1):
        nodes = find(trie, pack(nodes, text.values[starts + length - 1])) + 1
        starts, nodes = starts[nodes > 0], nodes[nodes > 0]
        found.append(np.stack([starts, np.full(len(starts), length), nodes]))
        can_grow = room[starts] > length
        starts, nodes = starts[can_grow], nodes[can_grow]
    starts, lengths, nodes = np.concatenate(found, axis=1)
    return starts, lengths, nodes


def _room(text: Ragged) -> np.ndarray:
    return np.repeat(text.offsets[1:], text.lengths) - np.arange(len(text.values))
