"""Problems, the benchmarks that hold them, and how each kind is asked."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from passk_eval.grading.grade import EPISODE

MATH_SYSTEM_PROMPT = r"Please reason step by step, and put your final answer within \boxed{}."
DEFAULT_MAX_TOKENS = 8192


@dataclass(frozen=True)
class Problem:
    id: str
    text: str
    gold: str
    details: Mapping[str, Any] = field(default_factory=dict)
    """JSON data that the grader needs besides the gold, such as a tolerance."""
    messages: tuple[Mapping[str, str], ...] = ()
    """A conversation that the data set wrote itself; it is sent in place of `text`."""


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """How a benchmark is asked and graded, unless flags say otherwise."""

    system_prompt: str = MATH_SYSTEM_PROMPT
    prompt_template: str = "{problem}"
    chat: bool | None = None
    """`None` uses the chat template if the model has one."""
    stop: tuple[str, ...] = ()
    max_tokens: int = DEFAULT_MAX_TOKENS
    grader: str = "math"


MULTIPLE_CHOICE = Protocol(
    system_prompt=(
        r"Please reason step by step, and put the letter of the correct option within \boxed{}."
    ),
    grader="multiple-choice",
)
INSTRUCTIONS = Protocol(system_prompt="", grader="ifeval")
FUNCTION = Protocol(
    system_prompt="Write the Python function. Give all of its code in one ```python block.",
    grader="python",
)
SCRIPT = Protocol(
    system_prompt=(
        "Write a Python program that reads standard input and prints the answer. "
        "Give all of its code in one ```python block."
    ),
    grader="python",
)
CONTEST = Protocol(
    system_prompt="Solve the problem in Python. Give all of your code in one ```python block.",
    grader="python",
)
EPISODES = Protocol(system_prompt="", grader=EPISODE)
CONTINUATION = replace(
    FUNCTION, system_prompt="", stop=("\nassert ", "\nif __name__", "\nprint("), max_tokens=1024
)
"""`FUNCTION` for a model that is asked without a chat template."""


@dataclass(frozen=True)
class Benchmark:
    name: str
    problems: tuple[Problem, ...]
    protocol: Protocol = field(default_factory=Protocol)
    whole: bool = True
    """False when `--limit` left problems out."""
    natural_ids: bool = True
    """False when the data had no ids, and these were made from the problems' texts."""
    source: str | None = None
    """OWNER/NAME@COMMIT, if the problems came from the hub."""
    columns: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, compare=False)
    """By id, the short cells of each problem's row, for `--by`."""
    runner: Mapping[str, Any] | None = None
    """If its samples are episodes: what plays them, as a condition."""
    inspect_task: str | None = None
