"""The phrase pairs that an alignment allows (Koehn, Och and Marcu, 2003)."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from lrmt.statistical.alignment import Alignment
from lrmt.statistical.arrays import Ragged, best_of_groups, offsets_of, pack, unpack
from lrmt.statistical.bitext import Bitext
from lrmt.statistical.options import AHEAD, BACK, ON
from lrmt.statistical.vocabulary import is_placeholder

MAX_UNLINKED_EDGE = 2
SHARED_LINK_WEIGHT = 0.25
MIN_DELETIONS, MIN_DELETION_RATE = 5, 0.2


def pair_placeholders(alignment: Alignment) -> Alignment:
    """Keeps a number's or a literal's link only if it is to its like, and the best of both."""
    source = alignment.bitext.source.values[alignment.source]
    target = alignment.bitext.target.values[alignment.target]
    alike = np.flatnonzero(is_placeholder(source) & (source == target))
    for positions in (alignment.source, alignment.target):
        alike = alike[best_of_groups(positions[alike], alignment.strength[alike], 1)]
    kept = np.concatenate([np.flatnonzero(~is_placeholder(source) & ~is_placeholder(target)), alike])
    return Alignment(
        alignment.bitext, alignment.source[kept], alignment.target[kept], alignment.strength[kept]
    )


def add_word_pairs(alignment: Alignment, text_rows: int) -> tuple[Alignment, np.ndarray]:
    """Adds, as one-word sentences, the links that yield no phrase pair alone; gives each row's weight."""
    bitext = alignment.bitext
    source_links, target_links = link_counts(alignment)
    is_shared = source_links[alignment.source] + target_links[alignment.target] > 2
    is_shared &= alignment.source < bitext.source.offsets[text_rows]  # a lexicon's entries stay whole
    keys = pack(bitext.source.values[alignment.source], bitext.target.values[alignment.target])
    distinct, counts = np.unique(keys[is_shared], return_counts=True)
    new = np.arange(len(distinct))
    source, target = (
        Ragged.join(text, Ragged(words, np.arange(len(new) + 1)))
        for text, words in zip((bitext.source, bitext.target), unpack(distinct), strict=True)
    )
    extended = Alignment(
        Bitext(bitext.source_words, bitext.target_words, source, target),
        np.concatenate([alignment.source, len(bitext.source.values) + new]),
        np.concatenate([alignment.target, len(bitext.target.values) + new]),
        np.concatenate([alignment.strength, np.ones(len(new), np.float32)]),
    )
    return extended, np.concatenate([np.ones(len(bitext.source)), SHARED_LINK_WEIGHT * counts])


def link_counts(alignment: Alignment) -> tuple[np.ndarray, np.ndarray]:
    """The number of links at each source and each target position."""
    return (
        np.bincount(alignment.source, minlength=len(alignment.bitext.source.values)),
        np.bincount(alignment.target, minlength=len(alignment.bitext.target.values)),
    )


class Extractor:
    """Gives occurrences of phrase pairs as rows: source start, source length, target start, target length."""

    def __init__(self, alignment: Alignment, max_target_length: int) -> None:
        self.alignment, self.max_target_length = alignment, max_target_length
        self.source, self.target = alignment.bitext.source, alignment.bitext.target
        self.source_links, self.target_links = link_counts(alignment)

    def phrases(self, max_length: int) -> Iterator[np.ndarray]:
        """The occurrences of each source length."""
        source, target, alignment = self.source, self.target, self.alignment
        first, last = np.full(len(source.values), len(target.values)), np.full(len(source.values), -1)
        np.minimum.at(first, alignment.source, alignment.target)
        np.maximum.at(last, alignment.source, alignment.target)
        source_total, target_total = offsets_of(self.source_links), offsets_of(self.target_links)
        # A pair with an unlinked placeholder would drop or invent a number.
        source_strays = offsets_of(is_placeholder(source.values) & (self.source_links == 0))
        target_strays = offsets_of(is_placeholder(target.values) & (self.target_links == 0))
        all_rows = source.rows
        starts, lows, highs = np.arange(len(first)), first, last
        for length in range(1, max_length + 1):
            fits = starts + length <= source.offsets[all_rows[starts] + 1]
            starts = starts[fits]
            lows = np.minimum(lows[fits], first[starts + length - 1])
            highs = np.maximum(highs[fits], last[starts + length - 1])
            is_usable = (highs >= 0) & (source_strays[starts + length] == source_strays[starts])
            start, rows = starts[is_usable], all_rows[starts[is_usable]]
            links = source_total[start + length] - source_total[start]
            found = [self._deletions()] if length == 1 else []
            for before, after in product(range(MAX_UNLINKED_EDGE + 1), repeat=2):
                low, end = lows[is_usable] - before, highs[is_usable] + 1 + after
                is_inside = (low >= target.offsets[rows]) & (end <= target.offsets[rows + 1])
                kept = np.flatnonzero(is_inside & (end - low <= self.max_target_length))
                low, end = low[kept], end[kept]
                # The spans are consistent if the target span has no other links than the source span's.
                is_pair = target_total[end] - target_total[low] == links[kept]
                is_pair &= target_strays[end] == target_strays[low]
                found.append(np.stack([start[kept], np.full(len(kept), length), low, end - low])[:, is_pair])
            yield np.concatenate(found, axis=1)

    def _deletions(self) -> np.ndarray:
        """Articles and particles that the other language often does without."""
        words, is_unlinked = self.source.values, self.source_links == 0
        unlinked, seen = np.bincount(words, is_unlinked), np.bincount(words)
        can_go = (unlinked >= MIN_DELETIONS) & (unlinked >= MIN_DELETION_RATE * seen)
        starts = np.flatnonzero(is_unlinked & can_go[words] & ~is_placeholder(words))
        return np.stack([starts, np.ones_like(starts), np.zeros_like(starts), np.zeros_like(starts)])

    def orientations(self, phrases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How each phrase is entered and left, going by the nearest linked words of the target."""
        start, length, low, target_length = phrases
        rows = self.source.rows[start]
        partners = np.append(self.alignment.partners(), -1)
        linked = np.concatenate([[-1], np.flatnonzero(self.target_links), [len(self.target_links)]])
        rank, source_rank = offsets_of(self.target_links > 0), offsets_of(self.source_links > 0)
        before, after = linked[rank[low]], linked[rank[low + target_length] + 1]
        came = np.where(before >= self.target.offsets[rows], partners[before] + 1, self.source.offsets[rows])
        goes = np.where(after < self.target.offsets[rows + 1], partners[after], self.source.offsets[rows + 1])
        skips = source_rank[start] - source_rank[came], source_rank[goes] - source_rank[start + length]
        enter, leave = (np.select([target_length == 0, n < 0, n > 0], [ON, BACK, AHEAD], ON) for n in skips)
        return enter, leave
