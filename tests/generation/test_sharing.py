"""Several commands on one --out."""

import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from passk_eval.digest import digest
from passk_eval.runs.lock import WriterLock
from tests.fake_server import FakeServer, error
from tests.stored_runs import run_folders, samples_of
from tests.tiny_models import write_sums

SUMS = [(a, b) for a in range(3) for b in range(4)]
TESTS = {"sequential": ["--test", "sequential"], "fixed": ["--test", "calibrated", "-n", "16"]}


@pytest.fixture
def server():
    served = FakeServer({"base": 0.3, "good": 0.7, "bad": 0.05, "doomed": 0.5})
    yield served
    served.stop()


@pytest.fixture
def flags(cli, server):
    write_sums(Path("sums.jsonl"), SUMS)
    return ["-b", "sums.jsonl", "--server", server.url, "--workers", "1", "--format", "json"]


@pytest.fixture
def start():
    started = []

    def start(name, *arguments):
        with Path(f"{name}.err").open("w") as err:
            command = [sys.executable, "-m", "passk_eval", *arguments]
            started.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=err))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def wait_until(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("test", TESTS)
def test_three_gates_at_once_with_one_killed_give_the_verdicts_of_each_alone(
    cli, server, flags, start, test, monkeypatch
):
    def words(candidate):
        return ["gate", "base", candidate, *flags, "-k", "1", *TESTS[test], "--resume"]

    def gate(candidate, out):
        return start(f"{candidate}-{out}", *words(candidate), "--out", out)

    server.script = lambda body, tries: server.properly(body, delay=600)
    doomed = gate("doomed", "shared")
    wait_until(lambda: server.sampled)
    server.script = lambda body, tries: None
    together = {name: gate(name, "shared") for name in ("good", "bad")}
    for name in together:
        said = Path(f"{name}-shared.err")
        wait_until(lambda said=said: f"base: waiting for process {doomed.pid}" in said.read_text())
    doomed.kill()  # And not reaped.
    results = {name: json.loads(each.communicate()[0]) for name, each in together.items()}
    assert [each.returncode for each in together.values()] == [0, 3]
    (base,) = [run for run in run_folders("shared") if run.name.startswith("base")]
    assert not samples_of(base).duplicated(["problem", "index"]).any()
    monkeypatch.setattr("passk_eval.runs.run.digest", digest)  # As in those processes.
    for name, result in results.items():
        assert cli(*words(name), "--out", name).json["checks"] == result["checks"]


def test_a_gate_that_waits_holds_no_engine_and_no_lock(cli, checkpoints, sums, engine, monkeypatch):
    cli("generate", checkpoints[0], *sums, "-n", 1)
    (base,) = run_folders()
    other, held = WriterLock(base), []
    assert other.take()
    sleep = time.sleep

    def look_around(seconds):
        if seconds >= 0.1 and not held and threading.current_thread() is threading.main_thread():
            held.append((engine.running, list(Path("results/runs").glob("*/writer.lease"))))
            other.release()
        sleep(seconds)

    monkeypatch.setattr(time, "sleep", look_around)
    done = cli("gate", *checkpoints, *sums, "-k", 1, "--test", "sequential")
    assert done.code == 0
    assert held == [(0, [base / "writer.lease"])]
    assert done.err.count(f"waiting for process {os.getpid()}") == 1


def test_a_gate_needs_no_lock_on_a_base_that_has_enough(cli, flags):
    cli("generate", "base", *flags, "-n", 32)
    with WriterLock(run_folders()[0]):
        assert cli("gate", "base", "good", *flags, "-k", 1, *TESTS["fixed"], "--resume").code == 0


@pytest.mark.parametrize("interrupted", [False, True])
@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("adds", ["samples", "problems", "a benchmark", "an edit"])
def test_a_finished_run_stays_finished(cli, server, flags, adds, test, interrupted):
    cli("generate", "base", *flags, "-n", 2)
    (base,) = run_folders()
    before = cli("score", base, "--format", "json").json["rows"]
    if adds == "problems":
        write_sums(Path("sums.jsonl"), [(5, 1), *SUMS])
    elif adds == "an edit":
        Path("sums.jsonl").write_text(Path("sums.jsonl").read_text().replace("0+1=", "1+0="))
    elif adds == "a benchmark":
        flags = [*flags, "-b", write_sums(Path("more.jsonl"), SUMS)]
    if interrupted:
        stop = len(server.sampled) + 30
        server.script = lambda body, tries: error(400) if len(server.sampled) > stop else None
    done = cli("gate", "base", "good", *flags, "-k", 1, *TESTS[test], "--resume")
    assert done.code == (2 if interrupted else 0)
    after = cli("score", base, "--format", "json")
    assert after.code == 0, after.err
    if interrupted or test == "sequential":
        assert after.json["rows"] == before
    (listed,) = [x for x in cli("runs", "--format", "json").json["rows"] if x["run"] == str(base)]
    assert listed["finished"]


def test_a_sequential_gate_that_has_ended_is_finished_and_gives_no_score(cli, flags):
    gate = ["gate", "base", "good", *flags, "-k", 1, *TESTS["sequential"]]
    assert cli(*gate).code == cli(*gate).code == 0
    assert [row["finished"] for row in cli("runs", "--format", "json").json["rows"]] == [True] * 4
    refused = cli("score", run_folders()[0])
    assert refused.code == 2
    assert "a gate drew" in refused.err


def test_a_served_run_that_a_gate_is_still_at_work_on_is_not_called_unfinished(
    cli, server, flags, start
):
    server.script = lambda body, _: server.properly(body, delay=600 * (body["model"] == "doomed"))
    gate = [*flags, "-k", "1", *TESTS["sequential"]]
    start("doomed", "gate", "base", "doomed", *gate)
    wait_until(lambda: any(seen.body["model"] == "doomed" for seen in server.sampled))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("passk_eval.runs.run.digest", digest)  # As in that process.
        assert cli("gate", "base", "good", *gate).code == 0
    assert len(run_folders()) == 4


def test_a_plain_gain_on_2000_served_problems_takes_under_1000_requests(cli, server, flags):
    rows = [{"id": i, "problem": f"{i}", "gold": str(sum(map(int, str(i))))} for i in range(2000)]
    Path("sums.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    server.rates["good"] = 0.6
    assert cli("gate", "base", "good", *flags, "-k", 1, *TESTS["sequential"]).code == 0
    assert len(server.sampled) <= 1000


def test_two_models_that_fit_are_each_loaded_once(cli, checkpoints, sums, engine):
    flags = ["-k", 1, "--test", "sequential", "--min-gain", 33, "--budget", 1500]
    done = cli("gate", *checkpoints, *sums, *flags)
    assert done.err.count("min-gain pass@1") >= 3
    assert (engine.loads, engine.running) == (2, 0)
