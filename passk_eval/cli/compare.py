"""The commands that set sources against each other: `compare`, `study` and `lengths`."""

import glob
import os
from pathlib import Path
from typing import Annotated, Any

import typer

import passk_eval
from passk_eval.cli import options as flags
from passk_eval.cli import statistics
from passk_eval.errors import PasskError
from passk_eval.options import Options, expanded, refuse_url


@flags.with_options([*statistics.METHOD, *flags.TWO_SOURCES])
def compare(
    base: statistics.Base,
    candidate: statistics.Candidate,
    *,
    k: statistics.KList = None,
    curve: Annotated[
        bool,
        typer.Option(
            "--curve/--no-curve",
            help="Add a band that holds for all k at once.",
            rich_help_panel=statistics.PANEL,
        ),
    ] = False,
    by: statistics.By = None,
    forgotten: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the forgotten problems as a .jsonl file for -b."),
    ] = None,
    format: flags.Format = "table",
    html: flags.Html = None,
    plot: flags.Plot = None,
    context: typer.Context,
    options: Options,
    **settings: Any,
) -> None:
    """Test whether the candidate's pass@k differs from the base's.

    Example: passk-eval compare base.ckpt fgrpo.ckpt -b aime24 -k 1,256

    Example: passk-eval compare base.jsonl rl.jsonl --html report.html
    """
    from passk_eval.report.command import Invocation
    from passk_eval.report.output import write_result

    if forgotten:
        _clear_forgotten(forgotten, options)
    comparison = passk_eval.compare(
        base,
        candidate,
        k=statistics.whole_numbers("-k", k),
        curve=curve,
        by=by,
        options=options,
        **settings,
    )
    write_result(format, comparison, html=html, plot=plot, invocation=Invocation(context, options))
    if forgotten:
        from passk_eval.api.compare import forgotten_file
        from passk_eval.report.saving import save

        save("--forgotten", forgotten, forgotten_file(comparison, options).encode())


def _clear_forgotten(path: Path, options: Options) -> None:
    """An earlier file must not outlive a refusal, unless it holds this command's problems."""
    from passk_eval.report.saving import clear_file

    read = {part for each in options.benchmarks for part in (each, each.partition("=")[2])}
    if os.path.realpath(expanded(path)) in {os.path.realpath(expanded(each)) for each in read}:
        raise PasskError(f"--forgotten {path} is also read by -b. Give another name.")
    clear_file("--forgotten", path)


@flags.with_options([*statistics.METHOD, *flags.ANY_SOURCE])
def study(
    methods: Annotated[
        list[str],
        typer.Argument(
            metavar="NAME=PATTERN...",
            help="Methods, the baseline first. Each match is one training seed: a run, a result "
            "file or a checkpoint. Repeat a name to list its seeds.",
        ),
    ],
    *,
    k: statistics.KList = None,
    paired: Annotated[
        bool,
        typer.Option(
            "--paired/--no-paired",
            help="Match seeds by name, as in grpo-s1 and fgrpo-s1.",
            rich_help_panel=statistics.PANEL,
        ),
    ] = False,
    format: flags.Format = "table",
    html: flags.Html = None,
    plot: flags.Plot = None,
    context: typer.Context,
    options: Options,
    **settings: Any,
) -> None:
    """Test methods over their training seeds, or make a paper's main table.

    Example: passk-eval study GRPO='ckpts/grpo-s*' F-GRPO='ckpts/fgrpo-s*' -b aime24

    Example: passk-eval study Base=base.jsonl RL=rl.jsonl --format latex
    """
    from passk_eval.report.command import Invocation
    from passk_eval.report.output import write_result

    patterns: dict[str, list[str]] = {}
    for name, pattern in map(_name_and_pattern, methods):
        patterns.setdefault(name, []).append(pattern)
    result = passk_eval.study(
        patterns,
        k=statistics.whole_numbers("-k", k),
        paired=paired,
        options=options,
        **settings,
    )
    write_result(format, result, html=html, plot=plot, invocation=Invocation(context, options))


def _name_and_pattern(argument: str) -> tuple[str, str]:
    """Names and paths may both hold "=", as in γ=0.5=runs/lr=1e-6/s*: the disk decides."""
    refuse_url(argument)
    splits = [(argument[:i], argument[i + 1 :]) for i, each in enumerate(argument) if each == "="]
    found = [(name, pattern) for name, pattern in splits if _on_disk(pattern)]
    if not found and (not splits or not splits[0][1] or _on_disk(argument)):
        raise PasskError(
            f"{argument} is not NAME=PATTERN. Give each method a name and its sources, and quote "
            "a pattern, as in GRPO='runs/grpo-s*'."
        )
    return (found or splits)[0]


def _on_disk(pattern: str) -> bool:
    path = os.path.expanduser(pattern)  # noqa: PTH111
    return os.path.exists(path) or any(glob.iglob(path, recursive=True))  # noqa: PTH110, PTH207


@flags.with_options([*statistics.shared("alpha", "pool", "common"), *flags.TWO_SOURCES])
def lengths(
    base: statistics.Base,
    candidate: statistics.Candidate,
    *,
    k: statistics.KList = None,
    budgets: Annotated[
        list[str] | None,
        typer.Option(
            metavar="N,N",
            help="Token budgets. Default: powers of two below the longest sample.",
            rich_help_panel=statistics.PANEL,
        ),
    ] = None,
    format: flags.Format = "table",
    plot: flags.Plot = None,
    options: Options,
    **settings: Any,
) -> None:
    """Show the change in length, and pass@k on smaller token budgets.

    Example: passk-eval lengths base.ckpt fgrpo.ckpt -b aime24

    Example: passk-eval lengths base.ckpt fgrpo.ckpt -b aime24 --budgets 1024,4096 --plot cost.pdf
    """
    from passk_eval.report.output import write_result

    result = passk_eval.lengths(
        base,
        candidate,
        k=statistics.whole_numbers("-k", k),
        budgets=statistics.whole_numbers("--budgets", budgets),
        options=options,
        **settings,
    )
    write_result(format, result, plot=plot)
