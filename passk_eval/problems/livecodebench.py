"""LiveCodeBench's releases and date windows, which `--subset` chooses."""

import re
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import NamedTuple

from passk_eval.errors import PasskError
from passk_eval.problems.hub import download
from passk_eval.problems.record import Record
from passk_eval.tables.cells import as_text
from passk_eval.tables.record import Row
from passk_eval.tables.rows import read_rows

_ADDED = (400, 111, 101, 101, 167, 175)
"""The problems that each release has added."""
_RELEASES = re.compile(r"release_v(?P<upto>\d)|v(?P<first>\d)(?:_v(?P<last>\d))?")


class Subset(NamedTuple):
    releases: range | None = None
    """`None` if none was named, which means all."""
    first_day: date = date.min
    last_day: date = date.max

    def holds(self, record: Record) -> bool:
        if (self.first_day, self.last_day) == (date.min, date.max):
            return True
        cell = as_text(record.need("contest_date"))
        try:
            return self.first_day <= date.fromisoformat(cell[:10]) <= self.last_day
        except ValueError:
            raise record.error(f"contest_date is {cell!r}. Write it as 2024-08-01.") from None


def parse_subset(text: str | None) -> Subset:
    subset = Subset()
    for part in text.replace(" ", "").split(",") if text else ():
        try:
            if ".." in part:
                first, last = part.split("..")
                subset = subset._replace(
                    first_day=date.fromisoformat(first or str(date.min)),
                    last_day=date.fromisoformat(last or str(date.max)),
                )
            else:
                subset = subset._replace(releases=_releases(part))
        except ValueError:
            raise PasskError(
                f"livecodebench has no subset {part!r}. --subset takes a release with all before "
                "it (release_v1 to release_v6), what releases have added (v6, v4_v5), days "
                "(2024-08-01..2025-01-31), or both (release_v5,2024-08-01..)."
            ) from None
    return subset


def _releases(text: str) -> range:
    found = _RELEASES.fullmatch(text.replace("latest", f"v{len(_ADDED)}"))
    if not found:
        raise ValueError(text)
    first = int(found["first"] or 1)
    last = int(found["upto"] or found["last"] or first)
    if not 1 <= first <= last <= len(_ADDED):
        raise ValueError(text)
    return range(first, last + 1)


def hub_rows(source: str, subset: Subset, remedy: str) -> Iterator[Row]:
    """`datasets` refuses its loading script, so the files are fetched, each when it is needed."""
    for release in subset.releases or range(1, len(_ADDED) + 1):
        name = "test.jsonl" if release == 1 else f"test{release}.jsonl"
        count = 0
        for row in read_rows(Path(download(source, name, remedy))):
            count += 1
            yield row
        if count != _ADDED[release - 1]:
            raise PasskError(
                f"{name} of {source} has {count} problems, but {_ADDED[release - 1]} as published, "
                f"so scores would not match others'. Name another revision after the @. {remedy}"
            )
