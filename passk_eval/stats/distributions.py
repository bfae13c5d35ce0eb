"""How one problem's counts can fall out, for many problems at once: one row each."""

import math
from functools import lru_cache

import numpy as np

from passk_eval.evaluation import Ints, StopRule
from passk_eval.stats.counts import Counts, ended_on_a_hit, floor_of
from passk_eval.stats.estimators import Floats

_NEVER = -1e4
"""Stands for log 0, so that 0 * log 0 is 0."""


def hypergeometric(n: Ints, c: Ints, drawn: Ints | int) -> tuple[Ints, Floats]:
    """The number of correct samples among `drawn` of the n, and its chances."""
    n, c, m = (column[:, None] for column in np.broadcast_arrays(n, c, drawn))
    mean = m * (c / n)
    hits, real = _plausible(
        mean, mean * (1 - c / n) * (1 - m / n), np.maximum(0, m - (n - c)), np.minimum(m, c)
    )
    log_factorial = _log_factorials(int(n.max()))
    logs = -(
        log_factorial[hits]
        + log_factorial[c - hits]
        + log_factorial[m - hits]
        + log_factorial[n - c - m + hits]
    )
    return hits, _normalised(logs, real)


def binomial(n: Ints, rates: Floats) -> tuple[Ints, Floats]:
    n, rates = (column[:, None] for column in np.broadcast_arrays(n, rates))
    hits, real = _plausible(n * rates, n * rates * (1 - rates), np.zeros_like(n), n)
    return hits, _normalised(_log_choose(n, hits) + _log_likelihood(n, hits, rates), real)


def stopped(rule: StopRule, rates: Floats) -> tuple[Counts, Floats]:
    """Every pair of counts at which the rule can stop, and its chances."""
    floor, r, planned = floor_of(rule), rule.after, rule.planned_n
    at_floor = np.arange(r, floor + 1)
    on_a_hit = np.arange(max(r, floor + 1), planned + 1)
    at_the_end = np.arange(min(r, planned + 1))
    n = np.r_[np.full_like(at_floor, floor), on_a_hit, np.full_like(at_the_end, planned)]
    c = np.r_[at_floor, np.full_like(on_a_hit, r), at_the_end]
    fixed = ended_on_a_hit(n, c, rule)
    logs = _log_choose(n - fixed, c - fixed) + _log_likelihood(n, c, rates[:, None])
    return Counts(n, c, rule), _normalised(logs, np.True_)


def miss_outcomes(n: Ints, rule: StopRule | None, rates: Floats, k: int) -> tuple[Floats, Floats]:
    """The values that the estimate of (1-p)^k takes at these true rates, and their chances."""
    if rule:
        ends, chances = stopped(rule, rates)
        return ends.miss_at(k), chances
    hits, chances = binomial(n, rates)
    return Counts(n[:, None], hits).miss_at(k), chances


def _plausible(mean: Floats, variance: Floats, low: Ints, high: Ints) -> tuple[Ints, np.ndarray]:
    """The counts near the mean, padded to one width, and which of them are not padding."""
    reach = 7.5 * np.sqrt(variance) + 12
    low = np.maximum(low, np.floor(mean - reach).astype(np.int64))
    high = np.minimum(high, np.ceil(mean + reach).astype(np.int64))
    counts = low + np.arange((high - low).max() + 1)
    return np.minimum(counts, high), counts <= high


def _normalised(logs: Floats, real: np.ndarray | np.bool_) -> Floats:
    chances = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -100)) * real
    return chances / chances.sum(axis=1, keepdims=True)


def _log_likelihood(n: Ints, c: Ints, rates: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        right, wrong = np.maximum(np.log(rates), _NEVER), np.maximum(np.log1p(-rates), _NEVER)
    return c * right + (n - c) * wrong


def _log_choose(n: Ints, c: Ints) -> Floats:
    log_factorial = _log_factorials(int(n.max()))
    return log_factorial[n] - log_factorial[c] - log_factorial[n - c]


def _log_factorials(largest: int) -> Floats:
    return _log_factorial_table(1 << largest.bit_length())


@lru_cache(maxsize=8)
def _log_factorial_table(length: int) -> Floats:
    return np.fromiter(map(math.lgamma, range(1, length + 1)), float, length)
