"""Takes samples from the scheduler: grades them at once, and stores them every few seconds."""

import time
from collections import defaultdict, deque
from collections.abc import Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby, repeat
from operator import attrgetter, itemgetter

import numpy as np

from passk_eval.evaluation import Ints
from passk_eval.generation.demand import Need
from passk_eval.generation.plan import BenchmarkPlan
from passk_eval.generation.scheduler import Arrival, Scheduler
from passk_eval.generation.session import Session
from passk_eval.grading.grade import Grade, Outcome
from passk_eval.grading.pool import GradingPool
from passk_eval.models.engine import Sample
from passk_eval.runs.grades import PartGrades, gold_digest, grade_table
from passk_eval.runs.ledger import Interruptions
from passk_eval.runs.regrading import submit_samples
from passk_eval.runs.run import RunWriter
from passk_eval.runs.samples import PART_CHARACTERS, PART_SAMPLES, Part, StoredSample

STORE_EVERY_SECONDS = 10.0
# Past this, sampling waits for the grader, or memory would grow without end.
_MOST_UNGRADED_CHARACTERS = 1 << 30
# Twice as fast as the constructor, in a loop that meets every sample.
_stored_sample = partial(tuple.__new__, StoredSample)


@dataclass
class _Batch:
    plan: BenchmarkPlan
    opened: float = field(default_factory=time.monotonic)
    samples: list[StoredSample] = field(default_factory=list)
    tickets: list[int] = field(default_factory=list)
    grades: list[Future[list[Grade]]] = field(default_factory=list)
    characters: int = 0

    def is_due(self) -> bool:
        return (
            time.monotonic() - self.opened >= STORE_EVERY_SECONDS
            or len(self.samples) >= PART_SAMPLES
            or self.characters >= PART_CHARACTERS
        )


