"""How sources become counts: the options that the commands share."""

import difflib
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

from passk_eval.arguments import Frame, checked
from passk_eval.errors import PasskError

Source = str | os.PathLike[str] | Frame | Sequence[Mapping[str, Any]]
"""A run folder, a checkpoint, a result file (or a folder or glob of them), or its rows."""

SIDES = ("for_base", "for_candidate")
KEYED = ("engine_options", "template_options", "request_fields", "task_arguments")
"""The fields that map keys to values."""
LOCAL_ONLY = (
    "backend", "engine_options", "base_model", "replicas", "tensor_parallel", "ray_address",
)  # fmt: skip

DEFAULT_N = 1024
OPEN_EPISODES = 32
MOST_SAMPLES = 1_000_000
DEFAULT_OUT = Path("results/runs")
# A plug-in's path may hold "=" too, as in ./lr=1e-6/reward.py:score.
_GRADER_OF_ONE = re.compile(r"([^=./~][^=]*)=(.+)")


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """The options that an engine draws tokens by."""

    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0
    min_p: float = 0.0
    presence_penalty: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Options(Sampling):
    """Each field is the flag of that name. `None` leaves the choice to the benchmark or file.

    A field is a condition of the score unless conditions.py declares that it is none.
    """

    # Problems
    benchmarks: Sequence[str] = ()
    limit: int | None = None
    split: str | None = None
    subset: str | None = None

    # Columns of problem files and result files
    id_column: str | None = None
    benchmark_column: str | None = None
    problem_column: str | None = None
    gold_column: str | None = None
    response_column: str | None = None
    finish_reason_column: str | None = None
    correct_column: str | None = None
    n_column: str | None = None
    c_column: str | None = None

    # Sampling
    n: int | None = None
    max_tokens: int | None = None
    stop: Sequence[str] = ()
    sampling_seed: int = 0
    stop_after: int | None = None
    min_samples: int = 0

    # Prompt
    system_prompt: str | None = None
    prompt_template: str | None = None
    chat: bool | None = None
    chat_template: Path | None = None
    template_options: Mapping[str, Any] = field(default_factory=dict)

    # Engine
    backend: Literal["auto", "vllm", "transformers"] = "auto"
    engine_options: Mapping[str, Any] = field(default_factory=dict)
    base_model: str | None = None
    trust_remote_code: bool = False
    replicas: int | None = None
    tensor_parallel: int = 1
    ray_address: str | None = None

    # Episodes
    runner: str | None = None
    task_arguments: Mapping[str, Any] = field(default_factory=dict)
    scorer: str | None = None
    score_threshold: float | None = None

    # Server
    server: Sequence[str] = field(default=(), repr=False)  # A URL may hold a password.
    api_key_env: Sequence[str] = ()
    concurrency: int | None = None
    request_timeout: float | None = None
    retry_for: float = 600
    request_fields: Mapping[str, Any] = field(default_factory=dict)
    resume: bool | None = None

    # One side of a comparison alone
    for_base: Mapping[str, Any] = field(default_factory=dict, repr=False)
    for_candidate: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Any of the fields from `n` to `resume`, such as {"engine_options": {"dtype": "float32"}}."""

    # Store
    out: Path = DEFAULT_OUT
    generate: bool = True

    # Grading
    grader: Sequence[str] = ()
    """A grader for all benchmarks, or BENCHMARK=GRADER, or several of these."""
    boxed_only: bool = False
    time_limit: float | None = None
    sandbox: bool = True
    unreadable_is_wrong: bool = False
    regrade: bool = False
    workers: int | None = None

    def __post_init__(self) -> None:
        for name in ("benchmarks", "stop", "server", "api_key_env", "grader"):
            given = getattr(self, name)
            object.__setattr__(self, name, (given,) if isinstance(given, str) else given or ())
        object.__setattr__(self, "out", expanded(self.out))
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                allowed = f"of {low} or more" if high == math.inf else f"from {low} to {high:,}"
                raise PasskError(f"{flag_of(name)} is {value}. Give a value {allowed}.")
        if self.backend not in ("auto", "vllm", "transformers"):
            raise PasskError(f"--backend is auto, vllm or transformers; got {self.backend!r}.")
        if "" in self.stop:
            raise PasskError("--stop is empty, which would end every sample at once. Leave it out.")
        if self.min_samples and self.stop_after is None:
            raise PasskError("--min-samples is the floor of --stop-after. Give both, or neither.")
        if len(self.graders) < len(set(self.grader)):
            raise PasskError(
                "--grader gives two graders for the same benchmark. Give one for all, and "
                "BENCHMARK=GRADER for each exception."
            )
        for side in SIDES:
            object.__setattr__(self, side, side_settings(getattr(self, side)))
            if getattr(self, side):
                try:
                    _refuse_idle(getattr(self, side), served=bool(self.of_side(side).server))
                except PasskError as error:
                    cause = str(error).removeprefix("Options(): ")
                    raise PasskError(f"in {flag_of(side)}, {cause}") from None

    def of_side(self, side: str) -> "Options":
        """With the settings of `for_base` or `for_candidate` in place of the shared ones."""
        own: dict[str, Any] = {}
        for key, value in getattr(self, side).items():
            name, _, part = key.partition(".")
            own[name] = {**own.get(name, getattr(self, name)), part: value} if part else value
        return replace(self, for_base={}, for_candidate={}, **own)

    @property
    def sampling(self) -> Sampling:
        return Sampling(**{each.name: getattr(self, each.name) for each in fields(Sampling)})

    @property
    def open_episodes(self) -> int:
        return self.concurrency or OPEN_EPISODES

    def given(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        values, defaults = vars(self), vars(Options())
        return {name: value for name, value in values.items() if value not in (defaults[name], [])}

    @property
    def graders(self) -> dict[str | None, str]:
        """By benchmark; under `None`, the one for all others."""
        named = [(_GRADER_OF_ONE.fullmatch(text), text) for text in self.grader]
        return dict((found[1], found[2]) if found else (None, text) for found, text in named)

    def grader_for(self, benchmark: str | None) -> str | None:
        return self.graders.get(benchmark) or self.graders.get(None)


Options.__init__ = checked(Options.__init__)  # type: ignore[method-assign]


def side_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """Keys as a configuration file may spell them, as "top_p" or "engine_options.dtype"."""
    names = [each.name for each in fields(Options)]
    allowed = [*vars(Sampling()), *names[names.index("n") : names.index("for_base")]]
    settings: dict[str, Any] = {}
    for key, value in given.items():
        spelling, _, part = key.replace("-", "_").partition(".")
        name = _OTHER_SPELLINGS.get(spelling, spelling)
        if name not in allowed or (part and name not in KEYED):
            close = difflib.get_close_matches(spelling, allowed, n=1)
            remedy = f"Did you mean {close[0].replace('_', '-')}?" if close else "Give it for both."
            raise PasskError(
                f"{key} is no sampling, prompt, engine or server setting, so one side cannot have "
                f"its own. {remedy}"
            )
        if spelling in _NEGATIONS and isinstance(value, bool):
            value = not value
        if part:
            value = {part: value}
        parts = {name: value}
        if name in KEYED and isinstance(value, Mapping):
            parts = {f"{name}.{inner}".replace("-", "_"): each for inner, each in value.items()}
        for inner, each in parts.items():
            if repr(settings.setdefault(inner, each)) != repr(each):
                raise given_twice(inner)
    return settings


def _refuse_idle(settings: Mapping[str, Any], *, served: bool) -> None:
    """A gate would pass a change that was never made."""
    for key in settings:
        if key.partition(".")[0] in (LOCAL_ONLY if served else ["request_fields"]):
            remedy = "Start a server with it, and give that side its own server=URL."
            raise PasskError(
                f"{key} does not reach {'a server' if served else 'a side without a server'}, so "
                f"it would not be tested. {remedy if served else 'Leave it out.'}"
            )


def given_twice(name: str) -> PasskError:
    """Without the values, which may be secrets."""
    return PasskError(
        f"{name} is given twice, and only one value would count. Keep one. To compare two "
        "settings, use --for-base and --for-candidate."
    )


def expanded(path: str | os.PathLike[str]) -> Path:
    """With `~` for a home. Pathlib would raise on a name such as ~old.jsonl."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def flag_of(name: str) -> str:
    return _FLAGS.get(name) or "--" + name.replace("_", "-")


