"""The candidate's mean length over the base's: from whole benchmarks, or from games."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from passk_eval.evaluation import Ints
from passk_eval.stats.across_problems import critical_t, spread
from passk_eval.stats.betting import STAKES
from passk_eval.stats.estimators import Floats
from passk_eval.stats.games import BASE, CANDIDATE, Ending, Rules, Series

LARGEST = 1e6
"""Stands for an interval with no upper end."""
_HEADROOM = 32
_HALVINGS = 40


class Ratio(NamedTuple):
    value: float
    low: float
    high: float


def ratio_of_means(base: Sequence[Floats], candidate: Sequence[Floats], alpha: float) -> Ratio:
    """Of each benchmark's mean lengths by problem: a paired t-interval for the ratio's log."""
    before, after = (float(np.mean([x.mean() for x in side])) for side in (base, candidate))
    value = after / before
    if min(map(len, base)) < 2:
        return Ratio(value, 0.0, LARGEST)
    found = spread([theirs - value * ours for ours, theirs in zip(base, candidate, strict=True)])
    if found is None:
        return Ratio(value, value, value)
    reach = min(critical_t(found.freedom, alpha) * found.error / after, math.log(LARGEST))
    return Ratio(value, value * math.exp(-reach), min(LARGEST, value * math.exp(reach)))


class RatioSeries(Series):
    """A game is one sample of each side, and `rules.threshold` the ratio to stay under.

    A bet must be small enough to survive the longest possible response. That is the token budget,
    or, while responses are far shorter, 32 times the longest so far.
    """

    def __init__(self, rules: Rules, tokens: Callable[[int, int], Ints], budget: int) -> None:
        super().__init__(rules)
        self._tokens, self._budget = tokens, budget
        self._lengths = np.empty((2, 0))

    def ratio(self, games: int) -> Ratio:
        base, candidate = self._lengths[:, :games].sum(axis=1)
        if not base:
            return Ratio(1.0, 0.0, LARGEST)
        enough = math.log(2 / self.rules.alpha)
        low = _edge(lambda ratio: self._wealth(ratio, games, over=True)[-1] < enough)
        high = _edge(lambda ratio: self._wealth(ratio, games, over=False)[-1] >= enough)
        return Ratio(float(candidate / base), low, high)

    def reached(self, first: int) -> dict[Ending, np.ndarray]:
        problems = self.problems(first, self.games)
        new = []
        for side in (BASE, CANDIDATE):
            tokens = {problem: self._tokens(side, problem) for problem in set(problems)}
            starts = self.starts[side][first:]
            new.append([tokens[each][at] for each, at in zip(problems, starts, strict=True)])
        self._lengths = np.hstack([self._lengths, new])
        under, over = (
            self._wealth(self.rules.threshold, self.games, over=way)[first:]
            for way in (False, True)
        )
        return {
            "passed": under >= math.log(2 / self.rules.alpha),
            "failed": over >= math.log(2 / self.rules.failing_alpha),
        }

    def _wealth(self, ratio: float, games: int, *, over: bool) -> Floats:
        """Its log after each game, from betting that the true ratio is over, or under, this."""
        base, candidate = lengths = self._lengths[:, :games]
        longest = np.r_[0, np.maximum.accumulate(lengths.max(axis=0))][:-1]
        bound = np.maximum(longest, np.minimum(self._budget, _HEADROOM * longest))
        gains = candidate / ratio - base if over else ratio * base - candidate
        results = np.divide(gains, bound, out=np.zeros(games), where=bound > 0).clip(min=-1)
        logs = np.log1p(STAKES[:, None] * results).cumsum(axis=1)
        return np.logaddexp.reduce(logs, axis=0) - math.log(len(STAKES))


def _edge(is_beyond: Callable[[float], bool]) -> float:
    """The ratio at which this turns true, by bisection of its log."""
    low, high = 1 / LARGEST, LARGEST
    for _ in range(_HALVINGS):
        middle = math.sqrt(low * high)
        if is_beyond(middle):
            high = middle
        else:
            low = middle
    return high
