"""Run the study, or some parts of it, and write its plot and tables: about 14 CPU-minutes."""

import argparse
import json
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks.calibration import cells
from benchmarks.calibration.hunt import Design, hunt
from benchmarks.calibration.plot import draw
from benchmarks.calibration.tables import write_tables
from benchmarks.calibration.trials import rates_of
from benchmarks.deepscaler import DEFAULT_DATA

RESULTS = Path("results/calibration.json")
PLOT = Path("docs/images/calibration.png")
PAGE = Path("docs/calibration.md")
REPETITIONS = 4000

_CELLS = {
    "false_alarms": cells.false_alarms,
    "power": cells.power,
    "thresholds": cells.thresholds,
    "agreement": cells.agreement,
    "stopping": cells.stopping,
}
_FULL = [(16, 1), (16, 4), (16, 8), (16, 16), (128, 16), (300, 256), (1024, 256)]
# The test, where to look, the ties to try besides the known ones, and repetitions of the worst.
_HUNTS = [
    ("calibrated", [Design(n, k) for n, k in _FULL], 160, 10_000),
    ("calibrated", [Design(1024, k, after) for k in (1, 256) for after in (4, 16)], 20, 4000),
    ("subsample", [Design(1024, 256)], 16, 4000),
    ("subsample", [Design(512, 256)], 16, 4000),
]


def measure(part: str, data: Path, index: int) -> tuple[dict[str, Any], float]:
    """One cell, and its CPU time. Its seed depends on nothing but what it is."""
    started = time.process_time()
    if part == "worst_cases":
        test, designs, tries, repetitions = _HUNTS[index]
        row = hunt(test, designs, tries=tries, repetitions=repetitions)
    else:
        cell = next(islice(_CELLS[part](data), index, None))
        seed = zlib.crc32(json.dumps([part, cell.facts]).encode())
        row = {**cell.facts, **rates_of(cell.trials, cell.world, REPETITIONS, seed)}
    print(json.dumps(row), flush=True)
    return row, time.process_time() - started


def main() -> None:
    parts = [*_CELLS, "worst_cases"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA)
    parser.add_argument("--only", nargs="*", choices=parts, default=parts, help="none: just write")
    parser.add_argument("--workers", type=int, help="default: one for each core")
    parser.add_argument("--resume", action="store_true", help="keep the cells that are saved")
    arguments = parser.parse_args()
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    results["repetitions"] = REPETITIONS
    with ProcessPoolExecutor(arguments.workers) as pool:
        for part in arguments.only:
            if not (arguments.resume and part in results):
                results[part] = {"cpu_seconds": 0, "cells": []}
            saved = results[part]
            count = len(list(_CELLS[part](arguments.data)) if part in _CELLS else _HUNTS)
            missing = range(len(saved["cells"]), count)
            for row, seconds in pool.map(partial(measure, part, arguments.data), missing):
                saved["cells"].append(row)
                saved["cpu_seconds"] = round(saved["cpu_seconds"] + seconds, 1)
                RESULTS.write_text(json.dumps(results, indent=1, sort_keys=True) + "\n")
    write_tables(results, PAGE)
    if "false_alarms" in results:
        draw(results, PLOT)


if __name__ == "__main__":
    main()
