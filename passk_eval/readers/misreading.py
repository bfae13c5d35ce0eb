"""Looks at some of a benchmark's graded samples for signs that we, and not the model, are wrong.

The patterns here never grade. They only keep a score from being printed.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from passk_eval.evaluation import Flags
from passk_eval.finishes import TOOL_CALLS
from passk_eval.grading.grade import Attempt, Grade, Outcome
from passk_eval.readers.advice import likely_columns, says_something, verdicts_in
from passk_eval.readers.answer_keys import is_mathematics
from passk_eval.readers.result_file import LETTER, FileSample
from passk_eval.tables.cells import as_id, spell_flag
from passk_eval.tables.record import Row

_SAMPLES = 500
_LOWER, _HIGHER = 0.05, 0.10
"""How far our score may lie from the file's own. Other graders miss more than they make up."""
_MANY, _MOST = 0.15, 0.7
_VALUE = re.compile(
    r"(?<![\d.])-?\d[\d,]*(?:\.\d+)?"
    r"|(?<![A-Za-z\\'’])(?:[B-HJ]|[AI](?! [a-z]|['’]))(?![A-Za-z])"
)
_WORD = re.compile(r"(?<![\\\w])[^\W\d_]{3,}")
_OTHER_SCRIPT = re.compile(r"[^\W\d_\0-\u02ff\u1e00-\u1eff]")
_CODE = re.compile(r"```\w|\bprint\(|^(?:def|import|from) \w|^ *[a-z_]{3,}\d* = ", re.MULTILINE)
_ENDING = 200


@dataclass(frozen=True)
class _Graded:
    attempt: Attempt
    grade: Grade

    @property
    def is_right(self) -> bool:
        return self.grade.outcome == Outcome.CORRECT

    @property
    def is_unread(self) -> bool:
        """It ended by itself, and we found no answer in it."""
        unread = self.grade.outcome in (Outcome.UNANSWERED, Outcome.UNREADABLE)
        return unread and self.attempt.finish_reason != "length"

    @property
    def ending(self) -> str:
        return self.attempt.response[-_ENDING:]


