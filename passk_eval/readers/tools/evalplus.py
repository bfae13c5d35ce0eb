"""EvalPlus' `..._eval_results.json`: each sample's status under the base and the added tests."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from passk_eval.errors import PasskError
from passk_eval.options import Options
from passk_eval.readers.columns import Columns, Layout
from passk_eval.readers.result_file import ResultFile
from passk_eval.tables.cells import as_text, as_verdict
from passk_eval.tables.record import Row, Values, blocks_of, dig
from passk_eval.tables.rows import Table

_NAME = re.compile(r"(.+)_temp_(\d+\.\d+)")
_BOTH = "base_status and plus_status"
_PASSED = {"pass": True, "success": True, "fail": False, "failed": False}
_TIMED_OUT = ("timeout", "timed out")


def matches(row: Row) -> bool:
    tasks = row.values.get("eval")
    first = next(iter(tasks.values()), None) if isinstance(tasks, dict) else None
    if first and type(first) is list:
        return bool(_base_status(first[0]))
    return bool(dig(first, "base"))


def _base_status(sample: Any) -> Any:
    """BigCodeBench keeps this layout, with one set of tests."""
    return dig(sample, "base_status") or dig(sample, "status")


def open_file(table: Table, first: Row, options: Options) -> ResultFile:
    if (options.correct_column or "").startswith("eval."):
        options = replace(options, correct_column=str(options.correct_column).rpartition(".")[2])
    sample = next(_samples(table.path, first))
    # The two sets of tests are two benchmarks, and are not to be compared with each other.
    only_base = not sample.values.get("plus_status") or "base" in (options.correct_column or "")
    suffix = "" if only_base else "+"
    layout = Layout(
        id=["task_id"],
        benchmark=lambda row: row["task_id"].partition("/")[0].casefold() + suffix,
        response=["solution"],
        correct=["base_status" if only_base else _BOTH],
        as_verdict=_passed,
    )
    name = _NAME.match(table.path.name)
    return Columns(layout, sample, options).file(
        table,
        lambda: blocks_of((s for row in table.rows() for s in _samples(table.path, row)), 256),
        format="EvalPlus results",
        tool="EvalPlus",
        settings={"temperature": float(name[2])} if name else {},
        model=name[1] if name else None,
    )


def _samples(path: object, document: Row) -> Iterator[Row]:
    tasks = document.values.get("eval")
    for task, samples in tasks.items() if isinstance(tasks, dict) else [("", None)]:
        if isinstance(samples, dict):
            samples = _before_0_2(samples)
        if not samples or type(samples) is not list or {*map(type, samples)} != {dict}:
            raise PasskError(f"{path}: task {task} has no list of results. Evaluate it again.")
        for number, sample in enumerate(samples, 1):
            base, plus = _base_status(sample), sample.get("plus_status")
            both = plus if _passed(base) else base
            values = Values(sample, task_id=task, base_status=base) | {_BOTH: both}
            yield Row(f"{path}, {task}, sample {number}", Values(values))


def _before_0_2(task: dict[str, Any]) -> list[dict[str, Any]]:
    """A list of [status, details] for each set of tests."""
    base, plus = (Values(task).get(f"{tests}.*.0") or [] for tests in ("base", "plus"))
    pairs = zip(base, [*plus, *[None] * len(base)], strict=False)
    return [{"base_status": first, "plus_status": second} for first, second in pairs]


def _passed(status: Any) -> bool | None:
    return False if status in _TIMED_OUT else _PASSED.get(as_text(status), as_verdict(status))
