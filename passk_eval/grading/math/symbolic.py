"""Symbolic equality: math-verify decides, and a numerical check can veto.

Nothing here is bounded in time or memory, so it runs only in a grading process. Expressions are
disambiguated before they come here.
"""

from functools import lru_cache
from typing import Any

import sympy
from latex2sympy2_extended import latex2sympy
from math_verify import verify

from passk_eval.grading.math.spelling import Malformed

_POINTS = 2


def can_read(text: str) -> bool:
    return _parse(text) is not None


def value(text: str) -> complex | None:
    """The value of a constant."""
    try:
        return complex(sympy.N(_expression(text), 17))
    except (TypeError, ValueError, OverflowError):
        return None


def equal(gold: str, answer: str) -> bool:
    return _equal(_expression(gold), _expression(answer))


def proportional(gold: str, answer: str, *, positive: bool) -> bool:
    """Whether `gold = 0` and `answer = 0`, or with `positive` the same with `>`, say the same."""
    first, second = _expression(gold), _expression(answer)
    if not positive:
        first, second = (sympy.numer(sympy.together(side)) for side in (first, second))
    if not first.free_symbols or not second.free_symbols:
        return False
    ratios = [sympy.N((first / second).subs(point), 30) for point in _points(first, second)]
    if not all(ratio.is_finite for ratio in ratios) or abs(ratios[0] - ratios[1]) > 1e-20:
        return False
    factor = sympy.simplify(first / second)
    if factor.free_symbols or not (factor.is_positive if positive else factor.is_zero is False):
        return False
    return _equal(first, factor * second)


def _equal(gold: Any, answer: Any) -> bool:
    if gold.has(sympy.nan, sympy.zoo):
        return False
    if gold == answer:
        return True
    difference = gold - answer
    # math-verify rounds small differences away, and its slowest calls are on unequal pairs.
    for point in _points(gold, answer):
        parts = sympy.N(difference.subs(point), 15, maxn=500).as_real_imag()
        if any(part.is_Float and part.is_comparable and part != 0 for part in parts):
            return False
    if difference.is_polynomial() and difference.expand() == 0:  # A proof, and a quick one.
        return True
    # With a lone symbol on either side, it compares names only.
    pair = (sympy.S.Zero, difference) if gold.is_Symbol or answer.is_Symbol else (gold, answer)
    return verify(*pair, timeout_seconds=None, raise_on_error=True)


def _points(*expressions: Any) -> list[dict[Any, Any]]:
    symbols = sorted(set().union(*(each.free_symbols for each in expressions)), key=str)
    return [
        {
            symbol: sympy.Rational(sympy.prime(30 + 7 * index + 19 * point), 97 + 4 * point)
            for index, symbol in enumerate(symbols)
        }
        for point in range(_POINTS if symbols else 1)
    ]


def _expression(text: str) -> Any:
    expression = _parse(text)
    if expression is None:
        raise Malformed
    return expression


@lru_cache(maxsize=2048)
def _parse(text: str) -> Any:
    try:
        parsed = latex2sympy(text, is_real=True, normalization_config=None)
        if not isinstance(parsed, sympy.Expr) or parsed.is_Matrix:
            return None
        exact = {number: sympy.Rational(str(number)) for number in parsed.atoms(sympy.Float)}
        exact |= {symbol: sympy.I for symbol in parsed.free_symbols if symbol.name == "i"}
        exact |= {
            power: _real_root(power) for power in parsed.atoms(sympy.Pow) if _is_odd_root(power)
        }
        return parsed.xreplace(exact).doit()
    except MemoryError:
        raise
    except Exception:  # The parser raises nothing more specific.
        return None


def _is_odd_root(power: Any) -> bool:
    return bool(
        power.exp.is_Rational and power.exp.q % 2 and power.exp.q > 1 and power.base.is_Rational
    )


def _real_root(power: Any) -> Any:
    """The cube root of -8 is -2 in school, and complex in sympy."""
    return sympy.real_root(power.base, power.exp.q) ** power.exp.p
