"""verl's dumps of a step (`<step>.jsonl`), and the Parquet files of its generation script."""

import re
from collections.abc import Iterator, Mapping
from itertools import filterfalse, groupby
from typing import Any

from passk_eval.errors import PasskError
from passk_eval.evaluation import UNNAMED_BENCHMARK
from passk_eval.options import Options
from passk_eval.problems.record import content_id
from passk_eval.readers.columns import Columns, Layout, any_of
from passk_eval.readers.plain import training_step
from passk_eval.readers.result_file import ResultFile
from passk_eval.tables.cells import as_id, as_reward, as_text, as_verdict
from passk_eval.tables.messages import bare_problem, user_text
from passk_eval.tables.record import Row, Values, blocks_of, dig
from passk_eval.tables.rows import Table

_TURN = re.compile(r"([\da-f-]{36}_\d+)_\d+")
_PADDING = re.compile(r"pad[\da-f]{32}(?:_\d+)*")
_ROWS_AT_ONCE = 64


def is_verl(row: Row) -> bool:
    names = row.values.keys()
    if {"input", "output"} <= names:
        return "gts" in names or ({"score", "step"} <= names and "id" not in names)
    return {"prompt", "reward_model", "responses"} <= names


def open_verl(table: Table, first: Row, options: Options) -> ResultFile:
    path = table.path
    is_dump = "output" in first.values
    step = training_step(first)
    if is_dump:
        first = _sample([next(filterfalse(_is_padding, table.rows()), first)])
        columns = Columns(_DUMP, first, options)
        stem = path.name.partition(".")[0]
        if step is None and stem.isdecimal():
            step = int(stem)
    else:
        columns = Columns(_GENERATION, first, options)
    return columns.file(
        table,
        lambda: blocks_of(_dumped(table, first), _ROWS_AT_ONCE) if is_dump else table.blocks(),
        format="verl dump" if is_dump else "verl generation",
        tool="verl",
        step=step,
    )


def _dumped(table: Table, first: Row) -> Iterator[Row]:
    step = as_id(first.values.get("step"))
    for _, turns in groupby(filterfalse(_is_padding, table.rows()), _rollout):
        row = _sample(list(turns))
        other = as_id(row.values.get("step"))
        if other != step:
            raise PasskError(
                f"{row.place}: this sample is from step {other}, and those above are from step "
                f"{step}. Each step is a checkpoint of its own: keep it in its own file."
            )
        yield row


def _is_padding(row: Row) -> bool:
    """verl fills a batch up with rows of special tokens alone, which it dumps with the rest."""
    values = row.values
    is_empty = not (as_text(values.get("input")) + as_text(values.get("output"))).strip()
    is_marked = bool(as_verdict(values.get("is_padding")))
    return is_empty or is_marked or bool(_PADDING.fullmatch(as_text(values.get("uid"))))


def _rollout(row: Row) -> str:
    """An agent's rollout has a row for each turn, numbered at the end of `uid`."""
    turn = _TURN.fullmatch(as_text(row.values.get("uid")))
    return turn[1] if turn else row.place


def _sample(turns: list[Row]) -> Row:
    values = Values(turns[-1].values, input=turns[0].values.get("input"))
    # With several reward functions, the columns that one of them lacks are null in its rows.
    if values.get("acc") is None:
        values.pop("acc", None)
        if values.get("pred") is None:
            values.pop("pred", None)
    if values.get("pred") == "[INVALID]":
        values["pred"] = ""
    return Row(turns[-1].place, values)


def _id(prompt: Any, truth: Any) -> str:
    """Of the whole prompt, since the task may stand in an earlier turn than the user's last."""
    return as_text(prompt).strip() and content_id(f"{as_text(prompt)} {as_id(truth)}")


def _benchmark(row: Mapping[str, Any]) -> str:
    """DeepScaleR's data sets leave `data_source` empty."""
    return as_id(row.get("benchmark")) or as_id(row.get("data_source")) or UNNAMED_BENCHMARK


def _gold(truth: Any) -> Any:
    # Search tasks keep their acceptable answers under "target".
    return any_of(truth["target"] if isinstance(dig(truth, "target"), list) else truth)


_DUMP = Layout(
    id=lambda row: _id(row.get("input"), row.get("gts")),
    benchmark=_benchmark,
    problem=lambda row: bare_problem(user_text(row.get("input"))),
    gold=lambda row: _gold(row.get("gts")),
    prompt=lambda row: row.get("input"),
    response=("output",),
    correct=("acc", "score"),
    as_verdict=as_reward,  # `acc` is often a copy of the reward.
    answer=("pred",),
    finish_reason=("finish_reason",),
)
_GENERATION = Layout(
    id=lambda row: _id(row.get("prompt"), dig(row, "reward_model", "ground_truth")),
    benchmark=_benchmark,
    problem=lambda row: bare_problem(user_text(row.get("prompt"))),
    gold=lambda row: _gold(dig(row, "reward_model", "ground_truth")),
    prompt=lambda row: row.get("prompt"),
    response=("responses",),
)
