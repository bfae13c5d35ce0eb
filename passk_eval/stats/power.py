"""Imagined checkpoints and their runs, and the smallest gain that a test would detect in them.

Whole comparisons are simulated, but each null distribution is taken as normal: running the real
tests thousands of times would take minutes. benchmarks/plan_accuracy.py checks it against them.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from passk_eval.evaluation import Ints, StopRule
from passk_eval.stats.across_problems import critical_t
from passk_eval.stats.calibrated import (
    critical_z,
    dealt_again,
    difference_variances,
    true_variances,
    unseen_variances,
)
from passk_eval.stats.counts import Counts, Paired, floor_of
from passk_eval.stats.estimators import TIE, Floats
from passk_eval.stats.subsample import subsample_terms

_PRIOR = 0.2
_SHIFTS = np.r_[0, np.geomspace(1e-3, 16, 70)]
POWER = 0.8

_SIMULATED_COUNTS = 120_000
_FEWEST_RUNS, _MOST_RUNS = 100, 1000
_STEP, _MOST_STEPS = 1.25, 40


def plausible_rates(counts: Counts, draws: int, rng: np.random.Generator) -> Floats:
    """True rates that could lie behind the counts, one row a draw.

    The prior is U-shaped, as real benchmarks are. Stopping early does not change a posterior.
    """
    shape = draws, len(counts.n)
    return rng.beta(counts.c + _PRIOR, counts.n - counts.c + _PRIOR, shape).clip(1e-12, 1 - 1e-12)


def true_pass_at_k(rates: Floats, k: int) -> Floats:
    return 1 - (1 - rates) ** k


def shifted(rates: Floats, shift: Floats | float) -> Floats:
    """One constant added to every logit."""
    raised = rates * np.exp(shift)
    return raised / (raised + (1 - rates))


class Improvement:
    """Candidates that gain a given amount of average pass@k by a shift of every logit."""

    def __init__(self, rates: Sequence[Floats], k: int) -> None:
        self.rates = rates
        curves = np.array(
            [
                np.mean([true_pass_at_k(shifted(each, shift), k).mean(axis=1) for each in rates], 0)
                for shift in _SHIFTS
            ]
        )
        self._gains = (curves - curves[0]).T

    @property
    def headroom(self) -> float:
        return float(np.median(self._gains[:, -1]))

    def achieved(self, gain: float) -> float:
        """The mean true gain, which falls short where a draw of rates leaves less room."""
        return float(np.minimum(gain, self._gains[:, -1]).mean())

    def candidate(self, gain: float) -> list[Floats]:
        shifts = np.array([np.interp(gain, gains, _SHIFTS) for gains in self._gains])
        return [shifted(each, shifts[:, None]) for each in self.rates]


def simulate_run(rates: Floats, n: int, rule: StopRule | None, rng: np.random.Generator) -> Counts:
    """Counts in the shape of `rates`. With a rule, `n` is its planned n."""
    if rule is None:
        return Counts(np.full(rates.shape, n), rng.binomial(n, rates))
    floor = floor_of(rule)
    early, late = rng.binomial(floor, rates), rng.binomial(n - floor, rates)
    used = np.where(early >= rule.after, floor, n)
    c = np.where(early >= rule.after, early, np.minimum(early + late, rule.after))
    # Given their number, the correct samples lie anywhere: the j-th one's place is beta-binomial.
    stops = (early < rule.after) & (early + late >= rule.after)
    j, hits = rule.after - early[stops], late[stops]
    used[stops] = floor + j + rng.binomial(n - floor - hits, rng.beta(j, hits - j + 1))
    return Counts(used, c, rule)


class Experiment:
    """Both checkpoints sampled n times a problem, and compared on the average at one k.

    `problems` has each benchmark's size. The improvement may cover a cross-section of them.
    """

    def __init__(
        self,
        improvement: Improvement,
        problems: Sequence[int],
        *,
        k: int,
        n: int,
        rule: StopRule | None,
        m: int,
        alpha: float,
        rng: np.random.Generator,
    ) -> None:
        self.improvement, self.k, self.n, self.rule = improvement, k, n, rule
        self.m, self.alpha, self.rng = m, alpha, rng
        draws = len(improvement.rates[0])
        self.problems = np.array(problems)
        self.simulated = np.array([rates.shape[1] for rates in improvement.rates])
        runs = np.clip(_SIMULATED_COUNTS // self.simulated.sum(), _FEWEST_RUNS, _MOST_RUNS)
        self.repeats = math.ceil(runs / draws)
        self.base = self._runs(list(improvement.rates))

    def expected_samples(self, rates: Sequence[Floats]) -> list[Floats]:
        """For each problem of each benchmark, and one checkpoint."""
        if self.rule is None:
            return [np.full(each.shape[1], float(self.n)) for each in rates]
        return [simulate_run(each, self.n, self.rule, self.rng).n.mean(axis=0) for each in rates]

    def detectable(self, test: str, more_problems: int = 1) -> float | None:
        """The gain that is shown with 80% power; `None` if there is no room for one so large.

        `more_problems` multiplies the number of problems, with new ones like the old.
        """

        def lead(gain: float) -> float:
            """Above 0 where the power is reached."""
            return float(np.quantile(self._margins(test, gain, more_problems), 1 - POWER))

        # The noise at no gain is a first guess. Step from it until the sign changes: a t interval
        # widens with the gain, so a lead near 0 does not mean that the gain is nearly enough.
        most = self.improvement.headroom
        if most <= TIE:
            return None
        gain = float(np.clip(-lead(0) / math.sqrt(_STEP), most / 1000, most))
        found = lead(gain)
        for _ in range(_MOST_STEPS):
            if found <= 0 and gain == most:
                return None
            next_gain = gain / _STEP if found > 0 else min(most, gain * _STEP)
            next_found = lead(next_gain)
            if (found > 0) != (next_found > 0):
                return gain + (next_gain - gain) * found / (found - next_found)
            gain, found = next_gain, next_found
        return gain if found > 0 else None

    def _runs(self, rates: list[Floats]) -> list[Counts]:
        tiled = [np.tile(each, (self.repeats, 1)) for each in rates]
        return [simulate_run(each, self.n, self.rule, self.rng) for each in tiled]

    def _margins(self, test: str, gain: float, more_problems: int) -> Floats:
        """The lower end of the interval in each simulated comparison."""
        pairs = list(map(Paired, self.base, self._runs(self.improvement.candidate(gain))))
        differences = [pair.differences(self.k) for pair in pairs]
        sizes = self.problems * more_problems
        coverage = self.simulated / sizes
        means = np.array([each.mean(axis=1) for each in differences])
        # The true mean is known, which takes most of the noise out of the simulation.
        noise = np.sqrt(coverage) @ (means - means.mean(axis=1)[:, None]) / len(pairs)
        found = self.improvement.achieved(gain) + noise

        def summed(variances: Callable[[Paired], Floats]) -> Floats:
            each = np.array([variances(pair).mean(axis=1) for pair in pairs])
            return (1 / sizes) @ each / len(pairs) ** 2

        if test == "subsample":
            table = self._subsample_variance
            variance = summed(lambda pair: table(pair.base.c) + table(pair.candidate.c))
            # At k = m a problem scores 0 or 1, and a tie with 0 counts against the candidate.
            ties = (self.k == self.m and len(pairs) == 1) / sizes[0] / 2
            return found - critical_z(self.alpha) * np.sqrt(variance) - ties
        if test == "calibrated":
            unseen = unseen_variances(pairs, self.k)[0] * coverage[sizes.argmin()] ** 2
            normal = summed(lambda pair: difference_variances(pair, self.k)) + unseen
            variance = np.maximum(normal, summed(self._null_variance))
            return found - critical_z(self.alpha) * np.sqrt(variance)
        if self.simulated.min() < 2:
            return found - 2
        parts = np.array([each.var(axis=1, ddof=1) for each in differences]) / sizes[:, None]
        variance = parts.sum(axis=0) + TIE**2
        freedom = np.median(variance**2 / ((1 / (sizes - 1)) @ (parts + TIE**2) ** 2)).clip(1)
        margins = found - critical_t(freedom, self.alpha) * np.sqrt(variance) / len(pairs)
        # With no variation between problems, the test cannot tell.
        return np.where(variance > 2 * TIE**2, margins, -gain)

    @cached_property
    def _subsample_variance(self) -> Callable[[Ints], Floats]:
        knots = _knots(self.n)
        terms = subsample_terms(Counts(np.full_like(knots, self.n), knots), self.k, self.m)
        return np.interp(np.arange(self.n + 1), knots, terms.variances).take

    def _null_variance(self, pair: Paired) -> Floats:
        rates = (pair.base.c + pair.candidate.c) / (pair.base.n + pair.candidate.n)
        return self._null_variance_by_total[np.rint(2 * self.n * rates).astype(np.int64)]

    @cached_property
    def _null_variance_by_total(self) -> Floats:
        totals = _knots(2 * self.n)
        if self.rule:
            variances = 2 * true_variances(self.n, self.rule, totals / (2 * self.n), self.k)
        else:
            n = np.full_like(totals, self.n)
            pair = Paired(Counts(n, totals // 2), Counts(n, totals - totals // 2))
            variances = dealt_again(pair, self.k).variances
        return np.interp(np.arange(2 * self.n + 1), totals, variances)


def _knots(largest: int) -> Ints:
    """Counts from 0 to `largest`, dense at both ends, where variances change fast."""
    low = np.r_[0, np.rint(np.geomspace(1, largest, 80))].astype(np.int64)
    return np.union1d(low, largest - low)
