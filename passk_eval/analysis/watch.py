"""A training run, step by step: what each step's games show, and the evidence of a fall."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import NamedTuple

from passk_eval.analysis.result import Result
from passk_eval.criteria import Alarm
from passk_eval.notices import Notice
from passk_eval.stats import betting
from passk_eval.stats.across_problems import critical_t

_KEYS = {
    "difference": "pass_at_k_difference",
    "low": "pass_at_k_difference_low",
    "high": "pass_at_k_difference_high",
}


@dataclass(frozen=True)
class Totals:
    """Of one side's games. Only a game's first sample is a fair draw: luck decides on the rest."""

    games: int
    solved: int
    samples: int
    first_solved: int
    first_truncated: int
    first_tokens: int
    first_tokens_squared: int


@dataclass(frozen=True)
class PlayedStep:
    step: int
    source: str
    run: str
    """The folder, under `--out`, that holds the checkpoint's samples."""
    time: float
    looks: list[list[int]]
    """The wins, losses and games so far, at a few points of the step."""
    base: Totals
    checkpoint: Totals
    warnings: tuple[Notice, ...]


@dataclass(frozen=True)
class Measures:
    """Scores are fractions, and `tokens` is the mean length."""

    games: int
    samples: int
    pass_at_1: float
    pass_at_1_low: float
    pass_at_1_high: float
    pass_at_k: float
    pass_at_k_low: float
    pass_at_k_high: float
    tokens: float
    tokens_low: float
    tokens_high: float
    truncated: float


@dataclass(frozen=True)
class _Place:
    step: int
    source: str


@dataclass(frozen=True)
class StepRow(Measures, _Place):
    difference: float
    """In pass@k, against the base's games of this step."""
    low: float
    high: float
    evidence: float
    """Of this step and all before it: the most that it reached during this one."""
    run: str


class Panel(NamedTuple):
    """A field of the rows that has an interval, and its name for people."""

    field: str
    name: str

    def of(self, measures: Measures) -> tuple[float, float, float]:
        value, low, high = (getattr(measures, self.field + end) for end in ("", "_low", "_high"))
        return value, low, high


@dataclass(frozen=True, repr=False)
class WatchResult(Result):
    """A watch up to one of its steps, whose row is the last."""

    base: str
    folder: str
    benchmarks: tuple[str, ...]
    k: int
    margin: float
    alpha: float
    alarm_step: int | None
    rows: tuple[StepRow, ...]
    base_measures: Measures | None
    """From its games of all these steps."""
    warnings: tuple[Notice, ...]

    @property
    def step(self) -> int | None:
        return self.rows[-1].step if self.rows else None

    @property
    def panels(self) -> list[Panel]:
        scores = [Panel("pass_at_1", "pass@1")]
        if self.k > 1:
            scores.append(Panel("pass_at_k", f"pass@{self.k}"))
        return [*scores, Panel("tokens", "mean tokens")]

    def to_metrics(self) -> dict[str, float]:
        """The last step's figures, under keys such as `pass_at_256`."""
        if not self.rows:
            return {}
        metrics = {"alarm": float(self.alarm_step is not None)}
        for name, value in vars(self.rows[-1]).items():
            if name not in ("step", "source", "run"):
                key = _KEYS.get(name, name).replace("pass_at_k", f"pass_at_{self.k}")
                metrics[key] = float(value)
        return metrics


def last_row(steps: Sequence[PlayedStep], alarm: Alarm) -> StepRow:
    last = steps[-1]
    wins, losses, games = last.looks[-1]
    low, high = betting.interval(betting.Tally(wins, losses, games), alarm.alpha)
    earlier = [each.looks[-1] for each in steps[:-1]]
    return StepRow(
        step=last.step,
        source=last.source,
        **vars(measures([last.checkpoint], alarm.alpha)),
        difference=(wins - losses) / games,
        low=float(low),
        high=float(high),
        evidence=betting.evidence_of_a_fall(earlier, last.looks, alarm.margin / 100),
        run=last.run,
    )


def measures(parts: Sequence[Totals], alpha: float) -> Measures:
    """Games draw their problems at random and share no sample, so they are independent."""
    total = Totals(*map(sum, zip(*map(astuple, parts), strict=True)))
    games = total.games
    length = total.first_tokens / games
    variance = (total.first_tokens_squared - total.first_tokens**2 / games) / (games - 1)
    reach = critical_t(games - 1, alpha) * math.sqrt(max(variance, 0) / games)
    return Measures(
        games,
        total.samples,
        *_share(total.first_solved, games, alpha),
        *_share(total.solved, games, alpha),
        tokens=length,
        tokens_low=max(0.0, length - reach),
        tokens_high=length + reach,
        truncated=total.first_truncated / games,
    )


def _share(count: int, games: int, alpha: float) -> tuple[float, float, float]:
    """With Clopper and Pearson's exact interval."""
    from scipy.special import betaincinv

    low = betaincinv(count, games - count + 1, alpha / 2) if count else 0
    high = betaincinv(count + 1, games - count, 1 - alpha / 2) if count < games else 1
    return count / games, float(low), float(high)
