"""GPUs without a model, on a clock of their own, behind the real scheduler.

A replica works as vLLM does. It runs the oldest requests that fit its key-value cache, sets the
newest aside when the cache is full, and computes their tokens again when their turn comes back.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passk_eval.evaluation import StopRule
from passk_eval.generation.demand import MISSING, Need, StoppingNeed
from passk_eval.generation.scheduler import Arrival, Scheduler
from passk_eval.models.engine import Event, Finished, Ready, Request, Sample, Task

Draw = Callable[[Request], list[Sample]]
"""What a request's samples will be. Their tokens decide how long they take."""

_LEFT, _DONE, _CACHED = range(3)


@dataclass(frozen=True, kw_only=True)
class Gpu:
    """The defaults follow from the sizes of a 7B model and the data sheet of an H100."""

    max_seqs: int = 1024
    cache_tokens: int = 950_000
    load_seconds: float = 90
    load_spread: float = 30
    """How much later than the first replica the last one is ready."""
    step_seconds: float = 6e-3
    """To read the weights, for each step."""
    cached_token_seconds: float = 2e-8
    """To read a token's keys and values, for each step."""
    token_seconds: float = 4e-5
    """To compute a token."""
    stride: int = 32
    """Steps that are simulated at once. A finished sample's place is free only after them."""


class Machine:
    """The clock, and the replicas that are loaded."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.loaded: list[SimulatedReplica] = []
        self._idle_steps = 0

    def advance(self) -> bool:
        """To the moment at which the next replica has loaded, or has done a stride, if any."""
        due = [replica.plan() for replica in self.loaded]
        if min(due, default=math.inf) == math.inf:
            self._idle_steps += 1
            if self._idle_steps > 1000:
                raise RuntimeError("the scheduler waits, and no replica has anything to do")
            return False
        self.seconds, self._idle_steps = min(due), 0
        self.loaded[due.index(self.seconds)].complete()
        return True

    def scheduler(self, *arguments: Any) -> Scheduler:
        """The real one. Where it would wait for news, the clock moves on."""
        machine = self

        class OnSimulatedTime(Scheduler):
            def now(self) -> float:
                return machine.seconds

            def _work_off_inbox(self, patience: float) -> None:
                while self._inbox.empty() and machine.advance():
                    pass
                while not self._inbox.empty():
                    self._inbox.get()()

        return OnSimulatedTime(*arguments)


class SimulatedReplica:
    def __init__(self, machine: Machine, gpu: Gpu, draw: Draw, late: float = 0.0) -> None:
        """`late` is its share of the GPU's `load_spread`."""
        self.name = "a simulated replica"
        self.started = self.tokens = 0
        """Samples and tokens that it has worked on, finished or not."""
        self.ready_at = math.inf
        self.busy_seconds = 0.0
        self._machine, self._gpu, self._draw = machine, gpu, draw
        self._load_seconds = gpu.load_seconds + late * gpu.load_spread
        self._samples: list[Sample] = []
        self._state = np.zeros((3, 0), np.int64)
        self._due = math.inf
        self._news: list[Event] = []

    def start(self, post: Callable[[Event], None]) -> None:
        self.post = post
        self._machine.loaded.append(self)
        self._due = self.ready_at = self._machine.seconds + self._load_seconds
        self._news = [Ready(2 * self._gpu.max_seqs, "simulated")]

    def send(self, requests: Sequence[Request]) -> None:
        samples = [sample for request in requests for sample in self._draw(request)]
        state = np.zeros((3, len(samples)), np.int64)
        state[_LEFT] = [sample.tokens for sample in samples]
        self._samples += samples
        self._state = np.hstack([self._state, state])

    def close(self) -> None:
        if self in self._machine.loaded:
            self._machine.loaded.remove(self)

    def plan(self) -> float:
        """When its current piece of work ends. If it has none, it begins the next."""
        if self._due == math.inf and self._samples:
            seconds = self._run_stride()
            self.busy_seconds += seconds
            self._due = self._machine.seconds + seconds
        return self._due

    def complete(self) -> None:
        news, self._news, self._due = self._news, [], math.inf
        for event in news:
            self.post(event)

    def _run_stride(self) -> float:
        gpu, (left, done, cached) = self._gpu, self._state
        needed = np.cumsum(done[: gpu.max_seqs] + gpu.stride)
        batch = max(1, int(needed.searchsorted(gpu.cache_tokens, "right")))
        new = np.minimum(left[:batch], gpu.stride)
        computed = new.sum() + (done[:batch] - cached[:batch]).sum()
        seconds = (
            gpu.step_seconds * new.max()
            + gpu.token_seconds * computed
            + gpu.cached_token_seconds * (done[:batch] @ new)
        )
        self.started += batch - int(np.count_nonzero(done[:batch]))
        self.tokens += int(new.sum())
        left[:batch] -= new
        done[:batch] += new
        cached[:batch], cached[batch:] = done[:batch], 0
        if ended := np.flatnonzero(left[:batch] == 0).tolist():
            self._news = [Finished([self._samples.pop(place) for place in reversed(ended)])]
            self._state = self._state[:, left > 0]
        return float(seconds)


def draw_from(lengths: NDArray[np.int64]) -> Draw:
    """Sample i of a problem has `lengths[problem, i]` tokens."""
    return lambda request: [
        Sample(request.task.number, index, "", "stop", int(lengths[request.task.number, index]))
        for index in request.indexes
    ]


def make_needs(problems: int, n: int, rule: StopRule | None) -> list[Need]:
    nothing = np.full(n, MISSING, np.int8)
    tasks = [
        Task(number=i, name=str(i), prompt="", token_ids=(), max_tokens=1, stop=(), first_seed=0)
        for i in range(problems)
    ]
    return [StoppingNeed(t, nothing, rule) if rule else Need(t, nothing) for t in tasks]


def replay(
    machine: Machine,
    replicas: Sequence[SimulatedReplica],
    correct: NDArray[np.bool_],
    rule: StopRule | None = None,
    grading_seconds: float = 0.0,
    each_step: Callable[[], None] = lambda: None,
) -> NDArray[np.int64]:
    """Without a store: how often each sample was handed on. `correct` holds their verdicts."""
    arrivals = np.zeros(correct.shape, np.int64)
    grading: deque[tuple[float, Sequence[Sample]]] = deque()

    def record(arrival: Arrival) -> None:
        for sample in arrival.samples:
            arrivals[sample.task, sample.position] += 1
        grading.append((machine.seconds + grading_seconds, arrival.samples))

    scheduler = machine.scheduler(replicas)
    scheduler.ask(make_needs(correct.shape[0], correct.shape[1], rule), record)
    scheduler.start()
    demand = scheduler.demand
    while not demand.met():
        while grading and (grading[0][0] <= machine.seconds or not demand.unanswered):
            due, samples = grading.popleft()
            machine.seconds = max(machine.seconds, due)
            scheduler.post_grades(samples, [bool(correct[s.task, s.position]) for s in samples])
        scheduler.step()
        each_step()
    return arrivals
