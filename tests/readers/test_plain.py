import json
import logging
import random
import subprocess
import sys

import pytest

import passk_eval
from passk_eval.errors import PasskError
from passk_eval.evaluation import Drawing, StopRule
from passk_eval.grading.pool import GradingPool
from passk_eval.options import Options
from passk_eval.readers import scanned
from passk_eval.sources import file_samples
from passk_eval.sources.importing import open_responses
from passk_eval.tables import limits

RULE = "id,n,c,stop_after,planned_n,min_samples\n"


def response(id, answer, gold="025", **more):
    return {"id": id, "response": f"So it is \\boxed{{{answer}}}.", "gold": gold, **more}


def codes(evaluation):
    return [notice.code for notice in evaluation.notices]


def test_counts(write, load, counts):
    assert counts(write("aime24.csv", "ID;N;C\n7.0;8;2\nb;4;0\n")) == {"all": [(2, 8), (0, 4)]}
    assert load("aime24.csv").benchmarks[0].ids == ("7", "b")
    assert load("aime24.csv").samples is None
    for name in ("benchmark", "source", "data_source"):
        write("a.csv", f"{name},id,n,c\nx,1,4,1\ny,1,4,2\nx,2,4,3\n")
        assert counts("a.csv") == {"x": [(1, 4), (3, 4)], "y": [(2, 4)]}


def test_correct_beside_n_is_a_count_unless_ids_repeat(write, counts):
    assert counts(write("a.csv", "id,n,correct\na,4,1\nb,4,0\n")) == {"all": [(1, 4), (0, 4)]}
    assert counts(write("b.csv", "id,n,correct\na,2,1\na,2,0\n")) == {"all": [(1, 2)]}


def test_counts_carry_a_stopping_rule(write, load):
    path = write("a.csv", RULE + "1,9,2,2,64,4\n2,64,1,2,64,4\n3,4,4,2,64,4\n")
    assert load(path, n=64).benchmarks[0].stop_rule == StopRule(2, 64, 4)
    assert load(write("b.csv", RULE + "1,9,2,,,\n")).benchmarks[0].stop_rule is None


