"""Sets a checkpoint's tensors against its architecture, and loads them into transformers.

Both engines would leave out some tensors, or make up some that are lacking, with no more than a
line in their logs. Such weights are refused.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
import transformers

from passk_eval.errors import PasskError, name_some
from passk_eval.models.checkpoint import read_json, weights_in
from passk_eval.models.engine import EngineSpec
from passk_eval.models.tensor_files import (
    Shapes,
    read_shapes,
    read_tensors,
    refuse_twins,
    unwrapped,
)

# Tensors that play no part in writing text: a trainer's further heads,
_HEAD = re.compile(r"(?:\w+\.)?(?:v_head|value\w*|score|critic\w*|reward\w*)\.")
# and other senses, drafts for speculative decoding, and buffers that are computed anew.
_IDLE = re.compile(
    r"vis(?:ion|ual)|audio|multi_modal|\b(?:mtp|medusa|draft)"
    r"|rotary|\.masked_bias$|\.att(?:n|ention)\.bias$|\.[qkv]+_scale$|position_ids$"
)


def load_model(spec: EngineSpec, arguments: Mapping[str, Any]) -> Any:
    """The model without its adapter. `arguments` go to `from_pretrained`."""
    # An empty generation config, since transformers refuses some that we would never use.
    shared = {
        **arguments,
        "output_loading_info": True,
        "ignore_mismatched_sizes": True,
        "generation_config": transformers.GenerationConfig(),
    }
    empty = skeleton(spec)
    names = _names_in_model(spec, _stored_shapes(spec), empty.state_dict())
    if spec.weights_file or any(stored != name for stored, name in names.items()):
        stored = (item for file in _files(spec) for item in read_tensors(file).items())
        shared["state_dict"] = {names[key]: tensor for key, tensor in stored if key in names}
        model, info = type(empty).from_pretrained(None, config=empty.config, **shared)
    else:
        trust = {"trust_remote_code": spec.trust_remote_code}
        model, info = _auto_class(empty.config).from_pretrained(spec.model, **trust, **shared)
    reshaped = [key[0] for key in info["mismatched_keys"]]
    _refuse_misfits(spec, _needed(info["unexpected_keys"]), info["missing_keys"], reshaped)
    return model


def loads_as_it_is(spec: EngineSpec) -> bool:
    """Whether vLLM can take the folder, or needs a copy that transformers has saved.

    No tensor is loaded for this, so it judges only a layout that is the architecture's own.
    """
    if spec.weights_file:
        return False
    if "quantization_config" in read_json(spec.model / "config.json"):
        return True
    try:
        empty = skeleton(spec)
    except Exception:  # An architecture that only vLLM knows.
        return True
    shapes, expected = _stored_shapes(spec), empty.state_dict()
    names = _names_in_model(spec, shapes, expected)
    if any(stored != name or _HEAD.match(name) for stored, name in names.items()):
        return False
    unused = _without(_needed(shapes.keys() - expected), empty._keys_to_ignore_on_load_unexpected)
    tied = getattr(empty, "all_tied_weights_keys", {})
    present = {*shapes, *(name for pair in tied.items() if shapes.keys() & pair for name in pair)}
    lacking = _without(expected.keys() - present, empty._keys_to_ignore_on_load_missing)
    # With both, transformers would rename them; vLLM refuses a name that it does not know.
    if unused and lacking:
        return True
    reshaped = [name for name in shapes.keys() & expected if shapes[name] != expected[name].shape]
    _refuse_misfits(spec, unused, lacking, reshaped)
    return not any(_differ(spec, *pair) for pair in tied.items() if shapes.keys() >= {*pair})


def skeleton(spec: EngineSpec, auto: Any = None) -> Any:
    """The architecture without weights."""
    trust = {"trust_remote_code": spec.trust_remote_code}
    config = transformers.AutoConfig.from_pretrained(spec.model, **trust)
    with torch.device("meta"):
        return (auto or _auto_class(config)).from_config(config, **trust)


def _auto_class(config: Any) -> Any:
    """Some models that also take images, such as Mistral 3, have no class for text alone."""
    sees = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    if sees and type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def _files(spec: EngineSpec) -> list[Path]:
    return [spec.weights_file] if spec.weights_file else weights_in(spec.model)


def _stored_shapes(spec: EngineSpec) -> Shapes:
    return {name: shape for file in _files(spec) for name, shape in read_shapes(file).items()}


def _names_in_model(
    spec: EngineSpec, stored: Collection[str], expected: Collection[str]
) -> dict[str, str]:
    """Trainers wrap the model, or hold it as an attribute such as `module.` or `policy.`."""
    place = spec.weights_file or spec.model
    names = {name: unwrapped(name) for name in stored}
    refuse_twins(names, place)
    matches = Counter(
        name[:start]
        for name in names.values()
        for start in (0, *(dot.end() for dot in re.finditer(r"\.", name)))
        if name[start:] in expected
    )
    whole = sorted(prefix for prefix, count in matches.items() if count > len(expected) / 2)
    if len(whole) > 1:
        raise PasskError(
            f"{place} holds several models ({name_some(each or 'no prefix' for each in whole)}). "
            "Save the one to evaluate by itself."
        )
    prefix = max(matches, key=matches.__getitem__, default="")
    outside = {name for name in names.values() if not name.startswith(prefix)}
    # A folder's other parts are the architecture's, as with images; a file's are the trainer's.
    if not spec.weights_file and not all(map(_HEAD.match, outside)):
        return names
    dropped = {name for name in outside if "lora" not in name}
    return {old: name.removeprefix(prefix) for old, name in names.items() if name not in dropped}


def _needed(names: Iterable[str]) -> list[str]:
    return [name for name in names if not (_HEAD.match(name) or _IDLE.search(name))]


def _without(names: Iterable[str], patterns: Iterable[str] | None) -> list[str]:
    return [name for name in names if not any(re.search(each, name) for each in patterns or ())]


def _differ(spec: EngineSpec, *pair: str) -> bool:
    """Of two tensors that the config ties, vLLM reads one even where training has parted them."""
    files = [file for file in _files(spec) if read_shapes(file).keys() & pair]
    first, second = (t for file in files for name, t in read_tensors(file).items() if name in pair)
    return not torch.equal(first, second)


def _refuse_misfits(
    spec: EngineSpec, unused: Collection[str], lacking: Collection[str], reshaped: Collection[str]
) -> None:
    faults = {"lacks": lacking, "has other shapes for": reshaped, "has no place for": unused}
    found = [f"{fault} {name_some(sorted(names), 3)}" for fault, names in faults.items() if names]
    if found:
        remedy = "Check --base-model" if spec.weights_file else "Save the checkpoint again"
        raise PasskError(
            f"{spec.weights_file or spec.model} does not fit the architecture in "
            f"{spec.model / 'config.json'}: it {', and '.join(found)}. {remedy}."
        )
