"""A bilingual lexicon induced from sentence pairs."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lrmt.statistical.alignment import align
from lrmt.statistical.arrays import best_of_groups
from lrmt.statistical.bitext import MAX_TOKENS, Bitext
from lrmt.statistical.tokens import Tokenizer

log = logging.getLogger(__name__)


class Entry(NamedTuple):
    source: str
    target: str
    probability: float
    """The share of the source word's occurrences that are linked to the target word."""
    links: int


def induce_lexicon(
    sources: Sequence[str],
    targets: Sequence[str],
    min_count: int = 2,
    min_probability: float = 0.1,
    per_word: int = 3,
) -> list[Entry]:
    """Up to `per_word` translations of each word, in lower case: frequent words first, the best first."""
    sides = []
    for texts in (sources, targets):
        tokenize = Tokenizer.learn(texts)
        sides.append([[token.key for token in tokenize(text)] for text in texts])
    bitext = Bitext.of(sides[0], sides[1])
    if left_out := len(sources) - len(bitext.source):
        log.warning(f"Left out {left_out:,} pairs with an empty side or over {MAX_TOKENS} words on one.")
    source, target, counts = align(bitext).word_counts()
    source_words, target_words = bitext.source_words, bitext.target_words
    probabilities = np.minimum(counts / source_words.counts[source], 1)
    is_kept = (counts.round() >= min_count) & (probabilities >= min_probability)
    kept = np.flatnonzero(is_kept & source_words.is_word[source] & target_words.is_word[target])
    return [
        Entry(
            source_words.words[source[pair]],
            target_words.words[target[pair]],
            round(float(probabilities[pair]), 4),
            round(float(counts[pair])),
        )
        for pair in kept[best_of_groups(source[kept], counts[kept], per_word)]
    ]
