"""`gate`: from two sources to pass, fail or unclear."""

from dataclasses import replace
from typing import Any

from passk_eval import conditions
from passk_eval.analysis.comparison import choose_ks_and_test, sample_sizes
from passk_eval.analysis.gate import GateResult, judge, require_tokens, require_truncation
from passk_eval.api.history import recorded
from passk_eval.arguments import keywords_of
from passk_eval.checks import check, refuse_unsound
from passk_eval.checks.pairing import Lineup
from passk_eval.criteria import Criteria
from passk_eval.options import Options, Source
from passk_eval.sources.resolve import Sides, resolve


@keywords_of(Criteria)
def gate(
    base: Source,
    candidate: Source,
    *,
    options: Options | None = None,
    **settings: Any,
) -> GateResult:
    """Pass only if the interval of the average change in pass@k lies above `min_gain`.

    `min_gain`, the margins of `no_worse` (by k, "BENCHMARK:K" or "each:K"), `max_truncated` and
    `resolution` are in points, like their flags. `test="sequential"` samples only until the result
    is clear, or the games have used `budget` samples. Data that is missing, partial or not
    comparable raises `PasskError`, unless `allow` names the difference. The verdict is recorded in
    `options.out`.
    """
    given, options = Criteria(**settings), options or Options()
    criteria = allowing_own_settings(given, options)
    sides, lineup = open_sides(base, candidate, criteria, options)
    return recorded(decide(sides, lineup, criteria), sides, given)


def allowing_own_settings(criteria: Criteria, options: Options) -> Criteria:
    """A difference that was asked for is the thing under test."""
    asked = conditions.changed_by([*options.for_base, *options.for_candidate])
    return replace(criteria, allow=(*criteria.waivers, *asked))


def open_sides(
    base: Source, candidate: Source, criteria: Criteria, options: Options
) -> tuple[Sides, Lineup]:
    """With every refusal that can be known before a model loads."""
    sequential = criteria.test == "sequential"
    sides = resolve([base, candidate], options, is_pair=True, for_gate=True, for_games=sequential)
    lineup = sides.lineup(common=criteria.common)
    refuse_early(sides, lineup, criteria)
    return sides, lineup


def refuse_early(sides: Sides, lineup: Lineup, criteria: Criteria) -> None:
    sequential = criteria.test == "sequential"
    if criteria.max_truncated is not None:
        require_truncation(lineup)
    if criteria.max_length_ratio:
        require_tokens(lineup)
    criteria.targets([pair.name for pair in lineup.benchmarks])
    if sequential or sides.must_sample():
        if not sequential:
            choose_ks_and_test(criteria.ks, criteria.method(), sample_sizes(lineup))
        refuse_unsound(check(lineup), criteria, lineup)


def decide(sides: Sides, lineup: Lineup, criteria: Criteria) -> GateResult:
    if criteria.test == "sequential":
        from passk_eval.api.sequential import play
        from passk_eval.generation.sampler import confirm_weights

        # The order of the games follows from the runs, and other weights get a new one.
        if sides.options.generate and confirm_weights(sides.sessions):
            lineup = sides.lineup(common=criteria.common)
        return play(sides, lineup, criteria)
    return judge(lineup.scored(*sides.complete()), criteria)
