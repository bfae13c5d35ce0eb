"""Episodes that others play against a served model: a user's runner, or an Inspect task.

Here is what plays an episode, what it is given, and what it gives back.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from passk_eval.errors import PasskError
from passk_eval.grading.plugin import as_verdict
from passk_eval.models.engine import Task
from passk_eval.models.server.endpoint import Endpoint
from passk_eval.models.server.listing import Listing
from passk_eval.options import Options

NO_KEY = "EMPTY"
"""Given no key at all, OpenAI's client would send the server OPENAI_API_KEY."""


@dataclass(frozen=True, kw_only=True)
class EpisodeSpec:
    """All that a process needs to play episodes. It holds keys, and is never stored."""

    model: str
    endpoint: Endpoint
    listing: Listing
    options: Options
    inspect_tasks: Mapping[str, str]
    """By benchmark, what follows `inspect:`. Without any, the runner plays."""
    scratch: Path

    @property
    def api_key(self) -> str:
        scheme, _, key = (self.endpoint.authorization or "").partition(" ")
        return key if scheme == "Bearer" else NO_KEY


class Episode(NamedTuple):
    correct: bool
    messages: Sequence[Mapping[str, Any]] = ()
    tokens: int = 0
    finish_reason: str = "stop"
    redrawn: bool = False
    """One of its requests was sent again, after a try that the server may have begun."""


class Crash(Exception):
    """The episode has no verdict, and is played again. A `PasskError` stops the command."""


class Player(Protocol):
    version: str

    async def play(self, task: Task, seed: int) -> Episode: ...

    async def close(self) -> None:
        """Open episodes have been cancelled."""


def verdict_of(score: Any, threshold: float | None) -> bool | None:
    """`None` for what is no score."""
    if getattr(score, "shape", None) == ():  # A NumPy or torch scalar.
        score = score.item()
    if not isinstance(score, int | float) or score != score:
        return None
    if threshold is not None and not isinstance(score, bool):
        return score >= threshold
    verdict = as_verdict(score)
    if verdict is None:
        raise PasskError(
            f"the episode scored {score:g}, and pass@k knows no partial credit. Give the least "
            "score that counts as correct, as in --score-threshold 1."
        )
    return verdict


def conversation(messages: Sequence[Mapping[str, Any]]) -> str:
    """Messages in OpenAI's or Anthropic's form, as text. Ids are left out: they hide copies."""
    turns = []
    for message in messages:
        reasoning = message.get("reasoning_content") or message.get("reasoning")
        lines = [f"[{message.get('role', 'assistant')}]"]
        if reasoning:
            lines.append(f"<think>{reasoning}</think>")
        lines.append(_content(message.get("content")))
        lines += [_call(each.get("function", each)) for each in message.get("tool_calls") or ()]
        turns.append("\n".join(filter(None, lines)))
    return "\n\n".join(turns)


def _content(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(map(_content, content))
    if not isinstance(content, Mapping):
        return "" if content is None else str(content)
    if content.get("type") == "tool_use":
        return _call(content)
    for key in ("thinking", "reasoning"):
        if key in content:
            return f"<think>{content[key]}</think>"
    for key in ("text", "content"):
        if key in content:
            return _content(content[key])
    if "type" in content:
        return f"({content['type']})"  # An image, say.
    return json.dumps(content, ensure_ascii=False, default=str)


def _call(call: Mapping[str, Any]) -> str:
    arguments = call.get("arguments", call.get("input"))
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments, ensure_ascii=False, default=str)
    return f"-> {call.get('name')}({arguments})"
