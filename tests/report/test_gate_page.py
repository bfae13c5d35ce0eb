"""`gate --html`, in real Chromium and Firefox."""

from pathlib import Path

import pytest

from tests.evaluations import write_counts
from tests.fake_server import FakeServer
from tests.tiny_models import write_sums


def test_the_checks_stand_above_the_comparison(report):
    sides = [
        write_counts(Path(f"{x}.jsonl"), 64, toy=[c, 0] * 20) for x, c in (("a", 30), ("b", 9))
    ]
    flags = "-k", 32, "--min-gain=-30", "--no-worse", "1:1", "--test", "calibrated"
    tab = report("gate", *sides, *flags, width=390)
    assert tab.text("body").startswith("FAILED: b is shown to miss --no-worse, and is worse")
    passed, failed = tab.each(".check")
    assert passed.startswith("min-gain passed: pass@32") and "lies above -30" in passed
    assert failed.startswith("no-worse failed: pass@1 changed by -16.41")
    assert "Problem by problem" in tab.each("h2") and "passk-eval gate" in tab.text("#command")


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_sequential_gate_shows_its_intervals_and_no_unfair_counts(report):
    server = FakeServer({"base": 0.1, "new": 0.7})
    Path("grader.py").write_text("def grade(response, gold):\n    return '{' + gold in response\n")
    job = "-b", write_sums(Path("sums.jsonl")), "--grader", "grader.py:grade", "--workers", 1
    flags = "gate", "base", "new", *job, "--server", server.url, "--resume", "--test", "sequential"
    try:
        tab = report(*flags, "-k", 4, "--budget", 2)
        assert tab.text("h1").startswith("UNCLEAR") and "before any game" in tab.text("#games")
        tab = report(*flags, "-k", 2, "--no-worse", "1:5", "--max-truncated", 40, width=390)
    finally:
        server.stop()
    assert tab.text("h1") == "PASSED: new meets every check." and len(tab.each(".check")) == 3
    assert "The games used" in tab.text("header")
    assert tab.each("h2") == [
        *("The interval over the games", "Health of the samples", "To reproduce it")
    ]
    assert tab.each("figcaption b") == ["min-gain at pass@2", "no-worse at pass@1"]
    # A check has passed at the first game whose interval clears its threshold.
    lowest = "e.querySelector('circle').cy.baseVal.value"
    thresholds = tab.each("#games svg", "e.querySelector('.threshold').getBBox().y")
    ends = tab.each("#games svg", lowest)
    assert all(end <= line for end, line in zip(ends, thresholds, strict=True))
    assert ends == pytest.approx(thresholds, abs=15)
    assert tab.run("() => document.documentElement.scrollWidth <= innerWidth")


def test_a_bad_path_is_refused_before_the_sources_are_read(cli):
    finished = cli("gate", "nothing", "either", "--html", ".")
    assert finished.code == 2 and "is a folder" in finished.err
