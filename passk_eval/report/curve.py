"""The curve over k and its band: in words, as a table and as charts."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from passk_eval.analysis.comparison import Comparison, sample_sizes
from passk_eval.analysis.curve import Curve, CurvePoint, CurveRange, curve_of
from passk_eval.analysis.verdict import WORDS, ComparisonRow
from passk_eval.report import figures
from passk_eval.report.changes import interval_column, listing, opening, score_columns
from passk_eval.report.charts import Chart, Dot, Line, Picture, k_axis, points_axis
from passk_eval.report.document import (
    Abreast,
    Column,
    Element,
    PageOnly,
    Paragraph,
    Section,
    Table,
    names_column,
)
from passk_eval.selection import spoken

_BAND_MEANING = "The band holds for all k at once, and is about new problems like these."
_LARGE, _SMALL = (420, 290, 8), (240, 180, 4)
"""A chart's width, height and most ticks."""


def curve_section(comparison: Comparison, names: Sequence[str]) -> Section:
    blocks: list[Element] = [PageOnly(lambda: _drawn(comparison, names))]
    if comparison.curve:
        blocks.append(_table(comparison.curve, comparison.alpha))
    return Section("curves", "pass@k at every k", blocks)


def overall_curve(comparison: Comparison) -> Curve:
    benchmarks = comparison.pairing.tested(comparison.pool)
    return comparison.curve or curve_of(benchmarks, alpha=comparison.alpha, seed=comparison.seed)


def benchmark_curves(comparison: Comparison) -> list[Curve]:
    """One for each of several benchmarks, unless they were pooled and the pool has a curve."""
    pool = comparison.pool and min(size.n for size in sample_sizes(comparison.pairing)) > 1
    benchmarks = comparison.pairing.tested(pool)
    several = benchmarks if len(benchmarks) > 1 else ()
    return [curve_of([each], alpha=comparison.alpha, seed=comparison.seed) for each in several]


def _table(curve: Curve, alpha: float) -> Table:
    """The powers of two, and both ends of each range."""
    ends = {k for span in curve.ranges for k in (span.first, span.last)}
    shown = [point for point in curve.points if point.k in ends or point.k.bit_count() == 1]
    decimals = figures.decimals_to_show(
        edge for x in shown if x.verdict != "inconclusive" for edge in (x.low, x.high)
    )
    banded = [point if point.has_band else None for point in shown]
    return Table(
        [
            names_column("curve", [curve.benchmark] * len(shown)),
            Column("k", [str(point.k) for point in shown]),
            *score_columns(shown),
            Column("change", [figures.signed(point.difference, decimals) for point in shown]),
            interval_column(banded, alpha, decimals, "band", "none"),
            Column("verdict", [WORDS[point.verdict] for point in shown], figures=False),
        ],
        "pass@k of both sides at many k, in points",
    )


def curve_sentence(curve: Curve, candidate: str) -> str:
    spans = [_span_phrase(curve, span) for span in curve.ranges]
    return f"{opening(curve.benchmark)}{candidate} is {listing(spans)}."


def _span_phrase(curve: Curve, span: CurveRange) -> str:
    if len(curve.ranges) == 1 and span.last > 1:
        return f"{WORDS[span.verdict]} at every k up to {span.last}"
    return f"{WORDS[span.verdict]} at k={figures.span(span.first, span.last)}"


def band_sentence(comparison: Comparison, curve: Curve) -> str:
    """Why the band and the table differ, and which to trust; or else just what the band means."""
    differing: dict[str, list[str]] = {}
    for row in comparison.overall:
        point = next(point for point in curve.points if row.k <= point.k)
        if point.verdict != row.verdict:
            differing.setdefault(_why(comparison, row, point), []).append(f"pass@{row.k}")
    sentences = [
        f"The table and the band differ at {listing(ks)} {why}" for why, ks in differing.items()
    ]
    untested = [
        f"k={figures.span(span.first, span.last)}"
        for span in curve.ranges
        if span.verdict != "inconclusive"
        and not any(span.first <= row.k <= span.last for row in comparison.overall)
    ]
    if untested:
        sentences.append(
            f"The table has no row within {listing(untested, 'or')}, so there trust the band, "
            "which holds for all k at once."
        )
    return " ".join(sentences) or _BAND_MEANING


def _why(comparison: Comparison, row: ComparisonRow, point: CurvePoint) -> str:
    if not point.has_band:
        return "because a band needs problems that change by different amounts: trust the table."
    confirmed = (row.p_calibrated or 1) < comparison.alpha
    if row.verdict == "inconclusive":
        if comparison.test == "subsample" and confirmed:
            return (
                f"because the paper's test draws only {comparison.m} of a problem's samples at a "
                "time, which widens its interval: trust the band, which uses them all, as does "
                "the calibrated test that agrees with it."
            )
        if row.p_uncorrected < comparison.alpha:
            return (
                "because only the table is corrected for its number of rows: trust the table if "
                "any of its rows would count as a finding."
            )
        return (
            "because the band is an approximation that can be too narrow where few problems "
            "change: trust the table."
        )
    if comparison.test == "across-problems":
        return (
            "because the band must hold for all k at once, which widens it: trust the table if "
            "you chose k beforehand."
        )
    if not confirmed:
        return (
            "because the paper's test overlooks problems that are solved too rarely to have "
            "shown: trust the band, since the calibrated test finds no change either."
        )
    return (
        "because the band asks more, of all k at once and of new problems: trust the table for "
        "these problems, and the band for new ones like them."
    )


