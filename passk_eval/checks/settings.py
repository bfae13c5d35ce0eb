"""Whether both sides were sampled and judged alike, and what they do not record of that."""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from passk_eval import conditions
from passk_eval.checks.completeness import lower_ceiling
from passk_eval.checks.independence import are_copies, is_random
from passk_eval.checks.pairing import Lineup, Pairing
from passk_eval.checks.problems import NOT_THE_CHECKPOINT, problem_digests
from passk_eval.criteria import waiver_name
from passk_eval.errors import name_some
from passk_eval.evaluation import BenchmarkCounts, BenchmarkOutline
from passk_eval.notices import Finding, Notice
from passk_eval.selection import percent, share, spoken

_AN_ANSWER = re.compile(r"(?s)boxed|[Aa]nswer\W{1,4}(?:is|\d)|\A.{100}")


def setting_notices(lineup: Lineup) -> Iterator[Notice]:
    yield from _recorded(lineup)
    if isinstance(lineup, Pairing):
        yield from _ignored_budget(lineup)
        yield from _ceilings(lineup)
        yield from _other_verdicts(lineup)


def _recorded(lineup: Lineup) -> Iterator[Notice]:
    labels = lineup.labels
    places: dict[conditions.Difference, list[str]] = {}
    for pair in lineup.benchmarks:
        base, candidate = pair.base, pair.candidate
        for difference in conditions.differences(base.conditions, candidate.conditions):
            if difference.condition != "grader" or _names_its_judge(base, candidate):
                places.setdefault(difference, []).append(spoken(pair.name))
    for (condition, name, first, second), names in places.items():
        code = "engine_differs" if condition in conditions.ENGINE else "settings_differ"
        remedy = NOT_THE_CHECKPOINT
        if name == "grader version":
            code, remedy = "grader_versions_differ", "Export the counts again, after `grade`."
        elif name in ("grader name", "grader column") and "own" in first + second:
            remedy = "To have one grader judge both, use --regrade."
        message = (
            f"The setting {name} differs on {name_some(names)}: {first} in {labels[0]}, {second} "
            f"in {labels[1]}. {remedy}"
        )
        yield Finding(code, message, difference=waiver_name(name.replace("grader name", "grader")))


def _names_its_judge(*sides: BenchmarkOutline) -> bool:
    """A plain file's own verdicts may be any tool's, but were not given by our grader just now."""
    graders = [side.conditions.get("grader", {}) for side in sides]
    return conditions.OWN_VERDICTS not in graders or any("version" in each for each in graders)


def _each_way(pairing: Pairing) -> Iterator[tuple[str, str, BenchmarkCounts, BenchmarkCounts]]:
    """A benchmark's name, a side's label, that side's counts and the other's."""
    for pair in pairing.benchmarks:
        yield spoken(pair.name), pairing.base.label, pair.base, pair.candidate
        yield spoken(pair.name), pairing.candidate.label, pair.candidate, pair.base


def greedy_notices(pairing: Pairing) -> Iterator[Notice]:
    """A model that samples may repeat a short answer, but not a long one."""
    for name, label, ours, theirs in _each_way(pairing):
        repeats, varied = ours.health.long_repeats, theirs.health.distinct
        temperatures = {side.conditions.get("temperature") for side in (ours, theirs)}
        if is_random(ours) or repeats is None or varied is None or (len(temperatures - {None}) > 1):
            continue
        if are_copies(ours) and 2 * repeats.sum() >= ours.n.sum() and (varied > 2).mean() > 0.5:
            message = (
                f"On {name}, {label} gives copies of one long text for each problem, and the "
                "other side does not: it was decoded greedily, or came from a cache."
            )
            yield Finding("settings_differ", message, difference="greedy")


