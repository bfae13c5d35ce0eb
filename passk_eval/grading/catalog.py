"""The graders, by the names that --grader takes."""

import logging
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any

from passk_eval.errors import PasskError
from passk_eval.finishes import plain_finish
from passk_eval.grading.code.tests import UnusableTests
from passk_eval.grading.final_part import was_cut_off
from passk_eval.grading.grade import EPISODE, Attempt, Grade, Outcome, name_problems
from passk_eval.grading.grader import GIB, Grader, Limits, Reading, without_answer
from passk_eval.grading.plugin_grader import PluginGrader
from passk_eval.notices import Notice
from passk_eval.options import Options

_LIBRARIES = ("math-verify", "latex2sympy2_extended", "sympy")
_DELIMITED = re.compile(r"(?<!\\)\$.*\$|\\boxed|\\\(|\\\[", re.DOTALL)


def delimited(gold: str) -> str:
    """The gold as harnesses pass it: math-verify reads LaTeX only between delimiters."""
    return gold if _DELIMITED.search(gold) else f"${gold}$"


@lru_cache(maxsize=4096)
def _parse_gold(gold: str) -> list[Any]:
    return _math_verify().parse(delimited(gold), parsing_timeout=None)


def _math_verify() -> Any:
    import math_verify

    logging.getLogger("math_verify").setLevel(logging.ERROR)  # Its alarm is off: no news.
    return math_verify


def _library_versions() -> dict[str, str]:
    from importlib.metadata import version

    return {library: version(library) for library in _LIBRARIES}


class _StockGrader(Grader):
    """math-verify as it comes, for matching published numbers."""

    def _identity(self) -> dict[str, Any]:
        return {"name": self.name, "version": 1, **_library_versions()}

    def load(self, method: str) -> object:
        return _math_verify()

    def _read(self, attempt: Attempt) -> Reading:
        from math_verify import parse, verify

        from passk_eval.grading.math.boxes import has_box

        # The worker's CPU limit stands in for the library's wall-clock alarm.
        parsed = parse(attempt.response, parsing_timeout=None)
        if not parsed:
            return without_answer(Outcome.UNANSWERED, attempt)
        if verify(_parse_gold(attempt.gold), parsed, timeout_seconds=None):
            outcome = Outcome.CORRECT
        else:
            outcome = Outcome.UNREADABLE if isinstance(parsed[0], str) else Outcome.WRONG
        # Only the matched text is kept: printing a parsed power tower never ends.
        answer = parsed[-1] if isinstance(parsed[-1], str) else None
        truncated = was_cut_off(attempt.response, attempt.finish_reason)
        return Reading(Grade(outcome, answer, not has_box(attempt.response), truncated))

    def check_gold(self, attempt: Attempt) -> str | None:
        return None if _parse_gold(attempt.gold) else "math-verify finds no answer in it"


class _MathGrader(Grader):
    """Extraction and plain values take microseconds. sympy runs only in a grading process."""

    reads_quickly = True

    def _identity(self) -> dict[str, Any]:
        return super()._identity() | _library_versions()

    def load(self, method: str) -> object:
        if method != "read_all":  # Extraction needs no sympy.
            _math_verify()
        return self.module

    def read_all(self, attempts: Sequence[Attempt]) -> list[Reading]:
        read_answer = self.module.read_answer
        return [read_answer(attempt, self.boxed_only) for attempt in attempts]

    def judge(self, task: tuple[Attempt, Any]) -> Grade:
        return Grade(self.module.judge(task[1]))

    def judge_at_once(self, work: Any) -> Grade | None:
        outcome = self.module.judge_without_sympy(work)
        return outcome and Grade(outcome)

    def golds_to_check(self, attempts: Sequence[Attempt]) -> Sequence[Attempt]:
        is_plain = self.module.is_plain_gold
        return [attempt for attempt in attempts if not is_plain(attempt)]


