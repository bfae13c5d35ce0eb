"""`grade`: grade a run again, or turn a file of responses into a graded run."""

from dataclasses import replace

from passk_eval.analysis.summary import RunSummary, summary_rows
from passk_eval.errors import PasskError
from passk_eval.generation.budget import raised_budget
from passk_eval.generation.session import Session
from passk_eval.grading.grader import Grader
from passk_eval.grading.pool import GradingPool
from passk_eval.models.local_model import LocalModel
from passk_eval.notices import Notice
from passk_eval.options import Options, Source
from passk_eval.runs.counting import Selection
from passk_eval.runs.ledger import Ledger
from passk_eval.runs.problems import read_problems
from passk_eval.runs.reading import (
    describe_unfinished,
    evaluation_of,
    grader_for,
    planned_selection,
)
from passk_eval.runs.regrading import attempt, grade_ungraded
from passk_eval.runs.run import Run, RunWriter
from passk_eval.sources.importing import import_responses
from passk_eval.sources.resolve import (
    names_checkpoint,
    path_of,
    require_verdicts,
    run_benchmarks,
    stored_run,
)


def grade(source: Source, *, options: Options | None = None) -> RunSummary:
    """Grade every sample of a source and store the grades; no sample is changed.

    The grader becomes the run's own. A file of responses is stored as a run under `options.out`.
    """
    options = options or Options()
    with GradingPool(options.workers) as pool:
        return _grade(path_of(source), options, pool)


def _grade(label: str, options: Options, pool: GradingPool) -> RunSummary:
    run = stored_run(label)
    new_samples: dict[str, int] = {}
    if run is None and names_checkpoint(label, options):
        run = _run_of_checkpoint(label, options)
    elif run is None:
        run, new_samples = import_responses(label, options, pool)
    names = run_benchmarks(label, run, options)
    chosen = {name: grader_for(run, name, options) for name in names}
    with run.writing() as writer:
        for name, grader in chosen.items():
            table = read_problems(run.benchmark_folder(name), prompts=False)
            pool.check_golds(grader, [attempt(name, r.problem) for r in table if r.planned])
        selections = [_regrade(writer, pool, name, grader) for name, grader in chosen.items()]
    unfinished = [s for s in selections if s.lacking() or not s.problems]
    finished = [(s, run.manifest.benchmarks[s.name]) for s in selections if s not in unfinished]
    evaluation = evaluation_of(run, label, finished)
    require_verdicts([evaluation], options)
    notices = [Notice("unfinished", describe_unfinished(run, s)) for s in unfinished]
    rows = summary_rows(evaluation, new_samples)
    return RunSummary(rows=tuple(rows), warnings=(*evaluation.notices, *notices))


def _run_of_checkpoint(label: str, options: Options) -> Run:
    model = LocalModel(label, options)
    run = Session(model, options, raised_budget=raised_budget([(model, options)])).run
    if not run.manifest.benchmarks:
        run = Session(model, options).run
    if not run.manifest.benchmarks:
        raise PasskError(
            f"{label} has no run in {options.out} with these settings. Give the run's folder, "
            "or the sampling flags that it was generated with."
        )
    return run


def _regrade(writer: RunWriter, pool: GradingPool, name: str, grader: Grader) -> Selection:
    folder, identity = writer.run.benchmark_folder(name), grader.identity()
    table = read_problems(folder, prompts=False)
    writer.run.check_parts(name)
    ledger = Ledger(folder, table, identity)
    # With some parts ungraded, this finishes a grading that was interrupted.
    if not ledger.ungraded:
        ledger = Ledger(folder, table, identity, trusting=False)
    if "damaged" in ledger.faults.values():
        raise PasskError(
            f"{'; '.join(ledger.describe_faults()[:3])}. Restore it, or run the command that "
            "made the run again, which replaces its samples."
        )
    grade_ungraded(pool, grader, name, ledger, table, writer)
    writer.merge_grades(name, identity)
    # Only now: until here, the run still scores by its old grades.
    entry = replace(writer.run.manifest.benchmarks[name], grader=identity)
    writer.save_entry(name, entry)
    selection = planned_selection(name, ledger, table, entry)
    writer.save_totals(selection)
    return selection
