"""Whether a comparison is fair. Every test meets the same checks, by way of `check`."""

import shlex
from collections.abc import Iterable, Mapping, Sequence

from passk_eval import conditions
from passk_eval.checks.completeness import completeness_notices, refuse_unreadable
from passk_eval.checks.independence import independence_notices
from passk_eval.checks.losses import LOSSES
from passk_eval.checks.pairing import Lineup, Pairing
from passk_eval.checks.problems import WAIVERS, problem_notices, weight_notices
from passk_eval.checks.settings import greedy_notices, setting_notices, unchecked
from passk_eval.criteria import Criteria, waiver_name
from passk_eval.errors import PasskError
from passk_eval.evaluation import BenchmarkCounts, BenchmarkOutline, Outline
from passk_eval.notices import KINDS, Effect, Finding, Needs, Notice
from passk_eval.stats.games import BASE, CANDIDATE


def check(
    lineup: Lineup, *, pool: bool = False, games: Mapping[Needs, Pairing] | None = None
) -> list[Notice]:
    """All warnings that need no test. A side that is still to be sampled meets those that it can.

    A sequential gate has no counts of its own, so `games` holds the samples for each need.
    """
    notices = pair_notices(lineup, games)
    sides: dict[Notice, set[int]] = {}
    for side in (BASE, CANDIDATE):
        found = [] if games else _side_notices(lineup, side)
        for needs, samples in (games or {}).items():
            found += [each for each in _side_notices(samples, side) if each.kind.needs is needs]
        for notice in found:
            sides.setdefault(notice, set()).add(side)
    notices += [Finding(x.code, x.message, frozenset(each)) for x, each in sides.items()]
    refuse_unreadable(notices, is_wrong=lineup.base.unreadable_is_wrong)
    if not pool:
        notices += weight_notices(lineup)
    return [*notices, *unchecked(lineup)]


def pair_notices(lineup: Lineup, games: Mapping[Needs, Pairing] | None = None) -> list[Notice]:
    """How two sides differ, apart from what either shows alone."""
    read = games[Needs.ANY] if games and games[Needs.ANY].benchmarks else lineup
    notices = [*problem_notices(lineup), *setting_notices(read)]
    block = games[Needs.BLOCK] if games else lineup
    if isinstance(block, Pairing):
        notices += greedy_notices(block)
    return notices


def _side_notices(lineup: Lineup, side: int) -> list[Notice]:
    source, benchmarks = lineup.sides[side]
    return source_notices(source, benchmarks, lineup.sides[1 - side][1])


def source_notices(
    source: Outline,
    benchmarks: Sequence[BenchmarkOutline],
    others: Sequence[BenchmarkOutline] = (),
) -> list[Notice]:
    """The source's own warnings, and those that these benchmarks of it call for.

    `others` are the same problems on the other side, if there is one.
    """
    own = [*source.notices, *(notice for each in benchmarks for notice in each.notices)]
    counts = _scored(benchmarks)
    found = [
        *completeness_notices(source.label, counts, _scored(others)),
        *independence_notices(source.label, counts),
    ]
    said = {notice.code for notice in own}
    notices = [*dict.fromkeys(own), *(notice for notice in found if notice.code not in said)]
    codes = {notice.code for notice in notices}
    return [notice for notice in notices if codes.isdisjoint(notice.kind.gives_way_to)]


def _scored(benchmarks: Iterable[BenchmarkOutline]) -> list[BenchmarkCounts]:
    return [each for each in benchmarks if isinstance(each, BenchmarkCounts)]


def refuse_unsound(notices: Sequence[Notice], criteria: Criteria, lineup: Lineup) -> list[str]:
    """Do what each warning is declared to do, and return the differences that were waived."""
    _check_waivers(criteria, lineup)
    waived, standing = [], []
    for notice in notices:
        if notice.effect is Effect.MISMATCH and (
            criteria.allow_mismatch or criteria.allows(notice.waiver)
        ):
            waived.append(notice.waiver)
        else:
            standing.append(notice)

    def said(effect: Effect) -> str:
        return " ".join(dict.fromkeys(x.message for x in standing if x.effect is effect))

    if said(Effect.REFUSES):
        raise PasskError(
            f"the gate does not judge partial, mixed or biased data. {said(Effect.REFUSES)}"
        )
    if said(Effect.MISMATCH):
        names = dict.fromkeys(x.waiver for x in standing if x.effect is Effect.MISMATCH)
        flags = " ".join(f"--allow {shlex.quote(name)}" for name in names)
        raise PasskError(
            f"the two sides are not comparable. {said(Effect.MISMATCH)} Make them match, or pass "
            f"{flags} if that is what you are testing."
        )
    if lineup.base.named and said(Effect.BREAKS_NAMES):
        raise PasskError(f"{said(Effect.BREAKS_NAMES)} Sample the rest, or give --limit here too.")
    if not lineup.base.named and said(Effect.NEEDS_NAMES):
        raise PasskError(f"name the benchmarks to gate on with -b. {said(Effect.NEEDS_NAMES)}")
    return list(dict.fromkeys(waived))


def _check_waivers(criteria: Criteria, lineup: Lineup) -> None:
    recorded = [name for pair in lineup.benchmarks for name in pair.base.conditions]
    known = {waiver_name(name) for name in (*conditions.names(), *recorded)}
    known |= {kind.waiver for kind in KINDS.values() if kind.waiver}
    known |= {loss.waiver for loss in LOSSES} | {*WAIVERS.values(), "greedy"}
    for name in criteria.waivers:
        if name.partition(".")[0] not in known:
            raise PasskError(
                f"--allow takes the name that a refusal gives; got {name!r}. The names are "
                f"{', '.join(sorted(known))}."
            )
