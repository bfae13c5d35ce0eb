"""Questions, answers and responses for a page: maths typeset, and cut to a size with a sign."""

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Literal
from xml.etree.ElementTree import Element

from markupsafe import Markup, escape

from passk_eval.report.figures import counted
from passk_eval.report.text import printable

_INLINE = r"(?:[^$\\\n]|\\.|\n(?!\n)){1,600}"
_BRACED = r"\{(?:[^{}]|" * 5 + r"[^{}]" + r"){0,400}+\}" * 5
_ENVIRONMENT = r"(?:align|equation|eqnarray|gather|array|cases|.?matrix)(?:ed)?\*?"
_SPECIAL = re.compile(
    "|".join(
        [
            r"\\[\\$]",
            r"(?P<code>```.*?(?:```|\Z)|\[asy\].*?(?:\[/asy\]|\Z)|`[^`\n]{1,200}`)",
            r"\$\$(?P<display_1>(?:[^$\\]|\\.){1,2000}+)\$\$\n?",
            r"\\\[(?P<display_2>(?:[^\\]|\\[^][]){1,2000}+)\\\]\n?",
            r"(?P<display_3>\\begin\{(?P<name>"
            + _ENVIRONMENT
            + r")\}.{1,2000}?\\end\{(?P=name)\})\n?",
            r"\\\((?P<inline_1>(?:[^\\]|\\[^()]){1,2000}+)\\\)",
            # Dollars that are money, as in "$5 and $6", are spaced unlike those around maths.
            rf"\$(?P<inline_2>(?=[^$\n]*\\){_INLINE}+|(?<!\d\$)(?![\s<]){_INLINE}+(?<!\s))\$(?![\d<])",
            rf"\$ (?![a-z ,.]{{4,}}\$)(?P<inline_3>{_INLINE}+)(?<= )\$(?![\d<])",
            rf"(?P<inline_4>\\boxed{_BRACED})",
        ]
    ),
    re.DOTALL,
)
_TEX = re.compile(r"\\.|[\^_]\{|\^\w|\d_\d|\{,\}")
_MARKUP_BYTES = 32

# The converter also makes links, styles, colours and invisible parts, and escapes no text. So
# its tree is written out here, and only with these.
_TAGS = {
    *("mrow", "mi", "mn", "mo", "mtext", "mspace", "mfrac", "msqrt", "mroot", "menclose"),
    *("msub", "msup", "msubsup", "munder", "mover", "munderover", "mstyle", "mpadded"),
    *("mtable", "mtr", "mtd"),
}
_ATTRIBUTES = {
    *("stretchy", "form", "accent", "accentunder", "displaystyle", "mathvariant", "notation"),
    *("columnalign", "linethickness", "minsize", "maxsize", "width"),
}
_VALUE = re.compile(r"[a-z-]+|[0-2](?:\.\d+)?(?:em)?")
_MACRO = re.compile(r"\\(?:[egx]?def|let|(?:re)?new(?:command|environment)|Declare\w+)\b")
_RESPELLED = {
    r"(?<!\\)%": r"\\%",  # Models mean per cent, and a comment would hide the rest of the line.
    r"(\\(?:begin|end))\{(?:align|aligned|eqnarray|gather|gathered)\*?\}": r"\1{align*}",
    r"\\(?:begin|end)\{equation\*?\}": "",
    r"\\boxed\{\\phantom\{\w{1,4}\}\}": r"\\square ",  # A blank to fill in.
    r"\\not\s*=": r"\\neq ",
    r"\\AA\b": r"\\text{Å}",
    r"\\text(?=\{[^}]*(?<!\\)\$)": r"\\hbox",
}
_BREAK_AFTER = set("=+−<>≤≥≈≠≡,×·⇒⟹⟺→")
_SHORTEST_PART = 12


@dataclass(frozen=True)
class Piece:
    kind: Literal["prose", "code", "inline", "display", "gap", "remark"]
    text: str
    """As it was written."""
    tex: str = ""

    @cached_property
    def mathml(self) -> Markup | None:
        return mathml(self.tex, self.kind == "display") if self.tex else None

    @cached_property
    def size(self) -> int:
        typeset = len((self.mathml or "").encode())
        return size(self.text) + typeset + _MARKUP_BYTES * (self.kind != "prose")


