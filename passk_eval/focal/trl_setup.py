"""A recipe in TRL's terms: its configuration, its model, and the saving of the result."""

import dataclasses
import difflib
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from passk_eval.errors import MissingExtra, PasskError
from passk_eval.focal.recipe import Exercise, Recipe
from passk_eval.focal.workspace import Workspace
from passk_eval.grading.pool import GradingPool
from passk_eval.models.engine import EngineSpec
from passk_eval.models.tokenizer import load_tokenizer
from passk_eval.options import Options

try:
    import torch
    import transformers
    from accelerate import PartialState
    from trl import GRPOConfig
except ImportError as error:
    raise MissingExtra("`focal train`", "train") from error

from passk_eval.focal.graded_trainer import GradedTrainer, StepLog
from passk_eval.focal.trainer import method_config
from passk_eval.models.lora import apply_adapter
from passk_eval.models.weights import load_model

# Renamed in transformers 5.23.
_CHECKPOINTING = ("activation_checkpointing", "gradient_checkpointing")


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


class StepKeeper(transformers.TrainerCallback):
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
