"""The grading pool, through which every sample, reward and single verdict is graded."""

import logging
import os
import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, Self

from passk_eval.errors import PasskError
from passk_eval.grading.grade import OTHER_GOLDS, Attempt, Grade, Outcome, name_problems
from passk_eval.grading.grader import ONLY_VERBATIM, Grader, Reading, with_opener, without_answer
from passk_eval.grading.processes import OVER_LIMIT, Job, Processes
from passk_eval.tables.cells import as_text
from passk_eval.tables.paths import structured

log = logging.getLogger(__name__)

_MOST_DEFAULT_WORKERS = 32
_MOST_REMEMBERED = 1_000_000
# For a grader that reads quickly, starting a process costs as much as a few dozen verdicts.
_VERDICTS_PER_PROCESS = 24
_ATTEMPTS_PER_JOB = 128
_SHORT_RESPONSE = 100
_ATTEMPTS_BEFORE_SHARING = 1500
"""Fewer are read before a process has started."""
_BEST_FIRST = {Outcome.CORRECT: 0, Outcome.TIMED_OUT: 1}


class GradingPool:
    """Safe in threads. Processes start when there is work for them, and stay until `close`."""

    def __init__(self, workers: int | None = None) -> None:
        if workers is not None and workers < 1:
            raise PasskError(f"--workers must be at least 1, not {workers}.")
        self._workers = workers or default_workers()
        self._lock = threading.Lock()
        self._queues: dict[Grader, _GraderQueue] = {}
        self._inherited: list[_GraderQueue] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(self, grader: Grader, attempts: Sequence[Attempt]) -> Future[list[Grade]]:
        """Returns at once. The grades come in the order of the attempts."""
        return self._queue(grader).submit(attempts, in_background=True)

    def grade(self, grader: Grader, attempts: Sequence[Attempt]) -> list[Grade]:
        return self._queue(grader).submit(attempts, in_background=False).result()

    def rewards(self, tasks: Sequence[tuple[Grader, Attempt]]) -> list[float]:
        """1.0 for each attempt that its grader finds correct, and 0.0 for any other outcome."""
        grades = {}
        for grader in dict.fromkeys(grader for grader, _ in tasks):
            attempts = [attempt for own, attempt in tasks if own == grader]
            grades[grader] = iter(self.grade(grader, attempts))
        return [float(next(grades[grader]).outcome is Outcome.CORRECT) for grader, _ in tasks]

    def gold_faults(self, grader: Grader, attempts: Sequence[Attempt]) -> list[tuple[Attempt, str]]:
        """The golds that the grader cannot use, each with the reason."""
        golds = [each for attempt in attempts for each in _for_each_gold(attempt)]
        return self._queue(grader).gold_faults(golds)

    def check_golds(self, grader: Grader, attempts: Sequence[Attempt]) -> None:
        """Refuses golds that the grader cannot use, and a plug-in that does not load."""
        faults = self.gold_faults(grader, attempts)
        if faults:
            raise PasskError(grader.refusal(faults))

    def close(self) -> None:
        """Futures that are still open fail."""
        with self._lock:
            queues, self._queues = self._queues, {}
        for queue in queues.values():
            queue.close()

    def survive_forks(self) -> None:
        """A forked child starts processes of its own, and leaves those of its parent alone."""

        def in_child() -> None:
            # Kept, so that no finalizer touches the parent's pipes.
            self._inherited += self._queues.values()
            self._queues = {}
            self._lock.release()

        os.register_at_fork(
            before=self._lock.acquire, after_in_parent=self._lock.release, after_in_child=in_child
        )

    def _queue(self, grader: Grader) -> "_GraderQueue":
        with self._lock:
            queue = self._queues.get(grader)
            # The error of one call must not fail all later ones.
            if queue is None or queue.processes.failure:
                queue = self._queues[grader] = _GraderQueue(grader, self._workers)
            return queue


def default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_DEFAULT_WORKERS)


