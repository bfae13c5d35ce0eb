"""What the manuals of both releases say of each format."""

import csv
import io
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.evaluations import write_counts, write_rows

MANUAL = Path(__file__).parents[2] / "docs" / "output.md"
GATE = "-k", 1, "--test", "calibrated"


@pytest.fixture
def sides(cli):
    Path("logs/val").mkdir(parents=True)
    return [
        write_counts(Path(f"logs/val/{step}.jsonl"), 16, toy=[id % 5 + gain for id in range(30)])
        for step, gain in ((100, 0), (200, 6))
    ]


def csv_rows(finished):
    return list(csv.DictReader(io.StringIO(finished.out)))


def test_csv_holds_a_curve_s_points_and_a_gate_s_checks(cli, sides):
    points = cli("compare", *sides, "--curve", "--format", "json").json["curve"]["points"]
    rows = csv_rows(cli("compare", *sides, "--curve", "--format", "csv"))
    assert [(int(x["k"]), float(x["low"])) for x in rows] == [(x["k"], x["low"]) for x in points]
    rows = csv_rows(cli("gate", *sides, *GATE, "--no-worse", "2:1", "--format", "csv"))
    assert [(x["name"], x["status"]) for x in rows] == [
        *(("min-gain", "passed"), ("no-worse", "passed"))
    ]


@pytest.mark.parametrize("format", ["csv", "latex"])
@pytest.mark.parametrize("command", [["compare"], ["gate", *GATE], ["score"]])
def test_a_format_without_room_for_warnings_has_them_on_standard_error(cli, sides, command, format):
    warnings = cli(*command, *sides, "--format", "json").json["warnings"]
    finished = cli(*command, *sides, "--format", format)
    assert warnings and all(each["message"] in finished.err for each in warnings)
    assert "Note" not in finished.out


def test_tables_shorten_paths_and_json_and_csv_do_not(cli, sides):
    assert "val/200" in cli("score", *sides).out and "logs/" not in cli("score", *sides).out
    for format in ("json", "csv"):
        assert "logs/val/200.jsonl" in cli("score", *sides, "--format", format).out


def test_the_manual_names_every_json_field_of_a_verdict(cli, sides):
    named = set(re.findall(r"`(\w+)`", MANUAL.read_text()))
    for command in (["compare", "--curve"], ["gate", *GATE], ["score"]):
        result = cli(*command, *sides, "--format", "json").json
        fields = {*result, *result["rows"][0], *result.get("checks", [{}])[0]}
        assert fields - named == set()


@pytest.mark.parametrize(("command", "inches"), [(["score", "-k", 2], 4.2), (["compare"], 7)])
def test_a_figure_is_as_wide_as_a_column_of_text(cli, sides, command, inches):
    cli(*command, *sides, "--plot", "f.svg")
    width = re.search(r'<svg[^>]* width="([\d.]+)pt"', Path("f.svg").read_text())[1]
    assert float(width) == pytest.approx(72 * inches)


@pytest.mark.parametrize(("no_color", "columns"), [("", 50), ("1", 120)])
def test_a_screen_gets_its_own_width_and_colour_unless_that_is_off(sides, no_color, columns):
    screen, terminal = pty.openpty()
    settings = {"NO_COLOR": no_color, "COLUMNS": str(columns), "TERM": "xterm"}
    command = [sys.executable, "-m", "passk_eval", "compare", *sides]
    subprocess.run(command, stdout=terminal, env=os.environ | settings, check=True)
    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as shown:
        text = shown.read(10_000).decode()
    assert ("\x1b[" in text) != bool(no_color)
    widest = max(map(len, re.sub(r"\x1b\[\d+m", "", text).splitlines()))
    assert min(columns, 100) - 20 < widest <= columns


def test_show_narrows_its_source_as_score_does_and_its_json_is_whole(cli):
    long = "Think. " * 500
    rows = [
        {"benchmark": name, "id": id, "correct": sample == 0, "response": f"{long}{sample}"}
        for name in "ab"
        for id in range(3)
        for sample in range(6)
    ]
    source = write_rows(Path("r.jsonl"), rows)
    listed = cli("show", source, "-b", "b", "--limit", 2, "-n", 4, "--format", "json").json["rows"]
    assert [(x["benchmark"], x["id"], x["n"], x["samples"]) for x in listed] == [
        *(("b", "0", 4, []), ("b", "1", 4, []))
    ]
    for flags, count in (([], 3), (["--responses", 5], 5)):
        flags = "--outcome", "wrong", *flags, "--format", "json"
        [row] = cli("show", source, "a/1", *flags).json["rows"]
        assert [x["response"] for x in row["samples"]] == [f"{long}{i + 1}" for i in range(count)]
