"""Lengths and token budgets, laid out for people."""

from collections.abc import Sequence
from itertools import groupby

from passk_eval.analysis.lengths import BudgetRow, LengthRow, Lengths
from passk_eval.analysis.verdict import WORDS
from passk_eval.report import figures
from passk_eval.report.changes import change_columns, listing, opening, score_columns
from passk_eval.report.document import Column, Document, Paragraph, Table, names_column, notes
from passk_eval.report.names import short_names
from passk_eval.selection import percent

_ASSUMPTION = (
    "A sample that ran past a budget counts as wrong, even if it had given its answer by then, "
    "and the model is taken to write the same whatever the budget."
)


def lengths_document(lengths: Lengths) -> Document:
    base, candidate = short_names([lengths.base, lengths.candidate])
    counts = [each.counts for side in lengths.sides for each in side]
    problems = figures.counted(sum(len(each.counts.ids) for each in lengths.sides[0]), "problem")
    findings = [_length_sentence(lengths.lengths[-1], base, candidate, lengths.unit)]
    findings += (
        _budget_sentence(list(rows), lengths.unit)
        for _, rows in groupby(lengths.overall, lambda x: x.k)
    )
    return [
        Paragraph(f"{base} -> {candidate}", "title"),
        Paragraph(f"{problems}, {figures.sample_size(counts)}; calibrated test"),
        _lengths_table(lengths),
        _budgets_table(lengths),
        Paragraph(f"{_ASSUMPTION} Each budget is a test of its own, with no correction."),
        *notes(lengths.warnings, [lengths.base, lengths.candidate]),
        Paragraph(" ".join(findings), "conclusion"),
    ]


def _length_sentence(row: LengthRow, base: str, candidate: str, unit: str) -> str:
    return (
        f"{opening(row.benchmark)}{candidate} writes {row.candidate_tokens:,.0f} {unit} a sample "
        f"and {base} {row.base_tokens:,.0f} ({_growth(row)})."
    )


def _budget_sentence(rows: Sequence[BudgetRow], unit: str) -> str:
    """Of one k. The last row is that of the samples in full."""
    if len({row.verdict for row in rows}) == 1:
        return f"Its pass@{rows[0].k} is {WORDS[rows[0].verdict]} at every budget."
    parts = []
    for verdict, same in groupby(rows[:-1], lambda row: row.verdict):
        first, *rest = (f"{row.budget:,}" for row in same)
        parts.append(f"{WORDS[verdict]} at {' to '.join([first, *rest[-1:]])} {unit}")
    parts.append(f"{WORDS[rows[-1].verdict]} in full")
    return f"Its pass@{rows[0].k} is {listing(parts)}."


def _growth(row: LengthRow) -> str:
    return f"{row.tokens_difference / row.base_tokens:+.0%}" if row.base_tokens else "?"


def _lengths_table(lengths: Lengths) -> Table:
    rows = lengths.lengths

    def signed(tokens: float | None) -> str:
        return "?" if tokens is None else f"{tokens:+,.1f}"

    ends = [(signed(row.tokens_low), signed(row.tokens_high)) for row in rows]
    return Table(
        [
            Column(f"mean {lengths.unit}", [row.benchmark for row in rows], figures=False),
            Column("base", [f"{row.base_tokens:,.1f}" for row in rows]),
            Column("cand.", [f"{row.candidate_tokens:,.1f}" for row in rows]),
            Column("change", [signed(row.tokens_difference) for row in rows]),
            Column(f"{figures.confidence(lengths.alpha)} interval", figures.intervals(ends)),
        ]
    )


def _budgets_table(lengths: Lengths) -> Table:
    base, candidate = short_names([lengths.base, lengths.candidate])
    rows = lengths.overall
    over = [f"{percent(x.base_over)}/{percent(x.candidate_over)}" if x.budget else "" for x in rows]
    return Table(
        [
            names_column(rows[0].benchmark, [f"pass@{row.k}" for row in rows]),
            Column("budget", [f"{row.budget:,}" if row.budget else "full" for row in rows]),
            Column("too long", over),
            *score_columns(rows),
            *change_columns(rows, lengths.alpha),
        ],
        f"{candidate} against {base}, by budget in {lengths.unit} (%). {_ASSUMPTION}",
    )
