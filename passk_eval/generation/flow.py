"""Games of episodes, without rounds: the sides share the slots, and a free one takes the next game.

An episode takes minutes, and some take twenty times as long as others. Rounds would leave most
slots waiting for the longest.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack

import numpy as np

from passk_eval.generation.demand import Need
from passk_eval.generation.recorder import Recorder
from passk_eval.generation.sampler import NeedsOf
from passk_eval.generation.scheduler import Arrival, Key, Scheduler
from passk_eval.generation.turn import Turn
from passk_eval.models.engine import Task
from passk_eval.signals import deferred_interrupts

_POLL_SECONDS = 0.002
# Quick episodes are stored together, and not a part for each.
_LEAST_SECONDS = 0.2


class _Handed(Need):
    """A problem's samples that were given a slot, until the scheduler takes them."""

    def __init__(self, task: Task) -> None:
        super().__init__(task, np.empty(0, np.int8))
        self.indexes: list[int] = []

    def take(self, most: int, eager: bool) -> list[int]:
        taken, self.indexes = self.indexes[:most], self.indexes[most:]
        return taken

    def met(self) -> bool:
        return False


class _Side:
    def __init__(self, turn: Turn, scheduler: Scheduler, recorder: Recorder) -> None:
        self.session, self.scheduler, self.recorder = turn.session, scheduler, recorder
        self.open: set[Key] = set()
        self.verdicts: dict[int, dict[int, bool]] = defaultdict(dict)
        """By task and index. The store counts one only when all begun before it have ended."""
        self._handed: dict[int, _Handed] = {}
        scheduler.ask([], self._arrive)

    def begin(self, task: Task, index: int) -> None:
        need = self._handed.setdefault(task.number, _Handed(task))
        need.indexes.append(index)
        self.open.add((task.number, index))
        self.scheduler.demand.add([need])

    def wanted(self, needs: Sequence[Need], eager: bool) -> list[tuple[float, Task, int]]:
        """The samples that were never begun, each with about how soon its game comes, from 0 to 1.

        The needs are in the order of their first games, and a problem's games are spread evenly.
        """
        wanted = []
        for place, need in enumerate(needs):
            number = need.task.number
            for index, correct in self.verdicts[number].items():
                need.graded(index, correct)
            indexes = need.take(need.end(), eager)
            for step, index in enumerate(indexes):
                if (number, index) not in self.open and index not in self.verdicts[number]:
                    wanted.append(((step + place / len(needs)) / len(indexes), need.task, index))
        return wanted

    def store(self) -> None:
        self.recorder.store_samples()
        self.recorder.store_grades()

    def _arrive(self, arrival: Arrival) -> None:
        self.recorder.record(arrival)
        for sample in arrival.samples:
            self.open.remove((sample.task, sample.position))
            self.verdicts[sample.task][sample.position] = bool(sample.correct)


class Flow:
    """Episodes stay open from one `advance` to the next, and are given up when `ending` closes."""

    def __init__(self, turns: Sequence[Turn], slots: int, ending: ExitStack) -> None:
        """The turns must have begun."""
        self._slots = slots
        self._sides = []
        for turn in turns:
            turn.settle_doubts()
            side = _Side(turn, *turn.open())
            ending.callback(side.store)
            self._sides.append(side)

    def advance(self, needs: NeedsOf) -> None:
        """Return when an episode has ended, which may be the one that decides."""
        with deferred_interrupts() as interrupted:
            try:
                self._play(self._in_order(needs), interrupted)
            finally:
                for side in self._sides:
                    side.store()

    def _in_order(self, needs: NeedsOf) -> list[tuple[_Side, Task, int]]:
        """What the games are sure to need, and then what they may, the earliest game first."""
        found = []
        for side in self._sides:
            own = needs(side.session)
            for eager in (False, True):
                for soon, task, index in side.wanted(own, eager):
                    found.append((eager + soon, side, task, index))
        return [each[1:] for each in sorted(found, key=lambda each: each[0])]

    def _play(self, coming: list[tuple[_Side, Task, int]], interrupted: Callable[[], bool]) -> None:
        coming.reverse()
        before, began = self._ended(), time.monotonic()
        while not interrupted():
            ended = self._ended() - before
            if ended and time.monotonic() - began >= _LEAST_SECONDS:
                return
            # Slots are filled only when all sides are ready, or the first would take them all.
            while coming and self._open() < self._slots and self._is_ready():
                side, task, index = coming.pop()
                side.begin(task, index)
            if not coming and (ended or not self._open()):
                return
            for side in self._sides:
                side.scheduler.step(_POLL_SECONDS)
                side.recorder.tick()

    def _is_ready(self) -> bool:
        return all(side.scheduler.places for side in self._sides)

    def _open(self) -> int:
        return sum(len(side.open) for side in self._sides)

    def _ended(self) -> int:
        return sum(side.recorder.samples for side in self._sides)
