"""Whatever is done to a file, reading it gives a result or a PasskError."""

import copy
import gzip
import io
import json
import os
import random
from concurrent.futures import Future
from contextlib import nullcontext
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from passk_eval.errors import PasskError
from passk_eval.grading.grade import Grade, Outcome
from passk_eval.grading.grader import Grader

ROUNDS = int(os.environ.get("PASSK_EVAL_FUZZ_ROUNDS", "80"))
LOGS = Path(__file__).parent / "logs"
CHAT = [{"role": "user", "content": "2+2?"}]
REPLY = {
    "object": "chat.completion",
    "choices": [{"message": {"content": [{"type": "text", "text": "4"}]}, "finish_reason": "stop"}],
    "usage": {"completion_tokens": 1},
}
SCORE = {"score": {"value": {"acc": 1}, "prediction": "4"}, "group_id": 0}
ROWS = {
    "counts": {"source": "a", "id": 1, "n": 8, "c": 2, "stop_after": 2, "planned_n": 9, "step": 1},
    "verdicts": {"id": 1, "correct": True, "sample": 0, "model": "m", "gold": "\\boxed{4}"},
    "responses": {"id": 1, "response": "4", "gold": "B", "choices": ["3", "4"], "problem": "?"},
    "olympiad": {"benchmark": "olympiad", "id": 1, "responses": ["4"], "gold": "4", "error": 0.1},
    "ifeval": {"id": 1, "response": "a", "instruction_id_list": ["x"], "kwargs": [{"a": 1}]},
    "lm-eval": json.loads(next(LOGS.glob("lm-eval/samples_sums_2*")).read_text().splitlines()[0]),
    "lighteval": {
        "doc": {"id": "1", "query": "?", "choices": ["4"], "gold_index": [0], "task_name": "a|0"},
        "model_response": {"text": ["4"]},
        "metric": {"em": 1},
    },
    "old lighteval": {"example": "?", "gold": ["4"], "predictions": ["4"], "specifics": {"a": 1}},
    "nemo": {"generation": "4", "expected_answer": "4", "judgement": "Judgement: Yes"},
    "qwen": {"idx": 0, "question": "?", "gt": "4", "code": ["4"], "pred": ["4"], "score": [True]},
    "verl dump": {"input": "user\n?\nassistant", "output": "4", "gts": "4", "score": 1, "step": 3},
    "verl": {"prompt": CHAT, "reward_model": {"ground_truth": "4"}, "responses": ["4"]},
    "human-eval": {"task_id": "H/0", "completion": "pass", "result": "passed", "passed": True},
    "evalplus": {"eval": {"H/0": [{"base_status": "pass", "plus_status": "pass"}]}},
    "old evalplus": {"eval": {"H/0": {"base": [["success", []]], "plus": [["failed", []]]}}},
    "livecodebench": {"question_id": 1, "output_list": ["a"], "graded_list": [True]},
    "evalscope": {"target": ["4"], "messages": CHAT, "sample_score": SCORE},
    "opencompass": {"0": {"origin_prompt": CHAT, "prediction": "4", "gold": ["4", "5"]}},
    "evalchemy": {"results": {"A": {"examples": [{"answer": 4, "model_outputs": ["4"]}]}}},
    "verifiers": {
        "id": 0,
        "task": "a",
        "prompt": CHAT,
        "completion": CHAT,
        "reward": 1,
        "info": {},
    },
    "episode": {
        "task": {"key": "a", "data": {"prompt": "?"}},
        "ok": True,
        "traces": [{"ok": True, "nodes": [{"sampled": True}], "rewards": {"a": {"score": 1}}}],
    },
    "gym": {"responses_create_params": {"input": CHAT}, "response": {"output": CHAT}, "reward": 1},
    "no ids": {"response": "4", "answer": "4", "reward": 1, "label": 4, "correct_answer": 1},
    "exported": {"id": 1, "n": 2, "c": 1, "health": {"blank": 1}, "drawing": {"random": True}},
    "batch": {"custom_id": "q", "gold": "4", "response": {"status_code": 200, "body": REPLY}},
    "reply": REPLY | {"question": "?", "gold": {"answer": 4}},
    "summary": {"model": "m", "config": {"n": 2}, "rows": [{"id": 1, "n": 2, "c": 1}]},
    "objects": {"id": 1, "gold": 4, "rollouts": [{"text": "4", "correct": True, "tokens": 3}]},
    "keyed": {"p1": {"0": {"correct": True}}, "p2": [{"correct": False}]},
    "columns": {"ids": [1, 2], "responses": [[["4", 9]], ["5"]], "gold": ["4", "4"]},
}
ODD = [
    None, True, -1, 0, 2.5, 10**30, float("nan"), float("inf"), "", " ", "²", "\ud800", "\0", "[",
    "[1, 2]", "{1: 2}", "{1, 2}", "[b'x']", "\\boxed{", [], {}, [None], [[]], [{}], [[1], "a"],
    {"type": []}, {"content": None}, {"a": {"b": 1}}, CHAT, [{"role": "user"}], "attachment://x",
]  # fmt: skip


