"""Keeps model and user text inert."""

import re

# Control characters but tab and newline, bidirectional overrides and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out the characters that would steer a terminal."""
    return _UNSAFE.sub(lambda match: ascii(match.group())[1:-1], text)


def one_line(text: str) -> str:
    """`printable`, for a table cell."""
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def shortened(name: str, most: int = 36) -> str:
    name = one_line(name)
    return name if len(name) <= most else f"{name[: most // 3]}…{name[most // 3 + 1 - most :]}"
