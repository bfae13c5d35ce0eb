"""LiveCodeBench's rows as results: with their own verdicts, their own tests, or a benchmark's."""

import json
import shutil

import pytest

from passk_eval.errors import PasskError

NAME = "Scenario.codegeneration_2_0.2"
TESTS = [{"input": "1 2\n", "output": "3\n", "testtype": "stdin"}]
PROBLEM = {
    "question_id": "1_A",
    "question_content": "Add two numbers.",
    "starter_code": "",
    "public_test_cases": json.dumps(TESTS),
    "metadata": "{}",
}
REPLIES = ["```python\nprint(sum(map(int, input().split())))\n```", "```python\nprint(4)\n```"]
GENERATED = {"question_id": "1_A", "question_content": "Add two numbers.", "output_list": REPLIES}

runs_programs = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")


@runs_programs
def test_rows_with_their_tests(write, load, counts):
    write("a.jsonl", [PROBLEM | {"response": reply} for reply in REPLIES])
    assert counts("a.jsonl") == {"all": [(1, 2)]}
    assert load("a.jsonl").benchmarks[0].texts == ("Add two numbers.",)
    write("b.jsonl", [PROBLEM | {"output_list": REPLIES}])
    assert counts("b.jsonl") == {"livecodebench": [(1, 2)]}


@runs_programs
def test_generations_take_their_tests_from_the_benchmark(write, counts):
    tests = {"benchmarks": [f"livecodebench={write('tests.jsonl', [PROBLEM])}"]}
    write(f"m/{NAME}.json", json.dumps([GENERATED]))
    assert counts("m", **tests) == {"livecodebench": [(1, 2)]}
    write(f"m/{NAME}_eval_all.json", json.dumps([GENERATED | {"graded_list": [True, True]}]))
    assert counts("m", **tests) == {"livecodebench": [(2, 2)]}
    assert counts("m", regrade=True, **tests) == {"livecodebench": [(1, 2)]}


def test_the_tests_are_never_downloaded_unasked(write, load):
    write(f"{NAME}_eval_all.json", json.dumps([GENERATED | {"graded_list": [True, True]}]))
    with pytest.raises(PasskError, match="Add -b livecodebench to download"):
        load(f"{NAME}_eval_all.json", regrade=True)


def test_a_real_submission(shared_data, load):
    (found,) = load(shared_data / "livecodebench/o1-mini_eval_all.json").benchmarks
    assert (found.c.sum(), found.n.sum()) == (120, 200)
