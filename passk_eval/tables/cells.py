"""What a cell means, and which column plays which part."""

import json
import re
import shlex
import unicodedata
from collections.abc import Callable, Sequence
from decimal import Decimal
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, TypeVar

from passk_eval.errors import PasskError, name_some
from passk_eval.tables.paths import leaves
from passk_eval.tables.record import Row, Spelled

T = TypeVar("T")

_DECIMAL = re.compile(r"[+-]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([eE][+-]?\d{1,2})?", re.ASCII)
# An exponent needs a point or a sign here, so that a hash such as 12e3 stays as it is.
_FLOAT_ID = re.compile(r"-?(0|[1-9]\d*)(\.0+|\.\d+[eE][+-]?\d+|[eE]\+\d+)", re.ASCII)
_WORD_ID = re.compile(r"[A-Za-z][!-~]*")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([, '_’]\d{3})+(\.0+)?")
_POINT_OR_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_COMMA_ZERO = re.compile(r"(\d+),0{1,2}")
_REWARD = re.compile(r"(?i)reward|score")
_VERDICTS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y", "correct", "right", "pass", "passed"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n", "incorrect", "wrong", "fail", "failed"), False),
    # The rulings of programming contests' judges, and of judge models.
    **dict.fromkeys(("ac", "ok", "accepted", "success", "solved", "✓", "✔", "✅"), True),
    **dict.fromkeys(
        (
            "wa", "tle", "mle", "ole", "re", "rte", "ce", "pe", "wrong_answer", "runtime_error",
            "time_limit_exceeded", "memory_limit_exceeded", "output_limit_exceeded",
            "compile_error", "compilation_error", "presentation_error", "timeout", "timed_out",
            "failure", "unsolved", "not_attempted", "✗", "✘", "❌",
        ),
        False,
    ),
    # A spreadsheet writes booleans in its own language.
    **dict.fromkeys(("wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "истина"), True),
    **dict.fromkeys(("falsch", "faux", "falso", "onwaar", "ложь"), False),
}  # fmt: skip


def as_text(value: Any) -> str:
    """The cell as it was written; "" for a null or NaN."""
    if isinstance(value, str):
        return value
    if isinstance(value, Spelled):
        return value.text
    if value is None or (isinstance(value, float) and value != value):
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, list):
        items = (
            json.dumps(v, ensure_ascii=False) if isinstance(v, str) else as_text(v) for v in value
        )
        return f"[{', '.join(items)}]"
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def as_id(value: Any) -> str:
    """7, "7", 7.0 and " 7.0" are all "7"; "007" and "1.10" stay as they are."""
    if type(value) is int:
        return str(value)
    if type(value) is str and (value.isdecimal() or _WORD_ID.fullmatch(value)):
        return value
    text = as_text(value).strip()
    if not text.isascii():
        return unicodedata.normalize("NFC", text)
    if isinstance(value, float) or _FLOAT_ID.fullmatch(text):
        whole = _whole(text)
        return text if whole is None else str(whole)
    return text


def as_ids(cells: Sequence[Any]) -> list[str]:
    """Most columns of ids are whole numbers, which need no look one by one."""
    kinds = set(map(type, cells))
    if kinds == {int} or (kinds == {str} and "".join(cells).isdecimal()):
        return list(map(str, cells))
    return convert_all(as_id, cells)


def as_count(value: Any, place: str, column: str) -> int:
    if type(value) is int and value >= 0:
        return value
    if type(value) is str and value.isdecimal() and len(value) < 20:
        return int(value)
    text = unicodedata.normalize("NFKC", as_text(value)).strip()
    if isinstance(value, str) and _POINT_OR_THOUSANDS.fullmatch(text):
        raise PasskError(
            f"{place}: `{column}` is {text}, where the point could mark decimals or thousands. "
            "Write the whole number in plain digits."
        )
    if _THOUSANDS.fullmatch(text):
        text = re.sub(r"[^\d.]", "", text)
    count = _whole(text)
    if count is None or count < 0:
        raise PasskError(
            f"{place}: `{column}` is {_shown(value)}, but it must be a whole number, 0 or more."
        )
    return count


