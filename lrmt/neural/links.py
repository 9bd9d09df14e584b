"""Word alignments of training rows, from the statistical aligner."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from lrmt.corpus.words import words
from lrmt.neural.examples import Row
from lrmt.neural.subwords import split_words
from lrmt.statistical.alignment import Alignment, align
from lrmt.statistical.bitext import Bitext, can_align
from lrmt.statistical.tokens import key_of

MAX_WORD_LENGTH = 40
"""What is longer is a clause of a script without spaces, and is left unlinked."""


def with_links(rows: Sequence[Row]) -> list[Row]:
    """Each row's links are int16: for each target word the index of its source word, or -1."""
    by_languages: dict[tuple[str, ...], dict[tuple[str, ...], None]] = defaultdict(dict)
    for row in rows:
        if row.kind != "denoising":
            languages, texts = zip(*sorted(_sides(row)), strict=True)
            by_languages[languages][texts] = None
    links = {}
    for languages, pairs in by_languages.items():
        keyed = {pair: keys for pair in pairs if can_align(*(keys := [_keys(text) for text in pair]))}
        if not keyed:
            continue
        alignment = align(Bitext.of(*zip(*keyed.values(), strict=True)))
        for pair, forth, back in zip(
            keyed, _partners(alignment), _partners(alignment.reversed()), strict=True
        ):
            if max(len(key) for keys in keyed[pair] for key in keys) <= MAX_WORD_LENGTH:
                sides = tuple(zip(languages, pair, strict=True))
                links[sides], links[sides[::-1]] = forth, back
    return [replace(row, links=links.get(_sides(row), b"")) for row in rows]


def _sides(row: Row) -> tuple[tuple[str, str], ...]:
    return (row.source_language, row.source), (row.target_language, row.target)


def _keys(text: str) -> list[str]:
    return [_key(word) for word in split_words(text) if word]


@lru_cache(1 << 17)
def _key(word: str) -> str:
    return key_of("".join(words(word)) or word)


def _partners(alignment: Alignment) -> list[bytes]:
    source, target, partners = alignment.bitext.source, alignment.bitext.target, alignment.partners()
    within = np.where(partners < 0, -1, partners - source.offsets[target.rows]).astype(np.int16)
    return [row.tobytes() for row in np.split(within, target.offsets[1:-1])]
