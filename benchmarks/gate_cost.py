"""What a sequential verdict costs beside the full protocol, on real checkpoints and real rates.

python -m benchmarks.gate_cost demo    # whole commands on the demo's checkpoints, by CPU time
python -m benchmarks.gate_cost counts  # published success rates, on a simulated GPU
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.deepscaler import DEFAULT_DATA
from benchmarks.figures import save_figures
from benchmarks.focal_experiment.task import write_problems
from benchmarks.sequential_gate import Rates, full_samples, run_gate
from passk_eval.criteria import Criteria
from passk_eval.options import DEFAULT_N

DEMO = Path(__file__).resolve().parents[1] / "docs/examples/demo"
_BUDGET_SHARE = 0.3


def timed(*words: str) -> tuple[float, dict[str, Any]]:
    """The CPU time of a command and of its engines, with nothing stored, and its JSON."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "passk_eval", *words, "--out", out, "--format", "json"]
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        done = subprocess.run(command, cwd=DEMO, env=environment, capture_output=True, check=False)
    if done.returncode == 2:
        raise RuntimeError(done.stderr.decode())
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return seconds, json.loads(done.stdout)


def measure_demo(problems: int, repetitions: int) -> dict[str, Any]:
    """The first 50 problems are the demo's own. Each repetition has another seed."""
    protocol = 2 * problems * DEFAULT_N
    budget = str(int(_BUDGET_SHARE * protocol))
    cases = {
        "a gain at k=1": ["base.ckpt", "fgrpo.ckpt", "-k", "1"],
        "a loss at k=256": ["base.ckpt", "fgrpo.ckpt"],
        "a close pair at k=256": ["base.ckpt", "grpo.ckpt", "--budget", budget],
    }
    gates = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "products.jsonl")
        write_problems(file, "held-out", problems)
        for seed in range(repetitions):
            flags = ["-b", str(file), "--seed", str(seed)]
            full, _ = timed("compare", "base.ckpt", "grpo.ckpt", *flags)
            for name, words in cases.items():
                seconds, result = timed("gate", *words, *flags, "--test", "sequential")
                gates[name].append(
                    {
                        "ending": result["ending"],
                        "drawn": result["cost"]["new_samples"],
                        "loads": result["cost"]["loads"],
                        "full_cpu_seconds": round(full, 1),
                        "share_of_full_cpu_time": round(seconds / full, 2),
                    }
                )
    return {"problems": problems, "full_samples": protocol, "gates": gates}


def published_rates(folder: Path, model: str) -> Rates:
    """Each problem's share of right answers is taken for its true rate."""
    rates = defaultdict(list)
    rows = map(json.loads, (folder / f"{model}.jsonl").read_text().splitlines())
    for row in sorted(rows, key=lambda row: row["id"]):
        rates[row.get("source", folder.name)].append(row["c"] / row["n"])
    return {name: np.array(each) for name, each in rates.items()}


def measure_counts(data: Path, repetitions: int) -> dict[str, Any]:
    rows = []
    for name in ("deepscaler", "simplerl"):
        base, trained = (published_rates(data / "counts" / name, each) for each in ("base", "rl"))
        for k in (1, 256):
            criteria, gates = Criteria(test="sequential", k=k, pool=True), []
            # Training gained at k=1 and lost at k=256, so each gate is set up to pass.
            sides = (base, trained) if k == 1 else (trained, base)
            for seed in range(repetitions):
                with tempfile.TemporaryDirectory() as out:
                    gates.append(run_gate(sides, (f"a {seed}", f"b {seed}"), Path(out), criteria))
            drawn = float(np.mean([gate.drawn for gate in gates]))
            rows.append(
                {
                    "pair": name,
                    "k": k,
                    "passed": float(np.mean([gate.passed for gate in gates])),
                    "drawn": round(drawn),
                    "full_samples": full_samples(base),
                    "fewer": round(full_samples(base) / drawn, 1),
                }
            )
    return {"gates": repetitions, "rows": rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["demo", "counts"])
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA)
    parser.add_argument("--repetitions", type=int, default=5)
    arguments = parser.parse_args()
    if arguments.what == "demo":
        sizes = [measure_demo(problems, arguments.repetitions) for problems in (50, 200)]
        save_figures("gate_cost_demo", {"sizes": sizes})
    else:
        save_figures("gate_cost_counts", measure_counts(arguments.data, arguments.repetitions))


if __name__ == "__main__":
    main()
