import csv
import html
import io
import re
import shlex
import shutil
import subprocess
from math import comb
from pathlib import Path

import numpy as np
import pandas
import pytest
from scipy import stats

import passk_eval
from benchmarks.study_false_alarms import alarms, worst_rate
from tests.evaluations import write_counts, write_rows

RATES = {"a": np.linspace(0.02, 0.6, 40), "b": np.linspace(0.1, 0.5, 15)}
TWO = ("GRPO=grpo-s*", "F-GRPO=fgrpo-s*")


def seeds(method, gains, n=16, names=None):
    """Writes a file for each seed, and returns each one's counts."""
    rng = np.random.default_rng(list(method.encode()))
    every = [{x: rng.binomial(n, p + gain).tolist() for x, p in RATES.items()} for gain in gains]
    for name, counts in zip(names or range(len(gains)), every, strict=True):
        write_counts(Path(f"{method}-s{name}.jsonl"), n, **counts)
    return every


def scores(every, benchmark, k, n=16):
    names = list(RATES) if benchmark == "average" else [benchmark]
    chance = [1 - comb(n - c, k) / comb(n, k) for c in range(n + 1)]
    return [np.mean([np.mean([chance[c] for c in seed[x]]) for x in names]) for seed in every]


def found(cli, *arguments):
    finished = cli("study", *arguments, "--format", "json")
    assert finished.code == 0, finished.err
    return finished.json


def codes(result):
    return [warning["code"] for warning in result["warnings"]]


@pytest.fixture
def two(cli):
    return seeds("grpo", [0, 0.02, 0.04, 0.01]), seeds("fgrpo", [0.15, 0.2, 0.17, 0.22])


def test_rows_are_welchs_test_on_the_seeds_scores(cli, two):
    result = found(cli, *TWO, "-k", "1,8", "--alpha", 0.1)
    assert [(x["method"], x["benchmark"], x["k"]) for x in result["rows"]] == [
        ("F-GRPO", name, k) for name in ("a", "b", "average") for k in (1, 8)
    ]
    for row in result["rows"]:
        base, ours = (scores(each, row["benchmark"], row["k"]) for each in two)
        expected = stats.ttest_ind(ours, base, equal_var=False)
        assert row["p_value"] == pytest.approx(expected.pvalue)
        assert (row["low"], row["high"]) == pytest.approx(expected.confidence_interval(0.9))
        assert (row["base"], row["base_sd"]) == pytest.approx((np.mean(base), stats.tstd(base)))
        assert row["verdict"] == "better"
    assert result["scores"][-1]["values"] == pytest.approx(scores(two[1], "average", 8))
    assert found(cli, *TWO[::-1], "-k", 1)["rows"][-1]["verdict"] == "worse"
    assert not result["warnings"]


@pytest.mark.parametrize(("few", "many"), [(2, 2), (2, 3), (2, 10), (2, 200), (3, 4), (4, 50)])
def test_false_alarms_stay_under_6_percent_at_any_ratio_of_spreads(few, many):
    rng = np.random.default_rng([few, many])
    base = rng.normal(size=(20_000, many))
    rates = [alarms(rng.normal(0, x, (20_000, few)), base).mean() for x in (0.3, 1, 3, 10)]
    assert 0.04 < max(rates) < worst_rate(few, many) + 0.005  # Three standard errors.
    assert worst_rate(few, many) < 0.06


def test_two_close_seeds_are_not_taken_for_a_small_spread(cli):
    def method(counts):
        return [[{"id": 1, "n": 1000, "c": c}] for c in counts]

    few, many = [530, 531], [480, 490, 495, 498, 500, 500, 502, 505, 510, 520]
    for ours in (few, [520, 526]):
        [row] = passk_eval.study({"A": method(many), "B": method(ours)}, k=1).rows
        assert row.p_value > stats.ttest_ind(ours, many, equal_var=False).pvalue
        assert (row.low > 0) == (row.p_value < 0.05) == (ours is few)
    [edge] = passk_eval.study({"A": method(many), "B": method(ours)}, k=1, alpha=row.p_value).rows
    assert edge.low == pytest.approx(0, abs=1e-9)


