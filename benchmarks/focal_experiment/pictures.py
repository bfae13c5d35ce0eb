"""Every run's reward curve, one panel for each method."""

from pathlib import Path

from benchmarks.focal_experiment import design
from passk_eval.focal.curves import read_curve
from passk_eval.focal.plots import draw_curve, saved_figure
from passk_eval.report import plot_style as style


def draw_rewards(path: Path) -> None:
    with saved_figure(path, 2.5) as figure:
        panels = figure.subplots(1, len(design.METHODS), sharey=True)
        keys = {}
        for run in design.RUNS:
            axes = panels[design.METHODS.index(run.method)]
            axes.set(title=run.method.upper(), xlabel="Step")
            colour = style.VERMILION if run.gamma else style.BLUE
            keys[f"γ={run.gamma}"] = draw_curve(axes, read_curve(run.name, 0.9), colour, width=1.2)
        panels[0].set_ylabel("Mean reward")
        style.add_legend(figure, [(line, name) for name, line in keys.items()])
