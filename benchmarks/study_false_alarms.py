"""False alarms between equal methods: the tests on seeds, and the checkpoint test beside them.

A seed is a checkpoint whose problems' success rates all move by its luck, which is normal or
skewed. It is then sampled and scored. The checkpoint test sees the first seed of each method.
"""

import argparse
from collections.abc import Callable
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import betaincinv, stdtr

from benchmarks.figures import save_figures
from passk_eval.stats.calibrated import calibrated_test
from passk_eval.stats.counts import Counts, Paired
from passk_eval.stats.estimators import Floats
from passk_eval.stats.seeds import critical_value

ALPHA, N, SMALLER_SD = 0.05, 1024, 0.005
RATES = np.linspace(0.3, 0.7, 30)
SEEDS = ((2, 2), (3, 3), (5, 5), (10, 10), (2, 3), (2, 10), (3, 10), (5, 10))
RATIOS = (1, 2, 3, 5)

Luck = Callable[[np.random.Generator, tuple[int, int]], Floats]
# Each has mean 0 and variance 1. The skewed one has a long tail of seeds that went badly.
LUCK: dict[str, Luck] = {
    "normal": lambda rng, size: rng.standard_normal(size),
    "skewed": lambda rng, size: 1 - rng.standard_exponential(size),
}


def alarms(*groups: Floats) -> np.ndarray:
    """Each row is a study: of two methods' scores, or of their paired changes."""
    seeds = [each.shape[1] for each in groups]
    parts = np.stack([each.var(axis=1, ddof=1) for each in groups], axis=-1) / seeds
    change = groups[0].mean(axis=1) - sum(each.mean(axis=1) for each in groups[1:])
    varies = parts.sum(axis=1) > 0
    change, parts = change[varies], parts[varies]
    return abs(change) > critical_value(parts, seeds, ALPHA) * np.sqrt(parts.sum(axis=1))


def cell(
    luck: Luck, seeds: tuple[int, int], ratio: int, studies: int, checkpoints: int
) -> dict[str, float]:
    """The first method has the larger spread, and never more seeds: the hard case for Welch."""
    rng = np.random.default_rng([*seeds, ratio])
    counts = [
        rng.binomial(N, (RATES + sd * luck(rng, (studies, size))[..., None]).clip(0, 1))
        for size, sd in zip(seeds, (ratio * SMALLER_SD, SMALLER_SD), strict=True)
    ]
    base, candidate = (each.mean(axis=-1) / N for each in counts)
    found = {"welch": alarms(base, candidate)}
    if seeds[0] == seeds[1]:
        found["paired"] = alarms(candidate - base)
        n = np.full(len(RATES), N)
        firsts = (Paired(*(Counts(n, c[i, 0]) for c in counts)) for i in range(checkpoints))
        p_values = np.array([calibrated_test([x], 1, ALPHA).p_value for x in firsts])
        found["checkpoint"] = p_values < ALPHA
    return {test: round(float(each.mean()), 4) for test, each in found.items()}


def worst_rate(first: int, second: int, alpha: float = ALPHA) -> float:
    """For normal scores, at the worst ratio of spreads. By integration, not simulation.

    Given how the sum of squares divides between the methods, which follows a beta distribution,
    the change over the root of that sum follows Student's.
    """
    freedoms = np.array([first - 1, second - 1])
    divided = betaincinv(*freedoms / 2, (np.arange(300) + 0.5) / 300)
    squares = np.stack([divided, 1 - divided], axis=-1) * freedoms.sum() / freedoms
    rates = []
    for ratio in np.geomspace(0.01, 1000, 26):
        parts = squares * [ratio, 1] / (ratio + 1)
        needed = critical_value(parts, [first, second], alpha) * np.sqrt(parts.sum(axis=-1))
        rates.append(2 * stdtr(freedoms.sum(), -needed).mean())
    return round(float(max(rates)), 4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=30_000)
    parser.add_argument("--checkpoints", type=int, default=300)
    given = parser.parse_args()
    cells = [
        {"luck": name, "seeds": f"{seeds[0]} and {seeds[1]}", "ratio": ratio}
        | cell(luck, seeds, ratio, given.studies, given.checkpoints)
        for name, luck in LUCK.items()
        for seeds in SEEDS
        for ratio in RATIOS
    ]
    exact = {
        f"{first} and {second}": [worst_rate(first, second), worst_rate(first, second, ALPHA / 10)]
        for first, second in combinations_with_replacement((*range(2, 11), 15, 30, 100, 1000), 2)
    }
    save_figures(
        "study_false_alarms", vars(given) | {"sampled": cells, "worst_at_5_and_0.5_percent": exact}
    )


if __name__ == "__main__":
    main()
