"""Any other JSON: rows under a summary, samples inside a row, and the flags that reach them."""

import json
import shlex

import pandas as pd
import pytest

import passk_eval
from passk_eval.errors import PasskError

ANSWERS = {"17": ["17", "19", "20", "21"], "13": ["13"] * 4, "8": ["18", "19", "8", "8"]}
EXPECTED = [(1, 4), (4, 4), (2, 4)]


def text(answer):
    return f"So it is \\boxed{{{answer}}}."


def problems(make):
    return [make(i, gold, answers) for i, (gold, answers) in enumerate(ANSWERS.items())]


def samples(make):
    return [row for rows in problems(lambda i, g, xs: [make(i, g, x) for x in xs]) for row in rows]


def numbered(items):
    return {str(number): item for number, item in enumerate(items)}


def chat_completion(answers, **more):
    choices = [
        {"index": i, "message": {"role": "assistant", "content": text(x)}, "finish_reason": "stop"}
        for i, x in enumerate(answers)
    ]
    return {
        "id": f"chatcmpl-{id(answers)}",
        "object": "chat.completion",
        "choices": choices,
        **more,
    }


def response_object(answer):
    parts = [{"type": "output_text", "text": text(answer)}]
    output = [{"type": "reasoning"}, {"type": "message", "role": "assistant", "content": parts}]
    return {
        "id": "resp_1",
        "object": "response",
        "status": "completed",
        "output": output,
        "text": {},
    }


def message(answer):
    content = [{"type": "thinking", "thinking": text(1)}, {"type": "text", "text": text(answer)}]
    return {"type": "message", "content": content, "stop_reason": "end_turn", "usage": {"a": 1}}


def with_responses(make):
    return problems(lambda i, gold, xs: {"id": i, "gold": gold, "response": make(xs)})


VERDICTS = samples(lambda i, gold, x: {"id": i, "correct": x == gold})
ASKED = samples(lambda i, gold, x: {"question": f"What is {i}?", "gold": gold, "output": text(x)})
ROLLOUTS = problems(
    lambda i, gold, xs: {
        "qid": i, "gold": gold, "correct": gold in xs, "n_correct": xs.count(gold),
        "rollouts": [{"id": j, "correct": x == gold, "text": text(x)} for j, x in enumerate(xs)],
    }
)  # fmt: skip
COUNTS = problems(lambda i, gold, xs: {"i": i, "n_correct": xs.count(gold)})
BY_LEVEL = {"1": {"n": 9, "correct": 5}, "2": {"n": 3, "correct": 2}}

