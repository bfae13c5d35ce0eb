"""Findings that may be harmless. A pass stands if it also holds with them corrected."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from passk_eval.checks.losses import LOSSES, Loss, at_rates, corrected, flattering
from passk_eval.checks.pairing import Lineup, PairedBenchmark, Pairing
from passk_eval.checks.problems import tiny_benchmarks
from passk_eval.criteria import Criteria, Method
from passk_eval.errors import PasskError
from passk_eval.evaluation import BenchmarkCounts
from passk_eval.notices import Finding, Notice, Retest
from passk_eval.problems.benchmark import DEFAULT_MAX_TOKENS
from passk_eval.selection import counts_of, share
from passk_eval.stats.across_problems import across_problems_test
from passk_eval.stats.calibrated import calibrated_test, normal_test
from passk_eval.stats.counts import Inference, mean_difference
from passk_eval.stats.dependence import common_factor, most_luck_of_the_kept, most_selection
from passk_eval.stats.estimators import TIE
from passk_eval.stats.games import BASE, CANDIDATE

Recount = Callable[[BenchmarkCounts, BenchmarkCounts], BenchmarkCounts]
"""Corrects one side's counts, given the other's."""

_ONE_ERROR = 0.3173
"""The alpha of an interval that reaches one standard error."""


@dataclass(frozen=True)
class Claim:
    """What a check has shown on these counts: the change in pass@k exceeds the threshold."""

    pairing: Pairing
    k: int
    threshold: float
    method: Method

    @property
    def across_problems(self) -> bool:
        return self.method.test == "across-problems"

    @property
    def change(self) -> float:
        return mean_difference([x.counts for x in self.pairing.tested(self.method.pool)], self.k)

    def holds(self) -> bool:
        return self.interval(self.method.alpha).low > self.threshold + TIE

    def interval(self, alpha: float) -> Inference:
        strata = [pair.counts for pair in self.pairing.tested(self.method.pool)]
        k = min(self.k, *(side.largest_k for x in strata for side in (x.base, x.candidate)))
        test = across_problems_test if self.across_problems else calibrated_test
        return test(strata, k, alpha)

    def on(self, benchmarks: Sequence[PairedBenchmark]) -> "Claim":
        return replace(self, pairing=replace(self.pairing, benchmarks=tuple(benchmarks)))


def refuse_doubtful_pass(claim: Claim, findings: Sequence[Notice], whole: Lineup) -> None:
    """`whole` has all problems, of which the claim's counts may cover only some."""
    for notice in findings:
        if notice.kind.retest and not _stands(claim, notice, findings, whole):
            raise refusal(notice)


def refusal(notice: Notice, more: str = "") -> PasskError:
    assert notice.kind.retest
    return PasskError(
        f"the gate would pass only {notice.kind.retest.value}. {notice.message}{more}"
    )


def ks_for_copies(findings: Sequence[Notice], k: int) -> list[int]:
    """Copies keep pass@k down at pass@1, so a base that has them must be beaten there."""
    return sorted({k, 1}) if BASE in _sides(findings, "copies") else [k]


def _sides(findings: Sequence[Notice], code: str) -> set[int]:
    alike = [each for each in findings if each.code == code and isinstance(each, Finding)]
    return {side for each in alike for side in each.sides}


def open_losses(criteria: Criteria) -> list[Loss]:
    return [loss for loss in LOSSES if not criteria.allows(loss.waiver)]


def waived_losses(pairing: Pairing, criteria: Criteria) -> list[str]:
    found = flattering(pairing, LOSSES, max(criteria.ks))
    return [loss.waiver for loss in found if criteria.allows(loss.waiver)]


def refuse_pass_by_losses(
    claim: Claim, findings: Sequence[Notice], whole: Lineup, criteria: Criteria
) -> None:
    """All are corrected together, since each alone may be too small to explain the pass."""
    losses = open_losses(criteria)
    found = flattering(claim.pairing, losses, claim.k)
    if not found:
        return
    mended = claim.on([corrected(pair, losses, claim.k) for pair in claim.pairing.benchmarks])
    if mended.change >= claim.change:
        return  # On balance they held the candidate back.
    if not mended.holds():
        raise refusal_for_losses(found)
    # Nor may the losses and another finding each explain a part.
    refuse_doubtful_pass(mended, findings, whole)


def refuse_length_by_redrawn(pairing: Pairing, room: float, criteria: Criteria) -> None:
    """A failed request may have been a whole budget long. The ratio has `room` to its cap."""
    lost = []
    for pair in pairing.benchmarks:
        side = pair.candidate
        budget = side.conditions.get("max_tokens")
        if not isinstance(budget, int):
            budget = DEFAULT_MAX_TOKENS
        redrawn = None if side.drawing.seeds_repeat else share([side], "redrawn")
        lost.append((redrawn or 0) * budget)
    base_length = share([pair.base for pair in pairing.benchmarks], "tokens") or 0
    if np.mean(lost) > room * base_length and not criteria.allows("redrawn"):
        raise PasskError(
            f"the gate would pass --max-length-ratio only if the replies of "
            f"{pairing.candidate.label} that failed and were drawn again were short. Raise the "
            "gateway's time limit or --request-timeout, and start again with --fresh. Or pass "
            "--allow redrawn to count them as they are."
        )


