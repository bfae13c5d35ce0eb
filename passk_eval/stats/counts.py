"""The one data shape of the statistics, also where sampling stopped early, and a test's result."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from passk_eval.evaluation import Ints, StopRule
from passk_eval.stats.estimators import TIE, Floats, miss_at_k, pass_at_k

SMALLEST_P = 1e-9
"""No p-value is reported below this: it is the accuracy of the convolutions."""


@dataclass(frozen=True, eq=False)
class Counts:
    """One checkpoint on one benchmark. With a rule, the counts are those at the stopping point."""

    n: Ints
    c: Ints
    rule: StopRule | None = None
    _misses: dict[int, Floats] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def largest_k(self) -> int:
        """The largest k at which pass@k has an unbiased estimate."""
        return self.rule.planned_n if self.rule else int(self.n.min())

    def unbiased(self) -> tuple[Ints, Ints]:
        return unbiased_counts(self.n, self.c, self.rule) if self.rule else (self.n, self.c)

    def miss_at(self, k: int) -> Floats:
        if k not in self._misses:
            self._misses[k] = miss_at_k(*self.unbiased(), k)
        return self._misses[k]

    def pass_at(self, k: int) -> Floats:
        return pass_at_k(*self.unbiased(), k)


@dataclass(frozen=True, eq=False)
class Paired:
    """Two checkpoints on the same problems, in the same order."""

    base: Counts
    candidate: Counts

    def __len__(self) -> int:
        """Problems lie along the last axis; a simulation stacks its runs along the first."""
        return self.base.n.shape[-1]

    def differences(self, k: int) -> Floats:
        """Candidate minus base, per problem."""
        return self.base.miss_at(k) - self.candidate.miss_at(k)


Strata = Sequence[Paired]
"""Benchmarks whose unweighted average is tested; usually just one."""


@dataclass(frozen=True)
class Inference:
    """An interval for a difference, and the two-sided p-value of a difference of 0."""

    low: float
    high: float
    p_value: float

    @classmethod
    def of(cls, low: float, high: float, p_value: float) -> "Inference":
        """Kept to what a difference of two scores, and a p-value, can be."""
        return cls(
            max(-1.0, without_dust(low)),
            min(1.0, without_dust(high)),
            min(1.0, max(SMALLEST_P, p_value)),
        )


CANNOT_TELL = Inference(-1.0, 1.0, 1.0)


def mean_difference(strata: Strata, k: int) -> float:
    return without_dust(float(sum(x.differences(k).sum() / len(x) for x in strata)) / len(strata))


def problem_weight(pair: Paired, strata: Strata) -> float:
    """What one problem of this benchmark counts for in the average."""
    return 1 / (len(pair) * len(strata))


def without_dust(value: float) -> float:
    return 0.0 if abs(value) <= TIE else value


def distinct(*columns: Ints) -> tuple[list[Ints], Ints]:
    """The different rows of these columns, in order, and how often each occurs."""
    order = np.lexsort(columns)
    rows = np.stack(columns)[:, order]
    starts = np.flatnonzero(np.r_[True, (rows[:, 1:] != rows[:, :-1]).any(axis=0)])
    return list(rows[:, starts]), np.diff(np.r_[starts, len(order)])


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrected p-values: the chance of any false alarm among those under alpha is under alpha."""
    order = np.argsort(p_values, kind="stable")
    stepped = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(1.0, np.maximum.accumulate(stepped))
    return adjusted.tolist()


def floor_of(rule: StopRule) -> int:
    return min(rule.floor, rule.planned_n)


def stopping_point(correct: NDArray[np.bool_], rule: StopRule) -> int | None:
    """How many samples, in index order, the rule uses; `None` if these are too few to tell."""
    hits = np.flatnonzero(correct[: rule.planned_n])
    if len(hits) >= rule.after:
        used = max(int(hits[rule.after - 1]) + 1, floor_of(rule))
    else:
        used = rule.planned_n
    return used if used <= len(correct) else None


def ended_on_a_hit(n: Ints, c: Ints, rule: StopRule) -> NDArray[np.bool_]:
    """Where the last sample was the r-th correct one, and so was correct by construction."""
    return (c == rule.after) & (n > floor_of(rule))


def follows_rule(n: Ints, c: Ints, rule: StopRule) -> NDArray[np.bool_]:
    """Where the rule can have stopped at these counts."""
    return (
        (ended_on_a_hit(n, c, rule) & (n <= rule.planned_n))
        | ((c >= rule.after) & (n == floor_of(rule)))
        | ((c < rule.after) & (n == rule.planned_n))
    )


def unbiased_counts(n: Ints, c: Ints, rule: StopRule) -> tuple[Ints, Ints]:
    """Counts on which the usual estimator is unbiased (Girshick, Mosteller and Savage, 1946)."""
    dropped = ended_on_a_hit(n, c, rule)
    return n - dropped, c - dropped
