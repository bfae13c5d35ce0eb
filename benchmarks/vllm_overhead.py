"""Sampling, storing and grading, against a bare `LLM.generate` on the very same requests.

Each side gets a fresh process and engine in each round. Loading the model is timed on neither.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import passk_eval
from benchmarks.deepscaler import DEFAULT_DATA
from benchmarks.figures import save_figures
from benchmarks.throughput import throughput
from passk_eval.models.local_model import LocalModel
from passk_eval.sources.checkpoints import open_sessions

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Fewer sequences than requests, so that the queue has to be refilled.
FOR_A_CPU = passk_eval.Options(limit=6, n=32, max_tokens=48, engine_options={"max_num_seqs": 32})

Side = Callable[[str, passk_eval.Options], tuple[int, float]]


def bare(model: str, options: passk_eval.Options) -> tuple[int, float]:
    from passk_eval.models.vllm_backend import VllmEngine, sampling_params

    [job] = open_sessions([model], [options])
    tasks = [target.task for target in job.targets]
    longest = max(len(task.token_ids) + task.max_tokens for task in tasks)
    spec = LocalModel(model, options).engine_spec(longest, options.out)
    llm = VllmEngine(spec).llm
    requests = [(task, index) for task in tasks for index in range(job.plans[0].n)]
    started = time.perf_counter()
    outputs = llm.generate(
        [{"prompt_token_ids": list(task.token_ids)} for task, _ in requests],
        [sampling_params(spec, task, index, list(spec.end_tokens)) for task, index in requests],
        use_tqdm=False,
    )
    return sum(len(o.outputs[0].token_ids) for o in outputs), time.perf_counter() - started


def ours(model: str, options: passk_eval.Options) -> tuple[int, float]:
    summary = passk_eval.generate(model, options=options)
    return summary.new_tokens, summary.sampling_seconds


def afresh(side: Side, model: str, options: passk_eval.Options, log: Path) -> tuple[int, float]:
    """The tokens and seconds of one round. What it prints goes to `log`."""
    spawning = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as out,
        ProcessPoolExecutor(1, spawning, _print_to, (log,)) as process,
    ):
        return process.submit(side, model, replace(options, backend="vllm", out=Path(out))).result()


def overhead(model: str, options: passk_eval.Options, log: Path) -> dict[str, Any]:
    rounds: dict[str, list[tuple[int, float]]] = {"bare": [], "ours": []}
    for side in (bare, ours, ours, bare):
        rounds[side.__name__].append(afresh(side, model, options, log))
    return throughput(rounds)


def _print_to(log: Path) -> None:
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA)
    math500 = parser.parse_args().data / "benchmarks" / "math500.jsonl"
    options = replace(FOR_A_CPU, benchmarks=[f"math500={math500}"])
    save_figures("vllm_overhead", {"model": MODEL, **overhead(MODEL, options, Path(os.devnull))})


if __name__ == "__main__":
    main()
