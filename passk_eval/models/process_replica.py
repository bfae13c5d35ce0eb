"""An engine in a process of its own.

Its memory is freed for certain when it ends, a crash cannot take stored work with it, and what it
prints goes to a log.
"""

import contextlib
import os
import queue
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from multiprocessing.connection import Connection
from pathlib import Path

from passk_eval.errors import PasskError
from passk_eval.models.engine import Died, EngineSpec, Event, Replica, Request, Spec

_CLOSE_SECONDS = 12
GPU_VARIABLES = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
_DEFAULT_ENVIRONMENT = {
    "PYTHONUNBUFFERED": "1",
    "VLLM_NO_USAGE_STATS": "1",
    # The default of 4 is meant to protect servers.
    "VLLM_MAX_STOP_STRINGS": "1024",
    # Seeded requests never use that sampler, but the warm-up would spend minutes compiling it.
    "VLLM_USE_FLASHINFER_SAMPLER": "0",
    # A fork hangs once OpenMP has run, as it has after converting a weights file.
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
}
_LOGGED_ERROR = re.compile(r"\bERROR .*?\] ([\w.]*(?:Error|Exception): .+)")


class ProcessReplica:
    def __init__(
        self, name: str, spec: Spec, log: Path, environment: Mapping[str, str] | None = None
    ) -> None:
        self.name = name
        self._spec = spec
        self._log = log
        self._environment = dict(environment or {})
        self._outbox: queue.SimpleQueue[Spec | Sequence[Request] | None] = queue.SimpleQueue()
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, post: Callable[[Event], None]) -> None:
        ours, theirs = socket.socketpair()
        # An empty standard input, which every process of the engine inherits. It closes with the
        # last of them, and unlike a process group does not count zombies.
        self._lifeline, inherited = socket.socketpair()
        self._lifeline.shutdown(socket.SHUT_WR)
        self._lifeline.settimeout(_CLOSE_SECONDS)
        self._log.parent.mkdir(parents=True, exist_ok=True)
        with theirs, inherited, self._log.open("wb") as log:
            # Not multiprocessing, which would run a calling script again. A group of its own
            # keeps Ctrl-C from it, and lets us end the processes that the engine starts.
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "passk_eval.models.worker", str(theirs.fileno())],
                stdin=inherited.fileno(),
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                process_group=0,
                env=_worker_environment() | self._environment,
            )
        self._process = process
        self._socket = ours
        connection = Connection(os.dup(ours.fileno()))
        self._outbox.put(self._spec)
        threading.Thread(target=self._write, args=[connection], daemon=True).start()
        threading.Thread(target=self._read, args=[connection, process, post], daemon=True).start()

    def send(self, requests: Sequence[Request]) -> None:
        self._outbox.put(requests)

    def close(self) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        self._outbox.put(None)
        # Hanging up lets the engine end its own processes in order.
        with self._socket, contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
            if process.poll() is None:
                self._lifeline.recv(1)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        # It is vLLM's children that hold the GPUs, so all of them are waited for.
        with self._lifeline, contextlib.suppress(OSError):
            self._lifeline.recv(1)
            process.wait()
        shutil.rmtree(self._spec.scratch, ignore_errors=True)

    def _write(self, connection: Connection) -> None:
        with contextlib.suppress(OSError):
            for message in iter(self._outbox.get, None):
                connection.send(message)

    def _read(
        self,
        connection: Connection,
        process: "subprocess.Popen[bytes]",
        post: Callable[[Event], None],
    ) -> None:
        with contextlib.suppress(EOFError, OSError):
            # Polled, since the engine's own children can hold the socket open after it dies.
            while connection.poll(0.5) or process.poll() is None:
                if connection.poll():
                    event = connection.recv()
                    if isinstance(event, Died):
                        reason = _root_cause(event.reason, self._log)
                        return post(Died(f"{reason} Its log is {self._log}."))
                    post(event)
        return post(Died(f"{_describe_exit(process.wait(), self._spec)} Its log is {self._log}."))


def local_replicas(spec: EngineSpec, count: int, folder: Path) -> list[Replica]:
    """`count` engines on this machine, each on GPUs of its own."""
    if count == 1:
        return [ProcessReplica("the engine", spec, folder / "engine.log")]
    each = gpus_per_engine(spec)
    variables, gpus = _visible_gpus()
    if gpus and len(gpus) < count * each:
        raise PasskError(
            f"{count} replicas of {each} GPU each need {count * each} GPUs, and {len(gpus)} are "
            "visible. Lower --replicas or --tensor-parallel."
        )
    threads = os.environ.get("OMP_NUM_THREADS") or share_of_cores(count * each)
    replicas: list[Replica] = []
    for number in range(count):
        environment = {"OMP_NUM_THREADS": threads}
        if gpus:
            own_gpus = ",".join(gpus[number * each : (number + 1) * each])
            environment |= dict.fromkeys(variables, own_gpus)
        own = replace(spec, scratch=spec.scratch.with_name(f".scratch-{number}"))
        log = folder / f"engine-{number}.log"
        replicas.append(ProcessReplica(f"replica {number}", own, log, environment))
    return replicas


def gpus_per_engine(spec: EngineSpec) -> int:
    return spec.tensor_parallel * int(spec.options.get("pipeline_parallel_size", 1))


def _visible_gpus() -> tuple[list[str], list[str]]:
    """The variables to set, and the GPUs. Where both are set, vLLM insists that they agree."""
    variables = [name for name in GPU_VARIABLES if os.environ.get(name)]
    if variables:
        listed = (gpu.strip() for gpu in os.environ[variables[0]].split(","))
        # As in CUDA, -1 ends the list.
        return variables, list(takewhile(lambda gpu: gpu not in ("", "-1"), listed))
    import torch

    return ["CUDA_VISIBLE_DEVICES"], [str(gpu) for gpu in range(torch.cuda.device_count())]


def share_of_cores(processes: int) -> str:
    """As a value of OMP_NUM_THREADS. A Slurm job gets only some of its machine's cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return str(max(1, (cores or 1) // processes))


def _worker_environment() -> dict[str, str]:
    environment = {**_DEFAULT_ENVIRONMENT, **os.environ}
    root = Path(__file__).parents[2]
    if root.name not in ("site-packages", "dist-packages"):
        # A checkout that was never installed.
        paths = [environment.get("PYTHONPATH"), str(root)]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    return environment


def _root_cause(reason: str, log: Path) -> str:
    """When a process of vLLM's own fails, as for lack of GPU memory, only the log says why."""
    if "root cause" in reason:
        with contextlib.suppress(OSError):
            for cause in reversed(_LOGGED_ERROR.findall(log.read_text(errors="replace"))):
                if "root cause" not in cause:
                    return cause[:600].rstrip(". ") + "."
    return reason


def _describe_exit(code: int, spec: Spec) -> str:
    if code == -signal.SIGKILL:
        flag = "-E max_num_seqs=N" if isinstance(spec, EngineSpec) else "--concurrency"
        return f"it was killed, perhaps for lack of memory; if so, lower {flag}."
    if code < 0:
        return f"it ended on {signal.Signals(-code).name}."
    return f"it ended with exit code {code}."
