"""The token budget where nobody has chosen one: thinking models need more than the usual."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace

from passk_eval.models.engine import Model
from passk_eval.options import Options
from passk_eval.problems.benchmark import DEFAULT_MAX_TOKENS, Benchmark
from passk_eval.runs.run import Run

log = logging.getLogger(__name__)

REASONING_BUDGET = 32_768
_ROOM_FOR_PROMPTS = 2048


def raised_budget(
    sides: Sequence[tuple[Model, Options]],
    benchmarks: Sequence[Benchmark] = (),
    other_runs: Sequence[Run] = (),
) -> int | None:
    """The one default of all sides, where it is not the usual one.

    `other_runs` are the sides that are already sampled, and whose budget is settled.
    """
    if all(options.max_tokens for _, options in sides):
        return None
    if benchmarks and not any(map(_has_usual_budget, benchmarks)):
        return None
    for run in other_runs:
        budget = run.manifest.identity.get("max_tokens")
        if budget and any(x.budget_chosen is False for x in run.manifest.benchmarks.values()):
            return int(budget)
    thinking = [model for model, options in sides if model.reasons and options.chat is not False]
    if not thinking:
        return None
    contexts = {model.context or math.inf for model, _ in sides}
    # Equal contexts cut each problem's budget alike. Unequal ones must not cut it at all.
    room = min(contexts) if len(contexts) == 1 else min(contexts) - _ROOM_FOR_PROMPTS
    if room <= DEFAULT_MAX_TOKENS:
        return None
    budget = int(min(REASONING_BUDGET, room))
    log.info(
        f"{thinking[0].label} has a chat template that reasons, so the default --max-tokens is "
        f"{budget:,}, and not {DEFAULT_MAX_TOKENS:,}."
    )
    return budget


def as_filed(options: Options, raised: int | None) -> Options:
    """The options that name a run. To choose its default budget later leads to the same run."""
    return replace(options, max_tokens=options.max_tokens or raised)


def with_budget(benchmark: Benchmark, raised: int | None) -> Benchmark:
    if not (raised and _has_usual_budget(benchmark)):
        return benchmark
    return replace(benchmark, protocol=replace(benchmark.protocol, max_tokens=raised))


def _has_usual_budget(benchmark: Benchmark) -> bool:
    return benchmark.protocol.max_tokens == DEFAULT_MAX_TOKENS
