"""What a source is (a run, a checkpoint, files or a table), and how it becomes an evaluation."""

import glob
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeGuard, TypeVar

from passk_eval import conditions
from passk_eval.checks.completeness import refuse_unreadable, unreadable_results
from passk_eval.checks.pairing import Lineup, align
from passk_eval.criteria import waiver_name
from passk_eval.errors import PasskError, name_some
from passk_eval.evaluation import (
    UNNAMED_BENCHMARK,
    BenchmarkCounts,
    BenchmarkOutline,
    Evaluation,
    Outline,
)
from passk_eval.models.checkpoint import is_checkpoint
from passk_eval.notices import Finding, Notice
from passk_eval.options import SIDES, Options, Source, expanded, flag_of, refuse_url
from passk_eval.readers.result_file import natural_order
from passk_eval.selection import take
from passk_eval.sources.files import (
    check_flags_used,
    is_result_source,
    load_files,
    open_source,
    tell_how_read,
)
from passk_eval.sources.spelling import public_settings, spelled
from passk_eval.tables.rows import kind_of

if TYPE_CHECKING:
    from passk_eval.generation.session import Session
    from passk_eval.runs.run import Run

log = logging.getLogger(__name__)

AnySource = TypeVar("AnySource", bound=Outline)


@dataclass(frozen=True)
class Sides:
    """A command's sources in order: an evaluation, or a session that can draw what is lacking."""

    labels: Sequence[str]
    each: "Sequence[Evaluation | Session]"
    options: Options
    notices: Sequence[Notice] = ()
    """About a base and a candidate together."""

    @property
    def sessions(self) -> "list[Session]":
        return list(dict.fromkeys(x for x in self.each if not isinstance(x, Evaluation)))

    def must_sample(self) -> bool:
        return any(session.lacking()[0] for session in self.sessions)

    def outlines(self) -> list[Outline]:
        """Without the scores that are still to come. No model is loaded."""
        outlines = [x if isinstance(x, Evaluation) else x.outline() for x in self.each]
        return self.labelled(outlines)

    def lineup(self, *, common: bool) -> Lineup:
        """Of a base and a candidate."""
        (lineup,) = align(self.outlines(), common=common)
        return replace(lineup, notices=(*lineup.notices, *self.notices))

    def complete(self) -> list[Evaluation]:
        """Sample and grade all that is lacking."""
        if self.sessions and self.options.generate:
            from passk_eval.generation.sampler import finish_all

            finish_all(self.sessions)
        evaluations = self.labelled(
            [x if isinstance(x, Evaluation) else x.evaluation() for x in self.each]
        )
        require_verdicts(evaluations, self.options)
        return evaluations

    def complete_by(self, column: str | None, sources: Sequence[Source]) -> list[Evaluation]:
        """With each problem's slice, if a column is named. `sources` are read again for it."""
        if not column:
            return self.complete()
        from passk_eval.sources.problems import column_values, sliced

        if self.must_sample():  # A wrong name is refused before the sampling.
            column_values(column, sources, self.outlines(), self.options)
        return sliced(column, sources, self.complete(), self.options)

    def labelled(self, sources: Sequence[AnySource]) -> list[AnySource]:
        """Two names of the same weights share a session, and each keeps its name."""
        labelled = []
        for label, side, source in zip(self.labels, self.each, sources, strict=True):
            if not isinstance(side, Evaluation) and label not in source.label:
                source = replace(source, label=label)
            benchmarks = tuple(map(self._with_chosen_budget, source.benchmarks))
            source = replace(source, unreadable_is_wrong=self.options.unreadable_is_wrong)
            labelled.append(replace(source, benchmarks=benchmarks, named=self.options.benchmarks))
        return labelled

    def _with_chosen_budget(self, benchmark: BenchmarkOutline) -> BenchmarkOutline:
        """To name the budget that stored samples had is to choose it."""
        budget = self.options.max_tokens
        is_named = budget is not None and budget == benchmark.conditions.get("max_tokens")
        if is_named and isinstance(benchmark, BenchmarkCounts):
            return replace(benchmark, drawing=replace(benchmark.drawing, budget_chosen=True))
        return benchmark


def require_verdicts(evaluations: Sequence[Evaluation], options: Options) -> None:
    for each in evaluations:
        notices = unreadable_results(each.label, each.benchmarks)
        refuse_unreadable(notices, is_wrong=options.unreadable_is_wrong)


