"""The rollouts of RL environments, a row for each: verifiers and NeMo Gym."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from passk_eval.errors import PasskError
from passk_eval.evaluation import UNNAMED_BENCHMARK
from passk_eval.options import Options
from passk_eval.problems.record import content_id
from passk_eval.readers.advice import verdict_columns
from passk_eval.readers.columns import Columns, Layout, rows_that_ran
from passk_eval.readers.result_file import (
    NotResults,
    ResultFile,
    read_side_file,
    sampling_settings,
    table_stem,
)
from passk_eval.tables.cells import as_id, as_reward, as_text
from passk_eval.tables.messages import assistant_text, bare_problem, status_of, user_text
from passk_eval.tables.record import Block, Row, Values, blocks_of, dig, dig_fields
from passk_eval.tables.rows import Table, file_table

_JUDGES_THE_ANSWER = re.compile(r"correct|check_answer|exact_match|accuracy")
_MODEL_S_OWN_ERRORS = ("ToolError", "ToolParseError", "ToolCallError", "OverlongPromptError")
_REQUEST = "responses_create_params"
_TASK, _ROLLOUT = "_ng_task_index", "_ng_rollout_index"


def is_verifiers(row: Row) -> bool:
    names = row.values.keys()
    if {"task", "traces", "ok"} <= names:
        return True
    is_rollout = {"prompt", "completion", "reward"} <= names
    # Scripts of other people use these names too, and then may have verdicts beside the reward.
    is_theirs = "task" in names or {"example_id", "timing"} <= names
    return is_rollout and is_theirs and names.isdisjoint(("gold", "problem_id", "task_id"))


def open_verifiers(table: Table, first: Row, options: Options) -> ResultFile:
    """`results.jsonl`, and the `traces.jsonl` of its v1."""
    about = {} if table.in_memory else read_side_file(table.path.with_name("metadata.json"))
    # Without that file, a run is still in ENVIRONMENT--MODEL/HASH/.
    folder, named, _ = table.path.absolute().parent.parent.name.partition("--")
    environment = dig(about, "env_id") or dig(about, "env") or dig(first.values, "env", "id")
    benchmark = as_text(environment).rpartition("/")[2] or (named and folder) or UNNAMED_BENCHMARK

    def rollouts() -> Iterator[Row]:
        rows = map(_of_episode, table.rows()) if "traces" in first.values else table.rows()
        return rows_that_ran(table, rows, _has_failed, _planned(about))

    layout = Layout(
        id=["example_id"] if "example_id" in first.values else _ids(rollouts()),
        benchmark=lambda row: as_id(row.get("benchmark")) or benchmark,
        problem=lambda row: bare_problem(user_text(row.get("prompt"))),
        gold=["answer"],
        prompt=lambda row: row.get("prompt"),
        extras=lambda row: dig_fields(row, "info"),
        response=_last_reply,
        correct=[_verdict(rollouts)],
        finish_reason=_finish_reason,
        tokens=["token_usage.output_tokens"],
    )
    return Columns(layout, next(rollouts()), options).file(
        table,
        lambda: blocks_of(rollouts(), 64),
        format="verifiers results",
        tool="verifiers",
        natural_ids=bool(options.id_column),
        settings=sampling_settings(dig(about, "sampling_args") or about),
        model=as_text(dig(about, "model")) or None,
    )


def _planned(about: Any) -> int:
    problems, each = dig(about, "num_examples"), dig(about, "rollouts_per_example")
    return problems * each if type(problems) is type(each) is int else 0


def _has_failed(row: Row) -> bool:
    """A bad tool call is the model's failure, and keeps its reward. An outage is no sample."""
    error = as_text(row.values.get("error") or None)
    return bool(error) and not any(name in error for name in _MODEL_S_OWN_ERRORS)


def _ids(rows: Iterator[Row]) -> Any:
    """Some versions number the rows as if each problem's rollouts stood together, when they do
    not. Then only the content tells the problems apart."""
    contents: dict[str, str] = {}
    for row in rows:
        id, content = as_id(row.values.get("id")), _content_id(row.values)
        if not id or contents.setdefault(id, content) != content:
            return _content_id
    return ["id"]


def _content_id(row: Any) -> str:
    return content_id(as_text([row.get(name) for name in ("prompt", "answer", "info")]))


