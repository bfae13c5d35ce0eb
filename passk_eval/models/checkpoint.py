"""Finds the files of a checkpoint, and says what kind it is."""

import importlib.util
import json
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from passk_eval.errors import PasskError, name_some
from passk_eval.models import fsdp, hub
from passk_eval.models.tensor_files import is_safetensors, read_shapes, same_weights
from passk_eval.options import expanded

WEIGHTS_SUFFIXES = (".ckpt", ".pt", ".pth", ".bin", ".safetensors")
_FOREIGN_SUFFIXES = (".gguf", ".distcp", ".msgpack", ".h5")
_MODEL_FILES = ("adapter_config.json", "generation_config.json", "tokenizer_config.json")
# Names that mean a whole model, or a shard of one.
_WHOLE = re.compile(r"(?:pytorch_)?model(?:-\d+-of-\d+)?\.\w+|consolidated.*")
_PART = re.compile(r"-\d{5}-of-\d{5}\.")
_LOW_RANK = re.compile(r"\.lora_(?:embedding_)?[AB]\b")
_LARGEST_POINTER = 1024
"""Git LFS leaves a small text in place of a file that was not fetched."""
# What trainers save beside the weights.
_TRAINERS_STATE = re.compile(r"(?:data\.|optim|extra_state|scheduler|rng_state|training_args).*")
# Where verl saves an adapter, and a Hugging Face folder, in the folder of its actor.
_VERL_ADAPTERS = ("lora_adapter", "model/huggingface/adapter", "huggingface/adapter")
_VERL_FOLDERS = ("model/huggingface", "huggingface")
# Other sharded layouts: a pattern that gives each away, and the step that merges it.
_SHARDED = (
    ("*mp_rank_*_model_states.pt", "DeepSpeed", "python zero_to_fp32.py CHECKPOINT_FOLDER MERGED"),
    ("*.distcp", "PyTorch distributed", "accelerate merge-weights {folder} MERGED"),
    ("mp_rank_*", "Megatron", "Megatron Bridge's export to Hugging Face format"),
)


@dataclass(frozen=True)
class Checkpoint:
    model: Path
    """A Hugging Face folder: the architecture, the tokenizer and, by default, the weights."""
    weights_file: Path | None = None
    """Of FSDP's shards, the first stands for all."""
    adapter: Path | None = None

    @property
    def weights(self) -> list[Path]:
        """Every file whose content makes the weights."""
        if self.weights_file is None:
            files = weights_in(self.model)
        elif fsdp.is_shard(self.weights_file):
            files = fsdp.shards_in(self.weights_file.parent)
        else:
            files = [self.weights_file]
        return files + ([adapter_weights(self.adapter)] if self.adapter else [])

    @property
    def tokenizer(self) -> Path:
        """An adapter's own tokenizer wins: training may have changed its template."""
        own = ("tokenizer_config.json", "tekken.json")
        if self.adapter and any((self.adapter / name).is_file() for name in own):
            return self.adapter
        return self.model


def is_checkpoint(source: str | Path) -> bool:
    """Whether a source looks like weights, usable or not."""
    path = expanded(source)
    if os.path.isdir(path):  # noqa: PTH112 (unlike pathlib, this takes a name of any length)
        config, files = path / "config.json", list(path.glob("*"))
        return (
            any(each.name in _MODEL_FILES or _is_weights(each) for each in files)
            or (config.is_file() and (files == [config] or b'"model_type"' in config.read_bytes()))
            or _sharded(path) is not None
            or _verl_actor(path) is not None
        )
    if os.path.exists(path):  # noqa: PTH110
        return _is_weights(path) or _starts_as_weights(path)
    return _is_weights(path) or hub.is_id(str(source))


def _is_weights(path: Path) -> bool:
    """A folder's name may end in .ckpt, but says nothing of the folder above it."""
    named = path.suffix.lower() in WEIGHTS_SUFFIXES + _FOREIGN_SUFFIXES
    return named and not os.path.isdir(path)  # noqa: PTH112


