import csv
import io
import json
import subprocess
import sys

import numpy as np
import pytest

from tests.evaluations import sampled, write_counts, write_rows

RATES = np.geomspace(0.0005, 0.6, 30)
FIELDS = {"benchmark", "k", "problems", "base", "candidate", "difference", "low", "high", "p_value"}


@pytest.fixture
def sides(tmp_path):
    for name, gain in (("base", 1), ("new", 1.5)):
        counts = {
            each: sampled(RATES * gain, seed=len(name + each))
            for each in ("aime24", "olympiadbench")
        }
        write_counts(tmp_path / f"{name}.jsonl", **counts)
    return "base.jsonl", "new.jsonl"


def test_json_has_the_promised_fields_and_repeats_exactly(cli, sides):
    first = cli("compare", *sides, "--format", "json")
    assert (first.code, first.json["test"], first.json["alpha"]) == (0, "subsample", 0.05)
    rows = first.json["rows"]
    assert [(row["benchmark"], row["k"]) for row in rows[-2:]] == [("average", 1), ("average", 256)]
    assert all(row.keys() >= FIELDS | {"verdict"} for row in rows)
    assert cli("compare", *sides, "--format", "json").out == first.out


def test_the_table_fits_80_columns_and_ends_in_a_sentence(cli, sides):
    out = cli("compare", *sides, "--curve").out
    assert max(map(len, out.splitlines())) <= 80
    assert "is better at k=1 to" in out and "0.000" not in out
    last = cli("compare", *sides).out.split("\n\n")[-1]
    assert last.startswith("On average, new is better at pass@1 by")


@pytest.mark.parametrize(
    ("n", "flags", "largest"),
    [(64, [], 64), (64, ["-m", 16], 16), (64, ["--test", "across-problems"], 64), (2, [], 2)],
)
def test_people_see_the_largest_k_and_programs_the_released_rows(cli, tmp_path, n, flags, largest):
    sides = [
        write_counts(tmp_path / f"by{gain}.jsonl", n, toy=sampled(RATES * gain, n))
        for gain in (1, 1.5)
    ]
    released = cli("compare", *sides, *flags, "--format", "json").json
    assert [row["k"] for row in released["rows"]] == [1]
    assert "k_left_out" in [warning["code"] for warning in released["warnings"]]
    assert len(cli("compare", *sides, *flags, "--format", "csv").out.splitlines()) == 2
    shown, asked = (cli("compare", *sides, *flags, *k).out for k in ([], ["-k", f"1,{largest}"]))
    assert shown.split("\n\n")[1] == asked.split("\n\n")[1]
    assert "pass@256" not in shown and shown.count("Note") == 1  # Not checked.
    assert f"pass@1/pass@{largest}" in cli("compare", *sides, *flags, "--format", "latex").out


def test_sources_go_by_short_names_and_a_note_on_both_stands_once(cli, tmp_path):
    (tmp_path / "logs" / "val").mkdir(parents=True)
    sides = "logs/val/100.jsonl", "logs/val/200.jsonl"
    for side, c in zip(sides, (1, 6), strict=True):
        write_rows(tmp_path / side, [{"id": i, "n": 8 + i % 2, "c": c} for i in range(20)])
    out = " ".join(cli("compare", *sides, "-k", 1).out.split())
    assert out.startswith("val/100 -> val/200") and "val/200 is better" in out
    assert out.count("different numbers of samples") == 1 and "of each side" in out
    assert "logs/" not in out
    assert cli("compare", *sides, "--format", "json").json["base"] == sides[0]


def test_csv_holds_the_json_figures(cli, sides):
    rows = csv.DictReader(io.StringIO(cli("compare", *sides, "--format", "csv").out))
    expected = cli("compare", *sides, "--format", "json").json["rows"]
    assert [float(row["low"]) for row in rows] == [row["low"] for row in expected]


def test_latex_marks_significant_cells(cli, tmp_path):
    write_counts(tmp_path / "a.jsonl", 10, up=[2] * 50, down=[6] * 50)
    write_counts(tmp_path / "b.jsonl", 10, up=[6] * 50, down=[2] * 50)
    out = cli("compare", "a.jsonl", "b.jsonl", "-k", "1,10", "--format", "latex").out
    assert r"Model & up & down & Avg. \\" in out
    assert r"a & 20.0/100.0 & 60.0/100.0 & 40.0/100.0 \\" in out
    assert r"\textbf{60.0}$^{*}$/100.0 & \underline{20.0}$^{\dagger}$/100.0 & 40.0/100.0" in out


