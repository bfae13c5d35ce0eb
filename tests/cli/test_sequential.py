"""`gate --test sequential` and `gate --dry-run`, on real tiny models and on a scripted server."""

import json
import random
import re
import shutil
from pathlib import Path

import pytest

import passk_eval
from passk_eval.runs.lock import WriterLock
from tests.fake_server import Answer, FakeServer, completion
from tests.stored_runs import parts_of, run_folders

SEQUENTIAL = ["--test", "sequential", "--format", "json"]


def rate_of(model, problem):
    """Problems 0 to 2 are never solved. `better` gains 38 points of pass@4 on the others."""
    return 0 if problem < 3 else {"base": 0.1, "same": 0.1, "better": 0.3, "worse": 0.01}[model]


@pytest.fixture
def server():
    served = FakeServer(dict.fromkeys(("base", "same", "better", "worse"), 0))

    def answer(seen):
        if not seen.body:
            return FakeServer.answer(served, seen)
        body = seen.body
        problem = int(re.search(r"Say (\d+)", json.dumps(body))[1])
        seed = 7 if served.repeats else body["seed"]
        chance = random.Random(f"{seed} {problem} {body['model']}")
        right = chance.random() < rate_of(body["model"], problem)
        if served.cuts_hard and problem < 3:
            return Answer(completion(body, f"Try {seed}", "length", body["max_tokens"]))
        text = f"Try {seed}: \\boxed{{{problem + (not right)}}}"
        return Answer(completion(body, text, tokens=10), delay=served.lag * random.random())

    served.answer, served.lag, served.cuts_hard, served.repeats = answer, 0, False, False
    yield served
    served.stop()


def write_problems(name, numbers):
    rows = [{"id": i, "problem": f"Say {i}", "answer": str(i)} for i in numbers]
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture
def gate(cli, server):
    write_problems("say.jsonl", range(30))

    def run(candidate, *flags, benchmarks=("say.jsonl",)):
        server.seen.clear()
        named = [word for each in benchmarks for word in ("-b", each)]
        served = ["--server", server.url, "--resume", "--workers", 1, "--concurrency", 16]
        k = [] if "-k" in flags else ["-k", 4]
        return cli("gate", "base", candidate, *named, *served, *k, *flags)

    return run


def test_a_gain_passes_for_a_fraction_of_the_samples_and_is_replayed_for_none(gate, server):
    first = gate("better", *SEQUENTIAL)
    (check,), cost = first.json["checks"], first.json["cost"]
    assert (first.code, first.json["test"], first.json["ending"]) == (0, "sequential", "passed")
    assert 0 < check["low"] < check["value"] < check["high"]
    assert 2 * check["games"] <= check["samples"] == cost["samples"] <= len(server.sampled)
    assert (cost["new_samples"], cost["tokens"]) == (len(server.sampled), 10 * cost["samples"])
    assert cost["full_samples"] == 2 * cost["budget"] == 2 * 30 * 1024 > 20 * cost["new_samples"]
    assert re.search(r"min-gain pass@4 .*\|.* against 0, [\d,]+ samples", first.err)
    for flags, probes in (([], 2 * 16), (["--no-generate"], 0)):
        again = gate("better", *SEQUENTIAL, *flags).json
        assert (again["checks"], again["cost"]["new_samples"]) == ([check], 0)
        assert len(server.sampled) <= probes
    shown = " ".join(gate("better", "--test", "sequential").out.split())
    assert "all were stored. The full protocol takes 61,440" in shown
    assert shown.endswith("PASSED: better meets every check.")


def test_the_verdict_is_the_same_at_any_batch_size_finishing_order_and_stored_state(
    gate, server, cli
):
    flags = [*SEQUENTIAL, "--no-worse", "1:5", "--min-gain", 10]
    expected = gate("better", *flags).json["checks"]
    server.lag = 0.003
    assert gate("better", *flags, "--out", "slow", "--concurrency", 3).json["checks"] == expected
    server.lag = 0
    served = ["-b", "say.jsonl", "--server", server.url, "--out", "stored"]
    cli("generate", "base", *served, "-n", 8)
    cli("generate", "better", *served, "-n", 12, "--stop-after", 2)
    before = [cli("score", run, "--format", "csv").out for run in run_folders("stored")]
    assert gate("better", *flags, "--out", "stored").json["checks"] == expected
    assert [cli("score", x, "--format", "csv").out for x in run_folders("stored")] == before

    # What a kill leaves: samples without their grades, and gaps.
    base, better = run_folders()
    shutil.rmtree(base / "say" / "grades")
    shutil.rmtree(better / "say" / "grades")
    parts_of(better, "say")[0].unlink()
    assert "no verdict" in gate("better", *flags, "--no-generate").err
    stored = parts_of(base, "say")
    assert gate("better", *flags).json["checks"] == expected
    assert parts_of(base, "say") == stored


