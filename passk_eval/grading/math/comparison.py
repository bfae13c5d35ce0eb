"""Whether an answer says the same as the gold, kind by kind."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from passk_eval.grading.math.algebra import Algebra, is_identical, size
from passk_eval.grading.math.regions import as_region, same_region, union
from passk_eval.grading.math.spelling import has_variable
from passk_eval.grading.math.units import NO_UNIT, PERCENT, Unit
from passk_eval.grading.math.values import (
    Bracketed,
    Collection,
    Equation,
    Inequality,
    Matrix,
    Named,
    Numeral,
    Option,
    Proportion,
    Region,
    Scalar,
    Value,
    Words,
)

_FUNCTION = re.compile(r"([a-zA-Z]) ?\(([a-z])\)")

_LEAST = re.compile(r"(?i)\b(?:min|least|small|low)")
_GREATEST = re.compile(r"(?i)\b(?:max|great|large|high)")
_CLOCK = re.compile(r"([01]?\d|2[0-4]):([0-5]\d)(:[0-5]\d)?")


@dataclass(frozen=True)
class Equality:
    algebra: Algebra
    unit: Unit = NO_UNIT
    """Of the gold's numbers, where they state none."""
    several: bool = False
    """The gold is known to be a list of answers."""

    def same(self, gold: Value, answer: Value) -> bool:
        match gold, answer:
            case Scalar(), Scalar():
                return self._same_scalar(gold, answer)
            case Option(letter), Option(other):
                return letter == other
            case (Option(letter), Scalar(other)) | (Scalar(other), Option(letter)) if (
                other.isalpha()
            ):
                return letter == other.upper()
            case Option(_, value), _:
                return value is not None and self.same(value, answer)
            case _, Option(_, value):
                return value is not None and self.same(gold, value)
            case (Collection(), _) | (_, Collection()):
                return self._same_collection(gold, answer)
            case Bracketed(), Named(name, Bracketed()) if "," in name:
                return self.same(gold, _distributed(answer))
            case (Region(), _) | (_, Region()):
                first, second = as_region(gold), as_region(answer)
                return bool(first and second and same_region(first, second, self.algebra))
            case (Named() | Equation(), _) | (_, Named() | Equation()):
                return self._same_equation(gold, answer)
            case Proportion() | Scalar(), Proportion() | Scalar():
                return _same_ratio_or_time(gold, answer, self.algebra)
            case Bracketed(), Bracketed():
                brackets = (gold.opening, gold.closing) == (answer.opening, answer.closing)
                is_vector = len(gold.items) > 2
                return (brackets or is_vector) and self._in_order(gold.items, answer.items)
            case Matrix(rows), Matrix(others):
                return len(rows) == len(others) and all(map(self._in_order, rows, others))
            case Matrix(rows), Bracketed("[", (Bracketed(), *_) as items, "]"):
                given = [row.items if isinstance(row, Bracketed) else () for row in items]
                return len(rows) == len(given) and all(map(self._in_order, rows, given))
            case Matrix(), Bracketed("(", items, ")"):
                return self._in_order(_vector(gold), items)
            case Bracketed("(", items, ")"), Matrix():
                return self._in_order(items, _vector(answer))
            case Inequality(first_text, relation), Inequality(second_text, other):
                return relation == other and self.algebra.proportional(
                    first_text, second_text, positive=relation != "≠"
                )
            case Numeral(digits), Scalar(text):
                # The problem names the base, so it may be left out, like a unit.
                return digits == text.replace(" ", "").lstrip("0")
            case Scalar(), Numeral(digits, 10):
                return self.same(gold, Scalar(digits or "0"))
            case (Words(text), Scalar(other)) | (Scalar(other), Words(text)):
                return text.replace(" ", "") == other.replace(" ", "").lower()
        return gold == answer

    def _same_scalar(self, gold: Scalar, answer: Scalar) -> bool:
        unit = self.unit if gold.unit == NO_UNIT else gold.unit
        if not unit.agrees_with(answer.unit):
            return False
        first, second = gold.expression, answer.expression
        in_percent = unit.powers == PERCENT.powers, answer.unit.powers == PERCENT.powers
        if in_percent == (True, False):
            return self.algebra.equal(first, second) or self.algebra.equal(first, f"100({second})")
        if in_percent == (False, True):
            # A gold of 35 is a number of percent; one of 0.35 is a share.
            value = self.algebra.value(first)
            if self.algebra.equal(first, second):
                return value is None or not 0 < size(value) < 1
            is_share = value is not None and (size(value) <= 1 or not first.lstrip("-").isdigit())
            return is_share and self.algebra.equal(first, f"({second})/100")
        return self.algebra.equal(first, second)

    def _same_collection(self, gold: Value, answer: Value) -> bool:
        if isinstance(gold, Collection) and isinstance(answer, Collection):
            return self._same_items(gold, answer)
        if isinstance(answer, Named) and isinstance(answer.value, Collection | Bracketed):
            return self.same(gold, _distributed(answer))
        if isinstance(gold, Named) and isinstance(gold.value, Collection | Bracketed):
            return self.same(_distributed(gold), answer)
        if isinstance(gold, Collection):
            if isinstance(answer, Bracketed) and len(gold.items) > 1:
                if _distinct_names(gold.items):
                    return answer.opening == "(" and self._in_order(gold.items, answer.items)
                is_list = not gold.braced and (self.several or len(gold.items) > 2)
                return (
                    is_list and self._is_tuple(answer) and self._in_order(gold.items, answer.items)
                )
            return self._same_items(gold, Collection((answer,)))
        assert isinstance(answer, Collection)
        if isinstance(gold, Region):
            return bool(answer.items) and self.same(gold, union(answer.items))
        if isinstance(gold, Bracketed) and not answer.braced and len(answer.items) > 1:
            if _distinct_names(answer.items):
                return gold.opening == "(" and self._in_order(gold.items, _by_name(answer.items))
            unnamed = not any(isinstance(item, Named) for item in answer.items)
            if unnamed and self._is_tuple(gold) and self._in_order(gold.items, answer.items):
                return True
        return not _distinct_names(answer.items) and self._all_spell(gold, answer.items)

    def _all_spell(self, gold: Value, items: Sequence[Value]) -> bool:
        """One value spelt in several ways is one answer; several values are a hedge."""
        right = next((item for item in items if self.same(gold, item)), None)
        return right is not None and all(
            self.same(gold, item) or self._rounds(gold, item) or self._is_share(right, item)
            for item in items
        )

    def _is_share(self, percent: Value, share: Value) -> bool:
        """Whether they are as 45% and 9/20, or as 33.3% and 1/3."""
        match percent, share:
            case Scalar(number, unit), Scalar(part, other) if (unit, other) == (PERCENT, NO_UNIT):
                exact = f"100({part})"
                return self.algebra.equal(number, exact) or self.algebra.is_rounding(exact, number)
        return False

    def _same_items(self, gold: Collection, answer: Collection) -> bool:
        if _distinct_names(gold.items) and not any(isinstance(i, Named) for i in answer.items):
            return self._in_order(gold.items, answer.items)
        if self._swaps_extremes(answer.items):
            return False
        wanted, given = list(gold.items), list(answer.items)
        if gold.braced or answer.braced:
            wanted, given = list(dict.fromkeys(wanted)), list(dict.fromkeys(given))
        if len(wanted) != len(given):
            return False
        for item in wanted:
            given.sort(key=lambda candidate: candidate != item)
            match = next((candidate for candidate in given if self.same(item, candidate)), None)
            if match is None:
                return False
            given.remove(match)
        return True

    def _swaps_extremes(self, items: Sequence[Value]) -> bool:
        """Whether what is labelled as the least is above what is labelled as the greatest."""
        match items:
            case Named(first, Scalar(low)), Named(second, Scalar(high)):
                if _LEAST.search(second) and _GREATEST.search(first):
                    low, high = high, low
                elif not (_LEAST.search(first) and _GREATEST.search(second)):
                    return False
                gap = self.algebra.value(f"({high})-({low})")
                return gap is not None and gap.real < 0
        return False

    def _in_order(self, gold: Sequence[Value], answer: Sequence[Value]) -> bool:
        return len(gold) == len(answer) and all(map(self.same, gold, answer))

    def _is_tuple(self, value: Bracketed) -> bool:
        """Whether it cannot be an interval."""
        if (value.opening, value.closing) != ("(", ")"):
            return False
        match value.items:
            case Scalar(first), Scalar(second) if not self.several:
                low, high = self.algebra.value(first), self.algebra.value(second)
                return low is not None and high is not None and low.real >= high.real
        return True

    def _rounds(self, gold: Value, answer: Value) -> bool:
        if not (isinstance(gold, Scalar) and isinstance(answer, Scalar)):
            return False
        exact = f"100({gold.expression})" if answer.unit == PERCENT else gold.expression
        is_decimal = "." in answer.expression and not re.fullmatch(r"[-\d.e]+", gold.expression)
        return is_decimal and self.algebra.is_rounding(exact, answer.expression)

    def _same_equation(self, gold: Value, answer: Value) -> bool:
        match gold, answer:
            case Named(name, value), Named():
                renamed = _with_argument_of(name, answer)
                is_graph = {name, answer.name} == {"y", "f(x)"}
                if is_graph or is_identical(_bare(name), _bare(renamed.name)):
                    return self.same(value, renamed.value)
            case Named(name, Scalar(text)), Equation((Scalar(left), Scalar(right))) if has_variable(
                text
            ) and has_variable(left + right):
                pass
            case Named(name), _ if re.search(r"\w ?[-+]", name) and "(" not in name:
                pass  # As a gold, x + y = 5 is a line, and 5 does not give it.
            case Named(_, value), _:
                return self.same(value, answer)
            case Equation((Scalar(left), Scalar(right))), _ if has_variable(left + right):
                pass
            case Equation(sides), _:
                return self.same(sides[-1], answer)
            case _, Named(_, given):
                return self.same(gold, given)
            case _, Equation(sides):
                # Working inside the box must hold; x^2 - 6x + 5 = 0 does not answer 0.
                if _is_conversion(sides):
                    return self.same(gold, sides[-1])
                return self.same(gold, sides[-1]) and all(
                    self.same(gold, side) or self._is_share(sides[-1], side) for side in sides
                )
        first, second = _zero_form(gold), _zero_form(answer)
        return bool(first and second and self.algebra.proportional(first, second))


