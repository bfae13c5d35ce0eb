"""Simulated training runs: each problem's success rate at the base and at every step.

The base has the rates of the paper's Qwen2.5-7B under GRPO, with 0.6 of its pass@1. From step to
step the problems' difficulties drift and pass@1 rises to the paper's. Each step's logits are then
shifted, to give it the stated gain in pass@256.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import brentq

from benchmarks.sequential_gate import FIRST, Rates, fitted, gain, published
from passk_eval.stats.power import shifted

_FIRST_PASS_1 = 0.6
_KEPT_VARIANCE = 0.99


def training_run(gains: Sequence[float], seed: int) -> tuple[Rates, list[Rates]]:
    """The base and the steps. Gains are fractions."""
    rng = np.random.default_rng([seed, 4])
    models: list[Rates] = [{} for _ in range(len(gains) + 1)]
    for row in published()[FIRST]:
        pass_1, pass_k = (float(row[f"plain_pass{k}"]) / 100 for k in (1, 256))
        z = rng.standard_normal(int(row["problems"]))
        for rates, share in zip(models, np.linspace(_FIRST_PASS_1, 1, len(models)), strict=True):
            rates[row["benchmark"]] = fitted(z, share * pass_1, pass_k)
            drift = rng.standard_normal(len(z))
            z = np.sqrt(_KEPT_VARIANCE) * z + np.sqrt(1 - _KEPT_VARIANCE) * drift
    base, *steps = models
    return base, [_with_gain(base, *each) for each in zip(steps, gains, strict=True)]


def _with_gain(base: Rates, step: Rates, wanted: float) -> Rates:
    def moved(shift: float) -> Rates:
        return {name: shifted(rates, shift) for name, rates in step.items()}

    return moved(brentq(lambda shift: gain(base, moved(shift)) - wanted, -20, 20, xtol=1e-7))
