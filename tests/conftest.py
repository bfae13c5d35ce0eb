import json
import re
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from passk_eval.cli.main import main
from passk_eval.digest import digest
from passk_eval.models import local_model
from tests import tiny_models
from tests.thread_engine import Asked, ThreadReplica

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared_data():
    """Public data that is read in place and never committed."""
    if not (SHARED / "data").is_dir():
        pytest.skip("the public data in ../shared/data is absent")
    return SHARED / "data"


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)

    def run(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        return Finished(code, *capsys.readouterr())

    return run


@pytest.fixture(autouse=True)
def steady_seeds(monkeypatch):
    """Seeds follow from a run's fingerprint, which holds a test server's random port.

    Here it holds the port's number in order of appearance, so that each test has one outcome.
    """
    ports = {}

    def number(port):
        return f":{ports.setdefault(port[0], len(ports))}"

    def without_port(value):
        model = value.get("model") if isinstance(value, dict) else None
        if model and model.get("server"):
            value = value | {"model": model | {"server": re.sub(r":\d+", number, model["server"])}}
        return digest(value)

    monkeypatch.setattr("passk_eval.runs.run.digest", without_port)


@pytest.fixture(scope="session")
def checkpoints(tmp_path_factory):
    """Two real checkpoint folders, the second better at `tiny_models.write_sums`. Do not edit."""
    pytest.importorskip("transformers")
    folder = tmp_path_factory.mktemp("checkpoints")
    base, better = folder / "base.ckpt", folder / "fgrpo.ckpt"
    # Past 60 steps, rounding makes training come out differently on each kind of CPU.
    tiny_models.save_checkpoints({25: base, 55: better})
    return base, better


@pytest.fixture
def sums(tmp_path):
    """The flags that put six sums to a tiny model."""
    return ["-b", tiny_models.write_sums(tmp_path / "sums.jsonl"), *tiny_models.ASKING]


@pytest.fixture
def engine(monkeypatch):
    """Runs engines on a thread, and tells how many were loaded and what they were asked for."""
    asked = Asked()
    monkeypatch.setattr(
        local_model, "local_replicas", lambda spec, *_: [ThreadReplica(spec, asked)]
    )
    return asked
