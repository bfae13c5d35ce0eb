from fractions import Fraction
from itertools import combinations
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from passk_eval.stats.across_problems import k_grid, pass_curves
from passk_eval.stats.counts import Counts, holm
from passk_eval.stats.estimators import miss_at_k, pass_all_k, pass_at_k
from passk_eval.stats.majority import majority_at_k


def exact_pass(n, c, k):
    return 1 - Fraction(comb(n - c, k), comb(n, k))


@pytest.mark.parametrize("n", [1, 2, 7, 1024, 100_000])
def test_pass_at_k_matches_rationals(n):
    edges = sorted({x for x in (0, 1, 2, 256, n // 300, n // 2, n - 256, n - 1, n) if 0 <= x <= n})
    for k in edges[1:]:
        # C(n-c, k) / C(n, k) is symmetric in c and k; the smaller one keeps the integers short.
        exact = [float(exact_pass(n, max(c, k), min(c, k))) for c in edges]
        assert pass_at_k(n, edges, k) == pytest.approx(exact, rel=1e-13, abs=0)


@given(
    st.lists(st.tuples(st.integers(0, 300), st.integers(0, 300)), min_size=1), st.integers(1, 40)
)
def test_problems_may_each_have_their_own_n(counts, k):
    c = np.array([right for right, _ in counts])
    n = np.array([max(k, right + wrong) for right, wrong in counts])
    exact = [float(exact_pass(int(a), int(b), k)) for a, b in zip(n, c, strict=True)]
    assert pass_at_k(n, c, k) == pytest.approx(exact, abs=1e-14)
    assert miss_at_k(n, c, k) == pytest.approx(1 - np.array(exact), abs=1e-14)


def test_many_large_sizes_are_worked_through_in_parts():
    n = np.arange(99_950, 100_000)
    assert pass_at_k(n, 60_000, 2) == pytest.approx(
        [float(exact_pass(int(size), 60_000, 2)) for size in n], rel=1e-12
    )


def test_pass_all_k_matches_rationals():
    assert pass_all_k(10, [0, 2, 3, 7, 10], 3) == pytest.approx([0, 0, 1 / 120, 35 / 120, 1])


def test_curves_agree_with_the_estimator_on_the_sparse_grid_too():
    counts = Counts(np.array([3000, 3000, 5000]), np.array([0, 2, 4000]))
    ks = k_grid(3000)
    assert ks[-1] == 3000 and len(ks) < 1200
    expected = np.array([counts.pass_at(int(k)) for k in ks[::37]]).T
    assert pass_curves(counts, ks)[:, ::37] == pytest.approx(expected, abs=1e-12)


def test_holm_on_a_worked_example():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])


def vote(samples):
    votes = {answer: samples.count(answer) for answer in samples if answer is not None}
    winners = [answer for answer, count in votes.items() if count == max(votes.values())]
    return ("right" in winners) / len(winners) if winners else 0


def ballot(c, wrong, blank):
    return ["right"] * c + [i for i, size in enumerate(wrong) for _ in range(size)] + [None] * blank


@given(st.integers(0, 4), st.lists(st.integers(1, 3), max_size=3), st.integers(0, 2), st.data())
def test_majority_matches_every_subset(c, wrong, blank, data):
    samples = ballot(c, wrong, blank) or [None]
    k = data.draw(st.integers(1, len(samples)))
    expected = np.mean([vote(subset) for subset in combinations(samples, k)])
    assert majority_at_k(len(samples), c, wrong, k) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("k", [1, 16, 256, 1000])
def test_majority_matches_simulation_at_full_size(k):
    samples = ballot(200, [201, 190, 60, *[1] * 300], 73)
    rng = np.random.default_rng(0)
    sizes = [200, 201, 190, 60, *[1] * 300, 73]
    votes = rng.multivariate_hypergeometric(sizes, k, 4000, method="count")[:, :-1]
    leaders = (votes == votes.max(axis=1, keepdims=True)) & (votes > 0)
    expected = (leaders[:, 0] / np.maximum(1, leaders.sum(axis=1))).mean()
    assert majority_at_k(len(samples), 200, sizes[1:-1], k) == pytest.approx(expected, abs=0.025)
