"""Problems, the benchmarks that hold them, and how each kind is asked."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from passk_eval.errors import PasskError
from passk_eval.grading.grade import EPISODE
from passk_eval.options import Options

MATH_SYSTEM_PROMPT = r"Please reason step by step, and put your final answer within \boxed{}."
DEFAULT_MAX_TOKENS = 8192
PLACEHOLDER = "{problem}"

Messages = list[dict[str, str]]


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
    prompt_template: str = PLACEHOLDER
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


def apply_options(benchmark: Benchmark, options: Options, *, chat: bool = True) -> Protocol:
    """The benchmark's protocol, with what the flags and the lack of a `chat` template change."""
    if options.prompt_template is not None and PLACEHOLDER not in options.prompt_template:
        raise PasskError(
            f"--prompt-template has no {PLACEHOLDER}, so every problem would get the same "
            f"prompt. Put {PLACEHOLDER} where the problem's text goes."
        )
    system_prompt = options.system_prompt
    if system_prompt is None and options.chat is False:
        system_prompt = ""
    changes = {
        "system_prompt": system_prompt,
        "prompt_template": options.prompt_template,
        "chat": options.chat,
        "stop": tuple(sorted(set(options.stop))) or None,
        "max_tokens": options.max_tokens,
        "grader": options.grader_for(benchmark.name),
    }
    given: dict[str, Any] = {name: value for name, value in changes.items() if value is not None}
    protocol = benchmark.protocol
    if (
        protocol.system_prompt == FUNCTION.system_prompt
        and not chat
        and not options.prompt_template
    ):
        protocol = replace(CONTINUATION, grader=protocol.grader)
    return replace(protocol, **given)


def build_prompt(problem: Problem, protocol: Protocol, *, chat: bool) -> str | Messages:
    """Messages for a chat template, or else their texts with a blank line between."""
    messages = [dict(message) for message in problem.messages]
    messages = messages or [{"role": "user", "content": problem.text}]
    # Not str.format: templates hold LaTeX braces.
    messages[-1]["content"] = protocol.prompt_template.replace(PLACEHOLDER, messages[-1]["content"])
    if protocol.system_prompt and messages[0]["role"] != "system":
        messages.insert(0, {"role": "system", "content": protocol.system_prompt})
    return messages if chat else "\n\n".join(message["content"] for message in messages)
