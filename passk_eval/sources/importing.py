"""Stores files of responses as a run, so that they are graded once and open at once."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, replace

from passk_eval.digest import digest
from passk_eval.errors import PasskError
from passk_eval.grading.grade import Attempt
from passk_eval.grading.pool import GradingPool
from passk_eval.options import Options
from passk_eval.problems.benchmark import Problem
from passk_eval.readers.counts import COUNTS
from passk_eval.runs.ledger import ABSENT, Ledger
from passk_eval.runs.manifest import Entry
from passk_eval.runs.problems import StoredProblem
from passk_eval.runs.run import Run, RunWriter, find_run
from passk_eval.runs.samples import PART_CHARACTERS, PART_SAMPLES, StoredSample
from passk_eval.sources.file_samples import FileSamples
from passk_eval.sources.files import check_flags_used, open_source

Attempts = Iterable[tuple[int, Attempt]]


def import_responses(
    source: str, options: Options, pool: GradingPool
) -> tuple[Run, dict[str, int]]:
    """The run, and each benchmark's new samples. It is found by content, so the same files again
    go on where an import stopped."""
    files = open_responses(source, options)
    files.check_reading(pool)
    tables = {name: _problems(files, name, options.n) for name in files.specs}
    identity = {"responses": _content_digest(files.attempts())}
    run = find_run(options.out, source, identity)
    with run.writing() as writer:
        run.manifest.warnings = [asdict(notice) for notice in files.notices]
        for name, table in tables.items():
            first = files.benchmarks[name].files[0]
            entry = Entry(
                folder=run.benchmark_folder(name).name,
                protocol={},
                settings=files.settings_to_store(name),
                grader=files.specs[name].identity(),
                natural_ids=first.natural_ids,
            )
            writer.save_problems(name, table)
            writer.save_entry(name, entry)
            writer.set_damaged_aside(name)
        return run, _store(writer, tables, files.attempts())


def open_responses(source: str, options: Options) -> FileSamples:
    """For grading anew: every sample from `attempts()`, and each benchmark's grader in `specs`."""
    options = replace(options, regrade=True)
    opened = open_source(source, source, options)
    check_flags_used({source: opened}, options)
    if opened.files[0].format == COUNTS:
        raise PasskError(f"{source} holds counts, so there is nothing to grade. Use `score`.")
    return FileSamples(source, opened, options, at_random=False)


def _problems(files: FileSamples, name: str, n: int | None) -> list[StoredProblem]:
    return [
        StoredProblem(
            number=number,
            problem=Problem(
                each.id,
                each.text,
                each.key.gold,
                each.key.details,
                tuple(json.loads(each.conversation or "[]")),
            ),
            key=digest(each.id)[:32],
            prompt=each.opener,
            planned=n or each.n,
            rank=number,
        )
        for number, each in enumerate(files.benchmarks[name].problems.values())
    ]


def _content_digest(attempts: Attempts) -> str:
    content = hashlib.sha256()
    for index, a in attempts:
        head = (a.benchmark, a.id, index, a.finish_reason, len(a.response))
        content.update(f"{head!a}{a.response}".encode(errors="replace"))
    return content.hexdigest()


def _store(
    writer: RunWriter, tables: dict[str, list[StoredProblem]], attempts: Attempts
) -> dict[str, int]:
    run = writer.run
    places = {}
    for name, table in tables.items():
        ledger = Ledger(run.benchmark_folder(name), table, run.manifest.benchmarks[name].grader)
        for row in table:
            absent = (ledger.outcomes(row.number, row.planned) == ABSENT).tobytes()
            places[name, row.problem.id] = row.number, absent
    waiting: dict[str, list[StoredSample]] = defaultdict(list)
    stored: dict[str, int] = defaultdict(int)
    characters = count = 0

    def flush() -> None:
        while waiting:
            name, samples = waiting.popitem()
            writer.save_part(name, *writer.new_part(name, samples, tables[name]))
            stored[name] += len(samples)

    for index, a in attempts:
        number, absent = places[a.benchmark, a.id]
        if absent[index]:
            sample = StoredSample(number, index, a.id, a.response, a.finish_reason, None, None)
            waiting[a.benchmark].append(sample)
            characters, count = characters + len(a.response), count + 1
        if characters >= PART_CHARACTERS or count >= PART_SAMPLES:
            flush()
            characters = count = 0
    flush()
    return dict(stored)
