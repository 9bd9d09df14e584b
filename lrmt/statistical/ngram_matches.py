"""The counts behind chrF++ and BLEU, fast enough for n-best lists."""

import numpy as np

from lrmt.statistical.arrays import Ragged, kernel
from lrmt.statistical.language_model import MIXER

CHARACTER_ORDERS, CHRF_WORD_ORDERS, WORD_ORDERS = 6, 2, 4
_TABLE_BITS = 18


def count_matches(hypotheses: Ragged, sentence: np.ndarray, references: Ragged, order: int) -> np.ndarray:
    """[hypothesis, (matched, in the hypothesis, in the reference), order]"""
    matched = np.zeros((len(hypotheses), order), np.float32)
    slots = np.zeros(order * int(max(hypotheses.lengths.max(), references.lengths.max())) + 1, np.int64)
    texts = (hypotheses.values.astype(np.int32), references.values.astype(np.int32))
    table = np.zeros((1 << _TABLE_BITS, 2), np.int16)
    _match(texts, (hypotheses.offsets, references.offsets), sentence, table, slots, matched)
    lengths = np.stack([hypotheses.lengths, references.lengths[sentence]], axis=1)
    totals = np.maximum(lengths[:, :, None] - np.arange(order), 0)
    return np.concatenate([matched[:, None], totals], axis=1, dtype=np.float32)


def chrf(counts: np.ndarray) -> np.ndarray:
    """From [..., 3, character orders and then word orders]."""
    matched, proposed, wanted = np.moveaxis(counts[..., : CHARACTER_ORDERS + CHRF_WORD_ORDERS], -2, 0)
    precision, recall = ((matched / (total + 1e-9)).mean(axis=-1) for total in (proposed, wanted))
    return 500 * precision * recall / (4 * precision + recall + 1e-9)


def bleu(counts: np.ndarray) -> np.ndarray:
    matched, proposed, wanted = np.moveaxis(counts[..., CHARACTER_ORDERS:], -2, 0)
    brevity = np.minimum(1 - wanted[..., 0] / (proposed[..., 0] + 1e-9), 0)
    return 100 * np.exp(np.log((matched + 0.1) / (proposed + 1)).mean(axis=-1) + brevity)


@kernel
def _hash_ngrams(values: np.ndarray, start: int, end: int, order: int, slots: np.ndarray) -> int:
    count = 0
    for first in range(start, end):
        code = 0
        for length in range(order if first + order <= end else end - first):
            code = (code + values[first + length] + 1) * MIXER
            slots[count] = (code >> 40 & (1 << _TABLE_BITS) - 1) * 8 + length
            count += 1
    return count


@kernel
def _match(
    texts: tuple,
    offsets: tuple,
    sentence: np.ndarray,
    table: np.ndarray,
    slots: np.ndarray,
    matched: np.ndarray,
) -> None:
    """`table` counts the n-grams of the current reference, and how many of them the hypothesis has used."""
    order, current = matched.shape[1], -1
    for row in range(len(sentence)):
        if sentence[row] != current:
            for reference, change in ((current, -1), (sentence[row], 1)):
                if reference >= 0:
                    start, end = offsets[1][reference], offsets[1][reference + 1]
                    for index in range(_hash_ngrams(texts[1], start, end, order, slots)):
                        table[slots[index] >> 3, 0] += change
            current = sentence[row]
        count = _hash_ngrams(texts[0], offsets[0][row], offsets[0][row + 1], order, slots)
        for index in range(count):
            slot = slots[index] >> 3
            matched[row, slots[index] & 7] += table[slot, 1] < table[slot, 0]
            table[slot, 1] += 1
        for index in range(count):
            table[slots[index] >> 3, 1] = 0
