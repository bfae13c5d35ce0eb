"""lighteval's `details_<task>_<time>.parquet`, in the schemas from before and after 0.11."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from passk_eval.evaluation import UNNAMED_BENCHMARK
from passk_eval.options import Options
from passk_eval.problems.record import content_id
from passk_eval.readers.columns import Columns, Layout
from passk_eval.readers.result_file import (
    LeftOut,
    ResultFile,
    model_name,
    read_side_file,
    sampling_settings,
)
from passk_eval.tables.cells import as_text
from passk_eval.tables.encoding import PARQUET, first_bytes, say_once
from passk_eval.tables.messages import bare_problem
from passk_eval.tables.paths import structured
from passk_eval.tables.record import Fields, Row, blocks_of, dig, dig_fields
from passk_eval.tables.rows import Table, file_table

_BULKY_COLUMNS = (
    "cont_tokens", "input_tokens", "pred_logits", "prediction_logits", "doc.fewshot_samples",
    "doc.images", "model_response.input_tokens", "model_response.output_tokens",
    "model_response.logits", "model_response.logprobs", "model_response.text_post_processed",
)  # fmt: skip
_NAME = re.compile(r"details_(.+)_(\d{4}-\d\d-\d\dT[\d.-]*\d)")


def is_lighteval(row: Row) -> bool:
    names = row.values.keys()
    return {"doc", "model_response"} <= names or {"example", "predictions"} <= names


def without_bulk(table: Table) -> Table:
    is_parquet = not table.in_memory and first_bytes(table.path).startswith(PARQUET)
    return file_table(table.path, _BULKY_COLUMNS) if is_parquet else table


def open_lighteval(table: Table, first: Row, options: Options) -> ResultFile:
    path, table = table.path, without_bulk(table)
    name = _NAME.match(path.name)
    task = _task(as_text(dig(first.values, "doc", "task_name")) or (name[1] if name else ""))
    has_ids = bool(as_text(dig(first.values, "doc", "id")))
    layout = Layout(
        id=["doc.id"] if has_ids else (),
        benchmark=lambda _: task,
        problem=_problem,
        gold=_gold,
        prompt=lambda row: dig(row, "model_response", "input") or row.get("full_prompt"),
        extras=_extras,
        response=_responses,
    )
    columns = Columns(layout, first, options)
    largest = _largest_requests(table)
    if not any(size for size, _ in largest.values()):
        raise LeftOut(
            f"{path} is a lighteval log-likelihood task: it holds no generated text, so it has no "
            "pass@k. Run a generative task."
        )
    general = dig(_results(path, name[2]), "config_general") if name else None
    generation = dig(dig(general, "model_config") or general, "generation_parameters")
    settings = sampling_settings(generation)
    config = dig_fields(general, "model_config")
    if "system_prompt" in config:
        settings["system_prompt"] = config["system_prompt"]
    return columns.file(
        table,
        lambda: blocks_of(_sampled_rows(table, largest)),
        format="lighteval details",
        tool="lighteval",
        natural_ids=columns.columns.get("id", "doc.id") != "doc.id",
        settings=settings,
        model=model_name(dig(general, "model_name"), dig(general, "model_config", "revision")),
    )


LoggedRequest = tuple[int, list[str]]
"""How many responses a row has, and for which metrics."""


def _request(row: Fields) -> tuple[str, LoggedRequest]:
    metrics = structured(row.get("metrics") or row.get("metric"))
    used = [name for name, value in dig_fields(metrics).items() if value is not None]
    problem = as_text(dig(row, "doc", "id")) or content_id(_problem(row))
    return problem, (len(_responses(row)), used)


def _largest_requests(table: Table) -> dict[str, LoggedRequest]:
    """A task with several metrics logs a problem once for each: say greedily, and 32 times."""
    largest: dict[str, LoggedRequest] = {}
    for row in table.rows():
        problem, request = _request(row.values)
        if problem not in largest or request[0] > largest[problem][0]:
            largest[problem] = request
    return largest


def _sampled_rows(table: Table, largest: Mapping[str, LoggedRequest]) -> Iterator[Row]:
    name = table.path.name
    for row in table.rows():
        problem, request = _request(row.values)
        if request == largest.get(problem):
            yield row
        else:
            say_once(f"{name} logs problems once per metric; using the rows with the most samples.")


def _task(full_name: str) -> str:
    """ "lighteval|aime24|0" is aime24. A number of shots other than 0 stays in the name."""
    parts = full_name.split("|")
    shots = parts.pop() if len(parts) > 1 and parts[-1].isdecimal() else "0"
    return (parts[-1] or UNNAMED_BENCHMARK) + ("" if shots == "0" else f"|{shots}")


def _results(path: Path, time: str) -> Any:
    """Beside the details, or where lighteval puts it: results/MODEL/ for details/MODEL/TIME/."""
    name, folder = f"results_{time}.json", path.absolute().parent.parent
    mirrors = [
        root.with_name("results") / folder.relative_to(root) / name
        for root in folder.parents
        if root.name == "details"
    ]
    return read_side_file(path.with_name(name), *mirrors)


def _listed(value: Any) -> list[Any]:
    """Before 0.7, every cell is a string, as Python prints it."""
    value = structured(value)
    if value is None:
        return []
    items = value if isinstance(value, list) else [value]
    return [part for item in items for part in (item if isinstance(item, list) else [item])]


def _responses(row: Fields) -> list[str]:
    texts = _listed(dig(row, "model_response", "text") or row.get("predictions"))
    return texts if all(isinstance(text, str) for text in texts) else []


def _problem(row: Fields) -> str:
    return bare_problem(as_text(dig(row, "doc", "query") or row.get("example")))


def _gold(row: Fields) -> tuple[Any, ...]:
    golds = _listed(row.get("gold"))
    if golds:
        return tuple(golds)
    doc = row.get("doc") or row
    choices = structured(dig(doc, "choices"))
    count = len(choices) if isinstance(choices, list) else 0
    indexes = [i for i in _listed(dig(doc, "gold_index")) if type(i) is int and 0 <= i < count]
    return tuple(_listed([choices[index] for index in indexes]))


def _extras(row: Fields) -> dict[str, Any]:
    extras = dig_fields(structured(dig(row, "doc", "specific") or row.get("specifics")))
    if "instructions_id_list" in extras:
        extras["instruction_id_list"] = extras.pop("instructions_id_list")
    return extras
