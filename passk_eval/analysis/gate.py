"""A comparison, held against thresholds that were set beforehand."""

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from passk_eval.analysis.comparison import Comparison, compare_pairing
from passk_eval.analysis.drops import Drop, drops_in_counts
from passk_eval.analysis.result import Result, frame
from passk_eval.analysis.verdict import ComparisonRow, Status, interval_status, status_at
from passk_eval.checks import check, refuse_unsound
from passk_eval.checks.pairing import Lineup, Pairing
from passk_eval.checks.retest import (
    Claim,
    refuse_doubtful_pass,
    refuse_length_by_redrawn,
    refuse_pass_by_losses,
    waived_losses,
)
from passk_eval.criteria import CheckName, Criteria, Target
from passk_eval.errors import PasskError
from passk_eval.evaluation import BenchmarkCounts
from passk_eval.selection import counts_of, percent, share, spoken
from passk_eval.stats.calibrated import critical_z
from passk_eval.stats.estimators import TIE
from passk_eval.stats.games import Ending
from passk_eval.stats.ratio import LARGEST, Ratio, ratio_of_means

if TYPE_CHECKING:
    import pandas


_RELATIONS = {"passed": "lies above", "failed": "lies below", "unclear": "includes"}
BY_CHANCE = "Among so many checks that can be chance, so it does not fail the gate."
_Z_FOR_POWER = 0.8416  # 80% power


@dataclass(frozen=True, kw_only=True)
class Check:
    """Figures are fractions, or for lengths ratios. Only a check on pass@k has a k."""

    name: CheckName
    benchmark: str
    k: int | None
    threshold: float
    value: float
    low: float
    high: float
    status: Status
    passed: bool
    reason: str
    advice: str | None = None
    """What would settle an unclear check."""
    games: int | None = None
    samples: int | None = None
    """In a sequential gate, what this check used, on both sides together."""
    trace: tuple[tuple[int, int, float, float], ...] = field(default=(), repr=False)
    """Its interval along the way: games, samples, low and high."""


@dataclass(frozen=True, kw_only=True)
class Cost:
    """Of a sequential gate, over both sides."""

    samples: int
    """What the games used, stored or new, each counted once. This is what the budget counts."""
    tokens: int
    budget: int
    full_samples: int
    """What the full protocol takes: n samples of each problem."""
    new_samples: int = 0
    """What this command drew, also past the end of a game."""
    new_tokens: int = 0
    loads: int = 0


@dataclass(frozen=True, repr=False)
class GateResult(Result):
    checks: tuple[Check, ...]
    comparison: Comparison
    cost: Cost | None = None
    ending: Ending | None = None
    """Why a sequential gate ended."""
    waived: tuple[str, ...] = ()
    """The differences that were found, and that --allow or --allow-mismatch let through."""
    worse: tuple[Drop, ...] = ()
    """The benchmarks that are shown to be worse, whatever the checks."""

    @property
    def status(self) -> Status:
        found = {check.status for check in self.checks}
        return "failed" if "failed" in found else "unclear" if "unclear" in found else "passed"

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    def to_frame(self) -> "pandas.DataFrame":
        return frame(self.checks)


def judge(pairing: Pairing, criteria: Criteria) -> GateResult:
    findings = check(pairing, pool=criteria.pool)
    waived = refuse_unsound(findings, criteria, pairing) + waived_losses(pairing, criteria)
    method = criteria.method()
    targets = criteria.targets([pair.name for pair in pairing.benchmarks])
    thresholds = [(each.k, each.threshold) for each in targets if not each.benchmark]
    comparison = compare_pairing(
        pairing, criteria.ks, method, thresholds=thresholds, findings=findings
    )
    rows = {(row.benchmark, row.k): row for row in comparison.rows}
    if criteria.pool and any(each.benchmark for each in targets):
        apart = compare_pairing(pairing, criteria.ks, replace(method, pool=False), findings=())
        rows = {(row.benchmark, row.k): row for row in apart.rows} | rows
    overall = comparison.overall[0].benchmark
    # All checks must pass, so only the chance that one fails by luck grows with their number.
    failing_alpha = criteria.alpha / (len(targets) + bool(criteria.max_length_ratio))
    checks, claims = [], []
    for target in targets:
        claim = Claim(pairing, target.k, target.threshold, method)
        claim = claim.on([x for x in pairing.benchmarks if target.benchmark in (None, x.name)])
        found = _fixed_check(target, rows[target.benchmark or overall, target.k], comparison)
        if found.status == "failed" and claim.interval(failing_alpha).high >= target.threshold:
            found = replace(found, status="unclear", advice=BY_CHANCE)
        checks.append(found)
        claims.append(claim)
    if criteria.max_truncated is not None:
        checks.append(_truncation_check(comparison, criteria.max_truncated / 100))
    if criteria.max_length_ratio:
        checks.append(_fixed_length_check(comparison, criteria.max_length_ratio, failing_alpha))
    if all(each.passed for each in checks):
        for claim in claims:
            refuse_doubtful_pass(claim, findings, pairing)
            refuse_pass_by_losses(claim, findings, pairing, criteria)
        if criteria.max_length_ratio:
            refuse_length_by_redrawn(pairing, checks[-1].threshold - checks[-1].high, criteria)
    worse = drops_in_counts(pairing, sorted({1, *criteria.ks}), criteria.test, criteria.alpha)
    return GateResult(tuple(checks), comparison, waived=tuple(waived), worse=worse)


