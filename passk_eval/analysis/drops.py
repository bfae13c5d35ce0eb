"""The benchmarks on which a candidate is shown to be worse, whatever the average says.

Holm's correction holds the chance of naming any benchmark wrongly under alpha.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from passk_eval.checks.pairing import Pairing
from passk_eval.stats import betting
from passk_eval.stats.across_problems import across_problems_test
from passk_eval.stats.calibrated import calibrated_test
from passk_eval.stats.counts import holm, mean_difference
from passk_eval.stats.games import BASE, CANDIDATE, Series


@dataclass(frozen=True)
class Drop:
    benchmark: str
    k: int
    difference: float
    p_value: float


def shown_drops(tested: Sequence[Drop], alpha: float) -> tuple[Drop, ...]:
    """Of all changes that were tested, with corrected p-values; the largest drop first."""
    corrected = holm([each.p_value for each in tested])
    found = [
        replace(each, p_value=p_value)
        for each, p_value in zip(tested, corrected, strict=True)
        if p_value < alpha and each.difference < 0
    ]
    return tuple(sorted(found, key=lambda each: each.difference))


def drops_in_counts(
    pairing: Pairing, ks: Iterable[int], test: str, alpha: float
) -> tuple[Drop, ...]:
    """The calibrated test stands in for the paper's, which never decides alone."""
    run = across_problems_test if test == "across-problems" else calibrated_test
    tested = []
    for k in ks:
        for pair in pairing.benchmarks:
            difference = mean_difference([pair.counts], k)
            p_value = run([pair.counts], k, alpha).p_value if difference < 0 else 1.0
            tested.append(Drop(pair.name, k, difference, p_value))
    return shown_drops(tested, alpha)


def drops_in_games(
    played: Iterable[tuple[Series, int]], benchmarks: np.ndarray, alpha: float
) -> tuple[Drop, ...]:
    """Of each series with its number of games. `benchmarks` names that of each problem.

    A bet holds however the games were stopped. A game's first try is also a game at k=1.
    """
    tested = []
    for series, games in played:
        names = benchmarks[np.array(series.problems(0, games), dtype=int)]
        at_once = [_solved_at_once(series, side, games) for side in (BASE, CANDIDATE)]
        by_k = {1: at_once[1] - at_once[0], series.rules.k: series.results(0, games)}
        for k, results in by_k.items():
            for name in np.unique(names).tolist():
                own = results[names == name]
                p_value = betting.p_value(betting.Tally.of(own))
                tested.append(Drop(name, k, float(own.mean()), p_value))
    return shown_drops(tested, alpha)


def _solved_at_once(series: Series, side: int, games: int) -> np.ndarray:
    tries = np.subtract(series.ends[side][:games], series.starts[side][:games])
    return np.where(tries == 1, series.solved[side][:games], 0)
