"""The request for one sample, and the reading of its reply.

With one sample in each request, a cap on n is moot and each has its own seed.
"""

import json
import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from passk_eval.errors import PasskError
from passk_eval.finishes import REASONING_ONLY, TOOL_CALLS, plain_finish
from passk_eval.models.engine import Task
from passk_eval.models.server.client import count, field
from passk_eval.models.server.faults import Fault, FaultKind
from passk_eval.models.server.listing import LLAMA_CPP
from passk_eval.options import Options, flag_of

log = logging.getLogger(__name__)

# Larger seeds overflow in some servers, and a gateway that reads them as floats makes
# neighbours equal.
SEEDS = 2**31

# A server fills in what is left out, from the model's generation_config.json or its own flags.
_NEUTRAL = {
    "top_k": -1,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
}
_LLAMA_CPP_NEUTRAL = {
    # In vLLM's order. A sampler that is not listed is off.
    "samplers": ["penalties", "temperature", "min_p", "top_k", "top_p"],
    "repeat_penalty": 1.0,
    "dynatemp_range": 0.0,
    "mirostat": 0,
}
# A watermark takes its randomness from the text so far, so a prompt's samples would be alike.
_OWN_NEUTRAL: dict[str, dict[str, Any]] = {
    LLAMA_CPP: _LLAMA_CPP_NEUTRAL,
    "vllm": {"watermarking": False},
}
_HOT = {"temperature": 2.0, "top_p": 1.0, "top_k": -1, "min_p": 0.0}
_HOT_TOKENS = 128
_USE_INSTEAD = {
    "model": "the source argument",
    "prompt": "--prompt-template",
    "messages": "--system-prompt and --prompt-template",
    "n": "-n",
    "best_of": "-n",
    "seed": "--sampling-seed",
    "temperature": "--temperature",
    "top_p": "--top-p",
    "top_k": "--top-k",
    "max_tokens": "--max-tokens",
    "max_completion_tokens": "--max-tokens",
    "stop": "--stop",
    "stream": "whole replies",
    "chat_template_kwargs": "--template-option",
}
_UNKNOWN_FIELD = re.compile(
    r"(?i)unrecogni[sz]ed|unknown|unexpected|unsupported|not (?:supported|permitted|allowed)"
)
TOOL_CALL = "the reply is a tool call"
# More than any context holds.
_MOST_TOKENS = 100_000_000
# With these, vLLM and SGLang say what ended a reply. Their "stop" can be taken at its word.
_ENDED_BY = {"stop_reason", "matched_stop"}


def check_request_fields(options: Options) -> None:
    for name in ("request_fields", "template_options"):
        for key, value in getattr(options, name).items():
            try:
                json.dumps(value, allow_nan=False)
            except (TypeError, ValueError):
                raise PasskError(
                    f"{flag_of(name)} {key} has a value that JSON cannot carry to a server, such "
                    "as NaN or infinity. Give a finite number, a text, a list or an object."
                ) from None
    for key, value in options.request_fields.items():
        if key in _switched_on(options):
            raise PasskError(f"--request-field {key} would undo {flag_of(key)}. Give only one.")
        if key in _USE_INSTEAD and not (value is None and key in ("seed", "n", "top_k", "top_p")):
            raise PasskError(f"--request-field {key} is not taken. Use {_USE_INSTEAD[key]}.")


def _switched_on(options: Options) -> dict[str, Any]:
    wanted = vars(options.sampling) | {"top_k": max(0, options.top_k)}
    return {key: value for key, value in wanted.items() if key in _NEUTRAL and value}


