"""The figures of two sides: their curves over k with the band, and their scores by budget."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from passk_eval.analysis.comparison import Comparison
from passk_eval.analysis.curve import Curve, CurvePoint
from passk_eval.analysis.lengths import Lengths, budget_curve, cut_off_at, overall_mean
from passk_eval.report.curve import benchmark_curves, overall_curve
from passk_eval.report.figures import confidence, span
from passk_eval.report.names import short_names
from passk_eval.report.plots import style
from passk_eval.report.text import shortened

_SIDES = {
    "base": {"color": style.GREY, "linestyle": "--", "marker": "s"},
    "candidate": {"color": style.BLUE, "marker": "o"},
}
_SHADES = {"better": style.BLUE, "worse": style.VERMILION}
_MAIN_HEIGHT, _ROW_HEIGHT = 2.7, 1.7
_BUDGET_POINTS = 60
_LONGEST_INSIDE = 20
"""Characters. A wider legend would lie across the curves."""


def comparison_figure(comparison: Comparison) -> Figure:
    curve, parts = overall_curve(comparison), benchmark_curves(comparison)
    parts = parts if style.has_room(len(parts)) else []
    rows, columns = style.grid_shape(len(parts), 4) if parts else (0, 1)
    figure = Figure(figsize=(style.WIDTH, _MAIN_HEIGHT + rows * _ROW_HEIGHT))
    main = figure
    if parts:
        main, below = figure.subfigures(2, height_ratios=[_MAIN_HEIGHT, rows * _ROW_HEIGHT])
        for index, part in enumerate(parts):
            axes = below.add_subplot(rows, columns, index + 1)
            _draw_scores(axes, part, most_ticks=4, columns=columns)
            _mark_verdicts(axes, part)
            axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
            axes.set_ylabel("" if index % columns else axes.get_ylabel())
        below.supxlabel(
            "Shaded where a benchmark's own band shows better (blue) or worse (red)", size=7
        )
    left, right = main.subplots(1, 2)
    names = short_names([comparison.base, comparison.candidate])
    lines, labels = _draw_scores(left, curve, most_ticks=8), list(map(shortened, names))
    if max(map(len, labels)) > _LONGEST_INSIDE:
        style.add_legend(figure, list(zip(lines, labels, strict=True)))
    else:
        left.legend(lines, labels, loc="best")
    _draw_difference(right, curve)
    right.set_title(f"Difference, with its {confidence(comparison.alpha)} band over all k")
    return figure


def _draw_scores(axes: Axes, curve: Curve, most_ticks: int, columns: int = 2) -> list[Any]:
    ks = [point.k for point in curve.points]
    ticks = style.set_k_axis(axes, ks[-1], most_ticks)
    marked = [index for index, k in enumerate(ks) if k in ticks]
    axes.set(title=style.title(curve.benchmark, columns), ylabel="pass@k (%)")
    return [
        axes.plot(ks, _points(curve.points, side), markevery=marked, **look)[0]
        for side, look in _SIDES.items()
    ]


def _mark_verdicts(axes: Axes, curve: Curve) -> None:
    """A small panel has no room for its band, so the ranges that the band decides are shaded."""
    for part in curve.ranges:
        if part.verdict in _SHADES:
            axes.axvspan(
                part.first, part.last, color=_SHADES[part.verdict], alpha=0.15, linewidth=1
            )


def _draw_difference(axes: Axes, curve: Curve) -> None:
    points = curve.points
    style.set_k_axis(axes, points[-1].k, 8)
    axes.axhline(0, color=style.GREY, linewidth=0.8)
    _shade(axes, points, style.GREY, 0.18)
    entries = {}
    for part in curve.ranges:
        if part.verdict in _SHADES:
            inside = [point for point in points if part.first <= point.k <= part.last]
            ks = span(part.first, part.last)
            entries[f"{part.verdict}: k = {ks}"] = _shade(axes, inside, _SHADES[part.verdict], 0.4)
    marker = "o" if len(points) == 1 else ""
    axes.plot([p.k for p in points], _points(points, "difference"), color=style.INK, marker=marker)
    axes.set_ylabel("candidate − base (points)")
    if entries:
        axes.legend(entries.values(), entries.keys(), loc="best")


def _shade(axes: Axes, points: Sequence[CurvePoint], colour: str, alpha: float) -> Any:
    ks, low, high = [point.k for point in points], _points(points, "low"), _points(points, "high")
    width = 6 if len(points) == 1 else 0  # A single k has no area to fill.
    known = [point.has_band for point in points]
    return axes.fill_between(ks, low, high, where=known, color=colour, alpha=alpha, linewidth=width)


def _points(points: Sequence[CurvePoint], field: str) -> np.ndarray:
    return 100 * np.array([getattr(point, field) for point in points])


def lengths_figure(lengths: Lengths) -> Figure:
    ks = list(dict.fromkeys(row.k for row in lengths.rows))
    rows, columns = style.grid_shape(len(ks) + 1, 3)
    figure = Figure(figsize=(style.WIDTH, 0.6 + 1.9 * rows))
    *panels, fitting = (figure.add_subplot(rows, columns, i + 1) for i in range(len(ks) + 1))
    tokens = np.concatenate([each.tokens for side in lengths.sides for each in side])
    low, high = max(1.0, np.quantile(tokens, 0.005)), max(2, tokens.max())
    names, legend = short_names([lengths.base, lengths.candidate]), []
    looks = ({"color": style.GREY, "linestyle": "--"}, {"color": style.BLUE})
    for side, name, look in zip(lengths.sides, names, looks, strict=True):
        budgets = np.unique(np.rint(np.geomspace(low, min(high, cut_off_at(side)), _BUDGET_POINTS)))
        for axes, k in zip(panels, ks, strict=True):
            axes.plot(budgets, 100 * budget_curve(side, budgets, k, lengths.pool), **look)
            axes.set_ylabel(f"pass@{k} (%)")
        over = [overall_mean([x.over(each) for x in side], lengths.pool) for each in budgets]
        [line] = fitting.plot(budgets, 100 - 100 * np.array(over), **look)
        legend.append((line, shortened(name)))
    fitting.set_ylabel("samples that fit (%)")
    for axes in figure.axes:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.minorticks_off()
        axes.set_xlabel(f"budget ({lengths.unit})")
        axes.set_title(style.title(lengths.rows[-1].benchmark, columns))
    style.add_legend(figure, legend)
    return figure
