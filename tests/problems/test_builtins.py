import csv
import json
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from passk_eval.errors import PasskError
from passk_eval.grading.catalog import find_grader
from passk_eval.grading.grade import Attempt
from passk_eval.options import Options
from passk_eval.problems.catalog import BUILTINS, is_private
from passk_eval.problems.loading import benchmark_names, load_benchmarks
from tests.grading.judging import Grading

COPIES = {
    "aime24": "aime24",
    "aime25": "aime25",
    "amc23": "amc23",
    "math500": "math500",
    "minerva": "minerva_math",
    "olympiad": "olympiadbench",
    "gsm8k": "gsm8k_test",
    "ifeval": "ifeval_input_data",
    "aime26": "aime26",
    "hmmt25-feb": "hmmt25_feb",
    "hmmt25-nov": "hmmt25_nov",
}


def load(name, path, **options):
    [benchmark] = load_benchmarks([f"{name}={path}"], Options(**options))
    return {problem.id: problem for problem in benchmark.problems}


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture
def copy(shared_data):
    return lambda name: shared_data / "benchmarks" / f"{COPIES[name]}.jsonl"


@pytest.mark.parametrize("name", COPIES)
def test_each_local_copy_has_the_published_size_and_clean_golds(name, copy):
    problems = load(name, copy(name)).values()
    assert len(problems) == BUILTINS[name].sizes[0]
    assert all(
        p.text and p.gold and "####" not in p.gold and "boxed" not in p.gold for p in problems
    )


@pytest.mark.parametrize(
    ("name", "id", "gold", "details"),
    [
        ("aime24", "67", "025", {}),
        ("aime25", "0", "70", {}),
        ("amc23", "0", "27", {}),
        ("math500", "test/precalculus/807.json", r"\left( 3, \frac{\pi}{2} \right)", {}),
        ("minerva", "0", "1.6", {"relative_tolerance": 0.01}),
        ("olympiad", "1610", r"\frac{1}{2 n+2}", {}),
        ("olympiad", "2419", "166", {"unit": "cm^2"}),
        ("olympiad", "2592", "4.2", {"unit": "%", "absolute_tolerance": 0.1}),
        ("gsm8k", "0", "18", {}),
        ("aime26", "1", "277", {}),
    ],
)
def test_quirks(name, id, gold, details, copy):
    problem = load(name, copy(name))[id]
    assert (problem.gold, problem.details) == (gold, details)


@pytest.mark.parametrize("name", ["aime26", "hmmt25-feb", "hmmt25-nov"])
def test_each_gold_of_a_contest_accepts_itself_and_rejects_its_neighbours(name, copy):
    problems = list(load(name, copy(name)).values())
    assert not any("boxed" in problem.text for problem in problems)
    pairs = [(p, problems[(i + d) % 30]) for i, p in enumerate(problems) for d in (-1, 0, 1)]
    attempts = [Attempt(rf"\boxed{{{b.gold}}}", a.gold, "stop", a.text) for a, b in pairs]
    with Grading(find_grader(), workers=1) as pool:
        grades = pool.submit(attempts).result()
    assert [g.outcome == "correct" for g in grades] == [a.gold == b.gold for a, b in pairs]


def test_a_contest_reads_the_same_in_the_hubs_layout(copy, tmp_path):
    local = load("aime26", copy("aime26"))
    rows = [
        {"problem_idx": int(p.id), "problem": p.text, "answer": int(p.gold), "problem_type": ["x"]}
        for p in local.values()
    ]
    assert load("aime26", write(tmp_path / "hub.jsonl", rows[::-1])) == local


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("aime27", None),
        ("aime_2023", None),
        ("amc24", None),
        ("aime_2025", "aime25"),
        ("aim26", "aime26"),
        ("gsm8", "gsm8k"),
    ],
)
def test_another_years_contest_is_not_taken_for_a_slip(name, hint):
    with pytest.raises(PasskError) as refusal:
        load_benchmarks([name], Options())
    assert re.findall(r"Did you mean (\w+)", str(refusal.value)) == ([hint] if hint else [])


