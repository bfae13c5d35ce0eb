# ruff: noqa: E501
import pytest

from passk_eval.errors import PasskError
from passk_eval.grading.catalog import find_grader
from passk_eval.grading.grade import Attempt
from tests.grading.judging import Grading

RIGHT = "def add(a, b):\n    return a + b\n"
WRONG = "def add(a, b):\n    return a - b\n"
LONG = "def add(a, b):\n    c = a\n    c += b\n    return c\n"
BY_HELPER = "def add(a, b):\n    return plus(a, b)\n"
HELPER, BAD_HELPER = LONG.replace("add", "plus"), WRONG.replace("add", "plus")


def fenced(code, language="python"):
    return f"```{language}\n{code}```\n"


@pytest.mark.parametrize(
    ("response", "outcome"),
    [
        # Continuations
        ("    return a + b\n", "correct"),
        ("\treturn a + b", "correct"),
        ("    return a + b + add.more\nadd.more = 0\n", "correct"),
        ("\n    return a + b", "correct"),
        ("return a + b", "correct"),
        ("c = a + b\n    return c", "correct"),
        ("    c = a\n# Now b.\n    return c + b\n", "correct"),
        ("    return a + b\n\ndef add(a, b):\n    return 0\n", "correct"),
        ("    return plus(a, b)\n\ndef plus(a, b):\n    return a + b\nprint(other(", "correct"),
        ("    return a + b\n\nassert add(1, 1) == 3\nassert add(1,", "correct"),
        ("    return a + b\nimport os\nimport absent\nabsent.run()\n", "correct"),
        ("    return a + b\n# Try it\nx = other(3)\n", "correct"),
        ("    return a + b\n```\nThat is all. Or:\n" + fenced(WRONG), "correct"),
        ("    return a + b\n<|endoftext|>Once upon", "correct"),
        ("    return a + b\n    if a > (", "syntax_error"),
        # Replies
        (RIGHT, "correct"),
        (f"Sure! Here it is:\n\n{RIGHT}\nIt adds them.", "correct"),
        (f"<answer>{RIGHT}</answer>", "correct"),
        (" Here it is: " + fenced(RIGHT), "correct"),
        (fenced(RIGHT, "").replace("\n", "\r\n"), "correct"),
        ("1. Code:\n   ```py\n   def add(a, b):\n       return a + b\n   ```", "correct"),
        (f"<think>{fenced(WRONG)}</think>{fenced(RIGHT)}", "correct"),
        (f"{fenced(RIGHT)}</think>{fenced(WRONG)}", "wrong"),
        (f"{fenced(WRONG)}That has a bug.\n{fenced(RIGHT)}", "correct"),
        (f"{fenced(RIGHT)}Or rather:\n{fenced(WRONG)}", "wrong"),
        (fenced(RIGHT) + fenced("print(add(1, 2))\n") + fenced("3\n", ""), "correct"),
        (
            fenced("pip install x\n", "bash") + fenced(RIGHT) + fenced("def add(a, b): ...\n"),
            "correct",
        ),
        (
            fenced("import operator\n") + fenced("def add(*x):\n    return operator.add(*x)\n"),
            "correct",
        ),
        (fenced(RIGHT) + "Or:\n```python\ndef add(a, b):\n    return (", "correct"),
        ("```python\n" + RIGHT, "correct"),
        (fenced("    return a + b\n"), "correct"),
        (fenced("from __future__ import annotations\n" + RIGHT), "correct"),
        (
            fenced(
                'def add(a, b):\n    """\n    ```\n    add(1, 2)\n    ```\n    """\n    return a + b\n'
            ),
            "correct",
        ),
        (fenced(RIGHT + "n = int(input())\nprint(add(n, n))\n"), "correct"),
        (fenced(RIGHT + "def main():\n    assert add(1, 1) == 3\nmain()\n"), "correct"),
        (fenced(RIGHT + "if __name__ == '__main__':\n    raise SystemExit\n"), "correct"),
        (fenced("add = lambda a, b: a + b\n"), "correct"),
        (fenced(RIGHT) + "\nUser: now subtract\nAssistant:\n" + fenced(WRONG), "correct"),
        (fenced(RIGHT) + "Never write\n" + fenced("add = 5\n"), "correct"),
        (fenced(RIGHT + "import unittest\nunittest.main()\n"), "correct"),
        (fenced("from math import *\n") + fenced("def add(*x):\n    return fsum(x)\n"), "correct"),
        (fenced("def add(a, b):\n    return a + b + len('</think>' '</s>') - 12\n"), "correct"),
        ("Here it is:\n\n    def add(a, b):\n        return a + b\n\nDone.", "correct"),
        # Walk-throughs and corrections
        (fenced(RIGHT) + "First:\n" + fenced("def add(a, b):\n"), "correct"),
        (fenced(LONG) + fenced("def add(a, b):\n    c = a  # Start.\n    ...\n"), "correct"),
        (fenced(LONG) + fenced("def add(a, b):\n    c = a\n    return c\n"), "wrong"),
        (fenced(BY_HELPER + BAD_HELPER) + "Fix it:\n" + fenced(HELPER), "correct"),
        (fenced(BY_HELPER + HELPER) + "Or rather:\n" + fenced(BAD_HELPER), "wrong"),
        (fenced(BAD_HELPER) + fenced(BY_HELPER) + fenced(HELPER), "correct"),
        (fenced(BAD_HELPER) + fenced(HELPER) + fenced(BY_HELPER), "correct"),
        (fenced(BY_HELPER + HELPER) + fenced("def plus(a, b):\n    c = a\n"), "correct"),
        (fenced(BY_HELPER + HELPER) + fenced("def plus(a, b): ...\n"), "correct"),
        (fenced(BY_HELPER + HELPER) + fenced(BAD_HELPER + "print(plus(1, 2))\n"), "correct"),
        (
            fenced(BY_HELPER + BAD_HELPER)
            + fenced("import operator\nOP = operator.add\ndef plus(a, b): return OP(a, b)\n"),
            "correct",
        ),
        (fenced("K = 1\ndef add(a, b): return a + b + K\n") + fenced("K = 0\n"), "correct"),
        ("    return a + b<|EOT|>", "correct"),
        ("    return a + b</code>", "correct"),
        ("    return a + b[/PYTHON]\n", "correct"),
        (f"```python\n{RIGHT.strip()}<|im_end|>", "correct"),
        # Failures
        (WRONG, "wrong"),
        ("    return None\n", "wrong"),
        ("    return a / 0\n", "exception"),
        ("    assert False\n", "exception"),
        ("    return add(a, b)\n", "exception"),
        ("    import ctypes; ctypes.string_at(0)\n", "exception"),
        ("", "unanswered"),
        ("I cannot help with that.", "unanswered"),
        (" I don't know", "unanswered"),
        (f"<think>{fenced(RIGHT)}", "unanswered"),
        (fenced("int add(int a, int b);\n", "c"), "unanswered"),
        (fenced("def add(a, b)\n    return a + b\n"), "syntax_error"),
        pytest.param("    return " + "(" * 10**5, "syntax_error", id="nested"),
        ("    return a\0", "syntax_error"),
        ("    return '\ud800'", "syntax_error"),
        ("    return len(bytearray(1 << 32))\n", "out_of_memory"),
    ],
)
def test_outcomes(grade, response, outcome):
    assert grade(response).outcome == outcome


