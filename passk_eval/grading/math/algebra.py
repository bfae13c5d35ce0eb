"""Whether two expressions are equal, by the cheapest means that can tell.

Simple ones are evaluated here: exactly where they are rational, else roughly. A rough value can
only show that two differ, which settles most wrong answers at a thousandth of sympy's cost.
"""

import cmath
import math
import re
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from types import ModuleType

from passk_eval.grading.math.spelling import (
    Malformed,
    disambiguate,
    has_variable,
    split_outside_brackets,
)

_DECIMAL = re.compile(r"[-+]? ?(\d+)(?:\.(\d+))?", re.ASCII)
_CANCELLING = re.compile(r"[-/]|\\(?:frac|cdot|sqrt)")
_INFINITY = {r"\infty": float("inf"), r"-\infty": float("-inf")}
# Nothing that math-verify's parser would skip over, or read as something else.
_EXPRESSION = re.compile(r"(?:[a-z\d .+\-/^_=!|(){}\[\]]|\\[a-zA-Z]++)*+", re.ASCII)
_MISREAD = re.compile(
    r"\d +\d|!!|\d\.\d*\.|(?<!\\log)(?<!\\sum)(?<!\\prod)_|\\(?:p?mod|bmod|int|lim|equiv|text)"
    r"|[-+/^]\s*$|^$"
)
# Refused here, since importing sympy for one stray character can cost more than a whole run.
_MALFORMED = re.compile(r"(?<!\d)\.|\.(?!\d)|(?:^|[-+/^({]|\\cdot) *(?:[/^!)]|\\cdot|$)")

Number = Fraction | complex

_TOKEN = re.compile(r"\d+(?:\.\d+)?|\\[a-zA-Z]+|\S", re.ASCII)
_CLOSING = {"(": ")", "{": "}"}
_MOST_BITS = 100_000
_DEEPEST = 60
_CONSTANTS = {r"\pi": complex(math.pi), "e": complex(math.e), "i": 1j}
_STARTS_FACTOR = (r"\frac", r"\sqrt", r"\binom", r"\pi", "(", "{")


class NeedsSympy(Exception):
    """Only a symbolic comparison can tell."""


@dataclass(frozen=True)
class Algebra:
    relative_tolerance: float = 0
    absolute_tolerance: float = 0
    use_sympy: bool = False

    def equal(self, gold: str, answer: str) -> bool:
        if is_identical(gold, answer):
            return True
        if _tight(gold) in _INFINITY or _tight(answer) in _INFINITY:
            return False
        texts = _readable(gold, answer)
        first, second = _evaluate(texts[0]), _evaluate(texts[1])
        if first is None or second is None:
            other = first if second is None else second
            if isinstance(other, Fraction) and _stays_enormous(texts[first is not None]):
                return False
        if self._is_approximate(gold, answer):
            first = self.value(gold) if first is None else first
            second = self.value(answer) if second is None else second
            if (
                first is not None
                and second is not None
                and self._close(gold, first, answer, second)
            ):
                return True
        if isinstance(first, Fraction) and isinstance(second, Fraction):
            return first == second
        if first is not None and second is not None and _differ(first, second):
            return False
        return self._sympy().equal(*texts)

    def proportional(self, gold: str, answer: str, *, positive: bool = False) -> bool:
        return self._sympy().proportional(*_readable(gold, answer), positive=positive)

    def value(self, text: str) -> Number | None:
        """The value of a constant."""
        if _tight(text) in _INFINITY:
            return complex(_INFINITY[_tight(text)])
        if has_variable(text):
            return None
        (text,) = _readable(text)
        value = _evaluate(text)
        return self._sympy().value(text) if value is None and not _is_enormous(text) else value

    def can_read(self, text: str) -> bool:
        if _tight(text) in _INFINITY:
            return True
        try:
            (text,) = _readable(text)
        except Malformed:
            return False
        return _evaluate(text) is not None or _is_enormous(text) or self._sympy().can_read(text)

    def is_rounding(self, exact: str, decimal: str) -> bool:
        """Whether a decimal agrees with a constant as far as it goes, as 0.33 does with 1/3."""
        match = _DECIMAL.fullmatch(decimal)
        value = self.value(exact) if match else None
        if not match or value is None:
            return False
        last_place = Fraction(1, 10 ** len(match[2] or ""))
        return _within(value, Fraction(_tight(decimal)), last_place * Fraction(99, 100))

    def _is_approximate(self, gold: str, answer: str) -> bool:
        tolerant = self.relative_tolerance or self.absolute_tolerance
        if not (tolerant or _long_decimal(gold, answer) or _long_decimal(answer, gold)):
            return False
        return not has_variable(gold) and not has_variable(answer)

    def _close(self, gold: str, first: Number, answer: str, second: Number) -> bool:
        # Through text, so that 0.01 is one hundredth and the edge of the range is inside it.
        allowed = max(
            Fraction(str(self.relative_tolerance)) * Fraction(size(first)),
            Fraction(str(self.absolute_tolerance)),
        )
        places = _long_decimal(gold, answer) or _long_decimal(answer, gold)
        if places:
            allowed = max(allowed, Fraction(1, 2 * 10**places), Fraction(size(first)) / 10**15)
        return bool(allowed) and _within(first, second, allowed)

    def _sympy(self) -> ModuleType:
        if not self.use_sympy:
            raise NeedsSympy
        from passk_eval.grading.math import symbolic

        return symbolic


