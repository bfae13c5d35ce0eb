"""Fair comparisons pass on a real gain with no flag, and say what could not be checked."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest

from passk_eval import score
from passk_eval.errors import PasskError
from passk_eval.notices import Effect
from tests.fairness.cases import (
    GAIN,
    codes,
    counts,
    in_finishing_order,
    responses,
    verdicts,
    verl,
    write,
    write_problems,
)
from tests.fake_server import Answer, completion

ANY_N = np.random.default_rng(0).integers(8, 64, (2, 40))


def two_batches(seed, gain):
    batches = verdicts(seed, 16, gain), verdicts(seed + 9, 16, gain)
    return [row | {"sample": place % 16} for rows in batches for place, row in enumerate(rows)]


def with_own_verdicts(rows):
    return [text | row for text, row in zip(responses(rows), rows, strict=True)]


FAIR = {
    "counts": lambda seed, gain: counts(verdicts(seed, 32, gain)),
    "round counts": lambda _, gain: [
        {"id": i, "n": 100, "c": 2 * i + 10 * (gain > 0)} for i in range(40)
    ],
    "any n": lambda seed, gain: verdicts(seed, ANY_N[seed % 2], gain),
    "any n, as counts": lambda seed, gain: counts(verdicts(seed, ANY_N[seed % 2], gain)),
    "more samples of hard problems, by plan": lambda seed, gain: counts(
        verdicts(seed, np.linspace(128, 16, 40).astype(int), gain, np.linspace(0.05, 0.8, 40))
    ),
    "finishing order": lambda seed, gain: in_finishing_order(verdicts(seed, 32, gain)),
    "right rows first": lambda seed, gain: sorted(
        verdicts(seed, ANY_N[seed % 2], gain), key=lambda row: (row["id"], not row["correct"])
    ),
    "two batches, each numbered from 0": two_batches,
    "own verdicts on both sides": lambda seed, gain: with_own_verdicts(verdicts(seed, 32, gain)),
    "verdicts beside empty responses": lambda seed, gain: [
        row | {"response": "", "completion_tokens": 0} for row in verdicts(seed, 32, gain)
    ],
    "two short texts": lambda seed, gain: responses(verdicts(seed, 32, gain), lambda _: ""),
    "two long texts": lambda seed, gain: responses(verdicts(seed, 16, gain), lambda _: "Hm. " * 90),
    "three wordings": lambda seed, gain: responses(
        verdicts(seed, 32, gain), lambda i: "So," * (i % 3)
    ),
    "one system prompt": lambda seed, gain: verl(verdicts(seed, 32, gain), "Be brief."),
}


@pytest.mark.parametrize("kind", FAIR)
def test_a_real_gain_in_files(gate, kind):
    sides = write("a.jsonl", FAIR[kind](1, 0)), write("b.jsonl", FAIR[kind](2, GAIN))
    finished = gate(*sides, "--format", "json")
    assert finished.code == 0, finished.err
    assert not codes(finished) & {"copies", "counted_twice", "right_rows_first"}


@pytest.mark.parametrize(("files", "n"), [(3, 16), (32, 1)])
def test_folders_of_sampling_seeds(gate, files, n):
    for side, gain in (("a", 0), ("b", GAIN)):
        for seed in range(files):
            write(f"{side}/seed{seed}/out.jsonl", verdicts([ord(side), seed], n, gain))
    assert gate("a", "b").code == 0


def test_one_jobs_output_in_files_by_time(gate):
    rows = in_finishing_order(verdicts(2, 32, GAIN))
    for part in range(4):
        write(f"b/part-{part}.jsonl", rows[320 * part : 320 * (part + 1)])
    assert gate(write("a.jsonl", verdicts(1)), "b").code == 0


def test_a_few_blank_replies_do_not_stop_a_real_gain(gate):
    base = [x if i % 50 else x | {"response": ""} for i, x in enumerate(responses(verdicts(1)))]
    sides = write("a.jsonl", base), write("b.jsonl", responses(verdicts(2, gain=GAIN)))
    finished = gate(*sides, "--format", "json")
    assert finished.code == 0 and "blank_replies" in codes(finished)


def test_a_wrapper_that_a_reader_knows(gate):
    rows = [row | {"problem": f"Which number is {row['id']}?"} for row in verdicts(1)]
    candidate = verl(verdicts(2, gain=GAIN), "Be brief.")
    assert gate(write("a.jsonl", rows), write("b.jsonl", candidate)).code == 0


def test_what_files_do_not_record_is_named_in_one_line(gate):
    sides = write("a.jsonl", counts(verdicts(1))), write("b.jsonl", counts(verdicts(2, gain=GAIN)))
    out = gate(*sides).out
    assert out.count("Not checked") == 1
    assert "either side: problem texts, prompt, sampling settings, token budget, grader" in out


def test_runs_exported_counts_and_bare_files_against_each_other(gate, sample, cli):
    base, better = sample("base"), sample("better")
    exported = cli("score", base, "-k", 1, "--format", "counts").out
    Path("exported.jsonl").write_text(exported)
    assert "Say" not in exported.replace("Please", "")
    rows = [{x: row[x] for x in ("id", "n", "c")} for row in map(json.loads, exported.splitlines())]
    texts = [
        {
            "id": f"p{i}",
            "problem": f"Say {i}.",
            "gold": str(i),
            "response": f"{j}: \\boxed{{{i + j}}}",
        }
        for i in range(100, 110)
        for j in range(4)
    ]
    for source in (base, "exported.jsonl", write("bare.jsonl", rows), write("texts.jsonl", texts)):
        finished = gate(source, better, "--format", "json")
        assert finished.code == 0, finished.err
        assert ("not_checked" in codes(finished)) == (source not in (base, "exported.jsonl"))


def test_a_served_model_that_says_only_its_answer(gate, sample, server):
    def script(body, _):
        text = server.properly(body).body["choices"][0]["message"]["content"]
        return Answer(completion(body, text.rpartition(" ")[2], tokens=5))

    server.script = script
    finished = gate(sample("base", n=24), sample("better", n=24), "--format", "json")
    assert finished.code == 0 and not codes(finished)


def test_real_counts_and_logs_pass(gate, shared_data):
    assert gate(*(shared_data / f"counts/deepscaler/{x}.jsonl" for x in ("base", "rl"))).code == 0
    worse, better = sorted((shared_data / "formats/qwen25-math").iterdir(), reverse=True)
    assert gate(worse, better).code == 0


def test_no_real_file_looks_unsound(shared_data, cli):
    formats = shared_data / "formats"
    sources = [
        *formats.glob("human-eval/*"),
        *formats.glob("inspect/*"),
        *formats.glob("lighteval/*"),
        *formats.glob("nemo-skills/*/"),
        formats / "lm-eval",
    ]
    # 100 completions a problem, of which many short ones are the same. Any rule will do as a judge.
    with gzip.open(shared_data / "responses/humaneval_codegen16b.jsonl.gz") as file:
        rows = [json.loads(line) for line in file]
    texts = [{"prompt": x["prompt"], "completion": text} for x in rows for text in x["samples"]]
    sources += [write("code.jsonl", [x | {"passed": "for" in x["completion"]} for x in texts])]
    scored = 0
    for source in sources:
        try:
            warnings = score(source, k=1).warnings
        except PasskError:
            continue  # None of our graders fits it.
        scored += 1
        # One log does hold an empty response, which would stop no real gain.
        assert {x.code for x in warnings if x.effect is not Effect.NONE or x.kind.retest} <= {
            "blank_replies",
            "left_out",  # One task of lm-eval has a score and no samples.
        }, source
    assert scored >= 8


@pytest.mark.parametrize(("system", "code"), [(None, 0), ("Hint: be right.", 2)])
def test_a_log_of_conversations_against_a_run(gate, sample, server, system, code):
    better = sample("better")
    rows = []
    for messages in {json.dumps(seen.body["messages"]) for seen in server.sampled}:
        first, question = json.loads(messages)
        number = question["content"][4:7]
        turns = [first | {"content": system or first["content"]}, question]
        rows += [{"id": f"p{number}", "messages": turns, "correct": j < 1} for j in range(4)]
    assert gate(write("log.jsonl", rows), better).code == code


def test_multiple_choice_responses_against_a_run_that_lists_the_options(gate, sample, server):
    def script(body, _):
        return Answer(completion(body, f"Draw {body['seed']}. Answer: {'AAAB'[body['seed'] % 4]}"))

    server.script = script
    problems = write_problems(lambda number: {"choices": [str(number), "0"], "gold": "A"})
    rows = [
        json.loads(line) | {"response": f"Try {j}. Answer: {'ABBB'[j]}"}
        for line in Path(problems).read_text().splitlines()
        for j in range(4)
    ]
    finished = gate(write("base.jsonl", rows), sample("better"))
    assert finished.code == 0, finished.err
