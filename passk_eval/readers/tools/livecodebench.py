"""LiveCodeBench's `Scenario.<name>_<n>_<temperature>_eval_all.json`: a row for each problem."""

import re

from passk_eval.options import Options
from passk_eval.readers.columns import Columns, Layout
from passk_eval.readers.result_file import NotResults, ResultFile, Values
from passk_eval.tables.cells import as_id
from passk_eval.tables.record import Row
from passk_eval.tables.rows import Table

_NAME = re.compile(r"(?:Scenario\.)?([a-z]+)_\d+_(\d+(?:\.\d+)?)(_cot)?")


def matches(row: Row) -> bool:
    return {"question_id", "output_list"} <= row.values.keys()


def open_file(table: Table, first: Row, options: Options) -> ResultFile:
    has_tests = "public_test_cases" in first.values or options.benchmarks or options.grader
    if "graded_list" not in first.values and not (options.correct_column or has_tests):
        raise NotResults(
            f"{table.path} holds LiveCodeBench's generations without their verdicts. Name the "
            "file that ends in _eval_all.json, or add -b livecodebench to have them graded."
        )
    name = _NAME.match(table.path.name)
    scenario = f"_{name[1]}" if name and name[1] != "codegeneration" else ""
    layout = Layout(
        id=_id,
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


def _id(row: Values) -> str:
    """The scenarios that predict an output ask several times about one question."""
    test = as_id(row.get("test_id"))
    return as_id(row.get("id")) or as_id(row.get("question_id")) + (test and f"/{test}")
