"""Finds the table in a JSON summary: a list of rows, rows keyed by id, or columns."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

from passk_eval.errors import PasskError, name_some
from passk_eval.tables import roles
from passk_eval.tables.cells import as_text, plain_name, spell_flag
from passk_eval.tables.encoding import say_once
from passk_eval.tables.paths import items_of
from passk_eval.tables.record import Block, Fields, Values, to_blocks

KEY = "key"
"""As the benchmark's column, it reads all tables of a document, each under its own name."""
_TABLE_KEYS = (
    "data", "rows", "records", "results", "samples", "problems", "questions", "examples", "items",
)  # fmt: skip
_MAY_STAND_BESIDE = ("n", "benchmark")
_SUMS_UP = re.compile(
    r"(?i)(?:^|\.)(?:metrics|summary|stats|config|args)(?:\.|$)|(?:by|per)_(?:level|subject|categ"
    r"|type|difficulty|source|benchmark|dataset|domain|topic|k$)"
)
_OF_A_SUMMARY = re.compile(r"(?i)summary|meta|config|args|model|accuracy|metrics|total|pass@")
ColumnFlags = Mapping[str, str]
"""The column that a flag names, by role."""

_OWN_ID = {*roles.ID[1:], *roles.RARE_ID}
_STATED = {"problem", "question", *roles.GOLD, *roles.ANSWER}
_OUTCOME = {*roles.RESPONSE, *roles.CORRECT, *roles.C}
_WORDS = {*roles.ID, *roles.PROBLEM, *roles.PROMPT, *_OWN_ID, *_STATED, *_OUTCOME, "n"}
_NO_PROBLEM_KEY = re.compile(r"(?i)\D+(?<! )$|(step|checkpoint|ckpt|epoch|run|seed|model).?\d")
_DEEPEST = 6


@dataclass(frozen=True)
class _Found:
    path: tuple[str, ...]
    rows: Sequence[Fields]
    around: Fields
    is_keyed: bool = False

    @property
    def name(self) -> str:
        return ".".join(self.path)

    def inside(self, column: str) -> str | None:
        """What is left of a flag that spells out the way to these rows."""
        start = f"{self.name}." if self.path else "*."
        return column.removeprefix(start).removeprefix("*.") if column.startswith(start) else None


class Ambiguous(PasskError):
    """It is not clear which rows are meant."""


class SeveralTables(Ambiguous):
    def __init__(self, message: str, keys: Sequence[str]) -> None:
        super().__init__(message)
        self.keys = keys


def unnest(blocks: Iterator[Block], name: str, flags: ColumnFlags) -> Iterator[Block]:
    """The rows inside the records, if these only hold rows; else the records as they are."""
    blocks = _without_summary_lines(blocks)
    head = list(islice(blocks, 1))
    is_nested = head and any(type(cell) in (dict, list) for cell in head[0].values(0).values())
    head += islice(blocks, 1 if is_nested and len(head[0]) == 1 else 0)
    alone = sum(map(len, head)) == 1
    chosen = _choose(name, head[0].values(0), flags, alone=alone) if is_nested else []
    if not chosen:
        yield from (_with_fields_beside(block, flags) for block in chain(head, blocks))
        return
    for row in (row for block in chain(head, blocks) for row in block.rows()):
        tables = chosen if alone else _choose(row.place, row.values, flags, alone=False)
        if not tables:
            raise PasskError(f"{row.place}: this record has no rows in `{chosen[0].name}`.")
        for table, key in zip(tables, _keys(tables), strict=True):
            yield from _blocks(name if alone else row.place, table, key, flags)


def _without_summary_lines(blocks: Iterator[Block]) -> Iterator[Block]:
    """A script may write its settings before the rows, and its scores after them."""
    last, before = next(blocks, None), None
    around: Fields = {}
    for block in blocks:
        if last and not before and _is_summary_line(last, block):
            around = last.values(0)
        elif last:
            yield replace(last, around=around) if around else last
        last, before = block, last
    if last and (not before or not _is_summary_line(last, before)):
        yield replace(last, around=around) if around else last


def _is_summary_line(line: Block, rows: Block) -> bool:
    record = line.values(0)
    if len(line) > 1 or _naming_of(record, {}) or not _naming_of(rows.values(0), {}):
        return False
    is_sample = _words_of(record) & {*roles.RESPONSE} or type(record.get("correct")) is bool
    if is_sample or not any(map(_OF_A_SUMMARY.search, record)):
        return False
    say_once(f"{line.place(0)}: taking this record for a summary, and no row.")
    return True


