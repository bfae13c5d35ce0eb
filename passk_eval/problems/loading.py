"""From `-b` values to benchmarks."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from passk_eval.errors import PasskError, name_some
from passk_eval.grading.catalog import is_plugin
from passk_eval.options import Options
from passk_eval.problems.benchmark import Benchmark, Problem, Protocol
from passk_eval.problems.catalog import ARITHMETIC, BUILTINS, LIVECODEBENCH, Builtin, arithmetic
from passk_eval.problems.custom import read_custom
from passk_eval.problems.hub import Dataset, Subset, open_dataset, parse_subset, release_rows
from passk_eval.problems.record import Record
from passk_eval.problems.specs import BenchmarkSpec, check_location, parse_specs
from passk_eval.tables.cells import as_id
from passk_eval.tables.record import Row
from passk_eval.tables.rows import read_rows

_LOG = logging.getLogger(__name__)


def load_benchmarks(
    specs: Sequence[str], options: Options, *, needs_gold: bool = True
) -> list[Benchmark]:
    """Load these `-b` values, with `--limit`, `--split`, `--subset` and the column flags."""
    parsed = parse_specs(specs)
    _check_flags(parsed, options)
    benchmarks = [benchmark for spec in parsed for benchmark in _load(spec, options, needs_gold)]
    for name, count in Counter(benchmark.name for benchmark in benchmarks).items():
        if count > 1:
            raise PasskError(f"two benchmarks are called {name}. Rename one with -b NAME=FILE.")
        if name == "average":
            raise PasskError(
                "a benchmark cannot be called average, which names the mean over benchmarks. "
                "Rename it with -b NAME=FILE."
            )
    check_grader_targets([benchmark.name for benchmark in benchmarks], options)
    return benchmarks


def check_grader_targets(names: Sequence[str], options: Options) -> None:
    """A configuration may name the grader of a built-in that this command does not use."""
    for target in options.graders:
        if target is not None and target not in (*names, *BUILTINS, ARITHMETIC):
            raise PasskError(
                f"--grader {target}=... names none of the benchmarks, which are "
                f"{name_some(names, 12)}. Correct it; if it is a plug-in's path, start it with ./"
            )


def benchmark_names(specs: Sequence[str], options: Options | None = None) -> list[str]:
    """The names that these would get. Only a file is read, for its benchmark column."""
    names = []
    for spec in parse_specs(specs):
        if spec.is_file and not spec.named:
            rows = read_rows(Path(spec.location or ""))
            names += [name for name, _ in _named(_records(rows, options or Options()), spec)]
        else:
            names.append(spec.name)
    return list(dict.fromkeys(names))


def _check_flags(specs: Sequence[BenchmarkSpec], options: Options) -> None:
    for spec in specs:
        if spec.location and not spec.inspect_task:
            check_location(spec.location)
    if (options.split or options.subset) and not any(map(_takes_split, specs)):
        raise PasskError(
            "--split and --subset choose within a data set, and no -b names one: a file has "
            "neither, and a built-in fixes its own. Use the hub id, as in "
            "-b openai/gsm8k --subset main --split train."
        )


def _takes_split(spec: BenchmarkSpec) -> bool:
    if spec.named and spec.name == LIVECODEBENCH.name:
        return True
    if spec.location:
        return not (spec.is_file or spec.inspect_task)
    return spec.name in BUILTINS and bool(BUILTINS[spec.name].other_subsets)


def _load(spec: BenchmarkSpec, options: Options, needs_gold: bool) -> list[Benchmark]:
    if spec.inspect_task:
        from passk_eval.problems.inspect_tasks import inspect_benchmark

        return [inspect_benchmark(spec.name, spec.inspect_task, options)]
    if spec == BenchmarkSpec(ARITHMETIC):
        return [arithmetic(options.limit)]
    if spec.named and spec.name in BUILTINS:
        return [_load_builtin(BUILTINS[spec.name], spec, options)]
    return _load_custom(spec, options, needs_gold)


def _load_builtin(builtin: Builtin, spec: BenchmarkSpec, options: Options) -> Benchmark:
    location, source = spec.location or builtin.hub_id, None
    flags = options if _takes_split(spec) else Options()
    remedy = f"Or use a local copy: -b {builtin.name}=FILE."
    subset = Subset()
    if builtin is LIVECODEBENCH:
        subset = parse_subset(options.subset)
        flags = Options()
    if builtin is LIVECODEBENCH and not Path(location).exists():
        rows, source = release_rows(location, subset, remedy), location
    elif subset.releases:
        raise PasskError(f"{location} does not say which release a problem is of. Choose by days.")
    elif spec.is_file:
        rows = read_rows(Path(location))
    else:
        usual = builtin.subset, builtin.split
        dataset = open_dataset(location, flags.subset, flags.split, remedy=remedy, usual=usual)
        if not spec.location and flags.split in (None, builtin.split):
            _check_unchanged(builtin, dataset, remedy)
        rows, source = dataset.rows, dataset.source
    collector = _Collector(builtin.name, options.limit)
    # The column flags may be meant for another file of the same command.
    records = _records(rows, options if spec.location else Options(), insist=False)
    for record in filter(subset.holds, records):
        if not collector.has_room():
            break
        collector.add(record, builtin.read(record), builtin.protocol)
    is_all = subset == Subset()
    benchmark = collector.finish(location if is_all else f"{location} ({options.subset})")
    size = len(benchmark.problems)
    if not is_all:
        _LOG.info("%s: --subset %s has %d problems.", builtin.name, options.subset, size)
    elif benchmark.whole and builtin.sizes and size not in builtin.sizes:
        _LOG.info(
            "%s has %d problems here, but %d as published: scores will not match others'.",
            *(builtin.name, size, builtin.sizes[0]),
        )
    return replace(benchmark, source=source)


def _check_unchanged(builtin: Builtin, dataset: Dataset, remedy: str) -> None:
    if dataset.source and builtin.sizes and dataset.size not in builtin.sizes:
        raise PasskError(
            f"{builtin.name} has changed on the hub: {dataset.source} has {dataset.size} problems, "
            f"not {builtin.sizes[0]}. Choose a revision, that one included, with "
            f"-b {builtin.name}={builtin.hub_id}@REVISION. {remedy}"
        )


def _load_custom(spec: BenchmarkSpec, options: Options, needs_gold: bool) -> list[Benchmark]:
    source = spec.location or ""
    collectors: dict[str, _Collector] = {}
    remedy = "Or save it as a file, and pass that to -b."
    if spec.is_file:
        rows, pinned = read_rows(Path(source)), None
    else:
        rows, pinned, _ = open_dataset(source, options.subset, options.split, remedy=remedy)
    for name, record in _named(_records(rows, options), spec):
        if name not in collectors:
            collectors[name] = _Collector(name, options.limit)
        if collectors[name].has_room():
            needed = needs_gold and not (options.runner or is_plugin(options.grader_for(name)))
            collectors[name].add(record, *read_custom(record, needs_gold=needed))
    if len(collectors) > 1:
        _LOG.info(
            "%s holds %d benchmarks; -b NAME=%s makes them one.", source, len(collectors), source
        )
    elif not spec.named and spec.name in collectors and spec.name in BUILTINS:
        _LOG.info(
            "%s is read as your own problems. For the built-in's settings, write -b %s=%s.",
            *(source, spec.name, source),
        )
    every = collectors.values() or [_Collector(spec.name, None)]
    return [replace(each.finish(source), source=pinned) for each in every]


def _records(rows: Iterator[Row], options: Options, *, insist: bool = True) -> Iterator[Record]:
    chosen = {
        "id": options.id_column,
        "benchmark": options.benchmark_column,
        "problem": options.problem_column,
        "gold": options.gold_column,
    }
    for position, row in enumerate(rows):
        if position == 0 and not insist:
            first = Record(row, position, {})
            chosen = {role: name for role, name in chosen.items() if name and first.has(name)}
        yield Record(row, position, chosen)


def _named(records: Iterator[Record], spec: BenchmarkSpec) -> Iterator[tuple[str, Record]]:
    """Each with its benchmark. Some of verl's data sets leave `data_source` empty throughout."""
    first: str | None = None
    for record in records:
        column = None if spec.named else record.column("benchmark", required=False)
        name = as_id(record.get(column)) if column else ""
        first = name if first is None else first
        if bool(name) != bool(first):
            raise record.error(
                "some rows name a benchmark, and others have none. Name it on every row, "
                "or make them one with -b NAME=FILE."
            )
        yield name or spec.name, record


