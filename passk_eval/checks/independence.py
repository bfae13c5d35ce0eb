"""Signs that a source's samples are copies of each other.

A model with few answers has one right text, or the same few, and favours some of its texts. A cache
hands out whichever texts it happened to draw, right or wrong, about equally often.
"""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from passk_eval.conditions import of_episodes
from passk_eval.evaluation import BenchmarkCounts, Health, Ints
from passk_eval.notices import Notice
from passk_eval.selection import name_benchmarks
from passk_eval.stats.dependence import chi_square_z, common_factor, counts_look_doubled

_OF_TEXTS = ("distinct", "distinct_correct", "repeated_texts", "long_repeats", "equal_pairs")
_FEWEST_PROBLEMS = 4
_FEWEST_REPEATS = 20
_UNEVEN_Z = 3.0


def independence_notices(label: str, benchmarks: Sequence[BenchmarkCounts]) -> Iterator[Notice]:
    benchmarks = [each for each in benchmarks if not is_random(each)]
    evidence = [(cache_evidence(x.n, x.health, stopped=bool(x.stop_rule)), x) for x in benchmarks]
    cached = [each for kind, each in evidence if kind == "plain"]
    copied = [x for kind, x in evidence if kind or are_copies(x) or _some_are_copies(x)]
    doubled = [x for x in benchmarks if not x.stop_rule and counts_look_doubled(x.n, x.c)]
    if cached:
        texts = np.median(np.concatenate([each.health.distinct for each in cached]))
        n = np.median(np.concatenate([each.n for each in cached]))
        yield Notice(
            "cached_replies",
            f"On {name_benchmarks(cached)}, {label} repeats {texts:,.0f} distinct texts a problem "
            f"in {n:,.0f} samples, right and wrong ones alike, so most are copies. Switch off the "
            "server's response cache or fixed seed, or remove the rows that were written twice.",
        )
    elif copied:
        yield Notice(
            "copies",
            f"On {name_benchmarks(copied)}, the samples of {label} look like copies, so the "
            "intervals are too narrow. Check for temperature 0, one seed for all, or a response "
            "cache; for greedy decoding use -n 1.",
        )
    elif doubled:
        yield Notice(
            "counted_twice",
            f"On {name_benchmarks(doubled)}, every count of {label} is a multiple of "
            f"{common_factor(doubled[0].n, doubled[0].c)}, as if the rows were written twice or "
            "more. Remove the copies.",
        )


def is_random(benchmark: BenchmarkCounts) -> bool:
    """Known to be sampled afresh each time. Copies then mean a model that is sure of itself."""
    return bool(benchmark.drawing.random) and not _is_greedy(benchmark)


def _is_greedy(benchmark: BenchmarkCounts) -> bool:
    return benchmark.conditions.get("temperature") == 0 or benchmark.conditions.get("top_k") == 1


def are_copies(benchmark: BenchmarkCounts) -> bool:
    n, c, distinct = benchmark.n, benchmark.c, benchmark.health.distinct
    if of_episodes(benchmark.conditions):
        long_repeats = benchmark.health.long_repeats
        if _is_greedy(benchmark):
            return bool((n > 1).any())
        # A short gate meets few problems twice, and two brief episodes may well be the same.
        if (n - 1).sum() < _FEWEST_REPEATS and (long_repeats is None or not long_repeats.any()):
            return False
        if distinct is None:  # If the runner fixes its own seed, no problem has two outcomes.
            return bool(((c == 0) | (c == n)).all() and 0 < c.sum() < n.sum())
    if distinct is not None:
        return bool((n > 1).any() and (distinct[n > 1] == 1).mean() >= 0.9)
    # Without texts: many problems, some always solved, the others never, and none between.
    return bool(
        benchmark.stop_rule is None
        and len(n) >= 20
        and n.min() >= 8
        and 0 < (c == n).sum() == len(n) - (c == 0).sum() < len(n)
    )


def _some_are_copies(benchmark: BenchmarkCounts) -> bool:
    """A cache of some prompts: they have one text, and the others no repeat. A model has shades."""
    health = benchmark.health
    if health.distinct is None:
        return False
    telling = benchmark.n >= 4
    if health.unanswered is not None:
        telling &= health.unanswered < benchmark.n  # A model may well give up in the same words.
    n, distinct = benchmark.n[telling], health.distinct[telling]
    single, varied = (distinct == 1).sum(), (distinct == n).sum()
    return bool(single >= max(2, len(n) / 20) and varied >= 0.9 * (len(n) - single))


def cache_evidence(
    n: Ints, health: Health, *, stopped: bool = False
) -> Literal["plain", "possible"] | None:
    """Whether a few texts were handed out again and again, or written down several times.

    Where sampling `stopped` at right answers, only the unsolved problems can show that.
    """
    known = [getattr(health, name) for name in _OF_TEXTS]
    if any(each is None for each in known):
        return None
    repeating = (known[0] >= 2) & (8 * known[-1] >= n)
    if repeating.sum() < max(_FEWEST_PROBLEMS, (n >= 3).sum() / 4):
        return None
    most_texts, most_right = known[0].max(), known[1].max()
    n, texts, right, repeated, long_repeats, pairs = (each[repeating] for each in (n, *known))
    squares, single = n + 2 * pairs, texts - repeated
    even = _are_even(n, texts, squares)
    long = 2 * long_repeats.sum() > (n - texts).sum()
    exactly_even = (texts * squares == n**2).mean() >= 0.9
    several_right = (right >= 2).sum() >= max(2, (right >= 1).sum() / 4)
    commonest = int(np.bincount(texts, n >= 3 * texts).argmax())
    all_seen = n >= 3 * max(commonest, 4)
    usual = all_seen & (texts == commonest)
    fixed = usual.sum() >= max(_FEWEST_PROBLEMS, 0.85 * all_seen.sum(), len(n) / 2)

    if exactly_even and several_right and (np.median(texts) >= 6 or _varies(right)):
        return "plain"
    if fixed and _varies(right[usual]) and (even or long):
        return "plain"
    # A model's right texts come on top of its wrong ones; a cache's take their places.
    pooled = long or (most_texts == commonest and most_right >= 2)
    if stopped and usual.sum() >= max(_FEWEST_PROBLEMS, 0.85 * all_seen.sum()) and even and pooled:
        return "possible"
    signs = (
        fixed,
        even and np.median(n / texts) >= (1.5 if long else 8),
        # A cache that only sometimes hits: a few texts come again and again, and the rest once.
        np.median(single / repeated) >= 2
        and np.median((n - single) / repeated) >= 4
        and _are_even(n - single, repeated, squares - single),
        # Some of the rows were written twice.
        ((pairs == repeated) & (texts >= 8)).mean() >= 0.9,
    )
    return "possible" if several_right and _varies(right) and any(signs) else None


def _are_even(samples: Ints, texts: Ints, squares: Ints) -> bool:
    """By Pearson's test that each of a problem's texts is equally likely."""
    return chi_square_z((texts * squares / samples - samples).sum(), (texts - 1).sum()) < _UNEVEN_Z


def _varies(values: Ints) -> bool:
    return len(values) - int(np.bincount(values).max()) >= max(2, len(values) / 5)
