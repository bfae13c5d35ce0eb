"""The table of sample facts. Runs and files both fill it, and health comes from it alone."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from passk_eval.evaluation import Flags, Health, Ints
from passk_eval.finishes import REASONING_ONLY, SHORT_OF_BUDGET, TOOL_CALLS, gave_up, plain_finish
from passk_eval.grading.grade import CODE_FAILURES, Outcome

CODES = {outcome: code for code, outcome in enumerate(Outcome)}
ANSWER_OUTCOMES = (Outcome.UNANSWERED, Outcome.UNREADABLE, Outcome.TIMED_OUT)
PROGRAM_OUTCOMES = (Outcome.UNANSWERED, Outcome.TIMED_OUT, *CODE_FAILURES)

STOPPED, AT_LIMIT, FAILED, BLANK = range(4)
"""How a reply ended. `Health` says what the last three mean."""

_TOKENS_FORGIVEN = 2
# A text that a sampling model seldom writes twice.
_LONG_TOKENS, LONG_BYTES = 64, 256
_FEWEST_LENGTHS = 8
_ERROR_MESSAGE = re.compile(r"\W{0,3}(?:\w{0,30}error|exception|traceback)\b", re.IGNORECASE)


def finish_of(response: str | None, reason: str | None, tokens: int | None) -> int:
    """`None` is what the source does not say."""
    if tokens == 0 and response == "":
        return FAILED
    if reason == REASONING_ONLY or (reason in TOOL_CALLS and not response):
        return BLANK
    if reason is not None:
        plain = plain_finish(reason)
        if plain == "length":
            return AT_LIMIT
        if plain is None and gave_up(reason):
            return FAILED
        # Any other reason that we do not know is a stop string.
        if plain is None and reason.isidentifier():
            return BLANK
    if response is None or len(response) >= LONG_BYTES:
        return STOPPED
    if _ERROR_MESSAGE.match(response):
        return BLANK
    # A model that ends at once draws a token or two. Of a long reply, the text was kept back.
    if not response.strip() and not 0 < (tokens or 0) < len(response) + _LONG_TOKENS:
        return BLANK
    return STOPPED


@dataclass(frozen=True, kw_only=True, eq=False)
class SampleTable:
    """A row for each sample of a benchmark, problem by problem: `n[i]` rows for problem i.

    A column is `None` unless the source has it for every sample.
    """

    n: Ints
    outcome: NDArray[np.int8]
    """One of `CODES`."""
    failures: tuple[Outcome, ...] = ()
    """The outcomes that this judge tells from other wrong ones."""
    budgets: Ints | None = None
    """The tokens that each problem was allowed."""
    finish: NDArray[np.int8] | None = None
    tokens: NDArray[np.int32] | None = None
    text_hash: NDArray[np.uint32] | None = None
    text_bytes: NDArray[np.int32] | None = None
    truncated: Flags | None = None
    unboxed: Flags | None = None
    judged: Flags | None = None
    redrawn: Flags | None = None

    @property
    def correct(self) -> Flags:
        return self.outcome == CODES[Outcome.CORRECT]

    def health(self) -> Health:
        correct = self.correct
        flags = {str(each): self.outcome == CODES[each] for each in self.failures}
        for name in ("truncated", "unboxed", "redrawn"):
            column = getattr(self, name)
            if column is not None:
                flags[name] = column
                flags[f"{name}_correct"] = column & correct
        if self.judged is not None:
            flags["judge_only"] = self.judged & correct
        if self.finish is not None:
            flags["failed"] = self.finish == FAILED
            flags["blank"] = (self.finish == BLANK) & ~correct
            flags["at_limit"] = self.finish == AT_LIMIT
        counts = {name: sums(self.n, values) for name, values in flags.items()}
        return Health(**counts, **self._lengths(), **self._budget_kept(), **self._repeats())

    def _lengths(self) -> dict[str, Ints]:
        counts = {}
        if self.text_bytes is not None:
            counts["longest_text"] = _by_problem(np.maximum, self.n, self.text_bytes)
        if self.tokens is not None:
            longest = _by_problem(np.maximum, self.n, self.tokens)
            at_longest = np.zeros_like(longest)
            if len(np.unique(self.tokens[:4096])) > _FEWEST_LENGTHS:
                there = self.tokens == np.repeat(longest.astype(np.int32), self.n)
                at_longest = sums(self.n, there & ~self.correct)
            counts["tokens"] = sums(self.n, self.tokens)
            counts["longest"] = longest
            counts["at_longest"] = at_longest
        return counts

    def _budget_kept(self) -> dict[str, Ints]:
        if self.budgets is None:
            return {}
        budgets = np.repeat(self.budgets.astype(np.float32), self.n)
        counts = {}
        lengths = self.text_bytes  # A text has no more tokens than bytes.
        if self.tokens is not None:
            lengths = self.tokens
            counts["over_budget"] = sums(self.n, self.tokens > budgets + _TOKENS_FORGIVEN)
        if lengths is not None and self.finish is not None:
            short = (lengths > 0) & (lengths < SHORT_OF_BUDGET * budgets)
            counts["cut_early"] = sums(self.n, short & (self.finish == AT_LIMIT))
        return counts

    def _repeats(self) -> dict[str, Ints]:
        if self.text_hash is None:
            return {}
        n = self.n
        # One sortable number: the problem, the hash, whether it is long, whether it is right.
        keys = np.repeat(np.arange(len(n), dtype=np.int64) << 32, n)
        keys |= self.text_hash
        keys <<= 2
        keys |= self.correct
        if self.text_bytes is not None:
            keys[self.text_bytes >= LONG_BYTES] |= 2
        elif self.tokens is not None:
            keys[self.tokens >= _LONG_TOKENS] |= 2
        keys.sort()
        repeated, extra = np.unique(keys[1:][keys[1:] == keys[:-1]], return_counts=True)

        def total(weights: Ints) -> Ints:
            return np.bincount(repeated >> 34, weights, len(n)).astype(np.int64)

        return {
            "distinct": n - total(extra),
            "distinct_correct": sums(n, self.correct) - total(extra * (repeated & 1)),
            "repeated_texts": total(np.ones_like(extra)),
            "equal_pairs": total(extra * (extra + 1) // 2),
            "long_repeats": total(extra * (repeated >> 1 & 1)),
        }


def sums(n: Ints, values: NDArray[np.bool_ | np.integer]) -> Ints:
    """By problem, of values that come problem by problem."""
    return _by_problem(np.add, n, values)


def _by_problem(join: np.ufunc, n: Ints, values: NDArray[np.bool_ | np.integer]) -> Ints:
    results = np.zeros(len(n), np.int64)
    if len(values):
        starts = np.cumsum(n) - n
        results[n > 0] = join.reduceat(values, starts[n > 0], dtype=np.int64)
    return results
