"""Which samples to ask for next."""

import math
from bisect import insort
from collections import Counter, OrderedDict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from passk_eval.evaluation import StopRule
from passk_eval.models.engine import Request, Task

MISSING, WRONG, CORRECT = -1, 0, 1


class Need:
    """What one problem still lacks of its n samples."""

    adapts = False
    """Whether it wants to be told each verdict."""
    is_serial = False
    """Whether thrift would mean many small requests, one after another."""

    def __init__(self, task: Task, verdicts: NDArray[np.int8]) -> None:
        """`verdicts` has an entry for each sample index: MISSING, WRONG or CORRECT."""
        self.task = task
        self._unasked = bytearray(np.asarray(verdicts == MISSING).tobytes())
        self._lacking = self._unasked.count(1)

    @staticmethod
    def of_indexes(task: Task, indexes: list[int]) -> "Need":
        verdicts = np.full(max(indexes) + 1, WRONG, np.int8)
        verdicts[indexes] = MISSING
        return Need(task, verdicts)

    def take(self, most: int, eager: bool) -> list[int]:
        """The lowest indexes not yet asked for. `eager` says that the engine is running dry."""
        return self._ask(most, len(self._unasked))

    def give_back(self, index: int) -> None:
        self._unasked[index] = 1

    def arrived(self, count: int) -> None:
        self._lacking -= count

    def graded(self, index: int, correct: bool) -> None:
        """It may be told twice, or of a sample that an earlier need asked for."""

    def met(self) -> bool:
        return self._lacking == 0

    def expected(self) -> int:
        """About how many more samples will arrive."""
        return self._lacking

    def end(self) -> int:
        """No sample from this index on can be needed."""
        return len(self._unasked)

    def _ask(self, most: int, below: int) -> list[int]:
        indexes: list[int] = []
        start = self._unasked.find(1, 0, below)
        while len(indexes) < most and start >= 0:
            limit = min(below, start + most - len(indexes), len(self._unasked))
            end = self._unasked.find(0, start, limit)
            if end < 0:
                end = limit
            self._unasked[start:end] = bytes(end - start)
            indexes += range(start, end)
            start = self._unasked.find(1, end, below)
        return indexes


class StoppingNeed(Need):
    """A problem that stops at its r-th correct sample, in order of index.

    It asks ahead only as far as the missing correct samples are unlikely to turn up. Correct
    answers tend to come back first, which makes the rate look high, and so errs towards thrift.
    """

    adapts = True

    def __init__(self, task: Task, verdicts: NDArray[np.int8], rule: StopRule) -> None:
        super().__init__(task, verdicts)
        self._rule = rule
        self._ungraded = bytearray(self._unasked)
        self._correct: list[int] = np.flatnonzero(verdicts == CORRECT).tolist()
        self._known = len(verdicts) - self._lacking

    def take(self, most: int, eager: bool) -> list[int]:
        # The rate's posterior mean, or else a bound well above it.
        hits = len(self._correct) + 1
        rate = (hits + (0 if eager else 2 * math.sqrt(hits))) / (self._known + 2)
        return self._ask(most, self._reach(rate))

    def graded(self, index: int, correct: bool) -> None:
        if index >= len(self._ungraded) or not self._ungraded[index]:
            return
        self._ungraded[index] = 0
        self._known += 1
        if correct:
            insort(self._correct, index)

    def met(self) -> bool:
        return self._ungraded.find(1, 0, self.end()) < 0

    def expected(self) -> int:
        # By Jeffreys' prior, since many real problems are hardly ever solved.
        rate = (len(self._correct) + 0.5) / (self._known + 1)
        return self._ungraded.count(1, 0, self._reach(rate))

    def end(self) -> int:
        rule = self._rule
        if len(self._correct) < rule.after:
            return rule.planned_n
        return min(rule.planned_n, max(rule.floor, self._correct[rule.after - 1] + 1))

    def _reach(self, rate: float) -> int:
        """Where it would stop, at this rate of correct samples."""
        rule, correct = self._rule, len(self._correct)
        if correct >= rule.after:
            return self.end()
        ahead = int((rule.after - correct) / min(1.0, rate))
        return min(rule.planned_n, max(rule.floor, self._known + ahead))


class Demand:
    """The needs of all problems, served in turn."""

    def __init__(self) -> None:
        self.tasks: dict[int, Task] = {}
        self.unanswered = 0
        """Samples that were asked for, and have not come back."""
        self.is_serial = False
        self._needs: dict[int, Need] = {}
        # Problems that may have something to ask for.
        self._thrifty: OrderedDict[int, None] = OrderedDict()
        self._eager = self._thrifty.copy()
        self._guess: dict[int, int] = {}
        self._verdicts: Counter[int] = Counter()

    def add(self, needs: Iterable[Need]) -> None:
        self._verdicts.clear()
        for need in needs:
            if not need.met():
                self.is_serial = need.is_serial
                self._guess[need.task.number] = need.expected()
                self._needs[need.task.number], self.tasks[need.task.number] = need, need.task
                self._wake(need.task.number)

    def met(self) -> bool:
        return not self._needs

    def expected(self) -> int:
        """About how many more samples will arrive in all.

        Problems with few verdicts are taken to outgrow their first guess as the others have.
        """
        known = [task for task, seen in self._verdicts.items() if 2 * seen >= self._guess[task]]
        left = sum(self._needs[task].expected() for task in known if task in self._needs)
        guessed = sum(self._guess[task] for task in known)
        if not guessed:
            return self.within_reach()
        growth = (left + sum(self._verdicts[task] for task in known)) / guessed
        return left + round(growth * sum(self._guess[task] for task in self._needs.keys() - known))

    def within_reach(self, enough: float = math.inf) -> int:
        """The samples that the needs now count on; counting stops at `enough`."""
        total = 0
        for need in self._needs.values():
            total += need.expected()
            if total >= enough:
                break
        return total

    def take(self, most: int, *, each: int | None = None, eager: bool = False) -> list[Request]:
        """A problem that has given `each` samples goes to the end of the line."""
        line = self._eager if eager else self._thrifty
        taken: dict[int, list[int]] = {}
        while most > 0 and line:
            first = next(iter(line))
            need, wanted = self._needs.get(first), min(most, each or most)
            indexes = need.take(wanted, eager) if need else []
            if indexes:
                taken.setdefault(first, []).extend(indexes)
            if len(indexes) < wanted:
                del line[first]
            elif each:
                line.move_to_end(first)
            most -= len(indexes)
            self.unanswered += len(indexes)
        return [Request(self.tasks[task], indexes) for task, indexes in taken.items()]

    def give_back(self, task: int, index: int) -> None:
        self.unanswered -= 1
        need = self._needs.get(task)
        if need:
            need.give_back(index)
            self._wake(task)

    def arrived(self, task: int, count: int) -> None:
        self.unanswered -= count
        need = self._needs.get(task)
        if need:
            need.arrived(count)
            if need.met():
                del self._needs[task]

    def graded(self, task: int, index: int, correct: bool) -> None:
        need = self._needs.get(task)
        if need and need.adapts:
            need.graded(index, correct)
            self._verdicts[task] += 1
            if need.met():
                del self._needs[task]
            else:
                self._wake(task)

    def _wake(self, task: int) -> None:
        self._thrifty[task] = self._eager[task] = None
