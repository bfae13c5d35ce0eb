"""Calls a user's grader, and reads what it returns."""

import asyncio
import importlib.util
import inspect
import json
import os
import random
import re
import reprlib
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from importlib.machinery import SourceFileLoader
from numbers import Real
from pathlib import Path
from types import ModuleType
from typing import Any

from passk_eval.errors import PasskError, name_some
from passk_eval.grading.final_part import (
    split_final_part,
    tagged_answer,
    was_cut_off,
    without_reasoning,
)
from passk_eval.grading.grade import Attempt, Grade, Outcome
from passk_eval.grading.grader import Reading, with_opener
from passk_eval.grading.json_answer import json_answer
from passk_eval.grading.sandbox.warden import report

_ARGUMENTS: dict[str, Callable[[Attempt], Any]] = {
    "response": lambda attempt: attempt.response,
    "final_part": lambda attempt: without_reasoning(with_opener(attempt).response) or "",
    "gold": lambda attempt: attempt.gold,
    "problem": lambda attempt: attempt.problem,
    "finish_reason": lambda attempt: attempt.finish_reason,
    "benchmark": lambda attempt: attempt.benchmark,
    "id": lambda attempt: attempt.id,
    "details": lambda attempt: dict(attempt.details),
    "data_source": lambda attempt: attempt.details.get("data_source", attempt.benchmark),
    "extra_info": lambda attempt: attempt.details.get("extra_info", dict(attempt.details)),
}
SYNONYMS = {
    **dict.fromkeys(
        ("solution_str", "model_output", "predict_str", "completion", "prediction"), "response"
    ),
    **dict.fromkeys(("ground_truth", "reference", "target", "expected"), "gold"),
}
_VERL_ARGUMENTS = {"data_source", "solution_str", "ground_truth", "extra_info"}
# In order of preference: a score may hold a length penalty or a format reward.
_VERDICT_KEYS = ("correct", "is_correct", "acc", "accuracy", "score")

_PAUSES = (0.25, 1, 4, 15)
"""Seconds before each new try of a call that has failed."""
_LONGEST_CALL = 600
# No second try mends these.
_BUGS = (
    NameError,
    TypeError,
    AttributeError,
    ImportError,
    ArithmeticError,
    MemoryError,
    SystemExit,
)

_STATED = re.compile(r"(?i)(?:\banswer(?: is\b:?|\**:)|####)[\s*]*([^\n]+)(\n|\Z)")
_LONGEST_ANSWER = 1000
_LONGEST_REPORT = 5000


