"""Every setting of the experiment, fixed before any held-out problem was sampled.

Pilots used gamma=0 and the task's `pilot` split alone. Of the learning rates that they tried, this
is the one at which clipping, the only difference between the methods, was most frequent.
"""

from itertools import product
from typing import NamedTuple

from benchmarks.focal_experiment.task import ANSWER_TOKENS

METHODS = ("grpo", "dapo", "cispo")
HEADS = 4
FOCAL_GAMMA = 1
SEEDS = (0, 1, 2)
TRAINING_PROBLEMS = 1250
HELD_OUT_PROBLEMS = 200
KS = (1, 256)

ASKING = f"--raw --max-tokens {ANSWER_TOKENS}"
TRAINING = (
    "--steps 100 --prompts 32 --group-size 8 --updates 4 --micro-batch 64 --learning-rate 3e-4"
)
JUDGING = f"-n 1024 -k {','.join(map(str, KS))} --backend transformers"


class Run(NamedTuple):
    seed: int
    method: str
    gamma: int

    @property
    def variant(self) -> str:
        return f"f-{self.method}" if self.gamma else self.method

    @property
    def name(self) -> str:
        return f"{self.variant}-{self.seed}"


RUNS = [Run(*values) for values in product(SEEDS, METHODS, (0, FOCAL_GAMMA))]