def _is_short(cell: object) -> bool:
    return isinstance(cell, int | float) or (isinstance(cell, str) and len(cell) <= 200)


@dataclass
class _Collector:
    """Gathers one benchmark's problems, each once."""

    name: str
    limit: int | None
    _problems: dict[str, tuple[Problem, str]] = field(default_factory=dict)
    _columns: dict[str, dict[str, Any]] = field(default_factory=dict)
    _protocol: Protocol | None = None
    _roles: dict[str, str] = field(default_factory=dict)
    _copies: int = 0
    _whole: bool = True

    def has_room(self) -> bool:
        """Ask once for each row: a refusal marks the benchmark as cut by `--limit`."""
        self._whole = self.limit is None or len(self._problems) < self.limit
        return self._whole

    def add(self, record: Record, problem: Problem, protocol: Protocol) -> None:
        if self._protocol is None:
            self._protocol, self._roles = protocol, record.roles
        self._check_like_the_first(record, protocol)
        if problem.id not in self._problems:
            self._problems[problem.id] = problem, record.row.place
            cells = record.row.values.items()
            self._columns[problem.id] = {name: cell for name, cell in cells if _is_short(cell)}
            return
        first, place = self._problems[problem.id]
        if "id" in record.roles:
            raise record.error(
                f"the id {problem.id!r} was already used at {place}. Give each problem of "
                f"{self.name} its own id, or name another column with --id-column."
            )
        if first.gold != problem.gold:
            raise record.error(
                f"the same problem stands at {place} with another gold ({first.gold!r}, here "
                f"{problem.gold!r}). Correct one, or give them ids."
            )
        self._copies += 1

    def _check_like_the_first(self, record: Record, protocol: Protocol) -> None:
        if protocol != self._protocol:
            raise record.error(
                "this problem is of another kind than the first (plain, multiple-choice or a "
                "conversation). Give each kind its own file, or its own name in a benchmark column."
            )
        for role in ("id", "gold"):
            columns = [roles.get(role) for roles in (record.roles, self._roles)]
            if columns[0] != columns[1] and (role == "id" or all(columns)):
                here, first = (f"in {column!r}" if column else "missing" for column in columns)
                raise record.error(
                    f"the {role} is {here} here, but {first} in the first row. "
                    "Give every row the same columns."
                )

    def finish(self, source: str) -> Benchmark:
        if self._protocol is None:
            raise PasskError(f"{source} holds no problems. It needs a row for each.")
        if self._copies:
            _LOG.info(
                "%s: left out %d rows that repeat a problem; -n sets the samples per problem.",
                *(self.name, self._copies),
            )
        problems = tuple(problem for problem, _ in self._problems.values())
        return Benchmark(
            self.name,
            problems,
            self._protocol,
            self._whole,
            "id" in self._roles,
            columns=self._columns,
        )
