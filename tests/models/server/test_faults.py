"""Whatever goes wrong on the way, a run ends with the samples of an untroubled one, or says why."""

import time
from email.utils import formatdate

import pytest

from passk_eval.models.server.client import error_text, retry_after
from tests.fake_server import Answer, completion, error
from tests.stored_runs import assert_each_sample_once, samples_of

PASSING = {
    "HTTP 429": lambda body: error(429),
    "HTTP 500": lambda body: error(500),
    "HTTP 502": lambda body: Answer("<html>Bad Gateway</html>", 502),
    "HTTP 503": lambda body: error(503),
    "HTTP 504": lambda body: error(504),
    "connection lost": lambda body: Answer(completion(body, "half"), cut=True),
    "incomplete reply: not JSON": lambda body: Answer('{"choices": [{"te'),
    "incomplete reply: no choices": lambda body: Answer({"choices": []}),
    "incomplete reply: aborted": lambda body: Answer(completion(body, "half", "abort")),
    "incomplete reply: unfinished": lambda body: Answer(completion(body, "half", None)),
    "incomplete reply: empty": lambda body: Answer(completion(body, "", tokens=0)),
    "incomplete reply: error": lambda body: Answer(completion(body, "half") | {"error": "lost"}),
    "incomplete reply: endless nesting": lambda body: Answer("[" * 100_000),
}


@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_is_retried_with_the_same_seed_and_counted(generate, server, fault):
    server.script = lambda body, tries: PASSING[fault](body) if tries < 2 else None
    done = generate()
    run = done.json["rows"][0]["run"]
    assert_each_sample_once(samples_of(run), 2, 4)
    assert all(f"Seed {row.seed % 2**31} " in row.response for row in samples_of(run).itertuples())
    # Unless it was turned away, a retry may be a fresh draw: a probe asks for all 8 once more.
    replies = 8 if fault == "HTTP 429" else 16
    assert len(server.sampled) == 3 * replies
    again = f"{fault.partition(':')[0]} {2 * replies}"
    assert f"gave {replies} samples. Requests sent again: {again}." in done.err


def test_retry_after_holds_back_every_request(generate, server):
    def limit_the_first(body, tries):
        if len(server.sampled) == 1:
            return error(429, headers={"Retry-After": 1})
        return server.properly(body, delay=0.3 * (len(server.sampled) == 2))

    server.script = limit_the_first
    assert generate("--concurrency", 2).code == 0
    first, _, *later = server.sampled
    assert min(seen.at for seen in later) - first.at >= 1


def test_a_retry_after_beyond_patience_is_not_slept_through(generate, server):
    server.script = lambda body, tries: error(429, headers={"Retry-After": 7200})
    done = generate()
    assert done.code == 2
    assert "a wait of 2 h" in done.err


def test_a_slow_answer_gets_more_time_and_no_fresh_draw(generate, server):
    server.script = lambda body, tries: server.properly(body, delay=0.7)
    done = generate("--request-timeout", 0.5, n=1)
    assert done.code == 0
    assert len({seen.body["seed"] for seen in server.sampled}) == 2 < len(server.sampled)


def test_an_endless_hang_fails_and_keeps_the_rest(generate, server, tmp_path):
    def hang_on_one(body, tries):
        return Answer(delay=60) if body == server.sampled[0].body else None

    server.script = hang_on_one
    done = generate("--request-timeout", 0.15)
    assert done.code == 2
    assert "--request-timeout" in done.err and "--resume" in done.err
    [run] = (tmp_path / "results/runs").iterdir()
    assert len(samples_of(run)) == 7


def test_a_server_that_never_works_fails_soon_with_its_own_words(generate, server):
    server.script = lambda body, tries: error(500, "CUDA out of memory")
    done = generate()
    assert done.code == 2
    assert "sums, problem p" in done.err and "CUDA out of memory" in done.err


def test_patience_with_an_absent_server_ends(generate, server):
    server.script = lambda body, tries: error(502)
    done = generate("--retry-for", 0.1)
    assert done.code == 2
    assert "--retry-for" in done.err


def test_a_refused_request_is_not_repeated(generate, server):
    server.script = lambda body, tries: error(400, "This model's maximum context length is 9")
    done = generate("--concurrency", 1)
    assert (done.code, len(server.sampled)) == (2, 1)
    assert "Lower --max-tokens" in done.err


def test_a_gateway_that_loses_its_route_in_mid_run_is_waited_for(generate, server):
    server.script = lambda body, tries: error(404) if 2 < len(server.sampled) < 6 else None
    assert generate("--concurrency", 1).code == 0


def test_a_server_that_comes_back_with_other_weights_is_refused(generate, server):
    def swap(body, tries):
        if len(server.sampled) == 3:
            server.card = {"root": "/checkpoints/200"}
            return error(502)
        return None

    server.card, server.script = {"root": "/checkpoints/100"}, swap
    done = generate("--concurrency", 1)
    assert (done.code, len(server.sampled)) == (2, 3)
    assert "loaded from another path" in done.err


def test_a_closed_port_is_named(generate, serve):
    gone = serve()
    gone.stop()
    done = generate(url=gone.url)
    assert done.code == 2
    assert f"{gone.url}: no connection" in done.err


def test_concurrency_is_reached_and_never_passed(generate, server):
    server.script = lambda body, tries: server.properly(body, delay=0.1)
    assert generate("--concurrency", 3, n=6).code == 0
    assert server.most_open == 3


def test_retry_after_is_seconds_or_a_date():
    assert retry_after("2.5") == 2.5
    assert retry_after(formatdate(time.time() + 100, usegmt=True)) == pytest.approx(100, abs=5)
    assert [retry_after(odd) for odd in ("", "soon", "-3", "nan", "inf")] == [0] * 5


@pytest.mark.parametrize(
    "body", ['{"error": {"message": "why"}}', '{"error": "why"}', '{"detail": "why"}', "why"]
)
def test_an_errors_message_is_found(body):
    assert error_text(body) == "why"
