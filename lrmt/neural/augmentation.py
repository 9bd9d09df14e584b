"""Ways to make more of few pairs. They work on words, before these are cut into pieces."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, pairwise
from random import Random
from typing import NamedTuple

MASK = ""
"""Stands for hidden words; no real word is empty."""
MASKED_SHARE, MEAN_SPAN = 0.35, 3.5  # as in mBART (Liu et al., 2020)
CUT_CHANCE = 0.3


class Words(NamedTuple):
    source: list[str]
    target: list[str]
    links: list[int]
    """For each target word its source word, or -1; empty for a pair that was not aligned."""


def masked(words: Sequence[str], random: Random) -> Words:
    """The denoising task: spans of the source are each hidden behind one mask."""
    source: list[str] = []
    links, is_hidden = [], random.random() < MASKED_SHARE
    for word in words:
        if not is_hidden:
            source.append(word)
        elif source[-1:] != [MASK]:
            source.append(MASK)
        links.append(len(source) - 1)
        switch = 1 / MEAN_SPAN if is_hidden else MASKED_SHARE / (1 - MASKED_SHARE) / MEAN_SPAN
        is_hidden ^= random.random() < switch
    return Words(source, list(words), links)


def fragments(pair: Words, random: Random) -> list[Words]:
    """The pair, cut at some of the places that no link crosses.

    A model cannot recite a fragment from its first words, as it soon does a sentence, so it reads the source.
    """
    if not pair.links:
        return [pair]
    links = pair.links
    latest = list(accumulate(links, max))
    earliest = list(accumulate((link if link >= 0 else len(pair.source) for link in links[::-1]), min))[::-1]
    cuts = [
        (latest[index - 1] + 1, index)
        for index in range(1, len(links))
        if links[index - 1] >= 0 and latest[index - 1] < earliest[index] < len(pair.source)
        if random.random() < CUT_CHANCE
    ]
    return [
        Words(pair.source[a:b], pair.target[c:d], [max(link - a, -1) for link in links[c:d]])
        for (a, c), (b, d) in pairwise([(0, 0), *cuts, (len(pair.source), len(links))])
    ]


def with_copies(pair: Words, share: float, strangers: Sequence[str], random: Random) -> Words:
    """Some words and their translations become one made-up word, to teach that the unknown is copied."""
    source, target, uses = list(pair.source), list(pair.target), Counter(pair.links)
    for index, link in enumerate(pair.links):
        is_plain = link >= 0 and uses[link] == 1 and len(source[link]) > 3
        if is_plain and source[link].isalpha() and target[index].isalpha() and random.random() < share:
            head, tail = random.choice(strangers), random.choice(strangers)
            source[link] = target[index] = head[: len(head) // 2 + 1] + tail[len(tail) // 2 + 1 :]
    return Words(source, target, pair.links)
