"""What a test and a gate are told besides their sources.

Each field is a keyword of the public function, and the flag of that name in cli/statistics.py.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral
from typing import Literal, NamedTuple, get_args

from passk_eval.errors import PasskError, name_some
from passk_eval.options import MOST_SAMPLES

Ks = int | Sequence[int] | None
TestName = Literal["subsample", "calibrated", "across-problems"]
GateTest = Literal[TestName, "sequential"]
Correction = Literal["none", "holm"]
CheckName = Literal["min-gain", "no-worse", "max-truncated", "max-length-ratio"]

MOST_ITERATIONS = 10_000_000
MOST_BUDGET = 1_000_000_000
_SMALLEST_ALPHA = 1e-6


@dataclass(frozen=True, kw_only=True)
class TestSettings:
    """Those that a comparison and a gate share."""

    m: int = 256
    iterations: int = 50_000
    alpha: float = 0.05
    seed: int = 0
    pool: bool = False
    common: bool = False


@dataclass(frozen=True, kw_only=True)
class Method(TestSettings):
    """How a comparison is tested."""

    test: TestName | None = None
    """`None` takes the paper's test where it is sound, and the calibrated one elsewhere."""
    correction: Correction = "none"

    def __post_init__(self) -> None:
        if self.test is not None:
            check_choice("--test", self.test, get_args(TestName))
        check_choice("--correction", self.correction, get_args(Correction))
        check_alpha(self.alpha)
        if self.m < 1:
            raise PasskError(f"-m must be 1 or more; got {self.m}.")
        if self.seed < 0:
            raise PasskError(f"--seed must be 0 or more; got {self.seed}.")
        fewest = math.floor(2 / self.alpha) if self.test in (None, "subsample") else 1
        if not fewest <= self.iterations <= MOST_ITERATIONS:
            raise PasskError(
                f"--iterations must be from {fewest:,} to {MOST_ITERATIONS:,} at "
                f"--alpha {self.alpha:g}; got {self.iterations:,}."
            )


class Target(NamedTuple):
    """A check on pass@k: the change must exceed the threshold, which is a fraction."""

    name: CheckName
    k: int
    threshold: float
    benchmark: str | None
    """`None` for the average."""


@dataclass(frozen=True, kw_only=True)
class Criteria(TestSettings):
    """All that a gate is told besides its sources."""

    k: int = 256
    min_gain: float = 0.0
    no_worse: Mapping[int | str, float] = field(default_factory=dict)
    """By K for the average, by "BENCHMARK:K" for one benchmark, and by "each:K" for every one."""
    max_truncated: float | None = None
    max_length_ratio: float | None = None
    test: GateTest = "subsample"
    budget: int | None = None
    resolution: float | None = None
    allow: Sequence[str] = ()
    allow_mismatch: bool = False

    def __post_init__(self) -> None:
        asked_ks([self.k, *(guarded(key)[1] for key in self.no_worse)])
        check_choice("--test", self.test, get_args(GateTest))
        self.method()
        if self.test != "sequential" and (self.budget, self.resolution) != (None, None):
            raise PasskError(
                "--budget and --resolution are for --test sequential. Add it, or leave them out."
            )
        if self.test == "sequential" and max(self.ks) > MOST_SAMPLES:
            raise PasskError(f"k is {max(self.ks):,}. Give a value from 1 to {MOST_SAMPLES:,}.")
        if self.budget is not None and not 2 <= self.budget <= MOST_BUDGET:
            raise PasskError(
                f"--budget is a number of samples from 2 to {MOST_BUDGET:,}; got {self.budget}."
            )
        if self.resolution is not None and not 0 < self.resolution < 100:
            raise PasskError(
                f"--resolution is in points, above 0 and below 100; got {self.resolution}."
            )
        if not -100 < self.min_gain < 100:
            raise PasskError(f"--min-gain is in points, between -100 and 100; got {self.min_gain}.")
        for k, margin in self.no_worse.items():
            if not 0 <= margin < 100:
                raise PasskError(
                    f"the margin of --no-worse is the drop that you accept, from 0 to under 100 "
                    f"points, as in 1:0.5; got {k}:{margin:g}."
                )
        if self.max_truncated is not None and not 0 <= self.max_truncated <= 100:
            raise PasskError(
                f"--max-truncated is a percentage from 0 to 100; got {self.max_truncated}."
            )
        if self.max_length_ratio is not None and not 0.001 <= self.max_length_ratio <= 1000:
            raise PasskError(
                "--max-length-ratio is the candidate's mean length over the base's, from 0.001 to "
                f"1,000, such as 1.2; got {self.max_length_ratio}."
            )

    @property
    def ks(self) -> list[int]:
        return sorted({self.k, *(guarded(key)[1] for key in self.no_worse)})

    def targets(self, benchmarks: Sequence[str]) -> list[Target]:
        """The checks on pass@k, for a gate on these benchmarks: first those on their average."""
        margins: dict[tuple[str, int], float] = {}
        for key, margin in self.no_worse.items():
            named, k = guarded(key)
            for name in _chosen(named, benchmarks):
                margins[name, k] = min(margin, margins.get((name, k), margin))
        targets = [Target("min-gain", self.k, self.min_gain / 100, None)]
        for (name, k), margin in sorted(margins.items()):
            targets.append(Target("no-worse", k, (0.0 - margin) / 100, name or None))
        return targets

    @property
    def waivers(self) -> list[str]:
        given = [self.allow] if isinstance(self.allow, str) else self.allow
        return [waiver_name(name) for each in given for name in each.split(",")]

    def allows(self, difference: str) -> bool:
        """`grader` covers `grader.boxed-only`."""
        return any(f"{difference}.".startswith(f"{name}.") for name in self.waivers)

    def method(self) -> Method:
        """Games need none of a fixed test's settings but alpha and the seed."""
        test = "calibrated" if self.test == "sequential" else self.test
        shared = {each.name: getattr(self, each.name) for each in fields(TestSettings)}
        return Method(test=test, **shared)


