"""From a ledger to counts: only from a finished plan, never from whatever has arrived.

totals.json keeps a finished benchmark's counts, so that scoring need not visit every grade. It
names the files that it was made from, and is ignored once they differ.
"""

import json
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from passk_eval.conditions import brief
from passk_eval.digest import digest, file_digest
from passk_eval.evaluation import (
    BenchmarkCounts,
    BenchmarkOutline,
    Drawing,
    Flags,
    GradedSample,
    Health,
    Ints,
    StopRule,
)
from passk_eval.finishes import NO_MESSAGES
from passk_eval.grading.catalog import is_plugin
from passk_eval.grading.grade import Outcome, is_episode, runs_programs
from passk_eval.problems.benchmark import Problem
from passk_eval.runs.disk import replacing
from passk_eval.runs.grades import grades_folder
from passk_eval.runs.ledger import ABSENT, OUTCOMES, Ledger, read_interruptions
from passk_eval.runs.manifest import Entry
from passk_eval.runs.problems import PROBLEMS, StoredProblem
from passk_eval.runs.samples import list_parts, read_part
from passk_eval.samples.table import (
    ANSWER_OUTCOMES,
    AT_LIMIT,
    FAILED,
    PROGRAM_OUTCOMES,
    SampleTable,
    sums,
)
from passk_eval.stats.counts import stopping_point

CORRECT_CODE = OUTCOMES.index(Outcome.CORRECT)
_TOTALS = "totals.json"
# Totals that lack a field of today's counts are made anew.
_SHAPE = [*BenchmarkCounts.__dataclass_fields__, *Health.__dataclass_fields__]


@dataclass(frozen=True, eq=False)
class Selection:
    """Some problems of one stored benchmark, each with the samples that it should have."""

    name: str
    ledger: Ledger
    problems: Sequence[StoredProblem]
    planned: Sequence[int]
    rule: StopRule | None

    @cached_property
    def used(self) -> list[int | None]:
        """How many of each problem's samples count; `None` where some are still lacking."""
        return [self._used(row, n) for row, n in zip(self.problems, self.planned, strict=True)]

    def lacking(self) -> list[StoredProblem]:
        return [row for row, used in zip(self.problems, self.used, strict=True) if used is None]

    def stored(self) -> int:
        pairs = zip(self.problems, self.planned, strict=True)
        return sum(int((self.ledger.outcomes(row.number, n) != ABSENT).sum()) for row, n in pairs)

    def most_lacking(self) -> list[int]:
        """For each problem, the samples still to draw if no rule stops it sooner."""
        return [
            0 if used is not None else int((self.ledger.outcomes(row.number, n) == ABSENT).sum())
            for row, n, used in zip(self.problems, self.planned, self.used, strict=True)
        ]

    def completed_by_all(self) -> int:
        return min((self.ledger.unbroken(row.number) for row in self.problems), default=0)

    def budgets(self) -> list[int]:
        return [row.max_tokens for row in self.problems]

    def outline(self) -> BenchmarkOutline:
        return BenchmarkOutline(
            name=self.name,
            ids=tuple(row.problem.id for row in self.problems),
            n=np.array(self.planned, np.int64),
            stop_rule=self.rule,
            texts=_unless_blank([row.problem.text for row in self.problems]),
            golds=_unless_blank([row.problem.gold for row in self.problems]),
            conversations=tuple(_conversation(row.problem) for row in self.problems),
            details=tuple(brief(row.problem.details) for row in self.problems),
            origin="run" if any(self.budgets()) else "plain",
        )

    def counts(self) -> BenchmarkCounts:
        n, slots = self._slots()
        table = sample_table(self.ledger, self.problems, n, slots)
        outline = vars(replace(self.outline(), n=n))
        drawing = Drawing(set_aside=self.ledger.set_aside())
        c, health = sums(n, table.correct), table.health()
        if table.tokens is not None and np.any((table.tokens == 0) & (table.finish != FAILED)):
            health = replace(health, tokens=None)  # Those without a count may be the long ones.
        return BenchmarkCounts(**outline, c=c, health=health, drawing=drawing)

    def verdicts(self) -> Flags:
        """Of the counted samples, problem by problem."""
        return self.ledger["outcome"][self._slots()[1]] == CORRECT_CODE

    def _slots(self) -> tuple[Ints, Ints]:
        starts, ends = (
            np.array([(x.start, x.stop) for x in self._spans()], np.int64).reshape(-1, 2).T
        )
        n = ends - starts
        slots = np.repeat(starts - (np.cumsum(n) - n), n)
        slots += np.arange(len(slots))
        return n, slots

    def samples(self, ids: Collection[str] | None, with_text: bool) -> Iterator[GradedSample]:
        """The counted samples, a part at a time."""
        ledger = self.ledger
        wanted = None if ids is None else set(ids)
        chosen = {
            row.number: (row.problem.id, span)
            for row, span in zip(self.problems, self._spans(), strict=True)
            if wanted is None or row.problem.id in wanted
        }
        parts = {
            int(part) for _, span in chosen.values() for part in np.unique(ledger["part"][span])
        }
        numbers = {ledger.parts[number].name: number for number in parts}
        columns = ["problem", "index", "outcome", "answer"]
        for part, table in ledger.graded_parts(answers=True):
            if part.name not in numbers:
                continue
            texts = read_part(ledger.folder, part.name) if with_text else None
            rows = zip(*(table[name].to_pylist() for name in columns), strict=True)
            for row, (problem, index, outcome, answer) in enumerate(rows):
                if problem not in chosen:
                    continue
                problem_id, span = chosen[problem]
                slot = span.start + index
                if slot < span.stop and ledger["part"][slot] == numbers[part.name]:
                    yield GradedSample(
                        benchmark=self.name,
                        id=problem_id,
                        index=index,
                        outcome=outcome,
                        answer=answer,
                        response=texts[row].response if texts else None,
                        finish_reason=texts[row].finish_reason if texts else None,
                        tokens=int(ledger["tokens"][slot]),
                    )

    def _used(self, row: StoredProblem, n: int) -> int | None:
        outcomes = self.ledger.outcomes(row.number, n)
        gaps = np.flatnonzero(outcomes == ABSENT)
        if self.rule is None:
            return None if len(gaps) else n
        return stopping_point(outcomes[: gaps[0] if len(gaps) else n] == CORRECT_CODE, self.rule)

    def _spans(self) -> list[slice]:
        spans = []
        for row, used in zip(self.problems, self.used, strict=True):
            if used is None:
                raise ValueError(f"{self.name} is unfinished, and cannot be counted")
            spans.append(self.ledger.slots(row.number, used))
        return spans


