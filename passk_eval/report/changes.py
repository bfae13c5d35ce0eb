"""Tested changes in words and as a table's columns, whichever command found them."""

from collections.abc import Sequence

from passk_eval.analysis.curve import CurvePoint
from passk_eval.analysis.drops import Drop
from passk_eval.analysis.lengths import BudgetRow
from passk_eval.analysis.study import StudyRow
from passk_eval.analysis.verdict import ComparisonRow, verdict_of
from passk_eval.errors import name_some
from passk_eval.evaluation import UNNAMED_BENCHMARK
from passk_eval.report import figures
from passk_eval.report.document import Column
from passk_eval.selection import AVERAGE, POOLED

TestedRow = ComparisonRow | StudyRow | BudgetRow
WORDS = {"better": "better", "worse": "worse", "inconclusive": "unclear"}
_MOST_AMOUNTS = 3


def change_sentence(name: str, rows: Sequence[ComparisonRow | StudyRow], alpha: float) -> str:
    """Of one benchmark's rows."""
    undecided = [row for row in rows if row.verdict == "inconclusive"]
    missed = [row for row in rows if only_calibrated_decides(row, alpha)]
    unclear = [f"pass@{row.k}" for row in undecided if row not in missed]
    decimals = figures.decimals_to_show(
        x.difference for x in rows if x in missed or x not in undecided
    )

    def amount(row: ComparisonRow | StudyRow) -> str:
        return f"at pass@{row.k} by {figures.points(abs(row.difference), decimals)} points"

    found = []
    for verdict in ("better", "worse"):
        amounts = [amount(row) for row in rows if row.verdict == verdict]
        if amounts:
            found.append(f"{verdict} {listing(amounts)}")
    clauses = [", but ".join(found)] if found else []
    for row in missed:
        p_value = figures.p_value(row.p_calibrated or 1, alpha)
        p_text = p_value.replace("<", "p < ") if "<" in p_value else f"p = {p_value}"
        clauses.append(
            f"{verdict_of(row.difference, True)} {amount(row)} according to the calibrated test "
            f"({p_text}), though the paper's test is unclear"
        )
    subject = opening(rows[0].benchmark) + name
    if not clauses:
        return f"{subject} is not shown to be better or worse at {listing(unclear, 'or')}."
    rest = f"; the change at {listing(unclear)} is unclear" if unclear else ""
    return f"{subject} is {'; it is '.join(clauses)}{rest}."


def only_calibrated_decides(row: ComparisonRow | StudyRow, alpha: float) -> bool:
    return row.verdict == "inconclusive" and row.difference != 0 and (row.p_calibrated or 1) < alpha


def drops_phrase(drops: Sequence[Drop]) -> str:
    """Each benchmark once, with its largest drop."""
    largest: dict[str, Drop] = {}
    for drop in drops:
        largest.setdefault(drop.benchmark, drop)
    decimals = figures.decimals_to_show(drop.difference for drop in largest.values())
    parts = []
    for name, drop in largest.items():
        amount = f"pass@{drop.k} by {figures.points(-drop.difference, decimals)} points"
        parts.append(f"at {amount}" if name == UNNAMED_BENCHMARK else f"on {name} ({amount})")
    if len(parts) > _MOST_AMOUNTS:
        parts[_MOST_AMOUNTS - 1 :] = [f"on {name_some(list(largest)[_MOST_AMOUNTS - 1 :], 12)}"]
    return f"worse {listing(parts)}"


def with_drops(sentence: str, drops: Sequence[Drop]) -> str:
    return f"{sentence} It is {drops_phrase(drops)}." if drops else sentence


def change_columns(rows: Sequence[TestedRow | None], alpha: float) -> list[Column]:
    """The change, its interval, p and the verdict; blank where a row is `None`."""
    tested = [row for row in rows if row]
    decimals = figures.decimals_to_show(
        edge for row in tested if row.verdict != "inconclusive" for edge in (row.low, row.high)
    )
    lows = [figures.signed(row.low, decimals) for row in tested]
    highs = [figures.signed(row.high, decimals) for row in tested]
    cells = {
        "change": [figures.signed(row.difference, decimals) for row in tested],
        f"{figures.confidence(alpha)} interval": figures.intervals(lows, highs),
        "p": [figures.p_value(row.p_value, alpha) for row in tested],
        "verdict": [WORDS[row.verdict] for row in tested],
    }
    columns = []
    for header, texts in cells.items():
        spread = [texts.pop(0) if row else "" for row in rows]
        columns.append(Column(header, spread, figures=header != "verdict", detail=header == "p"))
    return columns


def score_columns(rows: Sequence[ComparisonRow | CurvePoint | BudgetRow]) -> list[Column]:
    return [
        Column("base", [figures.points(row.base) for row in rows], detail=True),
        Column("cand.", [figures.points(row.candidate) for row in rows], detail=True),
    ]


def opening(benchmark: str) -> str:
    special = {AVERAGE: "On average, ", POOLED: "Over all problems, ", UNNAMED_BENCHMARK: ""}
    return special.get(benchmark, f"On {benchmark}, ")


def listing(parts: Sequence[str], joiner: str = "and") -> str:
    return f" {joiner} ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
