import json
from pathlib import Path

import pytest

from passk_eval import PasskError, is_correct, trl_reward
from passk_eval.grading.grade import Attempt
from passk_eval.options import Options
from passk_eval.problems.benchmark import apply_options, build_prompt
from passk_eval.problems.loading import load_benchmarks
from tests.fake_server import Answer, FakeServer, completion
from tests.tiny_models import ASKING, write_sums

PROBLEM = {
    "problem": 'def add(a, b):\n    """The sum."""\n',
    "test": "def check(candidate):\n    assert candidate(1, 2) == 3\n",
    "entry_point": "add",
}
RESPONSES = {
    "correct": "    return a + b",
    "wrong": "    return a",
    "unanswered": "No idea.",
    "syntax_error": "    return (",
    "exception": "    return c",
    "out_of_memory": "    return [0] * 10**10",
    "timed_out": "    while True: pass",
}
LIMIT = ("--time-limit", "0.3")


def write(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture
def responses(tmp_path):
    return write(tmp_path / "a.jsonl", [PROBLEM | {"response": x} for x in RESPONSES.values()])


def test_a_file_and_its_stored_run_tell_every_outcome_apart(cli, responses):
    [summary] = cli("grade", responses, *LIMIT, "--format", "json").json["rows"]
    for source in ([responses, "--grader", "python", *LIMIT], [summary["run"]]):
        [row] = cli("show", *source, "--format", "json").json["rows"]
        assert row["outcomes"] == dict.fromkeys(RESPONSES, 1)
        [row] = cli("score", *source, "--format", "json").json["rows"]
        assert all(row["health"][name] == 1 / 7 for name in RESPONSES.keys() - {"correct"})
    assert all(summary[name] == 1 for name in RESPONSES)
    shown = cli("show", summary["run"], "--outcome", "exception").out
    assert "1 no code" in shown and "Sample 4: exception, NameError: name 'c'" in shown
    assert "has programs" in cli("score", summary["run"], "--metric", "maj@k").err


def test_without_bubblewrap_only_the_flag_runs_code_and_the_output_says_so(
    cli, tmp_path, monkeypatch
):
    path = write("a.jsonl", [PROBLEM | {"response": RESPONSES["correct"]}])
    monkeypatch.setenv("PATH", str(tmp_path))
    refused = cli("score", path)
    assert refused.code == 2 and "apt-get install bubblewrap" in refused.err
    run = cli("grade", path, "--no-sandbox", "--format", "json").json["rows"][0]["run"]
    for source in ([path, "--no-sandbox"], [run]):
        scores = cli("score", *source, "--format", "json").json
        assert scores["rows"][0]["estimate"] == 1
        assert [each["code"] for each in scores["warnings"]].count("no_sandbox") == 1
    assert cli("grade", run).code == 2


def test_responses_without_tests_take_those_of_the_benchmark(cli):
    write("problems.jsonl", [PROBLEM | {"task_id": "HumanEval/0"}])
    rows = [{"task_id": "HumanEval/0", "completion": RESPONSES[x]} for x in ("correct", "wrong")]
    write("samples.jsonl", rows)
    for flags in (["humaneval=problems.jsonl"], ["problems.jsonl", "--grader", "python"]):
        scores = cli("score", "samples.jsonl", "-b", *flags, "--format", "json").json
        assert scores["rows"][0]["estimate"] == 0.5
    assert "-b humaneval" in cli("score", "samples.jsonl", "--grader", "python").err


def test_without_bubblewrap_a_checkpoint_is_refused_before_sampling(
    cli, checkpoints, tmp_path, monkeypatch
):
    write("code.jsonl", [{"problem": "1 + 2", "test": "assert add(1, 2) == 3"}])
    command = ["generate", checkpoints[0], "-b", "code.jsonl", "-n", 4, "--max-tokens", 3]
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "apt-get install bubblewrap" in cli(*command).err
    assert not list(tmp_path.rglob("*.parquet"))


MBPP_ROW = {"task_id": 2, "text": "Add.", "code": "", "test_list": ["assert add(1, 2) == 3"]}
PLUS_TEST = (
    "import numpy as np\nfor x in [[1, 2], [2, 2]]:\n    assert np.allclose(add(*x), sum(x))"
)


@pytest.mark.parametrize(
    ("name", "row", "outcome"),
    [
        ("mbpp", MBPP_ROW, "correct"),
        ("mbpp-plus", MBPP_ROW | {"test": PLUS_TEST, "test_imports": []}, "wrong"),
    ],
)
def test_mbpp_in_the_hubs_layouts(grade, tmp_path, name, row, outcome):
    [benchmark] = load_benchmarks([f"{name}={write(tmp_path / 'a.jsonl', [row])}"], Options())
    [problem] = benchmark.problems
    assert problem.text == '"""\nAdd.\nassert add(1, 2) == 3\n"""'
    assert grade("def add(a, b):\n    return 3", problem.text, **problem.details).outcome == outcome


def test_the_broken_test_of_humaneval_plus_is_mended(grade, tmp_path):
    test = (
        "def _poly(xs, x): return xs[0] + xs[1] * x\ndef check(candidate):\n    inp = [[2, 1]]\n"
        "    assert _poly(*candidate(*inp), inp) <= 0.0001"
    )
    path = write(
        tmp_path / "a.jsonl", [{"prompt": "def f(xs):\n", "test": test, "entry_point": "f"}]
    )
    [problem] = load_benchmarks([f"humaneval-plus={path}"], Options())[0].problems
    found = [grade(f"    return {x}", problem.text, **problem.details).outcome for x in (-2, -3)]
    assert found == ["correct", "wrong"]


def test_the_tests_of_mbpp_plus_that_assert_nothing_are_mended(grade, tmp_path):
    test = (
        "def assertion(out, exp, atol):\n    if isinstance(out, bool):\n"
        "        exact_match = out == exp\n    else:\n"
        "        exact_match = exp == (out is not None)\n\n"
        "for x, exp in [(1, True), (0, False)]:\n    assertion(add(x), exp, 0)"
    )
    path = write(tmp_path / "a.jsonl", [MBPP_ROW | {"test": test}])
    [problem] = load_benchmarks([f"mbpp-plus={path}"], Options())[0].problems
    replies = [f"def add(x): return {x}" for x in ("x or None", "x > 0", "True")]
    found = [grade(reply, problem.text, **problem.details).outcome for reply in replies]
    assert found == ["correct", "correct", "wrong"]


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ({"test": "def check(f):\n    f(1, 2) == 3"}, "can never fail it"),
        ({"canonical_solution": "    return a - b"}, "own solution fails"),
        ({"solution": "def add(a, b):\n    return a - b"}, "own solution fails"),
    ],
)
def test_faulty_tests_are_refused_by_name_before_sampling_or_grading(
    cli, checkpoints, tmp_path, cells, reason
):
    rows = [PROBLEM | {"id": "fine"}, PROBLEM | {"id": "faulty"} | cells]
    write("code.jsonl", rows)
    write("replies.jsonl", [row | {"response": RESPONSES["correct"]} for row in rows])
    for command in (["generate", checkpoints[0], "-b", "code.jsonl"], ["score", "replies.jsonl"]):
        refused = cli(*command)
        assert refused.code == 2 and "problem faulty" in refused.err and reason in refused.err
    assert not list(tmp_path.rglob("*.parquet"))


