"""What the sequential gate costs, and how often it errs, on rates like those of the F-GRPO paper.

    python -m benchmarks.sequential_gate cost      # the real scheduler and store; a simulated GPU
    python -m benchmarks.sequential_gate verdicts  # the games alone, which decide the verdict
    python -m benchmarks.sequential_gate time      # against the full protocol on the same GPU

For each benchmark and side, rates are expit(mu + sigma z), fitted to the paper's pass@1 and
pass@256. The two sides' z are correlated, and are drawn anew for each repetition.
"""

import argparse
import csv
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from benchmarks.simulated_model import SimulatedModel, simulated_time
from passk_eval.api.gate import decide
from passk_eval.checks.pairing import align
from passk_eval.criteria import Criteria
from passk_eval.generation.plan import Purpose
from passk_eval.generation.sampler import finish_all
from passk_eval.generation.session import Session
from passk_eval.options import DEFAULT_N, Options
from passk_eval.sources.resolve import Sides
from passk_eval.stats import betting
from passk_eval.stats.estimators import Floats
from passk_eval.stats.games import Match, Rules, Series
from passk_eval.stats.power import shifted, true_pass_at_k

TABLE = Path(__file__).resolve().parents[2] / "shared/data/paper/table1.csv"
K = 256
CORRELATION = 0.96
FIRST = "Qwen2.5-7B, GRPO"

Rates = dict[str, Floats]
"""By benchmark."""


@cache
def published() -> dict[str, list[dict[str, str]]]:
    pairs = defaultdict(list)
    with TABLE.open() as file:
        for row in csv.DictReader(file):
            pairs[f"{row['model']}, {row['method']}"].append(row)
    return pairs


def fitted(z: Floats, pass_1: float, pass_k: float) -> Floats:
    def at(sigma: float) -> Floats:
        mu = brentq(lambda mu: expit(mu + sigma * z).mean() - pass_1, -500, 500, xtol=1e-6)
        return expit(mu + sigma * z)

    return at(brentq(lambda s: true_pass_at_k(at(s), K).mean() - pass_k, 0.01, 100, xtol=1e-4))


def paper_rates(pair: str, seed: int, candidate: str = "focal") -> tuple[Rates, Rates]:
    rng, sides = np.random.default_rng([seed, 1]), ({}, {})  # type: ignore[var-annotated]
    for row in published()[pair]:
        z, other = rng.standard_normal((2, int(row["problems"])))
        zs = z, CORRELATION * z + np.sqrt(1 - CORRELATION**2) * other
        for side, z, name in zip(sides, zs, ("plain", candidate), strict=True):
            scores = (float(row[f"{name}_pass{k}"]) / 100 for k in (1, K))
            side[row["benchmark"]] = fitted(z, *scores)
    return sides


def gain(base: Rates, candidate: Rates) -> float:
    scores = [np.mean([true_pass_at_k(r, K).mean() for r in x.values()]) for x in (base, candidate)]
    return float(scores[1] - scores[0])


def full_samples(rates: Rates) -> int:
    return 2 * DEFAULT_N * sum(map(len, rates.values()))


@dataclass
class Paid:
    passed: bool
    used: int
    drawn: int
    tokens: int
    loads: int
    hours: float


def run_gate(
    sides: tuple[Rates, Rates], names: tuple[str, str], out: Path, criteria: Criteria | None
) -> Paid:
    """Without criteria, the full protocol. All that a GPU begins counts as drawn."""
    options = Options(out=out, workers=1)
    purpose: Purpose = "games" if criteria else "score"
    with simulated_time() as machine:
        models = [
            SimulatedModel(name, {b: each.tolist() for b, each in rates.items()}, machine)
            for name, rates in zip(names, sides, strict=True)
        ]
        sessions = [Session(model, options, purpose) for model in models]
        for session, model in zip(sessions, models, strict=True):
            session.plan(model.benchmarks())
        opened = Sides(names, sessions, options)
        result = decide(opened, align(opened.outlines())[0], criteria) if criteria else None
        if not criteria:
            finish_all(sessions)
    return Paid(
        passed=bool(result and result.passed),
        used=result.cost.samples if result and result.cost else 0,
        drawn=sum(model.samples for model in models),
        tokens=sum(model.tokens for model in models),
        loads=sum(model.loads for model in models),
        hours=machine.seconds / 3600,
    )


