import numpy as np
import pytest

from benchmarks.calibration.screen import surely_inconclusive
from passk_eval.criteria import Method
from passk_eval.stats.counts import Paired
from passk_eval.stats.power import shifted, simulate_run
from passk_eval.stats.subsample import subsample_draws, subsample_test


@pytest.mark.parametrize(("k", "largest_shift"), [(1, 0.05), (256, 0.3)])
def test_the_calibration_study_skips_only_what_the_real_test_leaves_unclear(k, largest_shift):
    rng, method, rates = np.random.default_rng(0), Method(), np.geomspace(0.0005, 0.5, 200)
    skipped = found = 0
    for shift in np.linspace(0, largest_shift, 40):
        pair = Paired(*(simulate_run(x, 1024, None, rng) for x in (rates, shifted(rates, shift))))
        draws = subsample_draws(pair, k, m=method.m, iterations=method.iterations, rng=rng)
        significant = subsample_test(draws, method.alpha).p_value < method.alpha
        skip = surely_inconclusive(pair, k, method)
        assert not (skip and significant)
        skipped, found = skipped + skip, found + significant
    assert skipped and found
