"""problems.parquet: every problem that a benchmark of a run has ever had."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from passk_eval.digest import file_digest
from passk_eval.errors import PasskError
from passk_eval.problems.benchmark import Problem
from passk_eval.runs.disk import Damaged, arrow_table, open_parquet, parquet_bytes, replacing

PROBLEMS = "problems.parquet"
_SCHEMA = pa.schema(
    {
        "problem": pa.int32(),
        "id": pa.string(),
        "text": pa.large_string(),
        "gold": pa.large_string(),
        "details": pa.large_string(),
        "messages": pa.large_string(),
        "key": pa.string(),
        "prompt": pa.large_string(),
        "prompt_token_ids": pa.large_list(pa.int32()),
        "max_tokens": pa.int32(),
        "planned": pa.int32(),
        "rank": pa.int32(),
    }
)


@dataclass(frozen=True, kw_only=True)
class StoredProblem:
    number: int
    """Its row, which samples refer to. Rows are never removed: an edited problem gets a new one."""
    problem: Problem
    key: str
    """A digest of the id and all that was asked."""
    prompt: str = ""
    """For responses from a file, only the marker of reasoning that it left open."""
    token_ids: Sequence[int] = ()
    max_tokens: int = 0
    """The budget that it had, after the context took its share."""
    planned: int = 0
    """The samples that it should have; 0 once it has left the benchmark."""
    rank: int = 0
    """Its place in the benchmark."""


def write_problems(folder: Path, rows: Sequence[StoredProblem]) -> None:
    columns: dict[str, Sequence[Any]] = {
        "problem": [row.number for row in rows],
        "id": [row.problem.id for row in rows],
        "text": [row.problem.text for row in rows],
        "gold": [row.problem.gold for row in rows],
        "details": [json.dumps(dict(row.problem.details), default=str) for row in rows],
        "messages": [json.dumps(list(map(dict, row.problem.messages))) for row in rows],
        "key": [row.key for row in rows],
        "prompt": [row.prompt for row in rows],
        "prompt_token_ids": [row.token_ids for row in rows],
        "max_tokens": [row.max_tokens for row in rows],
        "planned": [row.planned for row in rows],
        "rank": [row.rank for row in rows],
    }
    with replacing(folder / PROBLEMS) as file:
        file.write(parquet_bytes(arrow_table(columns, _SCHEMA)))


def problems_stamp(folder: Path) -> str | None:
    """Changes whenever the file does."""
    try:
        return file_digest(folder / PROBLEMS)
    except FileNotFoundError:
        return None


def read_seed_keys(folder: Path) -> list[tuple[str, int]]:
    """Each row's key and budget, quickly."""
    with open_parquet(folder / PROBLEMS) as file:
        columns = file.read(["key", "max_tokens"]).to_pydict()
    return list(zip(columns["key"], columns["max_tokens"], strict=True))


def read_problems(folder: Path, *, prompts: bool = True) -> list[StoredProblem]:
    """Without the tokens of the `prompts`, faster and not fit to be written back."""
    path = folder / PROBLEMS
    skipped = () if prompts else ("prompt_token_ids",)
    try:
        with open_parquet(path) as file:
            records = file.read([n for n in _SCHEMA.names if n not in skipped]).to_pylist()
    except (Damaged, FileNotFoundError) as error:
        if isinstance(error, FileNotFoundError) and not any(folder.glob("samples/*.parquet")):
            return []
        raise PasskError(
            f"{path} is {'damaged' if path.exists() else 'missing'}, and the samples beside it "
            f"cannot be matched to prompts without it. Restore it, or move {folder} away and "
            "run generate again."
        ) from error
    return [
        StoredProblem(
            number=record["problem"],
            problem=Problem(
                record["id"],
                record["text"],
                record["gold"],
                json.loads(record["details"]),
                tuple(json.loads(record["messages"])),
            ),
            key=record["key"],
            prompt=record["prompt"],
            token_ids=record.get("prompt_token_ids", ()),
            max_tokens=record["max_tokens"],
            planned=record["planned"],
            rank=record["rank"],
        )
        for record in records
    ]


def planned_rows(table: Sequence[StoredProblem]) -> list[StoredProblem]:
    """The benchmark as it stands, in its order."""
    return sorted((row for row in table if row.planned), key=lambda row: row.rank)
