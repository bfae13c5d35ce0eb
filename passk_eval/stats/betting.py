"""A test by betting, on results of +1, 0 or -1 (Waudby-Smith and Ramdas, 2024).

If the mean result is at most the threshold, wealth is a supermartingale that starts at 1. By
Ville's inequality it ever reaches 2 / alpha with a chance of at most alpha / 2, however long one
plays. All functions take arrays of tallies as well as numbers.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from passk_eval.stats.estimators import Floats
from passk_eval.stats.power import true_pass_at_k

STAKES = np.array([0.8, 0.4, 0.2, 0.1, 0.05])
_LOWEST = -1 + 1e-12
_HALVINGS = 50
_GATES = 1000
_STEP = 1.02
_LOOKS = 20
_PATIENCE = 10
"""Half of all capital goes to the bets of so many first steps."""
_LOG_MOST_EVIDENCE = math.log(1e30)
"""Trackers store 32-bit numbers."""


class Tally(NamedTuple):
    wins: ArrayLike
    losses: ArrayLike
    games: ArrayLike

    @classmethod
    def of(cls, results: NDArray[np.int64]) -> "Tally":
        return cls((results > 0).sum(), (results < 0).sum(), len(results))

    @property
    def mirrored(self) -> "Tally":
        return Tally(self.losses, self.wins, self.games)


def log_wealth(tally: Tally, threshold: ArrayLike) -> Floats:
    """Of betting that the mean lies above the threshold: the mean over all stakes."""
    wins, losses, games, t = (np.asarray(each)[..., None] for each in (*tally, threshold))
    t = np.maximum(t, _LOWEST)
    logs = sum(
        count * np.log1p(STAKES * (result - t) / (1 + t))
        for result, count in ((1, wins), (-1, losses), (0, games - wins - losses))
    )
    return np.logaddexp.reduce(logs, axis=-1) - math.log(len(STAKES))


def shown_above(tally: Tally, threshold: ArrayLike, alpha: float) -> NDArray[np.bool_]:
    return log_wealth(tally, threshold) >= math.log(2 / alpha)


def shown_below(tally: Tally, threshold: float, alpha: float) -> NDArray[np.bool_]:
    return shown_above(tally.mirrored, -threshold, alpha)


def interval(tally: Tally, alpha: float) -> tuple[Floats, Floats]:
    """The thresholds that neither bet rules out."""
    return _lower_end(tally, alpha), 0.0 - _lower_end(tally.mirrored, alpha)


def p_value(tally: Tally) -> float:
    """Two-sided, for no change, and valid at any stopping time."""
    best = max(float(log_wealth(each, 0.0)) for each in (tally, tally.mirrored))
    return min(1.0, max(2 * math.exp(-max(best, 0)), np.finfo(float).tiny))


def looks_at(results: NDArray[np.int64]) -> NDArray[np.int64]:
    """A row of wins, losses and games at each of a few points in a step. The last is its end."""
    running = np.cumsum([results > 0, results < 0, np.ones_like(results)], axis=1).T
    return running[np.unique(np.linspace(0, len(results) - 1, _LOOKS).round().astype(int))]


def evidence_of_a_fall(earlier: ArrayLike, looks: ArrayLike, margin: float) -> float:
    """That some step's mean result lies below minus the margin: the most at any of the last step's
    `looks`. `earlier` has the last look of each step before it.

    A new bet starts at each step t = 0, 1, ... with the capital 10 / ((t + 10)(t + 11)), so a late
    fall need not win back what earlier bets have lost. With the capital of the steps to come, that
    sums to 1. Without such a fall, the total ever reaches 1 / alpha with a chance of at most alpha.
    """
    steps = np.vstack([np.reshape(earlier, (-1, 3)), np.zeros(3)])
    since = np.cumsum(steps[::-1], axis=0)[::-1]
    by_look_and_bet = Tally(*np.moveaxis(np.asarray(looks)[:, None] + since, -1, 0))
    t = np.arange(len(steps)) + _PATIENCE
    logs = log_wealth(by_look_and_bet.mirrored, margin) + np.log(_PATIENCE / (t * (t + 1)))
    most = min(np.logaddexp.reduce(logs, axis=1).max(), _LOG_MOST_EVIDENCE)
    return math.exp(most) + float(_PATIENCE / (t[-1] + 1))


def _lower_end(tally: Tally, alpha: float) -> Floats:
    """By bisection, since wealth falls as the threshold rises."""
    low, high = (np.full(np.shape(tally.games), end) for end in (-1.0, 1.0))
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        above = shown_above(tally, middle, alpha)
        low, high = np.where(above, middle, low), np.where(above, high, middle)
    return low


class Forecast(NamedTuple):
    passes: float
    samples: float
    """The mean, over both sides."""
    most_samples: float
    """Enough for nine gates in ten."""


def game_length(rates: Floats, k: int) -> Floats:
    """The mean number of samples until one is correct, or k were wrong."""
    return -np.expm1(k * np.log1p(-rates.clip(max=1 - 1e-12))) / rates


def forecast(
    base: Sequence[Floats],
    candidate: Sequence[Floats],
    *,
    k: int,
    alpha: float,
    budget: int,
    rng: np.random.Generator,
) -> Forecast:
    """What a sequential gate would use, by simulating its tallies rather than its samples.

    Each side has, for each benchmark, plausible rates of its problems: one row a draw.
    """
    chances = []
    for ours, theirs in zip(base, candidate, strict=True):
        old, new = true_pass_at_k(ours, k), true_pass_at_k(theirs, k)
        lengths = game_length(ours, k) + game_length(theirs, k)
        chances.append([each.mean(axis=1) for each in (new * (1 - old), old * (1 - new), lengths)])
    win, loss, cost = np.tile(np.mean(chances, axis=0), math.ceil(_GATES / len(base[0])))
    outcomes = np.stack([win, loss, (1 - win - loss).clip(0)], axis=1)
    tallies, games = np.zeros((len(win), 3), np.int64), 0
    needed = np.full(len(win), np.inf)
    while (np.isinf(needed) & (games * cost < budget)).any():
        more = math.ceil((_STEP - 1) * games) or 1
        tallies += rng.multinomial(more, outcomes)
        games += more
        shown = shown_above(Tally(tallies[:, 0], tallies[:, 1], games), 0.0, alpha)
        needed = np.minimum(needed, np.where(shown, games * cost, np.inf))
    used = needed.clip(max=budget)
    return Forecast(float((needed <= budget).mean()), float(used.mean()), np.quantile(used, 0.9))
