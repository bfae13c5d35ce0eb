"""Inference about new problems like these, at one k or at all: the problems are the sample."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from passk_eval.evaluation import Ints
from passk_eval.stats.counts import CANNOT_TELL, Counts, Inference, Strata, mean_difference
from passk_eval.stats.estimators import TIE, Floats

_EVERY_K_UP_TO = 1024
_DRAWS = 20_000
_DRAWS_AT_ONCE = 500


@dataclass(frozen=True)
class Spread:
    """The standard error of an unweighted average of benchmark means."""

    error: float
    freedom: float


def spread(benchmarks: Sequence[Floats]) -> Spread | None:
    """`None` where no variation between problems can be seen."""
    if min(map(len, benchmarks)) < 2 or max(np.ptp(values) for values in benchmarks) <= TIE:
        return None
    sizes = np.array([len(values) for values in benchmarks])
    parts = np.array([values.var(ddof=1) for values in benchmarks]) / sizes
    freedom = parts.sum() ** 2 / (parts**2 / (sizes - 1)).sum()  # Welch and Satterthwaite
    return Spread(math.sqrt(parts.sum()) / len(benchmarks), float(freedom))


def across_problems_test(strata: Strata, k: int, alpha: float) -> Inference:
    """The paired t-test, stratified by benchmark."""
    from scipy.special import stdtr

    found = spread([pair.differences(k) for pair in strata])
    if found is None:
        return CANNOT_TELL
    difference = mean_difference(strata, k)
    p_value = 2 * float(stdtr(found.freedom, -abs(difference) / found.error))
    reach = critical_t(found.freedom, alpha) * found.error
    return Inference.of(difference - reach, difference + reach, p_value)


def score_interval(benchmarks: Sequence[Floats], alpha: float) -> tuple[float, float]:
    """For the average of per-problem scores between 0 and 1."""
    mean = float(np.mean([scores.mean() for scores in benchmarks]))
    found = spread(benchmarks)
    if found is None:
        # All problems agree. This share of other problems could still go unseen, scoring anything.
        unseen = 1 - (alpha / 2) ** (1 / min(map(len, benchmarks)))
        return mean * (1 - unseen), mean + (1 - mean) * unseen
    reach = critical_t(found.freedom, alpha) * found.error
    return max(0.0, mean - reach), min(1.0, mean + reach)


def critical_t(freedom: float, alpha: float) -> float:
    from scipy.special import stdtrit

    return -float(stdtrit(freedom, alpha / 2))


@dataclass(frozen=True, eq=False)
class Band:
    base: Floats
    candidate: Floats
    difference: Floats
    low: Floats
    high: Floats
    critical_value: float


def k_grid(largest: int) -> Ints:
    """Every k up to 1024; beyond that the curve is so smooth that steps of 1% lose nothing."""
    ks = np.arange(1, min(largest, _EVERY_K_UP_TO) + 1)
    if largest <= _EVERY_K_UP_TO:
        return ks
    steps = int(np.log(largest / _EVERY_K_UP_TO) / np.log(1.01)) + 2
    return np.union1d(ks, np.rint(np.geomspace(_EVERY_K_UP_TO, largest, steps)).astype(np.int64))


def pass_curves(counts: Counts, ks: Ints) -> Floats:
    """One row for each problem, one column for each k of a `k_grid`."""
    n, c = (column[:, None].astype(float) for column in counts.unbiased())
    dense = min(len(ks), _EVERY_K_UP_TO)
    curves = np.empty((len(n), len(ks)))
    # In place, since this matrix is most of the memory of a comparison.
    misses = curves[:, :dense]
    np.subtract(n, np.arange(dense), out=misses)
    np.divide(c, misses.clip(1, out=misses), out=misses)
    np.subtract(1, misses, out=misses)
    misses[n - c <= np.arange(dense)] = 0
    np.subtract(1, np.cumprod(misses, axis=1, out=misses), out=misses)
    for column in range(dense, len(ks)):
        curves[:, column] = counts.pass_at(int(ks[column]))
    return curves


def simultaneous_band(strata: Strata, ks: Ints, alpha: float, rng: np.random.Generator) -> Band:
    """A sup-t band over problems, stratified by benchmark."""
    base, candidate = np.zeros(len(ks)), np.zeros(len(ks))
    residuals = []
    for pair in strata:
        before, after = pass_curves(pair.base, ks), pass_curves(pair.candidate, ks)
        base += before.mean(axis=0) / len(strata)
        candidate += after.mean(axis=0) / len(strata)
        after -= before
        after -= after.mean(axis=0)
        after /= len(strata) * np.sqrt(len(pair) * max(1, len(pair) - 1))
        residuals.append(after)
    difference = np.where(np.abs(candidate - base) <= TIE, 0.0, candidate - base)

    parts = np.array([np.einsum("ij,ij->j", rows, rows) for rows in residuals])
    errors = np.sqrt(parts.sum(axis=0))
    sizes = np.array([len(pair) for pair in strata])
    known = (errors > TIE) & (sizes.min() > 1)
    critical, reach = 0.0, np.full(len(ks), 2.0)
    if known.any():
        shares = parts[:, known] / errors[known] ** 2
        freedom = float((1 / (shares**2 / (sizes[:, None] - 1)).sum(axis=0)).min())
        for rows in residuals:
            rows /= np.where(known, errors, np.inf)
        critical = _critical_value(_pivoted_cholesky(residuals), freedom, alpha, rng)
        reach[known] = critical * errors[known]
    low, high = np.maximum(-1, difference - reach), np.minimum(1, difference + reach)
    return Band(base, candidate, difference, low, high, critical)


def _critical_value(
    factors: Floats, freedom: float, alpha: float, rng: np.random.Generator
) -> float:
    """The quantile of the largest |t| over k, under Gaussian multipliers on the problems.

    The multiplied sum is Gaussian with the residuals' covariance. Curves are smooth, so that has
    a rank of 10 or so, and a draw needs that many numbers rather than one for each problem.
    """
    batches = rng.standard_normal((_DRAWS // _DRAWS_AT_ONCE, _DRAWS_AT_ONCE, len(factors)))
    largest = np.concatenate([np.abs(batch @ factors).max(axis=1) for batch in batches])
    # The errors are estimates too, which matters on 30 problems.
    largest = largest / np.sqrt(rng.chisquare(freedom, _DRAWS) / freedom)
    return float(np.sort(largest)[min(_DRAWS - 1, int((1 - alpha) * _DRAWS))])


def _pivoted_cholesky(residuals: Sequence[Floats]) -> Floats:
    """Rows F with F'F equal to the sum of R'R over the residuals, to within 1e-6."""
    factors = np.empty((0, residuals[0].shape[1]))
    unexplained = np.sum([np.einsum("ij,ij->j", rows, rows) for rows in residuals], axis=0)
    while unexplained.max() > 1e-6:
        pivot = int(unexplained.argmax())
        row = sum(rows[:, pivot] @ rows for rows in residuals) - factors[:, pivot] @ factors
        row /= np.sqrt(unexplained[pivot])
        factors = np.vstack([factors, row])
        unexplained -= row**2
    return factors
