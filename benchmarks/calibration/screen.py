"""Where the subsampling test is sure to find nothing, so that the study need not run it.

By the Berry-Esseen theorem, a sum of independent terms has a distribution function within
0.56 (sum of third absolute moments) / sd^3 of the normal one.
"""

import math
from functools import cache
from statistics import NormalDist

import numpy as np

from passk_eval.criteria import Method
from passk_eval.stats.counts import Counts, Paired
from passk_eval.stats.estimators import Floats
from passk_eval.stats.subsample import subsample_terms


def surely_inconclusive(pair: Paired, k: int, method: Method) -> bool:
    """For sides that each have one n on all problems."""
    base, candidate = (
        _moments(int(side.n[0]), k, method.m)[:, side.c].sum(axis=1)
        for side in (pair.base, pair.candidate)
    )
    _, variance, third = base + candidate
    if variance < 1e-9:
        return False
    z = abs(base[0] - candidate[0]) / math.sqrt(variance)
    smaller_tail = NormalDist().cdf(-z) - 0.56 * third / variance**1.5
    # The test counts that tail among its iterations; allow for seven standard errors of the count.
    needed = method.alpha / 2
    return bool(smaller_tail > needed + 7 * math.sqrt(needed / method.iterations))


@cache
def _moments(n: int, k: int, m: int) -> Floats:
    """Rows of the mean, the variance and the third absolute moment; a column for each c."""
    terms = subsample_terms(Counts(np.full(n + 1, n), np.arange(n + 1)), k, m)
    third = (np.abs(terms.values - terms.means[:, None]) ** 3 * terms.chances).sum(axis=1)
    return np.stack([terms.means, terms.variances, third])
