import json
import os
import re
import shutil
from pathlib import Path

import pytest

import passk_eval
from tests.stored_runs import assert_each_sample_once, parts_of, run_folders, samples_of
from tests.tiny_models import ASKING, SUMS, write_sums

pytestmark = pytest.mark.usefixtures("engine")


@pytest.fixture
def model(checkpoints):
    return checkpoints[1]


def test_two_checkpoints_go_from_nothing_to_p_values(cli, checkpoints, sums, engine):
    done = cli("compare", *checkpoints, *sums, "--format", "json")
    assert done.code == 0, done.err
    assert done.err.count("6,144 samples to draw") == 2
    assert done.json["test"] == "subsample"
    first = done.json["rows"][0]
    assert (first["k"], first["verdict"]) == (1, "better")
    golds = {f"p{a}{b}": str(a + b) for a, b in SUMS}
    frame = samples_of(run_folders()[1])
    right = (frame["response"] == frame["id"].map(golds)) & (frame["finish_reason"] == "stop")
    assert first["candidate"] == pytest.approx(right.mean(), abs=0.01)

    engine.forget()
    again = cli("compare", *checkpoints, *ASKING, "--format", "json", "--no-generate")
    assert (again.json, engine.loads) == (done.json, 0)


def test_no_two_samples_share_a_seed(cli, checkpoints, sums, tmp_path):
    other = write_sums(tmp_path / "same-again.jsonl")
    cli("generate", *checkpoints, *sums, "-b", other, "-n", 40)
    cli("generate", *checkpoints, *sums, "-b", other, "-n", 64)
    cli("generate", *checkpoints, *sums, "-b", other, "-n", 64, "--sampling-seed", 1)
    frames = [samples_of(run, name) for run in run_folders() for name in ("sums", "same-again")]
    seeds = [seed for frame in frames for seed in frame["seed"]]
    assert len(set(seeds)) == len(seeds) == 4 * 2 * 6 * 64


def test_a_larger_n_draws_only_the_new_samples_and_equals_one_go(cli, model, sums, engine):
    cli("generate", model, *sums, "-n", 10)
    engine.forget()
    topped = cli("generate", model, *sums, "-n", 25, "--format", "json").json["rows"][0]
    assert {index for _, index in engine.samples} == set(range(10, 25))
    assert (topped["samples"], topped["new_samples"]) == (150, 90)
    cli("generate", model, *sums, "-n", 25, "--out", "at-once", "-E", "max_num_seqs=3")
    assert samples_of(topped["run"]).equals(samples_of(run_folders("at-once")[0]))


def test_a_smaller_request_neither_samples_nor_shrinks_the_run(cli, model, sums, engine):
    cli("generate", model, *sums, "-n", 20)
    before = cli("score", "results/runs", "--format", "counts").out
    engine.forget()
    small = cli("generate", model, *sums, "-n", 5, "--limit", 2, "--format", "json")
    assert (small.json["rows"][0]["samples"], engine.loads) == (10, 0)
    assert cli("score", "results/runs", "--format", "counts").out == before


def test_overwritten_weights_start_a_new_run(cli, checkpoints, sums, tmp_path):
    path = shutil.copytree(checkpoints[0], tmp_path / "nightly")
    cli("generate", path, *sums, "-n", 4)
    weights = path / "model.safetensors"
    before = weights.stat()
    weights.write_bytes((checkpoints[1] / "model.safetensors").read_bytes())
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert weights.stat().st_size == before.st_size
    assert "24 samples to draw" in cli("generate", path, *sums, "-n", 4).err
    assert len(run_folders()) == 2


def test_moved_weights_and_a_renamed_run_are_found(cli, model, sums, tmp_path, engine):
    cli("generate", model, *sums, "-n", 4)
    run_folders()[0].rename("results/runs/mine")
    copy = shutil.copytree(model, tmp_path / "elsewhere")
    engine.forget()
    assert "all 24 samples are stored" in cli("generate", copy, *sums, "-n", 4).err
    assert engine.loads == 0


