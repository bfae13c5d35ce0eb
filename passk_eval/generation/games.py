"""Sampling for the sequential gate: rounds of games, or a steady flow of episodes."""

import math
import sys
import time
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np
from numpy.typing import NDArray

from passk_eval.evaluation import BenchmarkCounts, Evaluation, Ints
from passk_eval.generation.demand import CORRECT, MISSING, Need
from passk_eval.generation.plan import PlannedTask
from passk_eval.generation.recorder import Recorder
from passk_eval.generation.sampler import NeedsOf, sampling
from passk_eval.generation.scheduler import Arrival, Key, Scheduler
from passk_eval.generation.session import Session
from passk_eval.generation.turn import Turn
from passk_eval.grading.grade import Outcome
from passk_eval.models.engine import Task
from passk_eval.runs.counting import CORRECT_CODE, Selection, sample_table
from passk_eval.runs.ledger import Ledger
from passk_eval.runs.reading import drawing_of, evaluation_of
from passk_eval.samples.table import BLANK, CODES, FAILED, sums
from passk_eval.signals import deferred_interrupts
from passk_eval.stats.games import UNKNOWN, YES, GameRequest, Requests, Trait, still_open

ProblemKey = tuple[str, str]
"""A benchmark's name and an id."""

# How much of a game's likely length to ask for at once, with a busy engine and with an idle one.
_THRIFTY_SHARE, _EAGER_SHARE = 0.25, 0.75
_CARRIED_OVER = 0.25
"""Of the samples that a problem's earlier games took. What is left over serves its later ones."""
_POLL_SECONDS = 0.002
# Quick episodes are stored together, and not a part for each.
_LEAST_SECONDS = 0.2


class GamesNeed(Need):
    """A problem's next games, in one or more series that read the same samples."""

    adapts = is_serial = True

    def __init__(
        self, task: Task, verdicts: NDArray[np.int8], requests: Sequence[GameRequest]
    ) -> None:
        super().__init__(task, verdicts)
        self._tape = bytearray(
            np.where(verdicts == MISSING, np.uint8(UNKNOWN), verdicts == CORRECT)
        )
        self._correct: list[int] = np.flatnonzero(verdicts == CORRECT).tolist()
        self._known = len(verdicts) - self._lacking
        self._requests = list(requests)
        self._strike_off()

    def take(self, most: int, eager: bool) -> list[int]:
        return self._ask(most, self._reach(eager))

    def graded(self, index: int, correct: bool) -> None:
        if index < len(self._tape) and self._tape[index] == UNKNOWN:
            self._tape[index] = correct
            self._known += 1
            if correct:
                insort(self._correct, index)
            self._strike_off()

    def met(self) -> bool:
        return not self._requests

    def expected(self) -> int:
        return self._tape.count(UNKNOWN, 0, self._reach(eager=True))

    def _strike_off(self) -> None:
        left = (still_open(self._tape, each) for each in self._requests)
        self._requests = [each for each in left if each.games]

    def _reach(self, eager: bool) -> int:
        """A game is serial, so ask ahead: by a part of its likely length at the rate so far."""
        rate = (len(self._correct) + 1) / (self._known + 2)
        share = _EAGER_SHARE if eager else _THRIFTY_SHARE
        reach = 0
        for games, k, start in self._requests:
            before = bisect_left(self._correct, start)
            unsolved = games - (len(self._correct) - before)
            if unsolved <= 0:
                end = self._correct[before + games - 1] + 1
            else:
                length = min(k, 1 / rate)
                # Many games together are seldom much shorter than is likely.
                sure = max(share * unsolved, unsolved - math.sqrt(unsolved))
                ahead = max(unsolved, sure * length) + _CARRIED_OVER * start
                end = self._known + int(ahead)
            reach = max(reach, min(end, start + games * k))
        return reach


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
    """Games of episodes: the sides share the slots, and a free one takes the next game.

    Rounds would leave most slots waiting for the longest episode. Episodes stay open from one
    `advance` to the next, and are given up when `ending` closes.
    """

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


