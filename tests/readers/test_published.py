"""Other people's real files give the scores that their tools reported."""

import csv
import re

import numpy as np
import pytest

from passk_eval.errors import PasskError


@pytest.mark.parametrize(
    ("source", "problems", "samples", "reported"),
    [
        ("human-eval/samples8.jsonl_results.jsonl", 164, 164, 0.5183),
        ("human-eval/samples_multi.jsonl_results.jsonl", 164, 166, 0.5366),
        ("inspect/data_arc_qwen.json", 3, 3, 0.3333),
        ("inspect/log_streaming.eval", 2, 4, 0.75),
        ("lighteval/old-aime24-n32", 30, 960, 0),
        ("lm-eval", 10, 10, 0),
        ("nemo-skills/math-scored", 7, 21, 0.7143),
        ("nemo-skills/math-scored/output-rs*.jsonl", 7, 21, 0.7143),
        ("qwen25-math/llama-3-1-8b-instruct", 500, 500, 0.374),
        ("qwen25-math/llama-3-1-8b-v9", 500, 500, 0.322),
    ],
)
def test_the_reported_score(shared_data, load, source, problems, samples, reported):
    (found,) = load(shared_data / "formats" / source).benchmarks
    assert (len(found.ids), found.n.sum()) == (problems, samples)
    assert np.mean(found.c / found.n) == pytest.approx(reported, abs=5e-5)


def test_nemo_s_reported_pass_at_3(shared_data, load):
    (found,) = load(shared_data / "formats/nemo-skills/math-scored").benchmarks
    assert np.mean(found.c > 0) == pytest.approx(0.8571, abs=5e-5)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("inspect/2025-*.eval", "none of our graders"),
        ("lighteval/new-schema", "none of our graders"),
        ("qwen25-math", "look like two runs"),
    ],
)
def test_what_gets_a_message_instead(shared_data, load, source, message):
    with pytest.raises(PasskError, match=message):
        load(shared_data / "formats" / source)


def test_every_indexed_file_gives_its_score_or_advice_that_leads_to_it(shared_data, load):
    folder = shared_data / "formats/real"
    with (folder / "INDEX.tsv").open() as index:
        rows = [row for row in csv.DictReader(index, delimiter="\t") if row["expected pass@1"]]
    found, expected = {}, {}
    for row in rows:
        try:
            evaluation = load(folder / row["path"])
        except PasskError as refusal:
            advice = re.findall(r"--(\w+)-column (\w+)", str(refusal).partition("read with:")[2])
            evaluation = load(folder / row["path"], **{f"{k}_column": v for k, v in advice})
        (counts,) = evaluation.benchmarks
        found[row["path"]] = np.mean(counts.c / counts.n)
        expected[row["path"]] = float(row["expected pass@1"])
    # Its score takes each response's last number. In 11 that is not the answer, which is right.
    crude = next(path for path in found if path.endswith("7293gsm8k.json"))
    assert round(217 * (found.pop(crude) - expected.pop(crude))) in (10, 11)
    assert found == pytest.approx(expected, abs=5e-5)
