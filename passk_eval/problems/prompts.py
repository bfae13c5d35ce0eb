"""These names live in benchmark.py."""

from passk_eval.problems.benchmark import PLACEHOLDER, Messages, apply_options, build_prompt

__all__ = ["PLACEHOLDER", "Messages", "apply_options", "build_prompt"]
