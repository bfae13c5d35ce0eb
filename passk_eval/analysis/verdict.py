"""What a test says of one benchmark at one k, and the doubts that its p-value cannot show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from passk_eval.analysis.result import Row
from passk_eval.checks.completeness import explanations
from passk_eval.checks.pairing import Lineup, PairedBenchmark, Pairing
from passk_eval.criteria import Method, TestName
from passk_eval.errors import name_some
from passk_eval.evaluation import BenchmarkCounts
from passk_eval.notices import Notice
from passk_eval.selection import Shares, percent, scopes, share, spoken
from passk_eval.stats.across_problems import spread
from passk_eval.stats.counts import holm, problem_weight
from passk_eval.stats.estimators import TIE

Verdict = Literal["better", "worse", "inconclusive"]
Status = Literal["passed", "unclear", "failed"]

_NOTABLE_UNBOXED_GAP = 0.2
WORDS = {"better": "better", "worse": "worse", "inconclusive": "unclear"}


@dataclass(frozen=True, kw_only=True)
class ComparisonRow:
    """Scores are fractions, and a difference is candidate minus base."""

    benchmark: str
    k: int
    problems: int
    base: float
    candidate: float
    difference: float
    low: float
    high: float
    p_value: float
    verdict: Verdict
    p_calibrated: float | None
    """The calibrated test's p-value; `None` beside the across-problems test."""
    low_calibrated: float | None = field(default=None, repr=False)
    high_calibrated: float | None = field(default=None, repr=False)
    p_uncorrected: float
    """`p_value` before any correction; the interval goes with this one."""
    base_health: Shares
    candidate_health: Shares


def verdict_of(difference: float, significant: bool) -> Verdict:
    if not significant or difference == 0:
        return "inconclusive"
    return "better" if difference > 0 else "worse"


def with_verdicts(rows: Sequence[Row], method: Method, *, confirm: bool) -> list[Row]:
    """The rows of a comparison or a study, with their p-values corrected if the method says so.

    With `confirm`, a verdict needs the calibrated test too.
    """
    p_values = [row.p_uncorrected for row in rows]
    calibrated = [row.p_calibrated or 1.0 for row in rows]
    if method.correction == "holm":
        p_values, calibrated = holm(p_values), holm(calibrated)
    judged = []
    for row, p_value, p_calibrated in zip(rows, p_values, calibrated, strict=True):
        deciding = max(p_value, p_calibrated) if confirm else p_value
        judged.append(
            replace(
                row,
                p_value=p_value,
                p_calibrated=row.p_calibrated and p_calibrated,
                verdict=verdict_of(row.difference, deciding < method.alpha),
            )
        )
    return judged


def interval_status(low: float, high: float, threshold: float) -> Status:
    if low > threshold + TIE:
        return "passed"
    return "failed" if high < threshold - TIE else "unclear"


def status_at(row: ComparisonRow, threshold: float) -> Status:
    """The paper's test cannot see the variance of unsolved problems, so it never decides alone."""
    status = interval_status(row.low, row.high, threshold)
    if row.low_calibrated is None or row.high_calibrated is None:
        return status
    agrees = status == interval_status(row.low_calibrated, row.high_calibrated, threshold)
    return status if agrees else "unclear"


HANDFUL = 5


def scopes_of(pairs: Sequence[PairedBenchmark]) -> dict[str, list[PairedBenchmark]]:
    return dict(scopes([each.name for each in pairs], pairs))


