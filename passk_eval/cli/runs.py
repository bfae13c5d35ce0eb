"""The commands that make runs, and those that list runs, verdicts and benchmarks."""

from typing import TYPE_CHECKING, Annotated

import typer

import passk_eval
from passk_eval.cli import options as flags
from passk_eval.cli.options import with_flags, without
from passk_eval.options import Options

if TYPE_CHECKING:
    from passk_eval.report.output import Output


@with_flags(
    flags.TABLE_OR_JSON,
    flags.SELECTION,
    flags.GENERATION,
    flags.PROBLEM_COLUMNS,
    flags.GRADING,
    flags.STORE,
)
def generate(
    checkpoints: Annotated[
        list[str],
        typer.Argument(
            metavar="CHECKPOINT...",
            help="A Hugging Face folder, a hub id, a LoRA adapter or a weights file.",
        ),
    ],
    *,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show a prompt and the size of the job, and stop.")
    ] = False,
    options: Options,
    output: "Output",
) -> None:
    """Sample and grade solutions. The same command again finishes or tops up the run.

    Example: passk-eval generate fgrpo.ckpt -b aime24 -b my.jsonl -n 1024

    Example: passk-eval generate fgrpo.ckpt -b math --dry-run
    """
    from passk_eval.api.generate import preview
    from passk_eval.report.listings import preview_document

    if dry_run:
        plan = preview(*checkpoints, options=options)
        output.print(plan, preview_document(plan))
    else:
        output.write(passk_eval.generate(*checkpoints, options=options))


@with_flags(
    flags.TABLE_OR_JSON,
    flags.BENCHMARKS,
    flags.PROBLEM_COLUMNS,
    flags.RESPONSE_COLUMNS,
    flags.GRADING,
    without(flags.FINDING_A_RUN, "stop_after", "min_samples"),
    flags.STORE,
)
def grade(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE", help="A run, files of responses, or a sampled checkpoint."
        ),
    ],
    options: Options,
    output: "Output",
) -> None:
    """Grade a run again, or store a file of responses as a graded run.

    Example: passk-eval grade responses.jsonl --grader math-verify

    Example: passk-eval grade responses.jsonl --grader my_grader.py:grade
    """
    output.write(passk_eval.grade(source, options=options))


@with_flags(flags.STORE, flags.TEXT_FORMATS)
def runs(options: Options, output: "Output") -> None:
    """List the stored runs, newest first.

    Example: passk-eval runs

    Example: passk-eval runs --out results/runs --format json
    """
    from passk_eval.api.listings import list_runs
    from passk_eval.report.listings import run_list_document

    found = list_runs(options.out)
    output.print(found, run_list_document(found))


@with_flags(flags.TABLE_OR_JSON)
def benchmarks(output: "Output") -> None:
    """List the built-in benchmarks and suites.

    Example: passk-eval benchmarks --format json

    Example: passk-eval benchmarks
    """
    from passk_eval.api.listings import list_benchmarks
    from passk_eval.report.listings import catalog_document

    catalog = list_benchmarks()
    output.print(catalog, catalog_document(catalog))


@with_flags(flags.STORE, flags.FORMATS)
def history(options: Options, output: "Output") -> None:
    """List the verdicts of gate and pick, newest first.

    Example: passk-eval history

    Example: passk-eval history --out results/runs --format json
    """
    from passk_eval.api.history import list_history
    from passk_eval.report.listings import history_document

    found = list_history(options.out)
    output.print(found, history_document(found))