def _drawn(comparison: Comparison, names: Sequence[str]) -> Iterator[Element]:
    """The overall curve, where every problem has two samples or more, and each benchmark's."""
    overall, parts = overall_curve(comparison), benchmark_curves(comparison)
    panels = [each for each in parts if len(each.points) > 1]
    undrawn = [spoken(each.benchmark) for each in parts if len(each.points) == 1]
    sides = list(zip(("base", "candidate"), names, strict=True))
    band = f"{figures.confidence(comparison.alpha)} band"
    shades = [("band", band), ("band better", "better"), ("band worse", "worse")]
    if len(overall.points) > 1 or len(panels) == 1:
        main = overall if len(overall.points) > 1 else panels.pop()
        meaning = band_sentence(comparison, main) if main is overall else _BAND_MEANING
        yield Paragraph(curve_sentence(main, names[1]), "conclusion")
        yield Paragraph(meaning, id="band")
        scores = Picture([_scores(main, *_LARGE)], sides)
        difference = Picture([_difference(main, *_LARGE)], shades, aside=_bandless(main))
        yield Abreast([[scores], [difference]])
    if panels:
        yield Paragraph("Each benchmark", "title")
        yield Paragraph(
            "Each band holds for all k at once, for new problems like that benchmark's. So it can "
            "differ from the table, and it does not allow for the number of benchmarks."
        )
        yield Picture([], [*sides, *shades])
        yield Abreast([[_panel(each)] for each in panels], are_panels=True)
    if undrawn:
        yield Paragraph(
            f"There is no curve for {', '.join(undrawn)}, or for all benchmarks together: with one "
            "sample of a problem, k is 1 at most."
        )
    elif len(overall.points) == 1:
        yield Paragraph("A problem has one sample, so k is 1 at most.")


def _panel(curve: Curve) -> Picture:
    return Picture(
        [_scores(curve, *_SMALL), _difference(curve, *_SMALL)],
        name=curve.benchmark,
        findings=[(f"verdict {x.verdict}", _span_phrase(curve, x)) for x in curve.ranges],
        aside=_bandless(curve),
    )


def _stretches(curve: Curve, *, with_band: bool) -> list[list[CurvePoint]]:
    runs = groupby(curve.points, lambda point: point.has_band)
    return [list(run) for has_band, run in runs if has_band == with_band]


def _bandless(curve: Curve) -> str:
    ranges = [f"k={figures.span(x[0].k, x[-1].k)}" for x in _stretches(curve, with_band=False)]
    if not ranges:
        return ""
    return f"No band at {', '.join(ranges)}: the problems all change alike there, or are too few."


def _scores(curve: Curve, width: int, height: int, ticks: int) -> Chart:
    scores = [score for point in curve.points for score in (point.base, point.candidate)]
    axes = k_axis(curve.points[-1].k, ticks), points_axis("pass@k", scores)
    chart = Chart(f"pass@k of both sides on {curve.benchmark}", *axes, width, height)
    for side in ("base", "candidate"):
        _draw(chart, curve, side)
    return chart


def _difference(curve: Curve, width: int, height: int, ticks: int) -> Chart:
    points, title = curve.points, f"The difference in pass@k on {curve.benchmark}, with its band"
    edges = [edge for point in points if point.has_band for edge in (point.low, point.high)]
    values = [0.0, *edges, *(point.difference for point in points)]
    change = points_axis("change, points", values, signed=True)
    chart = Chart(title, k_axis(points[-1].k, ticks), change, width, height)
    chart.lines += [Line(_outline(run), "band") for run in _stretches(curve, with_band=True)]
    for span in curve.ranges:
        if span.verdict != "inconclusive":
            inside = [p for p in points if span.first <= p.k <= span.last]
            chart.lines.append(Line(_outline(inside), f"band {span.verdict}"))
    chart.lines.append(Line([(1, 0), (points[-1].k, 0)], "guide"))
    _draw(chart, curve, "difference")
    return chart


def _draw(chart: Chart, curve: Curve, field: str) -> None:
    """A line, with a dot at each tick."""
    ticks = dict(chart.x.ticks)
    chart.lines.append(Line([(p.k, getattr(p, field)) for p in curve.points], f"line {field}"))
    chart.dots += [
        Dot(p.k, getattr(p, field), field, _tip(p)) for p in curve.points if p.k in ticks
    ]


def _outline(points: Sequence[CurvePoint]) -> list[tuple[float, float]]:
    return [*((p.k, p.high) for p in points), *((p.k, p.low) for p in reversed(points))]


def _tip(point: CurvePoint) -> str:
    base, candidate = figures.points(point.base), figures.points(point.candidate)
    change, low, high = map(figures.signed, (point.difference, point.low, point.high))
    band = f"[{low}, {high}]" if point.has_band else "(no band)"
    return f"pass@{point.k}: {base} → {candidate}, {change} {band}"
