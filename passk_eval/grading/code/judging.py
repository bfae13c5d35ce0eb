"""From a response to a program, and from a program to its outcome. Runs in a grading process."""

import ast
import hashlib
import json
import marshal
import math
import re
import signal
import sys
import warnings
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from functools import cache, lru_cache
from itertools import zip_longest
from typing import Any

from passk_eval.errors import PasskError
from passk_eval.grading.code.extraction import find_function, find_script, starter_code
from passk_eval.grading.code.harness import build_harness
from passk_eval.grading.code.inside import RESULT
from passk_eval.grading.code.judge import JUNK_WAS_USED, PROGRAM, Harness
from passk_eval.grading.code.tests import (
    SOLUTIONS,
    Tests,
    UnusableTests,
    check_present,
    columns_in_gold,
    find_tests,
    is_program,
)
from passk_eval.grading.grade import Attempt, Grade, Outcome, name_problems
from passk_eval.grading.grader import Reading
from passk_eval.grading.sandbox.host import Ended, Sandbox

VERSION = 2
"""Raise it with every change that can alter a verdict: stored grades are keyed by it."""
DEFAULT_SECONDS, LIVECODEBENCH_SECONDS = 10, 6
FUNCTION_MEGABYTES, PAIR_MEGABYTES = 400, 1024

_LONGEST_DETAIL = 200
_MOST_CODE = 1_000_000
_DECIMAL = re.compile(r"[-+]?\d*\.\d+(?:[eE][-+]?\d+)?")
_TOLERANCE = 1e-6


