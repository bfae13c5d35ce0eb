"""Wall time of `score` with the example judge, on 1,000 distinct answers and a slow server."""

import json
import os
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from passk_eval import Options, score

EXAMPLE = Path(__file__).resolve().parents[1] / "docs" / "examples" / "judge.py"
PROBLEMS, ANSWERS, CALL_SECONDS = 50, 20, 0.5


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), SlowJudge)
        self.calls: list[bytes] = []


class SlowJudge(BaseHTTPRequestHandler):
    server: Server

    def do_POST(self) -> None:
        self.server.calls.append(self.rfile.read(int(self.headers["Content-Length"])))
        time.sleep(CALL_SECONDS)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": "DIFFERENT"}}]}).encode())

    def log_message(self, *_: object) -> None:
        pass


def main() -> None:
    rows = [
        {
            "id": id,
            "problem": f"Problem {id}",
            "gold": "0",
            "response": f"Try {i}. Answer: {answer}",
        }
        for id in range(PROBLEMS)
        for answer in range(1, ANSWERS + 1)
        for i in range(4)
    ]
    figures = {"samples": len(rows), "serial_seconds": PROBLEMS * ANSWERS * CALL_SECONDS}
    with tempfile.TemporaryDirectory() as folder, Server() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        os.environ["JUDGE_URL"] = f"http://127.0.0.1:{server.server_port}/v1"
        os.environ["JUDGE_MODEL"] = "slow"
        source = Path(folder, "responses.jsonl")
        source.write_text("".join(json.dumps(row) + "\n" for row in rows))
        options = Options(grader=f"{EXAMPLE}:grade", out=Path(folder, "runs"))
        for name in ("first", "rerun"):
            server.calls.clear()
            started = time.perf_counter()
            score(source, k=[1], options=options)
            figures[f"{name}_seconds"] = round(time.perf_counter() - started, 1)
            figures[f"{name}_calls"] = len(server.calls)
        server.shutdown()
    figures["speedup"] = round(figures["serial_seconds"] / figures["first_seconds"], 1)
    text = json.dumps(figures, indent=2)
    Path("results/judge_speed.json").write_text(text + "\n")
    print(text)


if __name__ == "__main__":
    main()
