"""A run's folder: finding it, reading it and, under the lock, writing it."""

import json
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from passk_eval.digest import digest
from passk_eval.errors import PasskError, name_some
from passk_eval.runs import grades, older, samples
from passk_eval.runs.counting import Selection, write_totals
from passk_eval.runs.disk import UNFINISHED, Damaged, disk_faults, replacing
from passk_eval.runs.ledger import Interruptions, write_interruptions
from passk_eval.runs.lock import WriterLock
from passk_eval.runs.manifest import (
    FORMAT_VERSION,
    Entry,
    Manifest,
    has_manifest,
    read_manifest,
    write_manifest,
)
from passk_eval.runs.problems import StoredProblem, read_seed_keys, write_problems

CHOOSING = "choosing"
"""Marks the identity of a run that `pick` chooses by, and names the folder of such runs."""

_SHORT = 12
_SPEED = "speed.json"


class Run:
    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder = folder
        self.manifest = manifest

    def benchmark_folder(self, name: str) -> Path:
        entry = self.manifest.benchmarks.get(name)
        return self.folder / (entry.folder if entry else folder_name(name))

    def first_seed(self, name: str, key: str, max_tokens: int) -> int:
        """The seed of a problem's sample 0, the start of a block of consecutive seeds below 2^63.

        It follows from the fingerprint, so the two sides of a comparison draw independently.
        Blocks are not aligned, since some engines keep only the low 32 bits of a seed.
        """
        return int(digest([self.manifest.fingerprint, name, f"{key} {max_tokens}"]), 16) % 2**62

    def check_parts(self, name: str) -> None:
        """Refuse parts of another run. Their seeds give them away, which follow from ours."""
        folder, foreign = self.benchmark_folder(name), []
        imported = "responses" in self.manifest.identity
        # What is damaged or missing has a message of its own, further on.
        with suppress(Damaged, FileNotFoundError):
            parts = samples.list_parts(folder)  # First, since a writer adds problems before parts.
            rows = read_seed_keys(folder)
            for part in parts:
                with suppress(Damaged):
                    path = samples.part_path(folder, part.name)
                    problem, seed = samples.named_origin(part.name) or older.unnamed_origin(path)
                    ours = problem < len(rows) and seed == self.first_seed(name, *rows[problem])
                    if not ours and not (imported and seed is None):
                        foreign.append(part.name)
        if foreign:
            more = ""
            if foreign[1:]:
                more = f" So do {len(foreign) - 1:,} more: {' '.join(foreign[1:20])}."
            raise PasskError(
                f"{samples.part_path(folder, foreign[0])} belongs to another run, by its seeds."
                f"{more} Nothing was deleted. Move them back to their own run, and run the "
                "command again."
            )

    def reload(self) -> None:
        if has_manifest(self.folder):
            self.manifest = read_manifest(self.folder)

    @contextmanager
    def writing(self) -> Iterator["RunWriter"]:
        """Refuses if another command is writing."""
        writer = RunWriter(self)
        with writer.lock:
            self.reload()
            writer.clear_leftovers()
            yield writer


class RunWriter:
    """Its lock must be held for every write."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.lock = WriterLock(run.folder)
        self._latest: dict[str, list[samples.Part]] = {}

    def clear_leftovers(self) -> None:
        """Of a writer that died. Only the lock's holder has temporary files or engines here."""
        self._latest = {}
        with disk_faults(self.run.folder):
            for leftover in self.run.folder.rglob(f"{UNFINISHED}*"):
                leftover.unlink()
            for scratch in self.run.folder.glob(".scratch*"):
                shutil.rmtree(scratch, ignore_errors=True)

    def save_problems(self, name: str, rows: Sequence[StoredProblem]) -> None:
        write_problems(self._folder(name), rows)

    def save_entry(self, name: str, entry: Entry) -> None:
        self.run.manifest.benchmarks[name] = entry
        self.save_manifest()

    def note_engines(self, versions: Iterable[str]) -> None:
        manifest = self.run.manifest
        new = sorted(set(versions) - set(manifest.engines))
        if new:
            manifest.engines += new
            self.save_manifest()

    def new_part(
        self, name: str, rows: Sequence[samples.StoredSample], table: Sequence[StoredProblem]
    ) -> tuple[samples.Part, bytes]:
        first = table[rows[0].problem]
        seed = self.run.first_seed(name, first.key, first.max_tokens)
        earlier = self._latest.get(name) or samples.list_parts(self._folder(name))
        return samples.new_part(rows, seed, earlier)

    def save_part(self, name: str, part: samples.Part, content: bytes) -> None:
        with replacing(samples.part_path(self._folder(name), part.name)) as file:
            file.write(content)
        self._latest[name] = [part]

    def save_interruptions(self, name: str, record: Interruptions) -> None:
        # An older release would count what the record holds back, so it is shut out first.
        if self.run.manifest.format_version < FORMAT_VERSION:
            self.save_manifest()
        write_interruptions(self._folder(name), record)

    def save_grades(self, name: str, grader: dict[str, Any], graded: grades.PartGrades) -> None:
        place = grades.grades_folder(self._folder(name), grader)
        grades.write_grades(place / graded.part.name, [graded])

    def merge_grades(self, name: str, grader: dict[str, Any]) -> None:
        grades.merge_grades(self._folder(name), grader)

    def save_totals(self, selection: Selection) -> None:
        """For the benchmark's whole plan, once it is finished and graded."""
        if selection.problems and not selection.lacking() and not selection.ledger.ungraded:
            entry = self.run.manifest.benchmarks[selection.name]
            folder = self._folder(selection.name)
            write_totals(folder, entry, selection.counts(), selection.budgets())

    def set_damaged_aside(self, name: str) -> list[Path]:
        """Check every byte of every part, and return where the damaged ones went."""
        folder = self._folder(name)
        names = [part.name for part in samples.list_parts(folder)]
        return [samples.set_aside(folder, n) for n in names if not samples.is_intact(folder, n)]

    def _folder(self, name: str) -> Path:
        self.lock.check()
        return self.run.benchmark_folder(name)

    def save_manifest(self) -> None:
        self.lock.check()
        write_manifest(self.run.folder, self.run.manifest)


