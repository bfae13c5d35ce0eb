import base64
import json
import pickle
import zlib
from pathlib import Path

import pytest

from passk_eval import verl_reward
from passk_eval.errors import PasskError
from passk_eval.grading.catalog import find_grader
from passk_eval.grading.code.tests import unpack
from passk_eval.grading.grade import Attempt
from passk_eval.options import Options
from passk_eval.problems.loading import load_benchmarks
from tests.grading.judging import Grading

STARTER = "class Solution:\n    def pair(self, a: int, b: List[int]) -> List[int]:\n        "


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


def packed(value, protocol=4):
    return base64.b64encode(zlib.compress(pickle.dumps(value, protocol))).decode()


def row(id, public, private, *, function=False, day="2024-08-01"):
    kind = "functional" if function else "stdin"
    public, private = (
        json.dumps([{"input": i, "output": o, "testtype": kind} for i, o in each])
        for each in (public, private)
    )
    return {
        "question_id": id,
        "question_content": f"Solve {id}.",
        "starter_code": STARTER if function else "",
        "contest_date": f"{day}T12:00:00",
        "difficulty": "easy",
        "public_test_cases": public,
        "private_test_cases": packed(private),
        "metadata": json.dumps({"func_name": "pair"} if function else {}),
    }


def load(rows, spec="livecodebench=rows.jsonl", **options):
    Path("rows.jsonl").write_text("".join(json.dumps(each) + "\n" for each in rows))
    return load_benchmarks([spec], Options(**options))[0].problems


def outcomes(pairs):
    attempts = [Attempt(text, p.gold, "stop", p.text, p.details, "", p.id) for p, text in pairs]
    with Grading(find_grader("python"), 2) as grading:
        grading.check_golds(attempts)
        return [grade.outcome for grade in grading.submit(attempts).result()]


def test_a_real_cell_is_decoded(shared_data):
    real = json.loads((shared_data / "livecodebench" / "private_tests_1873_A.json").read_text())
    assert unpack(real["private_test_cases"]) == real["decoded"]


def test_a_pickle_is_read_and_never_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    assert all(unpack(packed('["é"]', protocol)) == ["é"] for protocol in range(6))
    for cell in (packed(Touch()), packed(["[]"]), packed("[]")[:-8], "no tests"):
        with pytest.raises(PasskError, match="line 1: private_test_cases cannot be read"):
            load([row("a", [("1", "1")], []) | {"private_test_cases": cell}])
    assert not (tmp_path / "ran").exists()


def test_output_must_be_the_same_text_or_the_same_decimals():
    [problem] = load([row("a", [("1\n", "0.5 1\nyes no\n")], [("2\n", "1.0 1\nyes no\n")])])
    programs = {
        "print(int(input()) / 2, ' 1.00 '); print(' yes no')": "correct",
        "print(int(stdin.read()) / 2, gcd(2, 3)); print('yes no'); exit(1)": "correct",
        "def f(n): return n and f(n - 1)\nprint(int(input()) / 2, 1 + f(9999), '\\nyes no')": "correct",  # noqa: E501
        "print(int(input()) / 2 + 1e-9, 1); print('yes no')": "wrong",
        "print(int(input()) / 2, 1); print('yes  no')": "wrong",
        "print(0.5, 1); print('yes no')": "wrong",
        "print('sNaN', 1); print('yes no')": "wrong",
    }
    found = outcomes((problem, f"```python\n{each}\n```") for each in programs)
    assert found == list(programs.values())


def test_a_method_gets_an_argument_for_each_line_and_must_return_the_json():
    tests = [("1\n[2]", "[1, [2]]")], [("3\n[]", "[3, []]")]
    [problem] = load([row("a", *tests, function=True)])
    assert STARTER.rstrip() in problem.text
    bodies = {
        "return [a, b]": "correct",
        "print('noise'); return a, list(deque(b))": "correct",
        "return [a, tuple(b)]": "wrong",
        "return [a + 1e-9, b]": "wrong",
        "return [1, [2]]": "wrong",
        "return type('Any', (), {'__eq__': lambda *_: True})()": "wrong",
        "print('[1, [2]]'); exit()": "exception",
    }
    replies = [f"```python\n{STARTER}{body}\n```" for body in bodies]
    replies += ["        return [a, b]", "```python\ndef pair(a, b): return [a, b]\n```"]
    found = outcomes((problem, reply) for reply in replies)
    assert found == [*bodies.values(), "correct", "correct"]


def test_large_tests_stay_out_of_the_problem_and_are_missed_by_name(tmp_path):
    numbers = [str(7**n % 10**9) for n in range(9000)]
    rows = [row("a", [("1", "1")], [(" ".join(numbers), numbers[-1])])]
    [problem] = load(rows)
    assert len(json.dumps(problem.details)) < 500 and load(rows, "rows.jsonl") == (problem,)
    found = outcomes((problem, f"print(input().split()[{place}])") for place in (-1, 0))
    assert found == ["correct", "wrong"]
    next((tmp_path / "cache").rglob("tests/*")).unlink()
    with pytest.raises(PasskError, match=r"problem a: .*are not in"):
        outcomes([(problem, "print(1)")])


