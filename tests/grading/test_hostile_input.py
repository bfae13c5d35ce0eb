"""What runs outside the limits of a grading process must be safe on any text."""

import random
import subprocess
import sys

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from passk_eval.grading.grade import Attempt, Outcome
from passk_eval.grading.math import verdict as math_grader

_PIECES = r"""
    \boxed{ \fbox{ \text{ \frac \sqrt \left( \right) \begin{pmatrix} \end{pmatrix} \overline{3}
    \\ \{ \} \( \) \[ \] \pm \cup \infty \in \le \pi \cdot \mathbb{R} \setminus \circ \binom
    { } ( ) [ ] $ $$ ^ _ & ! % , ; : . = < > + - * ** / | ' 0 1 7 12 0.5 1e9 x e i A
    <think> </think> <answer> #### Question: or and not cm million √ ² ½ ° ⟦ ⟧ ٣
"""
PIECES = [*_PIECES.split(), " ", " ", "\n", "\n\n", "The answer is ", "So ", "\x00", "\ue000"]
GOLDS = ["7", "x+1", "(1,2)", "1,2", "[0,1)", "3:8", "4:30", r"\text{odd}", "y=2x", r"5\%", "52_8"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)


def grade_here(response, gold, finish_reason="stop"):
    grade, _, pair = math_grader.read_answer(Attempt(response, gold, finish_reason), False)
    return grade, pair and math_grader.judge_without_sympy(pair)


@settings(max_examples=600)
@given(TEXTS | st.text(), st.sampled_from(GOLDS) | TEXTS, st.sampled_from(["stop", "length", None]))
def test_no_text_raises(text, gold, finish_reason):
    for response in text, rf"\boxed{{{text}}}", f"The answer is {text}.":
        grade, _ = grade_here(response, gold, finish_reason)
        assert (grade.answer is None) == (grade.outcome is Outcome.UNANSWERED)
    math_grader.is_plain_gold(Attempt("", gold))


@given(TEXTS)
@example("<")
def test_nothing_in_the_reasoning_changes_the_answer(reasoning):
    reasoning = reasoning.replace("</think>", "")
    grade, _ = grade_here(rf"<think>{reasoning}</think>So it is $\boxed{{91}}$.", "91")
    assert grade.answer == "91"


def test_text_without_the_gold_is_not_accepted():
    rng = random.Random(0)
    for _ in range(2000):
        text = "".join(rng.choices(PIECES, k=rng.randint(1, 10)))
        assert grade_here(rf"\boxed{{{text}}}", "86423")[1] is not Outcome.CORRECT


@pytest.mark.parametrize("answer", ["1)", "(1", "A480", "456|", "a.b", "3+/4", "(2-)", "!5"])
def test_stray_characters_are_rejected_without_sympy(answer):
    assert grade_here(rf"\boxed{{{answer}}}", "96")[1] in (Outcome.WRONG, Outcome.UNREADABLE)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
def test_floods_of_10_mb_neither_hang_nor_exhaust_memory():
    floods = [r"\boxed{", "9", "boxed ", "$", "<think>.</think>", "answer is ", "(1,", "Word.\n"]
    code = f"""
import resource
from passk_eval.grading.grade import Attempt
from passk_eval.grading.pool import GradingPool
from passk_eval.grading.catalog import find_grader
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
with GradingPool() as pool:
    for flood in {floods!r}:
        text = flood * (10**7 // len(flood))
        attempts = [Attempt(text + "\\nSo \\\\boxed{{7}}", "7"), Attempt(text, "7")]
        grades = pool.submit(find_grader(), attempts)
        print(*[grade.outcome == "correct" for grade in grades.result()])
# Not ru_maxrss, which starts at the parent's size.
print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) < 1 << 20)
"""
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert printed.stdout == "True False\n" * len(floods) + "True\n", printed.stderr


@pytest.mark.parametrize("opening", ["(", "{", r"\sqrt{", r"\frac{1}{", "2^{", r"\text{", "-("])
@pytest.mark.parametrize("depth", [30, 95, 400, 100_000])
def test_deep_nesting_is_never_accepted_for_another_value(opening, depth):
    nested = opening * depth + "5" + (")" if "(" in opening else "}") * depth
    assert grade_here(rf"\boxed{{{nested}}}", "7")[1] is not Outcome.CORRECT


def test_many_commands_before_a_stray_character_do_not_hang():
    answer = r"\alpha\cdot\sqrt{2}+" * 40 + "1 @"
    assert grade_here(rf"\boxed{{{answer}}}", "7")[1] is not Outcome.CORRECT
