"""Kinds of response that mislead a grader, each with right and wrong cases."""

import json
import shutil
from pathlib import Path

import pytest

from passk_eval import is_correct
from passk_eval.grading.catalog import find_grader
from passk_eval.grading.final_part import was_cut_off, without_reasoning
from passk_eval.grading.grade import Outcome
from passk_eval.grading.math import verdict as math_grader
from tests.fake_server import Answer, FakeServer, completion
from tests.promises import release_1

GRADERS = {"": "math", "M": "multiple-choice", "I": "ifeval"}


def read_kinds():
    kinds = {}
    for line in Path(__file__).with_name("kinds.txt").read_text("utf-8").splitlines():
        if line.startswith("["):
            cases = kinds[line[1:-1]] = []
        elif line and not line.startswith("#"):
            cases.append(line)
    return kinds


KINDS = read_kinds()


def is_judged_as_labelled(line):
    head, response, *problem = line.split(" ¦ ")
    label, gold = head.split(" ", 1)
    if label[0] == "I":
        gold = json.dumps({"instruction_id_list": [gold], "kwargs": [{}]})
    return label.endswith("T") == is_correct(
        response.removesuffix(" ✂").replace("¶", "\n"),
        gold,
        problem="".join(problem),
        finish_reason="length" if response.endswith("✂") else "stop",
        grader=GRADERS[label[:-1]],
    )


@pytest.mark.parametrize("kind", KINDS)
def test_each_case_gets_its_verdict(kind):
    misjudged = [line for line in KINDS[kind] if not is_judged_as_labelled(line)]
    assert not misjudged, "\n".join(misjudged)


@pytest.mark.parametrize(
    "text",
    ["<<Thought>>\nA title.", "  indented\n", "analysis of a <b>tag</b>", "final_total = 3", ""],
)
def test_a_reply_without_markers_is_unchanged(text):
    assert without_reasoning(text) == text


def test_a_file_passes_each_problems_text_to_the_grader(cli):
    rows = [
        {"id": id, "problem": problem, "gold": "7", "response": r"\boxed{x+y=7}"}
        for id, problem in enumerate(["Find $x+y$.", "Find $xy$."])
    ]
    Path("r.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert cli("grade", "r.jsonl", "--out", "stored").code == 0
    for source in "r.jsonl", "stored":
        assert cli("score", source, "--format", "json").json["rows"][0]["estimate"] == 0.5


def test_old_grades_stand_alone_and_are_never_compared_with_new_ones(cli, monkeypatch):
    release_1.copy_to(".")
    (manifest,) = Path("imported").glob("*/manifest.json")
    (entry,) = json.loads(manifest.read_text())["benchmarks"].values()
    assert entry["grader"]["version"] < find_grader().identity()["version"]
    shutil.copytree("imported", "today")

    def score(source):
        return cli("score", source, "-k", 1, "--format", "json").json["rows"][0]["estimate"]

    old = score("imported")
    # Today's grader is made to differ from the old one: it accepts every answer.
    monkeypatch.setattr(math_grader, "judge_without_sympy", lambda pair: Outcome.CORRECT)
    assert cli("grade", "today").code == 0
    assert score("imported") == old < score("today")
    row = cli("compare", "imported", "today", "-k", 1, "--format", "json").json["rows"][0]
    assert row["base"] == row["candidate"] == score("today")


def test_a_box_in_the_reasoning_is_no_box_for_a_choice():
    response = r"<think>\boxed{B}</think>Answer: B"
    assert is_correct(response, "B", grader="multiple-choice")
    assert not is_correct(response, "B", grader="multiple-choice", boxed_only=True)


def test_a_plug_in_can_ask_for_the_part_after_the_reasoning(cli):
    Path("g.py").write_text("def grade(final_part, gold):\n    return final_part == gold\n")
    row = {"id": 1, "gold": "7", "response": "analysisMaybe 8.assistantfinal7"}
    Path("r.jsonl").write_text(json.dumps(row))
    scored = cli("score", "r.jsonl", "--grader", "g.py:grade", "--format", "json")
    assert scored.json["rows"][0]["estimate"] == 1


@pytest.mark.parametrize(
    ("response", "gold", "grader"),
    [
        ("4 rows of 6 make 24, so it holds 24 jars. #### 24", "24", "math"),
        ("So it holds 24 jars. [/INST]", "24", "math"),
        ("D) out through the spout", "D", "multiple-choice"),
    ],
)
def test_a_whole_response_without_a_finish_reason_is_not_taken_as_cut_off(response, gold, grader):
    assert not was_cut_off(response, None)
    assert is_correct(response, gold, grader=grader, finish_reason=None)


def test_the_recorded_faults_get_their_verdicts(shared_data):
    lines = (shared_data.parent / "faults" / "responses.jsonl").read_text("utf-8").splitlines()
    for case in map(json.loads, lines):
        if case["grader"] != "python":
            settings = {name: case[name] for name in ("problem", "finish_reason", "grader")}
            details = {"choices": case.get("choices")}
            verdict = is_correct(case["response"], case["gold"], details=details, **settings)
            assert verdict is case["expected"], case["id"]


@pytest.mark.parametrize(("ending", "right"), [("<think>\n", 2), ("", 3)])
def test_a_cut_off_in_reasoning_that_the_prompt_opened_is_no_answer(cli, ending, right):
    replies = {
        "a": (r"Maybe \boxed{4}. Let me check again by", "length"),
        "b": (r"Hm.</think>It is \boxed{4}, and also", "length"),
        "c": (r"It is \boxed{4}.", "stop"),
    }
    rows = [{"id": id, "problem": id, "gold": "4"} for id in replies]
    Path("q.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    server = FakeServer({"model": 0})
    server.script = lambda body, _: Answer(completion(body, *replies.get(body["prompt"][0], "1")))
    flags = "--server", server.url, "--raw", "--prompt-template", "{problem}" + ending, "-n", 1
    try:
        [row] = cli("generate", "model", "-b", "q.jsonl", *flags, "--format", "json").json["rows"]
    finally:
        server.stop()
    assert row["correct"] == right
    assert cli("grade", row["run"], "--format", "json").json["rows"][0]["correct"] == right
