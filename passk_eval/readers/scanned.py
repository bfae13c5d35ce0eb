"""What is kept of a file's benchmark: its problems, a short row of facts for each sample, and
what the samples' numbers show."""

import re
import struct
import sys
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passk_eval.evaluation import Flags, Ints
from passk_eval.grading.grade import Grade, Outcome
from passk_eval.notices import Notice
from passk_eval.readers.answer_keys import AnswerKey
from passk_eval.readers.result_file import FileSample, ResultFile
from passk_eval.samples.arrangement import Arrangement, Rows, usual_groups
from passk_eval.samples.table import CODES, LONG_BYTES, STOPPED, finish_of, sums
from passk_eval.tables.limits import MAX_SAMPLES, too_many_samples
from passk_eval.tables.record import Row

OPENS_STRETCH, OPENS_FILE, OPENS_SEED, HAS_REASON, HAS_ANSWER, TRUNCATED, UNBOXED, JUDGED = (
    1 << bit for bit in range(8)
)
"""The bits of a row's marks. A stretch is a problem's rows with no other problem's between."""

UNKNOWN = -1
_ROW = np.dtype(
    [
        *[("marks", "u1"), ("outcome", "i1"), ("finish", "i1")],
        *[("number", "<i4"), ("tokens", "<i4"), ("text_bytes", "<i4"), ("text_hash", "<u4")],
    ]
)
_pack = struct.Struct("<BbbiiiI").pack
_LARGEST = 2**31 - 1
_CORRECT, _WRONG, _UNANSWERED = (
    CODES[each] for each in (Outcome.CORRECT, Outcome.WRONG, Outcome.UNANSWERED)
)
_BARE_ROWS = {
    outcome: [_pack(marks, outcome, STOPPED, *[UNKNOWN] * 3, 0) for marks in range(256)]
    for outcome in (_CORRECT, _WRONG)
}
"""Packed beforehand, since the longest files hold nothing but verdicts."""
_SHORTEST_PASS = 4
_NAMES_A_JOB = re.compile(r"(?i)seed|run|(?<![a-z])r?s\d")
_NUMBERS = 16_384
"""Higher ones are seeds, or count through the whole file."""


@dataclass(slots=True)
class ScannedProblem:
    id: str
    text: str
    key: AnswerKey
    place: str
    raw_gold: object
    file: ResultFile
    """The last that had it."""
    opener: str = ""
    """Of the reasoning, where the prompt began it."""
    conversation: str = ""
    n: int = 0
    stretches: int = 0
    packed: bytearray = field(default_factory=bytearray)

    def add(self, sample: FileSample, marks: int) -> int:
        """Gives the hash of its response, or 0."""
        self.n += 1
        if self.n > MAX_SAMPLES:
            raise too_many_samples(sample.place)
        outcome = _CORRECT if sample.correct else _WRONG
        response, reason, tokens = sample.response, sample.finish_reason, sample.tokens
        if response is reason is tokens is sample.answer is sample.index is None:
            self.packed += _BARE_ROWS[outcome][marks]
            return 0
        if sample.answer is not None:
            marks |= HAS_ANSWER
            if not sample.answer and not sample.correct:
                outcome = _UNANSWERED
        finish, text_bytes, text_hash = STOPPED, UNKNOWN, 0
        if reason is not None:
            marks |= HAS_REASON
            if reason == "length":
                marks |= TRUNCATED
        if response is not None:
            text = f"{self.id}\0{response}".encode(errors="surrogatepass")
            text_bytes, text_hash = len(text) - text.index(0) - 1, zlib.crc32(text)
        if response is not None or reason is not None:
            finish = finish_of(response, reason, tokens)
        number = UNKNOWN if sample.index is None else min(sample.index, _LARGEST)
        tokens = UNKNOWN if tokens is None else min(tokens, _LARGEST)
        self.packed += _pack(marks, outcome, finish, number, tokens, text_bytes, text_hash)
        return text_hash