Passage = list[Piece]


@dataclass(frozen=True)
class QuotedSide:
    heading: str
    answers: Sequence[tuple[Passage, bool, int]]
    """Each answer, whether it is correct, and its count if that is known."""
    caption: Passage
    response: Passage


@dataclass(frozen=True)
class QuotedProblem:
    name: str
    counts: str
    remark: str = ""
    """Why there is nothing to quote."""
    gist: Sequence[Piece] = ()
    question: Sequence[Piece] = ()
    gold: Sequence[Piece] = ()
    sides: Sequence[QuotedSide] = ()


@dataclass(frozen=True)
class ProblemGroup:
    """The problems that one link of a chart leads to."""

    anchor: str
    counts: str
    problems: Sequence[QuotedProblem]


@dataclass(frozen=True)
class ProblemList:
    groups: Sequence[ProblemGroup]


def excerpt(text: str, room: int, longest: int, *, is_code: bool = False) -> Passage:
    """Within `room` bytes and `longest` characters: the start and, at more length, the end."""
    pieces = deque([Piece("code", text)] if is_code else _pieces(text))
    end = _take(pieces, 3 * room // 4, 3 * longest // 4, from_end=True)
    start = _take(pieces, room - size_of(end), longest - sum(len(x.text) for x in end))
    left_out = sum(len(piece.text) for piece in pieces)
    gap = [Piece("gap", f"{counted(left_out, 'character')} left out")] if left_out else []
    return [*start, *gap, *reversed(end)]


def opening(text: str, room: int, longest: int) -> Passage:
    """Only the start, for a single line. A formula stands whole, or not at all."""
    pieces = deque(_pieces(text[: longest + 2000]))
    start: Passage = []
    while pieces and longest > 0:
        piece = pieces.popleft()
        if piece.tex and (not piece.mathml or piece.size > room):
            return [*start, Piece("prose", "…")]
        if not piece.tex and (len(piece.text) > longest or piece.size > room):
            return [*start, _split(piece, room, longest, False)[0], Piece("prose", "…")]
        start.append(piece)
        room, longest = room - piece.size, longest - len(piece.text)
    return [*start, Piece("prose", "…")] if any(x.text for x in pieces) else start


def answer(text: str, room: int, longest: int) -> Passage:
    """A gold or an extracted answer, which is often TeX with no marks around it."""
    pieces = list(_pieces(text[: longest + 1]))
    if _TEX.search(text) and not re.search(r'(?<!\\)\$|\\\(|["\n]', text):
        pieces = [Piece("inline", text, text)]
    if len(text) <= longest and size_of(pieces) <= room:
        return pieces
    kept, rest = _split(Piece("prose", text), room, longest, False)
    return [kept, Piece("prose", "…")] if rest.text else [kept]


def size(text: str) -> int:
    """The bytes that it takes in a page."""
    return len(Markup.escape(printable(text)).encode())


def size_of(passage: Passage) -> int:
    return sum(piece.size for piece in passage)


def _pieces(text: str) -> Iterator[Piece]:
    done = 0
    for found in _SPECIAL.finditer(text):
        group = found.lastgroup
        if group:
            yield Piece("prose", text[done : found.start()])
            if group == "code":
                yield Piece("code", found[0])
            else:
                yield Piece("display" if "display" in group else "inline", found[0], found[group])
            done = found.end()
    yield Piece("prose", text[done:])


def _take(pieces: deque[Piece], room: int, longest: int, *, from_end: bool = False) -> Passage:
    """Removes from one end what fits. Only the formulas that get this far are typeset."""
    pop, put_back = (pieces.pop, pieces.append) if from_end else (pieces.popleft, pieces.appendleft)
    taken: Passage = []
    while pieces:
        piece = pop()
        fits = len(piece.text) <= longest and piece.size <= room
        if piece.tex and not fits:
            if any(each.tex for each in taken):
                put_back(piece)
                break
            # It may be the final answer: raw is better than none.
            put_back(Piece("prose", piece.text))
        elif fits:
            taken.append(piece)
            room, longest = room - piece.size, longest - len(piece.text)
        else:
            kept, rest = _split(piece, room, longest, from_end)
            taken += [kept] if kept.text else []
            put_back(rest)
            break
    return taken


def _split(piece: Piece, room: int, longest: int, from_end: bool) -> tuple[Piece, Piece]:
    """Escapes and other scripts take several bytes a character."""
    text, length = piece.text, max(0, min(room, longest, len(piece.text)))
    while True:
        cut = len(text) - length if from_end else length
        kept, rest = (text[cut:], text[:cut]) if from_end else (text[:cut], text[cut:])
        if not length or replace(piece, text=kept).size <= room:
            return replace(piece, text=kept), replace(piece, text=rest)
        length = 9 * length // 10


@lru_cache(maxsize=4096)
def mathml(tex: str, display: bool) -> Markup | None:
    """`None` where it cannot be typeset in full."""
    from latex2mathml.converter import convert_to_element

    braces = Counter(re.findall(r"\\.|[{}]", tex))
    if _MACRO.search(tex) or braces["{"] != braces["}"]:
        return None
    for pattern, spelling in _RESPELLED.items():
        tex = re.sub(pattern, spelling, tex)
    try:
        (row,) = convert_to_element(tex, display="block" if display else "inline")
        shown = _text("".join(row.itertext()))
        opening = '<math displaystyle="true">' if display else "<math>"
        lines = [
            "<wbr>".join(f"{opening}{''.join(map(_written, part))}</math>" for part in _parts(line))
            for line in _lines(row)
        ]
    except Exception:  # Bad TeX raises errors of many kinds.
        return None
    lost = Counter(filter(str.isdigit, tex)) - Counter(shown)
    return None if lost else Markup("<br>".join(lines))


def _lines(row: Element) -> list[list[Element]]:
    lines: list[list[Element]] = [[]]
    for element in row:
        if element.get("linebreak"):
            lines.append([])
        elif element.tag == "mtext" and not len(element):
            for word in re.split("(?<=\xa0)", _text(element.text or "")):
                lines[-1].append(Element("mtext", element.attrib))
                lines[-1][-1].text = word
        else:
            lines[-1].append(element)
    return lines


def _parts(line: list[Element]) -> Iterator[list[Element]]:
    """Browsers break no line inside a formula, so a long one goes as several."""
    part: list[Element] = []
    length = 0
    for element in line:
        part.append(element)
        text = _text("".join(element.itertext()))
        length += len(text)
        is_operator = element.tag == "mo" and text in _BREAK_AFTER
        if length >= _SHORTEST_PART and (is_operator or element.tag in ("mtext", "mspace")):
            if is_operator:
                element.set("form", "infix")
            yield part
            part, length = [], 0
    if part:
        yield part


def _written(element: Element) -> str:
    tag, text = element.tag, _text(element.text or "")
    is_unknown = tag == "mi" and (text == "&" or re.match(r"\\.", text))
    overlaps = tag == "mpadded" and not element.get("width", "+").startswith("+")
    if tag not in _TAGS or is_unknown or overlaps:
        raise ValueError("it would not show as it was meant")
    if text == "|" and element.get("stretchy") == "false":
        return "<mi>|</mi>"  # As an operator, it is spaced like a relation.
    attributes = [
        f' {name}="{value}"'
        for name, value in element.items()
        if name in _ATTRIBUTES and _VALUE.fullmatch(value)
    ]
    if tag == "mrow" and len(element) == 1:
        return _written(element[0])
    if tag == "mi" and len(text) > 1:
        attributes.append(' class="function"')
    if tag == "mtext":
        text = re.sub(r"\\([%$&#_\xa0])", r"\1", text)
    inside = f"{escape(printable(text))}{''.join(map(_written, element))}"
    return f"<{tag}{''.join(attributes)}>{inside}</{tag}>"


def _text(text: str) -> str:
    return re.sub("&#x([0-9A-Fa-f]+);", lambda found: chr(int(found[1], 16)), text)
