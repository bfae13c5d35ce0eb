"""EvalScope's `reviews/<model>/<benchmark>_<subset>.jsonl`: a row for each sample, with scores."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from passk_eval.options import Options
from passk_eval.problems.catalog import builtin_name
from passk_eval.problems.record import content_id
from passk_eval.readers.columns import Columns, Layout, any_of, rows_that_ran
from passk_eval.readers.result_file import ResultFile, table_stem
from passk_eval.tables import roles
from passk_eval.tables.cells import as_id, as_text
from passk_eval.tables.messages import bare_problem, conversation, user_text
from passk_eval.tables.record import Row, Values, blocks_of, dig, dig_fields
from passk_eval.tables.rows import Table

_SPEAKER = re.compile(r"(?:\A|\n)\*\*(System|User|Assistant|Tool)\*\*: ?\n")
_WHOLE = ("", "main", "default")


def is_evalscope(row: Row) -> bool:
    is_old = "raw_input" in row.values and row.values.get("choices.0.review")
    return bool(is_old) or isinstance(dig(row.values, "sample_score", "score"), dict)


def open_evalscope(table: Table, first: Row, options: Options) -> ResultFile:
    benchmark, subset = _benchmark_and_subset(table.path)
    # Each subset numbers its problems from 0.
    start = "" if subset in _WHOLE else f"{subset}/"
    if "sample_score" in first.values:
        first = next((row for row in map(_scored, table.rows()) if _values(row)), first)
        layout = _layout(benchmark, start, _main_score(first))
        blocks = lambda: blocks_of(_usable(table, first, options), 64)  # noqa: E731
    else:
        layout, blocks = _layout_before_1_0(benchmark, start), table.blocks
    columns, folder = Columns(layout, first, options), table.path.absolute().parent
    return columns.file(
        table,
        blocks,
        format="EvalScope reviews",
        tool="EvalScope",
        natural_ids=not callable(columns.columns["id"]) or not _problem(first.values),
        model=folder.name if folder.parent.name == "reviews" else None,
    )


def _layout(benchmark: str, start: str, score: str | None) -> Layout:
    return Layout(
        id=lambda row: start + _group(row),
        benchmark=lambda _: benchmark,
        problem=_problem,
        gold=lambda row: any_of(row.get("target")),
        prompt=_messages,
        extras=lambda row: dig_fields(row, "sample_score", "sample_metadata"),
        response=["sample_score.score.prediction"],
        correct=[score] if score else (),
        answer=["sample_score.score.extracted_prediction"],
        index=["sample_score.generation_index"],
    )


def _layout_before_1_0(benchmark: str, start: str) -> Layout:
    """A row is the API's reply, with a review in each choice."""
    return Layout(
        id=lambda row: (
            start + (as_id(row.get("index")) or content_id(as_text(row.get("raw_input"))))
        ),
        benchmark=lambda _: benchmark,
        problem=_problem,
        gold=["choices.0.review.gold"],
        extras=lambda _: {},
        response=["choices"],
        correct=["choices.review.result"],
    )


def _benchmark_and_subset(path: Path) -> tuple[str, str]:
    """Both may have underscores. The run's reports, or a name that we know, tell them apart."""
    parts, folder = table_stem(path).split("_"), path.absolute().parent
    reports = folder.parent.parent / "reports" / folder.name
    splits = [("_".join(parts[:end]), "_".join(parts[end:])) for end in range(len(parts), 0, -1)]
    for fits in (
        lambda name, _: (reports / f"{name}.json").is_file(),
        lambda _, subset: subset in _WHOLE[1:],
        lambda name, _: builtin_name(name),
    ):
        found = next((split for split in splits if fits(*split)), None)
        if found:
            return found
    return splits[0]


def _values(row: Row) -> dict[str, Any]:
    return dig_fields(row.values, "sample_score", "score", "value")


def _scored(row: Row) -> Row:
    """With each score as a column, for --correct-column."""
    return Row(row.place, Values({**_values(row), **row.values}))


def _main_score(row: Row) -> str | None:
    named = as_text(dig(row.values, "sample_score", "score", "main_score_name"))
    return named if named in _values(row) else next(iter(_values(row)), None)


def _usable(table: Table, first: Row, options: Options) -> Iterator[Row]:
    """Where a judge gave no verdict there is no score, and EvalScope too leaves the sample out."""
    needs_score = bool(_values(first)) and not options.regrade
    rows = map(_scored, table.rows())
    return rows_that_ran(table, rows, lambda row: needs_score and not _values(row))


def _group(row: Any) -> str:
    """Repeats of a problem share its `group_id`, and its text."""
    group = as_id(dig(row, "sample_score", "group_id"))
    if group:
        return group
    text = _problem(row)
    return content_id(f"{text} {as_id(row.get('target'))}") if text else as_id(row.get("index"))


def _messages(row: Any) -> Any:
    """Some versions log the conversation as Markdown."""
    if row.get("messages"):
        return row["messages"]
    text, *turns = _SPEAKER.split(as_text(row.get("input")))
    pairs = zip(turns[::2], turns[1::2], strict=True)
    return [{"role": role.casefold(), "content": content} for role, content in pairs] or text


def _problem(row: Any) -> str:
    fields = {name.casefold(): cell for name, cell in dig_fields(row, "raw_input").items()}
    logged = next(filter(None, map(fields.get, roles.PROBLEM)), None)
    return user_text(logged) or bare_problem(user_text(conversation(_messages(row))))
