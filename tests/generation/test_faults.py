"""Real processes, really killed."""

import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.stored_runs import assert_each_sample_once, parts_of, run_folders, samples_of

N = 3000
# The command itself, storing every tenth of a second instead of every ten.
PROGRAM = (
    "from passk_eval.cli.main import run; from passk_eval.generation import recorder;"
    "recorder.STORE_EVERY_SECONDS = 0.1; run()"
)


@pytest.fixture
def job(cli, checkpoints, sums):
    return [str(word) for word in ["generate", checkpoints[0], *sums, "-n", N]]


@pytest.fixture
def start():
    started = []

    def start(*arguments, **options):
        command = [sys.executable, "-c", PROGRAM, *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        started.append(subprocess.Popen(command, env=environment, **pipes, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def stored_parts():
    return [part for run in run_folders() for part in parts_of(run)]


def slowly(job):
    """One row at a time and long answers, so that the job is still running when it is hit."""
    return [*job, "-n", "100000", "-E", "max_num_seqs=1"]


def engines_of(process):
    children = psutil.Process(process.pid).children(recursive=True)
    return [child for child in children if "passk_eval.models.worker" in child.cmdline()]


def gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def finish_and_check(cli, job):
    kept = {part: part.read_bytes() for part in stored_parts()}
    assert kept
    assert cli(*job).code == 0
    assert all(part.read_bytes() == content for part, content in kept.items())
    frame = samples_of(run_folders()[0])
    assert not frame.duplicated(["problem", "index"]).any()
    assert_each_sample_once(frame[frame["index"] < N], 6, N)
    assert cli("score", "results/runs").code == 0


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_the_same_command_finishes_a_killed_run(cli, job, start, engine, number):
    process = start(*slowly(job))
    wait_until(stored_parts)
    children = psutil.Process(process.pid).children(recursive=True)
    second = cli(*job)
    assert second.code == 2
    assert f"being written by process {process.pid}" in second.err
    process.send_signal(number)
    _, err = process.communicate(timeout=60)
    wait_until(lambda: all(map(gone, children)), 30)
    if number != signal.SIGKILL:
        assert process.returncode == 2
        assert "interrupted" in err
        assert "Traceback" not in err
        # The last line of progress counts what had finished, and all of it was stored.
        assert f" {len(samples_of(run_folders()[0])):,}/600,000 samples" in err
    assert "is unfinished" in cli("score", "results/runs").err
    finish_and_check(cli, job)


def test_an_engine_that_dies_is_one_clear_message(cli, job, start, engine):
    process = start(*slowly(job))
    wait_until(stored_parts)
    engines_of(process)[0].kill()
    out, err = process.communicate(timeout=60)
    assert (process.returncode, out, err.count("Error:")) == (2, "", 1)
    assert "the engine stopped: it was killed" in err
    assert "engine.log" in err
    finish_and_check(cli, job)


def test_the_work_of_a_dead_replica_is_redone(job, start):
    process = start(*job, "--replicas", "2", "-E", "max_num_seqs=1", "-n", "10000")
    wait_until(stored_parts)
    engines_of(process)[0].kill()
    _, err = process.communicate(timeout=240)
    assert process.returncode == 0, err
    assert "The others take its work" in err
    assert_each_sample_once(samples_of(run_folders()[0]), 6, 10000)


def test_the_first_engine_has_ended_before_the_second_starts(job, start, checkpoints):
    process = start(*job, str(checkpoints[1]), "-n", "4")
    together, seen = set(), set()
    while process.poll() is None:
        try:
            engines = {engine.pid for engine in engines_of(process)}
        except psutil.Error:
            continue
        together.add(len(engines))
        seen |= engines
        time.sleep(0.05)
    assert (process.returncode, max(together), len(seen)) == (0, 1, 2)


def test_a_full_disk_is_one_clear_message(cli, job, start, engine):
    cli(*job, "-n", 4)

    def no_room_for_a_part():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))

    process = start(*job, preexec_fn=no_room_for_a_part)
    out, err = process.communicate(timeout=240)
    assert (process.returncode, out, err.count("Error:")) == (2, "", 1)
    assert "the disk is full. Stored samples are intact" in err
    assert not list(Path("results").rglob(".unfinished*"))
    finish_and_check(cli, job)


def test_an_engine_that_cannot_start_says_why(cli, job):
    refused = cli(*job, "-E", "no_such_option=1")
    assert refused.code == 2
    assert "the engine did not start" in refused.err
    assert "no_such_option" in refused.err
