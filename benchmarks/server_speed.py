"""`--server` against a bare concurrent client that sends a real vLLM server the same requests.

Ours also stores and grades, on the cores that the server runs on. The target is a ratio of 0.95.
"""

import argparse
import asyncio
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import aiohttp

import passk_eval
from benchmarks.deepscaler import DEFAULT_DATA
from benchmarks.figures import save_figures
from benchmarks.throughput import throughput
from benchmarks.vllm_server import VllmServer
from passk_eval.models.server.completion import RequestWriter
from passk_eval.sources.checkpoints import open_sessions

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONCURRENCY = 32


def bare(options: passk_eval.Options) -> tuple[int, float]:
    [job] = open_sessions([MODEL], [options])
    writer = RequestWriter(MODEL, "vllm", {}, options)
    requests = [
        writer.write(target.task, index)
        for target in job.targets
        for index in range(job.plans[0].n)
    ]

    async def send_all() -> int:
        connector = aiohttp.TCPConnector(limit=CONCURRENCY)
        async with aiohttp.ClientSession(connector=connector, raise_for_status=True) as session:

            async def send(route: str, body: dict[str, Any]) -> int:
                async with session.post(f"{options.server[0]}/{route}", json=body) as response:
                    return int((await response.json())["usage"]["completion_tokens"])

            return sum(await asyncio.gather(*(send(*request) for request in requests)))

    started = time.perf_counter()
    return asyncio.run(send_all()), time.perf_counter() - started


def ours(options: passk_eval.Options) -> tuple[int, float]:
    summary = passk_eval.generate(MODEL, options=options)
    return summary.new_tokens, summary.sampling_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA)
    math500 = parser.parse_args().data / "benchmarks" / "math500.jsonl"
    rounds: dict[str, list[tuple[int, float]]] = {"bare": [], "ours": []}
    with (
        tempfile.TemporaryDirectory() as folder,
        VllmServer(MODEL, Path(folder, "vllm.log"), "--max-model-len", "512") as server,
    ):
        options = passk_eval.Options(
            benchmarks=[f"math500={math500}"],
            limit=4,
            n=32,
            max_tokens=32,
            server=server.url,
            concurrency=CONCURRENCY,
            out=Path(folder, "warm-up"),
        )
        bare(replace(options, n=8))
        for turn, side in enumerate((bare, ours, ours, bare)):
            rounds[side.__name__].append(side(replace(options, out=Path(folder, str(turn)))))
    save_figures("server_speed", {"model": MODEL, "concurrency": CONCURRENCY, **throughput(rounds)})


if __name__ == "__main__":
    main()
