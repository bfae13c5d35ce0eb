"""Engine options that change only speed lead to the same run."""

from dataclasses import replace

import pytest

from passk_eval.models import engine_options
from tests.stored_runs import run_folders

TUNING = (
    *("watermark=0.05", "kv_offloading_size=8", "enable_extensible_kv_cache=true"),
    *("safetensors_load_strategy=eager", "max_cudagraph_capture_size=64"),
    *("performance_mode=throughput", "optimization_level=3", "stream_interval=8"),
    *("device_ids=[1]", "language_model_only=true", 'limit_mm_per_prompt={"image": 0}'),
)


@pytest.fixture
def generate(cli, checkpoints, sums, engine, monkeypatch):
    """The run and its new samples. The options are vLLM's, so they are kept from this engine."""
    from passk_eval.models.transformers_backend import TransformersEngine

    start = TransformersEngine.__init__
    monkeypatch.setattr(
        TransformersEngine, "__init__", lambda self, spec: start(self, replace(spec, options={}))
    )

    def run(*options, n=2, out="results/runs"):
        flags = [word for option in options for word in ("-E", option)]
        flags += ["-n", n, "--limit", 1, "--out", out, "--format", "json"]
        done = cli("generate", checkpoints[0], *sums, *flags)
        assert done.code == 0, done.err
        return done.json["rows"][0]["run"], done.json["rows"][0]["new_samples"]

    return run


def test_tuning_reuses_a_run_and_another_distribution_does_not(generate):
    run, _ = generate()
    assert generate(*TUNING) == (run, 0)
    assert generate("kv_cache_dtype=fp8")[0] != run


def test_runs_that_an_older_release_filed_under_their_tuning_are_found(generate, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr(engine_options, "_SPEED_ONLY", frozenset())
        tuned, _ = generate(*TUNING)
        other, _ = generate("watermark=0.2")
        lone, _ = generate("dtype=float32", "watermark=0.2")
        plain, _ = generate()
    assert generate(*TUNING, n=3) == (tuned, 1)
    assert generate("watermark=0.2") == (other, 0)
    assert generate() == generate("watermark=0.3") == (plain, 0)
    assert generate("dtype=float32") == generate("dtype=float32", out=lone) == (lone, 0)
    assert len(run_folders()) == 4
