"""OpenCompass' `predictions/<model>/<data set>.json`, and the details in its `results/`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from passk_eval.errors import PasskError
from passk_eval.options import Options
from passk_eval.problems.record import content_id
from passk_eval.readers.columns import Columns, Layout, any_of
from passk_eval.readers.result_file import LeftOut, ResultFile, table_stem
from passk_eval.tables.cells import as_text
from passk_eval.tables.messages import bare_problem, conversation, user_text
from passk_eval.tables.record import Row, Values, blocks_of, dig, dig_fields
from passk_eval.tables.rows import Table

_ROLES = {"HUMAN": "user", "BOT": "assistant", "SYSTEM": "system"}
_REPEAT = re.compile(r"[-_]run[-_]?\d+$")


def is_opencompass(row: Row) -> bool:
    names = dig_fields(next(iter(_entries(row).values()), None)).keys()
    is_likelihood = "prediction" in names and any(name.startswith("label: ") for name in names)
    return is_likelihood or not names.isdisjoint(
        ("origin_prompt", "origin_prediction", "example_abbr")
    )


def open_opencompass(table: Table, first: Row, options: Options) -> ResultFile:
    path, row = table.path, next(_rows(table.path, first))
    if path.name.startswith("tmp_"):
        raise LeftOut(f"{path} is unfinished: OpenCompass is still filling it. Let the job finish.")
    if row.values.keys().isdisjoint(("origin_prompt", "prompt", "example_abbr")):
        raise LeftOut(
            f"{path} is an OpenCompass perplexity task: it holds no generated text, so it has no "
            "pass@k. Run the data set's _gen variant."
        )
    is_result, name = "details" in first.values, _data_set(path)
    layout = Layout(
        id=["example_abbr"] if "example_abbr" in row.values else _id,
        benchmark=lambda _: name,
        problem=lambda row: bare_problem(user_text(conversation(_messages(row)))),
        gold=(lambda row: row.get("references")) if is_result else _gold,
        prompt=_messages,
        extras=lambda row: dig_fields(row, "gold"),
        response=["origin_prediction" if is_result else "prediction"],
        correct=["correct", "is_correct", "cascade_correct"],
    )
    columns, folder = Columns(layout, row, options), path.absolute().parent
    return columns.file(
        table,
        lambda: blocks_of((each for row in table.rows() for each in _rows(path, row)), 64),
        format="OpenCompass results" if is_result else "OpenCompass predictions",
        tool="OpenCompass",
        natural_ids=not callable(columns.columns["id"]),
        model=folder.name if folder.parent.name in ("predictions", "results") else None,
        is_summary=is_result,
    )


def _entries(document: Row) -> dict[str, Any]:
    entries = document.values.get("details", document.values)
    if isinstance(entries, list):
        return {str(number): entry for number, entry in enumerate(entries)}
    return {k: v for k, v in entries.items() if k.isdecimal()} if isinstance(entries, dict) else {}


def _rows(path: Path, document: Row) -> Iterator[Row]:
    for key, entry in _entries(document).items():
        if not isinstance(entry, dict):
            raise PasskError(f"{path}, entry {key} is not an object, so the file is damaged.")
        yield Row(f"{path}, entry {key}", Values(entry))


def _data_set(path: Path) -> str:
    """Less the number of a shard, or of a repeated run."""
    name = table_stem(path)
    whole, _, shard = name.rpartition("_")
    if shard == "0" or (shard.isdecimal() and path.with_name(f"{whole}_0.json").is_file()):
        name = whole
    return _REPEAT.sub("", name) or name


def _id(row: Any) -> str:
    """The keys start again in each shard, and run on through the `n` copies of the data set."""
    prompt = as_text(conversation(_messages(row)))
    return prompt and content_id(f"{prompt} {as_text(row.get('gold', row.get('references')))}")


def _messages(row: Any) -> Any:
    prompt = row.get("origin_prompt", row.get("prompt"))
    if type(prompt) is not list:
        return prompt
    return list(map(_message, prompt))


def _message(turn: Any) -> dict[str, Any]:
    if type(turn) is str:
        return {"role": "user", "content": turn}
    role = as_text(dig(turn, "role")) or "user"
    return {"role": _ROLES.get(role, role), "content": dig(turn, "prompt") or dig(turn, "content")}


def _gold(row: Any) -> Any:
    gold = row.get("gold")
    if dig(gold, "instruction_id_list"):
        return None
    return any_of(gold)
