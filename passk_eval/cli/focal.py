"""`passk-eval focal`: F-GRPO's training, curves and theory."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from passk_eval.cli.options import ANY_SOURCE, PLOT, flag, formats, only, parse_pairs, with_flags
from passk_eval.cli.statistics import numbers, whole_numbers
from passk_eval.errors import PasskError
from passk_eval.notices import Notice
from passk_eval.options import Options
from passk_eval.report.text import printable

if TYPE_CHECKING:
    from passk_eval.report.output import Output

_FORMATS = formats("table", "json", "markdown")
_SHARED = {
    "benchmarks", "limit", "split", "subset",
    "id_column", "benchmark_column", "problem_column", "gold_column",
    "temperature", "top_p", "top_k", "max_tokens", "stop",
    "system_prompt", "prompt_template", "chat", "chat_template", "template_options",
    "base_model", "trust_remote_code", "grader", "boxed_only", "time_limit", "sandbox", "workers",
}  # fmt: skip
_RATES = [0.1, 0.5, 0.9]
_RARE_SHARE = 0.05
_SIZES = [2, 16, 64, 256, 1024, 8192, 32768, 131072]


command = typer.Typer(no_args_is_help=True)


@command.callback()
def _focal() -> None:
    """Train with F-GRPO, and explore its theory.

    Example: passk-eval focal train base.ckpt fgrpo.ckpt -b train.jsonl

    Example: passk-eval focal tail-miss
    """


_training = partial(flag, panel="Training")


@command.command()
@with_flags(
    _training("--method", "NAME", "grpo, dapo or cispo.", Literal["grpo", "dapo", "cispo"], "grpo"),
    _training("--gamma", "G", "The focal exponent; 0 is the plain method.", float, 0.5),
    _training("--steps", "N", "Rollouts to learn from.", int, 100),
    _training("--prompts", "N", "Problems in a rollout.", int, 32),
    _training("--group-size", "N", "Responses to each problem.", int, 8),
    _training("--updates", "N", "Updates per rollout; with 1, nothing is clipped.", int, 4),
    _training("--micro-batch", "N", "Responses in one forward pass. Default: up to 8.", int | None),
    _training("--learning-rate", "RATE", "AdamW's, held constant.", float, 1e-6),
    _training("--seed", "N", "Of the problems' order and the sampling.", int, 0),
    _training("--save-every", "N", "Steps between states to resume from; 0: none.", int, 50),
    _training("--keep-checkpoints", None, "Keep each saved step's weights.", bool, False),
    _training(
        "--trl-option",
        "KEY=VALUE",
        "Any other field of TRL's GRPOConfig. Repeatable.",
        name="trl_options",
    ),
    _training("--overwrite", None, "Replace a finished run.", bool, False),
    only(ANY_SOURCE, *_SHARED),
)
def train(
    base: Annotated[str, typer.Argument(metavar="BASE", help="The checkpoint to start from.")],
    folder: Annotated[Path, typer.Argument(metavar="OUTPUT", help="The folder to write.")],
    options: Options,
    **settings: Any,
) -> None:
    """Train a checkpoint with GRPO, DAPO or CISPO and the focal weight.

    The same command resumes an interrupted run.

    Example: passk-eval focal train base.ckpt fgrpo.ckpt -b train.jsonl

    Example: passk-eval focal train base.ckpt grpo.ckpt -b train.jsonl --gamma 0
    """
    from passk_eval.focal import training
    from passk_eval.focal.recipe import Recipe

    overwrite = settings.pop("overwrite")
    settings["trl_options"] = parse_pairs(settings["trl_options"] or ())
    if training.train(base, folder, Recipe(**settings), options, overwrite=overwrite):
        print(printable(f"Wrote {folder}. Next: passk-eval compare {base} {folder} -b HELD_OUT"))


@command.command()
@with_flags(
    flag("--smoothing", "W", "The weight of the past in the moving average.", float, 0.9),
    flag("--step-column", "NAME", "The column of steps.", str | None),
    flag("--reward-column", "NAME", "The column of rewards.", str | None),
    _FORMATS,
)
def curves(
    runs: Annotated[
        list[str],
        typer.Argument(
            metavar="RUN...",
            help="Folders from `focal train`, TRL checkpoints, or tables of step and reward.",
        ),
    ],
    *,
    # It has a default, so an earlier file of that name is not removed beforehand.
    plot: Annotated[
        Path, typer.Option(metavar="FILE", help="Draw it, as .png, .svg or .pdf.")
    ] = Path("curves.png"),
    output: "Output",
    **settings: Any,
) -> None:
    """Draw each run's reward per step, with its moving average in bold.

    Example: passk-eval focal curves grpo.ckpt fgrpo.ckpt --plot reward.png

    Example: passk-eval focal curves fgrpo.ckpt --format json
    """
    from passk_eval.focal.curves import curves_document, read_curve
    from passk_eval.report.saving import check_file

    read = [read_curve(run, **settings) for run in dict.fromkeys(runs)]
    check_file("--plot", plot)
    from passk_eval.focal.plots import plot_curves

    plot_curves(read, plot)
    output.print({"runs": read}, curves_document(read))


@command.command("tail-miss")
@with_flags(
    flag(
        "--success-rate", "P,P", "As fractions. Default with no source: 0.1,0.5,0.9.", parse=numbers
    ),
    flag(
        "--rare-share",
        "P",
        f"The rare solutions' fraction of the correct samples. Default: {_RARE_SHARE}.",
        float | None,
    ),
    flag("--rare-mass", "P", "Or their fraction of all samples.", float | None),
    flag("--group-size", "N,N", "The table's rows. Default: powers of two.", parse=whole_numbers),
    PLOT,
    _FORMATS,
    ANY_SOURCE,
)
def tail_miss(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SOURCE]...", help="Runs, result files or checkpoints, for measured rates."
        ),
    ] = None,
    *,
    options: Options,
    output: "Output",
    **settings: Any,
) -> None:
    """Show which group sizes update a policy while missing its rare correct solutions.

    Example: passk-eval focal tail-miss --success-rate 0.5 --plot miss.png

    Example: passk-eval focal tail-miss rl.jsonl
    """
    from passk_eval.focal import tail_risk

    mass, share = settings["rare_mass"], settings["rare_share"]
    rare = tail_risk.RareSubset(mass, _RARE_SHARE if share is None and mass is None else share)
    rates = settings["success_rate"] or ([] if sources else _RATES)
    risks = [
        tail_risk.TailRisk(f"success {100 * rate:g}%", rate, rare.mass_at(rate))
        for rate in dict.fromkeys(rates)
    ]
    warnings: list[Notice] = []
    if sources:
        from passk_eval.sources.resolve import resolve

        for evaluation in resolve(sources, options).complete():
            risk, notices = tail_risk.risk_of_run(evaluation, rare)
            risks.append(risk)
            warnings += notices
    elif options.benchmarks:
        raise PasskError("-b picks from a source, and none is given. Name a run or a checkpoint.")

    sizes = sorted(set(settings["group_size"] or tail_risk.powers_of_two(risks)))
    if output.plot:
        from passk_eval.focal.plots import plot_tail_miss

        plot_tail_miss(risks, rare, output.plot)
    rows = tail_risk.tail_miss_rows(risks, sizes)
    peaks = [{"curve": risk.label, "peak": risk.peak} for risk in risks]
    output.print(
        {"rare": rare, "rows": rows, "peaks": peaks, "warnings": warnings},
        tail_risk.tail_miss_document(risks, sizes, rare, warnings),
    )


@command.command()
@with_flags(
    flag(
        "--group-size",
        "N,N",
        "Draws per step. Default: eight, from 2 to 131072.",
        parse=whole_numbers,
    ),
    flag("--gamma", "G,G", "Focal exponents. Default: 0,1.", parse=numbers),
    flag("--seeds", "N", "Runs of each setting.", int, 1),
    flag("--steps", "N", "Updates in a run.", int, 1000),
    flag("--actions", "N", "The size of the softmax.", int, 128_000),
    flag("--correct", "N", "How many are correct.", int, 10_000),
    flag("--learning-rate", "RATE", "On the logits.", float, 0.01),
    flag(
        "--update",
        "NAME",
        "adam-log-p gives the paper's figure; plain-p is its text; adam-p lies between.",
        Literal["adam-log-p", "adam-p", "plain-p"],
        "adam-log-p",
    ),
    PLOT,
    _FORMATS,
)
def simulate(output: "Output", **settings: Any) -> None:
    """Train a softmax policy on groups of each size, and see how much diversity is left.

    The defaults are the paper's sizes, and take about a minute.

    Example: passk-eval focal simulate --plot simulation.png

    Example: passk-eval focal simulate --group-size 8 --seeds 2
    """
    from passk_eval.focal.simulation import Setting, sweep, sweep_document

    sizes, gammas, seeds = (settings.pop(name) for name in ("group_size", "gamma", "seeds"))
    result = sweep(Setting(**settings), sizes or _SIZES, gammas or [0.0, 1.0], seeds)
    output.print(result, sweep_document(result))
    if output.plot:
        from passk_eval.focal.plots import plot_sweep

        plot_sweep(result, output.plot)