def test_counts_import_nothing_heavy(write):
    script = (
        "import sys; from passk_eval.sources.files import load_files, Options\n"
        "load_files('a.csv', Options()); print(*sys.modules)"
    )
    write("a.csv", "id,n,c\n1,4,1\n")
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    heavy = {"pandas", "pyarrow", "sympy", "scipy", "datasets", "passk_eval.grading.pool"}
    assert heavy.isdisjoint(loaded.stdout.decode().split())


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("id,n,c\n1,4,1\n2,4,5\n", {}, "line 3: c is 5, more than n, which is 4"),
        ("id,n,c\n7,4,1\n7.0,4,2\n", {}, "line 3: the id `7` is repeated.*line 2"),
        ("id,n,c\n1,0,0\n", {}, "line 2: n is 0"),
        ("id,n,c\n1,4,\n", {}, "line 2: `c` is empty"),
        ("id,n,c\n,4,1\n", {}, "line 2: `id` is empty"),
        ("id,n,c\n1,1000001,1\n", {}, "line 2: n is above the limit of 1,000,000"),
        ("id,n,c,c\n1,4,1,2\n", {}, "2 columns are called `c`"),
        ("id,n,c\na,4,1\nb,4,2\nSum,8,3\n", {}, "line 4: the row `Sum` sums up"),
        ("id,n,hits\n1,4,1\n", {}, "no `c` column. The columns are: id, n, hits.*--c-column"),
        ("id,n,c\n1,4,1\n", {"c_column": "hits"}, "no column `hits`, which --c-column names"),
        ("id,n,c\n1,4,1\n", {"n": 2}, "line 2: n is 4, and counts cannot be cut"),
        ("id,n,c\n1,4,1\n", {"regrade": True}, "nothing to grade"),
        (RULE + "1,9,1,2,64,0\n", {}, "line 2: n=9 and c=1 cannot come from stopping"),
        (RULE + "1,9,2,2,64,0\n2,9,3,3,64,0\n", {}, "line 3: .*one stopping rule"),
        ("source,id,n,c\naime,1,4,1\nAIME,2,4,1\n", {}, "line 3: .*`AIME` is spelled `aime`"),
        ("source,id,n,c\naime,1,4,1\n,2,4,1\n", {}, "line 3: `source` is empty"),
        ("id,n,c\n", {}, "has no rows"),
        ("a,b\n1,2\n", {}, "fit no known format: a, b"),
        ("id,correct\n1,1\n1,0.5\n", {}, "line 3: the verdict `correct` is `0.5`"),
        ("benchmark,id,correct\n,1,1\n,1,0\n", {}, "line 2: `benchmark` is empty"),
        ("id,correct\n1,1\n1,\n", {}, "line 3: the verdict `correct` is empty"),
        ("id,correct\n1,1\n", {"regrade": True}, "--regrade needs the responses"),
        ("id,correct\n1,1\n1,0\n2,1\n", {"n": 2}, "line 4: problem 2 has only 1 samples"),
        ("correct,x\n1,1\n", {}, "no `id` column"),
        ("id,response\n1,4\n", {}, "no `gold` column"),
        ("id,response,gold\n1,4,\n", {}, "line 2: the gold.* is empty"),
        ("id,response,gold\n1,4,#DIV/0!\n", {}, "line 2: the gold is #DIV/0!"),
        ("id,response,gold\n1,4,4\n1,4,\n", {}, "line 3: the gold is empty"),
        ("id,response,gold\n1,4,4\n1,4,5\n", {}, "line 3: problem 1 has the gold '5', but '4'"),
        ([response(1, 2), {"id": 1, "response": None, "gold": "025"}], {}, "line 2: .*no response"),
        ([response(1, 2), response(1, 2, correct=True)], {}, "line 2: this sample has a verdict"),
        ([{"id": 1, "correct": 1}, {"id": 1}], {}, "line 2: this sample has no verdict"),
        ([response(1, 2), response(2, 2, benchmark="x")], {}, "line 2: some rows name a bench"),
        ([{"id": 1, "responses": ["a", "b"], "correct": [1]}], {}, "2 responses, but 1 in"),
        ([{"id": 1, "correct": []}], {}, "line 1: this problem has no samples"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_each_fault_has_one_clear_message(write, load, content, flags, message):
    with pytest.raises(PasskError, match=f"my.txt.*{message}"):
        load(write("my.txt", content), **flags)


def test_a_fault_far_into_a_file_names_its_own_line(write, load):
    rows = [{"id": id % 50, "correct": [True, False]} for id in range(2500)]
    rows[2222] = {"id": 1, "correct": [True, 0.5]}
    with pytest.raises(PasskError, match="line 2223: the verdict"):
        load(write("a.jsonl", rows))


def test_limits_on_samples_and_problems(write, load, monkeypatch):
    monkeypatch.setattr(scanned, "MAX_SAMPLES", 2)
    monkeypatch.setattr(limits, "MAX_PROBLEMS", 2)
    for text in (
        "id,correct\n1,1\n1,1\n1,1\n",
        "id,correct\n1,1\n2,1\n3,1\n",
        "id,n,c\n1,1,1\n2,1,1\n3,1,1\n",
    ):
        with pytest.raises(PasskError, match=r"line 4: .* the limit of"):
            load(write("a.csv", text))


def test_verdicts_of_a_problem_need_not_be_adjacent(write, load, counts):
    rows = [{"id": i, "correct": c} for i, c in [(7, True), (8, "no"), ("7", "Yes"), (7.0, 0.0)]]
    assert counts(write("a.jsonl", rows)) == {"all": [(2, 3), (0, 1)]}
    samples = load("a.jsonl").samples("all", ["7"], True)
    assert [(s.index, s.outcome) for s in samples] == [(0, "correct"), (1, "correct"), (2, "wrong")]


def test_responses_are_graded_on_reading(write, load):
    rows = [
        response(1, 25, finish_reason="stop"),
        response(2, 1000, "1,000", finish_reason="stop"),
        response(1, 26, finish_reason="stop"),
        {"id": 1, "response": "Now 25 times", "gold": "025", "finish_reason": "MAX_TOKENS"},
    ]
    evaluation = load(write("a.jsonl", rows))
    (found,) = evaluation.benchmarks
    assert (found.c.tolist(), found.n.tolist(), found.golds) == ([1, 1], [3, 1], ("025", "1,000"))
    assert found.health.truncated.tolist() == found.health.unanswered.tolist() == [1, 0]
    assert found.health.distinct.tolist() == [3, 1]
    assert found.conditions["grader"]["name"] == "math"
    assert not evaluation.notices
    samples = list(evaluation.samples("all", ["1"], True))
    assert [s.outcome for s in samples] == ["correct", "wrong", "unanswered"]
    assert (samples[1].answer, samples[1].response) == ("26", rows[2]["response"])
    assert {s.response for s in evaluation.samples("all", None, False)} == {None}


def test_own_verdicts_win_until_regrade(write, load, counts, caplog):
    caplog.set_level(logging.INFO)
    write("a.jsonl", [response(1, 25, correct=False)])
    write("b.jsonl", [response(1, 25, correct=True)])
    assert counts("a.jsonl") == {"all": [(0, 1)]}
    assert counts("a.jsonl", regrade=True) == {"all": [(1, 1)]}
    passk_eval.score(["a.jsonl", "b.jsonl"])
    passk_eval.score("a.jsonl", options=Options(regrade=True, workers=1))
    assert caplog.messages == [
        "a.jsonl, b.jsonl: responses, with its own verdicts (`correct`).",
        "a.jsonl: responses, graded by our math grader.",
    ]
    assert codes(load("a.jsonl", regrade=True)) == ["no_finish_reason"]
    ((_, attempt),) = open_responses("a.jsonl", Options()).attempts()
    assert (attempt.benchmark, attempt.id, attempt.gold) == ("all", "1", "025")


def test_any_layout_through_column_flags(write, counts):
    write("a.csv", "item,set,tries,hits\na,x,4,1\n")
    flags = {"id_column": "item", "benchmark_column": "set", "n_column": "tries"}
    assert counts("a.csv", c_column="hits", **flags) == {"x": [(1, 4)]}
    row = {"q": "2+2?", "meta": {"truth": 4}, "out": [{"text": "\\boxed{4}"}, {"text": "No."}]}
    flags = {"problem_column": "q", "gold_column": "meta.truth", "response_column": "out"}
    assert counts(write("b.jsonl", [row]), **flags) == {"all": [(1, 2)]}
    write("c.csv", "id,n,correct\na,4,3\n")
    assert counts("c.csv", c_column="correct") == {"all": [(3, 4)]}


def test_lists_and_conversations(write, counts):
    write("a.csv", "id,responses,gold\n1,\"['\\\\boxed{4}', '\\\\boxed{5}']\",4\n")
    assert counts("a.csv") == {"all": [(1, 2)]}
    assert counts(write("b.csv", 'id,correct\n1,"[True, False, True]"\n')) == {"all": [(2, 3)]}
    chat = [
        {"role": "user", "content": "\\boxed{5}?"},
        {"role": "assistant", "content": "\\boxed{4}"},
    ]
    assert counts(write("c.jsonl", [{"id": 1, "response": chat, "gold": 4}])) == {"all": [(1, 1)]}


def test_n_takes_the_lowest_sample_numbers_not_the_first_to_finish(write, load, counts):
    write("a.csv", "id,sample,correct\n1,3,1\n1,2,1\n1,0,0\n1,1,0\n")
    assert counts("a.csv", n=2) == {"all": [(0, 2)]}
    assert len(list(load("a.csv", n=2).samples("all", None, False))) == 2
    assert counts(write("b.csv", "id,correct\n1,1\n1,1\n1,0\n"), n=2) == {"all": [(2, 2)]}


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("id,model,correct\n1,a,1\n1,b,0\n", "mixed_models"),
        ("id,response,gold,finish_reason\n1,,4,stop\n2,,5,stop\n", "empty_responses"),
        ("id,sample,correct\n1,0,1\n1,0,1\n", "repeated_samples"),
        ("id,problem,correct\n1,One?,1\n1,Two?,0\n", "texts_differ"),
        ("id,problem,correct\n1,One?,1\n2,One?,0\n", "repeated_problems"),
    ],
)
def test_doubtful_files_get_a_warning(write, load, text, code):
    assert codes(load(write("a.csv", text))) == [code]


