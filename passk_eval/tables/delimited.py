"""Rows of CSV and TSV, with whatever a spreadsheet put around the table."""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path

from passk_eval.errors import PasskError
from passk_eval.notices import Notice
from passk_eval.tables.cells import plain_name
from passk_eval.tables.encoding import say_once, text_chunks
from passk_eval.tables.limits import MAX_CSV_ROW, check_blank_lines, too_long
from passk_eval.tables.record import Block, numbered

_DELIMITERS = ",;\t|"
_ROWS_TO_SNIFF = 40
_HEADER_WORDS = {
    "id", "task_id", "problem_id", "benchmark", "source", "data_source", "n", "c", "correct",
    "problem", "question", "prompt", "response", "gold", "answer", "solution", "finish_reason",
}  # fmt: skip
_NUMBER = re.compile(r"\s*-?\d[\d.,]*\s*")
_TOTAL = re.compile(r"\s*((grand |sub)?totals?|gesamt|summe|合计|合計|итого)\s*:?\s*", re.I)
_GOLD = re.compile(
    r"^(gold|answer|target|gt|label|solution|expected|truth)$|^(gold|final|expected|correct|reference)_answer$|^reference$|_truth$"
)
_SURELY_DECIMAL_COMMA = re.compile(r"-?(0|\d{1,3}([.\s]\d{3})+),\d+|-?\d,\d+E[+-]\d+")
_MAYBE_DECIMAL_COMMA = re.compile(r"-?\d+,(?!\d{3}$)\d+")
_MAYBE_THOUSANDS_POINT = re.compile(r"-?[1-9]\d{0,2}(\.\d{3})+")
_FENCE = re.compile(r"```\w*\s*")
_EXCEL_TEXT = re.compile(r'="([^"]*)"')
_LINE = re.compile(r".*\n")
_BATCH_CHARACTERS, _CELL_COST = 32_000, 10

Lines = tuple[list[int], list[list[str]]]
"""Some rows' first lines, and their cells."""


def delimited_blocks(path: Path, notices: list[Notice]) -> Iterator[Block]:
    delimiter, header_line = _find_table(path)
    batches = _batches(path, delimiter, strict_from=header_line)
    for block in grid_blocks(batches, header_line, numbered(path, "line"), delimiter):
        for name in filter(is_gold_column, block.columns) if delimiter != "," else ():
            for row, gold in enumerate(block.columns[name]):
                check_number_marks(block, row, gold.strip(), delimiter, notices)
        yield block


def is_gold_column(name: str) -> bool:
    return bool(_GOLD.search(plain_name(name)))


def grid_blocks(
    batches: Iterator[Lines], header_line: int, spell: Callable[[int], str], delimiter: str = ","
) -> Iterator[Block]:
    header: list[str] = []
    for lines, rows in _without_total(batches, spell):
        if not header and header_line in lines:
            header = rows[lines.index(header_line)]
        if not header:
            continue
        # Files that were joined keep their headers.
        headers = header, [f"\ufeff{header[0]}", *header[1:]]
        if lines[0] <= header_line or any(each in rows for each in headers):
            kept = [
                i for i, row in enumerate(rows) if lines[i] > header_line and row not in headers
            ]
            lines, rows = [lines[i] for i in kept], [rows[i] for i in kept]
        if set(map(len, rows)) != {len(header)}:
            pairs = zip(lines, rows, strict=True)
            rows = [_fit(spell(line), row, len(header), delimiter) for line, row in pairs]
        if not rows:
            continue
        columns = dict(zip(_column_names(header), zip(*rows, strict=True), strict=True))
        for name, cells in columns.items():
            if '="' in "".join(cells):
                columns[name] = tuple(map(_unguard, cells))
        yield Block(columns, lines, spell)


def _without_total(batches: Iterator[Lines], spell: Callable[[int], str]) -> Iterator[Lines]:
    last = next(batches, None)
    if last is None:
        return
    for batch in batches:
        yield last
        last = batch
    lines, rows = last
    if _TOTAL.fullmatch(next(filter(None, rows[-1]))):
        say_once(f"{spell(lines.pop())}: leaving out this row of totals.")
        rows.pop()
    if rows:
        yield last


def _find_table(path: Path) -> tuple[str, int]:
    """The delimiter and the header's line: by familiar names, else by the table's shape."""
    candidates = []
    for delimiter in _DELIMITERS:
        records = (row for batch in _batches(path, delimiter) for row in zip(*batch, strict=True))
        rows = list(islice(records, _ROWS_TO_SNIFF))
        if not rows:
            continue
        widths = [len(cells) for _, cells in rows]
        known, start = find_header([cells for _, cells in rows])
        regular = widths[start:].count(widths[start]) / len(rows) if widths[start] > 1 else 0
        candidates.append(((known, regular, widths[start]), delimiter, rows[start][0]))
        if known >= 2 and start == 0 and regular == 1:
            break
    return max(candidates, key=lambda candidate: candidate[0])[1:] if candidates else (",", 1)