def _verdict(rollouts: Callable[[], Iterator[Row]]) -> str:
    """The reward may also pay for the format. Then the one function that judges the answer."""
    if all(as_reward(row.values.get("reward")) is not None for row in rollouts()):
        return "reward"
    paths = {path.removeprefix("metrics."): path for path in verdict_columns(rollouts())[::-1]}
    names = list(filter(_JUDGES_THE_ANSWER.match, paths))
    return paths[names[0]] if len(names) == 1 else "reward"


def _last_reply(row: Any) -> str:
    completion = row.get("completion")
    if type(completion) is not list:
        return as_text(completion)
    said = [turn for turn in completion if dig(turn, "role") == "assistant"]
    if not said:
        return ""
    return str(assistant_text(said[-1])) or as_text(said[-1].get("tool_calls") or None)


def _finish_reason(row: Any) -> str | None:
    if "is_truncated" not in row:
        return None
    return "length" if row["is_truncated"] else "stop"


def _of_episode(row: Row) -> Row:
    """In the columns of `results.jsonl`. A judge that is an agent has a trace too."""
    episode = row.values
    task = dig_fields(episode, "task", "data")
    traces = episode.get("traces") if type(episode.get("traces")) is list else []
    traces = [each for each in traces or () if dig(each, "agent", "trainable") is not False]
    if not episode.get("ok") or not all(dig(trace, "ok") for trace in traces):
        return Row(row.place, Values(error=episode.get("errors") or "failed"))
    if len(traces) != 1:
        raise PasskError(
            f"{row.place}: this episode has {len(traces)} traces of the model, so it is not one "
            "sample. Write a table with an `id` and a `correct` for each episode."
        )
    rewards = dig_fields(traces[0], "rewards")
    scores = {name: dig(reward, "score") for name, reward in rewards.items()}
    try:
        total = sum(each["score"] * each.get("weight", 1) for each in rewards.values())
    except (TypeError, KeyError):
        total = None
    nodes = traces[0].get("nodes") if type(traces[0].get("nodes")) is list else []
    values = Values(
        dig_fields(traces[0], "metrics") | scores,
        id=dig(episode, "task", "key") or task.get("idx"),
        prompt=task.get("prompt"),
        answer=task.get("answer"),
        completion=[dig(node, "message") for node in nodes if dig(node, "sampled")] or None,
        reward=total if rewards else None,
    )
    return Row(row.place, values)


def is_nemo_gym(row: Row) -> bool:
    return _REQUEST in row.values or _TASK in row.values


def open_nemo_gym(table: Table, first: Row, options: Options) -> ResultFile:
    """A row has the request, the model's response and the reward."""
    names = first.values.keys()
    if "_ng_failure_class" in names or names.isdisjoint(("reward", "response")):
        raise NotResults(
            f"{table.path} holds NeMo Gym's tasks or failed attempts, and no rewards. "
            "Name the file of its rollouts."
        )
    layout = Layout(
        id=[_TASK] if _TASK in first.values else _gym_id,
        benchmark=_agent,
        problem=lambda row: bare_problem(user_text(_gym_prompt(row))),
        gold=["expected_answer", "answer"],
        prompt=_gym_prompt,
        response=_gym_reply,
        correct=["reward"],
        finish_reason=lambda row: status_of(dig_fields(row, "response")),
        tokens=["response.usage.output_tokens"],
        index=[_ROLLOUT],
    )
    request = dig_fields(first.values, _REQUEST)
    return Columns(layout, first, options).file(
        table,
        lambda: _noting_failures(table),
        format="NeMo Gym rollouts",
        tool="NeMo Gym",
        natural_ids=bool(options.id_column),
        settings=sampling_settings(request | {"max_tokens": request.get("max_output_tokens")}),
        model=as_text(dig(first.values, "response", "model")) or None,
    )


def _noting_failures(table: Table) -> Iterator[Block]:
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


def _gym_prompt(row: Any) -> Any:
    given = dig(row, _REQUEST, "input")
    return [item for item in given if dig(item, "role")] if type(given) is list else given


def _gym_id(row: Any) -> str:
    """Older versions do not number the tasks."""
    names = ("id", "uuid", "task_id", "instance_id", "expected_answer")
    return content_id(as_text([dig(row, _REQUEST, "input"), *map(row.get, names)]))


def _gym_reply(row: Any) -> str | None:
    output = dig(row, "response", "output")
    if type(output) is not list:
        return None
    said = [str(assistant_text(item)) for item in output if dig(item, "role") == "assistant"]
    calls = [as_text(item) for item in output if dig(item, "type") == "function_call"]
    return next(filter(None, [*said[::-1], *calls[::-1]]), "")
