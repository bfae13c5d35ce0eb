from math import comb
from pathlib import Path

import numpy as np
import pandas
import pytest

import passk_eval
from tests.evaluations import write_counts, write_rows
from tests.fake_server import FakeServer
from tests.stored_runs import run_folders, samples_of

FILES = "base.jsonl", "rl.jsonl"


def samples(name, longest, rate, cut=False):
    rng = np.random.default_rng(longest)
    rows = [
        {"benchmark": benchmark, "id": id, "correct": bool(rng.random() < rate)}
        | {"completion_tokens": (tokens := int(rng.integers(20, longest + 1)))}
        | {"finish_reason": "length" if cut and tokens == longest else "stop"}
        for benchmark, size in (("a", 30), ("b", 10))
        for id in range(size)
        for _ in range(8)
    ]
    write_rows(Path(name), rng.permutation(rows))
    return pandas.DataFrame(rows)


@pytest.fixture
def sides(cli):
    return samples(FILES[0], 128, 0.4), samples(FILES[1], 1000, 0.7)


def by_hand(frame, budget, k, benchmark):
    kept = frame["correct"] & (frame["completion_tokens"] <= (budget or np.inf))
    c = kept.groupby([frame["benchmark"], frame["id"]]).sum()
    each = c.map(lambda right: 1 - comb(8 - right, k) / comb(8, k))
    means = each.groupby("benchmark").mean()
    return {"average": means.mean(), "pooled": each.mean(), **means}[benchmark]


@pytest.mark.parametrize("flags", [[], ["--pool"]])
def test_a_sample_past_the_budget_counts_as_wrong(cli, sides, flags):
    result = cli("lengths", *FILES, *flags, "--format", "json").json
    assert {row["budget"] for row in result["rows"]} == {32, 64, 128, 256, 512, None}
    for row in result["rows"]:
        expected = [by_hand(side, row["budget"], row["k"], row["benchmark"]) for side in sides]
        assert [row["base"], row["candidate"]] == pytest.approx(expected)
    verdicts = {row["budget"]: row["verdict"] for row in result["rows"] if row["k"] == 1}
    assert (verdicts[128], verdicts[None]) == ("worse", "better")


def test_the_change_in_mean_length(cli, sides):
    row = cli("lengths", *FILES, "-k", 1, "--budgets", 99, "--format", "json").json["lengths"][-1]
    base, ours = (side.groupby("benchmark")["completion_tokens"].mean().mean() for side in sides)
    assert [row["base_tokens"], row["candidate_tokens"]] == pytest.approx([base, ours])
    assert row["tokens_low"] < ours - base < row["tokens_high"]
    assert f"{base:.0f} -> {ours:.0f}" in cli("compare", *FILES).out
    text = cli("lengths", *FILES).out
    assert max(map(len, text.splitlines())) <= 80
    assert f"rl writes {ours:.0f} tokens" in text and "counts as wrong" in text
    assert "better in full" in " ".join(text.split())


def test_a_side_that_was_cut_off_says_nothing_of_larger_budgets(cli, sides):
    samples(FILES[0], 64, 0.4, cut=True)
    result = cli("lengths", *FILES, "-k", 1, "--format", "json").json
    assert {row["budget"] for row in result["rows"]} == {32, 64, None}
    assert "lower bounds" in cli("lengths", *FILES, "-k", 1, "--budgets", 65).out


def test_the_figure_ends_on_the_full_scores(cli, sides):
    pytest.importorskip("matplotlib")
    from passk_eval.report.plots import lengths_figure

    scores, fitting = lengths_figure(passk_eval.lengths(*FILES, k=2, budgets=[64])).axes
    for line, side in zip(scores.lines, sides, strict=True):
        for budget, drawn in line.get_xydata()[::-20]:
            assert drawn == pytest.approx(100 * by_hand(side, budget, 2, "average"))
    assert [line.get_ydata()[-1] for line in fitting.lines] == [100, 100]


def test_sources_without_token_counts_are_refused(cli, sides):
    write_counts(Path("counts.jsonl"), 8, a=[1] * 30, b=[1] * 10)
    refused = cli("lengths", FILES[0], "counts.jsonl")
    assert refused.code == 2 and "counts.jsonl has no token count" in refused.err


def test_responses_without_token_counts_are_measured_in_characters(cli):
    for name, pad in zip(FILES, ("é", "ab"), strict=True):
        texts = [pad * i + r" \boxed{4}" for i in range(9)]
        write_rows(Path(name), [{"id": i, "gold": 4, "response": x} for i, x in enumerate(texts)])
    result = cli("lengths", *FILES, "--format", "json").json
    (row,) = result["lengths"]
    assert (result["unit"], row["base_tokens"], row["candidate_tokens"]) == ("characters", 14, 18)
    assert "tokens" not in cli("lengths", *FILES).out
    assert "no token count" in cli("lengths", *FILES, "--budgets", 8).err


def test_served_models_are_sampled_as_for_a_comparison(cli, sums):
    server = FakeServer({"base": 0.3, "new": 0.6})
    flags = ["base", "new", *sums, "--server", server.url, "-n", 4, "--resume", "--format", "json"]
    assert cli("lengths", *flags).json["lengths"][0]["base_tokens"] > 0
    assert [len(samples_of(run)) for run in run_folders()] == [24, 24]
    server.stop()


def test_checkpoints_are_sampled_and_stored_runs_are_read(cli, checkpoints, sums, engine):
    for flags in (["--no-generate"], ["--stop-after", 2]):
        assert cli("lengths", *checkpoints, *sums, "-n", 4, *flags).code == 2 and not engine.loads
    assert cli("lengths", *checkpoints, *sums, "-n", 4).code == 0
    runs = run_folders()
    row = cli("lengths", *runs, "--format", "json").json["lengths"][0]
    stored = [samples_of(run)["tokens"].mean() for run in runs]
    assert [row["base_tokens"], row["candidate_tokens"]] == pytest.approx(stored)
    assert cli("lengths", *checkpoints, *sums, "-n", 4).code == 0
    assert "biased" in cli("lengths", *runs, "--stop-after", 2).err
