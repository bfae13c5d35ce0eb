"""The real `datasets`, on data set folders and against a local server that plays the hub."""

import json
import os
import subprocess
import sys
import threading
import zlib
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from passk_eval.errors import PasskError
from passk_eval.options import Options
from passk_eval.problems.catalog import BUILTINS
from passk_eval.problems.loading import load_benchmarks

CARD = """---
configs:
- config_name: main
  data_files:
  - {split: train, path: main/train.parquet}
  - {split: test, path: main/test.parquet}
- config_name: socratic
  data_files:
  - {split: a, path: main/train.parquet}
  - {split: b, path: main/test.parquet}
---
"""


@pytest.fixture
def datasets(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    return datasets


@pytest.fixture
def folder(datasets, tmp_path):
    """Laid out as openai/gsm8k is."""
    (tmp_path / "words" / "main").mkdir(parents=True)
    (tmp_path / "words" / "README.md").write_text(CARD)
    for split in ("train", "test"):
        rows = [{"question": split, "answer": "So.\n#### 1,000"}]
        datasets.Dataset.from_list(rows).to_parquet(tmp_path / "words/main" / f"{split}.parquet")
    return str(tmp_path / "words")


def first(spec, **options):
    return load_benchmarks([spec], Options(**options))[0].problems[0]


def test_the_test_split_is_the_default_and_flags_choose_another(folder):
    assert first(folder, subset="main").text == "test"
    assert first(folder, subset="main", split="train").text == "train"


def test_a_csv_in_a_folder_keeps_its_cells_as_written(datasets, tmp_path):
    (tmp_path / "sums").mkdir()
    for split, gold in (("train", "1"), ("test", "025")):
        (tmp_path / "sums" / f"{split}.csv").write_text(f"id,problem,answer\n007,5*5=,{gold}\n")
    problem = first(str(tmp_path / "sums"))
    assert (problem.id, problem.gold) == ("007", "025")


def test_a_builtin_keeps_its_own_subset_and_split(folder, monkeypatch):
    monkeypatch.setitem(BUILTINS, "gsm8k", replace(BUILTINS["gsm8k"], hub_id=folder))
    builtin, own = load_benchmarks(["gsm8k", folder], Options(subset="main", split="train"))
    assert [(p.id, p.text, p.gold) for p in builtin.problems] == [("0", "test", "1000")]
    assert own.problems[0].text == "train"
    assert first(f"gsm8k={folder}") == builtin.problems[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--subset: 'main', 'socratic'"),
        ({"subset": "nope"}, "--subset: 'main', 'socratic'"),
        ({"subset": "main", "split": "dev"}, "no split 'dev'. Choose with --split: train, test"),
        ({"subset": "socratic"}, "several splits"),
    ],
)
def test_a_wrong_choice_lists_the_right_ones(folder, options, message):
    with pytest.raises(PasskError, match=message):
        first(folder, **options)


def test_a_saved_data_set_with_class_labels(datasets, tmp_path):
    rows = [{"question": "Sky?", "choices": ["red", "blue"], "answer": 1}]
    labels = datasets.ClassLabel(names=["A", "B"])
    datasets.Dataset.from_list(rows).cast_column("answer", labels).save_to_disk(tmp_path / "saved")
    assert first(str(tmp_path / "saved")).gold == "B"


def test_a_folder_without_data_is_refused(datasets, tmp_path):
    (tmp_path / "empty").mkdir()
    with pytest.raises(PasskError, match="is a folder, but no data set"):
        first(str(tmp_path / "empty"))


