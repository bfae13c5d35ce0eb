"""The `python` grader's identity, and its two steps: find the program, then run it."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from passk_eval.errors import PasskError
from passk_eval.finishes import plain_finish
from passk_eval.grading.code.tests import UnusableTests
from passk_eval.grading.grade import Attempt, Grade, Outcome, name_problems
from passk_eval.grading.grader import Grader, Reading


class PythonGrader(Grader):
    golds_per_process = 20

    def _identity(self) -> dict[str, Any]:
        python = "{}.{}".format(*sys.version_info)
        settings = {"python": python, "time_limit": self.time_limit, "sandbox": self.sandbox}
        return super()._identity() | settings

    def read(self, attempt: Attempt) -> Reading:
        # Code has no closing words to tell a cut by.
        truncated = plain_finish(attempt.finish_reason) == "length"
        with self._naming(attempt):
            program = self.module.find_program(attempt)
        if isinstance(program, Grade):
            return Reading(program._replace(truncated=truncated))
        return Reading(Grade(Outcome.WRONG, truncated=truncated), program.digest, program.code)

    def judge(self, task: tuple[Attempt, bytes]) -> Grade:
        with self._naming(task[0]):
            return self.module.run_program(*task, self.time_limit, self.sandbox)

    def check_gold(self, attempt: Attempt) -> str | None:
        try:
            self.module.rehearse(attempt, self.time_limit, self.sandbox)
        except UnusableTests as fault:
            return str(fault)
        return None

    def refusal(self, faults: Sequence[tuple[Attempt, str]]) -> str:
        first, reason = faults[0]
        where = f" In {name_problems([first])}," if faults[1:] else ""
        return (
            f"The python grader cannot use the tests of {name_problems(a for a, _ in faults)}"
            f"{'.' if where else ':'}{where} {reason}. Correct them, install what they import, or "
            "leave such problems out; docs/code.md says what tests may do."
        )

    @contextmanager
    def _naming(self, attempt: Attempt) -> Iterator[None]:
        try:
            yield
        except UnusableTests as fault:
            raise PasskError(self.refusal([(attempt, str(fault))])) from None