def find_header(rows: list[list[str]]) -> tuple[int, int]:
    """How many familiar names the header has, and which row it is."""
    rows = rows[:_ROWS_TO_SNIFF]
    filled, known = list(map(_filled, rows)), list(map(_header_words, rows))
    usual = sorted(filled[len(rows) // 2 :])[len(rows) // 4]
    start = next(i for i, count in enumerate(filled) if count >= usual)
    if max(known) >= 2:
        start = known.index(max(known))
    return known[start], start


def _filled(cells: list[str]) -> int:
    count = sum(bool(cell.strip()) for cell in cells)
    # pandas and R leave the name of the index empty.
    return count + (count > 1 and count == len(cells) - 1 and not cells[0])


def _header_words(cells: list[str]) -> int:
    words = _HEADER_WORDS.intersection(plain_name(cell) for cell in cells if len(cell) < 40)
    # A row of data may hold the answer C and the verdict "correct".
    could_be_data = words == {"c", "correct"} or any(map(_NUMBER.fullmatch, cells))
    return 0 if could_be_data else len(words)


def _batches(path: Path, delimiter: str, strict_from: int | None = None) -> Iterator[Lines]:
    """The rows that hold something. Bad quoting is an error from line `strict_from` on."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_CSV_ROW))
    ended = filled = 0  # The last line of the last row, and of the last that held something.
    lines = chain.from_iterable(_line_batches(path, lambda: ended))
    strict = strict_from is not None
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    starts: list[int] = []
    rows: list[list[str]] = []
    size = 0
    while True:
        try:
            for cells in reader:
                start, ended, text = ended + 1, reader.line_num, "".join(cells).strip()
                if not text or (len(cells) == 1 and _FENCE.fullmatch(text)):
                    check_blank_lines(path, filled, ended)
                    continue
                filled = ended
                starts.append(start)
                rows.append(cells)
                size += len(text) + _CELL_COST * len(cells)
                if size > _BATCH_CHARACTERS:
                    yield starts, rows
                    starts, rows, size = [], [], 0
            break
        except csv.Error as error:
            start, ended = ended + 1, reader.line_num
            if strict_from is not None and start >= strict_from:
                raise PasskError(
                    f"{path}, line {start}: a quote is not closed, or stands inside a quoted "
                    f'cell ({error}). Close it, and write a quote inside a cell as "".'
                ) from None
    if rows:
        yield starts, rows


def _line_batches(path: Path, last_row_end: Callable[[], int]) -> Iterator[list[str]]:
    """The whole lines of each chunk. Between chunks, the unfinished row is held to the limit."""
    rest, given, unfinished = "", 0, 0
    for chunk in text_chunks(path):
        if "\n" in chunk:
            lines = _LINE.findall(rest + chunk[: chunk.rindex("\n") + 1])
            yield lines
            given += len(lines)
            pending = given - last_row_end()
            earlier = unfinished if pending > len(lines) else 0
            unfinished = earlier + sum(map(len, lines[-pending:])) if pending else 0
            rest = chunk.rpartition("\n")[2]
        else:
            rest += chunk
        if unfinished + len(rest) > MAX_CSV_ROW:
            remedy = "Write one sample per row, and check that every quote is closed."
            raise too_long(f"{path}, line {last_row_end() + 1}", MAX_CSV_ROW, remedy)
    rest = rest.removesuffix("\x1a")
    if rest:
        yield [rest]


def _column_names(header: list[str]) -> list[str]:
    """A repeated name gets trailing spaces, so that `find_column` sees both and refuses."""
    seen: dict[str, int] = {}
    names = []
    for position, cell in enumerate(header, 1):
        name = cell.strip().lstrip("\ufeff") or f"(column {position})"
        seen[name] = seen.get(name, -1) + 1
        names.append(name + " " * seen[name] if seen[name] < 2 else f"(column {position})")
    return names


def _fit(place: str, cells: list[str], width: int, delimiter: str) -> list[str]:
    if any(map(str.strip, cells[width:])):
        raise PasskError(
            f"{place}: this row has {len(cells)} cells, but the header has {width}. "
            f"Put quotes around any cell that holds {delimiter!r}."
        )
    return cells[:width] + [""] * (width - len(cells))


def check_number_marks(
    block: Block, row: int, gold: str, delimiter: str, notices: list[Notice]
) -> None:
    """Spreadsheets that separate cells with semicolons write 0.5 as 0,5, and 1250 as 1.250."""
    if delimiter == ";" and _SURELY_DECIMAL_COMMA.fullmatch(gold):
        raise PasskError(
            f"{block.place(row)}: the gold {gold} seems to have a decimal comma, and would be read "
            "as a list. Write numbers with a point (0.5), and lists with a space (0, 5)."
        )
    if _MAYBE_DECIMAL_COMMA.fullmatch(gold):
        doubt = "are read as lists. If they are decimals, write them with a point"
    elif delimiter == ";" and _MAYBE_THOUSANDS_POINT.fullmatch(gold):
        doubt = f"are read as decimals. If the point marks thousands, write {gold.replace('.', '')}"
    else:
        return
    if not any(doubt[:20] in notice.message for notice in notices):
        notices.append(Notice("doubtful_cells", f"{block.place(row)}: golds like {gold} {doubt}."))


def _unguard(cell: str) -> str:
    """="025" is how people stop a spreadsheet from retyping a cell."""
    guarded = _EXCEL_TEXT.fullmatch(cell)
    return guarded[1] if guarded else cell
