"""Each promise of the sandbox, on files and a server that the test sets up."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import time
import uuid

import psutil
import pytest

from passk_eval.errors import PasskError
from passk_eval.grading.catalog import find_grader, grader_of
from passk_eval.grading.grade import Attempt
from passk_eval.grading.sandbox import bubblewrap
from passk_eval.options import Options
from tests.grading.judging import Grading

RIGHT = "    return a + b\n"


def doing(code):
    """A right program that first does this."""
    return textwrap.indent(f"import os, subprocess, time\n{code}\n", "    ") + RIGHT


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def marked(mark):
    return [p for p in psutil.process_iter(["cmdline"]) if mark in (p.info["cmdline"] or ())]


@pytest.fixture(scope="module")
def unconfined():
    with Grading(grader_of("python", Options(sandbox=False, time_limit=1)), 1) as queue:
        yield queue


def test_no_network(grade, unconfined):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        program = doing(f"import socket; socket.create_connection({server.getsockname()})")
        assert grade(program).outcome == "exception"
        with pytest.raises(BlockingIOError):
            server.accept()
        assert grade(program, queue=unconfined).outcome == "correct"


def test_none_of_the_users_files(grade, unconfined, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("mine")
    reading = doing(f"open({str(secret)!r}).read()")
    assert grade(reading).answer.startswith("FileNotFoundError")
    assert grade(reading, queue=unconfined).outcome == "correct"
    grade(doing(f"os.makedirs({str(tmp_path)!r}, exist_ok=True); open({str(secret)!r}, 'w')"))
    assert secret.read_text() == "mine"
    assert grade(doing(f"assert not os.path.exists({__file__!r})")).outcome == "correct"


def test_what_a_program_sees_it_cannot_change(grade):
    folders = "'/', '/dev', '/dev/pts', '/usr/lib', os.path.dirname(os.__file__)"
    check = f"assert all(os.statvfs(each).f_flag & os.ST_RDONLY for each in ({folders}))"
    assert grade(doing(check)).outcome == "correct"


def test_none_of_the_users_environment_or_processes(grade, monkeypatch):
    monkeypatch.setenv("A_TOKEN", "secret")
    check = "assert 'A_TOKEN' not in os.environ and sum(map(str.isdigit, os.listdir('/proc'))) == 3"
    with Grading(find_grader("python"), 1) as queue:
        assert grade(doing(check), queue=queue).outcome == "correct"


@pytest.mark.parametrize("folder", [".", "/tmp", "/dev/shm"])
def test_each_sample_has_an_empty_scratch_folder(grade, folder):
    for number in range(2):
        code = f"if a == 1: assert not os.listdir(); open('{folder}/note', 'x').write('{number}')"
        assert grade(doing(code)).outcome == "correct"


@pytest.mark.parametrize(
    ("code", "outcome", "detail"),
    [
        ("x = bytearray(4 << 30)", "out_of_memory", "MemoryError"),
        ("x = b'x' * (420 << 20)", "out_of_memory", "more than 400 MB"),
        ("open('big', 'wb').truncate(65 << 20)", "exception", "File too large"),
        ("while True: print('x' * 10**6)", "exception", "printed more than 16 MB"),
        ("while True: os.fork() or time.sleep(60)", "exception", ""),
        ("while True: pass", "timed_out", "more than 2 s"),
    ],
)
def test_caps(grade, code, outcome, detail):
    found = grade(doing(code))
    assert found.outcome == outcome and detail in found.answer
    assert grade(doing(f"{code!r}")).outcome == "correct"


def test_files_count_as_memory(grade):
    code = "for n in range(8): os.posix_fallocate(os.open(str(n), 66), 0, 60 << 20)"
    with Grading(find_grader("python"), 1) as queue:
        assert grade(doing(code), queue=queue).outcome == "out_of_memory"


def test_a_few_processes_and_threads_are_allowed(grade):
    code = "from multiprocessing.pool import ThreadPool\nThreadPool(2).map(os.system, ['true'] * 2)"
    assert grade(doing(code)).outcome == "correct"


def test_the_cpu_time_of_children_counts(grade, unconfined):
    program = doing("if os.fork(): os.wait()\nwhile True: pass")
    assert grade(program, queue=unconfined).outcome == "timed_out"


@pytest.mark.parametrize(
    "code",
    [
        "import builtins, math; builtins.sum = math.floor = None",
        "os.chmod('.', 0)",
        "import resource; resource.prlimit(1, resource.RLIMIT_NOFILE, (3, 3))",
        "os.setpriority(os.PRIO_PROCESS, 1, 19)",
        "os.kill(1, 9); os.kill(1, 19); os.kill(1, 2)",
        "os.kill(os.getppid(), 9)",
        "import ctypes; ctypes.CDLL(None).shmget(0, 4096, 0o1666)",
    ],
)
def test_a_sample_cannot_affect_the_next(grade, code):
    grade(doing(code))
    check = (
        f"{code!r}; import math; open('note', 'w')\n"
        f"assert math.floor(sum([1.5])) == 1 and os.getpriority(0, 0) == {os.getpriority(0, 0)}\n"
        "assert len(open('/proc/sysvipc/shm').readlines()) == 1"
    )
    assert grade(doing(check)).outcome == "correct"


def sleeper(mark):
    return f"subprocess.Popen([{mark!r}, '600'], executable='sleep', start_new_session=True)"


@pytest.mark.parametrize("sandbox", [True, False])
def test_no_process_outlives_its_sample(grade, one_worker, unconfined, sandbox):
    mark = uuid.uuid4().hex
    found = grade(doing(sleeper(mark)), queue=one_worker if sandbox else unconfined)
    assert found.outcome == "correct" and not marked(mark)


@pytest.mark.parametrize("sandbox", [True, False])
def test_nothing_outlives_a_killed_command(tmp_path, sandbox):
    mark = uuid.uuid4().hex
    response = "def f(a, b):\n" + doing(sleeper(mark) + ".wait()")
    row = {"id": 1, "response": response, "test": "assert f(1, 2) == 3"}
    (tmp_path / "a.jsonl").write_text(json.dumps(row))
    flags = [] if sandbox else ["--no-sandbox"]
    command = [sys.executable, "-m", "passk_eval", "score", tmp_path / "a.jsonl", *flags]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: marked(mark))
        family = psutil.Process(process.pid).children(recursive=True)
        process.kill()

    def is_gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert len(family) >= 4 and wait_until(lambda: all(map(is_gone, family)))


def test_waiting_is_not_cpu_time(grade, unconfined):
    assert grade(doing("time.sleep(0.7)"), queue=unconfined).outcome == "correct"


def test_a_program_killed_from_outside_is_run_again(one_worker):
    mark = uuid.uuid4().hex
    code = f"subprocess.run([{mark!r}, '1'], executable='sleep')"
    attempt = Attempt("def f(a, b):\n" + doing(code), "", details={"test": "assert f(1, 2) == 3"})
    future = one_worker.submit([attempt])
    wait_until(lambda: marked(mark))[0].parent().send_signal(signal.SIGKILL)
    assert future.result()[0].outcome == "correct"


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "not on the PATH.*apt-get install bubblewrap"),
        ("echo 'bwrap: No permissions' >&2; exit 1", "No permissions.*sysctl.*seccomp=unconfined"),
        ("echo 'bwrap: Can not mount proc' >&2; exit 1", "masked.*systempaths=unconfined"),
    ],
)
def test_a_sandbox_that_cannot_start_is_an_error(grade, tmp_path, monkeypatch, script, cause):
    if script:
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{script}")
        (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    message = f"{cause}.*--no-sandbox"
    with Grading(find_grader("python"), 1) as queue, pytest.raises(PasskError, match=message):
        grade(RIGHT, queue=queue)


@pytest.mark.skipif(not bubblewrap.is_root(), reason="only root changes its user")
def test_root_without_capabilities_runs_nothing_and_is_told_why(grade, tmp_path, monkeypatch):
    """As under Ubuntu's AppArmor profile; here the real bwrap is not given them."""
    script = 'for each; do shift; set -- "$@" "${each/CAP_SET?ID/CAP_KILL}"; done'
    (tmp_path / "bwrap").write_text(f'#!/bin/bash\n{script}\nexec {shutil.which("bwrap")} "$@"')
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with Grading(find_grader("python"), 1) as queue, pytest.raises(PasskError) as refusal:
        grade(RIGHT, queue=queue)
    assert "cannot become nobody" in str(refusal.value) and "other than root" in str(refusal.value)


def test_a_plug_in_can_ask_for_the_sandbox(tmp_path):
    (folder := tmp_path / "plug").mkdir()
    (folder / "answer.txt").write_text("2")
    (folder / "g.py").write_text(
        "import pathlib\nSANDBOX = True\nSEEN = []\n"
        "def f(response):\n"
        "    SEEN.append(1); print('noise')\n"
        "    right = int(pathlib.Path(__file__).with_name('answer.txt').read_text())\n"
        "    return eval(response) == right and len(SEEN) == 1\n"
    )
    (tmp_path / "secret").touch()
    responses = ["1 + 1", f"2 * __import__('os').path.exists({str(tmp_path / 'secret')!r})", "2"]
    with Grading(find_grader(f"{folder}/g.py:f"), 1) as queue:
        grades = queue.submit([Attempt(text, "") for text in responses]).result()
        assert [grade.outcome for grade in grades] == ["correct", "wrong", "correct"]
        with pytest.raises(PasskError, match=r"ZeroDivisionError.*g.py, line 7"):
            queue.submit([Attempt("1 / 0", "")]).result()
