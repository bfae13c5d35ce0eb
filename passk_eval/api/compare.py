"""`compare` and `lengths`: from two sources to the change between them."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from passk_eval.analysis.changes import forgotten_problems, problem_changes
from passk_eval.analysis.comparison import (
    Comparison,
    choose_ks_and_test,
    compare_pairing,
    sample_sizes,
)
from passk_eval.analysis.lengths import Lengths, asked_budgets, lengths_of, refuse_stopped
from passk_eval.analysis.test_choice import choose_ks
from passk_eval.arguments import keywords_of
from passk_eval.checks import pair_notices
from passk_eval.criteria import Ks, Method, asked_ks
from passk_eval.errors import PasskError
from passk_eval.options import Options, Source
from passk_eval.sources.resolve import resolve

log = logging.getLogger(__name__)


@keywords_of(Method)
def compare(
    base: Source,
    candidate: Source,
    *,
    k: Ks = None,
    curve: bool = False,
    by: str | None = None,
    options: Options | None = None,
    **settings: Any,
) -> Comparison:
    """Test the change in pass@k, sampling whatever a checkpoint lacks.

    `k` defaults to 1 and, where n allows, 256. `test` defaults to the paper's subsampling test
    where that is sound, and to the calibrated test elsewhere. `by` names a column of the problems,
    and adds a test of each of its values.
    """
    ks = asked_ks(k)
    method = Method(**settings)
    sides = resolve([base, candidate], options or Options(), is_pair=True)
    lineup = sides.lineup(common=method.common)
    if sides.must_sample():
        choose_ks_and_test(ks, method, sample_sizes(lineup))
        for notice in pair_notices(lineup):
            log.warning("%s", notice.message)
    pairing = lineup.scored(*sides.complete_by(by, [base, candidate]))
    comparison = compare_pairing(pairing, ks, method, curve=curve)
    return replace(comparison, forgotten=forgotten_problems(comparison))


def forgotten_file(comparison: Comparison, options: Options) -> str:
    """The forgotten problems of two sources on disk, as a problem file."""
    from passk_eval.sources.problems import forgotten_lines, whole_problems

    pairing = comparison.pairing
    changes = [each for each in problem_changes(comparison) if each.forgotten]
    base_keys = [(each.pair.base.name, each.pair.base.ids[each.row]) for each in changes]
    candidate_keys = [(x.pair.candidate.name, x.pair.candidate.ids[x.row]) for x in changes]
    problems = whole_problems(pairing.base, base_keys, options)
    if len(problems) < len(changes):
        theirs = whole_problems(pairing.candidate, candidate_keys, options)
        for ours, key in zip(base_keys, candidate_keys, strict=True):
            if ours not in problems and key not in theirs:
                raise PasskError(
                    f"--forgotten needs each problem's text and gold, and neither side has those "
                    f"of {ours[1]}. Name the problem file with -b, or a column with --gold-column."
                )
            problems[ours] = problems.get(ours) or theirs[key]
    return forgotten_lines(problems)


def lengths(
    base: Source,
    candidate: Source,
    *,
    k: Ks = None,
    budgets: int | Sequence[int] | None = None,
    alpha: float = Method.alpha,
    pool: bool = False,
    common: bool = False,
    options: Options | None = None,
) -> Lengths:
    """The change in mean length, and in pass@k at each budget of tokens.

    A sample that ran past a budget counts as wrong. `budgets` defaults to powers of two.
    """
    ks, budgets = asked_ks(k), asked_budgets([budgets] if isinstance(budgets, int) else budgets)
    method = Method(test="calibrated", alpha=alpha, pool=pool)
    sides = resolve([base, candidate], options or Options(), is_pair=True)
    lineup = sides.lineup(common=common)
    if sides.must_sample():
        refuse_stopped(lineup)
        choose_ks(ks, sample_sizes(lineup))
    return lengths_of(lineup.scored(*sides.complete()), ks, budgets, method)
