"""What a `-b` value stands for."""
# ruff: noqa: PTH110, PTH111 (pathlib raises on an overlong name, and on an unknown ~user)

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from os.path import exists, expanduser
from pathlib import Path

from passk_eval.errors import PasskError
from passk_eval.problems.catalog import ARITHMETIC, BUILTINS, CODE_BENCHMARKS, SUITES, builtin_name

_FILE_ENDING = re.compile(r"(\.(jsonl?|ndjson|csv|tsv|parquet|pq|txt))?(\.gz)?$", re.IGNORECASE)
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(@\w[\w./-]*)?")
_NAMED = re.compile(r"(\w[\w .:+-]*)=(.*)", re.DOTALL)
INSPECT = "inspect:"


@dataclass(frozen=True)
class BenchmarkSpec:
    name: str
    location: str | None = None
    """A path or a hub id; `None` for a built-in from its usual place."""
    named: bool = True
    """False when the name is only that of the file, and a benchmark column overrides it."""

    @property
    def inspect_task(self) -> str | None:
        if self.location and self.location.startswith(INSPECT):
            return self.location.removeprefix(INSPECT)
        return None

    @property
    def is_file(self) -> bool:
        path = self.location or "."
        return exists(path) and not Path(path).is_dir()


def parse_specs(values: Sequence[str]) -> list[BenchmarkSpec]:
    """Suites are expanded, and NAME=FILE takes the place of a suite's member of that name."""
    specs = [spec for value in values for spec in _parse(value.strip())]
    copies = {spec.name: spec for spec in specs if spec.named and spec.location}
    return list(dict.fromkeys(s if s.location else copies.get(s.name, s) for s in specs))


def _parse(value: str) -> list[BenchmarkSpec]:
    if not value:
        raise PasskError("-b is empty. Name a benchmark; `passk-eval benchmarks` lists them.")
    if value.startswith(INSPECT):
        file, _, task = value.removeprefix(INSPECT).partition("@")
        if not file:
            raise PasskError("-b inspect: names no task. Write inspect:FILE.py@NAME.")
        return [BenchmarkSpec(task or Path(file).stem, value, named=False)]
    key = value.casefold()
    if key in (*SUITES, *BUILTINS, ARITHMETIC):
        return [BenchmarkSpec(name) for name in SUITES.get(key, [key])]
    newer, named = _newer_builtin(value), _NAMED.fullmatch(value)
    if newer and not exists(value):
        return [BenchmarkSpec(newer)]
    if named and not exists(value):
        # A shell leaves the ~ in NAME=~/FILE alone.
        name, location = named[1].strip(), expanduser(named[2].strip())
        if not location:
            raise PasskError(f"-b {value} names no file. Write NAME=FILE.")
        return [BenchmarkSpec(name.casefold() if name.casefold() in BUILTINS else name, location)]
    location = expanduser(value)
    name = value.partition("@")[0]  # Another revision is the same benchmark.
    if exists(location) or _has_file_ending(location):
        name = _FILE_ENDING.sub("", Path(location).absolute().name, 1)
    return [BenchmarkSpec(name or value, location, named=False)]


def _newer_builtin(value: str) -> str | None:
    """These contests and code benchmarks go by many names, as hmmt_feb_2025 or humaneval+ do."""
    name = builtin_name(value) if re.fullmatch(r"[\w+-]+", value) else None
    return name if name in (*SUITES["contests"], *CODE_BENCHMARKS) else None


def check_location(location: str) -> None:
    """Refuse what is neither on disk nor shaped like a hub id, without asking the hub."""
    if exists(location) or (_HUB_ID.fullmatch(location) and not _has_file_ending(location)):
        return
    if "/" in location or _has_file_ending(location):
        raise PasskError(f"the problem file {location} does not exist. Check the path.")
    known = [*BUILTINS, ARITHMETIC, *SUITES]
    # A contest of another year is no slip of the hand.
    same_year = [name for name in known if _year(location) in ("", _year(name))]
    close = [name for name in [builtin_name(location)] if name]
    cutoff = 0.8 if _year(location) else 0.6  # Nor is another contest of that year.
    close = close or difflib.get_close_matches(location.casefold(), same_year, 1, cutoff)
    hint = "Repeat -b for each one. " if "," in location else ""
    hint = hint or (f"Did you mean {close[0]}? " if close else "")
    raise PasskError(
        f"{location!r} is not a built-in benchmark, a file, or a hub data set (OWNER/NAME). "
        f"{hint}The built-in ones and suites are {', '.join(known)}."
    )


def _year(name: str) -> str:
    found = re.search(r"(?<!\d)(?:19|20)?(\d\d)(?!\d)", name)
    return found[1] if found else ""


def _has_file_ending(location: str) -> bool:
    return _FILE_ENDING.sub("", location, 1) != location
