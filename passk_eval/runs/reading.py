"""A stored run as an `Evaluation`. Never writes, so a read-only run will do."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from passk_eval import conditions
from passk_eval.errors import PasskError, name_some
from passk_eval.evaluation import (
    BenchmarkCounts,
    BenchmarkOutline,
    Drawing,
    Evaluation,
    GradedSample,
    Outline,
    StopRule,
)
from passk_eval.grading.catalog import find_grader, grader_of, sandbox_notices
from passk_eval.grading.grade import is_episode
from passk_eval.grading.grader import Grader
from passk_eval.grading.pool import GradingPool
from passk_eval.models.engine_options import distribution_options
from passk_eval.notices import Notice
from passk_eval.options import Options
from passk_eval.problems.benchmark import Benchmark, Protocol
from passk_eval.runs.counting import Selection, read_totals
from passk_eval.runs.ledger import Ledger
from passk_eval.runs.manifest import Entry
from passk_eval.runs.problems import StoredProblem, planned_rows, read_problems
from passk_eval.runs.regrading import grade_ungraded
from passk_eval.runs.run import Run
from passk_eval.samples.arrangement import Arrangement, Kept, Rows, arrangement_notices

log = logging.getLogger(__name__)


def stop_rule(after: int | None, floor: int, n: int) -> StopRule | None:
    return None if after is None else StopRule(after=after, planned_n=n, floor=floor)


def planned_selection(
    name: str,
    ledger: Ledger,
    table: Sequence[StoredProblem],
    entry: Entry,
    options: Options | None = None,
) -> Selection:
    """What the run set out to sample, narrowed by --limit, -n and --stop-after."""
    options = options or Options()
    rows = planned_rows(table)[: options.limit]
    planned = [options.n or row.planned for row in rows]
    chosen = options if options.stop_after else entry
    rule = stop_rule(chosen.stop_after, chosen.min_samples, min(planned, default=0))
    return Selection(name, ledger, rows, [rule.planned_n] * len(rows) if rule else planned, rule)


def stored_benchmark(run: Run, name: str, limit: int | None) -> Benchmark | None:
    entry = run.manifest.benchmarks.get(name)
    if entry is None or not entry.protocol:
        return None
    table = read_problems(run.benchmark_folder(name), prompts=False)
    rows = planned_rows(table)
    protocol = replace(Protocol(**entry.protocol), stop=tuple(entry.protocol["stop"]))
    # The run's own grader, but a plug-in is never run on a stored run's word.
    grader = find_grader(entry.grader["name"])
    protocol = replace(protocol, grader="" if grader.is_plugin else grader.name)
    if not rows:
        return None
    problems = tuple(row.problem for row in rows[:limit])
    whole = entry.whole and len(problems) == len(rows)
    return Benchmark(name, problems, protocol, whole=whole, natural_ids=entry.natural_ids)


def grader_for(run: Run, name: str, options: Options) -> Grader:
    """The grader that the flags name, else the run's own as it is today."""
    stored = run.manifest.benchmarks[name].grader
    named = options.grader_for(name)
    if named and is_episode(stored):
        raise PasskError(
            f"{run.folder}: {name} holds episodes, which were judged as they were played. Leave "
            "out --grader."
        )
    if named:
        return grader_of(named, options)
    spec = grader_of(stored["name"], options, stored)
    if spec.is_plugin:
        raise PasskError(
            f"{run.folder}: {name} was graded by a plug-in ({stored['name']}), and code is never "
            "run on a stored run's word. Name it again with --grader FILE.py:FUNCTION."
        )
    return spec


@dataclass(frozen=True)
class _Counted:
    counts: BenchmarkCounts
    budgets: list[int]
    entry: Entry
    """As this command sees it, which may be with another grader than the stored one."""
    selection: Callable[[], Selection]
    """Loaded only if someone wants the samples."""
    is_cut: bool = False
    """-n or --stop-after counts fewer samples than were planned."""


def evaluate_run(
    run: Run, label: str, names: Sequence[str], options: Options, *, outdated: Collection[str] = ()
) -> Evaluation:
    """The `outdated` benchmarks are graded by today's version of their grader."""
    counted = [_count(run, name, options, name in outdated) for name in names]
    evaluation = _evaluation(run, label, counted)
    limited = [name for name in names if not run.manifest.benchmarks[name].whole]
    if not limited or options.limit:
        return evaluation
    message = (
        f"{label} was sampled with --limit, and holds only the first problems of "
        f"{name_some(limited)}."
    )
    return evaluation.noting(Notice("limited", message))