def as_verdict(value: Any) -> bool | None:
    """`None` if it is neither right nor wrong."""
    if type(value) is bool:
        return value
    text = unicodedata.normalize("NFKC", as_text(value)).strip().casefold()
    if text in _VERDICTS:
        return _VERDICTS[text]
    whole = _whole(text)
    return _VERDICTS.get(text.replace(" ", "_") if whole is None else str(whole))


def as_reward(value: Any) -> bool | None:
    """Any but 1, 0 and -1 may pay for the format. Other columns may have -1 for a lost value."""
    return False if as_id(value) == "-1" else as_verdict(value)


def verdict_reader(column: str) -> Callable[[Any], bool | None]:
    return as_reward if _REWARD.search(column) else as_verdict


def convert_all(convert: Callable[[Any], T], cells: Sequence[Any]) -> list[T]:
    """Each distinct cell once, where equal cells are sure to be alike: 1, 1.0 and True are not."""
    alike = set(map(type, cells)) in ({str}, {int}, {bool}, {float})
    distinct = set(cells) if alike else cells
    if 2 * len(distinct) <= len(cells):
        convert = dict(zip(distinct, map(convert, distinct), strict=True)).__getitem__
    return list(map(convert, cells))


def spell_flag(role: str, column: str | None = None) -> str:
    """As it would be typed in a shell."""
    flag = f"--{role.replace('_', '-')}-column"
    return flag if column is None else f"{flag} {shlex.quote(column)}"


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """ " Task ID" and "task-id" are both "task_id"."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


def last_words(path: str) -> str:
    """ "trainer/globalStep" is global_step."""
    return plain_name(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", re.split(r"[./]", path)[-1]))


def find_column(
    row: Row, role: str, names: Sequence[str], chosen: str | None, *, required: bool = True
) -> str | None:
    """The key of the `chosen` column, or else of the first of `names` that the row has.

    `role` is as in the flag --ROLE-column. A chosen column must exist, required or not.
    """
    flag = spell_flag(role)
    for name in names if chosen is None else [chosen]:
        matches = [key for key in row.values if plain_name(key) == plain_name(name)]
        if chosen in matches and f"{chosen} " not in matches:
            return chosen
        if len(matches) > 1:
            raise PasskError(
                f"{row.place}: {len(matches)} columns are called `{name}`. Rename all but one."
            )
        if matches:
            return matches[0]
        if ("." in name or name.endswith("*")) and row.values.get(name, row) is not row:
            return name
    if chosen is None and not required:
        return None
    columns = name_some(row.values, 20) or "none"
    if chosen is not None:
        paths = [path for path, _ in leaves(row.values)]
        last = chosen.rpartition(".")[2]
        close = [p for p in paths if p.endswith(f".{last}")] or get_close_matches(chosen, paths, 1)
        hint = f" Did you mean {spell_flag(role, close[0])}?" if close else ""
        raise PasskError(
            f"{row.place}: there is no column `{chosen}`, which {flag} names. "
            f"The columns are: {columns}.{hint}"
        )
    raise PasskError(
        f"{row.place}: there is no `{names[0]}` column. The columns are: {columns}. "
        f"Name the right one with {flag}."
    )


def usual_column(row: Row, names: Sequence[str]) -> str | None:
    """The key of the first of `names` that the row has."""
    return find_column(row, "", names, None, required=False)


def usual_cell(row: Row, names: Sequence[str]) -> Any:
    return row.values.get(usual_column(row, names) or "")


def _whole(text: str) -> int | None:
    comma = _COMMA_ZERO.fullmatch(text)
    if comma:
        text = comma[1]
    if not _DECIMAL.fullmatch(text):
        return None
    number = Decimal(text)
    return int(number) if number == int(number) else None


def _shown(value: Any) -> str:
    text = as_text(value).strip()
    return f"`{name_some([text])}`" if text else "empty"
