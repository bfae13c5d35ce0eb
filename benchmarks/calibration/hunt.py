"""A search for the exact tie on which a test raises the most false alarms.

A tie is a few groups of alike problems, each with its true pass@k under the base and under the
candidate. The search starts from known hard cases and random ones, and mutates the worst. What it
finds is measured again on fresh samples, since a maximum over noisy trials overstates.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from benchmarks.calibration.trials import finds_difference, rates_of, remembering
from benchmarks.calibration.worlds import fixed
from passk_eval.evaluation import StopRule

_SCREENING = 400
_PARENTS, _FINALISTS = 5, 3

Group = tuple[int, float, float]
"""Problems, the base's pass@k on each, and the candidate's."""

_SPARSE_TIES: list[tuple[Group, ...]] = [
    ((2, 0.5, 0.0), (1, 0.0, 1.0)),
    ((4, 0.25, 0.0), (1, 0.0, 1.0)),
    ((4, 0.5, 0.0), (2, 0.0, 1.0)),
    ((10, 0.3, 0.0), (3, 0.0, 1.0)),
    ((10, 0.7, 1.0), (3, 1.0, 0.0)),
    ((28, 1 / 14, 0.0), (2, 0.0, 1.0)),
    ((50, 0.02, 0.0), (1, 0.0, 1.0)),
    ((100, 0.05, 0.0), (5, 0.0, 1.0)),
    ((28, 13 / 14, 1.0), (2, 1.0, 0.0)),
]


@dataclass(frozen=True)
class Design:
    n: int
    k: int
    stop_after: int | None = None


@dataclass(frozen=True)
class Tie:
    design: Design
    groups: tuple[Group, ...]

    def false_alarms(self, test: str, repetitions: int, seed: int) -> float:
        n, k, after = self.design.n, self.design.k, self.design.stop_after
        sizes, *levels = (np.array(column) for column in zip(*self.groups, strict=True))
        base, candidate = (np.repeat(1 - (1 - level) ** (1 / k), sizes) for level in levels)
        rule = StopRule(after, n) if after else None
        world = fixed(base, candidate, n, (rule, rule))
        trial = remembering(finds_difference(test, k))
        return rates_of({test: trial}, world, repetitions, seed)[test]


def hunt(test: str, designs: list[Design], *, tries: int, repetitions: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    found: dict[Tie, float] = {}

    def pick(options: list[Any]) -> Any:
        return options[rng.integers(len(options))]

    starts = [Tie(design, groups) for groups in _SPARSE_TIES for design in designs]
    starts += [Tie(pick(designs), _random_groups(rng)) for _ in range(tries // 2)]
    for tie in starts:
        found[tie] = tie.false_alarms(test, _SCREENING, len(found))
    for _ in range(tries - tries // 2):
        parent = pick(sorted(found, key=found.__getitem__)[-_PARENTS:])
        child = replace(parent, groups=_mutated(parent.groups, rng))
        if rng.random() < 0.2:
            child = replace(child, design=pick(designs))
        found[child] = child.false_alarms(test, 2 * _SCREENING, len(found))
    finalists = sorted(found, key=found.__getitem__)[-_FINALISTS:]
    confirmed = {tie: tie.false_alarms(test, repetitions, 10**6) for tie in finalists}
    worst = max(confirmed, key=confirmed.__getitem__)
    return {
        "test": test,
        "ties_tried": len(found),
        "repetitions": repetitions,
        "false_alarms": confirmed[worst],
        **asdict(worst.design),
        "groups": [
            {"problems": size, "base": round(base, 4), "candidate": round(candidate, 4)}
            for size, base, candidate in worst.groups
        ],
    }


def _random_groups(rng: np.random.Generator) -> tuple[Group, ...]:
    while True:
        groups = [
            (int(np.exp(rng.uniform(0, 3.4))), _random_level(rng), _random_level(rng))
            for _ in range(rng.integers(2, 4))
        ]
        if tied := _balanced(groups):
            return tied


def _random_level(rng: np.random.Generator) -> float:
    return float(np.clip(rng.uniform(-0.5, 1.5), 0, 1))


def _mutated(groups: tuple[Group, ...], rng: np.random.Generator) -> tuple[Group, ...]:
    def nudged(level: float) -> float:
        return float(np.clip(level + rng.normal(0, 0.08) * (rng.random() < 0.3), 0, 1))

    while True:
        changed = [
            (max(1, round(size * np.exp(rng.normal(0, 0.3)))), nudged(base), nudged(candidate))
            for size, base, candidate in groups
        ]
        if tied := _balanced(changed):
            return tied


def _balanced(groups: list[Group]) -> tuple[Group, ...] | None:
    """The first group's base is solved for, so that the sides tie exactly."""
    (size, _, candidate), *rest = groups
    base = candidate + sum(count * (after - before) for count, before, after in rest) / size
    return ((size, base, candidate), *rest) if 0 <= base <= 1 else None
