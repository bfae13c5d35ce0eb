"""How far a verdict can be trusted: the samples' health, and lone correct samples."""

from collections.abc import Sequence
from dataclasses import fields, replace

from passk_eval.analysis.changes import WhatIf, without_lone_samples
from passk_eval.analysis.comparison import Comparison
from passk_eval.evaluation import BenchmarkCounts
from passk_eval.report import figures
from passk_eval.report.changes import change_columns, listing
from passk_eval.report.document import (
    Column,
    Document,
    Element,
    PageOnly,
    Paragraph,
    Section,
    Table,
    names_column,
)
from passk_eval.selection import Shares, percent, share


def health_section(comparison: Comparison) -> Section:
    rows = comparison.rows[:: len(comparison.overall)]
    sides = [row.base_health for row in rows], [row.candidate_health for row in rows]
    columns = health_columns(*sides)
    pairs = [_counts_of(comparison, row.benchmark) for row in rows]
    unreadable = [[share(side, "unreadable") for side in both] for both in pairs]
    columns += _share_column("unreadable", unreadable)
    lengths = [[share(side, "tokens") if side else None for side in both] for both in pairs]
    if all(map(all, lengths)):
        cells = [" -> ".join(f"{mean:,.0f}" for mean in both) for both in lengths]
        columns.append(Column("tokens", cells))
    heading = "Health of the samples"
    meaning = "A gap between the sides here can pass for a change in skill."
    known = [
        figures.in_words(trait)
        for trait in ("truncated", "unanswered", "timed_out")
        if all(getattr(shares, trait) == 0 for side in sides for shares in side)
    ]
    if known:
        none = f"No sample is {listing(known, 'or')}."
        meaning = f"{meaning} {none}" if columns else none
    elif not columns:
        meaning = "The sources do not say how many samples were cut off or gave no answer."
    blocks: list[Element] = [PageOnly(lambda: [Paragraph(meaning)])]
    if columns:
        names = names_column("samples", [row.benchmark for row in rows])
        details = [replace(column, detail=True) for column in columns[2:]]
        blocks.append(Table([names, *columns[:2], *details], heading))
    return Section("health", heading, blocks)


def health_columns(*sides: Sequence[Shares]) -> list[Column]:
    """A column for each trait that some sample has; several sides share a cell."""
    columns = []
    for trait in fields(Shares):
        rows = [[getattr(side, trait.name) for side in row] for row in zip(*sides, strict=True)]
        columns += _share_column(figures.in_words(trait.name), rows)
    return columns


def _share_column(header: str, rows: Sequence[Sequence[float | None]]) -> list[Column]:
    if not any(map(any, rows)):
        return []
    cells = [" -> ".join("?" if x is None else percent(x) for x in row) for row in rows]
    return [Column(header, cells)]


def _counts_of(comparison: Comparison, benchmark: str) -> list[list[BenchmarkCounts]]:
    """Each side's counts for a row. There are none where a gate's budget allowed no game."""
    pairs = comparison.pairing.tested(comparison.pool)
    pairs = tuple(pair for pair in pairs if pair.name == benchmark) or pairs
    return [[pair.base for pair in pairs], [pair.candidate for pair in pairs]]


def lone_section(comparison: Comparison) -> PageOnly:
    return PageOnly(lambda: _without_lone(comparison))


def _without_lone(comparison: Comparison) -> Document:
    """A change that appears only when one side is handicapped is no finding."""
    cases = without_lone_samples(comparison)
    if not cases:
        return []
    found = {row.k: row.verdict for row in comparison.overall if row.verdict != "inconclusive"}
    lost = [
        f"pass@{k}"
        for k, verdict in found.items()
        if any(row.k == k and row.verdict != verdict for case in cases for row in case.rows)
    ]
    finding = "No verdict rests on them."
    if lost:
        finding = f"The verdict at {listing(lost)} could change."
    meaning = (
        "At large k, one false accept turns an unsolved problem into a solved one. Here the test "
        "is run again with each problem's only correct sample counted as wrong: a worst case, "
        "since most such samples may well be right. Read them with `passk-eval show SOURCE --lone`."
    )
    table = _cases_table([WhatIf(0, 0, comparison.overall), *cases], comparison.alpha)
    blocks: Document = [Paragraph(finding, "conclusion"), Paragraph(meaning), table]
    return [Section("lone", "If the lone correct samples were wrong", blocks)]


def _cases_table(cases: Sequence[WhatIf], alpha: float) -> Table:
    by_k = zip(*(case.rows for case in cases), strict=True)
    rows = [row for same_k in by_k for row in same_k]
    names = [_case_name(case) for case in cases] * len(cases[0].rows)
    columns = [
        names_column("metric", [f"pass@{row.k}" for row in rows]),
        Column("counted as wrong", names, figures=False),
        *change_columns(rows, alpha),
    ]
    return Table(columns, "The test again, without lone correct samples")


def _case_name(case: WhatIf) -> str:
    if case.base_lone and case.candidate_lone:
        return f"all {case.base_lone + case.candidate_lone:,}"
    if case.base_lone:
        return f"the base's {case.base_lone:,}"
    return f"the candidate's {case.candidate_lone:,}" if case.candidate_lone else "none"
