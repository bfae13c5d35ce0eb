"""A score that comes of our misreading is never printed, and advice leads to the right one."""

import json
import re
import shlex

import pytest

import passk_eval
from passk_eval import Options, PasskError
from passk_eval.problems.loading import load_benchmarks

GOLDS = ["24", "19", "9", "33"]
GIVEN = ["24", "19", "8", "33"]


def rows(make):
    return [make(i, gold, given) for i, (gold, given) in enumerate(zip(GOLDS, GIVEN, strict=True))]


def said(template, **more):
    return rows(lambda i, gold, x: {"id": i, "gold": gold, "response": template.format(x), **more})


def judged(**columns):
    """Our grader finds none of these right."""
    return rows(
        lambda i, gold, x: (
            {"id": i, "gold": gold, "response": "\\boxed{1}"}
            | {name: make(gold == x) for name, make in columns.items()}
        )
    )


def pass_at_1(source, **flags):
    return passk_eval.score(source, k=1, options=Options(workers=1, **flags)).rows[0].estimate


def refusal(source, **flags):
    with pytest.raises(PasskError) as error:
        pass_at_1(source, **flags)
    return str(error.value)


def advised(message):
    """The first column that it names for each flag."""
    found = re.findall(r"--(\w+)-column ('[^']+'|[\w.]*\w)", message)
    return {f"{role}_column": shlex.split(name)[0] for role, name in reversed(found)}


def pairs(golds, responses):
    return [
        {"id": i, "gold": gold, "response": response}
        for i, (gold, response) in enumerate(zip(golds, responses, strict=True))
    ]


@pytest.mark.parametrize(
    ("response", "columns"),
    [
        ("Let us think about 3 and 5. What should we do next?", {}),
        ("<think>Let us think about 3 and 4 so that we", {}),
        ("Step 1: " + "2 + 2 = 4 and " * 40, {}),
        ("So the length is \\boxed{3}, measured from A to B.", {}),
        ("The integral is \\boxed{x+C}", {}),
        *(
            ("\\boxed{1}", {name: [1, 0, 1, 1]})
            for name in ("truncated", "is_hard", "teacher_correct", "baseline_acc", "success")
        ),
    ],
)
def test_a_model_that_is_truly_weak_is_scored(response, columns):
    content = said("")
    for place, row in enumerate(content):
        row["response"] = "" if "success" in columns and place == 1 else response
        row |= {name: cells[place] for name, cells in columns.items()}
    assert pass_at_1(content) == 0


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (said("1번부터 4번까지 보면 {}번이 5개 중에 맞습니다."), "language"),
        (said("Проверим всё ещё раз. Получаем ровно {} штук за 2 или 3 дня."), "language"),
        (said("Se revisan 3 o 4 casos, y de 5 quedan {}"), "rules do not read"),
        (said("def solve():\n    total = {} * 2\n    return total / 2\nans = solve()"), "program"),
        (
            pairs(GOLDS, [f"Il reste donc {x} pommes sur les 2 tables." for x in GIVEN]),
            "do not read",
        ),
        (said("Zuerst 5 + 6 = 11 Stück. Also hat sie {} Äpfel für 2 Tage."), "do not read"),
        (pairs([True, False, True, True], GIVEN), "golds are prose"),
        (said("", finish_reason="tool_calls"), "call of a tool"),
        (
            pairs(["Sleet", "Saturn"], ["People call it sleet.", "The rings of Saturn are."]),
            "words",
        ),
        (
            pairs(["Because warm air rises up", "They fly south to feed"], ["Heat.", "Food."]),
            "prose",
        ),
        (pairs([2, 0, 1], ["\\boxed{C}", "The answer is A.", "\\boxed{B}"]), "letters"),
        (pairs("CAB", ["\\boxed{12}", "\\boxed{7}", "\\boxed{40}"]), "letters"),
    ],
)
def test_what_our_rules_cannot_read_is_refused(write, cli, content, cause):
    message = refusal(write("a.jsonl", content))
    assert cause in message
    assert "--grader FILE.py" in message
    assert cause in refusal("a.jsonl", regrade=True)
    assert cause in cli("grade", "a.jsonl", "--out", "runs", "--workers", 1).err
    assert pass_at_1("a.jsonl", grader=re.findall(r"--grader ([a-z-]+),", message)) == 0


