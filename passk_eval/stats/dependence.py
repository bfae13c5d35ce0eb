"""Whether outcomes depend on what they should not: n, row order, the file or each other.

A z score here is standard normal or less where there is no such dependence.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from passk_eval.evaluation import Flags, Ints
from passk_eval.stats.estimators import Floats

CLEAR_Z = 3.1
"""Leaves room for two sides and a few scores each, within 1% of false alarms in all."""
CLEAR_Z_OF_ONE = 2.6
"""For one score, in one direction."""

_ERRORS_OF_A_BOUND = 1.5
_MOST_GROUPS = 16
_FEWEST_PROBLEMS = 4
_FEWEST_COIN_TOSSES = 12
_SHORTEST_PERIOD = 4
_LEAST_VARIANCE_IN_A_GROUP = 3


def chi_square_z(value: float, freedom: float) -> float:
    """Wilson and Hilferty's cube root."""
    if freedom <= 0:
        return 0.0
    variance = 2 / (9 * freedom)
    return (math.cbrt(value / freedom) - 1 + variance) / math.sqrt(variance)


def n_follows_outcome(benchmarks: Sequence[tuple[Ints, Ints]]) -> float:
    """Of (n, c): whether n goes with a problem's rate, or with how mixed its verdicts are.

    The second sees rules that stop at either extreme.
    """
    found: list[float] = []
    for trait in (_rate, _mixed):
        parts = np.array([_covariance(n, trait(n, c)) for n, c in benchmarks])
        scores = [_z(*parts.sum(axis=0))]
        if len(parts) > 1:
            # One benchmark's own score must stand out from so many.
            handicap = math.sqrt(CLEAR_Z**2 + 2 * math.log(len(parts))) / CLEAR_Z
            scores += [_z(*part) / handicap for part in parts]
        # The other tail of the second is long where n is small, and no rule leads there.
        found += scores if trait is _mixed else map(abs, scores)
    return max(found)


def _rate(n: Ints, c: Ints) -> Floats:
    return c / n


def _mixed(n: Ints, c: Ints) -> Floats:
    with np.errstate(invalid="ignore"):
        return c / n * (n - c) / (n - 1)


def _covariance(n: Ints, values: Floats) -> tuple[float, float]:
    """With the rank of n. Of two variances the larger: small n makes a problem's value noisy."""
    n, values = n[~np.isnan(values)], values[~np.isnan(values)]
    if len(n) < 3:
        return 0, 0
    ordered = np.sort(n)
    ranks = (np.searchsorted(ordered, n) + np.searchsorted(ordered, n, "right")) / len(n) - 1
    values = values - values.mean()
    terms = ranks * values
    shuffled = (ranks**2).sum() * (values**2).sum() / (len(n) - 1)
    return float(terms.sum()), float(max(shuffled, (terms**2).sum()))


def _z(total: float, variance: float) -> float:
    return float(total / math.sqrt(variance)) if variance > 1e-12 else 0.0


def right_ones_first(n: Ints, c: Ints, correct: Flags) -> float:
    """Positive where a problem's right samples come before its wrong ones."""
    hits = np.flatnonzero(correct)
    size, start = np.repeat(n, c), np.repeat(np.cumsum(n) - n, c)
    return _z(
        (0.5 - (hits - start + 0.5) / size).sum(), (c * (n - c) * (n + 1.0) / n**2).sum() / 12
    )


def most_selection(n: Ints, rates: Floats, others: Floats) -> float:
    """An upper bound on how much likelier one outcome was to be kept than the other, as a share.

    Such a loss makes n a line in a problem's true rate. The side's own `rates` share their noise
    with n, so the slope is taken through the other side's, as an instrument.
    """
    x = others - others.mean()
    if len(n) < 10 or not x.any():
        return math.inf

    def slope(y: Floats) -> tuple[float, float]:
        y = y - y.mean()
        found = (x * y).sum() / (x**2).sum()
        return found, math.sqrt(((y - found * x) ** 2).sum() / (len(n) - 2) / (x**2).sum())

    (of_n, error), (of_rates, other_error) = slope(n / n.mean()), slope(rates)
    least = of_rates - _ERRORS_OF_A_BOUND * other_error
    return (abs(of_n) + _ERRORS_OF_A_BOUND * error) / least if least > 0 else math.inf


