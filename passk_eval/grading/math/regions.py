"""Sets of real numbers, whether written as intervals, unions or inequalities."""

import re
from collections.abc import Sequence
from dataclasses import replace

from passk_eval.grading.math.algebra import Algebra
from passk_eval.grading.math.spelling import VARIABLE, Malformed, has_variable
from passk_eval.grading.math.values import (
    Bracketed,
    Collection,
    Inequality,
    Named,
    Region,
    Scalar,
    Span,
    Value,
)

_BELOW, _ABOVE = r"-\infty", r"\infty"
REALS = Region((Span(_BELOW, False, _ABOVE, False),))
_FLIPPED = {"<": ">", "≤": "≥", ">": "<", "≥": "≤", "≠": "≠"}
_UNKNOWN = re.compile(rf"{VARIABLE}(?:\([a-z]\))?")


def from_inequalities(sides: Sequence[str], relations: Sequence[str]) -> Region | Inequality:
    """Reads x > 3, 2 < x ≤ 9 and x ≠ 0 as sets; x + y < 3 stays an inequality."""
    if relations[0] in "<≤" if len(sides) == 2 else relations[0] in ">≥":
        sides, relations = sides[::-1], [_FLIPPED[relation] for relation in relations[::-1]]
    if len(sides) == 3 and set(relations) <= set("<≤") and _UNKNOWN.fullmatch(sides[1]):
        span = Span(sides[0], relations[0] == "≤", sides[2], relations[1] == "≤")
        return Region((span,), sides[1])
    if len(sides) != 2:
        raise Malformed
    (left, right), closed = sides, relations[0] == "≥"
    for absolute, bound in (left, right), (right, left):
        inside = re.fullmatch(rf"\| ?({VARIABLE}) ?\|", absolute)
        if inside and relations[0] != "≠" and not has_variable(bound) and "-" not in bound:
            outside = Span(_BELOW, False, f"-({bound})", closed), Span(bound, closed, _ABOVE, False)
            within = (Span(f"-({bound})", closed, bound, closed),)
            return Region(outside if absolute == left else within, inside[1])
    for unknown, bound in (left, right), (right, left):
        if _UNKNOWN.fullmatch(unknown) and has_variable(unknown) and not has_variable(bound):
            above, below = Span(bound, closed, _ABOVE, False), Span(_BELOW, False, bound, closed)
            if relations[0] == "≠":
                return Region((below, above), unknown)
            return Region((above if unknown == left else below,), unknown)
    return Inequality(f"{left}-({right})", relations[0])


def as_region(value: Value) -> Region | None:
    match value:
        case Region():
            return value
        case Named(name, inner):
            region = as_region(inner)
            return region and replace(region, variable=name)
        case Scalar(point):
            return Region((Span(point, True, point, True),))
        case Bracketed(opening, (Scalar(low), Scalar(high)), closing):
            return Region((Span(low, opening == "[", high, closing == "]"),))
        case Collection(items, True) if all(isinstance(item, Scalar) for item in items):
            return union(items)
    return None


def union(values: Sequence[Value]) -> Region:
    regions = _regions(values)
    spans = tuple(span for region in regions for span in region.spans)
    return Region(spans, next((region.variable for region in regions if region.variable), None))


def intersection(values: Sequence[Value], algebra: Algebra) -> Region:
    spans = REALS.spans
    for region in _regions(values):
        overlaps = [_overlap(a, b, algebra) for a in spans for b in region.spans]
        spans = tuple(span for span in overlaps if not _is_empty(span, algebra))
    return replace(union(values), spans=spans)


def difference(whole: Value, removed: Value, algebra: Algebra) -> Region:
    rests = [
        Region(
            (
                Span(_BELOW, False, span.low, not span.low_closed),
                Span(span.high, not span.high_closed, _ABOVE, False),
            )
        )
        for span in union([removed]).spans
    ]
    return intersection([whole, *rests], algebra)


def same_region(gold: Region, answer: Region, algebra: Algebra) -> bool:
    if gold.variable and answer.variable and gold.variable != answer.variable:
        return False
    first, second = _merged(gold.spans, algebra), _merged(answer.spans, algebra)
    return len(first) == len(second) and all(
        (a.low_closed, a.high_closed) == (b.low_closed, b.high_closed)
        and algebra.equal(a.low, b.low)
        and algebra.equal(a.high, b.high)
        for a, b in zip(first, second, strict=True)
    )


def _regions(values: Sequence[Value]) -> list[Region]:
    regions = list(filter(None, map(as_region, values)))
    if len(regions) < len(values) or len({region.variable for region in regions} - {None}) > 1:
        raise Malformed
    return regions


def _position(end: str, algebra: Algebra) -> float:
    value = algebra.value(end)
    if value is None or value.imag:
        raise Malformed
    # Rounded, so that two spellings of one number fall together.
    return float(f"{float(value.real):.13g}")


def _overlap(first: Span, second: Span, algebra: Algebra) -> Span:
    low = max(first, second, key=lambda span: (_position(span.low, algebra), not span.low_closed))
    high = min(first, second, key=lambda span: (_position(span.high, algebra), span.high_closed))
    return Span(low.low, low.low_closed, high.high, high.high_closed)


def _is_empty(span: Span, algebra: Algebra) -> bool:
    low, high = _position(span.low, algebra), _position(span.high, algebra)
    return low > high or (low == high and not (span.low_closed and span.high_closed))


def _merged(spans: Sequence[Span], algebra: Algebra) -> list[Span]:
    """In order, with those that touch joined; as written, if an end is not a number."""
    if len(spans) < 2 or any(has_variable(span.low + " " + span.high) for span in spans):
        return list(spans)
    ordered = sorted(spans, key=lambda span: (_position(span.low, algebra), not span.low_closed))
    merged = ordered[:1]
    for span in ordered[1:]:
        last = merged[-1]
        gap = Span(last.high, not last.high_closed, span.low, not span.low_closed)
        if _is_empty(gap, algebra) and not _is_empty(span, algebra):
            end = max(last, span, key=lambda s: (_position(s.high, algebra), s.high_closed))
            merged[-1] = replace(last, high=end.high, high_closed=end.high_closed)
        else:
            merged.append(span)
    return merged
