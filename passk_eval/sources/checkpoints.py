"""Checkpoints and served models as sources: a session for each, and the benchmarks to ask."""

import copy
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from passk_eval.conditions import run_identity
from passk_eval.digest import digest
from passk_eval.errors import PasskError
from passk_eval.evaluation import Evaluation
from passk_eval.generation.budget import as_filed, raised_budget
from passk_eval.generation.plan import Purpose
from passk_eval.generation.session import Session
from passk_eval.models.engine import Model
from passk_eval.models.local_model import LocalModel
from passk_eval.options import LOCAL_ONLY, Options, flag_of, refuse_url
from passk_eval.problems.benchmark import Benchmark
from passk_eval.problems.catalog import ARITHMETIC, BUILTINS
from passk_eval.problems.loading import load_benchmarks
from passk_eval.runs.lock import is_in_use
from passk_eval.runs.manifest import has_manifest, read_manifest
from passk_eval.runs.reading import is_finished, stored_benchmark
from passk_eval.runs.run import CHOOSING, Run, find_run, runs_in
from passk_eval.runs.samples import list_parts

log = logging.getLogger(__name__)

_PAPER_SUITE = "math"
_VERSION = "weights_version"
_FOR_EPISODES = ("task_arguments", "scorer", "score_threshold")


def open_sessions(
    labels: Sequence[str],
    options: Sequence[Options],
    others: Sequence[Evaluation] = (),
    other_runs: Sequence[Run] = (),
    *,
    purpose: Purpose = "score",
) -> list[Session]:
    """A session for each label, by its own options. The first options say which problems.

    The same weights and settings under two names share one session.
    """
    common = options[0]
    # Problems first: a wrong column should not wait for gigabytes of weights to be read.
    named = load_benchmarks(common.benchmarks, common) if common.benchmarks else None
    distinct: dict[str, Session] = {}
    sessions = []
    models = _open_models(labels, options, named or ())
    budget = raised_budget(list(zip(models, options, strict=True)), named or (), other_runs)
    filed = [as_filed(own, budget) for own in options]
    differ = options[0] != options[-1]
    if differ:
        for model, own in zip(models[1:], filed[1:], strict=True):
            _set_apart([models[0], model], [filed[0], own])
    for model, own in zip(models, options, strict=True):
        if own.server:
            model.identity = _placed_in_store(model, as_filed(own, budget))
        session = Session(model, own, purpose, budget)
        sessions.append(distinct.setdefault(session.run.manifest.fingerprint, session))
        if not own.generate and not session.run.manifest.benchmarks:
            raise _nothing_stored(session, "these weights and settings")
    if differ and models[0].label == models[1].label:
        models[0].label += " (base)"
        models[1].label += " (candidate)"
    shared = named or _default_benchmarks(sessions, others, other_runs, common)
    for session in distinct.values():
        run = session.run
        absent = [each.name for each in shared if each.name not in run.manifest.benchmarks]
        if absent and not session.options.generate:
            raise _nothing_stored(session, absent[0])
        # A run's own problems and golds stand; pairing checks that they match the others'.
        session.plan(named or [stored_benchmark(run, b.name, common.limit) or b for b in shared])
    return sessions


def for_choosing(session: Session) -> Session:
    """The same model and problems, in a run with other seeds that no other command finds."""
    options = replace(session.options, out=session.options.out / f".{CHOOSING}")
    model = copy.copy(session.model)
    model.identity = {**model.identity, CHOOSING: True}
    if options.server:
        model.identity = _placed_in_store(model, as_filed(options, session.raised_budget))
    apart = Session(model, options, "games", session.raised_budget)
    apart.plan(plan.benchmark for plan in session.plans)
    return apart


