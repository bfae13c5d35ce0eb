"""Samples that the set-up lost or replaced, and the counts as they would be without that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from passk_eval import conditions
from passk_eval.checks.completeness import SOME_LOST
from passk_eval.checks.pairing import PairedBenchmark, Pairing
from passk_eval.evaluation import BenchmarkCounts, BenchmarkOutline, Drawing, Ints
from passk_eval.problems.benchmark import DEFAULT_MAX_TOKENS
from passk_eval.selection import counts_of, percent, spoken
from passk_eval.stats.estimators import Floats
from passk_eval.stats.games import BASE, CANDIDATE


class Counted(Enum):
    LIKE_THE_OTHERS = "right as often as the problem's other samples"
    RIGHT = "right"
    AGAINST_THE_CANDIDATE = "right for the base, and wrong for the candidate"


@dataclass(frozen=True)
class Loss:
    waiver: str
    trait: str
    counted: Counted
    """On both sides, so that a loss which they share explains nothing."""
    applies: Callable[[BenchmarkOutline, Drawing], bool]
    happened: str
    remedy: str


def drawing_of(pair: PairedBenchmark, side: int) -> Drawing:
    """A budget that was chosen for one side is chosen for the comparison."""
    drawings = pair.base.drawing, pair.candidate.drawing
    if any(each.budget_chosen for each in drawings):
        return replace(drawings[side], budget_chosen=True)
    return drawings[side]


def _budget_is_default(side: BenchmarkOutline, drawing: Drawing) -> bool:
    if drawing.budget_chosen is None:
        budget = side.conditions.get("max_tokens")  # A text is what the context left.
        return side.origin == "run" and (budget == DEFAULT_MAX_TOKENS or isinstance(budget, str))
    return not drawing.budget_chosen


def _time_limit_is_default(side: BenchmarkOutline, _: Drawing) -> bool:
    record = side.conditions
    return conditions.of_programs(record) and not record["grader"].get("time_limit")


def _is_episode(side: BenchmarkOutline, _: Drawing) -> bool:
    return conditions.of_episodes(side.conditions)


LOSSES = (
    Loss(
        "blank-replies",
        "blank",
        Counted.LIKE_THE_OTHERS,
        lambda side, _: True,
        "are empty, failed, an error message or reasoning alone, and count as wrong",
        "If a server is to blame, mend it and sample them again.",
    ),
    Loss(
        "default-budget",
        "truncated",
        Counted.LIKE_THE_OTHERS,
        _budget_is_default,
        "were cut off at a token budget that nobody chose",
        "Give --max-tokens: a larger one, or the same if you mean that budget.",
    ),
    Loss(
        "timed-out",
        "timed_out",
        Counted.LIKE_THE_OTHERS,
        _time_limit_is_default,
        "ran past a time limit that nobody chose",
        "Give --time-limit: a larger one, or the same if you mean that limit.",
    ),
    Loss(
        "timed-out",
        "timed_out",
        Counted.RIGHT,
        lambda side, _: not (conditions.of_programs(side.conditions) or _is_episode(side, _)),
        "timed out in grading, and count as wrong",
        "Read some with `passk-eval show`, and use a --grader that can judge them.",
    ),
    Loss(
        "timed-out",
        "timed_out",
        Counted.RIGHT,
        _is_episode,
        "were ended by the task's time limit, which a slow server reaches sooner",
        "Raise that limit, lower --concurrency, or limit the task's tokens or messages instead.",
    ),
    Loss(
        "unreadable",
        "unreadable",
        Counted.RIGHT,
        lambda side, _: conditions.of_programs(side.conditions),
        "gave a result that the tests could not read, and count as wrong",
        "Read some with `passk-eval show`.",
    ),
    Loss(
        "redrawn",
        "redrawn",
        Counted.AGAINST_THE_CANDIDATE,
        lambda _, drawing: not drawing.seeds_repeat,
        "were drawn again after a request or an episode failed, which favours short answers",
        "Raise the gateway's time limit or --request-timeout, or see episodes.log in the run. "
        "Then start again with --fresh.",
    ),
)


def _count(side: BenchmarkCounts, trait: str) -> Ints:
    found = getattr(side.health, trait, None)
    counts = np.zeros_like(side.n) if found is None else found
    return counts + _count(side, "failed") if trait == "blank" else counts


def flattering(pairing: Pairing, losses: Sequence[Loss], k: int) -> dict[Loss, str]:
    """Those that may have helped the candidate, each with where it is largest, in words."""
    found = {}
    for loss in losses:
        sides = [BASE, CANDIDATE] if loss.counted is Counted.AGAINST_THE_CANDIDATE else [BASE]
        shares = [(0.0, "", "")]
        for side in sides:
            source, benchmarks = pairing.sides[side]
            for pair, ours in zip(pairing.benchmarks, benchmarks, strict=True):
                if loss.applies(ours, drawing_of(pair, side)):
                    part = float((_count(ours, loss.trait) / ours.n).mean())
                    shares.append((part, source.label, pair.name))
        part, label, name = max(shares)
        # One right sample among k solves a problem, so very few can decide a pass.
        weight = 1 if loss.counted is Counted.LIKE_THE_OTHERS else k
        if part * weight >= SOME_LOST:
            found[loss] = (
                f"On {spoken(name)}, {percent(part)} of the replies in {label} {loss.happened}."
            )
    return found


def corrected(pair: PairedBenchmark, losses: Sequence[Loss], k: int) -> PairedBenchmark:
    """Counts for pass@k, had none of these losses happened."""
    base_n, base_c = _kept(pair, BASE, losses)
    n, c = _kept(pair, CANDIDATE, losses)
    base_rates, rates = base_c / np.maximum(base_n, 1), c / np.maximum(n, 1)
    # Where all of a problem's samples are lost, nothing is known against a tie.
    base_rates, rates = np.where(base_n, base_rates, rates), np.where(n, rates, base_rates)
    # Fewer than k samples are filled up. At its own rate the base could never solve one more
    # problem, so the samples that only it lacks are as good as the candidate's.
    base_size, size = np.maximum(base_n, k), np.maximum(n, k)
    behind = np.maximum(0, np.minimum(n, k) - base_n)
    base_rates += behind / base_size * np.maximum(0, rates - base_rates)
    return PairedBenchmark(
        pair.name,
        at_rates(replace(pair.base, n=base_size, stop_rule=None), base_rates),
        at_rates(replace(pair.candidate, n=size, stop_rule=None), rates),
    )


def _kept(pair: PairedBenchmark, side: int, losses: Sequence[Loss]) -> tuple[Ints, Ints]:
    ours = (pair.base, pair.candidate)[side]
    n, c = counts_of(ours).unbiased()
    for loss in losses:
        if not loss.applies(ours, drawing_of(pair, side)):
            continue
        lost, right = _count(ours, loss.trait), _count(ours, f"{loss.trait}_correct")
        if loss.counted is Counted.LIKE_THE_OTHERS:
            n, c = n - lost, c - right
        elif loss.counted is Counted.RIGHT or side == BASE:
            c = c + lost - right
        else:
            c = c - right
    n = np.maximum(n, 0)
    return n, np.clip(c, 0, n)


def at_rates(benchmark: BenchmarkCounts, rates: Floats) -> BenchmarkCounts:
    """Rounding carries over from one problem to the next, so that the total is right."""
    running = np.floor(np.cumsum(np.clip(rates, 0, 1) * benchmark.n) + 0.5).astype(np.int64)
    return replace(benchmark, c=np.clip(np.diff(running, prepend=0), 0, benchmark.n))
