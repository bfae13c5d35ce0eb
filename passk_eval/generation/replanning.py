"""What a run is to count once a command has asked it for something else."""

from dataclasses import replace
from typing import NamedTuple

from passk_eval.evaluation import StopRule
from passk_eval.runs.counting import Selection
from passk_eval.runs.manifest import Entry
from passk_eval.runs.problems import StoredProblem


class StoredPlan(NamedTuple):
    entry: Entry | None
    table: list[StoredProblem]


def leave_plan(
    stored: StoredPlan, entry: Entry, table: list[StoredProblem]
) -> tuple[Entry, list[StoredProblem]]:
    """Room for a request's samples, while the run goes on counting what it did."""
    if stored.entry is None:
        return replace(entry, extra=True), table
    rows = [replace(old, problem=table[old.number].problem) for old in stored.table]
    rows += [replace(row, planned=0) for row in table[len(rows) :]]
    return replace(stored.entry, grader=entry.grader, budget_chosen=entry.budget_chosen), rows


def replan(
    entry: Entry,
    table: list[StoredProblem],
    asked: Selection,
    before: Selection | None,
    *,
    whole: bool,
) -> tuple[Entry, list[StoredProblem]]:
    """After `-n 1024`, asking for `-n 64` keeps all 1024; `--limit` leaves the others alone.

    `entry` carries the request's rule. With `whole`, problems that were not asked for have left
    the benchmark.
    """
    n = asked.planned[0]
    wanted = {row.problem.id: row.number for row in asked.problems}
    old = {row.problem.id: row.planned for row in before.problems} if before else {}
    same_rule = before is None or _terms(before.rule) == _terms(asked.rule)
    if before is None:
        planned, keeps_rule = dict.fromkeys(wanted, n), False
    elif not whole and old.keys() - wanted.keys():
        # The others were sampled under the old rule, and would be biased if read under another.
        raised = {id: max(n, old.get(id, 0)) for id in wanted} if same_rule else {}
        planned, keeps_rule = old | raised, True
    else:
        finished = not before.lacking()
        keeps_rule = finished and not asked.lacking() and all(old.get(id, 0) >= n for id in wanted)
        kept = {row.problem.id: row.planned for row in asked.problems}
        if not keeps_rule and not (finished and same_rule):
            # Back to what all have completed, since nothing says that the rest will come.
            completed = before.completed_by_all()
            kept = {id: min(each, completed) for id, each in kept.items()}
        planned = {id: max(n, each) for id, each in kept.items()}
    if before and keeps_rule:
        after, floor = _terms(before.rule)
        entry = replace(entry, stop_after=after, min_samples=floor)

    def planned_for(row: StoredProblem) -> int:
        if row.problem.id not in wanted:
            return row.planned if row.problem.id in planned else 0
        # An edited problem has several rows, and only the one that was asked for counts.
        return planned.get(row.problem.id, 0) if wanted[row.problem.id] == row.number else 0

    return entry, [replace(row, planned=planned_for(row)) for row in table]


def _terms(rule: StopRule | None) -> tuple[int | None, int]:
    return (rule.after, rule.floor) if rule else (None, 0)
