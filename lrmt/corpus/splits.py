"""Keeps dev and test sentences out of what a translator learns from."""

import random
import unicodedata
from collections import Counter

import regex

from lrmt.corpus.pairs import Pairs
from lrmt.errors import InputError

_NOT_LETTERS = regex.compile(r"[^\p{L}\p{M}\p{N}]+")


def overlap_key(text: str) -> str:
    """Two sentences are the same if they differ only in case, spacing, punctuation or Unicode form."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return _NOT_LETTERS.sub("", folded) or "".join(folded.split())


def remove_overlap(pairs: Pairs, *held_out: Pairs) -> tuple[Pairs, int]:
    """`pairs` without those that share a sentence, on either side, with `held_out`; and how many did."""
    taken = {overlap_key(text) for held in held_out for text in (*held.sources, *held.targets)}
    kept = pairs.take(row for row, keys in enumerate(_keys(pairs)) if taken.isdisjoint(keys))
    return kept, len(pairs) - len(kept)


def hold_out(pairs: Pairs, count: int, seed: int = 0) -> tuple[Pairs, Pairs]:
    """The rest and `count` random pairs, both in the corpus's order, with no sentence in common.

    Pairs whose sentences stand only once are drawn first, so that nothing is lost. Where those run out,
    the repeats of a held sentence go to neither part, and are counted in the rest's `left_out`.
    """
    if not 0 <= count <= len(pairs):
        raise InputError(f"cannot hold out {count:,} of {len(pairs):,} pairs")
    keys = _keys(pairs)
    uses = Counter(key for row in keys for key in row)
    order = list(range(len(pairs)))
    random.Random(seed).shuffle(order)
    order.sort(key=lambda row: any(uses[key] > 1 for key in keys[row]))
    held = sorted(order[:count])
    taken = {key for row in held for key in keys[row]}
    rest = pairs.take(row for row in range(len(pairs)) if taken.isdisjoint(keys[row]))
    rest.left_out += Counter({"repeating a held-out sentence": len(pairs) - count - len(rest)})
    held_pairs = pairs.take(held)
    held_pairs.left_out.clear()
    return rest, held_pairs


def _keys(pairs: Pairs) -> list[set[str]]:
    return [{overlap_key(a), overlap_key(b)} for a, b in zip(pairs.sources, pairs.targets, strict=True)]
