"""Models with known success rates on simulated GPUs, behind the real session and store.

with simulated_time() as machine:
    model = SimulatedModel("base", {"aime24": rates}, machine)
    session = Session(model, Options(out=folder))
    session.plan(model.benchmarks())
    finish_all([session])
print(machine.seconds, model.loads, model.samples, model.tokens)
"""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from numpy.typing import NDArray

from benchmarks.simulated_engine import Gpu, Machine, SimulatedReplica
from passk_eval.generation import turn
from passk_eval.grading.grade import Attempt, Grade, Outcome
from passk_eval.grading.pool import GradingPool
from passk_eval.models.engine import RenderedPrompt, Replica, Request, Sample
from passk_eval.problems.benchmark import Benchmark, Messages, Problem

_GOLD = "0"


@dataclass(frozen=True, kw_only=True)
class Lengths:
    """Log-normal, and cut at the budget."""

    right: float = 600
    """The median tokens of a right answer to a median problem."""
    wrong: float = 1000
    within_problem: float = 0.6
    """The standard deviation of the logarithm."""
    between_problems: float = 0.4


THINKING = Lengths(right=6000, wrong=12_000)
"""A reasoning model's, for a budget of 32,768."""


class SimulatedModel:
    context: int | None = None
    own_engine = True
    reasons = False

    def __init__(
        self,
        label: str,
        rates: Mapping[str, Sequence[float]],
        machine: Machine,
        *,
        gpus: int = 1,
        gpu: Gpu | None = None,
        lengths: Lengths | None = None,
    ) -> None:
        """`rates` has each problem's chance of a right answer, by benchmark."""
        self.label = label
        self.identity: Any = {"simulated": label}
        self._made: list[SimulatedReplica] = []
        self._rates, self._machine, self._gpus = rates, machine, gpus
        self._gpu, self._lengths = gpu or Gpu(), lengths or Lengths()
        names = [f"{name}, problem {i}" for name, each in rates.items() for i in range(len(each))]
        # By name alone, so a problem is long for every model.
        sizes = _normal(np.array([zlib.crc32(name.encode()) for name in names], np.uint64))
        chances = [rate for each in rates.values() for rate in each]
        self._problems = dict(zip(names, zip(chances, sizes, strict=True), strict=True))

    @property
    def engines(self) -> list[SimulatedReplica]:
        """The replicas of all loads so far."""
        return [replica for replica in self._made if replica.ready_at < np.inf]

    @property
    def loads(self) -> int:
        return len(self.engines) // self._gpus

    @property
    def samples(self) -> int:
        """All that a GPU began, finished or not."""
        return sum(engine.started for engine in self.engines)

    @property
    def tokens(self) -> int:
        return sum(engine.tokens for engine in self.engines)

    def benchmarks(self) -> list[Benchmark]:
        return [
            Benchmark(name, tuple(Problem(str(i), f"{name} {i}", _GOLD) for i in range(len(each))))
            for name, each in self._rates.items()
        ]

    def uses_chat(self, wanted: bool | None) -> bool:
        return False

    def render(self, prompt: str | Messages) -> RenderedPrompt:
        return RenderedPrompt(str(prompt), list(str(prompt).encode()))

    def replicas(self, longest: int, folder: Path) -> list[Replica]:
        if any(replica not in self._made for replica in self._machine.loaded):
            raise RuntimeError(f"{self.label} does not fit: another model holds the GPUs")
        new = [
            SimulatedReplica(self._machine, self._gpu, self.draw, late)
            for late in np.linspace(0, 1, self._gpus).tolist()
        ]
        self._made += new
        return list(new)

    def check_unchanged(self) -> None:
        """It has no files."""

    def draw(self, request: Request) -> list[Sample]:
        """Each sample is a function of its problem and its seed."""
        task, lengths = request.task, self._lengths
        rate, size = self._problems[task.name]
        seeds = np.array(request.indexes, np.uint64) + np.uint64(task.first_seed)
        right = _uniform(seeds, 3) < rate
        spread = lengths.between_problems * size + lengths.within_problem * _normal(seeds)
        wanted = np.ceil(np.where(right, lengths.right, lengths.wrong) * np.exp(spread))
        tokens = np.minimum(wanted, task.max_tokens).astype(int).tolist()
        return [
            Sample(
                task.number,
                index,
                f"Try {seed}: \\boxed{{{_GOLD if correct else 1 + seed % 997}}}",
                "length" if count == task.max_tokens and not correct else "stop",
                count,
            )
            for index, seed, correct, count in zip(
                request.indexes, seeds.tolist(), right.tolist(), tokens, strict=True
            )
        ]


@contextmanager
def simulated_time() -> Iterator[Machine]:
    """Within it, sessions run on the machine's clock, and grading takes no time."""
    machine = Machine()
    with (
        mock.patch.object(turn, "Scheduler", machine.scheduler),
        mock.patch.object(GradingPool, "submit", grade_instantly),
    ):
        yield machine


def grade_instantly(
    pool: GradingPool, grader: object, attempts: Sequence[Attempt]
) -> Future[list[Grade]]:
    """The math grader's verdicts, for responses whose last box holds a plain number."""
    grades = []
    for attempt in attempts:
        answer = attempt.response[attempt.response.rfind("{") + 1 : attempt.response.rfind("}")]
        outcome = Outcome.CORRECT if answer == attempt.gold else Outcome.WRONG
        grades.append(Grade(outcome, answer, truncated=attempt.finish_reason == "length"))
    future: Future[list[Grade]] = Future()
    future.set_result(grades)
    return future


def _uniform(seeds: NDArray[np.uint64], stream: int) -> NDArray[np.float64]:
    """SplitMix64, since making a generator for each seed would take longer than all the rest."""
    bits = seeds * np.uint64(0x9E3779B97F4A7C15) + np.uint64(stream * 0xD1B54A32D192ED03 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return ((bits >> np.uint64(12)) + 0.5) / 2.0**52


def _normal(seeds: NDArray[np.uint64]) -> NDArray[np.float64]:
    return np.sqrt(-2 * np.log(_uniform(seeds, 1))) * np.cos(2 * np.pi * _uniform(seeds, 2))
