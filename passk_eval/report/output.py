"""Writing a result in every format that was asked for."""

import csv
import io
import json
import logging
import os
import struct
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any

from passk_eval.analysis.changes import with_largest_k
from passk_eval.analysis.comparison import Comparison
from passk_eval.analysis.gate import GateResult
from passk_eval.analysis.pick import Pick
from passk_eval.analysis.result import Result, records
from passk_eval.analysis.scores import Scores, for_people
from passk_eval.analysis.study import Study
from passk_eval.checks import source_notices
from passk_eval.checks.problems import digests_of
from passk_eval.errors import PasskError
from passk_eval.evaluation import EXPORTED_HEALTH, UNNAMED_BENCHMARK, Drawing, Evaluation
from passk_eval.notices import Effect, Notice
from passk_eval.report.command import Invocation
from passk_eval.report.document import Document
from passk_eval.report.latex import latex_text
from passk_eval.report.markdown import markdown_text
from passk_eval.report.notebook import document_of
from passk_eval.report.saving import add_to_job_summary, clear_file, write_page
from passk_eval.report.terminal import for_stdout
from passk_eval.report.text import one_line

logger = logging.getLogger(__name__)

_WITHOUT_WARNINGS = ("csv", "latex", "counts")
_VERDICTS = (Comparison, GateResult, Study)

Scalars = tuple[int, float, Mapping[str, float]]
"""A step, its time, and values by tag."""

_CASTAGNOLI = 0x82F63B78


@dataclass(frozen=True)
class Output:
    """Where a command's result goes. Its page has the command that reproduces it."""

    format: str
    invocation: Invocation
    html: Path | None = None
    plot: Path | None = None

    def clear(self) -> None:
        for flag, path in (("--html", self.html), ("--plot", self.plot)):
            if path:
                clear_file(flag, path)

    def write(self, result: Result) -> None:
        """A public result, everywhere."""
        for_programs = self.format in ("json", "csv", "counts")
        if for_programs and not (self.plot or isinstance(result, _VERDICTS)):
            self.print(result, [])
            return
        shown = _for_people(result)
        document = document_of(shown)
        self.print(result, document)
        self.save(shown, document)
        # Last, since a file that cannot be written still makes the command fail.
        if isinstance(result, _VERDICTS):
            add_to_job_summary(document)

    def print(self, result: Any, document: Document, rows: Sequence[Any] | None = None) -> None:
        """`rows` are for CSV, where they are not the result's own."""
        texts = {
            "table": lambda: for_stdout(document),
            "markdown": lambda: markdown_text(document),
            "latex": lambda: latex_text(_for_people(result), document),
            "json": lambda: json_text(result),
            "csv": lambda: csv_text(_csv_rows(result) if rows is None else rows),
            "counts": lambda: counts_text(result.evaluations),
        }
        encoding = sys.stdout.encoding or "utf-8"
        sys.stdout.write(texts[self.format]().encode(encoding, "backslashreplace").decode(encoding))
        sys.stdout.flush()
        if self.format in _WITHOUT_WARNINGS:
            warned = result.comparison if isinstance(result, GateResult) else result
            for notice in warned.warnings:
                logger.info("Note: %s", notice.message)

    def save(self, result: Result, document: Document) -> None:
        if self.html:
            write_page(self.invocation.added_to(document), self.html)
        # A watch has nothing to draw before its first step.
        if self.plot and getattr(result, "rows", None):
            from passk_eval.report.plots import write_plot

            write_plot(result, self.plot)


def _for_people(result: Any) -> Any:
    """Where n is too small for the default k, people get the largest k that is possible."""
    if isinstance(result, Comparison):
        return with_largest_k(result)
    if isinstance(result, Scores):
        return for_people(result)
    return result


def _csv_rows(result: Any) -> Sequence[Any]:
    if isinstance(result, Pick):
        return result.ranking
    if isinstance(result, GateResult):
        return result.checks
    if isinstance(result, Comparison) and result.curve:
        return result.curve.points
    return [*getattr(result, "slices", ()), *result.rows]


def json_text(result: object) -> str:
    if isinstance(result, GateResult):
        own = {name: value for name, value in _public_fields(result).items() if value is not None}
        del own["comparison"]
        verdict = {"passed": result.passed, "status": result.status}
        result = verdict | own | _public_fields(result.comparison)
    return json.dumps(result, default=_public_fields, indent=2, allow_nan=False) + "\n"