def test_a_lucky_seed_wins_as_a_checkpoint_and_not_as_a_method(cli):
    seeds("grpo", [0, 0.2, 0.1], n=64), seeds("fgrpo", [0.2, 0.01, 0.12], n=64)
    lone = found(cli, "GRPO=grpo-s0.jsonl", "F-GRPO=fgrpo-s0.jsonl", "-k", 1)
    assert lone["rows"][-1]["verdict"] == "better" and "seeds_not_covered" in codes(lone)
    assert found(cli, *TWO, "-k", 1)["rows"][-1]["verdict"] == "inconclusive"


def test_paired_seeds_are_matched_by_name_and_not_by_order(cli):
    base = seeds("grpo", [0, 0.1, 0.2], names=[1, 2, 10])
    ours = seeds("fgrpo", [0.06, 0.15, 0.26], names=["01", "02", "10"])
    listed = [f"F-GRPO=fgrpo-s{name}.jsonl" for name in ("10", "01", "02")]
    row = found(cli, TWO[0], *listed, "--paired", "-k", 1)["rows"][-1]
    expected = stats.ttest_rel(scores(ours, "average", 1), scores(base, "average", 1))
    assert row["p_value"] == pytest.approx(expected.pvalue)
    Path("fgrpo-s10.jsonl").rename("fgrpo-s3.jsonl")
    refused = cli("study", *TWO, "--paired")
    assert refused.code == 2 and "1, 2, 10" in refused.err and "1, 2, 3" in refused.err


@pytest.mark.parametrize("layout", ["{m}/{s}/out", "{m}-s{s}-{m}{s}f3", "{m}_seed={s}/step{n}"])
def test_seeds_are_named_by_what_tells_them_apart(cli, layout):
    for method in ("ppo", "dapo"):
        for seed, counts in zip((7, 42), seeds(method, [0, 0.1]), strict=True):
            path = Path("x", layout.format(m=method, s=seed, n=seed + len(method)) + ".jsonl")
            path.parent.mkdir(parents=True, exist_ok=True)
            write_counts(path, 16, **counts)
    files = {
        m: sorted(x for x in Path("x").rglob("*.jsonl") if m in str(x)) for m in ("ppo", "dapo")
    }
    result = passk_eval.study(files, paired=True)
    assert [sorted(method.seeds) for method in result.methods] == [["42", "7"]] * 2
    assert "not_seeds" not in [notice.code for notice in result.warnings]


def test_holm_corrects_every_row_of_every_method(cli, two):
    seeds("dapo", [0.03, 0.07, 0.06, 0.09])
    plain = found(cli, *TWO, "DAPO=dapo-s*", "-k", 1)
    corrected = found(cli, *TWO, "DAPO=dapo-s*", "-k", 1, "--correction", "holm")
    raw = sorted(row["p_value"] for row in plain["rows"])
    expected = np.minimum(1, np.maximum.accumulate(np.multiply(raw, range(6, 0, -1))))
    assert sorted(row["p_value"] for row in corrected["rows"]) == pytest.approx(expected)
    assert all((x["verdict"] == "better") == (x["p_value"] < 0.05) for x in corrected["rows"])
    assert "uncorrected" in codes(plain) and "uncorrected" not in codes(corrected)


@pytest.mark.parametrize(("training", "helps"), [(0, "sampling noise"), (0.05, "training")])
def test_the_spread_is_split_into_sampling_and_training(cli, training, helps):
    gains = 0.2 + training * stats.norm.ppf((np.arange(30) + 0.5) / 30)
    seeds("grpo", gains), seeds("fgrpo", gains + 0.002)
    rates = [rate + 0.2 for rate in RATES.values()]
    sampling = np.sqrt(sum((p * (1 - p) / 16).sum() / len(p) ** 2 for p in rates)) / 2
    score = found(cli, *TWO, "-k", 1)["scores"][-1]
    assert score["sampling_sd"] == pytest.approx(sampling, rel=0.03)
    assert score["training_sd"] == pytest.approx(training, abs=0.012)
    assert f"the spread is mostly {helps}" in cli("study", *TWO, "-k", 1).out