def _starts_as_weights(path: Path) -> bool:
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        head = file.read(256)
    pickled = head.startswith(b"\x80\x02") or (head.startswith(b"PK") and b"data.pkl" in head)
    return pickled or head[4:10] == b'\0\0\0\0{"'


def find_checkpoint(source: str, base_model: str | None = None) -> Checkpoint:
    path = expanded(source)
    if path.is_file():
        return _single_file(path, base_model)
    folder = _folder(source, weights=True)
    actor = _verl_actor(folder)
    adapters = [actor / name for name in _VERL_ADAPTERS] if actor else [folder]
    for adapter in adapters:
        if (adapter / "adapter_config.json").is_file() and not weights_in(adapter):
            return _adapter(adapter, base_model)
    # verl's merger leaves the base model's weights at the top, and what was learnt in there.
    if (folder / "lora_adapter/adapter_config.json").is_file() and weights_in(folder):
        raise PasskError(
            f"{source} holds a LoRA adapter apart from its weights, which are then the base "
            f"model's. Give {folder / 'lora_adapter'} with --base-model {source}; if the weights "
            "already include the adapter, move that folder away."
        )
    return _whole_model(folder, source)


def read_json(path: Path) -> dict[str, Any]:
    """One of a model's JSON files; empty if it is absent."""
    if not path.is_file():
        return {}
    try:
        value = json.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise PasskError(f"{path} is not valid JSON ({error}). Repair or restore it.") from None
    if not isinstance(value, dict):
        raise PasskError(f"{path} does not hold a JSON object. Repair or restore it.")
    return value


def weights_in(folder: Path) -> list[Path]:
    """The files that engines load: safetensors if there are any, never a trainer's state."""
    for name in ("model.safetensors", "pytorch_model.bin"):
        shards = set(read_json(folder / f"{name}.index.json").get("weight_map", {}).values())
        whole = [folder / name] if (folder / name).is_file() else []
        missing = sorted(shard for shard in shards if not (folder / shard).is_file())
        if missing:
            if whole:
                return whole
            raise PasskError(
                f"{folder} lacks {name_some(missing)}, which {name}.index.json lists. "
                "Finish copying or saving the checkpoint."
            )
        if shards or whole:
            return sorted({*whole, *(folder / shard for shard in shards)})
    return sorted(set(folder.glob("*.safetensors")) - {folder / "adapter_model.safetensors"})


def spare_weights(folder: Path) -> list[Path]:
    """Files that an engine could take for the weights, and that are not."""
    patterns, meant = ["*.safetensors", "pytorch_model*.bin"], weights_in(folder)
    if meant == [folder / "model.safetensors"]:
        patterns.append("model.safetensors.index.json")
    return sorted({path for pattern in patterns for path in folder.glob(pattern)} - {*meant})


def mistral_tokenizer(folder: Path) -> Path | None:
    """The file from which Mistral's own tokenizer class is built, where that class is used."""
    converted = (folder / "tokenizer.json").is_file()
    if (folder / "tekken.json").is_file():
        usable = importlib.util.find_spec("mistral_common") is not None
        return folder / "tekken.json" if usable or not converted else None
    converted = converted or (folder / "tokenizer.model").is_file()
    return None if converted else max(folder.glob("tokenizer.model.v*"), default=None)


def _folder(source: str, *, weights: bool) -> Path:
    path = expanded(source)
    if path.is_dir():
        return path.resolve()
    if path.suffix.lower() not in WEIGHTS_SUFFIXES and hub.is_id(source):
        return hub.download(source, weights=weights)
    raise PasskError(
        f"{source}: no such checkpoint. Give a Hugging Face folder, a weights file, "
        "or a hub id such as HuggingFaceTB/SmolLM2-135M."
    )


def _verl_actor(folder: Path) -> Path | None:
    """The policy's folder, given verl's global_step_N, its actor/, or the huggingface/ in that."""
    if (folder / "adapter_config.json").is_file():
        return None
    if folder.name == "huggingface":
        actor = folder.parent.parent if folder.parent.name == "model" else folder.parent
        return actor if _has_verl_shards(actor) else None
    if (folder / "config.json").is_file() and not _has_verl_shards(folder):
        return None
    for actor in (folder / "actor", folder):
        configs = (actor / name / "config.json" for name in _VERL_FOLDERS)
        if _has_verl_shards(actor) or any(map(Path.is_file, configs)):
            return actor
    return folder / "actor" if (folder / "actor/config.json").is_file() else None