def _choose(place: str, record: Fields, flags: ColumnFlags, *, alone: bool) -> list[_Found]:
    is_one_key = len(record) == 1 and _words_of(record).isdisjoint(_WORDS)
    found = list(_tables_in(record, (), {}, flags, may_be_table=alone or is_one_key))
    pointed = [t for t in found if t.path and any(map(t.inside, flags.values()))]
    found = pointed or [table for table in found if not _SUMS_UP.search(table.name)]
    best = max((_rank(table, flags) for table in found), default=(False, 0, False))
    tables = [table for table in found if _rank(table, flags) == best]
    if not tables or _is_a_row(place, record, tables[0], flags, alone=alone):
        return []
    names = list(dict.fromkeys(table.name for table in tables))
    if len(names) == 1 or flags.get("benchmark") == KEY:
        return tables
    longest = max(tables, key=lambda table: len(table.rows))
    if [name for name in names if name in _TABLE_KEYS] == [longest.name]:
        return [table for table in tables if table.name == longest.name]
    if best < (False, 2):
        return []
    role, column = _some_column(longest.rows[0])
    raise SeveralTables(
        f"{place} holds several tables: {name_some(names)}. Choose one, as in "
        f"{spell_flag(role, f'{longest.name}.{column}')}, or read each as a benchmark with "
        f"--benchmark-column {KEY}.",
        list(dict.fromkeys(_keys(tables))),
    )


def _rank(table: _Found, flags: ColumnFlags) -> tuple[bool, int, bool]:
    """Rows of results come before other rows, and a list before what may be a keyed summary."""
    row = table.rows[0]
    flagged = any(flags.get(role) in row for role in ("correct", "response", "c"))
    has_outcome = flagged or not _words_of(row).isdisjoint({*_OUTCOME, *roles.SAMPLES})
    return has_outcome, _naming_of(row, flags), not table.is_keyed


def _is_a_row(
    place: str, record: Fields, table: _Found, flags: ColumnFlags, *, alone: bool
) -> bool:
    """Whether the record is itself a problem or a sample, with `table` as one of its cells."""
    if not table.path or table.inside(flags.get("id") or flags.get("problem") or ""):
        return False
    has_outcome, inner, _ = _rank(table, flags)
    is_named_table = alone and table.name in _TABLE_KEYS
    rest = {name: cell for name, cell in record.items() if name != table.path[0]}
    outer, cells = _naming_of(rest, flags), {plain_name(name): cell for name, cell in rest.items()}
    is_counted = alone and outer < 2 and len(table.rows) in (cells.get("n"), cells.get("total"))
    has_verdict = any(type(cells.get(name)) is bool for name in roles.CORRECT)
    is_sample = has_verdict or not cells.keys().isdisjoint(roles.RESPONSE)
    if (
        not (has_outcome or inner or is_named_table or is_counted or not rest)
        or table.name in flags.values()
        or cells.keys() & {"problem", "question"}
        or (is_sample and (outer > 1 or not alone))
    ):
        return True
    if outer > 1 or (outer and not alone):
        # The record has an id. It gives way only to rows that surely are several problems.
        are_problems = inner > 1 and _names_several(table.rows, flags)
        return not (are_problems and (has_outcome or is_named_table))
    of_samples = plain_name(table.path[-1]) in roles.SAMPLES or table.path[0] in roles.PROMPT
    if not alone:
        return inner < 1 + of_samples
    if not outer or inner > 1:
        return False
    # The only record, with a bare id or a prompt: a run's summary, or one problem.
    if not inner or flags.get("id") in cells:
        return of_samples or (not inner and (is_sample or flags.get("id") in roles.ID))
    if of_samples and "id" in cells and "id" in table.rows[0]:
        raise Ambiguous(
            f"{place} has an `id`, and so has each of its `{table.name}`. Say which names the "
            f"problem: --id-column id, or {spell_flag('id', f'{table.name}.id')}."
        )
    return of_samples and "id" not in table.rows[0]


def _keys(tables: Sequence[_Found]) -> list[str]:
    """For each table, the part of its path that the others do not share."""
    shared = set.intersection(*(set(table.path) for table in tables))
    return [".".join(step for step in t.path if step not in shared) or t.name for t in tables]


def _blocks(place: str, table: _Found, key: str, flags: ColumnFlags) -> Iterator[Block]:
    rows = table.rows
    for role, column in flags.items():
        if Values(rows[0]).get(column, table) is not table:
            continue
        rest = table.inside(column)
        if rest and Values(rows[0]).get(rest, table) is not table:
            rows = [{**row, column: Values(row).get(rest)} for row in rows]
        elif (role, column) == ("benchmark", KEY):
            rows = [{**row, KEY: key, "benchmark": key} for row in rows]
        elif role not in _MAY_STAND_BESIDE and Values(table.around).get(column) is not None:
            raise Ambiguous(
                f"{place}: `{column}`, which {spell_flag(role)} names, stands beside the rows in "
                f"`{table.name}`, and is the same for all. Drop the flag, or name one of their "
                f"columns: {name_some(rows[0], 20)}."
            )
    where = f" of {table.name}" if table.path else ""
    for block in to_blocks(rows, range(1, len(rows) + 1), lambda at: f"{place}, item {at}{where}"):
        yield _with_fields_beside(replace(block, around=table.around), flags)


