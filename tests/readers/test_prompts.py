"""Each reader hands over all that the model saw, and how it was sampled."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from passk_eval.options import Options
from passk_eval.sources.files import open_source

SYSTEM, USER = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "2+2?"}
TEMPLATES = [
    "system\nBe brief.\nuser\n2+2?\nassistant\n",
    "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\n2+2?<|im_end|>\n"
    "<|im_start|>assistant\n",
    "system\n\nToday Date: 26 Jul 2024\n\nBe brief.user\n\n2+2?assistant\n\n",
    "<|begin_of_text|><|start_header_id|>system<|end_header_id|>\n\nBe brief.<|eot_id|>"
    "<|start_header_id|>user<|end_header_id|>\n\n2+2?<|eot_id|>"
    "<|start_header_id|>assistant<|end_header_id|>\n\n",
    "<｜begin▁of▁sentence｜>Be brief.<｜User｜>2+2?<｜Assistant｜>",
]


def first_sample(source):
    file = open_source(source, str(source), Options()).files[0]
    return next(file.samples())


def lm_eval(prompt, **settings):
    arguments = {"gen_args_0": {"arg_0": prompt, "arg_1": settings}}
    return {"doc_id": 0, "doc": {}, "target": "4", "arguments": arguments, "resps": [["4"]]}


@pytest.mark.parametrize(
    "row",
    [
        *({"input": text, "output": "4", "gts": "4", "score": 1} for text in TEMPLATES),
        lm_eval(TEMPLATES[1]),
        lm_eval([json.dumps([SYSTEM, USER])]),
        {"prompt": [SYSTEM, USER], "reward_model": {"ground_truth": "4"}, "responses": ["4"]},
        {"prompt": TEMPLATES[1], "correct": True},
        {"problem": "2+2?", "System prompt": "Be brief.", "correct": True},
        {"problem": "2+2?", "messages": [SYSTEM, USER, {"role": "assistant"}], "correct": True},
        {"problem": "2+2?", "messages": [SYSTEM, USER], "symbolic_correct": True},
    ],
)
def test_the_same_conversation_however_it_was_logged(write, row):
    sample = first_sample(write("a.jsonl", [row]))
    assert (sample.problem, sample.prompt) == ("2+2?", [SYSTEM, USER])


def test_lighteval_s_conversation(write):
    row = {"doc": {"query": "2+2?"}, "model_response": {"text": ["4"], "input": [SYSTEM, USER]}}
    pq.write_table(pa.Table.from_pylist([row]), "a.parquet")
    assert first_sample("a.parquet").prompt == [SYSTEM, USER]


def test_inspect_s_conversation_ends_before_the_response(logs):
    sample = first_sample(logs / "inspect-smollm.eval")
    assert sample.prompt[-1]["role"] == "user"
    assert sample.problem in sample.prompt[-1]["content"]


def test_a_problem_s_text_is_not_taken_for_the_prompt(write):
    assert first_sample(write("a.jsonl", [{"problem": "2+2?", "correct": 1}])).prompt is None


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("2+2? Let's think step by step and output the final answer within \\boxed{}.", "2+2?"),
        ("2+2?\nPlease reason step by step, and put your final answer within \\boxed{}.", "2+2?"),
        ("2+2? Hint: it is 4.", "2+2? Hint: it is 4."),
    ],
)
def test_only_known_instructions_leave_the_problem_and_all_stay_in_the_prompt(write, text, problem):
    sample = first_sample(write("a.jsonl", [{"prompt": text, "correct": 1}]))
    assert (sample.problem, sample.prompt) == (problem, [USER | {"content": text}])


def test_generation_settings_become_conditions(write, load):
    row = lm_eval(
        "2+2?", temperature=0.6, top_k=-1, max_gen_toks=9, until=["<|im_end|>", "Q:"],
        repetition_penalty=1.5, presence_penalty=0,
    )  # fmt: skip
    conditions = load(write("a.jsonl", [row])).benchmarks[0].conditions
    assert conditions.items() >= {
        "temperature": 0.6, "top_k": 0, "max_tokens": 9, "stop": ["Q:"],
        "request_fields": {"repetition_penalty": 1.5},
    }.items()  # fmt: skip
    assert "top_p" not in conditions


OPENED = "<|im_start|>user\n2+2?<|im_end|>\n<|im_start|>assistant\n<think>\n"
CUT_OFF, FINISHED = "Perhaps \\boxed{4}. Let me check that by adding", "Yes.</think>\\boxed{4}"


def two_samples(**prompt):
    return [{"id": 1, "gold": 4, **prompt, "response": text} for text in (CUT_OFF, FINISHED)]


@pytest.mark.parametrize(
    ("rows", "right"),
    [
        (two_samples(prompt=OPENED), 1),
        (two_samples(prompt="2+2? <think>"), 1),
        (two_samples(question=OPENED), 1),
        (two_samples(messages=[USER], rendered_prompt=OPENED), 1),
        (two_samples(prompt=[USER, {"role": "assistant", "content": "<think>\n"}]), 1),
        ([lm_eval(OPENED) | {"resps": [[CUT_OFF, FINISHED]]}], 1),
        (two_samples(prompt=OPENED, finish_reason="length"), 1),
        (two_samples(prompt=OPENED, finish_reason="stop"), 2),
        (two_samples(), 2),
        (two_samples(prompt=f"{OPENED}\n</think>\n\n"), 2),
        (two_samples(prompt=[{"role": "user", "content": "2+2? Begin with <think>"}]), 2),
        (two_samples(problem="2+2?", system_prompt="Begin with <think>"), 2),
    ],
)
def test_a_box_in_reasoning_that_the_prompt_opened_is_no_answer(write, load, rows, right):
    samples = list(load(write("a.jsonl", rows)).samples("all", None, True))
    first = "unanswered" if right == 1 else "correct"
    assert [(x.outcome, x.response) for x in samples] == [(first, CUT_OFF), ("correct", FINISHED)]


def test_nor_is_it_once_the_file_is_stored_as_a_run(write, cli):
    write("a.jsonl", two_samples(prompt=OPENED))
    assert cli("grade", "a.jsonl", "--out", "runs").code == 0
    for flags in ([], ["--regrade"]):
        (row,) = cli("score", "runs", "-k", 1, "--format", "json", *flags).json["rows"]
        assert row["estimate"] == 0.5


@pytest.mark.parametrize("parameter", ["answer", "final_part", "response"])
def test_nor_for_a_plug_in_unless_it_takes_the_whole_response(write, cli, parameter):
    write("a.jsonl", two_samples(prompt=OPENED))
    verdict = f"gold in {parameter} and '<think>' not in {parameter}"
    write("judge.py", f"def grade({parameter}, gold): return {verdict}")
    assert cli("grade", "a.jsonl", "--out", "runs").code == 0
    for source in ("a.jsonl", "runs"):
        flags = ["-k", 1, "--format", "json", "--grader", "judge.py:grade"]
        (row,) = cli("score", source, *flags).json["rows"]
        assert row["estimate"] == (1 if parameter == "response" else 0.5)