def _open_models(
    labels: Sequence[str], options: Sequence[Options], benchmarks: Sequence[Benchmark]
) -> list[Model]:
    sides = list(zip(labels, options, strict=True))
    for label, own in sides:
        refuse_url(label)
        if _plays_episodes(own, benchmarks) and not own.server:
            from passk_eval.models.episodes.model import refuse_local

            raise refuse_local(label, own)
        idle = [flag_of(name) for name in _FOR_EPISODES if name in own.given()]
        if idle and not _plays_episodes(own, benchmarks):
            raise PasskError(f"{idle[0]} is for --runner and -b inspect:TASK. Leave it out.")
        if own.resume is False and not any(each.server for each in options):
            raise PasskError(
                "--fresh is for --server. For new samples of a checkpoint, change --sampling-seed."
            )
    served = _open_served([(label, own) for label, own in sides if own.server], benchmarks)
    return [next(served) if own.server else LocalModel(label, own) for label, own in sides]


def _plays_episodes(options: Options, benchmarks: Sequence[Benchmark]) -> bool:
    return bool(options.runner) or any(each.inspect_task for each in benchmarks)


def _set_apart(models: Sequence[Model], options: Sequence[Options]) -> None:
    """Settings such as the backend choose no run. Where they are all that differs, the two sides
    would share their samples, and the change under test would never be tried."""
    first, second = (run_identity(x.identity, y) for x, y in zip(models, options, strict=True))
    if first != second or replace(options[0], resume=options[1].resume) == options[1]:
        return
    for model, ours, theirs in zip(models, options, options[::-1], strict=True):
        own = {name: value for name, value in vars(ours).items() if value != getattr(theirs, name)}
        model.identity = {**model.identity, "set_apart": digest(own)}


def _default_benchmarks(
    sessions: Sequence[Session],
    others: Sequence[Evaluation],
    other_runs: Sequence[Run],
    options: Options,
) -> list[Benchmark]:
    runs = [*(session.run for session in sessions), *other_runs]
    named = [[counts.name for counts in evaluation.benchmarks] for evaluation in others]
    stored = [session.run.manifest.own_benchmarks() for session in sessions]
    benchmarks = []
    # What all have; failing that, what the sources that cannot be sampled have.
    for name in _in_all([*named, *stored]) or _in_all(named):
        held = (stored_benchmark(run, name, options.limit) for run in runs)
        benchmark = next(filter(None, held), None)
        if benchmark:
            benchmarks.append(benchmark)
        elif name in (*BUILTINS, ARITHMETIC):
            benchmarks += load_benchmarks([name], options)
    if benchmarks:
        log.info("No -b was given: using %s.", ", ".join(b.name for b in benchmarks))
        return benchmarks
    if others:
        raise PasskError(
            f"{others[0].label} does not say which problems to ask {sessions[0].model.label}. "
            "Name them with -b."
        )
    log.info("No -b was given, and no benchmark is stored for all: using the paper's math suite.")
    return load_benchmarks([_PAPER_SUITE], options)


def _in_all(lists: Sequence[list[str]]) -> list[str]:
    return [name for name in lists[0] if all(name in names for names in lists)] if lists else []


def _nothing_stored(session: Session, what: str) -> PasskError:
    out = session.options.out
    return PasskError(
        f"{session.model.label} has no samples in {out} for {what}, and sampling is off. "
        "Run generate first, or check --out and the sampling flags."
    )


def _open_served(
    sides: Sequence[tuple[str, Options]], benchmarks: Sequence[Benchmark]
) -> Iterator[Model]:
    from passk_eval.models.server.endpoint import endpoints
    from passk_eval.models.server.model import ServerModel

    names = [name for name, _ in sides]
    # In one call, so that the default key goes to no second host.
    urls = _of_each([own.server for _, own in sides])
    places = endpoints(urls, _of_each([own.api_key_env for _, own in sides]), len(sides))
    idle = [name for name in LOCAL_ONLY if all(name in own.given() for _, own in sides)]
    if idle:
        log.warning("With --server, these have no effect: %s.", ", ".join(map(flag_of, idle)))
    for (name, options), place in zip(sides, places, strict=True):
        if has_manifest(options.out) and not (options.resume and len(sides) == 1):
            raise PasskError(
                f"--out {options.out} is itself a run. Give the folder that holds runs, or go on "
                "with that one: one model, and --resume."
            )
        twins = {str(other) for same, other in zip(names, places, strict=True) if same == name}
        hosts = {other.host for other in places}
        where = place.host if len(hosts) > 1 else place.host + place.path
        label = f"{name}@{where}" if len(twins) > 1 else name
        if _plays_episodes(options, benchmarks):
            from passk_eval.models.episodes.model import EpisodeModel

            yield EpisodeModel(name, label, place, options, benchmarks)
        else:
            yield ServerModel(name, label, place, options)


