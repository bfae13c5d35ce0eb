"""`watch` beside stand-ins for trainers, on real checkpoints."""

import csv
import json
import pickle
import shutil
from pathlib import Path

import pytest

import passk_eval
from passk_eval.api import watch as api
from passk_eval.models import local_model
from passk_eval.sources import training
from tests import tiny_models
from tests.thread_engine import ThreadReplica

SMALL = ["-k", "2", "--games", "40"]


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(api, "POLL_SECONDS", 0)


@pytest.fixture
def models(checkpoints):
    """A base, and a checkpoint that is far worse."""
    return checkpoints[::-1]


@pytest.fixture
def watch(cli, engine, models, sums):
    return lambda *flags: cli("watch", models[0], "run", *sums, *SMALL, *flags)


@pytest.fixture
def results(cli, engine, models, sums):
    options = passk_eval.Options(benchmarks=str(sums[1]), chat=False, stop="\n", max_tokens=4)
    return lambda **more: passk_eval.watch(models[0], "run", k=2, games=40, options=options, **more)


def save_weights(source, folder, factor=1.0):
    from safetensors.numpy import load_file, save_file

    shutil.copytree(source, folder, dirs_exist_ok=True)
    weights = load_file(folder / "model.safetensors")
    weights["lm_head.weight"] *= factor
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def save_trl(source, step, last=1000, factor=None):
    folder = Path(f"run/checkpoint-{step}")
    save_weights(source, folder, factor or 1 + step / 1000)
    (folder / "optimizer.pt").write_bytes(b"large")
    (folder / "trainer_state.json").write_text(json.dumps({"global_step": step, "max_steps": last}))
    return folder


def steps(finished):
    return [row["step"] for row in finished.json["rows"]]


def files_in(folder):
    return {x: (x.stat().st_mtime_ns, x.stat().st_ctime_ns) for x in Path(folder).rglob("*")}


def test_a_fall_sounds_the_alarm_and_a_restart_has_the_same_evidence(watch, models, engine):
    good, bad = models
    for step, source in ((5, good), (10, bad), (20, bad), (30, bad), (100, bad)):
        save_trl(source, step)
    before = files_in("run")

    first = watch("--once", "--format", "json")
    *quiet, last = first.json["rows"]
    assert first.code == 3
    assert 5 < first.json["alarm_step"] == last["step"] < 100
    assert max(row["evidence"] for row in quiet) < 20 <= last["evidence"]
    assert last["pass_at_k"] < first.json["base_measures"]["pass_at_k_low"]
    assert files_in("run") == before
    assert not list(Path("results").rglob("*.safetensors"))

    engine.forget()
    shutil.rmtree("run/checkpoint-5")
    assert watch("--once", "--format", "json").out == first.out
    assert f"ALARM at step {last['step']}" in watch().out
    assert engine.loads == 0

    on = watch("--once", "--keep-going", "--format", "json")
    assert (on.code, on.json["alarm_step"], steps(on)) == (3, last["step"], [5, 10, 20, 30, 100])
    assert on.json["rows"][: len(quiet) + 1] == first.json["rows"]
    lenient = watch("--once", "--margin", "90", "--format", "json")
    assert (lenient.code, lenient.json["alarm_step"], len(steps(lenient))) == (0, None, 5)


def test_it_waits_for_whole_steps_and_ends_with_the_trainers_last(results, models, monkeypatch):
    def begin():
        save_trl(models[0], 1)
        Path("run/checkpoint-1/trainer_state.json").write_text('{"global_st')
        Path("run/checkpoint-1/model.safetensors").write_bytes(b"half")

    trainer = [
        begin,
        lambda: None,
        lambda: save_trl(models[0], 1),
        lambda: save_trl(models[0], 2, 2),
    ]
    monkeypatch.setattr(api.Watch, "_await", lambda *_: trainer.pop(0)())

    found = list(results())

    assert [each.step for each in found] == [1, 2]
    assert "No alarm up to step 2" in repr(pickle.loads(pickle.dumps(found[1])))
    assert found[0].to_metrics()["pass_at_2"] == found[1].to_frame()["pass_at_k"][0]


def test_deleted_steps_do_no_harm(watch, models, engine, monkeypatch):
    for step in (1, 2, 3, 4):
        save_trl(models[0], step)
    copy = shutil.copyfile

    def delete_while_copying(source, target):
        copy(source, target)
        assert source.name != "optimizer.pt"
        if source.parent.name == "checkpoint-3":
            shutil.rmtree(source.parent)

    def delete_before_loading(spec, *_):
        for step in (1, 2):
            shutil.rmtree(f"run/checkpoint-{step}", ignore_errors=True)
        assert spec.gpu_share == 0.3
        assert not engine.running
        return [ThreadReplica(spec, engine)]

    monkeypatch.setattr(shutil, "copyfile", delete_while_copying)
    monkeypatch.setattr(local_model, "local_replicas", delete_before_loading)
    done = watch("--once", "--format", "json")
    assert (done.code, steps(done)) == (0, [1, 4])
    assert "unreadable_step" not in done.out


def test_a_broken_step_is_refused_if_first_and_else_named(watch, models):
    weights = save_trl(models[0], 2) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    refused = watch("--once")
    assert refused.code == 2
    assert "checkpoint-2" in refused.err

    save_trl(models[0], 1)
    done = watch("--once", "--format", "json")
    assert steps(done) == [1]
    assert done.json["warnings"][0]["code"] == "unreadable_step"


