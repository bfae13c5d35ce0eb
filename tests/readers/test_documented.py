"""Every name and form of input that a release's manual has promised for result files."""

import json

import pandas as pd
import pytest

import passk_eval

RIGHT, WRONG = "So \\boxed{4}.", "So \\boxed{5}."
RESPONSES = [
    {"id": id, "response": text, "gold": "4"}
    for id, text in [("a", RIGHT), ("a", WRONG), ("b", RIGHT), ("b", RIGHT)]
]
VERDICTS = [{"id": row["id"], "correct": row["response"] == RIGHT} for row in RESPONSES]
COUNTS = [{"id": "a", "n": 2, "c": 1}, {"id": "b", "n": 2, "c": 2}]
EXPECTED = [(1, 2), (2, 2)]
NAMES = {
    "id": "problem_id task_id question_id unique_id doc_id prompt_id qid custom_id "
    "problem question prompt input query",
    "gold": "gold_answer ground_truth expected_answer correct_answer gt target reference answer "
    "final_answer",
    "response": "completion generation output model_output model_response responses completions "
    "generations outputs model_outputs model_responses",
    "correct": "is_correct passed verdict correctness acc",
    "n": "num_samples n_samples",
    "c": "num_correct n_correct correct_count",
}


def renamed(rows, old, new):
    return [{new if name == old else name: cell for name, cell in row.items()} for row in rows]


@pytest.mark.parametrize(
    ("role", "name"), [(role, name) for role, names in NAMES.items() for name in names.split()]
)
def test_each_name_of_a_column(write, counts, role, name):
    tables = [rows for rows in (COUNTS, VERDICTS, RESPONSES) if role in rows[0]]
    for rows in tables:
        assert counts(write("a.jsonl", renamed(rows, role, name))) == {"all": EXPECTED}
    table = pd.DataFrame(renamed(tables[0], role, name.upper().replace("_", " ")))
    assert counts(write("a.csv", table.to_csv())) == {"all": EXPECTED}


@pytest.mark.parametrize("rows", [COUNTS, VERDICTS, RESPONSES])
@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table"])
def test_what_pandas_writes(write, counts, rows, orient):
    assert counts(write("a.json", pd.DataFrame(rows).to_json(orient=orient))) == {"all": EXPECTED}


@pytest.mark.parametrize(
    ("gold", "flag"),
    [
        ("Two and two.\n#### 4", None),
        ("First \\boxed{2}, and so \\boxed{4}.", None),
        (["4"], None),
        (4.0, None),
        ("004", None),
        ({"answers": ["4", "5"]}, "gold.answers.0"),
        (json.dumps({"answers": ["4", "5"]}), "gold.answers.0"),
        (["3", "4"], "gold.*"),
    ],
)
def test_each_form_of_a_gold(write, counts, gold, flag):
    rows = [row | {"gold": gold} for row in RESPONSES]
    assert counts(write("a.jsonl", rows), gold_column=flag) == {"all": EXPECTED}


@pytest.mark.parametrize("name", ["finish_reason", "stop_reason"])
def test_a_row_with_lists_of_responses_verdicts_and_finish_reasons(write, load, name):
    row = {"id": 1, "responses": ["a", "b"], "correct": [True, False], name: ["stop", "length"]}
    for path in (write("a.jsonl", [row]), write("a.csv", pd.DataFrame([row]).to_csv())):
        (found,) = load(path).benchmarks
        assert (found.c.item(), found.n.item(), found.health.truncated.item()) == (1, 2, 1)


def test_messages_name_the_problem(write, counts):
    rows = [
        {"messages": [{"role": "user", "content": row["id"]}], "correct": row["correct"]}
        for row in VERDICTS
    ]
    assert counts(write("a.jsonl", rows)) == {"all": EXPECTED}


def test_sglang_s_reply(write, load, counts):
    about = {"finish_reason": {"type": "stop"}, "completion_tokens": 3}
    rows = [row | {"response": {"text": row["response"], "meta_info": about}} for row in RESPONSES]
    assert counts(write("a.jsonl", rows)) == {"all": EXPECTED}
    assert load("a.jsonl").benchmarks[0].health.tokens.tolist() == [6, 6]


@pytest.mark.parametrize(
    ("more", "response"),
    [
        ({"gold": "100", "relative_tolerance": 0.05}, "103"),
        ({"gold": "100", "absolute_tolerance": "0.5"}, "100.4"),
        ({"gold": "6", "unit": "cm"}, "6\\text{ cm}"),
        ({"gold": "1, 2", "multiple_answers": True}, "2, 1"),
        ({"gold": "Iron", "choices": ["Wool", "Iron"]}, "B"),
        ({"gold": "B", "options": {"A": "Wool", "B": "Iron"}}, "Iron"),
        ({"gold": "Iron", "A": "Wool", "B": "Iron"}, "B"),
    ],
)
def test_the_columns_that_graders_read(write, counts, more, response):
    row = {"id": 1, "response": f"\\boxed{{{response}}}", **more}
    for path in (write("a.jsonl", [row]), write("a.csv", pd.DataFrame([row]).to_csv())):
        assert counts(path) == {"all": [(1, 1)]}


@pytest.mark.parametrize("gold", [{"low": 3, "high": 4}, ["3", "4"], "Between three and four"])
def test_a_plug_in_gets_any_gold_as_text_and_the_other_columns(write, counts, gold):
    text = gold if isinstance(gold, str) else json.dumps(gold)
    write(
        "mine.py",
        "def grade(response, gold, details):\n"
        f"    return gold == {text!r} and details['digit'] in response\n",
    )
    rows = [row | {"gold": gold, "digit": "4"} for row in RESPONSES]
    assert counts(write("a.jsonl", rows), grader="mine.py:grade") == {"all": EXPECTED}


def test_ifeval_s_columns_in_a_csv_file(write, counts):
    rules = {"instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]}
    rows = [{"id": 1, "response": text} | rules for text in ("None here", "One, two")]
    assert counts(write("a.csv", pd.DataFrame(rows).to_csv())) == {"all": [(1, 2)]}


def test_an_ifeval_gold_survives_being_stored(write):
    gold = {"instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]}
    write("a.jsonl", [{"id": 1, "response": text, "gold": gold} for text in ("None", "One, two")])
    run = passk_eval.grade("a.jsonl", options=passk_eval.Options(out="runs", workers=1)).rows[0].run
    assert passk_eval.score(run, k=1).rows[0].estimate == 0.5


def test_counts_with_texts_and_golds_pair_with_responses(write):
    write("a.jsonl", [row | {"problem": f"Sum {row['id']}?", "gold": "4"} for row in COUNTS])
    write("b.jsonl", [row | {"problem": f"Sum {row['id']}?"} for row in RESPONSES])
    assert passk_eval.compare("a.jsonl", "b.jsonl", k=1).rows[0].problems == 2


def test_a_data_frame_goes_by_its_name():
    frame = pd.DataFrame(COUNTS)
    frame.attrs["name"] = "tuned"
    assert passk_eval.score(frame, k=1).rows[0].source == "tuned"


def test_a_relative_path_with_a_colon(write, counts):
    pd.DataFrame(COUNTS).to_parquet("./nightly-03:50.parquet")
    assert counts("nightly-03:50.parquet") == {"all": EXPECTED}
