"""The rows of a table, in a file or in memory. Content decides the format, never a name."""

import logging
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from passk_eval.errors import PasskError, name_some
from passk_eval.notices import Notice
from passk_eval.tables.delimited import delimited_blocks
from passk_eval.tables.encoding import GZIP, PARQUET, ZIP, byte_chunks, reading, text_chunks
from passk_eval.tables.json_rows import json_blocks
from passk_eval.tables.limits import MAX_NESTING
from passk_eval.tables.nested import ColumnFlags, unnest
from passk_eval.tables.record import Block, Row, numbered, to_blocks

log = logging.getLogger(__name__)


_HEAD_ROWS = 1000
_UNPACK = "Unpack it; of compressed files, gzip is read."
_EXPORT = "Save the table as CSV, JSON Lines or Parquet."
_NOT_TABLES = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook. Save it as .xlsx or CSV.",
    b"ARROW1": f"an Arrow file. {_EXPORT}",
    b"\xff\xff\xff\xff": f"an Arrow file. {_EXPORT}",
    b"\x80\x04\x95": f"a Python pickle. {_EXPORT}",
    b"\x80\x05\x95": f"a Python pickle. {_EXPORT}",
    b"\x93NUMPY": f"a NumPy array. {_EXPORT}",
    b"SQLite format": f"an SQLite database. {_EXPORT}",
    GZIP: "compressed twice. Unpack it once.",
    b"\x28\xb5\x2f\xfd": f"compressed with Zstandard. {_UNPACK}",
    b"\xfd7zXZ": f"compressed with xz. {_UNPACK}",
    b"BZh9": f"compressed with bzip2. {_UNPACK}",
    b"version https://git-lfs": "a Git LFS pointer, not the data. Run: git lfs pull",
    b"<!DOCTYPE html": "a web page, not the data. Download the raw file.",
    b"<!doctype html": "a web page, not the data. Download the raw file.",
}
# A title such as "[draft] results" is not JSON.
_JSON_START = re.compile(
    r"""(?:[\s\ufeff]++|(?://|\#|```)[^\n]*+)*+(?:\{|\[\s*+(?:[\[\]{"\d]|$))"""
)
_ROWS_AT_ONCE = 1024
_AS_THEY_ARE = {str, int, bool, type(None)}


@dataclass(frozen=True)
class Table:
    """Rows that can be read many times."""

    path: Path
    blocks: Callable[[], Iterator[Block]]
    in_memory: bool = False
    """Then `path` is only its name."""
    notices: list[Notice] = field(default_factory=list)
    """Complete once the rows have been read to their end."""

    def rows(self) -> Iterator[Row]:
        return (row for block in self.blocks() for row in block.rows())

    def head(self) -> list[Row]:
        """The first rows, as far as they can be read."""
        rows: list[Row] = []
        with suppress(PasskError):
            for block in islice(self.blocks(), 64):
                rows += block.rows()
                if len(rows) >= _HEAD_ROWS:
                    break
        return rows

    def unnested(self, flags: ColumnFlags) -> "Table":
        return replace(self, blocks=lambda: unnest(self.blocks(), str(self.path), flags))

    def note(self, code: str, message: str) -> None:
        notice = Notice(code, message)
        if notice not in self.notices:
            self.notices.append(notice)


def file_table(path: Path, unwanted: Collection[str] = ()) -> Table:
    """Streams JSON Lines, JSON, CSV, TSV, Parquet or Excel. Cells keep their spelling.

    `unwanted` columns may be left out where that saves time.
    """
    notices: list[Notice] = []
    return Table(path, partial(_read_blocks, path, unwanted, notices), notices=notices)


def read_rows(path: Path) -> Iterator[Row]:
    table = file_table(path).unnested({})
    yield from table.rows()
    for notice in table.notices:
        log.info("Warning: %s", notice.message)


