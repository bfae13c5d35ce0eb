"""Figures for a paper. matplotlib is an extra, and loads only when one is drawn."""

import os
from collections.abc import Callable
from typing import Any

from passk_eval.analysis.comparison import Comparison
from passk_eval.analysis.lengths import Lengths
from passk_eval.analysis.result import Result
from passk_eval.analysis.scores import Scores
from passk_eval.analysis.study import Study
from passk_eval.analysis.watch import WatchResult
from passk_eval.options import expanded
from passk_eval.report.saving import check_file, save


def write_plot(result: Result, path: str | os.PathLike[str]) -> None:
    """The file's ending chooses the format."""
    check_file("--plot", path)
    from passk_eval.report.plots.comparison import comparison_figure, lengths_figure
    from passk_eval.report.plots.scores import scores_figure, study_figure, watch_figure
    from passk_eval.report.plots.style import paper_style, rendered

    path = expanded(path)
    draw: dict[type, Callable[[Any], Any]] = {
        Comparison: comparison_figure,
        Lengths: lengths_figure,
        Scores: scores_figure,
        Study: study_figure,
        WatchResult: watch_figure,
    }
    with paper_style():
        content = rendered(draw[type(result)](result), path.suffix[1:].casefold())
    save("--plot", path, content)
