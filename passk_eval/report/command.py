"""What it takes to get a result again: the shell command, and both sides' settings."""

import json
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from passk_eval.analysis.comparison import Comparison
from passk_eval.errors import name_some
from passk_eval.options import SIDES, Options, flag_of
from passk_eval.report.changes import listing
from passk_eval.report.document import Column, Document, PageOnly, Paragraph, Section, Table
from passk_eval.report.figures import in_words
from passk_eval.report.text import printable
from passk_eval.sources.spelling import public_options, spelled
from passk_eval.version import VERSION

_OF_THE_OUTPUT = ("format", "html", "plot", "forgotten", "tensorboard", "no_config")
_LONGEST_VALUE = 2000


@dataclass(frozen=True)
class Invocation:
    """A command as the command line parsed it."""

    context: Any
    options: Options

    def added_to(self, document: Document) -> Document:
        """At the top of the document's settings."""
        blocks = list(document)
        for place, block in enumerate(blocks):
            if isinstance(block, Section) and block.id == "settings":
                blocks[place] = settings_section([*self._paragraphs(), *block.blocks])
                return blocks
        return [*blocks, settings_section([*self._paragraphs()])]

    def _paragraphs(self) -> Iterator[Paragraph]:
        yield Paragraph(f"With passk-eval {VERSION}:")
        yield Paragraph(self.shell_command(), "quote", id="command")
        whole, public = self.options.given(), public_options(self.options).given()
        secrets = [
            f"`{flag_of(name)}`"
            for name, value in whole.items()
            if spelled(name, value) != spelled(name, public.get(name, ()))
        ]
        if secrets:
            yield Paragraph(f"Add what may be a secret, and is left out, to {listing(secrets)}.")
        if self.options.server and self.context.params.get("test") != "sequential":
            yield Paragraph(
                "`--resume` takes a served model's latest run. If it has been sampled anew since, "
                "or its server is gone, give the run below in place of its name."
            )

    def shell_command(self) -> str:
        """Every option that was in force is spelled out, so no configuration file has a say."""
        sources: list[str] = []
        flags: list[str] = []
        for parameter in self.context.command.params:
            name, value = parameter.name, self.context.params.get(parameter.name)
            if parameter.param_type_name == "argument":
                sources += [value] if isinstance(value, str) else value
            elif name in _OF_THE_OUTPUT or hasattr(self.options, name):
                continue
            elif value is not None and value != parameter.default:
                flags += spelled(name, value, min(parameter.opts, key=len))
        # Without --resume, a server would be sampled anew.
        options = replace(public_options(self.options), resume=bool(self.options.server) or None)
        for side in SIDES:
            own = dict(getattr(options, side))
            if "resume" in own or "server" in own:
                options = replace(options, **{side: own | {"resume": True}})  # type: ignore[arg-type]
        for name, value in options.given().items():
            flags += spelled(name, value)
        flags.append("--no-config")
        like_flags = any(source.startswith("-") for source in sources)
        words = [*flags, "--", *sources] if like_flags else [*sources, *flags]
        command = " ".join(map(_quoted, ["passk-eval", self.context.info_name, *words]))
        return f"cd {_quoted(str(Path.cwd()))} &&\n{command}"


def _quoted(word: str) -> str:
    """A page cannot hold control characters as they are, so they go as the shell's escapes."""
    if printable(word) == word:
        return shlex.quote(word)
    plain = range(32, 127)
    escaped = (
        chr(byte) if byte in plain and byte not in b"'\\" else f"\\x{byte:02x}"
        for byte in word.encode(errors="backslashreplace")
    )
    return f"$'{''.join(escaped)}'"


def settings_section(blocks: Document) -> Section:
    return Section("settings", "To reproduce it", blocks)


def sides_section(comparison: Comparison) -> Section:
    return settings_section([PageOnly(lambda: [_sides_table(comparison)])])


def _sides_table(comparison: Comparison) -> Table:
    facts = [fact for fact in dict.fromkeys(_facts(comparison)) if {*fact[1:]} - {"{}", "[]"}]
    values = [x if x == y else f"base: {x}\ncandidate: {y}" for _, x, y in facts]
    columns = [
        Column("setting", [name for name, _, _ in facts], figures=False),
        Column("of both sides", values, figures=False),
    ]
    return Table(columns, "The settings of both sides")


def _facts(comparison: Comparison) -> Iterator[tuple[str, str, str]]:
    """Each fact once, with the benchmarks that it holds for unless it holds for all."""
    pairing = comparison.pairing
    labels = pairing.base.label, pairing.candidate.label
    yield "source", *labels
    origins = _side_by_side(pairing.base.provenance, pairing.candidate.provenance)
    yield from (fact for fact in origins if fact[1:] != labels)
    holders: dict[tuple[str, str, str], list[str]] = {}
    for pair in pairing.benchmarks:
        for fact in _side_by_side(pair.base.conditions, pair.candidate.conditions):
            holders.setdefault(fact, []).append(pair.name)
    for (name, base, candidate), benchmarks in holders.items():
        everywhere = len(benchmarks) == len(pairing.benchmarks)
        yield name if everywhere else f"{name} ({name_some(benchmarks, 10)})", base, candidate


def _side_by_side(*sides: Mapping[str, Any]) -> Iterator[tuple[str, str, str]]:
    for name in dict.fromkeys(name for side in sides for name in side):
        base, candidate = (_shown(side[name]) if name in side else "?" for side in sides)
        yield in_words(name), base, candidate


def _shown(value: Any) -> str:
    if isinstance(value, Mapping) and value:
        return "\n".join(f"{name}: {_shown(each)}" for name, each in value.items())
    is_plain = isinstance(value, str) and value.strip() and "\n" not in value
    text = value if is_plain else json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "…"
