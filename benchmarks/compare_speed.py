"""A whole `compare` process at the paper's size, against a NumPy loop of hypergeometric draws."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.deepscaler import DEFAULT_DATA, real_counts
from benchmarks.processes import median_seconds
from passk_eval.api.compare import compare
from passk_eval.stats.estimators import pass_at_k
from passk_eval.stats.power import plausible_rates

SUITE = {"math500": 500, "aime24": 30, "aime25": 30, "amc23": 40, "minerva": 272, "olympiad": 675}
N, M, KS, ITERATIONS = 1024, 256, (1, 256), 50_000


def numpy_loop(base: np.ndarray, candidate: np.ndarray) -> dict[int, np.ndarray]:
    """The interval of the average. Each draw serves both k, and is scored from a table."""
    rng = np.random.default_rng(0)
    tables = {k: pass_at_k(M, np.arange(M + 1), k) for k in KS}
    totals = {k: np.zeros(ITERATIONS) for k in KS}
    weights = np.concatenate([np.full(size, 1 / size / len(SUITE)) for size in SUITE.values()])
    for sign, counts in ((-1, base), (1, candidate)):
        for c, weight in zip(counts, weights, strict=True):
            drawn = rng.hypergeometric(c, N - c, M, ITERATIONS)
            for k in KS:
                totals[k] += (sign * weight * tables[k])[drawn]
    return {k: np.percentile(totals[k], [2.5, 97.5]) for k in KS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA)
    data = parser.parse_args().data
    rng = np.random.default_rng(0)
    names = [name for name, size in SUITE.items() for _ in range(size)]
    counts = {
        model: rng.binomial(N, plausible_rates(real_counts(data, model, len(names)), 1, rng)[0])
        for model in ("base", "rl")
    }
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{model}.jsonl") for model in counts]
        for file, each in zip(files, counts.values(), strict=True):
            rows = (
                {"benchmark": name, "id": id, "n": N, "c": c}
                for id, (name, c) in enumerate(zip(names, each.tolist(), strict=True))
            )
            file.write_text("".join(json.dumps(row) + "\n" for row in rows))
        command: list[str | Path] = [sys.executable, "-m", "passk_eval", "compare", *files]
        ours = median_seconds({"compare": command}, rounds=5)["compare"]
        overall = compare(files[0], files[1]).overall
    started = time.perf_counter()
    intervals = numpy_loop(*counts.values())
    loop = time.perf_counter() - started
    result = {
        "problems": len(names),
        "compare_process_seconds": round(ours, 3),
        "numpy_loop_seconds": round(loop, 2),
        "speedup": round(loop / ours, 1),
        "intervals": {
            row.k: {
                "compare": np.round([row.low, row.high], 5).tolist(),
                "numpy_loop": intervals[row.k].round(5).tolist(),
            }
            for row in overall
        },
    }
    Path("results/compare_speed.json").write_text(json.dumps(result, indent=2) + "\n")
    print(json.dumps(result))


if __name__ == "__main__":
    main()
