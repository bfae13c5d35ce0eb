"""LiveCodeBench's packed tests, and its rule for comparing output."""

import base64
import hashlib
import json
import os
import pickletools
import zlib
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

from passk_eval.errors import PasskError

_STORED = "sha256:"
_LONGEST_CELL = 20_000
_MOST_UNPACKED = 1 << 30
_AROUND_A_TEXT = ("PROTO", "FRAME", "MEMOIZE", "BINPUT", "PUT", "STOP")


def unpack(cell: str) -> Any:
    """From JSON, or base64 of zlib of a pickle of JSON. Raises `ValueError` for anything else."""
    if cell.startswith(_STORED):
        cell = stored_file(cell).read_text()
    if cell.lstrip().startswith(("[", "{")):
        return json.loads(cell)
    try:
        stream = zlib.decompressobj()
        pickle = stream.decompress(base64.b64decode(cell), _MOST_UNPACKED)
    except zlib.error as error:
        raise ValueError(str(error)) from None
    if not stream.eof:
        raise ValueError("they are cut short, or take more than 1 GB")
    # The pickle is only read, step by step: loading it would run whatever it holds.
    steps = [(x.name, text) for x, text, _ in pickletools.genops(pickle)]
    steps = [step for step in steps if step[0] not in _AROUND_A_TEXT]
    if len(steps) != 1 or "UNICODE" not in steps[0][0]:
        raise ValueError("their pickle holds more than a text")
    return json.loads(str(steps[0][1]))


def set_aside(cell: str) -> str:
    """Checks packed tests. Long ones, of which there are gigabytes, become a name in the cache."""
    if len(cell) <= _LONGEST_CELL:
        check_present(cell)
        return cell
    content = cell.encode()
    name = _STORED + hashlib.sha256(content).hexdigest()
    path = _path(name)
    if not path.exists():
        unpack(cell)
        draft = path.with_suffix(f".{os.getpid()}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(content)
            draft.replace(path)
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            raise PasskError(
                f"cannot keep large tests in {path.parent}: {error.strerror}. "
                "Free some space there, or set XDG_CACHE_HOME."
            ) from None
    return name


def stored_file(name: str) -> Path:
    if not _path(name).is_file():
        raise ValueError(f"they are not in {_path(name).parent}; sample with -b to put them there")
    return _path(name)


def check_present(cell: str) -> None:
    """Quickly, since stored tests were checked when they were set aside."""
    if cell.startswith(_STORED):
        stored_file(cell)
    else:
        unpack(cell)


def _path(name: str) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "passk-eval" / "tests" / Path(name.removeprefix(_STORED)).name


def same_output(output: str, expected: str) -> bool:
    """Stripped lines must be the same text, or exactly the same decimals."""
    ours, theirs = output.strip().split("\n"), expected.strip().split("\n")
    return len(ours) == len(theirs) and all(map(_same_line, ours, theirs))


def _same_line(ours: str, theirs: str) -> bool:
    if ours.strip() == theirs.strip():
        return True
    try:
        return list(map(Decimal, ours.split())) == list(map(Decimal, theirs.split()))
    except InvalidOperation:
        return False
