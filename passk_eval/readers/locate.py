"""Which files a source names: one file, a folder, or a glob."""

import glob
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

from passk_eval.errors import PasskError, name_some
from passk_eval.models.checkpoint import is_checkpoint
from passk_eval.options import expanded

log = logging.getLogger(__name__)

_TABLE = re.compile(
    r"(\.(?:jsonl|ndjson|json|csv|tsv|parquet|xlsx|eval))(?:-async)?(?:\.gz)?\Z", re.I
)
_OTHER_TABLE = re.compile(r"\.(?:zst|xz|bz2|zip|pkl|pickle|arrow|feather|npy|xls)\Z", re.I)
_SEED = re.compile(r"(?:seed|rs)[-_=]?\d+", re.I)


def table_suffix(path: Path) -> str | None:
    found = _TABLE.search(path.name)
    return found[1].casefold() if found else None


def table_stem(path: Path) -> str:
    return _TABLE.sub("", path.name)


def run_folder(path: Path) -> Path:
    """A file's folder, less any level that only tells seeds apart, such as seed-1."""
    return Path(*(part for part in path.absolute().parent.parts if not _SEED.fullmatch(part)))


def looks_like_results(source: str) -> bool:
    path = expanded(source)
    if os.path.isdir(path):  # noqa: PTH112 - unlike pathlib, this takes a name of any length.
        files = list(_walk(path))
        return any(map(table_suffix, files)) and not any(
            map(is_checkpoint, {f.parent for f in files})
        )
    if os.path.exists(path):  # noqa: PTH110
        return not is_checkpoint(path)
    return bool(table_suffix(path)) or glob.has_magic(source)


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


def natural_order(path: Path | str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))
