"""Every warning that can travel with a result, declared once, with what it does to the gate."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum


class Effect(Enum):
    """What the gate does on meeting a warning, before any test. A refusal is exit code 2."""

    NONE = "goes on"
    REFUSES = "refuses"
    MISMATCH = "refuses unless --allow names the difference"
    NEEDS_NAMES = "refuses unless -b names the benchmarks"
    BREAKS_NAMES = "refuses if -b names the benchmarks"


class Retest(Enum):
    """How a pass is tested again. Each value ends the refusal "The gate would pass only"."""

    ACROSS_PROBLEMS = "by counting copies as samples"
    COUNTED_ONCE = "by counting copies of rows as samples"
    FIXED_PROBLEMS = "by counting samples as problems"
    LESS_THE_LUCK = "by a gain that missing problems could explain"
    WITHOUT_TINY = "by weights that nobody chose"
    BLANKS_COUNTED = "by counting failed replies as wrong"
    WITH_MISSING_WRONG = "by a gain that missing samples could explain"
    WITH_MISSING_RIGHT = "by a gain that the base's missing samples could explain"


class Needs(Enum):
    """Which samples of a sequential gate can show a warning. A game's length depends on luck."""

    ANY = "all that were read"
    FIRSTS = "each game's first"
    BLOCK = "a block of its own, with as many for each problem"


@dataclass(frozen=True)
class Kind:
    effect: Effect = Effect.NONE
    retest: Retest | None = None
    waiver: str = ""
    """The name that --allow takes for it."""
    needs: Needs = Needs.ANY
    gives_way_to: tuple[str, ...] = ()
    """Warnings that say the same more plainly."""


KINDS = {
    # The choice of k and of the test
    "k_left_out": Kind(),
    "test_changed": Kind(),
    "small_pilot": Kind(),
    # A verdict
    "earlier_tries": Kind(),
    "not_confirmed": Kind(),
    "few_problems": Kind(),
    "no_variation": Kind(),
    "identical": Kind(),
    "truncated_could_explain": Kind(),
    "unanswered_could_explain": Kind(),
    "timed_out_could_explain": Kind(),
    "unboxed_could_explain": Kind(),
    "judge_only": Kind(),
    # The samples of one source
    "truncated": Kind(needs=Needs.FIRSTS),
    "unanswered": Kind(needs=Needs.FIRSTS),
    "timed_out": Kind(needs=Needs.FIRSTS),
    "unreadable_results": Kind(),
    "no_sandbox": Kind(),
    "uneven_n": Kind(gives_way_to=("right_rows_first", "wrong_rows_first")),
    "copies": Kind(retest=Retest.ACROSS_PROBLEMS, needs=Needs.BLOCK),
    "counted_twice": Kind(
        retest=Retest.COUNTED_ONCE,
        needs=Needs.BLOCK,
        gives_way_to=("repeated_samples", "cached_replies"),
    ),
    "cached_replies": Kind(Effect.REFUSES, needs=Needs.BLOCK, gives_way_to=("repeated_samples",)),
    "looks_stopped": Kind(Effect.REFUSES),
    "failed_replies": Kind(Effect.REFUSES),
    "blank_replies": Kind(retest=Retest.BLANKS_COUNTED),
    "redrawn": Kind(),
    "cut_replies": Kind(Effect.REFUSES),
    # Sources side by side
    "settings_differ": Kind(Effect.MISMATCH, waiver="settings"),
    "budget_ignored": Kind(Effect.MISMATCH, waiver="ignored-budget"),
    "prompts_differ": Kind(Effect.MISMATCH, waiver="problem-prompts"),
    "details_differ": Kind(Effect.MISMATCH, waiver="details"),
    "not_checked": Kind(),
    "tiny_benchmark": Kind(retest=Retest.WITHOUT_TINY),
    "own_settings": Kind(),
    "engine_differs": Kind(),
    "grader_versions_differ": Kind(Effect.REFUSES),
    "golds_differ": Kind(Effect.MISMATCH, waiver="golds"),
    "paired_by_position": Kind(Effect.MISMATCH, waiver="paired-by-order"),
    "paired_by_text": Kind(),
    "problems_left_out": Kind(),
    "chosen_problems": Kind(retest=Retest.LESS_THE_LUCK),
    "problems_differ": Kind(),
    # Runs
    "context_limits_budget": Kind(),
    "mixed_engines": Kind(),
    "limited": Kind(Effect.BREAKS_NAMES),
    "problems_changed": Kind(Effect.REFUSES),
    "unchecked_grades": Kind(Effect.MISMATCH, waiver="old-grades"),
    "unfinished": Kind(Effect.REFUSES),
    # Result files
    "left_out": Kind(Effect.NEEDS_NAMES),
    "missing_samples": Kind(Effect.REFUSES),
    "mixed_models": Kind(Effect.REFUSES),
    "repeated_seed": Kind(Effect.REFUSES),
    "joined_folders": Kind(),
    "training_seeds": Kind(Effect.REFUSES),
    "biased_order": Kind(Effect.REFUSES),
    "right_rows_first": Kind(retest=Retest.WITH_MISSING_WRONG, gives_way_to=("looks_stopped",)),
    "wrong_rows_first": Kind(retest=Retest.WITH_MISSING_RIGHT, gives_way_to=("looks_stopped",)),
    "repeated_samples": Kind(Effect.REFUSES),
    "reused_numbers": Kind(),
    "repeated_problems": Kind(retest=Retest.FIXED_PROBLEMS),
    "texts_differ": Kind(Effect.MISMATCH, waiver="several-texts"),
    "no_finish_reason": Kind(),
    "empty_responses": Kind(),
    "judge_unused": Kind(),
    "no_judgement": Kind(),
    "doubtful_cells": Kind(),
    # Studies
    "seeds_not_covered": Kind(),
    "not_seeds": Kind(),
    "uncorrected": Kind(),
    # Commands that give no verdict
    "unreadable_run": Kind(),
    "unreadable_verdict": Kind(),
    "unreadable_step": Kind(),
    "best_of_many": Kind(),
    "budget_not_reached": Kind(),
    "counts_only": Kind(),
    "unmeasured_rates": Kind(),
}


@dataclass(frozen=True)
class Notice:
    """A warning on a result. Programs match `code`; `message` is for people."""

    code: str
    message: str

    def __post_init__(self) -> None:
        if self.code not in KINDS:
            raise LookupError(f"the warning {self.code} does not say what it does to the gate")

    @property
    def kind(self) -> Kind:
        return KINDS[self.code]

    @property
    def effect(self) -> Effect:
        return self.kind.effect

    @property
    def waiver(self) -> str:
        return self.kind.waiver


@dataclass(frozen=True)
class Finding(Notice):
    """A warning on a comparison, with what a gate needs to act on it."""

    sides: frozenset[int] = field(default=frozenset(), repr=False)
    """Those whose own samples show it: 0 is the base, and 1 the candidate."""
    difference: str = field(default="", repr=False)
    """The name that --allow takes, where a code covers several differences."""

    @property
    def waiver(self) -> str:
        return self.difference or self.kind.waiver


def without_asked(notices: Sequence[Notice]) -> list[Notice]:
    """For people, `own_settings` says all about the differences that were asked for."""
    asked = [x for each in notices if each.code == "own_settings" for x in each.waiver.split(",")]
    return [
        each
        for each in notices
        if each.code == "own_settings"
        or not any(f"{each.waiver}.".startswith(f"{x}.") for x in asked if x)
    ]
