"""`--by`, and the forgotten problems."""

import json
from pathlib import Path

import numpy as np
import pandas
import pytest
from scipy import stats

import passk_eval
from passk_eval.problems.loading import load_benchmarks
from tests.evaluations import write_rows
from tests.fake_server import FakeServer
from tests.stored_runs import run_folders, samples_of

LEVELS = [1, 2, 10] * 8
JSON = ["--format", "json"]


def counts(gains):
    return [
        {"id": i, "n": 16, "c": 3 + i % 5 + gains.get(level, 0), "Level": level}
        for i, level in enumerate(LEVELS)
    ]


def samples(rows):
    return [
        {"id": x["id"], "info": {"level": x["Level"]}, "correct": j * 7 % 16 < x["c"], "mood": j}
        for x in rows
        for j in range(16)
    ]


@pytest.fixture
def served(cli):
    rows = [
        {"id": i, "problem": f"{i} + 1 =", "answer": i + 1, "kind": "ab"[i % 2]} for i in range(6)
    ]
    write_rows(Path("sums.jsonl"), rows)
    server = FakeServer({"base": 1, "new": 0})
    yield server, ["base", "new", "-b", "sums.jsonl", "--server", server.url, "--resume", "-n", 2]
    server.stop()


@pytest.mark.parametrize(("shape", "column"), [(list, "level"), (samples, "info.level")])
def test_a_slice_is_a_comparison_of_its_problems_with_a_corrected_p(cli, shape, column):
    base, new = counts({}), counts({2: 1, 10: 6})
    result = passk_eval.compare(shape(base), shape(new), k=1, by=column)
    assert result.rows == passk_eval.compare(shape(base), shape(new), k=1).rows
    assert [row.benchmark for row in result.slices] == [f"{column}={x}" for x in (1, 2, 10)]
    for row, level, rivals in zip(result.slices, (1, 2, 10), (1, 2, 3), strict=True):
        parts = [[x for x in side if x["Level"] == level] for side in (base, new)]
        (alone,) = passk_eval.compare(*parts, k=1).rows
        assert (row.problems, row.difference) == (8, pytest.approx(alone.difference))
        assert row.p_value == pytest.approx(min(1, rivals * alone.p_value))
    assert [row.verdict for row in result.slices] == ["inconclusive", "inconclusive", "better"]


def test_the_last_sentence_names_a_slice_that_fell():
    result = passk_eval.compare(counts({10: 6}), counts({1: 3, 2: 3}), k=1, by="level")
    assert " ".join(str(result).split()).endswith("is worse on level=10 (pass@1 by 37.5 points).")


def test_the_intervals_of_scores_hold_for_all_slices_at_once():
    frame = pandas.DataFrame(counts({10: 4}))
    slices = passk_eval.score(frame, k=1, by="level").slices
    for row, (_, part) in zip(slices, frame.groupby("Level"), strict=True):
        expected = stats.ttest_1samp(part["c"] / 16, 0).confidence_interval(1 - 0.05 / 3)
        assert (row.low, row.high) == pytest.approx(expected)
        assert row.estimate == pytest.approx(np.mean(expected))


@pytest.mark.parametrize("format", ["table", "markdown", "csv", "latex", "json"])
@pytest.mark.parametrize("command", ["score", "compare"])
def test_every_format_shows_slices_of_a_column_that_only_b_has(cli, command, format):
    for name, gain in (("a", 0), ("b", 2)):
        write_rows(Path(f"{name}.jsonl"), [{"id": i, "n": 8, "c": i + gain} for i in range(4)])
    rows = [{"id": i, "problem": "?", "answer": 1, "topic": "algebra" * (i % 2)} for i in range(4)]
    write_rows(Path("p.jsonl"), rows)
    finished = cli(
        command, "a.jsonl", "b.jsonl", "-b", "p.jsonl", "--by", "topic", "--format", format
    )
    assert "algebra" in finished.out, finished.err


def test_a_built_in_is_split_by_a_column_that_its_grader_does_not_need(cli, served):
    server, _ = served
    flags = ["-b", "math500=sums.jsonl", "--server", server.url, "-n", 2, "--by", "kind", *JSON]
    assert [x["problems"] for x in cli("score", "base", *flags).json["slices"]] == [3, 3]


