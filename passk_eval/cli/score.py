"""The commands that look at sources one by one: `score`, `plan` and `show`."""

from typing import Annotated, Any, Literal

import typer

import passk_eval
from passk_eval.cli import options as flags
from passk_eval.cli import statistics
from passk_eval.errors import PasskError
from passk_eval.options import Options


@flags.with_options([*statistics.shared("alpha", "pool"), *flags.ANY_SOURCE])
def score(
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE...", help="Runs, result files or checkpoints.")
    ],
    *,
    k: statistics.KList = None,
    metric: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="pass@k (the default), pass^k (all k correct) or maj@k. Repeatable.",
            rich_help_panel=statistics.PANEL,
        ),
    ] = None,
    by: statistics.By = None,
    format: Annotated[
        Literal["table", "json", "markdown", "csv", "latex", "counts"],
        typer.Option(
            metavar="NAME",
            help="table, json, markdown, csv, latex, or counts: n and c of each problem.",
        ),
    ] = "table",
    plot: flags.Plot = None,
    options: Options,
    **settings: Any,
) -> None:
    """Show unbiased pass@k for one source, or a table over many.

    Example: passk-eval score step100.jsonl step200.jsonl -k 1,16,256

    Example: passk-eval score fgrpo.ckpt -b aime24 -n 64
    """
    from passk_eval.report.output import write_result

    metrics: list[Any] = statistics.split_commas(metric or ["pass@k"])
    ks = statistics.whole_numbers("-k", k) or ([1] if format == "counts" else None)
    scores = passk_eval.score(sources, k=ks, metric=metrics, by=by, options=options, **settings)
    write_result(format, scores, plot=plot)


@flags.with_options([*statistics.shared("m", "alpha", "seed", "pool"), *flags.ANY_SOURCE])
def plan(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE", help="The pilot: a run, a result file, or a checkpoint with -n."
        ),
    ],
    *,
    k: statistics.KList = None,
    sizes: Annotated[
        list[str] | None,
        typer.Option(
            metavar="N,N",
            help="The samples per problem to plan for. Default: 16 to 4096.",
            rich_help_panel=statistics.PANEL,
        ),
    ] = None,
    gain: Annotated[
        list[str] | None,
        typer.Option(
            metavar="POINTS",
            help="Gains for which to price a sequential gate. Default: 2,5,10.",
            rich_help_panel=statistics.PANEL,
        ),
    ] = None,
    format: flags.TextFormat = "table",
    options: Options,
    **settings: Any,
) -> None:
    """Show what a comparison could detect, and at what cost.

    Example: passk-eval plan pilot.jsonl -k 1,256 --sizes 256,1024

    Example: passk-eval plan base.ckpt -b aime24 -n 64 -k 16 --gain 5
    """
    from passk_eval.report.output import write_result

    result = passk_eval.plan(
        source,
        k=statistics.whole_numbers("-k", k),
        sizes=statistics.whole_numbers("--sizes", sizes),
        gain=_points(gain),
        options=options,
        **settings,
    )
    write_result(format, result)


def _points(values: list[str] | None) -> list[float]:
    try:
        return [float(part) for part in statistics.split_commas(values or [])]
    except ValueError:
        raise PasskError(f"--gain takes points, as in --gain 2,5; got {values}.") from None


@flags.with_options(
    [
        *(*flags.SELECTION, *flags.FINDING_A_RUN, *flags.PROBLEM_COLUMNS, *flags.RESULT_COLUMNS),
        *(*flags.GRADING, *flags.REGRADE, *flags.STORE),
    ]
)
def show(
    source: Annotated[
        str,
        typer.Argument(metavar="SOURCE", help="A run, a result file, or a sampled checkpoint."),
    ],
    problem: Annotated[
        str | None, typer.Argument(metavar="[PROBLEM]", help="An id, or BENCHMARK/ID.")
    ] = None,
    *,
    lone: Annotated[
        bool, typer.Option("--lone", help="Read the samples that alone solve their problem.")
    ] = False,
    outcome: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Read one outcome: correct, wrong, unanswered, unreadable or timed_out; "
            "for code also syntax_error, exception or out_of_memory.",
        ),
    ] = None,
    responses: Annotated[
        int, typer.Option(metavar="N", help="Samples shown of each outcome of a problem.")
    ] = 3,
    full: Annotated[bool, typer.Option("--full", help="Do not shorten responses.")] = False,
    format: flags.TableOrJson = "table",
    options: Options,
) -> None:
    """List problems with their commonest answers, or read their responses.

    Example: passk-eval show fgrpo.ckpt aime24/67 -b aime24 --outcome wrong

    Example: passk-eval show fgrpo.ckpt -b aime24 --lone
    """
    from passk_eval.api import examples
    from passk_eval.report.output import write_result
    from passk_eval.report.views import listing_document, responses_document

    views = examples.show(
        source, problem, lone=lone, outcome=outcome, responses=responses, options=options
    )
    reading = problem is not None or lone or outcome
    document = responses_document(views, full=full) if reading else listing_document(views)
    write_result(format, views, document=document)
