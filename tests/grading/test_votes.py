import random
import subprocess
import sys
from collections import Counter
from fractions import Fraction

import pytest

from passk_eval.grading.math.votes import merge_equal_answers

SAME = [
    [r"\frac{1}{2}", "0.5", "1/2", r"\dfrac24", ".50", r"50\%", "2^{-1}", "x = 0.5"],
    ["1,200", "1200", "1200.00", r"\$1200", r"1200\text{ apples}", r"1.2\times10^3"],
    [r"2\sqrt{2}", r"\sqrt{8}", r"\frac{4}{\sqrt2}"],
    [r"\frac13", "0.333333", r"0.\overline{3}"],
    ["x+2y", "2y + x"],
    ["(x+1)^2", "x^2+2x+1"],
    ["(1, 2)", r"\left(1,\frac42\right)"],
    ["3, -7", "-7, 3"],
    [r"[3,\infty)", r"x \ge 3"],
    [r"\text{Leon}", "leon"],
    [r"\sin(1)+2", r"2+\sin(1)"],
]


def test_equal_answers_vote_together_and_no_others():
    apart = ["5", "-5", "12", "(2, 1)", "2x+y", "0.333", r"\frac{1}{", r"9^{9^{9^9}}", "Noel", ""]
    votes = Counter([*apart, *(answer for group in SAME for answer in group)])
    votes.update(group[0] for group in SAME)
    expected = Counter({**dict.fromkeys(apart, 1), **{group[0]: len(group) + 1 for group in SAME}})
    assert merge_equal_answers([votes, Counter()], workers=1) == [expected, Counter()]


@pytest.mark.parametrize("seed", range(3))
def test_fractions_are_grouped_as_exact_arithmetic_groups_them(seed):
    rng = random.Random(seed)
    pairs = [(rng.randint(-30, 30), rng.randint(1, 12)) for _ in range(500)]
    spellings = ["{}/{}", r"\frac{{{}}}{{{}}}"]
    [merged] = merge_equal_answers([Counter(rng.choice(spellings).format(*p) for p in pairs)])
    assert sorted(merged.values()) == sorted(Counter(Fraction(*p) for p in pairs).values())


def test_sympy_stays_out_of_the_callers_process():
    script = (
        "import sys, collections\n"
        "from passk_eval.grading.math.votes import merge_equal_answers\n"
        "[votes] = merge_equal_answers([collections.Counter(['2x', 'x+x'])])\n"
        "print(len(votes), 'sympy' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "1 False\n"
