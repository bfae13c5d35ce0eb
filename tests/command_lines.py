"""Command lines that tests put together from shared parts."""

from functools import cache
from itertools import islice

import typer

from passk_eval.cli.main import build_app


@cache
def _commands():
    return typer.main.get_command(build_app())


def without_replaced(words):
    """A test may add a flag to a shared list that has it. It takes the earlier one's place."""
    command = _commands()
    for word in words[:2]:
        command = getattr(command, "commands", {}).get(word, command)
    options = [each for each in command.params if each.param_type_name == "option"]
    by_flag = {flag: each for each in options for flag in (*each.opts, *each.secondary_opts)}
    kept, rest = {}, iter(words)
    for place, word in enumerate(rest):
        option = by_flag.get(word.partition("=")[0])
        takes_next = option and not option.is_flag and "=" not in word
        key = option.name if option and not option.multiple else place
        kept.pop(key, None)
        kept[key] = [word, *islice(rest, 1)] if takes_next else [word]
    return [word for each in kept.values() for word in each]
