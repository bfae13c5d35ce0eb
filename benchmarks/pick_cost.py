"""What `pick` costs and loses on simulated training runs of 20 checkpoints, at k=256.

python -m benchmarks.pick_cost whole  # the real scheduler and store; one simulated GPU
python -m benchmarks.pick_cost games  # the games alone, which decide the choice and the verdict
"""

import argparse
import re
import tempfile
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.sequential_gate import Rates, gain, play_games
from benchmarks.simulated_model import SimulatedModel, simulated_time
from benchmarks.training_runs import training_run
from passk_eval.analysis.pick import Halving
from passk_eval.api.pick import Choice
from passk_eval.criteria import PickCriteria
from passk_eval.generation.plan import Purpose
from passk_eval.generation.sampler import finish_all
from passk_eval.generation.session import Session
from passk_eval.options import DEFAULT_N, Options
from passk_eval.sources.resolve import Sides

STEPS = np.arange(1, 21)
GAINS = {
    "hump": 0.05 - 0.1 * ((STEPS - 8) / 12) ** 2,
    "rise": 0.05 * STEPS / 20,
    "one step": 0.05 * (STEPS == 12),
    "tie": 0.0 * STEPS,
}
GUARDED = "hump, guarded"
"""Of the hump's steps, the best pass@1 with `--no-worse 256:1`. The last three have collapsed."""
_DIFFERENT_RUNS = 20

Figures = dict[str, float]


@cache
def models_of(case: str, seed: int) -> list[Rates]:
    base, steps = training_run(GAINS[case].tolist(), seed)
    return [base, *steps]


def session_of(model: SimulatedModel, options: Options, purpose: Purpose) -> Session:
    session = Session(model, options, purpose)
    session.plan(model.benchmarks())
    return session


def listed(rates: Rates) -> dict[str, list[float]]:
    return {name: each.tolist() for name, each in rates.items()}


def whole_pick(case: str, seed: int) -> Figures:
    """All that the GPU begins counts as drawn. It refuses to load a model beside another."""
    every = models_of(case, seed)
    labels = [f"{case} {seed}, step {step}" for step in range(len(every))]
    with simulated_time() as machine, tempfile.TemporaryDirectory() as out:
        options = Options(out=Path(out), workers=1)
        pairs = zip(labels, every, strict=True)
        models = [SimulatedModel(label, listed(rates), machine) for label, rates in pairs]
        sessions = [session_of(model, options, "games") for model in models]
        result = Choice(Sides(labels, sessions, options), PickCriteria(seed=seed)).pick()
    return {
        "points lost": 100 * (GAINS[case].max() - GAINS[case][labels.index(result.picked) - 1]),
        "passed": result.passed,
        "samples": sum(model.samples for model in models),
        "loads": sum(model.loads for model in models),
        "hours": machine.seconds / 3600,
    }


def full_hours(every: list[Rates]) -> float:
    """Of the full protocol on each model, from the middle one's time at two small n."""
    seconds = []
    for n in (8, 24):
        with simulated_time() as machine, tempfile.TemporaryDirectory() as out:
            model = SimulatedModel("middle", listed(every[len(every) // 2]), machine)
            finish_all([session_of(model, Options(out=Path(out), n=n, workers=1), "score")])
        seconds.append(machine.seconds)
    return len(every) * (seconds[0] + (seconds[1] - seconds[0]) * (DEFAULT_N - 8) / 16) / 3600


def games_alone(case: str, seed: int) -> Figures:
    shape = case.partition(",")[0]
    every = models_of(shape, seed % _DIFFERENT_RUNS)
    rates = [np.concatenate(list(each.values())) for each in every]
    names = [name for name, each in every[0].items() for _ in each]
    criteria = PickCriteria(seed=seed)
    if case == GUARDED:
        criteria = PickCriteria(seed=seed, k=1, no_worse={256: 1})
    rng = np.random.default_rng([seed, 5])
    tapes: dict[tuple[int, int], bytearray] = defaultdict(bytearray)

    class Sampler:
        def tape(self, side: int, problem: int, trait: str) -> bytearray:
            return tapes[side, problem]

    sampler: Any = Sampler()
    fingerprints = [str(each) for each in rng.permutation(len(every))]
    halving = Halving(sampler, fingerprints, names, criteria, DEFAULT_N, None)
    for requests in halving.steps():
        for side in range(len(every)):
            for problem, asked in requests(side).items():
                tape = tapes[side, problem]
                lacking = max(start + games * k for games, k, start in asked) - len(tape)
                tape += (rng.random(max(0, lacking)) < rates[side][problem]).tobytes()
    sides = every[0], every[halving.order[0]]
    if case == GUARDED:
        return {"misses the guard": gain(*sides) < -0.01, "step": halving.order[0]}
    match = play_games(sides, seed, too_small=0.02)
    return {
        "points lost": 100 * (GAINS[case].max() - gain(*sides)),
        "passed": match.standing.ending == "passed",
        "samples": halving.samples + match.samples,
    }


def show(case: str, picks: list[Figures], in_hours: bool) -> None:
    parts, means = [], {}
    for name in picks[0]:
        values = [each[name] for each in picks]
        means[name] = np.mean(values)
        parts.append(f"{name} {means[name]:,.3f} ± {np.std(values) / np.sqrt(len(values)):,.3f}")
    if "samples" in means:
        every = models_of(case, 0)
        full = len(every) * DEFAULT_N * sum(map(len, every[0].values()))
        parts.append(f"{full / means['samples']:.1f}x fewer samples")
        if in_hours:
            hours = full_hours(every)
            parts.append(f"{hours / means['hours']:.1f}x less time than {hours:.0f} h")
    print(f"{case}, {len(picks)} picks: {'; '.join(parts)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["whole", "games"])
    parser.add_argument("--repetitions", type=int)
    parser.add_argument("--only", default="", help="a pattern for the cases")
    arguments = parser.parse_args()
    whole = arguments.what == "whole"
    cases = ["hump", "rise", "tie"] if whole else [*GAINS, GUARDED]
    one_pick = whole_pick if whole else games_alone
    for case in cases:
        if re.search(arguments.only, case):
            seeds = range(arguments.repetitions or (4 if whole else 400))
            show(case, [one_pick(case, seed) for seed in seeds], whole)


if __name__ == "__main__":
    main()
