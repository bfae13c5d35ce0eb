"""Real vLLM. Each command starts an engine, so each test checks several things."""

import json
import shutil
from pathlib import Path

import pandas
import pytest
from scipy import stats

from tests.stored_runs import assert_each_sample_once, run_folders, samples_of
from tests.tiny_models import (
    copy_demo,
    rename_tensors,
    save_adapter_with_tokens,
    save_magistral,
    save_variant,
)

pytestmark = pytest.mark.vllm


@pytest.fixture
def sums(sums):
    """On a GPU, vLLM would take 16 bits, whose rounding these comparisons could see."""
    return [*sums, "-E", "dtype=float32"]


def agreement(first, second):
    """The p-value that two runs drew each problem's responses from one distribution."""
    both = pandas.concat([first.assign(side=0), second.assign(side=1)], ignore_index=True)
    both["kind"] = both["response"] + both["finish_reason"] + both["tokens"].astype(str)
    both.loc[both.groupby(["id", "kind"])["kind"].transform("size") < 12, "kind"] = "rare"
    tests = [
        stats.chi2_contingency(pandas.crosstab(rows["kind"], rows["side"]), correction=False)
        for _, rows in both.groupby("id")
    ]
    return stats.chi2.sf(sum(t.statistic for t in tests), sum(t.dof for t in tests))


def generate(cli, out, *arguments):
    done = cli("generate", *arguments, "--out", out)
    assert done.code == 0, done.err
    return samples_of(run_folders(out)[0])


def test_the_demos_comparison_and_both_backends_agree(cli):
    copy_demo()
    # Were this file obeyed, all of a problem's samples would be alike.
    Path("base.ckpt/generation_config.json").write_text(json.dumps({"do_sample": True, "top_k": 1}))
    few = ["--limit", 3, "-E", "dtype=float32"]
    done = cli("compare", "base.ckpt", "fgrpo.ckpt", *few, "--format", "json")
    assert done.code == 0, done.err
    assert done.json["test"] == "subsample"
    assert done.json["rows"][0]["p_value"] < 0.001
    base, better = run_folders()
    assert json.loads((base / "manifest.json").read_text())["engines"][0].startswith("vllm")
    by_vllm = samples_of(base, "products")
    assert_each_sample_once(by_vllm, 3, 1024)
    assert cli("generate", "base.ckpt", *few, "--backend", "transformers", "--out", "cpu").code == 0
    assert agreement(by_vllm, samples_of(run_folders("cpu")[0], "products")) > 0.001
    assert agreement(by_vllm, samples_of(better, "products")) < 1e-9


def test_one_weights_file_and_a_top_up_repeat_the_seeds_of_one_go(cli, checkpoints, sums):
    import torch
    from safetensors.torch import load_file

    torch.save({"state_dict": load_file(checkpoints[1] / "model.safetensors")}, "w.ckpt")
    job = ["w.ckpt", "--base-model", checkpoints[0], *sums, "--temperature", 2, "--top-k", 8]
    job += ["--min-p", 0.15, "--presence-penalty", -2]
    first = generate(cli, "runs", *job, "-n", 200)
    assert not list(run_folders("runs")[0].glob(".scratch*"))
    reference = generate(cli, "other", *job, "-n", 1024, "--backend", "transformers")
    assert agreement(first, reference) > 0.001
    shutil.rmtree(run_folders("runs")[0] / "sums" / "samples")
    again = generate(cli, "runs", *job, "-n", 220, "-E", "max_num_seqs=50")
    repeated = again[again["index"] < 200].reset_index(drop=True)
    # Another batch shape can round a near tie the other way.
    assert (repeated["response"] == first["response"]).mean() > 0.995


def test_a_compiled_adapter_with_added_tokens_under_a_chat_template(
    cli, checkpoints, sums, tmp_path
):
    # The rank is above vLLM's default.
    lora = {"r": 32, "lora_alpha": 64, "modules_to_save": ["embed_tokens", "lm_head"]}
    save_adapter_with_tokens(checkpoints[1], tmp_path / "adapter", **lora)
    rename_tensors(tmp_path / "adapter/adapter_model.safetensors", "_orig_mod.{}".format)
    asking = [*sums, "--chat", "--system-prompt", "", "-n", 300]
    by_vllm = generate(cli, "a", "adapter", *asking)
    elsewhere = [*asking, "--backend", "transformers"]
    assert agreement(by_vllm, generate(cli, "b", "adapter", *elsewhere)) > 0.001
    assert agreement(by_vllm, generate(cli, "c", checkpoints[1], *elsewhere)) < 1e-9


def test_mistrals_tokenizer_keeps_the_end_of_reasoning(cli, sums, tmp_path, monkeypatch):
    monkeypatch.setenv("VLLM_LOG_STATS_INTERVAL", "0.001")
    model = save_magistral(tmp_path / "model")
    # vLLM would take this file for Mistral's own format.
    shutil.copy(model / "model.safetensors", model / "consolidated.safetensors")
    samples = generate(cli, "runs", model, *sums[:2], "-n", 2, "--max-tokens", 9)
    assert set(samples["response"] + samples["finish_reason"]) == {"[THINK]7[/THINK]3stop"}
    assert "generation throughput" in (run_folders("runs")[0] / "engine.log").read_text()


def test_a_sequential_gate_reaches_a_verdict_with_one_model_loaded_at_a_time(
    cli, checkpoints, sums
):
    command = ["gate", *checkpoints, *sums, "-k", 1, "--test", "sequential", "--format", "json"]
    command += ["--no-worse", "each:1:20", "--max-length-ratio", 4]
    command += ["--for-candidate", "engine-options.max_num_seqs=50"]
    done = cli(*command)
    assert (done.code, done.json["ending"]) == (0, "passed"), done.err
    assert done.json["cost"]["new_samples"] < 2000
    assert len(done.json["checks"]) == 3
    logs = [(run / "engine.log").read_text() for run in run_folders()]
    assert ["'max_num_seqs': 50" in log for log in logs] == [False, True]
    again = cli(*command).json
    assert (again["checks"], again["cost"]["loads"]) == (done.json["checks"], 0)
    assert len(cli("history", "--format", "json").json["rows"]) == 1


def test_watch_sounds_the_alarm_for_a_worse_step(cli, checkpoints, sums):
    worse, better = checkpoints
    shutil.copytree(worse, "run/checkpoint-7")
    Path("run/checkpoint-7/trainer_state.json").write_text('{"global_step": 7, "max_steps": 7}')

    done = cli("watch", better, "run", *sums, "-k", "2", "--games", "120", "--format", "json")

    assert done.code == 3, done.err
    assert done.json["alarm_step"] == 7
    log = Path("results/runs", done.json["rows"][0]["run"], "engine.log").read_text()
    assert "'gpu_memory_utilization': 0.3" in log


def test_pick_chooses_the_better_step_and_gates_it(cli, checkpoints, sums):
    base, better = checkpoints
    save_variant(base, Path("worse"), 7)

    flags = ["-k", 1, "--choosing-budget", 200, "-E", "enforce_eager=true", "--format", "json"]
    done = cli("pick", base, "worse", better, *sums, *flags)

    assert done.code == 0, done.err
    assert done.json["picked"] == str(better)
    assert done.json["ranking"][1]["high"] < 0
    assert done.json["choosing"]["loads"] == 3
