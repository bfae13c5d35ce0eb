"""The samples of a sequential gate, as the checks need them, and the retests of its pass.

Games stop at the first right answer, so their samples are no counts. Each check gets those that
can show it, and where there are none, a block of its own is drawn.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Protocol

import numpy as np

from passk_eval.checks.independence import is_random
from passk_eval.checks.losses import Counted, Loss, drawing_of, flattering
from passk_eval.checks.pairing import Lineup, Pairing
from passk_eval.checks.problems import tiny_benchmarks
from passk_eval.checks.retest import (
    Claim,
    ks_for_copies,
    open_losses,
    refusal,
    refusal_for_losses,
    refuse_doubtful_pass,
)
from passk_eval.conditions import of_episodes
from passk_eval.criteria import Criteria, Target
from passk_eval.evaluation import BenchmarkCounts, Evaluation, Ints
from passk_eval.notices import Needs, Notice, Retest
from passk_eval.selection import share
from passk_eval.stats.games import (
    BASE,
    CANDIDATE,
    NO,
    SKIP,
    VOID,
    YES,
    GameRequest,
    Match,
    Requests,
    Rules,
    Series,
    game_end,
    unplayed,
)

ByProblem = Mapping[int, list[GameRequest]]
Steps = Iterator[Requests]
"""Each must be drawn before the next is asked for."""

_CORRECTED = "corrected"
"""The trait of being right, had no sample been lost."""

_BLOCK_PROBLEMS = 32
_SMALLEST_BLOCK_N, _LARGEST_BLOCK_N = 24, 512
_NOTABLE_COPIES = 0.05
_SAMPLES_FOR_CUTS = 128
_MOST_LOST_IN_A_ROW = 16
_FEWEST_PROBLEMS_FOR_COPIES = 64


class GameSampler(Protocol):
    slots: int
    """How many episodes are open at once; 0 where samples are drawn in rounds."""

    def tape(self, side: int, problem: int, trait: str) -> bytes: ...

    def cost_of_a_round(self) -> float: ...

    def tokens(self, side: int, problem: int) -> Ints: ...

    def tokens_read(self, side: int, used: Ints) -> int: ...

    def samples_read(self, side: int, used: Ints) -> Evaluation: ...

    def first_samples(
        self, side: int, games: Iterable[tuple[int, int, int]]
    ) -> Mapping[str, BenchmarkCounts]: ...


def in_order(lineup: Lineup) -> list[tuple[str, str]]:
    """By name, so that the order of -b or of a file's rows cannot give a gate another try."""
    return sorted((pair.name, id) for pair in lineup.benchmarks for id in pair.base.ids)


