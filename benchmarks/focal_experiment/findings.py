"""The stages' records as figures, and as the tables that docs/focal-theory.md sums up."""

import json
import statistics
from collections.abc import Sequence
from typing import Any

from scipy import stats

from benchmarks.focal_experiment import design
from benchmarks.focal_experiment.stages import record_of
from passk_eval.focal.curves import read_curve
from passk_eval.report.document import Column, Table, names_column
from passk_eval.report.figures import p_value, points, signed
from passk_eval.report.markdown import markdown_text

Found = dict[str, Any]


def collect() -> Found:
    runs = []
    for run in design.RUNS:
        comparison = json.loads(_record(f"judge {run.name}")["output"])
        runs.append(
            {
                **run._asdict(),
                "clipped": read_curve(run.name, 0).clipped,
                "against": "the plain run" if run.gamma else "the base model",
                "test": comparison["test"],
                "rows": comparison["rows"],
                "warnings": [warning["code"] for warning in comparison["warnings"]],
            }
        )
    stages = {
        "pretrain": ["pretrain"],
        **{kind: [f"{kind} {run.name}" for run in design.RUNS] for kind in ("train", "judge")},
    }
    cpu_seconds = {
        kind: round(sum(_record(name)["cpu_seconds"] for name in names))
        for kind, names in stages.items()
    }
    return {"cpu_seconds": cpu_seconds, "runs": runs}


def tables(found: Found) -> str:
    return markdown_text([_scores(found), _focal_effect(found), _verdicts(found)])


def _scores(found: Found) -> Table:
    """The mean over the seeds, and their range."""
    variants = {run.variant.upper(): _runs(found, run.method, run.gamma) for run in design.RUNS}
    columns = [Column("Checkpoint", ["base", *variants], figures=False)]
    for k in design.KS:
        base = points(_row(_runs(found, design.METHODS[0], 0)[0], k)["base"])
        spreads = [_spread([_row(r, k)["candidate"] for r in runs]) for runs in variants.values()]
        columns.append(Column(f"pass@{k}", [base, *spreads]))
    clipped = [_spread([run["clipped"] for run in runs], 3) for runs in variants.values()]
    return Table([*columns, Column("Clipped tokens, %", ["", *clipped])])


def _focal_effect(found: Found) -> Table:
    """Seeds are the unit here: a t interval on each seed's focal minus plain."""
    columns = [Column("Method", [method.upper() for method in design.METHODS], figures=False)]
    for k in design.KS:
        cells = []
        for method in design.METHODS:
            gains = [_row(run, k)["difference"] for run in _runs(found, method, design.FOCAL_GAMMA)]
            low, high = stats.ttest_1samp(gains, 0).confidence_interval()
            cells.append(f"{signed(statistics.mean(gains))} ({signed(low)} to {signed(high)})")
        columns.append(Column(f"pass@{k}", cells))
    return Table(columns)


def _verdicts(found: Found) -> Table:
    """What `compare` said of each focal checkpoint against its plain twin."""
    runs = [run for method in design.METHODS for run in _runs(found, method, design.FOCAL_GAMMA)]
    columns = [
        names_column("Method", [run["method"].upper() for run in runs]),
        Column("Seed", [str(run["seed"]) for run in runs]),
    ]
    for k in design.KS:
        rows = [_row(run, k) for run in runs]
        columns += [
            Column(f"pass@{k}", [signed(row["difference"]) for row in rows]),
            Column("p", [p_value(row["p_value"], 0.05) for row in rows]),
            Column("Verdict", [row["verdict"] for row in rows], figures=False),
        ]
    return Table(columns)


def _record(stage: str) -> Any:
    return json.loads(record_of(stage).read_text())


def _runs(found: Found, method: str, gamma: int) -> list[Any]:
    return [run for run in found["runs"] if (run["method"], run["gamma"]) == (method, gamma)]


def _row(run: Any, k: int) -> Any:
    return next(row for row in run["rows"] if row["k"] == k)


def _spread(values: Sequence[float], decimals: int = 1) -> str:
    mean, low, high = (points(f(values), decimals) for f in (statistics.mean, min, max))
    return f"{mean} ({low} to {high})"
