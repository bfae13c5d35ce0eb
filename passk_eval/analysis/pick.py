"""Choosing among checkpoints by successive halving, and the result of `pick`.

In each round, those that are left play the same problems, and the better half goes on. All follows
from the games in their order, so stored samples give the same choice again.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from passk_eval.analysis.gate import Cost, GateResult
from passk_eval.analysis.result import frame
from passk_eval.checks.games import GameSampler, Steps
from passk_eval.criteria import MOST_BUDGET, Criteria, Target
from passk_eval.digest import digest
from passk_eval.errors import PasskError
from passk_eval.evaluation import Ints
from passk_eval.stats import betting
from passk_eval.stats.estimators import Floats
from passk_eval.stats.games import BASE, YES, Ending, GameRequest, Rules, Series, problem_weights

if TYPE_CHECKING:
    import pandas

_PART_OF_A_FULL_RUN = 5
_WORTH_A_TURN = (0, 1 / 3, 2 / 3)
"""For each turn of a round, how much of its share must be left to load every model again."""


@dataclass(frozen=True, kw_only=True)
class Rank:
    """Figures are fractions, from the games of the choice. Luck favours the winner in them."""

    rank: int
    source: str
    rounds: int
    games: int
    difference: float | None
    low: float | None
    high: float | None
    """Its pass@k minus the winner's, on the games that both played. `None` for the winner."""
    likely_misses: tuple[str, ...]
    """The guards that it seemed to miss, as flags."""


@dataclass(frozen=True, repr=False, kw_only=True)
class Pick(GateResult):
    """The gate's verdict on the checkpoint that was picked, and how it was chosen."""

    picked: str
    ranking: tuple[Rank, ...]
    choosing: Cost
    """Its `full_samples` are those of a full run of the base and of every checkpoint."""

    def to_frame(self) -> "pandas.DataFrame":
        return frame(self.ranking)


class _OwnGames(Series):
    """One side's. No bet ends them."""

    def reached(self, first: int) -> dict[Ending, np.ndarray]:
        return {}


