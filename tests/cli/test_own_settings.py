"""`--for-base` and `--for-candidate`, on a server and on real tiny checkpoints."""

import html
import re
import shlex
from pathlib import Path

import pytest

import passk_eval
from tests.fake_server import FakeServer
from tests.stored_runs import run_folders

GATE = ["-k", 1, "--min-gain=-60", "--format", "json"]
FIXED = [*GATE, "-n", 16, "--test", "calibrated"]


@pytest.fixture
def server():
    served = FakeServer({"m": 0.5, "new": 0.5})
    yield served
    served.stop()


def sent(server, name):
    return {seen.body.get(name) for seen in server.sampled}


def notes(finished):
    assert finished.code != 2, finished.err
    return {each["code"]: each["message"] for each in finished.json["warnings"]}


@pytest.mark.parametrize("test", [FIXED, [*GATE, "--test", "sequential"]])
def test_an_asked_difference_is_sampled_allowed_and_named(cli, server, sums, test):
    own = ["--for-candidate", "top-p=0.5", "--for-candidate", "request-fields.typical_p=0.25"]
    finished = cli("gate", "m", "m", *sums, "--server", server.url, *test, *own)
    assert "top_p=0.5" in notes(finished)["own_settings"] and finished.code == 0
    assert (finished.json["base"], finished.json["candidate"]) == ("m (base)", "m (candidate)")
    assert set(finished.json["waived"]) == {"top-p", "request-fields.typical-p"}
    bodies = {(seen.body.get("top_p"), seen.body.get("typical_p")) for seen in server.sampled}
    assert bodies == {(1, None), (0.5, 0.25)}


def test_people_are_told_of_an_asked_difference_once(cli, server, sums):
    flags = ["--server", server.url, "-n", 2, "--for-base", "top-p=0.5"]
    out = cli("compare", "m", "new", *sums, *flags).out
    assert "As asked, the base alone has top_p=0.5" in out and "differs" not in out


@pytest.mark.parametrize("own", ["system-prompt=Hm.", "prompt-template=So {problem}", "raw=true"])
def test_one_side_may_have_its_own_prompt(cli, server, sums, own):
    finished = cli(
        "gate", "m", "m", *sums[:2], "--server", server.url, *FIXED, "--for-candidate", own
    )
    assert finished.code == 0, finished.err


def test_a_context_that_was_asked_for_may_lower_the_budget(cli, checkpoints, sums, engine):
    own = ["--for-candidate", "engine-options.max_model_len=6"]
    finished = cli("gate", checkpoints[1], checkpoints[1], *sums, *FIXED, *own)
    assert finished.code != 2 and finished.json["waived"] == ["max-tokens"], finished.err


def test_a_setting_that_would_not_reach_its_side_is_refused(cli, server, checkpoints, sums):
    served = ["m", "m", "--server", server.url, "--for-candidate", "engine-options.dtype=half"]
    local = [checkpoints[0], checkpoints[0], "--for-candidate", "request-fields.typical_p=0.5"]
    for sides in (served, local):
        finished = cli("gate", *sides, *sums, *FIXED)
        assert finished.code == 2 and "would not be tested" in finished.err
    assert not server.sampled


def test_a_served_side_with_its_own_concurrency_has_its_own_samples(cli, server, sums):
    flags = [*sums, "--server", server.url, *FIXED, "--for-candidate", "concurrency=2"]
    for runs in (2, 4):
        finished = cli("gate", "m", "m", *flags)
        assert "identical" not in notes(finished) and len(run_folders()) == runs
    assert finished.json["candidate"] == "m (candidate)"


def test_only_the_asked_difference_is_allowed(cli, server, sums):
    served = [*sums, "--server", server.url, "-n", 16]
    assert cli("generate", "m", *served, "--temperature", 0.5, "--out", "old").code == 0
    refused = cli("gate", "old", "new", *served, *FIXED, "--for-candidate", "top-p=0.5")
    assert refused.code == 2 and "pass --allow temperature if" in refused.err
    refused = cli("gate", "old", "new", *served, *FIXED, "--for-base", "temperature=1")
    assert refused.code == 2 and "sampled already" in refused.err


