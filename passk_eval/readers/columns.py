"""Turns rows into samples, a column at a time, given a format's layout. Flags override it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import chain, repeat
from typing import Any

from passk_eval.errors import PasskError
from passk_eval.evaluation import UNNAMED_BENCHMARK
from passk_eval.finishes import plain_finish
from passk_eval.grading.catalog import is_plugin
from passk_eval.grading.code.tests import columns_in_gold
from passk_eval.options import Options
from passk_eval.problems.record import content_id
from passk_eval.readers.advice import (
    check_texts,
    gold_text,
    is_nested,
    not_a_verdict,
    refuse_printed_object,
    unprinted,
)
from passk_eval.readers.pooling import watched
from passk_eval.readers.result_file import FileSample, Getter, LeftOut, ResultFile
from passk_eval.tables.cells import (
    as_id,
    as_ids,
    as_text,
    convert_all,
    find_column,
    usual_column,
    verdict_reader,
)
from passk_eval.tables.messages import Reply, bare_problem, is_printed_reply, replies, user_text
from passk_eval.tables.nested import ColumnFlags
from passk_eval.tables.paths import items_of, structured
from passk_eval.tables.record import Block, Row, dig
from passk_eval.tables.roles import ANSWER, PROMPT
from passk_eval.tables.rows import Table

Locator = Sequence[str] | Getter
"""The usual names of a column, best first, or a function that finds the value in a row."""

_MOST_SHAPES = 1000
_PER_SAMPLE = ("response", "correct", "answer", "finish_reason", "tokens", "index")

Cells = Mapping[str, Sequence[Any]]
"""A column for each role that the file has."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    """From `response` on, a part may be a list with an item for each sample."""

    id: Locator = ()
    benchmark: Locator = ()
    problem: Locator = ()
    gold: Locator = ()
    prompt: Getter = lambda row: None
    """All that the model saw: a text, or a list of messages."""
    extras: Getter | None = None
    """By default, the row's other columns."""
    response: Locator = ()
    correct: Locator = ()
    as_verdict: Callable[[Any], bool | None] | None = None
    """What a cell of `correct` means, also in a column that a flag names."""
    answer: Locator = ()
    finish_reason: Locator = ()
    tokens: Locator = ()
    index: Locator = ()


_ROLES = tuple(part.name for part in fields(Layout) if part.type is Locator)


def column_flags(options: Options) -> ColumnFlags:
    given = options.given().items()
    return {k.removesuffix("_column"): v for k, v in given if k.endswith("_column") and v}


def any_of(gold: Any) -> Any:
    """Where a tool lists several golds, any one is right. But tests must all pass."""
    return tuple(gold) if isinstance(gold, list) and not columns_in_gold(gold) else gold


def rows_that_ran(
    table: Table, rows: Iterable[Row], has_failed: Callable[[Row], bool], planned: int = 0
) -> Iterator[Row]:
    """A sample that failed or has no score is missing, not wrong."""
    logged = used = 0
    for row in rows:
        logged += 1
        if not has_failed(row):
            used += 1
            yield row
    total = max(logged, planned)
    if not used:
        raise LeftOut(f"every sample of {table.path} failed or has no score. Run it again.")
    if used < total:
        table.note(
            "missing_samples",
            f"{total - used:,} of the {total:,} samples of {table.path} failed or have no score, "
            "and are left out. If long answers failed more often, the score is too high.",
        )


@dataclass
class _Seen:
    """The rows so far, of a file in which each is another problem."""

    rows: int = 0
    problems: Counter[tuple[str, str]] = field(default_factory=Counter)

    def new_id(self, benchmark: str, id: str) -> str:
        id = id or str(self.rows)
        self.rows += 1
        self.problems[benchmark, id] += 1
        times = self.problems[benchmark, id]
        return id if times == 1 else f"{id}#{times}"


