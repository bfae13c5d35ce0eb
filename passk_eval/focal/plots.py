"""The focal commands' pictures. This loads matplotlib: call `check_file` before importing it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from passk_eval.focal.curves import Curve
from passk_eval.focal.simulation import Sweep
from passk_eval.focal.tail_risk import RareSubset, TailRisk, powers_of_two
from passk_eval.report import plot_style as style
from passk_eval.report.text import shortened


@contextmanager
def saved_figure(path: Path, height: float) -> Iterator[Figure]:
    with style.paper_style():
        figure = Figure((style.WIDTH, height))
        yield figure
        style.save_figure(figure, path)


def plot_curves(curves: Sequence[Curve], path: Path) -> None:
    with saved_figure(path, 3.4) as figure:
        axes = figure.subplots()
        legend = []
        for index, curve in enumerate(curves):
            colour = style.series(index, len(curves))["color"]
            legend.append((draw_curve(axes, curve, colour), shortened(curve.run)))
        axes.set(xlabel="Step", ylabel="Mean reward")
        axes.xaxis.get_major_locator().set_params(integer=True)
        style.add_legend(figure, legend)


def draw_curve(axes: Axes, curve: Curve, colour: Any, width: float = 2.0) -> Any:
    """The raw reward faint, and its moving average bold. Returns the bold line."""
    axes.plot(curve.steps, curve.rewards, color=colour, alpha=0.25, linewidth=0.3 * width)
    line = "o" if len(curve.steps) == 1 else "-"
    return axes.plot(curve.steps, curve.smoothed, line, color=colour, linewidth=width, zorder=3)[0]


def plot_tail_miss(risks: Sequence[TailRisk], rare: RareSubset, path: Path) -> None:
    grid = np.geomspace(1, powers_of_two(risks)[-1], 400).round()
    with saved_figure(path, 3.2) as figure:
        axes = figure.subplots()
        legend = []
        for index, risk in enumerate(risks):
            look, peak = style.series(index, len(risks)), risk.peak
            sizes = np.union1d(grid, [peak.group_size, *peak.risky] if peak else [])
            chances = 100 * risk.at(sizes)
            (key,) = axes.plot(sizes, chances, color=look["color"], linewidth=0.8)
            name = shortened(risk.label)
            if peak:
                risky = (sizes >= peak.risky[0]) & (sizes <= peak.risky[1])
                top = [int(sizes[risky].searchsorted(peak.group_size))]
                look |= {"linewidth": 2.4, "markersize": 7, "markevery": top}
                (key,) = axes.plot(sizes[risky], chances[risky], **look)
                name += f": peak at N={peak.group_size:,}"
            legend.append((key, name))
        _group_size_axis(axes)
        axes.set(ylabel="Tail-miss probability (%)", ylim=(0, None))
        axes.set_title(f"Rare solutions are {rare}; bold is half of the peak or more")
        style.add_legend(figure, legend)


def plot_sweep(sweep: Sweep, path: Path) -> None:
    """Correct mass by step, retained mass by step, and both after the last step by group size."""
    sizes = sorted({row.group_size for row in sweep.rows})
    shades = dict(zip(sizes, colormaps["viridis"](np.linspace(0, 0.9, len(sizes))), strict=True))
    dashes = dict(zip(sorted({row.gamma for row in sweep.rows}), cycle(style.DASHES)))
    with saved_figure(path, 2.7) as figure:
        mass, retained, final = figure.subplots(1, 3)
        for row in sweep.rows:
            look = {"color": shades[row.group_size], "linestyle": dashes[row.gamma], "lw": 1.1}
            mass.plot(100 * row.correct_mass_by_step, **look)
            retained.plot(100 * row.retained_by_step, **look)
        mass.set(title="Correct mass (%)", xlabel="Step")
        retained.set(title="Retained mass (%)", xlabel="Step", ylim=(-2, 102))

        legend = [(mass.plot([], color=shades[size])[0], f"N={size:,}") for size in sizes]
        for gamma, line in dashes.items():
            legend.append((mass.plot([], line, color=style.INK)[0], f"γ={gamma:g}"))
        style.add_legend(figure, legend + _draw_final(final, sweep, dashes))


def _draw_final(axes: Axes, sweep: Sweep, dashes: dict[float, str]) -> list[tuple[Any, str]]:
    legend = []
    for index, name in enumerate(("correct_mass", "retained")):
        look = style.series(index, 2) | {"linewidth": 1.1, "markersize": 2.5}
        legend.append((axes.plot([], **look)[0], name.partition("_")[0]))
        for gamma, line in dashes.items():
            rows = [row for row in sweep.rows if row.gamma == gamma]
            sizes = [row.group_size for row in rows]
            mean, low, high = (
                [100 * getattr(row, name + end) for row in rows] for end in ("", "_min", "_max")
            )
            axes.plot(sizes, mean, linestyle=line, **look)
            axes.fill_between(sizes, low, high, color=look["color"], alpha=0.2, linewidth=0)
    _group_size_axis(axes)
    axes.set(title="After the last step (%)", ylim=(-2, 102))
    axes.xaxis.get_major_locator().set_params(numticks=4)
    return legend


def _group_size_axis(axes: Axes) -> None:
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set_xlabel("Group size N")
