"""A document as a page that works offline, or as a notebook's cell.

Every value is escaped, so that model and user text stays text.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from passk_eval.report.document import (
    Abreast,
    Document,
    Element,
    Grid,
    GridScore,
    Marks,
    PageOnly,
    Paragraph,
    Section,
    Table,
    text_blocks,
)
from passk_eval.report.figures import unpadded
from passk_eval.report.text import printable
from passk_eval.version import VERSION

_MARKS = Marks("<b>%s</b>", "*", "†", "The highest score is bold; * and †")
_BOLD = re.compile(r"&lt;b&gt;([\d.]+)&lt;/b&gt;")


def page_text(document: Document) -> str:
    """The ending comes first, under a headline; then the other blocks; then the sections."""
    blocks = list(_worked_out(document))
    sections = [block for block in blocks if isinstance(block, Section)]
    rest = [block for block in blocks if not isinstance(block, Section)]
    roles = [getattr(block, "role", None) for block in rest]
    ends = [place for place, role in enumerate(roles) if role in ("item", "conclusion")]
    start = min(ends, default=len(rest))
    headline = rest[roles.index("conclusion" if roles.count("conclusion") == 1 else "title")]
    header = [block for block in [*rest[start:], *rest[:start]] if block is not headline]
    page = _TEMPLATES.get_template("page.html")
    return page.render(headline=headline, header=header, sections=sections, version=VERSION)


def notebook_text(document: Document) -> str:
    return _TEMPLATES.get_template("notebook.html").render(blocks=text_blocks(document, _MARKS))


def _worked_out(document: Iterable[Element]) -> Iterator[Element]:
    for block in document:
        if isinstance(block, PageOnly):
            yield from _worked_out(block.blocks())
        elif isinstance(block, Section):
            yield replace(block, blocks=list(_worked_out(block.blocks)))
        elif isinstance(block, Abreast):
            yield replace(block, parts=[list(_worked_out(part)) for part in block.parts])
        elif isinstance(block, Grid):
            cells = {name: _last_first(row) for name, row in block.cells.items()}
            yield from replace(block, cells=cells).blocks(_MARKS)
        elif isinstance(block, Table):
            yield _overall_first(block)
        else:
            yield block


def _last_first(cells: Mapping[str, Sequence[GridScore]]) -> dict[str, Sequence[GridScore]]:
    """The average, which would otherwise lie beyond the edge of a phone."""
    *each, overall = cells
    return {name: cells[name] for name in [overall, *each]}


def _overall_first(table: Table) -> Table:
    cut = -table.overall_rows
    columns = [replace(x, cells=[*x.cells[cut:], *x.cells[:cut]]) for x in table.columns]
    return replace(table, columns=columns)


def _figure(cell: str) -> Markup:
    text = str(Markup.escape(printable(unpadded(cell)).replace(" -> ", " → ")))
    return Markup(_BOLD.sub(r"<b>\1</b>", text))


def _parts(paragraph: Paragraph) -> list[str]:
    """Every second one stood in backticks, and is set as code."""
    if paragraph.role == "title":
        return [paragraph.text.replace(" -> ", " → ")]
    if paragraph.role == "conclusion":
        return [paragraph.text]
    return re.split("`([^`]+)`", paragraph.text)


def _shown(value: object) -> object:
    if isinstance(value, float):  # A coordinate: figures come as text.
        return f"{value:.1f}"
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value.replace("\r\n", "\n"))
    return value


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    finalize=_shown,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(figure=_figure, parts=_parts, kind=lambda block: type(block).__name__)
