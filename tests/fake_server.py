"""An OpenAI-compatible server on loopback, for faults that a real one cannot be made to show."""

import json
import random
import re
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Answer:
    body: object = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0.0
    cut: bool = False
    """The connection closes halfway through the body."""


@dataclass
class Seen:
    path: str
    body: dict | None
    headers: dict
    at: float


def completion(body, text, finish_reason="stop", tokens=1, **message):
    content = {"message": {"content": text, **message}} if "messages" in body else {"text": text}
    choice = {"index": 0, "finish_reason": finish_reason, **content}
    return {"choices": [choice], "usage": {"completion_tokens": tokens}}


def error(status, message="it failed", **more):
    return Answer({"error": {"message": message}}, status, **more)


class FakeServer(ThreadingHTTPServer):
    """Adds two numbers, rightly with a chance that depends on the model and by the seed alone."""

    request_queue_size = 1024

    def __init__(self, rates):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.rates = rates
        self.card = {}
        self.key = None
        # Takes a request's body and its number of earlier tries; `None` means answer properly.
        self.script = lambda body, tries: None
        self.routes = {}
        self.seen = []
        self._tries = Counter()
        self.open = self.most_open = 0
        self.lock = threading.Lock()
        self.stopped = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.stopped.set()
        self.shutdown()
        self.server_close()

    @property
    def sampled(self):
        return [seen for seen in self.seen if seen.path.partition("?")[0].endswith("completions")]

    def answer(self, seen):
        route = seen.path.partition("?")[0]
        if self.key and seen.headers.get("Authorization") != f"Bearer {self.key}":
            return error(401, f"Incorrect key: {seen.headers.get('Authorization')}")
        if route in self.routes:
            return self.routes[route](seen.body)
        if route == "/v1/models":
            return Answer({"data": [{"id": name, **self.card} for name in self.rates]})
        if route not in ("/v1/completions", "/v1/chat/completions"):
            return error(404, "Not Found")
        request = json.dumps(seen.body, sort_keys=True)
        self._tries[request] += 1
        return self.script(seen.body, self._tries[request] - 1) or self.properly(seen.body)

    def properly(self, body, **more):
        prompt = body["messages"][-1]["content"] if "messages" in body else body["prompt"]
        total = sum(map(int, re.findall(r"\d", str(prompt))))
        right = random.Random(body.get("seed")).random() < self.rates[body["model"]]
        text = f"Seed {body.get('seed')} gives \\boxed{{{total + (not right)}}}"
        return Answer(completion(body, text), **more)

    def handle_error(self, request, address):
        """A client that gives up is no news."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server = self.server
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.title(): value for name, value in self.headers.items()}
        seen = Seen(self.path, json.loads(sent or "null"), headers, time.monotonic())
        with server.lock:
            server.seen.append(seen)
            server.open += 1
            server.most_open = max(server.most_open, server.open)
            answer = server.answer(seen)
        server.stopped.wait(answer.delay)
        with server.lock:
            server.open -= 1
        content = (
            answer.body if isinstance(answer.body, str) else json.dumps(answer.body)
        ).encode()
        with suppress(OSError):
            self.send_response(answer.status)
            for name, value in {"Content-Length": len(content), **answer.headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content[: len(content) // 2] if answer.cut else content)
        self.close_connection = answer.cut

    do_GET = do_POST

    def log_message(self, *_):
        pass
