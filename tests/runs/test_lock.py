import errno
import fcntl
import os
import signal
import subprocess
import sys
import time

import pytest

from passk_eval.errors import PasskError
from passk_eval.runs import lock
from passk_eval.runs.lock import WriterLock

HOLD = """
import pathlib, socket, sys
from passk_eval.runs import lock
if sys.argv[2] == "elsewhere":
    socket.gethostname = lambda: "node7"
lock.HEARTBEAT_SECONDS, lock.LAPSE_SECONDS = 0.05, 1.0
with lock.WriterLock(pathlib.Path(sys.argv[1])) as held:
    print(flush=True)
    input()
    held.check()
"""


@pytest.fixture
def writer(tmp_path, monkeypatch):
    """Starts another process that holds the lock, and checks it when told to."""
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 0.05)
    monkeypatch.setattr(lock, "LAPSE_SECONDS", 1.0)
    started = []

    def start(where):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(subprocess.Popen([sys.executable, "-c", HOLD, tmp_path, where], **pipes))
        started[-1].stdout.readline()
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_a_second_writer_is_told_who_has_the_run(tmp_path):
    with WriterLock(tmp_path), pytest.raises(PasskError, match=f"process {os.getpid()} on"):
        WriterLock(tmp_path).__enter__()
    with WriterLock(tmp_path) as after:
        after.check()


def test_a_living_writer_on_another_machine_keeps_its_lock(tmp_path, writer):
    other = writer("elsewhere")
    with pytest.raises(PasskError, match=f"process {other.pid} on node7"):
        WriterLock(tmp_path).__enter__()


@pytest.mark.parametrize("where", ["here", "elsewhere"])
def test_a_killed_writers_lock_ends(tmp_path, writer, where):
    other = writer(where)
    other.kill()
    os.waitid(os.P_PID, other.pid, os.WEXITED | os.WNOWAIT)
    with WriterLock(tmp_path) as ours:
        ours.check()


def test_a_writer_that_was_killed_before_it_signed_its_lease_blocks_nobody(tmp_path, writer):
    (tmp_path / "writer.lease").touch()
    ours = WriterLock(tmp_path)
    assert not ours.take()
    with ours:
        ours.check()


def test_a_writer_that_was_replaced_stops_and_leaves_the_new_lock_alone(tmp_path, writer):
    other = writer("elsewhere")
    other.send_signal(signal.SIGSTOP)
    with WriterLock(tmp_path) as ours:
        other.send_signal(signal.SIGCONT)
        assert f"lost its lock to process {os.getpid()}" in other.communicate(b"\n")[1].decode()
        ours.check()


def test_a_file_lock_that_a_dead_node_still_holds_blocks_nobody(tmp_path):
    with (tmp_path / "writer.lock").open("w") as stuck:
        fcntl.flock(stuck, fcntl.LOCK_EX)
        with WriterLock(tmp_path) as ours:
            ours.check()


def test_a_passing_read_error_does_not_cost_the_lock(tmp_path, monkeypatch):
    def hiccup(*_, **__):
        raise OSError(errno.ESTALE, "Stale file handle")

    with WriterLock(tmp_path) as ours:
        with monkeypatch.context() as during:
            during.setattr(os, "open", hiccup)
            assert ours.holder() == "another process"
            ours.check()
        assert str(os.getpid()) in ours.holder()


def test_a_lease_that_is_gone_stops_its_writer(tmp_path, writer):
    with WriterLock(tmp_path) as ours, pytest.raises(PasskError, match="lost its lock"):
        (tmp_path / "writer.lease").unlink()
        for _ in range(500):
            time.sleep(0.02)
            ours.check()
