"""Responses per CPU-second: the math grader and `is_correct` against plain math-verify.

Each figure comes from a fresh process, so no cache is warm. Ours pays for starting its grading
processes and importing sympy in them; math-verify's import is left off its clock.
"""

import argparse
import json
import logging
import multiprocessing
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.grader_data import grade_all, real_responses
from passk_eval.grading.catalog import delimited
from passk_eval.grading.grade import Attempt
from passk_eval.options import Options
from passk_eval.tables.cells import as_text
from passk_eval.tables.rows import read_rows

_SYMBOLIC_PAIRS = 600


def cpu_seconds() -> float:
    uses = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(use.ru_utime + use.ru_stime for use in uses)


def time_ours(attempts: list[Attempt]) -> float:
    started = cpu_seconds()
    grade_all(attempts, "math")
    return cpu_seconds() - started


def time_plain(attempts: list[Attempt]) -> float:
    from math_verify import parse, verify

    logging.disable(logging.WARNING)
    started = cpu_seconds()
    for attempt in attempts:
        verify(parse(delimited(attempt.gold)), parse(attempt.response))
    return cpu_seconds() - started


def time_calls(attempts: list[Attempt]) -> float:
    """One call for each response, as a reward function makes them."""
    from passk_eval import is_correct
    from passk_eval.api.rewards import SHARED_POOL

    started = cpu_seconds()
    for attempt in attempts:
        is_correct(attempt.response, attempt.gold, problem=attempt.problem)
    SHARED_POOL.close()  # A process's time is counted once it has ended.
    return cpu_seconds() - started


def in_fresh_process(timer: Callable[[list[Attempt]], float], attempts: list[Attempt]) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(timer, attempts).result()


def compare(attempts: list[Attempt]) -> dict[str, Any]:
    timers = time_ours, time_calls, time_plain
    ours, calls, plain = (in_fresh_process(timer, attempts) for timer in timers)
    return {
        "responses": len(attempts),
        "distinct_responses": len({(each.gold, each.response) for each in attempts}),
        "ours_per_cpu_second": round(len(attempts) / ours),
        "plain_per_cpu_second": round(len(attempts) / plain),
        "speedup": round(plain / ours, 1),
        "is_correct_per_cpu_second": round(len(attempts) / calls),
        "is_correct_speedup": round(plain / calls, 1),
    }


def symbolic_attempts() -> list[Attempt]:
    return [
        Attempt(rf"\boxed{{x^2+{2 * n}x+{n * n}}}", f"(x+{n})^2", "stop")
        for n in range(1, _SYMBOLIC_PAIRS + 1)
    ]


def scaling(workers: int) -> dict[str, Any]:
    """Wall time on distinct pairs that all need sympy, which is the costly work."""
    attempts = symbolic_attempts()
    seconds = {}
    for count in 1, workers:
        started = time.perf_counter()
        grade_all(attempts, "math", count)
        seconds[count] = time.perf_counter() - started
    return {
        "pairs": len(attempts),
        "workers": workers,
        "pairs_per_second_on_one": round(len(attempts) / seconds[1]),
        "speedup": round(seconds[1] / seconds[workers], 2),
    }


def read_run(source: Path) -> list[Attempt]:
    """A run folder, or a file with the columns response, gold and finish_reason."""
    if source.is_file():
        rows = [row.values for row in read_rows(source)]
        return [Attempt(r["response"], as_text(r["gold"]), r.get("finish_reason")) for r in rows]
    from passk_eval.sources.resolve import resolve

    [run] = resolve([source], Options()).complete()
    assert run.samples is not None
    attempts = []
    for benchmark in run.benchmarks:
        golds = dict(zip(benchmark.ids, benchmark.golds or (), strict=True))
        attempts += [
            Attempt(sample.response or "", golds[sample.id], sample.finish_reason)
            for sample in run.samples(benchmark.name, None, True)
        ]
    return attempts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--run", type=Path, help="a run at n=1024: its folder, or a file of it")
    parser.add_argument("--workers", type=int, default=multiprocessing.cpu_count())
    parser.add_argument("--only", choices=["real_responses", "symbolic", "run", "scaling"])
    arguments = parser.parse_args()
    measures: dict[str, Callable[[], dict[str, Any]]] = {
        "real_responses": lambda: compare([r.attempt for r in real_responses(arguments.data)]),
        "symbolic": lambda: compare(symbolic_attempts()),
        "scaling": lambda: scaling(arguments.workers),
    }
    if arguments.run:
        measures["run"] = lambda: compare(read_run(arguments.run))
    path = Path("results/grader_speed.json")
    figures = json.loads(path.read_text()) if path.exists() else {}
    for name, measure in measures.items():
        if arguments.only in (None, name):
            figures[name] = measure()
            print(name, json.dumps(figures[name], indent=2))
    path.write_text(json.dumps(figures, indent=2) + "\n")


if __name__ == "__main__":
    main()
