"""Dotted paths into nested cells, such as `reward_model.ground_truth` or `rollouts.correct`."""

import ast
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

_NUMBER = re.compile(r"(?<=[\w\s-])(?<!\d)\d+\Z")
_DEEPEST = 6


def structured(value: Any) -> Any:
    """Undo the flattening of a list or a mapping into a CSV cell."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        for parse in (json.loads, ast.literal_eval):
            try:
                return parse(value.strip())
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return value


def items_of(value: Any) -> list[Any] | None:
    """The items of a list, or of an object that is keyed by number."""
    if isinstance(value, dict) and value and all(str(key).isdecimal() for key in value):
        return list(value.values())
    return list(value) if isinstance(value, list | tuple) else None


def reach(value: Any, steps: Sequence[str]) -> tuple[Any, bool]:
    """A number picks an item of a list; a name or `*` maps over it. Raises `KeyError`.

    Also says whether the result was mapped, so that two mappings give one flat list.
    """
    if not steps:
        return value, False
    value, step = structured(value), steps[0]
    if isinstance(value, dict):
        # A name may have dots of its own.
        for end in range(1, len(steps) + 1):
            name = ".".join(steps[:end])
            if name in value:
                return reach(value[name], steps[end:])
        if step.endswith("*"):
            # `response_*` is response_0, response_1 and so on.
            names = [k for k in value if step == "*" or _NUMBER.sub("*", k) == step]
            value, steps = [value[name] for name in names] or None, ["*", *steps[1:]]
    items, step = items_of(value), steps[0]
    if items is None or (step.isdecimal() and step not in map(str, range(len(items)))):
        raise KeyError(step)
    if step.isdecimal():
        return reach(items[int(step)], steps[1:])
    found: list[Any] = []
    missing = 0
    for item in items:
        try:
            part, is_mapped = reach(item, steps[1:] if step == "*" else steps)
        except KeyError:
            part, is_mapped, missing = None, False, missing + 1
        found += part if is_mapped else [part]
    if items and missing == len(items):
        raise KeyError(step)
    return found, True


def leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """The path of each text, number or verdict, with its value. A list goes by its first item."""
    if len(path) > _DEEPEST:
        return
    value = structured(value)
    items = items_of(value)
    if path and items:
        if isinstance(items[0], list):
            for place, item in enumerate(items[0][:_DEEPEST]):
                yield from leaves(item, (*path, "*", str(place)))
        else:
            yield from leaves(items[0], path)
    elif isinstance(value, Mapping):
        patterns = {name: _NUMBER.sub("*", str(name)) for name in value}
        numbered = Counter(patterns.values())
        for name, pattern in patterns.items():
            is_series = numbered[pattern] > 1 and f"{pattern[:-1]}1" in value
            yield from leaves(value[name], (*path, pattern if is_series else str(name)))
    else:
        yield ".".join(path), value