class Columns:
    """`strict` insists on the columns that flags name. A tool's file does not: they may be meant
    for the other side of a comparison."""

    def __init__(self, layout: Layout, first: Row, options: Options, *, strict: bool = False):
        self._layout, self._options, self._strict = layout, options, strict
        self._flags = {role: name for role, name in column_flags(options).items() if role in _ROLES}
        self.columns = self._find_columns(first)
        self.used = {role for role, name in self._flags.items() if usual_column(first, [name])}

    @property
    def verdicts(self) -> str | None:
        return str(self.columns["correct"]) if "correct" in self.columns else None

    def file(
        self,
        table: Table,
        blocks: Callable[[], Iterable[Block]] | None = None,
        *,
        one_row_each: bool = False,
        **facts: Any,
    ) -> ResultFile:
        """With `one_row_each`, no two rows are the same problem, even if they look alike."""

        def samples() -> Iterator[FileSample]:
            seen = _Seen() if one_row_each else None
            source = blocks() if blocks else watched(table, self.columns)
            return chain.from_iterable(self._read(source, seen))

        facts = {"verdicts": self.verdicts, "flags_used": self.used} | facts
        return ResultFile(table=table, samples=samples, **facts)

    def _read(self, blocks: Iterable[Block], seen: _Seen | None) -> Iterator[Iterator[FileSample]]:
        readers: dict[tuple[str, ...], _BlockReader] = {}
        has_plugin = any(map(is_plugin, self._options.graders.values()))
        for block in blocks:
            shape = tuple(block.columns)
            if shape not in readers:
                if len(readers) > _MOST_SHAPES:
                    readers.clear()
                columns = self._find_columns(next(block.rows()))
                readers[shape] = _BlockReader(columns, block, self._layout, has_plugin=has_plugin)
            yield readers[shape].read(block, seen)

    def _find_columns(self, row: Row) -> dict[str, str | Getter]:
        columns: dict[str, str | Getter] = {}
        for role in _ROLES:
            if role in ("correct", "answer") and self._options.regrade:
                continue
            part, chosen = getattr(self._layout, role), self._flags.get(role)
            if chosen and (self._strict or usual_column(row, [chosen])):
                part = find_column(row, role, (), chosen)
            elif not callable(part):
                free = [name for name in part if name not in self._flags.values()]
                part = usual_column(row, free)
            if part is not None:
                columns[role] = part
        return columns


class _BlockReader:
    """For blocks with the columns of `first`. `columns` has each role's path or function."""

    def __init__(
        self, columns: Mapping[str, str | Getter], first: Block, layout: Layout, *, has_plugin: bool
    ) -> None:
        self._columns, self._layout = columns, layout
        self._names = {role: c if isinstance(c, str) else role for role, c in columns.items()}
        used = [column for role, column in columns.items() if role != "benchmark"]
        used += [
            name.partition(".")[0] for role, name in self._names.items() if role in _PER_SAMPLE
        ]
        others = [name for name in first.columns if name not in used]
        self._extras = layout.extras or (lambda values: {name: values[name] for name in others})
        self._needs_text = "correct" not in columns and not has_plugin
        self._printed_responses = self._are_responses_printed(first)

    def _are_responses_printed(self, first: Block) -> bool:
        """Whether a text in that column is a list or an object that a table has flattened."""
        name = self._columns.get("response")
        if not isinstance(name, str):
            return False
        cells, gold = first.column(name), self._cells(first).get("gold", [""])[0]
        # A model's answer may be a list too, but then so is the gold.
        are_lists = not _is_listed(gold) and all(map(_is_list_of_texts, cells))
        return name.casefold().endswith("s") or are_lists or is_printed_reply(cells[0])

    def read(self, block: Block, seen: _Seen | None) -> Iterator[FileSample]:
        cells = self._cells(block)
        size = len(block)
        benchmarks = read_names(block, "benchmark", cells, self._names)
        problems = convert_all(user_text, cells.get("problem", [""] * size))
        golds = self._golds(block, cells.get("gold", [None] * size))
        ids = self._ids(block, cells, problems, golds, may_lack=seen is not None)
        if seen is not None:
            ids = list(map(seen.new_id, benchmarks, ids))
        if self._names.get("problem", "").casefold() in PROMPT:
            problems = convert_all(bare_problem, problems)
        if self._needs_text and "response" in cells:
            refuse_printed_object(cells["response"][0], block.place(0))
        rows: Sequence[int] = range(size)
        items: Iterable[int] = repeat(0)
        of_problem = [benchmarks, ids, problems, golds]
        if self._may_hold_lists(cells):
            rows, cells = self._spread(block, cells)
            items = [item for count in Counter(rows).values() for item in range(count)]
            of_problem = [[column[row] for row in rows] for column in of_problem]

        def converted(role: str, convert: Callable[[Any], Any]) -> Iterable[Any]:
            return convert_all(convert, cells[role]) if role in cells else repeat(None)

        return map(
            FileSample,
            repeat(block),
            rows,
            items,
            *of_problem,
            repeat(self._extras),
            repeat(self._layout.prompt),
            map(_response, cells["response"]) if "response" in cells else repeat(None),
            self._verdicts(block, rows, cells["correct"]) if "correct" in cells else repeat(None),
            converted("answer", lambda answer: as_text(answer).strip()),
            converted("finish_reason", _finish_reason),
            converted("tokens", _optional_count),
            converted("index", _optional_count),
        )

    def _cells(self, block: Block) -> Cells:
        needs_rows = any(map(callable, self._columns.values()))
        rows = list(map(block.values, range(len(block)))) if needs_rows else []
        return {
            role: list(map(column, rows)) if callable(column) else block.column(column)
            for role, column in self._columns.items()
        }

    def _ids(
        self, block: Block, cells: Cells, texts: list[str], golds: Sequence[Any], *, may_lack: bool
    ) -> list[str]:
        if "id" in cells:
            return read_names(block, "id", cells, self._names)
        if not may_lack:
            pairs = zip(texts, convert_all(as_id, golds), strict=True)
            texts = [text.strip() and f"{text} {gold}" for text, gold in pairs]
        ids = convert_all(lambda text: text.strip() and content_id(text), texts)
        if "" in ids and not may_lack:
            raise PasskError(
                f"{block.place(ids.index(''))}: this row has neither an id nor a problem text. "
                "Fill one in, or name the column with --id-column or --problem-column."
            )
        return ids

    def _verdicts(self, block: Block, rows: Sequence[int], cells: Sequence[Any]) -> list[Any]:
        column = self._names["correct"]
        verdicts = convert_all(self._layout.as_verdict or verdict_reader(column), cells)
        if None in verdicts:
            first = verdicts.index(None)
            whole_rows, parts = list(block.rows()), self._cells(block)
            row = whole_rows[rows[first]]
            golds = [*parts.get("gold", ()), *map(row.values.get, ANSWER)]
            can_grade = "response" in parts and any(map(as_text, golds))
            raise not_a_verdict(whole_rows, row, column, cells[first], can_grade=can_grade)
        return verdicts

    def _golds(self, block: Block, golds: Sequence[Any]) -> Sequence[Any]:
        column = self._names.get("gold", "")
        if column.endswith("*"):
            return [tuple(gold) if type(gold) is list else gold for gold in golds]
        if not self._needs_text or not any(convert_all(is_nested, golds)):
            return golds
        return [gold_text(gold, column, block.place(row)) for row, gold in enumerate(golds)]

    def _may_hold_lists(self, cells: Cells) -> bool:
        return (
            self._printed_responses
            or not {list, dict}.isdisjoint(map(type, cells.get("response", ())))
            or any(convert_all(_is_listed, cells.get("correct", ())))
        )

    def _spread(self, block: Block, cells: Cells) -> tuple[list[int], Cells]:
        """From cells for each row to cells for each sample, and the row of each sample."""
        rows: list[int] = []
        roles = [role for role in _PER_SAMPLE if role in cells]
        spread: dict[str, list[Any]] = {r: [] for r in (*roles, "finish_reason", "tokens")}
        for row in range(len(block)):
            lists = self._lists({role: cells[role][row] for role in roles}, block.place(row))
            n = len(lists["response"])
            rows += [row] * n
            for role, column in spread.items():
                column += lists[role] if len(lists.get(role, ())) == n else [None] * n
        return rows, spread

    def _lists(self, cell: dict[str, Any], place: str) -> dict[str, list[Any]]:
        is_printed = type(cell.get("correct")) is str and _is_listed(cell["correct"])
        if is_printed or self._printed_responses:
            cell = {role: unprinted(part, place) for role, part in cell.items()}
        lists = {role: _as_list(part) for role, part in cell.items()}
        verdicts, response = lists.get("correct", [None]), cell.get("response")
        found = [Reply(None)] * len(verdicts) if response is None else replies(response)
        if not found:
            raise PasskError(f"{place}: this problem has no samples. Sample it, or remove the row.")
        if self._needs_text:
            check_texts(response, found, self._names.get("response", ""), place)
        if "correct" in cell and len(found) != len(verdicts):
            raise PasskError(
                f"{place}: there are {len(found)} responses, but {len(verdicts)} in "
                f"`{self._names['correct']}`. Give a verdict for each, or use --regrade."
            )
        texts, finishes, tokens = map(list, zip(*found, strict=True))
        return {"finish_reason": finishes, "tokens": tokens} | lists | {"response": texts}


