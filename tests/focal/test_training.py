import json
import shutil

import pytest

from passk_eval.api.rewards import SHARED_POOL
from passk_eval.focal.recipe import Exercise
from passk_eval.grading.catalog import find_grader
from passk_eval.models.engine import Task
from passk_eval.models.local_model import LocalModel
from passk_eval.options import Options
from passk_eval.problems.benchmark import Problem

ASKING = "--max-tokens 2 --stop ? --stop 0"
QUICK = f"{ASKING} --prompts 4 --updates 2 --micro-batch 16 --learning-rate 0.02"


@pytest.fixture
def train(cli, tiny_model, problems):
    def run(*flags, base=tiny_model, output="out.ckpt", steps=2):
        return cli(
            "focal", "train", base, output, "-b", problems, *QUICK.split(), "--steps", steps, *flags
        )

    return run


@pytest.fixture
def rollouts(tiny_model, monkeypatch):
    """The texts, rewards and advantages of every rollout, as the loss gets them."""
    from passk_eval.focal.trl_setup import GradedTrainer

    seen, original = [], GradedTrainer._generate_and_score_completions

    def recorded(self, inputs):
        batch = original(self, inputs)

        def texts(part):
            rows = zip(batch[f"{part}_ids"], batch[f"{part}_mask"], strict=True)
            return [self.processing_class.decode(ids[mask.bool()]) for ids, mask in rows]

        rewards = list(self._logs["rewards"]["correct"])
        seen.extend(zip(texts("prompt"), texts("completion"), rewards, strict=True))
        return batch

    monkeypatch.setattr(GradedTrainer, "_generate_and_score_completions", recorded)
    return seen


def log_of(folder):
    return [json.loads(line) for line in (folder / "rewards.jsonl").read_text().splitlines()]


def test_training_learns_and_compare_reads_the_result(train, cli, tiny_model, problems, tmp_path):
    result = train("--raw", steps=12)
    assert result.code == 0, result.err
    log = log_of(tmp_path / "out.ckpt")
    assert [row["step"] for row in log] == list(range(1, 13))
    assert log[0]["reward"] < 0.4 < 0.8 < log[-1]["reward"]
    assert log[0]["focal_weight"] > log[-1]["focal_weight"]
    assert max(row["clipped"] for row in log) > 0
    assert not (tmp_path / "out.ckpt.partial").exists()

    asking = ["-b", problems, "--raw", *ASKING.split(), "--backend", "transformers"]
    compared = cli(
        "compare", tiny_model, "out.ckpt", *asking, "-n", 32, "-k", 1, "--format", "json"
    )
    assert compared.json["rows"][0]["verdict"] == "better"
    assert cli("focal", "curves", "out.ckpt").code == 0


def test_a_response_ends_at_its_stop_string_for_the_loss_and_the_grader(train, rollouts):
    assert train("--raw", "--stop", r"\n", "--max-tokens", 6, "--prompts", 32, steps=1).code == 0
    assert {reward for _, text, reward in rollouts if text in ("1\n", "1</s>")} == {1}
    assert {reward for _, text, reward in rollouts if text in ("11\n", "\n")} == {0}
    assert not any("\n" in text[:-1] for _, text, _ in rollouts)


def test_a_templated_prompt_has_one_bos(train, rollouts):
    assert train("--chat", "--system-prompt", "", steps=1).code == 0
    assert {(prompt.count("<s>"), prompt[-2:]) for prompt, _, _ in rollouts} == {(1, "??")}


def test_a_plug_in_grader_gives_the_reward(train, rollouts, tmp_path):
    (tmp_path / "mine.py").write_text(
        "def compute_score(data_source, solution_str, ground_truth, extra_info=None):\n"
        "    return float(solution_str == '11')\n"
    )
    assert train("--raw", "--grader", "mine.py:compute_score", "--prompts", 32, steps=1).code == 0
    assert {text for _, text, reward in rollouts if reward} == {"11"}


@pytest.mark.parametrize("saved", [3, 4], ids=["within an epoch", "between epochs"])
def test_an_interrupted_run_resumes_where_its_last_state_was_saved(
    train, tmp_path, monkeypatch, rollouts, saved
):
    from passk_eval.focal.trl_setup import StepLog

    flags = ["--raw", "--save-every", saved, "--trl-option", "num_iterations=2"]
    flags += ["--keep-checkpoints"]
    assert train(*flags, output="whole", steps=6).code == 0
    last_prompts = [prompt for prompt, _, _ in rollouts[saved * 32 :]]

    def interrupt(self, args, state, control, **_):
        if state.global_step == 5 * 4 + 1:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(StepLog, "on_step_end", interrupt)
        assert train(*flags, steps=6).code != 0
    assert not (tmp_path / "out.ckpt").exists()
    assert len(log_of(tmp_path / "out.ckpt.partial")) == 5
    assert "differs in gamma" in train(*flags, "--gamma", 1, steps=6).err

    rollouts.clear()
    assert "Resuming" in train(*flags, steps=6).err
    assert [prompt for prompt, _, _ in rollouts] == last_prompts
    log = log_of(tmp_path / "out.ckpt")
    assert [row["step"] for row in log] == [1, 2, 3, 4, 5, 6]
    assert log[:saved] == log_of(tmp_path / "whole")[:saved]
    kept = {folder.name for folder in (tmp_path / "out.ckpt").glob("checkpoint-*")}
    assert kept == {f"checkpoint-{saved}", "checkpoint-6"}