@pytest.mark.parametrize(
    ("content", "score"),
    [
        (said("I am not sure."), 0),
        (said("So far we have {}", finish_reason="length"), 0),
        (said("所以答案是 \\boxed{{{}}}。"), 0.75),
        (pairs(GOLDS, [f"Not {gold}, so \\boxed{{1}}." for gold in GOLDS]), 0),
        (pairs(["Saturn", "Sleet"], ["\\boxed{Saturn}", "Not sleet, so \\boxed{Hail}."]), 0.5),
        (said("\\boxed{{{}}}", reward=0, format_reward=1, success=True, score=0.3), 0.75),
        ([row | {"reward": int(row["id"] != 2)} for row in said("\\boxed{{{}}}")], 0.75),
    ],
)
def test_a_model_that_is_wrong_or_silent_is_scored(write, content, score):
    assert pass_at_1(write("a.jsonl", content)) == score


@pytest.mark.parametrize(
    "content",
    [
        judged(reward=float),
        judged(reward=lambda right: 1.0 if right else -1.0)[::-1],
        judged(score=lambda right: 1 if right else -1)[2:] + judged(score=int)[:2],
        judged(is_equiv=bool),
        judged(isRight=bool),
        judged(exact_match=int, render_score=lambda right: int(not right)),
        judged(eval=lambda right: {"score": int(right)}),
        judged(status=lambda right: "Accepted" if right else "Wrong Answer"),
        [{"id": 0, "gold": 4, "responses": ["1"] * 4, "rewards": [1, 1, 0, 1], "solved": False}],
        rows(lambda i, gold, x: {"id": i, "response": f"#### {x}", "answer": x, "label": gold}),
        rows(lambda i, gold, x: {"id": i, "gold": gold, "response": "", "prediction": x}),
        rows(lambda i, gold, x: {"id": i, "response": "?", "ok": x == gold, "n_passed": 1}),
        rows(lambda i, gold, x: {"name": f"p{i}", "task": "sums", "reward": int(x == gold)}),
        rows(lambda i, gold, x: {"id": i, "verdict": 0.5, "score": 0.5 * i, "solved": x == gold}),
        [
            dict(
                rows(
                    lambda i, g, x: (str(i), {"origin_prompt": f"{i}?", "prediction": x, "refr": g})
                )
            )
        ],
    ],
)
def test_the_advice_leads_to_the_right_score(write, content):
    assert pass_at_1("a.jsonl", **advised(refusal(write("a.jsonl", content)))) == 0.75


def test_regrade_keeps_our_grades(write):
    assert pass_at_1(write("a.jsonl", judged(reward=float)), regrade=True) == 0


def test_a_misreading_is_found_anywhere_in_a_long_file(write):
    content = [
        {"id": i, "gold": 4, "response": "\\boxed{5}", "reward": int(i >= 30)}
        for i in range(60)
        for _ in range(50)
    ]
    assert "finds 0% of the samples right, and its own `reward` says 50%" in refusal(
        write("a.jsonl", content)
    )


def test_a_verdict_called_correct_answer_is_no_gold(write):
    content = rows(
        lambda i, gold, x: {"id": i, "output": x, "answer": gold, "correct_answer": x == gold}
    )
    assert pass_at_1(write("a.jsonl", content)) == 0.75


def test_only_the_misread_benchmark_is_left_out(write, load):
    sums = said("\\boxed{{{}}}", benchmark="sums")
    evaluation = load(
        write(
            "a.jsonl",
            sums + said("1번부터 4번까지 보면 {}번이 5개 중에 맞습니다.", benchmark="quiz"),
        )
    )
    assert [each.name for each in evaluation.benchmarks] == ["sums"]
    assert "quiz in a.jsonl" in next(x.message for x in evaluation.notices if x.code == "left_out")


@pytest.mark.parametrize(
    "more",
    [
        {"usage": {"accepted_prediction_tokens": 0, "match": 1}},
        {"reward": 0, "score": 0.0},
        {"status": "success", "format_ok": True},
        {"tests": [{"passed": True}, {"passed": False}]},
    ],
)
def test_no_flag_is_advised_for_a_column_that_holds_no_verdicts(write, more):
    message = refusal(write("a.jsonl", rows(lambda i, _, x: {"id": i, "response": x} | more)))
    assert "add a `gold` to each row" in message
    assert not advised(message)


