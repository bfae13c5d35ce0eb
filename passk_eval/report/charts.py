"""A chart's scales, ticks and shapes, which the macro `chart` draws as inline SVG."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

Point = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: Sequence[tuple[float, str]]
    place: Callable[[float], float]
    """From a value to its share of the axis."""


def k_ticks(largest: int, most: int) -> list[int]:
    """At most `most` powers of two from 1, ending on `largest` where there is room for it."""
    doublings = math.log2(largest)
    stride = max(1, math.ceil(doublings / (most - 1)))
    if doublings % stride and not doublings % (stride + 1):
        stride += 1
    ticks = [2**power for power in range(0, int(doublings) + 1, stride)]
    if doublings - math.log2(ticks[-1]) < 0.75 * stride:
        ticks.pop()
    return [*ticks, largest]


def count_axis(title: str, largest: int) -> Axis:
    unit = 10 ** max(0, math.floor(math.log10(largest / 5)))
    step = next(unit * factor for factor in (1, 2, 5, 10) if largest / (unit * factor) <= 5)
    ticks = [(tick, f"{tick:,}") for tick in range(0, largest + 1, step)]
    return Axis(title, ticks, lambda count: count / largest)


def k_axis(largest: int, most_ticks: int) -> Axis:
    ticks = [(k, str(k)) for k in k_ticks(largest, most_ticks)]
    return Axis("k", ticks, lambda k: math.log(k) / math.log(largest))


def points_axis(title: str, fractions: Iterable[float], *, signed: bool = False) -> Axis:
    """Round numbers of points that span these fractions."""
    values = [100 * fraction for fraction in fractions]
    least, most = round(min(values), 6), round(max(values), 6)
    step = next(s for s in (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50) if (most - least) / s <= 5)
    first, last = math.floor(least / step), math.ceil(most / step)
    if first == last:
        first, last = (first - 1, last) if first > 0 else (first, last + 1)
    ticks = [
        (index * step / 100, format(index * step, "+g" if signed and index else "g"))
        for index in range(first, last + 1)
    ]
    return Axis(title, ticks, lambda fraction: (100 * fraction / step - first) / (last - first))


@dataclass(frozen=True)
class Line:
    points: Sequence[Point]
    style: str


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    style: str
    tip: str
    radius: float = 3


@dataclass(frozen=True)
class ChartLink:
    """A labelled dot that leads to an anchor."""

    dot: Dot
    label: str
    anchor: str


class Chart:
    """Shapes are given in the axes' values, and styled by the classes of style.css."""

    def __init__(
        self, description: str, x: Axis, y: Axis, width: int, height: int, left: int = 58
    ) -> None:
        self.description, self.x, self.y, self.width, self.height = description, x, y, width, height
        self.left, self.right, self.top, self.bottom = left, width - 18, 10, height - 40
        self.lines: list[Line] = []
        self.dots: list[Dot] = []
        self.links: list[ChartLink] = []

    def across(self, x: float) -> float:
        return self.left + (self.right - self.left) * float(self.x.place(x))

    def down(self, y: float) -> float:
        return self.bottom - (self.bottom - self.top) * float(self.y.place(y))

    def path(self, points: Iterable[Point]) -> str:
        """Without the points that lie within a pixel or two of the one before."""
        *places, last = [(self.across(x), self.down(y)) for x, y in points]
        kept = places[:1]
        for place in places:
            if math.dist(place, kept[-1]) >= 2:
                kept.append(place)
        return "M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in [*kept, last])


@dataclass(frozen=True)
class Picture:
    """Charts in a row, with what stands around them. Pairs are a style and its text."""

    charts: Sequence[Chart]
    legend: Sequence[tuple[str, str]] = ()
    name: str = ""
    findings: Sequence[tuple[str, str]] = ()
    aside: str = ""
