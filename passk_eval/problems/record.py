"""One row of a problem table: its id, text and gold, in the shapes that data sets give them."""

import hashlib
import json
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from passk_eval.errors import PasskError
from passk_eval.problems.benchmark import Problem
from passk_eval.tables.cells import as_id, as_text, find_column, plain_name
from passk_eval.tables.paths import structured
from passk_eval.tables.record import Row

# Each role's usual columns, in tiers. The first tier that the table has is used; columns of one
# tier have the same claim, so they must agree.
_USUAL: Mapping[str, Sequence[Sequence[str]]] = {
    "id": (["id"], ["unique_id", "problem_id", "question_id", "task_id"], ["uid", "uuid"], ["idx"]),
    "benchmark": (["benchmark"], ["data_source"], ["source"]),
    "problem": (
        ["problem", "question", "prompt"],
        ["messages"],
        ["input", "query"],
        ["text"],
        ["question_content"],
    ),
    "gold": (
        ["gold"],
        ["reward_model.ground_truth"],
        ["final_answer", "expected_answer", "ground_truth", "gold_answer", "correct_answer"],
        ["answer", "target"],
        ["gt", "answer_key", "answerkey", "label"],
        ["solution"],
    ),
}

_WORKED_ANSWER = re.compile(r"\n#### *([^\n]+)\s*\Z")
_BOX = re.compile(r"\\boxed\s*\{")


class Record:
    def __init__(self, row: Row, position: int, chosen: Mapping[str, str | None]) -> None:
        """`chosen` maps a role to the column that its flag names."""
        self.row = row
        self._position = position
        self._chosen = chosen
        self._columns = {plain_name(name): name for name in row.values}
        self._used: set[str] = set()
        self.roles: dict[str, str] = {}
        """The column that was read for each role."""

    def error(self, message: str) -> PasskError:
        return PasskError(f"{self.row.place}: {message}")

    def get(self, name: str) -> Any:
        """The cell under this header, whatever its case; `a.b` looks inside column `a`."""
        if name in self.row.values:
            return self.row.values[name]
        if plain_name(name) in self._columns:
            return self.row.values[self._columns[plain_name(name)]]
        outer, dot, inner = name.rpartition(".")
        value = structured(self.get(outer)) if dot else None
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        return value.get(inner) if isinstance(value, Mapping) else None

    def put(self, name: str, value: Any) -> None:
        self.row = Row(self.row.place, {**self.row.values, self._columns[plain_name(name)]: value})

    def has(self, name: str) -> bool:
        return plain_name(name) in self._columns or self.get(name) is not None

    def need(self, name: str) -> Any:
        value = self.get(name)
        if is_blank(value):
            columns = ", ".join(self.row.values)
            raise self.error(
                f"this benchmark needs a value in {name!r}. The columns are {columns}."
            )
        return value

    def column(self, role: str, *preferred: str, required: bool = True) -> str | None:
        """The column that plays `role`: by its flag, else one of `preferred`, else a usual one."""
        chosen = self._chosen.get(role)
        tiers = [[chosen]] if chosen else [*([name] for name in preferred), *_USUAL[role]]
        for tier in tiers:
            present = [name for name in tier if self.has(name)]
            if present:
                self._check_unambiguous(role, present)
                self._used.update(plain_name(name) for name in present)
                self.roles[role] = present[0]
                return present[0]
        names = [name for tier in tiers for name in tier]
        return find_column(self.row, role, names, chosen, required=required or bool(chosen))

    def _check_unambiguous(self, role: str, names: Sequence[str]) -> None:
        if len(self._columns) < len(self.row.values):
            # Refuses two headers that differ in case alone.
            find_column(self.row, role, names, self._chosen.get(role), required=False)
        if len({as_text(self.get(name)).strip() for name in names}) > 1:
            raise self.error(
                f"the columns {' and '.join(map(repr, names))} differ, and each could be the "
                f"{role}. Choose one with --{role}-column."
            )

    def value(self, role: str, *preferred: str) -> Any:
        name = self.column(role, *preferred)
        value = self.get(name or "")
        if is_blank(value):
            raise self.error(
                f"the {role} in column {name!r} is empty. Fill it in, remove the row, "
                f"or name another column with --{role}-column."
            )
        return value

    def id(self, *preferred: str) -> str | None:
        """`None` if the table has no ids."""
        if self.column("id", *preferred, required=False) is None:
            return None
        return as_id(self.value("id", *preferred))

    def id_or_row_number(self, *preferred: str, first: int = 0) -> str:
        """For a set in a published order, whose rows other harnesses count from `first` too."""
        self.roles.setdefault("id", "its row number")
        return self.id(*preferred) or str(first + self._position)

    def is_true(self, name: str) -> bool:
        return as_text(self.get(name)).strip().casefold() in ("true", "yes", "1", "1.0")

    def tolerance(self, name: str) -> float | None:
        cell = self.get(name)
        if is_blank(cell):
            return None
        with suppress(ValueError):
            number = float(as_text(cell))
            if 0 <= number < math.inf:
                return number
        raise self.error(f"{name} is {as_text(cell)!r}. Write a tolerance such as 0.01.")

    def others(self) -> dict[str, Any]:
        """The cells that no role has used, as JSON data."""
        cells = {
            name: value
            for name, value in self.row.values.items()
            if plain_name(name) not in self._used and not is_blank(value)
        }
        return dict(json.loads(json.dumps(cells, default=str)))