def full_tokens(sides: tuple[Rates, Rates]) -> float:
    """From 8 samples of each problem."""
    with simulated_time() as machine, tempfile.TemporaryDirectory() as out:
        tokens = 0
        for name, rates in zip("ab", sides, strict=True):
            model = SimulatedModel(name, {b: each.tolist() for b, each in rates.items()}, machine)
            session = Session(model, Options(out=Path(out), n=8))
            session.plan(model.benchmarks())
            finish_all([session])
            tokens += model.tokens
    return tokens * DEFAULT_N / 8


def measure_cost(repetitions: int, only: str) -> None:
    sequential = Criteria(test="sequential")
    cases = [(pair, pair, sequential) for pair in published() if gain(*paper_rates(pair, 0)) > 0.03]
    cases.append(("unchanged, resolution 2", FIRST, Criteria(test="sequential", resolution=2)))
    print(f"{'':28}   gain     used    drawn  fewer (se)  tokens fewer  loads  hours  passed")
    savings = []
    for name, pair, criteria in (case for case in cases if re.search(only, case[0])):
        runs, seconds = [], []
        for seed in range(repetitions):
            base, candidate = paper_rates(pair, seed)
            sides = base, (base if criteria.resolution else candidate)
            with tempfile.TemporaryDirectory() as out:
                runs.append(run_gate(sides, (f"base {seed}", "first"), Path(out), criteria))
                if name == FIRST and seed < repetitions / 4:
                    seconds.append(run_gate(sides, (f"base {seed}", "next"), Path(out), criteria))
        for label, paid in ((name, runs), ("  a second candidate", seconds)):
            if paid:
                fewer = show_cost(label, sides, paid)
                savings += [fewer] if label == pair else []
    print(f"geometric mean of {len(savings)} pairs: {np.exp(np.log(savings or [1]).mean()):.1f}x")


def show_cost(name: str, sides: tuple[Rates, Rates], runs: list[Paid]) -> float:
    mean = {key: np.mean([vars(run)[key] for run in runs]) for key in vars(runs[0])}
    fewer = full_samples(sides[0]) / mean["drawn"]
    error = fewer * np.std([run.drawn for run in runs]) / mean["drawn"] / np.sqrt(len(runs))
    print(
        f"{name:28} {100 * gain(*sides):6.1f} {mean['used']:8,.0f} {mean['drawn']:8,.0f} "
        f"{fewer:5.1f}x ({error:3.1f}) {full_tokens(sides) / mean['tokens']:12.1f}x "
        f"{mean['loads']:6.1f} {mean['hours']:6.1f} {mean['passed']:7.0%}",
        flush=True,
    )
    return float(fewer)


def measure_time(repetitions: int) -> None:
    with tempfile.TemporaryDirectory() as out:
        sides = paper_rates(FIRST, 0)
        full = run_gate(sides, ("base", "candidate"), Path(out), None)
        print(f"full protocol: {full.hours:.1f} h, {full.loads} loads, {full.tokens:,} tokens")
        runs = [
            run_gate(sides, (f"base {i}", f"candidate {i}"), Path(out), Criteria(test="sequential"))
            for i in range(repetitions)
        ]
        hours, loads = np.mean([(run.hours, run.loads) for run in runs], axis=0)
        print(f"sequential: {hours:.1f} h, {loads:.1f} loads; {full.hours / hours:.1f}x faster")
        stored = [
            run_gate(sides, ("base", f"other {i}"), Path(out), Criteria(test="sequential"))
            for i in range(repetitions)
        ]
        show_cost("against a full base", sides, stored)