def refusal_for_losses(found: Mapping[Loss, str], more: str = "") -> PasskError:
    causes = [
        f"{where} The pass does not hold with them {loss.counted.value}. {loss.remedy}"
        for loss, where in found.items()
    ]
    flags = " ".join(dict.fromkeys(f"--allow {loss.waiver}" for loss in found))
    return PasskError(
        f"the gate would pass only by a gain that lost samples could explain. {' '.join(causes)}"
        f"{more} Or pass {flags} to count them as they are."
    )


def _stands(claim: Claim, notice: Notice, findings: Sequence[Notice], whole: Lineup) -> bool:
    sides = _sides(findings, notice.code)
    match notice.kind.retest:
        case Retest.ACROSS_PROBLEMS:
            # Copies shrink a fixed benchmark's interval to nothing, but not that across problems.
            ks = ks_for_copies(findings, claim.k)
            method = replace(claim.method, test="across-problems")
            return all(replace(claim, k=k, method=method).holds() for k in ks)
        case Retest.LESS_THE_LUCK:
            luck = _luck_of_the_kept(claim.pairing, whole, claim.k)
            return replace(claim, threshold=claim.threshold + luck).holds()
        case Retest.FIXED_PROBLEMS:
            return not claim.across_problems
        case Retest.WITHOUT_TINY:
            tiny = {pair.name for pair in tiny_benchmarks(whole)}
            others = [pair for pair in claim.pairing.benchmarks if pair.name not in tiny]
            if len(claim.pairing.benchmarks) == 1:
                return True
            without = claim.on(others)
            return without.change >= claim.change or without.holds()
        case Retest.COUNTED_ONCE:
            return _holds_recounted(claim, _counted_once, sides)
        case Retest.BLANKS_COUNTED:
            # They are a loss, to be corrected with the others. Older exports only say "some".
            counted = all(pair.base.health.blank is not None for pair in claim.pairing.benchmarks)
            return counted or BASE not in sides
        case Retest.WITH_MISSING_WRONG:
            return _holds_recounted(claim, partial(_with_the_missing, False), sides & {CANDIDATE})
        case _:
            return _holds_recounted(claim, partial(_with_the_missing, True), sides & {BASE})


def _holds_recounted(claim: Claim, recount: Recount, sides: set[int]) -> bool:
    if not sides:
        return True
    pairs = []
    for pair in claim.pairing.benchmarks:
        base, candidate = pair.base, pair.candidate
        if BASE in sides and not base.stop_rule:
            base = recount(pair.base, pair.candidate)
        if CANDIDATE in sides and not candidate.stop_rule:
            candidate = recount(pair.candidate, pair.base)
        pairs.append(PairedBenchmark(pair.name, base, candidate))
    return claim.on(pairs).holds()


def _luck_of_the_kept(pairing: Pairing, whole: Lineup, k: int) -> float:
    """The most that a side gains by keeping the problems on which its samples were luckiest."""
    strata = [pair.counts for pair in pairing.benchmarks]
    names = {x.name for _, kept in whole.sides for x in kept}
    most = max(
        sum(len(x.ids) for x in side.benchmarks if x.name in names) for side, _ in whole.sides
    )
    found, size = normal_test(strata, k, _ONE_ERROR), sum(map(len, strata))
    noise = (found.high - found.low) / 2 * math.sqrt(size / 2)
    return noise * most_luck_of_the_kept(sum(len(x.base.ids) for x in whole.benchmarks) / most)


def _counted_once(ours: BenchmarkCounts, _: BenchmarkCounts) -> BenchmarkCounts:
    # A few problems may lack some of the copies.
    usual = ours.n == np.bincount(ours.n).argmax()
    times = max(2, common_factor(ours.n[usual], ours.c[usual]))
    n = -(-ours.n // times)
    return at_rates(replace(ours, n=n), ours.c / ours.n)


def _with_the_missing(
    right: bool, ours: BenchmarkCounts, theirs: BenchmarkCounts
) -> BenchmarkCounts:
    """As biased as the spread of n allows, and at most as if all that is missing were `right`."""
    if np.array_equal(ours.n, theirs.n):
        return ours  # That n was planned.
    rates, most = ours.c / ours.n, ours.n.max()
    # Unless many problems have the largest n, none may have reached the n that was planned.
    full = most if (ours.n == most).mean() >= 0.25 else most + np.ptp(ours.n)
    selection = min(most_selection(ours.n, rates, counts_of(theirs).pass_at(1)), 1e9)
    worst = (ours.c + right * (full - ours.n)) / full
    bias = np.minimum(selection * rates * (1 - rates), abs(worst - rates))
    return at_rates(ours, rates + bias if right else rates - bias)