def row_notices(
    rows: Sequence[ComparisonRow], pairing: Pairing, test: TestName, method: Method
) -> list[Notice]:
    covered, alpha = scopes_of(pairing.tested(method.pool)), method.alpha
    notices = same_samples(pairing)
    decided = [row for row in rows if row.verdict != "inconclusive"]
    # One warning a kind: that of the last row, which is the average where it applies.
    explained: dict[str, Notice] = {}
    for row in decided:
        benchmarks = covered[row.benchmark]
        base = pairing.base.label, [pair.base for pair in benchmarks]
        candidate = pairing.candidate.label, [pair.candidate for pair in benchmarks]
        behind, ahead = (base, candidate) if row.difference > 0 else (candidate, base)
        place = spoken(row.benchmark)
        for notice in explanations(place, row.k, abs(row.difference), behind, ahead):
            explained[notice.code] = notice
    notices += explained.values()

    doubted = [_named(row) for row in rows[::-1] if row.p_value < alpha <= (row.p_calibrated or 0)]
    if doubted:
        message = (
            f"The paper's test finds a change on {name_some(doubted)}, but the calibrated test, "
            "which allows for rarely solved problems, does not confirm it."
        )
        notices.append(Notice("not_confirmed", message))
    few = [_named(row) for row in decided[::-1] if _few_carry(row, covered[row.benchmark])]
    if few:
        message = (
            f"A handful of problems make up nearly all of the change on {name_some(few)}. "
            "Read them with `passk-eval show`."
        )
        notices.append(Notice("few_problems", message))
    flat = [
        _named(row)
        for row in (rows if test == "across-problems" else ())
        if spread([pair.counts.differences(row.k) for pair in covered[row.benchmark]]) is None
    ]
    if flat:
        message = (
            f"The test cannot tell on {name_some(flat)}: it needs two or more problems a "
            "benchmark, and changes that vary between them."
        )
        notices.append(Notice("no_variation", message))
    return notices


def _named(row: ComparisonRow) -> str:
    return f"{spoken(row.benchmark)} at k={row.k}"


def _few_carry(row: ComparisonRow, benchmarks: Sequence[PairedBenchmark]) -> bool:
    """Whether a handful of problems make up nine tenths of all that moved the change's way."""
    strata = [benchmark.counts for benchmark in benchmarks]
    parts = np.concatenate([problem_weight(x, strata) * x.differences(row.k) for x in strata])
    largest_first = -np.sort(-np.maximum(0, parts / row.difference))
    return bool(largest_first[:HANDFUL].sum() >= 0.9 * largest_first.sum())


def same_samples(pairing: Lineup) -> list[Notice]:
    base, candidate = pairing.base, pairing.candidate
    if base.identity is not None and base.identity == candidate.identity:
        what = "hold the very same samples"
    elif isinstance(pairing, Pairing) and all(
        np.array_equal(pair.base.n, pair.candidate.n)
        and np.array_equal(pair.base.c, pair.candidate.c)
        for pair in pairing.benchmarks
    ):
        what = "have the same counts on every problem"
    else:
        return []
    message = f"{base.label} and {candidate.label} {what}. Check that both are what you meant."
    return [Notice("identical", message)]


def without_right(pairs: Sequence[PairedBenchmark], trait: str) -> list[PairedBenchmark] | None:
    """The counts without the right answers of this trait. Empty if they are the same or unknown,
    and `None` if a stopping rule, which counted all right answers, would bias them."""

    def recounted(side: BenchmarkCounts) -> BenchmarkCounts:
        lost = getattr(side.health, trait)
        return side if lost is None else replace(side, c=side.c - lost)

    sides = [side for pair in pairs for side in (pair.base, pair.candidate)]
    if not _known_share(sides, trait):
        return []
    if any(side.stop_rule for side in sides):
        return None
    return [PairedBenchmark(x.name, recounted(x.base), recounted(x.candidate)) for x in pairs]


def boxed_only(pairs: Sequence[PairedBenchmark]) -> list[PairedBenchmark] | None:
    sides = [side for pair in pairs for side in (pair.base, pair.candidate)]
    if share(sides, "unboxed_correct") is None or _boxes_play_no_part(sides):
        return []
    return without_right(pairs, "unboxed_correct")


def _boxes_play_no_part(sides: Sequence[BenchmarkCounts]) -> bool:
    """The prompt asks for none, and neither side writes any."""
    without = (share(sides, "unboxed") or 0) + (share(sides, "unanswered") or 0)
    return without > 0.99 and all(
        "box" not in str(x.conditions.get("prompt", "box")) for x in sides
    )


