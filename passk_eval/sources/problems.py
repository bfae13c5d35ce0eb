"""A source's problems in full, with all their columns: for `--by` and `--forgotten`.

Counts keep little of a problem, so the source is read again, and then what -b names.
"""

import json
import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from passk_eval.errors import PasskError, name_some
from passk_eval.evaluation import UNNAMED_BENCHMARK, Evaluation, Outline
from passk_eval.options import Options, Source
from passk_eval.problems.benchmark import Benchmark, Problem
from passk_eval.problems.catalog import BUILTINS, builtin_name
from passk_eval.problems.hub import parse_subset
from passk_eval.problems.loading import load_benchmarks
from passk_eval.problems.record import Record
from passk_eval.problems.specs import parse_specs
from passk_eval.readers.answer_keys import read_answer_key
from passk_eval.readers.counts import COUNTS, named_rows
from passk_eval.readers.result_file import FileSample, ResultFile
from passk_eval.readers.scan import Joined
from passk_eval.selection import take
from passk_eval.sources.files import open_source
from passk_eval.tables import roles
from passk_eval.tables.cells import as_id, as_text, plain_name, usual_cell
from passk_eval.tables.messages import user_text
from passk_eval.tables.record import Row, Values

log = logging.getLogger(__name__)

ProblemName = tuple[str, str]
"""A benchmark and an id."""

MOST_SLICES = 100
_OWN_COLUMNS = ("benchmark", "id", "problem", "question", "prompt", "gold")


def sliced(
    column: str, sources: Sequence[Source], evaluations: Sequence[Evaluation], options: Options
) -> list[Evaluation]:
    """With each problem's slice. A source that lacks the column has none."""
    found = column_values(column, sources, evaluations, options)
    labelled = []
    for evaluation, values in zip(evaluations, found, strict=True):
        benchmarks = tuple(
            replace(
                each, slices=tuple(f"{column}={values.get((each.name, id), '')}" for id in each.ids)
            )
            for each in evaluation.benchmarks
        )
        labelled.append(replace(evaluation, benchmarks=benchmarks) if values else evaluation)
    return labelled


def column_values(
    column: str, sources: Sequence[Source], outlines: Sequence[Outline], options: Options
) -> list[dict[ProblemName, str]]:
    """Each source's problems that have a value in this column."""
    found = [
        _values(column, outline, _own_rows(source, outline, options))
        for source, outline in zip(sources, outlines, strict=True)
    ]
    if not all(found):
        rows = [
            ((each.name, problem.id), {**each.columns.get(problem.id, {}), **problem.details})
            for each in _named_benchmarks(outlines, options)
            for problem in each.problems
        ]
        for place, outline in enumerate(outlines):
            found[place] = found[place] or _values(column, outline, _matched(rows, outline))
    distinct = {value for each in found for value in each.values()}
    if not distinct:
        raise PasskError(
            f"--by {column}: the problems of {name_some(each.label for each in outlines)} have no "
            "such column. Check its name, or name a problem file that has it with -b."
        )
    if len(distinct) > MOST_SLICES:
        raise PasskError(
            f"--by {column} would make {len(distinct):,} slices, and the most is {MOST_SLICES}. "
            "Choose a column with fewer values."
        )
    return found


def in_window(source: Source, evaluation: Evaluation, options: Options) -> Evaluation:
    """Without the problems of LiveCodeBench that lie outside the days of --subset."""
    subset = parse_subset(options.subset)
    is_inside = {
        key: subset.holds(Record(Row(evaluation.label, Values(row)), 0, {}))
        for key, row in _own_rows(source, evaluation, options)
        if row.get("contest_date")
    }
    if not is_inside:
        log.info("--subset does not apply to %s, which has no contest_date.", evaluation.label)
    benchmarks = []
    for each in evaluation.benchmarks:
        places = [place for place, id in enumerate(each.ids) if is_inside.get((each.name, id), 1)]
        if not places:
            raise PasskError(f"{evaluation.label} has no problem in --subset {options.subset}.")
        benchmarks.append(take(each, places))
    return replace(evaluation, benchmarks=tuple(benchmarks))


def check_benchmark_column(run: Evaluation, column: str) -> None:
    """A run's benchmarks are those that it was sampled with."""
    if any(cell(problem.details, column) for problem in stored_problems(run).values()):
        raise PasskError(
            f"--benchmark-column cannot regroup the stored run {run.label}. To split its scores, "
            f"use --by {column}."
        )
    log.info("--benchmark-column does not apply to %s, which is a stored run.", run.label)


def _values(
    column: str, outline: Outline, rows: Iterator[tuple[ProblemName, Mapping[str, Any]]]
) -> dict[ProblemName, str]:
    values: dict[ProblemName, str] = {}
    for key, row in rows:
        value = cell(row, column)
        if value and values.setdefault(key, value) != value:
            raise PasskError(
                f"--by takes a column of the problems, but in {outline.label}, {column} differs "
                f"between the samples of {key[1]}."
            )
    counted = {(each.name, id) for each in outline.benchmarks for id in each.ids}
    return {key: value for key, value in values.items() if key in counted}


