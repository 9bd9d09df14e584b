import numpy as np
import pytest
from sacrebleu.metrics import CHRF
from scipy import stats

from lrmt.metrics import overlap, significance
from lrmt.metrics.significance import mean_estimate, over_repeats, overlap_estimates, paired_t_test
from tests.report.runs import made_up, noised


def test_the_t_test_is_scipys():
    first, second = np.random.default_rng(0).normal(size=(2, 12))
    ours, theirs = paired_t_test(list(first - second)), stats.ttest_rel(first, second)
    assert (ours.t, ours.p, ours.low, ours.high) == pytest.approx((*theirs, *theirs.confidence_interval()))


@pytest.mark.parametrize("differences", [[], [1.0], [2.0, 2.0]])
def test_no_t_test_without_spread(differences):
    assert paired_t_test(differences) is None


def test_the_interval_is_as_wide_as_sacrebleus():
    references = made_up("jav", 200)
    hypotheses = noised(references, 0.6, seed=1)
    statistics = overlap.sentence_statistics(hypotheses, references, "13a")
    low, high = overlap_estimates(statistics, *overlap.corpus_scores(statistics))["chrf++"].interval
    theirs = CHRF(word_order=2).corpus_score(hypotheses, [references], n_bootstrap=1000)
    assert low < theirs.score < high
    assert (high - low) / 2 == pytest.approx(theirs._ci, rel=0.1)


def test_equal_systems_differ_significantly_one_time_in_twenty():
    random = np.random.default_rng(0)
    p_values = [
        (mean_estimate(random.normal(size=200)) - mean_estimate(random.normal(size=200))).p_value
        for _ in range(1000)
    ]
    assert 0.03 < np.mean(np.array(p_values) < 0.05) < 0.075


def test_pairing_finds_a_gain_that_the_intervals_hide():
    random = np.random.default_rng(0)
    base = random.normal(50, 20, size=300)
    first, second = mean_estimate(base), mean_estimate(base + random.normal(0.5, 1, size=300))
    assert second.interval[0] < first.value
    assert (second - first).interval[0] > 0
    assert (second - first).p_value < 0.001
    assert (first - first).p_value == 1


def test_repeats_that_disagree_widen_the_interval():
    repeats = [mean_estimate(np.full(100, score, float)) for score in (40, 50, 60)]
    mean = over_repeats(repeats, seed=0)
    assert mean.value == 50
    assert mean.interval[0] < 45 < 55 < mean.interval[1]


def test_a_large_set_is_resampled_alike_in_little_memory(monkeypatch):
    scores = np.random.default_rng(0).normal(size=50)
    at_once = mean_estimate(scores).resampled
    monkeypatch.setattr(significance, "_BLOCK_SENTENCES", 10)
    assert mean_estimate(scores).resampled == pytest.approx(at_once, abs=1e-5)