class GameSamples:
    def __init__(self, sampler: GameSampler, lineup: Lineup) -> None:
        self.sampler, self.lineup = sampler, lineup
        self.benchmarks = np.array([name for name, _ in in_order(lineup)])
        """Of each problem."""
        self._losses: dict[tuple[int, str], list[Loss]] = {}

    def play(self, match: Match, trait: str = "correct") -> Steps:
        while not match.play_on(cache(self._tape)):
            # Only once it is asked for, since a replay has no engines whose cost is known.
            coming = cache(
                lambda: match.next_round(self.sampler.cost_of_a_round(), self.sampler.slots)
            )
            yield partial(self._lacking, coming, trait)

    def _lacking(
        self, requests: Callable[[], Sequence[ByProblem]], trait: str, side: int
    ) -> ByProblem:
        found = {}
        for problem, wanted in requests()[side].items():
            tape = self._tape(side, problem, trait)
            rests = [rest for each in wanted for rest in unplayed(tape, each)]
            if rests:
                found[problem] = rests
        return found

    def counts(self, sizes: Ints) -> Pairing:
        """So many of each side's first samples, by problem."""
        return self.lineup.scored(*(self._source(side, sizes[side]) for side in (BASE, CANDIDATE)))

    def by_game(self, games: Sequence[Iterable[tuple[int, int, int]]], read: Pairing) -> Pairing:
        """From each side's (problem, first index, solved): n games, c of them solved, and the
        health of their first samples."""
        sides = []
        for side, whole in enumerate((read.base, read.candidate)):
            firsts = self.sampler.first_samples(side, games[side])
            benchmarks = tuple(
                replace(firsts[each.name], conditions=each.conditions)
                for each in whole.benchmarks
                if each.name in firsts
            )
            sides.append(replace(whole, benchmarks=benchmarks, samples=None))
        return self.lineup.scored(*sides)

    def block(self, read: Pairing, rng: np.random.Generator) -> Ints:
        """By problem, the samples that settle a hint of copies or cuts, which few games cannot."""
        sizes = np.zeros(len(self.benchmarks), np.int64)
        for pair in read.benchmarks:
            places = np.flatnonzero(self.benchmarks == pair.name)
            if of_episodes(pair.base.conditions):
                # A block would cost more than the gate, so those that were played must do.
                both = np.minimum(pair.base.n, pair.candidate.n)
                played = dict(zip(pair.base.ids, both, strict=True))
                ids = [id for name, id in in_order(self.lineup) if name == pair.name]
                sizes[places] = [played.get(id, 0) for id in ids]
            else:
                chosen = rng.permutation(places)[:_BLOCK_PROBLEMS]
                n = max(_block_n(pair.base), _block_n(pair.candidate))
                if "served_model" in read.base.provenance and _may_be_cut(pair.base):
                    n = max(n, math.ceil(_SAMPLES_FOR_CUTS / len(chosen)))
                sizes[chosen] = n
        return sizes

    def draw(self, requests: Mapping[int, GameRequest]) -> Steps:
        """The same of both sides."""
        wanted = {problem: [request] for problem, request in requests.items()}
        lacking = partial(self._lacking, lambda: [wanted, wanted], "correct")
        while lacking(BASE) or lacking(CANDIDATE):
            yield lacking

    def first_games(self, problems: Sequence[int], k: int) -> Pairing:
        """One game on each of these problems, which must have been drawn."""
        sizes = np.zeros((2, len(self.benchmarks)), np.int64)
        games: list[list[tuple[int, int, int]]] = [[], []]
        for side in (BASE, CANDIDATE):
            for problem in problems:
                tape = self.sampler.tape(side, problem, "correct")
                sizes[side, problem] = end = game_end(tape, 0, k) or 0
                games[side].append((problem, 0, tape[end - 1]))
        return self.by_game(games, self.counts(sizes))

    def correct(self, losses: Sequence[Loss], read: Pairing) -> None:
        """Say what `_CORRECTED` corrects. How a run was drawn holds for unplayed benchmarks too."""
        played = {pair.name: pair for pair in read.benchmarks}
        for pair in self.lineup.benchmarks:
            for side, ours in enumerate((pair.base, pair.candidate)):
                drawing = drawing_of(played.get(pair.name, read.benchmarks[0]), side)
                self._losses[side, pair.name] = [x for x in losses if x.applies(ours, drawing)]

    def _source(self, side: int, sizes: Ints) -> Evaluation:
        """Two names of the same weights share their samples, and each keeps its name."""
        return replace(self.sampler.samples_read(side, sizes), label=self.lineup.labels[side])

    def _tape(self, side: int, problem: int, trait: str) -> bytes:
        if trait != _CORRECTED:
            return self.sampler.tape(side, problem, trait)

        def marks(name: str) -> np.ndarray:
            return np.frombuffer(self.sampler.tape(side, problem, name), np.uint8)

        tape = marks("correct").copy()
        lost = np.zeros(len(tape), np.bool_)
        for loss in self._losses[side, self.benchmarks[problem]]:
            marked = marks(loss.trait) == YES
            if loss.counted is Counted.LIKE_THE_OTHERS:
                lost |= marked
            else:
                tape[marked] = YES if loss.counted is Counted.RIGHT or side == BASE else NO
        places = np.arange(len(tape))
        in_a_row = places - np.maximum.accumulate(np.where(lost, -1, places))
        tape[lost] = np.where(in_a_row[lost] % _MOST_LOST_IN_A_ROW, SKIP, VOID)
        return tape.tobytes()


