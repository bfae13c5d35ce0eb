"""A second look at a comparison: problem by problem, at another k, and without lone samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from passk_eval.analysis.comparison import Comparison, compare_pairing, sample_sizes
from passk_eval.analysis.test_choice import default_ks
from passk_eval.analysis.verdict import ComparisonRow
from passk_eval.checks.pairing import PairedBenchmark, Pairing
from passk_eval.criteria import Method, TestName
from passk_eval.evaluation import BenchmarkCounts, Health, Ints
from passk_eval.selection import is_lone
from passk_eval.stats.estimators import pass_at_k

_FEWEST_FOR_A_RARITY = 8
"""Among fewer samples, one that is correct is an ordinary success, not a sign of a false accept."""


@dataclass(frozen=True, eq=False)
class Change:
    """One problem. The rates are unbiased, also where sampling stopped early."""

    pair: PairedBenchmark
    row: int
    base_rate: float
    candidate_rate: float

    @property
    def forgotten(self) -> bool:
        return self.base_rate > 0 == self.candidate_rate

    @property
    def gained(self) -> bool:
        return self.candidate_rate > 0 == self.base_rate


def problem_changes(comparison: Comparison) -> list[Change]:
    changes = []
    for pair in comparison.pairing.benchmarks:
        counts = pair.counts
        rates = zip(
            counts.base.pass_at(1).tolist(), counts.candidate.pass_at(1).tolist(), strict=True
        )
        changes += [Change(pair, row, *both) for row, both in enumerate(rates)]
    return changes


def forgotten_problems(comparison: Comparison) -> tuple[dict[str, Any], ...]:
    return tuple(
        {
            "benchmark": each.pair.name,
            "id": each.pair.base.ids[each.row],
            "base_c": int(each.pair.base.c[each.row]),
            "base_n": int(each.pair.base.n[each.row]),
            "candidate_n": int(each.pair.candidate.n[each.row]),
        }
        for each in problem_changes(comparison)
        if each.forgotten
    )


@dataclass(frozen=True)
class EqualTries:
    """The problems that would be forgotten and gained, had neither side had more samples."""

    forgotten: float
    gained: float
    base_tries: float
    candidate_tries: float
    """The mean over problems of the samples that a side did have, or was allowed."""
    is_uneven: bool
    """Whether that changes a count, or one side had a tenth more than the other."""


def at_equal_tries(pairing: Pairing) -> EqualTries:
    """The mean over all ways to cut each problem's larger set of samples to the smaller's size."""
    forgotten = gained = 0.0
    seen = np.zeros(2, int)
    for pair in pairing.benchmarks:
        fewer = np.minimum(_tries(pair.base), _tries(pair.candidate))
        counts = pair.counts.base.unbiased(), pair.counts.candidate.unbiased()
        solved = np.sign(pair.base.c) - np.sign(pair.candidate.c)
        seen += (solved > 0).sum(), (solved < 0).sum()
        for k in np.unique(fewer).tolist():
            base, candidate = (pass_at_k(n[fewer == k], c[fewer == k], k) for n, c in counts)
            forgotten += float(base @ (1 - candidate))
            gained += float(candidate @ (1 - base))
    tries = [float(np.concatenate(list(map(_tries, x))).mean()) for _, x in pairing.sides]
    uneven = [round(forgotten), round(gained)] != seen.tolist() or max(tries) >= 1.1 * min(tries)
    return EqualTries(forgotten, gained, tries[0], tries[1], uneven)


def _tries(benchmark: BenchmarkCounts) -> Ints:
    rule = benchmark.stop_rule
    return np.full_like(benchmark.n, rule.planned_n) if rule else benchmark.n


def with_largest_k(comparison: Comparison) -> Comparison:
    """For people: where the default k was left out, the largest that the same test allows."""
    if not any(notice.code == "k_left_out" for notice in comparison.warnings):
        return comparison
    sizes = sample_sizes(comparison.pairing)
    ks, _ = default_ks(sizes, needs_variance=comparison.test != "across-problems")
    if not ks:
        return comparison
    k = min(ks[-1], comparison.m) if comparison.test == "subsample" else ks[-1]
    again = _tested_alike(comparison, comparison.pairing, [1, k])
    codes = {notice.code for notice in again.warnings}
    kept = [notice for notice in comparison.warnings if notice.code not in codes]
    return replace(
        comparison, rows=again.rows, slices=again.slices, warnings=(*kept, *again.warnings)
    )


@dataclass(frozen=True)
class WhatIf:
    """The overall rows, had this many lone correct samples of each side been wrong."""

    base_lone: int
    candidate_lone: int
    rows: tuple[ComparisonRow, ...]


def without_lone_samples(comparison: Comparison) -> list[WhatIf]:
    """The same test again, for each side that has such samples, and then for both."""
    pairs = comparison.pairing.benchmarks
    base = _lone_count([pair.base for pair in pairs])
    candidate = _lone_count([pair.candidate for pair in pairs])
    cases = dict.fromkeys([(base, 0), (0, candidate), (base, candidate)])
    return [WhatIf(*case, _retested(comparison, *map(bool, case))) for case in cases if any(case)]


def _retested(comparison: Comparison, base: bool, candidate: bool) -> tuple[ComparisonRow, ...]:
    pairs = tuple(
        PairedBenchmark(
            pair.name, _recounted(pair.base, base), _recounted(pair.candidate, candidate)
        )
        for pair in comparison.pairing.benchmarks
    )
    pairing, ks = replace(comparison.pairing, benchmarks=pairs), [r.k for r in comparison.overall]
    return _tested_alike(comparison, pairing, ks).overall


def _tested_alike(comparison: Comparison, pairing: Pairing, ks: Sequence[int]) -> Comparison:
    method = Method(
        test=cast(TestName, comparison.test),
        m=comparison.m,
        iterations=comparison.iterations,
        alpha=comparison.alpha,
        seed=comparison.seed,
        correction=comparison.correction,
        pool=comparison.pool,
    )
    return compare_pairing(pairing, ks, method, confirm=comparison.needs_calibrated)


def _lone(benchmark: BenchmarkCounts) -> list[bool]:
    counts = zip(benchmark.n.tolist(), benchmark.c.tolist(), strict=True)
    return [is_lone(n, c) and n >= _FEWEST_FOR_A_RARITY for n, c in counts]


def _lone_count(benchmarks: Sequence[BenchmarkCounts]) -> int:
    return sum(sum(_lone(benchmark)) for benchmark in benchmarks)


def _recounted(benchmark: BenchmarkCounts, lone_are_wrong: bool) -> BenchmarkCounts:
    """Without its health, which would no longer fit the counts."""
    c = np.where(_lone(benchmark), 0, benchmark.c) if lone_are_wrong else benchmark.c
    return replace(benchmark, c=c, health=Health(), slices=None)