@pytest.mark.parametrize(
    ("flags", "runs"),
    [
        (["--temperature", "0.7"], 2),
        (["--top-p", "0.9"], 2),
        (["--top-k", "3"], 2),
        (["--min-p", "0.1"], 2),
        (["--presence-penalty", "1.5"], 2),
        (["--min-p", "0", "--presence-penalty", "0"], 1),
        (["--max-tokens", "3"], 2),
        (["--stop", "+"], 2),
        (["--system-prompt", "1"], 2),
        (["--prompt-template", " {problem}"], 2),
        (["--chat"], 2),
        (["-E", "dtype=bfloat16"], 2),
        (["-E", "max_num_seqs=2"], 1),
        (["--temperature", "1", "--top-k", "-1"], 1),
        (["--boxed-only"], 1),
    ],
)
def test_a_setting_starts_a_new_run_if_it_changes_the_distribution(cli, model, sums, flags, runs):
    cli("generate", model, *sums, "-n", 1)
    assert cli("generate", model, *sums, "-n", 1, *flags).code == 0
    assert len(run_folders()) == runs


def test_generation_config_cannot_change_the_samples(cli, model, sums, tmp_path):
    copy = shutil.copytree(model, tmp_path / "opinionated")
    hostile = {"do_sample": False, "top_k": 1, "temperature": 0.01, "repetition_penalty": 9.0}
    hostile |= {"suppress_tokens": [8], "max_new_tokens": 1, "eos_token_id": 2}
    (copy / "generation_config.json").write_text(json.dumps(hostile))
    cli("generate", model, *sums, "-n", 32, "--out", "plain")
    cli("generate", copy, *sums, "-n", 32, "--out", "other")
    plain, other = (samples_of(run_folders(out)[0]) for out in ("plain", "other"))
    assert plain.equals(other)
    assert plain.groupby("id")["response"].nunique().max() > 2


def test_an_edited_problem_is_sampled_anew_and_a_corrected_gold_regraded(cli, model, sums, engine):
    cli("generate", model, *sums, "-n", 16)
    rows = [json.loads(line) for line in sums[1].read_text().splitlines()]
    rows[0]["problem"] = "2+1="
    rows[1]["gold"] = "77777"
    del rows[2]
    sums[1].write_text("".join(json.dumps(row) + "\n" for row in rows))
    engine.forget()
    assert "problem p12 has changed" in cli("generate", model, *sums, "-n", 16).err
    assert {name for name, _ in engine.samples} == {"sums, problem p12"}
    counts = cli("score", "results/runs", "--format", "counts").out.splitlines()
    counts = {row["id"]: row for row in map(json.loads, counts)}
    assert list(counts) == [row["id"] for row in rows]
    assert counts["p34"]["c"] == 0
    assert len(samples_of(run_folders()[0])) == 7 * 16


def test_an_unfinished_run_is_refused_with_the_n_that_all_have(cli, model, sums):
    cli("generate", model, *sums, "-n", 8)
    cli("generate", model, *sums, "-n", 16)
    (run,) = run_folders()
    lost = parts_of(run)[-1]
    lost.unlink()
    refused = cli("score", run)
    assert (refused.code, refused.out) == (2, "")
    assert "48 of 96 samples" in refused.err
    assert f"{lost.name} is missing" in refused.err
    assert "-n 8, which every problem has completed" in refused.err
    assert cli("score", run, "-n", 8).code == 0
    assert cli("score", model, *sums, "-n", 16, "--no-generate").code == 2


@pytest.mark.parametrize("damage", ["cut", "flipped"])
def test_a_damaged_part_is_named_and_drawn_again(cli, model, sums, damage):
    cli("generate", model, *sums, "-n", 8)
    (run,) = run_folders()
    before, (part,) = samples_of(run), parts_of(run)
    content = bytearray(part.read_bytes())
    content[200] ^= 0xFF
    part.write_bytes(content[:100] if damage == "cut" else content)
    assert f"{part.name} is damaged" in cli("grade", run).err
    assert part.name in cli("generate", model, *sums, "-n", 8).err
    assert samples_of(run).equals(before)
    assert cli("score", run).code == 0


