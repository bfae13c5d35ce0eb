"""Notices a plain table that holds the samples of several checkpoints, runs or settings."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from passk_eval.errors import name_some
from passk_eval.tables.cells import as_id, last_words, plain_name
from passk_eval.tables.paths import leaves
from passk_eval.tables.record import Block, Row
from passk_eval.tables.rows import Table

_WHOSE = re.compile(
    r"(?!.*(?:judge|reward|grader|verifier|error|wrong|max|num|per_))"
    r"(?:(?:\w+_)?(?:model|checkpoint|ckpt|adapter|step|run|policy)|experiment|exp|method|iteration)"
    r"(?:_(?:id|name|path|name_or_path|tag|dir|variant|version))?"
    r"|(?:global|train|training)_(?:steps|epoch|iter|iteration|seed)|epoch|temperature"
)
_OF_A_DRAW = re.compile(
    r"(?:^|_)(?:seed|sample|rollout|gen|attempt|trial|rep|draw|try|completion|response|worker|gpu|rank"
    r"|shard|batch|chunk|device|host|time|date|created|idx|index)"
)
DATA_SET = ("benchmark", "dataset", "task")
_MOST_VALUES, _FEWEST_ROWS = 50, 5


def whose_fields(first: Row, used: Sequence[Any]) -> dict[str, str]:
    """The first value of each column, or field of a summary, that names weights or a run."""
    fields = {k: v for k, v in first.around.items() if type(v) not in (list, dict)}
    return {
        path: as_id(cell)
        for path, cell in (fields | dict(leaves(first.values))).items()
        if path not in used and _WHOSE.fullmatch(last_words(path)) and not _is_of_a_step(path)
    } | {name: as_id(fields[name]) for name in DATA_SET if name in fields and name not in used}


def _is_of_a_step(path: str) -> bool:
    """Steps of a solution or of an agent, and a judge's model, are not of training."""
    return bool(re.search(r"(?i)(?:steps|trace|traj|turns|judge|grader|reward)\w*\.", path))


def watched(table: Table, columns: Mapping[str, Any]) -> Iterator[Block]:
    """A column pools by its name, or because each of its values has the very same problems."""
    used = list(columns.values())
    naming = columns.get("id") or columns.get("problem")
    blocks = table.blocks()
    head = list(islice(blocks, 1))
    if not head or not isinstance(naming, str):
        yield from chain(head, blocks)
        return
    first = next(head[0].rows())
    named = whose_fields(first, used)
    cells = {**first.around, **first.values}
    others = [
        name
        for name, cell in cells.items()
        if name not in used
        and isinstance(cell, str | int | float)
        and not _OF_A_DRAW.search(plain_name(name))
    ]
    others.sort(key=lambda name: isinstance(cells[name], float))  # A label says more than a score.
    # For each value of each column: its rows, and the sum of their problems' hashes.
    seen: dict[str, dict[str, list[int]]] = {
        name: defaultdict(lambda: [0, 0]) for name in (*named, *others)
    }
    for block in chain(head, blocks):
        live = [name for name in seen if len(seen[name]) <= _MOST_VALUES]
        if live:
            hashes = _hashes(block, naming, columns.get("benchmark"))
            for name in live:
                _tally(seen[name], _cells(block, name), hashes)
        yield block
    for name, values in seen.items():
        values.pop("", None)
        if len(values) > 1 and (name in named or _is_crossed(values)):
            table.note(
                "mixed_models",
                f"{table.path} pools samples of more than one `{name}` ({name_some(values, 3)}) "
                "into one score. Write a file for each to score them apart; if they are draws "
                "from one checkpoint, call the column `sample`.",
            )
            return


def _cells(block: Block, name: str) -> Sequence[Any]:
    if name not in block.columns and (name in block.around or "." not in name):
        return [block.around.get(name)] * len(block)
    return block.column(name)


def _hashes(block: Block, naming: str, benchmark: Any) -> list[int]:
    """Of the texts, since a number is its own hash, and 1 + 4 is 2 + 3."""
    problems = map(str, block.column(naming))
    if not isinstance(benchmark, str):
        return list(map(hash, problems))
    return list(map(hash, zip(map(str, _cells(block, benchmark)), problems, strict=True)))


def _tally(values: dict[str, list[int]], cells: Sequence[Any], hashes: list[int]) -> None:
    if not {list, dict}.isdisjoint(map(type, cells)):
        lists = [cell if type(cell) is list else [cell] for cell in cells]
        hashes = [each for each, items in zip(hashes, lists, strict=True) for _ in items]
        cells = [as_id(item) for items in lists for item in items]
    rows = Counter(cells)
    sums = dict.fromkeys(rows, sum(hashes) if len(rows) == 1 else 0)
    for cell, problem in zip(cells, hashes, strict=True) if len(rows) > 1 else ():
        sums[cell] += problem
    for cell, count in rows.items():
        totals = values[as_id(cell)]
        totals[:] = totals[0] + count, totals[1] + sums[cell]


def _is_crossed(values: Mapping[str, list[int]]) -> bool:
    """Numbers that count up from 0 or 1 number the samples."""
    size = len(values)
    if values.keys() == {"True", "False"}:
        return False
    counts_up = values.keys() in ({*map(str, range(size))}, {*map(str, range(1, size + 1))})
    (rows, _), *others = {tuple(totals) for totals in values.values()}
    return not others and not counts_up and rows >= _FEWEST_ROWS and size <= _MOST_VALUES
