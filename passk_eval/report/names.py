"""Short names for sources, and warnings reworded to use them and to say each thing once."""

import re
from collections.abc import Iterable, Sequence

from passk_eval.errors import name_some
from passk_eval.notices import Notice

_ENDING = re.compile(r"(?i)(?:\.(?:jsonl?|[ct]sv|parquet|eval|gz|zst|ckpt|pth?|bin|safetensors))+$")
# What trainers and other tools call their output, whichever model it is.
_STOCK = re.compile(
    r"(?i)actor|huggingface|hf|models?|pytorch_model|checkpoints?|(?:result|output|sample)s?"
    r"|.*\d{4}-\d\d-\d\dT\d\d.*"
)
_WORD = re.compile(r"(?<!\d)[^\W\d_]")
"""A letter that is not part of a number, as those of 7B and 1e-5 are."""
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z])")


def short_names(labels: Sequence[str]) -> list[str]:
    """For each label, the shortest part of its path that tells it apart and reads as a name."""
    different = list(dict.fromkeys(labels))
    bare = [_ENDING.sub("", label.rstrip("/")).split("/") for label in different]
    whole = [label.rstrip("/").split("/") for label in different]
    for paths in ([_without_stock(path) for path in bare], bare, whole):
        paths = _without_shared_end(paths)
        for depth in range(1, max(map(len, paths), default=0) + 1):
            names = [_name(path, depth) or x for path, x in zip(paths, different, strict=True)]
            if len(set(names)) == len(names):
                return [names[different.index(label)] for label in labels]
    return list(labels)


def _without_stock(path: list[str]) -> list[str]:
    while _WORD.search("".join(path[:-1])) and _STOCK.fullmatch(path[-1]):
        path = path[:-1]
    return path


def _without_shared_end(paths: list[list[str]]) -> list[list[str]]:
    while len(paths) > 1 and all(path[1:] and path[-1] == paths[0][-1] for path in paths):
        paths = [path[:-1] for path in paths]
    return paths


def _name(path: list[str], depth: int) -> str | None:
    """The last `depth` parts, and as many more as it takes to hold a word."""
    tails = ("/".join(path[start:]) for start in range(max(0, len(path) - depth), -1, -1))
    return next(filter(_WORD.search, tails), None)


def messages(notices: Iterable[Notice], labels: Sequence[str] = ()) -> list[str]:
    """One for each kind of warning."""
    by_code: dict[str, list[str]] = {}
    for notice in notices:
        by_code.setdefault(notice.code, []).append(renamed(notice.message, labels))
    names = list(dict.fromkeys(short_names(labels)))
    return [_without_repeats(_joined(texts, names)) for texts in by_code.values()]


def renamed(text: str, labels: Sequence[str]) -> str:
    short = dict(zip(labels, short_names(labels), strict=True))
    return _naming(labels).sub(lambda found: short.get(found[0], found[0]), text)


def _naming(labels: Sequence[str]) -> re.Pattern[str]:
    """A label as a whole word. A quoted command matches as one piece, since it needs its paths."""
    words = "|".join(map(re.escape, sorted(filter(None, labels), key=len, reverse=True)))
    return re.compile(rf"`[^`]*`|(?<![^\s(])(?:{words or '(?!)'})(?![\w/@-]|\.\w)")


def _joined(texts: Sequence[str], names: Sequence[str]) -> list[str]:
    """Texts that differ only in the source that they name become one."""
    about: dict[tuple[str, ...], list[str]] = {}
    for text in dict.fromkeys(texts):
        found = next((x for x in _naming(names).finditer(text) if x[0] in names), None)
        frame: tuple[str, ...] = (text[: found.start()], text[found.end() :]) if found else (text,)
        about.setdefault(frame, []).append(found[0] if found else "")
    joined = []
    for frame, sources in about.items():
        subject = sources[0]
        if len(sources) > 1:
            everyone = "side" if len(names) == 2 else "source"
            whom = everyone if len(sources) == len(names) else f"of {name_some(sources)}"
            subject = f"{'each' if frame[0] else 'Each'} {whom}"
        joined.append(subject.join(frame))
    return joined


def _without_repeats(texts: Sequence[str]) -> str:
    """A remedy that several share stands once, after the last of them."""
    sentences = [sentence for text in texts for sentence in _SENTENCE_END.split(text)]
    return " ".join(reversed(dict.fromkeys(reversed(sentences))))


def slice_names(names: Sequence[str]) -> tuple[str, list[str]]:
    """The column, and each slice's value."""
    parts = [name.partition("=") for name in names]
    return parts[0][0], [value or "(none)" for _, _, value in parts]