WITH_NO_FLAG = {
    "under a summary": {"id": "run-7", "n": 12, "correct": 7, "per_q": VERDICTS},
    "beside a breakdown": {
        "prompt": "Solve.",
        "output": "a.json",
        "by_level": BY_LEVEL,
        "x": ASKED,
    },
    "deep": {"meta": {"model": "m"}, "eval": {"test": {"details": ASKED}}},
    "in each record": [{"shard": 0, "rows": VERDICTS[:5]}, {"shard": 1, "rows": VERDICTS[5:]}],
    "in a list of parts": {"parts": [{"rows": VERDICTS[:5]}, {"rows": VERDICTS[5:]}]},
    "keyed by number": numbered(ASKED),
    "keyed by number, with ids": numbered(VERDICTS),
    "keyed, under a summary": {"acc": 0.5, "details": {"type": "GEN", **numbered(ASKED)}},
    "verdicts by id": dict(problems(lambda i, gold, xs: (f"p{i}", [x == gold for x in xs]))),
    "samples by id": {
        f"p/{row['qid']}": [{"ok": 1, "passed": s["correct"]} for s in row["rollouts"]]
        for row in ROLLOUTS
    },
    "columns beside a summary": {
        "acc": 0.5,
        "ids": [r["id"] for r in VERDICTS],
        "correct": [r["correct"] for r in VERDICTS],
    },
    "pandas, indexed by id": {"n": dict.fromkeys("abc", 4), "c": {"a": 1, "b": 4, "c": 2}},
    "a list for each problem": json.dumps([VERDICTS[:4], VERDICTS[4:8], VERDICTS[8:]]),
    "samples as objects": ROLLOUTS,
    "samples as objects, under a summary": {"n": 3, "results": ROLLOUTS},
    "samples keyed by number": [row | {"rollouts": numbered(row["rollouts"])} for row in ROLLOUTS],
    "texts keyed by number": with_responses(lambda xs: numbered(map(text, xs))),
    "pairs": with_responses(lambda xs: [[x, 900] for x in xs]),
    "gold as an object": [row | {"gold": {"answer": row["gold"], "level": 2}} for row in ASKED],
    "chat completion": with_responses(chat_completion),
    "a list of chat completions": with_responses(lambda xs: [chat_completion([x]) for x in xs]),
    "chat completion as JSON": with_responses(lambda xs: json.dumps(chat_completion(xs))),
    "the row is the reply": problems(lambda i, g, xs: chat_completion(xs, problem_id=i, gold=g)),
    "a reply under any name": problems(
        lambda i, gold, xs: {"id": i, "gold": gold, "raw": chat_completion(xs)}
    ),
    "a summary line at each end": [{"model": "m", "n": 4}, *VERDICTS, {"accuracy": 0.5}],
    "a key on each line": [{f"p{row['qid']}": row} for row in ROLLOUTS],
    "a summary with a task's id": {"task_id": "sums", "results": ASKED},
    "a matrix": {"model": "m", "correct": problems(lambda _, gold, xs: [x == gold for x in xs])},
    "conversations": [
        {
            "gold": row["gold"],
            "messages": [
                {"role": "user", "content": row["question"]},
                {"role": "assistant", "content": row["output"]},
            ],
        }
        for row in ASKED
    ],
    "printed pairs": pd.DataFrame(
        problems(lambda i, gold, xs: {"id": i, "gold": gold, "responses": [(x, 9) for x in xs]})
    ).to_csv(),
    "the gold in each sample": problems(
        lambda i, gold, xs: {"id": i, "samples": [{"text": text(x), "gold": gold} for x in xs]}
    ),
    "text completion": with_responses(lambda xs: {"choices": [{"text": text(x)} for x in xs]}),
    "Responses API": with_responses(lambda xs: list(map(response_object, xs))),
    "Messages API": with_responses(lambda xs: list(map(message, xs))),
    "Gemini": with_responses(
        lambda xs: {"candidates": [{"content": {"parts": [{"text": text(x)}]}} for x in xs]}
    ),
    "vLLM": with_responses(lambda xs: {"prompt": "?", "outputs": [{"text": text(x)} for x in xs]}),
    "a printed list": pd.DataFrame(with_responses(lambda xs: list(map(text, xs)))).to_csv(),
}

WITH_FLAGS = {
    "n beside the rows": ({"k": 4, "total": 3, "results": COUNTS}, "--id-column i --n-column k"),
    "n of problems too": ({"n": 3, "k": 4, "rows": COUNTS}, "--id-column i --n-column k"),
    "counts by id": ({"n": 4, "num_correct": {"p0": 1, "p1": 4, "p2": 2}}, "--n-column n"),
    "a column for each sample": (
        problems(lambda i, g, xs: {"id": i} | {f"ok_{j}": x == g for j, x in enumerate(xs)}),
        "--correct-column 'ok_*'",
    ),
    "an object of lists": (
        with_responses(lambda xs: {"text": list(map(text, xs)), "tokens": [1] * 4}),
        "--response-column response.text",
    ),
    "numbers": (with_responses(lambda xs: list(map(int, xs))), "--response-column 'response.*'"),
    "an object for a verdict": (
        [row | {"correct": {"strict": row["correct"], "loose": True}} for row in VERDICTS],
        "--correct-column correct.strict",
    ),
    "n on a line before": ([{"config": {"k": 4}}, *COUNTS], "--id-column i --n-column config.k"),
    "a count called correct": (
        {"n": 4, "rows": [{"id": row["i"], "correct": row["n_correct"]} for row in COUNTS]},
        "--c-column correct --n-column n",
    ),
    "verdicts in pairs": (
        problems(lambda i, gold, xs: {"id": i, "correct": [[x == gold, 900] for x in xs]}),
        "--correct-column 'correct.*.0'",
    ),
    "a summary that looks like counts": (
        {
            "id": "e1",
            "n": 12,
            "correct": 7,
            "log": samples(lambda i, g, x: {"q": f"Is it {i}?", "ok": x == g}),
        },
        "--problem-column q --correct-column ok",
    ),
    "n further off": ({"config": {"n": 4}, "rows": COUNTS}, "--id-column i --n-column config.n"),
    "a deep verdict": (
        [{"id": r["id"], "eval": {"score": {"acc": r["correct"]}}} for r in VERDICTS],
        "--correct-column eval.score.acc",
    ),
    "rewards in objects": (
        [
            {"id": r["qid"], "tries": [{"reward": int(s["correct"])} for s in r["rollouts"]]}
            for r in ROLLOUTS
        ],
        "--correct-column tries.reward",
    ),
    "all names unusual": (
        samples(lambda i, gold, x: {"sample_id": x, "pid": i, "label": gold, "gen": text(x)}),
        "--id-column pid --response-column gen --gold-column label",
    ),
    "an object for a response": (
        samples(
            lambda i, gold, x: {
                "id": i,
                "gold": gold,
                "response": {"why": "As 1+1=2.", "answer": x},
            }
        ),
        "--response-column response.answer",
    ),
    "pairs of texts": (
        with_responses(lambda xs: [["stop", text(x)] for x in xs]),
        "--response-column 'response.*.1'",
    ),
    "one pair": (
        samples(lambda i, gold, x: {"id": i, "gold": gold, "response": [x, 900]}),
        "--response-column response.0",
    ),
    "several golds": (
        [row | {"gold": ["99", row["gold"]]} for row in ASKED],
        "--gold-column 'gold.*'",
    ),
    "two tables": ({"base": VERDICTS, "tuned": VERDICTS[:4]}, "--id-column base.id"),
}