def cell(row: Mapping[str, Any], column: str) -> str:
    """Whatever the header's case; `a.b` looks inside column `a`."""
    if column not in row:
        column = next((name for name in row if plain_name(name) == plain_name(column)), column)
    return as_id(Values(row).get(column))


def _own_rows(
    source: Source, outline: Outline, options: Options
) -> Iterator[tuple[ProblemName, Mapping[str, Any]]]:
    """A file has one for each sample."""
    if "run" in outline.provenance:
        yield from ((key, problem.details) for key, problem in stored_problems(outline).items())
        return
    files = open_source(source, outline.label, options).files
    if files[0].format == COUNTS:
        yield from named_rows([file.table for file in files], options)
        return
    for key, sample in _file_samples(files, outline):
        yield key, {**sample.block.values(sample.row), **sample.extras}


def _file_samples(
    files: Sequence[ResultFile], outline: Outline
) -> Iterator[tuple[ProblemName, FileSample]]:
    """A tool's task may go by our name for it."""
    held = {each.name for each in outline.benchmarks}
    name_of = cache(lambda task: task if task in held else builtin_name(task) or task)
    for _, samples in Joined(files):
        for sample in samples:
            yield (name_of(sample.benchmark), sample.id), sample


def stored_problems(outline: Outline) -> dict[ProblemName, Problem]:
    from passk_eval.runs.problems import read_problems
    from passk_eval.runs.run import open_run

    run = open_run(Path(outline.provenance["run"]))
    if run is None:
        return {}
    # A problem that was edited has several rows, and the planned one comes last.
    return {
        (name, row.problem.id): row.problem
        for name in run.manifest.benchmarks.keys() & {each.name for each in outline.benchmarks}
        for row in sorted(
            read_problems(run.benchmark_folder(name), prompts=False), key=lambda row: row.planned
        )
    }


def _named_benchmarks(outlines: Sequence[Outline], options: Options) -> list[Benchmark]:
    """Those of -b, and of the built-in benchmarks that the sources hold."""
    held = {each.name for outline in outlines for each in outline.benchmarks}
    specs = [each for each in options.benchmarks if each not in held or Path(each).is_file()]
    specs += sorted((held & BUILTINS.keys()) - {spec.name for spec in parse_specs(specs)})
    if not specs:
        return []
    return load_benchmarks(specs, replace(options, grader=(), limit=None), needs_gold=False)


def _matched(rows: Sequence[tuple[ProblemName, Any]], outline: Outline) -> Iterator[Any]:
    """Under the source's own names: a file may name no benchmark."""
    unnamed = [each.name for each in outline.benchmarks] == [UNNAMED_BENCHMARK]
    for (name, id), row in rows:
        yield (UNNAMED_BENCHMARK if unnamed else name, id), row


def whole_problems(
    evaluation: Evaluation, keys: Collection[ProblemName], options: Options
) -> dict[ProblemName, Problem]:
    """Those of these problems whose text is known."""
    if "run" in evaluation.provenance:
        problems = stored_problems(evaluation)
    else:
        problems = _file_problems(evaluation, keys, options)
    problems = {key: problems[key] for key in keys if key in problems and problems[key].text}
    if len(problems) < len(keys):
        benchmarks = _named_benchmarks([evaluation], options)
        rows = [((each.name, x.id), x) for each in benchmarks for x in each.problems]
        named = dict(_matched(rows, evaluation))
        problems = {key: named[key] for key in keys if key in named} | problems
    return problems


def _file_problems(
    evaluation: Evaluation, keys: Collection[ProblemName], options: Options
) -> dict[ProblemName, Problem]:
    problems, keys = {}, set(keys)
    files = open_source(evaluation.label, evaluation.label, options).files
    if files[0].format == COUNTS:
        for key, cells in named_rows([file.table for file in files], options):
            row = Row(evaluation.label, cells)
            text = usual_cell(row, [options.problem_column or "problem", *roles.PROBLEM])
            gold = usual_cell(row, [options.gold_column or "gold", *roles.GOLD, *roles.ANSWER])
            if as_text(gold):
                problems[key] = Problem(key[1], user_text(text), as_text(gold).strip())
        return problems
    for key, sample in _file_samples(files, evaluation):
        if key in keys and key not in problems:
            answer = read_answer_key(sample, options)
            if answer.gold or answer.grader != "math":
                problems[key] = Problem(sample.id, sample.problem, answer.gold, answer.details)
    return problems


def forgotten_lines(problems: Mapping[ProblemName, Problem]) -> str:
    """JSON Lines for -b. Under a new name they get new samples: the stored ones chose them."""
    lines = []
    for (benchmark, id), problem in problems.items():
        text = problem.text
        if "choices" in problem.details:  # Reading lists the options under the question again.
            text = text.rpartition("\n\nA) ")[0] or text
        row = {name: value for name, value in problem.details.items() if name not in _OWN_COLUMNS}
        row = {
            "benchmark": f"{benchmark}-forgotten".removeprefix(f"{UNNAMED_BENCHMARK}-"),
            "id": id,
            "prompt": list(problem.messages) or text,
            "gold": problem.gold,
            **row,
        }
        lines.append(json.dumps(row, default=str) + "\n")
    return "".join(lines)
