"""`passk-eval gate` and `pick`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import passk_eval
from passk_eval.cli import options as flags
from passk_eval.cli import statistics
from passk_eval.criteria import guarded
from passk_eval.errors import PasskError
from passk_eval.options import Options

_EXIT_CODES = {"passed": 0, "unclear": 1, "failed": 3}

_DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Show refusals and the cost; load no model.")
]
_Speed = Annotated[
    float | None,
    typer.Option(metavar="N", help="For --dry-run's hours. Default: a stored run's speed."),
]
_Html = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also write a report, with the checks on top.")
]


@flags.with_options([*statistics.CRITERIA, *flags.TWO_SOURCES])
def gate(
    base: statistics.Base,
    candidate: statistics.Candidate,
    *,
    dry_run: _DryRun = False,
    tokens_per_second: _Speed = None,
    format: flags.Format = "table",
    html: _Html = None,
    context: typer.Context,
    options: Options,
    **settings: Any,
) -> None:
    """Pass or stop a candidate in CI. Exits with 0 if passed, 1 unclear, 2 error, 3 failed.

    Example: passk-eval gate base.ckpt new.ckpt -b math --test sequential --no-worse 1:0.5

    Example: passk-eval gate base.jsonl rl.jsonl --test calibrated -k 1 --min-gain 0.5
    """
    from passk_eval.report.command import Invocation
    from passk_eval.report.listings import dry_run_document
    from passk_eval.report.output import write_result

    settings = _parsed(settings, dry_run, format)
    if settings["test"] != "sequential":
        # The configuration may hold these for the gates that are.
        for name in {"budget", "resolution"}.intersection(context.default_map or {}):
            del settings[name], context.params[name]
    if dry_run:
        from passk_eval.api import dry_run as api

        run = api.dry_run(
            base, candidate, tokens_per_second=tokens_per_second, options=options, **settings
        )
        write_result(format, run, document=dry_run_document(run), rows=run.sides)
        return
    result = passk_eval.gate(base, candidate, options=options, **settings)
    write_result(format, result, html=html, invocation=Invocation(context, options))
    raise typer.Exit(_EXIT_CODES[result.status])


@flags.with_options([*statistics.PICK, *flags.TWO_SOURCES])
def pick(
    base: Annotated[str, typer.Argument(metavar="BASE", help="The checkpoint to beat.")],
    checkpoints: Annotated[
        list[str],
        typer.Argument(
            metavar="CHECKPOINT...",
            help="Checkpoints, patterns, training folders or served models.",
        ),
    ],
    *,
    dry_run: _DryRun = False,
    tokens_per_second: _Speed = None,
    format: flags.Format = "table",
    html: _Html = None,
    context: typer.Context,
    options: Options,
    **settings: Any,
) -> None:
    """Choose the best checkpoint, and gate it on fresh samples. Exits as the gate does.

    The choice is by pass@K, among those that seem to keep guards such as --no-worse.

    Example: passk-eval pick base.ckpt 'ckpts/fgrpo-s*' -b math --dry-run

    Example: passk-eval pick base.ckpt training -b math -k 1 --no-worse 256:2
    """
    from passk_eval.report.command import Invocation
    from passk_eval.report.output import write_result
    from passk_eval.report.pick import pick_dry_run_document

    settings = _parsed(settings, dry_run, format)
    if settings["test"] == (context.default_map or {}).get("test"):
        # The configuration holds it for other commands.
        del settings["test"], context.params["test"]
    if dry_run:
        from passk_eval.api import pick as api

        run = api.dry_run(
            base, checkpoints, tokens_per_second=tokens_per_second, options=options, **settings
        )
        write_result(format, run, document=pick_dry_run_document(run), rows=run.sides)
        return
    result = passk_eval.pick(base, checkpoints, options=options, **settings)
    write_result(format, result, html=html, invocation=Invocation(context, options))
    raise typer.Exit(_EXIT_CODES[result.status])


def _parsed(settings: dict[str, Any], dry_run: bool, format: str) -> dict[str, Any]:
    if dry_run and format == "latex":
        raise PasskError("--dry-run has no table for LaTeX. Choose another --format.")
    no_worse = _margins(settings["no_worse"] or [])
    return settings | {"no_worse": no_worse, "allow": settings["allow"] or ()}


def _margins(values: list[str]) -> dict[str, float]:
    margins: dict[str, float] = {}
    for value in statistics.split_commas(values) or values:
        key, _, points = value.rpartition(":")
        try:
            guarded(key)
            margins[key] = min(float(points), margins.get(key, float("inf")))
        except (ValueError, PasskError):
            raise PasskError(
                "--no-worse takes K:POINTS, BENCHMARK:K:POINTS or each:K:POINTS, as in 1:0.5 or "
                f"aime24:1:5; got {value!r}."
            ) from None
    return margins
