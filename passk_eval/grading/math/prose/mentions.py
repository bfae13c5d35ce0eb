"""Finds the values that prose mentions, in LaTeX or in plain text."""

import re
from functools import lru_cache
from typing import NamedTuple

from passk_eval.grading.math.spelling import NUMBER_WORDS
from passk_eval.grading.math.units import MAGNITUDE, is_measure

MARK = "[\ue000-\uefff]"
"""In masked text, one such character stands for each value."""
_FIRST_MARK = 0xE000

_DELIMITED = (
    r"\$\$(?P<a>.+?)\$\$|\\\[(?P<b>.+?)\\\]|\\\((?P<c>.+?)\\\)"
    r"|\\begin\{(?:align|equation|gather)\*?\}(?P<d>.+?)\\end\{(?:align|equation|gather)\*?\}"
    # A dollar sign before a number is money, unless another closes it with no prose between.
    r"|\$(?P<e>(?![\d.<])(?:\\\$|[^$\n])+"
    r"|[\d.](?:\\text\w* ?\{[^{}]*\}|\\[a-zA-Z]+|\\\$|(?! [a-z]{2,}\b|\*\*)[^$\n])*+"
    r"(?<![-+*/=(x] ))\$(?!\d)"
)
_FUNCTION = r"(?:sqrt|sin|cos|tan|cot|log|ln|pi|exp)(?![a-z])"
_INSIDE = rf"(?:{_FUNCTION}|\\[a-zA-Z]+|[a-zA-Z]{{1,2}}(?![a-zA-Z])|[^a-zA-Z()\[\]{{}}\n$])"
_GROUP = (
    rf"[(\[](?:{_INSIDE}|[(\[]{_INSIDE}*+[)\]])++[)\]]|\\?\{{(?:[^{{}}\n]|\{{[^{{}}\n]*+\}})*+\}}"
)
_PIECE = (
    r"\d+(?:[,.:]\d+|\{,\}\d+|\\,\d{3}| \d+/\d+| \d{3}(?!\d))*+"
    r"(?:[eE][-+]?\d+)?(?:cm|mm|km|kg|ft|mph|ml|[ap]m)?"
    rf"|\.\d+|{_GROUP}|{_FUNCTION}|\\(?![()\[\]])(?:[a-zA-Z]+|%)|\\?\$(?=\.?\d)|[€£]"
    r"|[a-zA-Z](?![a-zA-Z]|['’]\w)|(?<=\d)[a-z]{2}(?![a-z])|[√∛π∞θ°%²³¹⁰-₉¼-¾⅐-⅞_|]"
    r"|!(?= ?[-+/=)×·]| \* )"
)
_SPACED_FACTOR = (
    rf" (?=[√π]|\\(?:[dt]?frac|sqrt|pi|text)|{_FUNCTION}"
    r"|[b-fijknp-rt-z](?![\w'’.]| [$\d])|[xyzni]\.)"
)
_TERM = rf"[-−–+±]?(?:{_PIECE})(?:{_PIECE}|(?<=\d){_SPACED_FACTOR})*+"
_OPERATOR = r" ?(?:[-−–+±/^×·÷=≈<>≤≥≠∈∪]|[<>]=|\*(?!\*)|\*\*(?=\d)) ?| x (?=[$\d])| : (?=\d)"
_VALUE = re.compile(
    # No value begins at a space or inside a word, which is quickly seen.
    rf"(?![ \n]|(?<=\w)\w)(?:{_DELIMITED}"
    rf"|(?<![\w'’])(?P<plain>{_TERM}(?:(?:{_OPERATOR}){_TERM}!?)*)(?![\w]))",
    re.DOTALL,
)
_IS_MATH = re.compile(r"[\d√π∞¼-¾⅐-⅞²³=<>≤≥\\]|\bpi\b|^\([A-E]\)$|\w ?[+^] ?\w|\b\w [-−] \w\b")
_NUMBERING = re.compile(
    r"(?<=\n)[ #*]*(?:\d+[.)](?=[ *]+\S)|[-•](?= ))"
    r"|\b(?:Step|Case|Figure|Table|Chapter|Section|Part|Problem|Theorem|Lemma) \d+\b|<<[^<>]*>>"
)
# Chinese, Japanese and Korean put no space beside a number, or after a sentence.
_SYLLABLE = "[\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7af]"
_UNSPACED = re.compile(rf"(?<=[\d%])(?={_SYLLABLE})|(?<={_SYLLABLE})(?=-?\d)|(?<=。)(?=\S)")
_AS_SPACE = re.compile(rf"{MARK}|[^\S\n ]")
_UNIT = re.compile(
    rf"\*{{0,2}} ((?:(?!dozen){MAGNITUDE} ?)*)"
    r"((?:square |cubic |sq\.? )?([ap]\.m\.|[A-Za-z]+)(?:[²³]|\^[23]|/[a-z]+| per [a-z]+)?)?"
)
_SPELT = "|".join(word for word in NUMBER_WORDS if " " not in word)
_IN_WORDS = re.compile(
    rf"(?i)\b(?=[zotfsenuia])(?:(?:{_SPELT})"
    rf"(?:[ -](?:{_SPELT}|hundred|thousand|\w+illion|dozen|half"
    r"|(?:third|quarter|[a-z]+th)s?(?! \w)))*\b(?!-| of\b| another| times)"
    r"(?<!each one)(?<!no one)(?<!the one)"
    r"|(?P<endless>infinitely many|(?:an )?infinite(?: number of)?|unbounded)\b"
    r"|(?P<none>no(?:ne)?)\b(?! longer| more| matter|,))"
)
_AROUND_NUMBER = re.compile(
    r"\\text\w*\{[^{}]*\}|\^\{?\\circ\}?|\\[,! ]|\{,\}|[\s$€£,%°\\&]|(?:st|nd|rd|th|/[a-z]*)$"
)
_SOLVED = re.compile(r"\\?[a-zA-Z]+(?:_\{?\w\}?)? ?= ?[-\d.,]+|[^=]+")
_NEXT_STEP = re.compile(
    r"\\\\(?![\s\S]*\\end\{[pbv]?(?:matrix|array|cases))|\\(?:implies|Rightarrow)"
    r"|\\(?:begin|end)\{aligned\}"
)


