"""Finds the program in a chat reply, or in the continuation of a prompt. It runs nothing."""

import ast
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from passk_eval.grading.final_part import without_reasoning

_OPENING = re.compile(
    r"^(?P<indent>[ \t]*)(?P<fence>`{3,}|~{3,})[ \t]*(?P<language>[\w+#.-]*)[^`\n]*\n"
    r"|(?<!`)```(?=(?i:python3?)\b)\w+[ \t]*\n?|<code>[ \t]*\n",
    re.MULTILINE,
)
_PYTHON = ("", "python", "python3", "py", "py3")
_STARTS_CODE = re.compile(
    r"^(?:(?:async )?def \w+\(|class \w+[:(]|import \w|from [\w.]+ import |@\w|\w+(?:, ?\w+)* = "
    r"|print\(|(?:for|while|if) .*:$)",
    re.MULTILINE,
)
_RUNS_ON = re.compile(r"class|def|#|if|print|@")
"""Where harnesses stop a base model."""
_FIRST_LINE = re.compile(r"^([ \t]*)[^\s#]", re.MULTILINE)
_QUOTED_TAG = re.compile(r"""<(?=[/|\w]{1,20}>['"])""")
_NEXT_TURN = re.compile(r"(```)\s*\n[#* ]{0,4}(?:Human|User|USER|user)[*]{0,2}[:\n]")
_TAG = re.compile(r"</?(?:answer|solution|code)>|\[/?(?:PYTHON|BEGIN|DONE)\]")
_LAST_TAGS = re.compile(rf"(?:(?:{_TAG.pattern})\s{{0,4}}){{1,4}}\Z")
_INDENTED_BLOCK = (
    r"\A(?!(?:def|class|import|from) )[^\n]*:\n\n"
    r"((?: {{4}}.*\n+){{0,20}} {{4}}def {}\b.*\n(?: {{4}}.*\n?|\n)*)"
)
"""Markdown's other kind, after an opening sentence."""
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_MOST_CUTS = 8
_MOST_BLOCKS = 64

Statements = list[ast.stmt]


class _CodeBlock(NamedTuple):
    text: str
    is_closed: bool


def find_function(response: str, prompt: str, names: Sequence[str]) -> Statements | None:
    """The program that should define `names`, the main one first. It may continue `prompt`."""
    name = names[0]
    reply = _reply(response)
    if not reply.strip():
        return None
    blocks = _blocks(reply)
    defines = re.compile(
        rf"^(?:(?:async )?def|class) {re.escape(name) or '[_a-zA-Z]+'}\b|^{re.escape(name)} ?=",
        re.MULTILINE,
    )
    is_reply = bool(blocks or re.search(rf"(?:def|class) {re.escape(name)}\b", reply))
    if prompt and (_is_indented(reply) or (not is_reply and _goes_on_in_line(prompt, reply))):
        try:
            return _continued(prompt, _LAST_TAGS.sub("", reply), names)
        except SyntaxError:
            if not is_reply:
                if _is_prose(reply):
                    return None
                raise
    texts = [textwrap.dedent(block.text) for block in blocks]
    indented = None if blocks else re.search(_INDENTED_BLOCK.format(re.escape(name)), reply)
    if indented:
        blocks, texts = [_CodeBlock(indented[1], True)], [textwrap.dedent(indented[1])]
    ranked = [
        (
            name not in stubs(_parsed(text) or _parsed(_completed(text))),
            not _is_quotation(text, texts[:place]),
            bool(re.search("def |class |lambda", text)),
            block.is_closed,
            place,
        )
        for place, (block, text) in enumerate(zip(blocks, texts, strict=True))
        if defines.search(text)
    ]
    if ranked:
        place = max(ranked)[-1]
        program = _revised(_parse_start(texts[place], must_hold=defines), texts, place)
        others = [
            statement
            for other, text in enumerate(texts)
            if other != place and not _is_quotation(text, texts[:other])
            for statement in _parsed(text)
        ]
        program = _with_needed(program, others, names, latest=True)
        return _without_demonstrations(program, names)
    bare = _TAG.sub("\n", reply)
    bare = textwrap.dedent(bare) if _is_indented(bare) else bare
    bare = bare.lstrip()
    if defines.search(bare):
        return _without_demonstrations(_bare_program(bare, defines), names)
    for text in [*reversed(texts), *([] if blocks else [reply])]:
        if prompt and re.search(r"^[ \t]*(?:return|yield)\b", text, re.MULTILINE):
            with suppress(SyntaxError):
                whole = _parsed(text)
                if not whole or not all(isinstance(each, _DEFINITIONS) for each in whole):
                    return _continued(prompt, _as_body(text, prompt), names)
    if texts:
        return _parse_start(texts[-1]) or None
    return _bare_program(bare) if _STARTS_CODE.search(bare) else None


