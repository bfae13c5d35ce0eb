"""Ray. A cluster only ever runs in a network namespace that has nothing but loopback."""

import importlib.util
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from passk_eval import __version__
from passk_eval.errors import PasskError
from passk_eval.models import fingerprint
from passk_eval.models.checkpoint import Checkpoint
from passk_eval.models.ray_cluster import EngineHost, join, lay_out
from tests.stored_runs import assert_each_sample_once, samples_of
from tests.tiny_models import SUMS

ROOT = Path(__file__).parents[2]
# With a process namespace too, so that nothing of the cluster outlives the test.
UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]

needs_ray = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="Ray is not installed")


@pytest.fixture
def isolated(tmp_path):
    """Runs a module where it can reach nothing but itself."""
    trial = [*UNSHARE, "ip", "link", "set", "lo", "up"]
    if not shutil.which("unshare") or subprocess.run(trial, capture_output=True).returncode:
        pytest.skip("a Ray cluster needs a network namespace of its own, and none can be made")
    # Not tmp_path, which is too long for Ray's sockets.
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        environment = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": str(ROOT),
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            # Keeps Ray to loopback; else it looks up a route outwards to learn its own address.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "HF_HUB_OFFLINE": "1",
            "OMP_NUM_THREADS": "1",
        }
        yield lambda module, *arguments: subprocess.run(
            [*UNSHARE, sys.executable, "-m", module, *map(str, arguments)],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            timeout=900,
        )


@needs_ray
def test_two_nodes_finish_a_run_while_one_is_killed(isolated, checkpoints, sums, tmp_path):
    n = 4096  # More than the replicas' queues hold.
    command = [
        "generate",
        checkpoints[0],
        *sums,
        "--backend",
        "transformers",
        "-n",
        n,
        "--workers",
        1,
    ]
    games = ["--test", "sequential", "-k", 1, "-n", 16384, "--workers", 1]
    (tmp_path / "gate.json").write_text(
        json.dumps([*map(str, ["gate", *checkpoints, *sums, *games])])
    )
    done = isolated("tests.models.ray_scenario", *command)
    assert done.returncode == 0, done.stderr
    outcome = json.loads((tmp_path / "outcome.json").read_text())
    assert outcome["codes"] == {"too_wide": 2, "killed": 0, "sequential": 0, "no_room": 2}, (
        done.stderr
    )
    assert 0 < outcome["killed_at"][0] < n * len(SUMS) - 4096
    cores = str(len(os.sched_getaffinity(0)))
    assert outcome["environments"] == [["4", cores], ["6", "1"]]
    [run] = (tmp_path / "results/runs").iterdir()
    assert_each_sample_once(samples_of(run), len(SUMS), n)
    for said in ("needs 2 GPUs", "of 3 replicas", "The others take its work", "found no room"):
        assert said in done.stderr


@needs_ray
@pytest.mark.parametrize("address", ["local", "", "auto", "ray://127.0.0.1:1", "127.0.0.1"])
def test_an_address_that_would_start_a_cluster_is_refused(address, monkeypatch):
    monkeypatch.setattr("ray.init", lambda **_: pytest.fail("Ray was called"))
    monkeypatch.setenv("RAY_ADDRESS", "local")
    with pytest.raises(PasskError, match="Start the cluster first"):
        join(address)


@needs_ray
def test_a_dead_address_fails_at_once(monkeypatch):
    monkeypatch.setattr("ray.init", lambda **_: pytest.fail("Ray was called"))
    with socket.socket() as deaf, pytest.raises(PasskError, match="no Ray cluster answers"):
        deaf.bind(("127.0.0.1", 0))
        join(f"127.0.0.1:{deaf.getsockname()[1]}")


@pytest.mark.parametrize(
    ("gpus", "asked", "each", "layout"),
    [
        ([0, 8, 8], None, 1, (16, 1)),
        ([0, 8, 6], None, 4, (3, 4)),
        ([8], 3, 2, (3, 2)),
        ([0, 0], None, 1, (2, 0)),
    ],
)
def test_as_many_replicas_as_fit(gpus, asked, each, layout):
    assert lay_out([{"CPU": 16, "GPU": count} for count in gpus], asked, each) == layout


def test_a_replica_does_not_span_nodes():
    with pytest.raises(PasskError, match="largest node of the cluster has 4"):
        lay_out([{"GPU": 4}, {"GPU": 4}], None, 8)


def test_a_node_that_sees_something_else_loads_nothing(spec, checkpoints, tmp_path):
    expected = fingerprint.identify(Checkpoint(checkpoints[0]))

    def refusal(model, version=__version__):
        host = EngineHost()
        host.launch(0, replace(spec, model=model), expected, version)
        [died] = host.exchange([])
        return died.reason

    assert "differs in its weights" in refusal(checkpoints[1])
    assert "cannot read" in refusal(tmp_path / "absent")
    assert "Install 0.0 on all nodes" in refusal(checkpoints[0], "0.0")


@needs_ray
def test_a_missing_token_is_named(monkeypatch):
    import ray

    def refuse(**_):
        raise ray.exceptions.AuthenticationError("no token")

    monkeypatch.setattr("ray.init", refuse)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    with pytest.raises(PasskError, match="the cluster's token"):
        join("auto")