def _of_each(given: Sequence[Sequence[str]]) -> Sequence[str]:
    """Of a flag that is given once for all models or once for each, or by each side itself."""
    if all(values == given[0] for values in given):
        return given[0]
    return [
        values[min(place, len(values) - 1)] if values else "" for place, values in enumerate(given)
    ]


def _placed_in_store(model: Model, options: Options) -> dict[str, Any]:
    """A served model's identity with a `round`, which sets its run, and so its seeds, apart."""
    own = dict(model.identity)
    if has_manifest(options.out):
        # Named outright, so its server may have moved since.
        stored = read_manifest(options.out).identity.get("model", {})
        if _VERSION not in stored:
            own.pop(_VERSION, None)
        return own | {key: stored.get(key) for key in ("server", "round")}
    identity = run_identity(own, options)
    alike = [x for x in _runs(options) if _same(x, identity, "server", "loaded_from", _VERSION)]
    here = [run.manifest.identity["model"] for run in alike if _same(run, identity, _VERSION)]
    # Earlier releases recorded no version of the weights.
    if options.resume and here and not any(_VERSION in each for each in here):
        own.pop(_VERSION, None)
    return own | {"round": _next_round(model, options, run_identity(own, options), alike)}


def _next_round(
    model: Model, options: Options, identity: dict[str, Any], alike: Sequence[Run]
) -> int:
    number = max((_round(run) for run in alike if _same(run, identity)), default=0)

    def run_of(number: int) -> Run:
        numbered = identity | {"model": identity["model"] | {"round": number}}
        return find_run(options.out, model.label, numbered)

    # A folder counts even while it is empty. The second side of an interrupted comparison has no
    # more than that, and must not be resumed from an older run of other weights.
    while run_of(number + 1).folder.exists():
        number += 1
    last = run_of(number)
    if not number:
        if options.resume and alike:
            log.info(
                "%s: nothing to resume. %s is from another address or other weights; if only the "
                "address has changed, name that run with --out.",
                model.label,
                alike[-1].folder,
            )
    elif options.resume:
        log.info("%s: going on with %s.", model.label, last.folder)
        return number
    elif _has_samples(last):
        _leave_behind(model.label, last, options)
    return number + 1


def _leave_behind(label: str, last: Run, options: Options) -> None:
    if not options.generate:
        raise PasskError(
            f"{label} has samples in {last.folder}, but the server's weights may have changed "
            "since. Name that folder as the source, or add --resume."
        )
    if options.resume is None and _was_interrupted(last):
        raise PasskError(
            f"{label} has an unfinished run, {last.folder}, and a server's weights may have "
            "changed. If they are the same, finish it with --resume; if not, start a new run "
            "with --fresh."
        )
    log.info(
        "%s: sampling anew, since a server's weights may have changed. %s is kept; --resume "
        "would reuse it.",
        label,
        last.folder,
    )


def _runs(options: Options) -> list[Run]:
    runs = []
    for folder in runs_in(options.out):
        with suppress(PasskError):
            runs.append(Run(folder, read_manifest(folder)))
    return runs


def _same(run: Run, identity: Mapping[str, Any], *ignored: str) -> bool:
    def without(whole: Mapping[str, Any]) -> dict[str, Any]:
        model = {k: v for k, v in whole.get("model", {}).items() if k not in ("round", *ignored)}
        return {**whole, "model": model}

    return without(run.manifest.identity) == without(identity)


def _round(run: Run) -> int:
    return int(run.manifest.identity["model"]["round"])


def _has_samples(run: Run) -> bool:
    return any(list_parts(run.benchmark_folder(name)) for name in run.manifest.benchmarks)


def _was_interrupted(run: Run) -> bool:
    """A run that another command is still at work on was not."""
    return not is_finished(run) and not is_in_use(run.folder)
