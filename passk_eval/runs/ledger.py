"""Which samples of a benchmark exist, which count, and how each was graded; read without texts."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passk_eval.errors import PasskError
from passk_eval.evaluation import Ints
from passk_eval.grading.grade import Outcome
from passk_eval.runs.disk import Damaged, replacing, to_numpy
from passk_eval.runs.grades import PartGrades, gold_digest, read_grades
from passk_eval.runs.problems import StoredProblem
from passk_eval.runs.samples import Part, list_parts, part_path, read_keys

INTERRUPTIONS = "interruptions.json"

Keys = list[list[int]]
"""A problem's row and an index, for each sample."""
OUTCOMES = tuple(Outcome)
UNGRADED, ABSENT = -1, -2
_EMPTY: dict[str, tuple[int, Any]] = {
    "outcome": (ABSENT, np.int8),
    "stored": (ABSENT, np.int8),
    "part": (-1, np.int32),
    "unboxed": (0, np.bool_),
    "truncated": (0, np.bool_),
    "tokens": (0, np.int32),
    "response_crc": (0, np.uint32),
    "finish": (0, np.int8),
    "text_bytes": (0, np.int32),
    "redrawn": (0, np.bool_),
    "judged": (0, np.bool_),
}
_TRAITS = _EMPTY.keys() - {"outcome", "stored", "part"}


@dataclass(frozen=True, kw_only=True)
class Interruptions:
    """The samples that an interruption may have picked, which do not count.

    An interruption abandons long samples and keeps short ones, which are more often right. So a
    sample counts only once all that were begun before it are stored, and is in doubt until then.
    The record is kept up to date while sampling, since `kill -9` gives no notice.
    """

    abandoned: Keys = field(default_factory=list)
    """Asked for, and never received."""
    in_doubt: dict[str, Keys | None] = field(default_factory=dict)
    """By part, `None` for all of it. They count if a seed proves to give the same sample again."""
    set_aside: dict[str, Keys | None] = field(default_factory=dict)
    """Likewise, where it did not: these are drawn again."""

    def settled(self, seeds_repeat: bool) -> "Interruptions":
        if seeds_repeat:
            return replace(self, in_doubt={})
        return replace(self, in_doubt={}, set_aside=self.set_aside | self.in_doubt)


def write_interruptions(folder: Path, record: Interruptions) -> None:
    with replacing(folder / INTERRUPTIONS) as file:
        file.write(json.dumps(vars(record), separators=(",", ":")).encode() + b"\n")


def read_interruptions(folder: Path) -> Interruptions | None:
    """`None` where this release has drawn nothing."""
    path = folder / INTERRUPTIONS
    try:
        return Interruptions(**json.loads(path.read_bytes()))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError) as error:
        raise PasskError(
            f"{path} is damaged, and it says which samples count after an interruption. Restore "
            "it, or delete it and run the same generate command again."
        ) from error


