from collections import Counter
from fractions import Fraction
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from passk_eval.evaluation import StopRule
from passk_eval.stats.calibrated import calibrated_test, normal_test, permutation_test
from passk_eval.stats.counts import Counts, Paired, mean_difference
from passk_eval.stats.estimators import miss_at_k
from passk_eval.stats.power import simulate_run


def paired(problems):
    """Each problem is (base n, base c, candidate n, candidate c)."""
    columns = np.array(problems).T
    return Paired(Counts(*columns[:2]), Counts(*columns[2:]))


def enumerated_p(benchmarks, k):
    """Every way to deal every problem's samples, in rationals."""

    def miss(n, c):
        return Fraction(comb(n - c, k), comb(n, k))

    null, observed = {Fraction(0): Fraction(1)}, 0
    for problems in benchmarks:
        for n, c, other_n, other_c in problems:
            observed += (miss(n, c) - miss(other_n, other_c)) / len(problems)
            total, grown = c + other_c, Counter()
            for dealt in range(max(0, total - other_n), min(n, total) + 1):
                ways = comb(n, dealt) * comb(other_n, total - dealt)
                change = (miss(n, dealt) - miss(other_n, total - dealt)) / len(problems)
                for value, chance in null.items():
                    grown[value + change] += chance * Fraction(ways, comb(n + other_n, total))
            null = grown
    return float(sum(chance for value, chance in null.items() if abs(value) >= abs(observed)))


@st.composite
def small_case(draw):
    k = draw(st.integers(1, 4))

    def side():
        n = draw(st.integers(k, 8))
        return n, draw(st.integers(0, n))

    sizes = draw(st.sampled_from([[1], [2], [4], [1, 3], [2, 2]]))
    return [[(*side(), *side()) for _ in range(size)] for size in sizes], k


@given(small_case())
def test_the_permutation_p_value_matches_full_enumeration(case):
    benchmarks, k = case
    found = permutation_test([paired(problems) for problems in benchmarks], k, 0.05)
    assert found.p_value == pytest.approx(enumerated_p(benchmarks, k), abs=1e-9)


@pytest.mark.parametrize("k", [1, 2, 6])
def test_it_matches_enumeration_on_a_lattice_of_many_problems(k):
    counts = np.random.default_rng(k).binomial(6, [0.2, 0.27], (40, 2)).tolist()
    problems = [(6, base, 6, candidate) for base, candidate in counts]
    found = permutation_test([paired(problems)], k, 0.05)
    assert found.p_value == pytest.approx(enumerated_p([problems], k), abs=1e-9)


@given(small_case(), st.sampled_from([0.0513, 0.21]))
def test_the_interval_excludes_zero_exactly_when_p_is_under_alpha(case, alpha):
    benchmarks, k = case
    strata = [paired(problems * 3) for problems in benchmarks]
    found = calibrated_test(strata, k, alpha)
    assert -1 <= found.low <= mean_difference(strata, k) <= found.high <= 1
    assert 0 < found.p_value <= 1
    assert (found.low > 0 or found.high < 0) == (found.p_value < alpha)


def test_ties_survive_rounding_to_a_grid():
    lone = [(300, 0, 300, 1)] * 14 + [(300, 1, 300, 0)] * 6
    saturated = [(300, 70 + i, 300, 70 + i) for i in range(10)]
    found = permutation_test([paired(lone + saturated)], 77, 0.05)
    assert found.p_value == pytest.approx(enumerated_p([lone], 77), abs=1e-6)


@pytest.mark.parametrize("k", [1, 37, 256])
def test_the_null_matches_dealing_at_random_on_unequal_benchmarks(k):
    rng = np.random.default_rng(k)
    strata, null = [], 0
    for problems in (30, 173):
        rates = rng.beta(0.2, 0.6, problems)
        pair = Paired(simulate_run(rates, 1024, None, rng), simulate_run(rates, 700, None, rng))
        total = pair.base.c + pair.candidate.c
        dealt = rng.hypergeometric(total, 1724 - total, 1024, (6000, problems))
        null += (miss_at_k(1024, dealt, k) - miss_at_k(700, total - dealt, k)).mean(axis=1) / 2
        strata.append(pair)
    assert_matches(permutation_test(strata, k, 0.05), null, mean_difference(strata, k))


@pytest.mark.parametrize("k", [1, 64])
@pytest.mark.parametrize("candidate_rule", [None, StopRule(4, 256, 10), StopRule(8, 256)])
def test_the_stopped_null_matches_running_again_at_the_pooled_rate(k, candidate_rule):
    rng = np.random.default_rng(k)

    def run(rates):
        return Paired(
            simulate_run(rates, 256, StopRule(8, 256), rng),
            simulate_run(rates, 256, candidate_rule, rng),
        )

    pair = run(rng.beta(0.2, 0.6, 40))
    pooled = (pair.base.c + pair.candidate.c) / (pair.base.n + pair.candidate.n)
    null = run(np.tile(pooled, (6000, 1))).differences(k).mean(axis=1)
    assert_matches(permutation_test([pair], k, 0.05), null, mean_difference([pair], k))


def assert_matches(found, null, difference):
    assert found.p_value == pytest.approx((np.abs(null) >= abs(difference)).mean(), abs=0.025)
    assert found.high - difference == pytest.approx(np.quantile(np.abs(null), 0.95), rel=0.05)


def test_the_normal_half_is_the_textbook_test_at_k_1():
    base, candidate = np.array([10, 50, 70]) / 100, np.array([20, 55, 80]) / 100
    pair = paired([(100, 10, 100, 20), (100, 50, 100, 55), (100, 70, 100, 80)])
    seen = (base * (1 - base) + candidate * (1 - candidate)).sum() / 99
    z = 0.25 / np.sqrt(seen + 2 * 0.03 * 0.97 / 100)
    assert normal_test([pair], 1, 0.05).p_value == pytest.approx(2 * norm.sf(z))


def test_one_sample_a_problem_gives_mcnemar():
    agree = [(1, 1, 1, 1)] * 300 + [(1, 0, 1, 0)] * 150
    pair = paired(agree + [(1, 0, 1, 1)] * 35 + [(1, 1, 1, 0)] * 15)
    exact = 2 * sum(comb(50, wins) for wins in range(16)) / 2**50
    assert calibrated_test([pair], 1, 0.05).p_value == pytest.approx(exact, abs=1e-9)


@pytest.mark.parametrize(("rare", "level", "sure"), [(2, 0.5, 1), (28, 1 / 14, 2)])
def test_a_sparse_tie_does_not_raise_false_alarms(rare, level, sure):
    rng = np.random.default_rng(0)
    base = np.repeat([1 - (1 - level) ** (1 / 16), 0], [rare, sure])
    rates = base, np.repeat([0, 1.0], [rare, sure])
    p_values = [
        normal_test([Paired(*(simulate_run(x, 16, None, rng) for x in rates))], 16, 0.05).p_value
        for _ in range(500)
    ]
    assert np.mean(np.array(p_values) < 0.05) < 0.06
