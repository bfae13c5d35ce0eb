"""Responses and golds that are objects or lists. Graded as they print, they would give a wrong
score and no error."""

import re
from typing import Any

from passk_eval.errors import PasskError, name_some
from passk_eval.readers.advice import likely_columns
from passk_eval.tables.cells import as_text, spell_flag
from passk_eval.tables.messages import Reply, is_printed_reply
from passk_eval.tables.paths import leaves, structured
from passk_eval.tables.record import Row, Values
from passk_eval.tables.roles import RESPONSE

_ARRAY = re.compile(r"""\[(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")\s+['"]""", re.DOTALL)
_PRINTED = ("['", '["', "{'", '{"')
_PRINTED_OBJECT = re.compile(r"\[?(?:[A-Z][a-z]+)*(?:Completion|Output|Response|Message)\(\w+=")
_ONE_RESPONSE = [name for name in RESPONSE if not name.endswith("s")]


class UnfitGold(str):
    """Of a tool's tasks, only the one that has it is left out."""

    fault = ""


def is_nested(cell: Any) -> bool:
    return type(cell) in (list, dict) or (type(cell) is str and cell[:2] in _PRINTED)


def refuse_printed_object(cell: Any, place: str) -> None:
    first = cell[0] if type(cell) is list and cell else cell
    if type(first) is str and _PRINTED_OBJECT.match(first):
        raise PasskError(
            f"{place}: the response is an object as Python prints it. Save its text, or the "
            "object as JSON, such as with `reply.model_dump()`."
        )


def check_texts(cell: Any, found: list[Reply], column: str, place: str) -> None:
    odd = next((reply.text for reply in found if type(reply.text) in (list, dict)), None)
    if isinstance(odd, dict):
        parts, row = {k: v for k, v in leaves(odd) if k not in ("role", "type")}, Row(place, odd)
        longest = max(parts, key=lambda name: _textiness(parts[name]), default="NAME")
        part = [*likely_columns("response", row), *likely_columns("gold", row), longest][0]
        part = "NAME" if part[:1].isdecimal() and type(parts.get(part)) is int else part
    elif odd is not None:
        part = f"*.{odd.index(max(odd, key=_textiness))}"
    elif type(cell) is list and [*map(type, cell)] in ([str, int], [str, float], [str, bool]):
        odd, part = cell, "0"
    elif type(cell) is list and {*map(type, cell)} == {int} and column in _ONE_RESPONSE:
        raise PasskError(
            f"{place}: `{column}` is a list of numbers. If they are tokens, decode them; if each "
            f"is an answer, add {spell_flag('response', f'{column}.*')}."
        )
    else:
        return
    raise PasskError(
        f"{place}: a response in `{column}` is {name_some([as_text(odd)])}, which is no text. "
        f"Name the part to grade, as in {spell_flag('response', f'{column}.{part}')}."
    )


def _textiness(part: Any) -> int:
    return len(part) if isinstance(part, str) else -1


def instructions_in(gold: Any) -> dict[str, Any] | None:
    """An IFEval response's gold may be an object with its instructions, or that object's text."""
    value = structured(gold)
    return value if isinstance(value, dict) and "instruction_id_list" in value else None


def gold_text(gold: Any, column: str, place: str) -> Any:
    if instructions_in(gold):
        return gold
    value = structured(gold) if is_nested(gold) else gold
    if isinstance(value, dict):
        names = likely_columns("gold", Row(place, value)) or [name for name, _ in leaves(value)]
        if len(names) == 1:
            return gold_text(Values(value).get(names[0]), f"{column}.{names[0]}", place)
        remedy = f"Name its part, as in {spell_flag('gold', '.'.join([column, *names[:1]]))}"
    elif type(value) is list and len(value) > 1 and any(type(item) is str for item in value):
        remedy = (
            f"If any one of them is right, add {spell_flag('gold', f'{column}.*')}; if all are "
            "needed, write them as one text"
        )
    else:
        return gold
    unfit = UnfitGold(as_text(gold))
    unfit.fault = f"{place}: the gold {name_some([as_text(value)])} is no text. {remedy}."
    return unfit


def unprinted(cell: Any, place: str) -> Any:
    value = structured(cell)
    # Python reads NumPy's ['a' 'b'] as one text.
    if value is not cell and type(value) is list and len(value) == 1 and _ARRAY.match(cell):
        raise PasskError(
            f"{place}: the responses are printed as a NumPy array, which may be cut short. "
            "Save the table as JSON Lines or Parquet."
        )
    return value if type(value) is list or is_printed_reply(cell) else cell
