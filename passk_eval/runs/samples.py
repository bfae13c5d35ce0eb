"""samples/*.parquet: parts that are written once and never changed."""

import hashlib
import json
import os
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from passk_eval.digest import file_digest
from passk_eval.errors import PasskError
from passk_eval.runs.disk import (
    Damaged,
    arrow_table,
    disk_faults,
    make_folder,
    open_parquet,
    parquet_bytes,
)

# A part is read whole, so these bound the memory of every later command.
PART_SAMPLES = 50_000
PART_CHARACTERS = 32 << 20

_DIGEST_LENGTH = 16
_FOOTER = b"redrawn and verdict"
_SCHEMA = pa.schema(
    {
        "problem": pa.int32(),
        "index": pa.int32(),
        "id": pa.string(),
        "response": pa.large_string(),
        "finish_reason": pa.string(),
        "tokens": pa.int32(),
        "seed": pa.int64(),
    }
)


class StoredSample(NamedTuple):
    problem: int
    position: int
    id: str
    response: str
    finish_reason: str | None
    tokens: int | None
    seed: int | None
    redrawn: bool = False
    verdict: bool | None = None
    """Of a sample that came with one, and so meets no grader."""


class Part(NamedTuple):
    name: str
    size: int


def new_part(
    samples: Sequence[StoredSample], first_seed: int, earlier: Sequence[Part]
) -> tuple[Part, bytes]:
    """The name is the time, which orders parts; the first row's problem with its `first_seed`,
    which tell whose part it is; and a digest, which shows damage."""
    *columns, redrawn, verdicts = zip(*samples, strict=True)
    table = arrow_table(dict(zip(_SCHEMA.names, columns, strict=True)), _SCHEMA)
    # In the footer, since `datasets` reads a folder only if all its parts have the same columns.
    if any(redrawn) or verdicts[0] is not None:
        table = table.replace_schema_metadata({_FOOTER: json.dumps([redrawn, verdicts])})
    content = parquet_bytes(table)
    digest = hashlib.sha256(content).hexdigest()[:_DIGEST_LENGTH]
    moment = time.time_ns() // 1000
    last = re.match(r"\d+", earlier[-1].name) if earlier else None
    if last:
        moment = max(moment, int(last[0]) + 1)  # Another machine's clock may be ahead.
    name = f"{moment}-p{samples[0].problem}s{first_seed:x}-{digest}.parquet"
    return Part(name, len(content)), content


def part_path(folder: Path, name: str) -> Path:
    return folder / "samples" / name


def list_parts(folder: Path) -> list[Part]:
    try:
        with os.scandir(folder / "samples") as entries:
            return sorted(
                Part(entry.name, entry.stat().st_size)
                for entry in entries
                if entry.name.endswith(".parquet") and not entry.name.startswith(".")
            )
    except FileNotFoundError:
        return []


def read_keys(folder: Path, name: str) -> Any:
    with open_parquet(part_path(folder, name)) as file:
        return file.read(["problem", "index"])


def named_origin(name: str) -> tuple[int, int] | None:
    """A problem of the part, and its first seed."""
    named = re.search(r"-p(\d+)s([\da-f]+)-", name)
    if named is None:
        return None
    return int(named[1]), int(named[2], 16)


def read_part(folder: Path, name: str) -> list[StoredSample]:
    path = part_path(folder, name)
    try:
        with open_parquet(path) as file:
            columns = [column.to_pylist() for column in file.read(_SCHEMA.names).columns]
            columns += json.loads((file.metadata.metadata or {}).get(_FOOTER, "[]"))
    except Damaged as error:
        raise PasskError(
            f"{path} is damaged ({error}). Restore it, or run the same generate command again "
            "to draw its samples anew."
        ) from error
    return list(map(StoredSample, *columns))


def is_intact(folder: Path, name: str) -> bool:
    return name.endswith(f"-{file_digest(part_path(folder, name))[:_DIGEST_LENGTH]}.parquet")


def set_aside(folder: Path, name: str) -> Path:
    target = folder / "damaged" / name
    with disk_faults(target):
        make_folder(target.parent)
        return part_path(folder, name).replace(target)
