"""A document in a terminal: 80 columns unless there are more, and colour only on a screen."""

import os
import shutil
import sys
import textwrap
from collections.abc import Sequence

from rich.cells import cell_len

from passk_eval.report.document import Column, Document, Marks, Paragraph, Table, text_blocks
from passk_eval.report.text import one_line, printable

_BOLD, _GREEN, _RED, _YELLOW = "1", "32", "31", "33"
_ROLE_STYLES = {"title": _BOLD, "conclusion": _BOLD, "note": _YELLOW}
_TONE_STYLES = {("conclusion", "good"): f"1;{_GREEN}", ("conclusion", "bad"): f"1;{_RED}"}
_WORD_STYLES = {"better": _GREEN, "worse": _RED}
_PROSE_WIDTH = 100
_GUTTER = "  | "
_WITHOUT_A_GAP = {("title", "plain"), ("plain", "plain"), ("item", "item"), ("note", "note")}
PLAIN_MARKS = Marks("[%s]", "*", "!", "[ ] marks the highest score; * and !")


def stdout_width() -> int:
    return max(40, shutil.get_terminal_size().columns) if sys.stdout.isatty() else 80


def for_stdout(document: Document) -> str:
    screen = sys.stdout.isatty()
    colour = screen and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return terminal_text(document, stdout_width(), colour=colour, wrap_quotes=screen)


def terminal_text(
    document: Document, width: int = 80, *, colour: bool = False, wrap_quotes: bool = False
) -> str:
    lines: list[str] = []
    previous = None
    for block in text_blocks(document, PLAIN_MARKS):
        kind = block.role if isinstance(block, Paragraph) else "table"
        if lines and kind != "quote" and (previous, kind) not in _WITHOUT_A_GAP:
            lines.append("")
        if isinstance(block, Table):
            lines += _table(block, width, colour)
        elif kind == "quote":
            lines += _quoted(block.text, width if wrap_quotes else None)
        else:
            style = _TONE_STYLES.get((block.role, block.tone), _ROLE_STYLES.get(block.role))
            style = style if colour else None
            lines += [_styled(line, style) for line in _wrapped(block, min(width, _PROSE_WIDTH))]
        previous = kind
    return "\n".join(lines) + "\n"


def _quoted(text: str, width: int | None) -> list[str]:
    """Behind a gutter, so that no line of it can pass for one of ours."""
    lines = printable(text.replace("\r\n", "\n")).expandtabs(4).split("\n")
    if width:
        from rich.console import Console
        from rich.text import Text

        console, room = Console(), width - len(_GUTTER)
        lines = [part.plain for line in lines for part in Text(line).wrap(console, room)]
    return [f"{_GUTTER}{line}".rstrip() for line in lines]


def _wrapped(paragraph: Paragraph, width: int) -> list[str]:
    """Paths and flags stay whole, so that they can be copied."""
    return textwrap.wrap(
        one_line(paragraph.text),
        width,
        initial_indent="- " if paragraph.role == "item" else "",
        subsequent_indent="  " if paragraph.role in ("item", "note") else "",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _table(table: Table, width: int, colour: bool) -> list[str]:
    """To fit: close up the columns, then give long names their own line, then split the table."""
    names, *rest = [
        Column(one_line(column.header), [one_line(cell) for cell in column.cells], column.figures)
        for column in table.columns
    ]
    for gap in (3, 2, 1):
        if _width(names) + sum(_width(column) + gap for column in rest) <= width:
            return _lines(names, _width(names), rest, gap, colour)
    room = width - sum(_width(column) + 1 for column in rest)
    if room >= len(names.header):
        return _lines(names, room, rest, 1, colour)
    room = min(_width(names), width // 3)
    parts: list[list[Column]] = [[]]
    for column in rest:
        if parts[-1] and room + sum(_width(each) + 2 for each in [*parts[-1], column]) > width:
            parts.append([])
        parts[-1].append(column)
    return [line for part in parts for line in ["", *_lines(names, room, part, 2, colour)]][1:]


def _lines(names: Column, room: int, rest: Sequence[Column], gap: int, colour: bool) -> list[str]:
    widths = [_width(column) for column in rest]
    lines = []
    for name, *cells in zip(*([c.header, *c.cells] for c in [names, *rest]), strict=True):
        if cell_len(name) > room:
            lines.append(name)
            name = ""
        line = name + " " * (room - cell_len(name))
        for cell, column, width in zip(cells, rest, widths, strict=True):
            padding = " " * (width - cell_len(cell))
            cell = _styled(cell, _WORD_STYLES.get(cell) if colour else None)
            line += " " * gap + (padding + cell if column.figures else cell + padding)
        lines.append(line.rstrip())
    return lines


def _width(column: Column) -> int:
    return max(map(cell_len, [column.header, *column.cells]))


def _styled(text: str, style: str | None) -> str:
    return f"\x1b[{style}m{text}\x1b[0m" if style else text
