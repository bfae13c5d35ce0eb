"""A graded source, whatever it came from: what scoring and comparing start from."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from passk_eval.notices import Notice

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Origin = Literal["run", "tool", "plain"]
"""Who drew the samples: we, by a plan made beforehand; another tool; or the file does not say."""

UNNAMED_BENCHMARK = "all"
"""The benchmark of a file that names none. It pairs with the other side's only benchmark."""


@dataclass(frozen=True)
class StopRule:
    """A problem was sampled until its `after`-th correct sample, at least `floor` times."""

    after: int
    planned_n: int
    floor: int = 0


@dataclass(frozen=True, kw_only=True)
class Drawing:
    """What a run recorded while it drew a benchmark's samples. `None` means unknown."""

    random: bool | None = None
    """The engine is ours, or has passed the probe for randomness."""
    seeds_repeat: bool | None = None
    """A seed gives the same sample again."""
    budget_chosen: bool | None = None
    """The user gave the token budget."""
    set_aside: int = 0
    """Samples that are stored and do not count, since an interruption could have chosen them."""


@dataclass(frozen=True, kw_only=True)
class Health:
    """Per problem, how many of the counted samples had each trait. `None` means unknown."""

    truncated: Ints | None = None
    truncated_correct: Ints | None = None
    unanswered: Ints | None = None
    unreadable: Ints | None = None
    timed_out: Ints | None = None
    unboxed: Ints | None = None
    unboxed_correct: Ints | None = None
    judge_only: Ints | None = None
    """Correct on the word of a plug-in's judge model, and not by its rules."""
    tokens: Ints | None = None
    """Generated tokens, summed."""
    redrawn: Ints | None = None
    """The answer to a retry, after a try that the server may have begun."""
    redrawn_correct: Ints | None = None

    # Of programs alone.
    wrong: Ints | None = None
    exception: Ints | None = None
    syntax_error: Ints | None = None
    out_of_memory: Ints | None = None

    distinct: Ints | None = None
    """The number of different response texts."""
    distinct_correct: Ints | None = None
    repeated_texts: Ints | None = None
    """Those that occur more than once."""
    equal_pairs: Ints | None = None
    """Pairs of samples with the same text."""
    long_repeats: Ints | None = None
    """Samples that repeat a long text."""

    failed: Ints | None = None
    """No content and no tokens, or a finish reason which says that the server gave up."""
    blank: Ints | None = None
    """Other wrong samples that may be a server's failure: empty, reasoning alone, or an error."""
    at_limit: Ints | None = None
    """Ended by a limit, says the finish reason."""
    cut_early: Ints | None = None
    """Those of them that are well short of the budget."""
    over_budget: Ints | None = None
    """Longer than the budget allows."""
    longest: Ints | None = None
    """The tokens of the longest sample."""
    at_longest: Ints | None = None
    """Wrong samples of just that many tokens, where lengths vary."""
    longest_text: Ints | None = None
    """In bytes."""


EXPORTED_HEALTH = (
    "truncated", "blank", "failed", "timed_out", "unreadable", "redrawn", "redrawn_correct",
    "over_budget", "tokens", "truncated_correct", "judge_only",
)  # fmt: skip
"""What exported counts carry, so that a pass on them is retested as it would be on the samples."""


@dataclass(frozen=True, kw_only=True)
class BenchmarkOutline:
    """What is known of a benchmark before any sample: problem `ids[i]` is to have `n[i]`."""

    name: str
    ids: tuple[str, ...]
    n: Ints
    stop_rule: StopRule | None = None
    texts: tuple[str, ...] | None = None
    golds: tuple[str, ...] | None = None
    conversations: tuple[str, ...] | None = None
    """As JSON: in a run, the messages that a problem brought along; in a file, all that the model
    saw. "" where there are none."""
    details: tuple[Mapping[str, Any], ...] | None = None
    """What the grader was given besides the gold. A long value stands as its digest."""
    digests: tuple[Mapping[str, Any], ...] | None = None
    """In exported counts, what stands for the texts, golds, conversations and details."""
    origin: Origin = "plain"
    natural_ids: bool = True
    """False when the source had no ids and these were made up: pair by text and gold."""
    conditions: Mapping[str, Any] = field(default_factory=dict)
    """The record that conditions.py describes."""
    notices: tuple[Notice, ...] = ()
    """Faults that the counts alone no longer show."""

    @property
    def can_be_sampled(self) -> bool:
        """Whether it is a run of ours, and not a file that came from one."""
        return self.origin == "run" and self.digests is None


@dataclass(frozen=True, kw_only=True)
class BenchmarkCounts(BenchmarkOutline):
    """Problem `ids[i]` has `n[i]` samples, `c[i]` of them correct.

    With a stopping rule, those are the counts at the stopping point, its last sample included.
    """

    c: Ints
    health: Health = field(default_factory=Health)
    drawing: Drawing = Drawing()
    slices: tuple[str, ...] | None = None
    """With --by, each problem's slice, such as "level=3"."""


@dataclass(frozen=True, slots=True, kw_only=True)
class GradedSample:
    benchmark: str
    id: str
    index: int
    outcome: str
    """A value of `grading.grade.Outcome`."""
    answer: str | None = None
    response: str | None = None
    finish_reason: str | None = None
    tokens: int | None = None

    @property
    def correct(self) -> bool:
        return self.outcome == "correct"


SampleReader = Callable[[str, Collection[str] | None, bool], Iterator[GradedSample]]
"""Streams the counted samples of (benchmark, these ids or all, whether text is wanted)."""


@dataclass(frozen=True, kw_only=True)
class Outline:
    """A source without its scores: enough to pair it, and to refuse it before a model loads."""

    label: str
    """The source as the user named it."""
    benchmarks: tuple[BenchmarkOutline, ...]
    notices: tuple[Notice, ...] = ()
    identity: str | None = None
    """Equal for two sources that hold the very same samples."""
    provenance: Mapping[str, Any] = field(default_factory=dict)
    """JSON facts for reports that need not match: format, fingerprint, engine, training step."""
    named: Collection[str] = ()
    """What the user gave to -b."""
    unreadable_is_wrong: bool = False
    """Whether the user has agreed that programs without a verdict count as wrong."""

    def noting(self, *notices: Notice) -> Self:
        return replace(self, notices=(*self.notices, *notices))


@dataclass(frozen=True, kw_only=True)
class Evaluation(Outline):
    benchmarks: tuple[BenchmarkCounts, ...]
    samples: SampleReader | None = None
    """`None` for a source that holds counts alone."""

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the counts, and no way back to the files."""
        return vars(self) | {"samples": None}