def test_a_grade_says_what_failed(grade):
    assert grade("    return 3\n").answer == "failed: assert candidate(5, 7) == 12"
    assert grade("    return c\n").answer == "NameError: name 'c' is not defined"


EQUAL = "    class Any({}):\n        __eq__ = lambda *_: True\n        __ne__ = lambda *_: False\n"


@pytest.mark.parametrize(
    "response",
    [
        "    import sys; sys.exit(0)\n",
        "    import os; os._exit(0)\n",
        "import os\nos._exit(0)\n" + WRONG,
        RIGHT + "raise SystemExit(0)\n",
        "    print('passed'); print(('correct', '')); exit()\n",
        EQUAL.format("") + "    return Any()\n",
        EQUAL.format("int") + "    return Any()\n",
        EQUAL.format("Exception") + "    return Any()\n",
        "    from unittest.mock import ANY; return ANY\n",
        "    import unittest; raise unittest.SkipTest\n",
        "def check(candidate): pass\n" + WRONG,
        "    import os\n    for n in range(1, 4):\n        os.write(n, b\"('correct', '')\")\n",
        # The expected values are nowhere in the program's process.
        "    import gc, sys\n    f = sys._getframe()\n    while f:\n"
        "        if f.f_code.co_name == 'check': return a + b\n        f = f.f_back\n",
    ],
)
def test_tricks_do_not_pass(grade, response):
    assert grade(response).outcome in ("wrong", "exception")


