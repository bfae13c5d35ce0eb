"""Draws a few stored samples again, to see if their seeds give the same texts."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Literal, NamedTuple

from passk_eval.finishes import plain_finish
from passk_eval.generation.plan import BenchmarkPlan, PlannedTask
from passk_eval.models.engine import Task
from passk_eval.runs.counting import CORRECT_CODE
from passk_eval.runs.ledger import Ledger
from passk_eval.runs.samples import StoredSample, is_intact, read_part

Draw = Callable[[Sequence[tuple[Task, int]]], list[str]]
"""The texts of these samples, which are stored nowhere."""
ProbeResult = Literal["same", "other seeds", "other weights", "cannot tell"]

_FEWEST, _MOST = 8, 16
_MOST_REPEATS = 8
_LATEST_SAMPLES = 2000
_COINCIDENCE = 1e-3
"""Equal texts prove something only if they are less likely than this where seeds are ignored."""
_CROWD, _CROWD_TOKENS = 64, 32
_MOST_TOKENS_OFF = 500


class _Stored(NamedTuple):
    task: Task
    position: int
    text: str
    correct: bool
    room: int
    """Tokens of its budget that it left unused."""


class Probe:
    def __init__(self, targets: Sequence[PlannedTask]) -> None:
        by_plan: dict[BenchmarkPlan, dict[int, Task]] = defaultdict(dict)
        for target in targets:
            by_plan[target.plan][target.row.number] = target.task
        stored = [each for plan, tasks in by_plan.items() for each in _latest(plan, tasks)]
        self._texts = Counter((each.task.number, each.text) for each in stored)
        self._samples = Counter(each.task.number for each in stored)
        self._spare_number = len(targets)
        self.chosen = self._choose(stored)

    def run(self, draw: Draw, *, weights_may_differ: bool) -> ProbeResult:
        texts = draw(self._asked())
        if texts == [each.text for each in self.chosen]:
            return "same" if self._chance_of(self.chosen, texts) <= _COINCIDENCE else "cannot tell"
        # The commoner the new texts, the more often they must come again.
        chance = self._chance_of(self.chosen, texts)
        times = next((n for n in range(1, _MOST_REPEATS + 1) if chance**n <= _COINCIDENCE), 0)
        if not (weights_may_differ and times):
            return "other seeds"
        if any(draw(self._asked()) != texts for _ in range(times)):
            return "other seeds"
        # On a GPU a text depends on the batch that it is in. Such an engine agrees with itself
        # while it is idle, and not with what it gave under load.
        asked = self._asked()
        crowd = replace(asked[0][0], number=self._spare_number)
        crowd = replace(crowd, max_tokens=min(crowd.max_tokens, _CROWD_TOKENS))
        crowded = draw([*((crowd, index) for index in range(_CROWD)), *asked])
        return "other weights" if crowded[_CROWD:] == texts else "other seeds"

    def _asked(self) -> list[tuple[Task, int]]:
        """With a budget that changes no text, and is new to a gateway that caches by request."""
        tasks = {}
        for each in sorted(self.chosen, key=lambda each: -each.room):
            most = min(each.room // 2, _MOST_TOKENS_OFF)
            off = random.randint(min(most, 1), most)
            tasks[each.task.number] = replace(each.task, max_tokens=each.task.max_tokens - off)
        return [(tasks[each.task.number], each.position) for each in self.chosen]

    def _choose(self, stored: list[_Stored]) -> list[_Stored]:
        """Long ones, which part ways soonest; right and wrong, since either may be what changed.

        Where texts often repeat, rare ones are added.
        """
        stored.sort(key=lambda each: -len(each.text))
        by_kind: dict[tuple[bool, int], list[_Stored]] = defaultdict(list)
        for each in stored:
            by_kind[each.correct, each.task.number].append(each)
        # The longest of each problem, then the second longest of each, and so on.
        spread = [each for row in zip_longest(*by_kind.values()) for each in row if each]
        chosen = [each for each in spread if each.correct][: _FEWEST // 2]
        chosen += [each for each in spread if not each.correct][: _FEWEST // 2]
        for each in sorted(spread, key=lambda each: self._chance(each.task, each.text)):
            telling = self._chance_of(chosen, [one.text for one in chosen]) <= _COINCIDENCE
            if len(chosen) >= _MOST or (telling and len(chosen) >= _FEWEST):
                break
            if each not in chosen:
                chosen.append(each)
        return chosen

    def _chance_of(self, samples: Sequence[_Stored], texts: Sequence[str]) -> float:
        pairs = zip(samples, texts, strict=True)
        return math.prod(self._chance(each.task, text) for each, text in pairs)

    def _chance(self, task: Task, text: str) -> float:
        """That a fresh draw gives this text, going by the problem's stored samples."""
        return max(1, self._texts[task.number, text]) / (self._samples[task.number] + 1)


def _latest(plan: BenchmarkPlan, tasks: dict[int, Task]) -> list[_Stored]:
    ledger = plan.ledger
    if ledger.ungraded:  # Under this command's grader. The run's own has graded them.
        ledger = Ledger(ledger.folder, plan.table, plan.stored_grader)
    found: list[_Stored] = []
    for number in reversed(range(len(ledger.parts))):
        name = ledger.parts[number].name
        if name in ledger.faults or not is_intact(ledger.folder, name):
            continue
        for sample in read_part(ledger.folder, name):
            slot = ledger.slots(sample.problem, sample.position).stop
            if sample.problem in tasks and ledger["part"][slot] == number:
                correct = bool(ledger["stored"][slot] == CORRECT_CODE)
                task = tasks[sample.problem]
                room = _room(task, sample)
                found.append(_Stored(task, sample.position, sample.response, correct, room))
        if len(found) >= _LATEST_SAMPLES:
            break
    return found


def _room(task: Task, sample: StoredSample) -> int:
    if plain_finish(sample.finish_reason) == "length":
        return 0
    return max(0, task.max_tokens - (sample.tokens or len(sample.response.encode())))
