"""Joins answers that say the same, so that five spellings of one half cast five votes together.

Comparing every pair would take too long. Answers are sorted by the digits of their values, which
bounded arithmetic gives, and the math grader then compares only those with the same digits.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import lru_cache

from passk_eval.grading.catalog import find_grader
from passk_eval.grading.grade import Attempt, Outcome
from passk_eval.grading.math.algebra import Enormous, evaluate, size
from passk_eval.grading.math.boxes import LONGEST_ANSWER
from passk_eval.grading.math.spelling import disambiguate, variables
from passk_eval.grading.math.values import expressions_of
from passk_eval.grading.math.verdict import structure_of
from passk_eval.grading.pool import GradingPool

_ROUNDS = 8
"""So many different answers with the same digits each gather their equals."""


def merge_equal_answers(
    votes: Sequence[Counter[str]], workers: int | None = None
) -> list[Counter[str]]:
    """For each problem, the votes under the commonest spelling of each answer."""
    merged = [Counter(problem) for problem in votes]
    groups = [(problem, group) for problem in merged for group in _with_same_digits(problem)]
    with GradingPool(workers) as pool:
        for _ in range(_ROUNDS):
            groups = [(problem, group) for problem, group in groups if len(group) > 1]
            pairs = [(problem, group[0], other) for problem, group in groups for other in group[1:]]
            attempts = [Attempt(rf"\boxed{{{other}}}", first, "stop") for _, first, other in pairs]
            grades = pool.grade(find_grader(), attempts)
            for (problem, first, other), grade in zip(pairs, grades, strict=True):
                if grade.outcome is Outcome.CORRECT:
                    problem[first] += problem.pop(other)
            groups = [
                (problem, [answer for answer in group[1:] if answer in problem])
                for problem, group in groups
            ]
    return merged


def _with_same_digits(votes: Counter[str]) -> list[list[str]]:
    groups = defaultdict(list)
    for answer in sorted(votes, key=lambda answer: (-votes[answer], answer)):
        groups[_digits_of_answer(answer)].append(answer)
    return list(groups.values())


@lru_cache(maxsize=1 << 16)
def _digits_of_answer(answer: str) -> Hashable:
    text = "".join(answer.split())
    if len(answer) > LONGEST_ANSWER:
        return text
    value = structure_of(answer)
    if value is None:
        return text
    expressions = expressions_of(value)
    if not expressions:
        return value
    return frozenset(map(_digits, expressions))


def _digits(expression: str) -> str:
    """Without sign or scale, since 50% is one half, and x - y = 0 says the same as y - x = 0."""
    # Named in the order of the alphabet, so that x + 2y and 2y + x have one value.
    names = " ".join(sorted(set(variables(expression))))
    texts = disambiguate(names, expression)
    with suppress(Enormous, OverflowError, RecursionError):
        value = evaluate(texts[1]) if texts else None
        if value is not None:
            number = float(size(value))
            is_whole = abs(number - round(number)) < 1e-9 * number
            digits = f"{number:.11e}" if is_whole else f"{number:.4e}"
            return digits.partition("e")[0].rstrip("0")
    # What only sympy can evaluate meets those answers that have the same symbols.
    return "".join(sorted(character for character in expression if character.isalnum()))
