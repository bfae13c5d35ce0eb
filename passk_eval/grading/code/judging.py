"""From a response to a program, and from a program to its outcome. Runs in a grading process."""

import ast
import hashlib
import marshal
import re
import signal
import sys
import warnings
from functools import cache, lru_cache
from typing import Any, NamedTuple

from passk_eval.errors import PasskError
from passk_eval.grading.code import livecodebench, pairs
from passk_eval.grading.code.extraction import find_function, find_script, starter_code
from passk_eval.grading.code.harness import build_harness
from passk_eval.grading.code.inside import RESULT
from passk_eval.grading.code.judge import JUNK_WAS_USED, PROGRAM, Harness
from passk_eval.grading.code.tests import (
    SOLUTIONS,
    Tests,
    UnusableTests,
    columns_in_gold,
    find_tests,
    is_program,
)
from passk_eval.grading.grade import Attempt, Grade, Outcome, name_problems
from passk_eval.grading.sandbox.host import Ended, Sandbox

VERSION = 2
"""Raise it with every change that can alter a verdict: stored grades are keyed by it."""
DEFAULT_SECONDS, LIVECODEBENCH_SECONDS = 10, 6
FUNCTION_MEGABYTES, PAIR_MEGABYTES = 400, 1024

_LONGEST_DETAIL = 200
_MOST_CODE = 1_000_000


class Program(NamedTuple):
    digest: bytes
    """The same for programs that differ only in comments and layout, on the same tests."""
    code: bytes


class _Problem(NamedTuple):
    tests: Tests
    digest: bytes
    harness: Harness | None
    """Without it, the tests are pairs."""


def find_program(attempt: Attempt) -> Program | Grade:
    """A grade, where none of it can run."""
    problem = _prepared(attempt)
    response = attempt.response[-_MOST_CODE:].replace("\r\n", "\n")
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = _statements(response, problem, _starter(attempt))
            if not statements:
                return Grade(Outcome.UNANSWERED)
            tree = ast.Module(statements, [])
            code = compile(tree, PROGRAM, "exec", dont_inherit=True, optimize=0)
            shape = ast.dump(tree, annotate_fields=False).encode(errors="replace")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return Grade(Outcome.SYNTAX_ERROR, _brief(getattr(error, "msg", None) or repr(error)))
    limits = ascii([attempt.details.get(name) for name in ("cpu_seconds", "memory_mb")]).encode()
    return Program(hashlib.sha256(problem.digest + limits + shape).digest(), marshal.dumps(code))


def _statements(response: str, problem: _Problem, starter: str) -> list[ast.stmt] | None:
    if problem.harness:
        return find_function(response, problem.harness.prompt, problem.harness.names)
    if not problem.tests.function:
        return find_script(response)
    name = problem.tests.function
    is_plain_function = re.search(rf"^def {re.escape(name)}\((?!self)", response, re.MULTILINE)
    if "class Solution" in response or ("class Solution" in starter and not is_plain_function):
        name = "Solution"
    return find_function(response, starter_code(starter, name)[0], [name])


def run_program(attempt: Attempt, code: bytes, seconds: float | None, enclosed: bool) -> Grade:
    problem = _prepared(attempt)
    seconds = seconds or _seconds(attempt, problem.tests)
    if problem.harness:
        ended = _judge(attempt, problem, code, seconds, enclosed)
        grade = _failure(ended) or _verdict(problem.tests, ended)
        if grade.outcome is not Outcome.UNREADABLE:
            return grade
        # What fails in one process too is simply wrong.
        together = code, tuple(problem.harness), False
        ended = _sandbox(attempt, problem, enclosed).run(together, seconds)
        plain = _failure(ended) or _verdict(problem.tests, ended)
        return grade if plain.outcome is Outcome.CORRECT else plain
    tests, sandbox = problem.tests, _sandbox(attempt, problem, enclosed)
    try:
        for number, (given, expected) in enumerate(pairs.cases(tests), 1):
            job = code, given.encode(errors="replace"), tests.function, tests.is_livecodebench
            ended = sandbox.run(job, seconds)
            failure = _failure(ended)
            if failure:
                return failure
            output = ended.report.removeprefix(RESULT) if tests.function else ended.output
            if not pairs.is_expected(tests, output.decode(errors="replace"), expected):
                return Grade(Outcome.WRONG, f"wrong output in test {number}")
    except ValueError as error:
        raise UnusableTests(f"they cannot be read ({error})") from None
    return Grade(Outcome.CORRECT, "passed")


def rehearse(attempt: Attempt, seconds: float | None, enclosed: bool) -> None:
    """Refuses tests that could fail a right program or pass junk, and a broken sandbox."""
    problem = _prepared(attempt)
    tests, usual_seconds = problem.tests, _seconds(attempt, problem.tests)
    if problem.harness:
        ended = _judge(attempt, problem, None, usual_seconds, enclosed)
        outcome, detail = ended.excess or ended.reported() or ("", "they crash")
        if outcome == "unusable":
            raise UnusableTests(detail)
        if outcome == "failed alone" or JUNK_WAS_USED not in ended.output:
            raise UnusableTests(f"they fail before they call the program ({_line(tests, detail)})")
    else:
        _sandbox(attempt, problem, enclosed).start()
        try:
            if tests.packed:
                livecodebench.check_present(tests.packed)
            count = len(list(pairs.cases(tests._replace(packed=""))))
            if not count and not any(pairs.cases(tests)):
                raise UnusableTests("there are none")
        except ValueError as error:
            raise UnusableTests(f"they cannot be read ({error})") from None
    solutions = list(map(attempt.details.get, SOLUTIONS))
    if "test_list" in attempt.details:
        solutions.append(attempt.details.get("code"))  # As in MBPP.
    if not columns_in_gold(attempt.gold):
        solutions.append(attempt.gold)
    for solution in filter(is_program, solutions):
        _try_solution(attempt, problem, solution, seconds, enclosed)


