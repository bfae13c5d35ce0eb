"""The `math` grader: extracts the final answer, then judges it against the gold."""

import math
import re
from functools import lru_cache
from typing import Any, NamedTuple

from passk_eval.errors import PasskError
from passk_eval.grading.final_part import was_cut_off
from passk_eval.grading.grade import Attempt, Grade, Outcome
from passk_eval.grading.grader import ONLY_VERBATIM, Reading
from passk_eval.grading.math.algebra import Algebra, NeedsSympy, is_identical
from passk_eval.grading.math.boxes import LONGEST_ANSWER, last_box
from passk_eval.grading.math.comparison import Equality
from passk_eval.grading.math.extraction import extract, without_asked_quantity
from passk_eval.grading.math.prose.question import Form, Question
from passk_eval.grading.math.reading import read
from passk_eval.grading.math.spelling import Malformed, depths, respell
from passk_eval.grading.math.units import NO_UNIT, read_unit
from passk_eval.grading.math.values import Collection, Scalar, Value, expressions_of

VERSION = 4
"""Raise it with every change that can alter a verdict: stored grades are keyed by it."""

_LONGEST_REMEMBERED_RESPONSE = 64

_INTEGER = re.compile(r"-?\d{1,100}", re.ASCII)
_SPACED_THOUSANDS = re.compile(r"\D*[1-9]\d{0,2}(?:(?:,|\{,\})\\[,;: ] ?\d{3})+(?:\.\d+)?\D*")
_DEEPEST = 100
_DAMAGED = re.compile(
    r"^\W*$|[@?#]|[-+/^_=\\]$|\\(?:frac|sqrt)(?:\{\})*$|\\frac\{[^{}]*\}(?:\{ ?\}|$)"
)


class Pair(NamedTuple):
    """All that a verdict depends on."""

    gold: str
    answer: str
    relative_tolerance: float = 0
    absolute_tolerance: float = 0
    unit: str = ""
    multiple_answers: bool = False


def read_answer(attempt: Attempt, boxed_only: bool) -> Reading:
    settings = _settings(attempt) if attempt.details else ()
    is_short = len(attempt.response) <= _LONGEST_REMEMBERED_RESPONSE
    reader = _remembered_reading if is_short else _reading
    return reader(
        attempt.response, attempt.finish_reason, attempt.gold, attempt.problem, settings, boxed_only
    )


def _reading(
    response: str,
    finish_reason: str | None,
    gold: str,
    problem: str,
    settings: tuple[Any, ...],
    boxed_only: bool,
) -> Reading:
    cut_off = was_cut_off(response, finish_reason)
    question = question_of(problem, gold, bool(settings and settings[3]))
    answer = extract(response, cut_off=cut_off, question=question)
    text = answer.text if answer else None
    if text and ("=" in text or "mod" in text) and not question.wants_equation:
        text = without_asked_quantity(text, question) if len(text) <= LONGEST_ANSWER else text
    if answer is None or text is None or (boxed_only and not answer.boxed):
        return Reading(Grade(Outcome.UNANSWERED, truncated=cut_off))
    pair = Pair(gold, text, *settings)
    return Reading(Grade(Outcome.WRONG, answer.text, not answer.boxed, cut_off), pair, pair)


_remembered_reading = lru_cache(maxsize=1 << 16)(_reading)


def _settings(attempt: Attempt) -> tuple[float, float, str, bool]:
    unit, several = attempt.details.get("unit"), attempt.details.get("multiple_answers")
    return (
        _tolerance(attempt, "relative_tolerance"),
        _tolerance(attempt, "absolute_tolerance"),
        unit if isinstance(unit, str) else "",
        str(several).lower() in ("true", "1"),
    )


def _tolerance(attempt: Attempt, name: str) -> float:
    given = attempt.details.get(name)
    try:
        tolerance = float(given or 0)
    except (TypeError, ValueError):
        tolerance = -1
    if math.isnan(tolerance):  # A table's empty cell.
        return 0
    if not 0 <= tolerance < math.inf:
        raise PasskError(
            f"{attempt.benchmark} problem {attempt.id}: {name} is {given!r}. "
            "Give a number of at least 0, such as 0.01.".strip()
        )
    return tolerance


def judge_without_sympy(pair: Pair) -> Outcome | None:
    """The verdict, if it can be had quickly and within fixed bounds."""
    tolerant = pair.relative_tolerance or pair.absolute_tolerance
    if _INTEGER.fullmatch(pair.answer) and _INTEGER.fullmatch(pair.gold) and not tolerant:
        if int(pair.answer) == int(pair.gold):
            return Outcome.CORRECT
        if not pair.unit:
            return Outcome.WRONG
    try:
        return judge(pair, use_sympy=False)
    except NeedsSympy:
        return None


