"""From a problem to what the model is asked."""

from dataclasses import replace
from typing import Any

from passk_eval.errors import PasskError
from passk_eval.options import Options
from passk_eval.problems.benchmark import CONTINUATION, FUNCTION, Benchmark, Problem, Protocol

PLACEHOLDER = "{problem}"

Messages = list[dict[str, str]]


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
