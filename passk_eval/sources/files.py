"""Result files as a source: plain counts, verdicts and responses, and other tools' logs."""

import glob
import hashlib
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from passk_eval.errors import PasskError, name_some
from passk_eval.evaluation import Evaluation
from passk_eval.grading.catalog import sandbox_notices
from passk_eval.grading.grader import Grader
from passk_eval.models.checkpoint import is_checkpoint
from passk_eval.options import Options, Source, expanded
from passk_eval.readers.columns import column_flags
from passk_eval.readers.counts import COUNTS, read_counts
from passk_eval.readers.detect import Opened, open_files
from passk_eval.readers.result_file import natural_order, table_suffix
from passk_eval.tables.cells import spell_flag
from passk_eval.tables.rows import file_table, kind_of, memory_table

log = logging.getLogger(__name__)

_OF_PROBLEMS = ("id", "benchmark", "problem", "gold")
_OTHER_TABLE = re.compile(r"\.(?:zst|xz|bz2|zip|pkl|pickle|arrow|feather|npy|xls)\Z", re.I)


def is_result_source(source: str) -> bool:
    """A file that is not weights, a glob, or a folder of result files."""
    path = expanded(source)
    if os.path.isdir(path):  # noqa: PTH112 - unlike pathlib, this takes a name of any length.
        files = list(_walk(path))
        holds_weights = any(map(is_checkpoint, {file.parent for file in files}))
        return any(map(table_suffix, files)) and not holds_weights and not _is_run(path)
    if os.path.exists(path):  # noqa: PTH110
        return not is_checkpoint(path)
    return bool(table_suffix(path)) or glob.has_magic(source)


def open_source(source: Source, label: str, options: Options) -> Opened:
    """Finds the format and the columns, from the first rows."""
    if kind_of(source):
        return open_files(label, [memory_table(source, label)], options)
    paths = find_paths(label)
    # Read as plain files, the parts of an unfinished run would be scored from whatever arrived.
    parts = [path.absolute() for path in paths if path.suffix == ".parquet"]
    for folder in {folder for part in parts for folder in part.parents[1:3]}:
        if _is_run(folder):
            raise PasskError(
                f"{label} takes in parts of the stored run {folder}. Name that folder itself."
            )
    return open_files(label, list(map(file_table, paths)), options)


def check_flags_used(sources: Mapping[str, Opened], options: Options) -> None:
    """A column flag may be meant for one side, or for a file of problems, but not for nothing."""
    for role, column in column_flags(options).items():
        flag = spell_flag(role, column)
        users = [k for k, v in sources.items() if any(role in f.flags_used for f in v.files)]
        others = [f"{k} ({v.files[0].format})" for k, v in sources.items() if k not in users]
        if others and not users and not (options.benchmarks and role in _OF_PROBLEMS):
            raise PasskError(
                f"{flag} would have no effect: {name_some(others)} has no such column, or no use "
                "for it. Correct the name, or drop the flag."
            )
        if others:
            log.info("%s does not apply to %s.", flag, name_some(others))
        elif users and role == "correct" and options.regrade:
            log.info("%s gives way to --regrade.", flag)


def load_files(
    source: str, options: Options, opened: Opened | None = None, *, at_random: bool = False
) -> Evaluation:
    """Everything in the source; with `options.n`, each problem's first n, or any n `at_random`."""
    opened = opened or open_source(source, source, options)
    if opened.files[0].format == COUNTS:
        return _load_counts(source, opened, options)
    # Counts need none of this, and a whole comparison of them takes under a second.
    from passk_eval.sources.file_samples import FileSamples

    samples = FileSamples(source, opened, options, at_random=at_random)
    samples.grade()
    graders = list(samples.specs.values())
    return Evaluation(
        label=source,
        benchmarks=tuple(map(samples.counts, samples.benchmarks)),
        notices=(*samples.notices, *sandbox_notices(source, (x.identity() for x in graders))),
        samples=samples.graded_samples,
        identity=_identity(samples.digests()),
        provenance=_provenance(opened) | {"verdicts": _whose_verdicts(opened, graders)},
    )


