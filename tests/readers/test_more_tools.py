"""EvalPlus, LiveCodeBench, EvalScope, OpenCompass, Evalchemy and batch jobs, as their source lays
the files out."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import passk_eval
from passk_eval.errors import PasskError

RIGHT, WRONG = "So \\boxed{4}.", "So \\boxed{5}."


def codes(evaluation):
    return {notice.code for notice in evaluation.notices} - {"no_finish_reason"}


def evalplus(*statuses, task="HumanEval/0"):
    samples = [
        {"task_id": task, "solution": f"return {at}", "base_status": base, "plus_status": plus}
        for at, (base, plus) in enumerate(statuses)
    ]
    return [{"date": "2026-01-02 03:04", "hash": "0", "eval": {task: samples}}]


def test_evalplus_needs_both_sets_of_tests_to_pass(write, load, counts):
    statuses = [("pass", "pass"), ("pass", "timeout"), ("fail", "pass"), ("timeout", "fail")]
    write("out/m_vllm_temp_0.8_eval_results.json", evalplus(*statuses))
    write("out/m_vllm_temp_0.8.jsonl", [{"task_id": "HumanEval/0", "solution": "return 0"}] * 4)
    assert counts("out") == {"humaneval-plus": [(1, 4)]}
    assert counts("out", correct_column="base_status") == {"humaneval": [(2, 4)]}
    assert load("out").benchmarks[0].conditions["temperature"] == 0.8
    write("out/other_vllm_temp_0.8_eval_results.json", evalplus(("pass", "pass")))
    with pytest.raises(PasskError, match="several models"):
        load("out")


def test_evalplus_with_base_tests_only_and_before_0_2(write, counts):
    write("a.json", evalplus(("pass", None), ("fail", None), task="Mbpp/2"))
    assert counts("a.json") == {"mbpp": [(1, 2)]}
    old = {
        "base": [["success", [1]], ["success", [1]]],
        "plus": [["success", []], ["timed out", []]],
    }
    write("b.json", [{"eval": {"HumanEval/0": old | {"nfiles": 2}}}])
    assert counts("b.json") == {"humaneval-plus": [(1, 2)]}


def test_livecodebench_s_folder(write, load, counts):
    row = {"question_id": "1_A", "question_content": "Add.", "output_list": ["a", "b"]}
    name = "model/Scenario.codegeneration_2_0.2"
    write(f"{name}.json", json.dumps([row]))
    with pytest.raises(PasskError, match=r"without their verdicts.*_eval_all"):
        load("model")
    metrics = {"pass@1": 0.5, "detail": {"pass@1": {"0": 0.5}}}
    write(f"{name}_eval.json", json.dumps([metrics, {"0": [[True], [-2]]}, [["{}", "{}"]]]))
    write(f"{name}_eval_all.json", json.dumps([row | {"graded_list": [True, False]}]))
    assert counts("model") == {"livecodebench": [(1, 2)]}
    assert load("model").benchmarks[0].conditions["temperature"] == 0.2


def test_livecodebench_asks_several_times_about_one_question(write, counts):
    rows = [
        {"question_id": 7, "test_id": test, "output_list": ["a"], "graded_list": [test == 0]}
        for test in range(2)
    ]
    path = write("Scenario.testoutputprediction_1_0.0_eval_all.json", json.dumps(rows))
    assert counts(path) == {"livecodebench_testoutputprediction": [(1, 1), (0, 1)]}


def review(group, response, values, **score):
    question = (
        f"Sum {group}?\nPlease reason step by step, and put your final answer within \\boxed{{}}."
    )
    messages = [{"role": "user", "content": question}, {"role": "assistant", "content": response}]
    score = {"value": values, "prediction": response, **score}
    return {
        "target": ["4"],
        "messages": messages,
        "sample_score": {"score": score, "group_id": group},
    }


def test_evalscope_s_subsets_are_one_benchmark(write, load, counts):
    for level, passed in ((1, 1.0), (2, 0.0)):
        rows = [review(0, f"{level} {RIGHT}", {"acc": 1.0}), review(0, WRONG, {"acc": passed})]
        write(f"run/reviews/m/math_500_Level {level}.jsonl", rows)
    write("run/predictions/m/math_500_Level 1.jsonl", [{"index": 0, "model_output": {}}] * 2)
    write("run/reviews/m/my_sums_long_ones.jsonl", [review(0, RIGHT, {"acc": True})])
    write("run/reports/m/my_sums.json", [{"score": 1.0, "metrics": [{"name": "acc", "num": 1}]}])
    assert counts("run") == {"math500": [(2, 2), (1, 2)], "my_sums": [(1, 1)]}
    assert counts("run", regrade=True)["math500"] == [(1, 2), (1, 2)]
    evaluation = load("run")
    assert (evaluation.provenance["model"], evaluation.benchmarks[1].texts) == ("m", ("Sum 0?",))


def test_evalscope_s_scores(write, load, counts):
    values = {"loose": 1.0, "strict": 0.0}
    rows = [
        review(0, RIGHT, {}, status="transport_error"),
        review(0, RIGHT, values, main_score_name="strict"),
    ]
    assert counts(write("a_main.jsonl", rows)) == {"a": [(0, 1)]}
    assert codes(load("a_main.jsonl")) == {"missing_samples"}
    for flag in ("loose", "sample_score.score.value.loose"):
        assert counts("a_main.jsonl", correct_column=flag) == {"a": [(1, 1)]}


def test_evalscope_s_older_layouts(write, load, counts):
    row = review(0, RIGHT, {"acc": 1}) | {"messages": None, "target": "4"}
    row["input"] = "**System**: \nBe brief.\n\n**User**: \n2+2?"
    assert load(write("a.jsonl", [row])).benchmarks[0].texts == ("2+2?",)
    choices = [
        {"message": {"content": text}, "review": {"gold": "4", "result": text == RIGHT}}
        for text in (RIGHT, WRONG)
    ]
    write("gsm8k_main.jsonl", [{"index": 0, "raw_input": {"question": "2+2?"}, "choices": choices}])
    assert counts("gsm8k_main.jsonl") == {"gsm8k": [(1, 2)]}


def predictions(*entries):
    return [
        {
            str(at): {"origin_prompt": [{"role": "HUMAN", "prompt": q}], "prediction": p, "gold": g}
            for at, (q, p, g) in enumerate(entries)
        }
    ]


def test_opencompass_joins_shards_and_copies_by_their_prompts(write, load, counts):
    write("run/predictions/m/aime2024_0.json", predictions(("A?", RIGHT, "4"), ("B?", WRONG, "4")))
    write("run/predictions/m/aime2024_1.json", predictions(("A?", WRONG, "4"), ("B?", "No.", "4")))
    write("run/predictions/m/math_500.json", predictions(("C?", [RIGHT, WRONG], "4")))
    details = [{"example_abbr": "a_0", "pred": ["4", "4"], "correct": [True, True]}]
    write("run/results/m/aime2024.json", [{"accuracy": 100, "details": details}])
    assert counts("run") == {"aime24": [(1, 2), (0, 2)], "math500": [(1, 2)]}
    assert load("run").benchmarks[0].texts == ("A?", "B?")
    assert counts("run/results") == {"aime24": [(2, 2)]}


def test_opencompass_s_details_with_their_texts(write, counts):
    entry = {"prompt": "A?", "origin_prediction": RIGHT, "references": "4", "correct": False}
    write("sums.json", [{"accuracy": 0, "details": {"type": "GEN", "0": entry}}])
    assert counts("sums.json") == {"sums": [(0, 1)]}
    assert counts("sums.json", regrade=True) == {"sums": [(1, 1)]}


@pytest.mark.parametrize("gold", [["3", "4"], {"answer": "4", "level": 1}])
def test_opencompass_s_golds(write, counts, gold):
    write("sums.json", predictions(("A?", RIGHT, gold), ("B?", WRONG, gold)))
    assert counts("sums.json") == {"sums": [(1, 1), (0, 1)]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", [{"0": {"label: A": {"PPL": 1.5}, "prediction": "A"}}], "perplexity task"),
        ("tmp_a.json", predictions(("A?", RIGHT, "4")), "unfinished"),
    ],
)
def test_opencompass_files_without_a_pass_at_k(write, load, name, content, message):
    with pytest.raises(PasskError, match=message):
        load(write(name, content))


def test_evalchemy_s_tasks(write, load, counts):
    gpqa = {"Question": "Which?", "Correct Answer": "Iron", "Incorrect Answer 1": "Tin"}
    tasks = {
        "AIME24": [
            {
                "id": "a",
                "problem": "A?",
                "expected_answer": "4",
                "source": "x",
                "model_outputs": [RIGHT, WRONG],
            }
        ],
        "MATH500": [{"problem": "B?", "solution": "...", "answer": "4", "model_output": RIGHT}] * 2,
        "GPQADiamond": [gpqa | {"answer": "B", "model_outputs": ["\\boxed{B}", "\\boxed{C}"]}],
        "LiveCodeBench": [{"content": ["x"], "correctness": True}],
    }
    results = {task: {"examples": examples} for task, examples in tasks.items()}
    write("results.json", [{"results": results | {"MTBench": {"Average": 7}}, "model_name": "m"}])
    expected = {"aime24": [(1, 2)], "math500": [(1, 1), (1, 1)], "gpqa": [(1, 2)]}
    assert counts("results.json") == expected | {"livecodebench": [(1, 1)]}
    (notice,) = (each for each in load("results.json").notices if each.code == "left_out")
    assert "only scores for MTBench" in notice.message


def request(name, text, **more):
    body = {"model": "m", "choices": [{"message": {"content": text}, "finish_reason": "stop"}]}
    response = {"status_code": 200, "body": body}
    return {"id": f"b-{name}", "custom_id": name, "response": response, "gold": "4"} | more


def test_a_batch_s_failed_requests_are_missing_and_not_wrong(write, load, counts):
    refused = {"status_code": 429, "body": {"error": {"message": "slow down"}}}
    rows = [
        request("q1-s0", "", response=None, error={"code": "batch_expired"}),
        request("q1-s1", RIGHT),
        request("q1-s2", "", response=refused),
        request("q1-s3", WRONG),
        request("q2-s0", RIGHT),
    ]
    assert counts(write("a.jsonl", rows)) == {"all": [(1, 2), (1, 1)]}
    assert codes(load("a.jsonl")) == {"missing_samples"}


def test_a_batch_s_problems_go_by_their_text_if_it_is_there(write, counts):
    rows = [request(f"request-{at}", text, problem="A?") for at, text in enumerate((RIGHT, WRONG))]
    assert counts(write("a.jsonl", rows)) == {"all": [(1, 2)]}


def test_the_golds_tell_whether_a_batch_s_ids_end_in_a_sample_s_number(write, counts):
    rows = [request(f"aime24-{at}", RIGHT) for at in range(2)]
    assert counts(write("a.jsonl", rows)) == {"all": [(2, 2)]}
    assert counts(write("a.jsonl", [rows[0], rows[1] | {"gold": "5"}])) == {"all": [(1, 1), (0, 1)]}


def test_anthropic_s_batch(write, counts):
    message = {"type": "message", "content": [{"type": "text", "text": RIGHT}], "usage": {"a": 1}}
    results = [{"type": "succeeded", "message": message}, {"type": "expired"}]
    rows = [{"custom_id": f"q{at}", "result": each, "gold": 4} for at, each in enumerate(results)]
    assert counts(write("a.jsonl", rows)) == {"all": [(1, 1)]}


def test_any_of_lighteval_s_golds_is_right_also_in_a_stored_run(write, counts):
    doc = {
        "id": "0",
        "query": "A root?",
        "choices": ["two", "-4", "4", "5"],
        "gold_index": [0, 1, 2],
    }
    texts = [RIGHT, WRONG, "So \\boxed{-4}."]
    pq.write_table(pa.Table.from_pylist([{"doc": doc, "model_response": {"text": texts}}]), "a")
    assert counts("a") == {"all": [(2, 3)]}
    run = passk_eval.grade("a", options=passk_eval.Options(out="runs", workers=1)).rows[0].run
    assert passk_eval.score(run, k=1).rows[0].estimate == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    "padding",
    [{"input": "", "output": ""}, {"uid": f"pad{'0a' * 16}_1_0"}, {"is_padding": True}],
)
def test_verl_s_padding_rows_are_no_samples(write, counts, padding):
    row = {"input": "user\nA?\nassistant\n", "output": RIGHT, "gts": "4", "score": 1.0, "step": 3}
    padded = row | {"score": 0.0} | padding
    assert counts(write("3.jsonl", [padded, row, padded])) == {"all": [(1, 1)]}


def test_human_eval(write, counts):
    rows = [
        {"task_id": task, "completion": result, "result": result, "passed": result == "passed"}
        for task, result in [("H/0", "passed"), ("H/1", "timed out"), ("H/0", "failed: ")]
    ]
    assert counts(write("samples.jsonl_results.jsonl", rows)) == {"all": [(1, 2), (0, 1)]}
