"""The cells of the study."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.calibration import worlds
from benchmarks.calibration.trials import (
    Trial,
    finds_difference,
    finds_gain,
    passes_default_gate,
    passes_gate,
    picked_test,
)
from benchmarks.deepscaler import real_counts
from passk_eval.evaluation import StopRule
from passk_eval.stats.counts import Counts
from passk_eval.tables.rows import read_rows

SIZES = (16, 128, 300, 1024)
PROBLEMS = (30, 500)
RULE = StopRule(after=16, planned_n=1024)
LARGE_REAL_RUN = Path("results/calibration_counts.jsonl")


@dataclass(frozen=True)
class Cell:
    facts: Mapping[str, Any]
    world: worlds.World
    trials: Mapping[str, Trial]


def false_alarms(data: Path) -> Iterator[Cell]:
    for problems, n in product(PROBLEMS, SIZES):
        base, real = _rates(data, problems), _real_samples(data, problems, n)
        for k in (1, min(n, 256)):
            for case, world in {
                "equal": worlds.fixed(base, base, n),
                "tied": worlds.fixed(base, _tied(data, problems, k), n),
                "swapped": worlds.fixed(base, worlds.swapped(base), n),
                "split": worlds.split(real, n),
            }.items():
                picked = picked_test(n, k)
                tests = {picked, "calibrated", "across-problems"}
                if (case, n, k) == ("equal", 300, 256):
                    tests.add("subsample")  # Refused by the product; here to show why.
                facts = {"case": case, "problems": problems, "n": n, "k": k, "picked": picked}
                yield Cell(
                    facts, world, {test: finds_difference(test, k) for test in sorted(tests)}
                )


def stopping(data: Path) -> Iterator[Cell]:
    for problems, k in product(PROBLEMS, (1, 256)):
        base = _rates(data, problems)
        for case, candidate, rules in (
            ("equal", base, (RULE, RULE)),
            ("tied", _tied(data, problems, k), (RULE, RULE)),
            ("equal, one side stopped", base, (None, RULE)),
        ):
            yield Cell(
                {"case": case, "problems": problems, "n": RULE.planned_n, "k": k},
                worlds.fixed(base, candidate, RULE.planned_n, rules),
                {"calibrated": finds_difference("calibrated", k)},
            )


def power(data: Path) -> Iterator[Cell]:
    counts, base = real_counts(data, "base", 30), _rates(data, 30)
    for k, gain in ((256, 0.06), (1, 0.007)):
        candidate = worlds.moved_to(base, base, k, gain)
        # A gate at --min-gain 0 passes exactly when the calibrated test finds a gain.
        gate = {"calibrated": passes_gate(k, 0)}
        both = gate | {"subsample": finds_gain("subsample", k)}
        for case, world, trials in (
            ("one draw of rates", worlds.fixed(base, candidate, 1024), both),
            ("fresh rates each time", worlds.gaining(counts, 1024, k, gain), both),
            ("one draw, stopped at 16", worlds.fixed(base, candidate, 1024, (RULE, RULE)), gate),
        ):
            yield Cell(
                {"case": case, "problems": 30, "n": 1024, "k": k, "gain": gain}, world, trials
            )


def thresholds(data: Path) -> Iterator[Cell]:
    """Candidates whose true gain is exactly --min-gain."""
    designs = [(16, None), (300, None), (1024, None), (1024, RULE)]
    for problems, (n, rule), points in product(PROBLEMS, designs, (-2, 0, 2)):
        base = _rates(data, problems)
        for k in (1, min(n, 256)):
            candidate = worlds.moved_to(base, base, k, points / 100)
            stop_after = rule.after if rule else None
            yield Cell(
                {
                    "problems": problems,
                    "n": n,
                    "stop_after": stop_after,
                    "k": k,
                    "min_gain": points,
                },
                worlds.fixed(base, candidate, n, (rule, rule)),
                {"passed": passes_gate(k, points)},
            )


def agreement(data: Path) -> Iterator[Cell]:
    """Rarely solved problems, at a true change in pass@256 of exactly --min-gain."""
    cases = {
        "The worst tie": (0, [0.02] * 50 + [0], [0] * 50 + [1]),
        "30 from 0.01 to 0.00": (-1, [0.01] * 30, [0] * 30),
    }
    for (case, (points, *levels)), n in product(cases.items(), (512, 640, 1024)):
        base, candidate = (1 - (1 - np.array(each)) ** (1 / 256) for each in levels)
        yield Cell(
            {"case": case, "n": n, "min_gain": points},
            worlds.fixed(base, candidate, n),
            {
                "alone": passes_default_gate(points, alone=True),
                "passed": passes_default_gate(points, alone=False),
            },
        )


def _rates(data: Path, problems: int) -> np.ndarray:
    return worlds.rates_behind(real_counts(data, "base", problems))


def _tied(data: Path, problems: int, k: int) -> np.ndarray:
    """The RL model's rates, moved until its pass@k is the base's."""
    trained = worlds.rates_behind(real_counts(data, "rl", problems), seed=1)
    return worlds.moved_to(trained, _rates(data, problems), k, 0)


def _real_samples(data: Path, problems: int, n: int) -> Counts:
    """The public counts have 128 samples; larger splits repeat the problems of a run of ours."""
    if 2 * n <= 128:
        return real_counts(data, "base", problems)
    rows = [row.values for row in read_rows(LARGE_REAL_RUN)]
    total, c = (np.resize([int(row[column]) for row in rows], problems) for column in "nc")
    return Counts(total, c)
