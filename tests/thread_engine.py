"""The real engine on a thread."""

import queue
import threading

from passk_eval.models.engine import Finished, Ready
from passk_eval.models.worker import load_engine


class ThreadReplica:
    """The real engine, without the seconds that a new process takes to import torch."""

    name = "the engine"

    def __init__(self, spec, asked):
        self._spec, self._asked = spec, asked
        self._inbox = queue.SimpleQueue()

    def start(self, post):
        self._asked.loads += 1
        self._asked.running += 1
        engine = load_engine(self._spec)
        post(Ready(engine.capacity, engine.version, engine.eager, engine.leaves_room))
        threading.Thread(target=self._serve, args=[engine, post], daemon=True).start()

    def _serve(self, engine, post):
        while (requests := self._inbox.get()) is not None:
            for request in requests:
                engine.add(request)
            while engine.busy():
                post(Finished(engine.step()))

    def send(self, requests):
        self._asked.samples += [(r.task.name, index) for r in requests for index in r.indexes]
        self._inbox.put(requests)

    def close(self):
        self._asked.running -= 1
        self._inbox.put(None)


class Asked:
    def __init__(self):
        self.running = 0
        self.forget()

    def forget(self):
        self.loads, self.samples = 0, []