def _is_conversion(sides: Sequence[Value]) -> bool:
    """Whether all sides are one whole number, each in its own base."""
    values = set()
    for side in sides:
        match side:
            case Numeral(digits, base) if re.fullmatch(r"[\dA-F]{1,99}", digits) and 1 < base < 37:
                places = [int(digit, 16) for digit in reversed(digits)]
                values.add(sum(digit * base**place for place, digit in enumerate(places)))
            case Scalar(text) if re.fullmatch(r"[0-9]{1,99}", text):
                values.add(int(text))
            case _:
                return False
    return len(values) == 1


def _vector(matrix: Matrix) -> list[Scalar]:
    entries = [entry for row in matrix.rows for entry in row]
    return entries if len(matrix.rows) in (1, len(entries)) else []


def _distinct_names(items: Sequence[Value]) -> bool:
    """As in x = 1, y = 2, which is one solution, and unlike x = 1, x = 2."""
    names = {item.name for item in items if isinstance(item, Named)}
    return len(names) == len(items) > 1


def _by_name(items: Sequence[Value]) -> list[Value]:
    """Symbols in the order of the alphabet, with Greek letters last, as in (r, θ)."""
    names = [item.name if isinstance(item, Named) else "" for item in items]
    if any(re.match(r" ?[A-Za-z]{3}", name) for name in names):
        return list(items)
    order = sorted(range(len(items)), key=lambda i: (names[i].startswith("\\"), names[i]))
    return [items[index] for index in order]


