"""What a tool recorded of its model and its sampling, under the names that stored runs use."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from passk_eval.errors import PasskError
from passk_eval.tables.cells import as_text
from passk_eval.tables.encoding import read_text
from passk_eval.tables.paths import structured
from passk_eval.tables.record import dig

_SPELLINGS = {
    "temperature": ("temperature",),
    "top_p": ("top_p",),
    "top_k": ("top_k",),
    "min_p": ("min_p",),
    "presence_penalty": ("presence_penalty",),
    "max_tokens": ("max_gen_toks", "max_new_tokens", "max_tokens", "max_completion_tokens"),
}
# We pass these on with --request-field. Each stands with the value that turns it off.
_REQUEST_FIELDS = {"repetition_penalty": 1, "frequency_penalty": 0, "reasoning_effort": None}
_HOLDS_SETTINGS = re.compile(r"(?<!judge_)(?:config|args|params|settings|sampling)$")
_END_OF_TEXT = re.compile(r"<[^<>\s]*(?:end|eo[st])[^<>\s]*>|</s>", re.IGNORECASE)


def model_name(name: Any, revision: Any) -> str | None:
    """Tools put the logs of all revisions, which are often training steps, in one folder."""
    name, revision = as_text(name), as_text(revision)
    return (name if revision in ("", "main") else f"{name}@{revision}") or None


def arguments(given: Any) -> Any:
    """Tools record "temperature=0.6,top_p=0.9" as it was typed, or as a mapping."""
    given = structured(given)
    if not isinstance(given, str):
        return given
    return dict(each.strip().partition("=")[::2] for each in given.split(","))


def sampling_settings(given: Any, *, whole: bool = True) -> dict[str, Any]:
    """What the tool did not record is left out, since its default is not known.

    A `whole` record of a request that names no further field had none.
    """
    settings: dict[str, Any] = {}
    for name, keys in _SPELLINGS.items():
        for value in (_number(dig(given, key)) for key in keys):
            if value is not None:
                settings[name] = max(0, int(value)) if name in ("top_k", "max_tokens") else value
    if as_text(dig(given, "do_sample")).casefold() == "false" and not settings.get("temperature"):
        settings["temperature"] = 0.0
    for key in ("until", "stop", "stop_seqs", "stop_tokens"):
        stop = dig(given, key)
        if isinstance(stop, str | list):
            texts = {as_text(text) for text in ([stop] if isinstance(stop, str) else stop)}
            # The model's own end of text ends a sample, whether it is listed or not.
            settings["stop"] = sorted(text for text in texts if not _END_OF_TEXT.fullmatch(text))
    fields = {name: _number(dig(given, name)) for name in _REQUEST_FIELDS}
    fields["reasoning_effort"] = dig(given, "reasoning_effort")
    changed = {k: v for k, v in fields.items() if v is not None and v != _REQUEST_FIELDS[k]}
    if (whole and settings) or any(value is not None for value in fields.values()):
        settings["request_fields"] = changed
    return settings


def summary_settings(summary: Mapping[str, Any]) -> dict[str, Any]:
    """What stands beside a table's rows, or in a part of the summary such as `config`."""
    parts = [part for name, part in summary.items() if _HOLDS_SETTINGS.search(name)]
    found = [sampling_settings(part, whole=False) for part in (*parts, summary)]
    return {name: value for each in found for name, value in each.items()}


def _number(value: Any) -> float | None:
    try:
        number = float(as_text(value))
    except ValueError:
        return None
    return number if abs(number) < 1e12 else None


def read_side_file(*candidates: Path) -> Any:
    """The first summary that can be read, or `None`: the samples do not depend on it."""
    for path in candidates:
        try:
            return json.loads(read_text(path))
        except (PasskError, ValueError, RecursionError, OSError):
            continue
    return None
