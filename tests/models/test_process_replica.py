"""An engine's process, around a stand-in that has children and logs as vLLM does on a GPU."""

import queue
from dataclasses import replace

import pytest

from passk_eval.errors import PasskError
from passk_eval.models import process_replica
from passk_eval.models.engine import Died, Ready

ENGINE = """
import multiprocessing, os, signal, sys, time
from multiprocessing.connection import Connection
from pathlib import Path
from passk_eval.models import worker

def core(ready):
    def shut_down(*_):
        time.sleep(0.5)
        Path("freed").touch()
        os._exit(0)

    signal.signal(signal.SIGTERM, shut_down)
    ready.send(None)
    time.sleep(60)

class Engine:
    capacity, version, eager, leaves_room = 1, "", True, False

    def __init__(self, spec):
        if spec.options:
            print(spec.options["log"])
            raise RuntimeError("Engine core initialization failed. See root cause above.")
        ours, theirs = multiprocessing.Pipe()
        multiprocessing.get_context("spawn").Process(target=core, args=[theirs]).start()
        ours.recv()

    def busy(self):
        return False

if __name__ == "__main__":
    worker.load_engine = Engine
    worker.serve(Connection(int(sys.argv[1])))
"""
LOG = """\
(Worker_TP0 pid=7) ERROR 01-02 [executor.py:9] torch.OutOfMemoryError: CUDA out of memory.
(EngineCore pid=5) ERROR 01-02 [core.py:9]     raise ValueError(reason)
(EngineCore pid=5) ERROR 01-02 [core.py:9] Exception: It failed. See stack trace for root cause.
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    (tmp_path / "engine.py").write_text(ENGINE)
    monkeypatch.chdir(tmp_path)
    popen, started = process_replica.subprocess.Popen, []
    monkeypatch.setattr(
        process_replica.subprocess,
        "Popen",
        lambda command, **more: popen([command[0], "engine.py", command[-1]], **more),
    )

    def start(spec):
        started.extend(process_replica.local_replicas(spec, 1, tmp_path))
        events = queue.SimpleQueue()
        started[-1].start(events.put)
        return started[-1], events.get(timeout=120)

    yield start
    for replica in started:
        replica.close()


def test_closing_waits_for_the_engines_children(spec, start, tmp_path):
    replica, event = start(spec)
    assert isinstance(event, Ready)
    replica.close()
    assert (tmp_path / "freed").exists()


def test_the_cause_that_a_child_logged_is_reported(spec, start):
    _, event = start(replace(spec, options={"log": LOG}))
    assert isinstance(event, Died)
    assert event.reason.startswith("torch.OutOfMemoryError: CUDA out of memory. Its log is")


@pytest.mark.parametrize(
    "variables", [["CUDA_VISIBLE_DEVICES"], ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"]]
)
def test_replicas_divide_the_visible_gpus(spec, tmp_path, monkeypatch, variables):
    monkeypatch.delenv("HIP_VISIBLE_DEVICES", raising=False)
    for name in variables:
        monkeypatch.setenv(name, "7,5, 3,GPU-a1,-1,0,1")
    wide = replace(spec, tensor_parallel=2)
    replicas = process_replica.local_replicas(wide, 2, tmp_path)
    for name in variables:
        assert [replica._environment[name] for replica in replicas] == ["7,5", "3,GPU-a1"]
    with pytest.raises(PasskError, match="need 6 GPUs, and 4 are visible"):
        process_replica.local_replicas(wide, 3, tmp_path)
