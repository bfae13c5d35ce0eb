"""What sampling asks of a model, a replica and an engine, and what comes back.

An engine generates. A replica is an engine somewhere else: a process, a cluster's worker or a
server. A model, local or served, renders prompts and provides replicas.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

from passk_eval.options import Sampling
from passk_eval.problems.benchmark import Benchmark, Messages, Problem


@dataclass(frozen=True, kw_only=True)
class Task:
    """One problem, ready to sample."""

    number: int
    """Tells the tasks of one job apart."""
    name: str
    """For messages: "aime24, problem 60"."""
    prompt: str | Messages
    token_ids: Sequence[int]
    """The tokenised prompt; empty where a server does the tokenising."""
    max_tokens: int
    stop: tuple[str, ...]
    first_seed: int
    """Sample i has the seed `first_seed + i`."""
    benchmark: str = ""
    problem: Problem | None = None
    """Only for an episode, whose runner gives the verdict."""


class Request(NamedTuple):
    task: Task
    indexes: Sequence[int]


class Sample(NamedTuple):
    task: int
    position: int
    """The sample index."""
    text: str
    finish_reason: str
    """With one that `plain_finish` does not know, it is no sample, and is asked for again."""
    tokens: int
    """As the engine counts them, even past the budget; 0 if it does not."""
    redrawn: bool = False
    """It answers a retry, after a try that the engine may have begun and then lost."""
    correct: bool | None = None
    """The verdict, where a sample arrives with one. It then meets no grader."""


@dataclass(frozen=True, kw_only=True)
class EngineSpec:
    """All that a process needs to start an engine."""

    backend: str
    model: Path
    tokenizer: Path
    weights_file: Path | None = None
    adapter: Path | None = None
    scratch: Path
    """A folder that the engine may fill, and that is removed after it."""
    sampling: Sampling
    end_tokens: tuple[int, ...]
    longest: int
    """The most tokens in any prompt and its response."""
    tensor_parallel: int = 1
    trust_remote_code: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)
    gpu_share: float | None = None
    """Of a GPU's memory, in place of the engine's default. `options` overrule it."""


class Spec(Protocol):
    """An `EngineSpec`, or what a process needs to play episodes."""

    @property
    def scratch(self) -> Path: ...


class Engine(Protocol):
    version: str
    capacity: int
    """How many samples to hand it at once: twice what it runs, so that its queue stays full."""
    eager: bool
    leaves_room: bool

    def add(self, request: Request) -> None: ...

    def busy(self) -> bool: ...

    def step(self) -> list[Sample]:
        """Advance by about a token, and return what finished."""


@dataclass(frozen=True)
class Ready:
    capacity: int
    """How many samples it may hold at once, about half of them waiting."""
    version: str
    eager: bool = True
    """Whether to fill its idle places with samples that may turn out not to count."""
    leaves_room: bool = False
    """Whether another model of its size could load beside it."""


@dataclass(frozen=True)
class Finished:
    samples: Sequence[Sample]


@dataclass(frozen=True)
class Probed:
    """What the probe for randomness found of a server. It is not posted if it could not tell."""

    random: bool


@dataclass(frozen=True)
class Died:
    """The last event of a replica. What it still held goes to the others."""

    reason: str


Event = Ready | Finished | Probed | Died


class Replica(Protocol):
    name: str

    def start(self, post: Callable[[Event], None]) -> None:
        """Return at once, and report through `post`, from any thread."""

    def send(self, requests: Sequence[Request]) -> None:
        """Return at once. A failure is reported as `Died`, not raised."""

    def close(self) -> None:
        """Drop unfinished work and free everything. Safe at any moment, and twice."""


class RenderedPrompt(NamedTuple):
    text: str
    token_ids: Sequence[int]


class Model(Protocol):
    label: str
    identity: Mapping[str, Any]
    """JSON: all about the model that changes the distribution of its samples. Never a path."""
    context: int | None
    """The most tokens in a prompt and its response, if known."""
    reasons: bool
    """Its chat template is known to be a thinking model's."""
    own_engine: bool
    """We run the engine, and so know that it is random and has no cache."""

    def uses_chat(self, wanted: bool | None) -> bool: ...

    def render(self, prompt: str | Messages) -> RenderedPrompt: ...

    def replicas(self, longest: int, folder: Path) -> list[Replica]:
        """Not started yet. They may keep logs and scratch files in `folder`."""

    def check_unchanged(self) -> None:
        """Refuse if `identity` no longer describes what a replica has loaded."""


@runtime_checkable
class PlaysEpisodes(Protocol):
    """A model whose samples are episodes."""

    def playing(self, benchmark: Benchmark) -> Benchmark:
        """With its `runner`."""
