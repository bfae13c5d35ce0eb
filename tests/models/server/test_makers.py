"""Routes of SGLang 1.0.1 and vLLM 0.36, as their source has them."""

import pytest

from tests.fake_server import Answer
from tests.stored_runs import run_folders, samples_of

WEIGHTS_ROUTES = {"sglang": "/model_info", "vllm": "/weight_info"}


def test_sglang_counts_the_prompt_so_a_short_context_cuts_the_budget(generate, server):
    def detokenize(body):
        return Answer({"text": "1+2=" if body.get("skip_special_tokens", True) else "<s>1+2="})

    server.card = {"owned_by": "sglang", "max_model_len": 4096}
    server.routes = {"/tokenize": lambda _: Answer({"tokens": [1, 5]}), "/detokenize": detokenize}
    assert generate("--dry-run").json["rows"][0]["prompt"] == "<s>1+2="
    assert generate().code == 0
    assert {seen.body["max_tokens"] for seen in server.sampled} == {4094}


@pytest.fixture(params=WEIGHTS_ROUTES)
def weights(request, server):
    """What the server says of its weights. It swaps them without a restart or a new path."""
    told = {"weight_version": "default"}
    server.card = {"owned_by": request.param}
    server.routes[WEIGHTS_ROUTES[request.param]] = lambda _: Answer(dict(told))
    return told


def test_another_version_of_the_weights_is_another_run(generate, weights):
    def resume():
        [row] = generate("--resume").json["rows"]
        return row["run"], row["new_samples"]

    first, _ = resume()
    weights["weight_version"] = "step-10"
    second, drawn = resume()
    assert second != first and drawn == 8
    assert resume() == (second, 0)


def test_a_run_from_before_versions_were_recorded_goes_on(generate, server, weights):
    weights["weight_version"] = "step-10"
    routes, server.routes = server.routes, {}
    run = generate().json["rows"][0]["run"]
    server.routes = routes
    for more in ([], [], ["--out", run]):
        assert generate("--resume", *more, n=5).json["rows"][0]["run"] == run


def test_no_sample_from_after_a_swap_is_stored(generate, server, weights):
    def swap_during_the_third(body, tries):
        if len(server.sampled) == 3:
            weights["weight_version"] = "step-10"

    server.script = swap_during_the_third
    done = generate("--concurrency", 1)
    assert done.code == 2 and "another version of its weights" in done.err
    assert len(samples_of(run_folders()[0])) == 2


def test_a_gateway_that_fails_on_vllms_optional_route_is_no_obstacle(generate, server):
    server.card, server.routes = {"owned_by": "vllm"}, {"/weight_info": lambda _: Answer("", 502)}
    assert generate().code == 0
