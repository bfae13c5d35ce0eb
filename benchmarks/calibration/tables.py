"""The tables of docs/calibration.md, written from the results so that the two cannot differ."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

Cell = dict[str, Any]
Rows = list[list[str]]

_TESTS = ("subsample", "calibrated", "across-problems")


def write_tables(results: dict[str, Any], page: Path) -> None:
    """Each part's table goes between the comments `<!-- PART -->` and `<!-- end -->`."""

    def filled(found: re.Match[str]) -> str:
        part = found[1]
        if part not in results:
            return f"<!-- {part} -->\nNot measured yet.\n<!-- end -->"
        header, *rows = _TABLES[part](results[part]["cells"])
        lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
        return "\n".join([f"<!-- {part} -->", *lines, "<!-- end -->"])

    page.write_text(re.sub(r"<!-- (\w+) -->.*?<!-- end -->", filled, page.read_text(), flags=re.S))


def _span(cells: Sequence[Cell], key: str) -> str:
    rates = [cell[key] for cell in cells if cell.get(key) is not None]
    ends = (min(rates), max(rates)) if rates else ()
    return "–".join(dict.fromkeys(f"{100 * rate:.1f}" for rate in ends)) or "-"


def _groups(cells: Sequence[Cell], *keys: str) -> list[tuple[list[str], list[Cell]]]:
    groups: dict[tuple[str, ...], list[Cell]] = {}
    for cell in cells:
        groups.setdefault(tuple(str(cell[key] or "-") for key in keys), []).append(cell)
    return [(list(names), members) for names, members in groups.items()]


def _false_alarms(cells: Sequence[Cell]) -> Rows:
    return [["n", "k", *(f"`{test}`" for test in _TESTS)]] + [
        [*names, *(_span(group, test) for test in _TESTS)]
        for names, group in _groups(cells, "n", "k")
    ]


def _power(cells: Sequence[Cell]) -> Rows:
    return [["True gain", "k", "Base rates", "`subsample`", "`calibrated`"]] + [
        [f"{100 * x['gain']:+g}", str(x["k"]), x["case"], *(_span([x], t) for t in _TESTS[:2])]
        for x in cells
    ]


def _thresholds(cells: Sequence[Cell]) -> Rows:
    return [["n", "`--stop-after`", "Passed at k=1", "At large k"]] + [
        [*names, *(_span([x for x in group if (x["k"] > 1) == big], "passed") for big in (0, 1))]
        for names, group in _groups(cells, "n", "stop_after")
    ]


def _agreement(cells: Sequence[Cell]) -> Rows:
    return [["Case", "n=512", "n=640", "n=1024"]] + [
        [name, *(f"{_span([x], 'passed')} ({_span([x], 'alone')})" for x in group)]
        for (name,), group in _groups(cells, "case")
    ]


def _worst_cases(cells: Sequence[Cell]) -> Rows:
    header = ["Test", "Ties tried", "n", "k", "`--stop-after`", "The worst tie", "False alarms"]
    return [header] + [
        [
            f"`{x['test']}`",
            *(str(x[key] or "-") for key in ("ties_tried", "n", "k", "stop_after")),
            "; ".join(
                f"{g['problems']} from {g['base']:.2f} to {g['candidate']:.2f}" for g in x["groups"]
            ),
            _span([x], "false_alarms"),
        ]
        for x in cells
    ]


_TABLES: dict[str, Callable[[Sequence[Cell]], Rows]] = {
    "false_alarms": _false_alarms,
    "power": _power,
    "thresholds": _thresholds,
    "agreement": _agreement,
    "worst_cases": _worst_cases,
}
