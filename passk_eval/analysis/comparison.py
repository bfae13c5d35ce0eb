"""Two evaluations, tested benchmark by benchmark and on average."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from passk_eval.analysis.curve import Curve, curve_of
from passk_eval.analysis.result import HasAverage, Result
from passk_eval.analysis.test_choice import SampleSize, choose_ks, choose_test, subsample_obstacle
from passk_eval.analysis.verdict import (
    ComparisonRow,
    boxed_only,
    judge_notices,
    row_notices,
    scopes_of,
    stopped_unboxed_notices,
    unboxed_notices,
    verdict_of,
    with_verdicts,
    without_right,
)
from passk_eval.checks import check
from passk_eval.checks.pairing import Lineup, PairedBenchmark, Pairing
from passk_eval.criteria import Correction, GateTest, Ks, Method, TestName
from passk_eval.errors import PasskError
from passk_eval.notices import Notice
from passk_eval.selection import pooled, shares, slices_of, take
from passk_eval.stats.across_problems import across_problems_test
from passk_eval.stats.calibrated import calibrated_test
from passk_eval.stats.counts import Inference, mean_difference
from passk_eval.stats.estimators import Floats
from passk_eval.stats.subsample import subsample_draws, subsample_test


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(Result, HasAverage[ComparisonRow]):
    base: str
    candidate: str
    test: GateTest
    alpha: float
    m: int
    iterations: int
    seed: int
    correction: Correction
    pool: bool
    needs_calibrated: bool = False
    """Whether a verdict of the paper's test stands only where the calibrated test agrees."""
    rows: tuple[ComparisonRow, ...]
    slices: tuple[ComparisonRow, ...] = ()
    """With `by`. Their p-values are corrected for the number of slices, by Holm's method."""
    forgotten: tuple[dict[str, Any], ...] = ()
    """The problems that the base solved and the candidate never did."""
    curve: Curve | None
    warnings: tuple[Notice, ...]
    pairing: Pairing = field(repr=False, compare=False)
    """Both evaluations, and their counts problem by problem, never pooled."""


def choose_ks_and_test(
    k: Ks, method: Method, sizes: Sequence[SampleSize]
) -> tuple[tuple[int, ...], TestName, list[Notice]]:
    """The ks and the test that these samples allow. It needs no results, so it can refuse early."""
    try:
        ks, left_out = choose_ks(k, sizes, needs_variance=method.test != "across-problems")
    except PasskError as error:
        if method.test == "subsample" and subsample_obstacle(method.m, 1, sizes):
            raise PasskError(f"{error} Add --test calibrated too.") from None
        raise
    test, changed = choose_test(method, ks, sizes)
    return ks, test, [*left_out, *changed]


def sample_sizes(lineup: Lineup) -> list[SampleSize]:
    return [SampleSize.of(each, side.label) for side, counts in lineup.sides for each in counts]


def compare_pairing(
    pairing: Pairing,
    k: Ks,
    method: Method,
    *,
    curve: bool = False,
    confirm: bool = False,
    thresholds: Sequence[tuple[int, float]] = (),
    findings: Sequence[Notice] | None = None,
) -> Comparison:
    """`thresholds` are a gate's: each k, with the fraction that the change must exceed.

    `findings` are those of `check`, if it has run. The paper's test decides alone only where it
    was named, outside a gate, and without `confirm`.
    """
    ks, test, notices = choose_ks_and_test(k, method, sample_sizes(pairing))
    confirm = test == "subsample" and (confirm or method.test is None or bool(thresholds))
    benchmarks = pairing.tested(method.pool)
    notices += check(pairing, pool=method.pool) if findings is None else findings

    def rows_of(pairs: Sequence[PairedBenchmark]) -> list[ComparisonRow]:
        by_k = [_rows_at(each, scopes_of(pairs), test, method) for each in ks]
        rows = [row for same_benchmark in zip(*by_k, strict=True) for row in same_benchmark]
        return with_verdicts(rows, method, confirm=confirm)

    rows = rows_of(benchmarks)
    by_rules = without_right(benchmarks, "judge_only")
    notices += judge_notices(benchmarks, rows, rows_of(by_rules) if by_rules else ())
    boxed = boxed_only(benchmarks)
    if boxed:
        notices += unboxed_notices(rows, rows_of(boxed), thresholds)
    elif boxed is None:
        notices += stopped_unboxed_notices(rows, scopes_of(benchmarks))
    notices += row_notices(rows, pairing, test, method)
    return Comparison(
        base=pairing.base.label,
        candidate=pairing.candidate.label,
        test=test,
        alpha=method.alpha,
        m=method.m,
        iterations=method.iterations,
        seed=method.seed,
        correction=method.correction,
        pool=method.pool,
        needs_calibrated=confirm,
        rows=tuple(rows),
        slices=_slice_rows(pairing, ks, test, method),
        curve=curve_of(benchmarks, alpha=method.alpha, seed=method.seed) if curve else None,
        warnings=tuple(dict.fromkeys(notices)),
        pairing=pairing,
    )


