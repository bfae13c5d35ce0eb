"""Settings, spelled as the flags that would give them, without secrets."""

import json
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from passk_eval.conditions import without_secrets
from passk_eval.criteria import Criteria, PickCriteria
from passk_eval.errors import PasskError
from passk_eval.options import SIDES, Options, flag_of


def gate_command(sources: Sequence[str], criteria: Criteria, options: Options | None = None) -> str:
    flags, defaults = [], vars(type(criteria)())
    for name, value in vars(criteria).items():
        if isinstance(value, Mapping):
            flags += spelled(name, [f"{key}:{points:g}" for key, points in value.items()])
        elif value != defaults[name]:
            flags += spelled(name, value)
    for name, value in public_options(options or Options()).given().items():
        flags += spelled(name, value)
    command = "pick" if isinstance(criteria, PickCriteria) else "gate"
    return shlex.join(["passk-eval", command, *sources, *flags])


def spelled(name: str, value: Any, flag: str = "") -> list[str]:
    flag = flag or flag_of(name)
    if value is True:
        return [flag]
    if value is False:
        return [{"chat": "--raw", "resume": "--fresh"}.get(name, f"--no-{flag[2:]}")]
    if isinstance(value, Mapping):
        value = [f"{key}={json.dumps(each, default=str)}" for key, each in value.items()]
    values = value if isinstance(value, list | tuple) else [value]
    return [word for each in values for word in (flag, str(each))]


def public_options(options: Options) -> Options:
    return replace(options, **public_settings(options.given()))


def public_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Of `Options`, or of one side."""
    public: dict[str, Any] = {}
    for name, value in settings.items():
        texts = [value] if isinstance(value, str) else value
        field, _, key = name.partition(".")
        if name in SIDES:
            public[name] = public_settings(value)
        elif name == "server":
            public[name] = [address for url in texts or () for address in _public_address(url)]
        elif name == "api_key_env":
            # What names no variable may be the key itself, given by mistake.
            public[name] = [each for each in texts or () if not each or each in os.environ]
        elif field not in ("engine_options", "request_fields", "task_arguments"):
            public[name] = value
        elif not key or without_secrets({key: value}):
            public[name] = without_secrets(value)
    return public


def _public_address(url: str) -> Iterator[str]:
    """Without a login or a query, any part of which may be a key."""
    from passk_eval.models.server.endpoint import parse_url

    with suppress(PasskError):  # A server that no source needed was never checked.
        endpoint = parse_url(url)
        yield str(endpoint) if "@" in url or endpoint.query else url
