"""`trl_reward` in TRL's own trainer."""

import functools
import re

import pytest

trl = pytest.importorskip("trl")

import torch  # noqa: E402
import transformers  # noqa: E402
from datasets import Dataset  # noqa: E402

from passk_eval import trl_reward  # noqa: E402


@pytest.mark.parametrize("as_chat", [False, True])
def test_a_step_trains_with_it(tiny_model, tmp_path, monkeypatch, as_chat):
    monkeypatch.setattr(trl.GRPOTrainer, "_send_telemetry", lambda self: None)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model)
    prompt = [{"role": "user", "content": "0"}] if as_chat else "0?"

    def ends_on_one(completion_ids, **_):
        texts = [tokenizer.decode(ids).replace("<s>", "") for ids in completion_ids]
        return [float(bool(re.fullmatch(r"\n*0*1\n*</s>", text))) for text in texts]

    config = trl.GRPOConfig(
        str(tmp_path), use_cpu=True, bf16=False, report_to="none", save_strategy="no",
        disable_tqdm=True, logging_steps=1, max_steps=1, learning_rate=0.05, num_generations=64,
        per_device_train_batch_size=128, max_completion_length=2, reward_weights=[1, 0],
        activation_checkpointing=False,
    )  # fmt: skip
    trainer = trl.GRPOTrainer(
        str(tiny_model),
        [functools.partial(trl_reward, tokenizer=tokenizer), ends_on_one],
        config,
        Dataset.from_dict({"prompt": [prompt] * 2, "answer": ["1"] * 2}),
    )
    before = trainer.model.lm_head.weight.clone()
    trainer.train()
    log = trainer.state.log_history[0]
    assert 0 < log["rewards/trl_reward/mean"] == log["rewards/ends_on_one/mean"]
    assert log["grad_norm"] > 0 and not torch.equal(before, trainer.model.lm_head.weight)


def test_with_the_tokenizer_it_sees_the_markers_of_reasoning(tiny_model):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model)
    tokenizer.add_special_tokens({"additional_special_tokens": ["[THINK]", "[/THINK]"]})
    texts = ["[THINK]0[/THINK]1</s>", "[THINK]1[/THINK]</s>", "1"]
    ids = tokenizer(texts, add_special_tokens=False)["input_ids"]
    plain = tokenizer.batch_decode(ids, skip_special_tokens=True)
    assert trl_reward(plain, completion_ids=ids, tokenizer=tokenizer, answer=["1"] * 3) == [1, 0, 0]


def test_with_the_tokenizer_it_sees_what_the_chat_template_opened(tiny_model):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_model)
    tokenizer.add_tokens([r"\boxed{1}", "</think>"])
    tokenizer.chat_template = "{{ messages[0].content }}{% if not brief %}<think>\n{% endif %}"
    texts = [r"\boxed{1}", r"\boxed{1}</s>", r"0</think>\boxed{1}"]
    reward = functools.partial(
        trl_reward,
        texts,
        prompts=[[{"role": "user", "content": "0"}]] * 3,
        completion_ids=tokenizer(texts, add_special_tokens=False)["input_ids"],
        tokenizer=tokenizer,
        answer=["1"] * 3,
    )
    assert reward() == [0, 1, 1]
    assert reward(chat_template_kwargs={"brief": True}) == [1, 1, 1]
