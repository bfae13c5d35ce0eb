"""How far the first estimate of the time left is from the truth, on simulated GPUs."""

import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.figures import save_figures
from benchmarks.simulated_model import THINKING, Lengths, SimulatedModel, simulated_time
from passk_eval import progress
from passk_eval.generation.sampler import finish_all
from passk_eval.generation.session import Session
from passk_eval.options import Options

TRIALS = 5
JOBS: dict[str, tuple[int, int, Lengths, dict[str, Any]]] = {
    "30 problems, n=1024": (30, 1, Lengths(), {}),
    "30 problems, n=1024, 8 GPUs": (30, 8, Lengths(), {}),
    "30 problems, n=32": (30, 1, Lengths(), {"n": 32}),
    "500 problems, n=64": (500, 1, Lengths(), {"n": 64}),
    "30 problems, n=256, long reasoning": (30, 1, THINKING, {"n": 256, "max_tokens": 32_768}),
    "200 problems, --stop-after 16": (200, 1, Lengths(), {"stop_after": 16}),
}


def trial(job: str, seed: int) -> tuple[float, float]:
    """The first estimate over the truth, and the share of the time that had passed by then."""
    problems, gpus, lengths, flags = JOBS[job]
    rates = {f"set-{seed}": np.random.default_rng(seed).beta(0.4, 1, problems).tolist()}
    estimates = []

    def watch(*_: object, extra: dict[str, progress.Progress]) -> None:
        if extra["progress"].seconds_left is not None:
            estimates.append((machine.seconds, extra["progress"].seconds_left))

    with (
        simulated_time() as machine,
        tempfile.TemporaryDirectory() as out,
        mock.patch.object(progress, "time", SimpleNamespace(monotonic=lambda: machine.seconds)),
        mock.patch.object(progress.log, "info", watch),
    ):
        model = SimulatedModel("model", rates, machine, gpus=gpus, lengths=lengths)
        session = Session(model, Options(out=Path(out), **flags))
        session.plan(model.benchmarks())
        finish_all([session])
    (when, left), began = estimates[0], model.engines[0].ready_at
    return left / (machine.seconds - when), (when - began) / (machine.seconds - began)


def main() -> None:
    figures = {}
    for job in JOBS:
        ratios, shares = np.array([trial(job, seed) for seed in range(TRIALS)]).T
        figures[job] = {
            "first_estimate_over_truth": np.sort(ratios).round(2).tolist(),
            "shown_after_share_of_time": np.sort(shares).round(3).tolist(),
        }
    save_figures("time_left", figures)


if __name__ == "__main__":
    main()