@dataclass
class ScannedBenchmark:
    """Its arrays may be asked for once the scan has ended."""

    task: str
    """Its name in the file."""
    own_verdicts: bool
    files: list[ResultFile]
    settings: dict[str, Any]
    first: Row
    problems: dict[str, ScannedProblem] = field(default_factory=dict)
    seed_column: str | None = None
    """Followed while it has so few values that they may be training seeds."""
    seeds: set[str] = field(default_factory=set)
    last_seeds: dict[str, str] = field(default_factory=dict)
    """By problem."""

    @cached_property
    def n(self) -> Ints:
        return np.array([problem.n for problem in self.problems.values()], np.int64)

    @cached_property
    def starts(self) -> dict[str, int]:
        """Each problem's first row."""
        return dict(zip(self.problems, (np.cumsum(self.n) - self.n).tolist(), strict=True))

    @cached_property
    def rows(self) -> NDArray[np.void]:
        """Problem by problem, each problem's in the order of the file."""
        packed = bytearray()
        for problem in self.problems.values():
            packed += problem.packed
            problem.packed.clear()
        return np.frombuffer(packed, _ROW)

    @cached_property
    def answers(self) -> NDArray[np.object_]:
        """What our grader found in each row."""
        return np.empty(len(self.rows), object)

    @property
    def correct(self) -> Flags:
        return self.rows["outcome"] == _CORRECT

    def marked(self, bit: int) -> Flags:
        return self.rows["marks"] & bit > 0

    def has(self, column: str) -> bool:
        return bool((self.rows[column] != UNKNOWN).all())

    @cached_property
    def places(self) -> NDArray[np.int32]:
        """Each row's place in its problem: by sample number if each has its own, else as filed."""
        places = np.empty(len(self.rows), np.int32)
        for problem, start in zip(self.problems.values(), self.starts.values(), strict=True):
            numbers = self.rows["number"][start : start + problem.n]
            known, ranks = np.unique(numbers, return_inverse=True)
            if known[0] == UNKNOWN or len(known) < problem.n:
                ranks = np.arange(problem.n)
            places[start : start + problem.n] = ranks
        return places

    def by_number(self, values: NDArray[Any]) -> NDArray[Any]:
        """A value for each row, put in the order of `places`."""
        ordered = np.empty_like(values)
        ordered[np.repeat(np.cumsum(self.n) - self.n, self.n) + self.places] = values
        return ordered

    def enter(self, rows: list[int], grades: Sequence[Grade]) -> None:
        self.rows["outcome"][rows] = [CODES[grade.outcome] for grade in grades]
        self.answers[rows] = [grade.answer and sys.intern(grade.answer) for grade in grades]
        marks = [TRUNCATED * x.truncated | UNBOXED * x.unboxed | JUDGED * x.judged for x in grades]
        self.rows["marks"][rows] |= np.array(marks, np.uint8)

    def kept(self, n: int | None, *, at_random: bool) -> Flags:
        """The rows that `-n` keeps. Rows may be filed, and even numbered, as they finished, so the
        first ones favour short answers."""
        if n is None:
            return np.ones(len(self.rows), np.bool_)
        if not at_random:
            return self.places < n
        kept = np.empty(len(self.rows), np.bool_)
        for problem, start in zip(self.problems.values(), self.starts.values(), strict=True):
            seed = zlib.crc32(problem.id.encode(errors="surrogatepass"))
            # This generator's stream is frozen, so a verdict is the same under every NumPy.
            lots = np.random.RandomState(seed).permutation(problem.n)
            span = slice(start, start + problem.n)
            kept[span] = lots[self.places[span]] < n
        return kept

    def arranged(self) -> Rows:
        n, starts = self.n, self.marked(OPENS_FILE)
        in_files, stretches = starts.sum(), self.marked(OPENS_STRETCH).sum()
        # Within one file, files may have been concatenated, or a column may name each row's seed.
        for bit in (OPENS_STRETCH, OPENS_SEED) if self.seed_column else (OPENS_STRETCH,):
            if starts.sum() == len(n) and _SHORTEST_PASS * self.marked(bit).sum() <= n.sum():
                starts = self.marked(bit)
        groups = usual_groups(n, starts)
        # Files of uneven sizes may be one job's output, split by time.
        if not groups and not (in_files > len(n) and _are_of_several_jobs(self.files)):
            starts = Arrangement().starts(n)
        interleaved = bool(stretches > max(2 * in_files, n.sum() / 16))
        return Rows(n, self.correct, starts, Arrangement(groups, interleaved))

    def digests(self, kept: Flags) -> Ints:
        """For each problem, a sum over its responses or else its verdicts, whatever their order."""
        values = self.rows["text_hash"] if self.has("text_bytes") else self.correct
        return sums(self.n, values * kept)


