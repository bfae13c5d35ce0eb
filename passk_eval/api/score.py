"""`score` and `plan`: from sources to their scores, and to what a comparison could detect."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from passk_eval.analysis.power import Plan, plan_from, planned_gains, planned_sizes
from passk_eval.analysis.scores import Metric, Scores, check_metrics, score_evaluations
from passk_eval.analysis.test_choice import choose_ks, sizes_of
from passk_eval.criteria import Ks, Method, asked_ks, check_alpha
from passk_eval.errors import PasskError
from passk_eval.evaluation import BenchmarkCounts, Evaluation, StopRule
from passk_eval.grading.grade import Outcome, runs_programs
from passk_eval.options import Options, Source
from passk_eval.selection import spoken
from passk_eval.sources.resolve import is_path, listed, matches, resolve, stored_run
from passk_eval.sources.training import dumps_in, without_half_written
from passk_eval.steps import in_step_order, named_step


def score(
    sources: Source | Sequence[Source],
    *,
    k: Ks = None,
    metric: Metric | Sequence[Metric] = "pass@k",
    alpha: float = Method.alpha,
    pool: bool = False,
    by: str | None = None,
    options: Options | None = None,
) -> Scores:
    """Score runs, result files or checkpoints. `k` defaults to 1 and, where n allows, 256.

    The steps of a training run come out in numeric order. `by` names a column of the problems,
    and adds the scores of each of its values.
    """
    given = [step for source in listed(sources) for step in _steps(source)]
    distinct = list({each if is_path(each) else id(each): each for each in given}.values())
    distinct, left_out = without_half_written(distinct)
    if not distinct:
        raise PasskError("there is nothing to score. Name a run, a result file or a checkpoint.")
    metrics = [metric] if isinstance(metric, str) else list(dict.fromkeys(metric))
    ks = asked_ks(k)
    check_metrics(metrics)
    check_alpha(alpha)
    sides = resolve(distinct, options or Options(), first_rows=True)
    if sides.must_sample():
        sizes = sizes_of(sides.outlines())
        check_metrics(metrics, sizes)
        choose_ks(ks, sizes)
    evaluations = in_step_order(sides.complete_by(by, distinct))
    evaluations[0] = replace(evaluations[0], notices=(*left_out, *evaluations[0].notices))
    votes = {}
    if "maj@k" in metrics:
        check_metrics(metrics, sizes_of(evaluations))
        votes = {
            (x.label, b.name): _wrong_votes(x, b, sides.options.workers)
            for x in evaluations
            for b in x.benchmarks
        }
    return score_evaluations(evaluations, ks, metrics, votes, alpha=alpha, pool=pool)


def _steps(source: Source) -> Sequence[Source]:
    """A pattern or a folder is one source in several files, unless each is another step."""
    found = matches(source)
    dumps = dumps_in(os.fspath(source)) if is_path(source) else []
    if dumps:
        return dumps
    if len(found) < 2:
        return [source]
    named = [named_step(str(each)) for each in found]
    steps = {step for _, step in filter(None, named)}
    return found if len(steps) == len(found) else [source]


def _wrong_votes(
    evaluation: Evaluation, benchmark: BenchmarkCounts, workers: int | None
) -> list[list[int]]:
    """Answers that the grader takes for equal vote together, and a missing one not at all."""
    place = spoken(benchmark.name)
    lacking = PasskError(
        f"maj@k needs each sample's answer, and {evaluation.label} lacks them on {place}. "
        "Score a run or a file of responses; if the file has its own verdicts, add --regrade."
    )
    grader = benchmark.conditions.get("grader") or {}
    if runs_programs(grader):
        raise PasskError(f"maj@k is a vote among answers, and {place} has programs. Leave it out.")
    if evaluation.samples is None:
        raise lacking
    wrong: dict[str, Counter[str]] = defaultdict(Counter)
    answered = unexplained = False
    for sample in evaluation.samples(benchmark.name, None, False):
        if sample.answer is None:
            unexplained |= sample.outcome in (Outcome.CORRECT, Outcome.WRONG)
            continue
        answered = True
        if sample.outcome != Outcome.CORRECT:
            wrong[sample.id][sample.answer.strip()] += 1
    if unexplained and not answered:
        raise lacking
    votes = [wrong[id] for id in benchmark.ids]
    if grader.get("name") in ("math", "math-verify"):
        from passk_eval.grading.math.votes import merge_equal_answers

        votes = merge_equal_answers(votes, workers)
    return [list(each.values()) for each in votes]


def plan(
    source: Source,
    *,
    k: Ks = None,
    sizes: Sequence[int] | None = None,
    gain: Sequence[float] | float | None = None,
    m: int = Method.m,
    alpha: float = Method.alpha,
    seed: int = Method.seed,
    pool: bool = False,
    options: Options | None = None,
) -> Plan:
    """The smallest gain that each test would show with 80% power, at each n in `sizes`.

    Also what a sequential gate would cost for each `gain`, in points.
    The planned runs stop early if `options.stop_after` is set, or if the pilot did.
    """
    options = options or Options()
    tried, gains = planned_sizes(k, sizes), planned_gains(gain)
    method = Method(test="calibrated", m=m, alpha=alpha, seed=seed, pool=pool)
    after = options.stop_after
    rule = StopRule(after, planned_n=0, floor=options.min_samples) if after else None
    if stored_run(source):
        # The rule is for the planned runs; the pilot keeps its own.
        options = replace(options, stop_after=None, min_samples=0)
    (pilot,) = resolve([source], options).complete()
    return plan_from(pilot, tried, method, rule=rule, gains=gains)
