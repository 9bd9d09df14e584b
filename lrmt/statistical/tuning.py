"""Setting the weights on dev pairs: the expected score over merged n-best lists, by L-BFGS."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from lrmt.statistical.arrays import Ragged, in_threads
from lrmt.statistical.ngram_matches import CHARACTER_ORDERS, WORD_ORDERS, bleu, chrf, count_matches
from lrmt.statistical.options import SIDES
from lrmt.statistical.segments import Model, Segment, batches
from lrmt.statistical.tokens import HYPHEN, LITERAL, NUMBER

log = logging.getLogger(__name__)

LIST_LENGTH = 80
BLEU_SHARE = 0.4
"""chrF++ alone rewards long output, at BLEU's expense."""
PRIOR = 0.005
"""The cost, in points, of a unit step from the starting weights, for a dev set of 20,000 words."""
STRIDE = 0.015
"""The cost of a step in one round that moves the hypotheses' scores by about 1."""
_SPELLINGS = {NUMBER: "00", LITERAL: "@@@@", HYPHEN: "-"}


def objective(counts: np.ndarray) -> np.ndarray:
    return (1 - BLEU_SHARE) * chrf(counts) + BLEU_SHARE * bleu(counts)


class _Lists(NamedTuple):
    sentence: np.ndarray
    features: np.ndarray
    counts: np.ndarray


class _Batch:
    """Some dev sentences, and every distinct hypothesis that was found for them."""

    def __init__(
        self, model: Model, segments: Sequence[Segment], references: Sequence[Sequence[str]]
    ) -> None:
        self.search = model.search
        self.chart, words = model.chart(segments)
        self.references = Ragged.of([words.id(key) for key in keys] for keys in references)
        spellings = [_SPELLINGS.get(word, word) for word in words.listed()]
        letters = np.frombuffer("".join(spellings).encode("utf-32-le", "surrogatepass"), np.int32)
        self.letters = Ragged(letters, np.cumsum([0, *map(len, spellings)]))
        self.seen: list[_Lists] = []

    def explore(self, weights: Mapping[str, float]) -> np.ndarray:
        """Decodes with `weights`; gives the counts of the best translations."""
        found = self.chart.decode(weights, self.search, LIST_LENGTH)
        features, words = self.chart.features(found), self.chart.words(found)
        matrix = np.stack([features.get(name, 0 * found.scores) for name in weights], axis=1, dtype="f")
        letters, reference_letters = self._spell(words), self._spell(self.references)
        counts = np.concatenate(
            [
                count_matches(letters, found.sentence, reference_letters, CHARACTER_ORDERS),
                count_matches(words, found.sentence, self.references, WORD_ORDERS),
            ],
            axis=2,
        )
        self.seen.append(_Lists(found.sentence, matrix, counts))
        sentence, matrix, merged = map(np.concatenate, zip(*self.seen, strict=True))
        identity = np.einsum("hf,f->h", matrix, np.sqrt(np.arange(2.0, len(weights) + 2))).round(4)
        distinct = np.unique(sentence * 1e7 + identity, return_index=True)[1]
        self.seen = [_Lists(sentence[distinct], matrix[distinct], merged[distinct])]
        return counts[np.unique(found.sentence, return_index=True)[1]].sum(axis=0)

    def _spell(self, words: Ragged) -> Ragged:
        letters = self.letters.take(words.values)
        return Ragged(letters.values, letters.offsets[words.offsets])


def tune(
    model: Model, segments: Sequence[Segment], references: Sequence[Sequence[str]], rounds: int
) -> dict[str, float]:
    """The weights, of those tried from the model's own on, that translate the dev pairs best."""
    parts = in_threads(lambda part: _Batch(model, segments[part], references[part]), list(batches(segments)))
    names, start = list(model.weights), np.array(list(model.weights.values()))
    prior = PRIOR * (20_000 / sum(map(len, references))) ** 1.5
    weights, tried = start, []
    for done in range(rounds + 1):
        named = dict(zip(names, weights.round(4).tolist(), strict=True))
        counts = np.sum(in_threads(partial(_Batch.explore, weights=named), parts), axis=0)
        tried.append((float(objective(counts)), named))
        log.debug(f"Round {done}: {tried[-1]}")
        best = max(tried, key=lambda item: item[0])[1]
        if done < rounds:
            proposal = _optimise(
                parts, np.array(list(best.values())), start, prior, np.isin(names, ["distortion", *SIDES])
            )
            # The first lists hold only what the starting weights liked, and the optimum on them lies too far.
            weights = proposal if done else (proposal + start) / 2
    return best


def _optimise(
    parts: list[_Batch], current: np.ndarray, start: np.ndarray, prior: float, is_reordering: np.ndarray
) -> np.ndarray:
    sizes = np.concatenate([np.bincount(part.seen[0].sentence) for part in parts])
    firsts = np.cumsum(sizes) - sizes
    features = np.concatenate([part.seen[0].features for part in parts])
    features -= np.repeat(features[firsts], sizes, axis=0)
    scale = features.std(axis=0) + 0.1  # steps of like effect converge sooner
    # Lists hold few reorderings, and those the good ones, so they tempt the weights to allow too many.
    caution = STRIDE * np.where(is_reordering, 40, scale**2)
    counts = np.concatenate([part.seen[0].counts for part in parts])
    shape, counts = counts.shape[1:], counts.reshape(len(counts), -1)
    nudges = np.eye(counts.shape[1]).reshape(-1, *shape)

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        weights = scaled / scale
        scores = features @ weights.astype(np.float32)
        shares = np.exp(np.maximum(scores - np.repeat(np.maximum.reduceat(scores, firsts), sizes), -30))
        shares /= np.repeat(np.add.reduceat(shares, firsts), sizes)
        expected = (shares @ counts).astype(np.float64).reshape(shape)
        slopes = (objective(expected + 0.01 * nudges) - objective(expected)) * 100
        gains = counts @ slopes.astype(np.float32)
        gains -= np.repeat(np.add.reduceat(shares * gains, firsts), sizes)
        # The lists say little about weights far from those that made them.
        away, stride = weights - start, weights - current
        value = prior * away @ away + caution @ stride**2 - objective(expected)
        gradient = 2 * prior * away + 2 * caution * stride - (shares * gains) @ features
        return float(value), gradient / scale

    return minimize(loss, current * scale, jac=True, method="L-BFGS-B", options={"maxfun": 40}).x / scale
