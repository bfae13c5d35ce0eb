"""Finds the box that holds a response's final answer."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from passk_eval.grading.math.spelling import closing_brace

LONGEST_ANSWER = 1000
"""Characters. A longer answer is unreadable."""

_LONGEST_BOX = 20_000
_MOST_BOXES = 40
_COMMAND_NAMES = ("boxed", "fbox", "framebox")
_COMMAND = re.compile(
    r"(?:\\?boxed|\\fbox|\\framebox(?:\[\w{1,8}\])?)"
    r"(?:\s*(\{)|(?<=\\boxed) ?(-?\d+(?:[./]\d+)?|\([^()]{1,40}\)))"
)
_PLACEHOLDER = re.compile(
    r"(?:\\(?:text\w*|[lc]?dots|q?quad|phantom(?:\{\w*\})?|square|[,; ])|[\s{}<>\[\]?._…~]"
    r"|(?i:your|final|answer|here))*"
)
_LAYOUT = re.compile(r"\\[()\[\],;! ]|\\q?quad|\\text|[${}*]")
_DELIMITERS = re.compile(r"\\[()\[\],;! ]|\\q?quad|\\text\{|(?<!\d)\}|[$*]")
_NAME = r"(?:\\?[a-zA-Z]+(?:_\w+|\(\w\))? ?= ?)?"
_AND = re.compile(rf"(?:,|;|,? ?(?:and|or|and/or)) ?{_NAME}")
_BULLET = re.compile(r"\$?[ \t]*\n\s*[-*•] \$?")
_HEDGE = r"(?:possibly|maybe|perhaps|else|alternatively|(?:it )?(?:could|might|may) (?:also )?be)"
_OR = re.compile(
    rf"[^.!?]{{0,40}}\b(?:or\b(?! rather)|otherwise|{_HEDGE}\b|if\b.*\band\b)[^.!?]{{0,30}}|/|to"
    rf"|\.? ?(?:(?:Or|Alternatively),? {_HEDGE}|It (?:could|might|may) also be|Another possib"
    r"|If not)[^.!?]{0,20}"
    r"|[;,] (?:and |while )?(?:if|when)\b[^.!?]{0,60}|(?:if|when)\b[^.!?]{0,60}[;,](?: and)?"
)
_RIVAL_BEFORE = re.compile(rf"\b(?:be|is|either) (-?\d+(?:\.\d+)?),? or (?:{_HEDGE} )?$")
_UNSURE = re.compile(r"also possible|plausible|could also|possibly|depending|either")
_REJECTED = re.compile(
    r"(?:\$|\\\))? (?:is|was|would be) (?:wrong|incorrect|not (?:right|correct))"
)
_LOOSE_AND = re.compile(r"[^.!?]{0,80}")
_CORRECTION = re.compile(r"(?i)\b(?:wait|actually|no|not|but|instead|rather|so|thus|hence|sorry)\b")
_DENIED = re.compile(
    r"(?:\bnot|n't|\\neq?|≠|\bnever)(?: be| equal(?: to)?)?[\s$*]*(?:\\[(\[]\s*)?$"
)
_ONLY_MENTIONED = re.compile(
    r"(?i)(?:\b(?:wrong|incorrect|tempting|naive) (?:answer|value|result|guess) (?:is|would be)"
    r"|\b(?:mistake|error) (?:is|would be)(?: to \w+)?|\bif (?:it|the \w+) were"
    r"|\bformat\b[^.\n]{0,20}\b(?:like|as)|\be\.g\.,?|\bbox,? (?:for example|like|such as|as in)"
    r"|(?:,|\band|\() ?not|\brather than|\binstead of):?[\s$*]*(?:\\[(\[]\s*)?$"
)
# Each way of mentioning has one of these, which are found ten times as fast.
_MENTION_CUE = re.compile(
    r"wrong|incorrect|tempting|naive|mistake|error|were|format|e\.g\.|box|not|rather|instead"
)
_INSTRUCTION = re.compile(r"\b(?:Put|Write|Give|Use|Format)\b[^.\n]*$")
_RIVAL = re.compile(
    rf"(?P<unit> [a-z]+)?(?:[,(]? ?\(?or|\. Or|, (?:but|though)(?= it)|,(?= (?:maybe|perhaps))),? "
    rf"(?:{_HEDGE} )*{_NAME}(?P<value>-?\d+(?:\.\d+)?(?:/\d+)?|-?\\d?frac\{{\d+\}}\{{\d+\}})"
    r"(?(unit)(?P=unit)?)"
    r"(?=[.,)]*(?:\s*$|\n)|[.,)] | (?:if|when|depending|otherwise)\b)"
)


class Box(NamedTuple):
    start: int
    end: int
    content: str | None
    """`None` if the box is never closed."""


class BoxedAnswer(NamedTuple):
    text: str | None
    """`None` if the response began another answer, or denied this one."""
    end: int


def has_box(text: str) -> bool:
    return any(box.content for box in _boxes_from_last(text))


def last_box(text: str) -> str | None:
    return next((box.content for box in _boxes_from_last(text) if box.content), None)


def boxed_answer(text: str, *, several: bool) -> BoxedAnswer | None:
    """The last box, with those that are listed beside it.

    With `several`, the gold is a list, so all the boxes of the sentence are parts of the answer.
    """
    boxes = _boxes_from_last(text)
    last = next(boxes, None)
    while last and _is_only_mentioned(text, last):
        mentioned, last = last, next(boxes, None)
        if last is None:
            return BoxedAnswer(None, mentioned.end)
    if last is not None and last.content is None:
        # A response that is cut off while repeating itself has still given its answer.
        begun = text[last.end : last.end + LONGEST_ANSWER].strip()
        last = next((box for box in boxes if box.content), None)
        if last is None or not (last.content or "").startswith(begun):
            return BoxedAnswer(None, len(text))
    if last is None or last.content is None:
        return None
    if _DENIED.search(text, max(0, last.start - 24), last.start) or _REJECTED.match(text, last.end):
        return BoxedAnswer(None, last.end)
    parts, following = [last.content], last
    for box in boxes:
        gap = text[box.end : following.start]
        if not box.content or len(gap) > 200:
            break
        hedged = _UNSURE.search(_sentence_around(text, last)) is not None
        joint = _joint(gap, several, hedged)
        if not joint:
            break
        if box.content != following.content:
            parts[:0] = [box.content, joint]
        following = box
    after = text[last.end : last.end + 80]
    rival = len(after) > 4 and _RIVAL.match(re.sub(" +", " ", _DELIMITERS.sub("", after)))
    if rival:
        parts += [r" \text{ or } ", rival["value"]]
    before = text[max(0, following.start - 40) : following.start]
    rival = " or " in before and _RIVAL_BEFORE.search(_LAYOUT.sub("", before))
    if rival:
        parts += [r" \text{ or } ", rival[1]]
    return BoxedAnswer("".join(parts), last.end)


def _is_only_mentioned(text: str, box: Box) -> bool:
    """Whether a box shows a wrong answer or the format, and so asserts nothing."""
    lead = text[max(0, box.start - 48) : box.start]
    if box.content in ("X", "N", "x", "n") and _INSTRUCTION.search(lead):
        return True
    return bool(_MENTION_CUE.search(lead.lower()) and _ONLY_MENTIONED.search(lead))


def _sentence_around(text: str, box: Box) -> str:
    before, after = text[max(0, box.start - 120) : box.start], text[box.end : box.end + 60]
    return before.rpartition("\n")[2].rpartition(". ")[2] + re.split(r"[.\n]", after)[0]


def _joint(gap: str, several: bool, hedged: bool) -> str | None:
    """What joins two boxes into one answer, if the text between them does."""
    words = " ".join(_LAYOUT.sub(" ", gap).split())
    if _OR.fullmatch(words) and not _CORRECTION.search(re.sub("(?:does|If) not", "", words)):
        return r" \text{ or } "
    if hedged and _LOOSE_AND.fullmatch(words) and not re.search(r"wait|actually|\bso\b", words):
        return r" \text{ or } "
    if _AND.fullmatch(words) or _BULLET.fullmatch(gap) or (not words and "\n" not in gap):
        return ", "
    return (
        ", " if several and _LOOSE_AND.fullmatch(words) and not _CORRECTION.search(words) else None
    )


def _boxes_from_last(text: str) -> Iterator[Box]:
    """Boxes that hold something, last first. Of nested ones, the innermost counts."""
    for start in _last_commands(text):
        command = _COMMAND.match(text, start - text.endswith("\\", 0, start))
        if command is None:
            continue
        if not command[1]:
            yield Box(command.start(), command.end(), command[2])
            continue
        end = closing_brace(text, command.end(), command.end() + _LONGEST_BOX)
        if end is None:
            yield Box(command.start(), command.end(), None)
            continue
        content = text[command.end() : end].strip()
        if not _PLACEHOLDER.fullmatch(content):
            yield Box(command.start(), end + 1, re.sub(r"(?<!\\)\\$", "", content))


def _last_commands(text: str) -> list[int]:
    places: list[int] = []
    for name in _COMMAND_NAMES:
        place, most = text.rfind(name), len(places) + _MOST_BOXES
        while place >= 0 and len(places) < most:
            places.append(place)
            place = text.rfind(name, 0, place)
    return sorted(places, reverse=True)
