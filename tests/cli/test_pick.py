"""`pick`, on a scripted server and on tiny real checkpoints."""

import json
import random
import re
import shlex
import shutil
from collections import Counter
from pathlib import Path

import pytest

import passk_eval
from passk_eval.models import local_model
from passk_eval.models.engine import Ready
from tests.fairness.cases import write_problems
from tests.fake_server import Answer, FakeServer, completion, error
from tests.thread_engine import Asked, ThreadReplica
from tests.tiny_models import save_variant

PROBLEMS = 20
STEPS = ["step1", "step2", "step3", "step4", "step5"]


class Steps(FakeServer):
    """A model solves so many of the problems, each at its rate."""

    def __init__(self):
        super().__init__(dict(zip(["base", *STEPS], [0.2, 0.1, 0.3, 0.8, 0.4, 0.2], strict=True)))
        self.reach, self.tokens, self.cut = {}, {}, {}

    def properly(self, body, **more):
        name, number = body["model"], int(re.search(r"Say (\d+)", json.dumps(body))[1])
        rng = random.Random(body["seed"])
        right = rng.random() < self.rates[name] and number % 100 < self.reach.get(name, PROBLEMS)
        text = f"Try {body['seed']}: \\boxed{{{number + (not right)}}}"
        finish = "length" if not right and rng.random() < self.cut.get(name, 0) else "stop"
        return Answer(completion(body, text, finish, self.tokens.get(name, 50)))

    def seeds(self, name):
        return [each.body["seed"] for each in self.sampled if each.body["model"] == name]


@pytest.fixture
def server():
    served = Steps()
    yield served
    served.stop()


@pytest.fixture
def served(cli, server):
    write_problems(size=PROBLEMS)
    flags = ["--server", server.url, "-b", "say.jsonl", "-n", 100, "--max-tokens", 500]
    return [*flags, "--concurrency", 8, "--workers", 1]


@pytest.fixture
def pick(cli, served):
    def run(*flags, steps=STEPS, format="json"):
        return cli("pick", "base", *steps, *served, "-k", 1, "--format", format, *flags)

    return run


def codes(finished):
    return [each["code"] for each in finished.json["warnings"]]


def test_the_best_is_picked_and_gated_on_other_samples(cli, pick, served, server):
    done = pick()
    result = done.json
    assert (done.code, result["picked"], result["candidate"]) == (0, "step3", "step3")
    ranking = result["ranking"]
    assert [row["rounds"] for row in ranking] == [3, 3, 2, 1, 1]
    assert ranking[0]["source"] == "step3" and {row["source"] for row in ranking} == {*STEPS}
    for row in ranking[1:]:
        assert row["low"] <= server.rates[row["source"]] - 0.8 <= row["high"]
    choosing = result["choosing"]
    assert choosing["budget"] == 100 * PROBLEMS // 5
    assert 0.95 * 400 <= choosing["samples"] == sum(row["games"] for row in ranking) <= 400
    assert choosing["new_samples"] + result["cost"]["new_samples"] == len(server.sampled)
    seeds = [each.body["seed"] for each in server.sampled]
    assert len(set(seeds)) == len(seeds)

    # The plain gate finds the verdict's samples, and none of those that chose.
    flags = ["-k", 1, "--test", "sequential", "--resolution", 2, "--resume", "--format", "json"]
    gate = cli("gate", "base", "step3", *served, *flags, "--no-generate").json
    assert gate.keys() == result.keys() - {"picked", "ranking", "choosing"}
    assert gate["checks"] == result["checks"] and "earlier_tries" not in str(gate["warnings"])
    stored = {
        row["checkpoint"]: row["samples"] for row in cli("runs", "--format", "json").json["rows"]
    }
    assert stored.keys() == {"base", "step3"}
    assert sum(stored.values()) == result["cost"]["new_samples"]
    lucky = next(Path("results/runs/.choosing").glob("step3-*"))
    assert "samples that pick chose by" in cli("score", lucky, "-n", 1).err


def test_the_runner_up_gets_no_second_try(cli, pick, served, server):
    server.rates["base"] = 1.0
    done = pick(format="table")
    text = " ".join(done.out.split())
    assert done.code in (1, 3) and "Picked: step3" in text
    assert "at most 2.5% of the time" in text and "The runner-up is not tested" in text
    assert re.search(r"Not guaranteed: that step3 is the best. The runner-up, step\d, diff", text)
    assert len(list(Path("results/runs").glob("*/manifest.json"))) == 2
    again = pick("--resume", steps=["step2", "step4"])
    assert "try 2 on the checkpoints of one pick" in str(again.json["warnings"])
    flags = ["-k", 1, "--test", "sequential", "--resume", "--format", "json"]
    assert "earlier_tries" in codes(cli("gate", "base", "step1", *served, *flags))


