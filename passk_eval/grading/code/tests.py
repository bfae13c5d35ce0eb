"""A problem's tests, from the columns in which data sets keep them."""

import base64
import hashlib
import json
import os
import pickletools
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from passk_eval.errors import PasskError
from passk_eval.grading.code.flow import tested_function
from passk_eval.tables.paths import structured
from passk_eval.writing import write_whole

_SETUP = ("test_imports", "test_setup_code")
_CODE = ("test", "test_list", "tests", "test_cases", "test_code", "assertions", "unit_tests")
_PAIRS = ("input_output", "public_tests", "private_tests", "generated_tests", "public_test_cases")
PACKED = "private_test_cases"
_SIDES = (
    ("inputs", "outputs"), ("input", "output"), ("stdin", "stdout"), ("input", "expected_output"),
    ("stdin", "expected_output"), ("stdin", "expected_stdout"), ("test_inputs", "test_outputs"),
)  # fmt: skip
_SIDE_COLUMNS = dict.fromkeys(name for sides in _SIDES for name in sides)
COLUMNS = (
    *("entry_point", "fn_name", "starter_code", "cpu_seconds", "memory_mb", PACKED),
    *(*_SETUP, *_CODE, *_PAIRS, *_SIDE_COLUMNS),
)
"""All that a verdict depends on."""
SOLUTIONS = ("canonical_solution", "reference_solution")
"""A program that the tests must pass."""
_CHECKS = re.compile(r"\bassert|\bdef (?:check|test)|\braise |\braises\(")
_TEST_CODE = re.compile(r"^\s*(?:assert\b.*\(|(?:async )?def (?:check|test)\w*\()", re.MULTILINE)
_CODE_IN_A_GOLD = {"functional": "test", "pytest": "test", "assert_case": "test_list"}
_STORED = "sha256:"
_LONGEST_CELL = 20_000
_MOST_UNPACKED = 1 << 30
_AROUND_A_TEXT = ("PROTO", "FRAME", "MEMOIZE", "BINPUT", "PUT", "STOP")

_Case = tuple[str, str]

_parsed = lru_cache(maxsize=16)(structured)


class UnusableTests(Exception):
    """Says what is wrong with a problem's tests."""


class Tests(NamedTuple):
    """Either `source`, or pairs of an input and the output that is expected."""

    source: str = ""
    setup_lines: int = 0
    """So many lines at its start are set-up code, which the program may use too."""
    entry_point: str = ""
    pairs: tuple[_Case, ...] = ()
    function: str = ""
    """It is called with each input, one JSON value a line; without it, that is standard input."""
    is_livecodebench: bool = False
    packed: str = ""
    """More pairs, which only a program that has passed the others needs."""

    def all_pairs(self) -> Iterator[_Case]:
        yield from self.pairs
        if self.packed:
            yield from _unpacked(self.packed, bool(self.function))


def find_tests(row: Mapping[str, Any]) -> Tests | None:
    cells = {name.casefold(): value for name, value in row.items() if name.casefold() in COLUMNS}
    if not cells:
        return None
    packed = cells.pop(PACKED, None) or ""
    cells = {k: v if "std" in k else _unflattened(v) for k, v in cells.items()}
    # A lone `input` is a question, as a rule.
    sides = {k: v for k, v in cells.items() if k.startswith(("std", "expected")) or _are_texts(v)}
    if cells.get("fn_name"):
        sides = cells
    holders = [sides, *map(cells.get, _CODE + _PAIRS)]
    function = _called_function(holders, cells, row.get("metadata"))
    pairs = tuple(pair for holder in holders for pair in _pairs(holder, bool(function)))
    sources = [text for text in map(_joined, map(cells.get, _CODE)) if _CHECKS.search(text)]
    if packed or (pairs and "public_test_cases" in cells):
        packed = packed if isinstance(packed, str) else json.dumps(packed)
        return Tests(pairs=pairs, function=function, is_livecodebench=True, packed=packed)
    if any(output.strip() or (given.strip() and not sources) for given, output in pairs):
        return Tests(pairs=pairs, function=function)
    if not sources:
        return None
    setup = "".join(f"{text}\n" for text in map(_joined, map(cells.get, _SETUP)) if text)
    # Beside its large `test`, MBPP+ has MBPP's short list, which names the function more plainly.
    entry_point = _joined(cells.get("entry_point")).strip() or tested_function(setup, sources[-1])
    return Tests(setup + sources[0], setup.count("\n"), entry_point)


def is_program(cell: Any) -> bool:
    return isinstance(cell, str) and bool(re.search(r"\b(?:def|class|return|print|lambda)\b", cell))


def columns_in_gold(gold: Any) -> dict[str, Any]:
    """The tests that a gold holds, as verl's code rows keep them; else nothing."""
    if isinstance(gold, str) and re.match(r"eJ[\w+/]{40}", gold):
        with suppress(ValueError):
            gold = unpack(gold)
    gold = _unflattened(gold.lstrip() if isinstance(gold, str) else gold)
    columns: dict[str, Any] = {}
    if isinstance(gold, Mapping):
        columns = {_CODE_IN_A_GOLD.get(k, str(k)): v for k, v in gold.items() if v is not None}
        columns = {k: v for k, v in columns.items() if k in COLUMNS and k not in _SIDE_COLUMNS}
        if isinstance(gold.get("inputs"), list):
            columns["input_output"] = gold
    elif _TEST_CODE.search(_joined(gold)):
        columns = {"test": _joined(gold)}
    elif isinstance(gold, list) and all(map(_is_case, gold)):
        columns = {"tests": gold}
    return columns if find_tests(columns) else {}


