"""The power of the real tests at the gains that `plan` says they detect with 80% power."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.calibration import worlds
from benchmarks.calibration.trials import finds_gain, rates_of
from benchmarks.deepscaler import DEFAULT_DATA, real_counts
from passk_eval.analysis.power import plan_from
from passk_eval.criteria import Method
from passk_eval.evaluation import BenchmarkCounts, Evaluation, StopRule

REPETITIONS = 400
PLANS = [
    (30, {1: [16, 1024], 256: [256, 512, 1024]}, None),
    (500, {1: [64], 256: [1024]}, None),
    (30, {1: [1024], 256: [1024]}, StopRule(16, 1024)),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA)
    data = parser.parse_args().data
    cells: list[dict[str, Any]] = []
    for problems, sizes, rule in PLANS:
        counts = real_counts(data, "base", problems)
        ids = tuple(map(str, range(problems)))
        benchmark = BenchmarkCounts(name="pilot", ids=ids, n=counts.n, c=counts.c)
        pilot = Evaluation(label="pilot", benchmarks=(benchmark,))
        for row in plan_from(pilot, sizes, Method(), rule=rule).rows:
            cell: dict[str, Any] = {"problems": problems, "n": row.n, "k": row.k, "test": row.test}
            cell |= {"stop_after": rule and rule.after, "gain": row.detectable, "power": None}
            if row.detectable is not None:
                world = worlds.gaining(counts, row.n, row.k, row.detectable, (rule, rule))
                trials = {"power": finds_gain(row.test, row.k)}
                cell |= rates_of(trials, world, REPETITIONS, seed=len(cells))
            print(json.dumps(cell), flush=True)
            cells.append(cell)
    powers = np.array([cell["power"] for cell in cells if cell["power"] is not None])
    result = {
        "repetitions": REPETITIONS,
        "lowest_power": powers.min(),
        "highest_power": powers.max(),
        "cells": cells,
    }
    Path("results/plan_accuracy.json").write_text(json.dumps(result, indent=1) + "\n")


if __name__ == "__main__":
    main()