class Trial:
    """One problem's tests, with their limits. Any method may raise `UnusableTests`."""

    def __init__(self, attempt: Attempt, seconds: float | None, enclosed: bool) -> None:
        self._attempt, self._seconds, self._enclosed = attempt, seconds, enclosed
        starter = attempt.details.get("starter_code") or attempt.problem
        self._starter = str(starter).replace("\r\n", "\n")
        sys.set_int_max_str_digits(0)  # Tests spell out enormous numbers.
        with warnings.catch_warnings(action="ignore"):
            tests = find_tests(attempt.details)
            tests = tests or find_tests({**attempt.details, **columns_in_gold(attempt.gold)})
            if tests is None:
                raise UnusableTests(
                    "the grader finds no tests. Give each row `test` and `entry_point`, a "
                    "`test_list` of assertions, or `inputs` and `outputs`"
                )
            self._tests = tests
            self._digest, self._harness = _prepare(tests, self._starter, attempt.problem)

    def find_program(self, response: str) -> Reading:
        """Its work is the code. Programs that differ only in comments and layout share a key."""
        try:
            with warnings.catch_warnings(action="ignore"):
                statements = self._statements(response[-_MOST_CODE:].replace("\r\n", "\n"))
                if not statements:
                    return Reading(Grade(Outcome.UNANSWERED))
                tree = ast.Module(statements, [])
                code = compile(tree, PROGRAM, "exec", dont_inherit=True, optimize=0)
                shape = ast.dump(tree, annotate_fields=False)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            cause = getattr(error, "msg", None) or repr(error)
            return Reading(Grade(Outcome.SYNTAX_ERROR, _brief(cause)))
        limits = ascii([self._attempt.details.get(name) for name in ("cpu_seconds", "memory_mb")])
        key = hashlib.sha256(self._digest + (limits + shape).encode(errors="replace")).digest()
        return Reading(Grade(Outcome.WRONG), key, marshal.dumps(code))

    def _statements(self, response: str) -> list[ast.stmt] | None:
        if self._harness:
            return find_function(response, self._harness.prompt, self._harness.names)
        name, starter = self._tests.function, self._starter
        if not name:
            return find_script(response)
        is_plain_function = re.search(rf"^def {re.escape(name)}\((?!self)", response, re.MULTILINE)
        if "class Solution" in response or ("class Solution" in starter and not is_plain_function):
            name = "Solution"
        return find_function(response, starter_code(starter, name)[0], [name])

    def run(self, code: bytes) -> Grade:
        seconds = self._seconds or self._usual_seconds()
        if not self._harness:
            return self._run_pairs(code, seconds)
        grade = self._verdict(self._run_harness(code, seconds, is_apart=True))
        if grade.outcome is not Outcome.UNREADABLE:
            return grade
        # What fails in one process too is simply wrong.
        plain = self._verdict(self._run_harness(code, seconds, is_apart=False))
        return grade if plain.outcome is Outcome.CORRECT else plain

    def _run_pairs(self, code: bytes, seconds: float) -> Grade:
        tests, sandbox = self._tests, self._sandbox()
        try:
            for number, (given, expected) in enumerate(_cases(tests), 1):
                job = code, given.encode(errors="replace"), tests.function, tests.is_livecodebench
                ended = sandbox.run(job, seconds)
                failure = _failure(ended)
                if failure:
                    return failure
                output = ended.report.removeprefix(RESULT) if tests.function else ended.output
                if not _is_expected(tests, output.decode(errors="replace"), expected):
                    return Grade(Outcome.WRONG, f"wrong output in test {number}")
        except ValueError as error:
            raise UnusableTests(f"they cannot be read ({error})") from None
        return Grade(Outcome.CORRECT, "passed")

    def _run_harness(self, code: bytes | None, seconds: float, *, is_apart: bool) -> Ended:
        ended = self._sandbox().run((code, tuple(self._harness or ()), is_apart), seconds)
        if is_apart and ended.status == 1 and not ended.excess:  # Our own code has raised.
            raise PasskError(
                f"The sandbox failed on {name_problems([self._attempt])}, so the sample has no "
                f"verdict: {_brief(ended.report.decode(errors='replace'))}. If memory or processes "
                "are short, lower --workers."
            )
        return ended

    def _verdict(self, ended: Ended) -> Grade:
        failure = _failure(ended)
        if failure:
            return failure
        match ended.reported():
            case (Outcome.CORRECT, _):
                return Grade(Outcome.CORRECT, "passed")
            case (Outcome.WRONG, detail):
                return Grade(Outcome.WRONG, _line(self._tests, detail))
            case (Outcome.UNREADABLE, str(cause)):
                return Grade(Outcome.UNREADABLE, _brief(cause))
        return Grade(Outcome.EXCEPTION, "left before the tests had ended")

    def rehearse(self) -> None:
        """Refuses tests that could fail a right program or pass junk, and a broken sandbox."""
        tests, seconds, details = self._tests, self._usual_seconds(), self._attempt.details
        if self._harness:
            ended = self._run_harness(None, seconds, is_apart=True)
            outcome, detail = ended.excess or ended.reported() or ("", "they crash")
            if outcome == "unusable":
                raise UnusableTests(detail)
            if outcome == "failed alone" or JUNK_WAS_USED not in ended.output:
                raise UnusableTests(
                    f"they fail before they call the program ({_line(tests, detail)})"
                )
        else:
            self._sandbox().start()
            try:
                if tests.packed:
                    check_present(tests.packed)
                if not list(_cases(tests._replace(packed=""))) and not any(_cases(tests)):
                    raise UnusableTests("there are none")
            except ValueError as error:
                raise UnusableTests(f"they cannot be read ({error})") from None
        solutions: list[Any] = list(map(details.get, SOLUTIONS))
        if "test_list" in details:
            solutions.append(details.get("code"))  # As in MBPP.
        if not columns_in_gold(self._attempt.gold):
            solutions.append(self._attempt.gold)
        for solution in filter(is_program, solutions):
            self._try_solution(solution)

    def _try_solution(self, solution: str) -> None:
        """What is no Python, or not the program that the tests want, says nothing about them."""
        code = self.find_program(solution).work
        target = self._harness.names[0] if self._harness else ""
        if code is None or (target and target not in marshal.loads(code).co_names):
            return
        grade = self.run(code)
        if grade.outcome is not Outcome.CORRECT:
            raise UnusableTests(f"the problem's own solution fails them here ({grade.answer})")

    def _usual_seconds(self) -> float:
        usual = LIVECODEBENCH_SECONDS if self._tests.is_livecodebench else DEFAULT_SECONDS
        return self._limit("cpu_seconds", usual, most=1000)

    def _limit(self, name: str, default: int, most: int = 100_000) -> float:
        given = self._attempt.details.get(name, default)
        if not re.fullmatch(r"\d+(?:\.\d*)?", str(given)) or not 0 < float(given) <= most:
            raise UnusableTests(f"{name} is {given!r}, and no number between 0 and {most:,}")
        return float(given)

    def _sandbox(self) -> Sandbox:
        if self._harness:
            job, imports, usual = "tests", self._harness.preloaded, FUNCTION_MEGABYTES
        else:
            is_contest = self._tests.function or self._tests.is_livecodebench
            job, imports, usual = "contest" if is_contest else "script", (), PAIR_MEGABYTES
        memory = int(self._limit("memory_mb", usual)) << 20
        return _kept_sandbox(job, imports, memory, self._enclosed)