def _distributed(named: Named) -> Value:
    """Turns (x, y) = (1, 2) into x = 1, y = 2."""
    names = [name.strip() for name in named.name.strip("()").split(",")]
    if isinstance(named.value, Bracketed) and len(names) == len(named.value.items):
        return Collection(tuple(map(Named, names, named.value.items)))
    return named.value


def _bare(name: str) -> str:
    return re.sub(r"[{}]", "", name)


def _with_argument_of(gold_name: str, answer: Named) -> Named:
    """Turns f(x) = 2x into f(n) = 2n, if the gold defines f(n)."""
    wanted, given = _FUNCTION.fullmatch(gold_name), _FUNCTION.fullmatch(answer.name)
    if not (wanted and given and wanted[1] == given[1] and isinstance(answer.value, Scalar)):
        return answer
    swap = {given[2]: wanted[2], wanted[2]: given[2]}
    body = re.sub(r"\\[a-zA-Z]+|.", lambda m: swap.get(m[0], m[0]), answer.value.expression)
    return Named(gold_name, Scalar(body))


def _zero_form(value: Value) -> str | None:
    match value:
        case Named(left, Scalar(right)) | Equation((Scalar(left), Scalar(right))):
            return f"{left}-({right})"
    return None


def _same_ratio_or_time(
    gold: Proportion | Scalar, answer: Proportion | Scalar, algebra: Algebra
) -> bool:
    """A gold that can be a time is one: 4:30 is not 2:15, though 3:8 is 6:16."""
    if isinstance(gold, Proportion) and isinstance(answer, Proportion) and not _time(gold):
        (a, *others), (b, *given) = gold.terms, answer.terms
        return (
            len(others) == len(given)
            and gold.unit.agrees_with(answer.unit)
            and not algebra.equal("0", b)
            and all(
                algebra.equal(f"({x})({b})", f"({y})({a})")
                for x, y in zip(others, given, strict=True)
            )
        )
    if _time(gold) and _time(answer):
        # Like a unit, a.m. or p.m. may be left out.
        left_out = NO_UNIT in (gold.unit, answer.unit)
        return _time(gold) == _time(answer) or (left_out and _digits(gold) == _digits(answer))
    first, second = _quotient(gold), _quotient(answer)
    return bool(first and second and algebra.equal(first, second))


def _digits(value: Proportion | Scalar) -> tuple[int, str] | None:
    text = ":".join(value.terms) if isinstance(value, Proportion) else f"{value.expression}:00"
    clock = _CLOCK.fullmatch(text)
    return (int(clock[1]), clock[2] + (clock[3] or ":00")) if clock else None


def _time(value: Proportion | Scalar) -> tuple[int, str] | None:
    """The hour of the day and the rest, if the value can be a time."""
    digits, units = _digits(value), dict(value.unit.powers)
    if digits and digits[0] <= 12 and ("am" in units or "pm" in units):
        return digits[0] % 12 + 12 * ("pm" in units), digits[1]
    return digits


def _quotient(value: Proportion | Scalar) -> str | None:
    """3:8 is 3/8, but 4:30 is not 2/15."""
    if value.unit != NO_UNIT:
        return None
    if isinstance(value, Scalar):
        return value.expression
    if len(value.terms) != 2:
        return None
    first, second = value.terms
    if _time(value) and (second[0] == "0" or math.gcd(int(first), int(second)) > 1):
        return None
    return f"({first})/({second})"
