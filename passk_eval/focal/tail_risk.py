"""Which group sizes are risky: the tail-miss probability against N, over a set of problems."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from passk_eval.errors import PasskError
from passk_eval.evaluation import Evaluation, Ints
from passk_eval.focal.theory import tail_miss
from passk_eval.notices import Notice
from passk_eval.report.document import Column, Document, Paragraph, Table, notes
from passk_eval.report.figures import points
from passk_eval.report.names import short_names
from passk_eval.selection import check_counts
from passk_eval.stats.counts import unbiased_counts
from passk_eval.stats.estimators import Floats

RISKY_SHARE_OF_PEAK = 0.5
LEAST_RARE = 1e-9
# Every size up to 256, then steps of about 2%; the powers of two are among them.
_SIZES = np.union1d(np.arange(1, 257), np.round(2 ** np.arange(8, 40, 1 / 32))).astype(np.int64)
_NEGLIGIBLE_SHARE_OF_PEAK = 0.01
_CELLS_AT_ONCE = 2**20


@dataclass(frozen=True)
class RareSubset:
    """Rare correct solutions: either their own mass, or their share of the correct mass."""

    mass: float | None = None
    share: float | None = None

    def __post_init__(self) -> None:
        if (self.mass is None) == (self.share is None):
            raise PasskError("give --rare-mass or --rare-share, but not both.")
        for flag, value in (("--rare-mass", self.mass), ("--rare-share", self.share)):
            if value is not None and not LEAST_RARE <= value <= 1:
                raise PasskError(f"{flag} is {value:g}. Give a fraction from {LEAST_RARE:g} to 1.")

    def mass_at(self, success_rate: ArrayLike) -> Floats:
        return np.asarray(self.mass or np.multiply(self.share or 0, success_rate))

    def __str__(self) -> str:
        if self.mass:
            return f"{100 * self.mass:g}% of all samples"
        return f"{100 * (self.share or 0):g}% of the correct samples"


@dataclass(frozen=True)
class Peak:
    group_size: int
    probability: float
    risky: tuple[int, int]
    """The smallest and the largest group size that reach half of the peak."""
    fades_at: int = field(repr=False)
    """From this size on, the probability is under a hundredth of the peak."""


class TailRisk:
    """The tail-miss probability of a group on a problem drawn at random from the given ones."""

    def __init__(self, label: str, success_rates: ArrayLike, rare_masses: ArrayLike) -> None:
        self.label = label
        pairs = np.column_stack(np.broadcast_arrays(success_rates, rare_masses))
        distinct, counts = np.unique(pairs, axis=0, return_counts=True)
        self._rates, self._masses = distinct.T
        self._shares = counts / counts.sum()
        self.peak = self._find_peak()
        """`None` where no group can miss: every rate is 0 or 1, or all correct mass is rare."""

    def at(self, group_sizes: ArrayLike) -> Floats:
        sizes = np.atleast_1d(group_sizes)[:, None]
        blocks = np.array_split(sizes, 1 + sizes.size * self._rates.size // _CELLS_AT_ONCE)
        return np.concatenate(
            [tail_miss(self._rates, self._masses, block) @ self._shares for block in blocks]
        )

    def _find_peak(self) -> Peak | None:
        chances = self.at(_SIZES)
        if not chances.max() > 1e-12:
            return None
        sizes = _between(chances.argmax() - 1, chances.argmax() + 1)
        near_peak = self.at(sizes)
        top = float(near_peak.max())

        half = RISKY_SHARE_OF_PEAK * top
        first, last = np.flatnonzero(chances >= half)[[0, -1]]
        edges = np.concatenate([_between(first - 1, first), _between(last, last + 1)])
        risky = edges[self.at(edges) >= half]
        faded = np.flatnonzero(chances >= _NEGLIGIBLE_SHARE_OF_PEAK * top)[-1] + 1
        return Peak(
            int(sizes[near_peak.argmax()]),
            top,
            (int(risky.min()), int(risky.max())),
            int(_SIZES[min(faded, len(_SIZES) - 1)]),
        )


def powers_of_two(risks: Sequence[TailRisk]) -> list[int]:
    """Group sizes from 2 until every curve has faded."""
    largest = max((risk.peak.fades_at for risk in risks if risk.peak), default=0)
    return [2**power for power in range(1, max(largest.bit_length(), 6) + 1)]


def _between(low: int | np.intp, high: int | np.intp) -> Ints:
    """The whole sizes between two places of the grid, thinned beyond a few thousand."""
    ends = _SIZES[np.clip([low, high], 0, len(_SIZES) - 1)]
    return np.unique(np.linspace(ends[0], ends[1], 4096).round().astype(np.int64))


def risk_of_run(evaluation: Evaluation, rare: RareSubset) -> tuple[TailRisk, list[Notice]]:
    """One curve over all of a run's problems, each with its measured success rate."""
    check_counts(evaluation)
    counts = [
        unbiased_counts(each.n, each.c, each.stop_rule) if each.stop_rule else (each.n, each.c)
        for each in evaluation.benchmarks
    ]
    n, c = map(np.concatenate, zip(*counts, strict=True))
    rates = c / n
    notices = list(evaluation.notices)
    certain = int(((c == 0) | (c == n)).sum())
    if certain:
        message = (
            f"{certain:,} of {len(n):,} problems of {evaluation.label} were solved never or "
            "always, and so count as riskless. "
            "More samples could show a rate in between, and risk at larger groups."
        )
        notices.append(Notice("unmeasured_rates", message))
    return TailRisk(evaluation.label, rates, np.minimum(rare.mass_at(rates), rates)), notices


@dataclass(frozen=True)
class TailMissRow:
    curve: str
    group_size: int
    probability: float
    risky: bool


def tail_miss_rows(risks: Sequence[TailRisk], sizes: Sequence[int]) -> list[TailMissRow]:
    return [
        TailMissRow(risk.label, size, float(chance), _is_risky(size, risk.peak))
        for risk in risks
        for size, chance in zip(sizes, risk.at(sizes), strict=True)
    ]


def tail_miss_document(
    risks: Sequence[TailRisk], sizes: Sequence[int], rare: RareSubset, warnings: Sequence[Notice]
) -> Document:
    columns = [Column("group size", [f"{size:,}".rjust(10) for size in sizes])]
    for risk, header in zip(risks, short_names([each.label for each in risks]), strict=True):
        rows = tail_miss_rows([risk], sizes)
        cells = [points(row.probability) + (" *" if row.risky else "  ") for row in rows]
        columns.append(Column(header, cells))
    return [
        Paragraph("Tail-miss probability, in points", "title"),
        Paragraph(
            "The chance that a group has mixed rewards, and so updates the policy, yet holds none "
            f"of the rare correct solutions: {rare}. A star marks half of the peak or more."
        ),
        Table(columns),
        *(Paragraph(f"{risk.label}: {_peak_text(risk.peak)}", "item") for risk in risks),
        *notes(warnings),
    ]


def _is_risky(size: int, peak: Peak | None) -> bool:
    return peak is not None and peak.risky[0] <= size <= peak.risky[1]


def _peak_text(peak: Peak | None) -> str:
    if peak is None:
        return "no group size is risky. A miss takes both wrong and common correct samples."
    return (
        f"peaks at N={peak.group_size:,}, with {100 * peak.probability:.3g} points; "
        f"risky from N={peak.risky[0]:,} to {peak.risky[1]:,}."
    )
