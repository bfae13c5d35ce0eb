"""How much two checkpoints write, and what they would score on smaller token budgets."""

import math
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from passk_eval.analysis.comparison import compare_pairing, sample_sizes
from passk_eval.analysis.result import HasAverage, Result
from passk_eval.analysis.test_choice import choose_ks, default_ks
from passk_eval.analysis.verdict import Verdict
from passk_eval.checks import check
from passk_eval.checks.pairing import Lineup, Pairing
from passk_eval.criteria import Ks, Method
from passk_eval.errors import PasskError
from passk_eval.evaluation import BenchmarkCounts, Evaluation, Health, Ints
from passk_eval.notices import Notice
from passk_eval.selection import scopes, share, spoken
from passk_eval.stats.across_problems import critical_t, spread
from passk_eval.stats.estimators import Floats, pass_at_k

LengthUnit = Literal["tokens", "characters"]

MOST_BUDGETS = 32
_DEFAULT_BUDGETS = 5


@dataclass(frozen=True, kw_only=True)
class LengthRow:
    """Mean tokens a sample. The interval is across problems; `None` if they do not vary."""

    benchmark: str
    base_tokens: float
    candidate_tokens: float
    tokens_difference: float
    tokens_low: float | None
    tokens_high: float | None


@dataclass(frozen=True, kw_only=True)
class BudgetRow:
    """pass@k, with every sample of more than `budget` tokens counted as wrong."""

    benchmark: str
    budget: int | None
    """`None` for the samples as they were drawn."""
    k: int
    base: float
    candidate: float
    difference: float
    low: float
    high: float
    p_value: float
    verdict: Verdict
    base_over: float
    candidate_over: float
    """The share of samples that ran past the budget."""


@dataclass(frozen=True, eq=False)
class SampleLengths:
    """Every counted sample of one benchmark of one source."""

    counts: BenchmarkCounts
    problem: Ints
    tokens: Ints
    correct: np.ndarray

    def within(self, budget: float) -> BenchmarkCounts:
        kept = self.problem[self.correct & (self.tokens <= budget)]
        c = np.bincount(kept, minlength=len(self.counts.n))
        return replace(self.counts, c=c, health=Health())

    def over(self, budget: float) -> Floats:
        """Each problem's share of longer samples."""
        longer = np.bincount(self.problem[self.tokens > budget], minlength=len(self.counts.n))
        return longer / self.counts.n


SourceLengths = Sequence[SampleLengths]


@dataclass(frozen=True, kw_only=True, repr=False)
class Lengths(Result, HasAverage[BudgetRow]):
    base: str
    candidate: str
    alpha: float
    pool: bool
    unit: LengthUnit
    """Of every length and budget: characters, where a side has responses but no token counts."""
    lengths: tuple[LengthRow, ...]
    rows: tuple[BudgetRow, ...]
    warnings: tuple[Notice, ...]
    sides: tuple[SourceLengths, SourceLengths] = field(repr=False, compare=False)


def asked_budgets(budgets: Sequence[int] | None) -> list[int] | None:
    if budgets is not None and not (0 < len(budgets) <= MOST_BUDGETS and min(budgets) >= 1):
        raise PasskError(
            f"--budgets takes up to {MOST_BUDGETS} numbers of tokens from 1 up, as in "
            "--budgets 512,1024."
        )
    return None if budgets is None else sorted(set(budgets))


def budget_curve(side: SourceLengths, budgets: Floats, k: int, pool: bool) -> Floats:
    """The overall pass@k of one side at each budget."""
    scores = [[pass_at_k(x.counts.n, x.within(each).c, k) for x in side] for each in budgets]
    return np.array([overall_mean(each, pool) for each in scores])


def overall_mean(benchmarks: Sequence[Floats], pool: bool) -> float:
    return float(np.mean([part.mean() for part in _parts(benchmarks, pool)]))


def cut_off_at(side: SourceLengths) -> float:
    """The budget beyond which this side's samples say nothing; infinite if none was cut off."""
    cut = [each for each in side if share([each.counts], "truncated")]
    return min((int(each.tokens.max()) for each in cut), default=math.inf)


def refuse_stopped(lineup: Lineup) -> None:
    for side, benchmarks in lineup.sides:
        for each in benchmarks:
            if each.stop_rule:
                raise PasskError(
                    f"{side.label} stops each problem of {spoken(each.name)} at correct sample "
                    f"{each.stop_rule.after}, however long those are, so scores at smaller "
                    "budgets would be biased. Sample it without --stop-after."
                )