def test_a_guard_turns_the_choice_from_collapsed_checkpoints(pick, server):
    server.rates |= {"base": 0.25, "step1": 0.3, "step2": 0.5, "step3": 1, "step4": 1, "step5": 1}
    server.reach = {"step3": 14, "step4": 14, "step5": 14}
    budget = ["--choosing-budget", 1500]
    assert pick(*budget, "--budget", 2).json["picked"] in server.reach
    done = pick(*budget, "--no-worse", "8:10", "--resume")
    assert (done.code, done.json["picked"]) == (0, "step2")
    misses = {row["source"]: row["likely_misses"] for row in done.json["ranking"]}
    assert misses["step2"] == [] and misses["step3"] == ["--no-worse 8:10"]


@pytest.mark.parametrize(
    ("flag", "trait", "value"),
    [(("--max-length-ratio", 2), "tokens", 400), (("--max-truncated", 5), "cut", 1)],
)
def test_the_other_guards_shape_the_choice(pick, server, flag, trait, value):
    server.rates |= {"step3": 0.7, "step4": 0.6}
    getattr(server, trait)["step3"] = value
    result = pick(*flag, "--choosing-budget", 600, "--budget", 2).json
    assert result["picked"] == "step4"
    assert [row["source"] for row in result["ranking"] if row["likely_misses"]] == ["step3"]


@pytest.mark.parametrize("last", [100, 470], ids=["while choosing", "in the gate"])
def test_it_goes_on_after_a_break_to_the_same_result(pick, server, last):
    whole = pick("--out", "whole").json
    server.seen.clear()
    server.script = lambda body, tries: error(400) if len(server.sampled) > last else None
    assert pick().code == 2
    server.script = lambda body, tries: None
    assert "--resume" in pick().err
    resumed = pick("--resume").json
    assert (resumed["ranking"], resumed["checks"]) == (whole["ranking"], whole["checks"])
    assert resumed["choosing"]["new_samples"] <= max(0, 470 - last)
    server.seen.clear()
    replayed = pick("--resume", "--no-generate", steps=STEPS[::-1]).json
    assert replayed["ranking"] == whole["ranking"] and not server.sampled


def test_the_history_and_the_page_give_the_command(cli, pick, server):
    result = pick("--html", "pick.html", "--choosing-budget", 300).json
    (row,) = cli("history", "--format", "json").json["rows"]
    assert (row["candidate"], row["result"]) == ("step3", "passed")
    assert row["cost"]["new_samples"] == len(server.sampled)
    replayed = cli(*shlex.split(row["command"])[1:], "--resume", "--format", "json")
    assert replayed.json["ranking"] == result["ranking"] and "earlier_tries" not in codes(replayed)
    assert len(cli("history", "--format", "json").json["rows"]) == 1
    page = Path("pick.html").read_text()
    assert all(text in page for text in [*STEPS, "Not guaranteed", "passk-eval pick base step1"])
    assert pick("--resume", "--choosing-budget", 300, format="csv").out.startswith("rank,source")


def test_a_dry_run_costs_nothing_and_knows_what_is_stored(pick, server):
    run = pick("--dry-run", "--budget", 1000).json
    assert (run["rounds"], run["choosing_samples"], run["new_samples"]) == (3, 400, 1400)
    assert "Choosing takes 3 rounds" in pick("--dry-run", format="table").out
    assert not server.sampled and not Path("results").exists()
    pick()
    assert pick("--dry-run", "--resume").json["new_samples"] == 0


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["step9"], "step9"),
        (["--no-worse", "aime24:1:1"], "not among the gate's benchmarks"),
        (["--allow", "everything"], "--allow takes"),
        (["--test", "calibrated"], "Leave out --test"),
        (["--choosing-budget", 4], "from 5,"),
        (["--budget", 1], "--budget is"),
        (["--no-generate"], "sampling is off"),
    ],
)
def test_refusals_come_before_any_sample(pick, server, flags, said):
    done = pick(*flags)
    assert done.code == 2 and said in done.err and not server.sampled


def test_the_report_of_served_models_with_a_guard_on_each_benchmark(pick):
    Path("more.jsonl").write_text(Path("say.jsonl").read_text().replace("Say", "Now: Say"))
    flags = "-b", "more.jsonl", "--no-worse", "each:1:5", "--budget", 8
    assert "Round" not in pick(*flags, "--dry-run").err
    text = " ".join(pick(*flags, format="table").out.split())
    assert "40 problems, average; sequential test" in text and "Add --resume" in text
    costs = pick(*flags).json
    assert costs["choosing"]["new_samples"] and not costs["choosing"]["loads"]


def test_servers_are_given_once_or_once_for_each(pick, server):
    done = pick("--server", server.url)
    assert done.code == 2 and "--server" in done.err and not server.sampled