def test_a_larger_budget_goes_on_and_a_full_run_reuses_the_games(gate, server, cli):
    short = gate("better", *SEQUENTIAL, "--budget", 40)
    assert (short.code, short.json["ending"]) == (1, "out of budget")
    assert 32 < short.json["checks"][0]["samples"] <= 40
    assert "larger --budget" in short.json["checks"][0]["advice"]
    asked = [json.dumps(seen.body) for seen in server.sampled]
    assert len(asked) < 80
    longer = gate("better", *SEQUENTIAL)
    asked += [json.dumps(seen.body) for seen in server.sampled]
    assert longer.json["checks"] == gate("better", *SEQUENTIAL, "--out", "new").json["checks"]
    assert "unfinished" in cli("score", run_folders()[0]).err

    assert gate("better", "--test", "calibrated", "-n", 16).code == 0
    assert 0 < len(server.sampled) < 2 * 30 * 16
    asked += [json.dumps(seen.body) for seen in server.sampled]
    assert len(asked) - len(set(asked)) <= 4 * 16  # Two commands probe both sides.


@pytest.mark.parametrize(
    ("candidate", "flags", "code", "ending"),
    [
        ("worse", [], 3, "failed"),
        ("same", ["--resolution", 25], 1, "too small"),
        ("same", ["-n", 16], 1, "out of budget"),
        ("same", ["--min-gain=-30"], 0, "passed"),
        ("base", ["--resolution", 10], 1, "too small"),
        ("better", ["--budget", 2], 1, "out of budget"),
        ("worse", ["--min-gain=-60", "--no-worse", "2:1"], 3, "failed"),
    ],
)
def test_each_ending_has_its_exit_code(gate, candidate, flags, code, ending):
    done = gate(candidate, *SEQUENTIAL, *flags)
    assert (done.code, done.json["ending"]) == (code, ending)
    assert sum(check["samples"] for check in done.json["checks"]) <= done.json["cost"]["budget"]
    for format in ("table", "markdown", "csv", "latex"):
        assert gate(candidate, *SEQUENTIAL, *flags, "--format", format).code == code


def test_benchmarks_weigh_alike_unless_pooled_and_their_order_is_no_new_try(gate):
    write_problems("hard.jsonl", range(3))
    write_problems("easy.jsonl", range(3, 30))
    both, flags = ["hard.jsonl", "easy.jsonl"], [*SEQUENTIAL, "--min-gain", 27]
    average = gate("better", *flags, "--min-gain", 45, benchmarks=both).json["checks"]
    assert average[0]["low"] < 0.208 < average[0]["high"] < 0.45
    assert gate("better", *flags, "--min-gain", 45, benchmarks=both[::-1]).json["checks"] == average
    assert gate("better", *flags, "--pool", benchmarks=both).code == 0


def test_truncation_is_a_share_of_problems_and_not_of_the_games_samples(gate, server):
    """A tenth of the problems is cut off. In games at k=64, they would hold most samples."""
    server.cuts_hard = True
    flags = [*SEQUENTIAL, "-k", 64, "--min-gain=-20", "--max-tokens", 100]
    within = gate("better", *flags, "--max-truncated", 30)
    assert within.code == 0
    assert within.json["rows"][0]["base_health"]["truncated"] < 0.3
    over = gate("better", *flags, "--max-truncated", 2)
    assert (over.code, over.json["checks"][1]["status"]) == (3, "failed")
    assert 0.02 < over.json["checks"][1]["low"] < over.json["checks"][1]["value"]


def test_repeated_replies_cannot_make_a_pass(gate, server):
    server.repeats = True
    luck = [
        sum(random.Random(f"7 {i} {model}").random() < 0.1 for i in range(3, 30))
        for model in ("base", "same")
    ]
    done = gate("same", *SEQUENTIAL, f"--min-gain={100 * (luck[1] - luck[0]) / 30 - 8}")
    assert done.code == 2
    assert "copies" in done.err


def test_checkpoints_take_turns_and_a_stored_base_never_loads(cli, checkpoints, sums, engine):
    command = ["gate", *checkpoints, *sums, *SEQUENTIAL, "-k", 1]
    first = cli(*command)
    rounds = first.err.count("min-gain pass@1")
    assert first.code == 0
    assert 2 <= engine.loads == first.json["cost"]["loads"] <= rounds + 1
    assert len(engine.samples) == first.json["cost"]["new_samples"]
    shutil.rmtree(next(run for run in run_folders() if "fgrpo" in run.name))
    engine.forget()
    assert cli(*command).json["checks"] == first.json["checks"]
    assert engine.loads == 1


def test_the_function_takes_the_same_arguments(gate, server):
    options = passk_eval.Options(benchmarks="say.jsonl", server=server.url, resume=True)
    flags = {"k": 4, "test": "sequential", "budget": 5000, "resolution": 1.0}
    result = passk_eval.gate("base", "better", **flags, options=options)
    (check,) = gate("better", *SEQUENTIAL).json["checks"]
    assert result.to_frame().to_dict("records") == [check]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--budget", 100], "for --test sequential"),
        ([*SEQUENTIAL, "--budget", 0], "--budget"),
        ([*SEQUENTIAL, "--resolution", "nan"], "--resolution"),
        ([*SEQUENTIAL, "--dry-run", "--no-generate"], "sampling is off"),
        (["--dry-run", "-n", 8], "--test calibrated"),
        (["--dry-run", "--tokens-per-second", 0], "--tokens-per-second"),
    ],
)
def test_refusals_come_before_any_sample(gate, server, flags, said):
    done = gate("better", *flags)
    assert (done.code, server.sampled) == (2, [])
    assert said in done.err