class Plugin:
    def __init__(self, name: str, path: Path, function: str) -> None:
        self._name, self._path, self._function_name = name, path, function
        self.module, self._function = load_function(path, function, "grader")
        self._positional, self._keywords = self._match_parameters()
        self._roles = sorted({*self._positional, *self._keywords.values()})
        self.takes_answer = "answer" in self._roles
        self.is_async = any(
            map(inspect.iscoroutinefunction, (self._function, inspect.unwrap(self._function)))
        )

    def grade(self, attempt: Attempt, boxed_only: bool) -> Grade:
        grade, _, arguments = self.read(attempt, boxed_only)
        return grade if arguments is None else grade.with_verdict(self.verdict(attempt, arguments))

    def verdict(self, attempt: Attempt, arguments: Mapping[str, Any]) -> Grade:
        pauses = list(_PAUSES)
        while True:
            try:
                result = self._call(arguments)
                if inspect.iscoroutine(result):
                    result = asyncio.run(result)
            except BaseException as error:
                time.sleep(self._pause_after(error, pauses, _place(attempt, arguments)))
            else:
                return self._as_grade(result, attempt, arguments)

    async def await_verdict(self, attempt: Attempt, arguments: Mapping[str, Any]) -> Grade:
        pauses = list(_PAUSES)
        while True:
            try:
                async with asyncio.timeout(_LONGEST_CALL):
                    result = self._call(arguments)
                    if inspect.isawaitable(result):
                        result = await result
            except BaseException as error:
                await asyncio.sleep(self._pause_after(error, pauses, _place(attempt, arguments)))
            else:
                return self._as_grade(result, attempt, arguments)

    def read(self, attempt: Attempt, boxed_only: bool) -> Reading:
        """A plug-in that takes only the answer is not asked about a response without one."""
        truncated = was_cut_off(attempt.response, attempt.finish_reason)
        arguments = {role: _ARGUMENTS[role](attempt) for role in self._roles if role != "answer"}
        answer = None
        if self.takes_answer:
            answer = arguments["answer"] = _final_answer(
                with_opener(attempt), truncated, boxed_only
            )
            if answer is None and not arguments.keys() & {"response", "final_part"}:
                return Reading(Grade(Outcome.UNANSWERED, truncated=truncated))
        return Reading(Grade(Outcome.WRONG, answer, truncated=truncated), work=arguments)

    def _call(self, arguments: Mapping[str, Any]) -> Any:
        return self._function(
            *(arguments[role] for role in self._positional),
            **{name: arguments[role] for name, role in self._keywords.items()},
        )

    def _pause_after(self, error: BaseException, pauses: list[float], place: str) -> float:
        """Takes the next of the pauses, or ends the grading."""
        if pauses and not isinstance(error, _BUGS):
            # Calls that a rate limit failed together must not come back together.
            return pauses.pop(0) * random.SystemRandom().uniform(0.75, 1.25)
        tries = len(_PAUSES) - len(pauses) + 1
        times = f" {tries} times" if tries > 1 else ""
        raise PasskError(
            f"The grader {self._name} failed{times} on {place}: "
            f"{describe_error(error, self._path)}. An error never counts as a wrong answer; fix "
            "the grader and run again."
        ) from None

    def _as_grade(self, result: Any, attempt: Attempt, arguments: Mapping[str, Any]) -> Grade:
        verdict, answer, unanswered = result, None, False
        if isinstance(result, Mapping):
            verdict = next((result[key] for key in _VERDICT_KEYS if key in result), None)
            answer = result.get("answer", result.get("pred"))
            unanswered = answer is None and ("answer" in result or "pred" in result)
        correct = as_verdict(verdict)
        if correct is None:
            raise PasskError(
                f"The grader {self._name} returned {reprlib.repr(result)} for "
                f"{_place(attempt, arguments)}, which says neither right nor wrong. Return True or "
                'False, 1 or 0, or a dict with one of them under "correct" or "acc".'
            )
        outcome = Outcome.UNANSWERED if unanswered else Outcome.WRONG
        if correct:
            outcome = Outcome.CORRECT
        judged = isinstance(result, Mapping) and bool(result.get("judged"))
        return Grade(outcome, None if answer is None else str(answer), judged=judged)

    def _match_parameters(self) -> tuple[list[str], dict[str, str]]:
        """What to pass by position and by keyword, going by the parameters' names."""
        everything = inspect.signature(self._function).parameters.values()
        parameters = [p for p in everything if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        names = [p.name for p in parameters]
        if any(p.kind is p.VAR_KEYWORD for p in everything) and set(names) <= _VERL_ARGUMENTS:
            names = sorted(_VERL_ARGUMENTS)
        roles = {name: SYNONYMS.get(name, name) for name in names}
        roles = {name: role for name, role in roles.items() if role in _ARGUMENTS}
        if "answer" in names and not _is_answer_the_gold(names, roles):
            roles["answer"] = "answer"
        unknown = [p.name for p in parameters if p.name not in roles and p.default is p.empty]
        taken = {
            "response" if role in ("final_part", "answer") else role for role in roles.values()
        }
        missing = [role for role in ("response", "gold") if role not in taken]
        if len(unknown) == len(missing) and set(unknown) <= set(names[:2]):
            roles |= dict(zip(unknown, missing, strict=True))
        elif unknown or "response" in missing:
            raise PasskError(
                f"The grader {self._name} takes ({', '.join(names)}), which cannot be filled in. "
                f"Write it as {self._function_name}(response, gold), or in verl's way, as "
                "(data_source, solution_str, ground_truth, extra_info). It may also take "
                "answer, final_part, problem, details, finish_reason, benchmark and id."
            )
        by_position = [p.name for p in parameters if p.kind is p.POSITIONAL_ONLY]
        return [roles.pop(name) for name in by_position if name in roles], roles


def load_in_sandbox(name: str, path: str, function: str) -> Callable[[Callable[[], Any]], None]:
    """For a plug-in that runs a model's text as code: loaded once, and forked for each call."""
    plugin: Plugin | PasskError
    try:
        plugin = Plugin(name, Path(path), function)
    except PasskError as error:
        plugin = error

    def grade(take_argument: Callable[[], Any]) -> None:
        fields, boxed_only = json.loads(take_argument())
        os.dup2(2, 1)  # What a plug-in prints goes nowhere.
        random.seed(0)
        try:
            if isinstance(plugin, PasskError):
                raise plugin
            if fields:
                grade = plugin.grade(Attempt(*fields), boxed_only)
                report((grade.outcome.value, grade.answer and grade.answer[:_LONGEST_REPORT]))
        except PasskError as error:
            report(("error", str(error)))

    return grade


def load_function(
    file: Path, function_name: str, role: str
) -> tuple[ModuleType, Callable[..., Any]]:
    path = file.resolve()
    sys.path.insert(0, str(path.parent))
    # Under its own name where that is free, so that the modules beside it can import it.
    name = "passk_eval_plugin" if path.stem in sys.modules else path.stem
    loader = SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_loader(name, loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        # Not through the bytecode cache, which misses an edit made within the same second.
        exec(loader.source_to_code(path.read_bytes(), str(path)), vars(module))
    except BaseException as error:
        raise PasskError(
            f"The {role}'s file {file} failed to load: {describe_error(error, file)}."
        ) from None
    function = getattr(module, function_name, None)
    if not callable(function):
        functions = [name for name, _ in inspect.getmembers(module, inspect.isfunction)]
        raise PasskError(
            f"{file} has no function named {function_name}. "
            f"It has: {name_some(functions) or 'none'}."
        )
    return module, function


def describe_error(error: BaseException, file: Path) -> str:
    path = str(file.resolve())
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == path]
    where = f" ({file.name}, line {lines[-1]})" if lines else ""
    return f"{type(error).__name__}: {str(error)[:300]}{where}"


def _is_answer_the_gold(names: list[str], roles: Mapping[str, str]) -> bool:
    """As in (completion, answer) and (output, answer)."""
    has_response = names[0] not in roles or {"response", "final_part"} & {*roles.values()}
    return "gold" not in roles.values() and names[0] != "answer" and bool(has_response)


def _final_answer(attempt: Attempt, cut_off: bool, boxed_only: bool) -> str | None:
    """What the math grader finds; but where the gold is words, a stated answer is kept whole."""
    from passk_eval.grading.math.verdict import read_answer

    found = read_answer(attempt, boxed_only).grade
    is_sure = found.answer and not (
        found.unboxed and re.search(r"(?<![\\\w])[^\W\d]{3}", attempt.gold)
    )
    answer = found.answer
    if not (is_sure or boxed_only):
        answer = _stated_answer(attempt.response, cut_off) or answer
    # A judge model is fooled by a lone brace or colon.
    if answer is None or len(answer) > _LONGEST_ANSWER or not re.search(r"\w", answer):
        return None
    return answer


def _stated_answer(response: str, cut_off: bool) -> str | None:
    """What tags, a JSON field or a statement give as the answer, or a reply of one line."""
    text, ran_on = split_final_part(response, cut_off)
    text, is_whole = (text or "").strip(" "), ran_on or not cut_off
    tagged, field = tagged_answer(text), json_answer(text)
    statements = _STATED.findall(text[-4 * _LONGEST_ANSWER :])
    if tagged:
        return tagged.text if tagged.closed or is_whole else None
    if field:
        return field.text
    if statements:
        line, line_break = statements[-1]
        return line.strip(" *").removesuffix(".").rstrip("*") if line_break or is_whole else None
    return text.strip().removesuffix(".") if is_whole and "\n" not in text.strip() else None


def as_verdict(value: Any) -> bool | None:
    """1 is right; 0, and the -1 of rewards such as DAPO's, are wrong; the rest is ambiguous."""
    if getattr(value, "shape", None) == ():  # A NumPy or torch scalar.
        value = value.item()
    return value == 1 if isinstance(value, Real) and value in (1, 0, -1) else None


def _place(attempt: Attempt, arguments: Mapping[str, Any]) -> str:
    benchmark = f"benchmark {attempt.benchmark}, " if attempt.benchmark else ""
    role = next(role for role in ("response", "final_part", "answer") if role in arguments)
    return f"problem {attempt.id} ({benchmark}{role} {reprlib.repr(arguments[role])})"
