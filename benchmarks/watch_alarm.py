"""How soon `watch` finds a fall of pass@256, how often it errs, and what a step costs.

    python -m benchmarks.watch_alarm cost    # the real scheduler and store; a simulated GPU
    python -m benchmarks.watch_alarm alarms  # the games alone, which decide the alarm

A fall begins at step 11, and is found "within 1 step" if the alarm sounds there.
"""

import argparse
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.sequential_gate import K, Rates, full_samples
from benchmarks.simulated_model import SimulatedModel, simulated_time
from benchmarks.training_runs import training_run
from passk_eval.analysis.watch import last_row
from passk_eval.api.watch_record import WatchRecord
from passk_eval.criteria import Alarm
from passk_eval.generation.session import Session
from passk_eval.options import Options
from passk_eval.stats.betting import evidence_of_a_fall, looks_at
from passk_eval.stats.power import true_pass_at_k

QUIET_STEPS = 10
CASES = {
    "no fall": [0.0] * 40,
    "a fall of 5 points": [0.0] * QUIET_STEPS + [-0.05] * 30,
    "a fall of 3 points": [0.0] * QUIET_STEPS + [-0.03] * 30,
    "a slide of 0.5 a step": [0.0] * QUIET_STEPS + [-0.005 * i for i in range(1, 31)],
}
_WORLDS = 5
"""Sets of rates, for the games alone."""


class Drawn(NamedTuple):
    """For one step. All that a GPU begins counts."""

    base: int
    checkpoint: int
    minutes: float


def simulated_watch(
    base: Rates, steps: Sequence[tuple[str, Rates]], out: Path, alarm: Alarm, name: str = "base"
) -> Iterator[tuple[WatchRecord, Drawn]]:
    """A name stands for a model's weights."""
    with simulated_time() as machine:

        def opened(name: str, rates: Rates) -> tuple[SimulatedModel, Session]:
            model = SimulatedModel(name, {b: each.tolist() for b, each in rates.items()}, machine)
            session = Session(model, Options(out=out, workers=1), "games")
            session.plan(model.benchmarks())
            return model, session

        base_model, base_session = opened(name, base)
        record = WatchRecord(base_session, steps[0][0], alarm)
        for number, step in enumerate(steps, 1):
            model, session = opened(*step)
            samples, seconds = base_model.samples, machine.seconds
            record.play(number, "", session)
            minutes = (machine.seconds - seconds) / 60
            yield record, Drawn(base_model.samples - samples, model.samples, minutes)


def measure_cost(runs: int, cases: Iterable[str]) -> None:
    alarm = Alarm()
    for case in cases:
        for seed in range(runs):
            base, rates = training_run(CASES[case], seed)
            steps = [(f"{case}, run {seed}, step {i}", each) for i, each in enumerate(rates)]
            paid, ending = [], "no alarm"
            with tempfile.TemporaryDirectory() as out:
                played = simulated_watch(base, steps, Path(out), alarm, f"{case}, base {seed}")
                for record, drawn in played:
                    paid.append((*drawn, record.steps[-1].checkpoint.samples))
                    if last_row(record.steps, alarm).evidence >= 1 / alarm.alpha:
                        ending = f"alarm at step {len(paid)}"
                        break
            of_base, of_checkpoint, minutes, used = np.mean(paid, axis=0)
            print(
                f"{case}, run {seed}: {ending}. A step draws {of_checkpoint:,.0f} samples of the "
                f"checkpoint (1/{full_samples(base) / 2 / of_checkpoint:.0f} of a full run; games "
                f"use {used:,.0f}) and {of_base:,.0f} of the base, in {minutes:.0f} GPU minutes.",
                flush=True,
            )


def alarm_step(solving: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> float:
    """From each problem's pass@k, for the base and then each step. Infinite without an alarm."""
    alarm, steps = Alarm(), len(solving) - 1
    problems = rng.choice(len(weights), (steps, alarm.games), p=weights / weights.sum())
    old = rng.random(problems.shape) < solving[0, problems]
    new = rng.random(problems.shape) < np.take_along_axis(solving[1:], problems, axis=1)
    earlier: list[np.ndarray] = []
    for step, results in enumerate(new.astype(np.int64) - old, 1):
        looks = looks_at(results)
        if evidence_of_a_fall(earlier, looks, 0) >= 1 / alarm.alpha:
            return step
        earlier.append(looks[-1])
    return np.inf


def measure_alarms(runs: int, cases: Iterable[str]) -> None:
    print(f"{'':22} alarms  steps: median, 90%  within 6")
    for case in cases:
        found = []
        for seed in range(_WORLDS):
            base, steps = training_run(CASES[case], seed)
            rates = np.array([np.concatenate(list(each.values())) for each in (base, *steps)])
            weights = np.concatenate([np.full(len(x), 1 / len(x)) for x in base.values()])
            solving, rng = true_pass_at_k(rates, K), np.random.default_rng([seed, 5])
            found += [alarm_step(solving, weights, rng) for _ in range(runs // _WORLDS)]
        delays = np.array(found) - QUIET_STEPS
        line = f"{case:22} {np.isfinite(delays).mean():6.1%}"
        if any(CASES[case]):
            median, most = np.quantile(delays, [0.5, 0.9], method="higher")
            line += f" {median:14.0f}, {most:3.0f} {((delays > 0) & (delays <= 6)).mean():9.1%}"
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["cost", "alarms"])
    parser.add_argument("--runs", type=int)
    parser.add_argument("--only", default="", help="a part of a case's name")
    arguments = parser.parse_args()
    cases = [case for case in CASES if arguments.only in case]
    if arguments.what == "cost":
        measure_cost(arguments.runs or 1, cases if arguments.only else cases[:2])
    else:
        measure_alarms(arguments.runs or 2000, cases)


if __name__ == "__main__":
    main()