def test_the_seeds_that_it_asks_for_have_the_power_that_it_says(cli):
    seeds("grpo", [0, 0.06, 0.12]), seeds("fgrpo", [0.04, 0.1, 0.18])
    row = found(cli, *TWO, "-k", 1)["rows"][-1]
    assert row["verdict"] == "inconclusive" and row["samples_needed"] is None
    rng, size = np.random.default_rng(0), (4000, row["seeds_needed"])
    base, ours = (rng.normal(row[x], row[f"{x}_sd"], size) for x in ("base", "candidate"))
    power = (stats.ttest_ind(ours, base, axis=1, equal_var=False).pvalue < 0.05).mean()
    assert power == pytest.approx(0.8, abs=0.04)
    assert f"about {row['seeds_needed']} seeds" in cli("study", *TWO, "-k", 1).out


def test_without_k_the_largest_possible_is_shown_and_its_noise_is_a_bound(cli, two):
    rows = found(cli, *TWO)["rows"][-2:]
    assert [(row["k"], row["sampling_is_bound"]) for row in rows] == [(1, False), (16, True)]
    assert cli("study", *TWO, "-k", 17).code == 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("flags", [[], ["--paired"], ["--pool"]])
def test_seeds_that_do_not_vary_decide_nothing(cli, flags):
    for method, c in (("grpo", 0), ("fgrpo", 1)):
        for seed in range(3):
            write_counts(Path(f"{method}-s{seed}.jsonl"), 1, a=[c, 0], b=[c, 1])
    result = found(cli, *TWO, *flags)
    assert {(row["verdict"], row["p_value"]) for row in result["rows"]} == {("inconclusive", 1)}
    assert {"no_variation", "identical"} <= set(codes(result))
    assert "nan" not in cli("study", *TWO, *flags, "--html", "s.html").out


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ("A=grpo-s* B=nothing*", r"pattern of B, nothing\*, matches nothing"),
        ("A=*grpo-s* B=fgrpo-s*", "fgrpo-s0.jsonl is in both A and B"),
        ("A=grpo-s* B=link.jsonl B=fgrpo-s*", "same as grpo-s1.jsonl, is in both A and B"),
        ("A=grpo-s* A=./grpo-s1.jsonl B=fgrpo-s*", "twice in A"),
        ("A=grpo-s* B=fgrpo-s1.jsonl", r"B has one seed \(fgrpo-s1.jsonl\) and A has 4"),
        ("A=grpo-s* B=fgrpo-s* B=short.jsonl", "short.jsonl cover different problems"),
        ("A=grpo-s*", "two or more methods"),
        ("grpo-s0.jsonl grpo-s1.jsonl", "not NAME=PATTERN"),
        ("A= B=fgrpo-s*", "not NAME=PATTERN"),
        ("=grpo-s* B=fgrpo-s*", "has no name"),
    ],
)
def test_what_is_no_study_is_refused(cli, two, methods, message):
    Path("link.jsonl").symlink_to("grpo-s1.jsonl")
    write_counts(Path("short.jsonl"), 16, a=[1] * 39, b=[1] * 15)
    refused = cli("study", *methods.split())
    assert refused.code == 2 and re.search(message, refused.err), refused.err


def test_common_puts_every_seed_on_the_same_problems(cli, two):
    write_counts(Path("fgrpo-s9.jsonl"), 16, a=[1] * 30, b=[1] * 15)
    result = found(cli, *TWO, "--common", "-k", 1)
    assert result["scores"][0]["values"] == pytest.approx(
        [np.mean(x["a"][:30]) / 16 for x in two[0]]
    )
    assert "problems_left_out" in codes(result)


