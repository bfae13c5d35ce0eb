"""A judge model as a plug-in: many calls at once, each made once, and no verdict from a failure."""

import json
import re
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from passk_eval import PasskError
from passk_eval.grading.catalog import find_grader
from passk_eval.grading.grade import Attempt, Outcome
from passk_eval.grading.grader import Limits
from passk_eval.grading.pool import GradingPool
from tests.fake_server import Answer, FakeServer, completion

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "judge.py"
HEAD = """import asyncio, os
from passk_eval.grading import plugin
plugin._PAUSES = (0, 0)
def note(text):
    with open(os.path.dirname(__file__) + "/calls", "a") as file:
        file.write(text + "\\n")
"""


@pytest.fixture
def plug_in(tmp_path):
    def write(source):
        (tmp_path / "mine.py").write_text(HEAD + source)
        return f"{tmp_path / 'mine.py'}:f"

    return write


@pytest.fixture
def calls(tmp_path):
    def take():
        path = tmp_path / "calls"
        lines = path.read_text().splitlines() if path.exists() else []
        path.unlink(missing_ok=True)
        return lines

    return take


def grades(name, responses, gold="1", workers=1, **changes):
    with GradingPool(workers) as pool:
        grader = replace(find_grader(name), **changes)
        return pool.grade(grader, [Attempt(text, gold, "stop") for text in responses])


def write_rows(path, responses, gold="Paris", problems=8):
    rows = [
        {"id": id, "problem": f"Question {id}?", "gold": gold, "response": text}
        for id in range(problems)
        for text in responses
    ]
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.mark.parametrize(
    ("setting", "most", "workers"), [("", 32, 1), ("CONCURRENCY = 2 + 3", 5, 2)]
)
def test_async_calls_are_open_at_once_up_to_the_limit(plug_in, calls, setting, most, workers):
    # No call ends before the limit has been reached once, so too few at once would hang.
    name = plug_in(f"""{setting}
async def f(response, gold):
    note("+")
    async with asyncio.timeout(60):
        while open(os.path.dirname(__file__) + "/calls").read().count("+") < {most}:
            await asyncio.sleep(0.02)
    await asyncio.sleep(int(response) % 3 / 50)
    note("-")
    return int(response) % 2
""")
    outcomes = [grade.outcome for grade in grades(name, map(str, range(80)), workers=workers)]
    assert outcomes == [Outcome.WRONG, Outcome.CORRECT] * 40
    signs = calls()
    assert max(2 * signs[:end].count("+") - end for end in range(len(signs))) == most


def test_an_imported_async_function_keeps_one_event_loop(plug_in, calls, tmp_path):
    source = "async def f(response, gold):\n    note(str(id(asyncio.get_running_loop())))\n"
    (tmp_path / "inner.py").write_text(HEAD + source + "    return True")
    name = plug_in("from inner import f")
    assert find_grader(name).capacity(2) == (2, 32)
    grades(name, "abcd")
    assert len(set(calls())) == 1


def test_of_open_calls_only_the_one_that_spins_times_out(plug_in):
    name = plug_in("""async def f(response, gold):
    await asyncio.sleep(0.05)
    while response == "spin":
        pass
    return True
""")
    outcomes = [g.outcome for g in grades(name, ["a", "spin", "b"], limits=Limits(0.5))]
    assert outcomes == [Outcome.CORRECT, Outcome.TIMED_OUT, Outcome.CORRECT]


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_failed_call_is_tried_again_and_is_never_a_verdict(plug_in, calls, kind):
    name = plug_in(f"""tries = []
{kind} f(response, gold):
    note(response)
    tries.append(response)
    if response == "bug":
        return misspelt
    if response == "down" or tries.count(response) < 3:
        raise ConnectionError("refused")
    return True
""")
    assert [grade.outcome for grade in grades(name, ["flaky"])] == [Outcome.CORRECT]
    with pytest.raises(PasskError, match=r"failed 3 times on .*ConnectionError: refused"):
        grades(name, ["down"])
    with pytest.raises(PasskError, match=r"failed on .*NameError"):
        grades(name, ["bug"])
    assert calls() == ["flaky"] * 3 + ["down"] * 3 + ["bug"]


def test_each_distinct_answer_is_asked_about_once_and_junk_never(plug_in, calls):
    name = plug_in("def f(answer, gold):\n    note(answer)\n    return answer == gold")
    responses = [
        r"So \boxed{1}",
        "The answer is 1.",
        "<answer>2</answer>",
        "{",
        ":",
        "Hm.\nNo idea.",
    ]
    assert [(grade.outcome, grade.answer) for grade in grades(name, responses * 3)] == [
        *[(Outcome.CORRECT, "1")] * 2,
        (Outcome.WRONG, "2"),
        *[(Outcome.UNANSWERED, None)] * 3,
    ] * 3
    assert sorted(calls()) == ["1", "2"]


def test_an_answer_in_words_reaches_the_judge_whole(plug_in):
    treaty = "the Peace of Westphalia of 1648"
    name = plug_in("def f(answer, gold): return False")
    forms = ["It ended a war.\nThe answer is {}.", "<answer>{}</answer>", '{{"answer": "{}"}}']
    responses = [
        form.format(treaty) for form in [*forms, "<think>Hm.</think>{}.", "**Answer:** {}"]
    ]
    assert {grade.answer for grade in grades(name, responses, "Westphalia")} == {treaty}