class _PythonGrader(Grader):
    """It finds the program, and then runs it."""

    golds_per_process = 20

    def _identity(self) -> dict[str, Any]:
        python = "{}.{}".format(*sys.version_info)
        settings = {"python": python, "time_limit": self.time_limit, "sandbox": self.sandbox}
        return super()._identity() | settings

    def read(self, attempt: Attempt) -> Reading:
        with self._tests_of(attempt) as tests:
            grade, key, code = tests.find_program(attempt.response)
        # Code has no closing words to tell a cut by.
        truncated = plain_finish(attempt.finish_reason) == "length"
        return Reading(grade._replace(truncated=truncated), key, code)

    def judge(self, task: tuple[Attempt, bytes]) -> Grade:
        with self._tests_of(task[0]) as tests:
            return tests.run(task[1])

    def check_gold(self, attempt: Attempt) -> str | None:
        try:
            self.module.Trial(attempt, self.time_limit, self.sandbox).rehearse()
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
    def _tests_of(self, attempt: Attempt) -> Iterator[Any]:
        try:
            yield self.module.Trial(attempt, self.time_limit, self.sandbox)
        except UnusableTests as fault:
            raise PasskError(self.refusal([(attempt, str(fault))])) from None


class _OwnVerdicts(Grader):
    """It grades nothing: an episode is stored with its verdict."""

    def identity(self) -> dict[str, Any]:
        return {"name": self.name, "version": 1}

    def golds_to_check(self, attempts: Sequence[Attempt]) -> Sequence[Attempt]:
        return ()

    def load(self, method: str) -> object:
        raise PasskError("only what plays an episode can judge it, and these are plain replies.")


_BUILT_IN = (
    _MathGrader("math", "math.verdict", limits=Limits(cpu_seconds=5)),
    _StockGrader("math-verify"),
    _PythonGrader("python", "code.judging", limits=Limits(60, stall_seconds=3600)),
    Grader("multiple-choice", "multiple_choice"),
    Grader("ifeval", "ifeval", reads_boxes=False),
    Grader("ifeval-loose", "ifeval", "grade_loose", reads_boxes=False),
)
GRADERS = {grader.name: grader for grader in _BUILT_IN}


def is_plugin(name: str | None) -> bool:
    """For a name as --grader gives it, or as a run has stored it."""
    return bool(name) and name not in (*GRADERS, EPISODE)


def find_grader(name: str = "math", boxed_only: bool = False) -> Grader:
    """A built-in grader, or a plug-in named as FILE.py:FUNCTION."""
    if name == EPISODE:
        return _OwnVerdicts(name)
    if is_plugin(name) and not any(mark in name for mark in (".py", ":", "plug-in ")):
        raise PasskError(
            f"There is no grader named {name!r}. --grader takes "
            f"{', '.join(GRADERS)}, or FILE.py:FUNCTION for one of your own."
        )
    grader = GRADERS.get(name) or PluginGrader(name, limits=Limits(60, 8 * GIB))
    return replace(grader, boxed_only=boxed_only)


def grader_of(name: str, options: Options, stored: Mapping[str, Any] | None = None) -> Grader:
    """Set up by the flags, else as `stored`; but only the flag itself does without the sandbox."""
    stored = stored or {}
    grader = find_grader(name, options.boxed_only or stored.get("boxed_only", False))
    time_limit = options.time_limit or stored.get("time_limit")
    if grader.is_plugin:
        grader = replace(grader, out=options.out)
    return replace(grader, sandbox=options.sandbox, time_limit=time_limit and float(time_limit))


def sandbox_notices(label: str, identities: Iterable[Mapping[str, Any]]) -> list[Notice]:
    message = (
        f"The code of {label} was run without the sandbox, so a program could have reached "
        "files, the network and other samples' verdicts."
    )
    if any(identity.get("sandbox") is False for identity in identities):
        return [Notice("no_sandbox", message)]
    return []
