"""The demo that `make demo` runs, and the checkpoints that it ships."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.tiny_models import DEMO, copy_demo


def test_the_makefiles_command_runs_the_full_protocol(cli, engine):
    pytest.importorskip("transformers")
    makefile = (DEMO.parents[2] / "Makefile").read_text()
    [command] = re.findall(r"cd docs/examples/demo && passk-eval (.*)", makefile)
    copy_demo()
    done = cli(*shlex.split(command))
    assert done.code == 0, done.err
    assert "50 problems, n=1024; subsampling test, m=256, 50,000 iterations" in done.out
    rows = cli(*shlex.split(command), "--format", "json").json["rows"]
    assert [(row["k"], row["verdict"]) for row in rows] == [(1, "better"), (256, "worse")]


def test_the_readmes_gate_passes_on_few_samples(cli, engine):
    pytest.importorskip("transformers")
    readme = (DEMO.parents[2] / "README.md").read_text()
    [command] = re.findall(r"cd docs/examples/demo\npassk-eval (.*)", readme)
    copy_demo()
    done = cli(*shlex.split(command), "--format", "json")
    assert done.code == 0, done.err
    assert done.json["cost"]["new_samples"] < done.json["cost"]["full_samples"] / 50


def test_the_problems_are_right_and_held_out():
    def factors(name):
        found = set()
        for line in (DEMO / name).read_text().splitlines():
            row = json.loads(line)
            a, b = map(int, row["problem"].rstrip("=").split("*"))
            assert row["answer"] == str(a * b)
            found.add(frozenset((a, b)))
        return found

    assert not factors("train.jsonl") & factors("products.jsonl")


def test_the_configuration_holds_the_settings_of_the_shipped_training(cli):
    pytest.importorskip("trl")
    copy_demo()
    done = cli("focal", "train", "base.ckpt", "again.ckpt", "--steps", 1)
    assert done.code == 0, done.err
    shipped, again = (
        json.loads(Path(name, "training.json").read_text()) for name in ("fgrpo.ckpt", "again.ckpt")
    )
    assert again | {"steps": 100, "graders": None} == shipped | {"graders": None}
