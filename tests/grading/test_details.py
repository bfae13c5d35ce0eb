"""Tolerances, units and lists that a benchmark states, and what is assumed without them."""

import pytest

from passk_eval.grading.final_part import was_cut_off
from passk_eval.grading.grade import Outcome
from tests.grading.judging import accepts, grade

ONE_PERCENT = {"relative_tolerance": 0.01}


@pytest.mark.parametrize(
    ("gold", "answer", "details", "expected"),
    [
        ("4.5e33", r"4.52\times10^{33}", ONE_PERCENT, True),
        ("4.5e33", r"4.52\times10^{33}", {}, False),
        ("1e-9", "1.02e-9", ONE_PERCENT, False),
        ("100", "101", ONE_PERCENT, True),
        ("0", "0.001", ONE_PERCENT, False),
        ("np.arcsin(10/13)", "0.878", ONE_PERCENT, True),
        ("x+1000", "y+1000", ONE_PERCENT, False),
        ("2.2x", "2.21x", ONE_PERCENT, False),
        ("4.2", r"4.25\%", {"absolute_tolerance": "1e-1", "unit": "%"}, True),
        ("4.2", r"4.4\%", {"absolute_tolerance": 0.1, "unit": "%"}, False),
        ("45", r"45\text{ min}", {"unit": "minute"}, True),
        ("45", r"45\text{ hours}", {"unit": "minute"}, False),
        ("166", r"166\text{ cm}^2", {"unit": "$cm^2$"}, True),
        ("90", r"90^\circ", {"unit": r"^{\circ}"}, True),
        ("100,200", "200, 100", {"multiple_answers": True}, True),
        ("100,200", "100200", {"multiple_answers": True}, False),
        ("100,200", "100200", {}, True),
        ("$69$,$84$", "84, 69", {}, True),
        ("He has 3 * 6 = 18.\n#### 18", "18", {}, True),
        (r"So the sum is $\boxed{\frac12}$.", "0.5", {}, True),
    ],
)
def test_details(gold, answer, details, expected):
    assert accepts(gold, answer, **details) == expected


@pytest.mark.parametrize(
    ("response", "finish_reason", "cut_off"),
    [
        ("So it is 5.", "length", True),
        ("So it is 5.", "MAX_TOKENS", True),
        ("and then we", "stop", False),
        ("and then we", None, True),
        ("We add them.\n\nStep 3", None, True),
        ("We add them.\n3.", None, True),
        ("Then x + 2 = 1", None, True),
        ("She has 2+3=<<2+3=5>>5 pens.", None, True),
        ("She has 2+3=<<2+3=5>>5 pens.\n#### 5", None, False),
        (r"$\binom{31}{28}", None, True),
        ("She has 5 pens. (2 + 3 = 5)", None, False),
        ("So it is 5.", None, False),
        (" 56", None, False),
        ("We add them.\nA: 18", None, False),
        ("We get\n\\[\n\\boxed{5}\n\\]", None, False),
        ("In total she pays 3 + 4 = $7", None, False),
    ],
)
def test_the_ending_stands_in_for_a_missing_finish_reason(response, finish_reason, cut_off):
    assert was_cut_off(response, finish_reason) == cut_off


@pytest.mark.parametrize(
    ("problem", "answer", "expected"),
    [
        ("If $a+b=3$ and $ab=1$, find $a^2 + b^2$.", "a^{2}+b^{2}=7", True),
        (r"What is the least possible value of \(x+y\)?", "x + y = 7", True),
        ("Given that $x+y=7$, find $xy$.", "x+y=7", False),
        ("Solve $x^2-2=7$.", "x^2-2=7", False),
        ("", "x+y=7", False),
    ],
)
def test_an_equation_answers_only_for_the_quantity_that_was_asked(problem, answer, expected):
    result = grade(rf"\boxed{{{answer}}}", "7", problem=problem)
    assert (result.outcome is Outcome.CORRECT) == expected
