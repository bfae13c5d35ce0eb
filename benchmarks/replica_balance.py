"""How evenly AIME24 spreads over 8 simulated GPUs, through the real scheduler and store."""

import statistics
import tempfile
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.figures import save_figures
from benchmarks.simulated_model import THINKING, Lengths, SimulatedModel, simulated_time
from passk_eval.generation.sampler import finish_all
from passk_eval.generation.session import Session
from passk_eval.options import Options

GPUS = 8
PROBLEMS = 30
TRIALS = 3
MODELS = {"short answers": (Lengths(), 8192), "long reasoning": (THINKING, 32_768)}


def trial(lengths: Lengths, budget: int, n: int, seed: int) -> dict[str, float]:
    # The name decides which problems are long.
    rates = {f"aime24-{seed}": np.random.default_rng(seed).beta(0.4, 1, PROBLEMS).tolist()}
    with simulated_time() as machine, tempfile.TemporaryDirectory() as out:
        model = SimulatedModel("model", rates, machine, gpus=GPUS, lengths=lengths)
        session = Session(model, Options(out=Path(out), n=n, max_tokens=budget))
        session.plan(model.benchmarks())
        finish_all([session])
    busy = [engine.busy_seconds / (machine.seconds - engine.ready_at) for engine in model.engines]
    return {
        "fewest_samples": min(engine.started for engine in model.engines),
        "busy": statistics.mean(busy),
        "least_busy": min(busy),
        "seconds": machine.seconds,
    }


def main() -> None:
    rows: list[dict[str, Any]] = []
    for (name, (lengths, budget)), n in product(MODELS.items(), (64, 256, 1024)):
        trials = [trial(lengths, budget, n, seed) for seed in range(TRIALS)]
        rows.append(
            {
                "model": name,
                "n": n,
                "fewest_samples_of_a_replica": min(each["fewest_samples"] for each in trials),
                "least_busy_replica": round(min(each["least_busy"] for each in trials), 3),
                "busy_in_the_worst_trial": round(min(each["busy"] for each in trials), 3),
                "busy": round(statistics.mean(each["busy"] for each in trials), 3),
                "seconds_with_the_load": round(statistics.mean(each["seconds"] for each in trials)),
            }
        )
    save_figures("replica_balance", {"gpus": GPUS, "trials": TRIALS, "rows": rows})


if __name__ == "__main__":
    main()