def _try_solution(
    attempt: Attempt, problem: _Problem, solution: Any, seconds: float | None, enclosed: bool
) -> None:
    """What is no Python, or not the program that the tests want, says nothing about them."""
    program = find_program(attempt._replace(response=solution))
    if isinstance(program, Grade):
        return
    target = problem.harness.names[0] if problem.harness else ""
    if target and target not in marshal.loads(program.code).co_names:
        return
    grade = run_program(attempt, program.code, seconds, enclosed)
    if grade.outcome is not Outcome.CORRECT:
        raise UnusableTests(f"the problem's own solution fails them here ({grade.answer})")


def _starter(attempt: Attempt) -> str:
    return str(attempt.details.get("starter_code") or attempt.problem).replace("\r\n", "\n")


def _prepared(attempt: Attempt) -> _Problem:
    sys.set_int_max_str_digits(0)  # Tests spell out enormous numbers.
    with warnings.catch_warnings(action="ignore"):
        tests = find_tests(attempt.details) or find_tests(columns_in_gold(attempt.gold))
        if tests is None:
            raise UnusableTests(
                "the grader finds no tests. Give each row `test` and `entry_point`, a `test_list` "
                "of assertions, or `inputs` and `outputs`"
            )
        return _prepare(tests, _starter(attempt), attempt.problem)


@lru_cache(maxsize=1024)
def _prepare(tests: Tests, starter: str, problem: str) -> _Problem:
    digest = hashlib.sha256(ascii((tests, starter, problem)).encode()).digest()
    if not tests.source:
        return _Problem(tests, digest, None)
    try:
        harness = build_harness(
            tests.source, tests.setup_lines, tests.entry_point, starter, problem
        )
    except (SyntaxError, ValueError) as error:
        raise UnusableTests(f"they, or the entry point, are no Python ({error})") from None
    return _Problem(tests, digest, harness)


def _seconds(attempt: Attempt, tests: Tests) -> float:
    usual = LIVECODEBENCH_SECONDS if tests.is_livecodebench else DEFAULT_SECONDS
    return _limit(attempt, "cpu_seconds", usual, most=1000)


def _limit(attempt: Attempt, name: str, default: int, most: int = 100_000) -> float:
    given = attempt.details.get(name, default)
    if not re.fullmatch(r"\d+(?:\.\d*)?", str(given)) or not 0 < float(given) <= most:
        raise UnusableTests(f"{name} is {given!r}, and no number between 0 and {most:,}")
    return float(given)


def _sandbox(attempt: Attempt, problem: _Problem, enclosed: bool) -> Sandbox:
    if problem.harness:
        job, imports, usual = "tests", problem.harness.preloaded, FUNCTION_MEGABYTES
    else:
        is_contest = problem.tests.function or problem.tests.is_livecodebench
        job, imports, usual = "contest" if is_contest else "script", (), PAIR_MEGABYTES
    return _kept_sandbox(job, imports, int(_limit(attempt, "memory_mb", usual)) << 20, enclosed)


@cache
def _kept_sandbox(job: str, imports: tuple[str, ...], memory: int, enclosed: bool) -> Sandbox:
    """Lasts as long as this process."""
    maker = "passk_eval.grading.code.inside:prepare"
    return Sandbox(maker, [job, imports], memory_bytes=memory, enclosed=enclosed)


def _judge(
    attempt: Attempt, problem: _Problem, code: bytes | None, seconds: float, enclosed: bool
) -> Ended:
    job = code, tuple(problem.harness or ()), True
    ended = _sandbox(attempt, problem, enclosed).run(job, seconds)
    if ended.status == 1 and not ended.excess:  # Our own code has raised.
        raise PasskError(
            f"The sandbox failed on {name_problems([attempt])}, so the sample has no verdict: "
            f"{_brief(ended.report.decode(errors='replace'))}. If memory or processes are short, "
            "lower --workers."
        )
    return ended


def _failure(ended: Ended) -> Grade | None:
    if ended.excess:
        return Grade(*ended.excess)
    match ended.reported():
        case (Outcome.EXCEPTION | Outcome.OUT_OF_MEMORY as outcome, str(detail)):
            return Grade(Outcome(outcome), _brief(detail))
    if ended.status < 0:
        return Grade(Outcome.EXCEPTION, signal.strsignal(-ended.status))
    return Grade(Outcome.EXCEPTION, f"exit status {ended.status}") if ended.status else None


def _verdict(tests: Tests, ended: Ended) -> Grade:
    match ended.reported():
        case (Outcome.CORRECT, _):
            return Grade(Outcome.CORRECT, "passed")
        case (Outcome.WRONG, detail):
            return Grade(Outcome.WRONG, _line(tests, detail))
        case (Outcome.UNREADABLE, str(cause)):
            return Grade(Outcome.UNREADABLE, _brief(cause))
    return Grade(Outcome.EXCEPTION, "left before the tests had ended")


def _line(tests: Tests, detail: Any) -> str:
    """A number is that of the line that failed."""
    if isinstance(detail, int):
        detail = "failed: " + "".join(tests.source.split("\n", detail)[detail - 1 : detail]).strip()
    return _brief(detail)


def _brief(text: str) -> str:
    # Addresses differ from run to run.
    text = re.sub(r"0x[0-9a-f]{6,}", "0x...", text[:_LONGEST_DETAIL])
    return text.encode(errors="replace").decode()
