"""The results' figures, for a paper. This loads matplotlib: call `check_file` first."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from passk_eval.analysis.comparison import Comparison
from passk_eval.analysis.curve import Curve, CurvePoint
from passk_eval.analysis.lengths import Lengths, budget_curve, cut_off_at, overall_mean
from passk_eval.analysis.result import Result
from passk_eval.analysis.scores import ScoreRow, Scores
from passk_eval.analysis.study import MethodScore, Study
from passk_eval.analysis.watch import WatchResult
from passk_eval.evaluation import Evaluation
from passk_eval.report import plot_style as style
from passk_eval.report.curve import benchmark_curves, overall_curve
from passk_eval.report.figures import confidence, span
from passk_eval.report.names import short_names
from passk_eval.report.scores import measure_name
from passk_eval.report.study import benchmarks
from passk_eval.report.text import shortened
from passk_eval.report.watch import alarm_level
from passk_eval.selection import AVERAGE, POOLED, counts_of, pooled
from passk_eval.stats.across_problems import k_grid, pass_curves
from passk_eval.steps import FEWEST_TO_DRAW, Trainings, trainings

_SIDES = {
    "base": {"color": style.GREY, "linestyle": "--", "marker": "s"},
    "candidate": {"color": style.BLUE, "marker": "o"},
}
_SHADES = {"better": style.BLUE, "worse": style.VERMILION}
_MAIN_HEIGHT, _ROW_HEIGHT = 2.7, 1.7
_BUDGET_POINTS = 60
_LONGEST_INSIDE = 20
"""Characters. A wider legend would lie across the curves."""

Legend = dict[str, Any]
_MOST_MARKERS = 15


def write_plot(result: Result, path: str | os.PathLike[str]) -> None:
    draw: dict[type, Callable[[Any], Figure]] = {
        Comparison: comparison_figure,
        Lengths: lengths_figure,
        Scores: scores_figure,
        Study: study_figure,
        WatchResult: watch_figure,
    }
    with style.paper_style():
        style.save_figure(draw[type(result)](result), path)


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


def scores_figure(scores: Scores) -> Figure:
    names = sorted(dict.fromkeys(row.benchmark for row in scores.rows), key=AVERAGE.__ne__)
    if AVERAGE in names and not style.has_room(len(names) - 1):
        names = [AVERAGE]
    runs = trainings(scores.evaluations)
    runs = runs if any(len(run) >= FEWEST_TO_DRAW for run in runs.values()) else {}
    # Over steps, each measure has panels of its own: on a shared axis, all would look flat.
    metrics = ", ".join(dict.fromkeys(row.metric for row in scores.rows))
    measures = _grouped(scores.rows, measure_name if runs else lambda _: metrics)
    figure, panels = style.panel_grid(names, list(measures))
    legend: Legend = {}
    for same, block in zip(measures.values(), panels, strict=True):
        for name, axes in zip(names, block, strict=True):
            here = [row for row in same if row.benchmark == name]
            if runs:
                legend |= _over_steps(axes, here, runs, scores.best)
            else:
                legend |= _over_k(axes, here, scores.evaluations, 8 if len(names) == 1 else 5)
    intervals = f"{confidence(scores.alpha)} interval"
    legend[intervals] = (
        Patch(color=style.GREY, alpha=0.2, linewidth=0)
        if runs
        else Line2D([], [], color=style.GREY, marker="|", markersize=9, linestyle="")
    )
    style.add_legend(figure, [(handle, label) for label, handle in legend.items()])
    return figure


def _over_steps(
    axes: Axes, rows: Sequence[ScoreRow], runs: Trainings, best: Sequence[ScoreRow]
) -> Legend:
    """Of one measure. A source without a step, such as the base model, is a level."""
    by_source = {row.source: row for row in rows}
    names = short_names(list(runs)) if len(runs) > 1 else ["steps"]
    legend: Legend = {}
    for index, (name, run) in enumerate(zip(names, runs.values(), strict=True)):
        look = style.series(index, len(runs))
        found = {step: by_source.pop(each) for step, each in run.items() if each in by_source}
        estimate, low, high = _figures(list(found.values()))
        axes.fill_between(list(found), low, high, color=look["color"], alpha=0.13, linewidth=0)
        look["markevery"] = 1 if len(found) <= _MOST_MARKERS else []
        [legend[shortened(name)]] = axes.plot(list(found), estimate, linewidth=1.1, **look)
    for index, (name, row) in enumerate(
        zip(short_names([*by_source]), by_source.values(), strict=True)
    ):
        dots = (0, (1, 1.5 + 2 * index))
        level = axes.axhline(100 * row.estimate, color=style.INK, linestyle=dots, linewidth=1.1)
        legend[shortened(name)] = level
    for row in (row for row in rows if row in best):
        [legend["best step"]] = axes.plot(row.step, 100 * row.estimate, "*", color=style.INK, ms=7)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
    axes.set_xlabel("training step")
    return legend


def _over_k(
    axes: Axes, rows: Sequence[ScoreRow], evaluations: Sequence[Evaluation], most_ticks: int
) -> Legend:
    """pass@k is drawn at every k; the k that were asked for get a marker and an interval."""
    names = short_names([each.label for each in evaluations])
    metrics = _grouped(rows, lambda row: row.metric)
    legend, largest = {}, 1
    for index, (evaluation, name) in enumerate(zip(evaluations, names, strict=True)):
        look = style.series(index, len(evaluations))
        aside = 2 ** (0.3 * (index + 0.5) / len(evaluations) - 0.15)  # Intervals side by side.
        for dashes, (metric, same) in zip(style.DASHES, metrics.items(), strict=False):
            own = [row for row in same if row.source == evaluation.label]
            if not own:
                continue
            ks = np.array([row.k for row in own])
            estimate, low, high = _figures(own)
            curve = (
                _pass_curve(evaluation, own[0].benchmark) if metric == "pass@k" else (ks, estimate)
            )
            largest = max(largest, int(curve[0][-1]))
            [line] = axes.plot(*curve, color=look["color"], linestyle=dashes)
            axes.vlines(ks * aside, low, high, color=look["color"], linewidth=0.8)
            [marker] = axes.plot(ks * aside, estimate, linestyle="", **look)
            label = f"{shortened(name)} {metric}" if len(metrics) > 1 else shortened(name)
            legend[label] = line, marker
    style.set_k_axis(axes, largest, most_ticks)
    return legend


def _pass_curve(evaluation: Evaluation, name: str) -> tuple[np.ndarray, np.ndarray]:
    benchmarks = [each for each in evaluation.benchmarks if each.name == name]
    if not benchmarks:
        everything = list(evaluation.benchmarks)
        benchmarks = [pooled(everything, evaluation.label)] if name == POOLED else everything
    counts = [counts_of(benchmark) for benchmark in benchmarks]
    ks = k_grid(min(each.largest_k for each in counts))
    return ks, 100 * np.mean([pass_curves(each, ks).mean(axis=0) for each in counts], axis=0)


def _grouped(rows: Sequence[ScoreRow], key: Callable[[ScoreRow], str]) -> dict[str, list[ScoreRow]]:
    groups: dict[str, list[ScoreRow]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def _figures(rows: Sequence[ScoreRow]) -> np.ndarray:
    """The estimates, lows and highs, in points."""
    return 100 * np.array([(row.estimate, row.low, row.high) for row in rows]).reshape(-1, 3).T


def watch_figure(watch: WatchResult) -> Figure:
    assert watch.base_measures
    figure = Figure(figsize=(style.WIDTH, 2.1))
    *of_measures, of_evidence = figure.subplots(1, len(watch.panels) + 1, sharex=True)
    rows = sorted(watch.rows, key=lambda row: row.step)
    steps = [row.step for row in rows]
    for axes, panel in zip(of_measures, watch.panels, strict=True):
        scale, unit = (1, "") if panel.field == "tokens" else (100, " (%)")
        values, lows, highs = scale * np.array([panel.of(row) for row in rows]).T
        band = axes.vlines(steps, lows, highs, color=style.BLUE, alpha=0.3)
        (line,) = axes.plot(steps, values, color=style.BLUE, marker="o")
        base = axes.axhline(
            scale * panel.of(watch.base_measures)[0], color=style.GREY, linestyle="--"
        )
        axes.set_title(panel.name + unit)
    of_evidence.plot(steps, [row.evidence for row in rows], color=style.BLUE, marker="o")
    level = of_evidence.axhline(1 / watch.alpha, color=style.VERMILION, linestyle=":")
    of_evidence.set(title="evidence", yscale="log")
    of_evidence.yaxis.set_major_formatter("{x:g}")
    of_evidence.minorticks_off()
    entries = [
        (line, "each step"),
        (band, f"{confidence(watch.alpha)} interval"),
        (base, "base"),
        (level, f"alarm level, {alarm_level(watch)}"),
    ]
    for axes in figure.axes:
        axes.set_xlabel("step")
        axes.xaxis.set_major_locator(MaxNLocator(3, integer=True, min_n_ticks=1))
    if watch.alarm_step is not None:
        marks = [
            x.axvline(watch.alarm_step, color=style.VERMILION, linewidth=0.8) for x in figure.axes
        ]
        entries.append((marks[0], f"alarm at step {watch.alarm_step}"))
    style.add_legend(figure, entries)
    return figure


def study_figure(study: Study) -> Figure:
    *each, overall = benchmarks(study)
    names = [overall, *each] if style.has_room(len(each)) else [overall]
    ks = list(dict.fromkeys(score.k for score in study.scores))
    figure, panels = style.panel_grid(names, [f"pass@{k}" for k in ks])
    for k, block in zip(ks, panels, strict=True):
        for name, axes in zip(names, block, strict=True):
            _dots(axes, [x for x in study.scores if (x.benchmark, x.k) == (name, k)])
    count = len(study.methods)
    legend = [
        (Line2D([], [], linestyle="", **style.series(index, count)), shortened(method.name))
        for index, method in enumerate(study.methods)
    ]
    if study.unit == "seed":
        legend.append((Line2D([], [], color=style.INK, linewidth=1.2), "mean of the seeds"))
    legend.append((Line2D([], [], color=style.GREY, linestyle=":", linewidth=0.9), "baseline"))
    style.add_legend(figure, legend)
    return figure


def _dots(axes: Axes, scores: Sequence[MethodScore]) -> None:
    axes.axhline(100 * scores[0].mean, color=style.GREY, linestyle=":", linewidth=0.9)
    for place, score in enumerate(scores):
        aside = 0.55 * ((np.arange(score.seeds) + 0.5) / score.seeds - 0.5)
        look = style.series(place, len(scores))
        axes.plot(place + aside, 100 * np.array(score.values), linestyle="", alpha=0.85, **look)
        if score.seeds > 1:
            axes.hlines(100 * score.mean, place - 0.36, place + 0.36, style.INK, linewidth=1.2)
    axes.set_xlim(-0.6, len(scores) - 0.4)
    axes.set_xticks([])
    axes.margins(y=0.12)
    axes.ticklabel_format(axis="y", useOffset=False)