@dataclass(frozen=True, kw_only=True)
class PickCriteria(Criteria):
    """Those of the gate that tests the winner, and what choosing it may cost."""

    test: GateTest = "sequential"
    resolution: float | None = 2.0
    choosing_budget: int | None = None

    def __post_init__(self) -> None:
        if self.test != "sequential":
            raise PasskError("pick tests its winner with the sequential gate. Leave out --test.")
        super().__post_init__()


def guarded(key: int | str) -> tuple[str, int]:
    """The benchmark, which is "" for the average, and the k of a key of `no_worse`."""
    if not isinstance(key, str):
        return "", key
    name, _, k = key.rpartition(":")
    if not (k.strip().isdecimal() and len(k) < 12):
        raise PasskError(f"no_worse is keyed by K, 'BENCHMARK:K' or 'each:K'; got {key!r}.")
    return name.strip(), int(k)


def _chosen(named: str, benchmarks: Sequence[str]) -> Sequence[str]:
    if named == "each":
        return benchmarks
    if not named or named in benchmarks:
        return [named]
    alike = [name for name in benchmarks if name.casefold() == named.casefold()]
    if not alike:
        raise PasskError(
            f"--no-worse names {named}, which is not among the gate's benchmarks: "
            f"{name_some(benchmarks, 12)}. Name one of those, or add it with -b."
        )
    return alike


@dataclass(frozen=True, kw_only=True)
class Alarm:
    """All that a watch is told besides its sources."""

    k: int = 256
    games: int = 200
    margin: float = 0.0
    alpha: float = 0.05
    seed: int = 0
    pool: bool = False
    allow: Sequence[str] = ()
    once: bool = False
    keep_going: bool = False

    def __post_init__(self) -> None:
        self.criteria()
        if not 2 <= self.games <= MOST_SAMPLES:
            raise PasskError(f"--games is from 2 to {MOST_SAMPLES:,} a step; got {self.games:,}.")
        if not 0 <= self.margin < 100:
            raise PasskError(
                f"--margin is the fall that you accept, from 0 to under 100 points; got "
                f"{self.margin:g}."
            )

    def criteria(self) -> Criteria:
        """Those of a gate that would refuse the same comparisons."""
        shared = {name: getattr(self, name) for name in ("k", "alpha", "seed", "pool", "allow")}
        return Criteria(test="sequential", **shared)


def waiver_name(setting: str) -> str:
    """Spelled as a flag is: "request_fields typical_p" becomes request-fields.typical-p."""
    return ".".join(setting.replace("_", "-").replace(",", "-").split())


def asked_ks(k: Ks) -> tuple[int, ...] | None:
    if k is None:
        return None
    ks = list(k) if isinstance(k, Iterable) else [k]
    if not ks or not all(isinstance(each, Integral) and each >= 1 for each in ks):
        raise PasskError(f"k must be whole numbers from 1 up, as in -k 1,256; got {k!r}.")
    return tuple(sorted({int(each) for each in ks}))


def check_alpha(alpha: float) -> None:
    if not _SMALLEST_ALPHA <= alpha <= 0.5:
        raise PasskError(
            f"--alpha is an error rate from {_SMALLEST_ALPHA:g} to 0.5, such as 0.05; got {alpha}."
        )


def check_choice(flag: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise PasskError(f"{flag} is one of {', '.join(choices)}; got {value!r}.")
