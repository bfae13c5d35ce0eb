"""What counts after an interruption, against the order in which a server was asked."""

import itertools
import json
import os
import random
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import passk_eval
from benchmarks.simulated_engine import Gpu
from benchmarks.simulated_model import SimulatedModel, simulated_time
from passk_eval.generation.sampler import finish_all
from passk_eval.generation.session import Session
from passk_eval.models.engine import Died, Request
from passk_eval.runs.reading import evaluate_run
from passk_eval.runs.run import open_run
from tests.fake_server import Answer, FakeServer, completion, error
from tests.stored_runs import assert_each_sample_once, parts_of, run_folders, samples_of

PROGRAM = (
    "from passk_eval.cli.main import run; from passk_eval.generation import recorder;"
    "recorder.STORE_EVERY_SECONDS = 0.05; run()"
)
PROBLEMS, N = 3, 20
STUCK = 10
"""The request that the server never finishes."""


class Scripted(FakeServer):
    """Numbers its requests. Each text holds what it was drawn from: a seed, or that number."""

    def __init__(self):
        super().__init__({"base": 0.2, "model": 0.5})
        self.heeds_seeds, self.terse = False, False
        self.stuck = self.last = None
        self.at_last = lambda: None
        self._numbers = itertools.count()
        self.script = self._answer

    def _answer(self, body, tries):
        number = next(self._numbers)
        if number == self.last:
            answer = self.at_last()
            if answer:
                return answer
        source = body["seed"] if self.heeds_seeds else number
        right = random.Random(source).random() < self.rates[body["model"]]
        text = (
            f"\\boxed{{{int(right)}}}" if self.terse else f"Draw {source}: \\boxed{{{int(right)}}}"
        )
        held = self.last is not None and (number == self.stuck or number >= self.last)
        return Answer(completion(body, text), delay=60 if held else 0)

    def interrupt(self, at_last, last=40):
        """One long request, then short ones, and then nothing more."""
        self.stuck, self.last, self.at_last = STUCK, last, at_last

    def recover(self):
        self.stuck = self.last = None
        self.seen.clear()


@pytest.fixture
def server():
    served = Scripted()
    yield served
    served.stop()