def kept_score_higher(benchmarks: Sequence[tuple[Floats, Flags]]) -> float:
    """Of (rates, kept): positive where the problems that are kept score above the others."""
    parts = [_covariance(kept.astype(np.int64), rates) for rates, kept in benchmarks]
    return _z(*np.sum(parts, axis=0))


def most_luck_of_the_kept(share: float) -> float:
    """The mean of the best `share` of standard normal draws."""
    normal = NormalDist()
    return normal.pdf(normal.inv_cdf(share)) / share if share < 1 else 0.0


def by_group(n: Ints, correct: Flags, starts: Flags) -> tuple[Ints, Ints]:
    """Samples and correct ones, by problem and group. A problem's groups are numbered from 0.

    Samples come problem by problem, and `starts` marks the first of each group. Neighbours are
    joined where there are many.
    """
    first = np.flatnonzero(starts)
    problem = np.searchsorted(np.cumsum(n), first, "right")
    group = np.arange(len(first)) - np.searchsorted(problem, problem)
    width = -(-(int(group.max()) + 1) // _MOST_GROUPS)
    shape = len(n), int(group.max()) // width + 1
    cells = problem * shape[1] + group // width
    sizes, hits = (
        np.diff(first, append=len(starts)),
        np.add.reduceat(correct, first, dtype=np.int32),
    )
    samples, right = (np.bincount(cells, x, shape[0] * shape[1]) for x in (sizes, hits))
    return samples.reshape(shape).astype(np.int64), right.reshape(shape).astype(np.int64)


def groups_differ(n: Ints, c: Ints) -> float:
    """Of counts by problem and group: in their totals, or problem by problem.

    The first is the test of Cochran, Mantel and Haenszel.
    """
    size, hits = n.sum(axis=1), c.sum(axis=1)
    telling = (hits > 0) & (hits < size) & ((n > 0).sum(axis=1) > 1)
    n, c, size, hits = n[telling], c[telling], size[telling], hits[telling]
    rate = hits / size
    variance = rate * (1 - rate) * size / (size - 1)
    excess, in_groups = c - n * rate[:, None], variance @ n
    used = in_groups >= _LEAST_VARIANCE_IN_A_GROUP
    if used.sum() < 2:
        return 0.0
    totals = (excess.sum(axis=0)[used] ** 2 / in_groups[used]).sum()
    freedom = (n > 0).sum(axis=1) - 1
    mean, scale = freedom @ variance, freedom @ variance**2 / (freedom @ variance)
    each = (excess**2 / np.maximum(n, 1)).sum()
    return max(
        chi_square_z(totals, used.sum() - used.all()), chi_square_z(each / scale, mean / scale)
    )


def common_factor(n: Ints, c: Ints) -> int:
    """How often each sample may have been counted."""
    return int(np.gcd.reduce(np.r_[n, c]))


def counts_look_doubled(n: Ints, c: Ints) -> bool:
    """Each count that could be odd or even is a coin toss, unless the counts follow a pattern."""
    tossed = c[(c > 0) & (c < n)]
    return (
        len(tossed) >= _FEWEST_COIN_TOSSES
        and len(np.unique(np.diff(tossed))) > 4
        and common_factor(n, c) > 1
    )


def verdicts_recur(n: Ints, c: Ints, correct: Flags) -> bool:
    """Whether nearly every problem's verdicts are one sequence, written several times over."""
    mixed = np.flatnonzero((c > 0) & (c < n))
    spared = len(mixed) // 10
    if len(mixed) < _FEWEST_PROBLEMS or (np.gcd(n, c)[mixed] == 1).sum() > spared:
        return False
    evidence = 0.0
    for start, size, rate in zip(*(x[mixed] for x in (np.cumsum(n) - n, n, c / n)), strict=True):
        verdicts = correct[start : start + size].tobytes()
        period = (verdicts * 2).find(verdicts, 1)
        if period == size:
            spared -= 1
            if spared < 0:
                return False
        elif period >= _SHORTEST_PERIOD:
            evidence -= (size - period) * np.log(rate**2 + (1 - rate) ** 2)
    return bool(evidence > 10)
