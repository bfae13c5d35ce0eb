"""Picks the final answer out of a response. It never sees the gold's value."""

import re
from typing import NamedTuple

from passk_eval.grading.final_part import Tagged, split_final_part, tagged_answer
from passk_eval.grading.json_answer import json_answer
from passk_eval.grading.math.boxes import LONGEST_ANSWER, boxed_answer, has_box
from passk_eval.grading.math.prose.conclusion import (
    SECOND_THOUGHT,
    after_retraction,
    enclosed_answer,
    invented_question,
    unboxed_answer,
    word_answer,
)
from passk_eval.grading.math.prose.question import Form, Question, squeezed
from passk_eval.grading.math.spelling import (
    has_variable,
    respell,
    split_outside_brackets,
    variables,
)

_PROSE = re.compile(
    r"(?<![\\a-zA-Z{])(?!or\b|sqrt|sin|cos|tan|log|ln|pi\b)[A-Za-z]{2,}\b(?![^{]*\})"
)
_SENTENCE_IN_BOX = re.compile(r"\\text\w*\{ ?[A-Z][a-z]+ [a-z]{2,}\b.*\d")
_STATES_AT_ONCE = re.compile(r"[^?]{0,120}nswer(?: is|\**:)[:* ]*[$*]*\d+[$*]*\.?\s*")
_VERIFICATION = re.compile(r"(?i)\b(?:verif|check|confirm|yes|indeed|also|same|consistent|match)")
_UNIT_OR_STEPS = re.compile(r"\d [a-z]\W*$|=.*,.*=")
_ALTERNATIVE = re.compile(r"(?i)\W*(?:or|maybe|perhaps)\b[^.\n]*\d")
_SHORTEST_REVISION = 6
_LONGEST_REVISION = 300
_LONGEST_BARE = 200
_AFTERWORD = 4000

_EQUALS = re.compile(r"(?<![<>!])=")
_SEVERAL = re.compile(r"(?<!\\)(?:,(?!\d{3})|;)|\b(?:or|and)\b|\\(?:implies|Rightarrow)")
# No equation is solved for what these yield.
_OPERATOR = re.compile(
    r"(?<![a-zA-Z])(?:max|min|sup|inf|sum|prod|lim|int|det|deg|gcd|lcm)(?![a-zA-Z])"
)
_RESIDUE = re.compile(
    r"(?s)(?:.*(?:\\equiv|≡))?\s*(\d+)[\s\\,;]*(?:pmod|\(?\W*(?:text\{)?\W*b?mod)\b.*"
)
_FORMULA = r"\$\$?(?P<a>[^$]+)\$|\\[(\[](?P<b>.+?)\\[)\]]"
_ASKED_FORMULA = re.compile(
    r"(?is)(?:\w+|what is|what's):?(?: the [\w ,-]{0,30}?(?:value|expression|sum|product)(?: of)?"
    rf"| for)?:?\s+(?:{_FORMULA}|(?P<c>(?:(?![a-z]{{3}})[^$?])+?)(?=\s*(?:[.?,]|$)))"
)
_IN_WORDS = {
    r"\^2": "squares? of|square[sd]",
    r"\^3": "cubes? of|cube[sd]",
    r"\+": "sum|total|perimeter|together|add",
    r"-": "differ|exceed|subtract",
    r"^[a-zA-Z]{2}$": "product|area",
    r"/|\\frac": "ratio|quotient|reciprocal",
}


class Answer(NamedTuple):
    text: str
    boxed: bool


def extract(response: str, *, cut_off: bool, question: Question) -> Answer | None:
    text, ran_on = split_final_part(response, cut_off)
    if text is None:
        return None
    return _from_reply(text, tagged_answer(text), cut_off and not ran_on, question)


def _from_reply(
    text: str, tagged: Tagged | None, cut_off: bool, question: Question, *, is_answer: bool = False
) -> Answer | None:
    """Tags or a JSON field hold the answer, unless what follows them replaces it."""
    holder = tagged or json_answer(text)
    if holder is None:
        own_end = invented_question(text, question)
        cut_off = cut_off and own_end is None
        return _from_text(text[:own_end], cut_off, question, is_answer=is_answer)
    after = text[holder.end :]
    if has_box(after) or not holder.text:
        return _from_text(after, cut_off, question)
    withdrawn = after_retraction(after[:_AFTERWORD])
    if withdrawn:
        return _from_text(after[withdrawn:], cut_off, question)
    if tagged:
        answer = _from_tags(text, tagged, cut_off, question)
    else:
        answer = _from_field(holder.text, question)
    if answer is None or _ALTERNATIVE.match(after):
        return None
    return _correction(answer.text, after[:_AFTERWORD], cut_off, question) or answer


def _from_tags(text: str, tagged: Tagged, cut_off: bool, question: Question) -> Answer | None:
    """The tags hold a response of their own."""
    if cut_off and not tagged.closed:
        return _from_text(text, True, question)
    answer = _from_reply(tagged.text, None, False, question, is_answer=True)
    if has_box(tagged.text) or not has_box(text):
        return answer
    boxed = _from_text(text, False, question)
    # Only a bare value overrules a box: prose may be misread.
    is_bare = answer and answer.text == tagged.text
    return answer if is_bare and boxed and _digits(boxed.text) != _digits(tagged.text) else boxed


def _from_field(text: str, question: Question) -> Answer:
    if question.form is Form.TUPLE and re.fullmatch(r"[^()=a-zA-Z]+,[^()=a-zA-Z]+", text):
        text = f"({text})"  # JSON has only the array for a tuple.
    return _from_text(text, False, question, is_answer=True) or Answer(text, False)


