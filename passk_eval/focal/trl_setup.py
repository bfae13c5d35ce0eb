"""A recipe in TRL's terms: a trainer with the evaluation's endings and graders, and its saving."""

import dataclasses
import difflib
import json
import logging
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from passk_eval.errors import MissingExtra, PasskError
from passk_eval.focal.recipe import Exercise, Recipe
from passk_eval.focal.workspace import Workspace
from passk_eval.grading.pool import GradingPool
from passk_eval.models.checkpoint import read_json
from passk_eval.models.engine import EngineSpec
from passk_eval.models.tokenizer import Endings, load_tokenizer
from passk_eval.options import Options

try:
    import torch
    import transformers
    from accelerate import PartialState
    from datasets import Dataset
    from transformers import StoppingCriteria, StoppingCriteriaList, TrainerCallback
    from trl import GRPOConfig
except ImportError as error:
    raise MissingExtra("`focal train`", "train") from error

from passk_eval.focal.trainer import FocalGRPOTrainer, method_config
from passk_eval.models.lora import apply_adapter
from passk_eval.models.weights import load_model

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
# Renamed in transformers 5.23.
_CHECKPOINTING = ("activation_checkpointing", "gradient_checkpointing")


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


def configure(
    recipe: Recipe, options: Options, exercises: Sequence[Exercise], states: Path
) -> GRPOConfig:
    on_cpu = recipe.trl_options.get("use_cpu", not torch.accelerator.is_available())
    known = [field.name for field in dataclasses.fields(GRPOConfig) if field.init]
    checkpointing = next(name for name in _CHECKPOINTING if name in known)
    defaults = {
        "use_cpu": on_cpu,
        "bf16": not on_cpu and not recipe.trl_options.get("fp16"),
        checkpointing: not on_cpu,
        "dataloader_pin_memory": not on_cpu,
        "lr_scheduler_type": "constant_with_warmup",
        # Dropout would move the importance ratios, and so the clipping, with no update at all.
        "disable_dropout": True,
        "save_total_limit": 2,
        "report_to": "none",
    }
    micro_batch, passes = recipe.batching(PartialState(cpu=on_cpu).num_processes)
    repeats = recipe.trl_options.get("num_iterations", 1)
    if not isinstance(repeats, int) or repeats < 1:
        raise PasskError(f"--trl-option num_iterations is {repeats}. Give 1 or more.")
    updates_per_step = recipe.updates * repeats
    from_flags = {
        "output_dir": str(states),
        "num_generations": recipe.group_size,
        "per_device_train_batch_size": micro_batch,
        "gradient_accumulation_steps": passes,
        "steps_per_generation": recipe.updates * passes,
        "generation_batch_size": None,
        "max_steps": recipe.steps * updates_per_step,
        "logging_strategy": "steps",
        "logging_steps": updates_per_step,
        "save_strategy": "steps" if recipe.save_every else "no",
        "save_steps": recipe.save_every * updates_per_step,
        "learning_rate": recipe.learning_rate,
        "seed": recipe.seed,
        "max_completion_length": max(exercise.task.max_tokens for exercise in exercises),
        "temperature": options.temperature,
        "top_p": options.top_p,
        "top_k": max(options.top_k, 0),
        "trust_remote_code": options.trust_remote_code,
        "disable_tqdm": True,
    }
    for name in recipe.trl_options:
        if name in from_flags:
            raise PasskError(
                f"--trl-option {name} follows from this command's own flags. Use those; "
                "`passk-eval focal train --help` lists them."
            )
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            remedy = f"Did you mean {close[0]}?" if close else "See TRL's documentation."
            raise PasskError(f"--trl-option {name} is no field of TRL's GRPOConfig. {remedy}")
    try:
        config = method_config(recipe.method, **{**defaults, **recipe.trl_options, **from_flags})
    except (TypeError, ValueError) as error:
        raise PasskError(f"TRL refuses these settings: {error}") from error
    _check_trainable(config, exercises)
    return config


def _check_trainable(config: GRPOConfig, exercises: Sequence[Exercise]) -> None:
    if config.n_gpu > 1:
        raise PasskError(
            f"{config.n_gpu} GPUs are visible, and TRL needs a process for each. Start it as "
            f"`torchrun --nproc-per-node {config.n_gpu} -m passk_eval focal train ...`, or keep to "
            "one with CUDA_VISIBLE_DEVICES=0."
        )
    if config.mask_truncated_completions and any(exercise.task.stop for exercise in exercises):
        raise PasskError(
            "TRL takes a response that ends at a stop string for truncated, and would learn "
            "nothing from it. Leave out --trl-option mask_truncated_completions."
        )


def build_trainer(
    spec: EngineSpec,
    config: GRPOConfig,
    recipe: Recipe,
    exercises: Sequence[Exercise],
    pool: GradingPool,
    log: Path,
) -> GradedTrainer:
    transformers.logging.disable_progress_bar()
    trainer = GradedTrainer(
        _load(spec, config),
        exercises,
        pool,
        args=config,
        processing_class=load_tokenizer(spec.tokenizer, config.trust_remote_code),
        focal_gamma=recipe.gamma,
        callbacks=[StepLog(log)],
    )
    trainer.remove_callback(transformers.PrinterCallback)
    return trainer


def save(trainer: GradedTrainer, base: Path, folder: Path) -> None:
    # The trainer turns the cache off, which would slow down whoever samples the result.
    config = trainer.model.config
    in_training, config.use_cache = config.use_cache, True
    trainer.save_model(str(folder))
    config.use_cache = in_training
    if trainer.is_world_process_zero():
        (folder / "training_args.bin").unlink(missing_ok=True)
        defaults = base / "generation_config.json"
        if defaults.is_file():
            shutil.copyfile(defaults, folder / defaults.name)
    trainer.accelerator.wait_for_everyone()


class StepKeeper(TrainerCallback):
    """Keeps the weights whenever TRL is about to save a state, which it numbers by update."""

    def __init__(self, trainer: GradedTrainer, base: Path, workspace: Workspace) -> None:
        self._trainer = trainer
        self._base = base
        self._workspace = workspace

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not control.should_save:
            return
        saved = self._workspace.states / "to-keep"
        save(self._trainer, self._base, saved)
        if state.is_world_process_zero:
            updates = int(args.logging_steps)
            self._workspace.keep(saved, state.global_step // updates, state.max_steps // updates)


def _load(spec: EngineSpec, config: GRPOConfig) -> Any:
    # In half precision, most updates at a learning rate of 1e-6 would be rounded away.
    model = load_model(spec, {"dtype": torch.float32, **(config.model_init_kwargs or {})})
    config.model_init_kwargs = None
    if spec.adapter:
        model = apply_adapter(model, spec.adapter).requires_grad_(True)
    if (spec.adapter or spec.weights_file) and (config.beta or config.use_vllm):
        _give_a_folder(model, config)
    model.generation_config.eos_token_id = list(spec.end_tokens)
    model.generation_config.bos_token_id = getattr(model.config, "bos_token_id", None)
    return model


def _give_a_folder(model: Any, config: GRPOConfig) -> None:
    """TRL loads the KL term's reference, and vLLM, from the folder that the model names."""
    folder = str(Path(config.output_dir) / "start")
    with config.main_process_first(local=False):
        if config.process_index == 0:
            model.save_pretrained(folder)
    model.name_or_path = model.config.name_or_path = folder
