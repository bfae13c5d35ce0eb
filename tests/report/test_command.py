"""The report's command, run by a real shell from another folder, gives the report's figures."""

import html
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.evaluations import write_counts, write_rows
from tests.fake_server import FakeServer
from tests.tiny_models import write_sums


@pytest.fixture
def twice(cli):
    """Runs a command and then its report's, which must agree. Returns the page."""

    def run(*arguments, between=lambda: None):
        first = cli(*arguments, "--html", "report.html", "--format", "json")
        assert first.code != 2, first.err
        page = Path("report.html").read_text()
        command = html.unescape(re.search(r'id="command">(.*?)</pre>', page, re.S)[1])
        between()
        # The shell says where it stands and what it would run.
        script = f'passk-eval() {{ printf "%s\\0" "$PWD" "$@"; }}\n{command}'
        said = subprocess.run(["bash", "-c", script], cwd="/", capture_output=True, check=True)
        folder, name, *words = map(os.fsdecode, said.stdout.split(b"\0")[:-1])
        assert Path(folder) == Path.cwd()
        again = cli(name, "--format", "json", *words)
        assert again.code == first.code, again.err
        varying = dict.fromkeys(("warnings", "cost"))
        assert again.json | varying == first.json | varying
        return page

    return run


@pytest.fixture
def served(tmp_path):
    """Two servers, and the flags of a small job."""
    servers = FakeServer({"base": 0.3, "new": 0.7}), FakeServer({"base": 0.8})
    Path(tmp_path, "grader.py").write_text(
        "def grade(response, gold):\n    return '{' + gold + '}' in response\n"
    )
    sums = write_sums(tmp_path / "sums.jsonl", [(1, 2), (3, 4), (2, 2)])
    yield *servers, ["-b", sums, "--grader", "grader.py:grade", "--workers", 1, "-n", 8, "-k", 2]
    for server in servers:
        server.stop()


def stored_samples(cli):
    return [run["samples"] for run in cli("runs", "--format", "json").json["rows"]]


def test_files_with_every_statistical_flag(twice):
    for name, step, size in (("-a b.jsonl", 3, 9), ("it's.jsonl", 5, 10)):
        rows = ({"task": id, "n": 16, "c": (id * step) % 17} for id in range(size))
        write_rows(Path(name), rows)
    Path("passk-eval.toml").write_text("m = 8\niterations = 300\nid-column = 'task'")
    flags = "-k 2,4 --seed 5 --alpha 0.1 --correction holm --common --curve --limit 10"
    twice("compare", "./-a b.jsonl", "it's.jsonl", *flags.split())


def test_a_later_configuration_has_no_say(twice):
    sides = [write_counts(Path(f"{c}.jsonl"), 8, x=[c, 1, 0], y=[2, c]) for c in (2, 6)]
    configure = lambda: Path("passk-eval.toml").write_text("limit = 1\npool = true")  # noqa: E731
    twice("compare", *sides, "-k", 4, between=configure)


def test_a_gate_with_every_check(twice):
    sides = [write_counts(Path(f"{c}.jsonl"), 16, x=[c, 1, 0], y=[2, c]) for c in (2, 9)]
    flags = "-k 4 --min-gain=-0.5 --no-worse 1:2,2:0 -m 8 --iterations 300 --pool --alpha 0.2"
    twice("gate", *sides, *flags.split())


def test_a_sequential_gate_is_replayed(twice, served, cli):
    server, _, job = served
    flags = "--test", "sequential", "--budget", 90, "--resolution", 30, "--max-truncated", 50
    before = []
    count = lambda: before.extend(stored_samples(cli))  # noqa: E731
    twice("gate", "base", "new", *job, "--server", server.url, *flags, between=count)
    assert sorted(stored_samples(cli)) == sorted(before)


def test_served_models_are_not_sampled_again(twice, served, monkeypatch, cli):
    server, _, job = served
    server.key = "sk-hush"
    monkeypatch.setenv("OUR_KEY", server.key)
    flags = ["--server", server.url, "--api-key-env", "OUR_KEY", "--request-field", "min_p=0.1"]
    flags += ["--system-prompt", "Two\r\nlines, 'é' \\ \x1b", "--stop", r"\n\n", "--fresh"]
    page = twice("compare", "base", "new", *job, *flags)
    assert stored_samples(cli) == [24, 24]
    assert "hush" not in page and "secret" not in page


def test_one_name_on_two_servers_and_then_their_runs(twice, served):
    first, second, job = served
    twice("compare", "base", "base", *job, "--server", first.url, "--server", second.url)
    twice("compare", *sorted(Path("results/runs").iterdir()), "-k", 2)


def test_what_may_be_a_secret_is_left_out_and_said_to_be(twice, served):
    server, _, job = served
    url = server.url.replace("//", "//me:hush1@") + "?sig=hush2"
    flags = "--server", url, "-E", "hf_token=hush3", "-E", "dtype=half"
    page = twice("compare", "base", "new", *job, *flags)
    assert "hush" not in page and "dtype=" in page
    assert re.search(r"secret.*<code>-E</code>.*<code>--server</code>", page, re.S)


def test_checkpoints_find_their_samples_by_the_engine_options(twice, checkpoints, sums, engine):
    flags = "-n", 2, "-k", 2, "-E", "dtype=float32", "--out", "else where"
    twice("compare", *checkpoints, *sums, *flags, between=engine.samples.clear)
    assert not engine.samples