class InstantPool(nullcontext):
    """Starts no process. The graders have a fuzz test of their own."""

    def __init__(self, *_):
        super().__init__(self)

    def check_golds(self, grader, attempts):
        self.submit(grader, attempts)

    def submit(self, grader, attempts):
        assert all(type(text) is str for a in attempts for text in (a.response, a.gold, a.problem))
        future = Future()
        future.set_result([Grade(Outcome.CORRECT)] * len(attempts))
        return future


@pytest.fixture
def read(load, tmp_path, monkeypatch):
    monkeypatch.setattr("passk_eval.grading.pool.GradingPool", InstantPool)
    monkeypatch.setattr(Grader, "identity", lambda _: {})

    def attempt(data, rng, name="fuzzed"):
        (tmp_path / name).write_bytes(data)
        flags = rng.choice([{}, {}, {"regrade": True}, {"n": 1}, {"gold_column": "doc.answer"}])
        try:
            evaluation = load(tmp_path / name, **flags)
        except PasskError:
            outcomes.add("refused")
            return
        outcomes.add("read")
        for found in evaluation.benchmarks:
            assert ((found.c >= 0) & (found.c <= found.n) & (found.n > 0)).all()
            if evaluation.samples:
                assert len(list(evaluation.samples(found.name, None, True))) == found.n.sum()

    outcomes = set()
    yield attempt
    assert outcomes == {"read", "refused"}


def spoil_value(value, rng):
    value = copy.deepcopy(value)
    for _ in range(rng.randint(1, 2)):
        parent = value
        while parent:
            key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
            if isinstance(parent[key], dict | list) and parent[key] and rng.random() < 0.7:
                parent = parent[key]
                continue
            parent[key] = copy.deepcopy(rng.choice(ODD))
            if rng.random() < 0.1:
                del parent[key]
            break
    return value


def spoil_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        piece = rng.choice([b"", b'"', b"\n", b",", b";", b"{", b"\0", rng.randbytes(1)])
        data[at : at + rng.choice([0, 1, 1, 1, 5, len(data)])] = piece
    return bytes(data)


@pytest.mark.parametrize("kind", ROWS)
def test_odd_values(read, kind):
    rng = random.Random(kind)
    for _ in range(ROUNDS):
        rows = [spoil_value(ROWS[kind], rng), ROWS[kind]][:: rng.choice([1, -1])]
        read("".join(json.dumps(row) + "\n" for row in rows[: rng.randint(1, 2)]).encode(), rng)


def test_odd_values_in_an_inspect_log(read):
    log = json.loads((LOGS / "inspect-scripted.json").read_text())
    log["samples"], rng = log["samples"][:2], random.Random(0)
    for _ in range(ROUNDS):
        part = rng.choice(["samples", "samples", "samples", "eval", "results", "plan"])
        read(json.dumps(log | {part: spoil_value(log[part], rng)}).encode(), rng)


def parquet_bytes():
    file = io.BytesIO()
    pq.write_table(pa.Table.from_pylist([ROWS["lighteval"]] * 3), file)
    return file.getvalue()


def workbook_bytes():
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in (["id", "correct"], [1, True], [1, False]):
        book.active.append(row)
    book.save(file)
    return file.getvalue()


CSV = 'Title;;\nid;correct;response\n1;yes;"é;\n"\n1;0;b\n'
FILES = {
    "xlsx": workbook_bytes(),
    "csv": CSV.encode(),
    "utf-16": CSV.encode("utf-16"),
    "gzip": gzip.compress(CSV.encode(), mtime=0),
    "json": json.dumps([ROWS["verdicts"]] * 2).encode(),
    "columns": b'{"id": {"0": 1, "1": 2}, "n": {"0": 4, "1": 4}, "c": {"0": 1, "1": 0}}',
    "parquet": parquet_bytes(),
    "eval": (LOGS / "inspect-smollm.eval").read_bytes(),
    "inspect": (LOGS / "inspect-scripted.json").read_bytes(),
}


@pytest.mark.parametrize("kind", FILES)
def test_damaged_bytes(read, kind):
    rng = random.Random(kind)
    for _ in range(ROUNDS):
        read(spoil_bytes(FILES[kind], rng), rng, f"fuzzed.{kind}")
