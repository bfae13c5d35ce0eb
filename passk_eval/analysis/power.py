"""What a comparison could detect, and at what cost, judging by a pilot."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from passk_eval.analysis.result import Result
from passk_eval.analysis.test_choice import DEFAULT_KS, SampleSize, subsample_obstacle
from passk_eval.checks import source_notices
from passk_eval.criteria import Ks, Method, TestName, asked_ks
from passk_eval.errors import PasskError
from passk_eval.evaluation import BenchmarkCounts, Evaluation, StopRule
from passk_eval.notices import Notice
from passk_eval.selection import AVERAGE, check_counts, counts_of, pooled
from passk_eval.stats.betting import forecast, game_length
from passk_eval.stats.estimators import Floats
from passk_eval.stats.power import POWER, Experiment, Improvement, plausible_rates

DEFAULT_SIZES = (16, 64, 256, 512, 1024, 4096)
DEFAULT_GAINS = (2.0, 5.0, 10.0)
GROWTH = 4
"""More samples and more problems are weighed against each other at this many times the cost."""

_USUAL_N = 1024
_CLEARLY_MORE = 1.3
_LARGEST_N = 100_000
_RATE_DRAWS = 100
_MOST_SIMULATED = 300


@dataclass(frozen=True, kw_only=True)
class PlanRow:
    """Costs are for one checkpoint."""

    k: int
    n: int
    test: TestName
    detectable: float | None
    """The gain shown with 80% power; `None` if the scores leave no room for one so large."""
    samples: int
    tokens: int | None


@dataclass(frozen=True, kw_only=True)
class PlanAdvice:
    """The detectable gain at this n, and with four times the samples or the problems."""

    k: int
    n: int
    test: TestName
    detectable: float | None
    with_more_samples: float | None
    with_more_problems: float | None
    helps: Literal["samples", "problems", "either", "neither"]


@dataclass(frozen=True, kw_only=True)
class SequentialRow:
    """What the games of a sequential gate would use, on both sides, at its default budget."""

    k: int
    gain: float
    passes: float
    """The chance that it passes."""
    samples: int
    """The mean."""
    most_samples: int
    """Enough for nine gates in ten."""
    tokens: int | None
    full_samples: int


@dataclass(frozen=True, kw_only=True, repr=False)
class Plan(Result):
    source: str
    benchmark: str
    problems: int
    alpha: float
    power: float
    m: int
    stop_after: int | None
    min_samples: int
    rows: tuple[PlanRow, ...]
    advice: tuple[PlanAdvice, ...]
    warnings: tuple[Notice, ...]
    sequential: tuple[SequentialRow, ...] = ()
    """A gain is left out if the scores leave no room for it."""


def planned_sizes(k: Ks, sizes: Sequence[int] | None) -> dict[int, list[int]]:
    """The values of n to try at each k."""
    asked = asked_ks(k)
    if sizes is not None and not (sizes and all(1 <= n <= _LARGEST_N for n in sizes)):
        raise PasskError(f"--sizes takes numbers of samples from 1 to {_LARGEST_N:,}; got {sizes}.")
    tried = sorted(set(sizes or DEFAULT_SIZES))
    if asked and max(asked) > tried[-1]:
        raise PasskError(
            f"k={max(asked)} needs at least as many samples, and the largest n planned is "
            f"{tried[-1]}. Name larger ones with --sizes."
        )
    ks = asked or [each for each in DEFAULT_KS if each <= tried[-1]]
    return {each: [n for n in tried if n >= each] for each in ks}


def planned_gains(gains: Sequence[float] | float | None) -> list[float]:
    """From points to fractions."""
    listed = [gains] if isinstance(gains, int | float) else list(gains or DEFAULT_GAINS)
    if not all(0 < gain < 100 for gain in listed):
        raise PasskError(f"--gain is in points, above 0 and below 100; got {gains}.")
    return sorted({gain / 100 for gain in listed})


def plan_from(
    pilot: Evaluation,
    sizes: dict[int, list[int]],
    method: Method,
    *,
    rule: StopRule | None = None,
    gains: Sequence[float] = (),
) -> Plan:
    """The planned runs stop by `rule`, or else as the pilot did, each at its own planned n."""
    check_counts(pilot)
    benchmarks = [pooled(pilot.benchmarks, pilot.label)] if method.pool else list(pilot.benchmarks)
    rule = rule or next((each.stop_rule for each in benchmarks if each.stop_rule), None)
    problems = sum(len(each.ids) for each in benchmarks)
    rng = np.random.default_rng(method.seed)
    rates = [plausible_rates(counts_of(each), _RATE_DRAWS, rng) for each in benchmarks]
    rows: list[PlanRow] = []
    advice: list[PlanAdvice] = []
    sequential: list[SequentialRow] = []
    for k, tried in sizes.items():
        planner = _Planner(rates, benchmarks, k, rule, method)
        rows += [row for n in tried for row in planner.rows(n)]
        advice += planner.advice(_USUAL_N if _USUAL_N in tried else tried[-1])
        sequential += [planner.games(x) for x in gains if x <= planner.improvement.headroom]
    return Plan(
        source=pilot.label,
        benchmark=benchmarks[0].name if len(benchmarks) == 1 else AVERAGE,
        problems=problems,
        alpha=method.alpha,
        power=POWER,
        m=method.m,
        stop_after=rule.after if rule else None,
        min_samples=rule.floor if rule else 0,
        rows=tuple(rows),
        advice=tuple(advice),
        warnings=(*source_notices(pilot, pilot.benchmarks), *_reach_notices(pilot, max(sizes))),
        sequential=tuple(sequential),
    )


class _Planner:
    def __init__(
        self,
        rates: Sequence[Floats],
        pilot: Sequence[BenchmarkCounts],
        k: int,
        rule: StopRule | None,
        method: Method,
    ) -> None:
        self.rates, self.pilot, self.k = rates, pilot, k
        self.improvement = Improvement([_cross_section(each) for each in rates], k)
        self.rule, self.method = rule, method
        self._rows: dict[int, list[PlanRow]] = {}

    def rows(self, n: int) -> list[PlanRow]:
        if n not in self._rows:
            experiment = self._experiment(n)
            samples = experiment.expected_samples(self.rates)
            self._rows[n] = [
                PlanRow(
                    k=self.k,
                    n=n,
                    test=test,
                    detectable=experiment.detectable(test),
                    samples=round(sum(each.sum() for each in samples)),
                    tokens=self._tokens(samples),
                )
                for test in self._sound_tests(n)
            ]
        return self._rows[n]

    def advice(self, n: int) -> list[PlanAdvice]:
        experiment = self._experiment(n)
        larger = {row.test: row.detectable for row in self.rows(GROWTH * n)}
        advice = []
        for row in self.rows(n):
            samples, problems = larger[row.test], experiment.detectable(row.test, GROWTH)
            advice.append(
                PlanAdvice(
                    k=self.k,
                    n=n,
                    test=row.test,
                    detectable=row.detectable,
                    with_more_samples=samples,
                    with_more_problems=problems,
                    helps=_which_helps(samples, problems),
                )
            )
        return advice

    def games(self, gain: float) -> SequentialRow:
        full = 2 * _USUAL_N * sum(len(benchmark.ids) for benchmark in self.pilot)
        found = forecast(
            self.improvement.rates,
            self.improvement.candidate(gain),
            k=self.k,
            alpha=self.method.alpha,
            budget=full // 2,
            rng=np.random.default_rng([self.method.seed, self.k]),
        )
        lengths = [game_length(each, self.k).mean(axis=0) / each.shape[1] for each in self.rates]
        per_game = sum(each.sum() for each in lengths)
        return SequentialRow(
            k=self.k,
            gain=gain,
            passes=found.passes,
            samples=round(found.samples),
            most_samples=round(found.most_samples),
            tokens=self._tokens([each * found.samples / per_game for each in lengths]),
            full_samples=full,
        )

    def _experiment(self, n: int) -> Experiment:
        return Experiment(
            self.improvement,
            [len(benchmark.ids) for benchmark in self.pilot],
            k=self.k,
            n=n,
            rule=self.rule and replace(self.rule, planned_n=n),
            m=self.method.m,
            alpha=self.method.alpha,
            rng=np.random.default_rng([self.method.seed, self.k, n]),
        )

    def _sound_tests(self, n: int) -> list[TestName]:
        unsound = {
            "subsample": subsample_obstacle(
                self.method.m, self.k, [SampleSize.planned(n, self.rule)]
            ),
            "calibrated": self.rule and 2 * self.k > n,
        }
        return [test for test in get_args(TestName) if not unsound.get(test)]

    def _tokens(self, samples: Sequence[Floats]) -> int | None:
        """At each problem's own length in the pilot, since hard problems take longer answers."""
        total = 0.0
        for benchmark, each in zip(self.pilot, samples, strict=True):
            if benchmark.health.tokens is None:
                return None
            total += float(benchmark.health.tokens / benchmark.n @ each)
        return round(total)


def _cross_section(rates: Floats) -> Floats:
    """Problems at even steps from the hardest to the easiest, so that size costs no time."""
    problems = rates.shape[1]
    kept = min(problems, _MOST_SIMULATED)
    return np.sort(rates, axis=1)[:, ((np.arange(kept) + 0.5) * problems / kept).astype(int)]


def _which_helps(
    samples: float | None, problems: float | None
) -> Literal["samples", "problems", "either", "neither"]:
    if samples is None or problems is None:
        return "samples" if samples else "problems" if problems else "neither"
    if max(samples, problems) < _CLEARLY_MORE * min(samples, problems):
        return "either"
    return "samples" if samples < problems else "problems"


def _reach_notices(pilot: Evaluation, k: int) -> list[Notice]:
    n = min(counts_of(each).largest_k for each in pilot.benchmarks)
    if n >= k:
        return []
    message = (
        f"The pilot has n={n}, so the figures at k={k} rest on a guess about rates too small for "
        f"it to show. A pilot with -n {k} would firm them up."
    )
    return [Notice("small_pilot", message)]