def test_a_kept_step_is_the_checkpoint_that_a_run_of_as_many_steps_ends_with(train, tmp_path):
    def identity(folder):
        return LocalModel(str(tmp_path / folder), Options()).identity

    assert train("--raw", "--save-every", 1, "--keep-checkpoints", steps=2).code == 0
    assert train("--raw", output="short", steps=1).code == 0
    assert train("--raw", output="plain", steps=2).code == 0
    assert identity("out.ckpt/checkpoint-1") == identity("short") != identity("plain")
    assert identity("out.ckpt/checkpoint-2") == identity("out.ckpt") == identity("plain")
    assert not list(tmp_path.glob("out.ckpt/*/optimizer.pt")) + list(tmp_path.glob("plain/*/"))
    assert "no step to keep" in train("--save-every", 0, "--keep-checkpoints").err


def test_fewer_problems_than_a_step_takes_are_repeated(train, rollouts):
    assert train("--raw", "--limit", 3).code == 0
    assert len(rollouts) == 2 * 32


def test_only_a_finished_run_is_overwritten_and_only_when_asked(train, tiny_model, tmp_path):
    assert train("--raw", steps=1).code == 0
    assert "--overwrite" in train("--raw").err
    assert train("--raw", "--overwrite").code == 0
    assert len(log_of(tmp_path / "out.ckpt")) == 2
    assert "start from" in train("--raw", "--overwrite", base="out.ckpt").err

    shutil.copytree(tiny_model, tmp_path / "precious")
    assert "did not write it" in train("--overwrite", output="precious").err
    assert (tmp_path / "precious/model.safetensors").is_file()


def test_a_second_writer_is_turned_away(train, tmp_path):
    from passk_eval.runs.lock import WriterLock

    with WriterLock(tmp_path / "out.ckpt.partial/states"):
        assert "is being written by process" in train("--raw").err


def test_a_weights_file_and_an_adapter_can_be_the_base(train, tiny_model, tmp_path):
    peft = pytest.importorskip("peft")
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(tiny_model)
    peft.get_peft_model(model, peft.LoraConfig()).save_pretrained(tmp_path / "adapter")
    for number, base in enumerate([tiny_model / "model.safetensors", "adapter"]):
        result = train("--raw", "--base-model", tiny_model, base=base, output=number)
        assert result.code == 0, result.err
        assert any(row["gradient_norm"] for row in log_of(tmp_path / str(number)))


@pytest.mark.parametrize("kind", ["adapter", "weights file"])
def test_the_kl_terms_reference_is_the_whole_starting_model(
    train, tiny_model, tmp_path, monkeypatch, kind
):
    peft = pytest.importorskip("peft")
    import torch
    from transformers import AutoModelForCausalLM

    from passk_eval.focal.trl_setup import GradedTrainer

    model = AutoModelForCausalLM.from_pretrained(tiny_model)
    model = peft.get_peft_model(model, peft.LoraConfig(init_lora_weights=False))
    model.save_pretrained(tmp_path / "adapter")
    start = model.merge_and_unload().state_dict()
    torch.save(start, tmp_path / "weights.pt")
    references = []
    monkeypatch.setattr(
        GradedTrainer, "train_from", lambda self, _: references.append(self.ref_model.state_dict())
    )
    base = "adapter" if kind == "adapter" else "weights.pt"
    result = train("--raw", "--base-model", tiny_model, "--trl-option", "beta=0.1", base=base)
    assert result.code == 0, result.err
    torch.testing.assert_close(references[0], start)


def test_several_gpus_in_one_process_get_the_command_to_use(train, monkeypatch):
    monkeypatch.setattr("trl.GRPOConfig.n_gpu", 8)
    assert "torchrun --nproc-per-node 8" in train("--raw").err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--gamma", -1], "--gamma is -1"),
        (["--group-size", 1], "--group-size is 1"),
        (["--updates", 5], "do not split evenly into 5 updates"),
        (["--micro-batch", 12], "Try 4"),
        (["--temperature", 0], "all alike"),
        (["--prompt-template", "0" * 40 + "{problem}"], "needs from 1 to 31"),
        (["--trl-option", "betta=0.1"], "Did you mean beta?"),
        (["--trl-option", "max_steps=3"], "own flags"),
        (["--trl-option", "optim=nothing"], "TRL refuses"),
        (["--trl-option", "mask_truncated_completions=true"], "ends at a stop string"),
    ],
)
def test_bad_settings_are_refused_and_leave_nothing(train, tmp_path, flags, message):
    result = train("--raw", *flags)
    assert result.code == 2
    assert message in result.err
    assert not list(tmp_path.glob("out.ckpt*"))


@pytest.mark.parametrize(
    ("prompt", "response", "finish_reason", "reward"),
    [
        ("2+2? <think>\n", r"Perhaps \boxed{4}. But wait", "length", 0),
        ("2+2? <think>\n", r"Sure.</think> \boxed{4}. To check", "length", 1),
        ("2+2?", r"Perhaps \boxed{4}. But wait", "length", 1),
    ],
)
def test_a_box_in_reasoning_that_the_prompt_opened_counts_only_once_it_is_closed(
    prompt, response, finish_reason, reward
):
    task = Task(number=0, name="", prompt=prompt, token_ids=[], max_tokens=9, stop=(), first_seed=0)
    exercise = Exercise("sums", Problem(id="a", text="2+2?", gold="4"), task, find_grader("math"))
    attempt = exercise.attempt(response, finish_reason)
    assert SHARED_POOL.rewards([(exercise.grader, attempt)]) == [reward]
