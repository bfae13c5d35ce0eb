"""A comparison, laid out for people, with how far its verdict can be trusted."""

from collections.abc import Sequence
from dataclasses import fields, replace

from passk_eval.analysis.changes import WhatIf, without_lone_samples
from passk_eval.analysis.comparison import Comparison, sample_sizes
from passk_eval.analysis.drops import Drop, drops_in_counts
from passk_eval.evaluation import BenchmarkCounts
from passk_eval.report import figures
from passk_eval.report.changes import (
    change_columns,
    change_sentence,
    listing,
    method_name,
    score_columns,
    with_drops,
)
from passk_eval.report.command import sides_section
from passk_eval.report.curve import band_sentence, curve_section, curve_sentence
from passk_eval.report.document import (
    Column,
    Document,
    Element,
    PageOnly,
    Paragraph,
    Section,
    Table,
    names_column,
    notes,
)
from passk_eval.report.names import short_names, slice_names
from passk_eval.report.problems import problem_sections
from passk_eval.selection import Shares, percent, share


def comparison_document(comparison: Comparison) -> Document:
    """The tables, what to bear in mind, and last the result in words."""
    ending = [Paragraph(_verdict_sentence(comparison), "conclusion")]
    if comparison.curve:
        ending += [
            Paragraph(curve_sentence(comparison.curve, names(comparison)[1]), "conclusion"),
            Paragraph(band_sentence(comparison, comparison.curve)),
        ]
    return [*evidence(comparison), *ending]


def evidence(comparison: Comparison) -> Document:
    return [
        title(comparison),
        Paragraph(_method_sentence(comparison)),
        _rows_table(comparison),
        *_slices(comparison),
        curve_section(comparison, names(comparison)),
        PageOnly(lambda: [*problem_sections(comparison), *_without_lone(comparison)]),
        health_section(comparison),
        sides_section(comparison),
        *_key(comparison),
        scope(comparison),
        *notes(comparison.warnings, [comparison.base, comparison.candidate]),
    ]


def title(comparison: Comparison) -> Paragraph:
    return Paragraph(" -> ".join(names(comparison)), "title")


def names(comparison: Comparison) -> list[str]:
    return short_names([comparison.base, comparison.candidate])


def _key(comparison: Comparison) -> list[Paragraph]:
    if comparison.test != "subsample":
        return []
    text = '"p calib." is from the calibrated test, which uses all samples at once.'
    if comparison.needs_calibrated:
        text += " A verdict needs both tests."
    return [Paragraph(text)]


def _verdict_sentence(comparison: Comparison) -> str:
    rows, alpha, pairing = comparison.overall, comparison.alpha, comparison.pairing
    sentence = change_sentence(names(comparison)[1], rows, alpha)
    drops = [
        Drop(row.benchmark, row.k, row.difference, row.p_value)
        for row in sorted(comparison.slices, key=lambda row: row.difference)
        if row.verdict == "worse"
    ]
    if len(pairing.benchmarks) > 1:
        drops[:0] = drops_in_counts(pairing, [row.k for row in rows], comparison.test, alpha)
    return with_drops(sentence, drops)


def scope(comparison: Comparison) -> PageOnly:
    """A page goes to people who did not choose the test."""
    text = "This is about these problems, and not about new ones or other training seeds."
    if comparison.test == "across-problems":
        text = "This is about new problems like these, and not about other training seeds."
    return PageOnly(lambda: [Paragraph(text)])


def _method_sentence(comparison: Comparison) -> str:
    sizes = dict.fromkeys(figures.sample_size(counts) for _, counts in comparison.pairing.sides)
    problems = figures.counted(comparison.rows[-1].problems, "problem")
    text = f"{problems}, {' against '.join(sizes)}; {method_name(comparison)}"
    if all(notice.code != "test_changed" for notice in comparison.warnings):
        return text
    if any(size.rule for size in sample_sizes(comparison.pairing)):
        return f"{text} (the paper's test does not allow early stopping)"
    if comparison.rows[-1].k > comparison.m:
        return f"{text} (the paper's test needs k <= {comparison.m})"
    return f"{text} (the paper's test needs n >= {2 * comparison.m})"


def _rows_table(comparison: Comparison) -> Table:
    rows = comparison.rows
    *changes, verdicts = change_columns(rows, comparison.alpha)
    if comparison.test == "subsample":
        calibrated = [figures.p_value(row.p_calibrated or 1, comparison.alpha) for row in rows]
        changes.append(Column("p calib.", calibrated, detail=True))
    columns = [
        names_column("benchmark", [row.benchmark for row in rows]),
        Column("k", [str(row.k) for row in rows]),
        *score_columns(rows),
        *changes,
        verdicts,
    ]
    return Table(columns, "pass@k of both sides, in points", len(comparison.overall))


def _slices(comparison: Comparison) -> Document:
    rows = comparison.slices
    if not rows:
        return []
    column, values = slice_names([row.benchmark for row in rows])
    step = len(comparison.overall)
    sizes = [f"{row.problems:,}" if place % step == 0 else "" for place, row in enumerate(rows)]
    columns = [
        names_column(column, values),
        Column("problems", sizes, detail=True),
        Column("k", [str(row.k) for row in rows]),
        *score_columns(rows),
        *change_columns(rows, comparison.alpha),
    ]
    test = "t-test" if comparison.test == "across-problems" else "calibrated test"
    key = (
        f"By the {test}. The p-values and verdicts are corrected for {len(rows) // step} slices; "
        "the intervals are not."
    )
    table = Table(columns, f"pass@k for each {column}, in points")
    return [Section("slices", f"By {column}", [table, Paragraph(key)])]


def health_section(comparison: Comparison) -> Section:
    rows = comparison.rows[:: len(comparison.overall)]
    sides = [row.base_health for row in rows], [row.candidate_health for row in rows]
    columns = health_columns(*sides)
    pairs = [_counts_of(comparison, row.benchmark) for row in rows]
    unreadable = [[share(side, "unreadable") for side in both] for both in pairs]
    columns += _share_column("unreadable", unreadable)
    lengths = [[share(side, "tokens") for side in both] for both in pairs]
    if all(map(all, lengths)):
        cells = [" -> ".join(f"{mean:,.0f}" for mean in both) for both in lengths]
        columns.append(Column("mean tokens", cells))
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
