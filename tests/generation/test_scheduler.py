import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.simulated_engine import Gpu, Machine, SimulatedReplica, draw_from, replay
from passk_eval.errors import PasskError
from passk_eval.evaluation import StopRule
from passk_eval.models.engine import Died, Finished, Sample
from passk_eval.stats.counts import stopping_point


def steady(slots, **others):
    """A GPU on which a token takes a second, however many samples it runs."""
    speeds = {"step_seconds": 1, "cached_token_seconds": 0, "token_seconds": 0, "stride": 1}
    return Gpu(max_seqs=slots, **({"load_seconds": 0} | speeds | others))


@settings(max_examples=80)
@given(
    seed=st.integers(0, 10**6),
    n=st.integers(1, 60),
    after=st.none() | st.integers(2, 8),
    floor=st.integers(0, 70),
    slots=st.lists(st.integers(1, 40), min_size=1, max_size=3),
    delay=st.integers(0, 6),
    death=st.integers(1, 12),
)
def test_every_needed_sample_arrives_once(seed, n, after, floor, slots, delay, death):
    rng = np.random.default_rng(seed)
    correct = rng.random((5, n)) < np.array([[0], [0.05], [0.3], [0.8], [1]])
    lengths = rng.integers(1, 6, correct.shape)
    machine, steps = Machine(), itertools.count()
    gpus = [steady(each, load_seconds=rng.integers(8)) for each in slots]
    replicas = [SimulatedReplica(machine, gpu, draw_from(lengths)) for gpu in gpus]
    rule = StopRule(after, n, floor) if after else None

    def kill_one():
        if next(steps) == death and len(replicas) > 1:
            replicas[0].post(Died("killed."))
            replicas[0].post(Finished([Sample(0, 0, "late", "stop", 1)]))

    arrivals = replay(machine, replicas, correct, rule, delay, kill_one)
    assert arrivals.max() == 1
    for verdicts, arrived in zip(correct, arrivals, strict=True):
        assert arrived[: stopping_point(verdicts, rule) if rule else n].all()


def test_the_queue_stays_full():
    lengths, machine = np.random.default_rng(0).integers(1, 30, (20, 256)), Machine()
    replica = SimulatedReplica(machine, steady(32), draw_from(lengths))
    replay(machine, [replica], np.zeros(lengths.shape, bool))
    assert lengths.sum() / (32 * machine.seconds) > 0.98


def test_work_goes_to_whichever_replica_is_free():
    machine, draw = Machine(), draw_from(np.ones((10, 200), int))
    fast, slow = (SimulatedReplica(machine, steady(8, step_seconds=s), draw) for s in (1, 4))
    replay(machine, [slow, fast], np.zeros((10, 200), bool))
    assert 3.5 < fast.started / slow.started < 4.5


def test_a_problem_that_is_always_solved_costs_no_more_than_its_r_samples():
    machine = Machine()
    replica = SimulatedReplica(machine, steady(16), draw_from(np.full((200, 1024), 3)))
    replay(machine, [replica], np.ones((200, 1024), bool), StopRule(16, 1024), 2)
    assert replica.started <= 200 * 16 + 2 * 16


@pytest.mark.parametrize("n", [64, 1024])
def test_replicas_that_load_at_different_speeds_share_problems_of_unequal_length(n):
    rng, machine = np.random.default_rng(0), Machine()
    lengths = rng.lognormal(np.log(800) + rng.normal(0, 0.6, (30, 1)), 0.4, (30, n)).astype(int)
    replicas = [SimulatedReplica(machine, Gpu(), draw_from(lengths), i / 7) for i in range(8)]
    replay(machine, replicas, np.zeros(lengths.shape, bool))
    assert all(replica.started for replica in replicas)
    if n == 1024:
        assert np.mean([r.busy_seconds / (machine.seconds - r.ready_at) for r in replicas]) > 0.9


def test_work_is_not_kept_for_long_for_replicas_that_never_load():
    def seconds(absent):
        machine, draw = Machine(), draw_from(np.full((4, 16), 100))
        gpus = [steady(64), *[steady(64, load_seconds=1e9)] * absent]
        replicas = [SimulatedReplica(machine, gpu, draw) for gpu in gpus]
        replay(machine, replicas, np.zeros((4, 16), bool))
        return machine.seconds

    assert seconds(absent=7) <= 2 * seconds(absent=0)


def abort(times, reason="abort"):
    """The indexes that were asked for, and how often the one sample was handed on."""
    machine, asked = Machine(), []

    def draw(request):
        asked.extend(request.indexes)
        return [Sample(0, 0, "", reason if len(asked) <= times else "stop", 1)]

    replica = SimulatedReplica(machine, steady(1), draw)
    return asked, replay(machine, [replica], np.zeros((1, 1), bool)).sum()


@pytest.mark.parametrize("reason", ["abort", "error", "preempted"])
def test_a_sample_that_the_engine_gave_up_is_asked_for_again_and_never_stored(reason):
    assert abort(2, reason) == ([0, 0, 0], 1)


def test_a_sample_that_always_aborts_is_an_error():
    with pytest.raises(PasskError, match="'abort' 3 times"):
        abort(99)
