"""The store's files: writes that a crash cannot tear, Parquet, and faults in the user's terms."""

import errno
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from passk_eval.errors import PasskError

# The leading dot hides an unfinished file from pandas and datasets.
UNFINISHED = ".unfinished-"
WRITING = {
    "compression": "zstd",
    "compression_level": 6,
    "write_page_checksum": True,
    # Large pages let one response compress against its neighbours.
    "data_page_size": 8 << 20,
}
# A large part means that samples are pouring in. This is three times as fast, for 13% more disk.
_HURRY = {"compression_level": 3}
_LARGE_BYTES = 8 << 20


class Damaged(Exception):
    """A file of the store cannot be read."""


@contextmanager
def disk_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cause = "the disk is full" if full else (error.strerror or str(error)).lower()
        remedy = "Free some space" if full else "Make it writable"
        raise PasskError(
            f"cannot write {path}: {cause}. Stored samples are intact. "
            f"{remedy} and run the same command again, or choose another --out."
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` whole and synced, or not at all."""
    temporary = path.with_name(f"{UNFINISHED}{os.getpid()}-{path.name}")
    with disk_faults(path):
        make_folder(path.parent)
        try:
            with temporary.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
        _sync_folder(path.parent)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync_folder(folder.parent)


def _sync_folder(folder: Path) -> None:
    # Some network file systems cannot sync a folder, and need not.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def arrow_table(columns: Mapping[str, Sequence[Any]], schema: Any) -> Any:
    try:
        return pa.table(columns, schema=schema)
    except UnicodeEncodeError:
        # Half of a surrogate pair can come out of JSON, and has no UTF-8 form.
        return pa.table(
            {k: [_encodable(v) for v in vs] for k, vs in columns.items()}, schema=schema
        )


def parquet_bytes(content: Any) -> bytes:
    sink = pa.BufferOutputStream()
    if content.nbytes > _LARGE_BYTES:
        pq.write_table(content, sink, **WRITING | _HURRY)
    else:
        pq.write_table(content, sink, **WRITING)
    return bytes(sink.getvalue())


@contextmanager
def open_parquet(path: Path) -> Iterator[Any]:
    try:
        # Given a path, Arrow would take one such as nightly-03:50/... for a URI.
        with path.open("rb") as raw, pq.ParquetFile(raw, page_checksum_verification=True) as file:
            yield file
    except (FileNotFoundError, PermissionError):
        raise
    except (OSError, pa.ArrowException, LookupError, ValueError) as error:
        raise Damaged(" ".join(str(error).split())[:120]) from error


def _encodable(value: Any) -> Any:
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def to_numpy(column: Any) -> NDArray[Any]:
    """Arrow's own conversion imports pandas, which takes longer than all the rest."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if column.type == "bool":
        bits = np.unpackbits(np.frombuffer(column.buffers()[1], np.uint8), bitorder="little")
        return bits[column.offset : column.offset + len(column)].view(np.bool_)
    return np.from_dlpack(column)
