"""The sequential gate: replay what is stored, sample in rounds until it is clear, and judge."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from passk_eval.analysis.gate import Cost, GateResult
from passk_eval.analysis.sequential import SequentialTest
from passk_eval.checks.games import GameSamples, in_order
from passk_eval.checks.pairing import Lineup
from passk_eval.criteria import Criteria
from passk_eval.errors import PasskError
from passk_eval.generation.games import MatchSampler
from passk_eval.generation.session import Session
from passk_eval.options import DEFAULT_N
from passk_eval.sources.resolve import Sides

log = logging.getLogger(__name__)


def play(sides: Sides, lineup: Lineup, criteria: Criteria) -> GateResult:
    test, sampler = set_up(sides, lineup, criteria)
    if sides.options.generate:
        _sample(test, sampler)
    elif next(test.steps(), None):
        raise PasskError(
            f"the stored samples end after {test.match.standing.games[0]:,} games, with no "
            "verdict, and sampling is off. Leave out --no-generate to go on."
        )
    assert test.result.cost
    return replace(test.result, cost=with_drawn(test.result.cost, sides.sessions))


def with_drawn(cost: Cost, sessions: Sequence[Session]) -> Cost:
    return replace(
        cost,
        new_samples=sum(each.new_samples.total() for each in sessions),
        new_tokens=sum(each.new_tokens for each in sessions),
        loads=sum(each.loads for each in sessions if each.model.own_engine),
    )


def _sample(test: SequentialTest, sampler: MatchSampler) -> None:
    steps, refusal = test.steps(), None
    with sampler.locking():
        for turn in count():
            try:
                requests = next(steps, None)
            except PasskError as error:
                requests, refusal = None, error  # That ends the gate too, and its runs are whole.
            if requests and not turn:
                log.info("Playing until it is clear, with up to %s samples.", f"{test.budget:,}")
            if test.samples and (turn or requests):
                for line in test.standings():
                    log.info("%s", line)
            if not requests:
                break
            sampler.draw(requests)
    if refusal:
        raise refusal


def set_up(sides: Sides, lineup: Lineup, criteria: Criteria) -> tuple[SequentialTest, MatchSampler]:
    """Nothing is locked or written."""
    sampler = MatchSampler([x for x in sides.each if isinstance(x, Session)], in_order(lineup))
    if not sides.options.generate:
        # Otherwise what is ungraded is graded and stored under the lock.
        for session in sides.sessions:
            session.grade_in_memory()
    samples = GameSamples(sampler, lineup)
    return SequentialTest(samples, criteria, sides.options.n or DEFAULT_N, longest(sides)), sampler


def longest(sides: Sides) -> int:
    """The most tokens that a sample may have."""
    if any(each.plays_episodes for each in sides.sessions):
        return 2**31  # Their budget is for each reply.
    return max(row.max_tokens for x in sides.sessions for plan in x.plans for row in plan.wanted)