class MatchSampler:
    """A session for each side of a match, and its problems in its order."""

    def __init__(self, sessions: Sequence[Session], problems: Sequence[ProblemKey]) -> None:
        self.sessions, self._problems = sessions, problems
        self._seats: dict[int, tuple[list[PlannedTask], list[PlannedTask]]] = {}
        self.slots = 0
        if all(each.plays_episodes for each in sessions):
            self.slots = min(each.options.open_episodes for each in sessions)

    @contextmanager
    def locking(self) -> Iterator[None]:
        """Within it, `draw` may be called. Unless it is left by an error, the gate has ended."""
        self._flow: Flow | None = None
        with sampling(list(dict.fromkeys(self.sessions))) as self._sampler, ExitStack() as ending:
            self._ending = ending
            yield

    def draw(self, requests: Requests) -> None:
        """One round: each side in turn, until all that `requests` then gives for it is stored.

        Episodes have no rounds. It returns when some have ended, and others stay open.
        """
        needs = partial(self._needs, requests)
        if not self.slots:
            self._sampler.meet(needs)
            return
        if self._flow is None:
            self._sampler.begin_all()
            self._flow = Flow(self._sampler.turns, self.slots, self._ending)
        self._flow.advance(needs)

    def cost_of_a_round(self) -> float:
        """In samples, whatever its size; as measured on the last one."""
        return self._sampler.cost_of_a_round()

    def tape(self, side: int, problem: int, trait: Trait) -> bytes:
        """NO, YES or UNKNOWN for each index. A trait is an outcome, or one of those below."""
        ledger, slots = self._slots(side, problem)
        outcomes = ledger["outcome"][slots]
        if trait in ("truncated", "redrawn"):
            shown = ledger[trait][slots]
        elif trait == "blank":
            shown = np.isin(ledger["finish"][slots], (BLANK, FAILED)) & (outcomes != CORRECT_CODE)
        else:
            shown = outcomes == CODES[Outcome(trait)]
        return np.where(outcomes < 0, UNKNOWN, shown * YES).astype(np.uint8).tobytes()

    def tokens(self, side: int, problem: int) -> Ints:
        """By index."""
        ledger, slots = self._slots(side, problem)
        return ledger["tokens"][slots].astype(np.int64)

    def tokens_read(self, side: int, used: Ints) -> int:
        """Of the first `used` samples of each problem."""
        problems = np.flatnonzero(used).tolist()
        return sum(int(self.tokens(side, each)[: used[each]].sum()) for each in problems)

    def samples_read(self, side: int, used: Ints) -> Evaluation:
        """The first `used` samples of each problem. They are no basis for a score."""
        session, chosen = self.sessions[side], []
        for plan in session.plans:
            pairs = zip(self._targets(side), used.tolist(), strict=True)
            sizes = {each.row.number: n for each, n in pairs if n and each.plan is plan}
            if sizes:
                rows = [plan.table[number] for number in sizes]
                selection = Selection(plan.name, plan.ledger, rows, [*sizes.values()], None)
                chosen.append((selection, plan.entry))
        return evaluation_of(session.run, session.model.label, chosen)

    def first_samples(
        self, side: int, games: Iterable[tuple[int, int, int]]
    ) -> dict[str, BenchmarkCounts]:
        """From each game's (problem, first index, solved), by benchmark and problem: n games, c of
        them solved, and the health of their first samples."""
        played = defaultdict(list)
        for problem, start, won in games:
            played[problem].append((self._slots(side, problem)[1].start + start, won))
        session, targets = self.sessions[side], self._targets(side)
        counts = {}
        for plan in session.plans:
            problems = sorted(each for each in played if targets[each].plan is plan)
            if not problems:
                continue
            rows = [targets[each].row for each in problems]
            n = np.array([len(played[each]) for each in problems])
            slots, solved = np.concatenate([played[each] for each in problems]).T
            counts[plan.name] = BenchmarkCounts(
                name=plan.name,
                ids=tuple(row.problem.id for row in rows),
                n=n,
                c=sums(n, solved),
                health=sample_table(plan.ledger, rows, n, slots).health(),
                drawing=drawing_of(session.run, plan.entry, plan.ledger.set_aside()),
                origin="run",
            )
        return counts

    def _targets(self, side: int) -> list[PlannedTask]:
        """In the match's order. A session gets new ones when another command changes its run."""
        targets = self.sessions[side].targets
        if side not in self._seats or self._seats[side][0] is not targets:
            by_name = {(each.plan.name, each.row.problem.id): each for each in targets}
            self._seats[side] = targets, [by_name[problem] for problem in self._problems]
        return self._seats[side][1]

    def _slots(self, side: int, problem: int) -> tuple[Ledger, slice]:
        _, plan, row = self._targets(side)[problem]
        return plan.ledger, plan.ledger.slots(row.number, sys.maxsize)

    def _needs(self, requests: Requests, session: Session) -> list[Need]:
        merged: dict[int, list[GameRequest]] = defaultdict(list)
        # The same weights under two names are one session on several sides.
        sides = [side for side, each in enumerate(self.sessions) if each is session]
        for side in sides:
            for problem, asked in requests(side).items():
                merged[problem] += asked
        targets = self._targets(sides[0])
        needs: list[Need] = []
        for problem, asked in merged.items():
            target = targets[problem]
            most = max(start + games * k for games, k, start in asked)
            needs.append(GamesNeed(target.task, target.verdicts(most), asked))
        return needs
