"""The tokens that set a model's reasoning apart from its answer.

Many tokenizers count them as special, and drop them in decoding. Backends keep these, since a
grader that cannot see where the reasoning ends would score what was only tried there.
"""

import re

OPENS_REASONING = (
    "<think>",
    "<thinking>",
    "<thought>",
    "<reasoning>",
    "<scratchpad>",
    "<seed:think>",
    "<mm:think>",
    "[THINK]",  # Magistral
    "<|channel>",  # Gemma
    "<unused94>",  # MedGemma
    "<|begin_of_thought|>",
    "<|START_THINKING|>",  # Command
    "<|inner_prefix|>",  # Apertus
    "◁think▷",  # Kimi
)
CLOSES_REASONING = (
    "</think>",
    "</thinking>",
    "</thought>",
    "</reasoning>",
    "</scratchpad>",
    "</seed:think>",
    "</mm:think>",
    "[/THINK]",
    "<channel|>",
    "<unused95>",
    "<|end_of_thought|>",
    "<|END_THINKING|>",
    "<|inner_suffix|>",
    "◁/think▷",
)
# gpt-oss writes messages, each headed by the name of its channel.
_CHANNELS = ("<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>")
_EFFORT = re.compile(r"(?i)(?:reasoning|thinking)[ _](?:effort|strength)")
_AROUND_ANSWER = ("<answer>", "</answer>", "<|begin_of_box|>", "<|end_of_box|>")

REASONING_MARKERS = frozenset(OPENS_REASONING + CLOSES_REASONING + _CHANNELS + _AROUND_ANSWER)
"""What decoding must keep, other than as the token that ends a response."""


def shows_reasoning(text: str) -> bool:
    """Of a chat template, or what it writes: it marks reasoning, or sets how much there is."""
    markers = (*OPENS_REASONING, *CLOSES_REASONING, "<|channel|>")
    return any(marker in text for marker in markers) or _EFFORT.search(text) is not None


def left_open(prompt: str) -> str:
    """The marker with which a chat template has begun the model's reasoning for it, or nothing."""
    return next(filter(prompt.rstrip().endswith, OPENS_REASONING), "")


def skips_reasoning(prompt: str) -> bool:
    """A chat template switches reasoning off by closing it before the model begins."""
    return prompt.rstrip().endswith(CLOSES_REASONING)
