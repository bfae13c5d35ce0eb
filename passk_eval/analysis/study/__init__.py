"""Methods against a baseline: tested on their training seeds, or on one checkpoint each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from passk_eval.analysis.comparison import choose_ks_and_test, compare_pairing
from passk_eval.analysis.result import HasAverage, Result
from passk_eval.analysis.study.arms import Alignment, Arm
from passk_eval.analysis.test_choice import choose_ks, default_ks
from passk_eval.analysis.verdict import Verdict, row_notices, verdict_of, with_verdicts
from passk_eval.criteria import Correction, Ks, Method, TestName
from passk_eval.errors import name_some
from passk_eval.evaluation import BenchmarkCounts
from passk_eval.notices import Notice
from passk_eval.options import MOST_SAMPLES
from passk_eval.selection import counts_of, scopes, share, spoken
from passk_eval.stats.calibrated import critical_z
from passk_eval.stats.counts import CANNOT_TELL, Inference, without_dust
from passk_eval.stats.seeds import Design, sampling_variance


@dataclass(frozen=True, kw_only=True)
class MethodScore:
    """One method on one benchmark. The standard deviations are between seeds."""

    method: str
    benchmark: str
    k: int
    problems: int
    seeds: int
    mean: float
    sd: float | None
    sampling_sd: float | None
    """What sampling noise alone would give."""
    training_sd: float | None
    sampling_is_bound: bool
    """Where n < 2k, `sampling_sd` is an upper bound and `training_sd` a lower one."""
    tokens: float | None
    """The mean length of a sample."""
    values: tuple[float, ...]
    """Each seed's score, in the order of the method's `seeds`."""


@dataclass(frozen=True, kw_only=True)
class StudyRow:
    """A method against the baseline. The fields that `compare` also has mean the same."""

    method: str
    benchmark: str
    k: int
    problems: int
    base: float
    candidate: float
    base_sd: float | None
    candidate_sd: float | None
    base_seeds: int
    candidate_seeds: int
    difference: float
    low: float
    high: float
    p_value: float
    verdict: Verdict
    p_uncorrected: float
    sampling_share: float | None = None
    """Of the variance that the test sees; the rest is training."""
    sampling_is_bound: bool = False
    detectable: float | None = None
    """The change that these seeds would show with 80% power."""
    seeds_needed: int | None = None
    """Of each method, to show a change of the size seen with 80% power."""
    samples_needed: int | None = None
    """The n that would do the same with these seeds; `None` if none would."""
    p_calibrated: float | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Study(Result, HasAverage[StudyRow]):
    baseline: str
    unit: Literal["seed", "checkpoint"]
    test: Literal["welch", "paired"] | TestName
    alpha: float
    m: int
    iterations: int
    seed: int
    correction: Correction
    pool: bool
    methods: tuple[Arm, ...]
    scores: tuple[MethodScore, ...]
    rows: tuple[StudyRow, ...]
    warnings: tuple[Notice, ...]
    alignment: Alignment = field(repr=False, compare=False)


def choose_study(
    alignment: Alignment, k: Ks, method: Method
) -> tuple[tuple[int, ...], TestName | None, list[Notice]]:
    """The ks, and the test of single checkpoints. It needs no results, so it can refuse early."""
    sizes = alignment.sample_sizes()
    needs_variance = not alignment.has_seeds and method.test != "across-problems"
    k, notices = (k, []) if k else default_ks(sizes, needs_variance=needs_variance)
    if alignment.has_seeds:
        ks, left_out = choose_ks(k, sizes)
        return ks, None, notices + left_out
    ks, test, chosen = choose_ks_and_test(k, method, sizes)
    return ks, test, notices + chosen


def study_of(alignment: Alignment, k: Ks, method: Method, *, paired: bool) -> Study:
    ks, test, notices = choose_study(alignment, k, method)
    counts = alignment.counts(method.pool)
    names = [benchmark.name for benchmark in alignment.pairings[0].tested(method.pool)]
    scores = [
        [
            _score(each.name, name, at_k, [[seed[i] for i in at] for seed in counts[each.name]])
            for name, at in scopes(names, range(len(names)))
            for at_k in ks
        ]
        for each in alignment.methods
    ]
    if test is None:
        rows, doubts = _seed_rows(alignment, scores, method, paired)
    else:
        rows, doubts = _checkpoint_rows(alignment, scores, ks, test, method)
    baseline, *others = alignment.methods
    if len(others) > 1 and method.correction == "none":
        message = (
            f"{len(others)} methods are tested against {baseline.name}, and "
            "each is another chance of a false alarm. --correction holm allows for that."
        )
        doubts.append(Notice("uncorrected", message))
    return Study(
        baseline=baseline.name,
        unit="checkpoint" if test else "seed",
        test=test or ("paired" if paired else "welch"),
        alpha=method.alpha,
        m=method.m,
        iterations=method.iterations,
        seed=method.seed,
        correction=method.correction,
        pool=method.pool,
        methods=alignment.methods,
        scores=tuple(score for each in scores for score in each),
        rows=tuple(rows),
        warnings=tuple(dict.fromkeys([*notices, *alignment.notices(), *doubts])),
        alignment=alignment,
    )


def _score(
    method: str, benchmark: str, k: int, seeds: Sequence[Sequence[BenchmarkCounts]]
) -> MethodScore:
    counts = [[counts_of(each) for each in seed] for seed in seeds]
    values = np.array([np.mean([each.pass_at(k).mean() for each in seed]) for seed in counts])
    sd = sampling_sd = training_sd = None
    bounded = False
    if len(seeds) > 1:
        sampling, bounded = sampling_variance(counts, k)
        sd, sampling_sd = without_dust(float(values.std(ddof=1))), math.sqrt(sampling)
        training_sd = math.sqrt(max(0.0, sd**2 - sampling))
    lengths = [x for x in (share(seed, "tokens") for seed in seeds) if x is not None]
    return MethodScore(
        method=method,
        benchmark=benchmark,
        k=k,
        problems=sum(len(each.ids) for each in seeds[0]),
        seeds=len(seeds),
        mean=float(values.mean()),
        sd=sd,
        sampling_sd=sampling_sd,
        training_sd=training_sd,
        sampling_is_bound=bounded,
        tokens=sum(lengths) / len(seeds) if len(lengths) == len(seeds) else None,
        values=tuple(values.tolist()),
    )


def _row(base: MethodScore, ours: MethodScore, found: Inference, alpha: float) -> StudyRow:
    difference = without_dust(ours.mean - base.mean)
    return StudyRow(
        method=ours.method,
        benchmark=ours.benchmark,
        k=ours.k,
        problems=ours.problems,
        base=base.mean,
        candidate=ours.mean,
        base_sd=base.sd,
        candidate_sd=ours.sd,
        base_seeds=base.seeds,
        candidate_seeds=ours.seeds,
        difference=difference,
        low=found.low,
        high=found.high,
        p_value=found.p_value,
        verdict=verdict_of(difference, found.p_value < alpha),
        p_uncorrected=found.p_value,
    )


def _checkpoint_rows(
    alignment: Alignment,
    scores: list[list[MethodScore]],
    ks: Sequence[int],
    test: TestName,
    method: Method,
) -> tuple[list[StudyRow], list[Notice]]:
    each_alone = replace(method, test=test, correction="none")
    comparisons = [compare_pairing(each, ks, each_alone) for each in alignment.pairings]
    rows = [
        replace(
            _row(base, score, Inference(row.low, row.high, row.p_value), method.alpha),
            p_calibrated=row.p_calibrated,
        )
        for comparison, ours in zip(comparisons, scores[1:], strict=True)
        for base, score, row in zip(scores[0], ours, comparison.rows, strict=True)
    ]
    rows = with_verdicts(rows, method, confirm=test == "subsample" and not method.test)
    message = (
        "Training seeds were not covered. With one checkpoint a method, a significant change may "
        "be the luck of a seed; give two or more seeds of each method to test the methods."
    )
    notices = [Notice("seeds_not_covered", message)]
    for each, comparison in zip(alignment.methods[1:], comparisons, strict=True):
        own = [row for row in rows if row.method == each.name]
        judged = [
            replace(row, verdict=x.verdict, p_value=x.p_value, p_calibrated=x.p_calibrated)
            for row, x in zip(comparison.rows, own, strict=True)
        ]
        doubts = row_notices(judged, comparison.pairing, test, method)
        notices += [
            Notice(doubt.code, f"{each.name}: {doubt.message}")
            for doubt in doubts
            if doubt.code != "identical"  # The alignment looks for that among all sources.
        ]
    return rows, notices


def _seed_rows(
    alignment: Alignment, scores: list[list[MethodScore]], method: Method, paired: bool
) -> tuple[list[StudyRow], list[Notice]]:
    baseline, alpha = alignment.methods[0], method.alpha
    n = min(size.n for size in alignment.sample_sizes())
    # Under Holm's correction, the first finding must pass this bar.
    bar = alpha / sum(map(len, scores[1:])) if method.correction == "holm" else alpha
    rows, errors = [], []
    for each, own in zip(alignment.methods[1:], scores[1:], strict=True):
        order = [each.seeds.index(seed) for seed in baseline.seeds] if paired else slice(None)
        for base, score in zip(scores[0], own, strict=True):
            errors.append(_sampling_error(base, score))
            design = Design.of(np.array(base.values), np.array(score.values)[order], paired=paired)
            if design is None:
                rows.append(_row(base, score, CANNOT_TELL, alpha))
                continue
            row = _row(base, score, design.test(without_dust(score.mean - base.mean), alpha), alpha)
            rows.append(_advised(row, design, (base, score), n, bar))
    rows = with_verdicts(rows, method, confirm=False)
    return rows, _seed_doubts(rows, errors, alpha)


def _sampling_error(*sides: MethodScore) -> float:
    """The standard error that sampling alone gives the difference of two means."""
    return math.sqrt(sum((side.sampling_sd or 0) ** 2 / side.seeds for side in sides))


def _advised(
    row: StudyRow, design: Design, sides: Sequence[MethodScore], n: int, alpha: float
) -> StudyRow:
    part = min(1.0, (_sampling_error(*sides) / design.error) ** 2)
    bounded = any(side.sampling_is_bound for side in sides)
    growth = None if bounded else design.growth_needed(row.difference, part, alpha)
    return replace(
        row,
        sampling_share=part,
        sampling_is_bound=bounded,
        detectable=design.detectable(alpha),
        seeds_needed=design.seeds_needed(row.difference, alpha),
        samples_needed=math.ceil(n * growth) if growth and n * growth <= MOST_SAMPLES else None,
    )


def _seed_doubts(
    rows: Sequence[StudyRow], sampling_errors: Sequence[float], alpha: float
) -> list[Notice]:
    def named(row: StudyRow) -> str:
        return f"{row.method} on {spoken(row.benchmark)} at k={row.k}"

    notices = []
    flat = [named(row) for row in rows[::-1] if row.detectable is None]
    if flat:
        message = (
            f"The test cannot tell for {name_some(flat)}: the change does not vary between the "
            "seeds, so its spread is unknown."
        )
        notices.append(Notice("no_variation", message))
    lucky = [
        named(row)
        for row, error in zip(rows, sampling_errors, strict=True)
        if row.verdict != "inconclusive" and abs(row.difference) < critical_z(alpha) * error
    ]
    if lucky:
        message = (
            f"Sampling noise alone could give the change of {name_some(lucky[::-1])}. The seeds "
            "may lie close together by luck; add seeds before you rely on it."
        )
        notices.append(Notice("not_confirmed", message))
    return notices
