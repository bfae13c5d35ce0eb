"""Run folders as sources: all graded by one judge, and on the problems that -b names."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace

from passk_eval.digest import digest
from passk_eval.errors import PasskError, name_some
from passk_eval.evaluation import Evaluation
from passk_eval.grading.catalog import grader_of, is_plugin
from passk_eval.grading.plugin_grader import OWN_VERSION
from passk_eval.notices import Notice
from passk_eval.options import Options
from passk_eval.problems.benchmark import Benchmark
from passk_eval.runs.problems import planned_rows, read_problems
from passk_eval.runs.reading import evaluate_run
from passk_eval.runs.run import Run

Chosen = tuple[str, Run, Sequence[str]]
"""A run as the user named it, and the benchmarks to take from it."""


def evaluate_runs(
    runs: Sequence[Chosen], options: Options, files: Sequence[Evaluation], *, checkpoints: bool
) -> list[Evaluation]:
    """`files` and `checkpoints` are the command's other sources."""
    graders = [run.manifest.benchmarks[name].grader for _, run, names in runs for name in names]
    graders += [
        x.conditions["grader"] for f in files for x in f.benchmarks if "grader" in x.conditions
    ]
    versions = defaultdict(set)
    for grader in graders:
        versions[grader["name"]].add(digest({**grader, "boxed_only": None}))
    problem_files = _problem_files(options)
    evaluations = []
    for label, run, names in runs:
        stored = {name: run.manifest.benchmarks[name].grader for name in names}
        plug_ins = [name for name in names if is_plugin(stored[name]["name"])]
        # Old grades stand only where every source has those of the same version.
        outdated = [
            name
            for name, grader in stored.items()
            if name not in plug_ins
            and (checkpoints or len(versions[grader["name"]]) > 1)
            and grader != grader_of(grader["name"], options, grader).identity()
        ]
        notices = [x for each in problem_files for x in _changes(label, run, each, options)]
        unchecked = [
            name
            for name in plug_ins
            if not (options.grader_for(name) or OWN_VERSION in stored[name])
        ]
        if unchecked and len(runs) + len(files) + checkpoints > 1:
            message = (
                f"The grades of {name_some(unchecked)} in {label} are a plug-in's, which may read "
                "files that have changed since. Name it with --grader FILE.py:FUNCTION, and both "
                "sides are graded by it as it is now."
            )
            notices.append(Notice("unchecked_grades", message))
        evaluation = evaluate_run(run, label, names, options, outdated=outdated)
        evaluations.append(evaluation.noting(*notices))
    return evaluations


def _problem_files(options: Options) -> list[Benchmark]:
    if not options.benchmarks:
        return []
    from passk_eval.problems.loading import load_benchmarks
    from passk_eval.problems.specs import parse_specs

    benchmarks = []
    for value in options.benchmarks:
        if any(spec.is_file for spec in parse_specs([value])):
            plain = replace(options, grader=(), split=None, subset=None)
            try:
                benchmarks += load_benchmarks([value], plain, needs_gold=False)
            except PasskError as error:
                raise PasskError(f"{error} Or name the stored benchmark: -b NAME.") from None
    return benchmarks


def _changes(label: str, run: Run, benchmark: Benchmark, options: Options) -> list[Notice]:
    """Where the problems of a file are no longer those that the run was sampled on."""
    entry = run.manifest.benchmarks.get(benchmark.name)
    if entry is None or not entry.protocol:
        return []
    table = read_problems(run.benchmark_folder(benchmark.name), prompts=False)
    rows = planned_rows(table)[: options.limit]
    then = {row.problem.id: digest(asdict(row.problem)) for row in rows}
    problems = benchmark.problems[: None if entry.whole else len(rows)]
    now = {problem.id: digest(asdict(problem)) for problem in problems}
    changed = [id for id in then | now if then.get(id) != now.get(id)]
    message = (
        f"The problem file of {benchmark.name} has changed since {label} was sampled, at "
        f"{name_some(changed)}. Give the checkpoint as the source to sample what has changed, "
        f"the column flags that it was sampled with, or -b {benchmark.name} for the stored "
        "problems."
    )
    return [Notice("problems_changed", message)] if changed else []
