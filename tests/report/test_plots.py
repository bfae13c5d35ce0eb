import json
import subprocess
import sys
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from passk_eval.api.compare import compare
from passk_eval.api.score import score
from passk_eval.errors import MissingExtra, PasskError
from passk_eval.report import saving
from passk_eval.report.charts import k_ticks
from passk_eval.report.plots import write_plot
from passk_eval.report.saving import check_file

pytest.importorskip("matplotlib")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def counts(name, rate, n=16, benchmarks=("a",)):
    c = np.random.default_rng(0).binomial(n, np.linspace(0, rate, 20)).tolist()
    rows = ({"benchmark": b, "id": i, "n": n, "c": x} for b in benchmarks for i, x in enumerate(c))
    Path(name).write_text("\n".join(map(json.dumps, rows)))
    return name


@pytest.mark.parametrize(
    ("name", "start"), [("f.png", b"\x89PNG"), ("new/f.SVG", b"<?xml"), ("f.pdf", b"%PDF")]
)
def test_each_format_is_written_and_is_the_same_twice(name, start):
    comparison = compare(counts("base.jsonl", 0.3), counts("rl.jsonl", 0.9))
    write_plot(comparison, name)
    first = Path(name).read_bytes()
    write_plot(comparison, name)
    assert first.startswith(start) and first == Path(name).read_bytes()
    assert b"/Type3" not in first


def test_a_comparisons_curves_pass_through_the_tables_figures():
    from passk_eval.report.plots import comparison_figure

    sides = [counts(name, rate, benchmarks="ab") for name, rate in (("x", 0.3), ("y", 0.9))]
    comparison = compare(*sides, k=[1, 16])
    panels = {axes.get_title(): axes for axes in comparison_figure(comparison).axes}
    for row in comparison.rows:
        lines = panels[row.benchmark.replace("average", "Average")].lines
        drawn = [dict(line.get_xydata())[row.k] for line in lines]
        assert drawn == pytest.approx([100 * row.base, 100 * row.candidate])


def test_many_checkpoints_are_drawn_over_their_steps():
    from passk_eval.report.plots import scores_figure

    sources = [counts(f"step{step}.jsonl", step / 100) for step in (100, 20, 60)]
    scores = score([counts("base.jsonl", 0.1), *sources], k=[1, 16])
    axes, _ = scores_figure(scores).axes
    at_1 = {row.source: 100 * row.estimate for row in scores.rows if row.k == 1}
    curve, level = axes.lines[:2]
    assert axes.get_xlabel() == "training step"
    assert curve.get_xydata().tolist() == [[s, at_1[f"step{s}.jsonl"]] for s in (20, 60, 100)]
    assert list(level.get_ydata()) == [at_1["base.jsonl"]] * 2


@pytest.mark.parametrize("pool", [False, True])
def test_few_sources_are_drawn_over_k(pool):
    from passk_eval.report.plots import scores_figure

    scores = score(counts("x.jsonl", 0.5, benchmarks="ab"), k=4, pool=pool)
    curve = dict(scores_figure(scores).axes[0].lines[0].get_xydata())
    assert len(curve) == 16 and curve[4] == pytest.approx(100 * scores.rows[-1].estimate)


def test_long_names_cover_neither_the_curves_nor_each_other():
    from passk_eval.report.plot_style import paper_style
    from passk_eval.report.plots import comparison_figure

    tasks = [f"hendrycks_math_counting_and_{word}" for word in ("prob", "sums", "sets", "maps")]
    sides = [counts(f"{x}-SmolLM2-135M-Instruct-34fb1f.jsonl", 1, benchmarks=tasks) for x in "ab"]
    with paper_style():
        figure = comparison_figure(compare(*sides))
        figure.draw_without_rendering()
    [legend] = figure.legends
    boxes = [legend.get_window_extent(), *(axes.title.get_window_extent() for axes in figure.axes)]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert not any(boxes[0].overlaps(axes.get_tightbbox()) for axes in figure.axes)


def test_too_many_benchmarks_leave_the_average():
    from passk_eval.report.plots import comparison_figure, scores_figure

    sides = [counts(name, 1, n=2, benchmarks=range(25)) for name in ("x.jsonl", "y.jsonl")]
    assert [axes.get_title() for axes in scores_figure(score(sides)).axes] == ["Average"]
    assert len(comparison_figure(compare(*sides)).axes) == 2


@pytest.mark.filterwarnings("error")
def test_hostile_names_one_sample_and_many_sources_are_drawn_without_complaint():
    odd = [r"$\frac{$ <script>", "数学\x1b" + "long" * 40]
    sources = [counts(f"_{letter}$x^$.jsonl", 1, n=1, benchmarks=odd) for letter in "abcdefghij"]
    for result in (compare(*sources[:2]), score(sources, metric=["pass@k", "pass^k"])):
        write_plot(result, "f.svg")
        assert not [e for e in ElementTree.parse("f.svg").iter() if e.tag.endswith("script")]


@pytest.mark.parametrize(
    ("path", "message"), [("f.jpg", ".png, .svg or .pdf"), ("file/f.png", "is not a folder")]
)
def test_a_bad_path_is_refused_beforehand(path, message):
    Path("file").touch()
    with pytest.raises(PasskError, match=message):
        check_file("--plot", path)


def test_without_matplotlib_the_extra_is_named(monkeypatch):
    monkeypatch.setattr(saving, "find_spec", lambda name: None)
    with pytest.raises(MissingExtra, match="plot"):
        check_file("--plot", "f.png")


def test_checking_and_the_html_report_do_not_load_matplotlib():
    script = (
        "import sys, passk_eval.report.html, passk_eval.report.saving as p;"
        "p.check_file('--plot', 'f.png'); sys.exit('matplotlib' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_k_ticks_run_from_one_to_the_largest():
    assert k_ticks(1, 5) == [1]
    assert k_ticks(1024, 6) == [1, 4, 16, 64, 256, 1024]
    for largest in range(2, 3000):
        ticks = k_ticks(largest, 5)
        assert (ticks[0], ticks[-1]) == (1, largest) and ticks == sorted(set(ticks))
        assert len(ticks) <= 5
