"""A file's bytes, decompressed if need be, and its text in the encodings that people save."""

import codecs
import gzip
import io
import logging
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import chain, pairwise
from pathlib import Path

from passk_eval.errors import PasskError
from passk_eval.tables import limits

log = logging.getLogger(__name__)

CHUNK = 1 << 18
GZIP = b"\x1f\x8b"
ZIP = b"PK\x03\x04"
PARQUET = b"PAR1"
_BEST_GZIP_RATIO = 1032
_PROBE = 1 << 23

# Given all that it knows, chardet takes the ° and × of a short Western table for Cyrillic.
_ENCODINGS = (
    "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32",
    "cp1252", "cp1251", "cp932", "cp949", "gb18030",
)  # fmt: skip


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn what the system can raise while a file is read into a message."""
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise PasskError(
            f"{path} is compressed, and is cut short or damaged ({error}). Copy it again."
        ) from None
    except FileNotFoundError:
        raise PasskError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise PasskError(f"{path} cannot be read: {error.strerror or error}.") from None
    except MemoryError:
        raise PasskError(
            f"{path} has a record that does not fit in memory. Write one sample per row."
        ) from None


def byte_chunks(path: Path) -> Iterator[bytes]:
    if path.is_fifo():
        raise PasskError(f"{path} is a pipe, which can be read only once. Save it to a file.")
    with reading(path), path.open("rb") as raw:
        packed, size, unpacked = raw.peek().startswith(GZIP), path.stat().st_size, 0
        if packed and size * _BEST_GZIP_RATIO > limits.FREE_EXPANSION:
            _refuse_bomb(path, size)
        file = gzip.open(raw) if packed else raw  # noqa: SIM115
        for chunk in iter(partial(file.read, CHUNK), b""):
            unpacked += len(chunk)
            if packed:
                limits.check_expansion(path, unpacked, size)
            yield chunk


@cache
def _refuse_bomb(path: Path, size: int) -> None:
    """Unpacking is much quicker than parsing, so look ahead for as long as the ratio is suspect."""
    with path.open("rb") as raw, gzip.open(raw) as file:
        unpacked = 0
        for chunk in iter(partial(file.read, _PROBE), b""):
            unpacked += len(chunk)
            limits.check_expansion(path, unpacked, size)
            if unpacked < limits.MAX_EXPANSION_RATIO / 4 * raw.tell():
                return


def first_bytes(path: Path) -> bytes:
    return next(byte_chunks(path), b"")


def read_text(path: Path) -> str:
    """A small file, whole, with "\\n" line ends and no byte-order mark."""
    text = ""
    for chunk in text_chunks(path):
        text += chunk
        if len(text) > limits.MAX_SMALL_FILE:
            raise PasskError(
                f"{path} is longer than the limit of {limits.MAX_SMALL_FILE:,} characters."
            )
    return text


def text_chunks(path: Path, chunks: Iterator[bytes] | None = None) -> Iterator[str]:
    """The text in pieces, none of them empty, with "\\n" line ends. `chunks` are its bytes."""
    encoding, line = "ascii", 1
    decoder = codecs.getincrementaldecoder(encoding)()
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    for chunk, following in pairwise(chain(chunks or byte_chunks(path), [b"", b""])):
        # Plain ASCII says nothing of the encoding, and may fill a file's first gigabyte.
        if encoding == "ascii" and (not chunk.isascii() or b"\0" in chunk):
            encoding = _encoding(path, chunk + following)
            decoder = codecs.getincrementaldecoder(encoding)()
        try:
            text = newlines.decode(decoder.decode(chunk, final=not chunk), final=not chunk)
        except UnicodeError as error:
            line += chunk.count(b"\n", 0, getattr(error, "start", 0))
            raise PasskError(
                f"{path}, line {line}: this is not {encoding.upper()} text. The file is damaged, "
                'binary or in a mix of encodings. Save it as UTF-8 (in Excel, "CSV UTF-8").'
            ) from None
        if text:
            line += text.count("\n")
            yield text


def _encoding(path: Path, data: bytes) -> str:
    import chardet

    found = chardet.detect(data, max_bytes=len(data), include_encodings=_ENCODINGS)
    encoding = found["encoding"] or "utf-8"
    if not encoding.casefold().startswith(("utf-8", "ascii")):
        say_once(
            f"{path} is not UTF-8; reading it as {encoding}. If that is wrong, save it as UTF-8."
        )
    return encoding


@cache
def say_once(message: str) -> None:
    """A file is read several times."""
    log.info("%s", message)
