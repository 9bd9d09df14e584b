"""Confidence intervals and paired tests.

Every system is scored on the same seeded resamples of its test set, so any two can be compared
resample by resample (Koehn, 2004).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from lrmt.metrics.overlap import bleu_of_sums, chrf_of_sums

RESAMPLES = 1000
SEED = 12345
_BLOCK_SENTENCES = 8192


@dataclass(frozen=True, eq=False)
class Estimate:
    """A score, or a difference of scores, with its value on each resample."""

    value: float
    resampled: np.ndarray

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.resampled - other.resampled)

    @property
    def interval(self) -> tuple[float, float]:
        """The central 95% of the resamples."""
        ordered, tail = np.sort(self.resampled), len(self.resampled) // 40
        return float(ordered[tail]), float(ordered[-1 - tail])

    @property
    def p_value(self) -> float:
        """Two-sided, against a true difference of zero; below 0.05 where the interval leaves zero out."""
        rarer_side = min((self.resampled <= 0).sum(), (self.resampled >= 0).sum())
        return min(1.0, float(2 * rarer_side + 1) / (len(self.resampled) + 1))


@dataclass(frozen=True)
class TTest:
    pairs: int
    difference: float
    low: float
    high: float
    t: float
    p: float


def resampled_sums(values: np.ndarray) -> np.ndarray:
    """Column sums of (sentences, columns) on each resample: (RESAMPLES, columns)."""
    sentences = len(values)
    if sentences <= _BLOCK_SENTENCES:
        return _draws(sentences) @ values.astype(np.float32)
    random, columns = np.random.default_rng(SEED), values.astype(np.float32)
    return np.stack([_draw(random, sentences) @ columns for _ in range(RESAMPLES)])


def overlap_estimates(statistics: np.ndarray, chrf: float, bleu: float) -> dict[str, Estimate]:
    sums = resampled_sums(statistics)
    return {
        "chrf++": Estimate(chrf, chrf_of_sums(sums).astype(np.float32)),
        "bleu": Estimate(bleu, bleu_of_sums(sums).astype(np.float32)),
    }


def mean_estimate(sentence_scores: np.ndarray) -> Estimate:
    return Estimate(float(sentence_scores.mean()), resampled_sums(sentence_scores) / len(sentence_scores))


def over_repeats(repeats: Sequence[Estimate], seed: int) -> Estimate:
    """The mean of several runs of one system. Each resample draws the runs anew, as well as the sentences."""
    if len(repeats) == 1:
        return repeats[0]
    drawn = np.random.default_rng(seed).integers(len(repeats), size=(len(repeats), RESAMPLES))
    resampled = np.take_along_axis(np.stack([repeat.resampled for repeat in repeats]), drawn, axis=0)
    return Estimate(sum(repeat.value for repeat in repeats) / len(repeats), resampled.mean(0))


def paired_t_test(differences: Sequence[float]) -> TTest | None:
    """None where there are too few pairs, or no spread, to test."""
    if len(set(differences)) < 2:
        return None
    from scipy.special import stdtr, stdtrit  # scipy.stats takes several times as long to import

    pairs, mean = len(differences), float(np.mean(differences))
    error = float(np.std(differences, ddof=1) / np.sqrt(pairs))
    margin = float(stdtrit(pairs - 1, 0.975)) * error
    p = 2 * float(stdtr(pairs - 1, -abs(mean / error)))
    return TTest(pairs, mean, mean - margin, mean + margin, mean / error, p)


def _draw(random: np.random.Generator, sentences: int) -> np.ndarray:
    """How often each sentence is in one resample."""
    return np.bincount(random.integers(max(sentences, 1), size=sentences), minlength=sentences).astype("f4")


@lru_cache(maxsize=4)
def _draws(sentences: int) -> np.ndarray:
    random = np.random.default_rng(SEED)
    return np.stack([_draw(random, sentences) for _ in range(RESAMPLES)])