class Halving:
    """Side 0 is the base, which plays only where a guard is measured against it."""

    def __init__(
        self,
        sampler: GameSampler,
        fingerprints: Sequence[str],
        benchmarks: Sequence[str],
        criteria: Criteria,
        n: int,
        budget: int | None,
    ) -> None:
        """`fingerprints` has one for each side, and `benchmarks` a name for each problem."""
        self._sampler, self._fingerprints, self._criteria = sampler, fingerprints, criteria
        self._names = np.array(benchmarks)
        self._targets = criteria.targets(sorted(set(benchmarks)))
        rules = [self._rules(each.k, each.benchmark) for each in self._targets]
        if criteria.max_truncated is not None or criteria.max_length_ratio:
            rules.append(self._rules(1, None))
        self._series = [[_OwnGames(each) for each in rules] for _ in fingerprints]
        self._games = [[0] * len(rules) for _ in fingerprints]
        """By side and series, those that count."""
        self._references = [BASE] if criteria.no_worse or criteria.max_length_ratio else []
        self.order = list(range(1, len(fingerprints)))
        """Of the checkpoints, best first once `steps` has ended."""
        self.rounds = math.ceil(math.log2(len(self.order)))
        self._reached = dict.fromkeys(self.order, 0)
        self.full_run = n * len(benchmarks)
        least = len([*self._references, *self.order]) * sum(each.k for each in rules)
        self.budget = max(least, self.full_run // _PART_OF_A_FULL_RUN)
        if budget is not None:
            if not least <= budget <= MOST_BUDGET:
                raise PasskError(
                    f"--choosing-budget is a number of samples, from {least:,}, which one game of "
                    f"each model can take, to {MOST_BUDGET:,}; got {budget:,}."
                )
            self.budget = budget

    @property
    def samples(self) -> int:
        """What the games have used. One that several series have read counts once."""
        return sum(int(self._used(side).sum()) for side in range(len(self._series)))

    @property
    def stage(self) -> str:
        reached = list(self._reached.values())
        return (
            f"Round {max(reached)} of {self.rounds}: {reached.count(max(reached))} checkpoints "
            f"play on, with {self.samples:,} of {self.budget:,} samples used."
        )

    def steps(self) -> Steps:
        """Goes as far as the stored samples allow, and asks for more only where they end."""
        left = len(self.order)
        for number in range(1, self.rounds + 1):
            self._reached |= dict.fromkeys(self.order[:left], number)
            players = [*self._references, *self.order[:left]]
            share = (self.budget - self.samples) / (self.rounds - number + 1)
            end = self.samples + share
            # What a game costs is known only after some, so a round may take several turns.
            for part in _WORTH_A_TURN:
                rest = end - self.samples
                if rest <= max(0, part * share):
                    break
                games = self._affordable(players, rest)
                lacking = partial(self._lacking, players, games)
                while any(map(lacking, players)):
                    yield lacking
                for side in players:
                    self._games[side] = games
            self.order[:left] = self._best_first(self.order[:left])
            left = math.ceil(left / 2)

    def ranking(self, labels: Sequence[str]) -> tuple[Rank, ...]:
        rows = []
        for rank, side in enumerate(self.order, 1):
            games, difference, low, high = self._games[side][0], None, None, None
            if rank > 1:
                results = self._solved(side, 0) - self._solved(self.order[0], 0)[:games]
                tally = betting.Tally.of(results)
                low, high = map(float, betting.interval(tally, self._criteria.alpha))
                difference = float(results.mean())
            misses = [name for name, room in self._rooms(side) if room.size and room.mean() < 0]
            rows.append(
                Rank(
                    rank=rank,
                    source=labels[side],
                    rounds=self._reached[side],
                    games=games,
                    difference=difference,
                    low=low,
                    high=high,
                    likely_misses=tuple(dict.fromkeys(misses)),
                )
            )
        return tuple(rows)

    def cost(self) -> Cost:
        """But for what this command drew, which the sessions know."""
        sides = range(len(self._series))
        tokens = sum(self._sampler.tokens_read(side, self._used(side)) for side in sides)
        full = len(self._series) * self.full_run
        return Cost(samples=self.samples, tokens=tokens, budget=self.budget, full_samples=full)

    def _rules(self, k: int, benchmark: str | None) -> Rules:
        """The order of the problems is the same for any checkpoints, so a later pick among more
        of them reuses these samples."""
        criteria = self._criteria
        return Rules(
            k=k,
            threshold=0,
            alpha=criteria.alpha,
            weights=problem_weights(self._names, benchmark, criteria.pool),
            seed=int(digest(["choosing", criteria.seed, benchmark]), 16),
            signs=(1,),
        )

    def _affordable(self, players: Sequence[int], samples: float) -> list[int]:
        """How far each series can play. Where there are guards, they share half the samples."""
        played = self._games[players[0]]
        guards = len(played) - 1
        shares = [samples]
        if guards:
            shares = [samples / 2, *[samples / 2 / guards] * guards]
        affordable = []
        for index, (games, share) in enumerate(zip(played, shares, strict=True)):
            series = [self._series[side][index] for side in players]
            # As if one more game had been as long as can be, which decides while there are none.
            cost = sum(each.spent[games] + each.rules.k for each in series) / (games + 1)
            affordable.append(max(1, games + int(share / cost)))
        return affordable

    def _lacking(
        self, players: Sequence[int], games: Sequence[int], side: int
    ) -> dict[int, list[GameRequest]]:
        lacking = defaultdict(list)
        if side in players:
            tapes = cache(lambda _, problem, trait: self._sampler.tape(side, problem, trait))
            for series, wanted in zip(self._series[side], games, strict=True):
                series.play_on(tapes, self.budget + MOST_BUDGET)
                for problem, request in series.requests(0, wanted).items():
                    lacking[problem].append(request)
        return lacking

    def _best_first(self, sides: Sequence[int]) -> list[int]:
        """By the gain that each stands to bring: its lead, times the chance that the guards hold.

        To drop those that seem to miss a guard would be rash after few games, and to wait for
        proof would leave only such ones in the last round.
        """
        scores = {side: self._solved(side, 0).mean() for side in [*self._references, *sides]}
        # A point below the lowest, so that no lead is zero.
        floor = min(scores.values()) - 0.01

        def merit(side: int) -> tuple[float, int, str]:
            chance = math.prod(_chance_above_zero(room) for _, room in self._rooms(side))
            tries = self._series[side][0].spent[self._games[side][0]]
            return chance * (scores[side] - floor), -tries, self._fingerprints[side]

        return sorted(sides, key=merit, reverse=True)

    def _rooms(self, side: int) -> list[tuple[str, Floats]]:
        """Each guard, with a figure for each game. The guard holds if their mean is above zero."""
        criteria = self._criteria
        rooms = []
        for index, target in enumerate(self._targets[1:], 1):
            solved = self._solved(side, index)
            change = solved - self._solved(BASE, index)[: len(solved)]
            rooms.append((_flag(target), change - target.threshold))
        if not self._games[side][-1]:
            return rooms
        # The last series has games of one sample.
        series, games = self._series[side][-1], self._games[side][-1]
        if criteria.max_truncated is not None:
            tapes = cache(partial(self._sampler.tape, side, trait="truncated"))
            cut = np.array([tapes(p)[start] == YES for p, start in _firsts(series, games)])
            names = self._names[series.problems(0, games)]
            for name in np.unique(names):
                rooms.append(("--max-truncated", criteria.max_truncated / 100 - cut[names == name]))
        if criteria.max_length_ratio:
            allowed = criteria.max_length_ratio * self._lengths(BASE, games)
            room = (allowed - self._lengths(side, games)) / max(allowed.mean(), 1)
            rooms.append(("--max-length-ratio", room))
        return rooms

    def _lengths(self, side: int, games: int) -> Floats:
        tokens = cache(partial(self._sampler.tokens, side))
        return np.array([tokens(p)[start] for p, start in _firsts(self._series[side][-1], games)])

    def _solved(self, side: int, index: int) -> Ints:
        return self._series[side][index].results(0, self._games[side][index])

    def _used(self, side: int) -> Ints:
        played = zip(self._series[side], self._games[side], strict=True)
        return np.max([series.used(0, games) for series, games in played], axis=0)


def _firsts(series: Series, games: int) -> list[tuple[int, int]]:
    """The problem and the first sample of each game."""
    return list(zip(series.problems(0, games), series.starts[0], strict=False))


def _chance_above_zero(values: Floats) -> float:
    """For their true mean, roughly. A few equal values must not look certain."""
    spread = math.sqrt(((values - values.mean()) ** 2).sum() + 1)
    return NormalDist().cdf(values.sum() / spread)


def _flag(guard: Target) -> str:
    parts = [guard.benchmark, str(guard.k), f"{0.0 - 100 * guard.threshold:g}"]
    return "--no-worse " + ":".join(filter(None, parts))
