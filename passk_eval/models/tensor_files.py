"""Files of tensors. torch is imported only to read the tensors themselves."""

import json
import pickle
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from passk_eval.errors import PasskError, name_some
from passk_eval.models import fsdp

Shapes = dict[str, tuple[int, ...]]

# Where trainers keep the tensors in a pickled checkpoint.
_CONTAINERS = ("state_dict", "model_state_dict", "model", "module")
# What torch.compile, FSDP and activation checkpointing put into names, at any depth.
_WRAPPERS = re.compile(r"(?:_orig_mod|_checkpoint_wrapped_module|_fsdp_wrapped_module)\.")
_LARGEST_HEADER = 10**8
_SAVE_PLAINLY = "Save it with torch.save(model.state_dict(), FILE), or as safetensors."


def is_safetensors(path: Path) -> bool:
    return path.suffix.lower() == ".safetensors"


def read_shapes(path: Path) -> Shapes:
    if fsdp.is_shard(path):
        return fsdp.whole_shapes(path)
    if not is_safetensors(path):
        return {name: tuple(tensor.shape) for name, tensor in read_tensors(path).items()}
    try:
        with path.open("rb") as file:
            size = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(size) if size < _LARGEST_HEADER else b"")
        header.pop("__metadata__", None)
        length = 8 + size + max((each["data_offsets"][1] for each in header.values()), default=0)
        if path.stat().st_size < length:
            raise PasskError(f"{path} is cut short. Finish copying or saving it.")
        return {name: tuple(each["shape"]) for name, each in header.items()}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        raise PasskError(f"{path} is no safetensors file. Copy or save it again.") from None


def read_tensors(path: Path) -> dict[str, Any]:
    import safetensors.torch
    import torch

    if fsdp.is_shard(path):
        return fsdp.join(path.parent)
    try:
        if is_safetensors(path):
            return dict(safetensors.torch.load_file(path))
        zipped = zipfile.is_zipfile(path)
        objects = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipped else []
        content = _unpickle(path, objects, mmap=zipped)
    except pickle.UnpicklingError:
        objects, content = [], None
    except Exception as error:
        raise PasskError(f"{path} does not load ({error}). Copy or save it again.") from error
    tensors = _tensors_in(content)
    if tensors:
        return tensors
    if objects or content is None:
        held = f" It holds {name_some(sorted(objects))}." if objects else ""
        raise PasskError(
            f"{path} is not a file of plain tensors, and loading anything else could run code."
            f"{held} {_SAVE_PLAINLY}"
        )
    raise PasskError(
        f"{path} holds no tensors, at its top or under {', '.join(_CONTAINERS)}. {_SAVE_PLAINLY}"
    )


def _tensors_in(content: Any) -> dict[str, Any]:
    import torch

    if not isinstance(content, Mapping):
        return {}
    for key in _CONTAINERS:
        if isinstance(content.get(key), Mapping):
            return _tensors_in(content[key])
    return {str(name): value for name, value in content.items() if isinstance(value, torch.Tensor)}


def unwrapped(name: str) -> str:
    return _WRAPPERS.sub("", name)


def refuse_twins(names: Mapping[str, str], place: Path) -> None:
    """`names` gives each stored tensor's name in the model."""
    seen: dict[str, str] = {}
    for stored, name in names.items():
        if seen.setdefault(name, stored) != stored:
            raise PasskError(
                f"{place} holds several models ({seen[name]} and {stored}). "
                "Save the one to evaluate by itself."
            )


def same_weights(first: Iterable[Path], second: Iterable[Path]) -> bool:
    """Whether one set is a copy of the other. Formats name and order the same numbers apart."""
    import torch

    def sums(files: Iterable[Path]) -> set[tuple[int, int]]:
        bits = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
        tensors = (tensor for file in files for tensor in read_tensors(file).values())
        return {(t.numel(), int(t.detach().view(bits[t.itemsize]).sum())) for t in tensors}

    ours, theirs = sums(first), sums(second)
    return ours <= theirs or theirs <= ours


class _Blank:
    """Takes the place of an object that a trainer saved beside the tensors."""

    def __init__(self, *arguments: Any) -> None: ...

    def __setstate__(self, state: Any) -> None: ...


class _BlankMapping:
    """The same for a kind of dictionary. torch fills only its own few kinds."""

    def __new__(cls, *arguments: Any) -> Any:
        return Counter()


def _unpickle(path: Path, objects: list[str], *, mmap: bool) -> Any:
    """Blanks stand in for all `objects`, so none is imported or called. `None` if that fails."""
    import torch

    for kind in (_Blank, _BlankMapping):
        blanks = [(_Blank if name.startswith("numpy") else kind, name) for name in objects]
        unfit = (pickle.UnpicklingError, TypeError, AttributeError)
        with torch.serialization.safe_globals(blanks), suppress(*unfit):
            return torch.load(path, map_location="cpu", weights_only=True, mmap=mmap)
    return None
