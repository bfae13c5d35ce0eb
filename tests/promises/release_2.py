"""What the second release wrote and answered, kept in release_2/.

With 648174a first on PYTHONPATH, `python -P tests/promises/release_2.py` made that folder. It is
never made again.
"""

import contextlib
import json
import random
import shutil
import tempfile
from pathlib import Path

from tests.promises.release_1 import CHECKPOINT, SUMS, answer

FROZEN = Path(__file__).with_name("release_2")
GATE = f"gate blunt.ckpt tiny.ckpt {SUMS} --test sequential --out games"
GATES = [f"{GATE} -k 1 --no-worse 4:10", f"{GATE} -k 2 --min-gain 30 --budget 120"]
SERVED = "-b sums.jsonl -k 1 --test sequential --out served-games"
CODE = "-b programs.jsonl --out code"
PROGRAMS = [
    "def add(a, b):\n    return a + b",
    "def add(a, b):\n    return a - b",
    "def add(a, b):\n    return a / 0",
    "def add(a, b):\n    return a +",
]
SEEDS = "A=seeds/a-s*.jsonl B=seeds/b-s*.jsonl"
COMMANDS = [
    *GATES,
    *(f"{line} --no-generate" for line in GATES),
    f"{GATES[0]} --dry-run",
    *(f"runs --out {out}" for out in ("games", "served-games", "code", "blunt", "tuned")),
    "score code -k 1,4",
    "show code add --responses 12",
    "score blunt -k 1,4",
    "score tuned -k 1,4",
    f"generate tiny.ckpt {SUMS} -n 16 --min-p 0.05 --presence-penalty 0.5 --out tuned",
    "compare blunt full -k 1,4",
    "lengths blunt full --budgets 1,2 -k 1",
    *(f"score {name}.counts.jsonl -k 1,4" for name in ("blunt", "full", "stopped", "code")),
    "compare blunt.counts.jsonl full -k 1,4",
    "gate blunt.counts.jsonl full.counts.jsonl -k 1 --test calibrated",
    "gate blunt.counts.jsonl stopped.counts.jsonl -k 1 --test calibrated",
    "gate blunt.counts.jsonl tuned -k 1 --test calibrated",
    "gate blunt.counts.jsonl tuned -k 1 --test calibrated --allow-mismatch",
    f"study {SEEDS} -k 1,4",
    f"study {SEEDS} -k 1,4 --paired",
    "study A=blunt B=full -k 1",
    "score imported -k 1,4",
]


def copy_to(folder):
    shutil.copytree(FROZEN, folder, dirs_exist_ok=True)
    shutil.copytree(CHECKPOINT, Path(folder) / "tiny.ckpt", dirs_exist_ok=True)


def serve_programs():
    from tests.fake_server import Answer, FakeServer, completion

    def reply(body, _):
        program = random.Random(body["seed"]).choice([*PROGRAMS, None])
        text = f"```python\n{program}\n```" if program else "I cannot."
        return Answer(completion(body, text, tokens=12))

    server = FakeServer({"coder": 1})
    server.script = reply
    return server


def _write_rows(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


def _write_inputs():
    from safetensors.numpy import load_file, save_file

    shutil.copy(FROZEN.with_name("release_1") / "sums.jsonl", ".")
    shutil.copytree(CHECKPOINT, "tiny.ckpt")
    shutil.copytree(CHECKPOINT, "blunt.ckpt")
    weights = load_file("blunt.ckpt/model.safetensors")
    weights["lm_head.weight"] = weights["lm_head.weight"] * 0.6
    save_file(weights, "blunt.ckpt/model.safetensors", {"format": "pt"})
    test = "def check(f):\n    assert f(1, 2) == 3\n    assert f(2, 5) == 7"
    problem = {"id": "add", "problem": "def add(a, b):\n", "entry_point": "add", "test": test}
    _write_rows("programs.jsonl", [problem])
    Path("seeds").mkdir()
    rng = random.Random(0)
    for method, lowest in (("a", 2), ("b", 6)):
        for seed in range(3):
            rows = [{"id": i, "n": 16, "c": rng.randint(lowest, lowest + 6)} for i in range(8)]
            _write_rows(f"seeds/{method}-s{seed}.jsonl", rows)
    # Each problem's rows are spread over the file, which an imported run records.
    rows = [
        {"id": id, "gold": "1", "response": f"Try {turn}: \\boxed{{{rng.randint(1, 2)}}}"}
        for turn in range(6)
        for id in "abc"
    ]
    _write_rows("responses.jsonl", rows)


def _freeze():
    from passk_eval.cli.main import main
    from tests.fake_server import FakeServer

    FROZEN.mkdir()
    adder, coder = FakeServer({"base": 0.3, "better": 0.8}), serve_programs()
    with contextlib.chdir(FROZEN):
        _write_inputs()
        for line in [
            *GATES,
            f"gate base better {SERVED} --server {adder.url}",
            f"generate coder {CODE} -n 12 --server {coder.url}",
            f"generate blunt.ckpt {SUMS} -n 32 --out blunt",
            f"generate tiny.ckpt {SUMS} -n 32 --out full",
            f"generate tiny.ckpt {SUMS} -n 16 --min-p 0.05 --presence-penalty 0.5 --out tuned",
            f"generate tiny.ckpt {SUMS} -n 32 --stop-after 5 --out stopped",
            "grade responses.jsonl --out imported",
        ]:
            assert answer(line)["code"] != 2, line
        for name in ("blunt", "full", "stopped", "code"):
            with Path(f"{name}.counts.jsonl").open("w") as file, contextlib.redirect_stdout(file):
                assert main(["score", name, "--format", "counts"]) == 0
        shutil.rmtree("tiny.ckpt")
        shutil.rmtree("stopped")
        for log in Path().glob("*/*/engine.log"):
            log.unlink()
    answers = {}
    for line in COMMANDS:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            copy_to(folder)
            answers[line] = answer(line)
    lines = (f"{json.dumps(line)}: {json.dumps(each)}" for line, each in answers.items())
    (FROZEN / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    _freeze()
