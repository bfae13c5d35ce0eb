from pathlib import Path

import pytest

import passk_eval
from tests.evaluations import write_rows


@pytest.fixture
def sides(cli):
    for gain, name in enumerate(("base.csv", "new.csv")):
        rows = "".join(f"{id},64,{id * (3 + gain)}\n" for id in range(12))
        Path(name).write_text("id,n,c\n" + rows)
    return "base.csv", "new.csv"


def test_compare_adds_a_report_and_a_figure_to_its_output(cli, sides):
    done = cli("compare", *sides, "--html", "out/report.html", "--plot", "figure.pdf")
    assert (done.code, done.out) == (0, cli("compare", *sides).out)
    assert "passk-eval compare base.csv new.csv" in Path("out/report.html").read_text()
    assert Path("figure.pdf").read_bytes().startswith(b"%PDF")


def test_score_adds_a_figure(cli, sides):
    assert cli("score", *sides, "--plot", "figure.svg").code == 0
    assert "<svg" in Path("figure.svg").read_text()


@pytest.mark.parametrize("flag", [("--plot", "figure.doc"), ("--html", ".")])
def test_a_bad_path_is_refused_before_sampling(cli, checkpoints, sums, engine, flag):
    done = cli("compare", *checkpoints, *sums, *flag)
    assert (done.code, engine.loads) == (2, 0)
    assert flag[0] in done.err


GATE = "gate", "base.csv", "new.csv", "-k", 1, "--test", "calibrated"


def fails_with(error):
    def command(*_, **__):
        raise error

    return command


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-k", 128, "--html", "gate.html"], "k=128 needs n"),
        (["--no-worse", "<b>", "--html=gate.html"], "&lt;b&gt;"),
        (["--no-such-flag", "--html", "gate.html"], "--no-such-flag"),
        (["--alpha", "--html", "gate.html"], "--alpha"),  # As when a shell variable is unset.
        (["--temperature", -1, "--html", "gate.html"], "--temperature"),
        (["-k", 128, "--dry-run", "--html", "gate.html"], "k=128 needs n"),
    ],
)
def test_a_refusal_takes_the_place_of_an_earlier_pass(cli, sides, monkeypatch, flags, cause):
    assert cli(*GATE, "--html", "gate.html").code == 0 and "PASSED" in Path("gate.html").read_text()
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    assert cli(*GATE, *flags).code == 2
    page = Path("gate.html").read_text()
    assert "passed" not in page.lower() and "NO VERDICT" in page and cause in page
    assert "NO VERDICT" in Path("summary.md").read_text()


@pytest.mark.parametrize("error", [KeyboardInterrupt(), RuntimeError("bug"), OSError(28, "Full")])
def test_so_does_an_interruption_or_a_crash(cli, sides, monkeypatch, error):
    cli(*GATE, "--html", "gate.html")
    monkeypatch.setattr(passk_eval, "gate", fails_with(error))
    assert cli(*GATE, "--html", "gate.html").code == 2
    assert "NO VERDICT" in Path("gate.html").read_text()


def test_the_earlier_page_is_gone_before_the_work_begins(cli, sides, monkeypatch):
    """A killed command writes nothing."""
    cli(*GATE, "--html", "gate.html")
    assert cli(*GATE, "--dry-run", "--html", "gate.html").code == 0 and Path("gate.html").exists()
    monkeypatch.setattr(passk_eval, "gate", fails_with(SystemExit(0)))
    cli(*GATE, "--html", "gate.html")
    assert not Path("gate.html").exists()


@pytest.mark.parametrize("fault", ["", "no-such-key = 1\n"])
def test_a_page_that_the_configuration_names_is_replaced_too(cli, sides, fault):
    Path("passk-eval.toml").write_text('html = "all.html"\n[gate]\nhtml = "gate.html"\n')
    assert (cli(*GATE).code, cli("compare", *sides).code) == (0, 0)
    Path("passk-eval.toml").write_text(fault + Path("passk-eval.toml").read_text())
    assert (cli(*GATE, "-k", 128).code, cli("score", "missing.csv").code) == (2, 2)
    assert "NO VERDICT" in Path("gate.html").read_text()
    assert "is better" in Path("all.html").read_text()


@pytest.mark.parametrize(
    ("command", "figure"),
    [
        (["compare", "base.csv", "new.csv"], "f.pdf"),
        (["score", "base.csv"], "f.svg"),
        (["study", "a=base.csv", "b=new.csv"], "f.png"),
        (["focal", "tail-miss"], "f.png"),
    ],
)
def test_a_refusal_leaves_no_earlier_figure(cli, sides, command, figure):
    assert cli(*command, "--plot", figure).code == 0
    drawn = Path(figure).read_bytes()
    for fault in (["--no-such-flag"], ["-n", 0]):
        Path(figure).write_bytes(drawn)
        assert cli(*command, *fault, "--plot", figure).code == 2 and not Path(figure).exists()


@pytest.mark.parametrize(
    "flags",
    [
        ["--html", "base.csv"],
        ["--plot", "base.csv"],
        ["--no-such-flag", "--html", "mine.html", "--plot", "mine.pdf"],
        ["--no-such-flag", "--html", "org/model"],
        ["--html", "."],
    ],
)
def test_a_refusal_touches_no_one_else_s_file(cli, sides, flags):
    Path("mine.html").write_text("<!doctype html>My notes on passk-eval ")
    Path("mine.pdf").write_text("%PDF My paper on passk-eval")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cli("compare", *sides, *flags).code == 2
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_our_page_is_ours_under_any_name_and_behind_a_link(cli, sides):
    Path("latest").symlink_to("verdict.txt")
    assert [cli(*GATE, "--html", "latest").code for _ in range(2)] == [0, 0]
    cli(*GATE, "--no-such-flag", "--html", "latest")
    assert Path("latest").is_symlink() and "NO VERDICT" in Path("verdict.txt").read_text()
    cli(*GATE, "-k", 128, "--html", "latest")
    assert not Path("verdict.txt").exists()


def test_earlier_forgotten_problems_go_too_unless_they_were_to_be_read(cli):
    for name, right in (("a", True), ("b", False)):
        rows = [{"id": i, "problem": f"{i}+0?", "gold": i, "correct": right} for i in range(3)]
        write_rows(Path(f"{name}.jsonl"), rows)
    command = "compare", "a.jsonl", "b.jsonl", "--forgotten", "lost.jsonl"
    assert cli(*command).code == 0
    assert cli(*command, "-b", "./lost.jsonl").code == 2 and Path("lost.jsonl").exists()
    assert cli(*command, "--no-such-flag").code == 2 and not Path("lost.jsonl").exists()