class Recorder:
    def __init__(
        self, writer: RunWriter, pool: GradingPool, session: Session, scheduler: Scheduler
    ) -> None:
        self.samples = self.tokens = 0
        self.redrawn = False
        """Whether any sample answered a retry."""
        self.reports_grades = False
        """Whether the scheduler is told verdicts: only a demand that adapts to them needs it."""
        self._writer, self._pool, self._session, self._scheduler = writer, pool, session, scheduler
        self._open: dict[BenchmarkPlan, _Batch] = {}
        self._awaiting_grades: deque[tuple[_Batch, Part]] = deque()
        self._golds: dict[BenchmarkPlan, list[int]] = {}
        self._failure: BaseException | None = None
        self._earlier = {each.plan: each.plan.ledger.interruptions for each in session.targets}
        self._doubted: dict[BenchmarkPlan, dict[str, Ints]] = defaultdict(dict)
        """By part, a row for each sample in doubt: its problem, index and ticket."""
        self._kept = {plan: np.zeros(len(plan.table), np.int64) for plan in self._earlier}
        self._write_failed = False

    def record(self, arrival: Arrival) -> None:
        by_plan: dict[BenchmarkPlan, list[Sample]] = defaultdict(list)
        done = 0
        for number, group in groupby(arrival.samples, attrgetter("task")):
            task, plan, row = self._session.targets[number]
            samples = list(group)
            _, indexes, texts, finishes, tokens, redrawn, verdicts = zip(*samples, strict=True)
            seeds = [task.first_seed + index for index in indexes]
            problem, id = repeat(row.number), repeat(row.problem.id)
            columns = problem, indexes, id, texts, finishes, tokens, seeds, redrawn, verdicts
            if plan not in self._open:
                self._open[plan] = _Batch(plan)
            batch = self._open[plan]
            batch.samples += map(_stored_sample, zip(*columns, strict=False))
            batch.tickets += arrival.tickets[done : done + len(samples)]
            batch.characters += sum(map(len, texts))
            by_plan[plan] += samples
            self.tokens += sum(tokens)
            self._session.new_tokens += sum(tokens)
            self.redrawn |= any(redrawn)
            done += len(samples)
        self.samples += len(arrival.samples)
        for plan, samples in by_plan.items():
            batch = self._open[plan]
            new = batch.samples[-len(samples) :]
            future = submit_samples(self._pool, plan.grader, plan.name, plan.table, new)
            batch.grades.append(future)
            future.add_done_callback(partial(self._graded, samples))

    def tick(self) -> None:
        if self._failure:
            raise self._failure
        if any(batch.is_due() for batch in self._open.values()):
            self.store_samples()
        while sum(b.characters for b, _ in self._awaiting_grades) > _MOST_UNGRADED_CHARACTERS:
            self.store_samples()
            wait(self._awaiting_grades[0][0].grades)
            self.store_grades()
        self.store_grades()

    def keep(self, needs: Sequence[Need]) -> None:
        """These are met. If nothing was lost, giving up on other samples picks none of theirs."""
        if not self._scheduler.has_lost_work:
            for need in needs:
                _, plan, row = self._session.targets[need.task.number]
                self._kept[plan][row.number] = need.end()

    def store_samples(self) -> None:
        """All that has arrived. A sample never waits for its grade."""
        failed_before, self._write_failed = self._write_failed, True
        while self._open:
            # Taken out first: a write that fails late must not be made twice.
            self._store(self._open.popitem()[1])
        # Otherwise samples are lost that the scheduler takes for stored, and all doubts remain.
        if not failed_before:
            self._record_doubts()
            self._write_failed = False

    def store_grades(self) -> bool:
        """Store the grades of each part that has them all, and say if none is left."""
        while self._awaiting_grades:
            batch, part = self._awaiting_grades[0]
            if not all(future.done() for future in reversed(batch.grades)):
                return False
            plan = batch.plan
            if plan not in self._golds:
                self._golds[plan] = [gold_digest(row.problem) for row in plan.table]
            grades = [grade for future in batch.grades for grade in future.result()]
            graded = PartGrades(part, grade_table(batch.samples, grades, self._golds[plan]))
            self._writer.save_grades(plan.name, plan.entry.grader, graded)
            plan.ledger.add(graded)
            self._awaiting_grades.popleft()
        return True

    def _graded(self, samples: Sequence[Sample], future: Future[list[Grade]]) -> None:
        if future.exception():
            self._failure = self._failure or future.exception()
        elif self.reports_grades:
            verdicts = [grade.outcome is Outcome.CORRECT for grade in future.result()]
            self._scheduler.post_grades(samples, verdicts)

    def _store(self, batch: _Batch) -> None:
        plan, writer = batch.plan, self._writer
        writer.note_engines(self._scheduler.versions)
        part, content = writer.new_part(plan.name, batch.samples, plan.table)
        # All of it is in doubt until the record says otherwise, in case we are killed in between.
        record = plan.ledger.interruptions
        self._save(plan, replace(record, in_doubt=record.in_doubt | {part.name: None}))
        writer.save_part(plan.name, part, content)
        keys = [list(map(itemgetter(field), batch.samples)) for field in (0, 1)]
        self._doubted[plan][part.name] = np.array([*keys, batch.tickets]).T
        self._awaiting_grades.append((batch, part))
        self._session.new_samples[plan.name] += len(batch.samples)

    def _record_doubts(self) -> None:
        unanswered = defaultdict(list)
        for number, index in self._scheduler.unanswered():
            _, plan, row = self._session.targets[number]
            unanswered[plan].append([row.number, index])
        for plan, earlier in self._earlier.items():
            doubted = {}
            for name, rows in self._doubted[plan].items():
                problems, indexes, tickets = rows.T
                still = self._scheduler.in_doubt(tickets) & (indexes >= self._kept[plan][problems])
                if still.any():
                    doubted[name] = rows[still]
            self._doubted[plan] = doubted
            keys = {name: rows[:, :2].tolist() for name, rows in doubted.items()}
            abandoned = earlier.abandoned + unanswered[plan]
            self._save(
                plan, replace(earlier, abandoned=abandoned, in_doubt=earlier.in_doubt | keys)
            )

    def _save(self, plan: BenchmarkPlan, record: Interruptions) -> None:
        if record != plan.ledger.interruptions:
            self._writer.save_interruptions(plan.name, record)
            plan.ledger.hold_back(record)
