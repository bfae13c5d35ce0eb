"""The files that a command writes besides its output. None outlives a command that ends badly."""

import logging
import os
import re
from importlib.util import find_spec
from pathlib import Path

from passk_eval.errors import MissingExtra, PasskError
from passk_eval.options import expanded
from passk_eval.report.document import Document, Paragraph
from passk_eval.report.markdown import markdown_text
from passk_eval.writing import write_whole

logger = logging.getLogger(__name__)

FIGURE_CREATOR = "passk-eval, with Matplotlib"
_PAGE_ENDINGS = (".html", ".htm")
_FIGURE_ENDINGS = (".png", ".svg", ".pdf")
# Every release has begun its pages with this policy, and named itself in them.
_PAGE_MARKS = (b"default-src 'none'; style-src 'unsafe-inline'; img-src data:", b"passk-eval ")
_FORGOTTEN_ROW = re.compile(rb'{"benchmark": "[^"]*forgotten", "id": ')
_LARGEST_OF_OURS = 50_000_000
_NO_RESULT = "NO VERDICT: the command was refused or stopped, with exit code 2."


def check_file(flag: str, path: str | os.PathLike[str]) -> None:
    """Cheap, so that a slip in the path is refused before hours of sampling."""
    path = expanded(path)
    if flag == "--plot" and path.suffix.casefold() not in _FIGURE_ENDINGS:
        raise PasskError(f"--plot {path} names no format. End it with .png, .svg or .pdf.")
    if flag == "--forgotten" and path.suffix.casefold() != ".jsonl":
        raise PasskError(f"--forgotten {path} names no format. End it with .jsonl.")
    check_folder(flag, path, _followed(path).parent)
    if path.is_dir():
        raise PasskError(f"{flag} {path} is a folder. Name a file in it.")
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise _unwritable(flag, path, "it is read-only, or not a plain file")
    if flag == "--html" and path.exists() and not (_is_named_as_page(path) or _is_ours(flag, path)):
        raise PasskError(f"--html would overwrite {path}. Give a name that ends in .html.")
    if flag == "--forgotten" and path.exists() and not _is_ours(flag, path):
        raise PasskError(f"--forgotten would overwrite {path}. Delete it, or give another name.")
    if flag == "--plot" and find_spec("matplotlib") is None:
        raise MissingExtra("--plot", "plot")


def check_folder(flag: str, path: Path, folder: Path) -> None:
    """That it can be made and written to."""
    nearest = next(each for each in (folder, *folder.parents) if each.exists())
    if not nearest.is_dir():
        raise _unwritable(flag, path, f"{nearest} is not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise _unwritable(flag, path, f"{nearest} is read-only")


def clear_file(flag: str, path: Path) -> None:
    """Before the work begins, so that not even a killed command leaves an earlier result."""
    check_file(flag, path)
    _followed(path).unlink(missing_ok=True)


def write_refusal(message: str, files: list[tuple[str, Path]]) -> None:
    """The command line may not have been understood, so only what we wrote is replaced."""
    document = [Paragraph(f"Error: {message}", "note"), Paragraph(_NO_RESULT, "conclusion", "bad")]
    add_to_job_summary(document)
    for flag, path in files:
        try:
            was_ours = _is_ours(flag, path) and os.access(path, os.W_OK)
            if was_ours:
                _followed(path).unlink()
            if flag == "--html" and (was_ours or _is_named_as_page(path)) and not path.exists():
                write_page(document, path)
        except (OSError, PasskError):
            if os.path.isfile(path):  # noqa: PTH113
                logger.info("Note: %s is left from an earlier command.", path)


def write_page(document: Document, path: Path) -> None:
    from passk_eval.report.html import page_text

    save("--html", path, page_text(document).encode())


def add_to_job_summary(document: Document) -> None:
    """In GitHub Actions, show the result on the run's page too."""
    path = os.environ.get("GITHUB_STEP_SUMMARY")
    if not path:
        return
    try:
        with Path(path).open("a", encoding="utf-8") as summary:
            summary.write(markdown_text(document) + "\n")
    except OSError as error:
        # The verdict stands without its copy.
        logger.info("Note: GITHUB_STEP_SUMMARY (%s) cannot be written: %s.", path, error.strerror)


def save(flag: str, path: str | os.PathLike[str], content: bytes) -> None:
    """Whole or not at all."""
    check_file(flag, path)
    try:
        write_whole(_followed(path), content)
    except OSError as error:
        raise _unwritable(flag, path, error.strerror) from error
    logger.info("Wrote %s", path)


def _followed(path: str | os.PathLike[str]) -> Path:
    """A link stays a link, and the file behind it is written."""
    return Path(os.path.realpath(expanded(path)))


def _is_named_as_page(path: Path) -> bool:
    return path.suffix.casefold() in _PAGE_ENDINGS


def _is_ours(flag: str, path: Path) -> bool:
    if not path.is_file() or path.stat().st_size > _LARGEST_OF_OURS:
        return False
    content = path.read_bytes()
    if flag == "--plot":
        return path.suffix.casefold() in _FIGURE_ENDINGS and FIGURE_CREATOR.encode() in content
    if flag == "--forgotten":
        return all(map(_FORGOTTEN_ROW.match, content.splitlines()))
    is_a_page = content.lstrip().startswith(b"<!doctype html>")
    return is_a_page and all(mark in content for mark in _PAGE_MARKS)


def _unwritable(flag: str, path: str | os.PathLike[str], cause: str | None) -> PasskError:
    return PasskError(f"{flag} {path} cannot be written: {cause}. Choose another place.")
