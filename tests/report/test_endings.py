"""The last lines of a verdict: the rule, what to do, and any benchmark that fell."""

import random
import re
from pathlib import Path

import numpy as np
import pytest

from passk_eval.analysis.drops import drops_in_counts
from passk_eval.checks.pairing import pair_up
from tests.evaluations import benchmark, evaluation, sampled, write_counts, write_rows
from tests.fake_server import Answer, FakeServer, completion

RATES = np.linspace(0.02, 0.6, 40)
NAMES = "aime24", "amc23", "math500", "minerva"
CALIBRATED = "--test", "calibrated"


def source(name, gain=1.0, seed=0, **gains):
    counts = {x: sampled(RATES * gains.get(x, gain), 64, [seed, i]) for i, x in enumerate(NAMES)}
    return write_counts(Path(f"{name}.jsonl"), 64, **counts)


def ending(finished, paragraphs=1):
    return " ".join(" ".join(finished.out.split("\n\n")[-paragraphs:]).split())


@pytest.mark.parametrize(
    "flags",
    [
        ["-k", 1, *CALIBRATED],
        ["-k", 2, *CALIBRATED, "--pool"],
        ["-k", 2, "-m", 8, "--iterations", 500],
        ["-k", 1, "--test", "across-problems"],
    ],
)
def test_a_pass_names_the_benchmark_that_fell(cli, flags):
    sides = source("base"), source("new", 1.6, 1, aime24=0.35)
    passed = cli("gate", *sides, *flags)
    assert passed.code == 0
    assert ending(passed).startswith("PASSED: new meets every check, but is worse on aime24 (")
    worse = cli("gate", *sides, *flags, "--format", "json").json["worse"]
    assert {each["benchmark"] for each in worse} == {"aime24"}
    assert "It is worse on aime24" in ending(cli("compare", *sides, *flags))


def test_a_failure_names_its_checks_and_a_guarded_benchmark_that_fell(cli):
    """Among ten benchmarks, the correction of `worse` hides this fall."""
    others = {f"b{i}": [8] * 20 for i in range(9)}
    base = write_counts(Path("base.jsonl"), 16, aime24=[8] * 20, **others)
    new = write_counts(Path("new.jsonl"), 16, aime24=[6, 7] * 10, **others)
    command = "gate", base, new, "-k", 1, *CALIBRATED, "--min-gain=-9", "--no-worse", "aime24:1:0"
    assert not cli(*command, "--format", "json").json["worse"]
    assert ending(cli(*command)) == (
        "FAILED: new is shown to miss --no-worse, and is worse on aime24 (pass@1 by 9.4 points)."
    )


def test_a_fall_at_k_1_is_named_though_no_check_looks_there(cli):
    base = write_counts(Path("base.jsonl"), 64, toy=[60, 0] * 20)
    new = write_counts(Path("new.jsonl"), 64, toy=[20, 20] * 20)
    passed = cli("gate", base, new, "-k", 32, *CALIBRATED)
    assert ending(passed).endswith("but is worse on toy (pass@1 by 15.6 points).")


def test_a_gate_says_last_what_only_the_calibrated_test_finds(cli):
    sides = source("base"), source("new", 1.12, 1)
    unclear = cli("gate", *sides, "-k", 2, "-m", 2, "--iterations", 500)
    assert unclear.code == 1
    assert re.search(r"better at pass@2 .* according to the calibrated test", ending(unclear))


def test_a_study_names_it_too(cli):
    for seed in range(3):
        source(f"old-s{seed}", 1, seed), source(f"new-s{seed}", 1.6, seed + 3, minerva=0.3)
    assert "worse on minerva" in ending(cli("study", "old=old-s*", "new=new-s*", "-k", 1))


def test_a_sequential_gate_names_it_from_its_games(cli):
    for name in ("easy", "fell"):
        rows = ({"id": i, "problem": f"{name} {i}", "answer": 1} for i in range(9))
        write_rows(Path(f"{name}.jsonl"), rows)
    Path("grader.py").write_text("def grade(response, gold):\n    return '{' + gold in response\n")
    server = FakeServer({"base": 0, "new": 0})

    def script(body, tries):
        is_strong = ("fell" in str(body)) == (body["model"] == "base")
        right = random.Random(body["seed"]).random() < (0.8 if is_strong else 0.1)
        return Answer(completion(body, rf"Try {body['seed']}: \boxed{{{int(right)}}}"))

    server.script = script
    job = "-b", "easy.jsonl", "-b", "fell.jsonl", "--grader", "grader.py:grade", "--workers", 1
    flags = "--server", server.url, "--test", "sequential", "-k", 2, "--min-gain=-20"
    try:
        passed = cli("gate", "base", "new", *job, *flags, "--format", "json")
    finally:
        server.stop()
    found = {(x["benchmark"], x["k"]): x["difference"] for x in passed.json["worse"]}
    assert passed.code == 0
    assert found == pytest.approx({("fell", 1): 0.1 - 0.8, ("fell", 2): 0.19 - 0.96}, abs=0.2)


def test_among_many_equal_benchmarks_few_comparisons_name_any():
    """Uncorrected, two comparisons in five would."""
    named = 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        sides = [
            evaluation(x, *(benchmark(rng.binomial(32, RATES), 32, f"b{i}") for i in range(20)))
            for x in "ab"
        ]
        named += bool(drops_in_counts(pair_up(*sides), [1], "across-problems", 0.05))
    assert named <= 5


def test_each_ending_gives_its_rule_and_what_to_do(cli):
    base, flags = source("base"), ("-k", 1, *CALIBRATED)
    unclear = cli("gate", base, source("tie", 1, 1), *flags, "--min-gain=-0.1")
    assert "includes -0.1 (the allowed drop)" in ending(unclear, 3)
    assert "passes only when its whole interval" in ending(unclear, 2)
    failed = cli("gate", base, source("bad", 0.5, 1), *flags)
    assert "A check fails when" in ending(failed, 2) and "Keep the base" in ending(failed, 2)
    assert all(name in ending(failed) for name in NAMES)


def test_nothing_that_is_zero_or_unasked_stands_before_the_result(cli):
    for name in "ab":
        rows = [
            {"id": id, "gold": "4", "response": rf"\boxed{{{4 + (id + i + (name == 'a')) % 3}}}"}
            | {"finish_reason": "stop"}
            for id in range(9)
            for i in range(2)
        ]
        write_rows(Path(f"{name}.jsonl"), rows)
    for command in (["compare"], ["score"], ["gate", "-k", 1, *CALIBRATED]):
        out = cli(*command, "a.jsonl", "b.jsonl", "--workers", 1).out
        assert "change" in out or "pass@1" in out
        assert not any(x in out for x in ("truncated", "timed out", "=256", "@256", "is about"))
