"""The scores of one or more evaluations."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, get_args

import numpy as np

from passk_eval.analysis.result import Result
from passk_eval.analysis.test_choice import SampleSize, choose_ks, default_ks, sizes_of
from passk_eval.checks import source_notices
from passk_eval.criteria import Ks, check_choice
from passk_eval.errors import PasskError, name_some
from passk_eval.evaluation import BenchmarkCounts, Evaluation
from passk_eval.notices import Notice
from passk_eval.selection import (
    POOLED,
    Shares,
    check_counts,
    counts_of,
    pooled,
    scopes,
    shares,
    slices_of,
    spoken,
    take,
)
from passk_eval.stats.across_problems import score_interval, spread
from passk_eval.stats.estimators import Floats, pass_all_k
from passk_eval.stats.majority import majority_at_k
from passk_eval.steps import Trainings, trainings

Metric = Literal["pass@k", "pass^k", "maj@k"]
_Measure = tuple[Metric, int]
Votes = Mapping[tuple[str, str], Sequence[Sequence[int]]]
"""For maj@k, by source and benchmark: each problem's votes for each of its wrong answers."""


@dataclass(frozen=True, kw_only=True)
class ScoreRow:
    """The interval is about new problems like these."""

    source: str
    benchmark: str
    metric: Metric
    k: int
    problems: int
    estimate: float
    low: float
    high: float
    health: Shares
    step: int | None = None
    """Where the source is one of several steps of a training run."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Scores(Result):
    alpha: float
    rows: tuple[ScoreRow, ...]
    warnings: tuple[Notice, ...]
    best: tuple[ScoreRow, ...] = ()
    """Of each training run's steps, the one with the highest overall score, for each k."""
    slices: tuple[ScoreRow, ...] = ()
    """With `by`. A source's intervals hold for all of its slices at once."""
    evaluations: tuple[Evaluation, ...] = field(repr=False, compare=False)
    votes: Votes = field(repr=False, compare=False)
    pool: bool = field(default=False, repr=False)


def for_people(scores: Scores) -> Scores:
    """With the largest k that is possible, where pass@256 was left out."""
    if all(notice.code != "k_left_out" for notice in scores.warnings):
        return scores
    ks, notices = default_ks(sizes_of(scores.evaluations))
    if ks is None or ks[-1] == scores.rows[-1].k:
        return scores
    metrics = list(dict.fromkeys(row.metric for row in scores.rows))
    more = score_evaluations(
        scores.evaluations, ks, metrics, scores.votes, alpha=scores.alpha, pool=scores.pool
    )
    return replace(more, warnings=(*notices, *more.warnings))


def check_metrics(metrics: Sequence[str], sizes: Sequence[SampleSize] = ()) -> None:
    for metric in metrics or [""]:
        check_choice("--metric", metric, get_args(Metric))
        for size in sizes:
            if size.rule and metric != "pass@k":
                raise PasskError(
                    f"{metric} would be biased, because {size.place} stops each problem at "
                    f"correct sample {size.rule.after}. Use pass@k, or top the run up by "
                    "sampling it without --stop-after."
                )


def score_evaluations(
    evaluations: Sequence[Evaluation],
    k: Ks,
    metrics: Sequence[Metric],
    votes: Votes,
    *,
    alpha: float,
    pool: bool,
) -> Scores:
    for evaluation in evaluations:
        check_counts(evaluation)
    sizes = sizes_of(evaluations)
    check_metrics(metrics, sizes)
    ks, notices = choose_ks(k, sizes)
    runs = trainings(evaluations)
    steps = {source: step for run in runs.values() for step, source in run.items()}
    rows: list[ScoreRow] = []
    slices: list[ScoreRow] = []
    flat: list[str] = []
    for evaluation in evaluations:
        label, benchmarks = evaluation.label, evaluation.benchmarks
        notices += source_notices(evaluation, benchmarks)
        each = [
            {
                (metric, k): _problem_scores(label, benchmark, metric, k, votes)
                for metric in metrics
                for k in ks
            }
            for benchmark in benchmarks
        ]
        for scope in _scopes(evaluation, each, pool):
            rows += _rows(label, scope, alpha, steps.get(label))
            flat += [
                f"{spoken(scope.name)} at k={k}"
                for (_, k), x in scope.scores.items()
                if not spread(x)
            ]
        parts = _slices(evaluation, each)
        for scope in parts:
            slices += _rows(label, scope, alpha / len(parts), steps.get(label))
    if flat:
        message = (
            f"No variation between problems shows on {name_some(dict.fromkeys(flat))}, so the "
            "t interval cannot tell; the one given is a worst-case bound."
        )
        notices.append(Notice("no_variation", message))
    if runs:
        message = (
            f"The best of {max(map(len, runs.values()))} steps is flattered, since luck helped it "
            "to first place, and a gate on these samples would share that luck. Give all steps to "
            "`passk-eval pick`, which tests its choice on other samples. To report a score, "
            "sample the step again with another --sampling-seed."
        )
        notices.append(Notice("best_of_many", message))
    return Scores(
        alpha=alpha,
        rows=tuple(rows),
        warnings=tuple(dict.fromkeys([*notices, *_coverage_notices(evaluations)])),
        best=_best_steps(rows, runs),
        slices=tuple(slices),
        evaluations=tuple(evaluations),
        votes=votes,
        pool=pool,
    )


