import numpy as np
import pytest

from passk_eval.analysis.power import plan_from, planned_sizes
from passk_eval.criteria import Method
from passk_eval.errors import PasskError
from passk_eval.evaluation import StopRule
from passk_eval.stats.across_problems import across_problems_test
from passk_eval.stats.calibrated import calibrated_test
from passk_eval.stats.counts import Counts, Paired
from passk_eval.stats.power import Improvement, plausible_rates, simulate_run
from tests.evaluations import benchmark, evaluation, sampled


def planned(pilot, k, sizes, pool=False, **rest):
    return plan_from(evaluation("pilot", pilot), planned_sizes(k, sizes), Method(pool=pool), **rest)


def test_at_k_1_it_agrees_with_the_textbook_formula():
    pilot = benchmark([5000] * 1000, 10_000, health={"tokens": [70_000] * 1000})
    plan = planned(pilot, 1, [1024])
    rows = {row.test: row for row in plan.rows}
    error = np.sqrt(2 * 0.25 / 1024 / 1000)
    assert rows["calibrated"].detectable == pytest.approx(2.80 * error, rel=0.06)
    # A subsample of a quarter has three times the variance of the whole about it.
    assert rows["subsample"].detectable == pytest.approx((1.96 * 3**0.5 + 0.84) * error, rel=0.06)
    assert (rows["calibrated"].samples, rows["calibrated"].tokens) == (1_024_000, 7_168_000)
    helps = {advice.test: advice.helps for advice in plan.advice}
    assert (helps["subsample"], helps["calibrated"]) == ("problems", "either")


def test_the_real_test_has_the_promised_power():
    c = sampled(np.geomspace(0.001, 0.5, 40), 64)
    plan = planned(benchmark(c, 64), 32, [64])
    gain = next(row.detectable for row in plan.rows if row.test == "calibrated")
    rng = np.random.default_rng(1)
    base = plausible_rates(Counts(np.full(40, 64), np.array(c)), 300, rng)
    (candidate,) = Improvement([base], 32).candidate(gain)
    found = [
        calibrated_test([Paired(*(simulate_run(x, 64, None, rng) for x in rates))], 32, 0.05).low
        for rates in zip(base, candidate, strict=True)
    ]
    assert np.mean(np.array(found) > 0) == pytest.approx(0.8, abs=0.1)


def test_the_t_test_has_the_promised_power_where_few_problems_can_gain():
    c = np.array([0] * 9 + [1, 1, 2, 3] + list(range(6, 108, 6)))
    plan = planned(benchmark(c, 128), 256, [1024])
    gain = next(row.detectable for row in plan.rows if row.test == "across-problems")
    rng = np.random.default_rng(1)
    base = plausible_rates(Counts(np.full(30, 128), c), 1000, rng)
    (candidate,) = Improvement([base], 256).candidate(gain)
    pairs = [
        Paired(*(simulate_run(x, 1024, None, rng) for x in rates))
        for rates in zip(base, candidate, strict=True)
    ]
    found = [across_problems_test([pair], 256, 0.05).low > 0 for pair in pairs]
    assert np.mean(found) == pytest.approx(0.8, abs=0.1)


def test_stopping_cuts_the_cost_and_rules_out_what_it_would_bias():
    plan = planned(benchmark([5000] * 20, 10_000), 8, [8, 1024], rule=StopRule(16, 0))
    assert [(row.n, row.test) for row in plan.rows] == [
        (8, "across-problems"),
        (1024, "calibrated"),
        (1024, "across-problems"),
    ]
    assert plan.rows[-1].samples == pytest.approx(20 * 32, rel=0.03)


def test_a_saturated_benchmark_has_no_room():
    plan = planned(benchmark([60] * 10, 64), 256, [1024])
    assert {row.detectable for row in plan.rows} == {None}
    assert [notice.code for notice in plan.warnings] == ["small_pilot"]


def test_problems_that_all_agree_promise_nothing_that_a_t_test_cannot_show():
    assert {row.detectable for row in planned(benchmark([1024] * 30), 1, [16]).rows} == {None}
    # One sample each: the test needs 4 of the 30 to be solved, and so 5 or more on average.
    plan = planned(benchmark([0] * 30), 1, [1])
    gain = next(row.detectable for row in plan.rows if row.test == "across-problems")
    assert 4 / 30 < gain < 6 / 30


def test_k_beyond_every_size_is_refused():
    with pytest.raises(PasskError, match="--sizes"):
        planned_sizes(64, [16])
