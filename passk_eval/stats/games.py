"""The sequential gate's games, played on whatever samples are known.

In a game, each side takes a random problem's next unused samples until one is correct or k were
wrong. The mean result is exactly the change in pass@k. All here follows from the games in their
order, and never from how many samples are known or when they came.
"""

import math
from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from passk_eval.evaluation import Ints
from passk_eval.stats.betting import Tally, shown_above, shown_below
from passk_eval.stats.estimators import Floats

BASE, CANDIDATE = 0, 1
NO, YES, UNKNOWN = 0, 1, 255
SKIP, VOID = 2, 3
"""In a retest: a sample that is no try, and one that makes its game a tie."""
Trait = str
"""What a sample may show, such as "correct". It is only handed on to the tapes."""
Tapes = Callable[[int, int, Trait], bytes | bytearray]
"""For (side, problem, trait): NO, YES or UNKNOWN for each sample, in order of index."""
Ending = Literal["passed", "failed", "too small", "out of budget"]

FIRST_ROUND_GAMES = 64
_LEAST_GROWTH = 0.05
_FILLINGS_AHEAD, _SHARE_AHEAD = 3, 0.15
_MOST_SAMPLES_A_ROUND = 50_000_000
_BLOCK = 1024


def game_end(tape: bytes | bytearray, start: int, k: int) -> int | None:
    """The index after the last sample of the game that begins at `start`, if that is known."""
    last, skipped = start + k, tape.count(SKIP, start, start + k)
    while skipped:
        last, skipped = last + skipped, tape.count(SKIP, last, last + skipped)
    end = tape.find(YES, start, last) + 1 or last
    end = tape.find(VOID, start, end) + 1 or end
    return end if end <= len(tape) and tape.find(UNKNOWN, start, end) < 0 else None


class GameRequest(NamedTuple):
    """So many more games on one problem, the first of which begins at the sample `start`."""

    games: int
    k: int
    start: int


Requests = Callable[[int], Mapping[int, Sequence[GameRequest]]]
"""For a side, by problem: the games whose samples are still lacking."""


def still_open(tape: bytes | bytearray, request: GameRequest) -> GameRequest:
    """Without the games that have ended."""
    games, k, start = request
    while games:
        end = game_end(tape, start, k)
        if end is None:
            break
        games, start = games - 1, end
    return GameRequest(games, k, start)


def unplayed(tape: bytes, request: GameRequest) -> list[GameRequest]:
    """What is left of a request, for a sampler that knows only which samples are correct."""
    games, k, start = left = still_open(tape, request)
    if not games:
        return []
    unknown = (tape + bytes([UNKNOWN])).index(UNKNOWN, start)
    # The open game goes on from there. The later ones can only be placed roughly until it ends.
    rest = GameRequest(1, k - tape.count(NO, start, unknown), unknown)
    return [rest, left] if games > 1 else [rest]


def problem_weights(names: np.ndarray, benchmark: str | None, pool: bool) -> Floats:
    """For games on one benchmark, or on the average. `names` has each problem's benchmark."""
    if benchmark:
        return (names == benchmark).astype(float)
    _, places, sizes = np.unique(names, return_inverse=True, return_counts=True)
    return np.ones(len(places)) if pool else 1 / sizes[places]


@dataclass(frozen=True, kw_only=True)
class Rules:
    """What one series of games is to show: that its mean result lies above `threshold`."""

    k: int
    threshold: float
    alpha: float
    weights: Floats
    """Of the problems."""
    seed: int
    signs: tuple[int, ...] = (-1, 1)
    """What it adds to the result if a side shows the trait. With 0, that side sits out."""
    trait: Trait = "correct"
    too_small: float | None = None
    """Give up once the mean is shown to lie below this."""
    most_games: int | None = None
    """After so many the estimate decides: for a threshold that no bet could ever clear."""
    checks: int = 1
    """How many series could fail the gate. All must pass, so only failing needs a correction."""

    @property
    def failing_alpha(self) -> float:
        return self.alpha / self.checks