def _best_steps(rows: Sequence[ScoreRow], runs: Trainings) -> tuple[ScoreRow, ...]:
    """The earliest, on a tie. A step that lacks some of the benchmarks cannot compete."""
    overall = {(row.source, row.metric, row.k): row for row in rows}.values()
    best = []
    for run in runs.values():
        order = list(run.values())
        own = sorted((x for x in overall if x.source in order), key=lambda x: order.index(x.source))
        most = max(row.problems for row in own)
        for measure in dict.fromkeys((row.metric, row.k) for row in own):
            rivals = [x for x in own if (x.metric, x.k) == measure and x.problems == most]
            best.append(max(rivals, key=lambda row: round(row.estimate, 12)))
    return tuple(best)


class _Scope(NamedTuple):
    """What some rows cover: benchmarks, and each one's per-problem scores by metric and k."""

    name: str
    benchmarks: list[BenchmarkCounts]
    scores: dict[_Measure, list[Floats]]


def _rows(source: str, scope: _Scope, alpha: float, step: int | None) -> Iterator[ScoreRow]:
    health = shares(scope.benchmarks)
    for (metric, k), values in scope.scores.items():
        low, high = score_interval(values, alpha)
        yield ScoreRow(
            source=source,
            benchmark=scope.name,
            metric=metric,
            k=k,
            problems=sum(map(len, values)),
            estimate=float(np.mean([part.mean() for part in values])),
            low=low,
            high=high,
            health=health,
            step=step,
        )


def _scopes(
    evaluation: Evaluation, each: Sequence[dict[_Measure, Floats]], pool: bool
) -> list[_Scope]:
    benchmarks = evaluation.benchmarks
    if pool and len(benchmarks) > 1:
        joined = {key: [np.concatenate([scores[key] for scores in each])] for key in each[0]}
        return [_Scope(POOLED, [pooled(benchmarks, evaluation.label)], joined)]
    return [
        _Scope(
            name, [benchmarks[i] for i in at], {key: [each[i][key] for i in at] for key in each[0]}
        )
        for name, at in scopes([benchmark.name for benchmark in benchmarks], range(len(each)))
    ]


def _slices(evaluation: Evaluation, each: Sequence[dict[_Measure, Floats]]) -> list[_Scope]:
    names = [name for benchmark in evaluation.benchmarks for name in benchmark.slices or ()]
    if not names:
        return []
    (whole,) = _scopes(evaluation, each, pool=True)
    return [
        _Scope(
            name,
            [take(whole.benchmarks[0], at)],
            {key: [x[0][at]] for key, x in whole.scores.items()},
        )
        for name, at in slices_of(names).items()
    ]


def _problem_scores(
    label: str, benchmark: BenchmarkCounts, metric: Metric, k: int, votes: Votes
) -> Floats:
    if metric == "maj@k":
        problems = zip(benchmark.n, benchmark.c, votes[label, benchmark.name], strict=True)
        return np.array([majority_at_k(int(n), int(c), wrong, k) for n, c, wrong in problems])
    if metric == "pass^k":
        return pass_all_k(benchmark.n, benchmark.c, k)
    return counts_of(benchmark).pass_at(k)


def _coverage_notices(evaluations: Sequence[Evaluation]) -> list[Notice]:
    def covered(evaluation: Evaluation) -> dict[str, frozenset[str]]:
        if len(evaluation.benchmarks) == 1:  # Tools name one benchmark differently.
            return {"": frozenset(evaluation.benchmarks[0].ids)}
        return {each.name: frozenset(each.ids) for each in evaluation.benchmarks}

    first = covered(evaluations[0])
    others = [each.label for each in evaluations[1:] if covered(each) != first]
    if not others:
        return []
    message = (
        f"The problems of {name_some(others)} are not those of {evaluations[0].label}, so their "
        "scores may not be comparable. `passk-eval compare --common` pairs them."
    )
    return [Notice("problems_differ", message)]
