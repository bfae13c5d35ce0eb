"""The paper's test decides only where the calibrated test agrees."""

import pytest

from tests.evaluations import write_counts


def sides(folder, n, base, candidate):
    return [
        write_counts(folder / f"{x}.jsonl", n, toy=c) for x, c in (("a", base), ("b", candidate))
    ]


@pytest.mark.parametrize("n", [512, 640])
def test_one_problem_among_unsolved_ones_gives_no_verdict(cli, tmp_path, n):
    """The base may be solving the other 50 too rarely for it to show."""
    a, b = sides(tmp_path, n, [0] * 51, [0] * 50 + [n // 2])
    default, named = (
        cli("compare", a, b, "-k", 256, "--format", "json", *flags).json
        for flags in ([], ["--test", "subsample"])
    )
    assert default["rows"][0] == named["rows"][0] | {"verdict": "inconclusive"}
    assert named["rows"][0]["verdict"] == "better" and default["test"] == "subsample"
    assert "not_confirmed" in [each["code"] for each in default["warnings"]]
    assert "pass@256 is unclear" in cli("compare", a, b).out.split("\n\n")[-1]
    study = cli("study", f"A={a}", f"B={b}", "-k", 256, "--format", "json").json
    assert study["rows"][0]["verdict"] == "inconclusive"
    for pair in ((a, b), (b, a)):
        gate = cli("gate", *pair, "--test", "subsample", "--format", "json")
        assert gate.code == 1 and gate.json["rows"][0]["verdict"] == "inconclusive"
        assert "calibrated" in gate.json["checks"][0]["reason"]
        assert gate.json["rows"][0]["p_value"] < 0.001


def test_unsolved_problems_rule_out_no_drop_at_any_n(cli, tmp_path):
    a, b = sides(tmp_path, 1024, [0] * 29 + [900], [0] * 29 + [901])
    assert cli("gate", a, b, "--min-gain=-1").code == 1
    assert cli("gate", a, b, "--min-gain=-5").code == 0


@pytest.mark.parametrize("command", ["compare {} {}", "study A={} B={}"])
def test_the_last_sentence_says_what_only_the_calibrated_test_finds(cli, tmp_path, command):
    a, b = sides(tmp_path, 1024, [512] * 30, [502] * 30)
    out = cli(*command.format(a, b).split(), "-k", 1).out
    last = " ".join(out.split("\n\n")[-1].split())
    assert "is worse at pass@1 by 1.0 points according to the calibrated test (p = 0.0" in last
    assert "the paper's test is unclear" in last
    gate = cli("gate", a, b, "-k", 1, "--format", "json")
    assert gate.code == 1 and "lies below it" in gate.json["checks"][0]["reason"]