def test_a_lost_manifest_or_lost_grades_cost_no_sample(cli, model, sums, engine):
    cli("generate", model, *sums, "-n", 8)
    (run,) = run_folders()
    counts = cli("score", run, "--format", "counts").out
    shutil.rmtree(run / "sums" / "grades")
    assert cli("score", run, "--format", "counts").out == counts
    assert not (run / "sums" / "grades").exists()
    (run / "manifest.json").unlink()
    assert "without its manifest.json" in cli("score", run).err
    engine.forget()
    cli("generate", model, *sums, "-n", 8)
    # Only the manifest knew the engine.
    counts = re.sub(r', "engine": "[^"]*"', "", counts)
    assert (cli("score", run, "--format", "counts").out, engine.loads) == (counts, 0)


def test_a_part_stored_twice_counts_once(cli, model, sums):
    cli("generate", model, *sums, "-n", 8)
    (run,) = run_folders()
    counts = cli("score", run, "--format", "counts").out
    (part,) = parts_of(run)
    shutil.copy(part, part.with_name("9" + part.name))
    assert cli("score", run, "--format", "counts").out == counts


def test_a_newer_format_is_refused(cli, model, sums):
    cli("generate", model, *sums, "-n", 2)
    manifest = run_folders()[0] / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"format_version": 2', '"format_version": 9'))
    for command in (["score", manifest.parent], ["generate", model, *sums, "-n", 2]):
        refused = cli(*command)
        assert refused.code == 2
        assert "format version 9" in refused.err


def test_a_warning_that_only_a_newer_release_knows_is_refused_as_newer(cli, model, sums):
    cli("generate", model, *sums, "-n", 2)
    path = run_folders()[0] / "manifest.json"
    manifest = json.loads(path.read_text())
    assert manifest["written_by"] == passk_eval.__version__
    path.write_text(json.dumps(manifest | {"warnings": [{"code": "later", "message": "", "x": 1}]}))
    refused = cli("score", path.parent)
    assert refused.code == 2
    assert "Upgrade passk-eval" in refused.err and "damaged" not in refused.err


@pytest.mark.parametrize("out", ["nightly-03:50", "s3:runs", "file:a%20b?c#d"])
def test_a_relative_folder_is_never_taken_for_a_uri(cli, model, sums, out):
    for n in (2, 4):
        assert cli("generate", model, *sums, "-n", n, "--out", out).code == 0
    for command in ("grade", "score", "show"):
        assert cli(command, out).code == 0


def test_the_same_weights_on_both_sides_are_sampled_once(cli, model, sums, tmp_path, engine):
    copy = shutil.copytree(model, tmp_path / "copy")
    done = cli("compare", model, copy, *sums, "-n", 16, "--format", "json")
    assert (engine.loads, done.json["rows"][0]["difference"]) == (1, 0)
    assert done.json["warnings"]


def test_a_checkpoint_takes_its_problems_from_the_run_on_the_other_side(cli, checkpoints, sums):
    cli("generate", checkpoints[0], *sums, "-n", 16, "--out", "base")
    done = cli("compare", "base", checkpoints[1], *ASKING, "-n", 16, "--format", "json")
    assert done.json["rows"][0]["problems"] == 6


def test_a_dry_run_shows_the_prompt_and_the_size_and_writes_nothing(cli, model, sums, engine):
    done = cli("generate", model, *sums, "--chat", "--system-prompt", "", "--dry-run")
    assert "| <s><|user|>1+2=<|assistant|>" in done.out
    assert "6,144" in done.out
    assert "24,576" in done.out
    assert (engine.loads, Path("results").exists()) == (0, False)