def test_the_new_suites_and_their_other_names():
    assert benchmark_names(["code"]) == ["humaneval", "humaneval-plus", "mbpp", "mbpp-plus"]
    assert len(benchmark_names(["contests"])) == 6
    assert benchmark_names(["hmmt_feb_2025", "HumanEval+"]) == ["hmmt25-feb", "humaneval-plus"]


def test_olympiad_has_94_with_several_answers_and_no_dollar_signs(copy):
    problems = load("olympiad", copy("olympiad")).values()
    assert sum(p.details.get("multiple_answers", False) for p in problems) == 94
    assert not any("$" in p.gold for p in problems)


def test_every_gsm8k_gold_is_a_plain_integer(copy):
    assert all(str(int(p.gold)) == p.gold for p in load("gsm8k", copy("gsm8k")).values())


def test_olympiad_reads_the_same_through_a_pandas_csv(copy, tmp_path):
    import pandas as pd

    rows = [json.loads(line) for line in copy("olympiad").read_text().splitlines()]
    pd.DataFrame(rows).to_csv(tmp_path / "o.csv")
    assert load("olympiad", tmp_path / "o.csv") == load("olympiad", copy("olympiad"))


def test_aime25_has_the_same_ids_in_the_hubs_layout(copy, tmp_path):
    local = load("aime25", copy("aime25"))
    rows = [
        {"problem": p.text, "answer": p.gold, "id": str(i)} for i, p in enumerate(local.values())
    ]
    assert load("aime25", write(tmp_path / "hub.jsonl", rows)) == local


def test_capitalised_columns_and_flags_meant_for_another_file(tmp_path):
    rows = [{"ID": "2024-II-4", "Problem": "p", "Solution": "s", "Answer": 33}]
    problems = load("aime24", write(tmp_path / "a.jsonl", rows), gold_column="truth")
    assert problems["2024-II-4"].gold == "33"


def test_ifeval_drops_the_hubs_null_arguments(tmp_path):
    row = {"key": 7, "prompt": "p", "instruction_id_list": ["a"], "kwargs": [{"x": 1, "y": None}]}
    assert load("ifeval", write(tmp_path / "i.jsonl", [row]))["7"].details["kwargs"] == [{"x": 1}]


def gpqa_file(path, numbers):
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        wrong = [f"Incorrect Answer {i}" for i in (1, 2, 3)]
        writer.writerow(["Question", "Correct Answer", *wrong, "Explanation", "Record ID"])
        writer.writerows([f"Made up {i}?", "right\n", "x", "y", "z", "", f"r{i}"] for i in numbers)
    return path


def test_gpqa_is_shuffled_evenly_and_by_the_question_alone(tmp_path):
    problems = load("gpqa", gpqa_file(tmp_path / "a.csv", range(198)))
    assert all(f"\n{p.gold}) right" in p.text for p in problems.values())
    assert min(Counter(p.gold for p in problems.values()).values()) > 30
    assert load("gpqa", gpqa_file(tmp_path / "b.csv", [9, 3])).items() <= problems.items()


def test_gpqas_layout_is_multiple_choice_under_any_name(tmp_path):
    path = gpqa_file(tmp_path / "a.csv", range(3))
    assert load("science", path) == load("gpqa", path)


def test_synlogic_keeps_what_its_verifiers_need(tmp_path):
    extra = {"game_data_str": json.dumps({"question": "q", "answer": ""})}
    prompt = [{"role": "user", "content": "Solve it."}]
    row = {"data_source": "sudoku", "prompt": prompt, "extra_info": extra}
    [problem] = load("synlogic", write(tmp_path / "s.jsonl", [row])).values()
    assert problem.details == {"data_source": "sudoku", "extra_info": extra}
    assert list(problem.messages) == prompt
    assert BUILTINS["synlogic"].protocol.grader == ""


