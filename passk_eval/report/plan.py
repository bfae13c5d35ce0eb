"""A plan, laid out for people."""

import math

from passk_eval.analysis.power import GROWTH, Plan
from passk_eval.report import figures
from passk_eval.report.document import Column, Document, Paragraph, Table, names_column, notes
from passk_eval.selection import AVERAGE

_NO_ROOM = "no room"
_HELPS = {
    "samples": "more samples",
    "problems": "more problems",
    "either": "either",
    "neither": "neither",
}


def plan_document(plan: Plan) -> Document:
    scope = " on the average over benchmarks" if plan.benchmark == AVERAGE else ""
    stopping = f", stopping at {plan.stop_after} correct" if plan.stop_after else ""
    opening = (
        f"The smallest gain{scope}, in points, that each test would show with {plan.power:.0%} "
        f"power at alpha {plan.alpha:g}{stopping}. Costs are for one checkpoint."
    )
    remarks = [
        "The candidate is assumed to raise the odds of every problem by one factor. Real gains "
        "vary between problems, which only more problems can make up for in the across-problems "
        "test: its figures are a best case."
    ]
    if any(row.test == "subsample" for row in plan.rows):
        remarks.append(
            f"More samples do not narrow the subsample test's interval, since m stays {plan.m}."
        )
    costs = _costs_table(plan)
    cells = {cell for column in costs.columns for cell in column.cells}
    if "-" in cells:
        remarks.append("A dash stands where a test is unsound.")
    if _NO_ROOM in cells:
        remarks.append(f'"{_NO_ROOM}" means that no possible gain reaches that power.')
    return [
        Paragraph(f"{plan.source}   {figures.counted(plan.problems, 'problem')}", "title"),
        Paragraph(opening),
        costs,
        Paragraph(f"The same with {GROWTH} times the samples or the problems:"),
        _advice_table(plan),
        *_sequential(plan),
        Paragraph(" ".join(remarks)),
        *notes(plan.warnings),
    ]


def _costs_table(plan: Plan) -> Table:
    sizes = list({(row.k, row.n): row for row in plan.rows}.values())
    gains = {(row.k, row.n, row.test): _gain(row.detectable) for row in plan.rows}
    columns = [
        names_column("metric", [f"pass@{row.k}" for row in sizes]),
        Column("n", [str(row.n) for row in sizes]),
        Column("samples", [f"{row.samples:,}" for row in sizes]),
    ]
    if sizes[0].tokens is not None:
        columns.append(Column("tokens", [figures.rounded(row.tokens or 0) for row in sizes]))
    for test in sorted({row.test for row in plan.rows}, reverse=True):
        columns.append(Column(test, [gains.get((row.k, row.n, test), "-") for row in sizes]))
    return Table(columns)


def _advice_table(plan: Plan) -> Table:
    rows = plan.advice
    return Table(
        [
            names_column("metric", [f"pass@{row.k}" for row in rows]),
            Column("test", [row.test for row in rows], figures=False),
            Column("n", [str(row.n) for row in rows]),
            Column("as is", [_gain(row.detectable) for row in rows]),
            Column(f"{GROWTH}x n", [_gain(row.with_more_samples) for row in rows]),
            Column(f"{GROWTH}x problems", [_gain(row.with_more_problems) for row in rows]),
            Column("what helps", [_HELPS[row.helps] for row in rows], figures=False),
        ]
    )


def _sequential(plan: Plan) -> Document:
    rows = plan.sequential
    if not rows:
        return [Paragraph("The scores leave no room for the gain asked of a sequential gate.")]
    columns = [
        names_column("metric", [f"pass@{row.k}" for row in rows]),
        Column("gain", [f"{100 * row.gain:g}" for row in rows]),
        Column("passes", [f"{math.floor(100 * row.passes)}%" for row in rows]),
        Column("samples", [_about(row.samples) for row in rows]),
        Column("9 in 10 within", [_about(row.most_samples) for row in rows]),
    ]
    if rows[0].tokens is not None:
        columns.append(Column("tokens", [figures.rounded(row.tokens or 0) for row in rows]))
    columns.append(Column("fewer", [f"{_about(row.full_samples / row.samples)}x" for row in rows]))
    opening = (
        "What the games of a sequential gate would use for a true gain, on both sides together, "
        f"against the full protocol's {rows[0].full_samples:,} samples. Sampling in rounds draws "
        "about a quarter more."
    )
    return [Paragraph(opening), Table(columns)]


def _about(number: float) -> str:
    return f"{float(f'{number:.2g}'):,.10g}"


def _gain(fraction: float | None) -> str:
    return _NO_ROOM if fraction is None else figures.points(fraction, 2)