def test_markdown_is_added_to_the_job_summary_whatever_the_format(
    cli, sides, tmp_path, monkeypatch
):
    markdown = cli("compare", *sides, "--format", "markdown").out
    summary = tmp_path / "summary.md"
    summary.write_text("earlier\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    assert cli("compare", *sides, "--format", "json").json["rows"]
    assert summary.read_text() == f"earlier\n{markdown}\n"
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path))
    finished = cli("compare", *sides)
    assert finished.code == 0 and "cannot be written" in finished.err


@pytest.mark.parametrize("k", ["0", "1,x", "2.5", ",", "2048"])
def test_a_bad_k_is_one_message(cli, sides, k):
    finished = cli("compare", *sides, "-k", k)
    assert (finished.code, finished.out) == (2, "")
    assert "-k" in finished.err and "unexpected" not in finished.err


def test_the_published_curve_is_reproduced(cli, shared_data):
    folder = shared_data / "counts" / "deepscaler"
    expected = json.loads((folder / "expected.json").read_text())
    files = folder / "base.jsonl", folder / "rl.jsonl"
    for seed in range(3):
        flags = "--pool", "--curve", "--seed", seed, "--format", "json"
        curve = cli("compare", *files, *flags).json["curve"]
        for ours, theirs in (("base", "base_pass_at_k"), ("candidate", "rl_pass_at_k")):
            assert [x[ours] for x in curve["points"]] == pytest.approx(expected[theirs], abs=1e-12)
        assert [x["low"] for x in curve["points"]] == pytest.approx(expected["lower"], abs=4e-4)
        assert [x["verdict"] for x in curve["ranges"]] == ["better", "inconclusive", "worse"]
        assert [x["last"] for x in curve["ranges"]] == pytest.approx([10, 60, 128], abs=2)


def test_one_side_may_be_verdicts_and_the_other_counts(cli, tmp_path):
    write_rows(tmp_path / "a.jsonl", [{"id": i // 4, "correct": i % 4 == 0} for i in range(8)])
    write_counts(tmp_path / "b.jsonl", 8, toy=[4, 4])
    (row,) = cli("compare", "a.jsonl", "b.jsonl", "--format", "json").json["rows"]
    assert (row["base"], row["candidate"]) == pytest.approx((0.25, 0.5))


def test_counts_are_compared_without_heavy_imports(sides, tmp_path):
    script = (
        "import sys; from passk_eval.cli.main import main;"
        f"assert main(['compare', *{sides}, '--curve']) == 0;"
        "assert not {'scipy', 'pandas', 'pyarrow', 'torch', 'sympy'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)


@pytest.mark.parametrize(
    ("base", "candidate", "flags", "reason"),
    [
        ([0, 0] + [8] * 8, [16, 16] + [8] * 8, [], "trust the table for these problems"),
        ([8] * 10, [9, 10] * 5, ["--alpha", 0.01], "too narrow where few problems"),
        ([2] * 30, [9] * 30, [], "a band needs problems that change by different amounts"),
        ([2] * 30, [4, 5, 2] * 10, ["-k", 16], None),
    ],
)
def test_the_curve_says_why_it_differs_from_the_table(
    cli, tmp_path, base, candidate, flags, reason
):
    sides = [
        write_counts(tmp_path / f"{i}.jsonl", 16, toy=c) for i, c in enumerate((base, candidate))
    ]
    ks = [] if "-k" in flags else ["-k", 1]
    last = " ".join(cli("compare", *sides, "--curve", *ks, *flags).out.split("\n\n")[-1].split())
    assert (reason or "The table has no row within k=1 to") in last


def test_the_csv_has_columns_for_programs_only_where_some_were_run(cli, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"id": 1, "n": 4, "c": 1}\n')
    header = cli("compare", "a.jsonl", "a.jsonl", "--format", "csv").out.split()[0].split(",")
    traits = ("truncated", "unanswered", "timed_out", "unboxed")
    assert header[12:] == [f"{side}_{x}" for side in ("base", "candidate") for x in traits]
