"""The transformers backend on the demo: against `model.generate`, stopping early, and in rounds."""

import argparse
import itertools
import os
import random
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import passk_eval
from benchmarks.figures import save_figures
from passk_eval.models.engine import Request, Task
from passk_eval.models.local_model import LocalModel
from passk_eval.models.worker import load_engine
from passk_eval.problems.benchmark import Problem, build_prompt
from passk_eval.problems.catalog import arithmetic

MODELS = ("HuggingFaceTB/SmolLM2-135M", "HuggingFaceTB/SmolLM2-135M-Instruct")
BATCHES = (32, 128, 256)
BASELINE_SAMPLES = 256
SEEDS = 3
PROBLEMS, ROUNDS = 60, 5


def batched_generate(name: str) -> dict[int, float]:
    """Tokens a second at each batch size. It has no use for more samples: its rate is constant."""
    import torch
    import transformers

    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        name, dtype="auto" if device == "cuda" else "float32"
    ).to(device)
    benchmark = arithmetic()
    # Ending at token ids is quicker than transformers' own matching of stop strings.
    ends = [i for i in range(len(tokenizer)) if "\n" in tokenizer.decode(i)]
    ends.append(tokenizer.eos_token_id)
    rates = {}
    for batch in BATCHES:
        tokens, started = 0, time.perf_counter()
        for problem in benchmark.problems[: BASELINE_SAMPLES // batch]:
            prompt = build_prompt(problem, benchmark.protocol, chat=False)
            inputs = tokenizer(prompt, return_tensors="pt").to(device)
            output = model.generate(
                **inputs,
                do_sample=True,
                top_k=0,
                num_return_sequences=batch,
                max_new_tokens=benchmark.protocol.max_tokens,
                eos_token_id=ends,
                pad_token_id=tokenizer.eos_token_id,
            )[:, inputs["input_ids"].shape[1] :]
            ended = torch.isin(output, torch.tensor(ends, device=device))
            tokens += int((ended.cumsum(1) - ended.int() == 0).sum())
        rates[batch] = round(tokens / (time.perf_counter() - started), 1)
    return rates


def demo(name: str, **more: Any) -> Any:
    with tempfile.TemporaryDirectory() as out:
        options = passk_eval.Options(
            benchmarks=["arithmetic"], backend="transformers", out=Path(out), **more
        )
        return passk_eval.generate(name, options=options)


def speed(name: str) -> dict[str, Any]:
    summary = demo(name)
    ours, theirs = summary.new_tokens / summary.sampling_seconds, batched_generate(name)
    return {
        "tokens_per_second": round(ours),
        "model_generate_by_batch_size": theirs,
        "speedup_over_its_best": round(ours / max(theirs.values()), 1),
    }


def stop_after(name: str) -> dict[str, Any]:
    """The engine's CPU time, which other programs disturb less than they do the clock."""

    def timed(**more: Any) -> tuple[Any, float]:
        before = sum(os.times()[2:4])
        summary = demo(name, **more)
        return summary.rows[0], sum(os.times()[2:4]) - before

    loading = timed(n=1, limit=1)[1]
    full = [timed(sampling_seed=seed)[1] - loading for seed in range(SEEDS)]
    rows, times = zip(*(timed(sampling_seed=x, stop_after=16) for x in range(SEEDS)), strict=True)
    stopped = [each - loading for each in times]
    return {
        "counted_and_drawn": [(row.samples, row.new_samples) for row in rows],
        "most_drawn_beyond": round(max(row.new_samples / row.samples for row in rows) - 1, 3),
        "cpu_seconds_full": [round(each, 1) for each in full],
        "cpu_seconds_stopped": [round(each, 1) for each in stopped],
        "ratio_of_medians": round(statistics.median(stopped) / statistics.median(full), 2),
    }


def rounds(name: str) -> dict[str, Any]:
    """The same samples all at once, and 1 to 64 at a time, as a sequential gate asks for them."""
    model, chance = LocalModel(name, passk_eval.Options(backend="transformers")), random.Random(0)
    tasks = []
    for number in range(PROBLEMS):
        problem = Problem("", f"{chance.randrange(10, 100)} + {chance.randrange(10, 100)}", "")
        prompt = build_prompt(problem, arithmetic().protocol, chat=False)
        task = Task(
            number=number,
            name=problem.text,
            prompt=prompt,
            token_ids=model.render(prompt).token_ids,
            max_tokens=arithmetic().protocol.max_tokens,
            stop=arithmetic().protocol.stop,
            first_seed=number << 20,
        )
        tasks.append(task)
    ends = [[0] * PROBLEMS]
    for _ in range(ROUNDS):
        ends.append([end + 2 ** chance.randrange(7) for end in ends[-1]])

    def cpu_seconds(marks: list[list[int]]) -> float:
        engine = load_engine(model.engine_spec(64, Path()))
        started = time.process_time()
        for before, after in itertools.pairwise(marks):
            for task, *span in zip(tasks, before, after, strict=True):
                engine.add(Request(task, range(*span)))
            while engine.busy():
                engine.step()
        return round(time.process_time() - started, 2)

    at_once, in_rounds = cpu_seconds([ends[0], ends[-1]]), cpu_seconds(ends)
    return {"samples": sum(ends[-1]), "cpu_seconds_at_once": at_once, "in_rounds": in_rounds}


def main() -> None:
    parts = {"speed": speed, "stop_after": stop_after, "rounds": rounds}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, default="speed")
    part = parser.parse_args().part
    save_figures(f"transformers_{part}", {name: parts[part](name) for name in MODELS})


if __name__ == "__main__":
    main()