def test_a_version_that_is_worked_out_is_part_of_the_identity(plug_in, monkeypatch):
    name = plug_in("VERSION = os.environ['JUDGE']\ndef f(response, gold): return True")
    identities = []
    for model in "ab":
        monkeypatch.setenv("JUDGE", model)
        identities.append(find_grader(name).identity())
    assert identities[0] != identities[1]


def test_a_bad_concurrency_is_refused(plug_in):
    with pytest.raises(PasskError, match="CONCURRENCY is 0"):
        grades(plug_in("CONCURRENCY = 0\nasync def f(response, gold): pass"), "a")


@pytest.mark.parametrize("source", ["r.jsonl", "stored"])
def test_verdicts_are_reused_only_under_the_same_version(cli, plug_in, calls, source):
    write_rows("r.jsonl", ["Paris", "Rome"], problems=2)
    body = "\ndef f(response, gold, id):\n    note(response)\n    return response == gold"

    def asked(version):
        scored = cli("score", source, "--grader", plug_in(version + body), "--format", "json")
        assert scored.json["rows"][0]["estimate"] == 0.5
        return len(calls())

    assert cli("grade", "r.jsonl", "--grader", plug_in(body), "--out", "stored").code == 0
    calls()
    versions = ["", "", "VERSION = 1", "VERSION = 1", "VERSION = 2"]
    assert list(map(asked, versions)) == [4, 4, 4, 0, 4]


@pytest.fixture
def judge_server(monkeypatch):
    asked = []

    class Judge(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            asked.append(body)
            if asked[0] is body:
                self.send_error(503)
                return
            word = "SAME" if "capital of France" in body["messages"][0]["content"] else "DIFFERENT"
            self.send_response(200)
            self.end_headers()
            reply = {"choices": [{"message": {"content": f"Let me see.\n{word}\n"}}]}
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Judge) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("JUDGE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("JUDGE_MODEL", "judge")
        yield asked
        server.shutdown()


def test_the_example_says_how_much_of_a_gain_rests_on_the_judge(cli, judge_server):
    answers = {
        "base": ["Paris", "Rome", "Rome", "Rome"],
        "new": ["Paris", "Paris", "the capital of France", "Rome"],
    }
    for side, texts in answers.items():
        write_rows(f"{side}.jsonl", [f"Try {i}. Answer: {text}" for i, text in enumerate(texts)])
    flags = "--grader", f"{EXAMPLE}:grade", "--workers", 1
    result = cli("compare", "base.jsonl", "new.jsonl", *flags, "-k", 1, "--format", "json").json
    [row] = result["rows"]
    assert (row["difference"], row["candidate_health"]["judge_only"]) == (0.5, 0.25)
    [message] = [each["message"] for each in result["warnings"] if each["code"] == "judge_only"]
    assert "+25.0 points" in message and "pass@1 changes by +25.0" in message
    assert (
        len(judge_server) == 2 * 8 + 1
    )  # Rome is asked about once for both sides; one call failed.

    for side in answers:
        assert cli("grade", f"{side}.jsonl", *flags).code == 0
    runs = sorted(path.parent for path in Path("results/runs").glob("*/manifest.json"))
    stored = cli("compare", *runs, "-k", 1, "--format", "json").json
    assert stored["rows"][0]["candidate_health"]["judge_only"] == 0.25
    assert cli("runs").code == 0
    assert "unchecked_grades" not in [each["code"] for each in stored["warnings"]]
    assert len(judge_server) == 2 * 8 + 1


@pytest.mark.parametrize("test", ["calibrated", "sequential"])
def test_a_gate_that_samples_asks_once_and_says_what_rests_on_the_judge(cli, judge_server, test):
    def reply(body, _):
        is_better = body["model"] == "new" and body["seed"] % 4
        answer = "the capital of France" if is_better else "Rome"
        return Answer(completion(body, f"Try {body['seed']}. Answer: {answer}", tokens=9))

    write_rows("q.jsonl", [""], problems=6)
    server = FakeServer({"base": 0, "new": 0})
    server.script = reply
    command = ["gate", "base", "new", "-b", "q.jsonl", "--server", server.url, "--test", test]
    command += ["--grader", f"{EXAMPLE}:grade", "--workers", 1, "-k", 1, "-n", 32]
    try:
        first = cli(*command, "--format", "json")
        calls = len(judge_server)
        again = cli(*command, "--resume", "--format", "json")
    finally:
        server.stop()
    assert (first.code, again.code) == (0, 0), first.err + again.err
    assert len(judge_server) == calls <= 2 * 6 + 1
    for result in (first.json, again.json):
        [row] = result["rows"]
        [message] = [x["message"] for x in result["warnings"] if x["code"] == "judge_only"]
        # A sequential gate takes the share by problem, and the change by game.
        points = re.search(r"(\S+) points of the change in pass@1", message)[1]
        assert float(points) == pytest.approx(100 * row["difference"], abs=5)