def test_verl_steps_count_up_to_its_latest(watch, models):
    for step in (10, 20, 30):
        save_weights(models[0], Path(f"run/global_step_{step}/actor/huggingface"), 1 + step / 100)
    shutil.rmtree("run/global_step_10/actor")
    latest = Path("run/latest_checkpointed_iteration.txt")

    latest.write_text("")
    waiting = watch("--once", "--format", "json")
    assert (waiting.code, steps(waiting), waiting.json["alarm_step"]) == (0, [], None)
    latest.write_text("20")
    assert steps(watch("--once", "--format", "json")) == [20]


def test_megatron_is_whole_only_with_its_list_of_contents(tmp_path):
    step = tmp_path / "global_step_1"
    (step / "actor/model/huggingface").mkdir(parents=True)
    (step / "data.pt").touch()
    assert training.saved_steps(str(tmp_path)) == ({}, {1: step})
    (step / "actor/ckpt_contents.json").touch()
    assert training.saved_steps(str(tmp_path)) == ({1: step}, {})


def test_an_adapter_plays_and_focals_folder_is_followed_to_its_last_name(watch, models):
    folder = Path("run.partial/checkpoint-1")
    tiny_models.save_adapter(models[0], folder)
    (folder / "trainer_state.json").write_text("{}")
    first = watch("--once", "--format", "json")
    Path("run.partial").rename("run")
    assert watch("--once", "--format", "json").out == first.out
    assert steps(first) == [1]


def test_steps_that_the_trainer_saves_anew_replace_the_old_ones(watch, models, engine):
    good, bad = models
    for step, source in ((1, good), (2, bad), (3, bad), (4, bad)):
        save_trl(source, step)
    old = watch("--once", "--keep-going", "--format", "json")
    assert old.code == 3

    engine.forget()
    save_trl(bad, 2)
    assert watch("--once", "--keep-going", "--format", "json").out == old.out
    assert engine.loads == 0

    save_trl(good, 2)
    resumed = watch("--once", "--format", "json")
    assert (resumed.code, steps(resumed)) == (0, [1, 2])
    assert resumed.json["rows"][0] == old.json["rows"][0]

    shutil.rmtree("run")
    save_trl(good, 2, factor=0.99)
    assert steps(watch("--once", "--format", "json")) == [2]


def test_a_gate_gets_the_bases_samples_and_none_of_a_steps(watch, cli, models, sums):
    step = save_trl(models[0], 1)
    watch("--once")
    stored = ["score", *sums, "-n", "1", "-k", "1", "--no-generate"]
    assert cli(*stored, models[0]).code == 0
    assert "has no samples" in cli(*stored, step).err


def test_an_interruption_keeps_the_figure_and_tensorboard_gets_each_step_once(
    watch, models, monkeypatch
):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(api.Watch, "_await", interrupt)
    files = ["--tensorboard", "logs", "--plot", "run.svg", "--html", "run.html"]
    save_trl(models[0], 1)
    stopped = watch(*files)
    assert stopped.code == 2
    assert "No alarm up to step 1" in stopped.out
    assert "alarm level, 20" in Path("run.svg").read_text()
    assert "mathdefault" not in Path("run.svg").read_text()

    save_trl(models[0], 300)
    rows = list(csv.DictReader(watch("--once", "--format", "csv", *files).out.splitlines()))
    assert "No alarm up to step 300" in Path("run.html").read_text()
    for format in ("markdown", "latex"):
        assert "300" in watch("--once", "--format", format).out

    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    logged = reader.EventAccumulator("logs").Reload().Scalars("passk/pass_at_2")
    assert [each.step for each in logged] == [1, 300]
    assert [x.value for x in logged] == pytest.approx([float(x["pass_at_k"]) for x in rows])


def test_another_prompt_is_refused_before_any_load(cli, engine, models, sums):
    step = save_trl(models[0], 1)
    template = step / "chat_template.jinja"
    template.write_text("1 " + template.read_text())
    command = ["watch", models[0], "run", *sums[:2], "--max-tokens", "4", *SMALL, "--once"]

    refused = cli(*command)
    assert (refused.code, engine.loads) == (2, 0)
    waivers = refused.err.partition("or pass ")[2].partition(" if that")[0].split()
    assert cli(*command, *waivers).code == 0


@pytest.mark.parametrize(
    ("folder", "flags", "said"),
    [
        ("absent", ["--once"], "there is no checkpoint-STEP"),
        ("run/checkpoint-1", [], "is one checkpoint"),
        (".", [], "such as run"),
        ("run", ["--games", "1"], "--games is from 2"),
        ("run", ["--margin", "-1"], "--margin is the fall"),
        ("run", ["--alpha", "2"], "--alpha is an error rate"),
        ("run", ["--tensorboard", "sums.jsonl"], "--tensorboard sums.jsonl cannot be written"),
        ("run", ["--allow", "typo"], "--allow takes"),
    ],
)
def test_bad_input_is_refused_before_any_load(cli, engine, models, sums, folder, flags, said):
    save_trl(models[0], 1)
    refused = cli("watch", models[0], folder, *sums, *flags)
    assert (refused.code, engine.loads) == (2, 0)
    assert said in refused.err


def test_a_damaged_record_is_named(watch, models):
    save_trl(models[0], 1)
    watch("--once")
    (record,) = Path("results").rglob("*.watch")
    record.write_text(record.read_text()[:50])
    assert f"{record} is damaged" in watch("--once").err