def test_what_only_a_reply_shows_is_refused_before_the_choosing(pick, server):
    server.tokens["base"] = 0
    assert "base has no token counts" in pick("--max-length-ratio", 2).err
    assert max(Counter(each.body["model"] for each in server.sampled).values()) <= 8


def test_one_name_on_several_servers(cli, served, server):
    other = Steps()
    other.rates["step1"] = 0.9
    try:
        urls = ["--server", server.url, "--server", other.url]
        done = cli("pick", "base", "step1", "step1", *served, *urls, "-k", 1, "--format", "json")
    finally:
        other.stop()
    assert (done.code, done.json["picked"]) == (0, f"step1@127.0.0.1:{other.server_port}")


def test_from_python_with_a_setting_of_the_candidates_alone(served, server):
    options = passk_eval.Options(
        server=server.url, benchmarks="say.jsonl", n=50, workers=1, for_candidate={"top_p": 0.5}
    )
    result = passk_eval.pick("base", STEPS[:3], k=1, options=options)
    assert result.passed and result.picked == result.to_frame()["source"][0] == "step3"
    asked = {(each.body["model"] == "base", each.body["top_p"]) for each in server.sampled}
    assert asked == {(True, 1), (False, 0.5)} and "Picked: step3" in str(result)


def test_a_configured_test_is_left_to_other_commands(pick):
    Path("passk-eval.toml").write_text('test = "calibrated"\n')
    done = pick(steps=["step3"])
    assert (done.code, done.json["choosing"]["new_samples"]) == (0, 0)


@pytest.fixture
def training(cli, checkpoints):
    """As TRL leaves it. Step 40 is the best, step 0 is the base, and step 50 is half-written."""
    base, better = checkpoints
    for step in range(0, 60, 10):
        folder = Path(f"run/checkpoint-{step}")
        if step in (10, 20, 30):
            save_variant(base, folder, 9 - step // 10)
        else:
            shutil.copytree(better if step == 40 else base, folder)
        (folder / "trainer_state.json").write_text("{" if step == 50 else "{}")
    return base


@pytest.mark.parametrize("leaves_room", [False, True])
def test_a_training_folder_with_no_more_models_loaded_than_fit(
    cli, training, sums, monkeypatch, leaves_room
):
    loaded, most, asked = set(), [], Asked()

    class Counted(ThreadReplica):
        def start(self, post):
            loaded.add(self)
            most.append(len(loaded))

            def with_room(event):
                is_ready = isinstance(event, Ready)
                post(Ready(event.capacity, "", False, leaves_room) if is_ready else event)

            super().start(with_room)

        def close(self):
            loaded.discard(self)
            super().close()

    monkeypatch.setattr(local_model, "local_replicas", lambda spec, *_: [Counted(spec, asked)])
    flags = [*sums, "-k", 1, "--choosing-budget", 300, "--format", "json"]
    done = cli("pick", training, "run", *flags)
    assert (done.code, done.json["picked"]) == (0, "run/checkpoint-40")
    assert len(done.json["ranking"]) == 4 and max(most) == 1 + leaves_room
    notes = str(done.json["warnings"])
    assert "checkpoint-50 is half-written" in notes and "checkpoint-0 is left out" in notes
    asked.forget()
    assert (
        cli("pick", training, "./run/checkpoint-[1-4]0", *flags).json["picked"]
        == "./run/checkpoint-40"
    )
    assert not asked.loads


def test_a_pattern_leaves_out_what_its_trainer_has_not_finished(cli, training, sums):
    Path("run/checkpoint-50/model.safetensors").write_bytes(b"cut")
    flags = [*sums, "-k", 1, "--dry-run", "--format", "json"]
    run = cli("pick", training, "run/checkpoint-[3-5]0", *flags).json
    assert run["checkpoints"] == ["run/checkpoint-30", "run/checkpoint-40"]
    assert "checkpoint-50 is half-written" in str(run["warnings"])


def test_local_refusals_come_before_any_load(cli, training, sums, engine):
    Path("run/checkpoint-30/chat_template.jinja").write_text("{{ messages[-1].content }}?")
    Path("counts.jsonl").write_text('{"id": 1, "n": 4, "c": 1}\n')
    flags = [each for each in sums if each != "--raw"]
    for sources, said in [
        ([training, "run"], "checkpoint-30"),
        ([training, "rnu/*"], "matches nothing"),
        (["counts.jsonl", "run"], "cannot be sampled further"),
    ]:
        done = cli("pick", *sources, *flags, "-k", 1)
        assert done.code == 2 and said in done.err, done.err
    assert not engine.loads


def test_score_on_many_steps_points_here(cli):
    for step in (1, 2, 3):
        Path(f"step{step}.jsonl").write_text(json.dumps({"id": 1, "n": 4, "c": step}))
    assert "passk-eval pick" in " ".join(cli("score", "step*.jsonl").out.split())
