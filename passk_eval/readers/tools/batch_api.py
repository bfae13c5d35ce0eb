"""The output of OpenAI's, vLLM's and Anthropic's batch jobs, to whose rows golds were added."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from passk_eval.options import Options
from passk_eval.readers.columns import rows_that_ran
from passk_eval.readers.plain import open_plain
from passk_eval.readers.result_file import ResultFile
from passk_eval.tables import roles
from passk_eval.tables.cells import as_id
from passk_eval.tables.record import Block, Row, Values, blocks_of, dig
from passk_eval.tables.rows import Table

# Each request needs an id of its own, so a problem that is asked again gets a suffix.
_SAMPLE = re.compile(r"(.*\d.*?)[-_#:/|.]+(?:s|sample|r|rep|repeat|run|try|seed|n)[-_=]?(\d+)")
_ANY_NUMBER = re.compile(r"(.*\d.*?)[-_#:/|.]+\d+")


def matches(row: Row) -> bool:
    values = row.values
    is_answer = dig(values, "response", "status_code") or dig(values, "result", "type")
    return "custom_id" in values and bool(is_answer or values.get("error"))


def open_file(table: Table, first: Row, options: Options) -> ResultFile:
    suffix = _ANY_NUMBER if _numbers_samples(table) else _SAMPLE

    def read(*_: Any) -> Iterator[Block]:
        return blocks_of(_answered(table, suffix), 64)

    answered = replace(table, read=read)
    return replace(open_plain(answered, next(answered.rows()), options), format="batch output")


def _numbers_samples(table: Table) -> bool:
    """In q7_3 the 3 may be a sample's number or a problem's. The golds tell which."""
    golds: dict[str, str] = {}
    total = 0
    for row in table.rows():
        numbered = _ANY_NUMBER.fullmatch(as_id(row.values.get("custom_id")))
        found = (row.values.get(name) for name in (*roles.GOLD, *roles.ANSWER))
        gold, total = next(filter(None, map(as_id, found)), ""), total + 1
        if not numbered or not gold or golds.setdefault(numbered[1], gold) != gold:
            return False
    return 2 * len(golds) <= total


def _answered(table: Table, suffix: re.Pattern[str]) -> Iterator[Row]:
    for row in rows_that_ran(table, table.rows(), _has_failed):
        values = Values(row.values)
        values.setdefault("response", _reply(row))
        values.setdefault("model", dig(_reply(row), "model"))
        numbered = suffix.fullmatch(as_id(values.get("custom_id")))
        if numbered:
            values["custom_id"] = numbered[1]
        yield Row(row.place, values)


def _reply(row: Row) -> Any:
    return dig(row.values, "result", "message") or dig(row.values, "response", "body")


def _has_failed(row: Row) -> bool:
    return bool(not _reply(row) or row.values.get("error") or dig(_reply(row), "error"))