def saved(write, content):
    return write("a.json", [content] if isinstance(content, dict) else content)


def options(flags):
    words = shlex.split(flags)
    return {k[2:].replace("-", "_"): v for k, v in zip(words[::2], words[1::2], strict=True)}


@pytest.mark.parametrize("shape", WITH_NO_FLAG)
def test_read_with_no_flag(write, counts, shape):
    assert counts(saved(write, WITH_NO_FLAG[shape])) == {"all": EXPECTED}


@pytest.mark.parametrize("shape", WITH_FLAGS)
def test_a_refusal_names_the_flags_that_work(write, counts, shape):
    content, flags = WITH_FLAGS[shape]
    with pytest.raises(PasskError) as refusal:
        counts(saved(write, content))
    assert flags in str(refusal.value)
    assert counts("a.json", **options(flags)) == {"all": EXPECTED}


@pytest.mark.parametrize(
    "flags",
    [
        "--correct-column rollouts.correct",
        "--correct-column rollouts.*.correct",
        "--response-column rollouts.text --id-column qid",
    ],
)
@pytest.mark.parametrize("prefix", ["", "results."])
def test_a_dotted_flag_maps_over_a_list(write, counts, flags, prefix):
    rows = [{k: v for k, v in row.items() if k != "correct"} for row in ROLLOUTS]
    flags = {name: prefix + column for name, column in options(flags).items()}
    assert counts(saved(write, {"results": rows}), **flags) == {"all": EXPECTED}


def test_a_summary_s_field_is_never_the_id(write, counts):
    saved(write, {"adapter": "seed1", "n": 12, "correct": 7, "per_q": ASKED})
    with pytest.raises(PasskError, match=r"`adapter`.*stands beside the rows in `per_q`"):
        counts("a.json", id_column="adapter")
    saved(write, {"id": "run", "model": "m", "accuracy": 0.5, "correct": [True, False]})
    assert counts("a.json") == {"all": [(1, 1), (0, 1)]}
    saved(write, {"id": "p0", "samples": VERDICTS})
    with pytest.raises(PasskError, match=r"--id-column id, or --id-column samples\.id"):
        counts("a.json")
    assert counts("a.json", id_column="id") == {"all": [(7, 12)]}
    assert counts("a.json", id_column="samples.id") == {"all": EXPECTED}


def test_other_lists_of_objects_are_not_taken_for_samples(write, counts):
    row = {"id": 1, "gold": 4, "completion": [{"role": "assistant", "content": text(4)}]}
    assert counts(saved(write, [row | {"correct": False}] * 2)) == {"all": [(0, 2)]}
    for name in ("tests", "passages"):
        row = {"id": "msg_1", "gold": 4, "code": "", name: [{"text": "4", "passed": True}] * 2}
        with pytest.raises(PasskError, match="fit no known format"):
            counts(saved(write, [row] * 2))


