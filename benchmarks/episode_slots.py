"""Sequential gates at k=1 on episodes of 1 to 20 simulated minutes, with 32 open at once.

They run through `--runner`, the real scheduler and the store. Rates are DeepScaleR's, before and
after training, and a minute lasts a fraction of a second, so our own delays count many times over.
"""

import argparse
import asyncio
import json
import random
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from benchmarks.deepscaler import DEFAULT_DATA, real_counts
from benchmarks.figures import save_figures
from passk_eval import Options, gate

SLOTS, PROBLEMS = 32, 1060


class Silent(BaseHTTPRequestHandler):
    """A server that lists no models. No episode asks it anything."""

    def do_GET(self) -> None:
        self.send_response(404)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


async def play(model: str, details: dict[str, Any], seed: int, minute: float, log: str) -> bool:
    """Wrong episodes take longer, as real ones do."""
    rng = random.Random(seed)
    correct = bool(rng.random() < details[model])
    minutes = rng.uniform(1, 10 if correct else 20)
    with Path(log).open("a") as file:
        file.write(f"{time.time()} {minutes * minute}\n")
    await asyncio.sleep(minutes * minute)
    return correct


def one_gate(folder: Path, url: str, minute: float, seed: int) -> dict[str, Any]:
    log = folder / f"begun-{seed}"
    options = Options(
        benchmarks=str(folder / "rates.jsonl"),
        server=url,
        runner=f"{__file__}:play",
        task_arguments={"minute": minute, "log": str(log)},
        concurrency=SLOTS,
        out=folder / f"runs-{seed}",
    )
    result = gate("base", "rl", test="sequential", k=1, options=options)
    ended = time.time()
    assert result.cost
    episodes = [tuple(map(float, line.split())) for line in log.read_text().splitlines()]
    busy = sum(min(seconds, ended - begun) for begun, seconds in episodes)
    return {
        "ending": result.ending,
        "deciding": result.cost.samples,
        "begun": len(episodes),
        "allowed": int(1.25 * result.cost.samples + SLOTS),
        "busy": round(busy / (SLOTS * (ended - min(episodes)[0])), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA)
    parser.add_argument("--gates", type=int, default=5)
    parser.add_argument("--minute", type=float, default=0.2, help="In seconds.")
    arguments = parser.parse_args()
    base, rl = (real_counts(arguments.data, model, PROBLEMS) for model in ("base", "rl"))
    rows = [
        {"id": id, "problem": f"Task {id}", "base": before, "rl": after}
        for id, (before, after) in enumerate(zip(base.c / base.n, rl.c / rl.n, strict=True))
    ]
    server = ThreadingHTTPServer(("127.0.0.1", 0), Silent)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/v1"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "rates.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        gates = [one_gate(folder, url, arguments.minute, i) for i in range(arguments.gates)]
    server.shutdown()
    save_figures("episode_slots", {"seconds_a_minute": arguments.minute, "gates": gates})


if __name__ == "__main__":
    main()
