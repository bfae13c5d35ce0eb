"""DeepScaleR's success rates through the real scheduler: what --stop-after 16 saves at n=1024."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.deepscaler import DEFAULT_DATA, real_counts
from benchmarks.figures import save_figures
from benchmarks.simulated_engine import Gpu, Machine, SimulatedReplica, draw_from, replay
from passk_eval.evaluation import StopRule
from passk_eval.stats.counts import stopping_point
from passk_eval.stats.power import plausible_rates, simulate_run

N = 1024
RULE = StopRule(after=16, planned_n=N)
GRADING_SECONDS = 0.5
REPETITIONS = 20_000


def replay_once(rates: np.ndarray, engines: int, rng: np.random.Generator) -> dict[str, Any]:
    correct = rng.random((len(rates), N)) < rates[:, None]
    # Wrong answers take twice as long as right ones, so they are graded later.
    lengths = np.ceil(rng.lognormal(np.log(np.where(correct, 500, 1000)), 0.5)).astype(np.int64)

    def run(rule: StopRule | None) -> tuple[np.ndarray, list[SimulatedReplica], float]:
        machine, gpu = Machine(), Gpu(load_seconds=0, load_spread=0)
        replicas = [SimulatedReplica(machine, gpu, draw_from(lengths)) for _ in range(engines)]
        return replay(machine, replicas, correct, rule, GRADING_SECONDS), replicas, machine.seconds

    arrivals, replicas, seconds = run(RULE)
    used = [stopping_point(verdicts, RULE) or 0 for verdicts in correct]
    if not all((row[:n] == 1).all() for row, n in zip(arrivals, used, strict=True)):
        raise RuntimeError("the scheduler left out a sample that the rule needs")
    # Counted when started, so samples that were dropped unfinished are in it too.
    generated = sum(replica.started for replica in replicas)
    return {
        "problems": len(rates),
        "engines": engines,
        "times_fewer_samples": round(correct.size / generated, 2),
        "times_fewer_tokens": round(int(lengths.sum()) / sum(r.tokens for r in replicas), 2),
        "times_less_time": round(run(None)[2] / seconds, 2),
        "overshoot": round(generated / sum(used) - 1, 4),
    }


def standard_errors(rates: np.ndarray, rng: np.random.Generator) -> dict[str, Any]:
    """The counts depend on the rule alone, as each replay checks, so they are drawn directly."""
    figures: dict[str, Any] = {}
    stacked = np.broadcast_to(rates, (500, len(rates)))
    for name, rule in (("full", None), ("stopped", RULE)):
        runs = (simulate_run(stacked, N, rule, rng) for _ in range(REPETITIONS // len(stacked)))
        scores = np.hstack([[run.pass_at(k).mean(axis=1) for k in (1, 256)] for run in runs])
        figures[name] = dict(
            zip(("k=1", "k=256"), (100 * scores.std(axis=1)).round(4), strict=True)
        )
    figures["ratio_at_256"] = round(figures["stopped"]["k=256"] / figures["full"]["k=256"], 3)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA)
    data = parser.parse_args().data
    rng = np.random.default_rng(0)
    figures = {}
    for model in ("base", "rl"):
        every, aime = (plausible_rates(real_counts(data, model, p), 1, rng)[0] for p in (1060, 30))
        designs = [(every, 1), (every, 8), (aime, 1), (aime, 8)]
        figures[model] = {
            "replays": [replay_once(rates, engines, rng) for rates, engines in designs],
            "standard_error_points": standard_errors(every, rng),
        }
    save_figures("stop_after_replay", figures)


if __name__ == "__main__":
    main()
