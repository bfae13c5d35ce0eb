"""The commands that report on sources: `compare`, `study`, `lengths`, `score`, `plan`, `show`."""

import glob
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import passk_eval
from passk_eval.cli import options as flags
from passk_eval.cli import statistics
from passk_eval.cli.options import flag, only, with_flags
from passk_eval.cli.statistics import PANEL, numbers, split_commas, whole_numbers
from passk_eval.errors import PasskError
from passk_eval.options import Options, expanded, refuse_url

if TYPE_CHECKING:
    from passk_eval.report.output import Output


@with_flags(
    statistics.KS,
    flag(
        "--curve/--no-curve",
        None,
        "Add a band that holds for all k at once.",
        bool,
        False,
        panel=PANEL,
    ),
    statistics.BY,
    flag(
        "--forgotten", "FILE", "Write the forgotten problems as a .jsonl file for -b.", Path | None
    ),
    flags.FORMATS,
    flags.HTML,
    flags.PLOT,
    statistics.METHOD,
    flags.TWO_SOURCES,
)
def compare(
    base: statistics.Base,
    candidate: statistics.Candidate,
    options: Options,
    output: "Output",
    **settings: Any,
) -> None:
    """Test whether the candidate's pass@k differs from the base's.

    Example: passk-eval compare base.ckpt fgrpo.ckpt -b aime24 -k 1,256

    Example: passk-eval compare base.jsonl rl.jsonl --html report.html
    """
    from passk_eval.api.compare import forgotten_file
    from passk_eval.report.saving import clear_file, save

    forgotten = settings.pop("forgotten")
    if forgotten:
        # An earlier file must not outlive a refusal, unless it holds this command's problems.
        read = {part for each in options.benchmarks for part in (each, each.partition("=")[2])}
        if os.path.realpath(expanded(forgotten)) in {os.path.realpath(expanded(x)) for x in read}:
            raise PasskError(f"--forgotten {forgotten} is also read by -b. Give another name.")
        clear_file("--forgotten", forgotten)
    comparison = passk_eval.compare(base, candidate, options=options, **settings)
    if forgotten:
        save("--forgotten", forgotten, forgotten_file(comparison, options).encode())
    output.write(comparison)


@with_flags(
    statistics.KS,
    flag(
        "--paired/--no-paired",
        None,
        "Match seeds by name, as in grpo-s1 and fgrpo-s1.",
        bool,
        False,
        panel=PANEL,
    ),
    flags.FORMATS,
    flags.HTML,
    flags.PLOT,
    statistics.METHOD,
    flags.ANY_SOURCE,
)
def study(
    methods: Annotated[
        list[str],
        typer.Argument(
            metavar="NAME=PATTERN...",
            help="Methods, the baseline first. Each match is one training seed: a run, a result "
            "file or a checkpoint. Repeat a name to list its seeds.",
        ),
    ],
    options: Options,
    output: "Output",
    **settings: Any,
) -> None:
    """Test methods over their training seeds, or make a paper's main table.

    Example: passk-eval study GRPO='ckpts/grpo-s*' F-GRPO='ckpts/fgrpo-s*' -b aime24

    Example: passk-eval study Base=base.jsonl RL=rl.jsonl --format latex
    """
    patterns: dict[str, list[str]] = {}
    for name, pattern in map(_name_and_pattern, methods):
        patterns.setdefault(name, []).append(pattern)
    output.write(passk_eval.study(patterns, options=options, **settings))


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


