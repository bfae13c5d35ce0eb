import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from passk_eval.analysis.gate import judge
from passk_eval.checks.pairing import pair_up
from passk_eval.criteria import Criteria
from passk_eval.errors import PasskError
from passk_eval.notices import Notice
from tests.evaluations import benchmark, evaluation, write_counts, write_rows

WORKFLOW = Path(__file__).parents[2] / "docs" / "examples" / "gate.yml"
TESTS = ["subsample", "calibrated", "across-problems"]


@pytest.fixture
def gate(cli, tmp_path):
    def run(base, candidate, *flags, n=1024):
        write_counts(tmp_path / "base.jsonl", n, toy=base)
        write_counts(tmp_path / "new.jsonl", n, toy=candidate)
        return cli("gate", "base.jsonl", "new.jsonl", *flags)

    return run


def judged(base, candidate, notices=(), allow_mismatch=False, **criteria):
    pairing = pair_up(evaluation("old", base), evaluation("new", candidate, notices=notices))
    return judge(
        pairing, Criteria(k=1, test="calibrated", allow_mismatch=allow_mismatch, **criteria)
    )


@pytest.mark.parametrize(
    ("candidate", "min_gain", "code"),
    [
        (602, 0, 0),
        (602, 9.7, 1),
        (602, 15, 3),
        (500, 0, 1),
        (500, -2, 0),
        (400, 0, 3),
        (480, -2, 1),
    ],
)
def test_the_exit_code_follows_the_interval(gate, candidate, min_gain, code):
    flags = "-k", 1, "--min-gain", min_gain, "--format", "json"
    finished = gate([500] * 30, [candidate] * 30, *flags)
    assert (finished.code, finished.json["passed"]) == (code, code == 0)
    (check,) = finished.json["checks"]
    assert check["threshold"] == min_gain / 100
    assert (check["advice"] is not None) == (code == 1)
    assert finished.json["test"] == "subsample" and finished.json["rows"]


def test_a_gain_at_large_k_does_not_hide_a_loss_at_k_1(gate):
    base, candidate = [0] * 15 + [900] * 15, [50] * 15 + [800] * 15
    assert gate(base, candidate).code == 0
    assert gate(base, candidate, "--no-worse", "1:5").code == 0
    finished = gate(base, candidate, "--no-worse", "1:1")
    assert finished.code == 3
    assert "no-worse failed: pass@1 changed by -2.44" in finished.out and "FAILED" in finished.out


def test_not_significantly_worse_is_no_pass(gate):
    flags = "--test", "calibrated", "-k", 1, "--min-gain", -1
    finished = gate([2] * 5, [2] * 5, *flags, n=4)
    assert finished.code == 1 and "Keep the base" in finished.out


def test_the_gate_never_changes_its_test_or_its_k(gate):
    for n, named in ((300, "--test calibrated"), (128, "-k 128")):
        finished = gate([5] * 30, [100] * 30, n=n)
        assert (finished.code, finished.out) == (2, "")
        assert named in finished.err


def test_the_flags_that_a_refusal_names_do_work(gate):
    refusal = gate([5] * 30, [100] * 30, n=128).err
    assert "-k 128" in refusal and "--test calibrated" in refusal
    assert gate([0] * 30, [100] * 30, "-k", 128, "--test", "calibrated", n=128).code == 0


def test_a_tie_is_told_how_to_pass(gate):
    tied = [500] * 30, [500] * 30, "-k", 1, "--format", "json"
    first, second = gate(*tied, "--no-worse", "1:0").json["checks"]
    assert "--min-gain=-1" in first["advice"] and "--no-worse 1:1" in second["advice"]
    assert gate(*tied, "--min-gain=-3", "--no-worse", "1:3").code == 0


def test_missing_problems_never_pass(gate):
    assert gate([0] * 30, [900] * 29).code == 2


