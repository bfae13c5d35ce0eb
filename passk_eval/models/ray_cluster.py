"""Engines on a Ray cluster that is already running: an actor on a node, a thread here for each."""

import logging
import math
import os
import queue
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from passk_eval.errors import MissingExtra, PasskError
from passk_eval.models import fingerprint
from passk_eval.models.checkpoint import Checkpoint
from passk_eval.models.engine import Died, EngineSpec, Event, Ready, Replica, Request
from passk_eval.models.process_replica import (
    GPU_VARIABLES,
    ProcessReplica,
    gpus_per_engine,
    share_of_cores,
)
from passk_eval.progress import duration
from passk_eval.version import VERSION

log = logging.getLogger(__name__)

_START_ONE = (
    "Start the cluster first, and run this on one of its nodes; docs/clusters.md shows how."
)
_WAIT_SECONDS = 0.05


class Placement(NamedTuple):
    replicas: int
    gpus: int
    """Of each replica."""


def join(address: str) -> None:
    try:
        import ray
    except ImportError:
        raise MissingExtra("--ray-address", "ray") from None
    if ray.is_initialized():
        return
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    if address != "auto":
        _check_reachable(address)
    # Ray's handler would end the process without storing what has finished.
    handler = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except ray.exceptions.AuthenticationError:
        raise PasskError(
            f"Ray at {address} did not accept this process. Give it the cluster's token, in "
            "~/.ray/auth_token or RAY_AUTH_TOKEN, and the RAY_AUTH_MODE that the cluster has."
        ) from None
    except Exception as error:
        cause = " ".join(str(error.__cause__ or error).split()).split(". ")[0][:300].rstrip(".")
        raise PasskError(f"could not join Ray at {address} ({cause}). {_START_ONE}") from None
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, signal.SIG_DFL if handler is None else handler)