def spot_rows(size: int) -> Flags:
    """An odd stride does not keep meeting the same sample of each problem."""
    return np.arange(size) % (size // _SAMPLES | 1) == 0


class SpotCheck:
    """Of a benchmark's `size` samples, it is shown those in `rows`, and then given their grades."""

    def __init__(self, size: int, first: Row) -> None:
        self.rows = spot_rows(size)
        self.grades: list[Grade] = []
        self._attempts: list[Attempt] = []
        self._first = first
        self._own: dict[str, list[bool | None]] = {x: [] for x in likely_columns("correct", first)}

    def see(self, sample: FileSample, attempt: Attempt) -> None:
        self._attempts.append(attempt)
        for path, verdicts in self._own.items():
            found = verdicts_in(sample.block.values(sample.row), path)
            # One verdict for a row of samples only sums them up.
            verdicts.append(found[sample.item] if sample.item < len(found) else None)

    def disagreement(self, *, from_tool: bool) -> str | None:
        """With the file's own verdicts, which we passed over. A tool's are known to be stricter."""
        ours = sum(grade.outcome == Outcome.CORRECT for grade in self.grades) / len(self.grades)
        scores = self._own_scores()
        if not scores:
            return None
        path = min(scores, key=lambda path: abs(scores[path] - ours))
        if scores[path] - ours <= _LOWER and (ours - scores[path] <= _HIGHER or from_tool):
            return None
        return (
            f"our grader finds {ours:.0%} of the samples right, and its own `{path}` says "
            f"{scores[path]:.0%}. Add {spell_flag('correct', path)} to use those verdicts, or "
            "--regrade to keep ours."
        )

    def _own_scores(self) -> dict[str, float]:
        """A `success` that fails only where there is no response speaks of the request."""
        replied = [bool(each.response.strip()) for each in self._attempts]
        return {
            path: verdicts.count(True) / len(verdicts)
            for path, verdicts in self._own.items()
            if says_something(path, set(compress(verdicts, replied)) or set(verdicts))
        }

    def misfit(self, grader: str) -> str | None:
        """Why the math or the multiple-choice grader cannot score these samples."""
        graded = list(map(_Graded, self._attempts, self.grades))
        right = sum(each.is_right for each in graded) / len(graded)
        for shows, least, cause in _SIGNS:
            found = [each for each in graded if not each.is_right and shows(each)]
            share = len(found) / len(graded)
            is_most = share > right and len({each.attempt.id for each in found}) > 1
            # A gold in words that stands in the answer is no accident, even in a good score.
            if share >= least and (is_most or (shows is _says_its_words and len(graded) > 1)):
                example = _example(found[0].attempt)
                return f"{share:.0%} of the {cause}, as in {example}. {self._remedy(grader)}"
        if not any(each.attempt.response.strip() for each in graded):
            names = [
                x for x in likely_columns("response", self._first) if self._first.values.get(x)
            ]
            if names:
                return f"its responses are empty. Add {spell_flag('response', names[0])}."
        return None

    def _remedy(self, grader: str) -> str:
        own = list(self._own_scores())
        if own:
            return (
                f"Its own verdicts are used by {spell_flag('correct', own[0])}, without --regrade."
            )
        return f"Pass --grader FILE.py:FUNCTION; or --grader {grader}, to count them as wrong."


def _last_value(text: str) -> str:
    """The last number or option's letter, whatever the words around it."""
    found = _VALUE.findall(text)
    if not found:
        return ""
    return as_id(found[-1].replace(",", "")).lstrip("0") or "0"


def _is_prose(gold: str) -> bool:
    return not is_mathematics(gold) or len(_WORD.findall(gold)) > 3


def _calls_a_tool(sample: _Graded) -> bool:
    return sample.attempt.finish_reason in TOOL_CALLS


def _is_in_another_script(sample: _Graded) -> bool:
    return sample.is_unread and 4 * len(_OTHER_SCRIPT.findall(sample.ending)) > len(sample.ending)


def _says_its_words(sample: _Graded) -> bool:
    gold = sample.attempt.gold.strip(" .").casefold()
    said = sample.ending if sample.is_unread else sample.grade.answer or ""
    return _is_prose(gold) and bool(re.search(rf"(?<!\w){re.escape(gold)}(?!\w)", said.casefold()))


def _has_a_gold_in_prose(sample: _Graded) -> bool:
    gold = sample.attempt.gold
    gives_a_number = (sample.grade.answer or "").isdecimal()
    return _is_prose(gold) and (sample.is_unread or gives_a_number or len(gold.split()) > 3)


def _ends_with_its_gold(sample: _Graded) -> bool:
    gold = _last_value(sample.attempt.gold)
    is_unsure = sample.is_unread or (sample.grade.unboxed and len(gold) > 1)
    if not gold or not (is_unsure or _WORD.search(sample.attempt.gold)):
        return False
    opening = _VALUE.match(sample.attempt.response.lstrip(" \n*(["))
    places = [sample.ending, opening[0] if opening else ""]
    # A longer number is no accident wherever it stands in the closing words.
    is_whole = not sample.grade.truncated or len(sample.attempt.response) < _ENDING
    if len(gold) > 1 and is_unsure and is_whole:
        places += _VALUE.findall(sample.ending)
    return gold in map(_last_value, places)


def _is_of_another_kind(sample: _Graded) -> bool:
    value = _last_value(sample.ending) if sample.is_unread else sample.grade.answer
    if not value or sample.attempt.finish_reason == "length":
        return False
    return bool(LETTER.fullmatch(sample.attempt.gold)) != bool(LETTER.fullmatch(value))


def _is_a_program(sample: _Graded) -> bool:
    return sample.is_unread and bool(_CODE.search(sample.attempt.response))


def _example(attempt: Attempt) -> str:
    return f"problem {attempt.id} (gold {attempt.gold[:40]!r}, response {attempt.response[-60:]!r})"


_SIGNS: Sequence[tuple[Callable[[_Graded], bool], float, str]] = (
    (_calls_a_tool, _MANY, "responses end in a call of a tool, and not in an answer"),
    (_is_in_another_script, _MANY, "answers are in a language that our rules do not read"),
    (_says_its_words, _MANY, "responses hold a gold in words, which our graders cannot judge"),
    (_has_a_gold_in_prose, 0.5, "golds are prose, which our graders cannot judge"),
    (_is_a_program, _MOST, "responses are programs, with no answer that our rules read"),
    (_ends_with_its_gold, _MANY, "responses give their gold in a way that our rules do not read"),
    (_is_of_another_kind, _MOST, "answers are letters where the golds are not, or the reverse"),
)
