"""Make the demo's checkpoints and problems again, in about four minutes of one CPU core.

python -m benchmarks.demo_checkpoints

The task, the settings and the first seed are those of the focal experiment. They were fixed before
any of these checkpoints was sampled, and the first run was kept.
"""

import argparse
import contextlib
from pathlib import Path

import torch

from benchmarks.focal_experiment import design, stages
from benchmarks.focal_experiment.pretrain import pretrain
from benchmarks.focal_experiment.task import write_problems

HEADS = 2
"""Of 32 dimensions each: the fewest that vLLM's CPU build takes."""
HELD_OUT_PROBLEMS = 50
"""As many as two CPU cores compare well within a minute."""
RUNS = {
    "grpo.ckpt": design.Run(seed=0, method="grpo", gamma=0),
    "fgrpo.ckpt": design.Run(seed=0, method="grpo", gamma=design.FOCAL_GAMMA),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("docs/examples/demo"))
    folder = parser.parse_args().folder
    # One thread makes the run repeatable.
    torch.set_num_threads(1)
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(folder):
        write_problems(Path("train.jsonl"), "train", design.TRAINING_PROBLEMS)
        write_problems(Path("products.jsonl"), "held-out", HELD_OUT_PROBLEMS)
        pretrain(Path("base.ckpt"), HEADS)
        for output, run in RUNS.items():
            stages.train("base.ckpt", output, run)


if __name__ == "__main__":
    main()
