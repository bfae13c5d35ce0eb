"""The graders, by the names that --grader takes."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from passk_eval.errors import PasskError
from passk_eval.grading.code.grader import PythonGrader
from passk_eval.grading.grade import EPISODE, Attempt, Grade
from passk_eval.grading.grader import GIB, Grader, Limits, Reading
from passk_eval.grading.plugin_grader import PluginGrader
from passk_eval.notices import Notice
from passk_eval.options import Options

_LIBRARIES = ("math-verify", "latex2sympy2_extended", "sympy")


class _SymbolicGrader(Grader):
    def _identity(self) -> dict[str, Any]:
        from importlib.metadata import version

        return super()._identity() | {library: version(library) for library in _LIBRARIES}

    def load(self, method: str) -> object:
        if method != "read_all":  # Extraction needs no sympy.
            import math_verify  # noqa: F401

            logging.getLogger("math_verify").setLevel(logging.ERROR)  # Its alarm is off: no news.
        return self.module


class _MathGrader(_SymbolicGrader):
    """Extraction and plain values take microseconds. sympy runs only in a grading process."""

    reads_quickly = True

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
    _SymbolicGrader("math-verify", "math.stock"),
    PythonGrader("python", "code.judging", limits=Limits(60, stall_seconds=3600)),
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
