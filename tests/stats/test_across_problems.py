import numpy as np
import pytest
from scipy import stats

from passk_eval.stats.across_problems import (
    across_problems_test,
    k_grid,
    pass_curves,
    score_interval,
    simultaneous_band,
)
from passk_eval.stats.counts import CANNOT_TELL, Counts, Paired
from passk_eval.stats.power import simulate_run


def random_pair(problems, seed):
    rng = np.random.default_rng(seed)
    rates = rng.beta(0.4, 0.8, problems)
    return Paired(simulate_run(rates, 32, None, rng), simulate_run(rates**0.9, 48, None, rng))


@pytest.mark.parametrize(("problems", "k", "alpha"), [(5, 1, 0.05), (30, 8, 0.01), (500, 32, 0.1)])
def test_it_matches_scipy(problems, k, alpha):
    pair = random_pair(problems, k)
    expected = stats.ttest_rel(pair.candidate.pass_at(k), pair.base.pass_at(k))
    found = across_problems_test([pair], k, alpha)
    assert found.p_value == pytest.approx(expected.pvalue)
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval(1 - alpha)))


def test_the_average_of_two_benchmarks_matches_welch():
    strata = [random_pair(12, 0), random_pair(200, 1)]
    first, second = (pair.differences(4) / 2 for pair in strata)
    expected = stats.ttest_ind(first, -second, equal_var=False)
    found = across_problems_test(strata, 4, 0.05)
    assert found.p_value == pytest.approx(expected.pvalue)
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval()))


def test_without_variation_it_cannot_tell():
    n = np.full(9, 10)
    uniform_gain = Paired(Counts(n, np.arange(9)), Counts(n, np.arange(9) + 1))
    assert across_problems_test([uniform_gain], 1, 0.05) == CANNOT_TELL
    assert across_problems_test([random_pair(1, 0), random_pair(50, 0)], 1, 0.05) == CANNOT_TELL


def test_a_score_has_the_t_interval():
    scores = random_pair(40, 0).base.pass_at(2)
    expected = stats.ttest_1samp(scores, 0).confidence_interval()
    assert score_interval([scores], 0.05) == pytest.approx(tuple(expected))


def test_a_score_of_zero_has_the_exact_binomial_bound():
    expected = stats.binomtest(0, 30).proportion_ci()
    assert score_interval([np.zeros(30)], 0.05) == pytest.approx(tuple(expected))


def test_the_band_matches_one_multiplier_for_each_problem():
    pair, ks, rng = random_pair(800, 0), k_grid(32), np.random.default_rng(0)
    changes = pass_curves(pair.candidate, ks) - pass_curves(pair.base, ks)
    standardised = stats.zscore(changes, ddof=1) / np.sqrt(799)
    largest = np.abs(rng.standard_normal((8000, 800)) @ standardised).max(axis=1)
    band = simultaneous_band([pair], ks, 0.05, rng)
    assert band.critical_value == pytest.approx(np.quantile(largest, 0.95), abs=0.06)
    assert band.high - band.difference == pytest.approx(band.critical_value * stats.sem(changes))


def test_a_band_at_one_k_is_the_t_interval():
    strata = [random_pair(8, 0), random_pair(60, 1)]
    band = simultaneous_band(strata, k_grid(1), 0.05, np.random.default_rng(0))
    expected = across_problems_test(strata, 1, 0.05)
    assert band.high[0] - band.low[0] == pytest.approx(expected.high - expected.low, rel=0.03)
