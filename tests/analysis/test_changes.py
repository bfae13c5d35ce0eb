from itertools import combinations

import numpy as np
import pytest

from passk_eval.analysis.changes import at_equal_tries, problem_changes, without_lone_samples
from passk_eval.analysis.comparison import compare_pairing
from passk_eval.checks.pairing import pair_up
from passk_eval.criteria import Method
from passk_eval.evaluation import BenchmarkCounts, Evaluation, StopRule


def side(c, n=16, rule=None):
    ids = tuple(map(str, range(len(c))))
    n = np.broadcast_to(n, len(c))
    counts = BenchmarkCounts(name="b", ids=ids, n=n, c=np.array(c), stop_rule=rule)
    return Evaluation(label="x", benchmarks=(counts,))


def compared(base, candidate):
    return compare_pairing(pair_up(base, candidate), [1, 8], Method(m=8, iterations=500, seed=3))


def test_forgotten_and_gained():
    changes = problem_changes(compared(side([3, 0, 0, 2]), side([0, 1, 0, 2])))
    assert [each.row for each in changes if each.forgotten] == [0]
    assert [each.row for each in changes if each.gained] == [1]


def test_a_rate_under_early_stopping_leaves_out_the_last_sample():
    stopped = side([4, 1], n=[7, 16], rule=StopRule(after=4, planned_n=16))
    rates = [each.base_rate for each in problem_changes(compared(stopped, side([1, 1])))]
    assert rates == pytest.approx([3 / 6, 1 / 16])


def test_each_what_if_is_the_comparison_of_the_edited_counts():
    base, candidate = [1, 1, 5, 0], [0, 1, 9, 2]
    no_base, no_candidate = [0, 0, 5, 0], [0, 0, 9, 2]
    cases = without_lone_samples(compared(side(base), side(candidate)))
    assert [(case.base_lone, case.candidate_lone) for case in cases] == [(2, 0), (0, 1), (2, 1)]
    edited = [(no_base, candidate), (base, no_candidate), (no_base, no_candidate)]
    assert [case.rows for case in cases] == [compared(*map(side, e)).overall for e in edited]


def test_a_side_without_lone_samples_has_no_what_if():
    assert len(without_lone_samples(compared(side([1, 2]), side([2, 2])))) == 1
    assert without_lone_samples(compared(side([0, 2]), side([2, 2]))) == []


def test_equal_tries_against_every_way_to_cut_the_samples():
    base, candidate = [1, 3, 0, 6], [0, 0, 1, 1]
    fair = at_equal_tries(pair_up(side(base, n=6), side(candidate, n=2)))
    forgotten = gained = 0
    for ours, theirs in zip(base, candidate, strict=True):
        solved = np.mean([min(two) < ours for two in combinations(range(6), 2)])
        forgotten += solved * (not theirs)
        gained += (1 - solved) * bool(theirs)
    assert (fair.forgotten, fair.gained) == pytest.approx((forgotten, gained))
    assert (fair.base_tries, fair.candidate_tries, fair.is_uneven) == (6, 2, True)


def test_stopping_early_is_no_lack_of_tries():
    stopped = side([4, 1, 0], n=[7, 16, 16], rule=StopRule(after=4, planned_n=16))
    fair = at_equal_tries(pair_up(stopped, side([0, 0, 3])))
    assert (fair.forgotten, fair.gained, fair.is_uneven) == (2, 1, False)
