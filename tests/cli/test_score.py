import json
from itertools import pairwise

import numpy as np
import pytest

import passk_eval
from passk_eval.evaluation import StopRule
from passk_eval.stats.power import simulate_run
from tests.evaluations import write_counts, write_rows


def estimates(finished):
    assert finished.code == 0, finished.err
    return [row["estimate"] for row in finished.json["rows"]]


def test_many_sources_make_a_table_over_checkpoints(cli, tmp_path):
    (tmp_path / "run").mkdir()
    files = [
        write_counts(tmp_path / "run" / f"step{step}.jsonl", 8, a=[0, step], b=[step, 8, 1])
        for step in (2, 4)
    ]
    rows = cli("score", *files, "--format", "json").json["rows"]
    assert [(row["source"], row["benchmark"]) for row in rows][-1] == (str(files[1]), "average")
    assert rows[-1]["estimate"] == pytest.approx((4 / 16 + 13 / 24) / 2)
    assert all(0 <= row["low"] <= row["estimate"] <= row["high"] <= 1 for row in rows)
    lines = cli("score", *files, "-k", "1,2,3,4,5,6").out.splitlines()
    assert sum(line.startswith("step4  ") for line in lines) == 6
    assert max(len(line) for line in lines if str(tmp_path) not in line) <= 80


def test_pass_all_and_majority(cli, tmp_path):
    answers = ["4", "4.0", "5", "5", "5", None]
    responses = [rf"So \boxed{{{answer}}}." if answer else "I give up" for answer in answers]
    write_rows(tmp_path / "r.jsonl", [{"id": 1, "gold": "4", "response": x} for x in responses])
    finished = cli("score", "r.jsonl", "-k", "2,6", "--metric", "pass^k,maj@k", "--format", "json")
    # Of the 15 pairs: 1 all correct, 2 with the blank, and 6 ties.
    assert estimates(finished) == pytest.approx([1 / 15, 0, (1 + 2 + 6 / 2) / 15, 0])
    assert finished.json["rows"][0]["health"]["unanswered"] == pytest.approx(1 / 6)


@pytest.mark.parametrize("grader", ["math", "math-verify"])
@pytest.mark.parametrize(
    ("wrong", "wins"),
    [
        (["0.5", "1/2", r"\frac{1}{2}", r"\frac{2}{4}", r"\dfrac12"], 0),
        (["x+1", "1+x", "1 + x", r"\frac{2x+2}{2}"], 0),
        (["5", "5.0", "-5", "50", "0.5"], 1),
    ],
)
def test_equal_wrong_answers_vote_together(cli, tmp_path, grader, wrong, wins):
    rows = [{"id": 1, "gold": "4", "response": rf"\boxed{{{x}}}"} for x in ["4"] * 3 + wrong]
    write_rows(tmp_path / "r.jsonl", rows)
    flags = ["-k", len(rows), "--metric", "maj@k", "--grader", grader, "--format", "json"]
    assert estimates(cli("score", "r.jsonl", *flags)) == [wins]


def test_majority_needs_answers(cli, tmp_path):
    write_counts(tmp_path / "counts.jsonl", 2, toy=[1])
    write_rows(tmp_path / "verdicts.jsonl", [{"id": 1, "correct": x} for x in (True, False)])
    for source in ("counts.jsonl", "verdicts.jsonl"):
        finished = cli("score", source, "--metric", "maj@k")
        assert finished.code == 2 and "needs each sample's answer" in finished.err


def test_the_stopping_rule_travels_in_exported_counts(cli, tmp_path):
    run = simulate_run(np.full(3000, 0.3), 64, StopRule(3, 64, 4), np.random.default_rng(0))
    rule = {"stop_after": 3, "planned_n": 64, "min_samples": 4}
    rows = [
        {"id": str(id), "n": n, "c": c, **rule}
        for id, (n, c) in enumerate(zip(run.n.tolist(), run.c.tolist(), strict=True))
    ]
    write_rows(tmp_path / "stopped.jsonl", rows)
    exported = cli("score", "stopped.jsonl", "--format", "counts").out
    assert [json.loads(line) for line in exported.splitlines()] == rows
    finished = cli("score", "stopped.jsonl", "-k", "1,4,64", "--format", "json")
    assert estimates(finished) == pytest.approx([0.3, 1 - 0.7**4, 1], abs=0.012)
    for metric in ("pass^k", "maj@k"):
        refused = cli("score", "stopped.jsonl", "--metric", metric)
        assert refused.code == 2 and "biased" in refused.err
    planned = cli("plan", "stopped.jsonl", "-k", 1, "--sizes", 64, "--format", "json").json
    assert planned["rows"][0]["samples"] < 3000 * 20 and planned["stop_after"] == 3


