"""Inference about a training method: its seeds are the sample."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from passk_eval.stats.calibrated import variances
from passk_eval.stats.counts import SMALLEST_P, Counts, Inference
from passk_eval.stats.estimators import TIE, Floats
from passk_eval.stats.power import POWER

MOST_SEEDS = 1000


def critical_value(parts: Floats, seeds: ArrayLike, alpha: float) -> Floats:
    """How many standard errors a change must reach. `parts` has the variance of each mean.

    Welch's value is too small where a method has very few seeds: it errs 12% of the time with 2
    against 10. There it is blended with Banerjee's (1960), which never errs more than alpha but
    has less power. The weight keeps the rate under 6% at any ratio of spreads.
    """
    from scipy.special import stdtrit

    freedoms = np.subtract(seeds, 1)
    shares = parts / parts.sum(axis=-1, keepdims=True)
    welch = -stdtrit(_welch_freedom(parts, seeds), alpha / 2)
    banerjee = np.sqrt((shares * stdtrit(freedoms, alpha / 2) ** 2).sum(axis=-1))
    fewest, most = freedoms.min(axis=-1), freedoms.max(axis=-1)
    weight = np.maximum(0, (5 - fewest - 3 * fewest / most) / 5)
    return (1 - weight) * welch + weight * banerjee


def _welch_freedom(parts: Floats, seeds: ArrayLike) -> Floats:
    return parts.sum(axis=-1) ** 2 / (parts**2 / np.subtract(seeds, 1)).sum(axis=-1)


def sampling_variance(seeds: Sequence[Sequence[Counts]], k: int) -> tuple[float, bool]:
    """What sampling a checkpoint anew would do to its average pass@k; and is that only a bound?

    `seeds` holds two or more checkpoints' benchmarks. Where n < 2k there is no unbiased estimate,
    and the lower of two bounds stands in: the samples' own, and how the seeds differ by problem.
    """
    total, bounded = 0.0, False
    for same in zip(*seeds, strict=True):
        short = [each for each in same if 2 * k > each.largest_k]
        estimates = [np.var([each.pass_at(k) for each in same], axis=0, ddof=1)] if short else []
        if not any(each.rule or each.largest_k == 1 for each in short):
            estimates.append(np.mean([variances(each, k) for each in same], axis=0))
        total += min(float(each.sum()) / len(each) ** 2 for each in estimates)
        bounded |= bool(short)
    return total / len(seeds[0]) ** 2, bounded


@dataclass(frozen=True)
class Design:
    """The variance between seeds, and their number, in each method or in the paired changes."""

    variances: tuple[float, ...]
    seeds: tuple[int, ...]

    @classmethod
    def of(cls, base: Floats, candidate: Floats, *, paired: bool) -> "Design | None":
        """`None` for scores that do not vary, which say nothing of their spread."""
        groups = [candidate - base] if paired else [base, candidate]
        if max(map(np.ptp, groups)) <= TIE:
            return None
        return cls(tuple(float(x.var(ddof=1)) for x in groups), tuple(map(len, groups)))

    @property
    def error(self) -> float:
        """The standard error of the change."""
        return math.sqrt(np.divide(self.variances, self.seeds).sum())

    def test(self, change: float, alpha: float) -> Inference:
        from scipy.optimize import brentq

        parts = np.divide(self.variances, self.seeds)

        def reach(level: float) -> float:
            return float(critical_value(parts, self.seeds, level)) * self.error

        # The p-value is the level at which the interval just reaches 0.
        if abs(change) <= reach(1):
            p_value = 1.0
        elif abs(change) >= reach(SMALLEST_P):
            p_value = SMALLEST_P
        else:
            log_p = brentq(lambda log: reach(math.exp(log)) - abs(change), math.log(SMALLEST_P), 0)
            p_value = math.exp(log_p)
        return Inference.of(change - reach(alpha), change + reach(alpha), p_value)

    def detectable(self, alpha: float) -> float:
        """The change that these seeds would show with 80% power."""
        return float(self._detectable(np.array(self.seeds), alpha))

    def seeds_needed(self, change: float, alpha: float) -> int | None:
        """Of each method, to show this change with 80% power."""
        sizes = np.arange(2, MOST_SEEDS + 1)
        enough = sizes[self._detectable(sizes[:, None], alpha) <= abs(change)]
        return int(enough[0]) if len(enough) else None

    def growth_needed(self, change: float, sampling_share: float, alpha: float) -> float | None:
        """How many times the samples would do the same; `None` if no number would."""
        room = (change / self.detectable(alpha)) ** 2 - (1 - sampling_share)
        return max(1.0, sampling_share / room) if room > 0 else None

    def _detectable(self, seeds: ArrayLike, alpha: float) -> Floats:
        from scipy.special import stdtrit

        parts = np.array(self.variances) / seeds
        errors = critical_value(parts, seeds, alpha) + stdtrit(_welch_freedom(parts, seeds), POWER)
        return errors * np.sqrt(parts.sum(axis=-1))