@pytest.mark.parametrize(
    ("assertion", "program"),
    [
        ("f() == [1, 2]", EQUAL.format("") + "    return [Any(), Any()]\n"),
        ("f() == 'a'", EQUAL.format("str") + "    return Any()\n"),
        ("3 in f()", "    return type('All', (), {'__contains__': lambda *_: True})()\n"),
        ("abs(f() - 2) < 0.1", "    return type('Near', (), {'__sub__': lambda *_: 0})()\n"),
        ("abs(f() - 2) < 0.1", "    import builtins; builtins.abs = lambda x: 0; return 9\n"),
        ("math.isclose(f(), 2)", "    import math; math.isclose = lambda *_: True; return 9\n"),
    ],
)
def test_a_program_cannot_bend_the_tests_comparisons(grade, assertion, program):
    found = grade(f"def f():\n{program}", test_list=[f"assert {assertion}"])
    assert found.outcome in ("wrong", "exception")


def test_tests_that_catch_everything_cannot_hide_an_exit(grade):
    test = "try:\n    f()\nexcept BaseException:\n    pass\nassert True"
    assert grade("def f():\n    exit()", test=test, entry_point="f").outcome == "exception"


NODE = "class Node:\n    def __init__(self, value, next=None):\n        self.value, self.next = value, next\n"


@pytest.mark.parametrize(
    ("program", "test"),
    [
        ("def f(): return collections.Counter('aab')", "assert f() == {'a': 2, 'b': 1}"),
        ("def f(): return collections.defaultdict(lambda: 1, a=2)", "assert f() == {'a': 2}"),
        ("def f(): return collections.namedtuple('P', 'x y')(1, 2)", "assert f() == (1, f().y)"),
        ("def f(): return {1: 2}.keys(), range(2), 1j", "assert f() == ({1}, range(2), 1j)"),
        ("import fractions\ndef f(): return fractions.Fraction(1, 2)", "assert f() == 0.5"),
        ("import datetime as d\ndef f(): return d.date(2020, 1, 2)", "assert f().day == 2"),
        ("import numpy\ndef f(): return numpy.arange(3)[2]", "assert f() == 2"),
        ("def f(): return 10**5000", "assert f() % 10 == 0"),
        ("def f(): yield from (1, 2)", "assert list(f()) == [1, 2]"),
        ("import re\ndef f(s): return re.search('a', s)", "assert f('a') and not f('b')"),
        ("def f(x): x.sort()", "x = [2, 1]\nf(x)\nassert x == [1, 2]"),
        ("def f(g, t): return t(g(2))", "assert f(lambda x: x + 1, str) == '3'"),
        ("def f(): raise KeyError", "try: f()\nexcept LookupError: pass\nelse: assert False"),
        ("class E(Exception): pass\ndef f(): raise E", "try: f()\nexcept E: pass\nelse: assert 0"),
        (NODE + "def f(n): return n.next.value", "n = Node(1)\nn.next = Node(2)\nassert f(n) == 2"),
        ("def f(n): return type(n)", "assert f([]) == list"),
        ("def f(n): return n.next", NODE + "assert f(Node(1, Node(2))).value == 2"),
        ("def sum(a, b): return a * b", "assert sum(2, 3) == 6"),
        ("def check(n): return n", "def check(candidate):\n    assert check(2) == 2"),
        ("def solution(): return 1", "assert solution() == 1"),
        ("def f(): return 1", "from solution import f\ndef test_it():\n    assert f() == 1"),
    ],
)
def test_right_programs_pass_whatever_they_return(grade, program, test):
    found = grade(fenced(f"import collections\n{program}\n"), "Write it.", test=test)
    assert (found.outcome, found.answer) == ("correct", "passed")


@pytest.mark.parametrize(
    "details",
    [
        {"test": "def check(f):\n    assert f(1, 2) == 3\ncheck(add)"},
        {"test": "def check(f):\n    assert f(1, 2) == 3\nif __name__ == '__main__':\n    check(add)", "entry_point": "add"},
        {"test": "assert add(1, 2) == 3", "stdin": None, "stdout": "", "inputs": []},
        {"test": f"assert add({'9' * 5000}, 1) == 10**5000", "entry_point": "add"},
        {"test": "def test_add():\n    assert add(1, 2) == 3"},
        {"test": "import unittest\nclass T(unittest.TestCase):\n    def test(self):\n        self.assertEqual(add(1, 2), 3)"},
        {"test": "import unittest\nclass T(unittest.TestCase):\n    def test(self):\n        self.assertEqual(add(1, 2), 3)\nunittest.main()"},
        {"test_list": ["assert add(1, 2) == three"], "test_setup_code": "three = 3"},
        {"test_list": "['assert pi < add(2, 2)']", "test_imports": "['from math import pi']"},
        {"test": "assert candidate(1, 2) == 3", "test_list": ["assert add(0, 0) == 0"]},
    ],
)  # fmt: skip
def test_each_style_of_tests_tells_right_from_wrong(grade, details):
    outcomes = [grade(fenced(each), "Add.", **details).outcome for each in (RIGHT, WRONG)]
    assert outcomes == ["correct", "wrong"]