def lay_out(nodes: Sequence[Mapping[str, float]], asked: int | None, gpus: int) -> Placement:
    """`nodes` are the living nodes' resources. A replica's GPUs are all on one node."""
    sizes = [int(node.get("GPU", 0)) for node in nodes]
    if gpus > max([1, *sizes]):
        raise PasskError(
            f"a replica needs {gpus} GPUs on one node, and the largest node of the cluster has "
            f"{max(sizes, default=0)}. Lower --tensor-parallel, or wait for all nodes to join."
        )
    if any(sizes):
        return Placement(asked or sum(size // gpus for size in sizes), gpus)
    working = sum(node.get("CPU", 0) >= 1 for node in nodes)
    if not working:
        raise PasskError("the Ray cluster has no GPU or CPU to offer. Wait for its nodes to join.")
    return Placement(asked or working, 0)


def _check_reachable(address: str) -> None:
    """Ray would start a cluster for "local", and keep trying a dead address for minutes."""
    try:
        parts = urlsplit(f"//{address}")
        if "/" in address or not (parts.hostname and parts.port):
            raise ValueError
    except ValueError:
        raise PasskError(
            f"the Ray address is {address!r}. Give the head's HOST:PORT, or auto. {_START_ONE}"
        ) from None
    try:
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
    except OSError:
        raise PasskError(f"no Ray cluster answers at {address}. {_START_ONE}") from None


NOTE_AFTER_SECONDS = 30.0
PLACEMENT_SECONDS = 600.0
_POLL_SECONDS = 0.25
_CLOSE_SECONDS = 25


class _Team:
    """What the replicas of one job know of each other."""

    def __init__(self, layout: Placement, nodes: Sequence[Mapping[str, float]]) -> None:
        self.layout = layout
        most_gpus = max(int(node.get("GPU", 0)) for node in nodes)
        self.processes_on_a_node = most_gpus or math.ceil(layout.replicas / len(nodes))
        self.placed: set[int] = set()
        self.started = self.last_at_work = time.monotonic()
        # Taken by the replica that speaks for all, and never released.
        self.announcing = threading.Lock()
        self.complaining = threading.Lock()


class RayReplica:
    def __init__(
        self, number: int, spec: EngineSpec, expected: Mapping[str, Any], team: _Team
    ) -> None:
        self.name = f"replica {number}"
        self._number = number
        self._spec = spec
        self._expected = expected
        self._team = team
        self._outbox: queue.SimpleQueue[Request] = queue.SimpleQueue()
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, post: Callable[[Event], None]) -> None:
        import ray

        count, gpus = self._team.layout
        if self._team.announcing.acquire(blocking=False):
            log.info("Ray: replicas to start: %d; GPUs for each: %d.", count, gpus)
        # Spreading replicas of several GPUs could leave gaps too small for the last ones.
        strategy = "DEFAULT" if gpus > 1 else "SPREAD"
        host = ray.remote(
            num_gpus=gpus,
            num_cpus=0 if gpus else 1,
            scheduling_strategy=strategy,
            # Else Ray would allow one thread, since that is all that is booked.
            runtime_env={"env_vars": {"RAY_NUM_THREADS_ENV_VARS": ""}},
        )
        actor = host(EngineHost).remote()
        self._thread = threading.Thread(target=self._run, args=[actor, post], daemon=True)
        self._thread.start()

    def send(self, requests: Sequence[Request]) -> None:
        for request in requests:
            self._outbox.put(request)

    def close(self) -> None:
        self._closed.set()
        if self._thread:
            self._thread.join(_CLOSE_SECONDS + 5)

    def _run(self, actor: Any, post: Callable[[Event], None]) -> None:
        import ray

        try:
            self._drive(actor, post)
        except _Closed:
            # Politely and to the end, so that the next checkpoint finds the GPUs' memory free.
            if self._number in self._team.placed:
                with suppress(Exception):
                    ray.get(actor.close.remote(), timeout=_CLOSE_SECONDS)
        except Exception as error:
            post(Died(_describe(error)))
        finally:
            self._team.placed.discard(self._number)
            # An engine whose actor is gone ends itself.
            with suppress(Exception):
                ray.kill(actor)

    def _drive(self, actor: Any, post: Callable[[Event], None]) -> None:
        node = actor.settle.remote(self._team.processes_on_a_node)
        self.name += f" on {self._result(node, self._mind_the_wait)}"
        self._team.placed.add(self._number)
        self._result(actor.launch.remote(self._number, self._spec, self._expected, VERSION))
        while True:
            requests = [self._outbox.get() for _ in range(self._outbox.qsize())]
            for event in self._result(actor.exchange.remote(requests)):
                if isinstance(event, Died):
                    raise PasskError(event.reason)
                post(event)

    def _result(self, reference: Any, while_waiting: Callable[[], None] = lambda: None) -> Any:
        import ray

        while not self._closed.is_set():
            try:
                return ray.get(reference, timeout=_POLL_SECONDS)
            except ray.exceptions.GetTimeoutError:
                while_waiting()
        raise _Closed

    def _mind_the_wait(self) -> None:
        """A replica may wait for room as long as others work; it joins in when it gets some."""
        team, now = self._team, time.monotonic()
        if team.placed:
            team.last_at_work = now
        if now - team.started >= NOTE_AFTER_SECONDS and team.complaining.acquire(blocking=False):
            log.warning(
                "Ray has placed %d of %d replicas. The rest wait for room; `ray status` shows "
                "what is in use.",
                len(team.placed),
                team.layout.replicas,
            )
        if now - team.last_at_work >= PLACEMENT_SECONDS:
            raise PasskError(
                f"Ray found no room for it in {duration(PLACEMENT_SECONDS)}. See what holds the "
                "cluster with `ray status`."
            )


class _Closed(Exception):
    pass


def ray_replicas(
    address: str, spec: EngineSpec, count: int | None, expected: Mapping[str, Any]
) -> list[Replica]:
    """`count` engines, or as many as the cluster holds. Each checks its copy against `expected`."""
    join(address)
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    team = _Team(lay_out(nodes, count, gpus_per_engine(spec)), nodes)
    return [RayReplica(number, spec, expected, team) for number in range(team.layout.replicas)]


def _describe(error: Exception) -> str:
    if isinstance(error, PasskError):
        return str(error)
    text = str(error)
    if "No module named" in text:
        missing = text[text.rindex("No module named") :].splitlines()[0]
        return f"its node lacks a package ({missing}). Use the same environment on all nodes."
    cause = getattr(error, "cause", None)
    if cause:
        return f"{type(cause).__name__}: {str(cause).rstrip('.')}."
    return f"Ray lost its process or its node ({type(error).__name__})."


class EngineHost:
    """The part of a replica that runs on a node: it checks the weights, and minds an engine."""

    def __init__(self) -> None:
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._engine: ProcessReplica | None = None

    def settle(self, processes: int) -> str:
        """Take the GPUs that Ray has granted, and the cores of one of a node's `processes`.

        The engine inherits them. Returns the node's name.
        """
        import ray

        # Trainers switch off Ray's own setting of these, for the whole cluster.
        gpus = ",".join(sorted(map(str, ray.get_gpu_ids())))
        if gpus:
            names = {"CUDA_VISIBLE_DEVICES", *filter(os.environ.get, GPU_VARIABLES)}
            os.environ.update(dict.fromkeys(names, gpus))
        os.environ.setdefault("OMP_NUM_THREADS", share_of_cores(processes))
        return socket.gethostname()

    def launch(
        self, number: int, spec: EngineSpec, expected: Mapping[str, Any], version: str
    ) -> None:
        """`expected` is the checkpoint's fingerprint, as the driver took it."""
        checkpoint = Checkpoint(spec.model, spec.weights_file, spec.adapter)
        try:
            stamps = _verify(checkpoint, expected, version)
        except PasskError as error:
            self._events.put(Died(str(error)))
            return

        def post(event: Event) -> None:
            if isinstance(event, Ready) and fingerprint.file_stamps(checkpoint) != stamps:
                event = Died("the checkpoint was written to there while it loaded.")
            elif isinstance(event, Ready):
                event = replace(event, leaves_room=False)  # Ray has reserved its whole GPUs.
            self._events.put(event)

        # The run's folder where this node shares it.
        folder = spec.scratch.parent
        if not os.access(folder, os.W_OK):
            folder = Path(tempfile.mkdtemp(prefix="passk-eval-"))
        own = replace(spec, scratch=folder / f".scratch-{number}")
        self._engine = ProcessReplica(f"replica {number}", own, folder / f"engine-{number}.log")
        self._engine.start(post)

    def exchange(self, requests: Sequence[Request]) -> list[Event]:
        """Take new work, and return the news after a short wait for some."""
        if requests and self._engine:
            self._engine.send(requests)
        events = []
        with suppress(queue.Empty):
            events.append(self._events.get(timeout=_WAIT_SECONDS))
            for _ in range(self._events.qsize()):
                events.append(self._events.get_nowait())
        return events

    def close(self) -> None:
        if self._engine:
            self._engine.close()


def _verify(
    checkpoint: Checkpoint, expected: Mapping[str, Any], version: str
) -> list[tuple[int, ...]] | None:
    if version != VERSION:
        raise PasskError(f"that node has passk-eval {VERSION}. Install {version} on all nodes.")
    stamps = fingerprint.file_stamps(checkpoint)
    remedy = "Put the checkpoint (or HF_HOME) on a file system that all nodes share."
    try:
        found = fingerprint.identify(checkpoint) if stamps else None
    except OSError:
        found = None
    path = checkpoint.adapter or checkpoint.weights_file or checkpoint.model
    if found is None:
        raise PasskError(f"that node cannot read {path}. {remedy}")
    different = [key for key in found if found[key] != expected[key]]
    if different:
        raise PasskError(f"{path} on that node differs in its {' and '.join(different)}. {remedy}")
    return stamps
