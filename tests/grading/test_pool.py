import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from passk_eval.errors import PasskError
from passk_eval.grading.catalog import find_grader
from passk_eval.grading.grade import Attempt, Grade, Outcome
from passk_eval.grading.grader import Limits
from passk_eval.grading.processes import Processes
from tests.grading.judging import Grading

CASES = [
    json.loads(line)
    for line in Path(__file__).with_name("cases.jsonl").read_text("utf-8").splitlines()
]
SLOW = r"\boxed{x^{x^{x^{x^{99^{9}}}}}+\sin(9^{9^{9}})}"


@pytest.fixture(scope="module")
def pool():
    with Grading(find_grader(), workers=1) as shared:
        yield shared


def attempts_of(cases):
    return [Attempt(case["response"], case["gold"], case["finish_reason"]) for case in cases]


def outcomes(pool, attempts):
    return [grade.outcome for grade in pool.submit(attempts).result()]


def plugin(tmp_path, body):
    path = tmp_path / "grader.py"
    path.write_text(f"import os, signal, time\ndef grade(response, gold):\n    {body}\n")
    return find_grader(f"{path}:grade")


def limited_queue(grader, cpu_seconds=0.3, stall_seconds=900):
    return Grading(replace(grader, limits=Limits(cpu_seconds, 200 << 20, stall_seconds)), 1)


def test_every_labelled_case_gets_its_verdict(pool):
    verdicts = [outcome is Outcome.CORRECT for outcome in outcomes(pool, attempts_of(CASES))]
    assert [c["id"] for c, v in zip(CASES, verdicts, strict=True) if v != c["expected"]] == []


def test_the_stock_grader_gives_the_verdicts_of_math_verify():
    cases = [case for case in CASES if case["kind"] != "blow_up"]
    with Grading(find_grader("math-verify"), workers=1) as stock:
        verdicts = [outcome is Outcome.CORRECT for outcome in outcomes(stock, attempts_of(cases))]
    assert verdicts == [case["math_verify"] for case in cases]


def test_grades_are_the_same_when_the_processes_do_the_extraction(pool):
    attempts = [each._replace(response="Hm. " * 30 + each.response) for each in attempts_of(CASES)]
    with Grading(find_grader(), workers=2) as sharing:
        assert sharing.submit(attempts * 15).result() == pool.submit(attempts).result() * 15


def test_a_backlog_of_small_batches_is_shared_too(pool):
    attempts = [Attempt("Hm. " * 30 + rf"\boxed{{{i % 9}}}", "7", "stop") for i in range(64)]
    with Grading(find_grader(), workers=2) as sharing:
        submitted = threading.Event()
        queue = sharing.pool._queue(sharing.grader)
        queue._thread.submit(submitted.wait)
        futures = [sharing.submit(attempts) for _ in range(50)]
        submitted.set()
        expected = pool.submit(attempts).result()
        assert all(future.result() == expected for future in futures)
        assert queue.processes._threads


def test_a_grade_holds_the_outcome_the_answer_and_how_it_was_given(pool):
    responses = [(r"\boxed{7}", "stop"), (" 8", "stop"), ("So 7", "length"), (r"\boxed{@}", None)]
    assert pool.submit([Attempt(text, "7", reason) for text, reason in responses]).result() == [
        Grade(Outcome.CORRECT, "7"),
        Grade(Outcome.WRONG, "8", unboxed=True),
        Grade(Outcome.UNANSWERED, truncated=True),
        Grade(Outcome.UNREADABLE, "@"),
    ]
    assert pool.submit([]).result() == []


@pytest.mark.parametrize("name", ["math", "multiple-choice"])
def test_boxed_only_leaves_other_answers_unanswered(name):
    attempts = [Attempt(text, "B", "stop") for text in (r"\boxed{B}", "The answer is B.")]
    with Grading(find_grader(name, boxed_only=True)) as strict:
        assert outcomes(strict, attempts) == [Outcome.CORRECT, Outcome.UNANSWERED]


def test_each_distinct_pair_is_judged_once_whatever_the_threads(pool, monkeypatch):
    sent = []
    run = Processes.run
    monkeypatch.setattr(Processes, "run", lambda p, jobs, *_: (sent.extend(jobs), run(p, jobs)))
    attempts = [Attempt(rf"Try {n}: \boxed{{\sqrt{{98}}}}", r"7\sqrt2", "stop") for n in range(50)]
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda _: outcomes(pool, attempts), range(8)))
    assert results == [[Outcome.CORRECT] * 50] * 8
    assert len(sent) == 1


def test_a_script_without_a_main_guard_grades_plain_answers_without_sympy_or_a_process(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, psutil\n"
        "from passk_eval.grading.grade import Attempt\n"
        "from passk_eval.grading.pool import GradingPool\n"
        "from passk_eval.grading.catalog import find_grader\n"
        "math = find_grader()\n"
        "with GradingPool() as pool:\n"
        "    pool.check_golds(math, [Attempt('', '56')])\n"
        "    answers = [' 56', ' 57', '112/2', 'x+1', '2\\\\sqrt{3}']\n"
        "    grades = pool.grade(math, [Attempt(a, '56') for a in answers])\n"
        "    print(*[grade.outcome for grade in grades])\n"
        "    print(len(psutil.Process().children()))\n"
        "    [grade] = pool.grade(math, [Attempt('x+x', '2x')])\n"
        "    print(grade.outcome, 'sympy' in sys.modules)\n"
    )
    printed = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert printed.stdout == "correct wrong correct wrong wrong\n0\ncorrect False\n"


