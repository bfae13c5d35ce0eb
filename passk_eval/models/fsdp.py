"""Joins the shards that verl's FSDP trainer saves, one file for each rank.

They are pickles of torch's distributed tensors. Nothing that a pickle names is imported or called:
each object becomes a record of its arguments, and the numbers are read from the archive as bytes.
"""

import pickle
import re
import zipfile
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from passk_eval.errors import PasskError, name_some

_SHARD = re.compile(r"model_world_size_([1-9]\d{0,4})_rank_\d+\.pt")
# In these, the first ranks hold one whole copy, in order.
_PLAIN_MESHES = (("fsdp",), ("ddp", "fsdp"))
_DTYPES = {
    "FloatStorage": "float32",
    "DoubleStorage": "float64",
    "HalfStorage": "float16",
    "BFloat16Storage": "bfloat16",
    "LongStorage": "int64",
    "IntStorage": "int32",
    "ByteStorage": "uint8",
    "BoolStorage": "bool",
}


class _Record:
    """Takes the place of any object in a pickle, and of any function's result."""

    arguments: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *arguments: Any) -> "_Record":
        record = super().__new__(cls)
        record.arguments = arguments
        return record

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _RecordReader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        return type(name, (_Record,), {})

    def persistent_load(self, storage: Any) -> Any:
        return storage


class _Piece(NamedTuple):
    """One rank's part of a tensor."""

    whole_shape: tuple[int, ...]
    shape: tuple[int, ...]
    stride: tuple[int, ...]
    offset: int
    dtype: str
    member: str
    """Of the archive."""


def is_shard(path: Path) -> bool:
    return _SHARD.fullmatch(path.name) is not None


def shards_in(folder: Path) -> list[Path]:
    """Every rank's file, in order; none if the folder has no such files."""
    matches = (_SHARD.fullmatch(path.name) for path in folder.glob("*.pt"))
    sizes = sorted({int(match[1]) for match in matches if match})
    if not sizes:
        return []
    if len(sizes) > 1:
        raise PasskError(
            f"{folder} holds the shards of several trainings, on {name_some(map(str, sizes))} "
            "ranks. Move away those that you do not mean."
        )
    files = [folder / f"model_world_size_{sizes[0]}_rank_{rank}.pt" for rank in range(sizes[0])]
    # An archive's index is written last.
    unfinished = [file.name for file in files if not zipfile.is_zipfile(file)]
    if unfinished:
        raise PasskError(
            f"{folder} lacks all or part of {name_some(unfinished, 3)}. Wait until the trainer has "
            "saved this step, or finish copying it."
        )
    return files


def whole_shapes(shard: Path) -> dict[str, tuple[int, ...]]:
    with zipfile.ZipFile(shard) as archive:
        return {name: piece.whole_shape for name, piece in _pieces(archive).items()}


def join(folder: Path) -> dict[str, Any]:
    """The whole tensors. Like verl's own merger and its rollouts, they are in bfloat16."""
    with ExitStack() as stack:
        archives = [stack.enter_context(zipfile.ZipFile(file)) for file in shards_in(folder)]
        ranks = [(archive, _pieces(archive)) for archive in archives]
        try:
            return {
                name: _joined(((archive, pieces[name]) for archive, pieces in ranks), first)
                for name, first in ranks[0][1].items()
            }
        except (KeyError, ValueError, RuntimeError, zipfile.BadZipFile) as error:
            raise PasskError(
                f"the shards in {folder} are damaged, or are not of one model ({error}). "
                "Copy or save them again."
            ) from error


def merge_command(folder: Path, backend: str = "fsdp") -> str:
    return (
        f"python -m verl.model_merger merge --backend {backend} --local_dir {folder} "
        "--target_dir MERGED"
    )


def _joined(pieces: Iterable[tuple[zipfile.ZipFile, _Piece]], first: _Piece) -> Any:
    import torch

    whole = first.whole_shape
    cut = [axis for axis, size in enumerate(whole) if first.shape[axis] != size]
    parts = []
    for archive, piece in pieces:
        parts.append(_read(archive, piece))
        if not cut:
            return parts[0]
        if sum(part.shape[cut[0]] for part in parts) >= whole[cut[0]]:
            break
    tensor = torch.cat(parts, dim=cut[0])
    if tensor.shape != whole:
        raise ValueError(f"pieces of a tensor of {list(whole)} make {list(tensor.shape)}")
    return tensor


def _read(archive: zipfile.ZipFile, piece: _Piece) -> Any:
    import torch

    numbers = torch.frombuffer(
        bytearray(archive.read(piece.member)), dtype=getattr(torch, piece.dtype)
    )
    tensor = numbers.as_strided(piece.shape, piece.stride, piece.offset)
    return tensor.to(torch.bfloat16 if tensor.is_floating_point() else tensor.dtype, copy=True)


def _pieces(archive: zipfile.ZipFile) -> dict[str, _Piece]:
    file = Path(str(archive.filename))
    try:
        root = archive.namelist()[0].partition("/")[0]
        with archive.open(f"{root}/data.pkl") as pickled:
            records = _RecordReader(pickled).load()
        return {name: _piece(record, root) for name, record in records.items()}
    except Exception:  # A pickle can fail in any way.
        raise PasskError(
            f"{file} is not a plain FSDP shard, so it is not joined here. Merge the checkpoint "
            f"first, and give the result: {merge_command(file.parent)}"
        ) from None


def _piece(record: _Record, root: str) -> _Piece:
    whole_shape = None
    if type(record).__name__ == "_rebuild_from_type_v2":
        _, _, wrapper, state = record.arguments
        if isinstance(state, tuple):  # Attributes, and slots.
            state = state[1]
        _check_plain(state["_spec"].state)
        record, whole_shape = state["_local_tensor"], wrapper[2]
    if type(record).__name__ != "_rebuild_tensor_v2":
        raise ValueError("not a tensor")
    (_, kind, key, *_), offset, shape, stride = record.arguments[:4]
    member = f"{root}/data/{key}"
    return _Piece(whole_shape or shape, shape, stride, offset, _DTYPES[kind.__name__], member)


def _check_plain(spec: dict[str, Any]) -> None:
    mesh = spec["mesh"].state
    names = mesh.get("_mesh_dim_names") or mesh.get("mesh_dim_names") or ["fsdp"]
    *copies, last = (type(placement).__name__ for placement in spec["placements"])
    plain = tuple(names) in _PLAIN_MESHES and last in ("Shard", "Replicate")
    if not plain or copies != ["Replicate"] * (len(names) - 1):
        raise ValueError("not a plain sharding")
