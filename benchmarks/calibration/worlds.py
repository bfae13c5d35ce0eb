"""Pairs of checkpoints whose true difference is known. Each world yields one comparison a call."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from passk_eval.evaluation import StopRule
from passk_eval.stats.counts import Counts, Paired
from passk_eval.stats.estimators import Floats
from passk_eval.stats.power import plausible_rates, shifted, simulate_run, true_pass_at_k

World = Callable[[np.random.Generator], Paired]
Rules = tuple[StopRule | None, StopRule | None]

FULL: Rules = (None, None)


def rates_behind(counts: Counts, seed: int = 0) -> Floats:
    return plausible_rates(counts, 1, np.random.default_rng(seed))[0]


def moved_to(rates: Floats, base: Floats, k: int, gain: float) -> Floats:
    """`rates` with one constant added to every logit, so that pass@k is the base's plus `gain`."""
    target = min(true_pass_at_k(base, k).mean() + gain, 1 - 1e-6)
    return shifted(
        rates,
        brentq(lambda shift: true_pass_at_k(shifted(rates, shift), k).mean() - target, -40, 40),
    )


def fixed(base: Floats, candidate: Floats, n: int, rules: Rules = FULL) -> World:
    return lambda rng: Paired(
        simulate_run(base, n, rules[0], rng), simulate_run(candidate, n, rules[1], rng)
    )


def gaining(counts: Counts, n: int, k: int, gain: float, rules: Rules = FULL) -> World:
    """Fresh base rates each time, so that no one lucky draw of them decides the power."""

    def draw(rng: np.random.Generator) -> Paired:
        base = plausible_rates(counts, 1, rng)[0]
        return fixed(base, moved_to(base, base, k, gain), n, rules)(rng)

    return draw


def swapped(rates: Floats) -> Floats:
    """The rarest problems trade rates with the easiest, which ties at every k."""
    order = np.argsort(rates)
    traded = np.empty_like(rates)
    traded[order] = rates[order[::-1]]
    return traded


def split(real: Counts, n: int) -> World:
    """Two disjoint sets of n of each problem's real samples."""

    def draw(rng: np.random.Generator) -> Paired:
        first = rng.hypergeometric(real.c, real.n - real.c, n)
        second = rng.hypergeometric(real.c - first, real.n - real.c - (n - first), n)
        sizes = np.full_like(real.n, n)
        return Paired(Counts(sizes, first), Counts(sizes, second))

    return draw
