"""A plug-in that runs a model's text as code: loaded in the sandbox, and forked for each call."""

import json
import os
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

from passk_eval.errors import PasskError
from passk_eval.grading.final_part import was_cut_off
from passk_eval.grading.grade import Attempt, Grade, Outcome, name_problems
from passk_eval.grading.grader import Limits
from passk_eval.grading.plugin import Plugin
from passk_eval.grading.sandbox.host import Sandbox
from passk_eval.grading.sandbox.warden import report

_LONGEST_ANSWER = 5_000


class SandboxedPlugin:
    def __init__(
        self, name: str, path: Path, function: str, limits: Limits, *, enclosed: bool
    ) -> None:
        self._name, self._seconds, path = name, limits.cpu_seconds, path.resolve()
        if path.parent in (Path.home(), Path("/"), Path("/tmp")):
            raise PasskError(
                f"The grader {name} asks for the sandbox, which would show a model's code all of "
                f"{path.parent}. Move it to a folder of its own."
            )
        self._sandbox = Sandbox(
            f"{__name__}:load",
            [name, str(path), function],
            memory_bytes=limits.memory_bytes,
            readable=[
                each
                for each in path.parent.iterdir()
                if not (each.name.startswith(".") or each.is_symlink())
            ],
            enclosed=enclosed,
        )
        self._run(None)

    def grade(self, attempt: Attempt) -> Grade:
        outcome, answer = self._run(attempt)
        return Grade(
            outcome, answer, truncated=was_cut_off(attempt.response, attempt.finish_reason)
        )

    def _run(self, attempt: Attempt | None) -> tuple[Outcome, str | None]:
        fields = attempt and attempt._replace(details=dict(attempt.details))
        ended = self._sandbox.run(json.dumps(fields, default=str), self._seconds)
        if ended.excess:
            return Outcome.TIMED_OUT, None
        match ended.reported():
            case ("error", str(message)):
                raise PasskError(message)
            case (
                Outcome.CORRECT | Outcome.WRONG | Outcome.UNANSWERED as outcome,
                str() | None as answer,
            ):
                return Outcome(outcome), answer
        if attempt and ended.status:
            raise PasskError(
                f"The grader {self._name} died on {name_problems([attempt])} (status "
                f"{ended.status}). An error never counts as a wrong answer; fix the grader."
            )
        return Outcome.WRONG, None  # The model's text has left with status 0.


def load(name: str, path: str, function: str) -> Callable[[Callable[[], Any]], None]:
    """Runs inside the sandbox."""
    plugin: Plugin | PasskError
    try:
        plugin = Plugin(name, Path(path), function)
    except PasskError as error:
        plugin = error

    def grade(take_argument: Callable[[], Any]) -> None:
        fields = json.loads(take_argument())
        os.dup2(2, 1)  # What a plug-in prints goes nowhere.
        random.seed(0)
        try:
            if isinstance(plugin, PasskError):
                raise plugin
            if fields:
                grade = plugin.grade(Attempt(*fields))
                report((grade.outcome.value, grade.answer and grade.answer[:_LONGEST_ANSWER]))
        except PasskError as error:
            report(("error", str(error)))

    return grade