def _are_of_several_jobs(files: Sequence[ResultFile]) -> bool:
    names = {re.sub(r"\d", "", file.path.name) for file in files}
    folders = {file.path.parent for file in files}
    return len(folders) > 1 or len(names) > 1 or any(map(_NAMES_A_JOB.search, names))


def numbering_notices(
    benchmark: ScannedBenchmark, samples: Iterator[tuple[str, FileSample, int]]
) -> list[Notice]:
    """Its `samples` are read again only to tell where a repeated row stands."""
    if (benchmark.rows["number"] == UNKNOWN).all():
        return []
    return [*_gaps(benchmark), *_repeats(benchmark, samples)]


def _gaps(benchmark: ScannedBenchmark) -> Iterator[Notice]:
    """A problem lacks a number that others have, and has a higher one."""
    numbered = []
    known = np.zeros(_NUMBERS, np.bool_)
    for problem, start in zip(benchmark.problems.values(), benchmark.starts.values(), strict=True):
        numbers = np.sort(benchmark.rows["number"][start : start + problem.n])
        if numbers[0] != UNKNOWN and numbers[-1] < _NUMBERS and np.diff(numbers).all():
            numbered.append((problem, numbers))
            known[numbers] = True
    if sum(problem.n for problem, _ in numbered) == known.sum():
        return  # The numbers run through the whole file.
    known_up_to = np.cumsum(known)
    for problem, numbers in numbered:
        if known_up_to[numbers[-1]] > problem.n:
            absent = np.setdiff1d(np.flatnonzero(known), numbers)[0]
            yield Notice(
                "missing_samples",
                f"{problem.place}: problem {problem.id} lacks sample {absent}, though it has later "
                "ones. Samples that go missing tend to be long and wrong, so the score may be too "
                "high. Complete the file.",
            )
            return


def _repeats(
    benchmark: ScannedBenchmark, samples: Iterator[tuple[str, FileSample, int]]
) -> Iterator[Notice]:
    """Two batches may both be numbered from 0. Then some samples of one number differ."""
    rows, correct = benchmark.rows, benchmark.correct
    numbers = rows["number"]
    keys = np.cumsum(benchmark.marked(OPENS_FILE)) * _NUMBERS + numbers
    if (keys[1:] > keys[:-1]).all():
        return
    numbered = np.flatnonzero((numbers != UNKNOWN) & (numbers < _NUMBERS))
    _, first, which = np.unique(keys[numbered], return_index=True, return_inverse=True)
    earlier = numbered[first[which]]
    again = numbered[earlier != numbered]
    if not len(again):
        return
    earlier = earlier[earlier != numbered]
    copy = (rows["text_hash"][again] == rows["text_hash"][earlier]) & (
        correct[again] == correct[earlier]
    )
    is_repeat = np.zeros(len(rows), np.bool_)
    is_repeat[again] = True
    whole_batches = (2 * sums(benchmark.n, is_repeat) >= benchmark.n).all()
    # Batches of bare wrong verdicts are alike, and yet no copies.
    telling = (correct[again] | (rows["text_bytes"][again] > 0)).any()
    long_copies = copy & (rows["text_bytes"][again] >= LONG_BYTES)
    sample = next(sample for _, sample, row in samples if row == again[0])
    found = f"{sample.place}: sample {sample.index} of problem {sample.id} is there twice."
    if (copy.all() and (telling or not whole_batches)) or long_copies.mean() >= 0.5:
        remedy = f"Rows that were written twice count twice ({len(again):,} of them)"
        yield Notice("repeated_samples", f"{found} {remedy}; remove the copies.")
    else:
        yield Notice(
            "reused_numbers", f"{found} The repeated rows differ, so each counts as a sample."
        )
