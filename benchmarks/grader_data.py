"""The real responses on which the graders are measured."""

from dataclasses import dataclass
from pathlib import Path

from passk_eval.grading.catalog import find_grader
from passk_eval.grading.grade import Attempt, Grade
from passk_eval.grading.pool import GradingPool
from passk_eval.tables.cells import as_text
from passk_eval.tables.rows import read_rows


@dataclass(frozen=True)
class RealResponse:
    file: str
    attempt: Attempt
    source_correct: bool | None
    """The source's own automatic verdict: a guide, not the truth."""


def real_responses(data: Path) -> list[RealResponse]:
    """None of these files gives a finish reason."""
    responses = [
        RealResponse(
            path.name.partition(".")[0],
            Attempt(
                row.values["response"], as_text(row.values["gold"]), None, row.values["problem"]
            ),
            row.values["source_correct"],
        )
        for path in sorted((data / "responses").glob("*.jsonl.gz"))
        if not path.name.startswith("humaneval")
        for row in read_rows(path)
    ]
    responses += [
        RealResponse(
            "qwen25-math",
            Attempt(
                row.values["code"][0], as_text(row.values["answer"]), None, row.values["question"]
            ),
            row.values["score"][0],
        )
        for path in sorted((data / "formats" / "qwen25-math").glob("*/*.jsonl"))
        for row in read_rows(path)
    ]
    if not responses:
        raise SystemExit(f"There are no responses under {data}; give their folder with --data.")
    return responses


def grade_all(attempts: list[Attempt], grader: str, workers: int | None = None) -> list[Grade]:
    with GradingPool(workers) as pool:
        return pool.grade(find_grader(grader), attempts)
