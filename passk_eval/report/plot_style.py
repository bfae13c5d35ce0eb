"""The look of every figure: a text column wide, and legible in grey or with any colour vision."""

import io
import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from passk_eval.evaluation import UNNAMED_BENCHMARK
from passk_eval.report.charts import k_ticks
from passk_eval.report.saving import FIGURE_CREATOR, save
from passk_eval.report.text import shortened
from passk_eval.selection import AVERAGE, POOLED

log = logging.getLogger(__name__)

WIDTH = 7.0
_MOST_PANELS = 24
BLUE, VERMILION, GREY, INK = "#0072B2", "#D55E00", "#6B7380", "#1B2029"
# Okabe and Ito's palette, without its yellow, which is faint on white.
_COLOURS = (BLUE, VERMILION, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", INK)
MARKERS = "osD^vP"
DASHES = ("-", "--", "-.", ":")

_SETTINGS = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E6E8EC",
    "grid.linewidth": 0.5,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "lines.linewidth": 1.5,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.wspace": 0.05,
    "figure.constrained_layout.w_pad": 0.06,
    "figure.constrained_layout.h_pad": 0.06,
    "legend.handlelength": 2.6,
    "savefig.dpi": 250,
    "text.parse_math": False,  # A $ in a name is a $.
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "svg.hashsalt": "passk-eval",
}
_METADATA: dict[str, Any] = {
    "png": {"Software": FIGURE_CREATOR},
    "svg": {"Creator": FIGURE_CREATOR, "Date": None},
    "pdf": {"Creator": FIGURE_CREATOR, "CreationDate": None},
}
_TITLES = {AVERAGE: "Average", POOLED: "All problems", UNNAMED_BENCHMARK: "All problems"}


@contextmanager
def paper_style() -> Iterator[None]:
    """Whatever the user's matplotlibrc says."""
    with (
        matplotlib.style.context(["default", _SETTINGS]),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.filterwarnings("always", "Glyph .* missing from")
        yield
    if any(str(warning.message).startswith("Glyph") for warning in caught):
        log.info("The figure's font lacks some characters of a name, and shows boxes for them.")


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """The file's ending chooses the format. The same result gives the same bytes."""
    content, format = io.BytesIO(), Path(path).suffix[1:].casefold()
    figure.savefig(content, format=format, metadata=_METADATA[format])
    save("--plot", path, content.getvalue())


def series(index: int, count: int) -> dict[str, Any]:
    """A colour and a marker. Too many series for the palette run through viridis in order."""
    many = count > len(_COLOURS)
    colour = matplotlib.colormaps["viridis"](0.9 * index / count) if many else _COLOURS[index]
    return {"color": colour, "marker": MARKERS[index % len(MARKERS)]}


def set_k_axis(axes: Axes, largest: int, most_ticks: int) -> list[int]:
    ticks = k_ticks(largest, most_ticks)
    axes.set_xscale("log", base=2)
    axes.set_xticks(ticks, [str(k) for k in ticks])
    axes.minorticks_off()
    axes.set_xlabel("k")
    return ticks


def title(benchmark: str, columns: int = 2) -> str:
    """On two lines where it is wider than its panel, of which a row has `columns`."""
    room = 64 // max(columns, 2)
    name = _TITLES.get(benchmark) or shortened(benchmark, 2 * room - 2)
    if len(name) <= room:
        return name
    breaks = [at + 1 for at in range(len(name) - room - 1, room) if name[at] in " _-/:"]
    at = min(breaks, key=lambda at: abs(2 * at - len(name)), default=room)
    return f"{name[:at]}\n{name[at:]}"


def has_room(benchmarks: int) -> bool:
    if benchmarks > _MOST_PANELS:
        log.info("%d benchmarks do not fit one figure, so it shows their average.", benchmarks)
    return benchmarks <= _MOST_PANELS


def grid_shape(panels: int, most_columns: int) -> tuple[int, int]:
    """Rows and columns, with the last row as full as it can be."""
    rows = -(-panels // most_columns)
    return rows, -(-panels // rows)


def panel_grid(
    benchmarks: Sequence[str], measures: Sequence[str]
) -> tuple[Figure, list[list[Axes]]]:
    """By measure and benchmark. Each measure starts a row, unless it has just one panel."""
    lone = len(benchmarks) == 1
    count = len(measures) if lone else len(benchmarks)
    rows, columns = grid_shape(count, 3 if count in (5, 6) else 4)
    stride = 1 if lone else rows * columns
    rows *= 1 if lone else len(measures)
    height = 0.4 + (1.9 if rows < 3 else 1.55) * rows
    figure = Figure(figsize=(WIDTH * 0.6, 2.8) if columns == 1 else (WIDTH, height))
    panels: list[list[Axes]] = []
    for block, measure in enumerate(measures):
        panels.append([])
        for index, name in enumerate(benchmarks):
            axes = figure.add_subplot(rows, columns, block * stride + index + 1)
            axes.set_title(title(name, columns))
            axes.set_ylabel("" if index % columns else f"{measure} (%)")
            panels[-1].append(axes)
    return figure, panels


def add_legend(figure: Figure, entries: Sequence[tuple[Any, str]]) -> None:
    """Beneath the figure, which grows to hold it."""
    labels = [label for _, label in entries]
    fit = int(figure.get_figwidth() * 16 / (max(map(len, labels)) + 9))
    rows, columns = grid_shape(len(labels), max(1, fit))
    figure.set_figheight(figure.get_figheight() + 0.17 * rows)
    handles = [handle for handle, _ in entries]
    figure.legend(handles, labels, loc="outside lower center", ncols=columns)