def _is_case(value: Any) -> bool:
    """A puzzle's grids stand under `input` and `output` too."""
    if not isinstance(value, Mapping):
        return False
    return isinstance(value.get("input", ""), str) or bool(_function_in(value))


def _called_function(holders: list[Any], cells: Mapping[str, Any], metadata: Any) -> str:
    firsts = [x[0] if isinstance(x, list) and x else x for x in holders]
    cases = [each for each in firsts if isinstance(each, Mapping)]
    starter = re.search(r"^\s*def (\w+)\(self\b", _joined(cells.get("starter_code")), re.MULTILINE)
    for name in map(_function_in, cases):
        if name:
            return name
    is_functional = any(each.get("testtype") == "functional" for each in cases)
    if is_functional or not cells.get("public_test_cases", True):
        name = _function_in({"metadata": metadata}) or _joined(cells.get("entry_point"))
        return name or (starter[1] if starter else "")
    return ""


def _function_in(case: Mapping[str, Any]) -> str:
    metadata = _unflattened(case.get("metadata"))
    name = case.get("fn_name") or (isinstance(metadata, Mapping) and metadata.get("func_name"))
    return name if isinstance(name, str) else ""


@lru_cache(maxsize=1)
def _unpacked(packed: str, are_calls: bool) -> list[_Case]:
    return list(_pairs(unpack(packed), are_calls))


def _unflattened(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("[", "{")):
        return _parsed(value)
    return value


def _are_texts(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(each, str) for each in value)


def _joined(value: Any) -> str:
    if _are_texts(value):
        return "\n".join(value)
    return value if isinstance(value, str) else ""


def _pairs(value: Any, are_calls: bool) -> Iterator[_Case]:
    """From two parallel lists, or from a list of pairs."""
    if isinstance(value, list):
        for each in value:
            if isinstance(each, list | tuple) and len(each) == 2:
                yield _pair(each[0], each[1], are_calls)
            elif isinstance(each, Mapping) and are_calls and {"input", "output"} <= each.keys():
                yield _pair(each["input"], each["output"], are_calls)
            else:
                yield from _pairs(each, are_calls)
    if not isinstance(value, Mapping) or (value.get("testtype") == "functional" and not are_calls):
        return
    for first, second in _SIDES:
        if first in value and second in value:
            inputs, outputs = value[first], value[second]
            if not isinstance(inputs, list):
                inputs, outputs = [inputs], [outputs]
            if isinstance(outputs, list) and len(inputs) == len(outputs):
                for given, expected in zip(inputs, outputs, strict=True):
                    yield _pair(given, expected, are_calls)
            return


def _pair(given: Any, expected: Any, is_call: bool) -> _Case:
    if not is_call:
        return _text(given), _text(expected)
    if isinstance(given, list):  # The arguments themselves, and not their JSON.
        return "\n".join(map(json.dumps, given)), json.dumps(expected)
    return _text(given), expected if isinstance(expected, str) else json.dumps(expected)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(_text, value))
    return "" if value is None else str(value)


def unpack(cell: str) -> Any:
    """LiveCodeBench's tests: JSON, or base64 of zlib of a pickle of JSON. Else `ValueError`."""
    if cell.startswith(_STORED):
        check_present(cell)
        cell = _cache_path(cell).read_text()
    if cell.lstrip().startswith(("[", "{")):
        return json.loads(cell)
    try:
        stream = zlib.decompressobj()
        pickle = stream.decompress(base64.b64decode(cell), _MOST_UNPACKED)
    except zlib.error as error:
        raise ValueError(str(error)) from None
    if not stream.eof:
        raise ValueError("they are cut short, or take more than 1 GB")
    # The pickle is only read, step by step: loading it would run whatever it holds.
    steps = [(x.name, text) for x, text, _ in pickletools.genops(pickle)]
    steps = [step for step in steps if step[0] not in _AROUND_A_TEXT]
    if len(steps) != 1 or "UNICODE" not in steps[0][0]:
        raise ValueError("their pickle holds more than a text")
    return json.loads(str(steps[0][1]))


def set_aside(cell: str) -> str:
    """Checks packed tests. Long ones, of which there are gigabytes, become a name in the cache."""
    if len(cell) <= _LONGEST_CELL:
        check_present(cell)
        return cell
    content = cell.encode()
    name = _STORED + hashlib.sha256(content).hexdigest()
    path = _cache_path(name)
    if not path.exists():
        unpack(cell)
        try:
            write_whole(path, content)
        except OSError as error:
            raise PasskError(
                f"cannot keep large tests in {path.parent}: {error.strerror}. "
                "Free some space there, or set XDG_CACHE_HOME."
            ) from None
    return name


def check_present(cell: str) -> None:
    """Quickly, since stored tests were checked when they were set aside."""
    if not cell.startswith(_STORED):
        unpack(cell)
    elif not _cache_path(cell).is_file():
        folder = _cache_path(cell).parent
        raise ValueError(f"they are not in {folder}; sample with -b to put them there")


def _cache_path(name: str) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "passk-eval" / "tests" / Path(name.removeprefix(_STORED)).name
