"""grades/GRADER/*.parquet: a row for each sample, with all that counting needs and no response.

A part's grades are first a file of the same name. A writer that finishes merges those into one,
so that a run of days opens as fast as a run of minutes.
"""

import json
import logging
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from passk_eval.digest import digest
from passk_eval.grading.grade import Grade
from passk_eval.problems.benchmark import Problem
from passk_eval.runs import older
from passk_eval.runs.disk import WRITING, Damaged, arrow_table, open_parquet, replacing
from passk_eval.runs.samples import Part, StoredSample, list_parts, part_path
from passk_eval.samples.table import finish_of

log = logging.getLogger(__name__)

_MERGED = "merged.parquet"
_GROUP_ROWS = 250_000
_LONGEST_ANSWER = 10_000
SCHEMA = pa.schema(
    {
        "problem": pa.int32(),
        "index": pa.int32(),
        "outcome": pa.dictionary(pa.int32(), pa.string()),
        "answer": pa.large_string(),
        "unboxed": pa.bool_(),
        "truncated": pa.bool_(),
        "tokens": pa.int32(),
        "response_crc": pa.uint32(),
        "gold_digest": pa.int64(),
        "finish": pa.int8(),
        "text_bytes": pa.int32(),
        "redrawn": pa.bool_(),
        "judged": pa.bool_(),
    }
)


class PartGrades(NamedTuple):
    part: Part
    table: Any


def grades_folder(folder: Path, grader: dict[str, Any]) -> Path:
    return folder / "grades" / digest(grader)[:12]


def gold_digest(problem: Problem) -> int:
    """Tells when a grade was given against a gold that has since been corrected."""
    return int(digest([problem.gold, dict(problem.details)])[:15], 16)


def grade_table(
    samples: Sequence[StoredSample], grades: Sequence[Grade], gold_digests: Sequence[int]
) -> Any:
    problems, indexes, _, responses, reasons, tokens, _, redrawn, _ = zip(*samples, strict=True)
    outcomes, answers, unboxed, truncated, judged = zip(*grades, strict=True)
    texts = [response.encode(errors="replace") for response in responses]
    columns: dict[str, Sequence[Any]] = {
        "problem": problems,
        "index": indexes,
        "outcome": outcomes,
        "answer": [answer and answer[:_LONGEST_ANSWER] for answer in answers],
        "unboxed": unboxed,
        "truncated": truncated,
        "tokens": [count or 0 for count in tokens],
        "response_crc": list(map(zlib.crc32, texts)),
        "gold_digest": [gold_digests[problem] for problem in problems],
        "finish": list(map(finish_of, responses, reasons, tokens)),
        "text_bytes": list(map(len, texts)),
        "redrawn": redrawn,
        "judged": judged,
    }
    return arrow_table(columns, SCHEMA)


def read_grades(
    folder: Path, grader: dict[str, Any], *, answers: bool = True
) -> Iterator[PartGrades]:
    """Each part once: its own file is newer than the merged one."""
    place = grades_folder(folder, grader)
    seen = set()
    # In this order, a file that a writer merges and removes meanwhile is still found.
    for path in [*_unmerged(place), place / _MERGED]:
        try:
            for grades in _read(folder, path, answers):
                if grades.part.name not in seen:
                    seen.add(grades.part.name)
                    yield grades
        except FileNotFoundError:
            continue
        except Damaged:
            log.warning("%s is damaged; those samples count as not yet graded.", path)


def merge_grades(folder: Path, grader: dict[str, Any]) -> None:
    place = grades_folder(folder, grader)
    unmerged = _unmerged(place)
    if unmerged:
        parts = set(list_parts(folder))
        kept = (each for each in read_grades(folder, grader) if each.part in parts)
        write_grades(place / _MERGED, kept)
        for path in unmerged:
            path.unlink()


def _unmerged(place: Path) -> list[Path]:
    return sorted(path for path in place.glob("[!.]*.parquet") if path.name != _MERGED)


def write_grades(path: Path, parts: Iterable[PartGrades]) -> None:
    """The footer lists, for each row group, the parts that it holds."""
    listing: list[list[tuple[str, int, int]]] = []
    with replacing(path) as file, pq.ParquetWriter(file, SCHEMA, **WRITING) as writer:
        for group in _groups(parts):
            table = pa.concat_tables(grades.table for grades in group)
            writer.write_table(table.combine_chunks(), row_group_size=len(table))
            listing.append([(*grades.part, len(grades.table)) for grades in group])
        writer.add_key_value_metadata({"parts": json.dumps(listing)})


def _groups(parts: Iterable[PartGrades]) -> Iterator[list[PartGrades]]:
    group, rows = [], 0
    for grades in parts:
        group.append(grades)
        rows += len(grades.table)
        if rows >= _GROUP_ROWS:
            yield group
            group, rows = [], 0
    if group:
        yield group


def _read(folder: Path, path: Path, answers: bool) -> Iterator[PartGrades]:
    with open_parquet(path) as file:
        columns = [name for name in file.schema_arrow.names if answers or name != "answer"]
        for number, group in enumerate(json.loads(file.metadata.metadata[b"parts"])):
            table, start = file.read_row_group(number, columns), 0
            for name, size, rows in group:
                grades = table.slice(start, rows)
                if "finish" not in columns:
                    grades = older.todays_grades(grades, part_path(folder, name))
                yield PartGrades(Part(name, size), grades)
                start += rows
