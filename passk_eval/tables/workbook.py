"""Rows of an Excel workbook, found on each sheet as they are in a CSV file."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from datetime import date, time, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from passk_eval.errors import PasskError
from passk_eval.notices import Notice
from passk_eval.tables.delimited import check_number_marks, find_header, grid_blocks, is_gold_column
from passk_eval.tables.limits import MAX_SHEET_CELLS, check_expansion
from passk_eval.tables.record import Block, numbered

_LONGEST_CELL = 32_767
_ADDRESS = re.compile(rb"""<(?:\w+:)?c [^<>]*?\br=["']([A-Z]{1,3})(\d{1,7})""")


class _Number(str):
    __slots__ = ()


class _Date(str):
    __slots__ = ()


def workbook_blocks(path: Path, notices: list[Notice]) -> Iterator[Block]:
    """Several tables come as one record of them by name, as a JSON document would hold them."""
    sheets = []
    for name, cells in _sheets(path).items():
        rows = [(line, row) for line, row in enumerate(cells, 1) if "".join(row).strip()]
        if rows:
            known, start = find_header([row for _, row in rows])
            sheets.append((name, known, rows, rows[start][0]))
    familiar = [sheet for sheet in sheets if sheet[1] >= 2]
    tables = {}
    for name, _, rows, header_line in familiar or sheets:
        spell = numbered(f"{path}, sheet {name}", "row")
        batch = [line for line, _ in rows], [row for _, row in rows]
        tables[name] = list(grid_blocks(iter([batch]), header_line, spell))
        for block in tables[name]:
            _check_cells(block, notices)
    if len(tables) == 1:
        yield from tables.popitem()[1]
    elif tables:
        by_name = {k: [[dict(r.values) for b in v for r in b.rows()]] for k, v in tables.items()}
        yield Block(by_name, [path])


def _sheets(path: Path) -> dict[str, list[list[str]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        _check_size(path)
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = map(book.get_sheet_by_name, book.sheet_names)
        return {
            sheet.name: [list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False)]
            for sheet in sheets
        }
    except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError, ValueError) as error:
        raise PasskError(
            f"{path} is a ZIP archive or an Excel workbook that cannot be read ({error}). "
            "Unpack it, or save the table as CSV."
        ) from None


def _check_size(path: Path) -> None:
    """A sheet is loaded as a full grid, so one stray cell far out would take all memory."""
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise PasskError(f"{path} is a ZIP archive. Unpack it, and name the folder.")
        check_expansion(path, sum(m.file_size for m in archive.infolist()), path.stat().st_size)
        for name in (x for x in archive.namelist() if x.startswith("xl/worksheets/")):
            height = width = 0
            with archive.open(name) as sheet:
                text = b""
                for chunk in iter(partial(sheet.read, 1 << 20), b""):
                    text = text[-200:] + chunk
                    found = _ADDRESS.findall(text)
                    height = max([height, *(int(row) for _, row in found)])
                    width = max([width, *map(_column_number, {column for column, _ in found})])
            if height * width > MAX_SHEET_CELLS:
                raise PasskError(
                    f"{path} has a sheet of {height:,} rows by {width:,} columns, more than the "
                    f"limit of {MAX_SHEET_CELLS:,} cells. Clear stray cells, or save it as CSV."
                )


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _text(cell: Any) -> str:
    """Excel keeps every number as a float, and shows 15 digits of it."""
    if isinstance(cell, date | time | timedelta):
        return _Date(cell)
    return _Number(f"{cell:.15g}") if isinstance(cell, float) else str(cell)


def _check_cells(block: Block, notices: list[Notice]) -> None:
    for name, cells in block.columns.items():
        is_gold = is_gold_column(name)
        for row, cell in enumerate(cells):
            if is_gold and isinstance(cell, _Date):
                raise PasskError(
                    f"{block.place(row)}: the gold is the date or time {cell}, which is what Excel "
                    "makes of 1/2 or 3:4. Format the column as text, and enter it again."
                )
            if is_gold and not isinstance(cell, _Number):
                # What Excel did not take for a number may be one in another country's spelling.
                check_number_marks(block, row, cell.strip(), ";", notices)
            if len(cell) == _LONGEST_CELL and not any("cuts" in n.message for n in notices):
                message = (
                    f"{block.place(row)}: `{name}` has {_LONGEST_CELL:,} characters, where Excel "
                    "cuts a text off, so its answer may be lost. Use the file that it came from."
                )
                notices.append(Notice("doubtful_cells", message))
