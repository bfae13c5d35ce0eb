"""The kinds of thing that an answer can be."""

from dataclasses import dataclass

from passk_eval.grading.math.units import NO_UNIT, Unit


@dataclass(frozen=True)
class Scalar:
    expression: str
    unit: Unit = NO_UNIT


@dataclass(frozen=True)
class Words:
    text: str
    """In lower case, without punctuation."""


@dataclass(frozen=True)
class Option:
    """An option's letter, as in (C), perhaps with the option's value."""

    letter: str
    value: "Value | None" = None


@dataclass(frozen=True)
class Numeral:
    digits: str
    base: int


@dataclass(frozen=True)
class Proportion:
    """Terms between colons: a ratio, or the time of day."""

    terms: tuple[str, ...]
    unit: Unit = NO_UNIT


@dataclass(frozen=True)
class Bracketed:
    """A tuple or an interval; (2, 4) may be either."""

    opening: str
    items: tuple["Value", ...]
    closing: str


@dataclass(frozen=True)
class Collection:
    """A set in braces, or a list without brackets."""

    items: tuple["Value", ...]
    braced: bool = False


@dataclass(frozen=True)
class Matrix:
    rows: tuple[tuple[Scalar, ...], ...]


@dataclass(frozen=True)
class Span:
    low: str
    low_closed: bool
    high: str
    high_closed: bool


@dataclass(frozen=True)
class Region:
    """A set of real numbers, as a union of intervals and points."""

    spans: tuple[Span, ...]
    variable: str | None = None


@dataclass(frozen=True)
class Named:
    """A value with its name: x = 3, f(n) = 2n, m + n = 37."""

    name: str
    value: "Value"


@dataclass(frozen=True)
class Equation:
    """Two or more sides, none of which is a mere name."""

    sides: tuple["Value", ...]


@dataclass(frozen=True)
class Inequality:
    """`expression` compared with zero, by >, ≥ or ≠."""

    expression: str
    relation: str


Value = (
    Scalar
    | Words
    | Option
    | Numeral
    | Proportion
    | Bracketed
    | Collection
    | Matrix
    | Region
    | Named
    | Equation
    | Inequality
)


def expressions_of(value: Value) -> list[str]:
    """Every expression in a value."""
    match value:
        case Scalar(text) | Inequality(text):
            return [text]
        case Proportion(terms):
            return list(terms)
        case Region(spans):
            return [end for span in spans for end in (span.low, span.high)]
        case Named(_, inner):
            return expressions_of(inner)
        case Bracketed(_, items) | Collection(items) | Equation(items):
            return [text for item in items for text in expressions_of(item)]
        case Matrix(rows):
            return [entry.expression for row in rows for entry in row]
    return []
