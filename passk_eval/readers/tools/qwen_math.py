"""Qwen2.5-Math's and limit-of-RLVR's `test_..._seed<s>_t<temperature>_....jsonl`."""

import re

from passk_eval.options import Options
from passk_eval.readers.columns import Columns, Layout
from passk_eval.readers.result_file import ResultFile
from passk_eval.tables.record import Row
from passk_eval.tables.rows import Table

_NAME = re.compile(r"_seed(\d+)_t(\d+(?:\.\d+)?(?:e-\d\d)?)")
_PROMPT_TYPE = re.compile(r"[^_]+_(.+)_-?\d+_seed")
_LAYOUT = Layout(
    id=("idx",),
    benchmark=("benchmark",),
    problem=("question",),
    gold=("gt",),
    prompt=lambda row: row.get("prompt"),
    response=("code",),
    correct=("score",),
    answer=("pred",),
    finish_reason=("finish_reason",),
)


def matches(row: Row) -> bool:
    names = row.values.keys()
    return {"idx", "gt"} <= names and not names.isdisjoint(("code", "score"))


def open_file(table: Table, first: Row, options: Options) -> ResultFile:
    path = table.path
    columns = Columns(_LAYOUT, first, options)
    name = _NAME.search(path.name)
    settings: dict[str, object] = {"temperature": float(name[2])} if name else {}
    prompt = _PROMPT_TYPE.match(path.name)
    if prompt:
        settings["prompt_type"] = prompt[1]
    return columns.file(
        table,
        format="Qwen2.5-Math output",
        tool="Qwen2.5-Math",
        natural_ids=columns.columns["id"] != "idx" or "problem" not in columns.columns,
        settings=settings,
        seed=name[1] if name else None,
        named_by_folder=not table.in_memory,
    )