def find_script(response: str) -> Statements | None:
    """A whole program that reads its input and prints."""
    reply = _reply(response)
    blocks = _blocks(reply)
    texts = [textwrap.dedent(block.text) for block in blocks]

    def rank(place: int) -> tuple[Any, ...]:
        # A block that neither reads nor prints is likely a sample's output.
        reads = bool(re.search(r"input\(|stdin|open\(0", texts[place]))
        prints = bool(re.search("print|stdout", texts[place]))
        is_new = not _is_quotation(texts[place], texts[:place])
        return reads and prints, reads or prints, is_new, blocks[place].is_closed, place

    if blocks:
        place = max(range(len(blocks)), key=rank)
        return _revised(ast.parse(texts[place]).body, texts, place) or None
    bare = textwrap.dedent(_TAG.sub("\n", reply)).lstrip()
    whole = _parsed(bare)
    if any(isinstance(node, ast.Call) for each in whole for node in ast.walk(each)):
        return whole
    return _bare_program(bare) if _STARTS_CODE.search(bare) else None


@lru_cache(maxsize=1024)
def starter_code(problem: str, name: str) -> tuple[str, str]:
    """The code that a problem gives, if any: as it stands, and completed so that it runs."""
    for text in [problem, *(block.text for block in reversed(_blocks(problem)))]:
        for whole in (text, _completed(text)):
            if name in bound_by(whole):
                return text, whole
    return "", ""


def _completed(text: str) -> str:
    return f"{text}\n{_body_indent(text)}pass"


def _is_quotation(text: str, earlier: Sequence[str]) -> bool:
    """Whether a block only shows a part of an earlier one again, as a walk-through does."""
    lines = _code_lines(text)
    return any(lines in whole and not whole.endswith(lines) for whole in map(_code_lines, earlier))


@lru_cache(maxsize=_MOST_BLOCKS)
def _code_lines(text: str) -> str:
    text = re.sub(r'(?s)""".*?"""', "", text)
    lines = (line.partition("#")[0].strip() for line in text.split("\n"))
    return "".join(f"\n{line}" for line in lines if line not in ("", "...", "pass")) + "\n"


def _revised(program: Statements, texts: Sequence[str], chosen: int) -> Statements:
    """With the helpers, methods and constants that later blocks replace."""
    for place in range(chosen + 1, len(texts)):
        later = [x for x in _parsed(texts[place]) if not isinstance(x, ast.Import | ast.ImportFrom)]
        if _is_quotation(texts[place], texts[:place]) or stubs(later):
            continue
        places = {new: _replaced_by(new, program) for new in later}
        needed = {*names_in(new for new in later if places[new])}
        # Anything else makes it an example, or another solution.
        if all(places[new] or _bound(new) & needed for new in later):
            for new, found in places.items():
                if found:
                    body, old = found
                    body[body.index(old)] = new
            imports = [x for x in _parsed(texts[place]) if _bound(x) & needed and not places.get(x)]
            program = _with_imports_first(program, imports)
    return program


def _replaced_by(new: ast.stmt, program: Statements) -> tuple[Statements, ast.stmt] | None:
    """The statement that defines the same thing, and the body that holds it."""
    if isinstance(new, ast.Assign) and all(map(str.isupper, _bound(new))):
        olds = [x for x in program if isinstance(x, ast.Assign) and _bound(x) == _bound(new)]
        return (program, olds[0]) if olds else None
    if not isinstance(new, _DEFINITIONS):
        return None
    outer = (x for each in program for x in ast.walk(each) if isinstance(x, _DEFINITIONS))
    for body in (program, *(each.body for each in outer)):
        for old in body:
            if type(old) is type(new) and _signature(old) == _signature(new):
                return body, old
    return None


def _signature(definition: Any) -> tuple[str, int]:
    if isinstance(definition, ast.ClassDef):
        return definition.name, 0
    return definition.name, len(definition.args.args) - len(definition.args.defaults)


def _reply(response: str) -> str:
    """What follows the reasoning, up to an invented next turn. A marker in quotes is only text."""
    reply = without_reasoning(_QUOTED_TAG.sub("\uffff", response)) or ""
    turn = _NEXT_TURN.search(reply)
    return reply[: turn.end(1) if turn else None].replace("\uffff", "<")


