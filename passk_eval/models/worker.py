"""The process behind a `ProcessReplica`: loads an engine, and steps it while there is work."""

import contextlib
import multiprocessing
import os
import queue
import shutil
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection

from passk_eval.errors import PasskError
from passk_eval.models.engine import Died, Engine, EngineSpec, Finished, Ready, Request, Spec

Inbox = queue.SimpleQueue[Sequence[Request]]

_GRACE_SECONDS = 10


def load_engine(spec: EngineSpec) -> Engine:
    if spec.backend == "vllm":
        from passk_eval.models.vllm_backend import VllmEngine

        return VllmEngine(spec)
    from passk_eval.models.transformers_backend import TransformersEngine

    return TransformersEngine(spec)


def serve(connection: Connection) -> None:
    spec: Spec = connection.recv()
    endings: list[Callable[[], None]] = [_end_children]
    inbox: Inbox = queue.SimpleQueue()
    threading.Thread(target=_listen, args=[connection, inbox, spec, endings], daemon=True).start()
    try:
        engine: Engine
        if isinstance(spec, EngineSpec):
            engine = load_engine(spec)
        else:
            from passk_eval.models.episodes.engine import EpisodeEngine

            engine = EpisodeEngine(spec)  # type: ignore[arg-type]
            endings.insert(0, engine.close)
        connection.send(Ready(engine.capacity, engine.version, engine.eager, engine.leaves_room))
        while True:
            while not (engine.busy() and inbox.empty()):
                for request in inbox.get():
                    engine.add(request)
            samples = engine.step()
            if samples:
                connection.send(Finished(samples))
    except Exception as error:
        with contextlib.suppress(OSError):
            traceback.print_exc()
        cause = " ".join(str(error).split())[:600].rstrip(".") + "."
        own = isinstance(error, PasskError)
        with contextlib.suppress(OSError):
            connection.send(Died(cause if own else f"{type(error).__name__}: {cause}"))
        time.sleep(60)  # `_listen` ends the whole group.


def _listen(
    connection: Connection, inbox: Inbox, spec: Spec, endings: Sequence[Callable[[], None]]
) -> None:
    try:
        while True:
            inbox.put(connection.recv())
    except (EOFError, OSError):
        # The parent has hung up, or was killed. Nothing may stay behind and hold a GPU.
        try:
            for end in endings:
                end()
            shutil.rmtree(spec.scratch, ignore_errors=True)
        finally:
            os.killpg(0, signal.SIGKILL)


def _end_children() -> None:
    """vLLM's core ends its own workers and frees their shared memory; it hangs if they go first."""
    children = multiprocessing.active_children()
    for child in children:
        child.terminate()
    deadline = time.monotonic() + _GRACE_SECONDS
    for child in children:
        child.join(max(0.0, deadline - time.monotonic()))


if __name__ == "__main__":
    os.set_inheritable(int(sys.argv[1]), False)
    serve(Connection(int(sys.argv[1])))
