"""Which files a command is to write, also where its flags or configuration are refused."""

from collections.abc import Mapping, Sequence
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

from passk_eval.options import expanded

_SHOWN = ("html", "plot")
_NAMES = (*_SHOWN, "forgotten")


def clear_files(values: Mapping[str, Any]) -> None:
    """Of a command that was understood."""
    files = {f"--{name}": values[name] for name in _SHOWN if values.get(name)}
    if files:
        from passk_eval.report.saving import clear_file

        for flag, path in files.items():
            clear_file(flag, path)


def named_files(
    group: Any, settings: Mapping[str, Any], arguments: Sequence[str]
) -> dict[str, Path]:
    """By flag. The arguments are only searched, since they may not parse."""
    command, configured = group, dict(settings)
    for word in arguments[:2]:
        if word in getattr(command, "commands", {}):
            command, table = command.commands[word], configured.get(word)
            configured |= table if isinstance(table, dict) else {}
    files = {
        f"--{each.name}": configured.get(each.name, each.default)
        for each in command.params
        if each.name in _NAMES
    }
    words = takewhile("--".__ne__, arguments)
    for word, following in pairwise([*words, ""]):
        flag, equals, value = word.partition("=")
        if flag.startswith("--") and flag[2:] in _NAMES:
            files[flag] = value if equals else following
    paths = {flag: expanded(x) for flag, x in files.items() if x and isinstance(x, str | Path)}
    # An earlier command's forgotten problems may be what this one was to read.
    if "--forgotten" in paths and f"{arguments}{settings}".count(paths["--forgotten"].name) != 1:
        del paths["--forgotten"]
    return paths
