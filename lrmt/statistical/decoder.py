"""Choosing among options by a weighted sum of features."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import Field

from lrmt.config import Config
from lrmt.statistical import beam
from lrmt.statistical.arrays import Ragged, best_of_groups, offsets_of, ranges
from lrmt.statistical.language_model import LanguageModels
from lrmt.statistical.options import AHEAD, BACK, ON, SIDES, Options

OPTIONS_PER_SPAN = 15
POPS_PER_KEPT = 5


class Search(Config):
    beam: int = Field(20, ge=1, le=400)
    """Partial translations kept for each number of translated words."""
    reordering_words: int = Field(6, ge=0, le=20)
    """How far the decoder may run ahead of a word that it has skipped."""


@dataclass(frozen=True)
class Hypotheses:
    """The best translations of each sentence in turn, the best first."""

    options: Ragged
    sentence: np.ndarray
    scores: np.ndarray
    """Comparable within a sentence."""


@dataclass(frozen=True)
class Chart:
    """Some sentences, none of them empty, and all that could translate them."""

    source: Ragged
    options: Options
    tokens: np.ndarray
    """[word of an option, language model]; the first column is the word itself."""
    models: LanguageModels
    is_wall: np.ndarray | None = None
    """Source positions that no phrase may move across."""

    def decode(self, weights: Mapping[str, float], search: Search, count: int = 1) -> Hypotheses:
        order, options = self._rank(weights)
        model_weights = np.array([weights.get(name, 0.0) for name in self.models.names])
        models = (self.models.automaton, self.models.starts, model_weights)
        pops = POPS_PER_KEPT * search.beam
        limits = (search.reordering_words, search.beam, pops, float(weights.get("distortion", 0)))
        longest, bounds = int(self.source.lengths.max()), self.source.offsets.tolist()
        work = self._work_arrays(search, longest, count)
        paths = np.empty((count, longest), np.int64)
        rows, scores = [], []
        for first, end in zip(bounds, bounds[1:], strict=False):  # noqa: RUF007
            chosen, totals = np.full((count, end - first), -1), np.empty(count)
            final = beam.search(first, end, options, models, limits, work)
            found = beam.best_paths(final, work, paths, chosen, totals)
            rows.append(chosen[:found, ::-1])
            scores.append(totals[:found])
        steps = order[np.concatenate([row[row >= 0] for row in rows])]
        offsets = offsets_of(np.concatenate([(row >= 0).sum(axis=1) for row in rows]))
        sentence = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
        return Hypotheses(Ragged(steps, offsets), sentence, np.concatenate(scores))

    def positions(self, hypotheses: Hypotheses) -> Ragged:
        """Where each hypothesis's words are among those of the options."""
        positions = self.options.words.positions(hypotheses.options.values)
        return Ragged(positions.values, positions.offsets[hypotheses.options.offsets])

    def words(self, hypotheses: Hypotheses) -> Ragged:
        positions = self.positions(hypotheses)
        return positions.holding(self.options.words.values[positions.values])

    def features(self, hypotheses: Hypotheses) -> dict[str, np.ndarray]:
        """What the weights multiply, for each hypothesis."""
        from scipy.sparse import csr_array

        steps, options = hypotheses.options, self.options
        used = csr_array(
            (np.ones(len(steps.values), "f"), steps.values, steps.offsets), (len(steps), len(options))
        )
        sums = used @ np.stack(list(options.features.values()), axis=1, dtype=np.float32)
        features = dict(zip(options.features, sums.T, strict=True))
        positions = self.positions(hypotheses)
        scores = self.models.score(positions.holding(self.tokens[positions.values]), is_sentence=True)
        features |= dict(zip(self.models.names, scores.T, strict=True))

        start = options.start[steps.values]
        stop = start + options.length[steps.values]
        firsts, lasts = steps.offsets[:-1], steps.offsets[1:] - 1
        came, goes = np.roll(stop, 1), np.roll(start, -1)
        came[firsts] = self.source.offsets[hypotheses.sentence]
        goes[lasts] = self.source.offsets[hypotheses.sentence + 1]
        features["distortion"] = np.add.reduceat(np.abs(start - came), firsts) + (goes - stop)[lasts]
        for side, jumps in enumerate((start - came, goes - stop)):
            ways = np.select([jumps < 0, jumps > 0], [BACK, AHEAD], ON)
            features[SIDES[side]] = np.add.reduceat(
                options.orientations[steps.values, 3 * side + ways], firsts
            )
        return features

    @cached_property
    def _scores_alone(self) -> dict[str, np.ndarray]:
        scores = self.models.score(self.options.words.holding(self.tokens), is_sentence=False)
        return dict(zip(self.models.names, scores.T, strict=True))

    def _rank(self, weights: Mapping[str, float]) -> tuple[np.ndarray, tuple]:
        """The most promising options of each span, in the form that the search reads."""
        options, size = self.options, len(self.source.values)
        scores = _weigh(options.features, weights)
        estimates = scores + _weigh(self._scores_alone, weights)
        width = int(options.length.max()) + 1
        spans = options.start * width + options.length - 1
        order = best_of_groups(spans, estimates, OPTIONS_PER_SPAN)
        start, length = options.start[order], options.length[order]
        best = np.full(size, -np.inf)
        np.maximum.at(best, ranges(start, length), np.repeat(estimates[order] / length, length))
        totals = np.concatenate([[0], np.cumsum(best.round(3))])
        hoped = totals[start + length] - totals[start]
        walls = np.append(np.flatnonzero(self.is_wall) if self.is_wall is not None else [], size).astype(int)
        positions = options.words.positions(order)
        return order, (
            offsets_of(np.bincount(spans[order], minlength=size * width))[:-1].reshape(size, width),
            walls[np.searchsorted(walls, np.arange(size))],
            scores[order] - hoped,
            estimates[order] - hoped,
            options.orientations[order] * np.repeat([float(weights.get(name, 0)) for name in SIDES], 3),
            positions.offsets,
            self.tokens[positions.values],
        )

    def _work_arrays(self, search: Search, longest: int, count: int) -> tuple:
        pops = POPS_PER_KEPT * search.beam
        arcs = longest * pops + 2
        edges = search.beam * (search.reordering_words + 1) * int(self.options.length.max())
        queue = max(edges, pops, count * longest) + 1
        return (
            np.zeros((arcs, beam.STATES + len(self.models.names)), np.int64),
            np.zeros(arcs),
            np.zeros((arcs, beam.TEXT + 1), np.int64),
            np.zeros(arcs),
            np.zeros((edges, beam.LAST_OPTION + 1), np.int64),
            np.zeros(edges),
            np.zeros((longest + 1, search.beam + 1), np.int64),
            np.zeros(queue),
            np.zeros(queue, np.int64),
            np.zeros(beam.SLOTS, np.int32),
        )


def _weigh(features: Mapping[str, np.ndarray], weights: Mapping[str, float]) -> np.ndarray:
    return sum(values * np.float32(weights.get(name, 0)) for name, values in features.items())  # type: ignore[return-value]
