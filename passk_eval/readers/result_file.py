"""What every reader hands over: a file's samples, and what the file says of its model and its
sampling, under the names that stored runs use."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from passk_eval.errors import PasskError
from passk_eval.evaluation import UNNAMED_BENCHMARK
from passk_eval.notices import Notice
from passk_eval.tables.cells import as_text, plain_name
from passk_eval.tables.encoding import read_text
from passk_eval.tables.limits import MAX_BENCHMARKS
from passk_eval.tables.messages import Turns, conversation, opened_reasoning
from passk_eval.tables.paths import structured
from passk_eval.tables.record import Block, Fields, Row, dig
from passk_eval.tables.rows import Table

Getter = Callable[[Fields], Any]

LETTER = re.compile(r"\(?([A-J])\)?")
"""The gold of a multiple-choice problem."""
_PROMPT = re.compile(r"(?!.*(?:system|judge)).*prompt.*|input|messages")
_TABLE = re.compile(
    r"(\.(?:jsonl|ndjson|json|csv|tsv|parquet|xlsx|eval))(?:-async)?(?:\.gz)?\Z", re.I
)
_SPELLINGS = {
    "temperature": ("temperature",),
    "top_p": ("top_p",),
    "top_k": ("top_k",),
    "min_p": ("min_p",),
    "presence_penalty": ("presence_penalty",),
    "max_tokens": ("max_gen_toks", "max_new_tokens", "max_tokens", "max_completion_tokens"),
}
# We pass these on with --request-field. Each stands with the value that turns it off.
_REQUEST_FIELDS = {"repetition_penalty": 1, "frequency_penalty": 0, "reasoning_effort": None}
_HOLDS_SETTINGS = re.compile(r"(?<!judge_)(?:config|args|params|settings|sampling)$")
_END_OF_TEXT = re.compile(r"<[^<>\s]*(?:end|eo[st])[^<>\s]*>|</s>", re.IGNORECASE)


class NotResults(PasskError):
    """The file lacks the columns of a result. In a folder it is passed over."""


class NotATable(NotResults):
    """The file is no table at all. It is passed over only where it cannot be part of the run."""


class LeftOut(PasskError):
    """The file or task cannot be scored. Beside others that can, it becomes a warning."""


@dataclass(slots=True)
class FileSample:
    block: Block
    row: int
    item: int
    """Its place among the samples that the row lists."""
    benchmark: str
    id: str
    problem: str
    """Without a chat template or an instruction that the reader knows."""
    gold: Any
    """As the file has it. A tuple lists answers of which any one is right."""
    find_extras: Callable[[Fields], Fields]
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
    def extras(self) -> Fields:
        """What else the file says of the problem, such as its choices."""
        return self.find_extras(self.block.values(self.row))

    @property
    def prompt(self) -> Turns | None:
        """All that the model saw, system turn included; `None` if the file does not say."""
        return conversation(self.find_prompt(self.block.values(self.row)))

    @property
    def opener(self) -> str:
        """The marker, such as <think>, that the file shows the prompt to have left open."""
        values = self.block.values(self.row)
        # Only the rendered prompt has it, and that may stand beside the bare messages.
        prompts = [cell for name, cell in values.items() if _PROMPT.fullmatch(plain_name(name))]
        prompts += [self.find_prompt(values), conversation(self.problem)]
        return next(filter(None, map(opened_reasoning, prompts)), "")


@dataclass(frozen=True, kw_only=True)
class ResultFile:
    table: Table
    format: str
    samples: Callable[[], Iterator[FileSample]] = lambda: iter(())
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


def table_suffix(path: Path) -> str | None:
    found = _TABLE.search(path.name)
    return found[1].casefold() if found else None


def table_stem(path: Path) -> str:
    return _TABLE.sub("", path.name)


def natural_order(path: Path | str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))


def model_name(name: Any, revision: Any) -> str | None:
    """Tools put the logs of all revisions, which are often training steps, in one folder."""
    name, revision = as_text(name), as_text(revision)
    return (name if revision in ("", "main") else f"{name}@{revision}") or None


def arguments(given: Any) -> Any:
    """Tools record "temperature=0.6,top_p=0.9" as it was typed, or as a mapping."""
    given = structured(given)
    if not isinstance(given, str):
        return given
    return dict(each.strip().partition("=")[::2] for each in given.split(","))


def sampling_settings(given: Any, *, whole: bool = True) -> dict[str, Any]:
    """What the tool did not record is left out, since its default is not known.

    A `whole` record of a request that names no further field had none.
    """
    settings: dict[str, Any] = {}
    for name, keys in _SPELLINGS.items():
        for value in (_number(dig(given, key)) for key in keys):
            if value is not None:
                settings[name] = max(0, int(value)) if name in ("top_k", "max_tokens") else value
    if as_text(dig(given, "do_sample")).casefold() == "false" and not settings.get("temperature"):
        settings["temperature"] = 0.0
    for key in ("until", "stop", "stop_seqs", "stop_tokens"):
        stop = dig(given, key)
        if isinstance(stop, str | list):
            texts = {as_text(text) for text in ([stop] if isinstance(stop, str) else stop)}
            # The model's own end of text ends a sample, whether it is listed or not.
            settings["stop"] = sorted(text for text in texts if not _END_OF_TEXT.fullmatch(text))
    fields = {name: _number(dig(given, name)) for name in _REQUEST_FIELDS}
    fields["reasoning_effort"] = dig(given, "reasoning_effort")
    changed = {k: v for k, v in fields.items() if v is not None and v != _REQUEST_FIELDS[k]}
    if (whole and settings) or any(value is not None for value in fields.values()):
        settings["request_fields"] = changed
    return settings


def summary_settings(summary: Mapping[str, Any]) -> dict[str, Any]:
    """What stands beside a table's rows, or in a part of the summary such as `config`."""
    parts = [part for name, part in summary.items() if _HOLDS_SETTINGS.search(name)]
    found = [sampling_settings(part, whole=False) for part in (*parts, summary)]
    return {name: value for each in found for name, value in each.items()}


def _number(value: Any) -> float | None:
    try:
        number = float(as_text(value))
    except ValueError:
        return None
    return number if abs(number) < 1e12 else None


def read_side_file(*candidates: Path) -> Any:
    """The first summary that can be read, or `None`: the samples do not depend on it."""
    for path in candidates:
        try:
            return json.loads(read_text(path))
        except (PasskError, ValueError, RecursionError, OSError):
            continue
    return None
