"""The kinds of problem that a row can hold: plain, multiple choice, instructions and code."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from string import ascii_uppercase
from typing import Any

from passk_eval.errors import name_some
from passk_eval.grading.code.tests import (
    COLUMNS,
    PACKED,
    SOLUTIONS,
    Tests,
    columns_in_gold,
    find_tests,
    is_program,
    set_aside,
)
from passk_eval.problems.benchmark import (
    CONTEST,
    FUNCTION,
    INSTRUCTIONS,
    MULTIPLE_CHOICE,
    SCRIPT,
    Problem,
    Protocol,
)
from passk_eval.problems.record import Record, content_id, is_blank, read_gold, read_problem
from passk_eval.tables.cells import as_text
from passk_eval.tables.paths import structured


def read_custom(
    record: Record, *, needs_gold: bool, already_asked: bool = False
) -> tuple[Problem, Protocol]:
    """The prompt follows from the row alone, so that another grader reuses the same samples.

    Whoever has `already_asked` it has put GPQA's options in an order of their own.
    """
    if record.has("instruction_id_list") and record.has("kwargs"):
        return read_ifeval(record), INSTRUCTIONS
    if not already_asked and record.has("Correct Answer") and record.has("Incorrect Answer 1"):
        return read_gpqa(record), MULTIPLE_CHOICE
    tests = own_tests(record)
    if tests and tests.is_livecodebench:
        problem, protocol = read_livecodebench(record), CONTEST
    elif tests:
        problem = read_code(record, id=record.id())
        # A plug-in may want the other columns, and a gold.
        problem = replace(problem, gold=_gold_text(record), details=_details(record))
        protocol = FUNCTION if tests.source else SCRIPT
    else:
        problem, protocol = _read_question(record, needs_gold)
    if problem.messages:
        protocol = replace(protocol, system_prompt="")
    return problem, protocol


def _read_question(record: Record, needs_gold: bool) -> tuple[Problem, Protocol]:
    column = record.column("gold", required=needs_gold)
    cell = record.get(column or "")
    tests = find_tests(columns_in_gold(cell))
    if tests or instructions_in(cell):
        problem = read_problem(record, id=record.id(), gold=_gold_text(record))
        problem = replace(problem, details=_details(record))
        if not tests:
            return problem, INSTRUCTIONS
        problem = replace(problem, text=_asking(problem, tests, record))
        return problem, FUNCTION if tests.source else SCRIPT
    if needs_gold and isinstance(cell, Mapping):
        raise record.error(
            f"{column!r} holds several fields ({name_some(cell)}). "
            f"Name the gold's with --gold-column {column}.FIELD."
        )
    id, gold = record.id(), ""
    if needs_gold or not is_blank(cell):
        gold = read_gold(record)
    problem = replace(read_problem(record, id=id, gold=gold), details=_details(record))
    options = _read_choices(record)
    if not options:
        return problem, Protocol()
    if gold:
        problem = replace(problem, gold=_gold_letter(record, gold, options))
    return _with_choices(problem, list(options.values())), MULTIPLE_CHOICE


def instructions_in(gold: Any) -> dict[str, Any] | None:
    """An IFEval gold may be an object with its instructions, or that object's text."""
    value = structured(gold)
    return value if isinstance(value, dict) and "instruction_id_list" in value else None


def _gold_text(record: Record) -> str:
    cell = record.get(record.column("gold", required=False) or "")
    return json.dumps(cell) if isinstance(cell, Mapping) else as_text(cell).strip()


def own_tests(record: Record) -> Tests | None:
    """Lists of inputs and outputs beside a gold are a question's data, and no tests."""
    tests = find_tests(record.row.values)
    if tests and tests.pairs and not tests.is_livecodebench:
        column = record.column("gold", required=False)
        if column and column.casefold() != "solution" and not is_blank(record.get(column)):
            return None
    return tests


def _details(record: Record) -> dict[str, Any]:
    """The other columns, for a plug-in grader; those that the math grader reads get their types."""
    details = record.others()
    if not is_blank(record.get("data_source")):
        details["data_source"] = as_text(record.get("data_source"))
    if "extra_info" in details:
        details["extra_info"] = structured(details["extra_info"])
    for name in ("relative_tolerance", "absolute_tolerance"):
        tolerance = record.tolerance(name)
        if tolerance is not None:
            details[name] = tolerance
    if record.has("multiple_answers"):
        details["multiple_answers"] = record.is_true("multiple_answers")
    if "unit" in details:
        details["unit"] = as_text(record.get("unit"))
    return details


def read_code(record: Record, *, id: str | None, trusted: bool = False, **details: Any) -> Problem:
    """A row with tests. Unless they are `trusted`, its own solution comes along to try them."""
    _set_aside_packed_tests(record)
    problem = read_problem(record, id=id, gold="")
    details = {k: v for k, v in record.others().items() if k.casefold() in COLUMNS} | details
    tests = find_tests({"metadata": record.get("metadata"), **details})
    if tests is None:
        raise record.error(
            "there are no tests. Give `test` and `entry_point`, a `test_list` of assertions, or "
            "`inputs` and `outputs`."
        )
    if tests.is_livecodebench and tests.function:
        details["fn_name"] = tests.function
    if not trusted:
        solutions = [*map(record.get, SOLUTIONS), record.get("gold"), record.get("solution")]
        solution = next(filter(is_program, solutions), None)
        if solution:
            details[SOLUTIONS[0]] = solution
    return replace(problem, text=_asking(problem, tests, record), details=details)