def refuse_url(source: str) -> None:
    """Without quoting it, since it may hold a password."""
    if source.lower().startswith(("http://", "https://")):
        raise PasskError(
            "a source is a URL. Download a file first; for a server, give the served model's "
            "name, and add --server URL."
        )


_FLAGS = {
    "benchmarks": "-b",
    "n": "-n",
    "k": "-k",
    "m": "-m",
    "engine_options": "-E",
    "template_options": "--template-option",
    "request_fields": "--request-field",
    "task_arguments": "-T",
}
_NEGATIONS = {"raw": "chat", "fresh": "resume", "no_trust_remote_code": "trust_remote_code"}
_OTHER_SPELLINGS = {"samples": "n", **{name[:-1]: name for name in KEYED}, **_NEGATIONS}
_RANGES = {
    "limit": (1, math.inf),
    "n": (1, MOST_SAMPLES),
    "temperature": (0, 100),
    "top_p": (1e-6, 1),
    "top_k": (-1, math.inf),
    "min_p": (0, 1),
    "presence_penalty": (-2, 2),
    "max_tokens": (1, math.inf),
    # The estimator drops the last correct sample, so stopping at the first would leave none.
    "stop_after": (2, MOST_SAMPLES),
    "min_samples": (0, MOST_SAMPLES),
    "replicas": (1, math.inf),
    "tensor_parallel": (1, math.inf),
    "concurrency": (1, 50_000),
    "request_timeout": (0.01, math.inf),
    "retry_for": (0, math.inf),
    "score_threshold": (-math.inf, math.inf),
    "time_limit": (0.1, 1000),
    "workers": (1, math.inf),
}