def evaluation_of(run: Run, label: str, chosen: Sequence[tuple[Selection, Entry]]) -> Evaluation:
    """Of finished selections."""
    return _evaluation(run, label, [_counted(*each) for each in chosen])


def outline_of(run: Run, label: str, chosen: Sequence[tuple[Selection, Entry]]) -> Outline:
    """Of selections that may still lack samples."""
    return _outline(run, label, [(each.outline(), each.budgets(), entry) for each, entry in chosen])


def grade_in_memory(
    name: str, ledger: Ledger, table: Sequence[StoredProblem], grader: Grader, workers: int | None
) -> None:
    why = "and `passk-eval grade` would store the grades"
    if not grader.is_stable:
        why = "since a plug-in without a VERSION may read files that have changed"
    log.info("Grading %s in memory, %s.", ledger.folder, why)
    with GradingPool(workers) as pool:
        grade_ungraded(pool, grader, name, ledger, table)


def _count(run: Run, name: str, options: Options, outdated: bool) -> _Counted:
    run.check_parts(name)
    entry = run.manifest.benchmarks[name]
    anew = outdated or bool(options.grader_for(name) or options.boxed_only or options.regrade)
    anew |= bool(options.time_limit) and "time_limit" in entry.grader
    as_planned = not (anew or options.n or options.limit or options.stop_after)
    totals = as_planned and read_totals(run.benchmark_folder(name), entry)
    if totals:
        return _Counted(*totals, entry, cache(lambda: _select(run, name, options, anew)[0]))
    return _counted(*_select(run, name, options, anew))


def _counted(selection: Selection, entry: Entry) -> _Counted:
    counts = selection.counts()
    is_cut = bool((counts.n < [row.planned for row in selection.problems]).any())
    return _Counted(counts, selection.budgets(), entry, lambda: selection, is_cut)


def _imported_rows(counted: _Counted, arrangement: Arrangement) -> Rows:
    """All that came from the file, also what -n leaves out."""
    selection = counted.selection()
    planned = [row.planned for row in selection.problems]
    correct = replace(selection, planned=planned, rule=None).verdicts()
    n = np.array(planned, np.int64)
    kept: Kept = "first" if counted.is_cut else "all"
    return Rows(n, correct, arrangement.starts(n), arrangement, kept)


def _evaluation(run: Run, label: str, counted: Sequence[_Counted]) -> Evaluation:
    selections = {each.counts.name: each.selection for each in counted}

    def samples(name: str, ids: Collection[str] | None, text: bool) -> Iterator[GradedSample]:
        return selections[name]().samples(ids, text)

    held = []
    imported: list[Rows] = []
    for each in counted:
        drawing = drawing_of(run, each.entry, each.counts.drawing.set_aside)
        held.append((replace(each.counts, drawing=drawing), each.budgets, each.entry))
        arrangement = Arrangement(**each.entry.settings.get(conditions.ARRANGEMENT, {}))
        if not each.entry.protocol and (each.is_cut or arrangement != Arrangement()):
            imported.append(_imported_rows(each, arrangement))
    evaluation = Evaluation(**vars(_outline(run, label, held)), samples=samples)
    return evaluation.noting(*arrangement_notices(label, imported))


def drawing_of(run: Run, entry: Entry, set_aside: int) -> Drawing:
    manifest, chosen = run.manifest, entry.budget_chosen
    model = manifest.identity.get("model")
    if model is None:
        return Drawing()
    if chosen is None and manifest.identity["max_tokens"] is not None:
        chosen = True  # Only a budget that was given is part of an identity.
    random = manifest.random if "served_model" in model else True
    return Drawing(
        random=random, seeds_repeat=manifest.seeds_repeat, budget_chosen=chosen, set_aside=set_aside
    )