def play_games(sides: tuple[Rates, Rates], seed: int, too_small: float | None = None) -> Match:
    weights = np.concatenate([np.full(len(each), 1 / len(each)) for each in sides[0].values()])
    rates = [np.concatenate(list(side.values())) for side in sides]
    rules = Rules(k=K, threshold=0, alpha=0.05, weights=weights, seed=seed, too_small=too_small)
    full = full_samples(sides[0])
    match, rng = Match([Series(rules)], full // 2), np.random.default_rng([seed, 2])
    tapes: dict[tuple[int, int], bytearray] = defaultdict(bytearray)
    while not match.play_on(lambda side, problem, _: tapes[side, problem]):
        for side, wishes in enumerate(match.next_round(full / 512)):
            for problem, ((games, k, start),) in wishes.items():
                lacking = max(0, start + games * k - len(tapes[side, problem]))
                tapes[side, problem] += (rng.random(lacking) < rates[side][problem]).tobytes()
    return match


def ties(seed: int) -> Iterator[tuple[str, tuple[Rates, Rates]]]:
    """Different checkpoints with exactly the same pass@256."""
    rng = np.random.default_rng([seed, 3])
    yield "tie, the paper's rates", paper_rates(FIRST, seed % 50, candidate="plain")
    base = {"large": 10 ** rng.uniform(-5, -2.5, 300), "small": 10 ** rng.uniform(-4, 0, 3)}
    other = {name: 10 ** rng.uniform(-5, -1.5, len(each)) for name, each in base.items()}

    def moved(shift: float) -> Rates:
        return {name: shifted(each, shift) for name, each in other.items()}

    yield "tie, rare and 3 problems", (base, moved(brentq(lambda s: gain(base, moved(s)), -30, 30)))
    yield "tie, 28 rare against 2 sure", _rare_against_sure()


def _rare_against_sure() -> tuple[Rates, Rates]:
    rare = 1 - (1 - 2 / 28) ** (1 / K)
    return {"b": np.r_[np.ones(2), np.zeros(28)]}, {"b": np.r_[np.zeros(2), np.full(28, rare)]}


def measure_verdicts(repetitions: int) -> None:
    found = defaultdict(list)
    rates = cache(paper_rates)
    for seed in range(repetitions):
        cases: list[tuple[str, tuple[Rates, Rates], float | None]]
        cases = [(pair, rates(pair, seed % 50), None) for pair in published()]
        cases += [(name, sides, None) for name, sides in ties(seed)]
        cases.append(("unchanged, resolution 2", (rates(FIRST, seed % 50)[0],) * 2, 0.02))
        for name, sides, too_small in cases:
            match = play_games(sides, seed, too_small)
            low, high = betting.interval(match.series[0].tally(match.standing.games[0]), 0.05)
            passed, truth = match.standing.ending == "passed", gain(*sides)
            saving = match.samples / full_samples(sides[0])
            found[name].append((truth, passed, bool(low <= truth <= high), saving, match.samples))
    print(f"{'':28}  gain  passed  covered      used  fewer")
    for name, rows in found.items():
        truth, passed, covered, saving, used = np.mean(rows, axis=0)
        print(
            f"{name:28} {100 * truth:5.1f} {passed:7.1%} {covered:8.1%} {used:9,.0f} "
            f"{1 / saving:5.1f}x"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["cost", "verdicts", "time"])
    parser.add_argument("--repetitions", type=int)
    parser.add_argument("--only", default="", help="a pattern for the cases of `cost`")
    arguments = parser.parse_args()
    if arguments.what == "cost":
        measure_cost(arguments.repetitions or 20, arguments.only)
    elif arguments.what == "time":
        measure_time(arguments.repetitions or 10)
    else:
        measure_verdicts(arguments.repetitions or 1000)


if __name__ == "__main__":
    main()
