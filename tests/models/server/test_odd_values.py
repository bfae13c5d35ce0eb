"""No value of a flag or of a reply's field leads to an unexpected error."""

import math

import pytest

from passk_eval.errors import PasskError
from passk_eval.models.server import client
from passk_eval.models.server.endpoint import parse_url
from tests.fake_server import Answer, completion, error
from tests.stored_runs import samples_of

ODD = [2**40, 10**400, -1, math.inf, math.nan, 1.5, True, "\ud800", [[]], {"a": 1}]


@pytest.mark.parametrize(
    "flags",
    [
        ["--request-timeout", "inf", "--retry-for", "inf"],
        ["--request-timeout", "1e308", "--retry-for", "1e308"],
    ],
    ids=str,
)
def test_no_time_limit_is_a_time_limit_like_any_other(generate, server, flags):
    trouble = error(504, headers={"Retry-After": "1e300"})
    server.script = lambda body, tries: None if tries else trouble
    assert generate(*flags, n=1).code == 0


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--request-timeout", "nan"),
        ("--retry-for", "nan"),
        ("--retry-for", "-inf"),
        ("--concurrency", 2**40),
        ("--request-field", "length_penalty=NaN"),
        ("--request-field", 'logit_bias={"7": -1e999}'),
        ("--template-option", "depth=Infinity"),
    ],
)
def test_an_impossible_value_is_refused_by_its_flag(generate, server, flag, value):
    done = generate(flag, value)
    assert (done.code, server.sampled) == (2, [])
    assert done.err.startswith(f"Error: {flag} ")


def test_a_host_name_that_cannot_be_looked_up_is_refused():
    with pytest.raises(PasskError, match="no HTTP address"):
        parse_url(f"http://{'a' * 64}:8000/v1")


def test_a_count_of_tokens_that_cannot_be_true_loses_no_sample(generate, server):
    counts = [*ODD, 7.0]
    server.script = lambda body, _: Answer(
        completion(body, str(body["seed"]), tokens=counts[body["seed"] % len(counts)])
    )
    done = generate(n=len(counts))
    assert sorted(samples_of(done.json["rows"][0]["run"]).tokens) == [0] * 2 * len(ODD) + [7, 7]


@pytest.mark.parametrize("odd", ODD, ids=lambda odd: ascii(odd)[:12])
@pytest.mark.parametrize("maker", ["vllm", "llamacpp", "sglang"])
def test_whatever_a_server_says_of_itself_is_survived(cli, server, maker, odd):
    server.card = dict.fromkeys(("max_model_len", "parent", "aliases", "root"), odd)
    server.card["owned_by"] = maker
    said = dict.fromkeys(("version", "build_info", "total_slots", "model_path", "prompt"), odd)
    said |= {"weight_version": odd, "text": odd}
    said |= {"default_generation_settings": {"n_ctx": odd}, "tokens": [odd]}
    routes = ("/version", "/props", "/metrics", "/tokenize", "/detokenize", "/apply-template")
    routes += ("/weight_info", "/model_info")
    server.routes = dict.fromkeys(routes, lambda body: Answer(said))
    done = cli(
        "generate", "model", "--server", server.url, "-b", "arithmetic", "--limit", 1, "-n", 1
    )
    assert done.code == 0, done.err


def test_an_enormous_reply_is_not_read_to_its_end(generate, server, monkeypatch):
    monkeypatch.setattr(client, "_LONGEST_REPLY", 1 << 20)
    server.script = lambda body, tries: Answer(completion(body, "a" * (2 << 20)))
    done = generate(n=1)
    assert done.code == 2
    assert "enormous reply (over 1 MiB)" in done.err


def test_a_date_beyond_the_calendar_is_no_wait():
    assert client.retry_after("Mon, 1 Jan 99999999999999999999 00:00:00 GMT") == 0