class Series:
    """One check's games, up to the one that decides it."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.sides = [side for side, sign in enumerate(rules.signs) if sign]
        self.ending: Ending | None = None
        self.spent = array("q", [0])
        """The samples used by the first 0, 1, 2... games."""
        self.ends = {side: array("q") for side in self.sides}
        self.starts = {side: array("q") for side in self.sides}
        self.solved = {side: array("b") for side in self.sides}
        self._next: dict[int, dict[int, int]] = {side: defaultdict(int) for side in self.sides}
        self._rng = np.random.default_rng(rules.seed)
        self._edges = np.cumsum(rules.weights) / rules.weights.sum()
        self._problems = array("q")
        self._wins = self._losses = 0

    @property
    def games(self) -> int:
        return len(self.spent) - 1

    def games_within(self, samples: float) -> int:
        return bisect_right(self.spent, samples) - 1

    def problems(self, first: int, last: int) -> Sequence[int]:
        while len(self._problems) < last:
            drawn = np.searchsorted(self._edges[:-1], self._rng.random(_BLOCK), side="right")
            self._problems.extend(drawn.tolist())
        return self._problems[first:last]

    def results(self, first: int, last: int) -> Ints:
        signed = [self.rules.signs[s] * np.array(self.solved[s][first:last]) for s in self.sides]
        return np.sum(signed, axis=0, dtype=np.int64)

    def tally(self, games: int) -> Tally:
        return Tally.of(self.results(0, games))

    def used(self, side: int, games: int) -> Ints:
        """By problem, how many samples the first games have read."""
        used = np.zeros(len(self.rules.weights), np.int64)
        problems = np.array(self.problems(0, games), np.int64)
        np.maximum.at(used, problems, np.array(self.ends[side][:games], np.int64))
        return used

    def tallies(self, games: int) -> Tally:
        """After each of 0, 1, ... `games` games."""
        results = np.r_[0, self.results(0, games)]
        return Tally(np.cumsum(results > 0), np.cumsum(results < 0), np.arange(games + 1))

    def play_on(self, tapes: Tapes, budget: int) -> None:
        """Until it is decided, past the budget, or a game needs a sample that is not known."""
        while not self.ending and self.spent[-1] <= budget:
            first = self.games
            whole = all(self._play(each, tapes) for each in self.problems(first, first + _BLOCK))
            self._decide(first)
            if not whole:
                return

    def requests(self, side: int, games: int) -> dict[int, GameRequest]:
        """By problem, for playing on to `games` games."""
        coming = Counter(self.problems(self.games, games) if side in self.sides else ())
        return {
            p: GameRequest(count, self.rules.k, self._next[side][p]) for p, count in coming.items()
        }

    def _play(self, problem: int, tapes: Tapes) -> bool:
        turns = []
        for side in self.sides:
            tape, start = tapes(side, problem, self.rules.trait), self._next[side][problem]
            end = game_end(tape, start, self.rules.k)
            if end is None:
                return False
            turns.append((side, start, end, tape[end - 1]))
        spent = self.spent[-1]
        is_void = any(solved == VOID for *_, solved in turns)
        for side, start, end, solved in turns:
            self.starts[side].append(start)
            self.ends[side].append(end)
            self.solved[side].append(NO if is_void else solved)
            self._next[side][problem] = end
            spent += end - start
        self.spent.append(spent)
        return True

    def _decide(self, first: int) -> None:
        """Find the first of the new games that decides the check, and forget those after it."""
        if first == self.games:
            return
        found = {ending: int(at.argmax()) for ending, at in self.reached(first).items() if at.any()}
        if found:
            self.ending = min(found, key=found.__getitem__)
            del self.spent[first + found[self.ending] + 2 :]

    def reached(self, first: int) -> dict[Ending, np.ndarray]:
        """For each ending, after which of the new games it holds. Each game comes here once."""
        rules, results = self.rules, self.results(first, self.games)
        wins, losses = self._wins + np.cumsum(results > 0), self._losses + np.cumsum(results < 0)
        games = first + 1 + np.arange(len(results))
        tally, last = Tally(wins, losses, games), games == rules.most_games
        within = (wins - losses) / games >= rules.threshold - 1e-12
        reached: dict[Ending, np.ndarray] = {
            "passed": shown_above(tally, rules.threshold, rules.alpha) | (last & within),
            "failed": shown_below(tally, rules.threshold, rules.failing_alpha) | (last & ~within),
        }
        if rules.too_small is not None:
            reached["too small"] = shown_below(tally, rules.too_small, rules.alpha)
        self._wins += int((results > 0).sum())
        self._losses += int((results < 0).sum())
        return reached


class Standing(NamedTuple):
    ending: Ending | None
    games: list[int]
    """Of each series, those that count so far."""


class Match:
    """All checks, in one order: the game that leaves its series with the fewest samples is next."""

    def __init__(self, series: Sequence[Series], budget: int, used: Ints | None = None) -> None:
        """`used` is what an earlier match on the same samples has taken of the budget."""
        self.series, self.budget = series, budget
        shape = max(len(each.rules.signs) for each in series), len(series[0].rules.weights)
        self._used_before = np.zeros(shape, np.int64) if used is None else used
        self.standing = Standing(None, [0] * len(series))

    @property
    def samples(self) -> int:
        return self._samples(self.standing.games)

    def ending_of(self, index: int) -> Ending | None:
        series = self.series[index]
        return series.ending if self.standing.games[index] == series.games else None

    def play_on(self, tapes: Tapes) -> Ending | None:
        for series in self.series:
            series.play_on(tapes, self.budget)
        # A series that has passed holds no other back; any other does, at its last game.
        holding = [each for each in self.series if each.ending != "passed"]
        ending: Ending | None = "passed"
        clock = max(each.spent[-1] for each in self.series)
        if holding:
            last = min(holding, key=lambda x: (x.spent[-1], not x.ending, x.ending != "failed"))
            ending, clock = last.ending, last.spent[-1]
        if self._samples(self._games_at(clock)) > self.budget:
            ending = "out of budget"
            spending = lambda at: self._samples(self._games_at(at))  # noqa: E731
            clock = bisect_right(range(clock), self.budget, key=spending) - 1
        self.standing = Standing(ending, self._games_at(clock))
        return ending

    def next_round(
        self, cost_of_a_round: float, slots: int = 0
    ) -> list[dict[int, list[GameRequest]]]:
        """For each side and problem, the games to prepare. Their number changes only the cost.

        Large rounds draw samples past the deciding game, and each small one costs as much as
        `cost_of_a_round` samples besides. The geometric mean of that and of the samples so far
        keeps the sum of the two losses near its least.

        Where so many `slots` take one sample after another, a round only names the games to come:
        enough to keep them busy behind a slow sample, and few enough to play them in order.
        """
        open_series = [each for each in self.series if not each.ending]
        clock = min(each.spent[-1] for each in open_series)
        left = (self.budget - self.samples) / len(open_series)
        balanced = math.sqrt(cost_of_a_round / len(open_series) * clock)
        step = max(balanced, _LEAST_GROWTH * clock)
        first_games = FIRST_ROUND_GAMES
        if slots:
            step, first_games = max(_FILLINGS_AHEAD * slots, _SHARE_AHEAD * clock), 0
        requests: list[dict[int, list[GameRequest]]] = [
            defaultdict(list) for _ in self._used_before
        ]
        for series in open_series:
            played, ahead = series.games, series.spent[-1] - clock
            # As if one more game had been as long as can be, which decides while there are none.
            cost = (series.spent[-1] + len(series.sides) * series.rules.k) / (played + 1)
            more = max(first_games - played, (step - ahead) / cost)
            room = min(1.02 * (left - ahead) / cost, _MOST_SAMPLES_A_ROUND / series.rules.k)
            games = played + max(not ahead, math.ceil(min(more, room)))
            for side in series.sides:
                limited = min(games, series.rules.most_games or games)
                for problem, request in series.requests(side, limited).items():
                    requests[side][problem].append(request)
        return requests

    def used(self) -> Ints:
        """By side and problem, how many samples the counted games have read."""
        return self._used(self.standing.games)

    def _used(self, games: Sequence[int]) -> Ints:
        used = self._used_before.copy()
        for series, played in zip(self.series, games, strict=True):
            for side in series.sides:
                used[side] = np.maximum(used[side], series.used(side, played))
        return used

    def _games_at(self, clock: int) -> list[int]:
        return [each.games_within(clock) for each in self.series]

    def _samples(self, games: Sequence[int]) -> int:
        """One that several series have read counts once."""
        return int(self._used(games).sum())
