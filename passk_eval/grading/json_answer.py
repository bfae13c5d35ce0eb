"""The answer field of a reply that is, or holds, a JSON object.

Models break JSON with raw line breaks, LaTeX's backslashes and inner quotes, and are cut off in
the middle of it. So the object is scanned, not parsed.
"""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

_WINDOW = 200_000
_MOST_TOKENS = 5000
_MOST_OBJECTS = 20
_DEEPEST = 12

_OBJECT = re.compile(r"""\{\s{0,40}(?:"[^"\n]{1,40}"|'[^'\n]{1,40}') ?:""")
_GOES_ON = r"""\s*+(?:[:}\]]|,\s*+(?:["'{\[\d}-]|\Z)|\Z)|,? *+(?://[^\n]*+)?\n\s*+["'}]"""
_TOKEN = re.compile(
    rf"""(?P<quote>["'])(?P<string>(?:\\.|(?!(?P=quote)(?:{_GOES_ON}))[^\\])*+)"""
    r"(?P<closed>(?P=quote))?(?P<key>\s*+:)?|(?P<bracket>[{}\[\]])|//[^\n]*"
    r"""|(?P<bare>(?:[^\s,{}\[\]"']|(?<=[\w}])\{[^{}\n]*\}|,(?=\d{3}\b)| (?=[^\s/]|/ ))++)""",
    re.DOTALL,
)
_RAW_LATEX = re.compile(r"""(?<!\\)(?:\\\\)*\\(?:[^"\\/nut]|t[a-z]|neq?\b|u(?![\dA-Fa-f]{4}))""")
_LAST_VALUE = re.compile(r"([^\n]*)\n\s*\}[\s`]*")
_PLACEHOLDER = re.compile(r"[\W_]*|null|None|<[^<>]*>")
# The first kind that an object has is its answer. A key is compared without case and separators.
_KEYS = (
    re.compile(r"(?:final|boxed)(?:\w{0,9}answer)?|最终答案"),
    re.compile(
        r"(?:the|correct|short|my|numeric|numerical|selected|chosen|best)?"
        r"(?:answers?|ans|答案|antwort|respuesta|resposta|réponse|risposta|ответ)"
        r"(?:value|choice|letter|option|latex)?"
    ),
    re.compile(r"(?:final|correct|selected)?(?:result|choice|option|value|prediction)"),
    re.compile(r"(?:final)?(?:solution|conclusion|response|output)"),
)
_SURE_KEYS = 2
"""A tool's output has keys of the later kinds too, so those count only at the reply's end."""


class JsonAnswer(NamedTuple):
    text: str
    """Empty if the field is, or if the object breaks off before it."""
    end: int


class _Field(NamedTuple):
    path: tuple[str, ...]
    text: str


def json_answer(reply: str) -> JsonAnswer | None:
    """That of the last object with an answer field. Several values are joined by commas."""
    if '":' not in reply and "':" not in reply and '" :' not in reply:
        return None
    found: JsonAnswer | None = None
    end = max(0, len(reply) - _WINDOW)
    for _ in range(_MOST_OBJECTS):
        opening = _OBJECT.search(reply, end)
        if not opening:
            break
        fields, end, closed = _scan(reply, opening.start())
        is_last = not reply[end:].strip("`]\n\r\t .")
        text = _answer_among(fields, _KEYS if is_last else _KEYS[:_SURE_KEYS])
        if text is None and not closed:
            text = ""
        if text is not None:
            # Objects in one array are candidates, and not one the correction of another.
            if found and reply[found.end : opening.start()].strip() == "," and found.text != text:
                text = f"{found.text}, {text}"
            found = JsonAnswer(text, end)
    return found


def leading_object_end(reply: str) -> int:
    """Where the object ends with which the reply begins; 0 if it begins otherwise."""
    start = reply.find("{", 0, 20)
    is_first = start >= 0 and reply[:start].strip() in ("", "```", "```json")
    return _scan(reply, start)[1] if is_first and _OBJECT.match(reply, start) else 0


def _scan(reply: str, start: int) -> tuple[list[_Field], int, bool]:
    """The object's finished values with the keys that lead to them, its end, and if it closes."""
    fields: list[_Field] = []
    path: list[str] = []
    for _, token in zip(range(_MOST_TOKENS), _TOKEN.finditer(reply, start), strict=False):
        if token["bracket"] in ("{", "["):
            path.append("")
            if len(path) > _DEEPEST:
                break
        elif token["bracket"]:
            path.pop()
            if not path:
                return fields, token.end(), True
        elif token["key"]:
            # A string that is never closed runs on into the next key.
            key = token["string"].rpartition(token["quote"])[2]
            path[-1] = re.sub(r"[\W_]", "", key[:40].lower())
        elif token["closed"]:
            fields.append(_Field(tuple(filter(None, path)), _unescaped(token["string"])))
        elif token["quote"]:
            last = _LAST_VALUE.fullmatch(token["string"][:200])
            if last:
                fields.append(_Field(tuple(filter(None, path)), _unescaped(last[1])))
                return fields, len(reply), True
        elif token["bare"] and token.end() < len(reply):
            fields.append(_Field(tuple(filter(None, path)), token["bare"]))
    return fields, len(reply), False


def _answer_among(fields: list[_Field], kinds: tuple[re.Pattern[str], ...]) -> str | None:
    places = [
        (depth, rank, field.path[: depth + 1])
        for field in fields
        for depth, key in enumerate(field.path)
        for rank, kind in enumerate(kinds)
        if kind.fullmatch(key)
    ]
    if not places:
        return None
    *_, path = min(places, key=lambda place: (place[1] >= _SURE_KEYS, place))
    return ", ".join(dict.fromkeys(_values_at(path, fields)))


def _values_at(path: tuple[str, ...], fields: list[_Field]) -> Iterator[str]:
    inside = [field for field in fields if field.path[: len(path)] == path]
    if any(field.path == (*path, "value") for field in inside):
        yield from _values_at((*path, "value"), fields)
        return
    # The unit matters: 7 with the unit "million" is not 7.
    units = [f.text for f in fields if f.path in ((*path[:-1], "unit"), (*path[:-1], "units"))]
    unit = "".join(rf"\text{{ {each}}}" for each in units[:1] if not _PLACEHOLDER.fullmatch(each))
    for field in inside:
        text = field.text.strip()
        if not _PLACEHOLDER.fullmatch(text):
            name = "" if field.path == path else f"{field.path[-1]}="
            yield name + text + (unit if text[-1].isdigit() else "")


def _unescaped(string: str) -> str:
    r"""To a JSON parser, the \f of an unescaped \frac would be a form feed."""
    if "\\" not in string or _RAW_LATEX.search(string):
        return string
    try:
        return json.loads(f'"{string}"', strict=False).encode(errors="replace").decode()
    except ValueError:
        return string
