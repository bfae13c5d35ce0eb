"""A model that answers at once, behind the real scheduler, grader and store."""

import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from passk_eval.generation.sampler import finish_all
from passk_eval.generation.session import Session
from passk_eval.models.engine import (
    Event,
    Finished,
    Ready,
    RenderedPrompt,
    Replica,
    Request,
    Sample,
)
from passk_eval.options import Options
from passk_eval.problems.benchmark import Benchmark, Messages, Problem

Answer = Callable[[int, int], str]
"""The response of (problem number, seed)."""

_BATCH = 64


def boxed_answers(reasoning: Sequence[str]) -> Answer:
    """Problem i has the gold i, and a rate of its own; wrong answers repeat, as real ones do."""

    def answer(problem: int, seed: int) -> str:
        mixed = seed * 0x9E3779B97F4A7C15 >> 64 & 0xFFFFFFFF
        right = mixed % 1000 < 1000 * ((problem * 37 % 101) / 100) ** 3
        value = problem if right else problem + 1 + (mixed >> 10) % 40
        return f"{reasoning[mixed % len(reasoning)]}\n\nSo the answer is $\\boxed{{{value}}}$."

    return answer


def made_up_reasoning(characters: int, count: int = 5000) -> list[str]:
    chance = random.Random(0)

    def step() -> str:
        a, b = chance.randrange(999), chance.randrange(999)
        return f"Then $x_{{{a % 9}}} = \\frac{{{a}}}{{{b + 1}}}$, and {a} + {b} = {a + b}. "

    return ["".join(step() for _ in range(characters // 50)) for _ in range(count)]


class InstantReplica:
    def __init__(self, name: str, answer: Answer) -> None:
        self.name = name
        self._answer = answer

    def start(self, post: Callable[[Event], None]) -> None:
        self._post = post
        post(Ready(512, "instant"))

    def send(self, requests: Sequence[Request]) -> None:
        samples = []
        for task, indexes in requests:
            for index in indexes:
                text = self._answer(task.number, task.first_seed + index)
                samples.append(Sample(task.number, index, text, "stop", len(text) // 3))
        for start in range(0, len(samples), _BATCH):
            self._post(Finished(samples[start : start + _BATCH]))

    def close(self) -> None:
        """It holds nothing."""


class InstantModel:
    context: int | None = None
    own_engine = True
    reasons = False

    def __init__(self, label: str, answer: Answer, replicas: int = 8) -> None:
        self.label = label
        self.identity: Any = {"instant": label}
        self._replicas: list[Replica] = [InstantReplica(str(i), answer) for i in range(replicas)]

    def uses_chat(self, wanted: bool | None) -> bool:
        return False

    def render(self, prompt: str | Messages) -> RenderedPrompt:
        return RenderedPrompt(str(prompt), list(str(prompt).encode()))

    def replicas(self, longest: int, folder: Path) -> list[Replica]:
        return self._replicas

    def check_unchanged(self) -> None:
        """It has no files."""


def sample_instantly(model: InstantModel, problems: int, options: Options) -> Session:
    asked = tuple(Problem(str(i), f"Which number is {i}?", str(i)) for i in range(problems))
    session = Session(model, options, "store")
    session.plan([Benchmark("numbers", asked)])
    finish_all([session])
    return session