class Mention(NamedTuple):
    text: str
    unit: str
    """As LaTeX; empty unless a unit of measure or a magnitude follows."""
    is_spelt: bool = False
    is_result: bool = False
    """It holds an equals sign, or follows one."""

    @property
    def number(self) -> str:
        """The value, or the result of its equation, without its unit and thousands' commas."""
        return _number(self.text)

    @property
    def subject(self) -> str:
        """The left side of an equation."""
        return self.text.partition("=")[0].strip() if "=" in self.text else ""

    @property
    def result(self) -> str:
        return _result(self.text)

    @property
    def is_equation(self) -> bool:
        return "=" in self.text or "≈" in self.text

    @property
    def is_calculation(self) -> bool:
        return "=" in self.text and self.result != self.text

    @property
    def is_number(self) -> bool:
        return self.is_spelt or re.search(r"[^\W_a-zA-Z]|pi", self.text) is not None

    @property
    def is_plain(self) -> bool:
        return re.fullmatch(r"[-$\\\d.,]+", self.text) is not None

    @property
    def is_solved(self) -> bool:
        """A value, perhaps with its name, and not a step such as 2x = 6 or x = 6/2."""
        return _SOLVED.fullmatch(self.text) is not None

    @property
    def is_list(self) -> bool:
        return re.search(r",(?!\d{3}|\\!)[^}]", self.text) is not None

    @property
    def is_ordinal(self) -> bool:
        return re.fullmatch(r"\d+(?:st|nd|rd|th)", self.text) is not None


Mentions = dict[str, Mention]
"""By their marks."""

marks_in = re.compile(MARK).findall


def mentions_in(text: str, mentions: Mentions) -> list[Mention]:
    return [mentions[mark] for mark in marks_in(text)]


def mask(text: str) -> tuple[str, Mentions]:
    """The text with a mark in place of each value, and the values by their marks."""
    mentions: Mentions = {}
    if not text.isascii() and re.search(_SYLLABLE, text):
        text = _UNSPACED.sub(" ", text)
    text = _NUMBERING.sub("", _AS_SPACE.sub(" ", text))

    def replace(match: re.Match[str]) -> str:
        assert match.lastgroup is not None
        value = match[match.lastgroup].strip()
        if match["plain"] and not _IS_MATH.search(value):
            return match[0]
        ends_sentence = "." if value.endswith(".") else "," if value.endswith(",") else ""
        if ends_sentence and text[match.end() : match.end() + 1].isalpha():
            ends_sentence += " "
        value = value.rstrip(".,")
        is_result = "=" in value or "=" in text[max(0, match.start() - 4) : match.start()]
        mark = chr(_FIRST_MARK + len(mentions))
        mentions[mark] = Mention(value, _unit_after(text, match.end()), is_result=is_result)
        return mark + ends_sentence

    return _VALUE.sub(replace, text), mentions


def mask_words(sentence: str, mentions: Mentions, *, counts: bool = False) -> tuple[str, Mentions]:
    """Also masks values in words. "No" is zero only where the problem `counts` something."""
    mentions = dict(mentions)

    def replace(match: re.Match[str]) -> str:
        text = r"\infty" if match["endless"] else match[0].lower()
        text = str(NUMBER_WORDS.get(text.replace("-", " "), text))
        if match["none"]:
            text = "0" if counts else "none"
        mark = chr(_FIRST_MARK + len(mentions))
        mentions[mark] = Mention(text, _unit_after(sentence, match.end()), is_spelt=True)
        return mark

    return _IN_WORDS.sub(replace, sentence), mentions


@lru_cache(maxsize=4096)
def _number(value: str) -> str:
    return _AROUND_NUMBER.sub("", value.rpartition("=")[2]).removesuffix(".00")


@lru_cache(maxsize=4096)
def _result(value: str) -> str:
    """In prose, 2 * 9 = 18 asserts 18. An equation that is still to solve stays whole."""
    steps = _NEXT_STEP.split(value)
    value = next((step.strip() for step in reversed(steps) if step.strip()), "")
    sides = re.split(r"(?<![<>!])=", value)
    if len(sides) < 2:
        return value
    unknown = re.search(
        "[a-zA-Z]", re.sub(r"\\text\w*\s*\{[^{}]*\}|\\[a-zA-Z]+|sqrt| x | of |f\(", "", sides[-2])
    )
    is_chain = len(sides) > 2 and not re.search(r",(?!\d{3})|\\text\{ *(?:or|and)", value)
    return sides[-1].strip() if is_chain or (len(sides) == 2 and not unknown) else value


@lru_cache(maxsize=4096)
def _is_unit(word: str) -> bool:
    word = word.lower().replace(".", "")
    return word not in ("in", "a") and (
        is_measure(word) or word in ("squared", "cubed", "factorial")
    )


def _unit_after(text: str, position: int) -> str:
    match = _UNIT.match(text, position)
    if not match:
        return ""
    unit = (match[1] + (match[2] if _is_unit(match[3] or "") else "")).strip()
    return rf"\text{{ {unit}}}" if unit else ""
