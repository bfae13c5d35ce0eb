"""`is_correct`, the reward functions and `pass_at_k`, as a training script calls them."""

import functools
import json
import math
import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import passk_eval
from passk_eval import PasskError, is_correct, pass_at_k, trl_reward, verl_reward
from passk_eval.api import rewards

CASES = Path(__file__).with_name("cases.jsonl")


def expanded(n, slip=0):
    """A response and a gold that only sympy can compare."""
    return rf"So \boxed{{x^2+{2 * n}x+{n * n + slip}}}.", f"(x+{n})^2"


def both_verdicts(n):
    return is_correct(*expanded(n)), is_correct(*expanded(n, slip=1))


def test_is_correct_gives_the_labelled_verdicts():
    for case in map(json.loads, CASES.read_text("utf-8").splitlines()):
        verdict = is_correct(case["response"], case["gold"], finish_reason=case["finish_reason"])
        assert verdict is case["expected"], case


def test_its_options():
    assert is_correct("So she has 18 left", 18) and is_correct("0.5", np.float32(0.5))
    assert not is_correct("So she has 18 left", 18, finish_reason="length")
    assert not is_correct("The answer is 18.", 18, boxed_only=True)
    assert is_correct(r"\boxed{101}", 100, details={"relative_tolerance": 0.01})
    assert is_correct(r"\boxed{x+y=7}", 7, problem="Find $x+y$.")
    assert not is_correct(r"\boxed{x+y=7}", 7, problem="Find $xy$.")
    assert is_correct("Answer: B", "B", grader="multiple-choice")


@pytest.mark.parametrize("choices", [{"A": "Venus", "B": "Mars"}, '["Venus", "Mars"]'])
@pytest.mark.parametrize("gold", ["B", "Mars"])
def test_details_are_read_as_a_problem_files_columns(choices, gold):
    settings = {"grader": "multiple-choice", "details": {"choices": choices}}
    assert is_correct("Answer: Mars", gold, **settings)
    assert not is_correct("Answer: A", gold, **settings)
    texts = {"instruction_id_list": '["punctuation:no_comma"]', "kwargs": "[{}]"}
    assert is_correct("Yes indeed", "", grader="ifeval", details=texts)


def test_threads_get_their_own_verdicts():
    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(both_verdicts, range(1, 17))) == {(True, False)}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_daemon_grades_and_leaves_its_parent_working():
    assert both_verdicts(20) == (True, False)
    with multiprocessing.get_context("fork").Pool(1) as daemons:
        assert daemons.apply_async(both_verdicts, [21]).get(300) == (True, False)
    assert both_verdicts(22) == (True, False)


