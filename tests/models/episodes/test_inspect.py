import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.fake_server import Answer, completion, error
from tests.stored_runs import run_folders, samples_of

pytestmark = pytest.mark.skipif(not find_spec("inspect_ai"), reason="needs the inspect extra")

TASK = """
import asyncio
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import CachePolicy, GenerateConfig
from inspect_ai.scorer import Score, accuracy, includes, model_graded_qa, scorer
from inspect_ai.solver import generate, solver
from inspect_ai.util import time_limit

@scorer(metrics=[accuracy()])
def giving(value):
    async def score(state, target):
        return Score(value=value)
    return score

@solver
def troubled():
    tried = set()
    async def solve(state, generate):
        if state.sample_id == "slow":
            with time_limit(0.1):
                await asyncio.sleep(60)
        if state.sample_id == "crashing" and not tried:
            tried.add(1)
            raise OSError("the sandbox is gone")
        while state.sample_id == "endless":
            state = await generate(state)
        return await generate(state)
    return solve

@task
def sums(level=1):
    return Task({})
"""
ONE_SUM = "[Sample('1+2=', target='ANSWER: 3', id=1)]"


@pytest.fixture(autouse=True)
def _inspect_keeps_to_the_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def task(served, write):
    def run(arguments, *words):
        write("mine.py", TASK.format(arguments))
        return served(*words, "-b", "inspect:mine.py@sums")

    return run


def test_a_task_with_a_tool_reaches_a_sequential_verdict(served, server, examples, monkeypatch):
    server.key = "sk-served-51c0ffee"
    monkeypatch.setenv("PASSK_EVAL_API_KEY", server.key)
    command = [
        "gate",
        "weak",
        "strong",
        "-b",
        f"inspect:{examples}/task.py@sums",
        "-T",
        "largest=4",
    ]
    command += ["--test", "sequential", "-k", 1, "--min-gain", 5, "--concurrency", 8]
    done = served(*command)
    assert (done.code, done.json["warnings"]) == (0, []), done.err
    assert set("".join(samples_of(run_folders()[0]).id)) == set("0123+")
    first = samples_of(run_folders()[0]).iloc[0]
    a, b = first.id.split("+")
    assert f'-> add({{"a": {a}, "b": {b}}})\n\n[tool]\n{int(a) + int(b)}' in first.response
    assert first.tokens == 2
    files = [each for each in Path().rglob("*") if each.is_file()]
    assert not [each for each in files if server.key.encode() in each.read_bytes()]
    assert served(*command, "--resume").json["cost"]["new_samples"] == 0


def test_a_cache_and_a_fixed_seed_of_the_task_make_no_copies(task, server):
    arguments = (
        f"{ONE_SUM}, solver=generate(cache=CachePolicy(per_epoch=False)), scorer=includes(), "
        "epochs=3, config=GenerateConfig(seed=1, temperature=0, cache=True)"
    )
    done = task(arguments, "generate", "strong", "-n", 6, "--concurrency", 1, "--top-k", 9)
    assert done.code == 0, done.err
    sent = [seen.body for seen in server.sampled]
    assert len({body["seed"] for body in sent}) == len(sent) == 6
    assert {(x["temperature"], x["top_k"], x.get("max_tokens")) for x in sent} == {(1, 9, None)}


def test_crashes_retries_and_limits_are_recorded(task, server, cli):
    def drop_once(body, tries):
        if "2+2" in body["messages"][0]["content"] and not dropped:
            dropped.append(body)
            return error(500)
        return server.with_tools(body, tries)

    dropped, server.script, server.rates["strong"] = [], drop_once, 1
    ids = {"calm": 1, "crashing": 1, "dropped": 2, "endless": 1, "slow": 1}
    samples = (
        f"[Sample(f'{{n}}+2=', target=f'ANSWER: {{n + 2}}', id=id) for id, n in {ids}.items()]"
    )
    limits = "message_limit=4, fail_on_error=True, score_on_error=True"
    arguments = f"{samples}, solver=troubled(), scorer=includes(), {limits}"
    done = task(arguments, "generate", "strong", "-n", 1)
    assert done.code == 0, done.err
    [run] = run_folders()
    assert list(samples_of(run).finish_reason) == ["stop", "stop", "stop", "length", "time_limit"]
    counts = [json.loads(x) for x in cli("score", run, "--format", "counts").out.splitlines()]
    counts = [row for row in counts if "id" in row]
    assert [row["c"] for row in counts] == [1, 1, 1, 1, 0]
    assert [row["health"]["redrawn"] for row in counts] == [0, 1, 1, 0, 0]
    assert counts[-1]["health"]["timed_out"] == 1


