"""The records of JSON Lines, of a JSON array, or of any other run of JSON objects."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, count, repeat
from typing import Any

from passk_eval.errors import PasskError
from passk_eval.tables import limits
from passk_eval.tables.record import Block, numbered, parse_float, to_blocks

_DECODER = json.JSONDecoder(parse_float=parse_float)
# Joined files bring byte-order marks; pasted ones bring comments and code fences.
_GAP = re.compile(r"[\s,\ufeff\x1a]*+(?:(?://|#|``?`?)[^\n]*+[\s,\ufeff\x1a]*+)*+")
_LONGEST_TOKEN = len("-Infinity") + 3
_BLOCK_RECORDS = 1024


def json_blocks(name: object, chunks: Iterator[str]) -> Iterator[Block]:
    """Each record is decoded whole. An array's brackets and commas only stand between records."""
    spell = numbered(name, "line")
    text, at, line = "", 0, 1
    items: Iterator[int] | None = None  # Numbers the records while an array is open.
    while True:
        start = _skip_gap(text, at)
        start_line = line + text.count("\n", at, start)
        limits.check_blank_lines(name, line, start_line)
        if text.startswith("]" if items else "[", start):
            items = None if items else count(1)
            at, line = start + 1, start_line
            continue
        records, starts = _decode(text, start, name, start_line)
        if records:
            newlines = map(text.count, repeat("\n"), starts, starts[1:])
            *lines, line = accumulate(newlines, initial=start_line)
            at = starts[-1]
            if items:
                places = list(zip(lines, items, strict=False))
                yield from _blocks(records, places, lambda p: f"{spell(p[0])} (item {p[1]})")
            else:
                yield from _blocks(records, lines, spell)
            continue
        text, start, at = text[at:], start - at, 0
        _check_size(text, spell(start_line), "Write one sample per line, without token lists.")
        # Growing by a factor decodes a long record only a few times. Near a limit it is 2.
        size = max(len(text), min(7 * len(text), limits.MAX_RECORD_ITEMS))
        more = _read(chunks, min(size, limits.MAX_RECORD - len(text)))
        if not more and (items or start < len(text)):
            raise _cut_short(spell(start_line))
        if not more:
            return
        text += more


def json_document(name: object, chunks: Iterator[str], remedy: str) -> Any:
    text = _read(chunks, limits.MAX_RECORD)
    _check_size(text, str(name), remedy)
    start = _skip_gap(text, 0)
    records, _ = _decode(text, start, name, 1 + text.count("\n", 0, start))
    if not records:
        raise _cut_short(str(name))
    return records[0]


def _skip_gap(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at


def _read(chunks: Iterator[str], size: int) -> str:
    """More than `size` characters, if there are so many."""
    parts = []
    for chunk in chunks:
        parts.append(chunk)
        size -= len(chunk)
        if size < 0:
            break
    return "".join(parts)


def _decode(text: str, start: int, name: object, line: int) -> tuple[list[Any], list[int]]:
    """The whole records from `start` on; and where each starts, and the last one ends.

    Only a fault in the first is raised, so the rows above a fault are always read.
    """
    records: list[Any] = []
    starts, end, gap = [], start, "\n{"
    decode, may_be_deep = _DECODER.raw_decode, 2 * limits.MAX_NESTING
    try:
        for _ in range(_BLOCK_RECORDS):
            record, stop = decode(text, start)
            if stop - start > may_be_deep:
                _check_depth(record)
            records.append(record)
            starts.append(start)
            end = stop
            # Files are regular, and comparing is quicker than matching.
            if not text.startswith(gap, end):
                gap = text[end : _skip_gap(text, end)] + "{"
            start = end + len(gap) - 1
    except (ValueError, RecursionError) as error:
        if not records and not _is_cut_short(error):
            raise _invalid(error, start, name, line) from None
    return records, [*starts, end]


def _check_depth(record: Any) -> None:
    level = [record] if type(record) in (dict, list) else []
    for _ in range(limits.MAX_NESTING):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) in (dict, list)
        ]
        if not level:
            return
    raise RecursionError


def _check_size(record: str, place: str, remedy: str) -> None:
    if len(record) > limits.MAX_RECORD:
        raise limits.too_long(place, limits.MAX_RECORD, remedy)
    most = limits.MAX_RECORD_ITEMS
    if len(record) > most and sum(map(record.count, ",[{")) > most:
        raise PasskError(
            f"{place}: this record has more items than the limit of {most:,}. {remedy}"
        )


def _is_cut_short(error: Exception) -> bool:
    if not isinstance(error, json.JSONDecodeError):
        return False
    rest = error.doc[error.pos : error.pos + _LONGEST_TOKEN]
    is_last_token = len(rest) < _LONGEST_TOKEN and re.fullmatch(r"[\w.+\\/-]*\s*", rest)
    return bool(is_last_token) or error.msg.startswith("Unterminated")


def _cut_short(place: str) -> PasskError:
    return PasskError(
        f"{place}: the file ends in the middle of its JSON. "
        "Let the job that writes it finish, or copy it again."
    )


def _invalid(error: Exception, start: int, name: object, line: int) -> PasskError:
    if isinstance(error, RecursionError):
        return PasskError(
            f"{name}, line {line}: this record is nested deeper than the limit of "
            f"{limits.MAX_NESTING} levels."
        )
    if not isinstance(error, json.JSONDecodeError):
        return PasskError(f"{name}, line {line}: a number has too many digits. Quote it.")
    text, at = error.doc, error.pos
    cause = error.msg.removesuffix(" at").lower()
    if text[at] == "\n":
        cause = "the line ends inside a string"
    elif "trailing comma" in cause or (text[at] in "}]" and text[:at].rstrip().endswith(",")):
        cause = "a comma follows the last item"
    elif text.startswith(("'", "True", "False", "None"), at):
        cause = "it is written as Python prints it; write it with json.dumps"
    elif "escape" in cause:
        cause = r"a backslash must be doubled, as in \\boxed"
    below = text.count("\n", start, at)
    record = f"the record that starts on line {line}" if below else "the record"
    return PasskError(
        f"{name}, line {line + below}, column {error.colno}: not valid JSON ({cause}). "
        f"Correct {record}."
    )


def _blocks(
    records: list[Any], places: Sequence[Any], spell: Callable[[Any], str]
) -> Iterator[Block]:
    if set(map(type, records)) == {dict}:
        yield from to_blocks(records, places, spell)
        return
    for record, place in zip(records, places, strict=True):
        # A list may hold one problem's samples.
        rows = record if type(record) is list else [record]
        if set(map(type, rows)) != {dict}:
            raise PasskError(
                f'{spell(place)}: expected an object with named columns, such as {{"id": 1, ...}}, '
                f"but found {str(record)[:40]!r}."
            )
        yield from to_blocks(rows, [place] * len(rows), spell)
