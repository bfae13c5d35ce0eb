"""Games and bets, against enumeration and against their definition written out plainly."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

from passk_eval.stats import betting
from passk_eval.stats.games import NO, SKIP, UNKNOWN, YES, Match, Rules, Series, game_end


def rules(k, weights=(1,), **more):
    defaults = {"threshold": 0.0, "alpha": 0.05, "seed": 0}
    return Rules(k=k, weights=np.array(weights, float), **defaults | more)


def wealth(results, threshold):
    stakes = (0.8, 0.4, 0.2, 0.1, 0.05)
    return (
        sum(math.prod(1 + f * (d - threshold) / (1 + threshold) for d in results) for f in stakes)
        / 5
    )


def random_tapes(rates, size, seed):
    rng = np.random.default_rng(seed)
    return [[(rng.random(size) < rate).tobytes() for rate in side] for side in rates]


def reader(tapes):
    return lambda side, problem, _: tapes[side][problem]


@pytest.mark.parametrize("k", [1, 2])
def test_two_games_have_the_change_as_mean_and_are_independent_by_enumeration(k):
    rates = Fraction(1, 5), Fraction(2, 3)
    chances = {}
    for base, candidate in itertools.product(itertools.product((0, 1), repeat=2 * k), repeat=2):
        series = Series(rules(k))
        series.play_on(reader([[bytes(base)], [bytes(candidate)]]), 100)
        chance = math.prod(
            rate if correct else 1 - rate
            for rate, tape in zip(rates, (base, candidate), strict=True)
            for correct in tape
        )
        results = tuple(series.results(0, 2).tolist())
        chances[results] = chances.get(results, 0) + chance
    first = {d: sum(p for pair, p in chances.items() if pair[0] == d) for d in (-1, 0, 1)}
    assert first[1] - first[-1] == (1 - rates[0]) ** k - (1 - rates[1]) ** k
    assert chances == {(a, b): first[a] * first[b] for a in first for b in first}


def test_problems_come_up_by_their_weights():
    drawn = Series(rules(1, [3, 0, 1])).problems(0, 40_000)
    assert np.bincount(drawn) / 40_000 == pytest.approx([0.75, 0, 0.25], abs=0.01)


@pytest.mark.parametrize("threshold", [-0.3, 0.0, 0.1])
@pytest.mark.parametrize("rates", [[[0.05, 0.3], [0.5, 0.6]], [[0.9, 0.9], [0.05, 0.1]]])
def test_a_series_ends_at_the_first_game_at_which_a_wealth_reaches_the_goal(rates, threshold):
    series = Series(rules(3, [1, 1], threshold=threshold))
    series.play_on(reader(random_tapes(rates, 3000, 1)), 10**6)
    results = series.results(0, series.games).tolist()
    mirrored = [-d for d in results]
    for games in range(series.games):
        assert max(wealth(results[:games], threshold), wealth(mirrored[:games], -threshold)) < 40
    reached = {"passed": wealth(results, threshold), "failed": wealth(mirrored, -threshold)}
    assert reached[series.ending] >= 40
    low, high = betting.interval(series.tally(series.games), 0.05)
    assert (wealth(results, low), wealth(mirrored, -high)) == pytest.approx((40, 40))


@pytest.mark.parametrize(("win", "loss"), [(0.5, 0.5), (0.01, 0.01), (0.3, 0.1), (0.9, 0.0)])
def test_the_chance_of_ever_passing_at_the_threshold_is_within_half_alpha(win, loss):
    """Exactly, over all 3^200 sequences."""
    wins, losses = np.indices((201, 201))
    alive, passed = np.zeros((201, 201)), 0.0
    alive[0, 0] = 1
    for games in range(1, 201):
        alive = (1 - win - loss) * alive + win * np.roll(alive, 1, 0) + loss * np.roll(alive, 1, 1)
        at = alive > 1e-14
        shown = betting.shown_above(betting.Tally(wins[at], losses[at], games), win - loss, 0.05)
        passed += alive[at][shown].sum()
        alive[at] *= ~shown
    assert passed <= 0.025


@pytest.mark.parametrize("budget", [2, 300, 2000, 10**6])
@pytest.mark.parametrize("guard", [-0.3, 0.2])
def test_the_standing_does_not_depend_on_the_order_in_which_samples_become_known(budget, guard):
    checks = [rules(8, [1, 1, 2], too_small=0.03), rules(1, [1, 1, 2], threshold=guard, seed=1)]
    tapes = random_tapes([[0.02, 0.1, 0.5], [0.1, 0.2, 0.5]], 4000, 2)
    at_once = Match([Series(each) for each in checks], budget)
    assert at_once.play_on(reader(tapes))
    assert at_once.samples <= budget
    for seed in range(3):
        whole = np.array([[list(tape) for tape in side] for side in tapes], np.uint8)
        known_from = np.arange(4000) + np.random.default_rng(seed).integers(0, 99, whole.shape)
        match, clock = Match([Series(each) for each in checks], budget), 0
        while not match.standing.ending:
            clock += 7 + 30 * seed
            known = np.where(known_from < clock, whole, UNKNOWN).astype(np.uint8)
            match.play_on(reader([[tape.tobytes() for tape in side] for side in known]))
        assert match.standing == at_once.standing


def test_a_game_that_skips_samples_is_the_game_on_the_others():
    rng = np.random.default_rng(0)
    for _ in range(200):
        tape = rng.choice([NO, YES, SKIP], 80, p=[0.55, 0.05, 0.4]).astype(np.uint8)
        kept = np.flatnonzero(tape != SKIP)
        assert game_end(tape.tobytes(), 0, 8) == kept[game_end(tape[kept].tobytes(), 0, 8) - 1] + 1
