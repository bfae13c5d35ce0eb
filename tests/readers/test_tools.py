"""Shapes that the tools' source shows, for the versions of which no real file is at hand."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from passk_eval.errors import PasskError
from passk_eval.readers.scan import _our_names
from passk_eval.tables.messages import bare_problem

TIME = "2025-05-02T21-28-09.714048"
RIGHT, WRONG = "So \\boxed{4}.", "So \\boxed{5}."


def parquet(name, rows):
    pq.write_table(pa.Table.from_pylist(rows), name)
    return name


def lm_eval_row(id, target, texts, **doc):
    arguments = {"gen_args_0": {"arg_0": "Q: ?", "arg_1": {"until": ["\n"], "do_sample": False}}}
    return {"doc_id": id, "doc": doc, "target": target, "arguments": arguments, "resps": [texts]}


def test_lm_eval_before_filters_were_named(write, counts):
    row = lm_eval_row(0, "Two and two.\n#### 4", [RIGHT, WRONG], question="2+2?")
    row["arguments"] = [["Q: ?", {"until": ["\n"]}]]
    write("pretrained__x_gsm8k.jsonl", json.dumps([row, row], indent=2))
    assert counts("pretrained__x_gsm8k.jsonl") == {"all": [(1, 2)]}


def test_lm_eval_tasks_get_the_grader_that_fits(write, load):
    rules = {
        "prompt": "Hi",
        "instruction_id_list": ["punctuation:no_comma"],
        "kwargs": [{"x": None}],
    }
    tasks = {
        "gpqa_diamond_cot_zeroshot": lm_eval_row(
            0, "(B)", ["The answer is (B)."], choices=["x", "y"]
        ),
        "ifeval": lm_eval_row(0, "0", ["No commas"], **rules),
        "minerva_math500": lm_eval_row(0, "4", [RIGHT], problem="2+2?"),
        "triviaqa": lm_eval_row(0, "['Paris', 'City of Light']", ["Paris"]) | {"exact_match": 1.0},
        "drop": lm_eval_row(0, "{'number': '4', 'spans': ['5']}", ["Four."]),
        "my_code": lm_eval_row(0, "def check(f):\n assert f(1) == 2", ["return 2"]),
    }
    for task, row in tasks.items():
        write(f"out/samples_{task}_{TIME}.jsonl", [row])
    evaluation = load("out")
    found = {b.name: (b.c.item(), b.conditions["grader"]["name"]) for b in evaluation.benchmarks}
    assert found == {
        "gpqa": (1, "multiple-choice"),
        "ifeval": (1, "ifeval"),
        "math500": (1, "math"),
    }
    assert [notice.code for notice in evaluation.notices].count("left_out") == 3
    trivia = f"out/samples_triviaqa_{TIME}.jsonl"
    with pytest.raises(PasskError, match=r"none of our graders.*golds are like 'Paris'"):
        load(trivia)
    assert load(trivia, correct_column="exact_match").benchmarks[0].c.item() == 1


def test_lm_eval_s_order_of_gpqa_s_options_stands(write, counts):
    columns = {"Question": "Which?", "Correct Answer": "yes"}
    columns |= {f"Incorrect Answer {number}": f"no {number}" for number in (1, 2, 3)}
    rows = []
    for place, letter in enumerate("ABCD"):
        choices = ["no 1", "no 2", "no 3"]
        choices.insert(place, "yes")
        texts = [f"The answer is ({letter})."]
        rows.append(lm_eval_row(place, f"({letter})", texts, choices=choices, **columns))
    path = write(f"samples_gpqa_diamond_cot_zeroshot_{TIME}.jsonl", rows)
    assert counts(path) == {"gpqa": [(1, 1)] * 4}


def test_lm_eval_s_mangled_math_target_gives_way_to_the_solution(write, load):
    gold, target = r"\left(2, \infty\right)", r"\le(2,\iny\right)"
    doc = {"problem": "Range?", "level": 3, "solution": rf"So $\boxed{{{gold}}}$", "answer": target}
    texts = [r"\boxed{(2, \infty)}", r"\boxed{(3, \infty)}"]
    path = write(f"samples_minerva_math500_{TIME}.jsonl", [lm_eval_row(0, target, texts, **doc)])
    (found,) = load(path).benchmarks
    assert (found.golds, found.c.item()) == ((gold,), 1)


@pytest.mark.parametrize(("prompt", "gold"), [("Sky? A. red B. blue", "B"), ("Sky?", "1")])
def test_lm_eval_s_target_is_an_index_only_into_choices_that_were_shown(write, load, prompt, gold):
    row = lm_eval_row(0, "1", ["The answer is B."], choices=["red", "blue"])
    row["arguments"]["gen_args_0"]["arg_0"] = prompt
    (found,) = load(write("a.jsonl", [row])).benchmarks
    assert (found.golds, found.c.item()) == ((gold,), gold == "B")


def test_a_filler_is_no_gold(write, load):
    with pytest.raises(PasskError, match=r"none of our graders.*like '0'"):
        load(write("a.jsonl", [lm_eval_row(id, "0", [f"Poem {id}."]) for id in range(10)]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n-shot": {"sums": 5}}, "num_fewshot 0.*not one run"),
        ({"chat_template_sha": "5f1"}, "chat_template_sha None.*not one run"),
        ({"config": {"model_args": "pretrained=m,revision=step9"}}, r"models \(m, m@step9\)"),
        ({"config": {"model_args": {"revision": "v2"}}}, r"models \(m, m@v2\)"),
        ({"config": {"model_args": "pretrained=m,revision=main,seed=2"}}, None),
    ],
)
def test_lm_eval_runs_that_share_a_folder(write, counts, change, message):
    results = {"model_name": "m", "n-shot": {"sums": 0}, "chat_template_sha": None}
    for time, text, summary in ((TIME, RIGHT, results), (f"{TIME}1", WRONG, results | change)):
        write(f"samples_sums_{time}.jsonl", [lm_eval_row(0, "4", [text])])
        write(f"results_{time}.json", [summary])
    if message is None:
        assert counts(".") == {"sums": [(1, 2)]}
    else:
        with pytest.raises(PasskError, match=message):
            counts(".")


def test_old_lm_eval_s_tasks_are_named_by_its_results(write, counts):
    write("results.json", [{"configs": {"sums": {}, "long_sums": {}}}])
    for task, gold in (("sums", "4"), ("long_sums", "6")):
        write(
            f"pretrained__m-1.5b_{task}.jsonl", json.dumps([lm_eval_row(0, gold, [RIGHT + gold])])
        )
    assert counts(".") == {"long_sums": [(0, 1)], "sums": [(1, 1)]}


def test_lighteval_new_schema(write, load):
    solution = "ANSWER: Add them to get $\\boxed{4}$."
    doc = {"id": "3", "query": "Question: 2+2?\nAnswer:", "choices": [solution], "gold_index": 0}
    response = {"text": [RIGHT, WRONG, RIGHT], "output_tokens": [[1], [2], [3]]}
    row = {"doc": doc | {"task_name": "math_500|0"}, "model_response": response, "metric": {"a": 1}}
    (found,) = load(parquet("renamed", [row])).benchmarks
    assert (found.name, found.ids, found.texts, found.golds) == (
        "math500",
        ("3",),
        ("2+2?",),
        ("4",),
    )
    assert (found.c.item(), found.n.item()) == (2, 3)


@pytest.mark.parametrize("spell", [lambda cell: cell, str], ids=["typed", "printed"])
def test_lighteval_old_schema_keeps_the_sampled_row(write, counts, spell):
    def row(texts, **metrics):
        cells = {"gold": ["4"], "predictions": texts, "metrics": {"em": None, "at": None} | metrics}
        return {"example": "2+2?"} | {name: spell(cell) for name, cell in cells.items()}

    rows = [row([RIGHT], em=1.0), row([WRONG, RIGHT, WRONG], at=0.3)]
    assert counts(parquet(f"details_custom|sums|0_{TIME}.parquet", rows)) == {"sums": [(1, 3)]}


def test_lighteval_log_likelihoods_are_refused(write, load):
    with pytest.raises(PasskError, match="log-likelihood"):
        load(parquet("d", [{"example": "?", "predictions": [-1.5, -0.2], "gold": ["a"]}]))


def test_lighteval_finds_its_results_file(write, load):
    general = {"model_name": "org/m", "model_config": {"revision": "step-20"}}
    write(f"results/org/m/results_{TIME}.json", [{"config_general": general}])
    write(f"details/org/m/{TIME}/.keep", "")
    row = {"example": "2+2?", "gold": ["4"], "predictions": [RIGHT]}
    parquet(f"details/org/m/{TIME}/details_x|sums|0_{TIME}.parquet", [row])
    assert load(".").provenance["model"] == "org/m@step-20"


def nemo(*verdicts, **more):
    return [
        {"generation": RIGHT, "expected_answer": "4", "symbolic_correct": verdict, **more}
        for verdict in verdicts
    ]


def test_nemo_aligns_by_line_and_leaves_out_what_is_no_finished_seed(write, load, counts):
    write("aime24/output-rs0.jsonl", nemo(True, False))
    write("aime24/output-rs1.jsonl", nemo(True, True))
    write("aime24/output.jsonl", nemo(True, True))
    write("aime24/output-greedy.jsonl", nemo(True, True))
    write("aime24/output-rs2.jsonl-async", nemo(True, _async_position=1))
    assert counts(".") == {"aime24": [(2, 2), (1, 2)]}
    assert [notice.code for notice in load(".").notices] == ["left_out"]
    with pytest.raises(PasskError, match="unfinished"):
        load("aime24/output-rs2.jsonl-async")
    write("aime24/output-rs2.jsonl", nemo(True))
    with pytest.raises(PasskError, match="line 2: this problem is in only 2 of the 3 files"):
        load(".")
    assert counts(".", n=2) == {"aime24": [(2, 2), (1, 2)]}


def test_nemo_keeps_look_alike_problems_apart(write, counts):
    write("output-rs0.jsonl", nemo(True, False, problem="2+2?"))
    assert counts(".") == {"all": [(1, 1), (0, 1)]}


@pytest.mark.parametrize(
    "verdict", [{"is_correct": False}, {"judgement": "They differ.\n**Judgement**: No"}]
)
def test_nemo_s_other_verdicts(write, counts, verdict):
    write("output-rs0.jsonl", [{"generation": RIGHT, "expected_answer": "4", **verdict}])
    assert counts(".") == {"all": [(0, 1)]}
    assert counts(".", regrade=True) == {"all": [(1, 1)]}


def test_nemo_s_judge(write, load, counts):
    replies = ["**Judgement:** Yes\nMy judgement: no doubt.", "Judgement: No", "I ran out of"]
    write("output-rs0.jsonl", [nemo(False, judgement=reply)[0] for reply in replies])
    assert [notice.code for notice in load(".").notices] == ["judge_unused"]
    assert counts(".", correct_column="judgement") == {"all": [(1, 1), (0, 1), (0, 1)]}
    assert [each.code for each in load(".", correct_column="judgement").notices] == ["no_judgement"]
    write("output-rs0.jsonl", nemo(False, judgement=""))
    with pytest.raises(PasskError, match="`judgement` is empty"):
        load(".", correct_column="judgement")


def test_nemo_s_code_benchmarks(write, counts):
    for seed, passed in enumerate((True, False)):
        row = {"task_id": "t/0", "generation": f"return {seed}"}
        write(
            f"mbpp/output-rs{seed}.jsonl", [row | {"is_correct": passed, "is_correct-plus": False}]
        )
        write(f"livecodebench/output-rs{seed}.jsonl", [row | {"graded_list": [True]}])
    assert counts(".") == {"livecodebench": [(2, 2)], "mbpp": [(1, 2)]}


def qwen(idx, *texts):
    scores = [text == RIGHT for text in texts]
    return {"idx": idx, "question": f"Q{idx}", "gt": "4", "code": texts, "score": scores}


def qwen_name(seed, temperature=0.6, start=0, folder="math500"):
    return f"{folder}/test_qwen-boxed_-1_seed{seed}_t{temperature}_s{start}_e-1.jsonl"


def test_qwen_joins_seeds_and_shards_but_counts_a_seed_once(write, load, counts):
    write(qwen_name(1), [qwen(0, RIGHT, WRONG)])
    write(qwen_name(1, start=1), [qwen(0, RIGHT, WRONG), qwen(1, WRONG, WRONG)])
    write(qwen_name(2), [qwen(0, RIGHT, RIGHT), qwen(1, RIGHT, WRONG)])
    write(qwen_name(2, folder="amc23"), [qwen(0, WRONG)])
    assert counts(".") == {"amc23": [(0, 1)], "math500": [(3, 4), (1, 4)]}
    assert [notice.code for notice in load(".").notices] == ["repeated_seed"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (qwen_name(1, start=5), "same seed but other responses"),
        (qwen_name(2, temperature=1.0), "temperature 0.6.*not one run"),
        (qwen_name(2, folder="global_step_9/math500"), "several training steps"),
    ],
)
def test_qwen_files_of_different_runs_are_not_joined(write, load, name, message):
    write(qwen_name(1, folder="global_step_5/math500"), [qwen(0, RIGHT)])
    write(name if "step" in name else f"global_step_5/{name}", [qwen(0, WRONG)])
    with pytest.raises(PasskError, match=message):
        load(".")


@pytest.mark.parametrize("layout", ["seed-{}/math500", "math500/seed{}"])
def test_limit_of_rlvr_with_a_folder_for_each_seed(write, load, counts, layout):
    for seed, text in enumerate((RIGHT, WRONG)):
        write(qwen_name(seed, folder=layout.format(seed)), [qwen(0, RIGHT, text)])
    assert counts(".") == {"math500": [(3, 4)]}
    assert load(".").notices == ()


def test_beside_a_tool_s_files_only_what_cannot_be_one_is_passed_over(write, counts):
    write(qwen_name(1), [qwen(0, RIGHT)])
    write("pass_at_k.json", "[0.5, 0.75]")
    write("summary.csv", "")
    assert counts(".") == {"math500": [(1, 1)]}
    write(qwen_name(2), "")
    with pytest.raises(PasskError, match=r"seed2.* has no rows"):
        counts(".")


def test_limit_of_rlvr_has_finish_reasons(write, load):
    write(qwen_name(1), [qwen(0, RIGHT, "Let us") | {"finish_reason": ["stop", "length"]}])
    assert load(".").benchmarks[0].health.truncated.tolist() == [1]


def dumped(question, score, gold="4", step=40, **more):
    prompt = f"system\nBe brief.\nuser\n{question}\nassistant\n"
    return {"input": prompt, "output": RIGHT, "gts": gold, "score": score, "step": step, **more}


def test_verl_dump_pairs_by_prompt_and_gold(write, load, counts):
    rows = [dumped("A?", 1.0), dumped("B?", -1.0), dumped("A?", 0), dumped("A?", 1, gold="5")]
    assert counts(write("40.jsonl", rows)) == {"all": [(1, 2), (0, 1), (1, 1)]}
    evaluation = load("40.jsonl")
    assert evaluation.provenance["step"] == 40
    assert evaluation.benchmarks[0].texts == ("A?", "B?", "A?")


def test_verl_problems_differ_by_any_turn(write, counts):
    prompts = [f"system\nPuzzle {number}\nuser\nGo.\nassistant\n" for number in (1, 2, 1)]
    rows = [dumped("", 1) | {"input": prompt} for prompt in prompts]
    assert counts(write("1.jsonl", rows)) == {"all": [(2, 2), (1, 1)]}


def test_verl_s_reward_managers(write, load):
    rows = [
        dumped("A?", -1.0, acc=-1.0, pred="5"),
        dumped("A?", -1.0, acc="False", pred="[INVALID]"),
        dumped("A?", 1.0, acc="True", pred="4"),
        dumped("B?", 1.0, acc=None, pred=None),
    ]
    assert load(write("1.jsonl", rows)).benchmarks[0].c.tolist() == [1, 1]
    assert load(write("1.jsonl", rows[:3])).benchmarks[0].health.unanswered.tolist() == [1]
    assert load("1.jsonl", correct_column="score").benchmarks[0].c.tolist() == [1]


def test_a_verl_rollout_of_several_turns_is_one_sample(write, load):
    uid = "0b7e3f52-7c1d-4a52-9a57-3d1f2c9e8a10"
    rows = [
        dumped("A?", 1, uid=f"{uid}_0_0") | {"output": "Let me look it up."},
        dumped("What the tool said", 1, uid=f"{uid}_0_1"),
        dumped("A?", 0, uid=f"{uid}_1_0") | {"output": WRONG},
    ]
    for regrade in (False, True):
        (found,) = load(write("1.jsonl", rows), regrade=regrade).benchmarks
        assert (found.texts, found.c.item(), found.n.item()) == (("A?",), 1, 2)


def test_verl_prefers_acc_and_never_guesses_from_a_reward(write, load, counts):
    write("1.jsonl", [dumped("A?", 0.1, acc=False), dumped("A?", -0.3, acc=1.0)])
    assert counts("1.jsonl") == {"all": [(1, 2)]}
    write("2.jsonl", [dumped("A?", 1.0), dumped("A?", 0.1)])
    with pytest.raises(PasskError, match=r"line 2: the verdict `score` is `0\.1`.*--regrade"):
        load("2.jsonl")
    assert counts("2.jsonl", regrade=True) == {"all": [(2, 2)]}


def test_an_old_verl_dump_has_no_golds_to_grade_by(write, load, counts):
    write("1.jsonl", [{"input": "A?", "output": RIGHT, "score": 1.0, "step": 1}])
    assert counts("1.jsonl") == {"all": [(1, 1)]}
    with pytest.raises(PasskError, match=r"holds no gold answers.*without --regrade"):
        load("1.jsonl", regrade=True)


def test_verl_steps_are_never_joined(write, load):
    write("dumps/10.jsonl", [dumped("A?", 1, step=10)])
    write("dumps/20.jsonl", [dumped("A?", 1, step=20)])
    with pytest.raises(PasskError, match=r"several training steps \(10, 20\)"):
        load("dumps")
    with pytest.raises(PasskError, match="line 2: this sample is from step 20"):
        load(write("all.jsonl", [dumped("A?", 1, step=10), dumped("A?", 1, step=20)]))


def generated(source, question):
    return {
        "prompt": [{"role": "system", "content": "Hi"}, {"role": "user", "content": question}],
        "data_source": source,
        "reward_model": {"style": "rule", "ground_truth": "4"},
        "extra_info": {"index": 7},
        "responses": [RIGHT, WRONG],
    }


def test_verl_generation(write, counts):
    rows = [generated("openai/gsm8k", "A?"), generated("mine", "B?"), generated("mine", "B?")]
    assert counts(parquet("out.parquet", rows)) == {"gsm8k": [(1, 2)], "mine": [(2, 4)]}


def test_verl_generation_without_a_data_source(write, counts):
    assert counts(parquet("out.parquet", [generated("", "A?")])) == {"all": [(1, 2)]}


def test_a_verl_scorer_gets_its_arguments(write, counts):
    write(
        "reward.py",
        "def compute_score(data_source, solution_str, ground_truth, extra_info=None):\n"
        "    given = data_source, ground_truth, extra_info\n"
        "    return float(given == ('mine', '4', {'index': 7}) and '5' in solution_str)\n",
    )
    path = parquet("out.parquet", [generated("mine", "A?")])
    assert counts(path, grader="reward.py:compute_score") == {"mine": [(1, 2)]}


def test_two_tasks_never_merge_under_a_built_in_s_name():
    tasks = [
        "gsm8k",
        "gsm8k_cot",
        "HuggingFaceH4/aime_2024",
        "gpqa:diamond",
        "minerva_math_algebra",
    ]
    assert list(_our_names(tasks).values()) == [*tasks[:2], "aime24", "gpqa", tasks[4]]


@pytest.mark.parametrize(
    "prompt",
    [
        "user\nWhat is x?\nassistant\n",
        "<|im_start|>system\nHi<|im_end|>\n<|im_start|>user\nWhat is x?<|im_end|>\n"
        "<|im_start|>assistant\n<think>\n",
        "user\nWhat is x?\nassistant\n<think>\n\n</think>\n\n",
        "system\n\nToday Date: 26 Jul 2024\n\nBe brief.user\n\nWhat is x?assistant\n\n",
        "user\nWhat is x?\nmodel\n",
        "Be brief.<｜User｜>What is x?<｜Assistant｜><think>\n",
        "user\nAn example?\nassistant\n3\nuser\n\nWhat is x?assistant\n\n",
        "Solve the following math problem. The last line must hold it.\n\nWhat is x?\n",
    ],
)
def test_bare_problem(prompt):
    assert bare_problem(prompt) == "What is x?"


def test_a_task_under_our_name_is_still_split_by_its_own_columns(write, cli):
    rows = [
        {"input": f"{i}+0?", "output": "1", "gts": i, "score": i % 2, "kind": f"k{i % 2}"}
        | {"data_source": "HuggingFaceH4/MATH-500"}
        for i in range(4)
    ]
    scored = cli("score", write("a.jsonl", rows), "-k", 1, "--by", "kind", "--format", "json")
    assert [row["estimate"] for row in scored.json["rows"] + scored.json["slices"]] == [0.5, 0, 1]
