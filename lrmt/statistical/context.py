"""A log-linear model of which word translates a source word, given the rest of its sentence."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lrmt.statistical.alignment import Alignment
from lrmt.statistical.arrays import Ragged, best_of_groups, find, kernel, pack, unpack
from lrmt.statistical.language_model import MIXER
from lrmt.statistical.options import Options
from lrmt.statistical.vocabulary import END, START

NOTHING = START
"""In place of a word that is not there."""
CHOICES_PER_WORD = 16
HASH_BITS = 21
EPOCHS, LEARNING_RATE = 2, 0.1
BAG_WORDS, BAG_VALUE = 20, 0.35
_NEAR_CUES = 10


@dataclass(frozen=True)
class ContextModel:
    choices: np.ndarray
    """`pack(source word, target word)`, sorted; each source word's first choice is NOTHING."""
    weights: np.ndarray

    @classmethod
    def train(cls, alignment: Alignment) -> "ContextModel":
        bitext, partners = alignment.bitext, alignment.partners()
        source, size = bitext.source, len(bitext.source_words)
        is_linked = partners >= 0
        childless = np.flatnonzero(np.bincount(partners[is_linked], minlength=len(source.values)) == 0)
        positions = np.concatenate([partners[is_linked], childless])
        targets = np.concatenate([bitext.target.values[is_linked], np.full(len(childless), NOTHING)])
        keys = pack(source.values[positions], targets)
        distinct, counts = np.unique(keys, return_counts=True)
        common = best_of_groups(unpack(distinct)[0], counts, CHOICES_PER_WORD)
        choices = np.union1d(distinct[common[counts[common] > 1]], pack(np.arange(size), np.array(NOTHING)))
        seen = find(distinct, choices)
        priors = np.log(np.where(seen >= 0, counts[seen], 0) + 0.1)

        answers, weights = find(choices, keys), np.zeros((1 << HASH_BITS, 2), np.float32)
        has_choice = np.bincount(unpack(choices)[0]) > 1
        useful = np.flatnonzero((answers >= 0) & has_choice[source.values[positions]])
        cues, random = (
            _cues(choices, source, bitext.source_words.classes[source.values]),
            np.random.default_rng(0),
        )
        for _ in range(EPOCHS):
            order = random.permutation(useful)
            _predict(
                positions[order], answers[order], priors, cues, weights, np.zeros((1, CHOICES_PER_WORD + 1))
            )
        return cls(choices, weights[:, 0].astype(np.float16))

    def score(self, source: Ragged, classes: np.ndarray, options: Options) -> np.ndarray:
        """How much more the sentence favours each option's words than leaving the source untranslated."""
        count, cues = len(source.values), _cues(self.choices, source, classes)
        logits = np.zeros((count, CHOICES_PER_WORD + 1))
        _predict(np.arange(count), np.full(count, -1), np.zeros(0), cues, self._wide_weights, logits)
        links = options.links
        choices = find(self.choices, pack(source.values[links], options.words.values))
        own = np.where(choices >= 0, logits[links, (choices - cues.first_choice[links]).clip(0)], 0)
        return options.sum_over_words(np.where(links >= 0, own - logits[links, 0], 0))

    @cached_property
    def _wide_weights(self) -> np.ndarray:
        return self.weights.astype(np.float32).reshape(1 << HASH_BITS, 1)


class _Cues(NamedTuple):
    """What the kernel needs at each source position."""

    words: np.ndarray
    near: np.ndarray
    bag_start: np.ndarray
    bag_end: np.ndarray
    first_choice: np.ndarray
    end_choice: np.ndarray
    choices: np.ndarray
    hashes: np.ndarray


def _cues(choices: np.ndarray, source: Ragged, classes: np.ndarray) -> _Cues:
    word = source.values.astype(np.int64) << 24
    beside = [text.shifted(step, END) for text in (source, source.holding(classes)) for step in (-1, 1)]
    near = [*beside, *(word + other for other in beside), source.shifted(-2, END), source.shifted(2, END)]
    first, end = np.searchsorted(choices, word << 8), np.searchsorted(choices, (word << 8) + (1 << 32))
    rows, here = source.rows, np.arange(len(word))
    return _Cues(
        source.values,
        np.stack(near, axis=1),
        np.maximum(source.offsets[rows], here - BAG_WORDS),
        np.minimum(source.offsets[rows + 1], here + BAG_WORDS + 1),
        first,
        np.minimum(end, first + CHOICES_PER_WORD + 1),
        choices,
        np.zeros(_NEAR_CUES + 2 * BAG_WORDS + 1, np.int64),
    )


@kernel
def _label(choice: int) -> int:
    """What speaks for a target word is shared among source words; what speaks for nothing is not."""
    target = choice & 0xFFFFFFFF
    return (choice if target == NOTHING else target) * 0x27BB2EE687B0B0FD >> 40


@kernel
def _predict(
    positions: np.ndarray,
    answers: np.ndarray,
    priors: np.ndarray,
    cues: _Cues,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Scores each position's choices; given its answer, takes an AdaGrad step instead."""
    hashes, mask = cues.hashes, (1 << HASH_BITS) - 1
    for index in range(len(positions)):
        position, answer = positions[index], answers[index]
        first, end, count = cues.first_choice[position], cues.end_choice[position], _NEAR_CUES
        for cue in range(_NEAR_CUES):
            hashes[cue] = (cues.near[position, cue] * 16 + cue) * MIXER >> 32
        for other in range(cues.bag_start[position], cues.bag_end[position]):
            hashes[count] = (cues.words[other] * 16 + 15) * MIXER >> 32
            count += other != position
        row, total = index if answer < 0 else 0, 0.0
        for choice in range(first, end):
            label, logit = _label(cues.choices[choice]), 0.0
            for cue in range(count):
                logit += weights[(hashes[cue] ^ label) & mask, 0] * (1.0 if cue < _NEAR_CUES else BAG_VALUE)
            out[row, choice - first] = logit if answer < 0 else np.exp(logit + priors[choice])
            total += out[row, choice - first]
        for choice in range(first, end if answer >= 0 else first):
            label, error = _label(cues.choices[choice]), (choice == answer) - out[0, choice - first] / total
            for cue in range(count if error * error > 1e-4 else 0):
                slot, gradient = (
                    (hashes[cue] ^ label) & mask,
                    error * (1.0 if cue < _NEAR_CUES else BAG_VALUE),
                )
                weights[slot, 1] += gradient * gradient
                weights[slot, 0] += LEARNING_RATE * gradient / np.sqrt(weights[slot, 1] + 1)
