"""The interface of a grader: its identity, its limits, and the two steps of its work."""

import importlib
from collections.abc import Awaitable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from passk_eval.grading.final_part import was_cut_off
from passk_eval.grading.grade import Attempt, Grade, Outcome, name_problems

GIB = 1 << 30
ONLY_VERBATIM = "it can be matched only letter for letter"
"""The one fault of a gold that does not stop a run."""


@dataclass(frozen=True)
class Limits:
    cpu_seconds: float = 10
    """For one task. CPU time, so that a busy machine gives the same verdicts as an idle one."""
    memory_bytes: int = GIB
    """On top of what the loaded grader takes."""
    stall_seconds: float = 900
    """Silence for this long, as in a deadlock, is an error; it is never a verdict."""


class Reading(NamedTuple):
    """What a grader finds in a response. Without a key, the grade is final."""

    grade: Grade
    key: Hashable = None
    """The same for all responses that must get the same verdict, which is then found once."""
    work: Any = None
    """The answer or program that is still to be judged."""


@dataclass(frozen=True)
class Grader:
    """Cheap to make and to pickle. Its methods run in a grading process, unless they say not."""

    name: str
    module_name: str = ""
    """In this package, with `VERSION`, `check_gold` and the function that grades."""
    function: str = "grade"
    limits: Limits = Limits()
    reads_boxes: bool = True
    boxed_only: bool = False
    sandbox: bool = True
    time_limit: float | None = None
    out: Path | None = None
    """The folder of the runs, in which a plug-in's verdicts may be kept."""

    is_plugin = False
    golds_per_process = 200
    """Another process is started for each so many golds to check."""
    reads_quickly = False
    """Whether `read_all` is bounded in time and memory, and so may run in any process."""

    @property
    def module(self) -> Any:
        return importlib.import_module(f"passk_eval.grading.{self.module_name}")

    def identity(self) -> dict[str, Any]:
        """All that can change a verdict, as JSON. Stored grades are keyed by it."""
        return self._identity() | {"boxed_only": self.boxed_only}

    def _identity(self) -> dict[str, Any]:
        return {"name": self.name, "version": self.module.VERSION}

    @property
    def is_stable(self) -> bool:
        """Whether the identity covers all that verdicts depend on, so that stored ones stand."""
        return True

    def capacity(self, workers: int) -> tuple[int, int]:
        """How many processes may work, and how many async calls they keep open, if any."""
        return workers, 0

    def kept_verdicts(self) -> dict[Hashable, Grade]:
        """Those of earlier commands, by their keys."""
        return {}

    def keep(self, key: Hashable, verdict: Grade) -> None:
        """Saves a verdict that is costly to get again."""

    def load(self, method: str) -> object:
        """Does the slow imports that `method` needs, off the task's clock."""
        return self.module

    def read(self, attempt: Attempt) -> Reading:
        if not (self.boxed_only and self.reads_boxes):
            return self._read(attempt)
        from passk_eval.grading.math.boxes import has_box

        if has_box(attempt.response):
            reading = self._read(attempt)
            # Else its box was in the reasoning, or held something other than the answer.
            if not reading.grade.unboxed:
                return reading
        return without_answer(Outcome.UNANSWERED, attempt)

    def _read(self, attempt: Attempt) -> Reading:
        return Reading(getattr(self.module, self.function)(attempt))

    def read_all(self, attempts: Sequence[Attempt]) -> list[Reading]:
        return list(map(self.read, attempts))

    def judge(self, task: tuple[Attempt, Any]) -> Grade | Awaitable[Grade]:
        """The verdict on a reading's work. The attempt comes without its response."""
        raise NotImplementedError

    def judge_at_once(self, work: Any) -> Grade | None:
        """The verdict, if it can be had within fixed bounds. It runs in the caller's process."""
        return None

    def golds_to_check(self, attempts: Sequence[Attempt]) -> Sequence[Attempt]:
        """Those that need `check_gold`. It runs in the caller's process."""
        return attempts

    def check_gold(self, attempt: Attempt) -> str | None:
        """Why the gold cannot be used."""
        return self.module.check_gold(attempt)

    def refusal(self, faults: Sequence[tuple[Attempt, str]]) -> str:
        """What to tell a user about golds that cannot be used, each with its reason."""
        first, reason = faults[0]
        return (
            f"The {self.name} grader cannot use the gold answer of "
            f"{name_problems(attempt for attempt, _ in faults)}. "
            f"{'The first is' if faults[1:] else 'It is'} {first.gold[:80]!r}: {reason}. "
            "Correct it, name another column with --gold-column, or choose another --grader."
        )


def with_opener(attempt: Attempt) -> Attempt:
    """Without it, a response that was cut off in its reasoning would look like an answer."""
    if attempt.opener and was_cut_off(attempt.response, attempt.finish_reason):
        return attempt._replace(response=attempt.opener + attempt.response)
    return attempt


def without_answer(outcome: Outcome, attempt: Attempt) -> Reading:
    return Reading(Grade(outcome, truncated=was_cut_off(attempt.response, attempt.finish_reason)))