def judge(pair: Pair, *, use_sympy: bool = True) -> Outcome:
    """With sympy it may take any time and memory, so call it only in a grading process."""
    if len(pair.answer) > LONGEST_ANSWER:
        return Outcome.UNREADABLE
    algebra = Algebra(pair.relative_tolerance, pair.absolute_tolerance, use_sympy)
    unit = read_unit(respell(pair.unit)) if pair.unit else None
    equality = Equality(algebra, unit or NO_UNIT, pair.multiple_answers)
    wanted, given = gold_text(pair.gold, pair.multiple_answers), respell(pair.answer)
    if len(given) > 2 * LONGEST_ANSWER:
        return Outcome.UNREADABLE
    if is_identical(_without_fonts(wanted), _without_fonts(given)):
        return Outcome.CORRECT
    try:
        gold = _read(wanted, algebra)
    except (Malformed, RecursionError, OverflowError):
        return Outcome.WRONG
    try:
        answer = _read(given, algebra)
        if isinstance(gold, Collection) and not isinstance(answer, Collection):
            answer = _read(respell(pair.answer, commas_separate=True), algebra)
        elif isinstance(gold, Scalar) and _SPACED_THOUSANDS.fullmatch(pair.answer):
            answer = _read(respell(given.replace(", ", ",")), algebra)
        return Outcome.CORRECT if equality.same(gold, answer) else Outcome.WRONG
    except (NeedsSympy, MemoryError):
        raise
    except (Malformed, RecursionError, OverflowError):
        return Outcome.UNREADABLE
    except Exception:
        # sympy fails in many ways on odd input. Elsewhere an error is a bug, and must show.
        if not use_sympy:
            raise
        return Outcome.UNREADABLE


def structure_of(answer: str) -> Value | None:
    """What kind of thing an answer is, if that can be seen without sympy."""
    try:
        return _read(respell(answer), Algebra())
    except (NeedsSympy, Malformed, RecursionError, OverflowError):
        return None


def check_gold(attempt: Attempt) -> str | None:
    """Why the gold cannot be used. It may need sympy, so call it only in a grading process."""
    return _gold_fault(attempt.gold, _settings(attempt)[3], use_sympy=True)


def is_plain_gold(attempt: Attempt) -> bool:
    """Whether the gold is usable, and that can be seen without sympy."""
    try:
        return _gold_fault(attempt.gold, _settings(attempt)[3], use_sympy=False) is None
    except NeedsSympy:
        return False


@lru_cache(maxsize=4096)
def _gold_fault(gold: str, multiple_answers: bool, *, use_sympy: bool) -> str | None:
    if not gold.strip() or gold.strip() in ("nan", "NaN", "null"):
        return "it is empty"
    if re.search(r"[\x07\x08\x0c]|\t(?:imes|ext|an|heta)|\r(?:ight|ho)", gold):
        return r"it holds a control character, as when JSON has \frac for \\frac"
    text = gold_text(gold, multiple_answers)
    if len(text) > LONGEST_ANSWER or (len(text.split()) > 40 and re.search(r"[a-z]\. [A-Z]", text)):
        return "it looks like a worked solution, not a final answer"
    algebra = Algebra(use_sympy=use_sympy)
    try:
        if all(map(algebra.can_read, expressions_of(_read(text, algebra)))):
            return None
    except (Malformed, RecursionError, OverflowError):
        pass
    # What cannot be read can still be matched letter for letter, unless it is plainly damaged.
    if _DAMAGED.search(text) or text.count("{") != text.count("}"):
        return "it is not valid LaTeX"
    return ONLY_VERBATIM


@lru_cache(maxsize=4096)
def question_of(problem: str, gold: str, multiple_answers: bool) -> Question:
    text = gold_text(gold, multiple_answers)
    if re.search(r"[,;∨∧]|\\pm", text):
        form = Form.TUPLE if re.fullmatch(r"\([^()]*\)", text) else Form.LIST
    else:
        form = Form.WORD if re.fullmatch(r"⟦?[^\W\d]{2,}⟧?", text) else Form.VALUE
    return Question(form, problem, wants_equation="=" in text)


@lru_cache(maxsize=4096)
def gold_text(gold: str, multiple_answers: bool) -> str:
    """The respelt gold. A worked solution gives its box, or what follows `####`."""
    gold = last_box(gold) or gold.rpartition("####")[2].strip()
    if len(gold) > LONGEST_ANSWER:
        return gold
    return respell(gold, commas_separate=multiple_answers)


@lru_cache(maxsize=4096)
def _read(text: str, algebra: Algebra) -> Value:
    if max(depths(text), default=0) > _DEEPEST:
        raise Malformed
    return read(text, algebra)


def _without_fonts(text: str) -> str:
    return text.replace("⟦", " ").replace("⟧", " ").strip()