def test_a_row_is_not_taken_for_a_summary(write, counts):
    tests = [{"id": i, "input": str(i), "passed": i == 0} for i in range(3)]
    row = {"id": "p", "response": "x", "correct": False, "tests": tests}
    assert counts(saved(write, [row, row])) == {"all": [(0, 2)]}
    assert counts(saved(write, row | {"gold": "4"})) == {"all": [(0, 1)]}
    shots = [{"question": f"{i}?", "answer": i, "output": "x"} for i in range(2)]
    rows = [{"id": i, "question": "?", "n": 4, "c": i, "examples": shots} for i in range(2)]
    assert counts(saved(write, rows)) == {"all": [(0, 4), (1, 4)]}
    for row in ROLLOUTS:
        write(f"run/{row['qid']}.json", [row])
    assert counts("run") == {"all": EXPECTED}


def test_tables_by_name_are_benchmarks_if_known_or_asked(write, counts):
    saved(write, {"aime24": {"rows": VERDICTS}, "gsm8k": {"rows": VERDICTS[:4]}})
    assert counts("a.json") == {"aime24": EXPECTED, "gsm8k": EXPECTED[:1]}
    saved(write, {"step_1": VERDICTS, "step_2": VERDICTS})
    with pytest.raises(PasskError, match=r"several tables: step_1, step_2.*--benchmark-column key"):
        counts("a.json")
    assert counts("a.json", benchmark_column="key") == {"step_1": EXPECTED, "step_2": EXPECTED}


@pytest.mark.parametrize(
    ("names", "flags"),
    [(("aime24", "aime25"), {}), (("easy", "hard"), {"benchmark_column": "key"})],
)
def test_benchmarks_that_share_their_ids_are_not_taken_for_models(write, load, names, flags):
    source = load(saved(write, dict.fromkeys(names, VERDICTS)), **flags)
    assert "mixed_models" not in [notice.code for notice in source.notices]


def test_a_table_without_ids_is_chosen_by_a_column_that_it_has(write, counts):
    rows = [{"short_output": "4", "answer": "4"}, {"short_output": "5", "answer": "6"}]
    saved(write, {"plain": rows, "thinking": rows})
    with pytest.raises(PasskError, match=r"as in --gold-column plain\.answer"):
        counts("a.json")
    with pytest.raises(PasskError, match=r"read with: --response-column short_output$"):
        counts("a.json", benchmark_column="key")
    found = counts("a.json", benchmark_column="key", response_column="short_output")
    assert found == {"plain": [(1, 1), (0, 1)], "thinking": [(1, 1), (0, 1)]}


def test_advice_names_every_column_of_verdicts(write, counts):
    rows = [{"id": i, "first_correct": i < 1, "second_correct": i < 2} for i in range(3)]
    with pytest.raises(PasskError, match="hold verdicts: first_correct, second_correct"):
        counts(saved(write, rows))


def test_a_home_made_file_with_a_predicted_answer_keeps_its_responses(write, counts):
    row = {"question": "2+2?", "predicted_answer": "", "correct_answer": "4", "is_correct": False}
    saved(write, [row | {"response": text(4)}])
    assert counts("a.json", regrade=True) == {"all": [(1, 1)]}


@pytest.mark.parametrize(
    "column",
    ["checkpoint_step", "run_id", "Model Name", "ckpt", "global_step", "train_seed", "adapter"],
)
def test_steps_and_runs_are_not_pooled_without_a_word(write, load, column):
    rows = [row | {column: at % 2, "seed": 7} for at, row in enumerate(VERDICTS)]
    summaries = [{column: at, "rows": VERDICTS} for at in range(2)]
    for content in (rows, summaries, {"history": summaries}):
        (notice,) = (x for x in load(saved(write, content)).notices if x.code == "mixed_models")
        assert f"`{column}` (0, 1)" in notice.message


@pytest.mark.parametrize(
    ("cells", "column"),
    [
        (lambda at: {"condition": ["base", "tuned"][at]}, "condition"),
        (lambda at: {"update": 100 + 100 * at}, "update"),
        (lambda at: {"trainer/globalStep": at}, "trainer/globalStep"),
        (lambda at: {"meta": {"model": "ab"[at]}}, "meta.model"),
        (lambda at: {"epoch": at, "sample": at}, "epoch"),
        (lambda at: {"pass": at}, None),
        (lambda at: {"seed": 42 + at}, None),
    ],
)
def test_any_column_under_whose_values_the_problems_repeat(write, load, cells, column):
    rows = [row | cells(at) | {"level": "xy"[row["id"] % 2]} for at in (0, 1) for row in VERDICTS]
    said = [x.message for x in load(saved(write, rows)).notices if x.code == "mixed_models"]
    assert [f"`{column}`" in message for message in said] == ([True] if column else [])