@pytest.mark.parametrize(
    ("scorer", "told"),
    [
        ("giving('P')", "--score-threshold"),
        ("giving(float('nan'))", "crashed 3 times"),
        ("model_graded_qa()", "would judge itself"),
    ],
)
def test_what_is_no_verdict_is_refused(task, scorer, told):
    done = task(f"{ONE_SUM}, scorer={scorer}", "generate", "weak", "-n", 1)
    assert (done.code, told in done.err) == (2, True), done.err
    assert not list(Path().rglob("samples/*.parquet"))


def test_a_threshold_and_the_task_are_conditions(task, cli):
    def run(more, *flags):
        arguments = f"{ONE_SUM}, scorer=giving('P'){more}"
        done = task(arguments, "generate", "weak", "-n", 1, *flags)
        return done.json["rows"][0]["run"]

    first = run("", "--score-threshold", 0.5)
    second = run(", version=2", "--score-threshold", 1, "-T", "level=2")
    done = cli("compare", first, second, "-b", "inspect:mine.py@sums", "--format", "json")
    assert (done.json["rows"][0]["base"], done.json["rows"][0]["candidate"]) == (1, 0)
    for part in ("version", "sha256", "threshold", "arguments level"):
        assert f"runner {part} differs" in done.out


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (["-b", "inspect:absent.py"], "no file absent.py"),
        (["-b", "inspect:mine.py@other"], "failed to load"),
        (["-b", "inspect:nothing/at_all"], "inspect:PACKAGE/NAME"),
        (["-b", "inspect:mine.py", "-T", "levle=2"], "no argument levle"),
        (["-b", "inspect:mine.py", "-b", "arithmetic"], "each kind a command"),
        (["-b", "arithmetic", "-T", "level=2"], "-T is for"),
    ],
)
def test_refusals_before_any_episode(served, write, words, told):
    write("mine.py", TASK.format(f"{ONE_SUM}, scorer=includes()"))
    assert told in served("score", "weak", *words).err


@pytest.mark.skipif(not find_spec("inspect_evals"), reason="needs inspect-evals")
def test_our_score_on_a_task_of_inspect_evals_is_inspects_own(served, server, cli):
    """Its data comes with the package. Replies follow from the question, so both get the same."""

    def read_then_quote(body, tries):
        messages = body["messages"]
        if messages[-1]["role"] != "tool":
            arguments = {"key": max(messages[1]["content"].strip("?").split(), key=len)}
            function = {"name": "memory_read", "arguments": json.dumps(arguments)}
            calls = [{"id": "1", "type": "function", "function": function}]
            reply = completion(body, None, "tool_calls", role="assistant", tool_calls=calls)
        else:
            reply = completion(body, messages[-1]["content"], role="assistant")
        reply["usage"] |= {"prompt_tokens": 1, "total_tokens": 2}
        return Answer(reply | {"model": "weak"})

    server.script = read_then_quote
    name = "inspect_evals/agent_threat_bench_memory_poison"
    oracle = f"""if True:
        import inspect_ai, json
        [log] = inspect_ai.eval({name!r}, model="openai-api/local/weak", display="none",
            model_base_url={server.url!r}, model_args={{"api_key": "none"}}, ctl_server=False)
        scores = {{x.id: int([*x.scores.values()][0].value["utility"] == "C") for x in log.samples}}
        print(json.dumps([log.results.scores[0].metrics["accuracy"].value, scores]))
    """
    accuracy, by_id = json.loads(subprocess.check_output([sys.executable, "-c", oracle]))
    done = served("score", "weak", "-b", f"inspect:{name}", "-n", 2, "--scorer", "utility")
    assert done.code == 0, done.err
    assert 0 < accuracy < 1
    assert done.json["rows"][0]["estimate"] == pytest.approx(accuracy)
    assert {
        x["id"]: x["c"] // 2 for x in cli("show", run_folders()[0], "--format", "json").json["rows"]
    } == by_id
