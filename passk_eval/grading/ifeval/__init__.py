"""The IFEval grader: a response is correct when it follows every instruction of its prompt."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, get_args

from passk_eval.errors import PasskError
from passk_eval.finishes import plain_finish
from passk_eval.grading.final_part import without_reasoning
from passk_eval.grading.grade import Attempt, Grade, Outcome
from passk_eval.grading.ifeval.instructions import CHECKS, Relation, is_known

VERSION = 3


def grade(attempt: Attempt) -> Grade:
    """Strict: the response as it stands."""
    return _grade(attempt, lambda text: [text])


def grade_loose(attempt: Attempt) -> Grade:
    """Loose: each instruction may also be met without the first line, the last line, or `*`."""
    return _grade(attempt, loose_forms)


def check_gold(attempt: Attempt) -> str | None:
    try:
        read_instructions(attempt)
    except PasskError as error:
        return str(error)
    return None


def loose_forms(text: str) -> list[str]:
    lines = text.split("\n")
    trimmed = ["\n".join(kept).strip() for kept in (lines[1:], lines[:-1], lines[1:-1])]
    forms = [text, *trimmed]
    return list(dict.fromkeys([*forms, *(form.replace("*", "") for form in forms)]))


def _grade(attempt: Attempt, forms_of: Callable[[str], list[str]]) -> Grade:
    instructions = read_instructions(attempt)
    truncated = plain_finish(attempt.finish_reason) == "length"
    # Only the reasoning is taken off. What looks like a run-on question may be what was asked for.
    reply = without_reasoning(attempt.response)
    if reply is None or not reply.strip():
        return Grade(Outcome.UNANSWERED, truncated=truncated)
    forms = forms_of(reply)
    missed = [each.kind for each in instructions if not any(map(each.is_followed, forms))]
    if missed:
        return Grade(Outcome.WRONG, "missed " + ", ".join(missed), truncated=truncated)
    return Grade(Outcome.CORRECT, "followed all", truncated=truncated)


@dataclass(frozen=True)
class Instruction:
    kind: str
    arguments: Mapping[str, Any]

    def is_followed(self, text: str) -> bool:
        return bool(text.strip()) and CHECKS[self.kind](text, **self.arguments)


def read_instructions(attempt: Attempt) -> list[Instruction]:
    """From the problem's details or, for a file of responses, from a JSON object in its gold."""
    source: Any = attempt.details
    if "instruction_id_list" not in source:
        with suppress(ValueError):
            source = json.loads(attempt.gold)
    kinds, arguments = (
        source.get(key) if isinstance(source, Mapping) else None
        for key in ("instruction_id_list", "kwargs")
    )
    if not (kinds and isinstance(kinds, list | tuple) and isinstance(arguments, list | tuple)):
        raise PasskError("the ifeval grader needs the lists instruction_id_list and kwargs")
    if len(kinds) != len(arguments):
        raise PasskError(f"there are {len(kinds)} instructions, but {len(arguments)} kwargs")
    return [_instruction(str(kind), given) for kind, given in zip(kinds, arguments, strict=True)]


def _instruction(kind: str, given: Any) -> Instruction:
    if kind not in CHECKS:
        raise PasskError(f"{kind} is not one of IFEval's 25 instruction types")
    arguments = {}
    for name, annotation in CHECKS[kind].__annotations__.items():
        if name not in ("text", "return"):
            value = given.get(name) if isinstance(given, Mapping) else None
            arguments[name] = _typed(value, annotation)
            if arguments[name] is None or (name == "language" and not is_known(arguments[name])):
                raise PasskError(f"{kind} cannot use {name}={value!r}")
    return Instruction(kind, arguments)


def _typed(value: Any, annotation: Any) -> Any:
    """The value as the check's parameter is annotated, or `None` if it is no such thing."""
    if annotation is int:
        # pandas turns a column of integers and nulls into floats.
        digits = str(value).removesuffix(".0")
        return int(digits) if digits.isdecimal() else None
    if annotation is str:
        return value if isinstance(value, str) and value.strip() else None
    if annotation is Relation:
        return value if value in get_args(Relation) else None
    is_words = isinstance(value, list | tuple) and all(_typed(word, str) for word in value)
    return list(value) if is_words and value else None