def test_other_conditions_are_named_once_even_if_the_first_source_records_none(cli, two):
    for path in sorted(Path().glob("*grpo-s[123].jsonl")):
        recorded = f'{{"conditions": {{"temperature": {1.0 if path.name[0] == "f" else 0.6}}}, '
        path.write_text(path.read_text().replace("{", recorded, 1))
    notes = [x["message"] for x in found(cli, *TWO)["warnings"] if x["code"] == "settings_differ"]
    assert len(notes) == 1 and "temperature" in notes[0] and "fgrpo-s3" in notes[0]


def test_doubtful_seeds_are_warned_of(cli, two):
    for step in (1, 2):
        Path(f"fgrpo-s{step}.jsonl").rename(f"step{step}00.jsonl")
    assert "not_seeds" in codes(found(cli, TWO[0], "B=step*"))


def test_names_and_paths_may_hold_an_equals_sign(cli):
    seeds("lr=1e-6", [0, 0.1]), seeds("lr=2e-6", [0, 0.1])
    result = found(cli, "slow=lr=1e-6-s*", "γ=0.5=lr=2e-6-s*")
    assert [method["name"] for method in result["methods"]] == ["slow", "γ=0.5"]


def test_one_checkpoint_a_method_gets_the_rows_of_compare(cli):
    for method, gain in (("base", 0.1), ("up", 0.15), ("down", 0)):
        seeds(method, [gain], n=512)
    methods = [f"{name}={name}-s0.jsonl" for name in ("base", "up", "down")]
    result, fields = found(cli, *methods), ("benchmark", "k", "low", "high", "p_value", "verdict")
    for name in ("up", "down"):
        alone = cli("compare", "base-s0.jsonl", f"{name}-s0.jsonl", "--format", "json").json
        assert [[x[f] for f in fields] for x in result["rows"] if x["method"] == name] == [
            [x[f] for f in fields] for x in alone["rows"]
        ]
    lines = cli("study", *methods, "-k", 1, "--format", "markdown").out.splitlines()
    base, up, down = [line for line in lines if re.match(r"\| (base|up|down) ", line)][:3]
    assert re.fullmatch(r"\| up( \| \*\*[\d.]+\*\*\\\*){3} \|", up)
    assert re.fullmatch(r"\| down( \| [\d.]+†){3} \|", down)
    assert re.fullmatch(r"\| base( \| [\d.]+){3} \|", base)
    assert "Training seeds were not covered" in cli("study", *methods).out


def test_the_table_fits_a_terminal_and_csv_has_the_rows(cli, two):
    assert max(map(len, cli("study", *TWO).out.splitlines())) <= 80
    rows = list(csv.DictReader(io.StringIO(cli("study", *TWO, "--format", "csv").out)))
    assert [float(x["p_value"]) for x in rows] == [x["p_value"] for x in found(cli, *TWO)["rows"]]


ODD = r"[a]_b & 50% #$^~\x{ γ→é ð 数<script>"


def test_the_page_has_a_dot_for_every_seed_and_keeps_names_as_text(cli, two):
    assert cli("study", TWO[0], f"{ODD}=fgrpo-s*", "-k", "1,4", "--html", "s.html").code == 0
    page = Path("s.html").read_text()
    assert page.count("<circle") == 8 * 3 * 2 and "<script" not in page
    assert f"fgrpo-s3.jsonl: {100 * scores(two[1], 'b', 4)[3]:.1f}<" in page


@pytest.mark.parametrize(
    "arguments", [[*TWO, "--paired", "--pool"], ["A=grpo-s0*", "B=grpo-s1*", "--limit", 9]]
)
def test_the_pages_command_gives_the_same_rows(cli, two, arguments):
    first = found(cli, *arguments, "--html", "s.html")
    command = re.search(r"\npassk-eval study (.*)</pre>", Path("s.html").read_text())[1]
    assert found(cli, *shlex.split(html.unescape(command)))["rows"] == first["rows"]