def _blocks(text: str) -> list[_CodeBlock]:
    """The fenced blocks that may hold Python."""
    blocks, place = [], 0
    while opening := _OPENING.search(text, place):
        fence = opening["fence"] or ("</code>" if "<code>" in opening[0] else "```")
        depth = len(opening["indent"] or "") + 3
        # A fence that is indented further stands in a docstring.
        closer = re.compile(
            rf"^[ \t]{{0,{depth}}}{fence}[`~]*|(?<=[^\s`]){fence}[ \t]*$", re.MULTILINE
        )
        closing = closer.search(text, opening.end())
        body = text[opening.end() : closing.start() if closing else len(text)]
        if (opening["language"] or "").lower() in _PYTHON and body.strip():
            blocks.append(_CodeBlock(body, closing is not None))
        place = closing.end() if closing else len(text)
    return blocks[-_MOST_BLOCKS:]


def _is_indented(text: str) -> bool:
    first = _FIRST_LINE.search(text)
    return bool(first and first[1])


def _goes_on_in_line(prompt: str, reply: str) -> bool:
    """As after a prompt that ends with `return`."""
    last_line = prompt.rpartition("\n")[2].strip()
    is_whole = not last_line or last_line.endswith((":", '"""', "'''", "pass", "..."))
    return not (is_whole or "#" in last_line or reply.startswith(("  ", "\t")))


def _is_prose(text: str) -> bool:
    return not re.search(r"[=(\[:]|\breturn\b", text)


def _body_indent(prompt: str) -> str:
    heads = re.findall(r"^([ \t]*)(?:async )?def ", prompt, re.MULTILINE)
    last = prompt.rstrip().rpartition("\n")[2]
    indent = last[: len(last) - len(last.lstrip())]
    head = heads[-1] if heads else ""
    return indent if len(indent) > len(head) else head + "    "


def _as_body(text: str, prompt: str) -> str:
    """A reply is often stripped, so that its first line alone has lost its indentation."""
    indent = _body_indent(prompt)
    whole = textwrap.indent(text, indent)
    return whole if _parsed(f"def f():\n{whole}") else indent + text


def _parsed(text: str) -> Statements:
    with suppress(SyntaxError, ValueError):
        return ast.parse(text).body
    return []


def _parse_start(
    text: str, *, must_hold: re.Pattern[str] | None = None, keep: int = 0
) -> Statements:
    """Drops an ending that is no Python, from a line at the margin on, but never `keep` of it."""
    found = must_hold and must_hold.search(text)
    if found:
        keep = found.end()
    first = None
    for _ in range(_MOST_CUTS):
        try:
            return ast.parse(text).body
        except SyntaxError as error:
            first = first or error
            through = len("\n".join(text.split("\n")[: error.lineno]))
            margins = [x.start() for x in re.finditer(r"\n[^\s#)\]}]", text[:through])]
            if not margins or margins[-1] < keep:
                break
            text = text[: margins[-1]]
    assert first
    raise first


def _bare_program(text: str, defines: re.Pattern[str] | None = None) -> Statements:
    whole = _parsed(text)
    if whole:
        return whole
    starts = [found.start() for found in _STARTS_CODE.finditer(text)][:_MOST_CUTS] or [0]
    found = defines and defines.search(text)
    if found:
        starts = [*(start for start in starts if start < found.start()), found.start()]
    for start in starts[:-1] if defines else ():
        with suppress(SyntaxError):
            return _parse_start(text[start:], must_hold=defines)
    return _parse_start(text[starts[-1 if defines else 0] :], must_hold=defines)


def _continued(prompt: str, body: str, names: Sequence[str]) -> Statements:
    """Of what follows the place where a harness would stop, only what the function needs."""
    if not _goes_on_in_line(prompt, body):
        first = _FIRST_LINE.search(body)
        prompt = _reindented(prompt.rstrip() + "\n", first[1] if first else "")
    text = prompt + body
    statements = _parse_start(text, keep=len(prompt) + len(body) - len(body.lstrip()))
    given = prompt.rstrip().count("\n") + 1
    count = sum(each.lineno <= given for each in statements)
    lines = text.split("\n")
    after = range(statements[count - 1].end_lineno or 0, len(lines))
    stop = next((number for number in after if _RUNS_ON.match(lines[number])), len(lines))
    # Kept, a stray `import torch` would make the verdict depend on what is installed.
    stop = min([stop, *(x.lineno - 1 for x in statements[count:] if _imports_a_package(x))])
    program = [each for each in statements if each.lineno <= stop]
    program = _with_needed(program, statements[len(program) :], names)
    return _without_demonstrations(program, names)


