"""Grades a file's responses as they stream by, with a bounded amount of text in flight."""

import pickle
import tempfile
import weakref
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future

from passk_eval.errors import PasskError
from passk_eval.grading.grade import Attempt, Grade
from passk_eval.grading.grader import Grader
from passk_eval.progress import Meter

_BATCH_SAMPLES = 1024
_BATCH_CHARACTERS = 2_000_000
_BATCHES_IN_FLIGHT = 16
_QUIET_SECONDS = 5


class Answers:
    """Each sample's extracted answer, in a temporary file, since they can be many and long."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(4_000_000)  # noqa: SIM115
        self._offsets: dict[str, list[int]] = defaultdict(list)
        weakref.finalize(self, self._file.close)

    def add(self, benchmark: str, answers: list[str | None]) -> None:
        try:
            self._offsets[benchmark].append(self._file.seek(0, 2))
            pickle.dump(answers, self._file)
            self._file.flush()
        except OSError as error:
            raise PasskError(
                f"cannot keep grades in {tempfile.gettempdir()}: {error.strerror}. "
                "Free some space there, or set TMPDIR."
            ) from None

    def in_order(self, benchmark: str) -> Iterator[str | None]:
        for offset in self._offsets[benchmark]:
            self._file.seek(offset)
            yield from pickle.load(self._file)


def grade_stream(
    attempts: Iterable[tuple[int, Attempt]],
    specs: Mapping[str, Grader],
    golds: Sequence[Attempt],
    *,
    total: int,
    workers: int | None,
) -> Iterator[tuple[str, list[int], list[Grade]]]:
    """From attempts with their rows to batches of a benchmark's rows with their grades, in order.

    `specs` has each benchmark's grader, and `golds` an attempt for each problem.
    """
    from passk_eval.grading.pool import GradingPool

    waiting: deque[tuple[str, list[int], Future[list[Grade]]]] = deque()
    meter, done = Meter("grading", quiet_seconds=_QUIET_SECONDS), 0

    def oldest() -> tuple[str, list[int], list[Grade]]:
        nonlocal done
        name, rows, future = waiting.popleft()
        grades = future.result()
        done += len(grades)
        meter.report(done, total - done)
        return name, rows, grades

    with GradingPool(workers) as pool:
        for spec in dict.fromkeys(specs.values()):
            pool.check_golds(spec, [gold for gold in golds if specs[gold.benchmark] == spec])
        for name, batch in _batches(attempts):
            if len(waiting) >= _BATCHES_IN_FLIGHT:
                yield oldest()
            future = pool.submit(specs[name], [attempt for _, attempt in batch])
            waiting.append((name, [row for row, _ in batch], future))
        while waiting:
            yield oldest()
    meter.report(done, 0, final=True)


def _batches(
    attempts: Iterable[tuple[int, Attempt]],
) -> Iterator[tuple[str, list[tuple[int, Attempt]]]]:
    batches = defaultdict(list)
    samples = characters = 0
    for row, attempt in attempts:
        batches[attempt.benchmark].append((row, attempt))
        samples += 1
        characters += len(attempt.response)
        if samples >= _BATCH_SAMPLES or characters >= _BATCH_CHARACTERS:
            yield from batches.items()
            batches.clear()
            samples = characters = 0
    yield from batches.items()