def tell_how_read(evaluations: Iterable[Evaluation], options: Options) -> None:
    """One line for all sources that were read alike."""
    alike = defaultdict(list)
    for each in evaluations:
        facts = each.provenance
        how = facts["format"]
        if facts["files"] > 1:
            how += f" in {facts['files']:,} files"
        verdicts = facts.get("verdicts", "from its own verdicts")
        how += f", {verdicts}."
        if (options.grader or options.boxed_only) and "graded by" not in verdicts and each.samples:
            how += " The grading flags apply only with --regrade."
        alike[how].append(each.label)
    for how, labels in alike.items():
        log.info("%s: %s", labels[0] if len(labels) == 1 else name_some(labels), how)


def _is_run(folder: Path) -> bool:
    if not os.access(folder / "manifest.json", os.R_OK):
        return False
    from passk_eval.runs.manifest import has_manifest

    return has_manifest(folder)


def _load_counts(source: str, opened: Opened, options: Options) -> Evaluation:
    if options.regrade:
        raise PasskError(f"{source} holds counts, so --regrade has nothing to grade. Drop it.")
    benchmarks = read_counts([file.table for file in opened.files], options)
    return Evaluation(
        label=source,
        benchmarks=tuple(benchmarks),
        notices=(*opened.notices, *(each for file in opened.files for each in file.notices)),
        identity=_identity(
            (each.name, *problem)
            for each in benchmarks
            for problem in zip(each.ids, each.n.tolist(), each.c.tolist(), strict=True)
        ),
        provenance=_provenance(opened),
    )


def _whose_verdicts(opened: Opened, graders: Sequence[Grader]) -> str:
    parts = []
    columns = dict.fromkeys(f"`{file.verdicts}`" for file in opened.files if file.verdicts)
    if columns:
        parts.append(f"with its own verdicts ({name_some(columns)})")
    names = dict.fromkeys(grader.name for grader in graders)
    if names:
        noun = "graders" if len(names) > 1 else "grader"
        whose = "your" if graders[0].is_plugin else "our"
        parts.append(f"graded by {whose} {' and '.join(names)} {noun}")
    return ", and otherwise ".join(parts)


def _provenance(opened: Opened) -> dict[str, Any]:
    facts: dict[str, Any] = {"format": opened.files[0].format, "files": len(opened.files)}
    for file in opened.files:
        facts |= {k: v for k, v in (("model", file.model), ("step", file.step)) if v is not None}
    return facts


def _identity(problems: Iterable[tuple[str, str, int, int]]) -> str:
    return hashlib.sha256(ascii(sorted(problems)).encode()).hexdigest()


def find_paths(source: str) -> list[Path]:
    """In natural order, so that rs2 comes before rs10, and each file once."""
    path = expanded(source)
    if os.path.isdir(path):  # noqa: PTH112
        matches = [path]
    elif os.path.exists(path) or not glob.has_magic(source):  # noqa: PTH110
        return [path]
    else:
        matches = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    found = [file for match in matches if match.is_dir() for file in _walk(match)]
    named = [match for match in matches if not match.is_dir()]
    tables = [file for file in found + named if table_suffix(file)] or named
    unread = [file for file in found if _OTHER_TABLE.search(file.name)]
    if tables and unread:
        log.info("Passing over %s, in a format that is not read.", name_some(unread, 20))
    if not tables:
        raise PasskError(f"{source} matches no result file. Check the path.")
    # Beside other tables, a workbook is most often their copy.
    if not {table_suffix(file) for file in tables} <= {".xlsx", ".json"}:
        workbooks = [file for file in tables if table_suffix(file) == ".xlsx"]
        if workbooks:
            log.info("Passing over %s, beside other tables.", name_some(workbooks))
        tables = [file for file in tables if file not in workbooks]
    unique = {file.resolve(): file for file in tables}
    # `gzip -k` leaves the same samples twice.
    kept = [
        f for real, f in unique.items() if f.suffix != ".gz" or real.with_suffix("") not in unique
    ]
    return sorted(kept, key=natural_order)


def _walk(folder: Path) -> Iterator[Path]:
    visited = set()
    for parent, folders, names in os.walk(folder, onerror=_refuse_unreadable, followlinks=True):
        real = Path(parent).resolve()
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = [name for name in folders if not name.startswith((".", "__"))]
        yield from (Path(parent, name) for name in names if not name.startswith((".", "~$")))


def _refuse_unreadable(error: OSError) -> None:
    raise PasskError(f"the folder {error.filename} cannot be read: {error.strerror}.")
