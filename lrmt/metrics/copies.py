"""Outputs that are their source again, lightly changed, cut short, or with something added."""

from collections.abc import Sequence

import numpy as np
from rapidfuzz import fuzz

from lrmt.corpus.pairs import Pairs
from lrmt.corpus.splits import overlap_key
from lrmt.corpus.words import words

MIN_LIKENESS = 90.0
MIN_CONTAINED_LETTERS = 20
MAX_COMPARED_LETTERS = 2000
MAX_PAIRS = 2000
SPARED_SHARE = 0.95


class CopyCheck:
    def __init__(self, pool: Pairs) -> None:
        """Between close languages a true translation is much like its source: the pool shows how much."""
        step = len(pool) // MAX_PAIRS + 1
        usual = [one for one in map(_likeness, pool.targets[::step], pool.sources[::step]) if one < 100]
        self.min_likeness = max(MIN_LIKENESS, float(np.quantile(usual or [0], SPARED_SHARE)))

    def are_copies(self, hypotheses: Sequence[str], sources: Sequence[str]) -> np.ndarray:
        """A text with no letters has nothing to translate, and is never one."""
        pairs = zip(hypotheses, sources, strict=True)
        return np.array(
            [any(map(str.isalpha, text)) and _likeness(one, text) > self.min_likeness for one, text in pairs],
            bool,
        )


def _likeness(hypothesis: str, source: str) -> float:
    """From 0 to 100, by letters and digits alone: of the two, or of the shorter and a part of the longer."""
    if set() < set(words(hypothesis.casefold())) <= set(words(source.casefold())):
        return 100  # no word of its own
    one, other = (overlap_key(text)[:MAX_COMPARED_LETTERS] for text in (hypothesis, source))
    is_long = min(len(one), len(other)) >= MIN_CONTAINED_LETTERS
    return max(
        fuzz.ratio(one, other), fuzz.partial_ratio(one, other, score_cutoff=MIN_LIKENESS) if is_long else 0
    )