def resolve(
    sources: Sequence[Source],
    options: Options,
    *,
    is_pair: bool = False,
    for_gate: bool = False,
    labels: Sequence[str] = (),
    for_games: bool = False,
    first_rows: bool = False,
) -> Sides:
    """Read runs and files, which fail in a moment, and open a session for each checkpoint.

    Of a file, -n takes a random subset of each problem's rows, or else its `first_rows`. If the
    sources are a base and its candidates (`is_pair`), either side may have settings of its own.
    """
    labels = labels or _labels(sources)
    paths = {place: labels[place] for place, source in enumerate(sources) if not kind_of(source)}
    stored = {place: stored_run(path) for place, path in paths.items()}
    runs = {place: run for place, run in stored.items() if run}
    own = _options_of_each(options, len(labels), is_pair)
    models = [p for p, path in paths.items() if p not in runs and names_checkpoint(path, own[p])]
    notices = _own_settings(labels, models, options) if is_pair else []
    fixed = [label for place, label in enumerate(labels) if place not in models]
    if for_games and fixed:
        raise PasskError(
            f"{fixed[0]} cannot be sampled further, which --test sequential, pick and watch need. "
            "Give the checkpoint itself, whose samples in --out are reused, or a served name in "
            "full; or gate with --test calibrated."
        )
    tables = [place for place in range(len(labels)) if place not in (*runs, *models)]
    opened = {place: open_source(sources[place], labels[place], options) for place in tables}
    check_flags_used({labels[place]: each for place, each in opened.items()}, options)
    read = {}
    for place in tables:
        whole = load_files(labels[place], options, opened[place], at_random=not first_rows)
        read[place] = _narrowed(whole, options)
    tell_how_read(read.values(), options)
    if runs:
        from passk_eval.sources.stored import evaluate_runs

        chosen = [
            (labels[p], run, run_benchmarks(labels[p], run, options)) for p, run in runs.items()
        ]
        evaluations = evaluate_runs(chosen, options, [*read.values()], checkpoints=bool(models))
        read |= dict(zip(runs, evaluations, strict=True))
        if options.benchmark_column:
            from passk_eval.sources.problems import check_benchmark_column

            for evaluation in evaluations:
                check_benchmark_column(evaluation, options.benchmark_column)
    if ".." in (options.subset or ""):
        from passk_eval.sources.problems import in_window

        read = {place: in_window(sources[place], each, options) for place, each in read.items()}
    found: dict[int, Evaluation | Session] = dict(read)
    if models:
        from passk_eval.sources.checkpoints import open_sessions

        if for_gate and not options.benchmarks:
            raise PasskError(
                "name the benchmarks with -b, or in passk-eval.toml: a verdict on checkpoints "
                "must not depend on what happens to be stored."
            )
        names = [labels[place] for place in models]
        sessions = open_sessions(
            names,
            [own[place] for place in models],
            [*read.values()],
            [*runs.values()],
            purpose="games" if for_games else "score",
        )
        found |= dict(zip(models, sessions, strict=True))
    elif conditions.of_sampling(options):
        log.info("No source is a checkpoint, so the sampling flags have no effect.")
    return Sides(labels, [found[place] for place in range(len(labels))], options, notices)


def _options_of_each(options: Options, count: int, is_pair: bool) -> list[Options]:
    if is_pair:
        base, candidate = map(options.of_side, SIDES)
        return [base, *[candidate] * (count - 1)]
    if options.for_base or options.for_candidate:
        raise PasskError("for_base and for_candidate are for compare, gate, pick and lengths.")
    return [options] * count


def _own_settings(labels: Sequence[str], models: Sequence[int], options: Options) -> list[Notice]:
    """Names what is under test. Samples that are drawn already cannot take a setting."""
    parts = []
    for place, side in enumerate(SIDES):
        settings = getattr(options, side)
        if place not in models and conditions.changed_by(settings):
            raise PasskError(
                f"{flag_of(side)} cannot change {labels[place]}, which is sampled already. Give "
                "its checkpoint, or leave the setting out."
            )
        if place in models and settings.keys() - {"resume"}:
            words = spelled(side, public_settings(settings))[1::2]
            parts.append(
                f"the {side.removeprefix('for_')} alone has {', '.join(words) or 'a secret'}"
            )
    if not parts:
        return []
    asked = conditions.changed_by([*options.for_base, *options.for_candidate])
    message = f"As asked, {'; '.join(parts)}."
    return [Finding("own_settings", message, difference=",".join(map(waiver_name, asked)))]


