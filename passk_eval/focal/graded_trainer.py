"""The focal trainer on our own problems, with the evaluation's endings and graders, and its log."""

import json
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from transformers import StoppingCriteria, StoppingCriteriaList, TrainerCallback

from passk_eval.focal.recipe import Exercise
from passk_eval.focal.trainer import FocalGRPOTrainer
from passk_eval.grading.pool import GradingPool
from passk_eval.models.checkpoint import read_json
from passk_eval.models.tokenizer import Endings

_log = logging.getLogger(__name__)
_NOTE_EVERY_SECONDS = 10

# Our name for each of TRL's metrics. A loss type logs one of the two clipped shares.
_METRICS = {
    "reward": "reward",
    "focal_weight": "focal_weight",
    "clip_ratio/region_mean": "clipped",
    "cispo_clip_ratio": "clipped",
    "frac_reward_zero_std": "uniform_groups",
    "truncated": "truncated",
    "completions/mean_length": "tokens",
    "entropy": "entropy",
    "loss": "loss",
    "grad_norm": "gradient_norm",
}


class _Responses(StoppingCriteria):
    """A batch's responses, each taking tokens until it ends by the rules of evaluation."""

    def __init__(self, exercises: Sequence[Exercise], endings: Endings) -> None:
        self._tasks = [exercise.task for exercise in exercises]
        self._endings = endings
        self.tokens: list[list[int]] = [[] for _ in exercises]
        self.ends: list[tuple[str, str] | None] = [None] * len(exercises)

    def add(self, row: int, token: int) -> None:
        if self.ends[row] is None:
            self.tokens[row].append(token)
            self.ends[row] = self._endings.finish(self._tasks[row], self.tokens[row])

    def __call__(self, input_ids: torch.Tensor, scores: Any, **_: Any) -> torch.Tensor:
        for row, token in enumerate(input_ids[:, -1].tolist()):
            self.add(row, token)
        return torch.tensor([end is not None for end in self.ends], device=input_ids.device)


class GradedTrainer(FocalGRPOTrainer):
    def __init__(
        self, model: Any, exercises: Sequence[Exercise], pool: GradingPool, **keywords: Any
    ) -> None:
        self._exercises, self._pool = exercises, pool
        rows = {
            "prompt": [exercise.task.prompt for exercise in exercises],
            "exercise": range(len(exercises)),
        }
        super().__init__(
            model, reward_funcs=self.correct, train_dataset=Dataset.from_dict(rows), **keywords
        )
        self._endings = Endings(self.processing_class, self.eos_token_ids)

    def correct(self, log_metric: Callable[[str, float], None], **_: Any) -> list[float]:
        """The reward function; TRL logs it by this name."""
        # An engine may stop short of our budget, as vLLM does at its own context length.
        ends = [
            end or (self.processing_class.decode(tokens, skip_special_tokens=True), "length")
            for end, tokens in zip(self._responses.ends, self._responses.tokens, strict=True)
        ]
        log_metric("truncated", sum(reason == "length" for _, reason in ends) / len(ends))
        return self._pool.rewards(
            [(one.grader, one.attempt(*end)) for one, end in zip(self._batch, ends, strict=True)]
        )

    def train_from(self, state: Path | None) -> None:
        """Train to the end, from a saved state or from the start."""
        self._updates_done = read_json(state / "trainer_state.json")["global_step"] if state else 0
        self.train(resume_from_checkpoint=state and str(state))

    def _get_train_sampler(self, *arguments: Any, **keywords: Any) -> Any:
        # TRL's sampler shuffles anew on each pass, but would resume with the first pass's order.
        sampler = super()._get_train_sampler(*arguments, **keywords)
        rows_per_update = self.args.gradient_accumulation_steps * self.args.generation_batch_size
        for _ in range(self._updates_done * rows_per_update // len(sampler)):
            next(iter(sampler))
        return sampler

    def _generate_and_score_completions(self, inputs: list[dict[str, Any]]) -> dict[str, Any]:
        self._batch = [self._exercises[row["exercise"]] for row in inputs]
        return super()._generate_and_score_completions(inputs)

    def _tokenize_prompts(self, prompts: list[str]) -> tuple[list[list[int]], None, dict[str, Any]]:
        # TRL would put a second BOS before a text that a chat template has rendered.
        return [list(exercise.task.token_ids) for exercise in self._batch], None, {}

    def _generate_single_turn(self, *arguments: Any, **keywords: Any) -> tuple[Any, ...]:
        # TRL has no stop strings. Ending `generate` at them saves time; the cut below is what
        # keeps later tokens out of the loss, whichever engine sampled them.
        model = self.accelerator.unwrap_model(self.model)
        stopping = StoppingCriteriaList([_Responses(self._batch, self._endings)])
        model.generate = partial(model.generate, stopping_criteria=stopping)
        try:
            sampled, *per_token = super()._generate_single_turn(*arguments, **keywords)
        finally:
            del model.generate

        self._responses = _Responses(self._batch, self._endings)
        for row, tokens in enumerate(sampled):
            for token in tokens:
                self._responses.add(row, token)
        kept = self._responses.tokens
        return kept, *(
            rows and [row[: len(tokens)] for row, tokens in zip(rows, kept, strict=True)]
            for rows in per_token
        )


class StepLog(TrainerCallback):
    """Writes each step's reward to a file, and to the user. The trainer logs once a rollout."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._noted = -float("inf")

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # A resumed run drops the steps that came after the state that it resumes from.
        if state.is_world_process_zero:
            rows = (
                _row(logs, logs["step"], args) for logs in state.log_history if "reward" in logs
            )
            self._path.write_text("".join(json.dumps(row) + "\n" for row in rows))

    def on_log(self, args: Any, state: Any, control: Any, logs: Any, **_: Any) -> None:
        if not state.is_world_process_zero or "reward" not in logs:
            return
        row = _row(logs, state.global_step, args)
        with self._path.open("a") as file:
            file.write(json.dumps(row) + "\n")
        last = state.global_step == state.max_steps
        if last or time.monotonic() - self._noted >= _NOTE_EVERY_SECONDS:
            self._noted = time.monotonic()
            shares = (name for name in ("reward", "clipped", "truncated") if name in row)
            _log.info(
                f"step {row['step']:,} of {state.max_steps // int(args.logging_steps):,}: "
                + ", ".join(f"{name} {row[name]:.1%}" for name in shares)
            )


def _row(logs: Mapping[str, Any], update: int, args: Any) -> dict[str, Any]:
    metrics = {ours: logs[theirs] for theirs, ours in _METRICS.items() if theirs in logs}
    return {"step": update // int(args.logging_steps), **metrics}