def _fixed_check(target: Target, row: ComparisonRow, comparison: Comparison) -> Check:
    threshold = target.threshold
    status = status_at(row, threshold)
    if status != "unclear":
        return interval_check(target, row, status)
    alone = interval_check(target, row, interval_status(row.low, row.high, threshold))
    low, high = row.low_calibrated, row.high_calibrated
    if low is None or high is None or alone.status == interval_status(low, high, threshold):
        return replace(alone, advice=_advice(target, row, comparison))
    relation = _RELATIONS[interval_status(low, high, threshold)]
    reason = (
        f"{alone.reason} But the calibrated test's interval, [{100 * low:+.2f}, "
        f"{100 * high:+.2f}], {relation} it."
    )
    advice = "The two tests must agree. More samples or more problems would settle it."
    if alone.status == "unclear":
        advice = "The two tests must agree, unless the gate is set to --test calibrated."
    return replace(alone, status="unclear", passed=False, reason=reason, advice=advice)


def interval_check(target: Target, row: ComparisonRow, status: Status) -> Check:
    threshold = target.threshold
    place = f" on {spoken(target.benchmark)}" if target.benchmark else ""
    # With several checks, an interval can lie below the threshold without failing the gate.
    relation = _RELATIONS["failed" if row.high < threshold - TIE else status]
    return Check(
        name=target.name,
        benchmark=row.benchmark,
        k=row.k,
        threshold=threshold,
        value=row.difference,
        low=row.low,
        high=row.high,
        status=status,
        passed=status == "passed",
        reason=(
            f"pass@{row.k}{place} changed by {100 * row.difference:+.2f} points, and the interval "
            f"[{100 * row.low:+.2f}, {100 * row.high:+.2f}] {relation} "
            f"{_limit(threshold)}."
        ),
    )


def _limit(threshold: float) -> str:
    if threshold == 0:
        return "0 (no change)"
    meaning = "the allowed drop" if threshold < 0 else "the required gain"
    return f"{100 * threshold:g} ({meaning})"


def _advice(target: Target, row: ComparisonRow, comparison: Comparison) -> str:
    threshold = target.threshold
    lead = row.difference - threshold
    if abs(lead) <= TIE:
        settled = "The estimate sits on the threshold, so more data is unlikely to settle it."
        if threshold:
            return settled
        key = f"{target.benchmark}:{row.k}" if target.benchmark else row.k
        flag = "--min-gain=-1" if target.name == "min-gain" else f"--no-worse {key}:1"
        return f"{settled} To allow a tie, accept a small drop, as in {flag}."
    outcome = "pass" if lead > 0 else "fail"
    if comparison.test == "subsample":
        return (
            f"The estimate leans to a {outcome}, but more samples do not narrow this test's "
            "interval while -m stays. Set the gate to --test calibrated, which uses them all, or "
            "add problems."
        )
    if (row.low, row.high) == (-1, 1):
        return "These problems are too few or too alike for this test; add more, or others."
    reach = row.difference - row.low if lead > 0 else row.high - row.difference
    factor = (reach * (1 + _Z_FOR_POWER / critical_z(comparison.alpha)) / lead) ** 2
    if factor > 100:
        return (
            "The estimate is so near the threshold that 100 times the data would not settle it. "
            "`passk-eval plan` shows what can be detected."
        )
    more = f"about {float(f'{math.ceil(factor * row.problems):.2g}'):,.0f} problems"
    if comparison.test == "calibrated":
        sides = [side for x in comparison.pairing.benchmarks for side in (x.base, x.candidate)]
        n = 1 << math.ceil(math.log2(factor * min(counts_of(side).largest_k for side in sides)))
        stopped = any(side.stop_rule for side in sides)
        ours = all(side.can_be_sampled for side in sides)
        samples = f"-n {n}" if ours else f"{n:,} samples a problem"
        if stopped:
            samples += " without --stop-after"
        more = f"{samples} or {more}"
    return f"If the estimate is right, {more} would show a {outcome} four times in five."


