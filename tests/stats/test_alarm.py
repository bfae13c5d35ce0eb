"""The evidence of a fall, and the games that it rests on."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

from benchmarks.watch_alarm import simulated_watch
from passk_eval.analysis.watch import last_row
from passk_eval.criteria import Alarm
from passk_eval.stats.betting import evidence_of_a_fall, looks_at


@pytest.mark.parametrize("margin", [0, 0.2])
def test_by_enumeration_its_mean_is_one_if_each_step_is_at_the_margin(margin):
    chances = [{1: win, -1: win + margin, 0: 1 - 2 * win - margin} for win in (0.1, 0.3, 0, 0.4)]
    mean = 0
    for results in product((1, 0, -1), repeat=len(chances)):
        chance = np.prod([each[x] for each, x in zip(chances, results, strict=True)])
        *earlier, last = (looks_at(np.array([result])) for result in results)
        mean += chance * evidence_of_a_fall(earlier, last, margin)
    assert mean == pytest.approx(1)


def test_a_late_fall_is_found_after_a_long_gain():
    gain, fall = (60, 5, 200), (5, 40, 200)
    assert evidence_of_a_fall([gain] * 50, [fall], 0) > 20
    assert evidence_of_a_fall([gain] * 50, [gain], 0) < 1


def test_no_sample_counts_twice_and_the_next_training_needs_none_of_the_base(tmp_path):
    base = {"large": np.full(12, 0.05), "small": np.array([0.5, 1e-9])}
    alarm = Alarm(k=4, games=300)
    # Steps 2 and 3 are the same weights, and so one run.
    names = ["first", "second", "second"]
    *_, (record, drawn) = simulated_watch(base, [(x, base) for x in names], tmp_path, alarm)

    steps = record.steps
    stored = sum(plan.stored_lengths()[0].sum() for plan in record.base.plans)
    assert sum(each.base.samples for each in steps) <= stored
    assert steps[2].checkpoint != steps[1].checkpoint
    assert drawn.checkpoint > 0.8 * steps[2].checkpoint.samples

    row = last_row(steps, alarm)
    exact = stats.binomtest(steps[2].checkpoint.solved, 300).proportion_ci()
    assert (row.pass_at_k_low, row.pass_at_k_high) == pytest.approx(exact)
    assert row.pass_at_k_low < np.mean([1 - 0.95**4, (1 - 0.5**4) / 2]) < row.pass_at_k_high
    assert row.pass_at_1_low < np.mean([0.05, 0.25]) < row.pass_at_1_high

    others = [(f"other {x}", base) for x in names]
    assert [x.base for _, x in simulated_watch(base, others, tmp_path, alarm)] == [0, 0, 0]