@pytest.mark.parametrize("counts", [[0] * 30, [8] * 30, [3]])
def test_a_score_without_variation_has_an_honest_interval(cli, tmp_path, counts):
    found = cli("score", write_counts(tmp_path / "a.jsonl", 8, toy=counts), "--format", "json").json
    assert found["rows"][0]["high"] - found["rows"][0]["low"] > 0.1
    assert "no_variation" in [warning["code"] for warning in found["warnings"]]


def test_a_format_without_room_for_warnings_sends_them_to_stderr(cli, tmp_path):
    finished = cli("score", write_counts(tmp_path / "a.jsonl", 8, toy=[1, 2]), "--format", "csv")
    assert len(finished.out.splitlines()) == 2 and "k=256" in finished.err


@pytest.mark.parametrize("counts", [[0] * 5, [1] * 5, [1]])
def test_plan_copes_with_a_degenerate_pilot(cli, tmp_path, counts):
    finished = cli("plan", write_counts(tmp_path / "a.jsonl", 1, toy=counts), "--sizes", "1,512")
    assert finished.code == 0 and "nan" not in finished.out
    assert max(len(x) for x in finished.out.splitlines() if str(tmp_path) not in x) <= 80


def test_without_k_people_see_the_largest_possible_and_programs_do_not(cli, tmp_path):
    write_counts(tmp_path / "a.jsonl", 8, toy=[0, 1, 2, 0])
    for format in ("table", "markdown", "latex"):
        text = cli("score", "a.jsonl", "--format", format).out
        assert "pass@8" in text and "50.0" in text and "left out" not in text
    assert [row["k"] for row in cli("score", "a.jsonl", "--format", "json").json["rows"]] == [1]
    assert "pass@8" not in cli("score", "a.jsonl", "-k", 1).out


@pytest.mark.parametrize("quoted", [False, True])
def test_steps_come_in_numeric_order_with_the_best_for_each_k(cli, tmp_path, quoted):
    counts = {5: [1, 1, 1, 1], 20: [4, 4, 1, 0], 100: [8, 8, 0, 0]}
    for step, c in counts.items():
        write_counts(tmp_path / f"global_step_{step}.jsonl", 8, a=c, b=c)
    sources = ["global_step_*"] if quoted else sorted(x.name for x in tmp_path.iterdir())
    text = " ".join(cli("score", *sources).out.split())
    assert text.index("step_5 ") < text.index("step_20 ") < text.index("step_100 ")
    assert "best step is global_step_100 at pass@1 (50.0) and global_step_5 at pass@8" in text
    assert "The best of 3 steps is flattered" in text
    found = cli("score", *sources, "-k", "1,8", "--format", "json").json
    assert [(x["benchmark"], x["k"], x["step"]) for x in found["best"]] == [
        ("average", 1, 100),
        ("average", 8, 5),
    ]


def test_fifty_steps_on_six_benchmarks_make_a_readable_figure(tmp_path):
    pytest.importorskip("matplotlib")
    from passk_eval.report.plot_style import paper_style
    from passk_eval.report.plots import scores_figure

    for step in range(1, 51):
        counts = {f"benchmark{i}": [step % 5, i] for i in range(6)}
        write_counts(tmp_path / f"global_step_{200 * step}.jsonl", 8, **counts)
    with paper_style():
        figure = scores_figure(passk_eval.score(tmp_path / "global_step_*", k=[1, 8]))
        figure.draw_without_rendering()
    assert len(figure.axes) == 14 and len(figure.legends[0].texts) == 3
    for axes in figure.axes:
        labels = [label.get_window_extent() for label in axes.get_xticklabels()]
        assert len(axes.lines[0].get_xdata()) == 50
        assert not any(one.overlaps(other) for one, other in pairwise(labels))


def test_a_tilde_that_names_no_home_is_part_of_the_name(cli, tmp_path):
    (tmp_path / "~old.jsonl").write_text('{"id": 1, "n": 4, "c": 1}\n')
    assert cli("score", "~old.jsonl", "--format", "json").json["rows"][0]["estimate"] == 0.25
    for name in ("~nobody-at-all/model", "x" * 5000):
        assert "does not exist" in cli("score", name).err