def test_no_flag_is_advised_where_no_column_is_left_for_it(write):
    assert "-column" not in refusal(write("a.csv", "id,response\n1,4\n2,5\n"))
    assert "--gold" not in refusal(write("a.csv", "id,response,reward\n1,4,1\n2,5,0\n"))
    assert "-column" not in refusal(write("a.csv", "sample,correct\n0,1\n1,0\n"))
    assert "--" not in refusal(write("a.csv", "id,correct\n0,1\n1,0.5\n"))


@pytest.mark.parametrize(
    "codes", [("AC", "WA", "TLE", "RE"), ("Accepted", "Wrong Answer", "COMPILATION_ERROR", "mle")]
)
def test_a_judge_s_codes_are_verdicts(write, codes):
    assert pass_at_1(write("a.jsonl", [{"id": 1, "verdict": code} for code in codes])) == 0.25


@pytest.mark.parametrize(
    "content",
    [
        rows(lambda _, gold, x: {"answer": gold, "response": f"\\boxed{{{x}}}"}),
        rows(lambda _, gold, x: {"correct": gold == x, "level": "easy"}),
        rows(lambda _, gold, x: {"correct": [gold == x] * 2}),
        rows(lambda _, gold, x: {"n": 2, "c": 2 * (gold == x), "notes": ""}),
    ],
)
def test_rows_without_any_id_are_problems_by_their_order(write, content):
    sides = write("a.json", json.dumps(content)), write("b.jsonl", content)
    (row,) = passk_eval.score("a.json", k=1).rows
    assert (row.problems, row.estimate) == (4, 0.75)
    assert "paired_by_position" in [x.code for x in passk_eval.compare(*sides, k=1).warnings]
    for first in (0, 1):
        write("ids.jsonl", [{"id": first + i, "correct": True} for i in range(4)])
        with pytest.raises(PasskError, match="no problem in common"):
            passk_eval.compare("a.json", "ids.jsonl", k=1)


def test_rows_in_another_order_do_not_pair(write):
    content = rows(lambda _, gold, x: {"answer": gold, "response": f"\\boxed{{{x}}}"})
    with pytest.raises(PasskError, match="gold differs"):
        passk_eval.compare(write("a.jsonl", content), write("b.jsonl", content[::-1]), k=1)


@pytest.mark.parametrize(
    "forms", [("{}\nBe brief.", "{}\nTake care."), ("Try: {} Go", "Do {} now")]
)
def test_the_same_problems_under_two_instructions_pair_with_a_warning(write, cli, forms):
    for name, form in zip("ab", forms, strict=True):
        entries = rows(
            lambda i, gold, x, form=form: {
                "origin_prompt": form.format(f"How many are {i} jars and {gold} cups?"),
                "prediction": f"{form} \\boxed{{{x}}}",
                "gold": gold,
            }
        )
        write(f"{name}/gsm8k.json", [{str(i): entry for i, entry in enumerate(entries)}])
    result = passk_eval.compare("a/gsm8k.json", "b/gsm8k.json", k=1)
    assert result.rows[0].problems == 4
    gate = cli("gate", "a/gsm8k.json", "b/gsm8k.json", "-k", 1)
    assert gate.code == 2
    assert re.search("prompt|text differs", gate.err)


@pytest.mark.parametrize("as_cell", [dict, json.dumps])
@pytest.mark.parametrize("grader", [(), ("ifeval",), ("ifeval-loose",)])
def test_an_ifeval_gold_may_be_an_object_or_its_text(write, as_cell, grader):
    gold = as_cell({"instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]})
    content = pairs([gold] * 2, ["No commas here.", "One, two."])
    assert pass_at_1(write("a.jsonl", content), grader=grader) == 0.5


@pytest.mark.parametrize("as_cell", [dict, json.dumps])
def test_so_may_that_of_a_problem_file(write, as_cell):
    gold = as_cell({"instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]})
    [benchmark] = load_benchmarks([write("a.jsonl", [{"prompt": "Hi.", "gold": gold}])], Options())
    assert (benchmark.protocol.grader, benchmark.protocol.system_prompt) == ("ifeval", "")
    assert passk_eval.is_correct("Hello there.", benchmark.problems[0].gold, grader="ifeval")