class RequestWriter:
    def __init__(self, name: str, maker: str, special: Mapping[str, int], options: Options) -> None:
        """`special` has the stop strings and the markers of reasoning that are single tokens.

        Unless it is told otherwise, a server may leave those out of its text.
        """
        stop_tokens = [number for text, number in special.items() if text in options.stop]
        self._fields: dict[str, Any] = {
            "model": name,
            "n": 1,
            "stream": False,
            "temperature": options.temperature,
            "top_p": options.top_p,
            **_NEUTRAL,
            **_OWN_NEUTRAL.get(maker, {}),
            **_switched_on(options),
        }
        # llama.cpp heeds this field only for a prompt that is already rendered.
        self._send_ids = bool(stop_tokens) and maker == LLAMA_CPP
        if maker == LLAMA_CPP:
            self._fields["preserved_tokens"] = list(special) or None
        else:
            self._fields["stop_token_ids"] = stop_tokens or None
            if special.keys() - set(options.stop):
                self._fields |= {
                    "skip_special_tokens": False,
                    "spaces_between_special_tokens": False,
                }
        self._maker = maker
        self._changes = dict(options.request_fields)
        self._variables = dict(options.template_options)
        self._budget_field = "max_tokens"

    def write(self, task: Task, index: int) -> tuple[str, dict[str, Any]]:
        """The route and the body."""
        body = self._fields | {
            "seed": (task.first_seed + index) % SEEDS,
            self._budget_field: task.max_tokens,
            "stop": list(task.stop) or None,
        }
        if isinstance(task.prompt, str) or (self._send_ids and task.token_ids):
            route, body["prompt"] = "completions", list(task.token_ids) or task.prompt
        else:
            route, body["messages"] = "chat/completions", task.prompt
            body["chat_template_kwargs"] = self._variables or None
        return route, {k: v for k, v in (body | self._changes).items() if v is not None}

    def write_hot(self, task: Task, trial: int) -> tuple[str, dict[str, Any]]:
        """A short request to which no model could keep giving one text. Its seed is no sample's."""
        short = replace(task, max_tokens=min(task.max_tokens, _HOT_TOKENS), stop=())
        route, body = self.write(short, SEEDS // 2 + trial)
        body |= {key: value for key, value in _HOT.items() if key in body}
        if self._maker:
            body["ignore_eos"] = True
        return route, body

    def adapt(self, sent: Mapping[str, Any], refusal: Fault) -> bool:
        """Learn from a strict server, and say whether to ask again.

        Only a field that switches something off is given up, so the distribution stays the same.
        """
        if refusal.status not in (400, 422) or not _UNKNOWN_FIELD.search(refusal.detail):
            return False
        named = set(re.findall(r"\w+", refusal.detail))
        if "max_tokens" in sent and {"max_tokens", "max_completion_tokens"} <= named:
            self._budget_field = "max_completion_tokens"
            return True
        neutral = _NEUTRAL | _OWN_NEUTRAL["vllm"]
        unwanted = [key for key, off in neutral.items() if key in named and sent.get(key) == off]
        for key in unwanted:
            if key not in self._changes or self._changes[key] is not None:
                log.info("The server does not take %s, which was off. It is left out.", key)
            self._changes[key] = None
        return bool(unwanted)


class ServerReply(NamedTuple):
    text: str
    finish_reason: str
    tokens: int
    """0 where the server does not count them, or gives a number that cannot be true."""


def read_reply(reply: Any, budget: int, scrub: Callable[[str], str]) -> ServerReply:
    """A reply that is not whole is a `Fault`: it would be graded as a wrong answer."""

    def fault(detail: str) -> Fault:
        return Fault(FaultKind.BROKEN, "incomplete reply", scrub(detail))

    choices = field(reply, "choices")
    choice: Any = choices[0] if choices and isinstance(choices, list) else None
    error = field(reply, "error") or field(choice, "error")
    if error:
        raise fault(str(field(error, "message") or error))
    if _calls_a_tool(choice):
        raise Fault(FaultKind.REFUSED, TOOL_CALL)
    try:
        reasoning, content = _reasoning_and_content(choice)
        reason = choice["finish_reason"].strip()
    except (LookupError, TypeError, AttributeError):
        raise fault("it lacks a text or a finish reason") from None
    finish = plain_finish(reason)
    if not finish:
        raise fault(f"the server gave up, with the finish reason {reason[:60]!r}")
    text = _tagged(reasoning, content)
    tokens = _tokens(field(reply, "usage"))
    # A model that ends at once has drawn a token, the one that ends it.
    counted_none = field(reply, "usage", "completion_tokens") == 0
    if not tokens and (not text or (counted_none and text.isspace())):
        raise fault("it has no content and no tokens")
    # Servers differ on whether they count the tokens that open and end a reply.
    if abs(tokens - budget) <= budget // 1000 and not _ENDED_BY & choice.keys():
        finish = "length"
    # Some servers keep the reasoning to themselves, and only count it.
    unshown = field(reply, "usage", "completion_tokens_details", "reasoning_tokens")
    reasoned = reasoning.strip() or unshown or field(choice, "message", "reasoning_details")
    if finish == "stop" and reasoned and not content.strip():
        return ServerReply(text, REASONING_ONLY, tokens)
    return ServerReply(text, finish, tokens)


def _tokens(usage: Any) -> int:
    """Some servers leave the reasoning out of a completion's count, but not out of the total."""
    completion, prompt, total = (
        count(field(usage, f"{part}_tokens"), _MOST_TOKENS) or 0
        for part in ("completion", "prompt", "total")
    )
    if completion and prompt:
        return max(completion, total - prompt)
    return completion


def _calls_a_tool(choice: Any) -> bool:
    """A call can also end with "stop", or be cut off."""
    if str(field(choice, "finish_reason")).strip().casefold() in TOOL_CALLS:
        return True
    content = field(choice, "message", "content")
    if isinstance(content, list) and any(field(part, "type") in TOOL_CALLS for part in content):
        return True
    return any(field(choice, "message", name) for name in TOOL_CALLS)


def _reasoning_and_content(choice: Any) -> tuple[str, str]:
    message = choice.get("message")
    if not message:
        return "", _text(choice["text"])
    if not message.keys() & {"content", "reasoning", "reasoning_content", "refusal"}:
        raise LookupError
    content = message.get("content") or message.get("refusal") or ""
    reasoning = message.get("reasoning_content") or message.get("reasoning") or ""
    if isinstance(content, list) and not reasoning:
        reasoning = "".join(_text(part.get("thinking", "")) for part in content)
    return _text(reasoning), _text(content)


def _text(value: Any) -> str:
    """Of a string, or of a list of parts."""
    if isinstance(value, list):
        value = "".join(part.get("text", "") for part in value)
    # A lone surrogate is valid JSON, but no file can hold it.
    return str(value.encode(errors="replace").decode())


def _tagged(reasoning: str, content: str) -> str:
    """Reasoning goes back between the tags that graders know. Without an answer, they stay open."""
    if not reasoning or (content.lstrip().startswith("<think>") and reasoning.strip() in content):
        return content
    if not content.strip():
        return f"<think>{reasoning}"
    return f"<think>{reasoning}</think>{content}"
