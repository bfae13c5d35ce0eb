"""`focal train`: from a checkpoint and problems to a new checkpoint."""

import logging
import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from passk_eval.digest import digest
from passk_eval.errors import PasskError
from passk_eval.focal.recipe import Exercise, Recipe, prepare
from passk_eval.focal.workspace import LOG, Workspace
from passk_eval.grading.catalog import grader_of
from passk_eval.grading.pool import GradingPool
from passk_eval.models.checkpoint import find_checkpoint
from passk_eval.models.local_model import LocalModel
from passk_eval.options import Options
from passk_eval.problems.benchmark import apply_options
from passk_eval.problems.loading import load_benchmarks
from passk_eval.runs.lock import WriterLock

_log = logging.getLogger(__name__)

_OF_SAVING = ("save_every", "keep_checkpoints")


def train(base: str, output: Path, recipe: Recipe, options: Options, *, overwrite: bool) -> bool:
    """Under torchrun every process calls this; the one that wrote `output` gets True."""
    if not options.benchmarks:
        raise PasskError("there are no problems to train on. Name them with -b, as in -b my.jsonl.")
    if options.temperature == 0:
        raise PasskError("at --temperature 0 a group's responses are all alike. Give one above 0.")
    recipe.batching(devices=1)
    workspace = Workspace(output, overwrite=overwrite)
    checkpoint = find_checkpoint(base, options.base_model)
    if any(path.is_relative_to(output.resolve()) for path in checkpoint.weights):
        raise PasskError(f"{output} holds the model to start from. Choose another name.")
    benchmarks = load_benchmarks(options.benchmarks, options)

    # Loading TRL takes seconds, so the refusals above come first.
    from passk_eval.focal import trl_setup

    with ExitStack() as stack:
        base_model = LocalModel(base, replace(options, backend="transformers"))
        pool = stack.enter_context(GradingPool(options.workers))
        identities = {}
        exercises: list[Exercise] = []
        for benchmark in benchmarks:
            protocol = apply_options(benchmark, options)
            if not protocol.grader:
                raise PasskError(f"{benchmark.name} has no reward. Give --grader FILE.py:FUNCTION.")
            grader = grader_of(protocol.grader, options)
            identities[benchmark.name] = grader.identity()
            prepared = prepare(benchmark, protocol, base_model, grader)
            pool.check_golds(grader, [exercise.attempt() for exercise in prepared])
            exercises += prepared

        config = trl_setup.configure(recipe, options, exercises, workspace.states)
        leads = config.process_index == 0
        with config.main_process_first(local=False):
            if leads:
                stack.enter_context(WriterLock(workspace.states))
                workspace.open(
                    _settings(recipe, options, exercises)
                    | {
                        "base": digest(base_model.identity),
                        "graders": identities,
                        "devices": config.world_size,
                    }
                )
        state = workspace.latest_state()
        if leads:
            _log.info(_plan(recipe, len(exercises), resuming=state is not None))

        # TRL fills each step with different rows, and drops what is left over.
        copies = math.ceil(recipe.prompts / len(exercises))
        trainer = trl_setup.build_trainer(
            base_model.engine_spec(config.max_completion_length, workspace.states),
            config,
            recipe,
            exercises * copies,
            pool,
            workspace.folder / LOG,
        )
        if recipe.keep_checkpoints:
            trainer.add_callback(trl_setup.StepKeeper(trainer, checkpoint.model, workspace))
        trainer.train_from(state)
        trl_setup.save(trainer, checkpoint.model, workspace.folder)
        if leads:
            workspace.finish()
    return bool(leads)


def _settings(recipe: Recipe, options: Options, exercises: Sequence[Exercise]) -> dict[str, Any]:
    """What a run must share with an interrupted one to finish it."""
    asked = [
        (one.task.prompt, one.task.stop, one.task.max_tokens, one.problem.gold, one.problem.details)
        for one in exercises
    ]
    return {
        **{name: value for name, value in asdict(recipe).items() if name not in _OF_SAVING},
        **{name: getattr(options, name) for name in ("temperature", "top_p", "top_k")},
        "problems": digest(asked),
    }


def _plan(recipe: Recipe, problems: int, *, resuming: bool) -> str:
    return (
        f"{'Resuming' if resuming else 'Training'} {recipe.method.upper()} with gamma="
        f"{recipe.gamma:g} on {problems:,} problems: {recipe.steps:,} steps of "
        f"{recipe.prompts} x {recipe.group_size} responses."
    )