def is_identical(gold: str, answer: str) -> bool:
    return _tight(gold) == _tight(answer) != ""


def _tight(text: str) -> str:
    """Without the spaces that mean nothing."""
    return re.sub(r"(?<!\d) | (?!\d)", "", text)


def _long_decimal(text: str, other: str) -> int:
    """The places of a decimal that is long enough to stand for an exact form: 0.333333 for 1/3."""
    match = _DECIMAL.fullmatch(text)
    if (
        not match
        or not match[2]
        or not re.search(r"frac|/|sqrt|pi|\\l[no]|e(?![-+]?\d)|\^\{0", other)
    ):
        return 0
    places, digits = len(match[2]), len((match[1] + match[2]).lstrip("0"))
    if places < 6 or digits < 5:
        return 0
    # A fraction with a short decimal of its own has no need of rounding.
    texts = disambiguate(other)
    exact = _evaluate(texts[0]) if texts else None
    return 0 if isinstance(exact, Fraction) and 10**places % exact.denominator == 0 else places


def _readable(*texts: str) -> list[str]:
    plain = disambiguate(*texts)
    if plain is None or not all(map(_is_well_formed, plain)):
        raise Malformed
    return plain


def _is_well_formed(text: str) -> bool:
    if not _EXPRESSION.fullmatch(text) or _MISREAD.search(text) or _MALFORMED.search(text):
        return False
    paired = all(text.count(left) == text.count(right) for left, right in ("()", "[]", "{}"))
    return paired and text.count("|") % 2 == 0


def _evaluate(text: str) -> Number | None:
    try:
        return evaluate(text)
    except Enormous:
        return None


def _is_enormous(text: str) -> bool:
    try:
        evaluate(text)
    except Enormous:
        return True
    return False


def _stays_enormous(text: str) -> bool:
    """Whether nothing could cancel the enormous part, as it does in 10000!/9999!."""
    can_cancel = split_outside_brackets(text.lstrip("-"), _CANCELLING)[1]
    return not can_cancel and _is_enormous(text)


def _within(first: Number, second: Number, allowed: Fraction) -> bool:
    try:
        return size(first - second) <= allowed
    except OverflowError:
        return False


def _differ(first: Number, second: Number) -> bool:
    try:
        return size(first - second) > 1e-7 * max(size(first), size(second))
    except OverflowError:
        return True  # One of them is a float, and the other too large for one.


class Enormous(ArithmeticError):
    """A part of the expression has tens of thousands of digits, or more."""


class _Beyond(ArithmeticError):
    """The expression needs sympy."""


