"""The `math-verify` grader: that library as it comes, for matching published numbers."""

import re
from functools import lru_cache
from typing import Any

from passk_eval.grading.final_part import was_cut_off
from passk_eval.grading.grade import Attempt, Grade, Outcome
from passk_eval.grading.math.boxes import has_box

VERSION = 1

_DELIMITED = re.compile(r"(?<!\\)\$.*\$|\\boxed|\\\(|\\\[", re.DOTALL)


def delimited(gold: str) -> str:
    """The gold as harnesses pass it: math-verify reads LaTeX only between delimiters."""
    return gold if _DELIMITED.search(gold) else f"${gold}$"


def grade(attempt: Attempt) -> Grade:
    from math_verify import parse, verify

    # The worker's CPU limit stands in for the library's wall-clock alarm.
    parsed = parse(attempt.response, parsing_timeout=None)
    truncated = was_cut_off(attempt.response, attempt.finish_reason)
    if not parsed:
        return Grade(Outcome.UNANSWERED, truncated=truncated)
    if verify(_parse_gold(attempt.gold), parsed, timeout_seconds=None):
        outcome = Outcome.CORRECT
    else:
        outcome = Outcome.UNREADABLE if isinstance(parsed[0], str) else Outcome.WRONG
    # Only the matched text is kept: printing a parsed power tower never ends.
    answer = parsed[-1] if isinstance(parsed[-1], str) else None
    return Grade(outcome, answer, not has_box(attempt.response), truncated)


def check_gold(attempt: Attempt) -> str | None:
    return None if _parse_gold(attempt.gold) else "math-verify finds no answer in it"


@lru_cache(maxsize=4096)
def _parse_gold(gold: str) -> list[Any]:
    from math_verify import parse

    return parse(delimited(gold), parsing_timeout=None)