def test_a_budget_past_the_context_is_cut_and_said(cli, model, sums):
    done = cli("generate", model, *sums, "-n", 2, "--max-tokens", 300, "--format", "json")
    assert "down to 251" in done.err
    assert [w["code"] for w in done.json["warnings"]] == ["context_limits_budget"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["generate", "absent.ckpt", "SUMS"], "absent.ckpt: no such checkpoint"),
        (["compare", "MODEL", "absent.ckpt", "SUMS"], "absent.ckpt: no such checkpoint"),
        (["compare", "MODEL", "absent", "SUMS"], "absent does not exist"),
        (["generate", "MODEL"], "no benchmark was given"),
        (["generate", "MODEL", "SUMS", "--gold-column", "truth"], "truth"),
        (["compare", "MODEL", "MODEL", "SUMS", "-n", "8", "-k", "16"], "16"),
        (["generate", "MODEL", "SUMS", "--system-prompt", "1" * 300], "problem p12, p34"),
        (["generate", "MODEL", "SUMS", "--grader", "none.py:f"], "none.py"),
        (["generate", "MODEL", "SUMS", "--prompt-template", "x"], "{problem}"),
        (["generate", "MODEL", "SUMS", "-E", "temperature=2"], "--temperature"),
        (["generate", "MODEL", "SUMS", "-n", "0"], "-n is 0"),
        (["generate", "MODEL", "SUMS", "--top-p", "nan"], "--top-p is nan"),
        (["generate", "MODEL", "SUMS", "--stop-after", "1"], "--stop-after is 1"),
        (["generate", "MODEL", "SUMS", "--out", "sums.jsonl"], "is a file"),
        (["compare", "MODEL", "MODEL", "SUMS", "--no-generate"], "no samples"),
        (["gate", "MODEL", "MODEL"], "name the benchmarks"),
    ],
)
def test_a_fault_is_refused_before_any_model_loads(cli, model, sums, engine, arguments, words):
    spelled = {"MODEL": [model], "SUMS": sums}
    refused = cli(*[word for argument in arguments for word in spelled.get(argument, [argument])])
    assert (refused.code, refused.out, engine.loads) == (2, "", 0)
    assert words in refused.err
    assert refused.err.count("Error:") == 1
    assert "unexpected" not in refused.err
    assert not run_folders()


def test_weights_overwritten_while_waiting_their_turn_are_refused(
    cli, checkpoints, sums, tmp_path, monkeypatch
):
    from passk_eval.generation.turn import Turn

    second = shutil.copytree(checkpoints[1], tmp_path / "second")
    finish = Turn.finish

    def finish_then_overwrite(turn):
        finish(turn)
        shutil.copy(checkpoints[0] / "model.safetensors", second)

    monkeypatch.setattr(Turn, "finish", finish_then_overwrite)
    refused = cli("generate", checkpoints[0], second, *sums, "-n", 2)
    assert refused.code == 2
    assert "was written to after this command read it" in refused.err
    assert [len(parts_of(run)) for run in run_folders()] == [1, 0]


def test_a_grader_that_raises_is_an_error_and_the_samples_are_kept(cli, model, sums, engine):
    Path("mine.py").write_text("def grade(response, gold):\n    raise KeyError('oops')\n")
    refused = cli("generate", model, *sums, "-n", 4, "--grader", "mine.py:grade")
    assert refused.code == 2
    assert "oops" in refused.err
    kept = len(samples_of(run_folders()[0]))
    engine.forget()
    assert cli("generate", model, *sums, "-n", 4).code == 0
    assert len(engine.samples) == 24 - kept < 24
    assert_each_sample_once(samples_of(run_folders()[0]), 6, 4)


def test_the_python_api_and_datasets_read_the_run(cli, model, sums):
    import datasets

    options = passk_eval.Options(benchmarks=[str(sums[1])], n=4, chat=False, max_tokens=2)
    summary = passk_eval.generate(model, options=options)
    assert summary.to_frame()["samples"].tolist() == [24]
    run = summary.rows[0].run
    assert passk_eval.score(run, k=1).to_frame()["problems"].tolist() == [6]
    stored = datasets.Dataset.from_parquet(f"{run}/sums/samples/*.parquet", cache_dir="cache")
    assert len(stored) == 24
