"""`study` of 6 methods by 5 seeds on the paper's 1,547 problems, against `score` of the same runs.

The runs are real stored runs of an instant model. Both commands read their totals, so n hardly
matters. With --folder they are kept, and used again.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.compare_speed import SUITE
from benchmarks.figures import save_figures
from benchmarks.instant_model import Answer, InstantModel
from passk_eval.generation.sampler import finish_all
from passk_eval.generation.session import Session
from passk_eval.options import Options
from passk_eval.problems.benchmark import Benchmark, Problem

METHODS, SEEDS, ROUNDS = 6, 5, 5
_QUESTION = "Work it out step by step, with all the care that a contest asks for. " * 4


def answers(method: int, seed: int) -> Answer:
    """Later methods solve more and write more, and each seed has its own luck."""
    skill = 0.8 + 0.03 * method + 0.01 * (seed * 7 + method * 3) % 0.05

    def answer(problem: int, sample: int) -> str:
        mixed = (sample + 977 * method + 131 * seed) * 0x9E3779B97F4A7C15 >> 40 & 0xFFFFFF
        right = mixed % 1000 < 1000 * skill * ((problem * 37 % 101) / 100) ** 3
        return f"{'So. ' * ((mixed >> 10) % (20 + 8 * method))}$\\boxed{{{1 if right else 2}}}$"

    return answer


def store_runs(folder: Path, n: int) -> None:
    benchmarks = [
        Benchmark(name, tuple(Problem(str(i), f"{_QUESTION}{name} {i}", "1") for i in range(size)))
        for name, size in SUITE.items()
    ]
    for method in range(METHODS):
        for seed in range(SEEDS):
            name = f"m{method}-s{seed}"
            model = InstantModel(name, answers(method, seed))
            session = Session(model, Options(n=n, out=folder))
            session.plan(benchmarks)
            finish_all([session])


def measured(arguments: Sequence[str]) -> tuple[float, float, float]:
    """A whole process: its seconds, its CPU seconds and its peak megabytes."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "passk_eval", *arguments, "--no-config"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments[0]} failed")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", type=int, default=64)
    parser.add_argument("--folder", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.folder or Path(scratch)
        # In another process, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(store_runs, folder, arguments.n).result()
        commands = {
            "score": ["score", *map(str, sorted(folder.glob("m*-s*")))],
            "study": ["study", *(f"m{i}={folder}/m{i}-s*" for i in range(METHODS))],
        }
        rounds = [[measured(each) for each in commands.values()] for _ in range(ROUNDS)]
    found = {
        name: dict(
            zip(
                ("seconds", "cpu_seconds", "peak_mb"),
                (round(statistics.median(values), 2) for values in zip(*runs, strict=True)),
                strict=True,
            )
        )
        for name, runs in zip(commands, zip(*rounds, strict=True), strict=True)
    }
    ratio = found["study"]["cpu_seconds"] / found["score"]["cpu_seconds"]
    size = {"runs": METHODS * SEEDS, "problems": sum(SUITE.values()), "n": arguments.n}
    save_figures("study_speed", size | found | {"cpu_ratio": round(ratio, 2)})


if __name__ == "__main__":
    main()