def folder_name(benchmark: str) -> str:
    """Safe on any file system, also one that ignores case."""
    plain = re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,59}", benchmark)
    return benchmark if plain else f"{_slug(benchmark)}.{digest(benchmark)[:8]}"


def find_run(
    out: Path, source: str, identity: dict[str, Any], tuning: Mapping[str, Any] | None = None
) -> Run:
    """The run with this identity under `out`, whatever its folder is called, or else a new one.

    `tuning` has the engine options as they were given.
    """
    fingerprint = digest(identity)
    if out.exists() and not out.is_dir():
        raise PasskError(f"--out {out} is a file. Give the folder that should hold the runs.")

    def is_ours(manifest: Manifest) -> bool:
        today = digest(older.todays_identity(manifest.identity))
        return fingerprint in (manifest.fingerprint, today)

    if has_manifest(out):
        manifest = read_manifest(out)
        if not is_ours(manifest):
            raise PasskError(
                f"--out {out} is itself a run, of other weights or settings. "
                f"Give the folder that holds runs, such as {out.parent}."
            )
        return Run(out, manifest)
    ours, found = sorted(out.glob(f"*-{fingerprint[:_SHORT]}")), []
    for folder in dict.fromkeys([*ours, *runs_in(out)]):
        try:
            if has_manifest(folder):
                manifest = read_manifest(folder)
                if is_ours(manifest):
                    found.append(Run(folder, manifest))
        except PasskError:
            if folder in ours and not found:
                raise
    if found:
        return max(found, key=lambda run: older.closeness(run.manifest.identity, tuning or {}))
    folder = ours[0] if ours else out / f"{_slug(Path(source).name)}-{fingerprint[:_SHORT]}"
    return Run(folder, Manifest(fingerprint=fingerprint, source=source, identity=identity))


def runs_in(folder: Path) -> list[Path]:
    return sorted(p.parent for p in folder.glob("*/manifest.json") if has_manifest(p.parent))


def open_run(source: Path) -> Run | None:
    """The run that `source` is, or the only one that it holds; `None` if it is something else."""
    if not source.is_dir():
        return None
    found = [source] if has_manifest(source) else runs_in(source)
    if len(found) > 1:
        raise PasskError(f"{source} holds {len(found)} runs. Name one: {name_some(found)}.")
    if not found and any(source.glob("*/problems.parquet")):
        raise PasskError(
            f"{source} is a run without its manifest.json. Restore it, or run the same generate "
            "command again, which takes up the stored samples."
        )
    return Run(found[0], read_manifest(found[0])) if found else None


def check_disjoint(blocks: Iterable[tuple[int, int]]) -> None:
    """Make certain what is already very likely, for blocks given as (first seed, samples)."""
    for (start, size), (following, _) in pairwise(sorted(blocks)):
        if start + size > following:
            raise PasskError("two problems would share seeds. Choose another --sampling-seed.")


def write_speed(folder: Path, tokens: int, seconds: float) -> None:
    with replacing(folder / _SPEED) as file:
        file.write(json.dumps({"tokens": tokens, "seconds": seconds}).encode() + b"\n")


def read_speed(folder: Path) -> float | None:
    """In tokens a second, without model loads, by the last command that drew samples."""
    try:
        measured = json.loads((folder / _SPEED).read_bytes())
        speed = measured["tokens"] / measured["seconds"]
    except (OSError, ValueError, LookupError, TypeError, ArithmeticError):
        return None
    return speed if 0 < speed < float("inf") else None


def _slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", text).strip("-.")[:60] or "run"