ODD = {"id": "odd", "problem": "Write f.", "test": "import json\nassert json.dumps(f()) == '{}'"}
SUBCLASS = "class D(dict): pass\ndef f(): return D()"


def test_a_program_without_a_verdict_ends_each_command_and_loses_no_sample(cli):
    write("a.jsonl", [ODD | {"response": each} for each in ("def f(): return {}", SUBCLASS)])
    for command in (["score", "a.jsonl"], ["grade", "a.jsonl", "--out", "run"], ["score", "run"]):
        refused = cli(*command)
        assert refused.code == 2 and not refused.out
        assert "problem odd" in refused.err and "--unreadable-is-wrong" in refused.err
    assert "cannot cross" in cli("show", "run", "--outcome", "unreadable").out
    scores = cli("score", "run", "--unreadable-is-wrong", "-k", 1, "--format", "json").json
    assert scores["rows"][0]["estimate"] == 0.5
    assert "unreadable_results" in [each["code"] for each in scores["warnings"]]


@pytest.mark.parametrize("test", ["calibrated", "sequential"])
def test_a_gate_that_samples_ends_with_the_error_and_goes_on_with_the_flag(cli, test):
    def reply(body, _):
        program = "def f(): return {}" if body["model"] == "new" else "def f(): return 1"
        program = program if body["seed"] % 4 else SUBCLASS
        return Answer(completion(body, f"Try {body['seed']}.\n```python\n{program}\n```"))

    write("odd.jsonl", [ODD])
    server = FakeServer({"base": 0, "new": 0})
    server.script = reply
    command = ["gate", "base", "new", "-b", "odd.jsonl", "--server", server.url, "--test", test]
    command += ["-k", 1, "-n", 128, "--workers", 1]
    try:
        refused = cli(*command)
        allowed = cli(*command, "--resume", "--unreadable-is-wrong")
    finally:
        server.stop()
    assert refused.code == 2 and "problem odd" in refused.err and not refused.out
    assert allowed.code == 0, allowed.err


