"""The base model: a two-layer Llama, taught the task by next-token prediction."""

import random
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from string import digits
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from benchmarks.focal_experiment.task import ALPHABET, ANSWER_TOKENS, Example, products

VOCABULARY = {token: index for index, token in enumerate(["<pad>", "<eos>", *ALPHABET])}
PAD, EOS = VOCABULARY["<pad>"], VOCABULARY["<eos>"]
BATCH = 64
SLIP = 0.2
"""The chance that a careless answer has a random digit in any one place."""


def character_tokenizer() -> Any:
    tokenizer = Tokenizer(models.BPE(VOCABULARY, merges=[]))
    tokenizer.decoder = decoders.Fuse()
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>", eos_token="<eos>")


def untrained_model(heads: int) -> Any:
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=len(VOCABULARY),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=heads,
        max_position_embeddings=32,
        initializer_range=0.08,
        bos_token_id=None,
        eos_token_id=EOS,
        pad_token_id=PAD,
    )
    return LlamaForCausalLM(config)


def pretrain(folder: Path, heads: int) -> None:
    """Right answers first, then careless ones.

    A model that has seen right answers alone is already as sure as it should be, and leaves RL
    nothing to gain. After careless text it knows more than it shows, as language models do.
    """
    model = untrained_model(heads)
    fit(model, products("train", seed=0), steps=6000, peak_learning_rate=4e-3)
    fit(model, with_slips(products("train", seed=2)), steps=500, peak_learning_rate=1e-3)
    character_tokenizer().save_pretrained(folder)
    model.save_pretrained(folder)


def with_slips(examples: Iterator[Example]) -> Iterator[Example]:
    rng = random.Random(0)
    for question, answer in examples:
        yield question, "".join(rng.choice(digits) if rng.random() < SLIP else d for d in answer)


def fit(model: Any, examples: Iterator[Example], steps: int, peak_learning_rate: float) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.98), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, peak_learning_rate, total_steps=steps, pct_start=0.05, cycle_momentum=False
    )
    for _ in range(steps):
        tokens = torch.tensor([_encode(*example) for example in islice(examples, BATCH)])
        logits = model(tokens[:, :-1], use_cache=False, logits_to_keep=ANSWER_TOKENS).logits
        loss = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1), tokens[:, -ANSWER_TOKENS:].flatten(), ignore_index=PAD
        )
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()


def _encode(question: str, answer: str) -> list[int]:
    padding = [PAD] * (ANSWER_TOKENS - len(answer) - 1)
    return [VOCABULARY[character] for character in question + answer] + [EOS, *padding]