def lengths_of(pairing: Pairing, k: Ks, budgets: Sequence[int] | None, method: Method) -> Lengths:
    refuse_stopped(pairing)
    pool = method.pool
    unit = _unit(pairing, budgets)
    base, candidate = ([_read(side, x, unit) for x in counts] for side, counts in pairing.sides)
    sizes = sample_sizes(pairing)
    k, notices = (k, []) if k else default_ks(sizes)
    ks, left_out = choose_ks(k, sizes)
    budgets = budgets or _default_budgets(base, candidate)
    names = [pair.name for pair in pairing.tested(pool)]
    covered = scopes(names, range(len(names)))

    def means(values: Sequence[Floats]) -> dict[str, float]:
        parts = _parts(values, pool)
        return {name: float(np.mean([parts[i].mean() for i in at])) for name, at in covered}

    rows = []
    for budget in (*budgets, None):
        most = budget or math.inf
        cut = [
            replace(pair, base=ours.within(most), candidate=theirs.within(most))
            for pair, ours, theirs in zip(pairing.benchmarks, base, candidate, strict=True)
        ]
        over = [means([each.over(most) for each in side]) for side in (base, candidate)]
        tested = compare_pairing(replace(pairing, benchmarks=tuple(cut)), ks, method)
        rows += [
            BudgetRow(
                benchmark=row.benchmark,
                budget=budget,
                k=row.k,
                base=row.base,
                candidate=row.candidate,
                difference=row.difference,
                low=row.low,
                high=row.high,
                p_value=row.p_value,
                verdict=row.verdict,
                base_over=over[0][row.benchmark],
                candidate_over=over[1][row.benchmark],
            )
            for row in tested.rows
        ]
    order = [name for name, _ in covered]
    before, after = (_parts([_mean_lengths(x) for x in side], pool) for side in (base, candidate))
    notices += [*left_out, *check(pairing)]
    for evaluation, side in ((pairing.base, base), (pairing.candidate, candidate)):
        if max(budgets, default=0) > cut_off_at(side):
            message = (
                f"Samples of {evaluation.label} were cut off at {cut_off_at(side):,} {unit}, so "
                "at larger budgets its scores are lower bounds. Sample it with a larger "
                "--max-tokens."
            )
            notices.append(Notice("budget_not_reached", message))
    return Lengths(
        base=pairing.base.label,
        candidate=pairing.candidate.label,
        alpha=method.alpha,
        pool=pool,
        unit=unit,
        lengths=tuple(
            _length_row(name, [before[i] for i in at], [after[i] for i in at], method.alpha)
            for name, at in covered
        ),
        rows=tuple(sorted(rows, key=lambda row: (order.index(row.benchmark), row.k))),
        warnings=tuple(dict.fromkeys(notices)),
        sides=(base, candidate),
    )


def _parts(values: Sequence[Floats], pool: bool) -> Sequence[Floats]:
    return [np.concatenate(values)] if pool else values


def _mean_lengths(samples: SampleLengths) -> Floats:
    return np.bincount(samples.problem, weights=samples.tokens) / samples.counts.n


def _length_row(
    name: str, base: Sequence[Floats], candidate: Sequence[Floats], alpha: float
) -> LengthRow:
    before, after = (float(np.mean([part.mean() for part in side])) for side in (base, candidate))
    found = spread([ours - theirs for theirs, ours in zip(base, candidate, strict=True)])
    reach = found and critical_t(found.freedom, alpha) * found.error
    return LengthRow(
        benchmark=name,
        base_tokens=before,
        candidate_tokens=after,
        tokens_difference=after - before,
        tokens_low=after - before - reach if reach else None,
        tokens_high=after - before + reach if reach else None,
    )


def _default_budgets(*sides: SourceLengths) -> list[int]:
    """The largest powers of two that cut some samples, and that both sides were sampled to."""
    longest = max(int(each.tokens.max()) for side in sides for each in side)
    shortest = min(int(each.tokens.min()) for side in sides for each in side)
    top = min(longest - 1, *map(cut_off_at, sides))
    powers = [2**power for power in range(32) if shortest <= 2**power <= top]
    return powers[-_DEFAULT_BUDGETS:]


def _unit(pairing: Pairing, budgets: Sequence[int] | None) -> LengthUnit:
    sides = [(side, each) for side, counts in pairing.sides for each in counts]
    uncounted = [(side, x) for side, x in sides if not side.samples or x.health.tokens is None]
    if not uncounted:
        return "tokens"
    if not budgets and all(side.samples and x.health.distinct is not None for side, x in sides):
        return "characters"
    side, counts = uncounted[0]
    raise PasskError(
        f"{side.label} has no token count for each sample of {spoken(counts.name)}. Give a run, "
        "or a file with a `completion_tokens` column. Without --budgets, responses on both sides "
        "will do."
    )


def _read(evaluation: Evaluation, counts: BenchmarkCounts, unit: LengthUnit) -> SampleLengths:
    assert evaluation.samples
    places = {id: index for index, id in enumerate(counts.ids)}
    flat = array("q")
    for sample in evaluation.samples(counts.name, places, unit == "characters"):
        length = len(sample.response or "") if unit == "characters" else sample.tokens or 0
        flat.extend((places[sample.id], length, sample.correct))
    problem, tokens, correct = np.frombuffer(flat, np.int64).reshape(-1, 3).T
    return SampleLengths(counts, problem.copy(), tokens.copy(), correct.astype(bool))
