"""The paper's categorical simulation: one softmax policy, trained on groups of its own draws."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from passk_eval.errors import PasskError
from passk_eval.focal.advantage import check_gamma, focal_weight
from passk_eval.report.document import Column, Document, Paragraph, Table, names_column
from passk_eval.report.figures import counted, points
from passk_eval.stats.estimators import Floats

Update = Literal["adam-log-p", "adam-p", "plain-p"]
"""The optimizer, and whether it climbs the mean of r log p or of r p."""

MOST_DRAWS = 2**24
_ANCHOR_LOGIT, _CORRECT_LOGIT = 5.0, 3.0
_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Setting:
    """The defaults are the paper's."""

    actions: int = 128_000
    correct: int = 10_000
    steps: int = 1_000
    learning_rate: float = 0.01
    update: Update = "adam-log-p"

    def __post_init__(self) -> None:
        if not 0 < self.correct < self.actions <= MOST_DRAWS:
            raise PasskError(
                f"{self.correct:,} of {self.actions:,} actions are correct. Give --correct of at "
                f"least 1, and --actions above that and at most {MOST_DRAWS:,}."
            )
        if self.steps < 1:
            raise PasskError(f"--steps is {self.steps}. Give 1 or more.")
        if not 0 < self.learning_rate < math.inf:
            raise PasskError(f"--learning-rate is {self.learning_rate}. Give a number above 0.")


@dataclass(frozen=True, kw_only=True)
class Trajectory:
    """Both arrays run from before the first step to after the last."""

    correct_mass: Floats
    retained: Floats
    """The share of the correct actions' starting mass that each of them still has."""


def check_group(group_size: int, gamma: float) -> None:
    check_gamma(gamma)
    if not 2 <= group_size <= MOST_DRAWS:
        raise PasskError(f"the group size is {group_size:,}. Give one from 2 to {MOST_DRAWS:,}.")


def simulate(setting: Setting, group_size: int, gamma: float, seed: int) -> Trajectory:
    """One run. Rewards are +1 for the first `setting.correct` actions, and -1 for the rest."""
    check_group(group_size, gamma)
    rng = np.random.default_rng([seed, group_size])
    logits = np.zeros(setting.actions)
    logits[: setting.correct] = _CORRECT_LOGIT
    logits[0] = _ANCHOR_LOGIT
    policy = _softmax(logits, np.empty_like(logits))
    start = policy[: setting.correct].copy()
    adam = _Adam(setting.actions)

    correct_mass, retained = np.empty((2, setting.steps + 1))
    correct_mass[0], retained[0] = start.sum(), 1.0
    for step in range(1, setting.steps + 1):
        draws = draw(policy, group_size, rng)
        rewards = np.where(draws < setting.correct, 1.0, -1.0)
        weight = focal_weight(rewards[None], gamma, correct_reward=1, wrong_reward=-1)[0]
        advantages = weight * (rewards - rewards.mean())
        ascent = gradient(policy, draws, advantages, of_log=setting.update == "adam-log-p")
        if setting.update != "plain-p":
            adam.precondition(ascent)
        ascent *= setting.learning_rate
        logits += ascent
        now = _softmax(logits, policy)[: setting.correct]
        correct_mass[step] = now.sum()
        retained[step] = np.minimum(start, now).sum() / correct_mass[0]
    return Trajectory(correct_mass=correct_mass, retained=retained)


