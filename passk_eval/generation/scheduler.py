"""Keeps every replica's queue full, and hands samples on as they finish."""

import logging
import math
import queue
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from passk_eval.errors import PasskError
from passk_eval.evaluation import Flags, Ints
from passk_eval.finishes import plain_finish
from passk_eval.generation.demand import Demand, Need
from passk_eval.models.engine import Died, Event, Finished, Probed, Ready, Replica, Sample

log = logging.getLogger(__name__)

ATTEMPTS = 3
_TICK_SECONDS = 0.25
# The end is near when the work that is left would fill the replicas this many times.
_LAST_FILLINGS = 4
_PROBLEMS_IN_A_QUEUE = 64
_LEAST_PATIENCE_SECONDS = 60

Key = tuple[int, int]
"""A task's number, and the index of a sample."""


class Arrival(NamedTuple):
    samples: list[Sample]
    tickets: list[int]
    """Their places in the order in which samples were asked for."""


@dataclass(eq=False)
class _Slot:
    replica: Replica
    capacity: int = 0
    version: str = ""
    eager: bool = True
    held: dict[Key, int] = field(default_factory=dict)
    """With their tickets, the oldest first."""
    tickets: list[range] = field(default_factory=list)
    """All that it was ever given."""


class Scheduler:
    def __init__(
        self, replicas: Sequence[Replica], on_ready: Callable[[], None] = lambda: None
    ) -> None:
        self.demand = Demand()
        self.versions: set[str] = set()
        """Of the engines that have given samples."""
        self.random: bool | None = None
        """What a server's probe for randomness has found."""
        self.load_seconds = 0.0
        self.leaves_room = False
        """Whether another model could load beside this one."""
        self._slots = [_Slot(replica) for replica in replicas]
        self._on_ready = on_ready
        # Other threads only post here; all state is changed by the thread that calls `step`.
        self._inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._failures: Counter[Key] = Counter()
        self._next_ticket = 0
        self._lost_tickets: list[int] = []
        self._lost: list[Key] = []
        self._started = 0.0
        self._reserved_until = math.inf
        """Till then, a share of the work is kept for each replica that is still loading."""

    @property
    def places(self) -> int:
        """How many samples the engines that are ready run at once."""
        return sum(math.ceil(slot.capacity / 2) for slot in self._slots)

    @property
    def has_lost_work(self) -> bool:
        return bool(self._lost)

    def start(self) -> None:
        self._started = self.now()
        for slot in self._slots:
            slot.replica.start(partial(self._post, slot))

    def ask(self, needs: Sequence[Need], record: Callable[[Arrival], None]) -> None:
        """Nothing of an earlier request may still be under way."""
        self._record = record
        self._failures.clear()
        self._lost, self._lost_tickets = [], []
        self.demand.add(needs)

    def unanswered(self) -> list[Key]:
        """What a dead replica held, and what an interruption would abandon now."""
        return self._lost + [key for slot in self._slots for key in slot.held]

    def in_doubt(self, tickets: Ints) -> Flags:
        """Whether each was asked for after a sample that has not come, and may never."""
        oldest = [next(iter(slot.held.values())) for slot in self._slots if slot.held]
        later = tickets > min(oldest, default=self._next_ticket)
        return later | np.isin(tickets, self._lost_tickets)

    def post_grades(self, samples: Sequence[Sample], verdicts: Sequence[bool]) -> None:
        """From any thread."""
        self._inbox.put(partial(self._note_grades, samples, verdicts))

    def step(self, patience: float = _TICK_SECONDS) -> None:
        """Refill the replicas and take in their news; returns within a fraction of a second."""
        # Refilled in portions, which lets an engine share a prompt between samples.
        hungry = [s for s in self._slots if s.capacity - len(s.held) >= max(1, s.capacity // 8)]
        share = self._share_near_the_end() if hungry and len(self._slots) > 1 else None
        for slot in hungry:
            self._fill(slot, share)
        self._work_off_inbox(patience)

    def now(self) -> float:
        return time.monotonic()

    def _work_off_inbox(self, patience: float) -> None:
        deadline = time.monotonic() + _TICK_SECONDS
        try:
            self._inbox.get(timeout=patience)()
            while time.monotonic() < deadline:
                self._inbox.get_nowait()()
        except queue.Empty:
            pass

    def _fill(self, slot: _Slot, share: int | None) -> None:
        room, each = slot.capacity - len(slot.held), None
        if share:
            # A queue cannot be taken back, so all get as many samples, and alike ones: the answers
            # to one problem can be several times as long as those to another.
            room = min(room, share - len(slot.held))
            each = math.ceil(min(share, slot.capacity) / _PROBLEMS_IN_A_QUEUE)
        requests = self.demand.take(room, each=each)
        taken = sum(len(request.indexes) for request in requests)
        idle = min(room, slot.capacity // 2 - len(slot.held)) - taken
        requests += self.demand.take(idle, each=each, eager=slot.eager or self.demand.is_serial)
        if requests:
            keys = [(each.task.number, index) for each in requests for index in each.indexes]
            tickets = range(self._next_ticket, self._next_ticket + len(keys))
            self._next_ticket = tickets.stop
            slot.tickets.append(tickets)
            slot.held.update(zip(keys, tickets, strict=True))
            slot.replica.send(requests)

    def _share_near_the_end(self) -> int | None:
        """The most that a replica may hold, so that it queues nothing that another could run."""
        reserving = self.now() < self._reserved_until
        sharing = sum(bool(slot.capacity) or reserving for slot in self._slots)
        far = _LAST_FILLINGS * sharing * max(slot.capacity for slot in self._slots)
        left = self.demand.within_reach(far)
        return left // sharing + 1 if left < far else None

    def _post(self, slot: _Slot, event: Event) -> None:
        self._inbox.put(partial(self._handle, slot, event))

    def _handle(self, slot: _Slot, event: Event) -> None:
        match event:
            case Ready():
                self._on_ready()
                if not self.places:
                    self.load_seconds = self.now() - self._started
                    self.leaves_room = event.leaves_room
                    # One that takes twice as long as the first may never come.
                    patience = max(self.load_seconds, _LEAST_PATIENCE_SECONDS)
                    self._reserved_until = min(self._reserved_until, self.now() + patience)
                slot.capacity, slot.version, slot.eager = event.capacity, event.version, event.eager
            case Probed():
                self.random = event.random and self.random is not False
            case Finished():
                self._receive(slot, event.samples)
            case Died() if slot in self._slots:
                self._bury(slot, event.reason)

    def _receive(self, slot: _Slot, samples: Sequence[Sample]) -> None:
        good, failed = Arrival([], []), []
        for sample in samples:
            key = sample[:2]
            if key not in slot.held:
                continue  # It came late from a replica given up for dead, and is being redone.
            if not plain_finish(sample.finish_reason):
                failed.append(sample)
                continue
            if self._failures and key in self._failures:
                sample = sample._replace(redrawn=True)
            good.samples.append(sample)
            good.tickets.append(slot.held.pop(key))
        if good.samples:
            for task, count in Counter(map(attrgetter("task"), good.samples)).items():
                self.demand.arrived(task, count)
            self.versions.add(slot.version)
            self._record(good)
        for sample in failed:
            self._retry(slot, sample)

    def _retry(self, slot: _Slot, sample: Sample) -> None:
        """With the same seed: long answers fail more often, so a fresh draw would be biased."""
        key = (sample.task, sample.position)
        self._failures[key] += 1
        if self._failures[key] >= ATTEMPTS:
            raise PasskError(
                f"{self.demand.tasks[sample.task].name}: the engine ended sample "
                f"{sample.position} with {sample.finish_reason!r} {ATTEMPTS} times. "
                "See the engine's log for the cause."
            )
        del slot.held[key]
        self.demand.give_back(*key)

    def _bury(self, slot: _Slot, reason: str) -> None:
        self._slots.remove(slot)
        if slot.held:
            oldest = next(iter(slot.held.values()))
            self._lost += slot.held
            for tickets in slot.tickets:
                self._lost_tickets += range(max(tickets.start, oldest), tickets.stop)
        verb = "stopped" if slot.capacity else "did not start"
        if not self._slots:
            raise PasskError(f"{slot.replica.name} {verb}: {reason}")
        log.warning("%s %s: %s The others take its work.", slot.replica.name, verb, reason)
        for key in slot.held:
            self.demand.give_back(*key)
        slot.held.clear()
        slot.replica.close()

    def _note_grades(self, samples: Sequence[Sample], verdicts: Sequence[bool]) -> None:
        for sample, correct in zip(samples, verdicts, strict=True):
            self.demand.graded(sample.task, sample.position, correct)
