"""The entry point: builds the command line, and turns every failure into exit code 2."""

import copy
import logging
import os
import signal
import sys
import traceback
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

import typer

from passk_eval.cli import compare, config, console, focal, gate, help, runs
from passk_eval.cli.options import Command
from passk_eval.errors import PasskError
from passk_eval.options import Options, expanded, given_twice
from passk_eval.version import VERSION

log = logging.getLogger(__name__)

COMMANDS: dict[str, Command | typer.Typer] = {
    "compare": compare.compare,
    "gate": gate.gate,
    "watch": gate.watch,
    "pick": gate.pick,
    "score": compare.score,
    "study": compare.study,
    "lengths": compare.lengths,
    "show": compare.show,
    "plan": compare.plan,
    "generate": runs.generate,
    "grade": runs.grade,
    "runs": runs.runs,
    "history": runs.history,
    "benchmarks": runs.benchmarks,
    "focal": focal.command,
}
# A second value overrides the first, as scripts expect. That is said where others take lists,
_AS_IF_A_LIST = {"k", "by"}
# and refused where there are two sides, since one of a setting's values may be meant for each.
_OVERRIDABLE = {"n", "limit", "out", "workers", "concurrency", "request_timeout", "retry_for"}
_OF_A_SIDE = vars(Options()).keys() - _OVERRIDABLE
_FILES = ("html", "plot", "forgotten")
ERROR = 2
_TYPER_INTERRUPTED = 130
_INTERRUPTED = "interrupted. Finished samples are stored, and the same command goes on from there."


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"passk-eval {VERSION}")
        raise typer.Exit


def _root(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Show the version."
    ),
) -> None:
    """Is the new checkpoint really better? Unbiased pass@k and paired tests.

    Example: passk-eval compare base.ckpt fgrpo.ckpt -b aime24

    Example: passk-eval gate base.ckpt new.ckpt -b math --test sequential
    """


def build_app(names: Iterable[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": help.FLAGS},
    )
    app.callback()(_root)
    for name in names:
        command = COMMANDS[name]
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit code. A command sets another with `typer.Exit`."""
    try:
        with console.notes_to_stderr():
            _dispatch(arguments)
        return 0
    except SystemExit as stop:
        cause = stop.__context__
        if stop.code == _TYPER_INTERRUPTED:
            message = _INTERRUPTED
        elif isinstance(cause, typer.Exit) or not stop.code:
            return int(stop.code or 0)
        else:
            # A usage error, which Typer has shown, or a broken pipe, for which it exits with 1.
            explain = getattr(cause, "format_message", None)
            _leave_no_result(explain() if explain else "the output was closed.", arguments)
            return ERROR
    except KeyboardInterrupt:
        message = _INTERRUPTED
    except PasskError as error:
        message = str(error)
    except Exception as error:
        if os.environ.get("PASSK_EVAL_DEBUG"):
            traceback.print_exc()
        message = _describe(error)
    console.print_error(message)
    _leave_no_result(message, arguments)
    return ERROR


def run() -> None:
    # A closed stream's number would go to the next file opened, and its text with it.
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_RDWR), number)
            os.set_inheritable(number, True)
            setattr(sys, name, os.fdopen(number, "w" if number else "r"))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    sys.exit(main(sys.argv[1:]))


def _dispatch(arguments: Sequence[str]) -> None:
    named = bool(arguments) and arguments[0] in COMMANDS
    configured = named and {*help.FLAGS, "--no-config"}.isdisjoint(arguments)
    found = config.find_config() if configured else None
    # Building one command is quicker, but a configuration is checked against them all.
    group = typer.main.get_command(build_app([arguments[0]] if named and not found else COMMANDS))
    defaults = config.defaults_for(group, *found, arguments) if found else None
    help.install(group, everything="--help-all" in arguments)
    _check_repeats(group, arguments)
    group.main(list(arguments), prog_name="passk-eval", default_map=defaults)


def _leave_no_result(message: str, arguments: Sequence[str]) -> None:
    """Or an earlier page or figure would pass for this command's."""
    settings: dict[str, Any] = {}
    with suppress(PasskError, OSError):
        found = None if "--no-config" in arguments else config.find_config()
        settings = found[1] if found else {}
    group = typer.main.get_command(build_app(COMMANDS.keys() & arguments[:1]))
    files = _named_files(group, settings, arguments)
    if files or (arguments and os.environ.get("GITHUB_STEP_SUMMARY")):
        from passk_eval.report.saving import write_refusal

        with console.notes_to_stderr():
            write_refusal(message, files)


def _named_files(
    group: Any, settings: Mapping[str, Any], arguments: Sequence[str]
) -> list[tuple[str, Path]]:
    """Each with its flag. The arguments are only searched, since they may not parse."""
    command, configured = group, dict(settings)
    for word in arguments[:2]:
        if word in getattr(command, "commands", {}):
            command, table = command.commands[word], configured.get(word)
            configured |= table if isinstance(table, dict) else {}
    named = []
    for word, following in pairwise([*takewhile("--".__ne__, arguments), ""]):
        flag, equals, value = word.partition("=")
        if flag.startswith("--") and flag[2:] in _FILES:
            named.append((flag, value if equals else following))
    for each in command.params:
        if each.name in _FILES and f"--{each.name}" not in dict(named):
            named.append((f"--{each.name}", configured.get(each.name, each.default)))
    paths = [(flag, expanded(x)) for flag, x in named if x and isinstance(x, str | Path)]
    # An earlier command's forgotten problems may be what this one was to read.
    mentions = f"{arguments}{settings}"
    return [(flag, x) for flag, x in paths if flag != "--forgotten" or mentions.count(x.name) == 1]


def _check_repeats(command: Any, arguments: Sequence[str]) -> None:
    """The parser would take the last of two values, in silence."""
    while arguments and arguments[0] in getattr(command, "commands", {}):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    offered = {each.name for each in command.params}
    watched = _AS_IF_A_LIST | (_OF_A_SIDE if "for_base" in offered else set())
    options = [each for each in command.params if each.name in watched]
    single = [each for each in options if not (each.multiple or each.is_flag)]
    context = typer.Context(
        command, resilient_parsing=True, ignore_unknown_options=True, help_option_names=help.FLAGS
    )
    parser = command.make_parser(context)
    for option in single:
        repeatable = copy.copy(option)
        repeatable.multiple = True
        repeatable.add_to_parser(parser, context)
    values, _, _ = parser.parse_args(list(arguments))
    for option in single:
        flag, given = min(option.opts, key=len), values.get(option.name, ())
        if len(set(given)) < 2:
            continue
        if option.name not in _AS_IF_A_LIST:
            raise given_twice(flag)
        remedy = " --no-worse K:POINTS guards another k." if "no_worse" in offered else ""
        log.warning("%s takes one value here, so only %s counts.%s", flag, given[-1], remedy)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror.lower()}. Stored samples are intact."
    return (
        f"unexpected {type(error).__name__}: {error}. Stored samples are intact. "
        "Set PASSK_EVAL_DEBUG=1 for the traceback, and report it."
    )
