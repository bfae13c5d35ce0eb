"""Writing a file outside the store, so that nobody ever reads half of it."""

from contextlib import suppress
from pathlib import Path
from uuid import uuid4


def write_whole(path: Path, content: bytes) -> None:
    """Whole, or not at all and with an `OSError`."""
    draft = path.with_name(f".passk-eval-{uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        draft.replace(path)
    except OSError:
        with suppress(OSError):
            draft.unlink()
        raise