def test_a_source_that_cannot_be_sampled_is_refused_with_the_test_to_use(gate, cli):
    gate("better", "--test", "calibrated", "-n", 4)
    Path("counts.jsonl").write_text(cli("score", run_folders()[0], "--format", "counts").out)
    for sources in (run_folders(), ["counts.jsonl"] * 2):
        done = cli("gate", *sources, "-k", 4, *SEQUENTIAL)
        assert done.code == 2
        assert "--test calibrated" in done.err


def test_a_dry_run_says_what_is_left_and_invents_no_hours(gate, server, cli):
    fixed = ["--test", "calibrated", "-n", 10, "--max-tokens", 100, "--format", "json"]
    cold = gate("better", *fixed, "--dry-run").json
    assert (cold["new_samples"], cold["most_new_tokens"]) == (600, 60_000)
    assert cold["new_tokens"] is cold["hours"] is cold["most_hours"] is None
    given = gate("better", *fixed, "--dry-run", "--tokens-per-second", 10).json
    assert given["most_hours"] == pytest.approx(6000 / 3600)
    assert not server.sampled
    assert not Path("results").exists()

    cli("generate", "base", "-b", "say.jsonl", "--server", server.url, "-n", 4, "--max-tokens", 100)
    warm = gate("better", *fixed, "--dry-run").json
    assert [(x["stored_samples"], x["new_samples"]) for x in warm["sides"]] == [
        (120, 180),
        (0, 300),
    ]
    assert warm["new_tokens"] == 4800
    assert warm["hours"] == pytest.approx(4800 / warm["sides"][0]["tokens_per_second"] / 3600)

    games = [*SEQUENTIAL, "--max-tokens", 100, "--budget", 5000]
    assert gate("better", *games, "--dry-run").json["new_samples"] == 5000
    assert "about 5,000 samples" in gate("better", *games, "--dry-run", "--format", "table").out
    gate("better", *games)
    settled = gate("better", *games, "--dry-run")
    assert (settled.code, settled.json["new_samples"], settled.json["hours"]) == (0, 0, 0)
    assert "passed" not in settled.json


def test_a_dry_run_loads_no_model_and_knows_what_a_file_lacks(cli, checkpoints, sums, engine):
    rows = [{"id": json.loads(x)["id"], "n": 8, "c": 1} for x in sums[1].read_text().splitlines()]
    Path("counts.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    flags = [*sums, "--test", "calibrated", "-k", 1, "-n", 8, "--dry-run"]
    assert cli("gate", *checkpoints, *flags).code == 0
    refused = cli("gate", "counts.jsonl", checkpoints[1], *flags, "--max-truncated", 5)
    assert "--max-truncated cannot be checked" in refused.err
    assert engine.loads == 0


def test_the_example_workflow_gates_with_flags_that_exist(gate):
    workflow = (Path(__file__).parents[2] / "docs" / "examples" / "gate.yml").read_text()
    flags = re.search(r"--test sequential .*", workflow)[0].replace("-k 256", "-k 4").split()
    assert gate("better", *flags).code == 0
    assert "PASSED" in Path("gate.html").read_text().upper()


def test_a_generous_budget_costs_nothing(gate, server):
    gate("better", *SEQUENTIAL)
    drawn = len(server.sampled)
    gate("better", *SEQUENTIAL, "--budget", 10**9, "--out", "rich")
    assert len(server.sampled) < 1.2 * drawn


def test_a_cap_is_passed_only_when_that_is_shown(gate, server):
    flags = [*SEQUENTIAL, "--max-tokens", 100, "--budget", 4000]
    assert gate("better", *flags, "--max-truncated", 0).code == 0
    server.cuts_hard = True
    on_the_cap = gate("better", *flags, "--max-truncated", 10, "--out", "cut")
    assert (on_the_cap.code, on_the_cap.json["ending"]) == (1, "out of budget")
    assert "max-truncated on say" in on_the_cap.err


def test_a_base_with_enough_samples_is_not_locked(gate, server, cli):
    cli("generate", "base", "-b", "say.jsonl", "--server", server.url, "-n", 48)
    with WriterLock(run_folders()[0]):
        assert gate("better", *SEQUENTIAL).code == 0


def test_a_configured_budget_does_not_stop_another_test(gate):
    Path("passk-eval.toml").write_text('[gate]\ntest = "sequential"\nbudget = 20\nresolution = 2')
    assert gate("better").code == 1
    assert gate("better", "--test", "calibrated", "-n", 8).code == 0
