import csv
import io
import re
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

from passk_eval.analysis.comparison import compare_pairing
from passk_eval.checks.pairing import pair_up
from passk_eval.criteria import Method
from passk_eval.report import figures, latex
from passk_eval.report.comparison import comparison_document
from passk_eval.report.document import Paragraph
from passk_eval.report.markdown import escaped, markdown_text
from passk_eval.report.output import csv_text
from passk_eval.report.terminal import terminal_text
from passk_eval.report.text import one_line, printable
from tests.evaluations import benchmark, evaluation

HOSTILE = [
    "<script>alert(1)</script>",
    "[bold red]x[/] [link](y) ![i](z)",
    "\x1b[2J\x1b]0;title\x07\u202e",
    "a|b\\|c\n| d |",
    r"\input{x} 50% $a_b^2$ & #1 ~",
    "=1+1",
    "- **b** `c` _d_ ~~e~~ &amp; {0}",
    "1. @someone",
]


def comparison_named(text):
    sides = [evaluation(text, benchmark([c, 1], 8, text), benchmark([c, 2], 8)) for c in (0, 8)]
    return compare_pairing(pair_up(*sides), None, Method(), curve=True)


class Page(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(MarkdownIt().enable(["table", "strikethrough"]).render(markdown))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, text):
        self.texts.append(text.replace("\u200b", ""))


@pytest.mark.parametrize("text", HOSTILE)
def test_it_stays_text_in_the_terminal(text):
    out = terminal_text(comparison_document(comparison_named(text)))
    assert one_line(text) in out
    assert not re.search("[\x00-\x09\x0b-\x1f\u202e]", out)


@pytest.mark.parametrize("text", HOSTILE)
def test_it_stays_text_in_markdown(text):
    page, plain = (
        Page(markdown_text(comparison_document(comparison_named(x)))) for x in (text, "x")
    )
    assert page.tags == plain.tags
    assert one_line(text) in page.texts
    assert Page(escaped(text)).tags == ["p"]


@pytest.mark.parametrize("text", [*HOSTILE, "a\n```\n# b\n````"])
def test_a_quote_and_a_command_are_code_in_markdown(text):
    blocks = [Paragraph("See `passk-eval show --lone`.", "item"), Paragraph(text, "quote")]
    page = Page(markdown_text(blocks))
    assert page.tags == ["ul", "li", "code", "pre", "code"] and f"{printable(text)}\n" in page.texts


def test_markdown_neither_links_nor_mentions():
    text = escaped("https://example.com www.example.com a@example.com @name pass@1")
    assert not re.search(r"://|www\.|@[a-z]", text) and "pass@1" in text


@pytest.mark.parametrize("text", HOSTILE)
def test_it_stays_text_in_latex(text):
    out = latex.latex_text(comparison_named(text), [])
    assert latex.escaped(text) in out
    bare = re.sub(r"\\text[a-z]+\{\}|\\[&%$#_{}]|\{[][*]\}", "", latex.escaped(text))
    assert not set(bare) & set("\\&%$#_{}~^<>|[]*\n\x1b")


@pytest.mark.parametrize("text", [*HOSTILE, "+x", "-x", "@x", " =x", "\t=x", "\r=x"])
def test_it_stays_text_in_a_spreadsheet(text):
    rows = list(csv.DictReader(io.StringIO(csv_text(comparison_named(text).rows))))
    cell = rows[0]["benchmark"]
    assert len(rows) == 3 and cell.removeprefix("'") == one_line(text)
    assert cell.strip()[0] not in "=+-@"


def test_wide_characters_and_long_names_keep_the_table_straight():
    for name in ("高考数学", "a-very-long-benchmark-name-" * 2):
        lines = terminal_text(comparison_document(comparison_named(name))).splitlines()
        rows = [line for line in lines if "[" in line][:3]
        assert len({cell_len(line[: line.index("[")]) for line in rows}) == 1
        assert max(map(cell_len, lines)) <= 80


def test_a_p_value_never_rounds_to_zero_or_across_alpha():
    shown = [figures.p_value(p, 0.05) for p in (1e-9, 0.0012, 0.04996, 0.05004, 0.5)]
    assert shown == ["<0.001", "0.001", "0.04996", "0.050", "0.50"]