def read_names(block: Block, role: str, cells: Cells, columns: Mapping[str, str]) -> list[str]:
    """The ids or the benchmarks. `columns` has the file's name for each role."""
    if role not in cells:
        return [UNNAMED_BENCHMARK] * len(block)
    names = as_ids(cells[role])
    first = cells[role][0]
    if role == "id" and type(first) is list and len(first) > 3:
        raise PasskError(
            f"{block.place(0)}: `{columns[role]}` is a list, and not the id of one problem. "
            "Write a row for each problem, or name another column with --id-column."
        )
    if "" in names:
        raise PasskError(
            f"{block.place(names.index(''))}: `{columns[role]}` is empty. Fill it in on every row, "
            f"remove the row, or name another column with --{role}-column."
        )
    return names


def _as_list(cell: Any) -> list[Any]:
    items = items_of(cell)
    return [cell] if items is None else items


def _is_listed(value: Any) -> bool:
    return type(value) is list or (type(value) is str and value[:1] == "[")


def _is_list_of_texts(cell: Any) -> bool:
    return type(cell) is str and cell[:2] in ("['", '["') and type(structured(cell)) is list


def _response(value: Any) -> str | None:
    return None if value is None else str(as_text(value))


def _finish_reason(value: Any) -> str | None:
    # SGLang writes {"type": "length", ...}.
    reason = as_text(dig(value, "type") or value or None).strip().casefold()
    if reason in ("", "unknown", "none", "null", "nan", "n/a"):
        return None
    return "length" if plain_finish(reason) == "length" else reason


def _optional_count(value: Any) -> int | None:
    text = as_id(value)
    return int(text) if text.isdecimal() and len(text) < 12 else None
