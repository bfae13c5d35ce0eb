"""Facts from a checkpoint's files, read without transformers: finding a run loads no tokenizer."""

import re
from collections.abc import Mapping
from typing import Any

from passk_eval.markers import REASONING_MARKERS, shows_reasoning, skips_reasoning
from passk_eval.models.checkpoint import Checkpoint, read_json
from passk_eval.options import Options

_CONTEXT_KEYS = (
    "max_position_embeddings",
    "n_positions",
    "max_seq_len",
    "seq_length",
    "max_sequence_length",
    "max_seq_length",
)
_ANSWER, _REPLY = "2718281828", "3141592653"
_TALK = (("user", "1"), ("assistant", _ANSWER), ("user", _REPLY))
_GENERATION_TAG = re.compile(r"(\{%-?\s*(?:end)?)generation(\s*-?%\})")


def context_length(checkpoint: Checkpoint, engine_options: Mapping[str, Any]) -> int | None:
    if engine_options.get("max_model_len"):
        return int(engine_options["max_model_len"])
    config = _text_config(checkpoint) | dict(engine_options.get("hf_overrides") or {})
    lengths = [config[key] for key in _CONTEXT_KEYS if isinstance(config.get(key), int)]
    if not lengths:
        return None
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    # The other kinds of scaling are already counted in the stated length.
    stretches = rope.get("rope_type", rope.get("type")) in ("linear", "dynamic")
    return int(min(lengths) * ((rope.get("factor") or 1) if stretches else 1))


def end_tokens(checkpoint: Checkpoint) -> tuple[int, ...]:
    """The ids that end a response, besides the tokenizer's own.

    This is all that is taken from generation_config.json: many chat models name their
    end-of-turn token nowhere else.
    """
    ids: set[int] = set()
    for config in (
        _text_config(checkpoint),
        read_json(checkpoint.model / "generation_config.json"),
    ):
        value = config.get("eos_token_id")
        ids.update(i for i in (value if isinstance(value, list) else [value]) if isinstance(i, int))
    return tuple(sorted(ids))


def chat_template(checkpoint: Checkpoint) -> str | None:
    folder = checkpoint.tokenizer
    file = folder / "chat_template.jinja"
    if file.is_file():
        return file.read_text(encoding="utf-8", errors="replace")
    stored = read_json(folder / "tokenizer_config.json").get("chat_template")
    if isinstance(stored, list):
        stored = {each.get("name"): each.get("template") for each in stored}
    return (stored.get("default") if isinstance(stored, dict) else stored) or None


def template_reasons(template: str, template_options: Mapping[str, Any]) -> bool:
    """Whether it knows of reasoning, and does not switch that off under these options."""
    if not shows_reasoning(template):
        return False
    variables = {"bos_token": "", "eos_token": "", "add_generation_prompt": True}
    return not skips_reasoning(_render(template, variables | dict(template_options), turns=1))


def _text_config(checkpoint: Checkpoint) -> dict[str, Any]:
    config = read_json(checkpoint.model / "config.json")
    return config | {k: v for k, v in (config.get("text_config") or {}).items() if v is not None}


def decoding(checkpoint: Checkpoint, template: str | None, options: Options) -> dict[str, Any]:
    """Where a chat model's turn ends, and which special tokens stay in its text.

    Empty for most checkpoints: their configs name every end, and their markers are text.
    """
    config = read_json(checkpoint.tokenizer / "tokenizer_config.json")
    config = read_json(checkpoint.tokenizer / "special_tokens_map.json") | config
    named = {key: _content(value) for key, value in config.items() if key.endswith("_token")}
    added = {int(key): token for key, token in config.get("added_tokens_decoder", {}).items()}
    listed = read_json(checkpoint.tokenizer / "tokenizer.json").get("added_tokens", ())
    added |= {token["id"]: token for token in listed}
    ids = {token["content"]: number for number, token in added.items()}

    listed_ends = end_tokens(checkpoint)
    ends = {named.get("eos_token"), *options.stop, *(x for x in ids if ids[x] in listed_ends)}
    found: dict[str, Any] = {}
    if template and options.chat is not False:
        variables = named | dict(options.template_options)
        last, earlier = (_after_answer(template, variables, turns) for turns in (2, 3))
        end = _first_end(last, ids)
        # Where each turn has a known end, a token before that closes only a part of the turn.
        if (
            end
            and end not in ends
            and not any(x in last and x in earlier for x in ids if x in ends)
        ):
            found["end_of_turn"] = {end: ids[end]}
            ends.add(end)
    special = {token["content"] for token in added.values() if token.get("special")}
    markers = sorted((special & REASONING_MARKERS) - ends)
    if markers:
        found["markers"] = markers
    return found


def _content(token: Any) -> Any:
    return token.get("content") if isinstance(token, dict) else token


def _after_answer(template: str, variables: Mapping[str, Any], turns: int) -> str:
    """What the template writes after the assistant's words, up to any reply."""
    text = _render(template, {**variables, "add_generation_prompt": False}, turns)
    return text.partition(_ANSWER)[2].partition(_REPLY)[0]


def _render(template: str, variables: Mapping[str, Any], turns: int) -> str:
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    jinja = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    talk = [{"role": role, "content": content} for role, content in _TALK[:turns]]
    given = {**variables, "messages": talk, "strftime_now": str}
    try:
        compiled = jinja.from_string(_GENERATION_TAG.sub(r"\1with\2", template))
        return compiled.render({"tools": None, "documents": None} | given)
    except Exception:  # A template that is broken says so when it gets a real prompt.
        return ""


def _first_end(closing: str, ids: Mapping[str, int]) -> str | None:
    # <|end|> closes a turn of Phi's, but only one channel of gpt-oss's.
    within = REASONING_MARKERS if "<|channel|>" in ids else REASONING_MARKERS - {"<|end|>"}
    present = [x for x in ids if x.strip() and x in closing and x not in within]
    return min(present, key=lambda token: (closing.index(token), -len(token)), default=None)