def test_the_base_is_resumed_and_the_candidate_sampled_anew(cli, server, sums):
    Path("passk-eval.toml").write_text("[gate.for-base]\nresume = true\n")
    for _ in range(2):
        assert cli("gate", "m", "new", *sums, "--server", server.url, *FIXED).code == 0
    assert [folder.name.split("-")[0] for folder in run_folders()] == ["m", "new", "new"]
    rows = cli("history", "--format", "json").json["rows"]
    assert [row["cost"]["new_samples"] for row in rows] == [6 * 16, 2 * 6 * 16]


def test_flags_win_over_the_tables_key_by_key(cli, server, sums):
    Path("passk-eval.toml").write_text(
        "request-fields = {a = 1}\n[for-candidate]\ntemperature = 0.3\n"
        "[for-candidate.request-fields]\nb = 2\nc = 3\n"
    )
    flags = ["--server", server.url, "-n", 2, "--for-candidate", "request-field.c=4"]
    assert cli("compare", "m", "new", *sums, *flags).code == 0
    names = "model", "temperature", "a", "b", "c"
    bodies = {tuple(map(seen.body.get, names)) for seen in server.sampled}
    assert bodies == {("m", 1, 1, None, None), ("new", 0.3, 1, 2, 4)}


def test_a_local_base_meets_a_served_candidate_whose_secrets_stay_out(
    cli, server, sums, checkpoints, engine
):
    url = server.url.replace("//", "//user:hunter2@")
    own = [f"server={url}", "request-fields.api_key=hunter2", "temperature=0.9"]
    flags = [word for each in own for word in ("--for-candidate", each)]
    command = ["gate", checkpoints[0], "new", *sums, *FIXED, "--allow-mismatch"]
    finished = cli(*command, *flags, "--html", "gate.html")
    assert "temperature=0.9" in notes(finished)["own_settings"]
    assert engine.loads == 1 and sent(server, "model") == {"new"}
    page = Path("gate.html").read_text()
    assert "hunter2" not in finished.out + page + cli("history", "--format", "json").out
    words = shlex.split(html.unescape(re.search(r"&amp;&amp;\n(passk-eval [^<]*)", page)[1]))
    assert "resume=true" in words


@pytest.mark.parametrize("setting", ["engine-options.dtype=bfloat16", "backend=transformers"])
def test_an_engine_change_gets_samples_of_its_own(cli, checkpoints, sums, engine, setting):
    model = checkpoints[1]
    flags = [*sums, *GATE, "--test", "sequential", "--for-candidate", setting]
    finished = cli("gate", model, model, *flags)
    assert finished.code == 0 and "identical" not in notes(finished)
    assert len(run_folders()) == 2
    assert (
        cli("gate", model, model, *flags, "--no-generate").json["checks"] == finished.json["checks"]
    )


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("temperatur=1", "Did you mean temperature?"),
        ("grader=math", "Give it for both"),
        ("temperature.x=1", "no sampling"),
        ("temperature=hot", "in --for-base, temperature must be a number"),
        ("top-p=2", "in --for-base, --top-p is 2"),
        ("temperature", "KEY=VALUE"),
    ],
)
def test_a_bad_setting_is_refused(cli, setting, message):
    finished = cli("compare", "a", "b", "--for-base", setting)
    assert finished.code == 2 and message in finished.err


def test_in_python_they_are_options(cli, server, sums):
    options = passk_eval.Options(
        benchmarks=sums[1], server=server.url, n=2, for_base={"request_fields": {"a": 1}, "n": 3}
    )
    comparison = passk_eval.compare("m", "new", options=options)
    assert sent(server, "a") == {1, None} and len(server.sampled) == 6 * (3 + 2)
    assert "own_settings" in [each.code for each in comparison.warnings]
    with pytest.raises(passk_eval.PasskError, match="are for compare"):
        passk_eval.score("m", options=options)


def test_the_default_key_goes_to_no_second_host(cli, server, sums, monkeypatch):
    other = FakeServer({"new": 0.5})
    monkeypatch.setenv("PASSK_EVAL_API_KEY", "sk-for-the-base")
    flags = ["--server", server.url, "--for-candidate", f"server={other.url}", "-n", 1]
    cli("compare", "m", "new", *sums, *flags)
    other.stop()
    assert not any("sk-for" in str(seen.headers) for seen in other.seen)
