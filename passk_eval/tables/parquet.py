"""Rows of a Parquet file, a few megabytes at a time."""

import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from passk_eval.errors import PasskError
from passk_eval.tables.encoding import GZIP, byte_chunks
from passk_eval.tables.limits import check_expansion
from passk_eval.tables.record import Block, numbered

_BATCH_BYTES = 4_000_000
_BATCH_ROWS = 1024
_WORST_BATCH_BYTES = 500_000_000
_LARGE_ROW = 100_000


def parquet_blocks(path: Path, unwanted: Collection[str]) -> Iterator[Block]:
    try:
        with path.open("rb") as raw, ExitStack() as stack:
            source: Any = raw
            # Parquet is read from its end, so a gzipped one is unpacked first.
            if raw.peek().startswith(GZIP):
                source = stack.enter_context(tempfile.TemporaryFile())
                source.writelines(byte_chunks(path))
            file = pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False)
            first, spell = 1, numbered(path, "row")
            for batch in filter(len, _batches(path, file, unwanted)):
                yield Block(batch.to_pydict(), range(first, first + len(batch)), spell)
                first += len(batch)
    except (pa.ArrowException, OSError, ValueError, OverflowError, KeyError) as error:
        raise PasskError(
            f"{path} is Parquet, and is cut short or damaged ({str(error).strip()[:200]}). "
            "Copy it again."
        ) from None


def _batches(path: Path, file: Any, unwanted: Collection[str]) -> Iterator[Any]:
    groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
    packed, repeated = path.stat().st_size, 0
    check_expansion(path, sum(group.total_byte_size for group in groups), packed)
    columns = _wanted(file.schema_arrow, unwanted) if unwanted else None
    for index, group in enumerate(groups):
        stored = max(group.total_byte_size, 1)
        # A value is stored once however many rows repeat it, so any row may be as large as all.
        rows = min(_BATCH_BYTES * group.num_rows // stored, _WORST_BATCH_BYTES // stored)
        size = min(max(rows, 1), _BATCH_ROWS)
        for batch in file.iter_batches(size, [index], columns, use_threads=False):
            if batch.nbytes > _LARGE_ROW * len(batch):
                repeated += batch.nbytes
                check_expansion(path, repeated, packed)
            yield _spell_single_floats(batch)


def _wanted(schema: Any, unwanted: Collection[str]) -> list[str]:
    paths = []
    for field in schema:
        inner = pa.types.is_struct(field.type) and field.type.num_fields
        paths += [f"{field.name}.{child.name}" for child in field.type] if inner else [field.name]
    return [path for path in paths if path not in unwanted]


def _spell_single_floats(batch: Any) -> Any:
    """A 32-bit 0.1 would otherwise become 0.10000000149."""
    for position, field in enumerate(batch.schema):
        if pa.types.is_float32(field.type):
            column = batch.column(position).cast(pa.string()).cast(pa.float64())
            batch = batch.set_column(position, field.name, column)
    return batch
