"""With limits scaled down; benchmarks/file_limits.py tries the real ones."""

import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from passk_eval.errors import PasskError
from passk_eval.tables import delimited, encoding, limits
from passk_eval.tables.rows import read_rows


def refused(path, content, message):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(PasskError, match=message):
        list(read_rows(path))


def test_a_long_record(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RECORD", 1_000_000)
    monkeypatch.setattr(delimited, "MAX_CSV_ROW", 1_000_000)
    message = "line 2: this record is longer than the limit of 1,000,000"
    refused(tmp_path / "a", '{"id": 1}\n{"id": "' + "x" * 2_000_000 + '"}', message)
    refused(tmp_path / "a", "id,gold\n1," + "x" * 2_000_000, message)
    refused(tmp_path / "a", 'id,gold\n1,"' + "xxxxxxxxx\n" * 200_000, message)
    refused(tmp_path / "a", 'id,gold\n1,"' + "\n" * 2_000_000, message)
    (tmp_path / "a").write_text(('{"id": "' + "x" * 900_000 + '"}\n') * 4)
    assert len(list(read_rows(tmp_path / "a"))) == 4


@pytest.mark.parametrize("depth", [limits.MAX_NESTING, 500, 100_000])
def test_deep_nesting(tmp_path, depth):
    refused(tmp_path / "a", '{"id": ' + "[" * depth + "]" * depth + "}", "limit of 100 levels")


def test_nesting_at_the_limit_is_read(tmp_path):
    (tmp_path / "a").write_text('{"id": ' + "[" * 99 + "]" * 99 + "}")
    assert len(list(read_rows(tmp_path / "a"))) == 1


def test_a_record_of_countless_items(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RECORD_ITEMS", 100_000)
    refused(tmp_path / "a", '{"id": [' + "[]," * 500_000, "more items than the limit")


@pytest.mark.parametrize("row", ['{"id": 1}', "id,n"])
def test_countless_empty_lines(tmp_path, row):
    refused(tmp_path / "a", row + "\n" * 3_000_000 + row, "line 1: more empty lines follow")


def test_a_decompression_bomb(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION", 1_000_000)
    refused(tmp_path / "a", gzip.compress(b" " * 3_000_000), "200 times its own size")


def test_parquet_that_repeats_one_huge_value(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION", 1_000_000)
    column = pa.DictionaryArray.from_arrays([0] * 50, ["x" * 200_000])
    pq.write_table(pa.table({"id": column}), tmp_path / "a", store_schema=False, compression="zstd")
    refused(tmp_path / "a", (tmp_path / "a").read_bytes(), "200 times its own size")


def test_a_small_file_that_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SMALL_FILE", 10)
    (tmp_path / "a").write_text("x" * 11)
    with pytest.raises(PasskError, match="limit of 10 characters"):
        encoding.read_text(tmp_path / "a")