def _imports_a_package(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.ImportFrom):
        modules = ["" if statement.level else statement.module or ""]
    else:
        modules = [x.name for x in statement.names] if isinstance(statement, ast.Import) else []
    return any(name.partition(".")[0] not in sys.stdlib_module_names for name in modules)


@lru_cache(maxsize=1024)
def _reindented(prompt: str, indent: str) -> str:
    """Where the function has only a docstring so far, the body may choose its indentation."""
    functions = [
        x for each in _parsed(prompt) for x in ast.walk(each) if isinstance(x, ast.FunctionDef)
    ]
    last = max(functions, key=lambda function: function.lineno, default=None)
    if last is None or len(last.body) > 1 or len(indent) <= last.col_offset:
        return prompt
    lines, number = prompt.split("\n"), last.body[0].lineno - 1
    if number >= last.lineno:
        lines[number] = indent + lines[number].lstrip()
    return "\n".join(lines)


def stubs(statements: Statements) -> list[str]:
    """The names of the functions and classes that are still to be written."""

    def is_empty(line: ast.stmt) -> bool:
        is_text = isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant)
        return is_text or isinstance(line, ast.Pass)

    return [
        each.name
        for each in statements
        if (isinstance(each, ast.FunctionDef) and all(map(is_empty, each.body)))
        or (isinstance(each, ast.ClassDef) and stubs(each.body))
    ]


def bound_by(code: str) -> set[str]:
    return set().union(*map(_bound, _parsed(code)))


def _bound(statement: ast.AST) -> set[str]:
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    return set(names_in([statement], ast.Store))


def _changed(statement: ast.stmt) -> set[str]:
    """With the names of which it sets a part, as `fib.cache = {}` does."""
    parts = [
        node.value
        for node in ast.walk(statement)
        if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store)
    ]
    return _bound(statement) | set(names_in(parts))


def names_in(statements: Iterable[ast.AST], use: type = ast.Load) -> Iterator[str]:
    for statement in statements:
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and isinstance(node.ctx, use):
                yield node.id


def _globals_read(statements: Sequence[ast.stmt]) -> set[str]:
    read: set[str] = set()
    for each in statements:
        names = set(names_in([each]))
        if isinstance(each, ast.FunctionDef):
            names -= {
                *names_in([each], ast.Store),
                *(x.arg for x in ast.walk(each) if isinstance(x, ast.arg)),
            }
        read |= names
    return read


def _with_needed(
    program: Statements, others: Statements, names: Sequence[str], *, latest: bool = False
) -> Statements:
    """Adds those imports, helpers and constants among `others` that the program lacks.

    Of two definitions it takes the first, or the `latest` that is no stub.
    """
    kinds = (*_DEFINITIONS, ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign)
    spare = [each for each in others if isinstance(each, kinds)]
    added = [each for each in spare if _bound(each) == {"*"}]
    known = set().union(*map(_bound, program))
    lacking = {*names, *_globals_read(program)} - known
    ranked = spare[::-1]
    if latest:
        ranked += [each for each in spare if isinstance(each, _DEFINITIONS) and not stubs([each])]
    definitions = {name: each for each in ranked for name in _bound(each)}
    while lacking:
        name = lacking.pop()
        known.add(name)
        found = definitions.get(name)
        if found and found not in added:
            added.append(found)
            lacking |= _globals_read([found]) - known
    return _with_imports_first(program, sorted(added, key=others.index))


def _with_imports_first(program: Statements, added: Statements) -> Statements:
    """Puts `added` between the program's imports and its other statements."""
    imports = [each for each in added if isinstance(each, ast.Import | ast.ImportFrom)]
    head = 0
    while head < len(program) and isinstance(program[head], ast.Import | ast.ImportFrom):
        head += 1
    return [*program[:head], *imports, *(x for x in added if x not in imports), *program[head:]]


def _without_demonstrations(program: Statements, names: Sequence[str]) -> Statements:
    """A reply's own examples and tests are no part of its answer, and neither is asking a user."""
    lasting = (*_DEFINITIONS, ast.Import, ast.ImportFrom)
    if all(isinstance(each, lasting) for each in program):
        return program
    needed = set(names) | _globals_read(
        [each for each in program if isinstance(each, _DEFINITIONS)]
    )
    shown, kept = {*names, "input", "unittest", "pytest"}, []
    for each in program:
        reads = _globals_read([each])
        if isinstance(each, lasting):
            shown |= _bound(each) if reads & shown else set()
        elif reads & shown and not _changed(each) & needed:
            shown |= _bound(each)
            continue
        kept.append(each)
    return kept