class Ledger:
    """Each array has a slot for every (problem, sample index), so a sample cannot count twice."""

    def __init__(
        self,
        folder: Path,
        problems: Sequence[StoredProblem],
        grader: dict[str, Any],
        *,
        trusting: bool = True,
    ) -> None:
        """Unless `trusting`, stored grades are passed over, and every part is ungraded."""
        self.folder, self.grader = folder, grader
        self._trusting = trusting
        self._golds = np.array([gold_digest(row.problem) for row in problems], np.int64)
        self._planned = np.array([row.planned for row in problems], np.int64)
        self._forget()
        self.refresh()

    def _forget(self) -> None:
        self.parts: list[Part] = []
        self.ungraded: dict[Part, int] = {}
        """With the number of samples in each."""
        self.faults: dict[str, str] = {}
        """Parts that are damaged or missing, and which of the two."""
        self._sizes: dict[str, int] = {}
        self._unsaved: list[PartGrades] = []
        self._width = self._planned.copy()
        self._start = np.cumsum(self._width) - self._width
        self._end = int(self._width.sum())
        self._columns = {name: np.full(self._end, *each) for name, each in _EMPTY.items()}

    def __getitem__(self, column: str) -> NDArray[Any]:
        """By slot: "outcome", "part" (a position in `parts`), or a trait of the samples.

        "stored" is the outcome too, also of samples that an interruption keeps from counting.
        """
        return self._columns[column]

    def refresh(self) -> None:
        """Take in the parts and grades that have been stored since."""
        parts = list_parts(self.folder)
        if parts[: len(self.parts)] != self.parts:
            self._forget()
        new, self.parts = parts[len(self.parts) :], parts
        self._numbers = {part.name: number for number, part in enumerate(parts)}
        if new or self.ungraded or not parts:
            self._load({part.name: part for part in [*self.ungraded, *new]})
        # After the parts, since the record tells of a part before it is there.
        record = read_interruptions(self.folder)
        self.hold_back(record or Interruptions())
        self.records_interruptions = record is not None

    def add(self, grades: PartGrades, *, saved: bool = True) -> None:
        """Take in a new part, or the grades of an ungraded one."""
        number = self._numbers.setdefault(grades.part.name, len(self.parts))
        if number == len(self.parts):
            self.parts.append(grades.part)
        self._enter(number, grades.table, graded=True)
        self._leave_out()
        self.ungraded.pop(grades.part, None)
        if not saved:
            self._unsaved.append(grades)

    def hold_back(self, record: Interruptions) -> None:
        self.interruptions, self.records_interruptions = record, True
        self._leave_out()

    def in_doubt(self, problems: Sequence[int]) -> int:
        slots = self._slots_of(self.interruptions.in_doubt)
        if not len(slots):
            return 0
        starts = self._start[problems]
        ends = starts + self._width[problems]
        slots.sort()
        return int((slots.searchsorted(ends) - slots.searchsorted(starts)).sum())

    def set_aside(self) -> int:
        sizes = self._sizes
        parts = self.interruptions.set_aside.items()
        return sum(sizes.get(name, 0) if keys is None else len(keys) for name, keys in parts)

    def parts_by_problem(self) -> Iterator[list[str | None]]:
        """For each problem, the part that holds each index."""
        for start, width in zip(self._start.tolist(), self._width.tolist(), strict=True):
            numbers = self["part"][start : start + width].tolist()
            yield [self.parts[number].name if number >= 0 else None for number in numbers]

    def outcomes(self, problem: int, n: int) -> NDArray[np.int8]:
        """For indexes 0 to n-1: a position in OUTCOMES, UNGRADED or ABSENT."""
        known = self["outcome"][self.slots(problem, n)]
        return np.concatenate([known, np.full(n - len(known), ABSENT, np.int8)])

    def slots(self, problem: int, n: int) -> slice:
        start = int(self._start[problem])
        return slice(start, start + min(n, int(self._width[problem])))

    def unbroken(self, problem: int) -> int:
        """How many samples the problem has before its first gap."""
        return int((self.outcomes(problem, int(self._width[problem]) + 1) == ABSENT).argmax())

    def graded_parts(self, *, answers: bool = False) -> Iterator[PartGrades]:
        yield from self._unsaved
        fresh = {grades.part.name for grades in self._unsaved}
        for grades in read_grades(self.folder, self.grader, answers=answers):
            if grades.part.name not in fresh:
                yield grades

    def describe_faults(self) -> list[str]:
        return [f"{part_path(self.folder, name)} is {fault}" for name, fault in self.faults.items()]

    def _load(self, pending: dict[str, Part]) -> None:
        for part, table in self.graded_parts():
            if part.name not in self._numbers:
                self.faults[part.name] = "missing"
            elif pending.get(part.name, part) != part:
                del pending[part.name]
                self.faults[part.name] = "damaged"
            elif part.name in pending and self._trusting and self._is_current(table):
                self.ungraded.pop(pending.pop(part.name), None)
                self.faults.pop(part.name, None)
                self._enter(self._numbers[part.name], table, graded=True)
        for part in pending.values():
            if part in self.ungraded:
                continue
            try:
                keys = read_keys(self.folder, part.name)
                if not self._is_known(to_numpy(keys["problem"])):
                    raise Damaged("its problems are not this benchmark's")
            except Damaged:
                self.faults[part.name] = "damaged"
            else:
                self._enter(self._numbers[part.name], keys, graded=False)
                self.ungraded[part] = len(keys)

    def _leave_out(self) -> None:
        self["outcome"][:] = self["stored"]
        for held_back in (self.interruptions.in_doubt, self.interruptions.set_aside):
            self["outcome"][self._slots_of(held_back)] = ABSENT

    def _slots_of(self, by_part: Mapping[str, Keys | None]) -> Ints:
        """Of those samples that no later part has replaced."""
        found = [np.zeros(0, np.int64)]
        for name, keys in by_part.items():
            if name not in self._sizes:
                continue
            if keys is None:
                slots = np.arange(len(self["part"]))
            else:
                problems, indexes = np.array(keys, np.int64).reshape(-1, 2).T
                slots = self._start[problems] + indexes
            found.append(slots[self["part"][slots] == self._numbers[name]])
        return np.concatenate(found)

    def _is_known(self, problems: NDArray[Any]) -> bool:
        return bool(problems.max(initial=-1) < len(self._golds))

    def _is_current(self, table: Any) -> bool:
        problems = to_numpy(table["problem"])
        return self._is_known(problems) and np.array_equal(
            self._golds[problems], to_numpy(table["gold_digest"])
        )

    def _enter(self, part: int, table: Any, *, graded: bool) -> None:
        problems, indexes = to_numpy(table["problem"]), to_numpy(table["index"])
        if (indexes >= self._width[problems]).any():
            self._widen(problems, indexes)
        slots = self._start[problems] + indexes
        self._sizes[self.parts[part].name] = len(slots)
        # Where a sample was drawn again, the later part counts.
        latest = self["part"][slots] <= part
        rows = slice(None) if latest.all() else latest
        slots = slots[rows]
        self["part"][slots] = part
        self["stored"][slots] = _outcome_codes(table)[rows] if graded else UNGRADED
        for name in _TRAITS if graded else ():
            self[name][slots] = to_numpy(table[name])[rows]

    def _widen(self, problems: NDArray[Any], indexes: NDArray[Any]) -> None:
        """A problem with samples beyond its plan moves to larger slots at the end."""
        highest = np.full(len(self._width), -1)
        np.maximum.at(highest, problems, indexes)
        for problem in np.flatnonzero(highest >= self._width).tolist():
            old = self.slots(problem, self._width[problem])
            start, width = self._end, 1 << int(highest[problem]).bit_length()
            self._start[problem], self._width[problem], self._end = start, width, start + width
            for name, column in self._columns.items():
                if len(column) < self._end:
                    column = np.append(column, np.full(self._end, *_EMPTY[name]))
                column[start : start + old.stop - old.start] = column[old]
                column[old] = _EMPTY[name][0]
                self._columns[name] = column


def _outcome_codes(table: Any) -> NDArray[np.int8]:
    column = table["outcome"].combine_chunks()
    codes = np.array([OUTCOMES.index(name) for name in column.dictionary.to_pylist()], np.int8)
    return codes[to_numpy(column.indices)]