def test_an_answer_past_the_time_limit_is_wrong_in_a_thread_and_the_script_ends():
    script = r"""
import dataclasses, threading
from passk_eval import is_correct
from passk_eval.grading.catalog import GRADERS
limits = dataclasses.replace(GRADERS["math"].limits, cpu_seconds=1)
GRADERS["math"] = dataclasses.replace(GRADERS["math"], limits=limits)
def work():
    print(is_correct(r"\boxed{9^{9^{9^{9}}}+x}", "x+1"), is_correct(r"\boxed{2x/2}", "x"))
threading.Thread(target=work).start()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("False True\n", "")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: is_correct(None, "1"), "response must be a text"),
        (lambda: is_correct("1", None), "gold must be"),
        (lambda: is_correct("1", []), "it is empty"),
        (lambda: is_correct("1", " "), "it is empty"),
        (lambda: is_correct("1", math.nan), "it is empty"),
        (lambda: is_correct("1", "1", grader="maths"), "Choose from math"),
        (lambda: is_correct("1", "1", details={"relative_tolerance": -1}), "at least 0"),
        (lambda: trl_reward(["1"], notes=["1"]), "with gold_column"),
        (lambda: trl_reward(["1", "2"], answer=["1"]), "2 completions, and 1 answer"),
        (lambda: trl_reward([1], answer=["1"]), "a text or a list of messages"),
        (lambda: trl_reward("1", answer=["1"]), "completions must be"),
        (lambda: verl_reward("mine", "1", {"rubric": "x"}), "the fields rubric"),
        (lambda: verl_reward("mine", "1", '{"rubric": "x"}'), "the fields rubric"),
        (lambda: trl_reward(["1"], answer=[{"value": "1"}]), 'gold_column="answer.FIELD"'),
        (lambda: trl_reward(["1"], answer=["1"], gold_column="mine"), "mine"),
        (lambda: trl_reward(["1"], answer=["1"], target=["2"]), "Choose one with gold_column"),
        (lambda: pass_at_k(4, 5, 1), "cannot exceed n"),
        (lambda: pass_at_k([8, 4], 1, 5), "n=4, c=1, k=5"),
        (lambda: pass_at_k(4, 1, 0), "at least 1"),
        (lambda: pass_at_k(4, -1, 1), "c must be a whole number"),
        (lambda: pass_at_k(4, 0.5, 1), "got 0.5"),
        (lambda: pass_at_k(4, None, 1), "c must be a whole number"),
        (lambda: pass_at_k("4", 1, 1), "got str"),
        (lambda: pass_at_k(10**30, 1, 1), "n must be a whole number"),
        (lambda: pass_at_k([4, 4], [1, 2, 3], 1), "shapes"),
        (lambda: pass_at_k([[4], [4, 4]], 1, 1), "got list"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(PasskError, match=message):
        call()
    assert is_correct("1", "1")


def test_pass_at_k_is_the_share_of_draws_with_a_correct_sample():
    for n, c, k in [(1, 1, 1), (10, 0, 3), (10, 3, 3), (10, 8, 3), (1024, 1, 256), (5000, 9, 999)]:
        exact = 1 - math.comb(n - c, k) / math.comb(n, k)
        assert type(pass_at_k(n, c, k)) is float and pass_at_k(n, c, k) == pytest.approx(exact)
    table = pass_at_k(pd.Series([4, 8]), np.array([1.0, 2.0]), [[1], [4]])
    assert table == pytest.approx(np.array([[1 / 4, 1 / 4], [1, 1 - 15 / 70]]))
    assert pass_at_k([], [], 1).shape == (0,)


def test_trl_reward_reads_texts_and_conversations():
    texts = [r"\boxed{4}", "The answer is 5.", r"<think>\boxed{4}"]
    assert trl_reward(texts, answer=[4] * 3, trainer_state=object()) == [1, 0, 0]
    assert trl_reward(texts, answer=["4"] * 3, mine=["5"] * 3, gold_column="mine") == [0, 1, 0]
    prompts = [[{"role": "system", "content": "Be brief."}, {"role": "user", "content": ask}]
               for ask in ("Find $x+y$.", "Find $xy$.")]  # fmt: skip
    replies = [[{"role": "assistant", "content": r"\boxed{x+y=7}"}]] * 2
    solutions = [r"We add them, and so we get $\boxed{7}$."] * 2
    assert trl_reward(prompts=prompts, completions=replies, solution=solutions) == [1, 0]


OPENED = "What is 2 + 2? <think>\n"
UNFINISHED, FINISHED = r"Perhaps \boxed{4}.", r"Perhaps \boxed{5}.</think>\boxed{4}"


def test_reasoning_that_the_prompt_opened_and_nothing_closed_gives_no_answer():
    texts, golds = [UNFINISHED, FINISHED], ["4"] * 2
    assert trl_reward(texts, prompts=[OPENED] * 2, answer=golds) == [0, 1]
    assert trl_reward(texts, prompts=["What is 2 + 2?", OPENED], answer=golds) == [1, 1]
    for settings in {"opens_reasoning": True}, {"extra_info": {"prompt": OPENED}}:
        assert [verl_reward("sums", text, "4", **settings) for text in texts] == [0, 1]
    assert [is_correct(t, 4, problem=OPENED, finish_reason="length") for t in texts] == [0, 1]


def test_a_reply_that_ended_by_itself_counts_as_in_a_run():
    """TRL may have dropped its closing marker as a special token."""
    assert is_correct(UNFINISHED, 4, problem=OPENED)
    ids = [[7] * 3, [7] * 8]
    rewards = trl_reward([UNFINISHED] * 2, prompts=[OPENED] * 2, completion_ids=ids, answer=[4, 4])
    assert rewards == [1, 0]


def test_without_the_prompt_nothing_is_guessed_and_a_warning_names_the_remedy(caplog):
    rewards._warn_once.cache_clear()
    texts, chat = [UNFINISHED, FINISHED], [{"role": "user", "content": "What is 2 + 2?"}]
    assert verl_reward("sums", f"<think>{FINISHED}", "4") == 1 and not caplog.text
    assert trl_reward(texts * 2, prompts=[chat] * 4, answer=[4] * 4) == [1] * 4
    assert [verl_reward("sums", text, "4") for text in texts] == [1, 1]
    first, second = caplog.messages
    assert "the tokenizer" in first and "opens_reasoning=true" in second


def test_a_row_brings_its_grader():
    given = trl_reward(
        ["Answer: B", "Yes, indeed", "Yes indeed"],
        prompts=["Which is red?", "Agree.", "Agree."],
        answer=["Mars", None, None],
        choices=[["Venus", "Mars"], None, None],
        instruction_id_list=[None, *[["punctuation:no_comma"]] * 2],
        kwargs=[None, [{}], [{}]],
    )
    assert given == [1, 0, 1]


def test_verl_reward_as_verl_calls_it():
    reward = functools.partial(
        passk_eval.verl_reward,
        data_source="openai/gsm8k",
        extra_info={"answer": "7 + 0 = 7\n#### 7", "question": "Find $x+y$.", "num_turns": None},
        reward_router_address="unused",
    )
    assert reward(solution_str=r"\boxed{x+y=7}", ground_truth="7") == 1
    assert reward(solution_str="#### 8", ground_truth=np.int64(7)) == 0
    assert reward(solution_str="#### 7", ground_truth=np.array(["7"])) == 1
    assert reward(solution_str="#### 7", ground_truth="7", boxed_only=True) == 0
    assert verl_reward("math", "Then x + 2 = 7", "7") == 0


@pytest.mark.parametrize(
    "gold", [None, "", " ", math.nan, [], {}, {"value": None}, r"\frac{1}{", '{"inputs": []}']
)
def test_a_row_without_a_usable_gold_does_not_end_a_training(gold, caplog):
    rewards._warn_once.cache_clear()
    assert trl_reward(["4", "4", "4", "5"], answer=["4", gold, gold, "4"]) == [1, None, None, 0]
    assert len(caplog.records) == 1 and "skipped" in caplog.text
    assert trl_reward(["4"], mine=[gold], gold_column="mine") == [None]
    assert trl_reward(["4"], reward_model=[{"ground_truth": gold}]) == [None]
    assert verl_reward("math", "4", gold, {"answer": "4"}) == 0
    assert "given 0" in caplog.text and "column" not in caplog.text


def test_a_solution_without_a_box_and_a_gold_that_is_no_option_are_skipped():
    assert trl_reward(["4"] * 2, solution=["We prove it.\nDone.", r"\boxed{4}"]) == [None, 1]
    assert trl_reward(["A"] * 2, answer=["x", "z"], choices=[["x", "y"]] * 2) == [1, None]


DOUBLE = "```python\ndef double(x):\n    return {} * x\n```"
SCRIPT = "```python\nprint({} * int(input()))\n```"
PAIRS = {"inputs": ["3\n", "5\n"], "outputs": ["6\n", "10\n"]}


@pytest.mark.parametrize(
    ("program", "truth"),
    [
        (SCRIPT, json.dumps(PAIRS)),
        (SCRIPT, {name: np.array(texts, dtype=object) for name, texts in PAIRS.items()}),
        (SCRIPT, json.dumps([{"input": "3", "output": "6", "testtype": "stdin"}])),
        (DOUBLE, json.dumps({"assert_case": ["assert double(3) == 6"]})),
        (DOUBLE, {"test": "def check(f):\n    assert f(3) == 6", "entry_point": "double"}),
        (DOUBLE, "assert double(3) == 6"),
        (DOUBLE, json.dumps({"fn_name": "double", "inputs": [[3], [1]], "outputs": [[6], [2]]})),
        (DOUBLE, np.array(["assert double(3) == 6", "assert double(0) == 0"])),
    ],
)
def test_tests_in_the_ground_truth_are_run(program, truth):
    programs = [program.format(2), program.format(3)]
    assert [verl_reward("taco", each, truth, {"index": 7}) for each in programs] == [1, 0]
    assert trl_reward(programs, reward_model=[{"ground_truth": truth}] * 2) == [1, 0]


def test_a_list_of_assertions_is_one_gold_of_which_all_must_pass():
    tests = ["assert double(0) == 0", "assert double(3) == 6"]
    assert [is_correct(DOUBLE.format(n), tests, grader="python") for n in (2, 3)] == [True, False]


def test_ifevals_gold_may_be_an_object_or_its_text():
    gold = {"instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]}
    texts = ["Yes indeed", "Yes, indeed"]
    for form in gold, json.dumps(gold):
        assert [is_correct(text, form, grader="ifeval") for text in texts] == [True, False]
        assert [verl_reward("ifeval", text, form) for text in texts] == [1, 0]
        assert trl_reward(texts, answer=[form] * 2, grader="ifeval-loose") == [1, 0]
    arrays = {name: np.array(value) for name, value in gold.items()}
    assert is_correct(texts[0], "", grader="ifeval", details=arrays)


def test_every_way_in_agrees_on_several_golds(tmp_path):
    texts, golds = ["2", "0.5", "7"], ["2", r"\frac12"]
    rows = [{"input": "Solve it.", "output": t, "gts": golds, "score": 0, "step": 1} for t in texts]
    (tmp_path / "1.jsonl").write_text("\n".join(map(json.dumps, rows)))
    scores = passk_eval.score(tmp_path / "1.jsonl", k=[1], options=passk_eval.Options(regrade=True))
    assert scores.rows[0].estimate == pytest.approx(2 / 3)
    assert [is_correct(text, golds) for text in texts] == [True, True, False]
    for others in golds[1:], [0.5], "0.5", '["0.5"]':
        assert [is_correct(t, 2, details={"other_golds": others}) for t in texts] == [1, 1, 0]
        assert trl_reward(texts, answer=[2] * 3, other_golds=[others] * 3) == [1, 1, 0]
    for truth in golds, np.array(golds), {"target": np.array(golds)}:
        assert [verl_reward("mine", text, truth) for text in texts] == [1, 1, 0]


def test_the_manuals_example():
    page = Path(__file__).parents[2] / "docs" / "rewards.md"
    example = page.read_text().split("```python")[1].partition("```")[0]
    assert "assert is_correct" in example
    exec(example, {})


def test_score_reads_a_column_of_other_golds_as_is_correct_does():
    row = {"id": 1, "gold": "2", "other_golds": ["3"]}
    rows = [row | {"response": text} for text in "2345"]
    assert passk_eval.score(rows, k=[1]).rows[0].estimate == 0.5
