"""Inspect's logs, a ZIP of JSON files (`.eval`) or one JSON file: a record for each sample and
epoch, with the verdict of each scorer."""

import logging
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from passk_eval.errors import PasskError, name_some
from passk_eval.evaluation import UNNAMED_BENCHMARK
from passk_eval.options import Options
from passk_eval.readers.columns import Columns, Layout, any_of, rows_that_ran
from passk_eval.readers.result_file import LeftOut, ResultFile, natural_order, sampling_settings
from passk_eval.tables.cells import as_id, as_text
from passk_eval.tables.encoding import ZIP, first_bytes, reading, text_chunks
from passk_eval.tables.json_rows import json_document
from passk_eval.tables.limits import MAX_RECORD, check_expansion, too_long
from passk_eval.tables.messages import assistant_text, user_text
from passk_eval.tables.record import Row, Values, blocks_of, dig, dig_fields
from passk_eval.tables.rows import Table

log = logging.getLogger(__name__)

Samples = Callable[[], Iterator[Any]]

_LETTERS = {"C": True, "I": False, "N": False, "P": "P (partly correct)"}
# IFEval's scorer gives several figures; this one is the verdict on the whole prompt.
_HEADLINE = "prompt_level_strict"
_CONVERT = "Make it an .eval file with `inspect log convert`."
_SHORTEN = "Export the verdicts as a table, with `id` and `correct`."
_ANSWER = "answer of the scorer"
_HEADERS = ("header.json", "_journal/start.json")
_SAMPLE = re.compile(r"samples/.*_epoch_\d+(/sample)?\.json", re.DOTALL)
_JSON_LOG = re.compile(r'\s*\{(?:\s*"\w+"\s*:\s*[\w"]+\s*,){0,5}\s*"eval"\s*:\s*\{')


def open_log(table: Table, options: Options) -> ResultFile:
    path = table.path
    header, samples = _read_log(path)
    _check_finished(path, header)
    first = next((s for s in samples() if not dig(s, "error")), None)
    if first is None:
        raise PasskError(
            f"{path} is an Inspect log without a finished sample. "
            "Run the eval again, without --no-log-samples."
        )
    if not _verdicts(first) and dig(header, "results", "scores"):
        first = next(filter(_verdicts, samples()), first)
    verdict = None if options.regrade else _choose_verdict(path, first, options)
    task = as_text(dig(header, "eval", "task")).rpartition("/")[2] or UNNAMED_BENCHMARK
    layout = Layout(
        id=["id"],
        benchmark=lambda _: task,
        problem=lambda sample: _attached(sample, user_text(sample.get("input"))),
        gold=lambda sample: any_of(sample.get("target")),
        prompt=_prompt,
        extras=_extras,
        response=_response,
        correct=[f"score of {verdict}"] if verdict else (),
        answer=[_ANSWER] if verdict else (),
        finish_reason=lambda sample: dig(_choice(sample), "stop_reason"),
        tokens=["output.usage.output_tokens"],
        index=["epoch"],
    )
    flags = replace(options, correct_column=None) if verdict else options
    columns = Columns(layout, _row(path, first, verdict), flags)
    given = dig_fields(header, "eval", "model_generate_config")
    given |= dig_fields(header, "plan", "config")
    return columns.file(
        table,
        lambda: blocks_of(_usable_rows(table, header, samples, verdict)),
        format="Inspect log",
        tool="Inspect",
        verdicts=verdict,
        flags_used={*columns.used, *(["correct"] if _named_score(options) == verdict else [])},
        natural_ids=not isinstance(dig(first, "id"), int),
        settings=sampling_settings(given) | _task_args(header),
        model=as_text(dig(header, "eval", "model")) or None,
        seed=as_text(dig(header, "eval", "task_id")) or None,
    )


def _task_args(header: Any) -> dict[str, Any]:
    """Newer logs list the defaults in `task_args`, and what was given beside it."""
    given = dig(header, "eval", "task_args_passed")
    given = dig(header, "eval", "task_args") if given is None else given
    if not isinstance(given, dict):
        return {}
    return {"task_args": {name: value for name, value in given.items() if name != "epochs"}}


def _check_finished(path: Path, header: Any) -> None:
    status = as_text(dig(header, "status")) or "started"
    if status != "success":
        raise LeftOut(
            f"{path} is an Inspect log whose status is `{status}`, so it lacks samples, most "
            f"likely the long ones. Finish it with: inspect eval-retry {path}"
        )
    if dig(header, "results", "early_stopping", "early_stops"):
        raise PasskError(
            f"{path} was sampled with Inspect's early stopping, which biases pass@k. "
            "Run the eval again without it."
        )


def _verdicts(sample: Any) -> dict[str, tuple[Any, Any]]:
    """The value and the answer under each `scorer`, or `scorer.key` where it gives several."""
    scores = dig(sample, "scores") or ({"score": sample["score"]} if dig(sample, "score") else {})
    found: dict[str, tuple[Any, Any]] = {}
    for scorer, score in scores.items() if isinstance(scores, dict) else ():
        value, answer = dig(score, "value"), dig(score, "answer")
        parts = {f".{k}": v for k, v in value.items()} if isinstance(value, dict) else {"": value}
        found |= {scorer + key: (part, answer) for key, part in parts.items()}
    return found


def _named_score(options: Options) -> str:
    return (options.correct_column or "").removeprefix("scores.").replace(".value", "")


