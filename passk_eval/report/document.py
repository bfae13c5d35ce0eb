"""A result as sentences, tables and charts, before it is drawn in any format."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from passk_eval.notices import Notice, without_asked
from passk_eval.report.charts import Picture
from passk_eval.report.names import messages
from passk_eval.report.passages import ProblemList

Tone = Literal["", "good", "open", "bad"]
# These are about defaults that nobody asked for, and a table says which k and test it holds.
_FOR_PROGRAMS = ("k_left_out", "test_changed")


@dataclass(frozen=True)
class Paragraph:
    """A quote keeps its line breaks. From the first item or conclusion on, a document is its
    ending: a terminal shows that last, and a page first."""

    text: str
    role: Literal["title", "plain", "conclusion", "item", "note", "quote"] = "plain"
    tone: Tone = ""
    id: str = ""


@dataclass(frozen=True)
class Column:
    header: str
    cells: Sequence[str]
    figures: bool = True
    """Figures are ours and stand to the right; other cells may hold anyone's text."""
    detail: bool = False
    """A narrow page moves a detail under its row."""


@dataclass(frozen=True)
class Table:
    """The first column names a row, or is blank to go on with the row above."""

    columns: Sequence[Column]
    caption: str = ""
    """For screen readers, for a narrow page, which hides the first header, and for LaTeX."""
    overall_rows: int = 0
    """The last rows that sum up the others. A page puts them first."""


@dataclass(frozen=True)
class Marks:
    """How a format shows the highest score of a column, and a significant change."""

    best: str
    better: str
    worse: str
    legend: str
    spread: str = "±%s"


@dataclass(frozen=True)
class GridScore:
    mean: str
    sd: str | None
    best: bool
    verdict: str | None


@dataclass(frozen=True)
class Grid:
    """A paper's main table: methods by benchmarks, with a score for each k in a cell."""

    header: str
    cells: Mapping[str, Mapping[str, Sequence[GridScore]]]
    meaning: str
    """The sentence that follows the format's legend."""

    def table(self, marks: Marks) -> Table:
        """Standard deviations get a row of their own, under their method."""
        rows = []
        for method, cells in self.cells.items():
            rows.append([method, *(_marked(scores, marks) for scores in cells.values())])
            spreads = ["/".join(x.sd for x in scores if x.sd) for scores in cells.values()]
            if any(spreads):
                rows.append(["", *(marks.spread % each for each in spreads)])
        methods, *columns = zip(*rows, strict=True)
        benchmarks = next(iter(self.cells.values()))
        return Table(
            [Column(self.header, methods, figures=False), *map(Column, benchmarks, columns)],
            f"{self.header} of each method",
        )

    def blocks(self, marks: Marks) -> list[Paragraph | Table]:
        return [self.table(marks), Paragraph(f"{marks.legend} {self.meaning}")]


def _marked(scores: Sequence[GridScore], marks: Marks) -> str:
    signs = {"better": marks.better, "worse": marks.worse}
    texts = []
    for score in scores:
        text = marks.best % score.mean if score.best else score.mean
        texts.append(text + signs.get(score.verdict or "", ""))
    return "/".join(texts)


@dataclass(frozen=True)
class Section:
    """A page gives it a heading and a link. Other formats show only its blocks."""

    id: str
    heading: str
    blocks: "Document"


@dataclass(frozen=True)
class PageOnly:
    """What only a page has room for. It is worked out only for a page."""

    blocks: Callable[[], Iterable["Element"]]


@dataclass(frozen=True)
class Abreast:
    """Parts that stand side by side where a page is wide enough."""

    parts: Sequence["Document"]
    are_panels: bool = False


Element = Paragraph | Table | Grid | Section | PageOnly | Abreast | Picture | ProblemList
Document = Sequence[Element]


def text_blocks(document: Document, marks: Marks) -> Iterator[Paragraph | Table]:
    """What a format without charts shows."""
    for block in document:
        if isinstance(block, Paragraph | Table):
            yield block
        elif isinstance(block, Grid):
            yield from block.blocks(marks)
        elif isinstance(block, Section):
            yield from text_blocks(block.blocks, marks)


def notes(notices: Iterable[Notice], labels: Sequence[str] = ()) -> list[Paragraph]:
    """`labels` are those of the result's sources, which then go by their short names."""
    shown = [notice for notice in without_asked(list(notices)) if notice.code not in _FOR_PROGRAMS]
    return [Paragraph(f"Note: {message}", "note") for message in messages(shown, labels)]


def names_column(header: str, names: Sequence[str]) -> Column:
    """Each name once, at the top of its rows."""
    cells = ["" if i and name == names[i - 1] else name for i, name in enumerate(names)]
    return Column(header, cells, figures=False)