def _read_blocks(path: Path, unwanted: Collection[str], notices: list[Notice]) -> Iterator[Block]:
    chunks = byte_chunks(path)
    head = next(chunks, b"")
    for magic, what in _NOT_TABLES.items():
        if head.startswith(magic):
            raise PasskError(f"{path} is {what}")
    if head[257:262] == b"ustar":
        raise PasskError(f"{path} is a tar archive. Unpack it, and name the folder.")
    with reading(path):
        if head.startswith(PARQUET):
            from passk_eval.tables.parquet import parquet_blocks

            yield from parquet_blocks(path, unwanted)
            return
        if head.startswith(ZIP):
            from passk_eval.tables.workbook import workbook_blocks

            yield from workbook_blocks(path, notices)
            return
        texts = text_chunks(path, chain([head], chunks))
        start = next(texts, "")
        if _JSON_START.match(start):
            yield from json_blocks(path, chain([start], texts))
        else:
            yield from delimited_blocks(path, notices)


def kind_of(source: Any) -> str | None:
    """What to call a source, if it is a table. Neither library is imported to find out."""
    for module, kind in (("pandas", "DataFrame"), ("datasets", "Dataset")):
        if isinstance(source, getattr(sys.modules.get(module), kind, ())):
            return kind
    is_rows = isinstance(source, list | tuple) and source and isinstance(source[0], Mapping)
    return "rows" if is_rows else None


def memory_table(source: Any, label: str) -> Table:
    """Rows are numbered from 0, as Python does."""
    kind, spell = kind_of(source), numbered(label, "row")

    def read() -> Iterator[Block]:
        for start in range(0, len(source), _ROWS_AT_ONCE):
            end = min(start + _ROWS_AT_ONCE, len(source))
            places = range(start, end)
            if kind == "rows":
                rows = map(_row, source[start:end], map(spell, places))
                yield from to_blocks(list(rows), places, spell)
                continue
            if kind == "Dataset":
                columns = source.with_format(None)[start:end]
            else:
                columns = _columns(source.iloc[start:end], label)
            yield Block(as_json(columns, label), places, spell)

    return Table(Path(label), read, in_memory=True)


def _columns(frame: Any, label: str) -> dict[str, Any]:
    names = [".".join(filter(None, map(str, n))) if type(n) is tuple else str(n) for n in frame]
    repeated = dict.fromkeys(name for name in names if names.count(name) > 1)
    if repeated:
        raise PasskError(f"{label}: several columns are called {name_some(repeated)}. Rename them.")
    # `groupby` leaves the id in the index.
    levels = [name for name in frame.index.names if name is not None]
    columns = {str(name): frame.index.get_level_values(name) for name in levels}
    columns |= {name: frame.iloc[:, place] for place, name in enumerate(names)}
    return {
        name: cells.astype(object).where(cells.notna(), None) for name, cells in columns.items()
    } | {name: cells.to_numpy() for name, cells in columns.items() if cells.dtype == "float32"}


def _row(row: Any, place: str) -> dict[str, Any]:
    if not isinstance(row, Mapping):
        raise PasskError(f"{place} is {type(row).__name__}, but each row must be a dict.")
    return dict(as_json(row, place))


def as_json(value: Any, place: str = "a value", depth: int = 0) -> Any:
    """As it would come out of a JSON file. NaN is how pandas says that a cell is missing."""
    if type(value) in _AS_THEY_ARE:
        return value
    if depth > MAX_NESTING:
        raise PasskError(f"{place} is nested deeper than the limit of {MAX_NESTING} levels.")
    if isinstance(value, float):
        return float(value) if value == value else None
    if isinstance(value, Mapping):
        return {str(key): as_json(cell, place, depth + 1) for key, cell in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item, place, depth + 1) for item in value]
    if str(getattr(value, "dtype", "")) == "float32":
        value = value.astype(str).astype(float)  # A 32-bit 0.1 is no 0.10000000149.
    for method in ("tolist", "model_dump"):  # Arrays and tensors; an API client's replies.
        if hasattr(value, method):
            return as_json(getattr(value, method)(), place, depth + 1)
    if isinstance(value, str | bytes | int):
        return str(value) if isinstance(value, str) else value
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    # Such as vLLM's outputs. Whatever else prints itself, as a Fraction does, stays as it is.
    fields = getattr(value, "__dict__", {})
    return as_json(fields, place, depth + 1) if {"text", "outputs"} & fields.keys() else value