def _asking(problem: Problem, tests: Tests, record: Record) -> str:
    """The problem's text, with what only its tests say: the name of the function."""
    text, starter = problem.text, as_text(record.get("starter_code")).rstrip()
    if problem.messages:
        return text
    if tests.function:
        if starter:
            return f"{text.rstrip()}\n\nDo not read input. Complete:\n```python\n{starter}\n```"
        return f"{text.rstrip()}\n\nDo not read input. Write the function {tests.function}."
    if tests.is_livecodebench:
        return f"{text.rstrip()}\n\nRead standard input, and print the answer."
    if not tests.source:
        return text
    assertions = structured(record.get("test_list") or record.get("tests"))
    if isinstance(assertions, list) and not re.search(
        rf"\b{re.escape(tests.entry_point)} ?\(", text
    ):
        text = f'"""\n{text.strip()}\n{as_text(assertions[0])}\n"""\n'
    # Many tokenizers join a line break to the indentation after it. Given the break alone, a base
    # model takes the function to be over.
    if text.rstrip().endswith(('"""', "'''", ":")):
        return text.rstrip()
    return text


def _set_aside_packed_tests(record: Record) -> None:
    cell = record.get(PACKED)
    if not is_blank(cell):
        try:
            record.put(PACKED, set_aside(cell if isinstance(cell, str) else json.dumps(cell)))
        except ValueError as error:
            raise record.error(
                f"{PACKED} cannot be read ({error}). Give the cell as LiveCodeBench has it."
            ) from None


def read_livecodebench(record: Record) -> Problem:
    problem = read_code(record, id=record.id())
    others = {k: v for k, v in record.others().items() if k != "metadata"}
    return replace(problem, details=others | dict(problem.details))


def read_ifeval(record: Record) -> Problem:
    kinds = structured(record.need("instruction_id_list"))
    arguments = structured(record.need("kwargs"))
    if not (
        isinstance(kinds, list)
        and isinstance(arguments, list)
        and all(isinstance(each, Mapping) for each in arguments)
    ):
        raise record.error("instruction_id_list must be a list, and kwargs a list of mappings.")
    # On the hub, each instruction has every argument that there is, most of them null.
    given = [{key: value for key, value in each.items() if value is not None} for each in arguments]
    return read_problem(
        record,
        id=record.id("key"),
        gold=", ".join(map(as_text, kinds)),
        instruction_id_list=kinds,
        kwargs=given,
    )


def read_gpqa(record: Record) -> Problem:
    problem = read_problem(record, id=record.id("Record ID"), gold="")
    columns = ["Correct Answer", *(f"Incorrect Answer {number}" for number in (1, 2, 3))]
    # The order depends on the question alone: the same for every checkpoint, copy and --limit.
    order = sorted(columns, key=lambda column: content_id(f"{column} {problem.text}"))
    options = [as_text(record.need(column)).strip() for column in order]
    return _with_choices(replace(problem, gold="ABCD"[order.index(columns[0])]), options)


def _with_choices(problem: Problem, choices: Sequence[str]) -> Problem:
    """List the options under the question, and tell the grader about them."""
    details = {**problem.details, "choices": list(choices)}
    if problem.messages:
        return replace(problem, details=details)
    lines = [
        f"{letter}) {choice}" for letter, choice in zip(ascii_uppercase, choices, strict=False)
    ]
    return replace(problem, text="\n".join([problem.text.strip(), "", *lines]), details=details)


def _read_choices(record: Record) -> dict[str, str]:
    """The row's options by the labels that its gold may use; empty if it has none."""
    value = structured(record.get("choices") or record.get("options"))
    if isinstance(value, Mapping) and isinstance(value.get("text"), list):  # ARC's layout.
        value = dict(zip(value.get("label") or ascii_uppercase, value["text"], strict=False))
    elif isinstance(value, list):
        value = dict(zip(ascii_uppercase, value, strict=False))
    elif value is None:  # A spreadsheet's: one column for each option.
        letters = takewhile(lambda letter: letter in record.row.values, ascii_uppercase)
        value = {letter: record.get(letter) for letter in letters}
    if not isinstance(value, Mapping):
        return {}
    options = {as_text(k): as_text(text).strip() for k, text in value.items() if not is_blank(text)}
    # Labels that the options carry themselves would be shown twice.
    bare = {k: re.sub(rf"^\(?{re.escape(k)}[).:] *", "", text) for k, text in options.items()}
    if all(bare[label] != text for label, text in options.items()):
        options = bare
    return options if len(options) > 1 else {}


def _gold_letter(record: Record, gold: str, options: Mapping[str, str]) -> str:
    """A gold is an option's label or its text. A bare index could count from 0 or from 1."""
    labels, texts = [label.upper() for label in options], list(options.values())
    if gold.strip("()").upper() in labels:
        return ascii_uppercase[labels.index(gold.strip("()").upper())]
    could_be_index = gold.isdecimal() and len(gold) < 3 and int(gold) <= len(texts)
    if texts.count(gold) == 1 and not could_be_index:
        return ascii_uppercase[texts.index(gold)]
    raise record.error(
        f"the gold {gold!r} does not name one option for certain. Write its letter "
        f"({', '.join(options)}); a number could be an index from 0 or from 1."
    )