@lru_cache(maxsize=4096)
def evaluate(text: str) -> Number | None:
    """The value of a disambiguated expression, with its variables at fixed, unremarkable values."""
    parser = _Parser(text)
    try:
        value = parser.sum()
    except (_Beyond, OverflowError, ZeroDivisionError, ValueError):
        return None
    if isinstance(value, complex) and not 1e-250 < abs(value.real) + abs(value.imag) < 1e250:
        return None
    return None if parser.peek() else value


def size(value: Number) -> Fraction | float:
    return abs(value) if isinstance(value, Fraction) else math.hypot(value.real, value.imag)


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = _TOKEN.findall(text)[::-1]
        self._depth = 0

    def peek(self) -> str:
        return self._tokens[-1] if self._tokens else ""

    def _take(self, *choices: str) -> str:
        return self._tokens.pop() if self.peek() in choices else ""

    def sum(self) -> Number:
        total = self._product()
        while self.peek() in ("+", "-"):
            sign = self._tokens.pop()
            term = self._product()
            total = _bounded(total + term if sign == "+" else total - term)
            if isinstance(total, complex) and abs(total) < 1e-5 * size(term):
                raise _Beyond  # Rounding error is all that may be left.
        return total

    def _product(self) -> Number:
        value = self._signed()
        while self.peek() in (r"\cdot", "/"):
            operator = self._tokens.pop()
            factor = self._signed()
            value = _bounded(value / factor if operator == "/" else value * factor)
        return value

    def _signed(self) -> Number:
        negative = False
        while self.peek() in ("+", "-"):
            negative ^= self._tokens.pop() == "-"
        value = self._power()
        while self.peek() in _STARTS_FACTOR or self.peek()[:1].isalnum():
            value = _bounded(value * self._power())
        return -value if negative else value

    def _power(self) -> Number:
        value = self._atom()
        if self._take("!"):
            value = Fraction(math.factorial(_small_integer(value)))
        return _raise(value, self._atom()) if self._take("^") else value

    def _atom(self) -> Number:
        token = self._tokens.pop() if self._tokens else "?"
        self._depth += 1
        if self._depth > _DEEPEST or not token.isascii():
            raise _Beyond
        value: Number
        if token[0].isdigit():
            value = Fraction(token)
        elif token in _CLOSING:
            value = self._closed_by(_CLOSING[token])
        elif token == r"\frac":
            value = _bounded(self._atom() / self._atom())
        elif token == r"\sqrt":
            index = self._closed_by("]") if self._take("[") else Fraction(2)
            value = _raise(self._atom(), 1 / index)
        elif token == r"\binom":
            top, bottom = _integer(self._atom()), _integer(self._atom())
            if min(bottom, top - bottom) * top.bit_length() > _MOST_BITS:
                raise Enormous
            value = Fraction(math.comb(top, bottom))
        elif token in _CONSTANTS:
            value = _CONSTANTS[token]
        elif token.isalpha():
            value = complex(1.1 + math.sqrt(ord(token) * 7.3) * 37 % 1)
        else:
            raise _Beyond
        self._depth -= 1
        return value

    def _closed_by(self, bracket: str) -> Number:
        value = self.sum()
        if not self._take(bracket):
            raise _Beyond
        return value


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _bounded(value: Number) -> Number:
    if isinstance(value, Fraction) and _bits(value) > _MOST_BITS:
        raise Enormous
    return value


def _integer(value: Number) -> int:
    if not isinstance(value, Fraction) or value.denominator != 1:
        raise _Beyond
    return value.numerator


def _small_integer(value: Number) -> int:
    integer = _integer(value)
    if integer * integer.bit_length() > _MOST_BITS:
        raise Enormous
    return integer


def _raise(base: Number, exponent: Number) -> Number:
    if isinstance(exponent, Fraction) and exponent.denominator == 1:
        if isinstance(base, Fraction):
            if (_bits(base) - 1) * abs(exponent.numerator) > _MOST_BITS:
                raise Enormous
            return base**exponent.numerator
        if abs(exponent) > 1000:
            raise _Beyond
        return base**exponent.numerator
    rough = complex(base)
    if rough.imag or rough.real <= 0:
        raise _Beyond  # Which root is meant is a matter of convention.
    return cmath.exp(complex(exponent) * math.log(rough.real))
