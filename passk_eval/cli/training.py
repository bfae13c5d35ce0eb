"""The commands on a whole training run."""

import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from passk_eval.cli import options as flags
from passk_eval.cli.statistics import PANEL, shared
from passk_eval.criteria import Alarm
from passk_eval.options import Options, expanded

log = logging.getLogger(__name__)

_ALARM, _INTERRUPTED = 3, 2

# fmt: off
_OWN = flags.group(
    "Alarm",
    ("k", "--k -k", "K", "Watch pass@K."),
    ("games", "--games", "N", "For each step. Twice as many find a fall in about half the steps."),
    ("margin", "--margin", "POINTS", "Sound the alarm only for a fall of more than this."),
    ("once", "--once/--no-once", None, "Take the steps that are there, and wait for no more."),
    ("keep_going", "--keep-going/--no-keep-going", None, "Report an alarm, and go on."),
    ("allow", "--allow", "NAME", "Accept the difference that a refusal names. Repeatable."),
    of=Alarm,
) + flags.group(
    PANEL,
    ("alpha", "--alpha", "RATE", "The chance of a false alarm, at most, over the whole run."),
    of=Alarm,
) + shared("seed", "pool")
# fmt: on
_SAMPLING = [
    each
    for each in (*flags.SELECTION, *flags.GENERATION)
    if each not in flags.SERVER and each.name not in ("n", "stop_after", "min_samples")
]


@flags.with_options([*_OWN, *_SAMPLING, *flags.PROBLEM_COLUMNS, *flags.GRADING, *flags.STORE])
def watch(
    base: Annotated[str, typer.Argument(metavar="BASE", help="The checkpoint that is trained.")],
    folder: Annotated[
        str,
        typer.Argument(metavar="FOLDER", help="Where TRL, verl or focal train saves its steps."),
    ],
    *,
    format: flags.Format = "table",
    tensorboard: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Log each step, for TensorBoard and W&B.")
    ] = None,
    html: flags.Html = None,
    plot: flags.Plot = None,
    context: typer.Context,
    options: Options,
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
    from passk_eval.report.command import Invocation
    from passk_eval.report.output import prepare_events, write_events, write_result
    from passk_eval.report.plots import write_plot
    from passk_eval.report.saving import write_page
    from passk_eval.report.watch import step_line, watch_document

    settings["allow"] = settings["allow"] or ()
    watching = Watch(base, folder, Alarm(**settings), options)
    invocation = Invocation(context, options)
    if tensorboard:
        prepare_events(expanded(tensorboard))
    logged: list[Any] = []

    def keep_up(result: Any) -> None:
        if tensorboard:
            write_events(expanded(tensorboard), logged)
        if plot:
            write_plot(result, plot)
        if html:
            write_page(invocation.added_to(watch_document(result)), html)

    code, is_drawn = 0, True
    try:
        for result in watching.results():
            is_drawn = False
            log.info("%s", step_line(result))
            place = len(result.rows) - 1
            scalars = {f"passk/{key}": value for key, value in result.to_metrics().items()}
            logged[place:] = [(result.step, watching.record.steps[place].time, scalars)]
            if watching.is_up_to_date:
                keep_up(result)
                is_drawn = True
    except KeyboardInterrupt:
        # That is how a watch of verl ends, so what it has found stands.
        log.info("Interrupted. The same command goes on from here.")
        code = _INTERRUPTED
    result = watching.result()
    if not is_drawn:
        keep_up(result)
    write_result(format, result, html=None if result.rows else html, invocation=invocation)
    raise typer.Exit(code if result.alarm_step is None else _ALARM)
