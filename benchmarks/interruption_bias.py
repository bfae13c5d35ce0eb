"""How far one interruption moves pass@1, and how much work it costs.

A process samples 30 problems at n=64 through the real scheduler and store, from a simulated engine
with 256 places, whose wrong answers are three times as long as its right ones. It gets a real
signal at a random moment, and a second process finishes the run.

All the samples that the engine begins are right at the true rate, on average. So their luck is
subtracted from the score, which changes no mean and halves the noise.
"""

import argparse
import multiprocessing
import os
import signal
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pyarrow.parquet as pq

from benchmarks.figures import save_figures
from benchmarks.simulated_engine import Gpu, Machine
from benchmarks.simulated_model import Lengths, SimulatedModel, simulated_time
from passk_eval.generation import recorder
from passk_eval.generation.sampler import finish_all
from passk_eval.generation.session import Session
from passk_eval.models.engine import Request, Sample
from passk_eval.options import Options

PROBLEMS, N, RATE = 30, 64, 0.5
TOTAL = PROBLEMS * N
RIGHT = "{0}"
_FORK = multiprocessing.get_context("fork")


class Model(SimulatedModel):
    def __init__(self, machine: Machine, rng: np.random.Generator | None) -> None:
        """With an `rng`, it ignores its seeds."""
        lengths = Lengths(right=300, wrong=900, within_problem=0.4, between_problems=0)
        gpu = Gpu(max_seqs=256)
        super().__init__("model", {"b": [RATE] * PROBLEMS}, machine, gpu=gpu, lengths=lengths)
        self._rng = rng
        self._right: list[bool] = []

    def draw(self, request: Request) -> list[Sample]:
        if self._rng:
            task = replace(request.task, first_seed=int(self._rng.integers(2**62)))
            request = Request(task, request.indexes)
        samples = super().draw(request)
        self._right += [sample.text.endswith(RIGHT) for sample in samples]
        return samples

    def work(self) -> dict[str, float]:
        luck = sum(self._right[: self.samples]) - RATE * self.samples
        return {"begun": self.samples, "luck": luck}


def command(out: Path, seed: list[int], repeats: bool, number: int | None, pipe: Any) -> None:
    """Sends itself the signal `number`, if there is one."""
    rng = np.random.default_rng(seed)
    moment = rng.uniform(0.3, 0.9) * TOTAL
    # A part for every 100 samples stands for the ten seconds between two stores.
    with simulated_time() as machine, mock.patch.object(recorder, "PART_SAMPLES", 100):
        model = Model(machine, None if repeats else rng)
        advance = machine.advance

        def advance_or_stop() -> bool:
            nonlocal number
            if number and model.samples >= moment:
                pipe.send(model.work())
                os.kill(os.getpid(), number)
                number = None
            return advance()

        session = Session(model, Options(out=out, n=N, sampling_seed=seed[0]), "store")
        session.plan(model.benchmarks())
        with mock.patch.object(machine, "advance", advance_or_stop), suppress(KeyboardInterrupt):
            finish_all([session])
            (counts,) = session.evaluation().benchmarks
            found = {"correct": counts.c.sum(), "set_aside": counts.drawing.set_aside}
            pipe.send(model.work() | found | _stored(session.run.folder))


def _stored(run: Path) -> dict[str, float]:
    """What the score would be if every sample that was stored first counted."""
    first: dict[tuple[int, int], bool] = {}
    for part in sorted(run.glob("b/samples/*.parquet")):
        for row in pq.ParquetFile(part).read().to_pylist():
            first.setdefault((row["problem"], row["index"]), row["response"].endswith(RIGHT))
    return {"first_correct": sum(first.values())}


def trial(seed: int, number: int, repeats: bool) -> dict[str, float]:
    reports = []
    with tempfile.TemporaryDirectory() as out:
        for step, signalled in enumerate((number, None)):
            ours, theirs = _FORK.Pipe()
            arguments = Path(out), [seed, number, step], repeats, signalled, theirs
            process = _FORK.Process(target=command, args=arguments)
            process.start()
            theirs.close()
            reports.append(ours.recv())
            process.join()
    first, second = reports
    expected = RATE * TOTAL
    if not repeats:
        expected += first["luck"] + second["luck"]
    return {
        "bias": 100 * (second["correct"] - expected) / TOTAL,
        "bias_if_all_counted": 100 * (second["first_correct"] - expected) / TOTAL,
        "set_aside": second["set_aside"],
        "begun_again": first["begun"] + second["begun"] - TOTAL,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    trials = parser.parse_args().trials
    with tempfile.TemporaryDirectory() as out:
        command(Path(out), [0], True, None, mock.Mock())  # Spares each process its imports.
    rows = []
    for number in (signal.SIGTERM, signal.SIGKILL):
        for repeats in (False, True):
            found = [trial(seed, number, repeats) for seed in range(10 if repeats else trials)]
            row: dict[str, Any] = {"signal": number.name, "seeds_repeat": repeats}
            names = ["set_aside", "begun_again"]
            if not repeats:
                names += ["bias", "bias_if_all_counted"]
                error = np.std([each["bias"] for each in found]) / np.sqrt(trials)
                row["standard_error"] = round(float(error), 3)
            for name in names:
                row[name] = round(float(np.mean([each[name] for each in found])), 3)
            rows.append(row)
    save_figures("interruption_bias", {"samples": TOTAL, "trials": trials, "rows": rows})


if __name__ == "__main__":
    main()
