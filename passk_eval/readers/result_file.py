"""What every reader hands over: facts about a file, and its samples."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from passk_eval.errors import PasskError
from passk_eval.evaluation import UNNAMED_BENCHMARK
from passk_eval.notices import Notice
from passk_eval.tables.cells import plain_name
from passk_eval.tables.limits import MAX_BENCHMARKS
from passk_eval.tables.messages import Messages, conversation
from passk_eval.tables.record import Block, Row
from passk_eval.tables.rows import Table

Values = Mapping[str, Any]
Getter = Callable[[Values], Any]

LETTER = re.compile(r"\(?([A-J])\)?")
"""The gold of a multiple-choice problem."""


class NotResults(PasskError):
    """The file lacks the columns of a result. In a folder it is passed over."""


class Unreadable(NotResults):
    """The file is no table at all. It is passed over only where it cannot be part of the run."""


class LeftOut(PasskError):
    """The file or task cannot be scored. Beside others that can, it becomes a warning."""


@dataclass(slots=True)
class FileSample:
    block: Block
    row: int
    benchmark: str
    id: str
    problem: str
    """Without a chat template or an instruction that the reader knows."""
    gold: Any
    """As the file has it. A tuple lists answers of which any one is right."""
    find_extras: Callable[[Values], Values]
    find_prompt: Getter
    response: str | None
    correct: bool | None
    """The file's own verdict; `None` leaves it to our grader."""
    answer: str | None
    """The final answer that the tool found: "" for none, `None` if the file does not say."""
    finish_reason: str | None
    tokens: int | None
    index: int | None

    @property
    def place(self) -> str:
        return self.block.place(self.row)

    @property
    def whole_row(self) -> Row:
        return Row(self.place, self.block.values(self.row), self.block.around)

    @property
    def extras(self) -> Values:
        """What else the file says of the problem, such as its choices."""
        return self.find_extras(self.block.values(self.row))

    @property
    def prompt(self) -> Messages | None:
        """All that the model saw, system turn included; `None` if the file does not say."""
        return conversation(self.find_prompt(self.block.values(self.row)))


@dataclass(frozen=True, kw_only=True)
class ResultFile:
    table: Table
    format: str
    samples: Callable[[], Iterator[FileSample]]
    """Reads the file anew."""
    tool: str | None = None
    """`None` for a plain file."""
    verdicts: str | None = None
    """The column that holds the file's own verdicts, if they are used."""
    natural_ids: bool = True
    """False for hashes of the text, and for row numbers, which other copies of a benchmark do
    not share. Such problems pair by their text."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    model: str | None = None
    step: int | None = None
    seed: str | None = None
    """Two files with one seed hold the same draws."""
    named_by_folder: bool = False
    """The tool keeps each benchmark in a folder of its name."""
    aligned: bool = False
    """Each file of a folder holds every problem once."""
    by_order: bool = False
    """Nothing but its place names a row's problem."""
    whose: Mapping[str, str] = field(default_factory=dict)
    """What a plain file's first row says of the weights, by column."""
    is_summary: bool = False
    """It may list again what the files beside it hold."""
    flags_used: Set[str] = frozenset()
    """The roles for which it has the column that a flag names."""

    @property
    def path(self) -> Path:
        return self.table.path

    @property
    def notices(self) -> list[Notice]:
        """Complete once `samples` has been read to its end."""
        return self.table.notices


def check_spelling(name: str, earlier: Collection[str], place: str) -> None:
    """Refuse a new name that would split a benchmark in two by accident."""
    if len(earlier) >= MAX_BENCHMARKS:
        raise PasskError(
            f"{place}: there are more benchmarks than the limit of {MAX_BENCHMARKS:,}. "
            "Name the column that really holds them with --benchmark-column."
        )
    if earlier and UNNAMED_BENCHMARK in (name, *earlier):
        raise PasskError(
            f"{place}: some rows name a benchmark, and others have none or `{UNNAMED_BENCHMARK}`. "
            "Name it on every row."
        )
    for other in earlier:
        if plain_name(other).rstrip(".") == plain_name(name).rstrip("."):
            raise PasskError(
                f"{place}: the benchmark `{name}` is spelled `{other}` further up. "
                "Spell it one way, or give the two clearly different names."
            )
