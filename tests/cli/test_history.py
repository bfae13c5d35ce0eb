"""The history of verdicts."""

import shlex
from pathlib import Path

import pytest

import passk_eval
from tests.evaluations import write_counts
from tests.fake_server import FakeServer


def tries(finished):
    assert finished.code != 2, finished.err
    found = [x["message"] for x in finished.json["warnings"] if x["code"] == "earlier_tries"]
    return found[0] if found else ""


def rows(cli):
    return cli("history", "--format", "json").json["rows"]


@pytest.fixture
def served(cli, sums):
    server = FakeServer({"base": 0.5, "same": 0.5, "other": 0.5})

    def gate(candidate, *flags):
        asking = [*sums, "--server", server.url, "-k", 1, "--format", "json"]
        return cli("gate", "base", candidate, *asking, *flags)

    yield gate
    server.stop()


@pytest.fixture
def files(cli):
    write_counts(Path("a.jsonl"), 16, toy=[4, 8, 6, 3] * 5)
    write_counts(Path("b.jsonl"), 16, toy=[9, 12, 10, 8] * 5)
    return ["gate", "a.jsonl", "b.jsonl", "--test", "calibrated", "--format", "json"]


def test_new_samples_under_the_same_names_are_another_try_and_a_replay_is_none(cli, served):
    fixed = ["-n", 8, "--test", "calibrated", "--min-gain", 90]
    assert not tries(served("same", *fixed))
    assert "try 2" in tries(served("same", *fixed))
    third = tries(served("same", *fixed))
    assert "try 3" in third and "2 failed" in third
    assert tries(served("same", *fixed, "--resume")) == third
    assert not tries(served("other", *fixed, "--for-base", "resume=true"))
    served("same", *fixed, "--resume", "--dry-run")
    listed = [(x["candidate"], x["result"], x["cost"]["new_samples"]) for x in rows(cli)]
    assert listed == [("other", "failed", 48), *[("same", "failed", 96)] * 3]


def test_a_larger_budget_continues_a_try_and_another_seed_is_a_new_one(cli, served):
    games = ["--test", "sequential", "--resume"]
    for budget in (20, 40):
        assert not tries(served("same", *games, "--budget", budget))
    assert "try 2" in tries(served("same", *games, "--budget", 40, "--seed", 1))
    assert [x["cost"]["samples"] for x in rows(cli)] == [40, 40, 20]


def test_weights_are_known_under_any_name_and_settings(cli, checkpoints, sums, engine):
    flags = [*sums, "-k", 1, "-n", 2, "--test", "calibrated", "--format", "json"]
    Path("copy.ckpt").symlink_to(checkpoints[1])
    assert not tries(cli("gate", *checkpoints, *flags))
    assert "try 2" in tries(cli("gate", checkpoints[0], "copy.ckpt", *flags, "--sampling-seed", 1))


def test_a_recorded_command_replays_its_verdict(cli, files):
    first = cli(
        *files, "-k", 2, "--no-worse", "1:0.5,toy:1:2.125,each:4:3", "--min-gain=-1.5", "--pool"
    )
    (row,) = rows(cli)
    assert row["checks"][1].items() <= first.json["checks"][1].items()
    assert cli(*shlex.split(row["command"])[1:], "--format", "json").out == first.out
    passk_eval.gate("a.jsonl", "b.jsonl", k=4, test="calibrated")
    assert "try 3" in tries(cli(*files, "-k", 8)) and len(rows(cli)) == 3


@pytest.mark.parametrize("format", ["table", "markdown", "csv", "latex"])
def test_every_format_lists_the_verdicts(cli, files, format):
    assert cli("history", "--format", format).code == 0
    cli(*files, "-k", 1)
    assert "passed" in cli("history", "--format", format).out


def test_each_check_is_listed_with_its_figure_and_limit(cli, served):
    caps = "--max-length-ratio", 1.5, "--max-truncated", 5, "--no-worse", "each:1:90"
    check = served("same", "-n", 8, "--test", "calibrated", *caps).json["checks"][1]
    listed = " ".join(cli("history").out.split())
    assert f"{100 * check['high']:+.1f}], limit -90" in listed
    assert "1.00 times as long, limit 1.5" in listed and "0% cut off, limit 5%" in listed


def test_a_store_that_fails_costs_no_verdict(cli, files):
    cli(*files, "-k", 1)
    next(Path("results/runs").rglob("*.verdict")).write_text('{"date": 7}')
    listed = cli("history", "--format", "json").json
    assert not listed["rows"] and listed["warnings"][0]["code"] == "unreadable_verdict"
    assert cli(*files, "-k", 2).code == 0
    finished = cli(*files, "-k", 1, "--out", "a.jsonl/x")
    assert finished.code == 0 and "not recorded" in finished.err