def test_runs_are_split_with_no_new_sample(cli, served):
    server, command = served
    refused = cli("compare", *command, "--by", "kinds")
    assert refused.code == 2 and "no such column" in refused.err and not server.sampled
    assert cli("compare", *command).code == 0
    before = [len(samples_of(run)) for run in run_folders()]
    for sources in (command, run_folders()):
        slices = cli("compare", *sources, "--by", "kind", *JSON).json["slices"]
        assert [(x["benchmark"], x["problems"]) for x in slices] == [("kind=a", 3), ("kind=b", 3)]
    assert [len(samples_of(run)) for run in run_folders()] == before
    refused = cli("score", run_folders()[0], "--benchmark-column", "kind")
    assert refused.code == 2 and "--by kind" in refused.err


@pytest.mark.parametrize(
    ("shape", "column", "message"),
    [(samples, "mood", "differs between the samples"), (list, "c", "has c=")],
)
def test_a_column_of_the_samples_is_refused(shape, column, message):
    with pytest.raises(passk_eval.PasskError, match=message):
        passk_eval.compare(shape(counts({})), shape(counts({1: 1})), by=column)


def test_forgotten_problems_can_be_asked_again_with_new_samples(cli, served):
    _, command = served
    listed = cli("compare", *command, "--forgotten", "lost.jsonl", *JSON).json["forgotten"]
    assert [(x["benchmark"], x["id"], x["base_c"]) for x in listed] == [
        ("sums", str(i), 2) for i in range(6)
    ]
    again = [word if word != "sums.jsonl" else "lost.jsonl" for word in command]
    assert cli("compare", *again, *JSON).json["rows"][0]["benchmark"] == "sums-forgotten"
    assert [len(samples_of(run, "sums-forgotten")) for run in run_folders()] == [12, 12]
    before = Path("sums.jsonl").read_text(), Path("lost.jsonl").read_text()
    for arguments, path in ((again, "lost.jsonl"), (run_folders(), "sums.jsonl")):
        assert cli("compare", *arguments, "--forgotten", path).code == 2
    assert (Path("sums.jsonl").read_text(), Path("lost.jsonl").read_text()) == before
    assert cli("compare", "no.jsonl", "no.jsonl", "--forgotten", "lost.jsonl").code == 2
    assert not Path("lost.jsonl").exists()


@pytest.mark.parametrize(
    "row",
    [
        {"question": "Pi?", "answer": "3.14", "relative_tolerance": 0.01},
        {"question": "Which?", "choices": ["x", "y"], "answer": "B"},
        {"prompt": [{"role": "user", "content": "Pi?"}], "reward_model": {"ground_truth": "3"}},
        {"prompt": "Add.", "test_list": ["assert add(1, 2) == 3"]},
        {"prompt": "Hi", "instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]},
    ],
)
def test_each_kind_of_problem_reads_back_as_it_was(cli, row):
    write_rows(Path("p.jsonl"), [{"id": "x", **row}, {"id": "y", **row}])
    for name, c in (("a", 1), ("b", 0)):
        write_rows(
            Path(f"{name}.jsonl"), [{"id": "x", "n": 4, "c": c}, {"id": "y", "n": 4, "c": 2}]
        )
    command = ["compare", "a.jsonl", "b.jsonl", "--forgotten", "lost.jsonl"]
    refused = cli(*command)
    assert "Name the problem file with -b" in refused.err and not refused.out
    assert cli(*command, "-b", "p.jsonl").code == 0
    whole, lost = load_benchmarks(["p.jsonl", "lost.jsonl"], passk_eval.Options())
    assert (lost.problems, lost.protocol) == (whole.problems[:1], whole.protocol)


def test_files_of_responses_give_their_own_problems(cli):
    for name, answer in (("a", 4), ("b", 5)):
        row = {"id": 1, "problem": "2+2?", "gold": "4", "response": rf"\boxed{{{answer}}}"}
        write_rows(Path(f"{name}.jsonl"), [row])
    assert cli("compare", "a.jsonl", "b.jsonl", "--forgotten", "lost.jsonl").code == 0
    lost = json.loads(Path("lost.jsonl").read_text())
    assert lost == {"benchmark": "forgotten", "id": "1", "prompt": "2+2?", "gold": "4"}
