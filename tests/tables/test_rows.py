import codecs
import csv
import gzip
import io
import json
import os

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from passk_eval.errors import PasskError
from passk_eval.tables.cells import as_text
from passk_eval.tables.encoding import CHUNK, read_text
from passk_eval.tables.rows import read_rows

CSV = 'id,problem,gold\n1,"Café, then\n\ntea",025\n2,Two,"1,000"\n'
ROWS = [
    {"id": "1", "problem": "Café, then\n\ntea", "gold": "025"},
    {"id": "2", "problem": "Two", "gold": "1,000"},
]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


@pytest.fixture
def save(tmp_path):
    def write(content, name="table.dat"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def cells(path):
    return [{key: as_text(cell) for key, cell in row.values.items()} for row in read_rows(path)]


def delimited(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([list(rows[0]), *(row.values() for row in rows)])
    return text.getvalue()


@pytest.mark.parametrize("text", [CSV, JSONL], ids=["csv", "jsonl"])
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_every_encoding_line_end_and_compression_reads_alike(save, text, encoding, newline, packed):
    data = text.replace("\n", newline).encode(encoding)
    assert cells(save(gzip.compress(data) if packed else data)) == ROWS


@pytest.mark.parametrize(
    "text",
    [
        delimited(ROWS, delimiter=";"),
        delimited(ROWS, delimiter="\t"),
        delimited(ROWS, delimiter="|"),
        delimited(ROWS, quoting=csv.QUOTE_ALL),
        "sep=;\n" + delimited(ROWS, delimiter=";"),
        "Results, as of May, by team;;\n;;\n" + delimited(ROWS, delimiter=";"),
        "[draft] results\n\n" + CSV,
        '"Best" results\nExported,2026-01-05,by me\n' + CSV,
        "# a comment\n" + CSV + "\n  \n,,\n",
        "```csv\n" + CSV + "```\n",
        CSV.replace("\n2,", "\n,,\nid,problem,gold\n2,"),
        CSV.replace("id,problem,gold", " id , problem,gold ").replace("2,Two,", "2, Two, "),
        CSV.replace("025", '"=""025"""'),
        CSV + "Total,,1025\n",
        CSV.rstrip(),
        json.dumps(ROWS, indent=2),
        json.dumps({"model": "x", "data": ROWS}),
        "".join(json.dumps(row, indent=1) for row in ROWS),
        "// notes\n```json\n" + JSONL + "```",
        JSONL.replace("}\n", "},\n\n\ufeff"),
        *(pd.DataFrame(ROWS).to_json(orient=o) for o in ("columns", "index", "split")),
        json.dumps(pd.DataFrame(ROWS).to_dict("list")),
        json.dumps({row["id"]: {"problem": row["problem"], "gold": row["gold"]} for row in ROWS}),
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(save, text):
    assert cells(save(text)) == ROWS


@pytest.mark.parametrize(
    ("text", "encoding", "name"),
    [
        ("It is 90° and 5 × 3", "cp1252", "Windows-1252"),
        ("Найдите сумму всех чисел", "cp1251", "Windows-1251"),
        ("次の方程式を解きなさい", "shift_jis", "CP932"),
        ("求下列方程的所有实数解", "gbk", "GB18030"),
        ("Plain", "utf-16", "UTF-16"),
        ("√2 \x1b[0m \0", "utf-8", None),
    ],
)
def test_any_encoding_but_utf_8_is_named(save, caplog, text, encoding, name):
    caplog.set_level("INFO")
    assert cells(save(f"id,problem\n1,{text}\n".encode(encoding)))[0]["problem"] == text
    assert [f"as {name}." in message for message in caplog.messages] == ([True] if name else [])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("before", [CHUNK - 1, 3 * CHUNK + 250_000])
def test_the_first_accent_may_come_late_or_between_chunks(save, encoding, before):
    text = "x" * before + "é, s'il vous plaît"
    assert read_text(save(text.encode(encoding))) == text


def test_a_header_of_unfamiliar_names_is_found_below_a_title(save):
    path = save("My results;;\n\nitem;tries;hits\na;4;1\nb;4;\nc;4;2\n")
    assert [row["item"] for row in cells(path)] == ["a", "b", "c"]


def test_data_is_not_taken_for_the_header(save):
    assert [row["item"] for row in cells(save(",item,hits\n0,a,1\n1,b,2\n"))] == ["a", "b"]
    assert len(cells(save("item,letter,result\nq1,C,correct\nq2,B,wrong\n"))) == 2


def test_a_problem_called_total_is_kept_unless_it_is_last(save):
    assert [row["id"] for row in cells(save("id,n,c\ntotal,4,1\nb,4,2\n"))] == ["total", "b"]


def test_a_gold_that_may_have_a_decimal_comma_gets_a_warning(save, caplog):
    caplog.set_level("INFO")
    assert cells(save("id;gold\n1;2,5\n2;3,5\n"))[0]["gold"] == "2,5"
    assert ["read as lists" in message for message in caplog.messages] == [True]


def test_numbers_keep_their_spelling(save):
    literals = ["27.0", "1e-9", "0.10", "1E5", "-0.0", "12345678901234567890123", "[1.50, 2]"]
    path = save("".join(f'{{"gold": {literal}}}\n' for literal in literals))
    assert [row["gold"] for row in cells(path)] == literals


def test_parquet_gzipped_or_not(save, tmp_path):
    table = pa.Table.from_pylist(ROWS).append_column("x", pa.array([0.1, None], pa.float32()))
    pq.write_table(table, tmp_path / "t", row_group_size=1)
    expected = [ROWS[0] | {"x": "0.1"}, ROWS[1] | {"x": ""}]
    assert cells(tmp_path / "t") == expected
    assert cells(save(gzip.compress((tmp_path / "t").read_bytes()))) == expected


@pytest.mark.parametrize("chunk", [1, 2, 7, 1 << 18])
def test_places_count_physical_lines_wherever_chunks_end(save, monkeypatch, chunk):
    monkeypatch.setattr("passk_eval.tables.encoding.CHUNK", chunk)
    path = save("Title\r\n\r\n" + CSV.replace("\n2", "\n\n\n2").replace("\n", "\r\n"), "a.csv")
    assert [row.place for row in read_rows(path)] == [f"{path}, line 4", f"{path}, line 9"]
    assert cells(path) == ROWS
    path = save('{"a": 1.25}\n\n{"a": "é\\n"}\n{"a": -Infinity}', "a.jsonl")
    assert [row.place[-6:] for row in read_rows(path)] == ["line 1", "line 3", "line 4"]
    assert [row["a"] for row in cells(path)] == ["1.25", "é\n", "-inf"]


@pytest.mark.parametrize("chunk", [50, 1 << 18])
def test_rows_and_places_do_not_depend_on_where_blocks_end(save, monkeypatch, chunk):
    monkeypatch.setattr("passk_eval.tables.encoding.CHUNK", chunk)
    rows = [{"id": str(i), "gold": "a\nb" if i % 700 else "c"} for i in range(3000)]
    ragged = [row | {"note": ""} if i % 999 == 1 else row for i, row in enumerate(rows)]
    for text, expected, last in [
        ("".join(json.dumps(row) + "\n" for row in ragged), ragged, "line 3000"),
        (json.dumps(rows, indent=1), rows, "line 11998 (item 3000)"),
        (delimited(rows) + "Total,3\n", rows, "line 5995"),
    ]:
        assert cells(path := save(text)) == expected
        assert list(read_rows(path))[-1].place == f"{path}, {last}"


TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\r\x1a"), max_size=30)


@given(st.lists(st.tuples(TEXT, TEXT), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_any_text_survives_csv_and_json(tmp_path_factory, pairs, delimiter):
    path = tmp_path_factory.getbasetemp() / "any_text"
    rows = [{"id": str(i), "response": f"x{a}", "gold": f"x{b}"} for i, (a, b) in enumerate(pairs)]
    for text in (delimited(rows, delimiter=delimiter), json.dumps(rows, ensure_ascii=False)):
        path.write_bytes(text.encode())
        assert cells(path) == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,gold\n1,2\n2,1,000\n", "line 3: this row has 3 cells, but the header has 2"),
        ('id,gold\n1,"open\n2,3\n', "line 2: a quote is not closed"),
        ('{"id": 1}\n{"id": 2, "response": "cut', "line 2: the file ends in the middle"),
        ('{"id": 1}\n{"id": "a\n{"id": 3}\n{"id": 4}\n', "line 2, column 10: .* inside a string"),
        ('[{"id": 1},\n{"id": 2}', "line 2: the file ends in the middle"),
        ("{'id': 1, 'correct': True}\n", "line 1, column 2: .*json.dumps"),
        ('{"id": 1,}\n{"id": 2}', "a comma follows the last item"),
        ('{"gold": "\\sqrt2 and so on"}', "a backslash must be doubled"),
        ("id;gold\n1;1,000\n2;0,5\n", "line 3: the gold 0,5 seems to have a decimal comma"),
        ("id;Answer\n1;1.234,5\n", "line 2: the gold 1.234,5 seems"),
        ("[1, 2]", "expected an object"),
        ('{"id": ' + "9" * 5000 + "}", "too many digits"),
        (("id,text\n1," + "é" * 300_000 + "\n2,").encode() + b"\xe9\n", "line 3: .* not UTF-8"),
        (codecs.BOM_UTF16_LE + b"i\0d", "not UTF-16"),
        (gzip.compress(JSONL.encode(), mtime=0)[:-12], "cut short or damaged"),
        (b"PAR1 and no more", "Parquet, and is cut short"),
        (b"PK\x03\x04", "Excel workbook that cannot be read.*save the table as CSV"),
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=lambda value: ascii(value)[:25],
)
def test_a_faulty_file_is_refused_with_its_place_and_cause(save, content, message):
    with pytest.raises(PasskError, match=f"table.dat.*{message}"):
        cells(save(content))


def test_what_is_no_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, message in [("absent", "does not exist"), (".", "cannot be read"), ("pipe", "pipe")]:
        with pytest.raises(PasskError, match=message):
            cells(tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_read_text(save, encoding):
    assert read_text(save('a = "é"\r\nb = 1\r\n'.encode(encoding))) == 'a = "é"\nb = 1\n'
    assert read_text(save("")) == ""
