"""Plain files of counts: a row for each problem, with `id`, `n` and `c`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, get_args

import numpy as np

from passk_eval.errors import PasskError
from passk_eval.evaluation import (
    EXPORTED_HEALTH,
    BenchmarkCounts,
    Drawing,
    Health,
    Origin,
    StopRule,
)
from passk_eval.notices import KINDS, Notice
from passk_eval.options import Options
from passk_eval.readers import plain
from passk_eval.readers.columns import column_flags, read_names
from passk_eval.readers.result_file import NotResults, ResultFile, check_spelling, sampling_settings
from passk_eval.tables import roles
from passk_eval.tables.cells import (
    as_count,
    as_id,
    as_text,
    find_column,
    plain_name,
    usual_column,
)
from passk_eval.tables.limits import MAX_SAMPLES, check_problems, too_many_samples
from passk_eval.tables.messages import user_text
from passk_eval.tables.paths import items_of, structured
from passk_eval.tables.record import Block, Fields, Row, dig, dig_fields
from passk_eval.tables.rows import Table

COUNTS = "counts"
_ID = (*roles.ID, "idx", "problem", "question", *roles.RARE_ID, *roles.PROBLEM, plain.ROW)
_RULE = ("stop_after", "planned_n", "min_samples")
_EXPORTED = ("conditions", "digests", "warnings", "health", "drawing")
_SETTINGS = ("temperature", "top_p", "top_k", "max_tokens")
_MOST_TOKENS = 2**50
_SUMMARY_ROWS = ("sum", "all", "overall", "mean", "average")


def holds_counts(table: Table, first: Row, options: Options) -> bool:
    has = partial(usual_column, first)
    n = [options.n_column] if options.n_column else roles.N
    c = [options.c_column] if options.c_column else roles.C
    per_sample = [name for name in (options.correct_column, options.response_column) if name]
    if has(per_sample):
        return False
    if has(n) and has(c):
        return bool(options.n_column or options.c_column) or not has(roles.RESPONSE)
    if has(n) and has(["correct"]) and not has(roles.RESPONSE):
        return _has_a_row_per_problem(table, first, options)
    # One of the pair, and nothing better: the message about the other is the useful one.
    return bool(has([*n, *c, *roles.N, *roles.C])) and not has([*roles.CORRECT, *roles.RESPONSE])


def _has_a_row_per_problem(table: Table, first: Row, options: Options) -> bool:
    """Beside `n`, a column `correct` may be a count or a verdict. Verdicts repeat their ids."""
    id = find_column(first, "id", roles.ID, options.id_column, required=False)
    name = usual_column(first, roles.BENCHMARK)
    correct = usual_column(first, ["correct"]) or ""
    if not id or not as_id(first.values[correct]).isdecimal():
        return False
    seen = set()
    for row in table.rows():
        problem = as_id(row.values.get(name or "")), as_id(row.values.get(id))
        if problem in seen:
            return False
        seen.add(problem)
        check_problems(len(seen), row.place)
    return True


def open_counts(table: Table, first: Row, options: Options) -> ResultFile:
    by_order = not options.id_column and _has_only_counts(table, first)
    try:
        counted = plain.numbered_rows(table, options) if by_order else table
        _find_columns(next(counted.rows()) if by_order else first, options)
    except PasskError as error:
        # Half a pair of counts may stand beside the samples themselves.
        if not (options.n_column or options.c_column):
            with suppress(NotResults):
                return plain.open_plain(table, first, options)
        raise NotResults(str(error)) from None
    flags = column_flags(options)
    usable = flags.keys() & {"id", "benchmark", "problem", "gold", "n", "c"}
    return ResultFile(
        table=counted,
        format=COUNTS,
        step=plain.training_step(first),
        by_order=by_order,
        flags_used={role for role in usable if usual_column(first, [flags[role]])},
    )


def _has_only_counts(table: Table, first: Row) -> bool:
    """Where another column tells the rows apart, they may be those of a summary."""
    others = [name for name in first.values if plain_name(name) not in (*roles.N, *roles.C)]
    if len(first.values) - len(others) != 2 or not {*map(plain_name, others)}.isdisjoint(_ID):
        return False
    return len({as_text([row.values.get(name) for name in others]) for row in table.head()}) == 1


@dataclass
class _Gathered:
    rule: StopRule | None
    places: dict[str, str] = field(default_factory=dict)
    n: list[int] = field(default_factory=list)
    c: list[int] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    golds: list[str] = field(default_factory=list)
    conditions: dict[str, Any] = field(default_factory=dict)
    digests: list[dict[str, Any]] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    health: list[dict[str, int]] = field(default_factory=list)
    drawing: Drawing = field(default_factory=Drawing)


def read_counts(tables: Sequence[Table], options: Options) -> list[BenchmarkCounts]:
    benchmarks: dict[str, _Gathered] = {}
    # Reading is much quicker than checking, so a file past the limit is refused before that.
    for block, columns in list(_needed_cells(tables, options)):
        _add(block, columns, benchmarks, options)
    for gathered in benchmarks.values():
        _refuse_summary_row(gathered)
    return [
        BenchmarkCounts(
            name=name,
            ids=tuple(each.places),
            n=np.array(each.n, dtype=np.int64),
            c=np.array(each.c, dtype=np.int64),
            stop_rule=each.rule,
            texts=tuple(each.texts) if all(each.texts) else None,
            golds=tuple(each.golds) if all(each.golds) else None,
            digests=tuple(each.digests) if any(each.digests) else None,
            natural_ids=not next(iter(each.places)).startswith("row "),
            origin=next((x["origin"] for x in each.digests if x), "plain"),
            conditions=each.conditions,
            health=_joined_health(each.health),
            drawing=each.drawing,
            notices=tuple(dict.fromkeys(each.notices)),
        )
        for name, each in benchmarks.items()
    ]


def _needed_cells(
    tables: Sequence[Table], options: Options
) -> Iterator[tuple[Block, dict[str, str]]]:
    """Blocks whose columns are named by role, and what the file calls each."""
    problems, shape = 0, None
    for block in (block for table in tables for block in table.blocks()):
        if tuple(block.columns) != shape:
            shape, columns = tuple(block.columns), _find_columns(next(block.rows()), options)
        problems += len(block)
        check_problems(problems, block.place(len(block) - 1))
        cells = {role: block.column(name) for role, name in columns.items()}
        yield replace(block, columns=cells), columns


def _find_columns(row: Row, options: Options) -> dict[str, str]:
    wanted = [
        ("id", _ID, options.id_column, True),
        ("n", roles.N, options.n_column, True),
        ("c", (*roles.C, "correct"), options.c_column, True),
        ("benchmark", roles.BENCHMARK, options.benchmark_column, False),
        *((name, [name], None, False) for name in (*_RULE, *_EXPORTED, *_SETTINGS)),
        # These two flags may be meant for the other side, which has the texts.
        ("problem", [options.problem_column or "problem", "question"], None, False),
        ("gold", [options.gold_column or "gold"], None, False),
    ]
    found = {}
    for role, names, chosen, required in wanted:
        column = find_column(row, role, names, chosen, required=required)
        if column:
            found[role] = column
    if found.get("problem") == found["id"]:
        del found["problem"]
    return found


def _add(
    block: Block, columns: dict[str, str], benchmarks: dict[str, _Gathered], options: Options
) -> None:
    ids, names = (read_names(block, role, block.columns, columns) for role in ("id", "benchmark"))
    for row, (id, name) in enumerate(zip(ids, names, strict=True)):
        place, cells = block.place(row), {role: x[row] for role, x in block.columns.items()}
        n, c = as_count(cells["n"], place, columns["n"]), as_count(cells["c"], place, columns["c"])
        rule = _stop_rule(cells, place) if "stop_after" in cells else None
        _check_counts(place, n, c, rule, options)
        if name not in benchmarks:
            check_spelling(name, benchmarks, place)
            benchmarks[name] = _Gathered(rule)
            settings = {k: v for k, v in sampling_settings(cells).items() if k in _SETTINGS}
            cells["conditions"] = cells.get("conditions") or settings
        gathered = benchmarks[name]
        if id in gathered.places:
            raise PasskError(
                f"{place}: the id `{id}` is repeated; it first stands at {gathered.places[id]}. "
                "Counts need one row per problem: add the rows up, or tell them apart in a "
                "`benchmark` column."
            )
        if rule != gathered.rule:
            raise PasskError(
                f"{place}: {', '.join(_RULE)} differ from the rows above. "
                "All problems of a benchmark must share one stopping rule."
            )
        gathered.places[id] = place
        gathered.n.append(n)
        gathered.c.append(c)
        gathered.texts.append(user_text(cells.get("problem", "")))
        gathered.golds.append(as_text(cells.get("gold", "")).strip())
        _add_exported(gathered, cells, n, place)


def _add_exported(gathered: _Gathered, cells: Fields, n: int, place: str) -> None:
    """What `score --format counts` writes beside the counts."""
    conditions, digests, warnings, health, drawing = map(cells.get, _EXPORTED)
    conditions = conditions and dig_fields(structured(conditions))
    if conditions:
        if gathered.conditions not in ({}, conditions):
            raise PasskError(
                f"{place}: `conditions` differ from the rows above. Keep what was sampled "
                "under other conditions in a file of its own."
            )
        gathered.conditions = _checked(conditions, place)
    gathered.digests.append(_digests(digests, place) if digests else {})
    gathered.notices += _warnings(warnings) if warnings else ()
    gathered.health.append(_health(health, n, place) if health else {})
    if drawing:
        gathered.drawing = _drawing(drawing, place)


def _checked(conditions: dict[str, Any], place: str) -> dict[str, Any]:
    shapes: dict[str, Any] = {"grader": dict, "request_fields": dict, "prompt": str}
    shapes["temperature"] = int | float
    if not all(isinstance(conditions[x], kind) for x, kind in shapes.items() if x in conditions):
        raise _not_as_exported("conditions", place)
    return conditions


def _digests(cell: object, place: str) -> dict[str, Any]:
    digests = structured(cell)
    if not isinstance(digests, dict) or "origin" not in digests:
        return {}  # Someone else's column of that name.
    shapes = {"text": list, "details": dict}
    if digests["origin"] not in get_args(Origin) or not all(
        isinstance(value, shapes.get(name, str))
        and (name != "text" or {str} >= {*map(type, value)})
        for name, value in digests.items()
        if value is not None
    ):
        raise _not_as_exported("digests", place)
    return {name: value for name, value in digests.items() if value is not None}


def _health(cell: object, n: int, place: str) -> dict[str, int]:
    given = dig_fields(structured(cell))
    # Parquet and pandas fill in what a row lacks, and may make floats of the rest.
    counts = {
        name: as_count(given[name], place, f"health.{name}")
        for name in EXPORTED_HEALTH
        if as_text(given.get(name))
    }
    if any(count > (_MOST_TOKENS if name == "tokens" else n) for name, count in counts.items()):
        raise _not_as_exported("health", place)
    return counts


def _joined_health(rows: Sequence[Mapping[str, int]]) -> Health:
    known = [name for name in rows[0] if all(name in row for row in rows)]
    return Health(**{name: np.array([row[name] for row in rows], np.int64) for name in known})


def _drawing(cell: object, place: str) -> Drawing:
    given = dig_fields(structured(cell))
    facts = {name: given.get(name) for name in ("random", "seeds_repeat", "budget_chosen")}
    if not all(isinstance(fact, bool | None) for fact in facts.values()):
        raise _not_as_exported("drawing", place)
    return Drawing(**facts, set_aside=as_count(given.get("set_aside", 0), place, "set_aside"))


def _warnings(cell: object) -> list[Notice]:
    listed = items_of(structured(cell)) or []
    notices = [(as_text(dig(each, "code")), as_text(dig(each, "message"))) for each in listed]
    return [Notice(code, message) for code, message in notices if code in KINDS]


def _not_as_exported(column: str, place: str) -> PasskError:
    return PasskError(
        f"{place}: `{column}` is not as `score --format counts` writes it. Export the counts "
        "again, or remove the column."
    )


def _check_counts(place: str, n: int, c: int, rule: StopRule | None, options: Options) -> None:
    if n == 0:
        raise PasskError(f"{place}: n is 0, so there is no score. Sample it, or remove the row.")
    planned = rule.planned_n if rule else n
    if n > MAX_SAMPLES or planned > MAX_SAMPLES:
        raise too_many_samples(place)
    if c > n:
        raise PasskError(
            f"{place}: c is {c:,}, more than n, which is {n:,}. c counts the correct samples among "
            "the n; check that the columns are not swapped."
        )
    if options.n not in (None, planned):
        raise PasskError(
            f"{place}: n is {planned:,}, and counts cannot be cut to -n {options.n}, since they "
            "do not say which samples were correct. Drop -n."
        )
    if rule is None:
        return
    stopped = c == rule.after or (c > rule.after and n == min(rule.floor, planned))
    if not min(rule.floor, planned) <= n <= planned or not (
        stopped or (c < rule.after and n == planned)
    ):
        raise PasskError(
            f"{place}: n={n} and c={c} cannot come from stopping at {rule.after} correct samples, "
            f"after at least {rule.floor} and at most {planned}. Correct the row."
        )


def _stop_rule(cells: Fields, place: str) -> StopRule | None:
    if not as_text(cells["stop_after"]).strip():
        return None
    after = as_count(cells["stop_after"], place, "stop_after")
    if after == 0:
        raise PasskError(f"{place}: `stop_after` is 0. Leave it empty if sampling never stopped.")
    floor = as_count(as_text(cells.get("min_samples")).strip() or 0, place, "min_samples")
    return StopRule(after, as_count(cells.get("planned_n"), place, "planned_n"), floor)


def _refuse_summary_row(gathered: _Gathered) -> None:
    id, place = next(reversed(gathered.places.items()))
    *others, last = gathered.c
    if (
        len(others) > 1
        and id.casefold() in _SUMMARY_ROWS
        and last in (sum(others), sum(others) / len(others))
    ):
        raise PasskError(f"{place}: the row `{id}` sums up the rows above it. Remove it.")


def named_rows(tables: Sequence[Table], options: Options) -> Iterator[tuple[tuple[str, str], Any]]:
    """Each problem's benchmark and id, with all of its cells."""
    wholes = (block for table in tables for block in table.blocks())
    for (block, columns), whole in zip(_needed_cells(tables, options), wholes, strict=True):
        names = (read_names(block, role, block.columns, columns) for role in ("benchmark", "id"))
        yield from zip(zip(*names, strict=True), (row.values for row in whole.rows()), strict=True)
