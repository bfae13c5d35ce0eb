"""A real vLLM server, which serves a tiny model behind a key."""

import json
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from benchmarks.vllm_server import VllmServer
from passk_eval.models.server import replica
from tests.stored_runs import assert_each_sample_once, run_folders, samples_of
from tests.tiny_models import ASKING, SUMS, write_sums

pytestmark = pytest.mark.vllm

KEY = "sk-test-real-7d41c09e"


@pytest.fixture(scope="module")
def vllm(checkpoints, tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    model = shutil.copytree(checkpoints[0], folder / "model")
    # The server fills omitted fields from this file, which would make all samples alike.
    (model / "generation_config.json").write_text(json.dumps({"do_sample": True, "top_k": 1}))
    for file in model.glob("*token*.json"):
        file.write_text(file.read_text().replace("<pad>", "[/THINK]"))
    arguments = ["--served-model-name", "tiny", "twin", "--api-key", KEY]
    arguments += ["--enable-auto-tool-choice", "--tool-call-parser", "pythonic"]
    with VllmServer(model, folder / "vllm.log", *arguments) as server:
        yield server


@pytest.fixture
def generate(cli, vllm, tmp_path, monkeypatch):
    monkeypatch.setenv("PASSK_EVAL_API_KEY", KEY)
    flags = ["-b", write_sums(tmp_path / "sums.jsonl"), "--server", vllm.url, "--format", "json"]
    return lambda *more: cli("generate", "tiny", *flags, *more)


def test_a_bad_key_and_a_wrong_name(cli, generate, vllm, monkeypatch):
    assert "It serves tiny" in cli("score", "huge", "--server", vllm.url, "-b", "arithmetic").err
    monkeypatch.setenv("PASSK_EVAL_API_KEY", "wrong")
    assert "were refused" in generate().err


@pytest.mark.parametrize(
    "asking", [[], ["--raw"], ["--raw", "--prompt-template", "<s>{problem}"]], ids=str
)
def test_prompts_and_budgets_are_those_of_the_local_checkpoint(cli, generate, checkpoints, asking):
    flags = [*asking, "--system-prompt", "", "--dry-run"]
    [served] = generate(*flags).json["rows"]
    local = cli("generate", checkpoints[0], "-b", "sums.jsonl", *flags, "--format", "json")
    for key in ("prompt", "prompt_tokens", "most_new_tokens"):
        assert served[key] == local.json["rows"][0][key]


def test_chat_with_a_budget_that_the_context_cuts(generate):
    done = generate("--system-prompt", "", "-n", 1, "--limit", 2)
    assert done.json["rows"][0]["samples"] == 2
    assert "context_limits_budget" in [warning["code"] for warning in done.json["warnings"]]


def test_a_special_token_that_ends_the_reasoning_stays_in_the_text(generate):
    done = generate(*ASKING, "-n", 1, "--request-field", 'logit_bias={"0": 100}')
    assert set(samples_of(done.json["rows"][0]["run"]).response) == {"[/THINK]" * 4}


def test_its_stop_at_exactly_the_budget_is_believed(generate):
    done = generate("--raw", "--stop", r"\n", "--max-tokens", 2, "-n", 8)
    samples = samples_of(done.json["rows"][0]["run"])
    assert "stop" in set(samples.finish_reason[samples.tokens == 2])


def test_copies_at_a_low_temperature_pass_the_probe(generate):
    run = generate(*ASKING, "--temperature", 0.02, "-n", 8).json["rows"][0]["run"]
    assert json.loads(Path(run, "manifest.json").read_text())["random"] is True


def test_a_sequential_gate_reaches_a_verdict_and_replays_it(cli, generate, vllm):
    command = [
        "gate",
        "tiny",
        "twin",
        "-b",
        "sums.jsonl",
        *ASKING,
        "--server",
        vllm.url,
        "--resume",
    ]
    command += ["--test", "sequential", "-k", 2, "--min-gain=-40", "--format", "json"]
    done = cli(*command)
    assert (done.code, done.json["ending"]) == (0, "passed"), done.err
    again = cli(*command).json
    assert (again["checks"], again["cost"]["new_samples"]) == (done.json["checks"], 0)


def test_three_gates_at_once_with_one_killed_give_the_verdicts_of_each_alone(cli, generate, vllm):
    def start(top_k, out):
        command = [sys.executable, "-m", "passk_eval", "gate", "tiny", "tiny", "--out", out]
        command += ["-b", "sums.jsonl", *ASKING, "--server", vllm.url, "--format", "json"]
        command += ["--for-base", "resume=true", "--for-candidate", f"top-k={top_k}"]
        command += ["--test", "sequential", "-k", "1", "--min-gain=-40"]
        command += ["--no-worse", "each:2:50", "--max-length-ratio", "3"]
        return subprocess.Popen(command, stdout=subprocess.PIPE)

    def checks(gate):
        result = json.loads(gate.communicate()[0])
        assert gate.returncode == 0
        return result["checks"]

    with start(10, "shared") as doomed:
        while doomed.poll() is None and not any(Path("shared").glob("*/writer.lease")):
            time.sleep(0.01)
        others = [start(top_k, "shared") for top_k in (11, 12)]
        doomed.kill()
    together = list(map(checks, others))

    assert len(together[0]) == 3
    assert together == [checks(start(top_k, f"alone-{top_k}")) for top_k in (11, 12)]
    assert len(run_folders("shared")) <= 4
    assert len(cli("history", "--out", "shared", "--format", "json").json["rows"]) == 2


@pytest.mark.parametrize(
    "playing",
    [["-b", "sums.jsonl", "--runner", "{}/runner.py:play"], ["-b", "inspect:{}/task.py@sums"]],
    ids=["runner", "inspect"],
)
def test_episodes_reach_a_sequential_verdict(cli, generate, vllm, playing):
    # This model repeats itself, which on six problems would look like a cache.
    write_sums(Path("sums.jsonl"), [(a, b) for a in range(5) for b in range(5)])
    examples = Path(__file__).parents[3] / "docs/examples/episodes"
    command = ["gate", "tiny", "twin", "--server", vllm.url, "--max-tokens", 4, "--concurrency", 8]
    command += ["--test", "sequential", "-k", 1, "--min-gain=-60", "--format", "json"]
    done = cli(*command, *(word.format(examples) for word in playing))
    assert done.code == 0, done.err
    samples = samples_of(run_folders()[0])
    assert samples.response.str.contains(r"(?s)\[user\].*\[assistant\]").all()
    assert samples.tokens.between(1, 4).all()


def test_killing_and_restarting_it_in_mid_run_loses_nothing(generate, vllm, monkeypatch):
    flags = [*ASKING, "-n", 32, "--concurrency", 8]
    calm = generate(*flags, "--out", "calm").json["rows"][0]["run"]
    assert samples_of(calm).groupby("id").response.nunique().min() > 4

    replies, read_reply = [], replica.read_reply
    restart = threading.Thread(target=vllm.start)

    def kill_at_the_fiftieth(*arguments):
        replies.append(read_reply(*arguments))
        if len(replies) == 50:
            vllm.kill()
            restart.start()
        return replies[-1]

    monkeypatch.setattr(replica, "read_reply", kill_at_the_fiftieth)
    done = generate(*flags, "--out", "troubled", "--retry-for", 900)
    restart.join()
    assert done.code == 0, done.err
    assert "no connection" in done.err
    run = done.json["rows"][0]["run"]
    assert_each_sample_once(samples_of(run), len(SUMS), 32)
    assert samples_of(run).equals(samples_of(calm))
