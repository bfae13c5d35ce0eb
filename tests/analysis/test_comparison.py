import numpy as np
import pytest

from passk_eval.analysis.comparison import compare_pairing
from passk_eval.checks.pairing import pair_up
from passk_eval.criteria import Method
from passk_eval.errors import PasskError
from passk_eval.evaluation import StopRule
from passk_eval.stats.counts import holm
from passk_eval.stats.power import simulate_run
from tests.evaluations import benchmark, evaluation, sampled

RATES = np.geomspace(0.0005, 0.6, 40)


def compared(base, candidate, k=None, *, pool=False, curve=False, **method):
    base, candidate = (x if isinstance(x, list) else [x] for x in (base, candidate))
    pairing = pair_up(evaluation("old", *base), evaluation("new", *candidate))
    return compare_pairing(pairing, k, Method(pool=pool, **method), curve=curve)


def codes(comparison):
    return {notice.code for notice in comparison.warnings}


def run(n, gain=1.0, seed=0, name="toy", rates=RATES, **rest):
    return benchmark(sampled(rates * gain, n, seed), n, name, **rest)


def stopped_run(rule, gain=1.0, seed=0):
    counts = simulate_run(RATES * gain, rule.planned_n, rule, np.random.default_rng(seed))
    return benchmark(counts.c, counts.n, stop_rule=rule)


@pytest.mark.parametrize(
    ("n", "other_n", "k", "test", "ks"),
    [
        (1024, 512, None, "subsample", [1, 256]),
        (1024, 511, None, "calibrated", [1, 256]),
        (1024, 1024, [1, 257], "calibrated", [1, 257]),
        (1024, 255, None, "calibrated", [1]),
    ],
)
def test_the_default_is_the_papers_test_only_where_it_is_sound(n, other_n, k, test, ks):
    comparison = compared(run(n), run(other_n, seed=1), k)
    assert (comparison.test, [row.k for row in comparison.rows]) == (test, ks)
    assert ("test_changed" in codes(comparison)) == (test == "calibrated")
    assert ("k_left_out" in codes(comparison)) == (ks == [1])


@pytest.mark.parametrize(
    ("n", "k", "remedy"), [(300, 1, "-m 150"), (300, 256, "-n 512"), (600, 400, "-n 800 -m 400")]
)
def test_asking_for_an_unsound_test_is_refused_with_flags_that_would_do(n, k, remedy):
    with pytest.raises(PasskError, match=f"--test calibrated or {remedy}\\.$"):
        compared(run(n, origin="run"), run(n, origin="run"), k, test="subsample")


@pytest.mark.parametrize(("k", "test"), [(256, "subsample"), (400, "calibrated")])
def test_a_result_file_is_never_told_to_use_n(k, test):
    with pytest.raises(PasskError) as refusal:
        compared(run(300), run(1024, origin="run"), k, test=test)
    assert "-n" not in str(refusal.value)


def test_a_k_above_one_problems_n_is_refused():
    with pytest.raises(PasskError, match="problem 1 of toy in new has n=8"):
        compared(benchmark([1, 1]), benchmark([1, 1], n=[1024, 8]), 16)


def test_the_average_is_unweighted_and_pooling_is_by_problem():
    base = [benchmark([0], 10, "small"), benchmark([0, 0, 0], 10, "large")]
    candidate = [benchmark([8], 10, "small"), benchmark([0, 0, 0], 10, "large")]
    (average,) = compared(base, candidate).overall
    (pooled,) = compared(base, candidate, pool=True).rows
    assert (average.benchmark, average.difference) == ("average", pytest.approx(0.4))
    assert (pooled.benchmark, pooled.difference) == ("pooled", pytest.approx(0.2))


def test_the_average_of_subsamples_has_the_averaged_variance():
    base, candidate = (
        [run(1024, seed=s + i, name=name) for i, name in enumerate("ab")] for s in (0, 2)
    )
    first, second, average = (row.high - row.low for row in compared(base, candidate, 1).rows)
    assert average == pytest.approx(np.hypot(first, second) / 2, rel=0.03)


def test_the_calibrated_p_value_stands_beside_the_papers():
    sides = run(1024), run(1024, 1.03, seed=1)
    beside = [row.p_calibrated for row in compared(*sides).rows]
    assert beside == [row.p_value for row in compared(*sides, test="calibrated").rows]


def test_a_row_depends_on_the_seed_and_not_on_other_rows_or_the_order_of_problems():
    base, candidate = run(1024), run(1024, seed=1)
    (row,) = compared(base, candidate, 16).rows
    backwards = benchmark(base.c[::-1], ids=base.ids[::-1])
    again = compared(backwards, candidate, [1, 16]).rows[1]
    assert (again.low, again.high, again.p_value) == (row.low, row.high, row.p_value)
    assert compared(base, candidate, 16, seed=1).rows[0].p_value != row.p_value


