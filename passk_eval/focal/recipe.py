"""What a training run is to do: its settings, and its problems as an evaluation would ask them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from passk_eval.errors import PasskError
from passk_eval.grading.grade import Attempt
from passk_eval.grading.grader import Grader
from passk_eval.markers import left_open
from passk_eval.models.engine import Model, Task
from passk_eval.problems.benchmark import Benchmark, Problem, Protocol, build_prompt

_DEFAULT_MICRO_BATCH = 8


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A step samples `group_size` responses to `prompts` problems, then updates `updates` times.

    Each field is the flag of the same name.
    """

    method: str
    gamma: float
    steps: int
    prompts: int
    group_size: int
    updates: int
    micro_batch: int | None
    learning_rate: float
    seed: int
    save_every: int
    keep_checkpoints: bool
    trl_options: Mapping[str, Any]

    def __post_init__(self) -> None:
        least = {"steps": 1, "prompts": 1, "group_size": 2, "updates": 1, "micro_batch": 1}
        for name, lowest in {**least, "gamma": 0, "seed": 0, "save_every": 0}.items():
            value = getattr(self, name)
            if value is not None and not lowest <= value < 2**32:
                raise PasskError(f"--{name.replace('_', '-')} is {value}. Give {lowest} or more.")
        if not 0 < self.learning_rate < math.inf:
            raise PasskError(f"--learning-rate is {self.learning_rate}. Give a number above 0.")
        if self.keep_checkpoints and not self.save_every:
            raise PasskError("--save-every 0 saves no step to keep. Give 1 or more.")

    def batching(self, devices: int) -> tuple[int, int]:
        """The responses in one forward pass of a device, and the passes in one update."""
        responses = self.prompts * self.group_size
        share, left_over = divmod(responses, self.updates * devices)
        if left_over:
            parts = f"{self.updates} updates"
            if devices > 1:
                parts += f" on {devices} devices"
            raise PasskError(
                f"a step's {responses} responses (--prompts x --group-size) do not split evenly "
                f"into {parts}. Change --prompts or --updates."
            )
        size = min(self.micro_batch or math.gcd(share, _DEFAULT_MICRO_BATCH), share)
        if share % size:
            raise PasskError(
                f"--micro-batch {size} does not divide the {share} responses that a device has in "
                f"each update. Try {math.gcd(share, size)}."
            )
        return size, share // size


@dataclass(frozen=True)
class Exercise:
    benchmark: str
    problem: Problem
    task: Task
    grader: Grader

    def attempt(self, response: str = "", finish_reason: str | None = None) -> Attempt:
        if finish_reason == "length" and not self.grader.is_plugin:
            # Without it, a response that was cut off in its reasoning would look like an answer.
            response = left_open(str(self.task.prompt)) + response
        return Attempt(
            response=response,
            gold=self.problem.gold,
            finish_reason=finish_reason,
            problem=self.problem.text,
            details=self.problem.details,
            benchmark=self.benchmark,
            id=self.problem.id,
        )


def prepare(
    benchmark: Benchmark, protocol: Protocol, model: Model, grader: Grader
) -> list[Exercise]:
    """Render the prompts, and refuse those that leave no room to answer."""
    chat = model.uses_chat(protocol.chat)
    exercises = []
    for number, problem in enumerate(benchmark.problems):
        name = f"{benchmark.name}, problem {problem.id}"
        text, tokens = model.render(build_prompt(problem, protocol, chat=chat))
        room = protocol.max_tokens if model.context is None else model.context - len(tokens)
        if room < 1 or not tokens:
            raise PasskError(
                f"{name}: the prompt has {len(tokens):,} tokens, and {model.label} needs from 1 to "
                f"{len(tokens) + room - 1:,} to answer. Change or drop the problem."
            )
        task = Task(
            number=number,
            name=name,
            prompt=text,
            token_ids=tokens,
            max_tokens=min(protocol.max_tokens, room),
            stop=protocol.stop,
            first_seed=0,
        )
        exercises.append(Exercise(benchmark.name, problem, task, grader))
    return exercises
