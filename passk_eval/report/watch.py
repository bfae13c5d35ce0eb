"""A watched training run, laid out for people."""

import math
from collections.abc import Iterator, Sequence

from passk_eval.analysis.watch import Measures, Panel, WatchResult
from passk_eval.report import figures
from passk_eval.report.changes import listing
from passk_eval.report.charts import Axis, Chart, Dot, Line, Picture, count_axis, points_axis
from passk_eval.report.document import (
    Abreast,
    Column,
    Document,
    Element,
    PageOnly,
    Paragraph,
    Section,
    Table,
    notes,
)
from passk_eval.report.names import short_names

_CHART = (420, 230)


def watch_document(watch: WatchResult) -> Document:
    base, folder = short_names([watch.base, watch.folder])
    title = Paragraph(f"{base} -> {folder}", "title")
    if not watch.rows:
        return [title, *notes(watch.warnings), Paragraph("No step has played yet.", "conclusion")]
    games = [row.games for row in watch.rows]
    return [
        title,
        Paragraph(
            f"{listing(watch.benchmarks)}; {figures.span(min(games), max(games))} games a step; "
            f"{figures.confidence(watch.alpha)} intervals, each for its step alone"
        ),
        Section("figure", "Over the run", [PageOnly(lambda: _drawn(watch))]),
        Section("steps", "Each step", [_table(watch)]),
        Paragraph(
            f"Evidence that pass@{watch.k} has fallen below the base's adds up over the steps, and "
            f"sounds the alarm at {alarm_level(watch)}. `passk-eval pick` chooses among the steps."
        ),
        *notes(watch.warnings, [watch.base, watch.rows[-1].source]),
        *_ending(watch, base),
    ]


def step_line(watch: WatchResult) -> str:
    """For the log."""
    row = watch.rows[-1]
    scores = ", ".join(f"{panel.name} {_cells(panel, [row])[0]}" for panel in watch.panels)
    line = f"Step {row.step}: {scores}; evidence of a fall {_times(row.evidence)}"
    if watch.alarm_step is None:
        return f"{line} (alarm at {alarm_level(watch)})."
    return f"{line}. ALARM since step {watch.alarm_step}."


def alarm_level(watch: WatchResult) -> str:
    return f"{1 / watch.alpha:,.6g}"


def _ending(watch: WatchResult, base: str) -> Iterator[Paragraph]:
    by = f" by more than {100 * watch.margin:g} points" if watch.margin else ""
    if watch.alarm_step is None:
        yield Paragraph(
            f"No alarm up to step {watch.step}: pass@{watch.k} is not shown to have fallen below "
            f"that of {base}{by}. That is no proof that it has held.",
            "conclusion",
        )
        return
    yield Paragraph(
        "The fall may have begun several steps earlier. The chance of a false alarm is at most "
        f"{100 * watch.alpha:g}% over the whole run.",
        "item",
    )
    yield Paragraph(
        f"ALARM at step {watch.alarm_step}: pass@{watch.k} has fallen below that of {base}{by}.",
        "conclusion",
        "bad",
    )


def _table(watch: WatchResult) -> Table:
    assert watch.base_measures
    rows = watch.rows
    *scores, lengths = (
        Column(panel.name, _cells(panel, [watch.base_measures, *rows])) for panel in watch.panels
    )
    return Table(
        [
            Column("step", ["base", *(str(row.step) for row in rows)], figures=False),
            *scores,
            Column("evidence", ["", *(_times(row.evidence) for row in rows)]),
            Column(lengths.header, lengths.cells, detail=True),
        ],
        "Each step of the training, and the base over all of them",
    )


def _cells(panel: Panel, rows: Sequence[Measures]) -> list[str]:
    if panel.field != "tokens":
        return figures.with_intervals([[*map(figures.points, panel.of(row))] for row in rows])
    decimals = 1 if max(row.tokens for row in rows) < 100 else 0
    return figures.with_intervals([[f"{x:.{decimals}f}" for x in panel.of(row)] for row in rows])


def _times(evidence: float) -> str:
    """Rounded down, so that it never seems to have reached the alarm's level too soon."""
    if evidence >= 1e6:
        return f"{evidence:.0e}"
    decimals = 2 if evidence < 10 else 0
    return f"{math.floor(evidence * 10**decimals) / 10**decimals:,.{decimals}f}"


def _drawn(watch: WatchResult) -> Iterator[Element]:
    steps = count_axis("step", max(5, *(row.step for row in watch.rows)))
    charts = [_chart(watch, panel, steps) for panel in watch.panels]
    charts.append(_evidence_chart(watch, steps))
    band = f"{figures.confidence(watch.alpha)} interval"
    yield Picture([], [("candidate", "each step"), ("band", band), ("base", "base")])
    for first in range(0, len(charts), 2):
        yield Abreast([[Picture([chart])] for chart in charts[first : first + 2]])


def _chart(watch: WatchResult, panel: Panel, steps: Axis) -> Chart:
    assert watch.base_measures
    rows = sorted(watch.rows, key=lambda row: row.step)
    base, _, _ = panel.of(watch.base_measures)
    values, lows, highs = ([(row.step, panel.of(row)[i]) for row in rows] for i in range(3))
    ends = [base, *(end for _, end in lows + highs)]
    if panel.field == "tokens":
        axis = count_axis(panel.name, max(5, math.ceil(max(ends))))
    else:
        axis = points_axis(panel.name, ends)
    chart = Chart(f"{panel.name} at each step", steps, axis, *_CHART)
    chart.lines += [
        Line([*highs, *reversed(lows)], "band"),
        Line([(0, base), (rows[-1].step, base)], "line base"),
        Line(values, "line candidate"),
    ]
    for (step, value), cell in zip(values, _cells(panel, rows), strict=True):
        chart.dots.append(Dot(step, value, "candidate", f"Step {step}: {figures.unpadded(cell)}"))
    return chart


def _evidence_chart(watch: WatchResult, steps: Axis) -> Chart:
    level, points = 1 / watch.alpha, [(row.step, row.evidence) for row in watch.rows]
    powers = [math.log10(each) for each in (1, level, *(row.evidence for row in watch.rows))]
    least, most = math.floor(min(powers)), math.ceil(max(powers))
    shown = range(least, most + 1, math.ceil((most - least) / 5))
    axis = Axis(
        f"evidence (alarm at {alarm_level(watch)})",
        [(10.0**power, f"{10.0**power:g}" if power < 4 else f"1e{power}") for power in shown],
        lambda value: (math.log10(value) - least) / (most - least),
    )
    chart = Chart("The evidence of a fall at each step", steps, axis, *_CHART)
    chart.lines += [
        Line([(0, level), (max(points)[0], level)], "line threshold forgotten"),
        Line(points, "line candidate"),
    ]
    for step, value in points:
        style = "forgotten" if value >= level else "candidate"
        chart.dots.append(Dot(step, value, style, f"Step {step}: {_times(value)}"))
    return chart