OLD, NEW = "a" * 40, "b" * 40
LIVE = BUILTINS["livecodebench"].hub_id.partition("@")[2]
COMMITS = {"main": NEW, "v1": OLD, OLD: OLD, NEW: NEW, LIVE: LIVE}


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def files_of(name, commit):
    if name == "HuggingFaceH4/aime_2024":
        rows = [{"id": n, "problem": f"p{n}", "answer": "1"} for n in range(30 + (commit == NEW))]
        return {"README.md": b"Sums.", "train.jsonl": lines(rows)}
    if name != "livecodebench/code_generation_lite":
        return None
    tests = json.dumps([{"input": "1", "output": "1", "testtype": "stdin"}])
    return {
        file: lines(
            {"question_id": f"{day}/{n}", "question_content": "p", "contest_date": day}
            | {"public_test_cases": tests}
            for n in range(size)
        )
        for file, size, day in [
            ("test.jsonl", 400, "2024-01-01"),
            ("test2.jsonl", 111, "2024-04-01"),
            ("test6.jsonl", 174, "2025-04-01"),
        ]
    }


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0].removeprefix("/api").removeprefix("/datasets/")
        owner, name, action, revision, file = [*path.split("/", 4), "", "", "", ""][:5]
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        commit = COMMITS.get(revision or "main")
        files = files_of(f"{owner}/{name}", commit)
        if "gpqa" in path:
            return self.reply(403, error="GatedRepo")
        if files is None or commit is None:
            return self.reply(404, error="RevisionNotFound" if files else "RepoNotFound")
        entries = [{"type": "file", "path": k, "size": len(v), "oid": k} for k, v in files.items()]
        if action in ("", "revision"):
            siblings = [{"rfilename": each} for each in files]
            content = json.dumps({"id": f"{owner}/{name}", "sha": commit, "siblings": siblings})
            return self.reply(200, content.encode(), commit)
        if action in ("tree", "paths-info") and not file:
            return self.reply(200, json.dumps(entries).encode(), commit)
        if file in files:
            return self.reply(200, files[file], commit)
        return self.reply(404, commit=commit, error="EntryNotFound")

    def reply(self, status, content=b"", commit="", error=""):
        self.send_response(status)
        headers = {"X-Error-Code": error, "X-Repo-Commit": commit, "Content-Length": len(content)}
        for name, value in (headers | {"ETag": f'"{zlib.crc32(content)}"'}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_HEAD = do_POST = do_GET

    def log_message(self, *arguments):
        pass


SCRIPT = """
import sys
import datasets
from passk_eval.problems.loading import *
datasets.config.USE_PARQUET_EXPORT = False  # It would ask another host.
for spec, _, subset in (each.partition(" ") for each in sys.argv[1:]):
    try:
        [found] = load_benchmarks([spec], Options(subset=subset or None))
        print(found.name, len(found.problems), found.source)
    except PasskError as error:
        print(error)
"""


def refusals(tmp_path, specs, **environment):
    """Or what was loaded."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        environment |= {"HF_ENDPOINT": endpoint, "HF_HOME": str(tmp_path), "no_proxy": "127.0.0.1"}
        # So that `datasets` counts no download at its own address.
        environment |= {"HF_UPDATE_DOWNLOAD_COUNTS": "0", "HF_HUB_DISABLE_TELEMETRY": "1"}
        done = subprocess.run(
            [sys.executable, "-c", SCRIPT, *specs],
            env=os.environ | environment,
            capture_output=True,
            text=True,
        )
        server.shutdown()
    assert "Traceback" not in done.stderr
    return done.stdout.splitlines()


def test_a_revision_is_loaded_and_recorded_and_a_changed_builtin_is_refused(tmp_path):
    name = "HuggingFaceH4/aime_2024"
    specs = [f"{name}@v1", f"aime24={name}@{OLD}", name, "aime24", f"{name}@absent"]
    by_tag, pinned, latest, changed, absent = refusals(tmp_path, specs, HF_HUB_OFFLINE="0")
    assert (by_tag, pinned) == (f"{name} 30 {name}@{OLD}", f"aime24 30 {name}@{OLD}")
    assert latest == f"{name} 31 {name}@{NEW}"
    assert "has changed on the hub" in changed and f"-b aime24={name}@REVISION" in changed
    assert "absent" in absent and "Check the revision" in absent
    cached, other = refusals(tmp_path, [f"{name}@{NEW}", f"{name}@v1"], HF_HUB_OFFLINE="1")
    assert cached == latest and "cannot get the revision v1" in other


def test_livecodebench_fetches_the_files_of_its_releases(tmp_path):
    subsets = ["release_v2", "v2", "v1_v2,..2024-01-01", "v6"]
    *loaded, short = refusals(tmp_path, [f"livecodebench {x}" for x in subsets], HF_HUB_OFFLINE="0")
    assert [each.split()[1] for each in loaded] == ["511", "111", "400"]
    assert "174 problems, but 175 as published" in short
    assert refusals(tmp_path, ["livecodebench v2"], HF_HUB_OFFLINE="1") == [loaded[1]]


def test_gated_and_unknown_data_sets_each_give_one_message(tmp_path):
    gated, unknown = refusals(tmp_path, ["gpqa", "no/such"], HF_HUB_OFFLINE="0")
    assert "is gated" in gated and "-b gpqa=FILE" in gated
    assert "neither a file here nor a data set" in unknown


def test_offline_gives_one_message(tmp_path):
    [message] = refusals(tmp_path, ["aime24"], HF_HUB_OFFLINE="1")
    assert "not in the cache" in message and "-b aime24=FILE" in message
