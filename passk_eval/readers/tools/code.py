"""The harnesses of code benchmarks, which record the verdict of each program's tests."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from passk_eval.errors import PasskError
from passk_eval.options import Options
from passk_eval.readers.columns import Columns, Layout
from passk_eval.readers.result_file import NotResults, ResultFile
from passk_eval.tables.cells import as_id, as_text, as_verdict
from passk_eval.tables.record import Fields, Row, Values, blocks_of, dig
from passk_eval.tables.rows import Table

_EVALPLUS_NAME = re.compile(r"(.+)_temp_(\d+\.\d+)")
_BOTH = "base_status and plus_status"
_PASSED = {"pass": True, "success": True, "fail": False, "failed": False}
_TIMED_OUT = ("timeout", "timed out")
_SCENARIO_NAME = re.compile(r"(?:Scenario\.)?([a-z]+)_\d+_(\d+(?:\.\d+)?)(_cot)?")


def is_human_eval(row: Row) -> bool:
    return {"task_id", "passed", "result"} <= row.values.keys()


def open_human_eval(table: Table, first: Row, options: Options) -> ResultFile:
    """`..._results.jsonl`: a row for each sample."""
    layout = Layout(
        id=["task_id"], benchmark=["benchmark"], response=["completion"], correct=["passed"]
    )
    columns = Columns(layout, first, options)
    return columns.file(table, format="human-eval results", tool="human-eval")


def is_evalplus(row: Row) -> bool:
    tasks = row.values.get("eval")
    first = next(iter(tasks.values()), None) if isinstance(tasks, dict) else None
    if first and type(first) is list:
        return bool(_base_status(first[0]))
    return bool(dig(first, "base"))


def _base_status(sample: Any) -> Any:
    """BigCodeBench keeps this layout, with one set of tests."""
    return dig(sample, "base_status") or dig(sample, "status")


def open_evalplus(table: Table, first: Row, options: Options) -> ResultFile:
    """`..._eval_results.json`: each sample's status under the base and the added tests."""
    if (options.correct_column or "").startswith("eval."):
        options = replace(options, correct_column=str(options.correct_column).rpartition(".")[2])
    sample = next(_evalplus_samples(table.path, first))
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
    name = _EVALPLUS_NAME.match(table.path.name)
    return Columns(layout, sample, options).file(
        table,
        lambda: blocks_of(
            (s for row in table.rows() for s in _evalplus_samples(table.path, row)), 256
        ),
        format="EvalPlus results",
        tool="EvalPlus",
        settings={"temperature": float(name[2])} if name else {},
        model=name[1] if name else None,
    )


def _evalplus_samples(path: object, document: Row) -> Iterator[Row]:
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


def is_livecodebench(row: Row) -> bool:
    return {"question_id", "output_list"} <= row.values.keys()


def open_livecodebench(table: Table, first: Row, options: Options) -> ResultFile:
    """`Scenario.<name>_<n>_<temperature>_eval_all.json`: a row for each problem."""
    has_tests = "public_test_cases" in first.values or options.benchmarks or options.grader
    if "graded_list" not in first.values and not (options.correct_column or has_tests):
        raise NotResults(
            f"{table.path} holds LiveCodeBench's generations without their verdicts. Name the "
            "file that ends in _eval_all.json, or add -b livecodebench to have them graded."
        )
    name = _SCENARIO_NAME.match(table.path.name)
    scenario = f"_{name[1]}" if name and name[1] != "codegeneration" else ""
    layout = Layout(
        id=_question_id,
        benchmark=lambda _: f"livecodebench{scenario}",
        problem=["question_content"],
        extras=lambda row: {k: v for k, v in row.items() if not k.endswith("_list")},
        response=["output_list"],
        correct=["graded_list"],
    )
    return Columns(layout, first, options).file(
        table,
        format="LiveCodeBench results",
        tool="LiveCodeBench",
        settings={"temperature": float(name[2]), "cot": bool(name[3])} if name else {},
    )


def _question_id(row: Fields) -> str:
    """The scenarios that predict an output ask several times about one question."""
    test = as_id(row.get("test_id"))
    return as_id(row.get("id")) or as_id(row.get("question_id")) + (test and f"/{test}")