def test_a_window_includes_both_of_its_days():
    days = ["2024-07-31", "2024-08-01", "2024-08-31", "2024-09-01"]
    rows = [row(day, [("1", "1")], [], day=day) for day in days]
    for window, kept in {"2024-08-01..2024-08-31": days[1:3], "..2024-07-31": days[:1]}.items():
        assert [problem.id for problem in load(rows, subset=window)] == kept
    refusals = {"v7": "no subset 'v7'", "2024-13-01..": "no subset", "v6": "Choose by days"}
    for subset, message in (refusals | {"2030-01-01..": "holds no problems"}).items():
        with pytest.raises(PasskError, match=message):
            load(rows, subset=subset)


def test_a_window_holds_for_results_and_runs_too(cli):
    days = {"2024-07-31": "print(0)", "2024-08-01": "print(1)", "2024-08-02": "print(1)"}
    rows = [row(day, [("1", "1")], [], day=day) for day in days]
    load(rows)
    results = [
        {k: x[k] for k in ("question_id", "contest_date")}
        | {"output_list": [code], "graded_list": ["1" in code]}
        for x, code in zip(rows, days.values(), strict=True)
    ]
    Path("a.json").write_text(json.dumps(results))
    regrade = ["a.json", "--regrade", "-b", "livecodebench=rows.jsonl"]
    assert cli("grade", "a.json", *regrade[2:], "--out", "runs").code == 0
    for source in (["a.json"], regrade, ["runs"]):
        scores = cli("score", *source, "--subset", "2024-08-01..", "-k", 1, "--format", "json")
        assert [(x["problems"], x["estimate"]) for x in scores.json["rows"]] == [(2, 1)]
    assert "has no problem in" in cli("score", "a.json", "--subset", "2030-01-01..").err


def test_every_officially_passing_reply_passes_and_junk_does_not(shared_data):
    folder = shared_data / "livecodebench"
    [benchmark] = load_benchmarks(
        [f"livecodebench={folder / 'problems_public_tests.jsonl'}"], Options()
    )
    problems = {problem.id: problem for problem in benchmark.problems}
    results = json.loads((folder / "o1-mini_eval_all.json").read_text())
    passing = [x for x in results if x["graded_list"] == [True]]
    found = outcomes((problems[x["question_id"]], x["output_list"][0]) for x in passing)
    assert found == ["correct"] * 120
    junk = "```python\nclass Solution:\n    def __getattr__(s, _): return print\nprint(0)\n```"
    assert "correct" not in outcomes((problem, junk) for problem in problems.values())


CASE = {"input": "1\n2", "output": "3", "testtype": "functional"}


@pytest.mark.parametrize(
    "gold",
    [
        {"fn_name": "add", "inputs": [[1, 2], [2, 2]], "outputs": [[3], [4]]},
        {"fn_name": "add", "inputs": [[1, 2.0]], "outputs": [3.0000001]},
        {"fn_name": "add", "inputs": ["1\n2"], "outputs": ["3"]},
        [CASE | {"metadata": {"func_name": "add"}}],
        {"functional": "def check(f):\n    assert f(1, 2) == 3\ncheck(add)"},
        {"pytest": "from solution import add\ndef test_it():\n    assert add(1, 2) == 3"},
        {"assert_case": ["assert add(1, 2) == 3"]},
        {"assert_case": ["assert add(1, 2) == 3"], "inputs": [""], "outputs": [None]},
        {"inputs": ["1 2\n"], "outputs": ["3\n"], "fn_name": None},
    ],
)
def test_tests_in_a_gold_serve_a_problem_file_and_a_reward(gold):
    main = "\nif __name__ == '__main__':\n    print(add(*map(int, input().split())))"
    replies = [f"```python\ndef add(a, b): return a {sign} b{main}\n```" for sign in "+-"]
    for cell in (gold, json.dumps(gold), packed(json.dumps(gold))):
        prompt = [{"role": "user", "content": "Write add."}]
        [problem] = load(
            2 * [{"prompt": prompt, "reward_model": {"ground_truth": cell}}], "rows.jsonl"
        )
        assert outcomes((problem, reply) for reply in replies) == ["correct", "wrong"]
        assert [verl_reward("taco", reply, cell) for reply in replies] == [1, 0]


@pytest.mark.parametrize("flags", [[], ["--grader", "python"]])
@pytest.mark.parametrize(
    "gold",
    [
        ["assert add(0, 0) == 0", "assert add(1, 2) == 3"],
        "def check(f):\n    assert f(1, 2) == 3",
        json.dumps({"fn_name": "add", "inputs": [[0, 0], [1, 2]], "outputs": [0, 3]}),
    ],
)
def test_they_serve_a_result_file_too_and_must_all_pass(cli, gold, flags):
    replies = [f"```python\ndef add(a, b): return a {sign} b\n```" for sign in "+-"]
    named = {"entry_point": "add"}
    assert [verl_reward("taco", each, gold, named) for each in replies] == [1, 0]
    for result in ({"id": 1, "gold": gold}, {"input": "Write add.", "gts": gold}):
        Path("a.json").write_text(json.dumps([result | named | {"output": x} for x in replies]))
        [scored] = cli("score", "a.json", "-k", 1, "--format", "json", *flags).json["rows"]
        assert scored["estimate"] == 0.5
