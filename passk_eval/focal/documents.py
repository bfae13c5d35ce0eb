"""What the focal commands print."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from passk_eval.focal.curves import Curve
from passk_eval.focal.simulation import Cell, Sweep
from passk_eval.focal.tail_risk import Peak, RareSubset, TailRisk
from passk_eval.notices import Notice
from passk_eval.report.document import Column, Document, Paragraph, Table, names_column, notes
from passk_eval.report.figures import counted, points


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
    names = [Path(risk.label).name for risk in risks]
    headers = names if len(set(names)) == len(names) else [risk.label for risk in risks]
    for risk, header in zip(risks, headers, strict=True):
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


def sweep_document(sweep: Sweep) -> Document:
    setting, rows = sweep.setting, sweep.rows

    def column(header: str, name: str) -> list[Column]:
        spans = [_span(row, name) for row in rows]
        means = Column(header, [points(getattr(row, name)) for row in rows])
        return [means, Column("seeds", spans)] if sweep.seeds > 1 else [means]

    return [
        Paragraph(
            f"{setting.actions:,} actions, {setting.correct:,} correct   "
            f"{counted(setting.steps, 'step')}   {counted(sweep.seeds, 'seed')}",
            "title",
        ),
        Paragraph(
            f"In points, after the last step. The correct mass starts at "
            f"{points(rows[0].correct_mass_by_step[0])}. Retained is the share of that starting "
            "mass which the same actions still hold."
        ),
        Table(
            [
                names_column("group size", [f"{row.group_size:,}".rjust(10) for row in rows]),
                Column("gamma", [f"{row.gamma:g}" for row in rows]),
                *column("correct mass", "correct_mass"),
                *column("retained", "retained"),
            ]
        ),
    ]


def curves_document(curves: Sequence[Curve]) -> Document:
    columns = [
        Column("run", [curve.run for curve in curves], figures=False),
        Column("last step", [f"{curve.steps[-1]:,}" for curve in curves]),
        Column("first reward", [f"{curve.rewards[0]:.3f}" for curve in curves]),
        Column("last average", [f"{curve.smoothed[-1]:.3f}" for curve in curves]),
    ]
    if any(curve.clipped is not None for curve in curves):
        shares = ["?" if curve.clipped is None else f"{curve.clipped:.2%}" for curve in curves]
        columns.append(Column("clipped", shares))
    return [Table(columns)]


def _is_risky(size: int, peak: Peak | None) -> bool:
    return peak is not None and peak.risky[0] <= size <= peak.risky[1]


def _peak_text(peak: Peak | None) -> str:
    if peak is None:
        return "no group size is risky. A miss takes both wrong and common correct samples."
    return (
        f"peaks at N={peak.group_size:,}, with {100 * peak.probability:.3g} points; "
        f"risky from N={peak.risky[0]:,} to {peak.risky[1]:,}."
    )


def _span(row: Cell, name: str) -> str:
    return f"{points(getattr(row, f'{name}_min'))} to {points(getattr(row, f'{name}_max'))}"
