"""Finds each file's format by its content, and checks that a source's files make one run."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from passk_eval.errors import PasskError, name_some
from passk_eval.notices import Notice
from passk_eval.options import Options
from passk_eval.problems.catalog import builtin_name
from passk_eval.readers import plain
from passk_eval.readers.advice import likely_columns, verdict_columns, working_flags
from passk_eval.readers.columns import column_flags
from passk_eval.readers.counts import COUNTS, holds_counts, open_counts, read_counts
from passk_eval.readers.pooling import DATA_SET
from passk_eval.readers.result_file import (
    LeftOut,
    NotATable,
    NotResults,
    ResultFile,
    table_stem,
    table_suffix,
)
from passk_eval.readers.tools import (
    code,
    environments,
    evalscope,
    inspect_ai,
    lighteval,
    lm_eval,
    opencompass,
    seeded,
    verl,
)
from passk_eval.steps import certain_step, step_in_name
from passk_eval.tables.nested import KEY, Ambiguous, ColumnFlags, SeveralTables
from passk_eval.tables.record import Block, Row, dig
from passk_eval.tables.rows import Table

log = logging.getLogger(__name__)

_TOOLS = (
    (lm_eval.is_lm_eval, lm_eval.open_lm_eval),
    (lighteval.is_lighteval, lighteval.open_lighteval),
    (seeded.is_qwen_math, seeded.open_qwen_math),
    (evalscope.is_evalscope, evalscope.open_evalscope),
    (code.is_evalplus, code.open_evalplus),
    (lm_eval.is_evalchemy, lm_eval.open_evalchemy),
    (opencompass.is_opencompass, opencompass.open_opencompass),
    (code.is_livecodebench, code.open_livecodebench),
    (plain.is_batch, plain.open_batch),
    (environments.is_nemo_gym, environments.open_nemo_gym),
    (environments.is_verifiers, environments.open_verifiers),
    (seeded.is_nemo_skills, seeded.open_nemo_skills),
    (verl.is_verl, verl.open_verl),
    (code.is_human_eval, code.open_human_eval),
)
_GREEDY = ("output.jsonl", "output-greedy.jsonl")
_AFTER_A_TASK = re.compile(r"(?:[-_.](?:jsonl|sanitized|eval|results|all|failures))*")
_SAMPLES_TO_TRY = 200
PICK_FILES = "Name the files of one run, with a narrower folder or a glob in quotes."

PassedOver = tuple[Table, PasskError]


@dataclass(frozen=True)
class Opened:
    files: tuple[ResultFile, ...]
    notices: tuple[Notice, ...]


def open_files(source: str, tables: Sequence[Table], options: Options) -> Opened:
    files, passed_over = [], []
    for table in tables:
        try:
            files.append(_with_step(_open_file(table, options)))
        except (NotResults, LeftOut) as error:
            passed_over.append((table, error))
    if not all(file.by_order for file in files):
        said = "has no ids, unlike the files beside it."
        passed_over += [(f.table, NotResults(f"{f.path} {said}")) for f in files if f.by_order]
        files = [file for file in files if not file.by_order]
    if not files:
        # The likeliest result file has the most useful message.
        table, refusal = min(
            passed_over,
            key=lambda each: (type(each[1]) is NotResults, table_suffix(each[0].path) == ".json"),
        )
        raise _with_advice(refusal, table, options) if type(refusal) is NotResults else refusal
    files = _without_summaries(_without_greedy_pass(_without_ungraded_twins(files)))
    _check_one_run(source, files)
    if files[0].by_order:
        log.info("%s has no ids, so each row is taken as a problem.", source)
    notices = [*_account_for(passed_over, files), *_mixed_models(source, files)]
    return Opened(tuple(files), tuple(notices))


def _open_file(table: Table, options: Options) -> ResultFile:
    if not table.in_memory and inspect_ai.is_log(table.path):
        return inspect_ai.open_log(table, options)
    first = _first_row(table)
    # A log that was written again may start with any key.
    if not table.in_memory and "samples" in first.values and dig(first.values, "eval", "task"):
        return inspect_ai.open_log(table, options)
    if not any(matches(first) for matches, _ in _TOOLS):
        table, first = _inner_rows(table, column_flags(options))
    for matches, open_tool in _TOOLS:
        if matches(first):
            return open_tool(table, first, options)
    if holds_counts(table, first, options):
        file = open_counts(table, first, options)
    else:
        file = plain.open_plain(table, first, options)
    return replace(file, is_summary=bool(first.around) and table_suffix(table.path) == ".json")


def _first_row(table: Table) -> Row:
    try:
        first = next(lighteval.without_bulk(table).rows(), None)
    except PasskError as error:
        raise NotATable(str(error)) from None
    if first is None:
        raise NotATable(f"{table.path} has no rows. Check that the job or the export finished.")
    return first


def _inner_rows(table: Table, flags: ColumnFlags) -> tuple[Table, Row]:
    """Tables under the names of benchmarks that we know need no flag."""
    inner = table.unnested(flags)
    try:
        return inner, next(inner.rows(), None) or _first_row(table)
    except SeveralTables as error:
        if "benchmark" in flags or not all(map(builtin_name, error.keys)):
            raise NotATable(str(error)) from None
    except Ambiguous as error:
        raise NotATable(str(error)) from None
    except PasskError:
        # A fault further down matters only if the file turns out to hold results.
        return inner, _first_row(table)
    return _inner_rows(table, {**flags, "benchmark": KEY})


def _with_advice(refusal: PasskError, table: Table, options: Options) -> PasskError:
    """Flags are named only after they have been tried on the file's first rows."""
    blocks: list[Block] = []
    with suppress(PasskError):
        blocks.extend(islice(table.blocks(), 8))
    start = replace(table, blocks=lambda: iter(blocks), in_memory=True, notices=[])

    def read(flags: ColumnFlags) -> None:
        given: dict[str, Any] = {f"{role}_column": name for role, name in flags.items()}
        file = _open_file(start, replace(options, **given))
        if not file.flags_used >= flags.keys():
            raise PasskError("a flag has no effect")
        if file.format == COUNTS:
            read_counts([file.table], replace(options, **given))
        for sample in islice(file.samples(), _SAMPLES_TO_TRY):
            if sample.response is None and sample.correct is None:
                raise PasskError("a response is missing")

    rows = _inner_rows(start, column_flags(options))[0].head()
    flags = working_flags(rows, column_flags(options), read)
    if not flags:
        return refusal
    verdicts = verdict_columns(rows)
    choice = f" Several columns hold verdicts: {name_some(verdicts)}." if verdicts[1:] else ""
    return NotResults(f"{refusal}{choice} It can be read with: {flags}")


