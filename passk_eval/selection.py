"""Checking, picking from and joining the counts of benchmarks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import numpy as np

from passk_eval.errors import PasskError, name_some
from passk_eval.evaluation import (
    UNNAMED_BENCHMARK,
    BenchmarkCounts,
    BenchmarkOutline,
    Health,
    Ints,
    Outline,
)
from passk_eval.stats.counts import Counts, follows_rule

AVERAGE = "average"
POOLED = "pooled"

T = TypeVar("T")
AnyBenchmark = TypeVar("AnyBenchmark", bound=BenchmarkOutline)


@dataclass(frozen=True)
class Shares:
    """The mean over problems of the share of samples with each trait; `None` if unknown."""

    truncated: float | None
    unanswered: float | None
    timed_out: float | None
    unboxed: float | None
    # Of programs alone.
    wrong: float | None = None
    exception: float | None = None
    syntax_error: float | None = None
    out_of_memory: float | None = None
    # Of plug-ins alone.
    judge_only: float | None = None


def spoken(name: str) -> str:
    """A benchmark's name as it stands in a sentence."""
    return "the benchmark" if name == UNNAMED_BENCHMARK else name


def name_benchmarks(benchmarks: Sequence[BenchmarkOutline]) -> str:
    return name_some(spoken(each.name) for each in benchmarks)


def share(benchmarks: Sequence[BenchmarkCounts], trait: str) -> float | None:
    """The mean over benchmarks and their problems of the share of samples with a trait."""
    counts = [getattr(benchmark.health, trait) for benchmark in benchmarks]
    if not counts or any(each is None for each in counts):
        return None
    return float(np.mean([(each / b.n).mean() for each, b in zip(counts, benchmarks, strict=True)]))


def shares(benchmarks: Sequence[BenchmarkCounts]) -> Shares:
    return Shares(*(share(benchmarks, field.name) for field in fields(Shares)))


def percent(fraction: float) -> str:
    if 0 < fraction < 0.0005:
        return "<0.1%"
    return f"{fraction:.0%}" if fraction == 0 or fraction >= 0.0995 else f"{fraction:.1%}"


def counts_of(benchmark: BenchmarkCounts) -> Counts:
    return Counts(benchmark.n, benchmark.c, benchmark.stop_rule)


def check_counts(source: Outline) -> None:
    """Refuse counts on which no estimate would be right."""
    label, benchmarks = source.label, source.benchmarks
    if not benchmarks or not all(benchmark.ids for benchmark in benchmarks):
        raise PasskError(f"{label} holds no problems. Check the source, and -b and --limit.")
    if len(benchmarks) > 1 and any(benchmark.name == AVERAGE for benchmark in benchmarks):
        raise PasskError(
            f"{label} has a benchmark named {AVERAGE!r}, which is the name of the mean over "
            "benchmarks. Rename it, or pick the others with -b."
        )
    for benchmark in benchmarks:
        if not isinstance(benchmark, BenchmarkCounts):
            continue
        n, c, rule = benchmark.n, benchmark.c, benchmark.stop_rule
        odd = (n < 1) | (c < 0) | (c > n)
        if odd.any():
            raise PasskError(
                f"{label}, {benchmark.name}: the counts of {_named(benchmark, odd)} are "
                "impossible. Each problem needs n >= 1 and 0 <= c <= n."
            )
        if rule and not follows_rule(n, c, rule).all():
            odd = ~follows_rule(n, c, rule)
            raise PasskError(
                f"{label}, {benchmark.name}: the counts of {_named(benchmark, odd)} cannot come "
                f"from stopping at correct sample {rule.after} of at most {rule.planned_n}, with "
                f"a floor of {rule.floor}. Finish the run, or export its counts again."
            )


def _named(benchmark: BenchmarkCounts, chosen: np.ndarray) -> str:
    return name_some(benchmark.ids[index] for index in np.flatnonzero(chosen))


def take(benchmark: AnyBenchmark, problems: Sequence[int]) -> AnyBenchmark:
    """These problems, in this order."""
    rows = np.asarray(problems, np.int64)
    if np.array_equal(rows, np.arange(len(benchmark.ids))):
        return benchmark
    taken: dict[str, Any] = {"n": benchmark.n[rows]}
    for name in ("ids", "texts", "golds", "conversations", "details", "digests"):
        values = getattr(benchmark, name)
        taken[name] = values and tuple(values[row] for row in problems)
    if isinstance(benchmark, BenchmarkCounts):
        known = {name: x[rows] for name, x in _traits(benchmark.health).items() if x is not None}
        taken |= {"c": benchmark.c[rows], "health": Health(**known)}
        taken["slices"] = benchmark.slices and tuple(benchmark.slices[row] for row in problems)
    return replace(benchmark, **taken)


def pooled(benchmarks: Sequence[BenchmarkCounts], label: str) -> BenchmarkCounts:
    """All problems as one benchmark, for statistics: an id may now occur twice."""
    if len(benchmarks) == 1:
        return benchmarks[0]
    if len({benchmark.stop_rule for benchmark in benchmarks}) > 1:
        raise PasskError(
            f"the benchmarks of {label} were stopped by different rules, so they cannot be pooled. "
            "Drop --pool, or sample them with the same --stop-after and -n."
        )
    health = {}
    for name in _traits(Health()):
        parts = [getattr(benchmark.health, name) for benchmark in benchmarks]
        health[name] = None if any(part is None for part in parts) else np.concatenate(parts)
    return BenchmarkCounts(
        name=POOLED,
        ids=tuple(id for benchmark in benchmarks for id in benchmark.ids),
        n=np.concatenate([benchmark.n for benchmark in benchmarks]),
        c=np.concatenate([benchmark.c for benchmark in benchmarks]),
        stop_rule=benchmarks[0].stop_rule,
        health=Health(**health),
    )


def scopes(names: Sequence[str], items: Sequence[T]) -> list[tuple[str, list[T]]]:
    """What the rows of a table cover: each benchmark, then the average if there are several."""
    each = [(name, [item]) for name, item in zip(names, items, strict=True)]
    return [*each, (AVERAGE, list(items))] if len(each) > 1 else each


def _traits(health: Health) -> dict[str, Ints | None]:
    return {field.name: getattr(health, field.name) for field in fields(health)}


def is_lone(n: int, c: int) -> bool:
    """One correct sample among several: pass@k at large k takes the grader's word for it."""
    return c == 1 < n


def slices_of(names: Sequence[str]) -> dict[str, list[int]]:
    """Each slice's places among the names, with numbers in numeric order."""

    def order(name: str) -> tuple[float, str]:
        try:
            return float(name.partition("=")[2]), name
        except ValueError:
            return math.inf, name

    places: dict[str, list[int]] = {name: [] for name in sorted(set(names), key=order)}
    for place, name in enumerate(names):
        places[name].append(place)
    return places
