"""Grades samples that are already stored."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from itertools import groupby
from operator import attrgetter

from passk_eval.finishes import TIME_LIMIT, plain_finish
from passk_eval.grading.grade import Attempt, Grade, Outcome
from passk_eval.grading.grader import Grader
from passk_eval.grading.pool import GradingPool
from passk_eval.markers import left_open
from passk_eval.problems.benchmark import Problem
from passk_eval.progress import Meter
from passk_eval.runs.grades import PartGrades, gold_digest, grade_table
from passk_eval.runs.ledger import Ledger
from passk_eval.runs.problems import StoredProblem
from passk_eval.runs.run import RunWriter
from passk_eval.runs.samples import Part, StoredSample, read_part
from passk_eval.signals import deferred_interrupts

# Enough to keep the workers busy, and the bound on memory.
_SAMPLES_AHEAD = 20_000
_COMPRESSED_BYTES_AHEAD = 32 << 20
_QUIET_SECONDS = 5
_attempt = partial(tuple.__new__, Attempt)  # Twice as fast as the constructor.


def attempt(benchmark: str, problem: Problem) -> Attempt:
    """With no response yet."""
    return Attempt("", problem.gold, None, problem.text, problem.details, benchmark, problem.id)


def submit_samples(
    pool: GradingPool,
    grader: Grader,
    benchmark: str,
    table: Sequence[StoredProblem],
    samples: Sequence[StoredSample],
) -> Future[list[Grade]]:
    """A run's samples either all came with their verdicts, or none did."""
    if samples[0].verdict is None:
        attempts = []
        for number, group in groupby(samples, attrgetter("problem")):
            _, gold, _, *about, _ = attempt(benchmark, table[number].problem)
            about.append(left_open(table[number].prompt))
            attempts += [_attempt((x.response, gold, x.finish_reason, *about)) for x in group]
        return pool.submit(grader, attempts)
    grades = []
    for each in samples:
        outcome = Outcome.CORRECT if each.verdict else Outcome.WRONG
        if not each.verdict and each.finish_reason == TIME_LIMIT:
            outcome = Outcome.TIMED_OUT
        grades.append(Grade(outcome, truncated=plain_finish(each.finish_reason) == "length"))
    given: Future[list[Grade]] = Future()
    given.set_result(grades)
    return given


def grade_ungraded(
    pool: GradingPool,
    grader: Grader,
    name: str,
    ledger: Ledger,
    table: Sequence[StoredProblem],
    writer: RunWriter | None = None,
) -> None:
    """Into the ledger, and with a `writer` into the store."""
    total, done = sum(ledger.ungraded.values()), 0
    meter = Meter(f"grading {name}", quiet_seconds=_QUIET_SECONDS)
    with deferred_interrupts() as interrupted:
        for graded in _grade_parts(pool, grader, name, ledger, table):
            if writer:
                writer.save_grades(name, ledger.grader, graded)
            ledger.add(graded, saved=bool(writer))
            done += len(graded.table)
            if interrupted():
                break
            meter.report(done, total - done)
    meter.report(done, 0, final=True)


def _grade_parts(
    pool: GradingPool,
    grader: Grader,
    benchmark: str,
    ledger: Ledger,
    problems: Sequence[StoredProblem],
) -> Iterator[PartGrades]:
    golds = [gold_digest(row.problem) for row in problems]
    ahead: deque[tuple[Part, list[StoredSample], Future[list[Grade]]]] = deque()

    def oldest() -> PartGrades:
        part, samples, grades = ahead.popleft()
        return PartGrades(part, grade_table(samples, grades.result(), golds))

    for part in list(ledger.ungraded):
        samples = read_part(ledger.folder, part.name)
        ahead.append((part, samples, submit_samples(pool, grader, benchmark, problems, samples)))
        while len(ahead) > 1 and (
            ahead[0][2].done()
            or sum(len(waiting) for _, waiting, _ in ahead) > _SAMPLES_AHEAD
            or sum(waiting.size for waiting, _, _ in ahead) > _COMPRESSED_BYTES_AHEAD
        ):
            yield oldest()
    while ahead:
        yield oldest()
