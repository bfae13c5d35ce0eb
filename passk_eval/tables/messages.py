"""The texts in a cell: responses out of lists, messages and API replies, and prompts out of
conversations and chat templates."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from passk_eval.markers import left_open
from passk_eval.tables.cells import as_id, as_text
from passk_eval.tables.paths import items_of, structured
from passk_eval.tables.record import dig

_HOLDS_REPLIES = ("body", "choices", "candidates", "outputs")
_HOLDS_TEXT = ("message", "content", "parts", "text", "output")
_ALSO_TEXT = ("response", "completion", "generation", "generated_text", "output_text")
_FINISH = ("finish_reason", "stop_reason", "finishReason", "done_reason")
_TOKENS = ("completion_tokens", "output_tokens")
_PRINTED_REPLY = re.compile(
    r"""\[?\{\s*["'](?:id|role|choices|object|status_code|content|index|finish_reason|text)["']\s*:"""
)
Turns = list[dict[str, str]]
"""Each has a `role` and a `content`."""

# Trainers log a prompt without its special tokens, so a role's name may be all that is left.
_TURN = re.compile(
    r"(?:\A|\n|(?:<\|im_end\|>\s*)?<\|im_start\|>)(system|user|assistant|model)\n"
    r"|(?<=[.?\d])(user|assistant)\n\n"
    r"|(?:<\|eot_id\|>)?<\|start_header_id\|>(\w+)<\|end_header_id\|>"
    r"|(?:<end_of_turn>\s*)?<start_of_turn>(\w+)\n"
    r"|<｜(User|Assistant)｜>"
)
_ASSISTANT = re.compile(
    r"(?:(?:<\|im_end\|>\s*<\|im_start\|>|\n?)assistant|\nmodel|<｜Assistant｜>"
    r"|(?:<\|eot_id\|>)?<\|start_header_id\|>assistant<\|end_header_id\|>"
    r"|(?:<end_of_turn>\s*)?<start_of_turn>model)"
    r"\s*(<think>\s*(?:</think>\s*)?)?\Z"
)
_OF_THE_TEMPLATE = re.compile(r"<bos>|<\|begin_of_text\|>|<｜begin▁of▁sentence｜>|Today Date: .*")
_INSTRUCTION_FIRST = re.compile(
    r"(?:Solve|Answer) the following [^\n]{0,99}(?:last|final) line(?:[^\n]+\n){1,2}\n"
)
_INSTRUCTION_LAST = re.compile(
    r"(?:(?:(?:Let's think|Please reason) step by step,? and )?(?:[Pp]lease )?"
    r"(?:[Oo]utput|[Pp]ut) (?:the|your) final answer (?:with)?in \\boxed\{\}"
    r"|Let's think step by step and output the final answer after \"####\""
    r"|Remember to put your answer on its own line after \"(?:Answer|ANSWER):\""
    r"|Remember to put your answer on its own line at the end in the form [^\n]+"
    r")\.?\Z"
)
_QUESTION_AND_ANSWER = re.compile(r"(?:Question|Problem): ?(.*)\n(?:Answer|Solution):", re.DOTALL)


class _Printed(str):
    """An object or a list that holds no text, as it prints."""

    __slots__ = ()


class Reply(NamedTuple):
    text: Any
    """`None` if the sample is missing; a list or a dict if no text can be found in it."""
    finish_reason: Any = None
    tokens: Any = None


def is_printed_reply(cell: Any) -> bool:
    """A table keeps an object as JSON or as Python prints it. A model's own JSON is no reply."""
    if type(cell) is not str or not _PRINTED_REPLY.match(cell):
        return False
    value = structured(cell)
    first = value[0] if type(value) is list else value
    return any(dig(first, key) for key in ("role", "finish_reason", "usage", "body", "object"))


def replies(cell: Any) -> list[Reply]:
    items = items_of(cell)
    # Numbers keyed by numbers are more likely a tally of the answers.
    if isinstance(cell, dict) and all(type(item) is int for item in cell.values()):
        items = None
    if items is None or is_one_response(items):
        return _of_one(cell)
    return [reply for item in items for reply in _of_one(item)]


def _of_one(value: Any) -> list[Reply]:
    value = list(value) if type(value) is tuple else value
    if type(value) is list and not is_one_response(value):
        # A text with figures beside it, such as [answer, tokens].
        texts = [item for item in value if type(item) not in (int, float, bool)]
        return _of_one(texts[0]) if len(texts) == 1 else [Reply(value or "")]
    if not isinstance(value, Mapping):
        text = assistant_text(value)
        if isinstance(text, _Printed):
            return [Reply(value)]
        return [Reply(None if value is None else text)]
    has_failed = value.get("error") and not any(map(value.get, (*_HOLDS_TEXT, *_ALSO_TEXT)))
    if has_failed or as_id(value.get("status_code")) not in ("", "200"):
        return [Reply(None)]
    finish = next((value[key] for key in _FINISH if value.get(key)), None)
    finish = finish or dig(value, "meta_info", "finish_reason")
    if not finish and value.get("object") == "response":
        finish = status_of(value)
    usage = value.get("usage") or value.get("meta_info") or value
    tokens = next((dig(usage, key) for key in _TOKENS if dig(usage, key) is not None), None)
    for key in _HOLDS_REPLIES:
        if isinstance(value.get(key), list | Mapping):
            inner = replies(value[key])
            # The usage is that of all choices together.
            return [inner[0]._replace(tokens=tokens)] if len(inner) == 1 and tokens else inner
    key = next((key for key in ("output", *_ALSO_TEXT) if key in value), "")
    if key and (value.get("object") == "response" or value.keys().isdisjoint(_HOLDS_TEXT[:-1])):
        inner = _of_one(value[key])
        return [Reply(r.text, r.finish_reason or finish, r.tokens or tokens) for r in inner]
    if value.keys().isdisjoint(_HOLDS_TEXT):
        return [Reply(dict(value))]
    is_missing = value.keys() & _HOLDS_TEXT == {"text"} and value["text"] is None
    text = assistant_text(value)
    if isinstance(text, _Printed):
        return [Reply(dict(value))]
    return [Reply(None if is_missing else text, finish, tokens)]


def status_of(response: Mapping[str, Any]) -> Any:
    """OpenAI's Responses API says in two fields what others say in a finish reason."""
    reason = dig(response, "incomplete_details", "reason") or response.get("status")
    return {"completed": "stop", "max_output_tokens": "length"}.get(as_text(reason), reason)


def assistant_text(value: Any) -> str:
    """A response's text, also from a chat message, a list of its parts, or a conversation."""
    if type(value) is str:
        return value
    if isinstance(value, Mapping):
        if value.get("type") == "reasoning":
            return f"<think>{as_text(value.get('reasoning'))}</think>\n"
        parts = value.get("parts")
        if isinstance(parts, list):
            return "".join(assistant_text(part) for part in parts if not dig(part, "thought"))
        for key in ("message", "content", "text"):
            if key in value:
                return assistant_text(value[key])
        return "" if "type" in value else _Printed(as_text(value))
    if type(value) is list and is_one_response(value):
        is_chat = not all(dig(item, "type") for item in value)
        return assistant_text(value[-1]) if is_chat else "".join(map(assistant_text, value))
    if type(value) is list:
        return _Printed(as_text(value)) if value else ""
    return as_text(value)


def is_one_response(items: list[Any]) -> bool:
    """A conversation, or the parts of one message, rather than a list of samples."""
    are_parts = all(dig(item, "type") and not dig(item, "usage") for item in items)
    return bool(items) and (
        are_parts or any(dig(item, "role") in ("user", "system", "tool") for item in items)
    )


def conversation(prompt: Any) -> Turns | None:
    """The turns of a prompt, be it a list of messages or a text in a well-known chat template."""
    turns = structured(prompt)
    if type(turns) is not list or not all(dig(turn, "role") for turn in turns):
        text = as_text(prompt)
        return _turns(text) if text.strip() else None
    messages = [_message(as_text(turn["role"]), assistant_text(turn)) for turn in turns]
    # A logged conversation often ends with the response.
    while messages and messages[-1]["role"] == "assistant":
        messages.pop()
    return messages or None


def opened_reasoning(prompt: Any) -> str:
    """The marker with which a text, or a conversation's last turn, begins the reasoning."""
    turns = structured(prompt)
    if type(turns) is not list:
        return left_open(as_text(prompt))
    if turns and dig(turns[-1], "role") == "assistant":
        return left_open(assistant_text(turns[-1]))
    return ""


def _turns(prompt: str) -> Turns:
    ending = _ASSISTANT.search(prompt, max(len(prompt) - 120, 0))
    marks = list(_TURN.finditer(prompt[: ending.start()])) if ending else []
    if not ending or not marks:
        return [_message("user", prompt)]
    roles = ["system", *(mark[mark.lastindex or 0] for mark in marks), "assistant"]
    starts, ends = [0, *(m.end() for m in marks)], [*(m.start() for m in marks), ending.start()]
    texts = [*(prompt[start:end] for start, end in zip(starts, ends, strict=True)), ending[1] or ""]
    texts = [
        _OF_THE_TEMPLATE.sub("", text) if role == "system" else text
        for role, text in zip(roles, texts, strict=True)
    ]
    return [_message(role, text) for role, text in zip(roles, texts, strict=True) if text.strip()]


def _message(role: str, text: str) -> dict[str, str]:
    return {"role": "assistant" if role == "model" else role.casefold(), "content": text.strip()}


@lru_cache(maxsize=2048)
def bare_problem(prompt: str) -> str:
    """Take off a chat template and the commonest instructions, to pair with another tool's copy."""
    asked = [turn["content"] for turn in _turns(prompt) if turn["role"] == "user"]
    prompt = asked[-1] if asked else prompt.strip()
    first = _INSTRUCTION_FIRST.match(prompt)
    framed = _QUESTION_AND_ANSWER.fullmatch(prompt)
    if first:
        prompt = prompt[first.end() :].strip()
    elif framed:
        prompt = framed[1].strip()
    last = _INSTRUCTION_LAST.search(prompt, max(len(prompt) - 300, 1))
    return prompt[: last.start()].strip() if last else prompt


def user_text(value: Any) -> str:
    """A problem's text; of a conversation, the user's last turn."""
    if type(value) is str:
        return value
    if type(value) is list:
        turns = [turn for turn in value if dig(turn, "role") == "user"]
        if turns:
            return str(assistant_text(turns[-1]))
    return as_text(value)
