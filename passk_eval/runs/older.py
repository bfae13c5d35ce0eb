"""All that is needed only to read what earlier releases stored."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from passk_eval.finishes import plain_finish
from passk_eval.models.engine_options import distribution_options
from passk_eval.runs.disk import Damaged, open_parquet, to_numpy
from passk_eval.runs.samples import named_origin
from passk_eval.samples.table import FAILED, finish_of

EXACT_OUTCOME = "exact_outcome"
"""Where the second release kept how a program ended, beside an outcome that the first knew."""


def todays_identity(identity: dict[str, Any]) -> dict[str, Any]:
    """Without the engine options that have since been found to change only speed."""
    model = identity.get("model")
    if not isinstance(model, dict) or not model.get("engine_options"):
        return identity
    kept = distribution_options(model["engine_options"])
    return identity | {"model": model | {"engine_options": kept}}


def closeness(identity: dict[str, Any], given: Mapping[str, Any]) -> tuple[bool, int]:
    """Among runs that differ only in such options, the one with those given now comes first."""
    stored = identity.get("model", {}).get("engine_options", {})
    tuning = stored.keys() - distribution_options(stored).keys()
    return all(given.get(key) == stored[key] for key in tuning), len(tuning)


def unnamed_origin(part: Path) -> tuple[int, int | None]:
    """A problem of a first release's part, and its first seed; `None` if it came from a file."""
    with open_parquet(part) as file:
        first = next(file.iter_batches(1, columns=["problem", "index", "seed"])).to_pylist()[0]
    if first["seed"] is None:
        return first["problem"], None
    return first["problem"], first["seed"] - first["index"]


def todays_grades(grades: Any, part: Path) -> Any:
    """A part's grades of format 1, with the columns that came later."""
    finish = np.zeros(len(grades), np.int8)
    text_bytes = np.zeros(len(grades), np.int32)
    tokens = to_numpy(grades["tokens"])
    # A part that cannot be read has a message of its own, wherever its texts are needed.
    with suppress(Damaged, FileNotFoundError):
        if not tokens.any():
            for row, (text, reason) in enumerate(_rows(part, len(grades), "response")):
                finish[row] = finish_of(text, reason, None)
                text_bytes[row] = len(text.encode())
        elif named_origin(part.name) is None:
            # The first release stored failed replies too.
            finish[(tokens == 0) & (to_numpy(grades["response_crc"]) == 0)] = FAILED
            for row, (reason,) in enumerate(_rows(part, len(grades))):
                if reason and not plain_finish(reason):
                    finish[row] = FAILED
    columns = {name: grades[name] for name in grades.column_names}
    if EXACT_OUTCOME in columns:
        columns["outcome"] = columns.pop(EXACT_OUTCOME)
    columns["finish"] = _to_arrow(finish, pa.int8())
    columns["text_bytes"] = _to_arrow(text_bytes, pa.int32())
    for name in ("redrawn", "judged"):
        columns[name] = _to_arrow(np.zeros(len(grades), np.int8), pa.bool_())
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def after_gaps(parts_by_problem: Iterable[list[str | None]]) -> dict[str, Any]:
    """What is in doubt in an unfinished run of format 1, which does not say what began when.

    A problem's samples began in order of index, so it is those after the first that it lacks.
    """
    doubted: dict[str, list[list[int]]] = {}
    for problem, parts in enumerate(parts_by_problem):
        gap = False
        for index, part in enumerate(parts):
            if part is None:
                gap = True
            elif gap:
                doubted.setdefault(part, []).append([problem, index])
    return dict(doubted)


def _rows(part: Path, count: int, *columns: str) -> list[tuple[Any, ...]]:
    with open_parquet(part) as file:
        table = file.read([*columns, "finish_reason"])
    if len(table) != count:
        raise Damaged("it is not the part that was graded")
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def _to_arrow(values: Any, kind: Any) -> Any:
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])