def test_a_program_without_a_verdict_gets_no_single_verdict_and_no_reward():
    with pytest.raises(PasskError, match=r"Write f.*an object of D cannot cross"):
        is_correct(SUBCLASS, "", problem=ODD["problem"], grader="python", details=ODD)
    assert trl_reward([SUBCLASS, "def f(): return {}"], test=[ODD["test"]] * 2) == [None, 1.0]


def test_a_base_model_gets_the_bare_prompt_and_a_chat_model_an_instruction(tmp_path):
    [benchmark] = load_benchmarks([str(write(tmp_path / "a.jsonl", [PROBLEM]))], Options())
    bare, chat = (apply_options(benchmark, Options(), chat=each) for each in (False, True))
    assert build_prompt(benchmark.problems[0], bare, chat=False) == PROBLEM["problem"].rstrip()
    assert bare.stop and not chat.stop and "```python" in chat.system_prompt


@pytest.mark.parametrize(
    ("name", "file"), [("humaneval", "humaneval.jsonl.gz"), ("mbpp", "mbpp_sanitized.jsonl")]
)
def test_reference_solutions_pass(one_worker, shared_data, name, file):
    """All but one that takes seconds, which benchmarks/code_grader covers."""
    from passk_eval.tables.rows import read_rows

    path = shared_data / "benchmarks" / file
    [benchmark] = load_benchmarks([f"{name}={path}"], Options())
    attempts = [
        Attempt(row.values["canonical_solution"], "", None, p.text, p.details, name, p.id)
        for p, row in zip(benchmark.problems, read_rows(path), strict=True)
        if p.id != "123"
    ]
    one_worker.check_golds(attempts)
    grades = one_worker.submit(attempts).result()
    assert [a.id for a, g in zip(attempts, grades, strict=True) if g.outcome != "correct"] == []


def test_stop_after_and_the_sequential_gate_act_on_programs_as_on_answers(cli, checkpoints, engine):
    """The tiny models' digit ends a function, so the math grader's counts are an oracle."""
    stub = {"starter_code": "def f():\n    return ", "entry_point": "f"}
    rows = [json.loads(line) for line in write_sums(Path("sums.jsonl")).read_text().splitlines()]
    write("code.jsonl", [row | stub | {"test": f"assert f() == {row['gold']}"} for row in rows])
    flags = ["-b", "code.jsonl", *ASKING, "--format", "json"]
    python, math = (
        cli("generate", checkpoints[0], *flags, "-n", 12, "--stop-after", 2, "--grader", name).json
        for name in ("python", "math")
    )
    assert [(x["samples"], x["correct"]) for x in python["rows"]] == [
        (x["samples"], x["correct"]) for x in math["rows"]
    ]
    assert python["rows"][0]["correct"] and python["rows"][0]["samples"] < 72
    gate = cli("gate", *checkpoints, *flags, "--test", "sequential", "-k", 1, "--min-gain", 0)
    assert gate.code == 0, gate.err


def test_one_row_with_inputs_and_outputs_is_one_sample(cli):
    row = {"id": 1, "problem": "Add 1.", "inputs": ["1\n"], "outputs": ["2\n"]}
    path = write("a.jsonl", [row | {"response": "```python\nprint(int(input()) + 1)\n```"}])
    [scored] = cli("score", path, "--grader", "python", "--format", "json").json["rows"]
    assert scored["estimate"] == 1
