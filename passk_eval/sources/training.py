"""A trainer's output folder: which of its checkpoints are whole. Nothing is written there."""

import json
import re
import shutil
from pathlib import Path
from typing import Any, NamedTuple

from passk_eval.digest import digest
from passk_eval.errors import PasskError
from passk_eval.models.checkpoint import WEIGHTS_SUFFIXES, find_checkpoint
from passk_eval.models.tensor_files import is_safetensors, read_shapes
from passk_eval.options import expanded

_STEP = re.compile(r"(checkpoint-|global_step_)(\d{1,12})")
_VERL_LATEST = "latest_checkpointed_iteration.txt"
_UNFINISHED = ".partial"


class SavedSteps(NamedTuple):
    """Folders by step, in order. A step of verl's whose actor/ was deleted is in neither."""

    whole: dict[int, Path]
    unfinished: dict[int, Path]


def training_folder(source: str) -> Path:
    """`focal train` works in OUTPUT.partial, which then becomes OUTPUT. Either names both."""
    path = expanded(source)
    if not path.name:
        return path
    finished = path.with_name(path.name.removesuffix(_UNFINISHED) or path.name)
    working = path.with_name(finished.name + _UNFINISHED)
    return next((each for each in (path, working, finished) if each.is_dir()), path)


def saved_steps(source: str) -> SavedSteps:
    """Those of TRL, verl or `focal train`. Any other source has none."""
    steps = SavedSteps({}, {})
    try:
        folder = training_folder(source)
        names = [_STEP.fullmatch(path.name) for path in folder.iterdir() if path.is_dir()]
    except (OSError, ValueError):
        return steps
    for name in sorted(filter(None, names), key=lambda name: int(name[2])):
        step, path = int(name[2]), folder / name[0]
        if name[1] == "checkpoint-":
            is_whole = _trainer_state(path) is not None
        else:
            is_whole = _verl_has_finished(path, step)
            if is_whole and not (path / "actor").is_dir():
                continue
        if is_whole:
            steps.whole[step] = path
        else:
            steps.unfinished[step] = path
    return steps


def lasting_name(source: str) -> str:
    """The same from any working folder, and after `focal train` has renamed its own."""
    return str(expanded(source).resolve()).removesuffix(_UNFINISHED)


def refuse_other_folder(source: str) -> None:
    """One in which no step will ever appear. It may well not exist yet."""
    folder = training_folder(source)
    remedy = "Give the folder in which the trainer saves checkpoint-STEP or global_step_STEP"
    if _STEP.fullmatch(folder.name):
        raise PasskError(f"{source} is one checkpoint. {remedy}: {folder.parent}.")
    if folder.is_file():
        raise PasskError(f"{source} is a file. {remedy}.")
    if not any(saved_steps(source)):
        for inner in sorted(folder.glob("*/")):
            if any(saved_steps(str(inner))):
                raise PasskError(f"{source} holds no steps itself. {remedy}, such as {inner}.")


def is_last_step(path: Path) -> bool:
    """Whether the trainer says so. verl never does."""
    state = _trainer_state(path) or {}
    step, last = state.get("global_step"), state.get("max_steps")
    return isinstance(step, int) and isinstance(last, int) and 0 < last <= step


def stamp_of(path: Path) -> str | None:
    """Cheap to take, and different after any write to a step. `None` while it is being deleted."""
    try:
        stats = {str(x.relative_to(path)): x.stat() for x in path.rglob("*") if x.is_file()}
    except OSError:
        return None
    return (
        digest({name: (x.st_size, x.st_mtime_ns) for name, x in stats.items()}) if stats else None
    )


def copy_step(path: Path, to: Path, base_model: str | None) -> None:
    """What an engine needs of a step, without the optimizer's state.

    A hard link would be quicker, but trainers write in place, so it could change under the engine.
    """
    found = find_checkpoint(str(path), base_model)
    top = found.adapter or (found.weights_file.parent if found.weights_file else found.model)
    folders = {top} if found.adapter else {top, found.model}
    beside = [x for each in folders for x in each.iterdir() if x.suffix not in WEIGHTS_SUFFIXES]
    weights = [each for each in found.weights if each.parent in folders]
    for file in filter(is_safetensors, weights):
        read_shapes(file)  # Refuses one that is cut short.
    for file in filter(Path.is_file, [*beside, *weights]):
        copy = to / file.relative_to(top)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def _trainer_state(path: Path) -> dict[str, Any] | None:
    """TRL writes it after the weights."""
    try:
        state = json.loads((path / "trainer_state.json").read_bytes())
    except (OSError, ValueError):
        return None
    return state if isinstance(state, dict) else None


def _verl_has_finished(path: Path, step: int) -> bool:
    try:
        return step <= int((path.parent / _VERL_LATEST).read_bytes())
    except (OSError, ValueError):
        # It is absent at first, and empty while it is rewritten. Megatron may save in the
        # background, after data.pt.
        actor = path / "actor"
        if (actor / "model").is_dir() or (actor / "dist_ckpt").is_dir():
            return (actor / "ckpt_contents.json").is_file()
        return (path / "data.pt").is_file()