@pytest.fixture
def flags(cli, server):
    rows = [{"id": i, "problem": f"Problem {i}", "answer": "1"} for i in range(PROBLEMS)]
    Path("sums.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return ["-b", "sums.jsonl", "--server", server.url, "--concurrency", "2", "--workers", "1"]


@pytest.fixture
def generate(cli, flags):
    return lambda *more: cli("generate", "model", *flags, "-n", N, "--format", "json", *more)


def terminate():
    os.kill(os.getpid(), signal.SIGTERM)


def draws(run):
    """What the samples that count were drawn from."""
    samples = evaluate_run(open_run(run), "", ["sums"], passk_eval.Options()).samples
    return {int(re.search(r"\d+", each.response)[0]) for each in samples("sums", None, True)}


def drawing(cli, run):
    return json.loads(cli("score", run, "--format", "counts").out.splitlines()[0])["drawing"]


def assert_only_earlier_ones_count(run):
    early = {draw for draw in draws(run) if draw < 40}
    # Two requests that are sent together can reach the server in either order.
    assert set(range(STUCK - 2)) <= early <= set(range(STUCK + 3)) - {STUCK}


@pytest.mark.parametrize("how", ["signal", "server"])
def test_samples_begun_after_an_abandoned_one_are_drawn_again_and_kept(cli, generate, server, how):
    server.interrupt(terminate if how == "signal" else lambda: error(400))
    assert generate().code == 2
    (run,) = run_folders()
    kept = {part: part.read_bytes() for part in parts_of(run)}
    stored = len(samples_of(run))
    assert stored > STUCK + 5
    assert json.loads((run / "sums/interruptions.json").read_text())["abandoned"]

    server.recover()
    resumed = generate("--resume")
    assert resumed.code == 0, resumed.err
    assert_only_earlier_ones_count(run)
    assert all(part.read_bytes() == content for part, content in kept.items())
    facts = drawing(cli, run)
    assert facts["seeds_repeat"] is False
    assert facts["set_aside"] == len(samples_of(run)) - PROBLEMS * N > 0
    assert f"drawing {facts['set_aside']} samples again" in resumed.err

    server.recover()
    assert generate("--resume").code == 0
    assert not server.sampled


def test_a_kill_gives_no_notice_and_leaves_no_bias(generate, flags, server):
    server.interrupt(lambda: None)
    command = [sys.executable, "-c", PROGRAM, "generate", "model", *flags, "-n", str(N)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while not any(parts_of(run) and len(samples_of(run)) == 39 for run in run_folders()):
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    server.recover()
    assert generate("--resume").code == 0
    early = {draw for draw in draws(run_folders()[0]) if draw < 40}
    assert early <= set(range(STUCK + 3))


def test_with_seeds_that_repeat_only_the_probe_is_redone(cli, generate, server):
    server.heeds_seeds = True
    server.interrupt(terminate)
    generate()
    (run,) = run_folders()
    stored = len(samples_of(run))
    server.recover()
    assert generate("--resume").json["rows"][0]["new_samples"] == PROBLEMS * N - stored
    assert len(server.sampled) == PROBLEMS * N - stored + 8
    assert_each_sample_once(samples_of(run), PROBLEMS, N)
    assert drawing(cli, run)["seeds_repeat"] is True


@pytest.mark.parametrize("rate", [0.03, 0.5])
def test_texts_that_agree_by_chance_prove_neither_seeds_nor_other_weights(
    cli, generate, server, rate
):
    server.terse, server.rates["model"] = True, rate
    server.interrupt(terminate)
    generate()
    server.recover()
    assert generate("--resume").code == 0
    (run,) = run_folders()
    assert len(samples_of(run)) > PROBLEMS * N


def test_an_unfinished_run_of_an_older_release_is_cut_at_each_problems_gap(generate, server):
    server.interrupt(terminate)
    generate()
    (run,) = run_folders()
    (run / "sums/interruptions.json").unlink()
    server.recover()
    assert generate("--resume").code == 0
    assert not draws(run) & set(range(STUCK + 3, N - 2))


def test_stopping_early_finishes_at_once_and_a_top_up_is_unbiased(cli):
    """The samples past the stopping point are under way when the run ends."""

    class OneRunsLong(IgnoresSeeds):
        def draw(self, request):
            samples = super().draw(request)
            return [x._replace(tokens=8000 if x.position == 6 else 9) for x in samples]

    with simulated_time() as machine:
        options = passk_eval.Options(n=64, stop_after=4)
        model = OneRunsLong("model", {"b": [1] * 10}, machine)
        stopped = sampled(model, options)
        (plan,) = stopped.plans
        doubted, before = plan.in_doubt(), stopped.evaluation().benchmarks[0]
        assert doubted and model.samples > stopped.new_samples.total()
        assert sampled(model, options).new_samples.total() == 0
        (full,) = sampled(model, passk_eval.Options(n=64)).evaluation().benchmarks
        assert full.drawing.set_aside == doubted
        (after,) = sampled(model, options).evaluation().benchmarks
        assert after.n.tolist() == before.n.tolist()


def test_games_do_not_count_what_an_interruption_picked(cli, flags, server):
    gate = ["gate", "model", "base", *flags, "-k", 1, "--test", "sequential", "--format", "json"]
    server.interrupt(terminate)
    assert cli(*gate).code == 2
    assert "unfinished run" in cli(*gate).err
    server.recover()
    assert cli(*gate, "--resume").code == 3
    (run,) = [folder for folder in run_folders() if folder.name.startswith("model")]
    assert cli("generate", "model", *flags, "--resume", "-n", 64).code == 0
    assert_only_earlier_ones_count(run)


class IgnoresSeeds(SimulatedModel):
    _requests = itertools.count(1)

    def draw(self, request):
        task = vars(request.task) | {"first_seed": next(self._requests) << 20}
        return super().draw(Request(type(request.task)(**task), request.indexes))


def sampled(model, options):
    session = Session(model, options, "store")
    session.plan(model.benchmarks())
    finish_all([session])
    return session


@pytest.mark.parametrize("kind", [IgnoresSeeds, SimulatedModel])
def test_a_dead_replica_s_short_samples_count_only_if_seeds_repeat(cli, monkeypatch, kind):
    with simulated_time() as machine:
        model = kind("model", {"b": [0.5] * 10}, machine, gpus=2, gpu=Gpu(max_seqs=32))
        advance, finished = machine.advance, []

        def kill_one():
            if len(machine.loaded) == 2 and model.samples > 300:
                dying = machine.loaded[0]
                finished.append(dying.started - 32)
                dying.close()
                dying.post(Died("it was killed."))
            return advance()

        monkeypatch.setattr(machine, "advance", kill_one)
        (counts,) = sampled(model, passk_eval.Options(n=64)).evaluation().benchmarks
    assert counts.n.tolist() == [64] * 10
    assert counts.drawing.seeds_repeat is (kind is SimulatedModel)
    if kind is SimulatedModel:
        assert counts.drawing.set_aside == 0
    else:
        assert 0 < counts.drawing.set_aside <= finished[0] + 32


def test_a_sample_that_brings_its_verdict_meets_no_grader(cli):
    class Episodes(SimulatedModel):
        def draw(self, request):
            return [x._replace(correct=x.position < 3) for x in super().draw(request)]

    with simulated_time() as machine:
        session = sampled(Episodes("model", {"b": [1, 0]}, machine), passk_eval.Options(n=4))
    assert session.evaluation().benchmarks[0].c.tolist() == [3, 3]
    assert cli("grade", session.run.folder, "--format", "json").json["rows"][0]["correct"] == 6


@pytest.mark.parametrize("heeds_seeds", [True, False])
def test_a_retry_is_recorded_and_so_is_whether_it_was_a_fresh_draw(
    cli, generate, server, heeds_seeds
):
    server.heeds_seeds, answer = heeds_seeds, server.script
    server.script = lambda body, tries: (
        error(502) if body["seed"] % N == 0 and not tries else answer(body, tries)
    )
    assert generate().code == 0
    (run,) = run_folders()
    assert cli("grade", run).code == 0
    rows = [json.loads(x) for x in cli("score", run, "--format", "counts").out.splitlines()]
    assert [row["health"]["redrawn"] for row in rows] == [1] * PROBLEMS
    assert rows[0]["drawing"]["seeds_repeat"] is heeds_seeds


@pytest.mark.parametrize("test", ["calibrated", "sequential"])
@pytest.mark.parametrize("rate", [0.0, 0.1])
def test_other_weights_behind_a_name_get_a_new_run(cli, flags, server, test, rate):
    server.heeds_seeds, server.rates["model"] = True, 0.9
    gate = ["gate", "base", "model", *flags, "-k", 1, "-n", 64, "--test", test, "--resume"]
    gate += ["--format", "json"]
    assert cli(*gate).code == cli(*gate).code == 0
    assert len(run_folders()) == 2
    server.rates["model"] = rate
    swapped = cli(*gate)
    assert swapped.code in (1, 3)
    assert "other weights" in swapped.err
    assert sorted(run.name.split("-")[0] for run in run_folders()) == ["base", "model", "model"]
    assert cli(*gate).json["checks"] == swapped.json["checks"]


def test_other_weights_are_noticed_where_answers_are_terse(generate, server):
    server.heeds_seeds, server.terse, server.rates["model"] = True, True, 0.3
    generate()
    server.rates["model"] = 0
    assert "other weights" in generate("--resume").err


def test_other_weights_are_noticed_by_a_benchmark_that_is_not_asked_for(cli, generate, server):
    server.heeds_seeds = True
    generate()
    server.rates["model"] = 0
    other = ["-b", "other=sums.jsonl", "--server", server.url, "-n", 2, "--resume"]
    assert "other weights" in cli("generate", "model", *other).err
    assert len(run_folders()) == 2


def test_a_run_that_is_named_outright_is_not_continued_by_other_weights(generate, server):
    server.heeds_seeds = True
    generate()
    server.rates["model"] = 0
    refused = generate("--resume", "--out", run_folders()[0], "-n", N + 1)
    assert refused.code == 2
    assert "other weights" in refused.err
    assert len(samples_of(run_folders()[0])) == PROBLEMS * N


def test_texts_that_depend_on_the_load_are_not_taken_for_other_weights(cli, generate, server):
    """As on a GPU: the same text for the same batch, and another for another."""
    busy = threading.Event()

    def answer(body, tries):
        if body["max_tokens"] < 100:
            busy.set()
        return Answer(completion(body, f"{body['seed']} {busy.is_set()} \\boxed{{1}}"))

    server.script = answer
    busy.set()
    generate()
    busy.clear()
    assert generate("--resume").code == 0
    (run,) = run_folders()
    assert drawing(cli, run)["seeds_repeat"] is False


def test_a_corrupt_part_is_no_obstacle_to_the_probe(generate, server):
    server.heeds_seeds = True
    generate()
    (run,) = run_folders()
    (part,) = parts_of(run)
    content = part.read_bytes()
    part.write_bytes(content[:200] + bytes(200) + content[400:])
    assert generate("--resume").code == 0
    assert_each_sample_once(samples_of(run), PROBLEMS, N)


def test_a_run_says_whether_its_budget_was_chosen(cli, generate):
    generate()
    (run,) = run_folders()
    assert drawing(cli, run)["budget_chosen"] is False
    generate("--resume", "--max-tokens", 8192)
    generate("--resume")
    assert drawing(cli, run)["budget_chosen"] is True
