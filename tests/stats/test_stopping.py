from collections import Counter
from itertools import product

import numpy as np
import pytest

from passk_eval.evaluation import StopRule
from passk_eval.stats.calibrated import variances
from passk_eval.stats.counts import Counts, follows_rule, stopping_point
from passk_eval.stats.distributions import stopped
from passk_eval.stats.power import simulate_run

N = 8
PATHS = np.array(list(product([False, True], repeat=N)))
# An expectation is a polynomial of degree N in the rate, so N + 1 rates prove an identity.
RATES = np.linspace(0, 1, N + 1)
CHANCES = np.array([np.where(PATHS, p, 1 - p).prod(axis=1) for p in RATES])
RULES = [StopRule(r, N, floor) for r in (1, 2, 3, N, N + 1) for floor in (0, 1, 2, 3, 5, N, N + 4)]


def ends_of_every_path(rule):
    n = np.array([stopping_point(path, rule) for path in PATHS])
    return Counts(n, np.array([path[:t].sum() for path, t in zip(PATHS, n, strict=True)]), rule)


@pytest.mark.parametrize("rule", RULES, ids=str)
def test_the_estimate_and_its_variance_are_unbiased_over_every_path(rule):
    ends = ends_of_every_path(rule)
    for k in range(1, N + 1):
        estimates, truth = ends.pass_at(k), 1 - (1 - RATES) ** k
        assert CHANCES @ estimates == pytest.approx(truth, abs=1e-13)
        if 2 * k <= N:
            true_variance = CHANCES @ estimates**2 - truth**2
            assert CHANCES @ variances(ends, k) == pytest.approx(true_variance, abs=1e-13)


def test_the_plain_estimator_is_biased_on_the_same_paths():
    ends = ends_of_every_path(StopRule(2, N))
    assert (CHANCES @ (ends.c / ends.n) - RATES).max() > 0.05


def test_there_is_no_variance_past_half_of_the_planned_n():
    with pytest.raises(ValueError, match="half"):
        variances(ends_of_every_path(StopRule(2, N)), N // 2 + 1)


@pytest.mark.parametrize("rule", RULES, ids=str)
def test_the_possible_ends_and_their_chances_are_those_of_the_paths(rule):
    paths = ends_of_every_path(rule)
    ends, chances = stopped(rule, RATES)
    for n, c, chance in zip(ends.n, ends.c, chances.T, strict=True):
        assert chance == pytest.approx(CHANCES @ ((paths.n == n) & (paths.c == c)), abs=1e-13)
    possible = set(zip(paths.n.tolist(), paths.c.tolist(), strict=True))
    for n in range(1, N + 3):
        for c in range(n + 1):
            assert follows_rule(np.array(n), np.array(c), rule) == ((n, c) in possible)


@pytest.mark.parametrize("rule", [StopRule(2, N), StopRule(3, N, 5)], ids=str)
def test_a_prefix_tells_as_soon_as_it_reaches_the_stopping_point(rule):
    for path in PATHS:
        used = stopping_point(path, rule)
        told = [stopping_point(path[:length], rule) for length in range(N + 1)]
        assert told == [None] * used + [used] * (N + 1 - used)


def test_samples_past_the_planned_n_are_not_used():
    assert stopping_point(np.array([0, 0, 1, 0, 1], bool), StopRule(2, 4)) == 4


@pytest.mark.parametrize("rule", [StopRule(2, N), StopRule(3, N, 5)], ids=str)
def test_simulated_runs_end_where_real_ones_would(rule):
    run = simulate_run(np.full(100_000, 0.4), N, rule, np.random.default_rng(0))
    seen = Counter(zip(run.n.tolist(), run.c.tolist(), strict=True))
    ends, chances = stopped(rule, np.array([0.4]))
    found = [seen[n, c] / len(run.n) for n, c in zip(ends.n, ends.c, strict=True)]
    assert sum(found) == pytest.approx(1)
    assert found == pytest.approx(chances[0], abs=0.005)
