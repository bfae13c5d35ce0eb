"""NeMo Gym's rollouts: a row for each, with the request, the model's response and the reward."""

from collections.abc import Iterator
from typing import Any

from passk_eval.evaluation import UNNAMED_BENCHMARK
from passk_eval.options import Options
from passk_eval.problems.record import content_id
from passk_eval.readers.columns import Columns, Layout
from passk_eval.readers.locate import table_stem
from passk_eval.readers.result_file import NotResults, ResultFile
from passk_eval.readers.settings import sampling_settings
from passk_eval.tables.cells import as_id, as_text
from passk_eval.tables.messages import assistant_text, bare_problem, user_text
from passk_eval.tables.record import Block, Row, dig, dig_fields
from passk_eval.tables.rows import Table, file_table

_REQUEST = "responses_create_params"
_TASK, _ROLLOUT = "_ng_task_index", "_ng_rollout_index"


def matches(row: Row) -> bool:
    return _REQUEST in row.values or _TASK in row.values


def open_file(table: Table, first: Row, options: Options) -> ResultFile:
    names = first.values.keys()
    if "_ng_failure_class" in names or names.isdisjoint(("reward", "response")):
        raise NotResults(
            f"{table.path} holds NeMo Gym's tasks or failed attempts, and no rewards. "
            "Name the file of its rollouts."
        )
    layout = Layout(
        id=[_TASK] if _TASK in first.values else _content_id,
        benchmark=_agent,
        problem=lambda row: bare_problem(user_text(_prompt(row))),
        gold=["expected_answer", "answer"],
        prompt=_prompt,
        response=_last_reply,
        correct=["reward"],
        finish_reason=_finish_reason,
        tokens=["response.usage.output_tokens"],
        index=[_ROLLOUT],
    )
    request = dig_fields(first.values, _REQUEST)
    return Columns(layout, first, options).file(
        table,
        lambda: _blocks(table),
        format="NeMo Gym rollouts",
        tool="NeMo Gym",
        natural_ids=bool(options.id_column),
        settings=sampling_settings(request | {"max_tokens": request.get("max_output_tokens")}),
        model=as_text(dig(first.values, "response", "model")) or None,
    )


def _blocks(table: Table) -> Iterator[Block]:
    """Failed attempts are kept in a file of their own, even those that later went through."""
    path = table.path.with_name(f"{table_stem(table.path)}_failures.jsonl")
    failed = set()
    if not table.in_memory and path.is_file():
        failed = {key for block in file_table(path).blocks() for key in _keys(block)}
    for block in table.blocks():
        if failed:
            failed.difference_update(_keys(block))
        yield block
    if failed:
        table.note(
            "missing_samples",
            f"{len(failed):,} rollouts in {path} failed, and are left out. If long ones failed "
            "more often, the score is too high. Collect them again.",
        )


def _keys(block: Block) -> Iterator[tuple[str, str]]:
    return zip(map(as_id, block.column(_TASK)), map(as_id, block.column(_ROLLOUT)), strict=True)


def _agent(row: Any) -> str:
    """One file may hold the tasks of several environments, each played by its own agent."""
    name = as_text(dig(row, "agent_ref", "name"))
    return name.removesuffix("_agent").removesuffix("_simple") or UNNAMED_BENCHMARK


def _prompt(row: Any) -> Any:
    given = dig(row, _REQUEST, "input")
    return [item for item in given if dig(item, "role")] if type(given) is list else given


def _content_id(row: Any) -> str:
    """Older versions do not number the tasks."""
    names = ("id", "uuid", "task_id", "instance_id", "expected_answer")
    return content_id(as_text([dig(row, _REQUEST, "input"), *map(row.get, names)]))


def _last_reply(row: Any) -> str | None:
    output = dig(row, "response", "output")
    if type(output) is not list:
        return None
    said = [str(assistant_text(item)) for item in output if dig(item, "role") == "assistant"]
    calls = [as_text(item) for item in output if dig(item, "type") == "function_call"]
    return next(filter(None, [*said[::-1], *calls[::-1]]), "")


def _finish_reason(row: Any) -> str | None:
    if dig(row, "response", "incomplete_details", "reason") == "max_output_tokens":
        return "length"
    return "stop" if dig(row, "response", "status") == "completed" else None
