"""The jobs of the python grader, as they start inside the sandbox.

For a test that is an input and an output, the output never enters the sandbox.
"""

import contextlib
import importlib
import io
import json
import marshal
import os
import random
import sys
from collections.abc import Callable
from typing import Any

from passk_eval.grading.code.judge import describe, new_module, prepare_tests
from passk_eval.grading.sandbox.warden import REPORT_FD, report

RESULT = b"="
"""Starts the report of a call, before the JSON of its result."""
_USUAL_IMPORTS = ("bisect", "copy", "functools", "heapq", "itertools", "math", "re", "string")
# The harnesses of contest problems import all names of these, in this order.
_CONTEST_MODULES = (
    *("string", "re", "datetime", "collections", "heapq", "bisect", "copy", "math", "random"),
    *("statistics", "itertools", "functools", "operator", "io", "sys", "json"),
    *("builtins", "typing"),
)
_CONTEST_DEPTH = 50_000


def prepare(job: str, imports: list[str]) -> Callable[[Callable[[], Any]], None]:
    """What is imported here, once, no job has to wait for."""
    for name in (*_USUAL_IMPORTS, *imports):
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    if job == "tests":
        return prepare_tests()
    given: dict[str, Any] = {}
    if job == "contest":
        for module in _CONTEST_MODULES:
            exec(f"from {module} import *", given)
        given |= {module: sys.modules[module] for module in _CONTEST_MODULES}
    return lambda take_argument: _run_pair(given, *take_argument())


def _run_pair(given: dict[str, Any], code: bytes, text: bytes, function: str, exact: bool) -> None:
    """`text` is standard input, or the JSON of the arguments for `function`."""
    _set_input(b"" if function else text)
    random.seed(0)
    names = new_module("solution" if function else "__main__")
    if given:
        names |= given | {"stdin": sys.stdin}
        sys.setrecursionlimit(_CONTEST_DEPTH)
        sys.set_int_max_str_digits(0)
    try:
        exec(marshal.loads(code), names)
        if function:
            _call(names, function, json.loads(text), exact)
    except SystemExit as exit:
        if function or (exit.code not in (None, 0) and not exact):
            report(("exception", f"exit status {exit.code}"[:200]))
    except BaseException as error:
        error.__traceback__ = None
        names.clear()
        report(describe(error))
    # What the interpreter would do on its way out.
    if "threading" in sys.modules:
        sys.modules["threading"]._shutdown()
    importlib.import_module("atexit")._run_exitfuncs()
    for stream in (sys.stdout, *names.values(), sys.__stdout__):
        with contextlib.suppress(Exception):
            if isinstance(stream, io.IOBase):
                stream.flush()


def _set_input(text: bytes) -> None:
    """As a file, since fast readers ask for its size."""
    descriptor = os.open(".", os.O_TMPFILE | os.O_RDWR, 0o600)
    with os.fdopen(descriptor, "w+b") as file:
        file.write(text)
        file.seek(0)
        os.dup2(descriptor, 0)
    sys.stdin = sys.__stdin__ = io.TextIOWrapper(io.BufferedReader(io.FileIO(0, closefd=False)))  # type: ignore[misc]


def _call(names: dict[str, Any], function: str, arguments: list[Any], exact: bool) -> None:
    if hasattr(names.get("Solution"), function):
        result = getattr(names["Solution"](), function)(*arguments)
    elif function in names:
        result = names[function](*arguments)
    else:
        raise NameError(f"the program does not define {function}")
    if isinstance(result, tuple):
        result = list(result)
    try:
        text = json.dumps(result, default=_plain)
    except (TypeError, ValueError):
        text = ""
    # JSON hides that an inner tuple is no list.
    if exact and text and json.loads(text) != result:
        text = ""
    with os.fdopen(REPORT_FD, "wb", closefd=False) as file:
        file.write(RESULT + text.encode())


def _plain(value: Any) -> Any:
    """NumPy's values, and the numbers of other libraries."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return int(value) if value == int(value) else float(value)
