"""human-eval's `..._results.jsonl`: a row for each sample, with the verdict of its unit tests."""

from passk_eval.options import Options
from passk_eval.readers.columns import Columns, Layout
from passk_eval.readers.result_file import ResultFile
from passk_eval.tables.record import Row
from passk_eval.tables.rows import Table

_LAYOUT = Layout(
    id=("task_id",), benchmark=("benchmark",), response=("completion",), correct=("passed",)
)


def matches(row: Row) -> bool:
    return {"task_id", "passed", "result"} <= row.values.keys()


def open_file(table: Table, first: Row, options: Options) -> ResultFile:
    columns = Columns(_LAYOUT, first, options)
    return columns.file(
        table,
        format="human-eval results",
        tool="human-eval",
    )
