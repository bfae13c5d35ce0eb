"""Evalchemy's `results_<time>.json`: under each task, its examples with the model's outputs.

lm-eval's file of that name has the same layout, with the scores alone.
"""

import re
from collections.abc import Iterator
from typing import Any

from passk_eval.errors import PasskError, name_some
from passk_eval.options import Options
from passk_eval.readers.columns import Columns, Layout
from passk_eval.readers.result_file import LeftOut, NotResults, ResultFile
from passk_eval.readers.tools.lm_eval import model_of, prompt_settings
from passk_eval.tables import roles
from passk_eval.tables.record import Row, Values, blocks_of, dig, dig_fields
from passk_eval.tables.rows import Table

_OUTPUTS = ("model_outputs", "model_output")
_TASK, _PLACE = "task of Evalchemy", "place in the task"
_OUR_NAMES = {"GPQADiamond": "gpqa_diamond"}
_LAYOUT = Layout(
    id=("id", "unique_id", "question_id", _PLACE),
    benchmark=(_TASK,),
    problem=("problem", "question"),
    # GPQA's `answer` is the letter, and its `Correct Answer` the text.
    gold=("expected_answer", "answer", *roles.GOLD),
    extras=lambda _: {},
    response=_OUTPUTS,
    correct=("correctness",),
)


def matches(row: Row) -> bool:
    results = _tasks(row).values()
    if "lm_eval_version" in row.values or "model_args" in dig_fields(row.values, "config"):
        return bool(results) and all(isinstance(result, dict) for result in results)
    return any(_examples(result) and not _has_verdicts(result) for result in results)


def open_file(table: Table, first: Row, options: Options) -> ResultFile:
    path, tasks = table.path, _tasks(first)
    bare = [task for task, result in tasks.items() if not _examples(result)]
    lost = [task for task in bare if not _is_kept_elsewhere(table, first, task)]
    said = f"{path} has only scores for {name_some(lost or bare, 50)}, and not the samples."
    if len(bare) == len(tasks):
        remedy = "lm-eval keeps them with --log_samples; Evalchemy keeps none for such tasks."
        kind = LeftOut if lost else NotResults
        raise kind(f"{said} {remedy}")
    if lost:
        table.note("left_out", f"Left out: {said}")
    for task, result in tasks.items():
        if _has_verdicts(result) and dig(result, "num_repeat") not in (None, 1):
            table.note(
                "left_out",
                f"Left out: of {result['num_repeat']} repetitions of {task}, Evalchemy keeps only "
                f"the last in {path}. Its own score is the mean of all.",
            )
    columns = Columns(_LAYOUT, next(_rows(path, first)), options)
    is_judged = any(map(_has_verdicts, tasks.values())) and not options.regrade
    return columns.file(
        table,
        lambda: blocks_of((each for row in table.rows() for each in _rows(path, row)), 16),
        one_row_each=True,
        format="Evalchemy results",
        tool="Evalchemy",
        verdicts=columns.verdicts or ("correctness" if is_judged else None),
        natural_ids=bool(options.id_column),
        settings=prompt_settings(first.values, ""),
        model=model_of(first.values),
    )


def _tasks(document: Row) -> dict[str, Any]:
    return dig_fields(document.values, "results")


def _is_kept_elsewhere(table: Table, document: Row, task: str) -> bool:
    """lm-eval writes a file of samples for each task, and also lists the groups of tasks."""
    if dig(document.values, "group_subtasks", task) or dig(document.values, "groups", task):
        return True
    name = re.compile(rf"_{re.escape(task)}(?:_\d{{4}}-.*)?\.jsonl")
    return any(name.search(path.name) for path in table.path.parent.glob("*.jsonl*"))


def _examples(result: Any) -> list[Any]:
    examples = dig(result, "examples")
    if type(examples) is not list or not examples:
        return []
    return examples if dig_fields(examples[0]).keys() & {*_OUTPUTS, "correctness"} else []


def _has_verdicts(result: Any) -> bool:
    return any("correctness" in example for example in _examples(result)[:1])


def _rows(path: object, document: Row) -> Iterator[Row]:
    for task, result in _tasks(document).items():
        for number, example in enumerate(_examples(result), 1):
            place = f"{path}, example {number} of {task}"
            if not isinstance(example, dict):
                raise PasskError(f"{place} is not an object, so the file is damaged.")
            values = Values(example | {_TASK: _OUR_NAMES.get(task, task)})
            # Its code tasks keep their verdicts in the problems' order, without ids or texts.
            if "correctness" in example:
                values[_PLACE] = f"row {number}"
            yield Row(place, values)
