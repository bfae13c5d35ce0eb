"""What the arrangement of a file's rows gives away, which its counts do not."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from passk_eval.errors import name_some
from passk_eval.evaluation import Flags, Ints
from passk_eval.notices import Notice
from passk_eval.samples.table import sums
from passk_eval.stats import dependence
from passk_eval.stats.dependence import CLEAR_Z, counts_look_doubled, verdicts_recur

Kept = Literal["all", "first", "random"]
"""Which of a problem's rows -n lets count."""


@dataclass(frozen=True)
class Arrangement:
    """Of one benchmark. It is stored with imported responses, as JSON."""

    groups: list[int] = field(default_factory=list)
    """How many of a problem's rows usually come from each file, or pass through the problems."""
    interleaved: bool = False
    """The problems' rows are mixed, as when each is written on finishing."""
    cut_by_row: bool = False
    """Only each problem's first rows were imported."""

    def starts(self, n: Ints) -> Flags:
        """The first sample of each group, for the problems that have the usual groups."""
        starts, first = np.zeros(n.sum(), np.bool_), np.cumsum(n) - n
        starts[first] = True
        if self.groups:
            usual = first[n == sum(self.groups)]
            starts[usual[:, None] + np.cumsum(self.groups[:-1], dtype=np.int64)] = True
        return starts


@dataclass(frozen=True, eq=False)
class Rows:
    """All of a benchmark's samples, problem by problem, each problem's in the order of the file."""

    n: Ints
    correct: Flags
    starts: Flags
    """Marks the first sample of each group."""
    arrangement: Arrangement
    kept: Kept = "all"
    by_number: Flags | None = None
    """`correct` in the order of the sample numbers, where the first are kept by those."""


def usual_groups(n: Ints, starts: Flags) -> list[int]:
    """The sizes of a problem's groups, if there are several and nearly all problems agree."""
    if starts.sum() == len(n):
        return []
    patterns = Counter(part.tobytes() for part in np.split(starts, np.cumsum(n)[:-1]))
    pattern, times = patterns.most_common(1)[0]
    groups = np.diff(np.flatnonzero(np.frombuffer(pattern, np.bool_)), append=len(pattern))
    return groups.tolist() if times >= 0.8 * len(n) and len(groups) > 1 else []


def arrangement_notices(label: str, benchmarks: Sequence[Rows]) -> list[Notice]:
    """The benchmarks are tested together, since what befell one file befell them all."""
    notices = [*_training_seeds(label, benchmarks), *_hidden_by_n(label, benchmarks)]
    order = _order([x for x in benchmarks if x.kept == "all" and _may_be_cut_short(x)])
    if order:
        message = (
            f"In {label}, n is uneven and the order of rows depends on the outcome, as in a job "
            "that was cut short. Sample every problem to one n."
        )
        notices.append(Notice("right_rows_first" if order > 0 else "wrong_rows_first", message))
    if any(x.kept == "all" and _recurs(x) for x in benchmarks):
        message = (
            f"In {label}, the problems' verdicts repeat in the same order, as if the rows were "
            "written twice. Remove the copies."
        )
        notices.append(Notice("counted_twice", message))
    return notices


def _training_seeds(label: str, benchmarks: Sequence[Rows]) -> Iterator[Notice]:
    grouped = [rows for rows in benchmarks if rows.starts.sum() > len(rows.n)]
    if not grouped:
        return
    n, c = dependence.by_group(
        np.concatenate([rows.n for rows in grouped]),
        np.concatenate([rows.correct for rows in grouped]),
        np.concatenate([rows.starts for rows in grouped]),
    )
    if dependence.groups_differ(n, c) > CLEAR_Z:
        scores = name_some(f"{x:.1f}" for x in 100 * c.sum(axis=0) / n.sum(axis=0))
        yield Notice(
            "training_seeds",
            f"The parts that {label} joins as one checkpoint's samples differ by more than "
            f"sampling noise (pass@1 {scores}), as training seeds do. Compare training "
            "seeds with `passk-eval study`, or give one checkpoint's files.",
        )


def _hidden_by_n(label: str, benchmarks: Sequence[Rows]) -> Iterator[Notice]:
    """Faults of the whole file, which the rows that -n keeps share but no longer show."""
    first = [rows for rows in benchmarks if rows.kept == "first"]
    if _order(first) or any(rows.arrangement.cut_by_row for rows in benchmarks):
        yield Notice(
            "biased_order",
            f"In {label}, -n keeps each problem's first rows, which is biased if short answers "
            "finish first. Drop -n, or give the file itself to compare or gate, where -n takes "
            "a random subset.",
        )
    subsets = [rows for rows in benchmarks if rows.kept == "random"]
    uneven = [(x.n, sums(x.n, x.correct)) for x in subsets if np.ptp(x.n)]
    n_is_biased = uneven and dependence.n_follows_outcome(uneven) > CLEAR_Z
    if n_is_biased or _order([rows for rows in subsets if _may_be_cut_short(rows)]):
        yield Notice(
            "looks_stopped",
            f"In {label}, which rows there are depends on the outcome, as in a job that was cut "
            "short, so those that -n keeps are biased too. Sample every problem to one n.",
        )
    cut = [*first, *subsets]
    if any(_recurs(x) or counts_look_doubled(x.n, sums(x.n, x.correct)) for x in cut):
        yield Notice(
            "repeated_samples",
            f"The rows of {label} look as if they were written twice, so those that -n keeps "
            "may hold copies. Remove the copies, or drop -n.",
        )


def _may_be_cut_short(rows: Rows) -> bool:
    return rows.arrangement.interleaved and bool(np.ptp(rows.n))


def _recurs(rows: Rows) -> bool:
    return verdicts_recur(rows.n, sums(rows.n, rows.correct), rows.correct)


def _order(benchmarks: Sequence[Rows]) -> float:
    """Positive if right rows come first, and negative if wrong ones do; 0 unless that is clear."""
    if not benchmarks:
        return 0
    n = np.concatenate([rows.n for rows in benchmarks])
    correct = np.concatenate(
        [rows.correct if rows.by_number is None else rows.by_number for rows in benchmarks]
    )
    z = dependence.right_ones_first(n, sums(n, correct), correct)
    return z if abs(z) > CLEAR_Z else 0
