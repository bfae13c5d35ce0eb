"""Samples a second from an instant engine: through the scheduler and store, and the grader too."""

import statistics
import tempfile
import time
from itertools import product
from pathlib import Path
from unittest import mock

from benchmarks.figures import save_figures
from benchmarks.instant_model import (
    InstantModel,
    boxed_answers,
    made_up_reasoning,
    sample_instantly,
)
from benchmarks.simulated_model import grade_instantly
from passk_eval.grading.pool import GradingPool
from passk_eval.options import Options

PROBLEMS = 250
ROUNDS = 3


def rate(model: InstantModel, stop_after: int | None) -> float:
    with tempfile.TemporaryDirectory() as out:
        started = time.perf_counter()
        session = sample_instantly(model, PROBLEMS, Options(out=Path(out), stop_after=stop_after))
        seconds = time.perf_counter() - started
        session.evaluation()
    return sum(session.new_samples.values()) / seconds


def main() -> None:
    rows = []
    for characters, stop_after in product((200, 2000), (None, 16)):
        model = InstantModel("instant", boxed_answers(made_up_reasoning(characters)))
        alone, graded = [], []
        for _ in range(ROUNDS):
            with mock.patch.object(GradingPool, "submit", grade_instantly):
                alone.append(rate(model, stop_after))
            graded.append(rate(model, stop_after))
        rows.append(
            {
                "characters": characters,
                "stop_after": stop_after,
                "scheduler_and_store": round(statistics.median(alone)),
                "with_the_math_grader": round(statistics.median(graded)),
            }
        )
    save_figures("scheduler_speed", {"replicas": 8, "samples_per_second": rows})


if __name__ == "__main__":
    main()