def sample_table(
    ledger: Ledger, problems: Sequence[StoredProblem], n: Ints, slots: Ints
) -> SampleTable:
    """`slots` are the ledger's, problem by problem: `n[i]` of them for `problems[i]`."""
    tokens, finish, truncated = (ledger[name][slots] for name in ("tokens", "finish", "truncated"))
    budgets = np.array([row.max_tokens for row in problems], np.int64)
    counted = bool(tokens.any())
    if counted:
        finish[truncated & (finish != FAILED)] = AT_LIMIT
    programs = runs_programs(ledger.grader)
    hashes, episodes = ledger["response_crc"][slots], is_episode(ledger.grader)
    has_texts = not (episodes and (hashes == zlib.crc32(NO_MESSAGES.encode())).any())
    return SampleTable(
        n=n,
        outcome=ledger["outcome"][slots],
        failures=PROGRAM_OUTCOMES if programs else ANSWER_OUTCOMES,
        # An episode's budget is for each of its replies.
        budgets=budgets if budgets.any() and not episodes else None,
        finish=finish,
        tokens=tokens if counted else None,
        text_hash=hashes if has_texts else None,
        text_bytes=None if counted or episodes else ledger["text_bytes"][slots],
        truncated=truncated,
        unboxed=None if programs or episodes else ledger["unboxed"][slots],
        judged=ledger["judged"][slots] if is_plugin(ledger.grader["name"]) else None,
        redrawn=ledger["redrawn"][slots] if budgets.any() else None,
    )


def _conversation(problem: Problem) -> str:
    return json.dumps(list(map(dict, problem.messages)), sort_keys=True) if problem.messages else ""


def _unless_blank(values: list[str]) -> tuple[str, ...] | None:
    return tuple(values) if any(values) else None


def write_totals(folder: Path, entry: Entry, counts: BenchmarkCounts, budgets: list[int]) -> None:
    """`budgets` are the problems' token budgets."""
    body = json.dumps({"counts": asdict(counts), "budgets": budgets}, default=np.ndarray.tolist)
    content = f'{{"made_from": "{_seal(folder, entry, body)}", "totals":\n{body}\n}}\n'
    with replacing(folder / _TOTALS) as file:
        file.write(content.encode())


def read_totals(folder: Path, entry: Entry) -> tuple[BenchmarkCounts, list[int]] | None:
    try:
        head, body, _ = (folder / _TOTALS).read_text().split("\n", 2)
        if _seal(folder, entry, body) not in head:
            return None
    except (OSError, ValueError):
        return None
    totals = json.loads(body)
    fields: dict[str, Any] = totals["counts"]
    fields |= {name: np.array(fields[name], np.int64) for name in ("n", "c")}
    fields |= {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    fields["stop_rule"] = fields["stop_rule"] and StopRule(**fields["stop_rule"])
    fields["drawing"] = Drawing(**fields["drawing"])
    fields["health"] = Health(
        **{k: v and np.array(v, np.int64) for k, v in fields["health"].items()}
    )
    return BenchmarkCounts(**fields), totals["budgets"]


def _seal(folder: Path, entry: Entry, body: str) -> str:
    """It covers the totals themselves too, so that damage to them is seen."""
    grades = sorted(
        (p.name, p.stat().st_size) for p in grades_folder(folder, entry.grader).iterdir()
    )
    made_from = [asdict(entry), file_digest(folder / PROBLEMS), list_parts(folder), grades]
    record = read_interruptions(folder)
    return digest([*made_from, record and vars(record), _SHAPE, body])
