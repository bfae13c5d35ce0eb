import re
import shlex
import subprocess
import sys

import pytest

from tests.promises.interface import flags

HEAVY = {
    "numpy",
    "pandas",
    "pyarrow",
    "scipy",
    "sympy",
    "torch",
    "datasets",
    "transformers",
    "vllm",
}


def test_help_imports_nothing_heavy():
    program = (
        "import sys, passk_eval; from passk_eval.cli.main import COMMANDS, main\n"
        "assert not any(main([*words, '--help']) for words in [[], *zip(COMMANDS)])\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert not HEAVY & set(done.stderr.split())


def test_a_usage_error_exits_with_2(cli):
    assert [cli(*words).code for words in (["nothing"], ["score"], ["score", "x", "--no"])] == [
        2
    ] * 3


@pytest.mark.parametrize("fault", [RuntimeError("bug"), EOFError(), KeyboardInterrupt()])
def test_nothing_but_the_gate_exits_with_1(cli, monkeypatch, fault):
    def fail(*_, **__):
        raise fault

    monkeypatch.setattr("passk_eval.score", fail)
    done = cli("score", "x")
    assert done.code == 2
    assert "Traceback" not in done.err


def test_each_help_fits_a_screen_and_help_all_has_every_flag(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    lines = list(flags())
    for path in (line for line in lines if " -" not in line):
        short, whole = (cli(*path.split()[1:], flag).out for flag in ("--help", "--help-all"))
        assert len(short.splitlines()) <= 45, path
        with monkeypatch.context() as narrow:
            narrow.setenv("COLUMNS", "80")
            assert len(cli(*path.split()[1:], "--help").out.splitlines()) <= 45, path
        assert max(map(len, whole.splitlines())) <= 100, path
        assert len(re.findall(f"^  {path}", short, re.M)) == 2, path
        assert "<bool>" not in whole
        own = {line.split()[-1] for line in lines if line.rpartition(" ")[0] == path}
        twins = {flag for flag in own if flag.replace("--no-", "--") in own - {flag}}
        assert not twins & set(short.split()), path
        shown = set(re.findall(r"-[\w-]+", whole))
        assert {flag for flag in own - twins if flag.startswith("-")} <= shown, path


@pytest.mark.parametrize("closing", [">&-", ">&- 2>&- <&-", "| true"])
def test_a_closed_output_ends_quietly(closing):
    command = f"{shlex.quote(sys.executable)} -m passk_eval benchmarks {closing}"
    done = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