def _with_step(file: ResultFile) -> ResultFile:
    named = step_in_name(file.model or "") or step_in_name(str(file.path))
    if file.step is not None or not named:
        return file
    return replace(file, step=certain_step(named))


def _without_greedy_pass(files: list[ResultFile]) -> list[ResultFile]:
    """NeMo-Skills writes its greedy output.jsonl beside the sampled output-rs*.jsonl."""
    sampled = {file.path.parent for file in files if file.aligned and file.seed}
    greedy = [f for f in files if f.path.name in _GREEDY and f.path.parent in sampled]
    if greedy:
        log.info("Leaving out the greedy %s.", name_some(file.path for file in greedy))
    return [file for file in files if file not in greedy]


def _without_ungraded_twins(files: list[ResultFile]) -> list[ResultFile]:
    """LiveCodeBench keeps the generations of X.json again, with verdicts, in X_eval_all.json."""
    paths = {str(file.path) for file in files}
    return [f for f in files if f"{str(f.path).removesuffix('.json')}_eval_all.json" not in paths]


def _without_summaries(files: list[ResultFile]) -> list[ResultFile]:
    """A summary that lists the rows again would count each sample twice."""
    samples = [file for file in files if not file.is_summary]
    kinds = {(file.format, table_suffix(file.path)) for file in samples}
    again = [f for f in files if samples and (f.format, table_suffix(f.path)) not in kinds]
    if again:
        names = name_some(file.path for file in again)
        log.info("Passing over %s, which seems to sum up the other files.", names)
    return [file for file in files if file not in again]


def _check_one_run(source: str, files: Sequence[ResultFile]) -> None:
    for fact, plural in (("format", "formats"), ("model", "models"), ("step", "training steps")):
        values = dict.fromkeys(getattr(f, fact) for f in files if getattr(f, fact) is not None)
        if len(values) > 1:
            remedy = "Give each as a source of its own." if fact == "step" else PICK_FILES
            raise PasskError(
                f"{source} holds files of several {plural} ({name_some(values)}), "
                f"which cannot be joined into one score. {remedy}"
            )


def _mixed_models(source: str, files: Sequence[ResultFile]) -> list[Notice]:
    notices = []
    for name in files[0].whose:
        values = dict.fromkeys(file.whose[name] for file in files if file.whose.get(name))
        said = f"{source} pools files of more than one `{name}` ({name_some(values, 3)})."
        if len(values) < 2:
            continue
        if name in DATA_SET:
            notices.append(Notice("joined_folders", f"{said} Add --benchmark-column {name}."))
        elif "run" in name.casefold():  # Each job that samples a checkpoint may get an id.
            notices.append(Notice("joined_folders", f"{said} Check that they are of one model."))
        else:
            notices.append(Notice("mixed_models", f"{said} {PICK_FILES}"))
    return notices


def _account_for(passed_over: Sequence[PassedOver], files: Sequence[ResultFile]) -> list[Notice]:
    """Summaries sit beside results, but a part of the run must never go missing in silence."""
    is_plain, every_suffix = files[0].tool is None, {table_suffix(file.path) for file in files}
    suffixes = every_suffix - {".json"} if is_plain else set()
    notices, others = [], []
    for table, error in passed_over:
        suffix = table_suffix(table.path)
        if isinstance(error, LeftOut):
            notices.append(Notice("left_out", f"Left out: {error}"))
        elif suffix in suffixes or (
            isinstance(error, NotATable) and (is_plain or suffix in every_suffix)
        ):
            raise PasskError(f"{error} If it is not part of the run, leave it out with a glob.")
        elif _holds_samples(table) and not any(_are_twins(table.path, f.path) for f in files):
            notices.append(Notice("left_out", f"Left out: {error}"))
        elif suffix != ".json" or isinstance(error, NotATable):
            others.append(table.path.name)
    if others:
        log.info("Passing over %s: no results there.", name_some(others))
    return notices


def _holds_samples(table: Table) -> bool:
    with suppress(PasskError):
        rows = _inner_rows(table, {})[0].head()
        return len(rows) > 1 and bool(likely_columns("response", rows[0]) or verdict_columns(rows))
    return False


def _are_twins(first: Path, second: Path) -> bool:
    """Tools keep a task's generations and its verdicts under one name, or one that adds to it."""
    short, long = sorted((table_stem(first), table_stem(second)), key=len)
    return long.startswith(short) and bool(_AFTER_A_TASK.fullmatch(long, len(short)))