def _with_fields_beside(block: Block, flags: ColumnFlags) -> Block:
    """A field of the summary becomes a column only where a flag names it."""
    for column in filter(None, map(flags.get, _MAY_STAND_BESIDE if block.around else ())):
        cell = Values(block.around).get(column)
        if cell is not None and block.values(0).get(column) is None:
            block = replace(block, columns={**block.columns, column: [cell] * len(block)})
    return block


def _some_column(row: Fields) -> tuple[str, str]:
    """A role and its column, with which a flag can point at a table."""
    usual = {"id": roles.ID, "problem": roles.PROBLEM, "correct": roles.CORRECT}
    usual |= {"response": roles.RESPONSE, "gold": (*roles.GOLD, *roles.ANSWER), "n": roles.N}
    found = ((r, n) for r, names in usual.items() for n in row if plain_name(n) in names)
    return next(found, ("id", "NAME"))


def _tables_in(
    value: Any,
    path: tuple[str, ...],
    around: Fields,
    flags: ColumnFlags,
    *,
    may_be_table: bool = True,
) -> Iterator[_Found]:
    if len(path) > _DEEPEST:
        return
    if _all(value, dict):
        inner = (
            [] if _naming_of(value[0], flags) else list(_tables_in(value[0], path, around, flags))
        )
        if any(table.path != path and _naming_of(table.rows[0], flags) for table in inner):
            for item in value:
                yield from _tables_in(item, path, around, flags, may_be_table=False)
        else:
            yield _Found(path, value, around)
    elif isinstance(value, dict):
        for read in (_as_columns, _as_keyed) if may_be_table else ():
            rows = read(value, flags)
            if rows:
                beside = {k: v for k, v in value.items() if type(v) not in (dict, list)}
                yield _Found(path, rows, {**around, **beside}, is_keyed=read is _as_keyed)
                return
        for key, part in value.items():
            if type(part) in (dict, list) and part:
                beside = {k: v for k, v in value.items() if k != key} if len(value) < 200 else {}
                held = _figures_by_id(key, part) or part
                yield from _tables_in(held, (*path, key), {**around, **beside}, flags)


def _as_columns(whole: Fields, flags: ColumnFlags) -> list[Fields]:
    """What pandas writes, and lists of one length with the ids among them."""
    names, data = whole.get("columns", []), whole.get("data", [])
    if _all(names, str) and _all(data, list) and {len(row) for row in data} == {len(names)}:
        return [dict(zip(names, cells, strict=True)) for cells in data]
    parts = list(whole.values())
    known = not _words_of(whole).isdisjoint({*_WORDS, *map(plain_name, flags.values())})
    if len(parts) > 1 and _all(parts, dict) and all(p.keys() == parts[0].keys() for p in parts):
        is_flat = not any(isinstance(cell, dict) for part in parts for cell in part.values())
        if known or (is_flat and items_of(parts[0]) and not _are_problem_keys(whole)):
            rows = {label: {name: whole[name][label] for name in whole} for label in parts[0]}
            return _with_ids(rows)
    if type(whole.get("response")) is str:
        return []  # One sample, whose lists are its tests or the like.
    has_text = any(type(whole.get(name)) is str for name in ("problem", "question", "prompt"))
    if (has_text and "inputs" in whole) or _all(whole.get("messages"), dict):
        return []  # One problem, with its tests or its conversation.
    lists = {name: cells for name, cells in whole.items() if type(cells) is list and cells}
    naming = {*roles.ID, *roles.RARE_ID, *roles.PROBLEM, flags.get("id"), flags.get("problem")}
    sizes = [
        len(cells)
        for name, cells in lists.items()
        if {name, name.removesuffix("s")} & naming and type(cells[0]) not in (dict, list)
    ]
    if not sizes and len(lists) == len(whole) > 1 and len(set(map(len, parts))) == 1:
        of_rows = all(_all(part, dict) for part in parts)
        sizes = [] if of_rows or _are_problem_keys(whole) else [len(parts[0])]
    if not sizes:
        return _by_position(whole, lists, flags)
    columns = {_singular(k, flags): v for k, v in lists.items() if len(v) == sizes[0]}
    cells_by_row = zip(*columns.values(), strict=True) if len(columns) > 1 else ()
    return [dict(zip(columns, cells, strict=True)) for cells in cells_by_row]


