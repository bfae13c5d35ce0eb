"""The files that vLLM gets: the checkpoint's own, or a copy where it would misread those."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import transformers

from passk_eval.errors import PasskError, name_some
from passk_eval.models.checkpoint import spare_weights
from passk_eval.models.engine import EngineSpec
from passk_eval.models.lora import PREFIX, Adapter, apply_embeddings, is_inner, read_adapter
from passk_eval.models.weights import load_model, loads_as_it_is, skeleton


def prepare(spec: EngineSpec) -> tuple[Path, Path | None]:
    """The folders of the model and of its adapter."""
    adapter = read_adapter(spec.adapter) if spec.adapter else Adapter({}, {})
    # vLLM applies only low-rank updates of inner layers. The rest goes into a copy of the model.
    inner = {name: tensor for name, tensor in adapter.tensors.items() if is_inner(name)}
    if spec.adapter and len(inner) < len(adapter.tensors):
        model = _save(apply_embeddings(load_model(spec, {"dtype": "auto"}), spec.adapter), spec)
    elif loads_as_it_is(spec):
        model = _alone(spec)
    else:
        model = _save(load_model(spec, {"dtype": "auto"}), spec)
    if not inner:
        return model, None
    _refuse_misfits(inner, spec)
    merged = {"modules_to_save": None, "trainable_token_indices": None, "bias": "none"}
    Adapter(adapter.config | merged, inner).save(spec.scratch / "adapter")
    return model, spec.scratch / "adapter"


def _save(model: Any, spec: EngineSpec) -> Path:
    tied = model.get_input_embeddings().weight is model.get_output_embeddings().weight
    model.config.tie_word_embeddings = model.config.get_text_config().tie_word_embeddings = tied
    model.save_pretrained(spec.scratch / "model")
    return spec.scratch / "model"


def _alone(spec: EngineSpec) -> Path:
    """vLLM picks among a folder's weights by rules of its own, so it sees only those meant."""
    spare = spare_weights(spec.model)
    if not spare:
        return spec.model
    folder = spec.scratch / "model"
    folder.mkdir(parents=True)
    for path in set(spec.model.iterdir()) - set(spare):
        (folder / path.name).symlink_to(path)
    return folder


def _refuse_misfits(tensors: dict[str, Any], spec: EngineSpec) -> None:
    """It may have been trained in either class. Neither has an architecture that is vLLM's own."""
    misfits = []
    for auto in (transformers.AutoModelForCausalLM, transformers.AutoModelForImageTextToText):
        with suppress(ValueError, ImportError):
            misfits.append(_misfits(tensors, dict(skeleton(spec, auto).named_modules())))
    if misfits and all(misfits):
        raise PasskError(
            f"the adapter {spec.adapter} does not fit its base model, which has no place for "
            f"{name_some(misfits[0], 2)}. Check --base-model."
        )


def _misfits(tensors: dict[str, Any], layers: dict[str, Any]) -> list[str]:
    """vLLM skips a layer that it does not find, and pads one that is too narrow."""
    misfits = []
    for name, tensor in tensors.items():
        path, _, half = name.removeprefix(PREFIX).removesuffix(".weight").rpartition(".lora_")
        # Experts are laid out in several ways, which vLLM checks itself.
        if half not in ("A", "B") or ".experts" in path:
            continue
        side, size = (
            ("in_features", tensor.shape[-1]) if half == "A" else ("out_features", len(tensor))
        )
        if path not in layers or getattr(layers[path], side, size) != size:
            misfits.append(name.removeprefix(PREFIX))
    return misfits
