"""A document as GitHub-flavoured Markdown, for a pull request or a job summary."""

import re

from passk_eval.report.document import Document, Marks, Table, text_blocks
from passk_eval.report.figures import unpadded
from passk_eval.report.text import one_line, printable

_MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]")
_NUMBERED = re.compile(r"^(\d+)([.)])(?= )")
_AUTOLINK = re.compile(r"(?<=:)(?=//)|(?<=www)(?=\.)|(?<=(?<!\w)@)(?=\w)|(?<=@)(?=[\w-]+\.[a-z])")
_COMMAND = re.compile(r"\\`((?:passk-eval |-)[\w ./=:-]+)\\`")
_FRAMES = {"title": "### {}", "conclusion": "**{}**", "item": "- {}", "note": "> {}"}
_MARKS = Marks("**%s**", r"\*", "†", "The highest score is bold; * and †")


def markdown_text(document: Document) -> str:
    texts = []
    for block in text_blocks(document, _MARKS):
        if isinstance(block, Table):
            texts.append(_table(block))
        elif block.role == "quote":
            texts.append(_fenced(block.text))
        else:
            texts.append(_FRAMES.get(block.role, "{}").format(_with_commands(block.text)))
    return "\n\n".join(texts) + "\n"


def escaped(text: str) -> str:
    """No markup, HTML, link or mention survives."""
    text = _NUMBERED.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", one_line(text).strip()))
    text = text.replace("&", "&amp;").replace("<", "&lt;")
    return _AUTOLINK.sub("&#8203;", re.sub("(?<!-)>", "&gt;", text))


def _with_commands(text: str) -> str:
    """Our own commands and flags stay in their backticks, as code."""
    return _COMMAND.sub(r"`\1`", escaped(text))


def _fenced(text: str) -> str:
    fence = "`" * (3 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}\n{printable(text)}\n{fence}"


def _table(table: Table) -> str:
    columns = [
        [
            escaped(column.header),
            "---:" if column.figures else ":---",
            *(unpadded(cell) if column.figures else escaped(cell) for cell in column.cells),
        ]
        for column in table.columns
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))
