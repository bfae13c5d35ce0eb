"""The sequential gate: the games that its checks call for, and what those games say."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np

from passk_eval.analysis.comparison import Comparison
from passk_eval.analysis.drops import drops_in_games
from passk_eval.analysis.gate import (
    Check,
    Cost,
    GateResult,
    interval_check,
    length_check,
    require_tokens,
)
from passk_eval.analysis.verdict import (
    ComparisonRow,
    Status,
    judge_notices,
    same_samples,
    stopped_unboxed_notices,
    verdict_of,
)
from passk_eval.checks import check, refuse_unsound
from passk_eval.checks.completeness import explanations
from passk_eval.checks.games import GameRetests, GameSamples, Steps
from passk_eval.checks.pairing import Pairing
from passk_eval.checks.retest import refuse_length_by_redrawn, waived_losses
from passk_eval.criteria import Criteria, Target
from passk_eval.digest import digest
from passk_eval.notices import Needs, Notice
from passk_eval.selection import AVERAGE, POOLED, Shares, percent, shares, spoken
from passk_eval.stats import betting
from passk_eval.stats.games import (
    BASE,
    CANDIDATE,
    Ending,
    GameRequest,
    Match,
    Rules,
    Series,
    problem_weights,
)
from passk_eval.stats.ratio import RatioSeries

_GAMES_FOR_A_CAP_OF_ZERO = 1000
_TRACE_POINTS = 80
_SKETCH_CELLS = 9
_STATUSES: dict[Ending | None, Status] = {"passed": "passed", "failed": "failed"}
_NO_SHARES = Shares(*(None for _ in fields(Shares)))


class Position(NamedTuple):
    """Where a series stands. Figures are fractions."""

    games: int
    samples: int
    mean: float
    low: float
    high: float


class SequentialTest:
    """A series for each check on pass@k, one for each benchmark and side's truncation, and one
    for the lengths. `steps` plays them, and then `result` is the verdict."""

    result: GateResult

    def __init__(self, samples: GameSamples, criteria: Criteria, n: int, most_tokens: int) -> None:
        self._samples, self._lineup, self._criteria = samples, samples.lineup, criteria
        self._names = samples.benchmarks
        benchmarks = sorted(pair.name for pair in self._lineup.benchmarks)
        self._targets = criteria.targets(benchmarks)
        self._capped = []
        if criteria.max_truncated is not None:
            self._capped = [(name, side) for name in benchmarks for side in (BASE, CANDIDATE)]
        self._full_samples = 2 * n * len(self._names)
        self.budget = criteria.budget or self._full_samples // 2
        self._shown: dict[int, str] = {}
        count = len(self._targets) + len(self._capped) + bool(criteria.max_length_ratio)
        rules = [self._rules_of_change(each) for each in self._targets]
        rules += [self._rules_of_cap(*each) for each in self._capped]
        series = [Series(replace(each, checks=count)) for each in rules]
        self._lengths = None
        if criteria.max_length_ratio:
            # On the first check's problems, so that it shares that one's samples.
            ratio = replace(
                rules[0], k=1, threshold=criteria.max_length_ratio, too_small=None, checks=count
            )
            self._lengths = RatioSeries(ratio, samples.sampler.tokens, most_tokens)
            series.append(self._lengths)
        self.match = Match(series, self.budget)
        self._retests = GameRetests(samples, criteria, self._targets, self.match)

    @property
    def samples(self) -> int:
        """What the games of the checks and their retests have used."""
        return self._retests.match.samples

    def steps(self) -> Steps:
        """Goes as far as the stored samples allow, and asks for more only where they end."""
        samples, criteria = self._samples, self._criteria
        for requests in samples.play(self.match):
            if self._lengths:
                require_tokens(samples.counts(self.match.used()))
            yield requests
        sizes = self.match.used()
        if self.match.standing.ending in _STATUSES:
            block = samples.block(samples.counts(sizes), np.random.default_rng(self._seed("block")))
            wanted = {i: GameRequest(n, 1, 0) for i, n in enumerate(block.tolist()) if n}
            yield from samples.draw(wanted)
            sizes = np.array([block, block])
        read = samples.counts(self.match.used())
        games = {
            Needs.ANY: samples.counts(np.maximum(sizes, self.match.used())),
            Needs.FIRSTS: self._by_problem(self._longest, read),
            Needs.BLOCK: samples.counts(sizes),
        }
        findings = check(self._lineup, pool=criteria.pool, games=games)
        waived = refuse_unsound(findings, criteria, self._lineup) + waived_losses(read, criteria)
        if self.match.standing.ending == "passed":
            if self._lengths:
                # The interval ends just under the cap wherever the games stop.
                ratio = self._length_check(self._lengths)
                refuse_length_by_redrawn(read, (ratio.threshold - ratio.value) / 2, criteria)
            yield from self._retests.steps(findings, read)
        self.result = self._judged(read, findings, waived)

    def standings(self) -> list[str]:
        """A line for each open check, which shows its interval closing in on its threshold."""
        lines = []
        for index, (name, k, threshold, benchmark) in enumerate(self._targets):
            at = self._position(index)
            label = f"{name} {benchmark}" if benchmark else name
            lines.append(
                f"{label} pass@{k:<4} {_sketch(at.low - threshold, at.high - threshold)} "
                f"[{100 * at.low:+5.1f}, {100 * at.high:+5.1f}] against {100 * threshold:g}, "
                f"{at.samples:,} samples"
            )
        if self._capped:
            cap = self._truncation_check()
            lines.append(
                f"max-truncated on {cap.benchmark} [{cap.low:.1%}, {cap.high:.1%}] against "
                f"{100 * cap.threshold:g}%, {cap.samples:,} samples"
            )
        if self._lengths:
            ratio = self._length_check(self._lengths)
            lines.append(
                f"max-length-ratio [{ratio.low:.2f}, {ratio.high:.2f}] against "
                f"{ratio.threshold:g}, {ratio.samples:,} samples"
            )
        if self._retests.match is not self.match:
            lines.append(f"Retesting the pass, {self.samples:,} samples in all")
        changed = [line for index, line in enumerate(lines) if self._shown.get(index) != line]
        self._shown = dict(enumerate(lines))
        return changed

    def _judged(self, read: Pairing, findings: Sequence[Notice], waived: list[str]) -> GateResult:
        criteria, indexes = self._criteria, range(len(self._targets))
        pairings = [self._by_problem(index, read) for index in indexes]
        firsts = pairings[self._longest]
        rows = [
            self._row(i, pairings[i] if self._targets[i].benchmark else firsts) for i in indexes
        ]
        checks = [self._check(index, rows[index]) for index in indexes]
        if self._capped:
            checks.append(self._truncation_check())
        if self._lengths:
            require_tokens(read)
            checks.append(self._length_check(self._lengths))
        notices = [*findings, *same_samples(self._lineup)]
        if firsts.benchmarks:
            notices += stopped_unboxed_notices(rows[:1], {rows[0].benchmark: firsts.benchmarks})
            notices += judge_notices(firsts.benchmarks)
        for index in indexes:
            notices += _explanations(rows[index], pairings[index])
        # Where two checks share a benchmark and a k, the longer series says more.
        by_length = sorted(indexes, key=self.match.standing.games.__getitem__)
        longest = {(rows[i].benchmark, rows[i].k): rows[i] for i in by_length}
        overall = rows[0].benchmark
        comparison = Comparison(
            base=self._lineup.base.label,
            candidate=self._lineup.candidate.label,
            test="sequential",
            alpha=criteria.alpha,
            m=criteria.m,
            iterations=criteria.iterations,
            seed=criteria.seed,
            correction="none",
            pool=criteria.pool,
            rows=tuple(longest[x] for x in sorted(longest, key=lambda x: (x[0] == overall, x))),
            curve=None,
            warnings=tuple(dict.fromkeys(notices)),
            pairing=firsts,
        )
        played = [(self.match.series[i], self.match.standing.games[i]) for i in indexes]
        return GateResult(
            tuple(checks),
            comparison,
            self._cost(),
            self.match.standing.ending,
            tuple(waived),
            drops_in_games(played, self._names, criteria.alpha),
        )

    def _cost(self) -> Cost:
        """But for what this command drew, which the sessions know."""
        used = enumerate(self._retests.match.used())
        return Cost(
            samples=self.samples,
            tokens=sum(self._samples.sampler.tokens_read(side, each) for side, each in used),
            budget=self.budget,
            full_samples=self._full_samples,
        )

    @property
    def _longest(self) -> int:
        """Of the series on all benchmarks: its first samples give the best shares."""
        overall = [index for index, each in enumerate(self._targets) if not each.benchmark]
        return max(overall, key=self.match.standing.games.__getitem__)

    def _rules_of_change(self, target: Target) -> Rules:
        criteria = self._criteria
        too_small = None
        if target.name == "min-gain" and criteria.resolution:
            too_small = target.threshold + criteria.resolution / 100
        place = [target.benchmark] if target.benchmark else []
        return Rules(
            # A game that is longer than the budget never counts, so it need not be played out.
            k=min(target.k, self.budget),
            threshold=target.threshold,
            alpha=criteria.alpha,
            weights=problem_weights(self._names, target.benchmark, criteria.pool),
            seed=self._seed(target.name, target.k, *place),
            too_small=too_small,
        )

    def _rules_of_cap(self, benchmark: str, side: int) -> Rules:
        """A game is one sample of one side, and its result is -1 if that was cut off."""
        return Rules(
            k=1,
            threshold=-(self._criteria.max_truncated or 0) / 100,
            alpha=self._criteria.alpha,
            weights=problem_weights(self._names, benchmark, self._criteria.pool),
            seed=self._seed("max-truncated", benchmark),
            signs=(-1, 0) if side == BASE else (0, -1),
            trait="truncated",
            most_games=None if self._criteria.max_truncated else _GAMES_FOR_A_CAP_OF_ZERO,
        )

    def _seed(self, *series: object) -> int:
        """One order for all candidates would give each of them the same luck."""
        sides = self._lineup.base.identity, self._lineup.candidate.identity
        return int(digest([*sides, self._criteria.seed, *series]), 16)

    def _position(self, index: int) -> Position:
        series, games = self.match.series[index], self.match.standing.games[index]
        low, high = betting.interval(series.tally(games), self._criteria.alpha)
        mean = int(series.results(0, games).sum()) / max(games, 1)
        return Position(games, series.spent[games], mean, float(low), float(high))

    def _by_problem(self, index: int, read: Pairing) -> Pairing:
        series, games = self.match.series[index], self.match.standing.games[index]
        problems = series.problems(0, games)
        played = [
            zip(problems, series.starts[side], series.solved[side], strict=False)
            for side in (BASE, CANDIDATE)
        ]
        return self._samples.by_game(played, read)

    @property
    def _overall(self) -> str:
        if len(self._lineup.benchmarks) == 1:
            return self._lineup.benchmarks[0].name
        return POOLED if self._criteria.pool else AVERAGE

    def _row(self, index: int, firsts: Pairing) -> ComparisonRow:
        series, at, target = self.match.series[index], self._position(index), self._targets[index]
        p_value = betting.p_value(series.tally(at.games))
        played = firsts.tested(self._criteria.pool) if firsts.benchmarks else ()
        return ComparisonRow(
            benchmark=target.benchmark or self._overall,
            k=target.k,
            problems=int(np.count_nonzero(series.rules.weights)),
            base=sum(series.solved[BASE][: at.games]) / max(at.games, 1),
            candidate=sum(series.solved[CANDIDATE][: at.games]) / max(at.games, 1),
            difference=at.mean,
            low=at.low,
            high=at.high,
            p_value=p_value,
            verdict=verdict_of(at.mean, p_value <= self._criteria.alpha),
            p_calibrated=None,
            p_uncorrected=p_value,
            base_health=shares([pair.base for pair in played]) if played else _NO_SHARES,
            candidate_health=shares([x.candidate for x in played]) if played else _NO_SHARES,
        )

    def _check(self, index: int, row: ComparisonRow) -> Check:
        series, at = self.match.series[index], self._position(index)
        shown = np.unique(np.geomspace(1, max(at.games, 1), _TRACE_POINTS).round().astype(int))
        shown = shown[shown <= at.games]
        tallies = betting.Tally(*(np.asarray(each)[shown] for each in series.tallies(at.games)))
        lows, highs = betting.interval(tallies, self._criteria.alpha)
        spent = [series.spent[games] for games in shown]
        return replace(
            interval_check(self._targets[index], row, self._status(index)),
            advice=self._advice(index),
            games=at.games,
            samples=at.samples,
            trace=tuple(zip(shown.tolist(), spent, lows.tolist(), highs.tolist(), strict=True)),
        )

    def _status(self, index: int) -> Status:
        return _STATUSES.get(self.match.ending_of(index), "unclear")

    def _advice(self, index: int) -> str | None:
        if self._status(index) != "unclear":
            return None
        if self.match.ending_of(index) == "too small":
            bound = self._criteria.min_gain + (self._criteria.resolution or 0)
            return f"The change is shown to be below {bound:+g} points, so --resolution ends it."
        if self.match.standing.ending == "out of budget":
            return (
                f"The budget of {self.budget:,} samples is used up. A larger --budget continues "
                "the same test, at no cost to its error rate."
            )
        return "Another check ended the gate first."

    def _length_check(self, series: RatioSeries) -> Check:
        games = self.match.standing.games[-1]
        ratio = series.ratio(games)
        found = length_check(self._overall, ratio, series.rules.threshold, self._status(-1))
        return replace(found, advice=self._advice(-1), games=games, samples=series.spent[games])

    def _truncation_check(self) -> Check:
        """That of the benchmark and side which is furthest from passing."""
        first = len(self._targets)
        positions = {i: self._position(i) for i in range(first, first + len(self._capped))}
        order = ["failed", "unclear", "passed"]
        worst = min(positions, key=lambda i: (order.index(self._status(i)), positions[i].mean))
        (name, side), at = self._capped[worst - first], positions[worst]
        status, cap = self._status(worst), self._criteria.max_truncated or 0
        relation = {
            "passed": f"within the cap of {cap:g}%, as are all other shares",
            "failed": f"over the cap of {cap:g}%",
            "unclear": f"not shown to be within the cap of {cap:g}%",
        }
        return Check(
            name="max-truncated",
            benchmark=name,
            k=None,
            threshold=cap / 100,
            value=0.0 - at.mean,
            low=max(0.0, -at.high),
            high=0.0 - at.low,
            status=status,
            passed=status == "passed",
            reason=(
                f"{percent(0.0 - at.mean)} of {at.games:,} samples of {self._lineup.labels[side]} "
                f"on {name} were cut off, {relation[status]}."
            ),
            advice=self._advice(worst),
            games=sum(each.games for each in positions.values()),
            samples=sum(each.samples for each in positions.values()),
        )


def _explanations(row: ComparisonRow, games: Pairing) -> Iterable[Notice]:
    """A game counts as one sample here, which was lost if its first was."""
    if row.verdict == "inconclusive":
        return ()
    sides = [(side.label, counts) for side, counts in games.sides]
    behind, ahead = sides if row.difference > 0 else sides[::-1]
    place = spoken(row.benchmark)
    return explanations(place, row.k, abs(row.difference), behind, ahead, of_games=True)


def _sketch(low: float, high: float) -> str:
    """An interval around a bar for 0, on a root scale, which has room for wide and narrow."""
    first, last = (
        math.copysign(math.ceil(min(1, math.sqrt(2 * abs(end))) * _SKETCH_CELLS), end)
        for end in (low, high)
    )
    cells = range(-_SKETCH_CELLS, _SKETCH_CELLS + 1)
    return "".join("|" if not cell else "=" if first <= cell <= last else "." for cell in cells)