@pytest.mark.parametrize(
    "flags",
    [
        ("--no-worse", "1"),
        ("--no-worse", "1:-1"),
        ("--no-worse", "0:1"),
        ("--no-worse", "1:nan"),
        ("--min-gain", "nan"),
        ("--min-gain", "-inf"),
        ("--max-truncated", "5"),
    ],
)
def test_a_check_that_cannot_be_made_is_an_error(gate, flags):
    finished = gate([0] * 30, [900] * 30, *flags)
    assert finished.code == 2 and "unexpected" not in finished.err


@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize(
    ("counts", "n"),
    [
        ([0, 3, 500, 1024], 1024),
        ([0] * 30, 1024),
        ([1024] * 30, 1024),
        ([7], 1024),
        ([0, 1], 1),
        ([1], 1),
    ],
)
def test_degenerate_input_gets_a_sensible_answer(gate, cli, test, counts, n):
    if test == "subsample" and n == 1:
        assert gate(counts, counts, "-k", 1, n=n).code == 2
        return
    finished = gate(counts, counts, "-k", min(n, 256), "--test", test, "--format", "json", n=n)
    assert finished.code == 1
    flags = "--test", test, "--curve", "--format", "json"
    compared = cli("compare", "base.jsonl", "new.jsonl", *flags).json
    for row in compared["rows"] + compared["curve"]["points"]:
        assert row["verdict"] == "inconclusive" and row["low"] <= 0 <= row["high"]
        assert row.get("p_value", 1) > 0.9
    assert "identical" in [warning["code"] for warning in compared["warnings"]]


@pytest.mark.parametrize("test", TESTS[1:])
def test_one_lucky_sample_is_no_pass(gate, test):
    assert gate([0], [1], "-k", 1, "--test", test, n=1).code == 1


def test_the_largest_gain_has_a_p_value_above_zero(gate):
    for test in TESTS[:2]:
        finished = gate([0] * 30, [1024] * 30, "--test", test, "--format", "json")
        assert finished.code == 0 and finished.json["rows"][0]["p_value"] > 0


def test_other_settings_are_refused_unless_allowed():
    sides = [benchmark([c] * 30, conditions={"max_tokens": c}) for c in (100, 900)]
    with pytest.raises(PasskError, match=r"max_tokens differs.*--allow max-tokens "):
        judged(*sides)
    assert judged(*sides, allow_mismatch=True).passed


def test_a_file_that_mixes_models_is_refused(cli, tmp_path):
    write_counts(tmp_path / "base.jsonl", 8, toy=[0] * 30)
    rows = [{"id": i // 8, "model": "ab"[i % 2], "correct": True} for i in range(240)]
    write_rows(tmp_path / "new.jsonl", rows)
    flags = "--test", "calibrated", "-k", 1, "--allow-mismatch"
    finished = cli("gate", "base.jsonl", "new.jsonl", *flags)
    assert (finished.code, finished.out) == (2, "")
    assert "more than one `model`" in finished.err


def test_a_source_with_missing_samples_is_refused():
    with pytest.raises(PasskError, match="partial"):
        judged(benchmark([0] * 9), benchmark([900] * 9), (Notice("missing_samples", "3 failed."),))


@pytest.mark.parametrize(
    ("base", "candidate", "passed"), [(5, 5, True), (6, 0, False), (0, 6, False)]
)
def test_the_cap_on_truncation_binds_both_sides(base, candidate, passed):
    sides = [
        benchmark([c] * 30, 100, health={"truncated": [cut] * 30})
        for c, cut in ((10, base), (90, candidate))
    ]
    assert judged(*sides, max_truncated=5).status == ("passed" if passed else "failed")


def test_the_advised_n_would_settle_it():
    (check,) = judged(benchmark([50] * 30, 100), benchmark([52] * 30, 100)).checks
    assert "512 samples a problem" in check.advice
    assert judged(*(benchmark(np.full(30, c), 512) for c in (256, 266))).passed


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_the_example_workflow_passes_actionlint():
    linted = subprocess.run(["actionlint", WORKFLOW], capture_output=True, text=True, check=False)
    assert (linted.returncode, linted.stdout) == (0, "")