def _labels(sources: Sequence[Source]) -> list[str]:
    """A table in memory goes by `attrs["name"]`, as pandas keeps it, or by its kind and place."""
    labels = []
    for number, source in enumerate(sources, 1):
        kind = kind_of(source)
        if not kind:
            labels.append(path_of(source))
            continue
        name = source.attrs.get("name") if kind == "DataFrame" else None  # type: ignore[union-attr]
        label = str(name or kind)
        labels.append(
            label if len(sources) == 1 or (name and label not in labels) else f"{label} {number}"
        )
    return labels


def path_of(source: Source) -> str:
    if not is_path(source):
        raise PasskError("this source must be a path. Save the table as a file, and name that.")
    return os.fspath(source)


def stored_run(source: Source) -> "Run | None":
    if not is_path(source):
        return None
    path = expanded(source)
    if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on an overlong name)
        return None
    # Runs may be kept inside a checkpoint, whose weights may have changed since.
    if is_checkpoint(path) and any(path.glob("*config.json")):
        return None
    from passk_eval.runs.run import CHOOSING, open_run

    run = open_run(path)
    if run and run.manifest.identity.get("model", {}).get(CHOOSING):
        raise PasskError(
            f"{source} holds samples that pick chose by, and luck favours its winner in them. "
            "Name the checkpoint itself."
        )
    return run


def names_checkpoint(source: str, options: Options) -> bool:
    """For a source that is no run: a checkpoint, or else result files. Refuses what is neither."""
    refuse_url(source)
    # A served name may be anything, even a checkpoint's path.
    if is_checkpoint(source) or (options.server and not is_result_source(source)):
        return True
    if is_result_source(source):
        return False
    if os.path.isdir(expanded(source)):  # noqa: PTH112
        raise PasskError(
            f"{source} holds no run, no result files and no checkpoint. If it is a trainer's, "
            "name one step's folder, or let `passk-eval pick` choose."
        )
    raise PasskError(
        f"{source} does not exist. Give a run folder, a result file, a checkpoint, "
        "or a hub id such as HuggingFaceTB/SmolLM2-135M."
    )


def run_benchmarks(label: str, run: "Run", options: Options) -> list[str]:
    """What a gate has added to a run counts only where -b names it."""
    held = list(run.manifest.benchmarks) if options.benchmarks else run.manifest.own_benchmarks()
    return choose_benchmarks(label, held, options)


def choose_benchmarks(label: str, held: list[str], options: Options) -> list[str]:
    """Those of a source's benchmarks that -b names."""
    if not options.benchmarks and not options.grader:
        return held
    from passk_eval.problems.loading import benchmark_names, check_grader_targets

    check_grader_targets(held, options)
    if not options.benchmarks or held == [UNNAMED_BENCHMARK]:
        return held
    wanted = [
        name
        for spec in options.benchmarks
        for name in ([spec] if spec in held else benchmark_names([spec], options))
    ]
    missing = [name for name in wanted if name not in held]
    if missing:
        raise PasskError(
            f"{label} has no benchmark {name_some(missing)}. It has {name_some(held, 12)}: "
            "choose among those with -b."
        )
    return list(dict.fromkeys(wanted))


def _narrowed(evaluation: Evaluation, options: Options) -> Evaluation:
    held = {counts.name: counts for counts in evaluation.benchmarks}
    chosen = [held[name] for name in choose_benchmarks(evaluation.label, list(held), options)]
    if options.limit:
        chosen = [take(counts, list(range(len(counts.ids)))[: options.limit]) for counts in chosen]
    return replace(evaluation, benchmarks=tuple(chosen))


def is_path(source: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(source, str | os.PathLike)


def listed(given: Any) -> list[Source]:
    """A list of dicts is one source, as a DataFrame is."""
    several = isinstance(given, list | tuple) and not kind_of(given)
    return list(given) if several else [given]


def matches(source: Source) -> Sequence[Source]:
    """What a pattern matches, with numbers in numeric order. Any other source is itself."""
    if not is_path(source):
        return [source]
    path = os.path.expanduser(source)  # noqa: PTH111 (pathlib raises on an unknown ~user)
    if os.path.exists(path) or not glob.has_magic(path):  # noqa: PTH110 (takes any length)
        return [source]
    return sorted(glob.glob(path, recursive=True), key=natural_order)  # noqa: PTH207