def _public_fields(result: Any) -> dict[str, Any]:
    """Fields that are kept out of the repr hold the data behind a result, not the result."""
    if not is_dataclass(result):
        raise TypeError(f"{type(result).__name__} has no JSON form")
    return {field.name: getattr(result, field.name) for field in fields(result) if field.repr}


def csv_text(rows: Iterable[Any]) -> str:
    flat = records(rows)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows(flat[:1])
    writer.writerows([_inert(value) for value in record.values()] for record in flat)
    return text.getvalue()


def _inert(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, dict | list | tuple):
        value = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str):
        return value
    text = one_line(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _is_exported(notice: Notice) -> bool:
    """Not one that depends on the -b of this command."""
    return notice.effect in (Effect.REFUSES, Effect.MISMATCH) or notice.kind.retest is not None


def counts_text(evaluations: tuple[Evaluation, ...]) -> str:
    """JSON Lines that any command reads back. A stopping rule and the problem's digests travel in
    every row; the conditions, and any warnings that matter to a gate, in a benchmark's first."""
    if len(evaluations) != 1:
        raise PasskError("--format counts writes one source. Run it once for each.")
    lines = []
    (evaluation,) = evaluations
    for benchmark in evaluation.benchmarks:
        faults = [x for x in source_notices(evaluation, [benchmark]) if _is_exported(x)]
        named = {} if benchmark.name == UNNAMED_BENCHMARK else {"benchmark": benchmark.name}
        health = {name: getattr(benchmark.health, name) for name in EXPORTED_HEALTH}
        known = {name: counts for name, counts in health.items() if counts is not None}
        rule: Mapping[str, int] = {}
        stop = benchmark.stop_rule
        if stop:
            rule = {
                "stop_after": stop.after,
                "planned_n": stop.planned_n,
                "min_samples": stop.floor,
            }
        for index, (id, digests) in enumerate(
            zip(benchmark.ids, digests_of(benchmark), strict=True)
        ):
            row = {**named, "id": id, "n": int(benchmark.n[index]), "c": int(benchmark.c[index])}
            if benchmark.texts and not benchmark.natural_ids:
                # A made-up id says nothing, so the text must go along to check the pairing.
                row["problem"] = benchmark.texts[index]
            if benchmark.conditions and not index:
                row["conditions"] = benchmark.conditions
            if faults and not index:
                row["warnings"] = list(map(asdict, faults))
            if benchmark.drawing != Drawing() and not index:
                row["drawing"] = asdict(benchmark.drawing)
            if known:
                row["health"] = {name: int(counts[index]) for name, counts in known.items()}
            if digests:
                row["digests"] = {"origin": benchmark.origin, **digests}
            lines.append(json.dumps({**row, **rule}) + "\n")
    return "".join(lines)


def write_events(folder: Path, steps: Sequence[Scalars]) -> None:
    """TensorBoard's event file, which W&B reads too. Writing it takes neither package.

    Given all steps so far, it adds what the file lacks, so a restart logs none twice.
    """
    # Of the message Event: 1 is the time, 2 the step, 3 the version and 5 a Summary of Values.
    first_time = steps[0][1]
    events = [b"\x09" + struct.pack("<d", first_time) + _field(3, b"brain.Event:2")]
    for step, time, scalars in steps:
        values = [
            _field(1, tag.encode()) + b"\x15" + struct.pack("<f", value)
            for tag, value in scalars.items()
        ]
        summary = _field(5, b"".join(_field(1, value) for value in values))
        events.append(b"\x09" + struct.pack("<d", time) + b"\x10" + _varint(step) + summary)
    content = b"".join(_checked(struct.pack("<Q", len(x))) + _checked(x) for x in events)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / f"events.out.tfevents.{first_time:.0f}.passk-eval").open("a+b") as file:
        file.seek(0)
        if not content.startswith(file.read()):
            file.truncate(0)
        file.write(content[file.seek(0, os.SEEK_END) :])


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    if number < 128:
        return bytes([number])
    return bytes([number & 127 | 128]) + _varint(number >> 7)


def _checked(content: bytes) -> bytes:
    """Followed by its CRC-32C, masked as in a TFRecord."""
    crc = 0xFFFFFFFF
    for byte in content:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ _CASTAGNOLI * (crc & 1)
    crc ^= 0xFFFFFFFF
    return content + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
