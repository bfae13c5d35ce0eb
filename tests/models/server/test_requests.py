"""What is sent, what is kept, and what is checked before sampling."""

import pytest

from passk_eval.grading.final_part import split_final_part
from passk_eval.models.server.completion import read_reply
from tests.fake_server import Answer, completion, error
from tests.stored_runs import samples_of

LONG = "Let me think about this at some length. " * 4 + "\\boxed{3}"


def test_every_sampling_field_is_sent(generate, server):
    generate("--raw", "--stop", r"\n", "--max-tokens", 9, "--limit", 1, n=1)
    [seen] = server.sampled
    assert seen.path == "/v1/completions"
    assert seen.body | {"seed": 0} == {
        **{"model": "model", "prompt": "1+2=", "n": 1, "stream": False, "seed": 0},
        **{"temperature": 1, "top_p": 1, "top_k": -1, "min_p": 0, "max_tokens": 9, "stop": ["\n"]},
        **{"repetition_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0},
    }


def test_chat_carries_the_flags(generate, server):
    fields = ["--request-field", "reasoning_effort=low", "--request-field", "min_p=null"]
    generate("--top-k", 5, "--template-option", "enable_thinking=false", *fields, n=1)
    body = server.sampled[0].body
    assert [message["role"] for message in body["messages"]] == ["system", "user"]
    assert body["chat_template_kwargs"] == {"enable_thinking": False}
    assert (body["top_k"], body["reasoning_effort"], "min_p" in body) == (5, "low", False)


def test_min_p_and_the_presence_penalty_reach_the_server(generate, server):
    generate("--min-p", 0.05, "--presence-penalty", 1.5, n=1)
    body = server.sampled[0].body
    assert (body["min_p"], body["presence_penalty"]) == (0.05, 1.5)
    done = generate("--min-p", 0.05, "--request-field", "min_p=null")
    assert done.code == 2 and "would undo --min-p" in done.err


def test_an_enormous_budget_is_refused_where_no_context_cuts_it(generate, server):
    done = generate("--max-tokens", 10**30)
    assert (done.code, server.sampled) == (2, []) and "--max-tokens is 1,000," in done.err


def test_each_sample_has_a_request_and_a_31_bit_seed_of_its_own(generate, server):
    generate(n=40)
    seeds = {seen.body["seed"] for seen in server.sampled}
    assert len(seeds) == len(server.sampled) == 80
    assert min(seeds) >= 0 and max(seeds) < 2**31


def strict(known):
    def script(body, tries):
        if "max_tokens" in body:
            return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.")
        odd = [
            key for key in ("top_k", "min_p", "repetition_penalty") if key in body.keys() - known
        ]
        return error(400, f"Unrecognized request argument supplied: {odd[0]}") if odd else None

    return script


def test_a_strict_server_is_spared_the_fields_that_are_off(generate, server):
    server.script = strict({"min_p"})
    done = generate()
    assert done.code == 0
    assert done.err.count("does not take top_k") == 1
    body = server.sampled[-1].body
    assert (body["max_completion_tokens"], body["min_p"]) == (8192, 0)


def test_a_field_that_shapes_the_distribution_is_never_dropped(generate, server):
    server.script = strict(set())
    done = generate("--top-k", 20)
    assert done.code == 2 and "top_k" in done.err


def test_a_cache_or_a_fixed_seed_is_refused(generate, server):
    server.script = lambda body, tries: Answer(completion(body, LONG))
    done = generate(n=8)
    assert done.code == 2
    assert "not independent" in done.err


def test_a_collapsed_model_is_not_mistaken_for_one(generate, server):
    def script(body, tries):
        return None if body["temperature"] > 1 else Answer(completion(body, LONG))

    server.script = script
    done = generate(n=8)
    assert set(samples_of(done.json["rows"][0]["run"]).response) == {LONG}
    assert len(server.sampled) == 16 + 16


def test_greedy_copies_need_no_trial(generate, server):
    server.script = lambda body, tries: Answer(completion(body, LONG))
    assert generate("--temperature", 0).code == 0
    assert len(server.sampled) == 8


def test_a_servers_own_lower_limit_is_pointed_out(cli, generate, server):
    server.script = lambda body, tries: Answer(completion(body, "so", "length", tokens=512))
    done = generate()
    assert done.json["rows"][0]["truncated"] == 8
    scored = cli("score", done.json["rows"][0]["run"], "-k", 1, "--format", "json")
    assert "cut_replies" in [warning["code"] for warning in scored.json["warnings"]]


def text_of(content, finish_reason="stop", **message):
    reply = completion({"messages": []}, content, finish_reason, **message)
    return read_reply(reply, 100, str).text


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_reasoning_is_kept_and_the_grader_sees_where_it_ends(field):
    thought = {field: "perhaps \\boxed{1}"}
    whole, cut = text_of("\\boxed{2}", **thought), text_of(None, "length", **thought)
    assert thought[field] in whole and thought[field] in cut
    assert [split_final_part(text)[0] for text in (whole, cut)] == ["\\boxed{2}", None]


def test_other_shapes_of_a_message():
    assert text_of("<think>a</think>b", reasoning_content="a") == "<think>a</think>b"
    assert text_of([{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]) == "ab"
    assert text_of(None, reasoning=None) == ""
    assert text_of("a\ud83d") == "a?"


def test_an_unserved_name_is_refused_with_the_served_ones(generate, server):
    server.rates = {"org/other": 1}
    done = generate()
    assert done.code == 2 and "It serves org/other" in done.err
    assert not server.sampled


def test_a_server_without_a_list_of_models_is_taken_on_trust(generate, server):
    server.routes["/v1/models"] = lambda _: error(404)
    assert generate().code == 0


def test_a_budget_that_fills_the_stated_context_is_refused(generate, server):
    server.card = {"max_model_len": 4096}
    done = generate()
    assert done.code == 2 and "context of 4,096" in done.err
    assert not server.sampled
    assert generate("--max-tokens", 2048).code == 0


def test_a_model_without_a_template_gets_plain_text(generate, server):
    def tokenize(body):
        return error(400, "provide a chat template") if "messages" in body else error(404)

    server.card, server.routes = {"owned_by": "vllm"}, {"/tokenize": tokenize}
    assert "has no chat template" in generate("--chat").err
    assert generate().code == 0
    assert {seen.path for seen in server.sampled} == {"/v1/completions"}


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (["--request-field", "temperature=0.5"], "Use --temperature"),
        (["--request-field", "n=8"], "Use -n"),
        (["--chat-template", "t.jinja"], "Start the server with that template"),
        (["--concurrency", 0], "--concurrency is 0"),
    ],
)
def test_flags_that_cannot_work_are_refused(generate, server, flags, remedy):
    assert remedy in generate(*flags).err
    assert not server.seen


def test_vllm_is_asked_for_no_watermark(generate, server):
    server.card = {"owned_by": "vllm"}
    generate(n=1)
    assert server.sampled[0].body["watermarking"] is False


@pytest.mark.parametrize(
    ("maker", "route", "field"),
    [
        ("vllm", "/v1/chat/completions", {"stop_token_ids": [7]}),
        ("llamacpp", "/v1/completions", {"preserved_tokens": ["<|end|>"]}),
    ],
)
def test_a_special_token_can_be_a_stop_string(generate, server, maker, route, field):
    def tokenize(body):
        text = body.get("prompt") or body.get("content")
        return Answer({"tokens": {"<|end|>": [7], "Q": [8]}.get(text, [1, 2])})

    def render(_):
        return Answer({"prompt": "1+2="})

    server.card = {"owned_by": maker}
    server.routes = {"/tokenize": tokenize, "/detokenize": render, "/apply-template": render}
    assert generate("--stop", "<|end|>", "--stop", "</answer>", "--stop", "Q", n=1).code == 0
    assert server.sampled[0].path == route
    assert field.items() <= server.sampled[0].body.items()
