"""`gate --dry-run`: the gate's refusals, and what is still to pay. No model loads."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from passk_eval.api.gate import allowing_own_settings, decide, open_sides
from passk_eval.api.sequential import longest, set_up
from passk_eval.checks import check
from passk_eval.checks.pairing import Lineup
from passk_eval.criteria import Criteria, GateTest
from passk_eval.errors import PasskError
from passk_eval.evaluation import Evaluation, Ints
from passk_eval.generation.session import Session
from passk_eval.grading.pool import GradingPool
from passk_eval.notices import Notice
from passk_eval.options import Options, Source
from passk_eval.runs.run import read_speed
from passk_eval.sources.resolve import Sides


@dataclass(frozen=True, kw_only=True)
class Side:
    source: str
    run: str | None
    stored_samples: int
    new_samples: int | None
    """`None` in a sequential gate, whose games decide how the budget is shared."""
    tokens_per_sample: float | None
    """The mean of its stored samples."""
    tokens_per_second: float | None
    """As measured when its run was last sampled."""


@dataclass(frozen=True, kw_only=True)
class DryRun:
    dry_run: bool = True
    test: GateTest
    sides: tuple[Side, ...]
    new_samples: int
    at_most: bool
    """Whether sampling may stop sooner."""
    most_new_tokens: int
    """If every sample ran to its token budget."""
    new_tokens: int | None
    """At the stored samples' lengths. A side that has none is taken to be like the other."""
    hours: float | None
    """At the given speed, else the measured one, which a side may borrow too. Without loads."""
    most_hours: float | None
    """The same for `most_new_tokens`."""
    tokens_per_second: float | None
    """The given speed."""
    warnings: tuple[Notice, ...]


def dry_run(
    base: Source,
    candidate: Source,
    *,
    tokens_per_second: float | None = None,
    options: Options,
    **settings: Any,
) -> DryRun:
    """`settings` are those of `gate`."""
    criteria = allowing_own_settings(Criteria(**settings), options)
    sides, lineup = open_sides(base, candidate, criteria, options)
    return dry_run_of(sides, lineup, criteria, tokens_per_second)


def dry_run_of(
    sides: Sides, lineup: Lineup, criteria: Criteria, tokens_per_second: float | None
) -> DryRun:
    sequential = criteria.test == "sequential"
    reading = replace(sides, options=replace(sides.options, generate=False))
    distinct = list({id(each): each for each in sides.each}.values())
    if sequential:
        test, _ = set_up(reading, lineup, criteria)
        is_open = next(test.steps(), None) is not None
        left = max(1, test.budget - test.samples) if is_open else 0
        owed = [left / len(distinct)] * len(distinct)
        most_tokens = left * longest(sides)
    else:
        owed = [x.lacking()[0] if isinstance(x, Session) else 0 for x in distinct]
        most_tokens = sum(session.lacking()[1] for session in sides.sessions)
    if not (sum(owed) and sides.options.generate):
        # With nothing to sample, every refusal can be known. The verdict is not shown.
        decide(reading, lineup, criteria)
    notices = check(lineup, pool=criteria.pool)
    return priced(sides, criteria.test, distinct, owed, most_tokens, tokens_per_second, notices)


def priced(
    sides: Sides,
    test: GateTest,
    distinct: Sequence[Evaluation | Session],
    owed: Sequence[float],
    most_tokens: int,
    tokens_per_second: float | None,
    notices: Sequence[Notice],
) -> DryRun:
    """`owed` has the samples that are still to draw, for each of `distinct`."""
    if tokens_per_second is not None and not 1e-6 <= tokens_per_second < math.inf:
        raise PasskError(f"--tokens-per-second must be above 0; got {tokens_per_second}.")
    if sum(owed):
        with GradingPool(sides.options.workers) as pool:
            for session in sides.sessions:
                session.check(pool)
    sequential = test == "sequential"
    rows = [
        _side(x, None if sequential else int(new)) for x, new in zip(distinct, owed, strict=True)
    ]
    lengths = _or_the_others([row.tokens_per_sample for row in rows])
    speeds = _or_the_others([tokens_per_second or row.tokens_per_second for row in rows])
    tokens = np.multiply(owed, lengths) if sum(owed) else np.zeros(len(owed))
    hours = (tokens / speeds).sum() / 3600 if sum(owed) else 0.0
    stopping = any(plan.rule for session in sides.sessions for plan in session.plans)
    return DryRun(
        test=test,
        sides=tuple(rows),
        new_samples=round(sum(owed)),
        at_most=sequential or stopping,
        most_new_tokens=most_tokens,
        new_tokens=None if np.isnan(tokens).any() else min(most_tokens, round(tokens.sum())),
        hours=None if np.isnan(hours) else float(hours),
        most_hours=None if np.isnan(speeds[0]) else most_tokens / min(speeds) / 3600,
        tokens_per_second=tokens_per_second,
        warnings=tuple(dict.fromkeys(notices)),
    )


def _side(side: Evaluation | Session, new_samples: int | None) -> Side:
    run: str | None
    sizes: list[tuple[Ints, Ints | None]]
    if isinstance(side, Session):
        label, run = side.model.label, str(side.run.folder)
        sizes = [plan.stored_lengths() for plan in side.plans]
    else:
        label, run = side.label, side.provenance.get("run")
        sizes = [(each.n, each.health.tokens) for each in side.benchmarks]
    # Problem by problem, so that those with many samples do not weigh more.
    means = [t[n > 0] / n[n > 0] for n, t in sizes if t is not None and t.any()]
    return Side(
        source=label,
        run=run,
        stored_samples=sum(int(n.sum()) for n, _ in sizes),
        new_samples=new_samples,
        tokens_per_sample=float(np.concatenate(means).mean()) if means else None,
        tokens_per_second=read_speed(Path(run)) if run else None,
    )


def _or_the_others(values: list[float | None]) -> list[float]:
    return [each or next(filter(None, values), math.nan) for each in values]
