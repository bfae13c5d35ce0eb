"""Scores, laid out for people."""

from collections.abc import Mapping, Sequence

from passk_eval.analysis.scores import ScoreRow, Scores, for_people
from passk_eval.report import figures
from passk_eval.report.changes import listing, opening
from passk_eval.report.comparison import health_columns
from passk_eval.report.document import Column, Document, Paragraph, Table, notes
from passk_eval.report.names import short_names, slice_names
from passk_eval.selection import AVERAGE
from passk_eval.steps import trainings


def scores_document(scores: Scores) -> Document:
    """One source gets a row for each benchmark; several get a table for each, over sources."""
    scores = for_people(scores)
    sizes = figures.sample_size([b for each in scores.evaluations for b in each.benchmarks])
    labels = [each.label for each in scores.evaluations]
    short = dict(zip(labels, short_names(labels), strict=True))
    blocks: list[Paragraph | Table]
    if len(labels) == 1:
        blocks = [
            Paragraph(f"{labels[0]}   {sizes}", "title"),
            _table("benchmark", [row.benchmark for row in scores.rows], scores.rows),
        ]
    else:
        blocks = [Paragraph(f"{len(labels)} sources   {sizes}", "title")]
        names = dict.fromkeys(row.benchmark for row in scores.rows)
        for name in sorted(names, key=AVERAGE.__eq__):
            rows = [row for row in scores.rows if row.benchmark == name]
            blocks.append(_table(name, [short[row.source] for row in rows], rows))
    for label in labels:
        rows = [row for row in scores.slices if row.source == label]
        if rows:
            column, values = slice_names([row.benchmark for row in rows])
            header = column if len(labels) == 1 else f"{short[label]}: {column}"
            blocks.append(_table(header, values, rows))
    if scores.slices:
        blocks.append(Paragraph("The slices' intervals are widened, to hold for all at once."))
    meaning = (
        f"The {figures.confidence(scores.alpha)} intervals are for new problems like these. "
        "To tell two sources apart, use `passk-eval compare`, which pairs them."
    )
    conclusions = []
    for run in trainings(scores.evaluations).values():
        best = [row for row in scores.best if row.source in run.values()]
        if best:
            conclusions.append(Paragraph(_best_sentence(best, short), "conclusion"))
    return [*blocks, Paragraph(meaning), *notes(scores.warnings, labels), *conclusions]


def _best_sentence(best: Sequence[ScoreRow], short: Mapping[str, str]) -> str:
    parts = [f"{short[x.source]} at {measure_name(x)} ({figures.points(x.estimate)})" for x in best]
    start = opening(best[0].benchmark)
    return f"{start}{'the' if start else 'The'} best step is {listing(parts)}."


def measure_name(row: ScoreRow) -> str:
    return row.metric.removesuffix("k") + str(row.k)


def _table(header: str, names: Sequence[str], rows: Sequence[ScoreRow]) -> Table:
    measures = list(dict.fromkeys(map(measure_name, rows)))
    step = len(measures)
    columns = [
        Column(header, names[::step], figures=False),
        Column("problems", [f"{row.problems:,}" for row in rows[::step]]),
    ]
    for index, measure in enumerate(measures):
        triples = [[*map(figures.points, (x.estimate, x.low, x.high))] for x in rows[index::step]]
        columns.append(Column(measure, figures.with_intervals(triples)))
    return Table([*columns, *health_columns([row.health for row in rows[::step]])])
