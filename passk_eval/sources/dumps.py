"""A trainer's folder of dumps: a file for each step, of which one may still be half-written."""

import os
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from passk_eval.errors import PasskError
from passk_eval.notices import Notice
from passk_eval.options import Source, expanded
from passk_eval.readers.locate import find_paths, table_stem
from passk_eval.readers.tools import verl
from passk_eval.sources.files import is_result_source
from passk_eval.steps import step_in_name
from passk_eval.tables.encoding import byte_chunks
from passk_eval.tables.rows import file_table


def dumps_in(source: str) -> list[str]:
    """Empty unless each file of the folder or pattern is another step."""
    paths = find_paths(source) if is_result_source(source) else []
    paths = [path for path in paths if path.suffix != ".json"] or paths
    steps = set(map(_step, paths))
    if len(paths) < 2 or None in steps or len(steps) < len(paths):
        return []
    # Bare numbers may as well be those of one job's workers.
    if any(step_in_name(path.name) or _is_verl_s(path) for path in paths):
        return list(map(str, paths))
    return []


def without_half_written(sources: Sequence[Source]) -> tuple[list[Source], list[Notice]]:
    """Alone, or with no whole dump beside it, such a file is refused when it is read."""
    paths = {os.fspath(x): expanded(x) for x in sources if isinstance(x, str | os.PathLike)}
    dumps = {name: path for name, path in paths.items() if _is_dump(path)}
    cut = [name for name, path in dumps.items() if len(dumps) > 1 and _ends_inside_a_row(path)]
    whole = sorted(dumps.keys() - cut, key=lambda name: _step(dumps[name]) or 0)
    if not whole:
        return list(sources), []
    if _lacks_rows([dumps[name] for name in whole]):
        cut.append(whole[-1])
    said = "Left out: {} is half-written. Score it again once the trainer has finished it."
    kept = [x for x in sources if not isinstance(x, str | os.PathLike) or os.fspath(x) not in cut]
    return kept, [Notice("left_out", said.format(name)) for name in cut]


def _step(path: Path) -> int | None:
    named, stem = step_in_name(path.name), table_stem(path)
    if named:
        # Files called iter1 and iter2 may as well be two passes of sampling.
        return None if named[0].casefold().startswith("iter") else int(named[1])
    return int(stem) if stem.isdecimal() else None


def _is_verl_s(path: Path) -> bool:
    with suppress(PasskError, StopIteration):
        first = next(file_table(path).rows())
        return verl.matches(first) and "step" in first.values
    return False


def _is_dump(path: Path) -> bool:
    is_named_so = path.suffix == ".jsonl" and _step(path) is not None
    return is_named_so and os.access(path, os.R_OK) and path.is_file()


def _ends_inside_a_row(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 1, 0))
        last = file.read(1)
    if last in (b"", b"\n"):
        return not last
    try:
        deque(file_table(path).blocks(), maxlen=0)
    except PasskError:
        return True
    return False


def _lacks_rows(paths: Sequence[Path]) -> bool:
    """The last step has fewer lines than the others, which all have the same number."""
    *others, last = paths
    if len(others) < 2 or len({path.parent for path in paths}) > 1:
        return False
    usual = _lines(others[0])
    return _lines(last) + 1 < usual and all(_lines(path) == usual for path in others[1:])


def _lines(path: Path) -> int:
    return sum(chunk.count(b"\n") for chunk in byte_chunks(path))