@lru_cache(maxsize=1024)
def _prepare(tests: Tests, starter: str, problem: str) -> tuple[bytes, Harness | None]:
    """The problem's digest, and its harness unless the tests are pairs."""
    digest = hashlib.sha256(ascii((tests, starter, problem)).encode()).digest()
    if not tests.source:
        return digest, None
    try:
        return digest, build_harness(tests, starter, problem)
    except (SyntaxError, ValueError) as error:
        raise UnusableTests(f"they, or the entry point, are no Python ({error})") from None


@cache
def _kept_sandbox(job: str, imports: tuple[str, ...], memory: int, enclosed: bool) -> Sandbox:
    """Lasts as long as this process."""
    maker = "passk_eval.grading.code.inside:prepare"
    return Sandbox(maker, [job, imports], memory_bytes=memory, enclosed=enclosed)


def _failure(ended: Ended) -> Grade | None:
    if ended.excess:
        return Grade(*ended.excess)
    match ended.reported():
        case (Outcome.EXCEPTION | Outcome.OUT_OF_MEMORY as outcome, str(detail)):
            return Grade(Outcome(outcome), _brief(detail))
    if ended.status < 0:
        return Grade(Outcome.EXCEPTION, signal.strsignal(-ended.status))
    return Grade(Outcome.EXCEPTION, f"exit status {ended.status}") if ended.status else None


def _line(tests: Tests, detail: Any) -> str:
    """A number is that of the line that failed."""
    if isinstance(detail, int):
        detail = "failed: " + "".join(tests.source.split("\n", detail)[detail - 1 : detail]).strip()
    return _brief(detail)


def _brief(text: str) -> str:
    # Addresses differ from run to run.
    text = re.sub(r"0x[0-9a-f]{6,}", "0x...", text[:_LONGEST_DETAIL])
    return text.encode(errors="replace").decode()


def _cases(tests: Tests) -> Iterator[tuple[str, Any]]:
    """Each input as the sandbox takes it, with its output. Raises `ValueError` for bad JSON."""
    if not tests.function:
        yield from tests.all_pairs()
        return
    # APPS and TACO put each result of a problem into a list of one, or none.
    are_wrapped = not tests.is_livecodebench and all(
        isinstance(each, list) and len(each) == 1
        for each in (json.loads(x) for _, x in tests.pairs)
    )
    for given, output in tests.all_pairs():
        arguments = "[" + ",".join(filter(str.strip, given.split("\n"))) + "]"
        json.loads(arguments)
        expected = json.loads(output)
        yield arguments, [expected, *expected] if are_wrapped else [expected]


def _is_expected(tests: Tests, output: str, expected: Any) -> bool:
    """`expected` comes from `_cases`. For a call, `output` is the JSON of its result."""
    if not tests.function:
        if tests.is_livecodebench:
            return _same_exactly(output, expected)
        return _same_output(output, expected)
    try:
        result = json.loads(output)
        if tests.is_livecodebench:
            return result in expected
        return any(_same_value(result, each) for each in expected)
    except (ValueError, RecursionError, OverflowError):
        return False


def _same_value(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, list) and isinstance(theirs, list) and ours != theirs:
        return len(ours) == len(theirs) and all(map(_same_value, ours, theirs))
    if isinstance(ours, int | float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)
    return bool(ours == theirs)


def _same_output(output: str, expected: str) -> bool:
    """Line by line and word by word. Where a decimal is expected, it may be off by a millionth."""
    for ours, theirs in zip_longest(output.strip().splitlines(), expected.strip().splitlines()):
        if ours is None or theirs is None:
            return False
        if ours != theirs and not all(
            _same_word(*x) for x in zip_longest(ours.split(), theirs.split(), fillvalue="")
        ):
            return False
    return True


def _same_word(ours: str, theirs: str) -> bool:
    if ours == theirs or not _DECIMAL.fullmatch(theirs):
        return ours == theirs
    try:
        return math.isclose(float(ours), float(theirs), rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)
    except ValueError:
        return False


def _same_exactly(output: str, expected: str) -> bool:
    """LiveCodeBench's rule: stripped lines must be the same text, or exactly the same decimals."""
    ours, theirs = output.strip().split("\n"), expected.strip().split("\n")
    return len(ours) == len(theirs) and all(map(_same_line, ours, theirs))


def _same_line(ours: str, theirs: str) -> bool:
    if ours.strip() == theirs.strip():
        return True
    try:
        return list(map(Decimal, ours.split())) == list(map(Decimal, theirs.split()))
    except InvalidOperation:
        return False
