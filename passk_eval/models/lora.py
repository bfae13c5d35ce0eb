"""LoRA adapters: their files, under the names of an unwrapped model, and their use by PEFT."""

import json
import re
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from passk_eval.errors import MissingExtra, PasskError, name_some
from passk_eval.models.checkpoint import adapter_weights, read_json
from passk_eval.models.tensor_files import read_tensors, refuse_twins, unwrapped

PREFIX = "base_model.model."
_LEAD = re.compile(r"^(?:.*?base_model\.model\.)?(?:module\.)*")
# A plain state_dict() keeps the adapter's name, which save_pretrained takes out.
_OWN_NAME = re.compile(r"(\.lora_\w+)\.default\b")
# PEFT saves a module that it trained whole under several names, and reads one of them.
_COPIES = (".modules_to_save.", ".original_module.", ".lm_head.token_adapter.trainable_")


@dataclass(frozen=True)
class Adapter:
    config: dict[str, Any]
    tensors: dict[str, Any]

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "adapter_config.json").write_text(json.dumps(self.config), encoding="utf-8")
        # Copies, since the format takes no two tensors that share memory.
        own = {name: tensor.detach().contiguous().clone() for name, tensor in self.tensors.items()}
        safetensors.torch.save_file(own, folder / "adapter_model.safetensors")


def read_adapter(folder: Path) -> Adapter:
    config = read_json(folder / "adapter_config.json")
    stored = read_tensors(adapter_weights(folder))
    names = {name: _LEAD.sub(PREFIX, _OWN_NAME.sub(r"\1", unwrapped(name))) for name in stored}
    refuse_twins(names, folder)
    if isinstance(config.get("target_modules"), list):
        config["target_modules"] = [_LEAD.sub("", unwrapped(x)) for x in config["target_modules"]]
    return Adapter(config, {names[name]: tensor for name, tensor in stored.items()})


def is_inner(name: str) -> bool:
    """Whether a tensor belongs to a low-rank update, and not to one of the embeddings."""
    return ".lora_" in name and not any(x in name for x in (".lora_embedding_", ".lm_head."))


def apply_adapter(model: Any, folder: Path) -> Any:
    wrapped = _wrap(model, folder)
    # Merged into half-precision weights, a small update would be rounded away.
    if model.dtype.itemsize < 4:
        return wrapped.get_base_model()
    _untie_adapted_embeddings(model)
    return wrapped.merge_and_unload()


def apply_embeddings(model: Any, folder: Path) -> Any:
    """The model with all of the adapter but the low-rank updates of its inner layers."""
    wrapped = _wrap(model, folder)
    for name, weight in wrapped.named_parameters():
        if is_inner(name) and ".lora_B." in name:
            weight.data.zero_()
    _untie_adapted_embeddings(model)
    return wrapped.merge_and_unload()


def _wrap(model: Any, folder: Path) -> Any:
    try:
        import peft
    except ImportError:
        raise MissingExtra("Applying this adapter", "transformers") from None
    adapter = read_adapter(folder)
    _resize_embeddings(model, adapter)
    try:
        with tempfile.TemporaryDirectory() as plain, warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*adapter keys")
            adapter.save(Path(plain))
            wrapped = peft.PeftModel.from_pretrained(model, plain)
            # Only this call says which tensors were left over, or left as they started.
            result = wrapped.load_adapter(plain, "default")
    except (RuntimeError, ValueError, KeyError) as error:
        raise _misfit(folder, " ".join(str(error).split())[:200]) from error
    unused = [name for name in result.unexpected_keys if not any(x in name for x in _COPIES)]
    for fault, names in (("there is no place for", unused), ("it lacks", result.missing_keys)):
        if names:
            raise _misfit(
                folder, f"{fault} {name_some((x.removeprefix(PREFIX) for x in names), 2)}"
            )
    if any(layer.weight.isnan().any() for layer in _embeddings(model)):
        raise PasskError(
            f"the adapter {folder} adds tokens, but lacks their input or output embeddings. "
            "Save it with save_embedding_layers=True."
        )
    return wrapped


def _misfit(folder: Path, cause: str) -> PasskError:
    return PasskError(
        f"the adapter {folder} does not fit its base model ({cause}). Check --base-model."
    )


def _embeddings(model: Any) -> list[Any]:
    return [model.get_input_embeddings(), model.get_output_embeddings()]


def _resize_embeddings(model: Any, adapter: Adapter) -> None:
    """To the adapter's own. New rows are NaN, so that any which it does not fill will show."""
    paths = [f"{PREFIX}{path}." for path, x in model.named_modules() if x in _embeddings(model)]
    before = len(model.get_input_embeddings().weight)
    rows = {
        len(tensor)
        for name, tensor in adapter.tensors.items()
        if name.startswith(tuple(paths)) and name.endswith(".weight") and "lora_" not in name
    }
    if len(rows) == 1 and rows != {before}:
        model.resize_token_embeddings(rows.pop(), mean_resizing=False)
        for layer in _embeddings(model):
            layer.weight.data[before:] = torch.nan


def _untie_adapted_embeddings(model: Any) -> None:
    """Where the two share their weights, PEFT would merge the update of each into both."""
    pair = _embeddings(model)
    adapted = [layer.get_base_layer() for layer in pair if hasattr(layer, "get_base_layer")]
    if adapted and pair[0].weight is pair[1].weight:
        adapted[0].weight = torch.nn.Parameter(adapted[0].weight.detach().clone())
        model.config.tie_word_embeddings = False