def _choose_verdict(path: Path, first: Any, options: Options) -> str | None:
    names = list(_verdicts(first))
    chosen = _named_score(options)
    if chosen in names:
        return chosen
    if len(names) < 2:
        return names[0] if names else None
    headline = next((name for name in names if name.endswith(f".{_HEADLINE}")), None)
    if chosen or (not headline and "." in names[0]):
        raise PasskError(
            f"{path} has several scores: {name_some(names, 20)}. "
            "Name the one that means correct with --correct-column."
        )
    log.info("%s has the scores %s; --correct-column picks one.", path, name_some(names, 20))
    return headline or names[0]


def _usable_rows(table: Table, header: Any, samples: Samples, verdict: str | None) -> Iterator[Row]:
    def has_failed(row: Row) -> bool:
        if row.values.get("invalidation"):
            return True
        if verdict:
            return not as_text(row.values[f"score of {verdict}"])
        return bool(row.values.get("error"))

    rows = (_row(table.path, sample, verdict) for sample in samples())
    planned = dig(header, "results", "total_samples")
    return rows_that_ran(table, rows, has_failed, planned if type(planned) is int else 0)


def _row(path: Path, sample: Any, verdict: str | None) -> Row:
    if not isinstance(sample, dict):
        raise PasskError(f"{path}: a sample is not a JSON object, so the log is damaged.")
    values = Values(sample)
    if verdict:
        value, answer = _verdicts(sample).get(verdict, (None, None))
        values[f"score of {verdict}"] = _LETTERS.get(as_text(value), value)
        # Some scorers give no answer at all, and some give the whole response.
        if value == "N" or (answer is not None and len(as_text(answer)) <= 200):
            values[_ANSWER] = None if value == "N" else answer
    return Row(f"{path}, sample {as_id(sample.get('id'))}, epoch {sample.get('epoch')}", values)


def _choice(sample: Any) -> Any:
    choices = dig(sample, "output", "choices")
    return choices[0] if isinstance(choices, list) and choices else None


def _response(sample: Any) -> str:
    content = dig(_choice(sample), "message", "content") or dig(sample, "output", "completion")
    return _attached(sample, assistant_text(content))


def _prompt(sample: Any) -> Any:
    """The solver's messages up to the model's first, after which each sample goes its own way."""
    messages = sample.get("messages") if isinstance(sample.get("messages"), list) else []
    before = takewhile(lambda message: dig(message, "source") != "generate", messages)
    return [
        {"role": dig(message, "role"), "content": _attached(sample, assistant_text(message))}
        for message in before
    ]


def _attached(sample: Any, text: str) -> str:
    if not text.startswith("attachment://"):
        return text
    return as_text(dig(sample, "attachments", text.removeprefix("attachment://"))) or text


def _extras(sample: Any) -> dict[str, Any]:
    extras = dig_fields(sample, "metadata")
    if isinstance(extras.get("kwargs"), dict):
        extras["kwargs"] = list(extras["kwargs"].values())  # Its IFEval numbers them.
    if sample.get("choices"):
        extras["choices"] = sample["choices"]
    return extras


def is_log(path: Path) -> bool:
    head = first_bytes(path)
    if head.startswith(ZIP):
        return path.suffix.casefold() == ".eval" or any(
            n.encode() in head[:200] for n in (*_HEADERS, "samples/")
        )
    if b"{" not in head[:64]:
        return False
    try:
        start = next(text_chunks(path, iter([head])), "")
    except PasskError:
        return False
    return bool(_JSON_LOG.match(start)) and '"task"' in start


def _read_log(path: Path) -> tuple[Any, Samples]:
    """The header, in which a log that never finished has no status, and the samples."""
    if not first_bytes(path).startswith(ZIP):
        with reading(path):
            header = json_document(path, text_chunks(path), _CONVERT)
        samples = header["samples"] if isinstance(dig(header, "samples"), list) else []
        for sample in samples:
            if isinstance(sample, dict):
                sample.pop("events", None)  # Most of a log, which stays in memory.
        return header, lambda: iter(samples)
    with _archive(path) as archive:
        for name in _HEADERS:
            if name in archive.NameToInfo:
                return _member(path, archive, archive.getinfo(name)), lambda: _members(path)
    raise PasskError(f"{path} is a ZIP archive without header.json, so no Inspect log.")


def _members(path: Path) -> Iterator[Any]:
    with _archive(path) as archive:
        # A retried sample is written again under its name; the last one counts.
        members = [m for name, m in archive.NameToInfo.items() if _SAMPLE.fullmatch(name)]
        check_expansion(path, sum(m.file_size for m in members), path.stat().st_size)
        # They are stored in the order in which they finished.
        for member in sorted(members, key=lambda member: natural_order(member.filename)):
            yield _member(path, archive, member)


@contextmanager
def _archive(path: Path) -> Iterator[Any]:
    """Inspect compresses with Zstandard, which `zipfile` learns in Python 3.14."""
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError, zipfile

    with reading(path), path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                yield archive
        except (
            zipfile.BadZipFile, ZstdError, zlib.error, EOFError, OSError, ValueError,
            NotImplementedError, RuntimeError, OverflowError,
        ) as error:  # fmt: skip
            raise PasskError(
                f"{path} is an Inspect log that is cut short or damaged ({error}). "
                "Let the eval finish, or copy it again."
            ) from None


def _member(path: Path, archive: Any, member: Any) -> Any:
    name = f"{path}, {member.filename}"
    if max(member.file_size, member.compress_size) > MAX_RECORD:
        raise too_long(name, MAX_RECORD, _SHORTEN)
    with archive.open(member) as file:
        return json_document(name, iter([file.read(member.file_size + 1).decode()]), _SHORTEN)