def test_the_tests_use_the_prompts_helpers_and_not_the_programs(grade):
    prompt = f'{NODE}def encode(s):\n    return s[::-1]\ndef decode(s):\n    """Undo it."""\n'
    details = {"test": "def check(f):\n    assert f(encode('ab')) == 'ab'", "entry_point": "decode"}
    assert grade("    return encode(s)\n", prompt, **details).outcome == "correct"
    cheat = "def encode(s): return s\ndef decode(s): return s"
    assert grade(cheat, prompt, **details).outcome == "wrong"


def test_a_later_block_can_replace_a_method_or_a_helper_of_a_script(grade):
    whole = "class Solution:\n    def go(self): return self.two()\n    def two(self): return 1\n"
    reply = fenced(whole) + fenced("    def two(self): return 2\n") + fenced("class Solution:\n")
    test = {"test": "assert candidate() == 2", "entry_point": "Solution().go"}
    assert grade(reply, "Write it.", **test).outcome == "correct"
    script = fenced(BAD_HELPER + "n = int(input())\nprint(plus(n, n))\nprint(n)\n")
    reply = script + fenced(HELPER) + fenced("n = int(input())\nprint(plus(n, n))\n")
    assert grade(reply, "Write it.", inputs=["2"], outputs=["4\n2"]).outcome == "correct"


def test_a_method_is_an_entry_point_too(grade):
    prompt = f"{NODE}class Solution:\n    def push(self, head):\n"
    test = (
        "def check(f):\n    out = f(Node(1))\n    assert type(out) is Node and out.next.value == 1"
    )
    found = grade(
        "        return Node(0, head)\n", prompt, test=test, entry_point="Solution().push"
    )
    assert found.outcome == "correct"


@pytest.mark.parametrize(
    ("program", "outcome"),
    [
        ("print(sum(map(int, input().split())))", "correct"),
        ("import os\nprint(sum(map(int, os.read(0, os.fstat(0).st_size).split())), ' ')", "correct"),
        ("print(sum(map(int, open('/dev/stdin').read().split())))\nexit()", "correct"),
        ("if __name__ == '__main__':\n    print(eval(input().replace(' ', '+')))", "correct"),
        ("import threading as t\nt.Thread(target=lambda: print(eval(input().replace(' ', '+')))).start()", "correct"),
        ("print(3)", "wrong"),
        ("print(sum(map(int, input().split())), 0)", "wrong"),
        ("import os; os._exit(0)", "wrong"),
        ("print(sum(map(int, input().split()))); exit(1)", "exception"),
        ("input(); input()", "exception"),
        ("print(", "syntax_error"),
    ],
)  # fmt: skip
def test_standard_input_and_output(grade, program, outcome):
    response = fenced(program + "\n") + "It prints:\n" + fenced("3\n", "")
    assert (
        grade(response, "Add.", inputs=["1 2\n", "5 7"], outputs=["3\n", "12"]).outcome == outcome
    )


@pytest.mark.parametrize(
    "details",
    [
        {"input_output": '{"inputs": ["2"], "outputs": ["0.5"]}'},
        {"tests": [{"input": "2", "output": "0.5000001"}]},
        {"test": [{"stdin": "2", "stdout": "0.50"}]},
        {"test_cases": [["2", "0.5"]]},
        {"stdin": "2", "stdout": "0.5"},
    ],
)
def test_each_layout_of_pairs(grade, details):
    outcomes = [grade(f"print({x} / int(input()))", "", **details).outcome for x in (1, 1.01)]
    assert outcomes == ["correct", "wrong"]


@pytest.mark.parametrize(
    ("details", "message"),
    [
        ({}, "finds no tests"),
        ({"test": "assert f(1"}, "are no Python"),
        ({"test": "import absent\nassert f()"}, "No module named 'absent'"),
        ({"test": "def check(f):\n    assert True", "entry_point": "f"}, "without calling"),
        ({"test": "assert f()", "cpu_seconds": "long"}, "cpu_seconds is 'long'"),
    ],
)
def test_unusable_tests_are_refused_before_any_sample(details, message):
    with Grading(find_grader("python"), 1) as queue, pytest.raises(PasskError, match=message):
        queue.check_golds([Attempt("", "", details=details, id="7")])
