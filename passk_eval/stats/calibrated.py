"""A test on a fixed benchmark that keeps its stated error rate, and its two halves.

The permutation test asks what the difference would be if both checkpoints were the same on every
problem. The normal test uses each problem's own variance.
"""

import math
from functools import lru_cache, reduce
from statistics import NormalDist

import numpy as np

from passk_eval.evaluation import StopRule
from passk_eval.stats.convolution import Distribution, Terms, convolve
from passk_eval.stats.counts import (
    Counts,
    Inference,
    Paired,
    Strata,
    distinct,
    mean_difference,
    problem_weight,
)
from passk_eval.stats.distributions import hypergeometric, miss_outcomes
from passk_eval.stats.estimators import TIE, Floats, miss_at_k

_NOTABLE_TIE = 0.001
_MANY = 64
"""Past this many problems, spreading three events more thinly changes nothing."""


def calibrated_test(strata: Strata, k: int, alpha: float) -> Inference:
    """The more cautious of two tests, each of which holds where the other fails.

    The permutation test is exact for equal checkpoints, however few the problems. The normal one
    holds for checkpoints that differ problem by problem and tie on average.
    """
    halves = permutation_test(strata, k, alpha), normal_test(strata, k, alpha)
    return Inference(
        min(half.low for half in halves),
        max(half.high for half in halves),
        max(half.p_value for half in halves),
    )


def permutation_test(strata: Strata, k: int, alpha: float) -> Inference:
    groups: list[Terms] = []
    observed: list[Floats] = []
    for pair in strata:
        weight = problem_weight(pair, strata)
        if pair.base.rule or pair.candidate.rule:
            groups += _sampled_again(pair, k, weight)
            observed += [weight * pair.base.miss_at(k), -weight * pair.candidate.miss_at(k)]
        else:
            groups.append(dealt_again(pair, k, weight))
            observed.append(weight * pair.differences(k))
    null = convolve(groups)
    difference = mean_difference(strata, k)

    sizes = np.abs(null.values) + _tie_allowance(null, np.concatenate(observed))
    order = np.argsort(-sizes, kind="stable")
    sizes, tail = sizes[order], np.cumsum(null.chances[order])
    as_large = np.count_nonzero(sizes >= abs(difference) - TIE)
    p_value = 1.0 if as_large == len(sizes) else float(tail[as_large - 1]) if as_large else 0.0
    reach = float(sizes[min(int(np.searchsorted(tail, alpha)), len(sizes) - 1)])
    return Inference.of(difference - reach, difference + reach, p_value)


def _tie_allowance(null: Distribution, observed: Floats) -> float:
    """What rounding took from the observed outcome, where enough others tie with it to matter."""
    place = null.place(observed)
    if null.chances[np.abs(null.values - place) <= null.step / 2].sum() < _NOTABLE_TIE:
        return 0.0
    return max(0.0, abs(float(observed.sum())) - abs(place))


def dealt_again(pair: Paired, k: int, weight: float = 1.0) -> Terms:
    """Each problem's samples are pooled, and dealt to the two checkpoints at random."""
    (n_base, n_candidate, c), copies = distinct(
        pair.base.n, pair.candidate.n, pair.base.c + pair.candidate.c
    )
    hits, chances = hypergeometric(n_base + n_candidate, c, n_base)
    base = miss_at_k(n_base[:, None], hits, k)
    candidate = miss_at_k(n_candidate[:, None], c[:, None] - hits, k)
    return Terms.of(weight * (base - candidate), chances, copies)


def _sampled_again(pair: Paired, k: int, weight: float) -> list[Terms]:
    """Each checkpoint runs again, under its own rule, at the problem's pooled rate.

    Dealing stopped samples again would condition on the totals, which leaves no power.
    """
    groups = []
    for side, sign in ((pair.base, 1), (pair.candidate, -1)):
        planned = np.full_like(side.n, side.rule.planned_n) if side.rule else side.n
        (n, pooled_n, pooled_c), copies = distinct(
            planned, pair.base.n + pair.candidate.n, pair.base.c + pair.candidate.c
        )
        misses, chances = miss_outcomes(n, side.rule, pooled_c / pooled_n, k)
        groups.append(Terms.of(sign * weight * misses, chances, copies))
    return groups


