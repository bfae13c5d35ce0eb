"""What each release stored opens, gives its answers, and is found by its fingerprints."""

import json
import shlex

import pytest

from tests.fake_server import FakeServer
from tests.promises import release_1, release_2
from tests.stored_runs import assert_each_sample_once, run_folders, samples_of

ANSWERS = [
    pytest.param(release, line, answer, id=f"{release.FROZEN.name}: {line}")
    for release in (release_1, release_2)
    for line, answer in json.loads((release.FROZEN / "answers.json").read_text()).items()
]
# Words for people, and what the clock says.
_MAY_CHANGE = ("message", "reason", "advice", "about", "sampling_seconds", "date")
# What CHANGELOG.md announces, by command: the field, and its value today.
_CHANGED = {
    "compare served-base served-better -k 1,8 -m 16 --correction holm": {
        ".json.rows[1].verdict": "inconclusive"
    },
    f"score tiny.ckpt {release_1.SUMS} -n 16 --out local --no-generate"
    " --metric maj@k,pass^k -k 3": {".json.rows[0].estimate": 0.6486111},
    release_2.GATES[0]: {".json.cost.samples": 166},
    f"{release_2.GATES[0]} --no-generate": {".json.cost.samples": 166},
}


def assert_kept(then, now, changed, path=""):
    """Fields may be added, and so may warnings and built-in benchmarks."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert key in now, f"{path}.{key}"
            if key == "warnings":
                assert {x["code"] for x in value} <= {x["code"] for x in now[key]}, path
            elif key not in _MAY_CHANGE or isinstance(value, list):
                assert_kept(value, now[key], changed, f"{path}.{key}")
    elif isinstance(then, list):
        if then and isinstance(then[0], dict) and "hub_id" in then[0]:
            now = [row for row in now if row["name"] in {each["name"] for each in then}]
        for place, pair in enumerate(zip(then, now, strict=True)):
            assert_kept(*pair, changed, f"{path}[{place}]")
    else:
        then = changed.get(path, then)
        assert now == (pytest.approx(then) if isinstance(then, float) else then), path


@pytest.mark.parametrize(("release", "line", "answer"), ANSWERS)
def test_a_command_gives_the_released_answer(cli, engine, release, line, answer):
    release.copy_to(".")
    assert_kept(answer, release_1.answer(line), _CHANGED.get(line, {}))
    assert not engine.loads


def test_a_top_up_of_a_local_run_draws_only_the_new_samples(cli, engine):
    release_1.copy_to(".")
    flags = shlex.split(release_1.LOCAL["tuned"])
    assert cli("generate", "tiny.ckpt", *flags, "-n", 9, "--out", "tuned").code == 0
    assert [index for _, index in engine.samples] == [8] * 3
    (run,) = run_folders("tuned")
    assert_each_sample_once(samples_of(run), 3, 9)


def test_a_top_up_of_a_served_run_goes_on_with_its_seeds(cli):
    release_1.copy_to(".")
    (run,) = run_folders("served-base")
    server = FakeServer({"base": 0.3})
    flags = [*release_1.SERVED.split(), "--server", server.url, "--resume", "--out", run]
    finished = cli("generate", "base", *flags, "-n", 33)
    server.stop()
    assert finished.code == 0, finished.err
    assert len(server.sampled) == 3
    after = samples_of(run)
    assert_each_sample_once(after, 3, 33)
    assert (after["seed"] - after["index"]).nunique() == 3


@pytest.mark.parametrize("release", [release_1, release_2])
def test_the_same_responses_find_their_imported_run(cli, release):
    release.copy_to(".")
    rows = cli("grade", "responses.jsonl", "--out", "imported", "--format", "json").json["rows"]
    assert [row["new_samples"] for row in rows] == [0]
    assert len(run_folders("imported")) == 1


def test_a_full_run_goes_on_from_a_sequential_gates_samples(cli, engine):
    release_2.copy_to(".")
    (run,) = [folder for folder in run_folders("games") if folder.name.startswith("tiny")]
    before = samples_of(run)
    flags = shlex.split(release_1.SUMS)
    assert cli("generate", "tiny.ckpt", *flags, "-n", 64, "--out", "games").code == 0
    after = samples_of(run)
    assert_each_sample_once(after, 3, 64)
    assert len(engine.samples) == len(after) - len(before)
    assert len(after.merge(before)) == len(before)


def test_a_top_up_of_a_code_run_keeps_how_each_program_ended(cli):
    release_2.copy_to(".")
    (run,) = run_folders("code")

    def outcomes():
        shown = cli("show", run, "add", "--responses", 20, "--format", "json").json["rows"][0]
        return {each["index"]: each["outcome"] for each in shown["samples"]}

    before = outcomes()
    assert {"correct", "exception", "syntax_error"} <= set(before.values())
    server = release_2.serve_programs()
    flags = ["-b", "programs.jsonl", "--server", server.url, "--resume", "--out", run]
    finished = cli("generate", "coder", *flags, "-n", 14)
    server.stop()
    assert finished.code == 0, finished.err
    assert_each_sample_once(samples_of(run, "programs"), 1, 14)
    assert before.items() < outcomes().items()