class _Pending:
    """Grades that arrive in any order and from any thread, and the future that awaits them."""

    def __init__(self, size: int, conclude: Callable[[list[Grade]], list[Grade]] = list) -> None:
        self.future: Future[list[Grade]] = Future()
        self.future.set_running_or_notify_cancel()
        self._size, self._conclude = size, conclude
        self._grades: dict[int, Grade] = {}
        self.put({})

    def put(self, grades: dict[int, Grade]) -> None:
        self._grades.update(grades)
        if len(self._grades) == self._size:
            in_order = [self._grades[index] for index in range(self._size)]
            with suppress(InvalidStateError):  # Another thread was first.
                self.future.set_result(self._conclude(in_order))

    def fail(self, error: Exception) -> None:
        with suppress(InvalidStateError):
            self.future.set_exception(error)


class _GraderQueue:
    """One grader's work: it reads each response, and judges each distinct answer once."""

    def __init__(self, grader: Grader, workers: int) -> None:
        self._grader, self.processes = grader, Processes(grader, *grader.capacity(workers))
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="grading")
        self._submitted = self._started = self._read_in_bulk = 0
        self._lock = threading.Lock()
        self._verdicts = grader.kept_verdicts()
        self._waiting: dict[Hashable, list[tuple[_Pending, int, Grade]]] = {}
        self._usable_golds: set[int] = set()

    def close(self) -> None:
        self.processes.close()
        self._thread.shutdown()

    def submit(self, attempts: Sequence[Attempt], *, in_background: bool) -> Future[list[Grade]]:
        if any(OTHER_GOLDS in attempt.details for attempt in attempts):
            groups = list(map(_for_each_gold, attempts))
            attempts = [attempt for group in groups for attempt in group]
            pending = _Pending(len(attempts), partial(_best_of_each, groups))
        else:
            pending = _Pending(len(attempts))
        self._submitted += len(attempts)
        if in_background:
            self._thread.submit(self._start, pending, tuple(attempts))
        else:
            self._start(pending, attempts)
        return pending.future

    def gold_faults(self, attempts: Sequence[Attempt]) -> list[tuple[Attempt, str]]:
        doubtful = self._grader.golds_to_check(attempts)
        unchecked = [each for each in doubtful if _gold_key(each) not in self._usable_golds]
        if not unchecked:
            return []
        reasons = self.processes.ask("check_gold", unchecked, self._grader.golds_per_process)
        if len(self._usable_golds) > _MOST_REMEMBERED:
            self._usable_golds.clear()
        faults, verbatim = [], []
        for attempt, reason in zip(unchecked, reasons, strict=True):
            if reason is OVER_LIMIT:
                faults.append((attempt, "reading it takes too long"))
            elif reason in (None, ONLY_VERBATIM):
                self._usable_golds.add(_gold_key(attempt))
            else:
                faults.append((attempt, reason))
            if reason == ONLY_VERBATIM:
                verbatim.append(attempt)
        if verbatim:
            log.info(
                "The gold of %s cannot be read as mathematics, so only the same text matches it.",
                name_problems(verbatim),
            )
        return faults

    def _start(self, pending: _Pending, attempts: Sequence[Attempt]) -> None:
        if not self._grader.is_plugin:  # A plug-in may want the response as it is.
            attempts = [with_opener(each) if each.opener else each for each in attempts]
        backlog = self._submitted - self._started
        self._started += len(attempts)
        size = _ATTEMPTS_PER_JOB if self._grader.reads_quickly else 1
        parts = {first: attempts[first : first + size] for first in range(0, len(attempts), size)}
        if self._grader.reads_quickly and not self._is_worth_sharing(attempts, backlog):
            for first, part in parts.items():
                self._receive(pending, first, part, self.processes.failure)
            return
        self.processes.run(
            Job(("read_all", part), partial(self._receive, pending, first, part))
            for first, part in parts.items()
        )

    def _is_worth_sharing(self, attempts: Sequence[Attempt], backlog: int) -> bool:
        if self.processes.most < 2 or backlog < 2 * _ATTEMPTS_PER_JOB:
            return False
        if sum(len(each.response) for each in attempts) < _SHORT_RESPONSE * len(attempts):
            return False
        self._read_in_bulk += len(attempts)
        return self._read_in_bulk > _ATTEMPTS_BEFORE_SHARING

    def _receive(
        self, pending: _Pending, first: int, attempts: Sequence[Attempt], readings: Any
    ) -> None:
        """`readings` is `None` for attempts that are to be read here."""
        try:
            if isinstance(readings, Exception):
                raise readings
            if readings is OVER_LIMIT and not self._grader.reads_quickly:
                readings = [without_answer(Outcome.TIMED_OUT, each) for each in attempts]
            # Quick reading has no limit of its own, so where it runs must not change a grade.
            if readings is None or readings is OVER_LIMIT:
                readings = self._grader.read_all(attempts)
            self._judge(pending, first, attempts, readings)
        except Exception as error:
            pending.fail(error)

    def _judge(
        self,
        pending: _Pending,
        first: int,
        attempts: Sequence[Attempt],
        readings: Iterable[Reading],
    ) -> None:
        done = {}
        for index, (grade, key, work) in enumerate(readings, first):
            if key is None:
                done[index] = grade
                continue
            verdict = self._verdicts.get(key)
            if verdict is None:
                verdict = self._request(key, attempts[index - first], work, (pending, index, grade))
            if verdict is not None:
                done[index] = grade.with_verdict(verdict)
        pending.put(done)

    def _request(
        self, key: Hashable, attempt: Attempt, work: Any, waiter: tuple[_Pending, int, Grade]
    ) -> Grade | None:
        """The verdict, or `None` if the waiter will get it later."""
        if key not in self._waiting:
            verdict = self._grader.judge_at_once(work)
            if verdict is not None:
                self._remember(key, verdict)
                return verdict
        with self._lock:
            if key in self._verdicts:
                return self._verdicts.get(key)
            is_new = key not in self._waiting
            self._waiting.setdefault(key, []).append(waiter)
        if is_new:
            job = Job(("judge", (attempt._replace(response=""), work)), partial(self._settle, key))
            backlog = _VERDICTS_PER_PROCESS if self._grader.reads_quickly else 2
            self.processes.run([job], backlog)
        return None

    def _settle(self, key: Hashable, verdict: Any) -> None:
        if verdict is OVER_LIMIT:
            verdict = Grade(Outcome.TIMED_OUT)
        elif isinstance(verdict, Grade):
            self._grader.keep(key, verdict)
        if not isinstance(verdict, Exception):
            self._remember(key, verdict)
        with self._lock:
            waiters = self._waiting.pop(key)
        for pending, index, grade in waiters:
            if isinstance(verdict, Exception):
                pending.fail(verdict)
            else:
                pending.put({index: grade.with_verdict(verdict)})

    def _remember(self, key: Hashable, verdict: Grade) -> None:
        with self._lock:
            if len(self._verdicts) >= _MOST_REMEMBERED:
                self._verdicts.clear()
            self._verdicts[key] = verdict


def _for_each_gold(attempt: Attempt) -> list[Attempt]:
    if OTHER_GOLDS not in attempt.details:
        return [attempt]
    listed = structured(attempt.details[OTHER_GOLDS])
    if not isinstance(listed, list | tuple):
        listed = [attempt.details[OTHER_GOLDS]]
    others = [gold for gold in map(as_text, listed) if gold.strip()]
    return [attempt, *(attempt._replace(gold=gold) for gold in others)]


def _best_of_each(groups: Sequence[Sequence[Attempt]], grades: list[Grade]) -> list[Grade]:
    """A response is right if it matches any of its problem's golds."""

    def rank(grade: Grade) -> int:
        return _BEST_FIRST.get(grade.outcome, len(_BEST_FIRST))

    remaining = iter(grades)
    return [min(islice(remaining, len(group)), key=rank) for group in groups]


def _gold_key(attempt: Attempt) -> int:
    return hash((attempt.gold, attempt.problem, repr(attempt.details)))
