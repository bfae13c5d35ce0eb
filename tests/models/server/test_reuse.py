"""A served model's samples are reused only on the user's word, and never deleted."""

from pathlib import Path

import pytest

from tests.fake_server import Answer, error
from tests.stored_runs import assert_each_sample_once, samples_of


def run_of(done):
    assert done.code == 0, done.err
    return done.json["rows"][0]["run"]


@pytest.fixture
def interrupted(generate, server):
    """A run that holds 3 of its 8 samples."""
    server.script = lambda body, tries: error(400) if len(server.sampled) > 3 else None
    assert generate("--concurrency", 1).code == 2
    server.script, server.seen = lambda body, tries: None, []
    [run] = Path("results/runs").iterdir()
    return str(run)


def test_the_same_command_draws_anew_with_other_seeds(generate):
    first = run_of(generate())
    kept = samples_of(first)
    again = generate()
    assert "sampling anew" in again.err and again.json["rows"][0]["new_samples"] == 8
    assert samples_of(first).equals(kept)
    assert not set(kept.seed) & set(samples_of(run_of(again)).seed)


def test_an_empty_store_gives_the_same_samples_again(generate):
    first, second = (run_of(generate("--out", out)) for out in ("a", "b"))
    assert samples_of(first).equals(samples_of(second))


def test_an_unfinished_run_needs_a_decision(generate, server, interrupted):
    done = generate()
    assert done.code == 2 and "--resume" in done.err and "--fresh" in done.err
    assert not server.sampled


def test_resume_pays_only_for_the_rest(generate, server, interrupted):
    assert run_of(generate("--resume")) == interrupted
    assert len(server.sampled) == 5 + 3  # The stored ones are the probe.
    assert_each_sample_once(samples_of(interrupted), 2, 4)


def test_fresh_keeps_the_old_run_and_resume_then_means_the_new(generate, interrupted):
    fresh = run_of(generate("--fresh"))
    assert fresh != interrupted and len(samples_of(interrupted)) == 3
    assert run_of(generate("--resume", n=6)) == fresh


def test_a_run_without_its_manifest_is_not_taken_up(generate):
    first = run_of(generate())
    Path(first, "manifest.json").unlink()
    assert run_of(generate()) != first


def test_resume_does_not_cross_a_visible_swap(generate, server):
    server.card = {"root": "/checkpoints/100"}
    first = run_of(generate())
    server.card = {"root": "/checkpoints/200"}
    assert run_of(generate("--resume")) != first
    assert generate("--resume", "--out", first).code == 2


@pytest.mark.parametrize(("maker", "route"), [("sglang", "/model_info"), ("llamacpp", "/props")])
def test_a_swap_shows_on_the_servers_own_route(generate, server, maker, route):
    server.card = {"owned_by": maker, "root": "model"}
    server.routes[route] = lambda _: Answer({"model_path": "/checkpoints/100"})
    first = run_of(generate())
    assert run_of(generate("--resume")) == first
    server.routes[route] = lambda _: Answer({"model_path": "/checkpoints/200"})
    assert run_of(generate("--resume")) != first


def test_a_server_that_has_moved(generate, serve, interrupted):
    moved = serve()
    assert interrupted in generate("--resume", "--dry-run", url=moved.url).err
    assert generate("--out", interrupted, url=moved.url).code == 2
    assert run_of(generate("--resume", "--out", interrupted, url=moved.url)) == interrupted
    assert len(moved.sampled) == 5 + 3  # The stored ones are the probe.


def test_no_generate_does_not_reuse_silently(cli, generate, server, problems):
    generate()
    score = ["score", "model", "--server", server.url, *problems, "-n", 4, "--no-generate"]
    assert "--resume" in cli(*score).err
    assert cli(*score, "--resume").code == 0


@pytest.fixture
def compare(cli, problems):
    return lambda *more: cli("compare", *more, *problems, "-n", 32, "-k", 1, "--format", "json")


def test_two_models_on_one_server(compare, serve):
    server = serve(**{"org/base": 0.1, "rl.ckpt": 0.9})
    done = compare("org/base", "rl.ckpt", "--server", server.url)
    assert done.json["rows"][0]["verdict"] == "better"


def test_one_name_on_two_servers(cli, serve, problems):
    weak, strong = serve(model=0.1), serve(model=0.9)
    servers = ["--server", weak.url, "--server", strong.url]
    done = cli("gate", "model", "model", *servers, *problems, "-n", 32, "-k", 1, "-m", 16)
    assert done.code == 0, done.err
    assert f"model@127.0.0.1:{strong.server_port}" in done.out
    seeds = [{seen.body["seed"] for seen in side.sampled} for side in (weak, strong)]
    assert len(seeds[0] | seeds[1]) == 128


def test_a_stored_run_against_a_served_model(compare, generate, serve):
    base = run_of(generate(n=32))
    done = compare(base, "rl", "--server", serve(rl=1.0).url)
    assert done.json["rows"][0]["candidate"] == 1


def test_both_sides_are_checked_before_either_is_sampled(compare, server):
    assert compare("model", "absent", "--server", server.url).code == 2
    assert "given 3 times" in compare("model", "model", *["--server", server.url] * 3).err
    assert not server.sampled


def test_stopping_early_spares_requests(generate, server):
    done = generate("--stop-after", 4, "--concurrency", 2, n=200)
    assert done.json["rows"][0]["correct"] == 8
    assert len(server.sampled) < 100


def test_resume_does_not_reach_back_past_the_interrupted_comparison(compare, serve):
    server = serve(base=0.5, nightly=0.0)
    sides = ["base", "nightly", "--server", server.url]
    assert compare(*sides).json["rows"][0]["candidate"] == 0
    server.rates["nightly"] = 1.0
    server.script = lambda body, tries: error(400)
    assert compare(*sides).code == 2
    server.script = lambda body, tries: None
    assert compare(*sides, "--resume").json["rows"][0]["candidate"] == 1
