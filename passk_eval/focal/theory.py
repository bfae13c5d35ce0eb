"""Why rare correct solutions die out: the tail-miss probability, and one step of a softmax."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from passk_eval.arguments import checked
from passk_eval.errors import PasskError

_ROUNDING = 1e-12


@checked
def tail_miss(success_rate: ArrayLike, rare_mass: ArrayLike, group_size: ArrayLike) -> Any:
    """The chance that a group has mixed rewards, yet no sample from a rare correct subset.

    Such a group updates the policy, against that subset. With success rate mu, rare mass tau and
    group size N, it is (1 - tau)^N - (mu - tau)^N - (1 - mu)^N. Arrays broadcast; numbers give a
    float.
    """
    given = (success_rate, rare_mass, group_size)
    try:
        mu, tau, size = np.broadcast_arrays(*(np.asarray(x, dtype=np.float64) for x in given))
    except (TypeError, ValueError):
        raise PasskError("tail_miss takes numbers, or arrays of them that broadcast.") from None
    _require(mu, (mu >= 0) & (mu <= 1), "the success rate", "Give a fraction from 0 to 1")
    _require(
        tau,
        (tau >= 0) & (tau <= mu + _ROUNDING),
        "the rare mass",
        "It is a part of the success rate, so give a fraction from 0 up to that",
    )
    whole = np.isfinite(size) & (size >= 1) & (size == np.floor(size))
    _require(size, whole, "the group size", "Give a whole number, 1 or more")
    tau = np.minimum(tau, mu)
    chance = (1 - tau) ** size - (mu - tau) ** size - (1 - mu) ** size
    chance = np.where(size == 1, 0.0, chance.clip(0, 1))
    return chance if chance.ndim else float(chance)


@checked
def unsampled_mass_change(
    probabilities: ArrayLike,
    correct: ArrayLike,
    sampled: ArrayLike,
    *,
    learning_rate: float,
    correct_reward: float = 1.0,
    wrong_reward: float = -1.0,
) -> float:
    """The first-order change in the mass of the correct actions that a group did not sample.

    `probabilities` is a softmax policy, `correct` a mask over its actions, and `sampled` the
    group's N draws as indices. The step is dz_i = (learning_rate / N) p_i (R_i - S), where R is 0
    for an unsampled action and S is the sum of p R. The unsampled correct mass Qu then changes by

        (learning_rate / N) [-S Upos2 - Qu ((Rc - S) A2 + (Rw - S) B2 - S U2)]

    where Rc and Rw are the two rewards, and A2, B2, U2 and Upos2 are the sums of p^2 over the
    sampled correct, sampled wrong, unsampled, and unsampled correct actions.
    """
    try:
        p, is_correct = np.asarray(probabilities, dtype=np.float64), np.asarray(correct, float)
        draws = np.asarray(sampled)
    except (TypeError, ValueError):
        raise PasskError("probabilities, correct and sampled must be rows of numbers.") from None
    if p.ndim != 1 or not (p >= 0).all() or not np.isclose(p.sum(), 1, atol=1e-4):
        raise PasskError("probabilities must be one row of numbers, 0 or more, that sum to 1.")
    if is_correct.shape != p.shape or not np.isin(is_correct, (0, 1)).all():
        raise PasskError(f"correct must hold True or False for each of the {len(p):,} actions.")
    indices = draws.ndim == 1 and draws.size and draws.dtype.kind in "iu"
    if not indices or draws.min() < 0 or draws.max() >= len(p):
        raise PasskError(f"sampled must list the drawn actions, as indices from 0 to {len(p) - 1}.")

    is_correct = is_correct.astype(bool)
    seen = np.bincount(draws, minlength=len(p)) > 0
    hit, missed, wrong = p[seen & is_correct], p[~seen & is_correct], p[seen & ~is_correct]
    baseline = correct_reward * hit.sum() + wrong_reward * wrong.sum()
    mean_logit_change = (
        (correct_reward - baseline) * (hit @ hit)
        + (wrong_reward - baseline) * (wrong @ wrong)
        - baseline * (p[~seen] @ p[~seen])
    )
    change = -baseline * (missed @ missed) - missed.sum() * mean_logit_change
    return float(learning_rate / len(draws) * change)


def _require(values: NDArray[np.float64], valid: NDArray[np.bool_], name: str, remedy: str) -> None:
    if not valid.all():
        raise PasskError(f"{name} is {values[~valid].flat[0]:g}. {remedy}.")