def test_holm_covers_every_row_and_decides_the_verdict():
    base = [benchmark([20] * 10, 100, name) for name in "abc"]
    candidate = [
        benchmark([c] * 10, 100, name) for name, c in zip("abc", (24, 20, 16), strict=True)
    ]
    plain, corrected = (compared(base, candidate, correction=x).rows for x in ("none", "holm"))
    assert [row.p_value for row in corrected] == holm([row.p_value for row in plain])
    assert (plain[0].verdict, corrected[0].verdict) == ("better", "inconclusive")


@pytest.mark.parametrize("other_rule", [None, StopRule(16, 1024), StopRule(8, 512, 64)])
def test_stopped_counts_are_tested_under_their_rule(other_rule):
    candidate = stopped_run(other_rule, 1.6, seed=1) if other_rule else run(1024, 1.6, seed=1)
    comparison = compared(stopped_run(StopRule(16, 1024)), candidate, curve=True, alpha=0.005)
    assert (comparison.test, comparison.rows[0].verdict) == ("calibrated", "better")
    for row in comparison.rows:
        truth = ((1 - RATES) ** row.k - (1 - 1.6 * RATES) ** row.k).mean()
        assert row.low < truth < row.high
        assert comparison.curve.points[row.k - 1].base == pytest.approx(row.base)


def test_what_stopping_would_bias_is_refused():
    side = stopped_run(StopRule(4, 300))
    with pytest.raises(PasskError, match="stop early"):
        compared(side, side, 1, test="subsample")
    with pytest.raises(PasskError, match="-k 150 or less"):
        compared(side, side, 256)
    assert [row.k for row in compared(side, side).rows] == [1]
    assert compared(side, side, 256, test="across-problems").rows[0].k == 256


def test_stopped_counts_without_their_rule_are_noticed():
    side = stopped_run(StopRule(16, 1024))
    assert "looks_stopped" in codes(compared(benchmark(side.c, side.n), run(1024), 1))


@pytest.mark.parametrize(
    ("lost_by_base", "lost_by_candidate", "explains"),
    [(15, 0, True), (15, 15, False), (0, 15, False), (1, 0, False)],
)
@pytest.mark.parametrize("trait", ["truncated", "unanswered", "timed_out"])
def test_lost_samples_that_could_explain_a_gain_are_named(
    trait, lost_by_base, lost_by_candidate, explains
):
    base = benchmark([40] * 20, 100, health={trait: [lost_by_base] * 20})
    candidate = benchmark([50] * 20, 100, health={trait: [lost_by_candidate] * 20})
    comparison = compared(base, candidate)
    assert getattr(comparison.rows[0].base_health, trait) == pytest.approx(lost_by_base / 100)
    assert (f"{trait}_could_explain" in codes(comparison)) == explains


def test_copies_are_noticed_by_their_texts_or_their_counts():
    varied = run(16, health={"distinct": [2] * 40})
    assert "copies" not in codes(compared(varied, varied))
    assert "copies" in codes(compared(varied, run(16, health={"distinct": [1] * 40})))
    assert "copies" in codes(compared(varied, benchmark([0, 16] * 20, 16)))


def test_a_verdict_that_a_few_problems_carry_is_flagged():
    base = benchmark([0] * 30)
    assert "few_problems" in codes(compared(base, benchmark([500] * 2 + [0] * 28)))
    assert "few_problems" not in codes(compared(base, benchmark([500] * 30)))


def test_a_change_that_is_spread_over_many_problems_is_not_called_a_handful():
    # 25 problems gain and 22 lose as much, so that any three add up to the whole change.
    base, candidate = benchmark([400] * 47), benchmark([700] * 25 + [100] * 22)
    comparison = compared(base, candidate, 1, test="calibrated")
    assert comparison.rows[0].verdict == "better" and "few_problems" not in codes(comparison)


def test_the_papers_test_is_flagged_where_the_calibrated_one_does_not_confirm_it():
    base = benchmark([0] * 60, 1024)
    comparison = compared(
        base, benchmark([1024] + [0] * 59, 1024), 256, alpha=0.001, test="subsample"
    )
    assert comparison.rows[0].verdict == "better"
    assert "not_confirmed" in codes(comparison)


@pytest.mark.parametrize(
    "flags", [{"alpha": 0}, {"alpha": 95}, {"alpha": float("nan")}, {"m": 0}, {"iterations": 39}]
)
def test_senseless_settings_are_refused(flags):
    with pytest.raises(PasskError, match=f"-{next(iter(flags))}"):
        Method(**flags)


def test_rows_become_a_flat_frame():
    frame = compared(run(16, health={"truncated": [4] * 40}), run(16)).to_frame()
    assert frame.loc[0, "base_truncated"] == 0.25