def require_truncation(lineup: Lineup) -> None:
    for side, benchmarks in lineup.sides:
        for each in benchmarks:
            if isinstance(each, BenchmarkCounts) and each.health.truncated is None:
                raise PasskError(
                    f"--max-truncated cannot be checked: {side.label} does not say which samples "
                    f"of {each.name} were cut off. Use a run or a file of responses, or drop the "
                    "flag."
                )


def _truncation_check(comparison: Comparison, cap: float) -> Check:
    """On both sides, since a base that is cut off flatters the candidate."""
    found = [
        (share([side], "truncated") or 0.0, label, pair.name)
        for pair in comparison.pairing.benchmarks
        for label, side in ((comparison.base, pair.base), (comparison.candidate, pair.candidate))
    ]
    worst, label, name = max(found, key=lambda each: each[0])
    passed = worst <= cap + TIE
    return Check(
        name="max-truncated",
        benchmark=name,
        k=None,
        threshold=cap,
        value=worst,
        low=worst,
        high=worst,
        status="passed" if passed else "failed",
        passed=passed,
        reason=(
            f"The largest share of cut-off samples is {percent(worst)} ({label} on {name}), "
            f"{'within' if passed else 'over'} the cap of {100 * cap:g}%."
        ),
    )


def require_tokens(lineup: Lineup) -> None:
    for side, benchmarks in lineup.sides:
        for each in benchmarks:
            if each.stop_rule:
                raise PasskError(
                    f"--max-length-ratio cannot be checked: {side.label} stops at right answers, "
                    "which biases its mean length. Sample without --stop-after, or drop the flag."
                )
            if isinstance(each, BenchmarkCounts) and not share([each], "tokens"):
                raise PasskError(
                    f"--max-length-ratio cannot be checked: {side.label} has no token counts for "
                    f"some or all samples of {spoken(each.name)}. Have the server, runner or file "
                    "give one for each (as `completion_tokens`, in a file), or drop the flag."
                )


def _fixed_length_check(comparison: Comparison, cap: float, failing_alpha: float) -> Check:
    require_tokens(comparison.pairing)
    pairs = comparison.pairing.tested(comparison.pool)
    base, candidate = (
        [each.health.tokens / each.n for each in side if each.health.tokens is not None]
        for side in ([pair.base for pair in pairs], [pair.candidate for pair in pairs])
    )
    ratio, name = ratio_of_means(base, candidate, comparison.alpha), comparison.overall[0].benchmark
    if ratio.high < cap:
        return length_check(name, ratio, cap, "passed")
    if ratio_of_means(base, candidate, failing_alpha).low > cap:
        return length_check(name, ratio, cap, "failed")
    advice = BY_CHANCE if ratio.low > cap else "More samples or problems would narrow the interval."
    return replace(length_check(name, ratio, cap, "unclear"), advice=advice)


def length_check(benchmark: str, ratio: Ratio, cap: float, status: Status) -> Check:
    relation = "includes"
    if ratio.high < cap or ratio.low > cap:
        relation = "lies below" if ratio.high < cap else "lies above"
    high = "any" if ratio.high >= LARGEST else f"{ratio.high:.3f}"
    return Check(
        name="max-length-ratio",
        benchmark=benchmark,
        k=None,
        threshold=cap,
        value=ratio.value,
        low=ratio.low,
        high=ratio.high,
        status=status,
        passed=status == "passed",
        reason=(
            f"The mean length is {ratio.value:.2f} times the base's, and the interval "
            f"[{ratio.low:.3f}, {high}] {relation} {cap:g} (the allowed ratio)."
        ),
    )
