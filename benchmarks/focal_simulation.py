"""The categorical simulation at the paper's size: its regimes, its speed, and the other updates.

python -m benchmarks.focal_simulation
"""

import argparse
import json
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from passk_eval.focal.plots import plot_sweep
from passk_eval.focal.simulation import Setting, simulate, sweep
from passk_eval.report.output import json_text

RESULTS = Path("results/focal_simulation.json")
PICTURE = Path("docs/images/focal-simulation.png")
SIZES = (2, 16, 64, 256, 1024, 8192, 32768, 131072)
KEY_SIZES = (2, 256, 8192, 131072)


def regimes() -> Any:
    result = sweep(Setting(), SIZES, gammas=(0, 1), seeds=4)
    plot_sweep(result, PICTURE)
    return json.loads(json_text(result))


def other_updates() -> Any:
    settings = (replace(Setting(), update="plain-p"), replace(Setting(), update="adam-p"))
    return [json.loads(json_text(sweep(each, KEY_SIZES, gammas=[0], seeds=1))) for each in settings]


def seconds() -> Any:
    times = {}
    for size in KEY_SIZES:
        start = time.perf_counter()
        simulate(Setting(), size, gamma=1, seed=0)
        times[size] = round(time.perf_counter() - start, 2)
    return times


def main() -> None:
    parts = {part.__name__: part for part in (regimes, other_updates, seconds)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, help="measure one part, and keep the others")
    only = parser.parse_args().only
    measured = {name: part() for name, part in parts.items() if only in (None, name)}
    kept = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    RESULTS.parent.mkdir(exist_ok=True)
    RESULTS.write_text(json.dumps(kept | measured, indent=2) + "\n")
    print(f"Wrote {RESULTS}")


if __name__ == "__main__":
    main()
