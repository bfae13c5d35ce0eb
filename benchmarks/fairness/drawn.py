"""Samples as a run of ours would hold them, and the real gate on those under any of its tests."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from passk_eval.analysis.gate import judge
from passk_eval.analysis.sequential import SequentialTest
from passk_eval.checks.games import GameSamples
from passk_eval.checks.pairing import Lineup, align
from passk_eval.criteria import Criteria
from passk_eval.errors import PasskError
from passk_eval.evaluation import (
    BenchmarkCounts,
    BenchmarkOutline,
    Drawing,
    Evaluation,
    Ints,
    Outline,
)
from passk_eval.grading.grade import Outcome
from passk_eval.samples.table import AT_LIMIT, BLANK, CODES, STOPPED, SampleTable, sums
from passk_eval.stats.estimators import Floats

BUDGET = 8192
_CONDITIONS = {"max_tokens": BUDGET, "temperature": 1.0}


@dataclass(frozen=True)
class Model:
    """`truncated` to `runaway` are shares of the samples, whatever their verdicts."""

    rates: Floats
    lengths: Floats | float = 500
    """The mean of each problem."""
    truncated: float = 0
    blank: float = 0
    timed_out: float = 0
    redrawn: float = 0
    runaway: float = 0
    """As long as the budget allows."""
    wordings: int = 1 << 30
    """How many ways it has to put an answer."""
    random: bool | None = True

    def draw(self, rng: np.random.Generator, n: int) -> dict[str, np.ndarray]:
        shape = len(self.rates), n
        luck = rng.random(shape)
        edges = np.cumsum([self.truncated, self.blank, self.timed_out])
        lost = np.searchsorted(edges, luck, "right")
        correct = (rng.random(shape) < self.rates[:, None]) & (lost == 3)
        tokens = np.reshape(self.lengths, (-1, 1)) * rng.lognormal(-0.125, 0.5, shape)
        tokens[(lost == 0) | (luck > 1 - self.runaway)] = BUDGET
        return {
            "correct": correct,
            "truncated": lost == 0,
            "blank": lost == 1,
            "timed_out": lost == 2,
            "redrawn": rng.random(shape) < self.redrawn,
            "tokens": np.rint(tokens).clip(1, BUDGET).astype(np.int32),
            "text": (2 * rng.integers(self.wordings, size=shape) + correct).astype(np.uint32),
        }


class Store:
    """Stands in for two runs and their sampler."""

    def __init__(
        self, rng: np.random.Generator, models: Sequence[Model], sizes: Sequence[int], n: int
    ) -> None:
        self._rng, self._models, self._n = rng, models, n
        self._columns = [model.draw(rng, n) for model in models]
        self._names = np.repeat([f"b{number}" for number in range(len(sizes))], sizes)

    def lineup(self) -> Lineup:
        benchmarks = []
        for name in dict.fromkeys(self._names.tolist()):
            ids = _ids(np.flatnonzero(self._names == name))
            n = np.full(len(ids), self._n)
            benchmarks.append(
                BenchmarkOutline(name=name, ids=ids, n=n, origin="run", conditions=_CONDITIONS)
            )
        luck = self._rng.random()
        sides = [
            Outline(label=x, benchmarks=tuple(benchmarks), identity=f"{x}{luck}") for x in "ab"
        ]
        return align(sides)[0]

    def ending(self, criteria: Criteria) -> str:
        """The gate's status, or "refused"."""
        lineup = self.lineup()
        try:
            if criteria.test != "sequential":
                n = np.full(len(self._names), self._n)
                sides = self.samples_read(0, n), self.samples_read(1, n)
                return judge(lineup.scored(*sides), criteria).status
            test = SequentialTest(GameSamples(self, lineup), criteria, self._n, BUDGET)
            for _ in test.steps():
                self._double()
        except PasskError:
            return "refused"
        return test.result.status

    def _double(self) -> None:
        for model, columns in zip(self._models, self._columns, strict=True):
            for name, more in model.draw(self._rng, columns["correct"].shape[1]).items():
                columns[name] = np.hstack([columns[name], more])

    slots = 0

    def cost_of_a_round(self) -> float:
        return 0

    def tape(self, side: int, problem: int, trait: str) -> bytes:
        return self._columns[side][trait][problem].tobytes()

    def tokens(self, side: int, problem: int) -> Ints:
        return self._columns[side]["tokens"][problem]

    def tokens_read(self, side: int, used: Ints) -> int:
        return sum(int(self.tokens(side, problem)[:n].sum()) for problem, n in enumerate(used))

    def samples_read(self, side: int, used: Ints) -> Evaluation:
        chosen = np.arange(self._columns[side]["correct"].shape[1]) < used[:, None]
        return Evaluation(label="ab"[side], benchmarks=tuple(self._counts(side, chosen).values()))

    def first_samples(
        self, side: int, games: Iterable[tuple[int, int, int]]
    ) -> Mapping[str, BenchmarkCounts]:
        chosen = np.zeros_like(self._columns[side]["correct"])
        solved = np.zeros(len(chosen), np.int64)
        for problem, start, won in games:
            chosen[problem, start] = True
            solved[problem] += won
        counts = self._counts(side, chosen)
        return {x: replace(y, c=solved[list(map(int, y.ids))]) for x, y in counts.items()}

    def _counts(self, side: int, chosen: np.ndarray) -> dict[str, BenchmarkCounts]:
        counts = {}
        for name in dict.fromkeys(self._names[chosen.any(axis=1)].tolist()):
            rows = np.flatnonzero((self._names == name) & chosen.any(axis=1))
            n = chosen[rows].sum(axis=1)
            of = {key: column[rows][chosen[rows]] for key, column in self._columns[side].items()}
            outcomes = [CODES[Outcome.CORRECT], CODES[Outcome.TIMED_OUT]]
            outcome = np.select([of["correct"], of["timed_out"]], outcomes, CODES[Outcome.WRONG])
            finish = np.select([of["truncated"], of["blank"]], [AT_LIMIT, BLANK], STOPPED)
            table = SampleTable(
                n=n,
                outcome=outcome.astype(np.int8),
                failures=(Outcome.TIMED_OUT,),
                budgets=np.full(len(n), BUDGET),
                finish=finish.astype(np.int8),
                tokens=of["tokens"],
                text_hash=of["text"],
                text_bytes=np.full(n.sum(), 10, np.int32),
                truncated=of["truncated"],
                redrawn=of["redrawn"],
            )
            counts[name] = BenchmarkCounts(
                name=name,
                ids=_ids(rows),
                n=n,
                c=sums(n, of["correct"]),
                health=table.health(),
                origin="run",
                conditions=_CONDITIONS,
                drawing=Drawing(random=self._models[side].random, budget_chosen=False),
            )
        return counts


def _ids(rows: Ints) -> tuple[str, ...]:
    return tuple(f"{row:05}" for row in rows)