def normal_test(strata: Strata, k: int, alpha: float) -> Inference:
    seen = sum(
        problem_weight(pair, strata) ** 2 * float(difference_variances(pair, k).sum())
        for pair in strata
    )
    difference = mean_difference(strata, k)
    down, up = (math.sqrt(seen + unseen) for unseen in unseen_variances(strata, k))
    p_value = math.erfc(abs(difference) / (down if difference > 0 else up) / math.sqrt(2))
    z = critical_z(alpha)
    return Inference.of(difference - z * down, difference + z * up, p_value)


def critical_z(alpha: float) -> float:
    return -NormalDist().inv_cdf(alpha / 2)


def difference_variances(pair: Paired, k: int) -> Floats:
    both = variances(pair.base, k) + variances(pair.candidate, k)
    # One sample shows no variance of its own, but the squared difference bounds it (McNemar).
    lone = [(side.n == 1) & (side.rule is None) for side in (pair.base, pair.candidate)]
    single = lone[0] | lone[1]
    return np.where(single, pair.differences(k) ** 2, both) if single.any() else both


def variances(counts: Counts, k: int) -> Floats:
    """The variance of each problem's pass@k: unbiased where 2k <= n, else an upper bound."""
    miss = counts.miss_at(k)
    unbiased = np.maximum(0.0, miss**2 - counts.miss_at(2 * k))
    if counts.rule:
        if 2 * k > counts.rule.planned_n:
            raise ValueError("stopped counts have no variance estimate past half of the planned n")
        return unbiased
    short = 2 * k > counts.n
    if not short.any():
        return unbiased
    one_fewer = miss_at_k(counts.n, np.maximum(counts.c - 1, 0), k)
    return np.where(short, counts.c * (miss - one_fewer) ** 2, unbiased)


def unseen_variances(strata: Strata, k: int) -> tuple[Floats, Floats]:
    """What to add to the variance for the interval's lower end, and for its upper end.

    A problem that was never solved, or never failed, shows no variance, yet has some. Allow for
    one such problem on each side; or, if that is more, for all of them on the side where luck
    would have misled: for the lower end, the base's unsolved and the candidate's unfailed ones.
    """
    lone: list[list[float]] = []
    down: list[Floats] = []
    up: list[Floats] = []
    for pair in strata:
        weight, base, candidate = problem_weight(pair, strata) ** 2, pair.base, pair.candidate
        lone.append([weight * _one_unsolved(x.largest_k, x.rule, k) for x in (base, candidate)])
        down += [weight * _unsolved(base, k), weight * _unfailed(candidate, k)]
        up += [weight * _unsolved(candidate, k), weight * _unfailed(base, k)]
    least = np.array(sum(map(max, zip(*lone, strict=True))))
    return reduce(np.maximum, down, least), reduce(np.maximum, up, least)


def _one_unsolved(n: int, rule: StopRule | None, k: int) -> float:
    return float(_hidden_variances(n, rule, k, failures=False)[1])


def _unsolved(counts: Counts, k: int) -> Floats:
    table = _hidden_variances(counts.largest_k, counts.rule, k, failures=False)
    return table.take((counts.c == 0).sum(axis=-1), mode="clip")


def _unfailed(counts: Counts, k: int) -> Floats:
    table = _hidden_variances(counts.largest_k, counts.rule, k, failures=True)
    return table.take((counts.c == counts.n).sum(axis=-1), mode="clip")


@lru_cache(maxsize=1024)
def _hidden_variances(n: int, rule: StopRule | None, k: int, *, failures: bool) -> Floats:
    """Entry j: the most variance that j problems can hide, if the event that none of them showed
    was expected up to 3 times in all, which is its 95% bound."""
    tries = min(n, max(rule.after, rule.floor)) if rule and failures else n
    problems = np.arange(1, _MANY + 1)
    most = np.minimum(1, 3 / (tries * problems))
    rates = np.union1d(most, np.linspace(0, most[0], 61))
    each = np.maximum.accumulate(true_variances(n, rule, 1 - rates if failures else rates, k))
    return np.r_[0, np.maximum.accumulate(problems * each[np.searchsorted(rates, most)])]


def true_variances(n: int, rule: StopRule | None, rates: Floats, k: int) -> Floats:
    ones = np.ones(len(rates), np.int64)
    return Terms.of(*miss_outcomes(n * ones, rule, rates, k), ones).variances