def _from_text(
    text: str, cut_off: bool, question: Question, *, is_answer: bool = False
) -> Answer | None:
    """With `is_answer`, the text stood where the response said that its answer would."""
    box = boxed_answer(text, several=question.wants_list)
    if box:
        after = text[box.end : box.end + _AFTERWORD]
        withdrawn = after_retraction(after)
        if box.text is not None and not withdrawn:
            boxed = _out_of_sentence(box.text[: LONGEST_ANSWER + 1], question)
            return _correction(boxed, after, cut_off, question) or Answer(boxed, True)
        text = text[box.end + (withdrawn or 0) :]
    answer = None if box or cut_off else _bare_value(text, question)
    if question.form is Form.WORD and not cut_off and "nswer is" not in text[-200:]:
        answer = answer or word_answer(text, question)
    if is_answer and not box:
        if answer is None or (_UNIT_OR_STEPS.search(answer) and not question.wants_list):
            answer = enclosed_answer(text, question) or answer
    else:
        answer = answer or unboxed_answer(text, cut_off=cut_off, question=question)
    return Answer(answer, False) if answer else None


def _correction(boxed: str, after: str, cut_off: bool, question: Question) -> Answer | None:
    """Another value, if the response states one straight after its box, or on second thought."""
    if len(after) < _SHORTEST_REVISION:
        return None
    doubt = SECOND_THOUGHT.search(after)
    if doubt:
        after = after[doubt.end() :]
        is_revision = len(after) < _LONGEST_REVISION and not _VERIFICATION.search(after)
        if not (is_revision or re.search(r"nswer(?: is|\**:)", after)):
            return None
    elif not (boxed.isdigit() and _STATES_AT_ONCE.fullmatch(after)):
        return None
    stated = unboxed_answer(after, cut_off=cut_off, question=question)
    if stated and _digits(stated) not in ("", _digits(boxed)):
        return Answer(stated, False)
    return None


def _digits(text: str) -> str:
    return re.sub(r"\D", "", text)


def _out_of_sentence(boxed: str, question: Question) -> str:
    """The value, if the box holds a whole sentence about it."""
    if not _SENTENCE_IN_BOX.match(boxed) or boxed.count(":") > 1:
        return boxed
    sentence = re.sub(r"\\text\w*\{([^{}]*)\}", r" \1 ", boxed)
    return unboxed_answer(" ".join(sentence.split()), cut_off=False, question=question) or boxed


def _bare_value(text: str, question: Question) -> str | None:
    """A response that is just a value: 56, $x = 3$, Thursday."""
    text = text.strip()
    if len(text) > _LONGEST_BARE or "\n" in text or "box" in text or not re.search(r"\w", text):
        return None
    if "####" in text or re.match(r"A:|<|\*\*|[\u0400-\u1fff\u3040-\ud7af]{2}.*\d|答案", text):
        return None
    is_one_word = question.form is Form.WORD and re.fullmatch(r"[^\W\d]+\.?", text)
    return text if is_one_word or not (_PROSE.search(text) or "?" in text) else None


def without_asked_quantity(answer: str, question: Question) -> str | None:
    """The 7 of a^2 + b^2 = 7, if that is what the problem asks for; `None` if it gives that."""
    residue = _RESIDUE.fullmatch(answer) if "mod" in answer else None
    if residue and "=" not in answer and re.search(r"remainder|residue|mod", question.request):
        return residue[1]
    sides, _ = split_outside_brackets(answer, _EQUALS)
    if len(sides) < 2 or split_outside_brackets(answer, _SEVERAL)[1]:
        return answer
    quantity, value = sides[0], " = ".join(sides[1:])
    if len(quantity) > 1 and question.gives(f"{quantity}={sides[-1]}"):
        return answer if question.names(quantity) else None
    return value if _is_asked(quantity, sides[-1], question) else answer


def _is_asked(quantity: str, value: str, question: Question) -> bool:
    if _OPERATOR.search(quantity):
        return True
    if not question.problem:
        return False
    formula = _ASKED_FORMULA.match(question.request)
    if formula:
        asked = formula[formula.lastgroup or 0].strip(" .?,").removesuffix("=")
        if _terms(asked) == _terms(quantity) or question.gives(f"{asked}={quantity}"):
            return True
        if has_variable(respell(asked)) and "=" not in asked:
            return False
    if question.names(quantity):
        return not re.search(rf"{re.escape(squeezed(quantity))}[=<>\\]", question.formulas)
    # What the problem's own numbers come to, where that is more than arithmetic to check.
    if re.search(r"mod|\\text|\d_", quantity) and not has_variable(
        re.sub(r"\\text\{.*?\}", "", quantity)
    ):
        return set(re.findall(r"(?<![\d_{])\d+", quantity)) <= question.numbers
    # The problem asks in words. An equation in one unknown is unsolved, and one in x and y is a
    # curve, unless the words spell out its left side.
    left, right = set(variables(respell(quantity))), set(variables(respell(value)))
    if not left or left & right or value == "0":
        return False
    if len(left) > 1 and not left <= {"x", "y"}:
        return True
    needed = [words for sign, words in _IN_WORDS.items() if re.search(sign, squeezed(quantity))]
    is_bare = len(left) > 1 or re.fullmatch(r"[a-zA-Z]\^\d", squeezed(quantity))
    return bool(needed and is_bare) and all(re.search(w, question.request) for w in needed)


def _terms(formula: str) -> list[str]:
    return sorted(split_outside_brackets(squeezed(formula), re.compile(r"\+"))[0])
