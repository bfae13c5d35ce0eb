"""The commands whose exit code is a verdict: `gate`, `pick` and `watch`."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import passk_eval
from passk_eval.cli import options as flags
from passk_eval.cli import statistics
from passk_eval.cli.options import flag, with_flags, without
from passk_eval.criteria import Alarm, guarded
from passk_eval.errors import PasskError
from passk_eval.options import Options, expanded

if TYPE_CHECKING:
    from passk_eval.report.output import Output

log = logging.getLogger(__name__)

_EXIT_CODES = {"passed": 0, "unclear": 1, "interrupted": 2, "failed": 3}
_OF_A_VERDICT = [
    *flag("--dry-run", None, "Show refusals and the cost; load no model.", bool, False),
    *flag(
        "--tokens-per-second",
        "N",
        "For --dry-run's hours. Default: a stored run's speed.",
        float | None,
    ),
    *flags.FORMATS,
    *flag("--html", "FILE", "Also write a report, with the checks on top.", Path | None),
]


@with_flags(_OF_A_VERDICT, statistics.CRITERIA, flags.TWO_SOURCES)
def gate(
    base: statistics.Base,
    candidate: statistics.Candidate,
    options: Options,
    output: "Output",
    **settings: Any,
) -> None:
    """Pass or stop a candidate in CI. Exits with 0 if passed, 1 unclear, 2 error, 3 failed.

    Example: passk-eval gate base.ckpt new.ckpt -b math --test sequential --no-worse 1:0.5

    Example: passk-eval gate base.jsonl rl.jsonl --test calibrated -k 1 --min-gain 0.5
    """
    from passk_eval.api.dry_run import dry_run
    from passk_eval.report.listings import dry_run_document

    if settings["test"] != "sequential":
        _ignore_configured(settings, output, "budget", "resolution")
    settings.update(base=base, candidate=candidate, options=options)
    _decide(passk_eval.gate, dry_run, dry_run_document, output, settings)


@with_flags(_OF_A_VERDICT, statistics.PICK, flags.TWO_SOURCES)
def pick(
    base: Annotated[str, typer.Argument(metavar="BASE", help="The checkpoint to beat.")],
    checkpoints: Annotated[
        list[str],
        typer.Argument(
            metavar="CHECKPOINT...",
            help="Checkpoints, patterns, training folders or served models.",
        ),
    ],
    options: Options,
    output: "Output",
    **settings: Any,
) -> None:
    """Choose the best checkpoint, and gate it on fresh samples. Exits as the gate does.

    The choice is by pass@K, among those that seem to keep guards such as --no-worse.

    Example: passk-eval pick base.ckpt 'ckpts/fgrpo-s*' -b math --dry-run

    Example: passk-eval pick base.ckpt training -b math -k 1 --no-worse 256:2
    """
    from passk_eval.api.pick import dry_run
    from passk_eval.report.listings import pick_dry_run_document

    _ignore_configured(settings, output, "test")
    settings.update(base=base, checkpoints=checkpoints, options=options)
    _decide(passk_eval.pick, dry_run, pick_dry_run_document, output, settings)


def _ignore_configured(settings: dict[str, Any], output: "Output", *names: str) -> None:
    """The configuration may hold these for other commands, or other tests."""
    context = output.invocation.context
    for name in names:
        if context.get_parameter_source(name).name == "DEFAULT_MAP":
            del settings[name], context.params[name]


def _decide(
    decide: Callable[..., Any],
    estimate: Callable[..., Any],
    describe_estimate: Callable[[Any], Any],
    output: "Output",
    settings: dict[str, Any],
) -> None:
    dry_run, speed = settings.pop("dry_run"), settings.pop("tokens_per_second")
    settings["no_worse"] = _margins(settings["no_worse"] or [])
    settings["allow"] = settings["allow"] or ()
    if not dry_run:
        result = decide(**settings)
        output.write(result)
        raise typer.Exit(_EXIT_CODES[result.status])
    if output.format == "latex":
        raise PasskError("--dry-run has no table for LaTeX. Choose another --format.")
    run = estimate(tokens_per_second=speed, **settings)
    output.print(run, describe_estimate(run), rows=run.sides)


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


@with_flags(
    flags.FORMATS,
    flag("--tensorboard", "DIR", "Log each step, for TensorBoard and W&B.", Path | None),
    flags.HTML,
    flags.PLOT,
    statistics.ALARM,
    without(flags.SELECTION + flags.LOCAL_GENERATION, "n", "stop_after", "min_samples"),
    flags.PROBLEM_COLUMNS,
    flags.GRADING,
    flags.STORE,
)
def watch(
    base: Annotated[str, typer.Argument(metavar="BASE", help="The checkpoint that is trained.")],
    folder: Annotated[
        str,
        typer.Argument(metavar="FOLDER", help="Where TRL, verl or focal train saves its steps."),
    ],
    options: Options,
    output: "Output",
    **settings: Any,
) -> None:
    """Follow a training run, and sound an alarm if pass@k falls. Exits with 3 then, 2 on an error.

    Each checkpoint that the trainer finishes plays against the base. The page and the figure are
    redrawn after each, and the same command goes on after an interruption. vLLM takes 30% of a GPU,
    unless -E gpu_memory_utilization says otherwise.

    Example: passk-eval watch base.ckpt training -b math --tensorboard logs/passk

    Example: passk-eval watch base.ckpt training -b math --once --margin 1 --plot run.png
    """
    from passk_eval.api.watch import Watch
    from passk_eval.report.output import write_events
    from passk_eval.report.saving import add_to_job_summary, check_folder
    from passk_eval.report.watch import step_line, watch_document

    tensorboard = settings.pop("tensorboard")
    settings["allow"] = settings["allow"] or ()
    watching = Watch(base, folder, Alarm(**settings), options)
    if tensorboard:
        check_folder("--tensorboard", tensorboard, expanded(tensorboard))
    logged: list[Any] = []

    def keep_up(result: Any) -> None:
        if tensorboard and logged:
            write_events(expanded(tensorboard), logged)
        output.save(result, watch_document(result))

    status, is_saved = "passed", False
    try:
        for result in watching.results():
            is_saved = False
            log.info("%s", step_line(result))
            place = len(result.rows) - 1
            scalars = {f"passk/{key}": value for key, value in result.to_metrics().items()}
            logged[place:] = [(result.step, watching.record.steps[place].time, scalars)]
            if watching.is_up_to_date:
                keep_up(result)
                is_saved = True
    except KeyboardInterrupt:
        # That is how a watch of verl ends, so what it has found stands.
        log.info("Interrupted. The same command goes on from here.")
        status = "interrupted"
    result = watching.result()
    if not is_saved:
        keep_up(result)
    document = watch_document(result)
    output.print(result, document)
    add_to_job_summary(document)
    raise typer.Exit(_EXIT_CODES[status if result.alarm_step is None else "failed"])
