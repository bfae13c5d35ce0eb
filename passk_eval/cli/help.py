"""`--help` shows the flags that most people need, and `--help-all` the rest."""

import shutil
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

FLAGS = ["-h", "--help", "--help-all"]

# A command that is not listed has few flags, and shows them all.
_COMMON = {
    "generate": "-b -n --limit --temperature --max-tokens --stop-after --server --replicas "
    "--tensor-parallel --grader --out --dry-run",
    "grade": "-b --grader --boxed-only --response-column --gold-column --out --format",
    "score": "-b -n -k --limit --metric --max-tokens --server --grader --pool --by --format --plot",
    "compare": "-b -n -k --limit --max-tokens --stop-after --server --grader --test --pool "
    "--common --curve --by --forgotten --format --html --plot",
    "gate": "-b -n -k --min-gain --no-worse --max-length-ratio --test --budget --resolution "
    "--dry-run --for-candidate --max-tokens --server --out --format --html",
    "watch": "-b -k --games --margin --once --keep-going --max-tokens -E --out --format "
    "--tensorboard --html --plot",
    "pick": "-b -k --choosing-budget --min-gain --no-worse --budget --resolution --dry-run "
    "--max-tokens --server --out --format --html",
    "study": "-b -n -k --paired --correction --pool --common --max-tokens --format --html --plot",
    "lengths": "-b -n -k --budgets --max-tokens --pool --common --format --plot",
    "show": "-b --lone --outcome --responses --full --format",
    "plan": "-b -n -k --sizes --gain --stop-after --pool --format",
    "train": "-b --method --gamma --steps --prompts --group-size --learning-rate --max-tokens "
    "--grader --overwrite",
    "tail-miss": "--success-rate --rare-share --rare-mass --group-size --plot --format",
}
_EXAMPLE = "Example: "
_WIDEST, _WIDEST_TERM = 100, 27

HelpRow = tuple[str, str]


def install(command: Any, everything: bool) -> None:
    """Give a command, and all below it, this layout of its help."""
    command.get_help = lambda context: _text(command, context.command_path, everything)
    for each in getattr(command, "commands", {}).values():
        install(each, everything)


def _text(command: Any, path: str, everything: bool) -> str:
    width = max(60, min(_WIDEST, shutil.get_terminal_size((_WIDEST, 0)).columns))
    paragraphs = [" ".join(each.split()) for each in command.help.split("\n\n")]
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    below = getattr(command, "commands", {})
    words = [each.metavar or each.name.upper() for each in arguments]
    if below:
        words.append("COMMAND")
    blocks = [f"Usage: {' '.join([path, *words])} [FLAGS]"]
    prose = [each for each in paragraphs if not each.startswith(_EXAMPLE)]
    blocks += [textwrap.fill(each, width, break_on_hyphens=False) for each in prose]
    examples = [f"  {x.removeprefix(_EXAMPLE)}" for x in paragraphs if x.startswith(_EXAMPLE)]
    blocks.append("\n".join(["Examples:", *examples]))

    sections: dict[str, list[HelpRow]] = defaultdict(list)
    for word, each in zip(words, arguments, strict=False):
        sections["Arguments"].append((word, each.help or ""))
    for name, each in below.items():
        sections["Commands"].append((name, each.help.split("\n")[0].split(". ")[0].rstrip(".")))
    common = _COMMON.get(command.name, "").split()
    options = [each for each in command.params if each not in arguments]
    shown = options
    if common and not everything:
        shown = [each for flag in common for each in options if flag in each.opts]
    for each in shown:
        sections[(everything and each.rich_help_panel) or "Flags"].append(_entry(each))
    blocks += ["\n".join([f"{name}:", *_lines(rows, width)]) for name, rows in sections.items()]
    if len(shown) < len(options):
        blocks.append(f"{len(options) - len(shown)} more flags: {path} --help-all")
    return "\n\n".join(blocks)


def _entry(option: Any) -> HelpRow:
    """Of a switch, only the spelling that changes something."""
    names, default = sorted(option.opts, key=len), option.default
    if not option.is_flag:
        note = "" if default is None or "Default" in option.help else f" Default: {default}."
        return f"{', '.join(names)} {option.metavar or 'NAME'}", option.help + note
    if default is True:
        return option.secondary_opts[0], f"{option.help} Default: {names[0]}."
    if default is None:
        names += option.secondary_opts
    return ", ".join(names), option.help


def _lines(entries: Sequence[HelpRow], width: int) -> Iterator[str]:
    room = max((len(term) for term, _ in entries if len(term) <= _WIDEST_TERM), default=0)
    indent = " " * (room + 4)
    for term, text in entries:
        if len(term) > room:
            yield f"  {term}"
        opening = indent if len(term) > room else f"  {term:{room}}  "
        yield textwrap.fill(
            text, width, initial_indent=opening, subsequent_indent=indent, break_on_hyphens=False
        )