def draw(policy: Floats, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Independent draws, in ascending order: sorted keys make the search cache-friendly."""
    cumulative = policy.cumsum()
    keys = np.sort(rng.random(count)) * cumulative[-1]
    return cumulative[:-1].searchsorted(keys, side="right")


def gradient(
    policy: Floats, draws: NDArray[np.intp], advantages: Floats, *, of_log: bool
) -> Floats:
    """Of the mean over the draws of advantage * log p, or of advantage * p, by the logits."""
    terms = advantages / len(draws) * (1 if of_log else policy[draws])
    direct = np.asarray(np.bincount(draws, terms, minlength=len(policy)), np.float64)
    # The softmax adds -p * sum(terms), which vanishes for log p since advantages are centred.
    return direct if of_log else direct - terms.sum() * policy


def _softmax(logits: Floats, out: Floats) -> Floats:
    # Single precision makes this line three times as fast. The logits keep theirs.
    np.exp(np.subtract(logits, logits.max(), out=out), out=out, dtype=np.float32)
    out *= 1 / out.sum()
    return out


class _Adam:
    """With torch's default constants. It works in place, as allocation would double the time."""

    BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8

    def __init__(self, size: int) -> None:
        # Decaying sums; the factors 1 - beta that make them averages are applied on use.
        self._first, self._second = np.zeros((2, size))
        self._steps = 0

    def precondition(self, values: Floats) -> None:
        """Turn a gradient into the step for a learning rate of 1."""
        self._steps += 1
        self._first *= self.BETA1
        self._first += values
        self._second *= self.BETA2
        self._second += np.square(values, out=values)
        first_scale = (1 - self.BETA1) / (1 - self.BETA1**self._steps)
        root_scale = math.sqrt((1 - self.BETA2) / (1 - self.BETA2**self._steps))
        np.sqrt(self._second, out=values)
        values += self.EPSILON / root_scale
        np.divide(self._first, values, out=values)
        values *= first_scale / root_scale


@dataclass(frozen=True, kw_only=True)
class Cell:
    """One group size and gamma: the mean over the seeds after the last step, and their range."""

    group_size: int
    gamma: float
    correct_mass: float
    correct_mass_min: float
    correct_mass_max: float
    retained: float
    retained_min: float
    retained_max: float
    correct_mass_by_step: Floats = field(repr=False)
    retained_by_step: Floats = field(repr=False)


@dataclass(frozen=True)
class Sweep:
    setting: Setting
    seeds: int
    rows: list[Cell]


def sweep(
    setting: Setting, group_sizes: Sequence[int], gammas: Sequence[float], seeds: int
) -> Sweep:
    pairs = list(product(sorted(set(group_sizes)), sorted(set(gammas))))
    for pair in pairs:
        check_group(*pair)
    if seeds < 1:
        raise PasskError(f"--seeds is {seeds}. Give 1 or more.")
    cells = []
    for number, (size, gamma) in enumerate(pairs, 1):
        _log.info(f"Simulating N={size:,}, gamma={gamma:g} ({number} of {len(pairs)})")
        runs = [simulate(setting, size, gamma, seed) for seed in range(seeds)]
        mass = np.array([run.correct_mass for run in runs])
        retained = np.array([run.retained for run in runs])
        cells.append(
            Cell(
                group_size=size,
                gamma=gamma,
                correct_mass=float(mass[:, -1].mean()),
                correct_mass_min=float(mass[:, -1].min()),
                correct_mass_max=float(mass[:, -1].max()),
                retained=float(retained[:, -1].mean()),
                retained_min=float(retained[:, -1].min()),
                retained_max=float(retained[:, -1].max()),
                correct_mass_by_step=mass.mean(axis=0),
                retained_by_step=retained.mean(axis=0),
            )
        )
    return Sweep(setting, seeds, cells)


def sweep_document(sweep: Sweep) -> Document:
    setting, rows = sweep.setting, sweep.rows

    def column(header: str, name: str) -> list[Column]:
        spans = [_span(row, name) for row in rows]
        means = Column(header, [points(getattr(row, name)) for row in rows])
        return [means, Column("seeds", spans)] if sweep.seeds > 1 else [means]

    return [
        Paragraph(
            f"{setting.actions:,} actions, {setting.correct:,} correct   "
            f"{counted(setting.steps, 'step')}   {counted(sweep.seeds, 'seed')}",
            "title",
        ),
        Paragraph(
            f"In points, after the last step. The correct mass starts at "
            f"{points(rows[0].correct_mass_by_step[0])}. Retained is the share of that starting "
            "mass which the same actions still hold."
        ),
        Table(
            [
                names_column("group size", [f"{row.group_size:,}".rjust(10) for row in rows]),
                Column("gamma", [f"{row.gamma:g}" for row in rows]),
                *column("correct mass", "correct_mass"),
                *column("retained", "retained"),
            ]
        ),
    ]


def _span(row: Cell, name: str) -> str:
    return f"{points(getattr(row, f'{name}_min'))} to {points(getattr(row, f'{name}_max'))}"