def _outline(
    run: Run, label: str, held: Sequence[tuple[BenchmarkOutline, list[int], Entry]]
) -> Outline:
    """Each benchmark comes with its problems' token budgets, and gets its conditions."""
    manifest = run.manifest
    engines, model = manifest.engines, manifest.identity.get("model", {})
    benchmarks, notices = [], [Notice(**each) for each in manifest.warnings]
    for benchmark, budgets, entry in held:
        record = entry.settings | {"grader": entry.grader}
        record.pop(conditions.ARRANGEMENT, None)
        if model:
            record = conditions.of_run(record, entry.protocol, manifest.identity, engines)
            record["engine_options"] = distribution_options(record["engine_options"])
        asked = entry.settings.get("max_tokens", 0)
        # Responses that came from a file have no budget of ours.
        cut = [budget for budget in budgets if 0 < budget < asked]
        if cut:
            message = (
                f"The context of {label} leaves {len(cut):,} of {len(budgets):,} problems of "
                f"{benchmark.name} less than the budget of {asked:,} tokens, down to {min(cut):,}. "
                f"For one budget throughout, use --max-tokens {min(cut)}."
            )
            notices.append(Notice("context_limits_budget", message))
            record["max_tokens"] = f"{min(budgets)} to {max(budgets)}"
            if entry.context:
                record["context"] = f"{entry.context}, for a budget of {asked}"
        benchmarks.append(replace(benchmark, conditions=record, natural_ids=entry.natural_ids))
    notices += sandbox_notices(label, (entry.grader for _, _, entry in held))
    if len(engines) > 1:
        message = f"{label} holds samples from several engines: {', '.join(engines)}."
        notices.append(Notice("mixed_engines", message))
    provenance = {
        "format": "passk-eval run",
        "run": str(run.folder),
        "checkpoint": manifest.source,
        "fingerprint": manifest.fingerprint,
        "engine": ", ".join(engines),
        "sampling_seed": manifest.identity.get("sampling_seed"),
    }
    if "served_model" in model:
        provenance["served_model"] = model["served_model"]
    return Outline(
        label=label,
        benchmarks=tuple(benchmarks),
        notices=tuple(notices),
        identity=manifest.fingerprint,
        provenance=provenance,
    )


def _select(run: Run, name: str, options: Options, anew: bool) -> tuple[Selection, Entry]:
    entry, folder = run.manifest.benchmarks[name], run.benchmark_folder(name)
    table = read_problems(folder, prompts=False)
    grader = grader_for(run, name, options) if anew else None
    identity = grader.identity() if grader else entry.grader
    ledger = Ledger(folder, table, identity, trusting=grader is None or grader.is_stable)
    selection = planned_selection(name, ledger, table, entry, options)
    if not selection.rule:
        refuse_unfinished(run, selection)
    if ledger.ungraded:
        if not anew:
            return _select(run, name, options, anew=True)
        grade_in_memory(name, ledger, table, grader_for(run, name, options), options.workers)
        selection = planned_selection(name, ledger, table, entry, options)
    refuse_unfinished(run, selection)
    return selection, replace(entry, grader=identity)


def is_finished(run: Run) -> bool:
    """Whether it has all that it set out to draw."""
    if run.manifest.holds_only_extras():
        return run.manifest.gate_ended
    for name in run.manifest.own_benchmarks():
        entry, folder = run.manifest.benchmarks[name], run.benchmark_folder(name)
        table = read_problems(folder, prompts=False)
        selection = planned_selection(name, Ledger(folder, table, entry.grader), table, entry)
        if selection.lacking() or not selection.problems:
            return False
    return True


def refuse_unfinished(run: Run, selection: Selection) -> None:
    if not selection.problems or selection.lacking():
        raise PasskError(describe_unfinished(run, selection))


def describe_unfinished(run: Run, selection: Selection) -> str:
    lacking, rule = selection.lacking(), selection.rule
    if rule:
        state = (
            f"{len(lacking):,} of its problems ({name_some(r.problem.id for r in lacking)}) need "
            f"more samples to reach {rule.after} correct ones or n={rule.planned_n}"
        )
    else:
        state = f"it has {selection.stored():,} of {sum(selection.planned):,} samples"
    entry = run.manifest.benchmarks.get(selection.name)
    if entry and entry.extra:
        state += ", which a gate drew for itself"
    faults = "".join(f" {fault}." for fault in selection.ledger.describe_faults()[:3])
    flags = f"-n {max(selection.planned, default=0)}"
    if rule:
        flags += f" --stop-after {rule.after}"
        if rule.floor:
            flags += f" --min-samples {rule.floor}"
    ways = [f"To finish it, run generate on {run.manifest.source} again, with {flags}"]
    if "responses" in run.manifest.identity:
        ways = [f"To finish it, run grade on {run.manifest.source} again"]
    completed = selection.completed_by_all()
    if completed:
        ways.append(f"or use -n {completed}, which every problem has completed")
    return (
        f"{selection.name} in {run.folder} is unfinished: {state}.{faults} Short answers finish "
        f"first, so a score from these would be too high. {'; '.join(ways)}."
    )