def test_the_grader_follows_the_benchmark(write, load):
    rules = {"instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]}
    rows = [
        response(1, "1.602", "1.6", benchmark="minerva"),
        response(1, "1.702", "1.6", benchmark="mine"),
        response(1, "B", "B", benchmark="quiz"),
        response(1, 18, "Nine and nine.\n#### 18", benchmark="gsm8k"),
        {"id": 1, "response": "No commas here", "benchmark": "rules", "gold": "", **rules},
    ]
    found = load(write("a.jsonl", rows)).benchmarks
    assert [b.c.item() for b in found] == [1, 0, 1, 1, 1]
    graders = [b.conditions["grader"]["name"] for b in found]
    assert graders == ["math", "math", "multiple-choice", "math", "ifeval"]


def test_identity_ignores_order_and_format_but_not_text(write, load):
    rows = [response(1, 25), response(1, 3), response(2, 4)]
    same = load(write("a.jsonl", rows)).identity
    assert load(write("b.jsonl", rows[::-1])).identity == same
    assert load(write("c.jsonl", [*rows[:2], response(2, 5)])).identity != same


def test_reading_waits_for_the_grader(write, load, monkeypatch):
    monkeypatch.setattr(file_samples, "_BATCH_SAMPLES", 2)
    submit, add, in_flight = GradingPool.submit, scanned.ScannedBenchmark.enter, [0]

    def counted(function, change):
        return lambda *arguments: (in_flight.append(in_flight[-1] + change), function(*arguments))[
            1
        ]

    monkeypatch.setattr(GradingPool, "submit", counted(submit, 1))
    monkeypatch.setattr(scanned.ScannedBenchmark, "enter", counted(add, -1))
    evaluation = load(write("a.jsonl", [response(i % 3, i) for i in range(200)]))
    assert max(in_flight) == file_samples._BATCHES_IN_FLIGHT
    assert [s.answer for s in evaluation.samples("all", None, False)] == list(map(str, range(200)))


def test_exported_counts_keep_what_a_retest_needs(write, load, cli):
    rows = [
        response(1, 25, finish_reason="stop", completion_tokens=5),
        {
            "id": 1,
            "response": "So",
            "gold": "025",
            "finish_reason": "length",
            "completion_tokens": 9,
        },
        {"id": 2, "response": "", "gold": "025", "finish_reason": "abort", "completion_tokens": 1},
    ]
    exported = cli("score", write("a.jsonl", rows), "--format", "counts").out.splitlines()
    exported = [json.loads(line) for line in exported]
    exported[0]["drawing"] = {"random": True, "budget_chosen": False, "set_aside": 3}
    (found,) = load(write("b.jsonl", exported)).benchmarks
    assert (found.health.truncated[0], found.health.failed.tolist()) == (1, [0, 1])
    assert found.health.tokens.tolist() == [14, 1]
    assert found.drawing == Drawing(random=True, budget_chosen=False, set_aside=3)
    for column, cell in (("health", {"blank": 3}), ("drawing", {"random": "maybe"})):
        with pytest.raises(PasskError, match=f"`{column}` is not as"):
            load(write("b.jsonl", [exported[0] | {column: cell}]))


def test_n_warns_of_a_slight_bias_that_lengths_do_not_show(write, load):
    def row(id, place):
        is_right = random.Random(400 * id + place).random() < (0.6 if place < 200 else 0.5)
        text = f"Try {1000 + place}. So \\boxed{{{25 if is_right else 31}}}."
        return {"id": id, "response": text, "gold": 25, "finish_reason": "stop"}

    evaluation = load(write("a.jsonl", [row(i, j) for i in range(40) for j in range(400)]), n=4)
    assert codes(evaluation) == ["biased_order"]


def test_forgotten_problems_of_counts_take_their_gold_under_a_usual_name(write, cli, tmp_path):
    for name, c in (("a.jsonl", 8), ("b.jsonl", 0)):
        rows = [{"id": i, "question": f"{i}+1?", "answer": i + 1, "n": 8} for i in range(3)]
        write(name, [row | {"c": 4 if row["id"] else c} for row in rows])
    lost = tmp_path / "lost.jsonl"
    cli("compare", "a.jsonl", "b.jsonl", "-k", 1, "--test", "calibrated", "--forgotten", lost)
    assert json.loads(lost.read_text()).items() >= {"prompt": "0+1?", "gold": "1"}.items()