def _ignored_budget(pairing: Pairing) -> Iterator[Notice]:
    for (side, ours), (_, theirs) in zip(pairing.sides, pairing.sides[::-1], strict=True):
        over, others = share(ours, "over_budget"), share(theirs, "over_budget")
        # Where both run past it, a server may only count its cut-off replies a little too high.
        cut, cut_there = (share(each, "truncated") or 0 for each in (ours, theirs))
        if over and (not others or (over > cut and others < cut_there)):
            yield Notice(
                "budget_ignored",
                f"{percent(over)} of the replies of {side.label} run past the token budget, which "
                "the other side keeps, so the real budgets differ. Have its server honour "
                "max_tokens, or give both sides a --max-tokens that no reply reaches.",
            )


def _ceilings(pairing: Pairing) -> Iterator[Notice]:
    """Where a budget is not recorded, or no token count says who keeps it, lengths may show it."""
    for name, label, ours, theirs in _each_way(pairing):
        recorded = ours.conditions.get("max_tokens") and theirs.conditions.get("max_tokens")
        if recorded and share([ours], "over_budget") == 0:
            continue
        ceiling = lower_ceiling(ours.n, ours.health, theirs.health)
        if ceiling:
            message = (
                f"On {name}, replies of {label} are cut at {ceiling}, and the other side's go far "
                "beyond, so the token budgets differ."
            )
            yield Finding("settings_differ", message, difference="max-tokens")
            return


def _other_verdicts(pairing: Pairing) -> Iterator[Notice]:
    """Two files of the very same responses, of which one has more right, have two judges."""
    base, candidate = pairing.base, pairing.candidate
    if base.identity is None or base.identity != candidate.identity or not base.samples:
        return
    if not any(_judged_apart(pair.base, pair.candidate) for pair in pairing.benchmarks):
        return
    # A column of responses may hold mere labels, which say nothing of a verdict.
    some = islice(base.samples(pairing.benchmarks[0].base.name, None, True), 50)
    if any(_AN_ANSWER.search(sample.response or "") for sample in some):
        yield Finding(
            "settings_differ",
            f"{base.label} and {candidate.label} hold the very same responses with other verdicts, "
            "so their graders differ. To have one grader judge both, use --regrade.",
            difference="grader",
        )


def _judged_apart(ours: BenchmarkCounts, theirs: BenchmarkCounts) -> bool:
    return (
        ours.conditions.get("grader") == theirs.conditions.get("grader")
        and "version" not in ours.conditions.get("grader", ())
        and np.array_equal(ours.n, theirs.n)
        and not np.array_equal(ours.c, theirs.c)
    )


def unchecked(lineup: Lineup) -> Iterator[Notice]:
    """One line on what a source does not record."""
    ours = [_unrecorded(pair.base, pair.candidate) for pair in lineup.benchmarks]
    theirs = [_unrecorded(pair.candidate, pair.base) for pair in lineup.benchmarks]
    lacking = [name for name in ours[0] if any(each[name] for each in ours + theirs)]
    silent = [
        label
        for label, side in zip(lineup.labels, (ours, theirs), strict=True)
        if any(any(each.values()) for each in side)
    ]
    if lacking:
        whose = "either side" if len(silent) == 2 else silent[0]
        message = f"Not checked, for want of a record in {whose}: {', '.join(lacking)}."
        yield Notice("not_checked", message)


def _unrecorded(ours: BenchmarkOutline, theirs: BenchmarkOutline) -> dict[str, bool]:
    exported = ours.digests is not None
    first = ours.digests[0] if ours.digests else problem_digests(ours, 0)
    record = ours.conditions
    grader = record.get("grader")
    anonymous = grader == conditions.OWN_VERDICTS and not _names_its_judge(ours, theirs)
    has_no_texts = isinstance(ours, BenchmarkCounts) and ours.health.distinct is None
    return {
        "problem texts": "text" not in first,
        "prompt": "prompt" not in first or (ours.origin != "run" and theirs.origin == "run"),
        "sampling settings": not {"temperature", "top_p"} <= record.keys(),
        "token budget": "max_tokens" not in record,
        "grader": grader is None or anonymous,
        "files that the plug-in read": exported and "sha256" in (grader or ()),
        "repeated or failed replies": has_no_texts and ours.origin != "run" and not exported,
    }