@pytest.mark.parametrize("column", ["seed", "judge_model", "num_steps", "first_error_step"])
def test_other_columns_may_vary(write, load, column):
    rows = [row | {column: at} for at, row in enumerate(VERDICTS)]
    assert "mixed_models" not in [notice.code for notice in load(saved(write, rows)).notices]


def test_summaries_of_two_models_in_a_folder(write, load):
    for model in "ab":
        write(f"{model}.json", [{"model": model, "temperature": 0.6, "rows": VERDICTS}])
    assert "mixed_models" in [notice.code for notice in load(".").notices]
    assert load("a.json").benchmarks[0].conditions["temperature"] == 0.6


def test_a_summary_that_lists_the_rows_again_adds_no_samples(write, counts):
    write("samples.jsonl", VERDICTS)
    write("summary.json", [{"acc": 0.5, "details": VERDICTS}])
    assert counts(".") == {"all": EXPECTED}


def test_finish_reasons_and_tokens_come_from_the_reply(write, load):
    cut = chat_completion(["4"], usage={"completion_tokens": 9})
    cut["choices"][0] |= {"finish_reason": "length", "message": {"content": None}}
    stopped = response_object("4") | {"usage": {"output_tokens": 5}}
    (found,) = load(saved(write, {"id": 1, "gold": 4, "responses": [cut, stopped]})).benchmarks
    assert (found.c.item(), found.health.truncated.item(), found.health.tokens.item()) == (1, 1, 14)


def test_a_failed_request_is_no_wrong_answer(write, load):
    with pytest.raises(PasskError, match="no response to grade"):
        load(saved(write, [{"id": 1, "gold": 4, "response": {"error": {"code": 500}}}] * 2))


def test_a_model_s_own_json_stays_its_text(write, load):
    rows = [{"id": 1, "gold": 4, "response": '{"text": "Four", "answer": 4}'}] * 2
    assert next(load(saved(write, rows)).samples("all", None, True)).response == rows[0]["response"]


def test_printed_arrays_and_objects_are_refused(write, load):
    with pytest.raises(PasskError, match="object as Python prints it"):
        load(write("a.csv", "id,response,gold\n1,ChatCompletion(id='4'),4\n"))
    with pytest.raises(PasskError, match="printed as a NumPy array"):
        load(write("a.csv", "id,responses,gold\n1,['4' '5'],4\n"))


@pytest.mark.parametrize(
    ("content", "flag", "message"),
    [
        ("id,n,c\n1,4,1\n", "correct_column", "--correct-column typo would have no effect"),
        ("id,correct\n1,1\n", "n_column", "--n-column typo would have no effect"),
        ([{"task_id": 1, "passed": True, "result": ""}], "correct_column", "human-eval.* no such"),
        ([{"id": 1, "x": {"typo": True}}] * 2, "correct_column", "mean --correct-column x.typo"),
    ],
)
def test_a_flag_is_never_passed_over(write, content, flag, message):
    with pytest.raises(PasskError, match=message):
        passk_eval.score(write("a.txt", content), options=passk_eval.Options(**{flag: "typo"}))


def test_a_flag_may_be_for_one_side(write):
    sides = [
        write("a.csv", "id,n,c\n1,2,1\n2,2,0\n"),
        write("b.csv", "id,ok\n1,1\n1,1\n2,0\n2,1\n"),
    ]
    scores = passk_eval.score(sides, k=1, options=passk_eval.Options(correct_column="ok"))
    assert [row.estimate for row in scores.rows] == [0.25, 0.75]


def test_a_gold_whose_point_may_mark_thousands(write, load):
    path = write("a.csv", "id;response;gold\np0;So \\boxed{1250}.;1.250\np1;\\boxed{7};7\n")
    (notice,) = (each for each in load(path).notices if each.code == "doubtful_cells")
    assert "line 2: golds like 1.250" in notice.message
