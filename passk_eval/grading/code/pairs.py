"""Whether what a program printed or returned for an input is what its test expects."""

import json
import math
import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from passk_eval.grading.code import livecodebench
from passk_eval.grading.code.tests import Tests

_DECIMAL = re.compile(r"[-+]?\d*\.\d+(?:[eE][-+]?\d+)?")
_TOLERANCE = 1e-6


def cases(tests: Tests) -> Iterator[tuple[str, Any]]:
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


def is_expected(tests: Tests, output: str, expected: Any) -> bool:
    """`expected` comes from `cases`. For a call, `output` is the JSON of its result."""
    if not tests.function:
        if tests.is_livecodebench:
            return livecodebench.same_output(output, expected)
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