def test_a_partial_copy_is_pointed_out(tmp_path, caplog):
    caplog.set_level("INFO")
    load("aime24", write(tmp_path / "a.jsonl", [{"problem": "p", "answer": "1"}]))
    assert "1 problems here, but 30 as published" in caplog.text


def test_suites_expand_and_a_local_copy_takes_its_members_place():
    math = ["aime24", "aime25", "amc23", "math500", "minerva", "olympiad"]
    assert benchmark_names(["math", "amc23=x.jsonl", "AIME24"]) == math
    assert benchmark_names(["ood", "mine", "org/set"]) == [
        *("gpqa", "ifeval", "synlogic", "mine", "org/set")
    ]


def test_gpqa_is_private_under_any_name():
    assert is_private("GPQA_diamond") and is_private("Idavidrein/gpqa") and not is_private("gsm8k")


def test_arithmetic_loads_without_datasets():
    script = (
        "import sys; from passk_eval.problems.loading import *;"
        "[b] = load_benchmarks(['arithmetic'], Options(limit=2));"
        "print(len(b.problems), b.whole, 'datasets' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "2 False False\n"


AUTHORS_INTERFACE = {
    "base/data.py": """
import json
class Data:
    def __init__(self, question, answer, metadata=None):
        self.answer, self.metadata = answer, metadata
    @classmethod
    def from_json_str(cls, text):
        return cls(**json.loads(text))
""",
    "task2verifier.py": """
class Verifier:
    def verify(self, data, solution):
        return data.answer == solution
class Lenient:
    def verify(self, data, solution):
        try:
            eval(solution.removeprefix("```python").strip("`[]").replace("=", "=="))
        except Exception:
            return False
        return True
verifier_classes = {"cipher": Verifier, "mathador": Lenient, "math_path": Lenient, "other": Lenient}
""",
}


@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
def test_the_documented_synlogic_plug_in_gets_what_it_needs(tmp_path):
    (tmp_path / "base").mkdir()
    for name, source in AUTHORS_INTERFACE.items():
        (tmp_path / name).write_text(source)
    plug_in = shutil.copy(Path(__file__).parents[2] / "docs/examples/synlogic_grader.py", tmp_path)
    extras = [
        {"game_data_str": json.dumps({"question": "q", "answer": "X"})},
        {"game_data_str": None, "original_question": "q", "original_answer": "Y"},
    ]
    rows = [{"data_source": "cipher", "prompt": "Solve it.", "extra_info": e} for e in extras]
    attempts = [
        Attempt(response, problem.gold, "stop", details=problem.details)
        for problem in load("synlogic", write(tmp_path / "s.jsonl", rows)).values()
        for response in ("<answer>X</answer>", "<answer>Y</answer></think> No idea.")
    ]
    extra = {"game_data_str": json.dumps({"question": "", "answer": "", "metadata": {"result": 6}})}
    attempts += [
        Attempt(
            f"<answer>{answer}</answer>", "", details={"data_source": task, "extra_info": extra}
        )
        for task, answers in {
            "mathador": ("```python 2 * 3```", "```python 2 + 3```"),
            "math_path": ("[[1+2=3]]", "[[1+2,4]]"),
            "other": ("1 + 1", "len('a')"),
        }.items()
        for answer in answers
    ]
    assert find_grader(f"{plug_in}:compute_score").identity()["sandbox"]
    with Grading(find_grader(f"{plug_in}:compute_score"), workers=1) as pool:
        outcomes = [grade.outcome for grade in pool.submit(attempts).result()]
    assert outcomes == ["correct", "unanswered", "wrong", "unanswered", *["correct", "wrong"] * 3]


@pytest.mark.parametrize("name", COPIES)
def test_each_benchmarks_grader_can_use_every_gold(name, copy):
    attempts = [
        Attempt("", p.gold, details=p.details, benchmark=name, id=p.id)
        for p in load(name, copy(name)).values()
    ]
    with Grading(find_grader(BUILTINS[name].protocol.grader), workers=1) as pool:
        assert pool.check_golds(attempts) is None