def test_the_figure_has_a_dot_for_every_seed(cli, two):
    pytest.importorskip("matplotlib")
    from passk_eval.report.plots import study_figure

    result = passk_eval.study({"GRPO": "grpo-s*", "F-GRPO": "fgrpo-s*"}, k=4)
    for axes, name in zip(study_figure(result).axes, ("average", "a", "b"), strict=True):
        drawn = [line.get_ydata() / 100 for line in axes.lines[1:]]
        assert np.allclose(drawn, [scores(each, name, 4) for each in two])
    assert cli("study", *TWO, "-b", "a", "--plot", "s.svg").code == 0 and Path("s.svg").exists()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_the_latex_compiles(cli, two, packages):
    commands = [
        ["study", f"{ODD}=grpo-s*", f"*{ODD * 2}=fgrpo-s*"],
        ["study", f"{ODD}=grpo-s0.jsonl", "B=fgrpo-s0.jsonl"],
        ["compare", "grpo-s0.jsonl", "fgrpo-s0.jsonl"],
        ["score", "grpo-s0.jsonl", "--metric", "pass^k"],
    ]
    tables = "".join(cli(*command, "--format", "latex").out for command in commands)
    assert tables.count(r"\begin{tabular}") == 4 and r"\textbf" in tables
    opening = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}"
    Path("paper.tex").write_text(f"{opening}\n{tables}\\end{{document}}\n")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]
    assert "graphicx" not in packages or "Overfull" not in done.stdout


def test_checkpoints_are_refused_before_a_model_loads_and_else_sampled(
    cli, checkpoints, sums, engine
):
    base, better = checkpoints
    shutil.copytree(base, "copy.ckpt")
    methods = [f"A={base}", f"B={better}", *sums, "-n", 4]
    assert "needs n >= 8" in cli("study", *methods, "-k", 8).err
    assert "is in both A and C" in cli("study", *methods, "C=copy.ckpt").err
    assert not engine.loads
    assert [row["k"] for row in found(cli, *methods)["rows"]] == [1, 4]
    assert len(engine.samples) == 2 * 6 * 4


def test_a_folder_of_training_seeds_is_not_taken_for_one_checkpoint(cli):
    rng = np.random.default_rng(0)
    for method in "ab":
        for seed, rate in enumerate((0.2, 0.6, 0.4)):
            rows = [{"id": i % 20, "correct": bool(rng.random() < rate)} for i in range(320)]
            Path(method, f"seed{seed}").mkdir(parents=True)
            write_rows(Path(method, f"seed{seed}", "out.jsonl"), rows)
    refused = cli("study", "A=a", "B=b")
    assert refused.code == 2 and "A='a/*'" in refused.err
    assert found(cli, "A=a/*", "B=b/*")["methods"][0]["seeds"] == ["0", "1", "2"]


def test_tables_in_memory_are_seeds_like_files(cli, two):
    frames = {
        name: [pandas.read_json(path, lines=True) for path in sorted(Path().glob(pattern))]
        for name, pattern in (each.split("=") for each in TWO)
    }
    frames["GRPO"] = [frame.to_dict("records") for frame in frames["GRPO"]]
    result = passk_eval.study(frames, k=1, paired=True)
    assert result.rows[-1].p_value == found(cli, *TWO, "-k", 1, "--paired")["rows"][-1]["p_value"]
    assert passk_eval.study({name: each[0] for name, each in frames.items()}).unit == "checkpoint"
    assert len(passk_eval.score([*frames["GRPO"], *frames["F-GRPO"]]).evaluations) == 8
    frames["F-GRPO"][2] = frames["F-GRPO"][2].drop(columns="c")
    with pytest.raises(passk_eval.PasskError, match=r"F-GRPO\[2\]"):
        passk_eval.study(frames)
