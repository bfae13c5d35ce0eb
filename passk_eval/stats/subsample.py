"""The paper's test: m of each problem's samples, drawn again and again without replacement.

Differences are drawn from the distribution of their sum over problems, so the cost hardly grows
with the iterations. Where that is on a grid, the widest terms are drawn directly, to keep ties.
"""

import math

import numpy as np

from passk_eval.stats.convolution import Distribution, Terms, convolve, convolve_exactly
from passk_eval.stats.counts import CANNOT_TELL, Counts, Inference, Paired, distinct
from passk_eval.stats.distributions import hypergeometric
from passk_eval.stats.estimators import TIE, Floats, miss_at_k

_DRAWN_ONE_BY_ONE = 24


def subsample_draws(
    pair: Paired, k: int, *, m: int, iterations: int, rng: np.random.Generator
) -> Floats:
    """The difference in pass@k in each iteration, drawn from its distribution."""
    groups = [subsample_terms(pair.base, k, m), subsample_terms(pair.candidate, k, m, sign=-1)]
    exact = convolve_exactly(groups)
    parts = [exact] if exact else _in_parts(groups)
    return sum((part.draw(iterations, rng) for part in parts), np.zeros(iterations)) / len(pair)


def subsample_terms(counts: Counts, k: int, m: int, sign: int = 1) -> Terms:
    """Each problem's estimate of (1-p)^k from a subsample, in order of (c, n)."""
    (n, c), copies = distinct(counts.n, counts.c)
    hits, chances = hypergeometric(n, c, m)
    return Terms.of(sign * miss_at_k(m, np.arange(m + 1), k)[hits], chances, copies)


def _in_parts(groups: list[Terms]) -> list[Distribution]:
    """The widest terms on their own, so that no grid blurs the ties that a few problems make."""
    parts, rest = [], []
    for terms in groups:
        by_width = np.argsort(-terms.variances, kind="stable")
        widest = np.repeat(by_width, terms.copies[by_width])[:_DRAWN_ONE_BY_ONE]
        parts += [Distribution(terms.values[row], terms.chances[row]) for row in widest]
        left = terms.copies - np.bincount(widest, minlength=len(terms.copies))
        rest.append(Terms(terms.values, terms.chances, left).take(np.flatnonzero(left)))
    return [*parts, convolve(rest)]


def subsample_test(draws: Floats, alpha: float) -> Inference:
    """Percentiles of the draws, chosen so that they exclude 0 exactly when p < alpha."""
    draws = np.where(np.abs(draws) <= TIE, 0.0, np.clip(draws, -1, 1))
    iterations = len(draws)
    p_value = _p_value(int(min((draws <= 0).sum(), (draws >= 0).sum())), iterations)
    rank = math.ceil(alpha * (iterations + 1) / 2)
    while rank >= 0 and _p_value(rank, iterations) >= alpha:
        rank -= 1
    if rank < 0:
        return Inference(CANNOT_TELL.low, CANNOT_TELL.high, p_value)
    draws.sort()
    return Inference(float(draws[rank]), float(draws[-1 - rank]), p_value)


def _p_value(on_the_other_side: int, iterations: int) -> float:
    return min(1.0, 2 * (1 + on_the_other_side) / (iterations + 1))