def unboxed_notices(
    rows: Sequence[ComparisonRow],
    boxed: Sequence[ComparisonRow],
    thresholds: Sequence[tuple[int, float]],
) -> list[Notice]:
    """Of the average where that is affected, and otherwise of the first benchmark that is."""
    pairs = list(zip(rows, boxed, strict=True))
    changes: list[tuple[ComparisonRow, ComparisonRow, str]] = [
        (row, other, status_at(other, threshold))
        for row, other in pairs
        for k, threshold in thresholds
        if (row.benchmark, row.k) == (rows[-1].benchmark, k)
        and status_at(row, threshold) != status_at(other, threshold)
    ] or [
        (row, other, WORDS[other.verdict])
        for row, other in pairs
        if row.verdict != other.verdict and not thresholds
    ]
    opening = "Unboxed answers decide the verdict"
    if not changes:
        opening = "One side boxes far fewer answers"
        changes = [(x, other, WORDS[other.verdict]) for x, other in pairs if _formats_differ(x)]
    if not changes:
        return []
    name = rows[-1].benchmark if changes[-1][0].benchmark == rows[-1].benchmark else None
    name = name or changes[0][0].benchmark
    results = "; ".join(_recounted_change(*x) for x in changes if x[0].benchmark == name)
    message = f"{opening} on {spoken(name)}: with --boxed-only, {results}."
    return [Notice("unboxed_could_explain", message)]


def _formats_differ(row: ComparisonRow) -> bool:
    gap = (row.base_health.unboxed or 0) - (row.candidate_health.unboxed or 0)
    return row.verdict != "inconclusive" and abs(gap) >= _NOTABLE_UNBOXED_GAP


def _recounted_change(row: ComparisonRow, other: ComparisonRow, word: str) -> str:
    return (
        f"pass@{other.k} changes by {100 * other.difference:+.1f} [{100 * other.low:+.1f}, "
        f"{100 * other.high:+.1f}] ({word}), not {100 * row.difference:+.1f}"
    )


def judge_notices(
    pairs: Sequence[PairedBenchmark],
    rows: Sequence[ComparisonRow] = (),
    by_rules: Sequence[ComparisonRow] = (),
) -> list[Notice]:
    """How much of the change rests on a judge model. `by_rules` has a row for each of `rows`."""
    base = _known_share([x.base for x in pairs], "judge_only")
    candidate = _known_share([x.candidate for x in pairs], "judge_only")
    if not (base or candidate):
        return []
    message = (
        f"Only the judge accepts {percent(base)} of the base's samples and {percent(candidate)} of "
        f"the candidate's, so {100 * (candidate - base):+.1f} points of the change in pass@1 rest "
        "on it alone."
    )
    changes = [
        _recounted_change(row, x, WORDS[x.verdict])
        for row, x in zip(rows, by_rules, strict=False)
        if row.benchmark == rows[-1].benchmark
    ]
    if changes:
        message += f" By the rules alone, {'; '.join(changes)}."
    return [Notice("judge_only", message)]


def _known_share(sides: Sequence[BenchmarkCounts], trait: str) -> float:
    return sum(share([side], trait) or 0 for side in sides) / max(len(sides), 1)


def stopped_unboxed_notices(
    rows: Sequence[ComparisonRow], covered: Mapping[str, Sequence[PairedBenchmark]]
) -> list[Notice]:
    for row in rows[::-1]:
        pairs = covered[row.benchmark]
        sides = [x.base for x in pairs], [x.candidate for x in pairs]
        if _boxes_play_no_part([*sides[0], *sides[1]]):
            continue
        base, candidate = (share(side, "unboxed_correct") or 0 for side in sides)
        at_stake = (candidate - base) / (row.difference or 1) >= 0.5
        if (row.verdict != "inconclusive" and at_stake) or _formats_differ(row):
            message = (
                f"Unboxed answers may decide the verdict on {spoken(row.benchmark)}: the right "
                f"ones are {percent(base)} of the base's samples and {percent(candidate)} of the "
                "candidate's. Sample with --boxed-only to see."
            )
            return [Notice("unboxed_could_explain", message)]
    return []