def _block_n(side: BenchmarkCounts) -> int:
    """Enough to meet each text of a cache several times, if long games ran out of new ones."""
    texts = side.health.distinct
    if is_random(side) or texts is None or texts.sum() > (1 - _NOTABLE_COPIES) * side.n.sum():
        return 0
    exhausted = texts[4 * texts <= 3 * side.n]
    n = 8 * np.median(exhausted) if len(exhausted) else 0
    return int(np.clip(n, _SMALLEST_BLOCK_N, _LARGEST_BLOCK_N))


def _may_be_cut(side: BenchmarkCounts) -> bool:
    """At a length other than its budget. The harder a side is cut, the sooner the games end."""
    health = side.health
    if health.longest is None:
        return bool(share([side], "truncated"))
    open_ended = (share([side], "unanswered") or 0) + (share([side], "unboxed") or 0)
    is_piled = (health.longest == health.longest.max()).sum() >= 2
    return bool(is_piled and open_ended and not share([side], "truncated"))


class GameRetests:
    """The first series of `match` are those of `targets`."""

    def __init__(
        self, samples: GameSamples, criteria: Criteria, targets: Sequence[Target], match: Match
    ) -> None:
        self._samples, self._criteria = samples, criteria
        pairs = zip(targets, match.series, strict=False)
        self._passed = [(target, series.rules) for target, series in pairs]
        self.match = match
        """The latest. It counts the samples of the earlier ones too."""

    def steps(self, findings: Sequence[Notice], read: Pairing) -> Steps:
        """The same games again, without lost samples or tiny benchmarks, and more as needed."""
        copies = [each for each in findings if each.kind.retest and each.kind.needs is Needs.BLOCK]
        if copies:
            yield from self._once_a_problem(copies)
        losses = open_losses(self._criteria)
        self._samples.correct(losses, read)
        lost = flattering(read, losses, max(self._criteria.ks))
        trait = _CORRECTED if lost else "correct"
        if lost:
            yield from self._play_again([rules for _, rules in self._passed], trait)
            if self.match.standing.ending != "passed":
                raise refusal_for_losses(lost, self._more_budget())
        for notice in findings:
            if notice.kind.retest is Retest.WITHOUT_TINY:
                yield from self._play_again(self._without_tiny(), trait)
                if self.match.standing.ending != "passed":
                    raise refusal(notice, self._more_budget())

    def _once_a_problem(self, copies: Sequence[Notice]) -> Steps:
        """More games on a problem would only repeat it."""
        for target, rules in self._passed:
            order = np.random.default_rng(rules.seed).permutation(np.flatnonzero(rules.weights))
            for k in ks_for_copies(copies, rules.k):
                most = max(_FEWEST_PROBLEMS_FOR_COPIES, self.match.budget // (2 * k))
                problems = order[:most].tolist()
                yield from self._samples.draw(dict.fromkeys(problems, GameRequest(1, k, 0)))
                games = self._samples.first_games(problems, k)
                claim = Claim(games, 1, target.threshold, self._criteria.method())
                refuse_doubtful_pass(claim, copies, self._samples.lineup)

    def _without_tiny(self) -> list[Rules]:
        tiny = [pair.name for pair in tiny_benchmarks(self._samples.lineup)]
        kept = ~np.isin(self._samples.benchmarks, tiny)
        averages = [rules for target, rules in self._passed if not target.benchmark]
        return [replace(rules, weights=rules.weights * kept) for rules in averages]

    def _play_again(self, rules: Sequence[Rules], trait: str) -> Steps:
        series = [Series(replace(each, trait=trait, too_small=None)) for each in rules]
        self.match = Match(series, self.match.budget, self.match.used())
        yield from self._samples.play(self.match, trait)

    def _more_budget(self) -> str:
        if self.match.standing.ending != "out of budget":
            return ""
        return f" The retest used up {self.match.budget:,} samples; a larger --budget plays on."
