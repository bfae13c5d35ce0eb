"""`runs` and `benchmarks`: what a store holds, and what is built in. No model or lock is needed."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from passk_eval.conditions import run_identity, without_secrets
from passk_eval.errors import PasskError
from passk_eval.notices import Notice
from passk_eval.options import Options, expanded
from passk_eval.problems.benchmark import Protocol
from passk_eval.problems.catalog import BUILTINS, SUITES, arithmetic
from passk_eval.runs.ledger import ABSENT, Ledger
from passk_eval.runs.manifest import has_manifest, read_manifest
from passk_eval.runs.problems import read_problems
from passk_eval.runs.reading import is_finished
from passk_eval.runs.run import Run, runs_in

_OF_THE_MODEL = ("server", "chat_template", "template_options", "engine_options", "request_fields")


@dataclass(frozen=True, kw_only=True)
class StoredRunRow:
    run: str
    checkpoint: str
    benchmarks: tuple[str, ...]
    data_sets: dict[str, str]
    """OWNER/NAME@COMMIT, for each benchmark that came from the hub."""
    n: int
    """The most samples that a problem is planned to have."""
    settings: dict[str, Any]
    """Those that differ from the defaults."""
    finished: bool
    samples: int
    bytes: int
    date: str
    """Of the last write."""


@dataclass(frozen=True)
class RunList:
    out: str
    rows: tuple[StoredRunRow, ...]
    warnings: tuple[Notice, ...]


def list_runs(out: Path) -> RunList:
    out = expanded(out)
    if out.is_file():
        raise PasskError(f"--out {out} is a file. Give the folder that holds the runs.")
    rows, notices = [], []
    for folder in [out] if has_manifest(out) else runs_in(out):
        try:
            rows.append(_row(Run(folder, read_manifest(folder))))
        except (PasskError, OSError) as error:
            notices.append(Notice("unreadable_run", f"{folder} is left out: {error}"))
    rows.sort(key=lambda row: row.date, reverse=True)
    return RunList(str(out), tuple(rows), tuple(notices))


def _row(run: Run) -> StoredRunRow:
    sizes = [_size(run, name) for name in run.manifest.benchmarks]
    files = []
    for path in run.folder.rglob("*"):
        with suppress(FileNotFoundError):  # A writer may be at work.
            if path.is_file():
                files.append(path.stat())
    written = datetime.fromtimestamp(max(each.st_mtime for each in files), UTC)
    return StoredRunRow(
        run=str(run.folder),
        checkpoint=run.manifest.source,
        benchmarks=tuple(run.manifest.benchmarks),
        data_sets={name: x.source for name, x in run.manifest.benchmarks.items() if x.source},
        n=max((n for n, _ in sizes), default=0),
        settings=_settings(run),
        finished=is_finished(run),
        samples=sum(samples for _, samples in sizes),
        bytes=sum(each.st_size for each in files),
        date=written.isoformat(timespec="seconds"),
    )


def _size(run: Run, name: str) -> tuple[int, int]:
    """A benchmark's planned n, and all its samples."""
    entry, folder = run.manifest.benchmarks[name], run.benchmark_folder(name)
    table = read_problems(folder, prompts=False)
    stored = int((Ledger(folder, table, entry.grader)["stored"] != ABSENT).sum())
    if entry.extra:
        return 0, stored
    return max((row.planned for row in table), default=0), stored


def _settings(run: Run) -> dict[str, Any]:
    identity, defaults = run.manifest.identity, run_identity({}, Options())
    settings = {}
    model = identity.get("model")
    if model:
        settings = {k: v for k, v in identity.items() if k != "model" and v != defaults.get(k)}
        own = {name: model[name] for name in _OF_THE_MODEL if model.get(name)}
        settings |= without_secrets(own)
    for entry in run.manifest.benchmarks.values():
        grader, usual = entry.grader["name"], entry.protocol.get("grader", "math")
        further = {
            "stop_after": entry.stop_after,
            "min_samples": entry.min_samples,
            "limit": not entry.whole,
            "gate_samples": entry.extra,
            "grader": grader != usual and grader,
            "boxed_only": entry.grader.get("boxed_only"),
        }
        settings |= {name: value for name, value in further.items() if value}
    return settings


@dataclass(frozen=True, kw_only=True)
class BenchmarkRow:
    name: str
    suite: str | None = None
    about: str
    problems: int | None
    """As published; `None` where that depends on the subset."""
    hub_id: str | None = None
    subset: str | None = None
    split: str | None = None
    citation: str | None = None
    protocol: Protocol


@dataclass(frozen=True)
class Catalog:
    rows: tuple[BenchmarkRow, ...]
    suites: dict[str, tuple[str, ...]]


def list_benchmarks() -> Catalog:
    """The built-in benchmarks and suites. Nothing is downloaded."""
    suite_of = {name: suite for suite, names in SUITES.items() for name in names}
    rows = [
        BenchmarkRow(
            name=each.name,
            suite=suite_of.get(each.name),
            about=each.about,
            problems=each.sizes[0] if each.sizes else None,
            hub_id=each.hub_id,
            subset=each.subset,
            split=each.split,
            citation=each.citation,
            protocol=each.protocol,
        )
        for each in BUILTINS.values()
    ]
    generated = arithmetic()
    last = BenchmarkRow(
        name=generated.name,
        about="Generated sums, for small models",
        problems=len(generated.problems),
        protocol=generated.protocol,
    )
    return Catalog((*rows, last), dict(SUITES))
