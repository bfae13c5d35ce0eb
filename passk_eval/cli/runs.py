"""The commands that make runs, and those that list runs, verdicts and benchmarks."""

from pathlib import Path
from typing import Annotated

import typer

import passk_eval
from passk_eval.cli import options as flags
from passk_eval.options import DEFAULT_OUT, Options


@flags.with_options(
    [*flags.SELECTION, *flags.GENERATION, *flags.PROBLEM_COLUMNS, *flags.GRADING, *flags.STORE]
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
    format: flags.TableOrJson = "table",
    options: Options,
) -> None:
    """Sample and grade solutions. The same command again finishes or tops up the run.

    Example: passk-eval generate fgrpo.ckpt -b aime24 -b my.jsonl -n 1024

    Example: passk-eval generate fgrpo.ckpt -b math --dry-run
    """
    from passk_eval.api.generate import preview
    from passk_eval.report.listings import preview_document
    from passk_eval.report.output import write_result

    if dry_run:
        plan = preview(*checkpoints, options=options)
        write_result(format, plan, document=preview_document(plan))
    else:
        write_result(format, passk_eval.generate(*checkpoints, options=options))


@flags.with_options(
    [
        *(*flags.BENCHMARKS, *flags.PROBLEM_COLUMNS, *flags.RESPONSE_COLUMNS, *flags.GRADING),
        *(flag for flag in flags.FINDING_A_RUN if flag.name not in ("stop_after", "min_samples")),
        *flags.STORE,
    ]
)
def grade(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE", help="A run, files of responses, or a sampled checkpoint."
        ),
    ],
    *,
    format: flags.TableOrJson = "table",
    options: Options,
) -> None:
    """Grade a run again, or store a file of responses as a graded run.

    Example: passk-eval grade responses.jsonl --grader math-verify

    Example: passk-eval grade responses.jsonl --grader my_grader.py:grade
    """
    from passk_eval.report.output import write_result

    write_result(format, passk_eval.grade(source, options=options))


def runs(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder that holds runs.")
    ] = DEFAULT_OUT,
    format: flags.TextFormat = "table",
) -> None:
    """List the stored runs, newest first.

    Example: passk-eval runs

    Example: passk-eval runs --out results/runs --format json
    """
    from passk_eval.api.listings import list_runs
    from passk_eval.report.listings import run_list_document
    from passk_eval.report.output import write_result

    found = list_runs(out)
    write_result(format, found, document=run_list_document(found))


def benchmarks(
    format: flags.TableOrJson = "table",
) -> None:
    """List the built-in benchmarks and suites.

    Example: passk-eval benchmarks --format json

    Example: passk-eval benchmarks
    """
    from passk_eval.api.listings import list_benchmarks
    from passk_eval.report.listings import catalog_document
    from passk_eval.report.output import write_result

    catalog = list_benchmarks()
    write_result(format, catalog, document=catalog_document(catalog))


def history(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder that holds runs.")
    ] = DEFAULT_OUT,
    format: flags.Format = "table",
) -> None:
    """List the gate's verdicts, newest first.

    Example: passk-eval history

    Example: passk-eval history --out results/runs --format json
    """
    from passk_eval.api.history import list_history
    from passk_eval.report.listings import history_document
    from passk_eval.report.output import write_result

    found = list_history(out)
    write_result(format, found, document=history_document(found))
