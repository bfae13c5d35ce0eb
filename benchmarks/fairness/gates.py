"""python -m benchmarks.fairness.gates [--trials N]: writes results/gate_errors.json.

How often the gate errs on samples that we drew: by refusing a fair comparison, by passing a
candidate that gained only from lost samples, and in its checks on benchmarks and lengths.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.fairness.drawn import BUDGET, Model, Store
from benchmarks.fairness.sides import generator, shifted
from benchmarks.figures import save_figures
from passk_eval.criteria import Criteria, GateTest

Pair = Callable[[np.random.Generator], tuple[Model, Model]]

N = 64
GAIN = 0.6
"""The largest, in logits: about 10 points. Each trial takes any share of it."""
SHARED_BY_BOTH: dict[str, dict[str, Any]] = {
    "nothing": {},
    "two texts a problem, known to be random": {"wordings": 1},
    "six texts a problem, from a server": {"wordings": 3, "random": None},
    "5% cut off": {"truncated": 0.05},
    "30% cut off": {"truncated": 0.3},
    "2% blank": {"blank": 0.02},
    "1% timed out": {"timed_out": 0.01},
    "1% redrawn, seeds ignored": {"redrawn": 0.01},
}
OF_THE_BASE = {
    "30% cut off": {"truncated": 0.3},
    "30% blank": {"blank": 0.3},
    "10% timed out": {"timed_out": 0.1},
}


def endings(name: str, pair: Pair, sizes: Sequence[int], criteria: Criteria, trials: int) -> Any:
    """In percent."""
    rng = generator(name, criteria.test)
    found = Counter(Store(rng, pair(rng), sizes, N).ending(criteria) for _ in range(trials))
    return {ending: round(100 * count / trials, 2) for ending, count in sorted(found.items())}


def alike(size: int, gain: float, base: dict[str, Any], candidate: dict[str, Any]) -> Pair:
    def pair(rng: np.random.Generator) -> tuple[Model, Model]:
        rates = rng.beta(0.6, 0.8, size)
        return Model(rates, **base), Model(shifted(rates, gain * rng.random()), **candidate)

    return pair


def dropping(changes: Sequence[float]) -> Pair:
    """On benchmarks of 30 problems, by just these amounts."""

    def pair(rng: np.random.Generator) -> tuple[Model, Model]:
        rates = rng.uniform(0.1, 0.8, 30 * len(changes))
        return Model(rates), Model(rates + np.repeat(changes, 30))

    return pair


def growing(ratio: float, typical: float, runaway: float = 0) -> Pair:
    """The mean grows by just this ratio, of which the runaways are a part."""

    def pair(rng: np.random.Generator) -> tuple[Model, Model]:
        rates, lengths = rng.uniform(0.1, 0.5, 30), typical * rng.uniform(0.5, 1.5, 30)
        rest = (ratio - runaway * BUDGET / lengths.mean()) / (1 - runaway)
        return Model(rates, lengths), Model(rates + 0.3, rest * lengths, runaway=runaway)

    return pair


def measure(test: GateTest, trials: int) -> dict[str, Any]:
    plain = Criteria(k=1, test=test, m=N // 2, iterations=400)
    if test == "sequential":
        plain, trials = replace(plain, budget=4000), trials // 5
    each = replace(plain, min_gain=-20, no_worse={"each:1": 5})
    ratio = replace(plain, max_length_ratio=1.5)
    cases: dict[str, tuple[Pair, Sequence[int], Criteria]] = {
        "fair: a benchmark of 8 beside one of 60": (alike(68, GAIN, {}, {}), [60, 8], plain),
        "each: all 8 at the margin": (dropping([-0.05] * 8), [30] * 8, each),
        "each: one of 3 at the margin": (dropping([-0.05, 0.2, 0.2]), [30] * 3, each),
        "length: at the ratio": (growing(1.5, 500), [30], ratio),
        "length: at the ratio, short replies": (growing(1.5, 20), [30], ratio),
        "length: at the ratio by 1% runaways": (growing(1.5, 200, 0.01), [30], ratio),
        "length: unchanged": (growing(1, 500), [30], ratio),
        "length: fivefold": (growing(5, 200), [30], ratio),
    }
    for name, both in SHARED_BY_BOTH.items():
        cases[f"fair: {name}"] = alike(30, GAIN, both, both), [30], plain
    for name, base in OF_THE_BASE.items():
        for k in (1, 32):
            cases[f"tie at k={k}, base {name}"] = alike(30, 0, base, {}), [30], replace(plain, k=k)
    if test in ("subsample", "across-problems"):
        # Their lengths are tested, and their passes retested, as the calibrated test's are.
        cases = {name: case for name, case in cases.items() if name.startswith("each")}
    return {name: endings(name, *cases[name], trials) for name in sorted(cases)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=600, help="a case; a fifth if sequential")
    trials = parser.parse_args().trials
    tests: list[GateTest] = ["subsample", "calibrated", "across-problems", "sequential"]
    save_figures("gate_errors", {"trials": trials, **{x: measure(x, trials) for x in tests}})


if __name__ == "__main__":
    main()
