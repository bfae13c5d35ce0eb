"""What is there, and what is still to do: runs, verdicts, built-in benchmarks and dry runs."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.filesize import decimal

from passk_eval.analysis.summary import RunSummary
from passk_eval.errors import name_some
from passk_eval.options import Sampling
from passk_eval.progress import duration
from passk_eval.report import figures
from passk_eval.report.document import Column, Document, Paragraph, Table, notes
from passk_eval.report.names import short_names
from passk_eval.report.text import shortened
from passk_eval.selection import percent, spoken
from passk_eval.sources.spelling import spelled

if TYPE_CHECKING:
    from passk_eval.api.dry_run import DryRun
    from passk_eval.api.generate import Preview
    from passk_eval.api.history import History
    from passk_eval.api.listings import Catalog, RunList
    from passk_eval.api.pick import PickDryRun

_COUNTS = ("problems", "samples", "new_samples", "correct", "wrong", "unanswered")
_RARE_COUNTS = (
    "unreadable",
    "exception",
    "syntax_error",
    "timed_out",
    "out_of_memory",
    "truncated",
)


def summary_document(summary: RunSummary) -> Document:
    blocks: list[Paragraph | Table] = []
    for source, run in dict.fromkeys((row.source, row.run) for row in summary.rows):
        rows = [row for row in summary.rows if (row.source, row.run) == (source, run)]
        columns = [Column("benchmark", [row.benchmark for row in rows], figures=False)]
        present = [name for name in _RARE_COUNTS if any(getattr(row, name) for row in rows)]
        for name in (*_COUNTS, *present):
            header = "new" if name == "new_samples" else figures.in_words(name)
            columns.append(Column(header, [f"{getattr(row, name):,}" for row in rows]))
        blocks += [Paragraph(source, "title"), Table(columns)]
        blocks.append(Paragraph(f"For pass@k: passk-eval score {run}"))
    return [*blocks, *notes(summary.warnings)]


def run_list_document(found: "RunList") -> Document:
    rows = found.rows
    if not rows:
        empty = f"{found.out} holds no run. Sampling makes one; --out names another folder."
        return [Paragraph(empty), *notes(found.warnings)]
    dates = [datetime.fromisoformat(row.date).astimezone() for row in rows]
    table = Table(
        [
            Column("run", [Path(row.run).name for row in rows], figures=False),
            Column("n", [str(row.n) for row in rows]),
            Column("samples", [f"{row.samples:,}" for row in rows]),
            Column("finished", ["yes" if row.finished else "no" for row in rows], figures=False),
            Column("size", [decimal(row.bytes) for row in rows]),
            Column("date", [f"{date:%Y-%m-%d %H:%M}" for date in dates]),
        ]
    )
    items = []
    for row in rows:
        benchmarks = name_some(row.benchmarks, 12) or "nothing"
        words = [shortened(word, 60) for each in row.settings.items() for word in spelled(*each)]
        flags = f", with {' '.join(words)}" if words else ""
        items.append(f"{Path(row.run).name}: {row.checkpoint} on {benchmarks}{flags}")
    return [
        Paragraph(found.out, "title"),
        table,
        *(Paragraph(item, "item") for item in items),
        *notes(found.warnings),
    ]


def history_document(history: "History") -> Document:
    rows = history.rows
    if not rows:
        empty = f"{history.out} holds no verdict. `gate` records one; --out names another folder."
        return [Paragraph(empty), *notes(history.warnings)]
    numbers = [str(len(rows) - place) for place in range(len(rows))]
    dates = [datetime.fromisoformat(row.date).astimezone() for row in rows]
    names = [short_names([row.base, row.candidate]) for row in rows]
    columns = [
        Column("no.", numbers, figures=False),
        Column("date", [f"{date:%Y-%m-%d %H:%M}" for date in dates], figures=False),
        Column("base", [base for base, _ in names], figures=False),
        Column("candidate", [candidate for _, candidate in names], figures=False),
        Column("result", [row.result for row in rows], figures=False),
        Column("samples", [f"{row.cost['samples']:,}" for row in rows]),
        Column("new", [f"{row.cost['new_samples']:,}" for row in rows]),
    ]
    blocks: list[Paragraph | Table] = [Paragraph(history.out, "title")]
    blocks.append(Table(columns, "The gate's verdicts"))
    for number, row in zip(numbers, rows, strict=True):
        blocks += [Paragraph(f"No. {number}, {_recorded_check(x)}", "item") for x in row.checks]
        blocks.append(Paragraph(row.command, "quote"))
    return [*blocks, *notes(history.warnings)]


def _recorded_check(check: Mapping[str, Any]) -> str:
    value, low, high, limit = (check[name] for name in ("value", "low", "high", "threshold"))
    if check["k"]:
        found = f"pass@{check['k']} on {spoken(check['benchmark'])} {figures.signed(value)}"
        found += f" [{figures.signed(low)}, {figures.signed(high)}], limit {100 * limit:g}"
    elif check["name"] == "max-truncated":
        found = f"{percent(value)} cut off, limit {100 * limit:g}%"
    else:
        found = f"{value:.2f} times as long, limit {limit:g}"
    return f"{check['name']} {check['status']}: {found}"


def catalog_document(catalog: "Catalog") -> Document:
    rows = catalog.rows
    columns = [
        Column("name", [row.name for row in rows], figures=False),
        Column("suite", [row.suite or "" for row in rows], figures=False),
        Column("problems", [f"{row.problems:,}" if row.problems else "varies" for row in rows]),
        Column("about", [row.about for row in rows], figures=False),
    ]
    return [
        Table(columns),
        Paragraph("Choose with -b NAME or -b SUITE, or read a local copy with -b NAME=FILE."),
        Paragraph("--format json adds each one's hub id, citation, prompt and grader."),
    ]


def preview_document(preview: "Preview") -> Document:
    blocks: list[Paragraph | Table] = []
    for source, run in dict.fromkeys((row.source, row.run) for row in preview.rows):
        rows = [row for row in preview.rows if (row.source, row.run) == (source, run)]
        first = rows[0]
        sampling = ", ".join(
            f"{name.replace('_', '-')} {first.settings[name]:g}"
            for name in vars(Sampling())
            if name in first.settings
        )
        table = Table(
            [
                Column("benchmark", [row.benchmark for row in rows], figures=False),
                Column("problems", [f"{row.problems:,}" for row in rows]),
                Column("stored", [f"{row.stored_samples:,}" for row in rows]),
                Column("to draw", [f"{row.new_samples:,}" for row in rows]),
                Column("budget", [f"{row.settings['max_tokens']:,}" for row in rows]),
                Column("tokens, at most", [f"{row.most_new_tokens:,}" for row in rows]),
            ]
        )
        settings = f"n={first.n}, {sampling}, into {run}"
        blocks += [Paragraph(source, "title"), Paragraph(settings), table]
        for row in rows:
            stop = f", stopping at {row.settings['stop']}" if row.settings["stop"] else ""
            caption = f"The first prompt of {row.benchmark} ({row.prompt_tokens:,} tokens{stop}):"
            blocks += [Paragraph(caption), Paragraph(row.prompt, "quote")]
    closing = Paragraph("A dry run: nothing was sampled or written.")
    return [*blocks, *notes(preview.warnings), closing]


def dry_run_document(run: "DryRun") -> Document:
    sides = run.sides
    columns = [
        Column("source", [side.source for side in sides], figures=False),
        Column("stored", [f"{side.stored_samples:,}" for side in sides]),
    ]
    if run.test != "sequential":
        columns.append(Column("to draw", [f"{side.new_samples:,}" for side in sides]))
    for header, values in (
        ("tokens a sample", [side.tokens_per_sample for side in sides]),
        ("tokens/s", [side.tokens_per_second for side in sides]),
    ):
        if any(values):
            columns.append(Column(header, [f"{each:,.0f}" if each else "?" for each in values]))
    return [
        Paragraph(f"Dry run of the gate, {run.test} test", "title"),
        Table(columns),
        *map(Paragraph, _still_to_pay(run)),
        *notes(run.warnings),
        Paragraph("No verdict: nothing was refused, sampled or written.", "conclusion"),
    ]


def _still_to_pay(run: "DryRun") -> list[str]:
    if not run.new_samples:
        return ["The stored samples are enough: the gate would draw none."]
    bound = "at most " if run.at_most else ""
    if run.test == "sequential":
        bound = "up to about "
    tokens = f"at most {figures.rounded(run.most_new_tokens)} tokens by the token budget"
    if run.new_tokens is not None:
        tokens = f"about {figures.rounded(run.new_tokens)} tokens at the stored samples' lengths"
    if run.hours is not None:
        speed = "the given speed" if run.tokens_per_second else "the measured speed"
        time = f"That is about {duration(3600 * run.hours)} at {speed}, without model loads."
    elif run.most_hours is not None:
        time = f"That is at most {duration(3600 * run.most_hours)}, without model loads."
    else:
        time = "No stored run has a measured speed. For the hours, give --tokens-per-second."
    lines = [f"Still to pay: {bound}{run.new_samples:,} samples, which is {tokens}. {time}"]
    if run.test == "sequential":
        lines.append(
            "That is the rest of the budget, which the last round's games can overrun. A clear "
            "gain takes far less: `passk-eval plan` says how much."
        )
    return lines


def pick_dry_run_document(run: "PickDryRun") -> Document:
    _, table, *cost = dry_run_document(run)
    title = f"Dry run of a pick among {figures.counted(len(run.checkpoints), 'checkpoint')}"
    plan = "Choosing needs no new samples."
    if run.choosing_samples:
        plan = (
            f"Choosing takes {figures.counted(run.rounds, 'round')} and about "
            f"{run.choosing_samples:,} more samples. The gate on the winner comes after it."
        )
    return [Paragraph(title, "title"), table, Paragraph(plan), *cost]