def content_id(text: str) -> str:
    """An id that survives sorting, filtering and adding rows."""
    words = " ".join(text.split())
    return hashlib.sha256(words.encode(errors="replace")).hexdigest()[:12]


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or value != value or value == []


def read_problem(record: Record, *, id: str | None, gold: str, **details: Any) -> Problem:
    """The problem in this row. Without an id, it gets one made from its text."""
    text, messages = _read_text(record)
    if id is None:
        id = content_id("\n".join(message["content"] for message in messages) or text)
    return Problem(id, text, gold, details, messages)


def _read_text(record: Record) -> tuple[str, tuple[Mapping[str, str], ...]]:
    """The problem's text and, where the cell is a conversation, its messages."""
    conversation = structured(record.get("prompt"))
    # verl trains on `prompt`, whatever other wording of the question the row carries along.
    value = record.value("problem", *(["prompt"] if _is_conversation(conversation) else []))
    turns = structured(value)
    if _is_conversation(turns):
        messages = tuple(
            {"role": turn["role"], "content": _content(record, turn)} for turn in turns
        )
        if messages[-1]["role"] != "user":
            raise record.error(
                f"the conversation ends with a turn of the {messages[-1]['role']!r}, which may "
                "give the answer away. End it with the user's turn."
            )
        return messages[-1]["content"], messages
    if isinstance(value, list | Mapping):
        raise record.error(
            "the problem is neither text nor a list of {role, content} messages. "
            "Name the column of problem texts with --problem-column."
        )
    return as_text(value), ()


def _is_conversation(value: Any) -> bool:
    turns = value if isinstance(value, list) else []
    return bool(turns) and all(
        isinstance(t, Mapping) and {"role", "content"} <= set(t) for t in turns
    )


def _content(record: Record, turn: Mapping[str, Any]) -> str:
    content = turn["content"]
    if isinstance(content, list) and all(
        isinstance(part, Mapping) and part.get("type") == "text" for part in content
    ):
        content = "".join(as_text(part.get("text")) for part in content)
    if not isinstance(content, str) or not content.strip():
        raise record.error("a message is empty, or holds more than text. Remove the row.")
    return content


def read_gold(record: Record) -> str:
    """The gold, taken out of a list of one, or out of the worked solution that it ends."""
    value = record.value("gold")
    listed = structured(value)
    # In a cell, ['2'] is a list, but [2] may be a matrix.
    if (
        isinstance(listed, list)
        and len(listed) == 1
        and (listed is value or type(listed[0]) is str)
    ):
        value = listed[0]
    gold = as_text(value).strip()
    worked = _WORKED_ANSWER.search(gold)
    if worked:
        gold = worked[1].strip()
    elif (record.column("gold") or "").casefold() == "solution":
        gold = _solution_answer(record, gold)
    if not gold:
        raise record.error("the gold is empty. Fill it in, or remove the row.")
    return gold


def _solution_answer(record: Record, solution: str) -> str:
    from passk_eval.grading.math.spelling import closing_brace

    boxes = list(_BOX.finditer(solution))
    if not boxes and "\n" not in solution and not re.search(r"(?:\b[A-Za-z]{2,} +){3}", solution):
        return solution
    end = closing_brace(solution, boxes[-1].end(), len(solution)) if boxes else None
    if end is not None:
        return solution[boxes[-1].end() : end].strip()
    raise record.error(
        r"the solution has no \boxed{} answer to serve as the gold. "
        "Box it, or name the column of gold answers with --gold-column."
    )