def _has_verl_shards(folder: Path) -> bool:
    patterns = ("model_world_size_*_rank_*.pt", "dist_ckpt", "model/dist_ckpt")
    return any(any(folder.glob(pattern)) for pattern in patterns)


def _verl_model(actor: Path) -> Checkpoint:
    """A whole Hugging Face folder if verl saved one, or else FSDP's shards."""
    folders = [actor / name for name in (*_VERL_FOLDERS, ".")]
    folders = [folder for folder in folders if (folder / "config.json").is_file()]
    for folder in folders:
        weights = weights_in(folder)
        # The index of a model's parts is written after them.
        in_parts = any(_PART.search(path.name) for path in weights)
        if weights and (not in_parts or any(folder.glob("*.index.json"))):
            return Checkpoint(_with_weights(folder, str(folder)))
    shards = fsdp.shards_in(actor)
    if not shards and _has_verl_shards(actor):
        raise _needs_merging(actor, "verl Megatron", fsdp.merge_command(actor, "megatron"))
    if not (shards and folders):
        raise PasskError(
            f"{actor} lacks its {'huggingface/config.json' if shards else 'weights'}. Wait until "
            "the trainer has saved this step, or finish copying it."
        )
    if any(map(_LOW_RANK.search, fsdp.whole_shapes(shards[0]))):
        raise _needs_merging(actor, "verl LoRA", fsdp.merge_command(actor))
    return Checkpoint(folders[0], weights_file=shards[0])


def _whole_model(folder: Path, source: str) -> Checkpoint:
    actor = _verl_actor(folder)
    return _verl_model(actor) if actor else Checkpoint(_with_weights(folder, source))


def _with_weights(folder: Path, source: str) -> Path:
    has_config = (folder / "config.json").is_file()
    if has_config and weights_in(folder):
        if (folder / "adapter_config.json").is_file():
            raise PasskError(
                f"{source} holds both whole weights and an adapter, which transformers would add "
                "to them and vLLM would not. Move the adapter_* files to a folder of their own, "
                "and give the one that you mean."
            )
        _refuse_other_weights(folder)
        return folder
    _refuse_shards(folder, source)
    if (folder / "data.pt").is_file() and not has_config:
        raise PasskError(
            f"{source} is a step of verl's without its actor/, which max_actor_ckpt_to_keep "
            "deletes. Give a later step."
        )
    names = (path.name for path in folder.iterdir() if path.suffix in WEIGHTS_SUFFIXES)
    loose = sorted(name for name in names if not _TRAINERS_STATE.fullmatch(name))
    remedy = (
        f"To load one file ({name_some(loose, 3)}), name it and add --base-model MODEL."
        if loose
        else "Give the folder that save_pretrained wrote."
    )
    raise PasskError(f"{source} holds no {'weights' if has_config else 'config.json'}. {remedy}")


def _refuse_other_weights(folder: Path) -> None:
    """From names alone, so that it also keeps a run from being found that scored the wrong ones."""
    files = weights_in(folder)
    # With shards beside a whole file, transformers takes the one, and vLLM the others.
    whole = [path for path in files if path.stem in ("model", "pytorch_model")]
    first = whole or files
    names = {name for path in filter(is_safetensors, first) for name in read_shapes(path)}
    others = [
        path
        for path in sorted({*files, *spare_weights(folder)} - {*first})
        if path.suffix != ".json" and path.stat().st_size > _LARGEST_POINTER
    ]
    # One index may list model.safetensors beside files that hold the rest of the same model.
    rivals = [
        path
        for path in others
        if (_WHOLE.fullmatch(path.name) and not (path in files and is_safetensors(path)))
        or (is_safetensors(path) and names & read_shapes(path).keys())
    ]
    _refuse_rivals(first, rivals)
    low_rank = sorted(filter(_LOW_RANK.search, names))
    # An architecture with code of its own may have such tensors by design.
    if low_rank and "auto_map" not in read_json(folder / "config.json"):
        raise PasskError(
            f"{folder} holds LoRA tensors among its weights, and the model has no place for them "
            f"({name_some(low_rank, 2)}). Merge them with PEFT's merge_and_unload, or save the "
            "adapter by itself."
        )


