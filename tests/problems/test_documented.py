"""Inputs that the manual of either release has promised, one case for each sentence."""

import csv
import gzip
import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from passk_eval.options import Options
from passk_eval.problems.loading import load_benchmarks


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(rows, name):
    if name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(rows), name)
    elif name.endswith(".csv"):
        with Path(name).open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            for row in rows:
                writer.writerow(
                    {k: v if isinstance(v, str) else json.dumps(v) for k, v in row.items()}
                )
    elif name.endswith(".json"):
        Path(name).write_text(json.dumps(rows, indent=1))
    else:
        text = "".join(json.dumps(row) + "\n" for row in rows).encode()
        Path(name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
    return name


def load(rows, name="my.jsonl", **options):
    return load_benchmarks([save(rows, name)], Options(**options))[0]


COLUMNS = {
    "problem": "problem question prompt input query text",
    "gold": "gold final_answer expected_answer ground_truth gold_answer correct_answer answer "
    "target gt answer_key answerKey label solution",
    "id": "id unique_id problem_id question_id task_id uid uuid idx",
    "benchmark": "benchmark data_source source",
}


@pytest.mark.parametrize("role", COLUMNS)
def test_each_listed_column_in_any_case(role):
    row = {"problem": "Sum?", "gold": "7", "id": "a", "benchmark": "sums"}
    for name in COLUMNS[role].split():
        for spelling in (name, name.upper()):
            benchmark = load([{spelling if k == role else k: v for k, v in row.items()}])
            [found] = benchmark.problems
            assert [found.text, found.gold, found.id, benchmark.name] == list(row.values()), name


FORMATS = ["my.jsonl", "my.json", "my.csv", "my.parquet", "my.jsonl.gz"]
TURNS = [{"role": "user", "content": "Sum?"}]
KINDS = {
    "math": [
        {"messages": TURNS, "answer": ["7"]},
        {"prompt": TURNS, "reward_model": {"ground_truth": "7"}},
        {"problem": "Sum?", "gold": "7", "unit": "m", "absolute_tolerance": 0.5},
    ],
    "multiple-choice": [
        {"problem": "Sky?", "choices": ["red", "blue"], "gold": "blue"},
        {"problem": "Sky?", "options": {"A": "red", "B": "blue"}, "gold": "B"},
    ],
    "ifeval": [{"prompt": "Hi", "instruction_id_list": ["a"], "kwargs": [{"x": 1}]}],
    "python": [
        {"problem": "Add.", "test": "assert f(1) == 2", "entry_point": "f", "cpu_seconds": 2},
        {"problem": "Add.", "tests": ["assert f(1) == 2"], "test_imports": ["import math"]},
        {"problem": "Add.", "inputs": ["1"], "outputs": ["2"], "memory_mb": 100},
        {
            "problem": "Add.",
            "tests": [{"input": "1", "output": "2"}, {"input": "2", "output": "3"}],
        },
        {"problem": "Add.", "input_output": {"inputs": ["1", "2"], "outputs": ["2", "3"]}},
    ],
}


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(("grader", "row"), [(k, x) for k, rows in KINDS.items() for x in rows])
def test_each_kind_of_row_alone_in_each_format(grader, row, name):
    benchmark = load([row], name)
    [problem], [usual] = benchmark.problems, load([row, row]).problems
    assert (benchmark.name, benchmark.protocol.grader) == ("my", grader)
    assert (problem.text, problem.gold, problem.messages) == (
        usual.text,
        usual.gold,
        usual.messages,
    )


@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
@pytest.mark.parametrize("name", FORMATS[:4])
@pytest.mark.parametrize("row", KINDS["python"])
def test_each_layout_of_tests_as_a_result_in_each_format(cli, row, name):
    code = "def f(n): return n + {}\nif __name__ == '__main__':\n    print(f(int(input())))"
    rows = [row | {"id": 1, "response": f"```python\n{code.format(n)}\n```"} for n in (1, 0)]
    scored = cli("score", save(rows, name), "-k", 1, "--format", "json")
    assert scored.code == 0, scored.err
    assert scored.json["rows"][0]["estimate"] == 0.5


def test_the_benchmark_flag_and_a_name_for_a_folder_or_a_home_path(tmp_path, monkeypatch):
    rows = [{"problem": text, "gold": "1", "meta": {"set": text}} for text in "ab"]
    found = load_benchmarks([save(rows, "my.jsonl")], Options(benchmark_column="meta.set"))
    assert [each.name for each in found] == ["a", "b"]
    monkeypatch.setenv("HOME", str(tmp_path))
    assert load_benchmarks(["held-out=~/my.jsonl"], Options())[0].name == "held-out"


def test_folders_their_default_split(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    splits = {
        split: datasets.Dataset.from_list([{"text": split, "test_list": ["assert f() == 1"]}])
        for split in ("train", "dev", "validation")
    }
    datasets.DatasetDict(splits).save_to_disk(str(tmp_path / "at-03:50"))
    [own] = load_benchmarks(["at-03:50"], Options())
    [builtin] = load_benchmarks(["mbpp=at-03:50"], Options(split="train"))
    assert own.name == "at-03:50" and "validation" in own.problems[0].text
    assert "train" in builtin.problems[0].text


@pytest.mark.parametrize("name", ["hmmt26-feb", "brumo25", "beyondaime"])
def test_contests_without_ids_count_from_one(name):
    rows = [{"problem": text, "answer": 1} for text in "ab"]
    [benchmark] = load_benchmarks([f"{name}={save(rows, 'my.jsonl')}"], Options())
    assert [problem.id for problem in benchmark.problems] == ["1", "2"]