@with_flags(
    statistics.KS,
    flag(
        "--budgets",
        "N,N",
        "Token budgets. Default: powers of two below the longest sample.",
        panel=PANEL,
        parse=whole_numbers,
    ),
    flags.FORMATS,
    flags.PLOT,
    only(statistics.SETTINGS, "alpha", "pool", "common"),
    flags.TWO_SOURCES,
)
def lengths(
    base: statistics.Base,
    candidate: statistics.Candidate,
    options: Options,
    output: "Output",
    **settings: Any,
) -> None:
    """Show the change in length, and pass@k on smaller token budgets.

    Example: passk-eval lengths base.ckpt fgrpo.ckpt -b aime24

    Example: passk-eval lengths base.ckpt fgrpo.ckpt -b aime24 --budgets 1024,4096 --plot cost.pdf
    """
    output.write(passk_eval.lengths(base, candidate, options=options, **settings))


@with_flags(
    statistics.KS,
    flag(
        "--metric",
        "NAME",
        "pass@k (the default), pass^k (all k correct) or maj@k. Repeatable.",
        panel=PANEL,
    ),
    statistics.BY,
    flags.formats(
        "table", "json", "markdown", "csv", "latex", "counts", remark=" (n and c of each problem)"
    ),
    flags.PLOT,
    only(statistics.SETTINGS, "alpha", "pool"),
    flags.ANY_SOURCE,
)
def score(
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE...", help="Runs, result files or checkpoints.")
    ],
    options: Options,
    output: "Output",
    **settings: Any,
) -> None:
    """Show unbiased pass@k for one source, or a table over many.

    Example: passk-eval score step100.jsonl step200.jsonl -k 1,16,256

    Example: passk-eval score fgrpo.ckpt -b aime24 -n 64
    """
    settings["metric"] = split_commas(settings["metric"] or ["pass@k"])
    if output.format == "counts" and not settings["k"]:
        settings["k"] = [1]
    output.write(passk_eval.score(sources, options=options, **settings))


@with_flags(
    statistics.KS,
    flag(
        "--sizes",
        "N,N",
        "The samples per problem to plan for. Default: 16 to 4096.",
        panel=PANEL,
        parse=whole_numbers,
    ),
    flag(
        "--gain",
        "POINTS",
        "Gains for which to price a sequential gate. Default: 2,5,10.",
        panel=PANEL,
        parse=numbers,
    ),
    flags.TEXT_FORMATS,
    only(statistics.SETTINGS, "m", "alpha", "seed", "pool"),
    flags.ANY_SOURCE,
)
def plan(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE", help="The pilot: a run, a result file, or a checkpoint with -n."
        ),
    ],
    options: Options,
    output: "Output",
    **settings: Any,
) -> None:
    """Show what a comparison could detect, and at what cost.

    Example: passk-eval plan pilot.jsonl -k 1,256 --sizes 256,1024

    Example: passk-eval plan base.ckpt -b aime24 -n 64 -k 16 --gain 5
    """
    output.write(passk_eval.plan(source, options=options, **settings))


@with_flags(
    flag("--lone", None, "Read the samples that alone solve their problem.", bool, False),
    flag(
        "--outcome",
        "NAME",
        "Read one outcome: correct, wrong, unanswered, unreadable or timed_out; "
        "for code also syntax_error, exception or out_of_memory.",
        str | None,
    ),
    flag("--responses", "N", "Samples shown of each outcome of a problem.", int, 3),
    flag("--full", None, "Do not shorten responses.", bool, False),
    flags.TABLE_OR_JSON,
    flags.SELECTION,
    flags.FINDING_A_RUN,
    flags.READING,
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
    options: Options,
    output: "Output",
    **settings: Any,
) -> None:
    """List problems with their commonest answers, or read their responses.

    Example: passk-eval show fgrpo.ckpt aime24/67 -b aime24 --outcome wrong

    Example: passk-eval show fgrpo.ckpt -b aime24 --lone
    """
    from passk_eval.api import examples
    from passk_eval.report.views import listing_document, responses_document

    full = settings.pop("full")
    views = examples.show(source, problem, options=options, **settings)
    reading = problem is not None or settings["lone"] or settings["outcome"]
    output.print(
        views, responses_document(views, full=full) if reading else listing_document(views)
    )