def test_an_endless_comparison_times_out_and_spares_the_others():
    attempts = [Attempt(text, "2x", "stop") for text in (SLOW, "x+x", SLOW)]
    with limited_queue(find_grader(), cpu_seconds=1.5) as limited:
        assert outcomes(limited, attempts) == [
            Outcome.TIMED_OUT,
            Outcome.CORRECT,
            Outcome.TIMED_OUT,
        ]


def test_time_spent_waiting_for_a_busy_machine_does_not_count(tmp_path):
    with limited_queue(plugin(tmp_path, "time.sleep(1); return True")) as patient:
        assert outcomes(patient, [Attempt("a", "a")]) == [Outcome.CORRECT]


def test_the_cpu_limit_stops_a_computation_that_never_returns_to_python(tmp_path):
    spec = plugin(tmp_path, "return response == gold or sum(range(10**15)) > 0")
    with limited_queue(spec) as limited:
        grades = outcomes(limited, [Attempt(text, "a") for text in "aba"])
    assert grades == [Outcome.CORRECT, Outcome.TIMED_OUT, Outcome.CORRECT]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory limit")
def test_memory_is_limited(tmp_path):
    spec = plugin(tmp_path, "return len(bytearray(1 << 30)) > 0")
    with limited_queue(spec) as limited, pytest.raises(PasskError, match="MemoryError"):
        limited.submit([Attempt("a", "a")]).result()


def test_a_process_killed_from_outside_costs_no_verdict(tmp_path):
    mark = str(tmp_path / "killed")
    body = f"return os.path.exists({mark!r}) or (os.mkdir({mark!r}), signal.raise_signal(9))"
    with Grading(plugin(tmp_path, body)) as pool:
        assert outcomes(pool, [Attempt("a", "a")]) == [Outcome.CORRECT]


@pytest.mark.parametrize(
    ("body", "message"), [("os._exit(3)", "died three times"), ("time.sleep(60)", "no reply")]
)
def test_a_grader_that_dies_or_stalls_is_an_error(tmp_path, body, message):
    queue = limited_queue(plugin(tmp_path, body), stall_seconds=2 if "sleep" in body else 900)
    with queue as pool, pytest.raises(PasskError, match=message):
        pool.submit([Attempt("a", "a")]).result()


def test_leaving_the_pool_ends_its_work(tmp_path):
    with Grading(plugin(tmp_path, "time.sleep(60)")) as pool:
        pool.check_golds([Attempt("", "a")])
        future = pool.submit([Attempt("a", "a")] * 100)
    with pytest.raises(PasskError, match="stopped"):
        future.result(timeout=0)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a process ends after its task")
def test_processes_die_with_their_parent(tmp_path):
    spec = plugin(tmp_path, "print(os.getpid(), flush=True); time.sleep(60)")
    code = (
        "from passk_eval.grading.grade import Attempt\n"
        "from passk_eval.grading.pool import GradingPool\n"
        "from passk_eval.grading.catalog import find_grader\n"
        f"GradingPool().grade(find_grader({spec.name!r}), [Attempt('a', 'a')])"
    )
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE) as parent:
        worker = psutil.Process(int(parent.stderr.readline()))
        assert os.getpgid(worker.pid) != os.getpgid(parent.pid)  # So Ctrl-C passes it by.
        parent.send_signal(signal.SIGKILL)
        started = time.monotonic()
        parent.stderr.read()  # Ends when the worker, which shares the pipe, is gone.
    assert time.monotonic() - started < 30


@pytest.mark.parametrize(
    ("gold", "reason"),
    [
        (" ", "empty"),
        ("nan", "empty"),
        (r"\frac{1}{", "not valid LaTeX"),
        (r"\frac{1}", "not valid LaTeX"),
        ("???", "not valid LaTeX"),
        ("3 +", "not valid LaTeX"),
        ("\x0crac{1}{2}", "control character"),
        ("We add the two. Then " * 20, "worked solution"),
    ],
)
def test_unusable_golds_are_refused_by_name(pool, gold, reason):
    attempts = [Attempt("", g, benchmark="mine", id=str(n)) for n, g in enumerate(["1", gold])]
    with pytest.raises(PasskError, match=f"of mine problem 1\\..*{reason}"):
        pool.check_golds(attempts)


def test_a_gold_that_only_its_own_text_matches_is_noted(pool, caplog):
    gold = r"x \equiv 3 \pmod{7}"
    with caplog.at_level("INFO"):
        pool.check_golds([Attempt("", gold, benchmark="mine", id="4")])
    assert "mine problem 4" in caplog.text
    assert outcomes(pool, [Attempt(r"\boxed{x\equiv3\pmod{7}}", gold)]) == [Outcome.CORRECT]


def test_bad_settings_are_refused(pool):
    with pytest.raises(PasskError, match="at least 1"):
        Grading(find_grader(), workers=0)
    with pytest.raises(PasskError, match="no grader named 'maths'"):
        Grading(find_grader("maths"))
    with pytest.raises(PasskError, match="relative_tolerance is 'loose'"):
        pool.submit([Attempt("1", "1", details={"relative_tolerance": "loose"})]).result()