def _refuse_rivals(first: list[Path], rivals: list[Path]) -> None:
    """Many models are published in two formats, which is harmless until one is overwritten."""
    if rivals and not (importlib.util.find_spec("torch") and same_weights(first, rivals)):
        one, other = (name_some((path.name for path in each), 3) for each in (first, rivals))
        raise PasskError(
            f"{first[0].parent} holds two sets of weights: {one}; and {other}. "
            "Move away the set that you do not mean."
        )


def _sharded(folder: Path) -> tuple[str, str] | None:
    """The trainer, and the step that merges its shards."""
    for pattern, trainer, step in _SHARDED:
        shards = [*sorted(folder.glob(pattern)), *sorted(folder.glob(f"*/{pattern}"))]
        if shards:
            return trainer, step.format(folder=shards[0].parent)
    return None


def _refuse_shards(folder: Path, source: str) -> None:
    found = _sharded(folder)
    if found:
        raise _needs_merging(source, *found)


def _needs_merging(source: str | Path, trainer: str, step: str) -> PasskError:
    return PasskError(
        f"{source} is a sharded {trainer} checkpoint, which no engine loads. "
        f"Merge it first, and give the result: {step}"
    )


def _single_file(path: Path, base_model: str | None) -> Checkpoint:
    if re.search(r"_rank_\d+|\.distcp$", path.name):
        _refuse_shards(path.parent, str(path))
    if _PART.search(path.name) or path.stem == "adapter_model" or fsdp.is_shard(path):
        raise PasskError(f"{path} is only a part of a checkpoint. Give its folder, {path.parent}.")
    if path.suffix.lower() not in WEIGHTS_SUFFIXES:
        raise PasskError(
            f"{path} is no checkpoint. A weights file ends in {', '.join(WEIGHTS_SUFFIXES)}."
        )
    if base_model is None:
        raise PasskError(
            f"{path} holds weights alone. Add --base-model with the folder or hub id "
            "that has its architecture and tokenizer."
        )
    model = _folder(base_model, weights=False)
    if not (model / "config.json").is_file():
        raise PasskError(f"--base-model {base_model} has no config.json. Give a model's folder.")
    return Checkpoint(model, weights_file=path.resolve())


def _adapter(folder: Path, base_model: str | None) -> Checkpoint:
    config = read_json(folder / "adapter_config.json")
    if config.get("peft_type", "LORA") != "LORA":
        raise PasskError(
            f"{folder} is a {config['peft_type']} adapter; only LoRA loads. "
            "Merge it with PEFT's merge_and_unload, and give the result."
        )
    if config.get("lora_alpha") == 0:
        raise PasskError(
            f"{folder / 'adapter_config.json'} has a lora_alpha of 0, so the adapter would change "
            "nothing. Write in the value that it was trained with."
        )
    files = [adapter_weights(folder)]
    _refuse_rivals(files, sorted({*folder.glob("adapter_model.bin")} - {*files}))
    base = base_model or config.get("base_model_name_or_path")
    if not base_model and not (base and (expanded(base).is_dir() or hub.is_id(base))):
        raise PasskError(
            f"{folder} is a LoRA adapter whose base model ({base or 'not named'}) is not here. "
            "Add --base-model with its folder or hub id."
        )
    return replace(_whole_model(_folder(str(base), weights=True), str(base)), adapter=folder)


def adapter_weights(folder: Path) -> Path:
    for name in ("adapter_model.safetensors", "adapter_model.bin"):
        if (folder / name).is_file():
            return folder / name
    raise PasskError(f"{folder} lacks adapter_model.safetensors. Save the adapter again.")
