"""Tested changes in words and as a table's columns, whichever command found them."""

from collections.abc import Sequence
from typing import Any

from passk_eval.analysis.comparison import Comparison
from passk_eval.analysis.curve import CurvePoint
from passk_eval.analysis.drops import Drop
from passk_eval.analysis.lengths import BudgetRow
from passk_eval.analysis.study import Study, StudyRow
from passk_eval.analysis.verdict import WORDS, ComparisonRow, verdict_of
from passk_eval.errors import name_some
from passk_eval.evaluation import UNNAMED_BENCHMARK
from passk_eval.report import figures
from passk_eval.report.document import Column
from passk_eval.selection import AVERAGE, POOLED

TestedRow = ComparisonRow | StudyRow | BudgetRow
_MOST_AMOUNTS = 3
_TESTS = {
    "welch": "Welch's test on the seeds",
    "paired": "paired t-test on the seeds",
    "subsample": "subsampling test",
    "calibrated": "calibrated test",
    "sequential": "sequential test",
    "across-problems": "paired t-test across problems",
}


def method_name(result: Comparison | Study) -> str:
    name = _TESTS[result.test]
    if result.test == "subsample":
        name += f", m={result.m}, {result.iterations:,} iterations"
    return f"{name}, Holm's correction of p" if result.correction == "holm" else name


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
    changes = [figures.signed(row.difference, decimals) if row else "" for row in rows]
    p_values = [figures.p_value(row.p_value, alpha) if row else "" for row in rows]
    return [
        Column("change", changes),
        interval_column(rows, alpha, decimals),
        Column("p", p_values, detail=True),
        Column("verdict", [WORDS[row.verdict] if row else "" for row in rows], figures=False),
    ]


def interval_column(
    rows: Sequence[Any], alpha: float, decimals: int = 1, name: str = "interval", blank: str = ""
) -> Column:
    """Of rows that have a `low` and a `high`, or are `None`."""
    ends = [x and (figures.signed(x.low, decimals), figures.signed(x.high, decimals)) for x in rows]
    return Column(f"{figures.confidence(alpha)} {name}", figures.intervals(ends, blank))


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
