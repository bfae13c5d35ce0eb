"""`passk-eval focal`: F-GRPO's training, curves and theory."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from passk_eval.cli.options import ANY_SOURCE, parse_pairs, with_options
from passk_eval.cli.statistics import split_commas, whole_numbers
from passk_eval.errors import PasskError
from passk_eval.notices import Notice
from passk_eval.options import Options
from passk_eval.report.text import printable

PLOT = typer.Option("--plot", metavar="FILE", help="Draw it, as .png, .svg or .pdf.")
FocalPlot = Annotated[Path | None, PLOT]
FocalFormat = Annotated[
    Literal["table", "json", "markdown"],
    typer.Option(metavar="NAME", help="table, json or markdown."),
]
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


def _numbers(flag: str, values: list[str] | None) -> list[float]:
    """From `--gamma 0,1` or `--gamma 0 --gamma 1`."""
    try:
        return list(dict.fromkeys(map(float, split_commas(values or []))))
    except ValueError:
        raise PasskError(
            f"{flag} takes numbers, as in {flag} 0.1,0.5; got {' '.join(values or [])!r}."
        ) from None


def _flag(metavar: str | None, text: str, *spellings: str) -> Any:
    return typer.Option(*spellings, metavar=metavar, help=text, rich_help_panel="Training")


@command.command()
@with_options([flag for flag in ANY_SOURCE if flag.name in _SHARED])
def train(
    base: Annotated[str, typer.Argument(metavar="BASE", help="The checkpoint to start from.")],
    output: Annotated[Path, typer.Argument(metavar="OUTPUT", help="The folder to write.")],
    options: Options,
    method: Annotated[
        Literal["grpo", "dapo", "cispo"], _flag("NAME", "grpo, dapo or cispo.")
    ] = "grpo",
    gamma: Annotated[float, _flag("G", "The focal exponent; 0 is the plain method.")] = 0.5,
    steps: Annotated[int, _flag("N", "Rollouts to learn from.")] = 100,
    prompts: Annotated[int, _flag("N", "Problems in a rollout.")] = 32,
    group_size: Annotated[int, _flag("N", "Responses to each problem.")] = 8,
    updates: Annotated[int, _flag("N", "Updates per rollout; with 1, nothing is clipped.")] = 4,
    micro_batch: Annotated[
        int | None, _flag("N", "Responses in one forward pass. Default: up to 8.")
    ] = None,
    learning_rate: Annotated[float, _flag("RATE", "AdamW's, held constant.")] = 1e-6,
    seed: Annotated[int, _flag("N", "Of the problems' order and the sampling.")] = 0,
    save_every: Annotated[int, _flag("N", "Steps between states to resume from; 0: none.")] = 50,
    keep_checkpoints: Annotated[
        bool, _flag(None, "Keep each saved step's weights.", "--keep-checkpoints")
    ] = False,
    trl_options: Annotated[
        list[str] | None,
        _flag("KEY=VALUE", "Any other field of TRL's GRPOConfig. Repeatable.", "--trl-option"),
    ] = None,
    overwrite: Annotated[bool, _flag(None, "Replace a finished run.", "--overwrite")] = False,
) -> None:
    """Train a checkpoint with GRPO, DAPO or CISPO and the focal weight.

    The same command resumes an interrupted run.

    Example: passk-eval focal train base.ckpt fgrpo.ckpt -b train.jsonl

    Example: passk-eval focal train base.ckpt grpo.ckpt -b train.jsonl --gamma 0
    """
    from passk_eval.focal import training
    from passk_eval.focal.recipe import Recipe

    recipe = Recipe(
        method=method,
        gamma=gamma,
        steps=steps,
        prompts=prompts,
        group_size=group_size,
        updates=updates,
        micro_batch=micro_batch,
        learning_rate=learning_rate,
        seed=seed,
        save_every=save_every,
        keep_checkpoints=keep_checkpoints,
        trl_options=parse_pairs(trl_options or ()),
    )
    if training.train(base, output, recipe, options, overwrite=overwrite):
        print(printable(f"Wrote {output}. Next: passk-eval compare {base} {output} -b HELD_OUT"))


@command.command()
def curves(
    runs: Annotated[
        list[str],
        typer.Argument(
            metavar="RUN...",
            help="Folders from `focal train`, TRL checkpoints, or tables of step and reward.",
        ),
    ],
    *,
    plot: Annotated[Path, PLOT] = Path("curves.png"),
    smoothing: Annotated[
        float, typer.Option(metavar="W", help="The weight of the past in the moving average.")
    ] = 0.9,
    step_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column of steps.")
    ] = None,
    reward_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column of rewards.")
    ] = None,
    format: FocalFormat = "table",
) -> None:
    """Draw each run's reward per step, with its moving average in bold.

    Example: passk-eval focal curves grpo.ckpt fgrpo.ckpt --plot reward.png

    Example: passk-eval focal curves fgrpo.ckpt --format json
    """
    from passk_eval.focal.curves import read_curve
    from passk_eval.focal.documents import curves_document
    from passk_eval.report.output import write_result
    from passk_eval.report.saving import check_file

    read = [
        read_curve(run, smoothing, step_column=step_column, reward_column=reward_column)
        for run in dict.fromkeys(runs)
    ]
    check_file("--plot", plot)
    from passk_eval.focal.plots import plot_curves

    plot_curves(read, plot)
    write_result(format, {"runs": read}, document=curves_document(read), rows=read, warnings=())


@command.command("tail-miss")
@with_options(ANY_SOURCE)
def tail_miss(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SOURCE]...", help="Runs, result files or checkpoints, for measured rates."
        ),
    ] = None,
    *,
    success_rate: Annotated[
        list[str] | None,
        typer.Option(metavar="P,P", help="As fractions. Default with no source: 0.1,0.5,0.9."),
    ] = None,
    rare_share: Annotated[
        float | None,
        typer.Option(
            metavar="P",
            help=f"The rare solutions' fraction of the correct samples. Default: {_RARE_SHARE}.",
        ),
    ] = None,
    rare_mass: Annotated[
        float | None, typer.Option(metavar="P", help="Or their fraction of all samples.")
    ] = None,
    group_size: Annotated[
        list[str] | None,
        typer.Option(metavar="N,N", help="The table's rows. Default: powers of two."),
    ] = None,
    plot: FocalPlot = None,
    format: FocalFormat = "table",
    options: Options,
) -> None:
    """Show which group sizes update a policy while missing its rare correct solutions.

    Example: passk-eval focal tail-miss --success-rate 0.5 --plot miss.png

    Example: passk-eval focal tail-miss rl.jsonl
    """
    from passk_eval.focal import documents, tail_risk
    from passk_eval.report.output import write_result

    share = _RARE_SHARE if rare_share is None and rare_mass is None else rare_share
    rare = tail_risk.RareSubset(mass=rare_mass, share=share)
    rates = _numbers("--success-rate", success_rate) or ([] if sources else _RATES)
    sizes = whole_numbers("--group-size", group_size)
    risks = tail_risk.risks_of_rates(rates, rare)
    warnings: list[Notice] = []
    if sources:
        from passk_eval.sources.resolve import resolve

        for evaluation in resolve(sources, options).complete():
            risk, notices = tail_risk.risk_of_run(evaluation, rare)
            risks.append(risk)
            warnings += notices
    elif options.benchmarks:
        raise PasskError("-b picks from a source, and none is given. Name a run or a checkpoint.")

    sizes = sorted(set(sizes or tail_risk.powers_of_two(risks)))
    if plot:
        from passk_eval.focal.plots import plot_tail_miss

        plot_tail_miss(risks, rare, plot)
    rows = documents.tail_miss_rows(risks, sizes)
    peaks = [{"curve": risk.label, "peak": risk.peak} for risk in risks]
    write_result(
        format,
        {"rare": rare, "rows": rows, "peaks": peaks, "warnings": warnings},
        document=documents.tail_miss_document(risks, sizes, rare, warnings),
        rows=rows,
        warnings=warnings,
    )


@command.command()
def simulate(
    *,
    group_size: Annotated[
        list[str] | None,
        typer.Option(metavar="N,N", help="Draws per step. Default: eight, from 2 to 131072."),
    ] = None,
    gamma: Annotated[
        list[str] | None, typer.Option(metavar="G,G", help="Focal exponents. Default: 0,1.")
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="Runs of each setting.")] = 1,
    steps: Annotated[int, typer.Option(metavar="N", help="Updates in a run.")] = 1000,
    actions: Annotated[int, typer.Option(metavar="N", help="The size of the softmax.")] = 128_000,
    correct: Annotated[int, typer.Option(metavar="N", help="How many are correct.")] = 10_000,
    learning_rate: Annotated[float, typer.Option(metavar="RATE", help="On the logits.")] = 0.01,
    update: Annotated[
        Literal["adam-log-p", "adam-p", "plain-p"],
        typer.Option(
            metavar="NAME",
            help="adam-log-p gives the paper's figure; plain-p is its text; adam-p lies between.",
        ),
    ] = "adam-log-p",
    plot: FocalPlot = None,
    format: FocalFormat = "table",
) -> None:
    """Train a softmax policy on groups of each size, and see how much diversity is left.

    The defaults are the paper's sizes, and take about a minute.

    Example: passk-eval focal simulate --plot simulation.png

    Example: passk-eval focal simulate --group-size 8 --seeds 2
    """
    from passk_eval.focal.documents import sweep_document
    from passk_eval.focal.simulation import Setting, sweep
    from passk_eval.report.output import write_result
    from passk_eval.report.saving import clear_file

    setting = Setting(
        actions=actions, correct=correct, steps=steps, learning_rate=learning_rate, update=update
    )
    sizes = whole_numbers("--group-size", group_size) or _SIZES
    if plot:
        clear_file("--plot", plot)
    result = sweep(setting, sizes, _numbers("--gamma", gamma) or [0.0, 1.0], seeds)
    write_result(format, result, document=sweep_document(result), rows=result.rows, warnings=())
    if plot:
        from passk_eval.focal.plots import plot_sweep

        plot_sweep(result, plot)
