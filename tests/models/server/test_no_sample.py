"""What a server failed to answer is never a wrong answer."""

from pathlib import Path

import pytest

from tests.fake_server import Answer, completion
from tests.stored_runs import run_folders, samples_of

GIVING_UP = {
    "null content": lambda body: completion(body, None, tokens=0),
    "blank content": lambda body: completion(body, " ", tokens=0),
    "no usage": lambda body: completion(body, "") | {"usage": None},
    "no content at the limit": lambda body: completion(body, "", "length", tokens=0),
    **{
        reason: lambda body, reason=reason: completion(body, "So the", reason, tokens=2)
        for reason in ("cancelled", "insufficient_system_resource", "content_filter", "Sleepy")
    },
}


@pytest.fixture
def gate(cli, serve, problems):
    """Both models are always right, so only a stored failure could make the candidate better."""
    server = serve(base=1, candidate=1)

    def run(script, *flags):
        server.script = lambda body, tries: body["model"] == "base" and script(body, tries)
        asked = ["--server", server.url, "-n", 40, "-k", 1, "--test", "calibrated"]
        return cli("gate", "base", "candidate", *problems, *asked, *flags)

    return run


def stored_responses():
    runs = [run for run in run_folders() if any(Path(run).glob("*/samples/*"))]
    return [text for run in runs for text in samples_of(run).response]


def test_passing_failures_of_the_base_are_no_gain(gate):
    kinds = list(GIVING_UP.values())

    def fail_once(body, tries):
        return not tries and Answer(kinds[body["seed"] % len(kinds)](body))

    done = gate(fail_once)
    assert done.code == 1, done.err
    assert [text[:4] for text in stored_responses()] == ["Seed"] * 160
    assert "incomplete reply 88" in done.err  # With the probe's 8.


@pytest.mark.parametrize("kind", GIVING_UP)
def test_a_lasting_failure_stops_the_gate_and_is_named(gate, kind):
    done = gate(
        lambda body, _: body["seed"] % 8 == 0 and Answer(GIVING_UP[kind](body)), "--retry-for", 0.05
    )
    assert done.code == 2
    assert ("no content and no tokens" if " " in kind else kind) in done.err
    assert all(text.startswith("Seed") for text in stored_responses())


def test_what_a_model_chose_to_say_is_a_sample(generate, server):
    endings = [
        ("", "stop", 1),
        (None, "stop", 9),
        ("a", "END_TURN", 0),
        ("b", "max_tokens", 1),
    ]
    server.script = lambda body, _: Answer(completion(body, *endings[body["seed"] % 4]))
    stored = samples_of(generate().json["rows"][0]["run"])
    assert len(server.sampled) == 8
    assert set(zip(stored.response, stored.finish_reason, strict=True)) == {
        ("", "stop"),
        ("a", "stop"),
        ("b", "length"),
    }


def test_a_sequential_gate_retries_in_every_round(cli, serve, problems):
    server = serve(base=1, candidate=1)
    server.script = lambda body, tries: not tries and Answer(GIVING_UP["cancelled"](body))
    flags = ["--server", server.url, "-k", 1, "--test", "sequential", "--budget", 400]
    done = cli("gate", "base", "candidate", *problems, *flags)
    assert done.code == 1, done.err
    assert all(text.startswith("Seed") for text in stored_responses())


def test_weights_that_are_swapped_between_two_rounds_stop_the_gate(cli, serve, problems):
    def swap_during_the_candidates_turn(body, tries):
        if body["model"] == "candidate":
            base.card = {"root": "/checkpoints/200"}

    base, candidate = serve(base=1), serve(candidate=1)
    base.card, candidate.script = {"root": "/checkpoints/100"}, swap_during_the_candidates_turn
    servers = ["--server", base.url, "--server", candidate.url]
    done = cli("gate", "base", "candidate", *problems, *servers, "-k", 1, "--test", "sequential")
    assert done.code == 2
    assert "loaded from another path" in done.err
