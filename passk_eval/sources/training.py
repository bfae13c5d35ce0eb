"""A trainer's output folder: which of its checkpoints and dumps are whole. Nothing is written."""

import json
import os
import re
import shutil
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from passk_eval.digest import digest
from passk_eval.errors import PasskError
from passk_eval.models.checkpoint import WEIGHTS_SUFFIXES, find_checkpoint
from passk_eval.models.tensor_files import is_safetensors, read_shapes
from passk_eval.notices import Notice
from passk_eval.options import Source, expanded
from passk_eval.readers.result_file import table_stem
from passk_eval.readers.tools import verl
from passk_eval.sources.files import find_paths, is_result_source
from passk_eval.steps import certain_step, step_in_name
from passk_eval.tables.encoding import byte_chunks
from passk_eval.tables.rows import file_table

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


def is_broken_step(path: Path) -> bool:
    """Half-written or deleted, says a trainer that has marked other steps beside it as whole."""
    whole = _STEP.fullmatch(path.name) and saved_steps(str(path.parent)).whole
    return bool(whole and path not in whole.values())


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


def dumps_in(source: str) -> list[str]:
    """Empty unless each file of the folder or pattern is another step."""
    paths = find_paths(source) if is_result_source(source) else []
    paths = [path for path in paths if path.suffix != ".json"] or paths
    steps = set(map(_step_of_dump, paths))
    if len(paths) < 2 or None in steps or len(steps) < len(paths):
        return []
    # Bare numbers may as well be those of one job's workers.
    if any(step_in_name(path.name) or _is_verl_s(path) for path in paths):
        return list(map(str, paths))
    return []


def without_half_written(sources: Sequence[Source]) -> tuple[list[Source], list[Notice]]:
    """Alone, or with no whole dump beside it, such a file is refused when it is read."""
    paths = {os.fspath(x): expanded(x) for x in sources if isinstance(x, str | os.PathLike)}
    dumps = {name: path for name, path in paths.items() if _is_dump(path)}
    cut = [name for name, path in dumps.items() if len(dumps) > 1 and _ends_inside_a_row(path)]
    whole = sorted(dumps.keys() - cut, key=lambda name: _step_of_dump(dumps[name]) or 0)
    if not whole:
        return list(sources), []
    if _lacks_rows([dumps[name] for name in whole]):
        cut.append(whole[-1])
    said = "Left out: {} is half-written. Score it again once the trainer has finished it."
    kept = [x for x in sources if not isinstance(x, str | os.PathLike) or os.fspath(x) not in cut]
    return kept, [Notice("left_out", said.format(name)) for name in cut]


def _step_of_dump(path: Path) -> int | None:
    named, stem = step_in_name(path.name), table_stem(path)
    if named:
        return certain_step(named)
    return int(stem) if stem.isdecimal() else None


def _is_verl_s(path: Path) -> bool:
    with suppress(PasskError, StopIteration):
        first = next(file_table(path).rows())
        return verl.is_verl(first) and "step" in first.values
    return False


def _is_dump(path: Path) -> bool:
    is_named_so = path.suffix == ".jsonl" and _step_of_dump(path) is not None
    return is_named_so and os.access(path, os.R_OK) and path.is_file()


def _ends_inside_a_row(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 1, 0))
        last = file.read(1)
    if last in (b"", b"\n"):
        return not last
    try:
        deque(file_table(path).blocks(), maxlen=0)
    except PasskError:
        return True
    return False


def _lacks_rows(paths: Sequence[Path]) -> bool:
    """The last step has fewer lines than the others, which all have the same number."""
    *others, last = paths
    if len(others) < 2 or len({path.parent for path in paths}) > 1:
        return False
    usual = _lines(others[0])
    return _lines(last) + 1 < usual and all(_lines(path) == usual for path in others[1:])


def _lines(path: Path) -> int:
    return sum(chunk.count(b"\n") for chunk in byte_chunks(path))
