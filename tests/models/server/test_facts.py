"""What a replica reports of each sample, and of its server's randomness."""

import queue
import random
from pathlib import Path

import pytest

from passk_eval.models.engine import Died, Finished, Probed, Request, Task
from passk_eval.models.server.endpoint import parse_url
from passk_eval.models.server.model import ServerModel
from passk_eval.options import Options
from tests.fake_server import Answer, completion, error
from tests.stored_runs import run_folders

BUDGET = 50
REASONED = {"reasoning_tokens": 8}
LONG = "Let me think about this at some length. " * 4


@pytest.fixture
def draw(server):
    """The samples of some problems, and all that the probe said."""

    def run(script, n=1, problems=1, **options):
        server.script = script
        options = Options(concurrency=1, **options)
        [replica] = ServerModel("model", "model", parse_url(server.url), options).replicas(
            1, Path()
        )
        events = queue.SimpleQueue()
        replica.start(events.put)
        for number in range(problems):
            asked = {"prompt": [{"role": "user", "content": f"{number}+1"}], "token_ids": ()}
            task = Task(number=number, name="p", max_tokens=BUDGET, stop=(), first_seed=0, **asked)
            replica.send([Request(task, range(n))])
        samples, probes = [], []
        while len(samples) < n * problems:
            event = events.get(timeout=60)
            if isinstance(event, Died):
                break
            if isinstance(event, Finished):
                samples += event.samples
            if isinstance(event, Probed):
                probes.append(event.random)
        replica.close()
        return samples, probes

    return run


FIRST_TRIES = {
    "500": (lambda body: error(500), True),
    "502": (lambda body: error(502), True),
    "503 from a gateway": (lambda body: error(503), True),
    "504": (lambda body: error(504), True),
    "408": (lambda body: error(408), True),
    "time-out": (lambda body: Answer(delay=60), True),
    "dropped": (lambda body: Answer(completion(body, "half"), cut=True), True),
    "aborted": (lambda body: Answer(completion(body, "half", "abort")), True),
    "429": (lambda body: error(429), False),
    "503 with a wait": (lambda body: error(503, headers={"Retry-After": 0.01}), False),
    "a strict server": (lambda body: "min_p" in body and error(400, "unknown min_p"), False),
}


@pytest.mark.parametrize("kind", FIRST_TRIES)
def test_a_sample_is_redrawn_if_the_server_may_have_begun_an_earlier_try(draw, kind):
    fail, redrawn = FIRST_TRIES[kind]
    samples, _ = draw(
        lambda body, tries: body["seed"] == 1 and not tries and fail(body), 3, request_timeout=2
    )
    assert [sample.redrawn for sample in samples] == [False, redrawn, False]


@pytest.mark.parametrize("status", [404, 429, 503])
@pytest.mark.parametrize(("answers_take", "redrawn"), [(0, True), (1, False)])
def test_a_refusal_that_takes_longer_than_any_answer_may_follow_a_try(
    draw, server, status, answers_take, redrawn
):
    def script(body, tries):
        if body["seed"] == 1 and not tries:
            return error(status, delay=0.5, headers={"Retry-After": 0.01})
        return server.properly(body, delay=answers_take * (not tries))

    samples, _ = draw(script, 2)
    assert [sample.redrawn for sample in samples] == [False, redrawn]


def reply(content, finish="stop", tokens=9, choice=(), usage=(), **message):
    def script(body, tries):
        whole = completion(body, content, finish, tokens, **message)
        whole["choices"][0].update(choice)
        whole["usage"].update(usage)
        return Answer(whole)

    return script


@pytest.mark.parametrize(
    ("script", "finish", "tokens"),
    [
        (reply(None, reasoning_content="It is 3."), "reasoning_only", 9),
        (reply("\n\n", reasoning="It is 3."), "reasoning_only", 9),
        (reply([{"type": "thinking", "thinking": [{"text": "3"}]}]), "reasoning_only", 9),
        (reply(None, reasoning_details=[{"type": "reasoning.encrypted"}]), "reasoning_only", 9),
        (reply("", usage={"completion_tokens_details": REASONED}), "reasoning_only", 9),
        (reply("3", usage={"completion_tokens_details": REASONED}), "stop", 9),
        (reply(None, "length", BUDGET, reasoning="It is"), "length", BUDGET),
        (reply(None, "stop", BUDGET, reasoning="It is"), "length", BUDGET),
        (reply("3", reasoning="It is 3.", tool_calls=[]), "stop", 9),
        (reply("It is", "stop", BUDGET), "length", BUDGET),
        (reply("3", "stop", BUDGET, choice={"stop_reason": None}), "stop", BUDGET),
        (reply("3", "stop", BUDGET - 1), "stop", BUDGET - 1),
        (reply("3", "stop", 4 * BUDGET), "stop", 4 * BUDGET),
        (reply("3", usage={"prompt_tokens": 10, "total_tokens": 310}), "stop", 300),
    ],
)
def test_how_a_reply_ended_and_its_true_length(draw, script, finish, tokens):
    [sample], _ = draw(script)
    assert (sample.finish_reason, sample.tokens) == (finish, tokens)


CALL = {"name": "add", "arguments": "{}"}


@pytest.mark.parametrize(
    "script",
    [
        reply(None, "tool_calls", tool_calls=[{"function": CALL}]),
        reply("Let me look.", "stop", tool_calls=[{"function": CALL}]),
        reply(None, "length", tool_calls=[{"function": CALL}]),
        reply(None, "stop", function_call=CALL),
        reply("", "TOOL_USE"),
        reply([{"type": "tool_use", **CALL}], "end_turn"),
    ],
)
def test_a_tool_call_is_refused_and_never_stored(generate, server, script):
    server.script = script
    done = generate("--concurrency", 1)
    assert (done.code, len(server.sampled)) == (2, 1)
    assert "is a tool call" in done.err and "--runner" in done.err
    assert not [part for run in run_folders() for part in run.glob("*/samples/*")]


def texts(cool, hot):
    """A server with that many texts for a prompt at temperature 1, and at 2."""

    def script(body, tries):
        pool = hot if body["temperature"] > 1 else cool
        number = random.Random(body["seed"]).randrange(pool)
        return Answer(completion(body, f"{LONG}{body['temperature']} {number}"))

    return script


@pytest.mark.parametrize(
    ("script", "found"),
    [
        (texts(1, 10**9), [True]),
        (texts(3, 10**9), [True]),
        (reply(LONG), [False]),
        (reply("3"), []),
        (texts(3, 3), []),
        (texts(24, 24), []),
        (lambda body, _: error(400) if body["temperature"] > 1 else reply(LONG)(body, 0), []),
    ],
    ids=["collapsed", "narrow", "cache", "short", "3 cached", "24 cached", "refuses heat"],
)
def test_only_copies_that_vanish_at_a_high_temperature_pass_the_probe(draw, script, found):
    assert draw(script, n=64, problems=4)[1] == found


def test_the_probe_outlasts_a_gateway_that_drops_replies(draw):
    def script(body, tries):
        drops = body["temperature"] > 1 and body["seed"] % 2
        return error(502) if drops else texts(1, 10**9)(body, tries)

    assert draw(script, n=4)[1] == [True]


def test_samples_without_copies_cost_no_probe(draw, server):
    assert draw(texts(10**9, 1), n=64)[1] == []
    assert len(server.sampled) == 64
