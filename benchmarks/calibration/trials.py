"""One comparison, put through the product's own code."""

from collections.abc import Callable, Mapping

import numpy as np

from benchmarks.calibration.screen import surely_inconclusive
from benchmarks.calibration.worlds import World
from passk_eval.analysis.comparison import compare_pairing
from passk_eval.analysis.gate import judge
from passk_eval.analysis.test_choice import SampleSize, choose_test
from passk_eval.analysis.verdict import interval_status, status_at
from passk_eval.checks.pairing import PairedBenchmark, Pairing
from passk_eval.criteria import Criteria, Method, TestName
from passk_eval.evaluation import BenchmarkCounts, Evaluation
from passk_eval.stats.across_problems import across_problems_test
from passk_eval.stats.calibrated import calibrated_test, normal_test
from passk_eval.stats.counts import CANNOT_TELL, Inference, Paired
from passk_eval.stats.subsample import subsample_draws, subsample_test

DEFAULTS = Method()

Trial = Callable[[Paired, np.random.Generator], bool]


def rates_of(
    trials: Mapping[str, Trial], world: World, repetitions: int, seed: int
) -> dict[str, float]:
    """How often each trial comes out true, all on the same comparisons."""
    data_rng, test_rng = np.random.default_rng(seed).spawn(2)
    hits = dict.fromkeys(trials, 0)
    for _ in range(repetitions):
        pair = world(data_rng)
        for name, trial in trials.items():
            hits[name] += bool(trial(pair, test_rng))
    return {name: count / repetitions for name, count in hits.items()}


def picked_test(n: int, k: int) -> TestName:
    return choose_test(DEFAULTS, [k], [SampleSize.planned(n, None)])[0]


def finds_difference(test: str, k: int) -> Trial:
    return lambda pair, rng: _infer(test, pair, k, rng).p_value < DEFAULTS.alpha


def finds_gain(test: str, k: int) -> Trial:
    return lambda pair, rng: _infer(test, pair, k, rng).low > 0


def _infer(test: str, pair: Paired, k: int, rng: np.random.Generator) -> Inference:
    if test == "subsample":
        if surely_inconclusive(pair, k, DEFAULTS):
            return CANNOT_TELL
        draws = subsample_draws(pair, k, m=DEFAULTS.m, iterations=DEFAULTS.iterations, rng=rng)
        return subsample_test(draws, DEFAULTS.alpha)
    if test == "across-problems":
        return across_problems_test([pair], k, DEFAULTS.alpha)
    # The calibrated test is the more cautious of two, so where its quick half finds nothing it
    # finds nothing. Skipping the other half there changes no outcome, and saves hours.
    quick = normal_test([pair], k, DEFAULTS.alpha)
    return quick if quick.p_value >= DEFAULTS.alpha else calibrated_test([pair], k, DEFAULTS.alpha)


def passes_gate(k: int, min_gain: float) -> Trial:
    """`gate --test calibrated -k K --min-gain POINTS`."""
    criteria = Criteria(k=k, min_gain=min_gain, test="calibrated")

    def trial(pair: Paired, rng: np.random.Generator) -> bool:
        if normal_test([pair], k, criteria.alpha).low <= min_gain / 100:
            return False
        return judge(_pairing(pair), criteria).passed

    return trial


def passes_default_gate(min_gain: float, *, alone: bool) -> Trial:
    """By the gate's rule, or by the paper's interval `alone`. No check of the data helps it."""

    def trial(pair: Paired, rng: np.random.Generator) -> bool:
        (row,) = compare_pairing(_pairing(pair), 256, DEFAULTS, findings=[]).rows
        if alone:
            return interval_status(row.low, row.high, min_gain / 100) == "passed"
        return status_at(row, min_gain / 100) == "passed"

    return remembering(trial)


def _pairing(pair: Paired) -> Pairing:
    ids = tuple(map(str, range(len(pair))))
    base, candidate = (
        BenchmarkCounts(name="simulated", ids=ids, n=side.n, c=side.c, stop_rule=side.rule)
        for side in (pair.base, pair.candidate)
    )
    return Pairing(
        Evaluation(label="base", benchmarks=(base,)),
        Evaluation(label="candidate", benchmarks=(candidate,)),
        (PairedBenchmark("simulated", base, candidate),),
        (),
    )


def remembering(trial: Trial) -> Trial:
    """On a few problems the same counts come up again and again."""
    seen: dict[bytes, bool] = {}

    def remembered(pair: Paired, rng: np.random.Generator) -> bool:
        rows = np.stack([pair.base.n, pair.base.c, pair.candidate.n, pair.candidate.c])
        key = rows[:, np.lexsort(rows)].tobytes()
        if key not in seen:
            seen[key] = trial(pair, rng)
        return seen[key]

    return remembered