def _by_position(whole: Fields, lists: Mapping[str, list[Any]], flags: ColumnFlags) -> list[Fields]:
    """A summary with a list of outcomes, one for each problem, and no ids."""
    outcomes = {*roles.CORRECT, *roles.C, flags.get("correct"), flags.get("c")}
    name = next((k for k, v in lists.items() if k in outcomes and type(v[0]) is not dict), None)
    naming, words = _naming_of(whole, {}), _words_of(whole)
    if name is None or naming > ({"accuracy", "model"} <= words) or words & {*roles.SAMPLES}:
        return []
    return [{"id": at, name: cell} for at, cell in enumerate(lists[name])]


def _singular(name: str, flags: ColumnFlags) -> str:
    one = name.removesuffix("s")
    return one if one in _WORDS and name not in flags.values() else name


def _as_keyed(whole: Fields, flags: ColumnFlags) -> list[Fields]:
    """Each key is a problem, and its value a row, a list of samples, or a list of verdicts."""
    numbered = {key: value for key, value in whole.items() if key.isdecimal()}
    if numbered and all(type(whole[key]) not in (dict, list) for key in whole.keys() - numbered):
        whole = numbered
    parts = list(whole.values())
    if not parts or not _words_of(whole).isdisjoint(_WORDS):
        return []
    lists = [items_of(part) for part in parts]
    if None not in lists and _are_problem_keys(whole):
        samples = [item for items in lists for item in items or ()]
        if samples and all(type(item) is not str and item in (0, 1) for item in samples):
            return [{"id": key, "correct": items} for key, items in zip(whole, lists, strict=True)]
        if _all(samples, dict) and not any(_names_several(items or [], flags) for items in lists):
            return [
                item if _words_of(item) & _OWN_ID else {**item, "id": key}
                for key, items in zip(whole, lists, strict=True)
                for item in items or [{}]
            ]
    if not _all(parts, dict) or (len(parts) == 1 and not _are_problem_keys(whole)):
        return []
    if _naming_of(parts[0], flags) or items_of(whole):
        return _with_ids(whole)
    inner = (table for part in parts[:20] for table in _tables_in(part, (), {}, flags))
    return [] if any(_naming_of(table.rows[0], flags) for table in inner) else _with_ids(whole)


def _figures_by_id(name: str, whole: Any) -> dict[str, Fields]:
    """As in "correct": {"p0": true, ...}, or with a count for each."""
    if not isinstance(whole, dict) or "correct" not in name or not _are_problem_keys(whole):
        return {}
    kinds = set(map(type, whole.values()))
    column = "correct" if kinds == {bool} else "c" if kinds == {int} else None
    return {key: {column: figure} for key, figure in whole.items()} if column else {}


def _with_ids(keyed: Mapping[str, Fields]) -> list[Fields]:
    """The keys are the ids, unless the rows have their own or the keys only count samples."""
    rows = list(keyed.values())
    if _words_of(rows[0]) & {*roles.ID, *roles.RARE_ID}:
        return rows
    text = next((name for name in rows[0] if plain_name(name) in roles.PROBLEM), None)
    if text and items_of(keyed) and len({as_text(row.get(text)) for row in rows}) < len(rows):
        return rows
    return [{"id": key, **row} for key, row in keyed.items()]


def _are_problem_keys(whole: Fields) -> bool:
    """Ids have digits and texts have spaces, unlike the names of columns."""
    return all(" " in key or not _NO_PROBLEM_KEY.match(key) for key in whole)


def _names_several(rows: Sequence[Fields], flags: ColumnFlags) -> bool:
    naming = {*roles.ID, *_OWN_ID, *_STATED, *roles.PROBLEM, flags.get("id")} - {*roles.ANSWER}
    names = [name for name in (rows[0] if rows else ()) if {name, plain_name(name)} & naming]
    return any(len({as_text(row.get(name)) for row in rows}) > 1 for name in names)


def _naming_of(row: Fields, flags: ColumnFlags) -> int:
    """How surely a row is about one problem: 2 by its text, gold or id, 1 by a bare number."""
    words = _words_of(row)
    if words & (_OWN_ID | _STATED):
        return 2
    flagged = any(flags.get(role) in row for role in ("id", "problem"))
    return int(
        flagged or bool(words & {*roles.PROBLEM}) or any(map(roles.MAYBE_ID.fullmatch, words))
    )


def _words_of(row: Fields) -> set[str]:
    return set(map(plain_name, islice(row, 500)))


def _all(items: Any, kind: type) -> bool:
    return isinstance(items, list) and bool(items) and all(isinstance(i, kind) for i in items)
