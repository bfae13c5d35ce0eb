"""Every gold of every math benchmark, against respellings, near misses and other golds."""

import random
import re
from fractions import Fraction

import pytest

from passk_eval.grading.grade import Attempt
from passk_eval.grading.math import verdict as math_grader
from passk_eval.options import Options
from passk_eval.problems.loading import load_benchmarks
from tests.grading.judging import accepts

FILES = {
    "aime24": "aime24",
    "aime25": "aime25",
    "amc23": "amc23",
    "gsm8k": "gsm8k_test",
    "math500": "math500",
    "minerva": "minerva_math",
    "olympiad": "olympiadbench",
}


@pytest.fixture(scope="module", params=FILES)
def problems(request, shared_data):
    path = shared_data / "benchmarks" / f"{FILES[request.param]}.jsonl"
    (benchmark,) = load_benchmarks([f"{request.param}={path}"], Options())
    return list({(p.gold, str(p.details)): p for p in benchmark.problems}.values())


def respellings(problem):
    gold = problem.gold
    yield from (gold, f" {gold} ", f"{gold}.", rf"\displaystyle {gold}", rf"\mathbf{{{gold}}}")
    yield gold.replace(r"\frac", r"\dfrac")
    yield gold.replace(r"\left", "").replace(r"\right", "")
    yield gold.replace("(", r"\left(").replace(")", r"\right)") if r"\left" not in gold else gold
    yield (
        re.sub(r"(\\[a-zA-Z]+ )| ", r"\1", gold)
        if r"\text" not in gold and "where" not in gold
        else gold
    )
    yield re.sub(r"(?<![e{])([+=])", r" \1 ", gold)
    yield re.sub(r"\^\{(\w)\}", r"^\1 ", gold)
    yield re.sub(r"\\sqrt\{(\d+)\}", r"√\1 ", gold).replace(r"\pi", "π").replace("-", "−")
    yield re.sub(r"\^\{?\\circ\}?", "°", gold)
    if re.fullmatch(r"-?\d+", gold):
        value = int(gold)
        yield from (f"{value}", f"{value}.0", f"{value:,}", f"{value:,}".replace(",", "{,}"))
        yield from (f"x = {value}", rf"\frac{{{2 * value}}}{{2}}", rf"\text{{{value}}}")
    if fraction := re.fullmatch(r"(-?)\\frac\{(\d+)\}\{(\d+)\}", gold):
        sign, top, bottom = fraction.groups()
        yield from (f"{sign}{top}/{bottom}", rf"\frac{{{sign}{3 * int(top)}}}{{{3 * int(bottom)}}}")
    if scientific := re.fullmatch(r"([\d.]+)e(-?\d+)", gold):
        yield rf"{scientific[1]} \times 10^{{{scientific[2]}}}"
    if re.fullmatch(r"[^,=]*\\(?:sqrt|pi|frac)[^,=]*", gold) and not re.search(
        r"text|matrix", gold
    ):
        yield rf"\frac{{2\left({gold}\right)}}{{2}}"
    if problem.details.get("multiple_answers") and not re.search(r"[(=]", gold):
        yield ", ".join(reversed(gold.split(",")))


def near_misses(problem, rng):
    gold = problem.gold
    tolerant = any("tolerance" in name for name in problem.details)
    if numbers := list(re.finditer(r"\d+(?:\.\d+)?", gold)):
        number = rng.choice(numbers)
        for changed in [float(number[0]) * 2 + 7] if tolerant else [Fraction(number[0]) + 1]:
            text = str(int(changed)) if changed == int(changed) else str(float(changed))
            yield gold[: number.start()] + text + gold[number.end() :]
    if re.fullmatch(r"-?[\d.]+(?:e-?\d+)?", gold) and float(gold):
        yield from (gold[1:] if gold[0] == "-" else f"-{gold}", rf"{gold} \times 10", f"{gold}x")
        yield from (f"{gold}, {float(gold) * 2}", rf"{gold}\text{{ million}}", rf"\pm {gold}")
        if not tolerant:
            yield f"{float(gold) + 1e-6:.6f}"
    if "," in gold:
        yield gold.rpartition(",")[0]


def without_decoration(gold):
    """Golds with the same result may rightly accept each other."""
    text = re.sub(
        r"\\(?:text|mbox)\{ [^}]*\}(?:\^2)?|\^\{?\\circ\}?|^\w+(?:\(\w\))? ?=|_\{?\d\}?$", "", gold
    )
    text = re.sub(r"\\[!$%]|[% ]|(?<=\d),(?=\\!|\d{3}$)", "", text.replace("dfrac", "frac"))
    fraction = re.fullmatch(r"(-?)(\d*)\\frac(?:\{(-?\d+)\}|(\d))\{?(\d+)\}?", text)
    if fraction:
        sign, whole, top, digit, bottom = fraction.groups()
        return (int(whole or 0) + Fraction(int(top or digit), int(bottom))) * (-1 if sign else 1)
    try:
        return Fraction(text.replace("./", "/"))
    except ValueError:
        return "".join(sorted(re.sub(r"[{}]", "", text)))


def test_every_gold_is_usable(problems):
    attempts = [Attempt("", p.gold, details=p.details) for p in problems]
    faults = {attempt.gold: math_grader.check_gold(attempt) for attempt in attempts}
    # OlympiadBench has a stray letter before one interval.
    assert faults.pop("t(0,4]", math_grader.ONLY_VERBATIM) == math_grader.ONLY_VERBATIM
    assert not any(faults.values())


def test_golds_accept_their_respellings(problems):
    assert not [
        (p.gold, answer)
        for p in problems
        for answer in set(respellings(p))
        if not accepts(p.gold, answer, **p.details)
    ]


def test_golds_reject_near_misses(problems):
    rng = random.Random(0)
    assert not [
        (p.gold, answer)
        for p in problems
        for answer in near_misses(p, rng)
        if accepts(p.gold, answer, **p.details)
    ]


def test_golds_reject_the_golds_of_other_problems(problems):
    rng = random.Random(0)
    assert not [
        (p.gold, other.gold)
        for p in problems
        for other in rng.sample(problems, 4)
        if without_decoration(p.gold) != without_decoration(other.gold)
        and accepts(p.gold, other.gold, **{**p.details, "relative_tolerance": 0})
    ]
