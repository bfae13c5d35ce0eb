"""What goes into a grader, and what comes out."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from passk_eval.errors import name_some

OTHER_GOLDS = "other_golds"
"""The detail that lists a problem's further acceptable answers."""
GRADERS_READ = (
    "relative_tolerance", "absolute_tolerance", "unit", "multiple_answers", "choices",
    "instruction_id_list", "kwargs", OTHER_GOLDS,
)  # fmt: skip
"""The columns that our graders of answers read, besides the gold."""


class Outcome(StrEnum):
    """Only `CORRECT` scores; all are counted."""

    CORRECT = "correct"
    WRONG = "wrong"
    UNANSWERED = "unanswered"
    UNREADABLE = "unreadable"
    TIMED_OUT = "timed_out"
    # Of programs alone. A reply without one is unanswered.
    SYNTAX_ERROR = "syntax_error"
    EXCEPTION = "exception"
    OUT_OF_MEMORY = "out_of_memory"


CODE_FAILURES = (
    Outcome.WRONG,
    Outcome.EXCEPTION,
    Outcome.SYNTAX_ERROR,
    Outcome.OUT_OF_MEMORY,
    Outcome.UNREADABLE,
)
"""Counted as health for programs, beside the unanswered and the timed out."""


EPISODE = "episode"
"""Stands for the grader where samples are episodes, which come with their verdicts."""


def is_episode(identity: Mapping[str, Any] | None) -> bool:
    return (identity or {}).get("name") == EPISODE


def runs_programs(identity: Mapping[str, Any] | None) -> bool:
    """Whether this is a grader whose outcomes tell how a program ended."""
    return (identity or {}).get("name") == "python"


class Attempt(NamedTuple):
    """One response to one problem."""

    response: str
    gold: str
    finish_reason: str | None = None
    """"stop", "length" and the like; `None` where a file does not say."""
    problem: str = ""
    details: Mapping[str, Any] = {}
    benchmark: str = ""
    id: str = ""
    opener: str = ""
    """Of the reasoning, such as <think>, where the prompt began it."""


class Grade(NamedTuple):
    outcome: Outcome
    answer: str | None = None
    """The extracted final answer; for a program, how its tests ended."""
    unboxed: bool = False
    """There is an answer, and it stood in no box."""
    truncated: bool = False
    """Cut off, by the finish reason or, failing one, by the look of the ending."""
    judged: bool = False
    """A plug-in says that a judge model decided it, and no rule."""

    def with_verdict(self, verdict: "Grade") -> "Grade":
        """What was read in a response, with how that was judged."""
        if verdict.outcome is self.outcome and not (verdict.answer or verdict.judged):
            return self
        answer = verdict.answer or self.answer
        return Grade(verdict.outcome, answer, self.unboxed, self.truncated, verdict.judged)


def name_problems(attempts: Iterable[Attempt]) -> str:
    return name_some(f"{each.benchmark} problem {each.id}".strip() for each in attempts)