def _slice_rows(
    pairing: Pairing, ks: Sequence[int], test: TestName, method: Method
) -> tuple[ComparisonRow, ...]:
    """The paper's test is weakest on few problems, so the calibrated one stands in for it."""
    names: list[str] = []
    for pair in pairing.benchmarks:
        ours, theirs = pair.base.slices, pair.candidate.slices
        if ours and theirs and ours != theirs:
            id, first, second = next(
                x for x in zip(pair.base.ids, ours, theirs, strict=True) if x[1] != x[2]
            )
            raise PasskError(
                f"--by takes a column of the problems, but {id} has {first} in "
                f"{pairing.base.label} and {second} in {pairing.candidate.label}."
            )
        names += ours or theirs or ()
    if not names:
        return ()
    base, candidate = (pooled(counts, side.label) for side, counts in pairing.sides)
    covered = {
        name: [PairedBenchmark(name, take(base, at), take(candidate, at))]
        for name, at in slices_of(names).items()
    }
    method = replace(method, correction="holm")
    test = "calibrated" if test == "subsample" else test
    by_k = [with_verdicts(_rows_at(k, covered, test, method), method, confirm=False) for k in ks]
    return tuple(row for same_slice in zip(*by_k, strict=True) for row in same_slice)


def _rows_at(
    k: int, covered: dict[str, list[PairedBenchmark]], test: TestName, method: Method
) -> list[ComparisonRow]:
    rows = []
    total_draws = np.zeros(method.iterations if test == "subsample" else 0)
    for name, benchmarks in covered.items():
        strata = [benchmark.counts for benchmark in benchmarks]
        calibrated = None
        if test == "across-problems":
            found = across_problems_test(strata, k, method.alpha)
        else:
            found = calibrated = calibrated_test(strata, k, method.alpha)
        if test == "subsample" and len(benchmarks) == 1:
            draws = _draws(benchmarks[0], k, method)
            total_draws += draws
            found = subsample_test(draws, method.alpha)
        elif test == "subsample":
            found = subsample_test(total_draws / len(benchmarks), method.alpha)
        rows.append(_row(name, k, benchmarks, found, calibrated, method.alpha))
    return rows


def _draws(benchmark: PairedBenchmark, k: int, method: Method) -> Floats:
    # Each row has a stream of its own, so that asking for more rows changes no other.
    name = zlib.crc32(benchmark.name.encode(errors="replace"))
    rng = np.random.default_rng([method.seed, k, name])
    return subsample_draws(benchmark.counts, k, m=method.m, iterations=method.iterations, rng=rng)


def _row(
    name: str,
    k: int,
    benchmarks: Sequence[PairedBenchmark],
    found: Inference,
    calibrated: Inference | None,
    alpha: float,
) -> ComparisonRow:
    strata = [benchmark.counts for benchmark in benchmarks]
    difference = mean_difference(strata, k)
    return ComparisonRow(
        benchmark=name,
        k=k,
        problems=sum(map(len, strata)),
        base=float(np.mean([pair.base.pass_at(k).mean() for pair in strata])),
        candidate=float(np.mean([pair.candidate.pass_at(k).mean() for pair in strata])),
        difference=difference,
        low=found.low,
        high=found.high,
        p_value=found.p_value,
        verdict=verdict_of(difference, found.p_value < alpha),
        p_calibrated=calibrated.p_value if calibrated else None,
        low_calibrated=calibrated.low if calibrated else None,
        high_calibrated=calibrated.high if calibrated else None,
        p_uncorrected=found.p_value,
        base_health=shares([benchmark.base for benchmark in benchmarks]),
        candidate_health=shares([benchmark.candidate for benchmark in benchmarks]),
    )
