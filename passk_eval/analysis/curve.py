"""The difference at every k, with a band that holds for the whole curve."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from passk_eval.analysis.result import frame
from passk_eval.analysis.verdict import Verdict, verdict_of
from passk_eval.checks.pairing import PairedBenchmark
from passk_eval.selection import AVERAGE
from passk_eval.stats.across_problems import k_grid, simultaneous_band

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class CurvePoint:
    k: int
    base: float
    candidate: float
    difference: float
    low: float
    high: float
    verdict: Verdict

    @property
    def has_band(self) -> bool:
        """Not where the problems are too few, or all change alike."""
        return (self.low, self.high) != (-1, 1)


@dataclass(frozen=True)
class CurveRange:
    verdict: Verdict
    first: int
    last: int


@dataclass(frozen=True)
class Curve:
    """The band is about new problems like these, as the across-problems test is."""

    benchmark: str
    critical_value: float
    ranges: tuple[CurveRange, ...]
    points: tuple[CurvePoint, ...]

    def to_frame(self) -> "pandas.DataFrame":
        return frame(self.points)


def curve_of(benchmarks: Sequence[PairedBenchmark], *, alpha: float, seed: int) -> Curve:
    """For one benchmark, or the unweighted average of several."""
    strata = [benchmark.counts for benchmark in benchmarks]
    ks = k_grid(min(side.largest_k for pair in strata for side in (pair.base, pair.candidate)))
    band = simultaneous_band(strata, ks, alpha, np.random.default_rng(seed))
    columns = ks, band.base, band.candidate, band.difference, band.low, band.high
    points = [
        CurvePoint(k, base, candidate, change, low, high, verdict_of(change, low > 0 or high < 0))
        for k, base, candidate, change, low, high in zip(
            *(column.tolist() for column in columns), strict=True
        )
    ]
    runs = [list(run) for _, run in groupby(points, lambda point: point.verdict)]
    return Curve(
        benchmarks[0].name if len(benchmarks) == 1 else AVERAGE,
        band.critical_value,
        tuple(CurveRange(run[0].verdict, run[0].k, run[-1].k) for run in runs),
        tuple(points),
    )
