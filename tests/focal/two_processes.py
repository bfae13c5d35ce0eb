"""One rank of a real two-process `focal train`, which writes down the rollouts that it saw."""

import json
import os
import sys
from pathlib import Path

import torch

from passk_eval.cli.main import main
from passk_eval.focal.trl_setup import GradedTrainer

rank = int(os.environ["RANK"])
rollouts = []
generate_and_score = GradedTrainer._generate_and_score_completions


def recorded(self, inputs):
    batch = generate_and_score(self, inputs)
    texts = self.processing_class.batch_decode(batch["completion_ids"])
    rollouts.append(
        {
            "exercises": [row["exercise"] for row in inputs],
            "rewards": [float("1" in text) for text in texts],
            "advantages": batch["advantages"].tolist(),
        }
    )
    return batch


GradedTrainer._generate_and_score_completions = recorded
# The ranks meet through a file, since torch's TCP store would listen on every interface.
meeting = Path("meeting").resolve().as_uri()
torch.distributed.init_process_group("gloo", init_method=meeting, rank=rank, world_size=2)
code = main(sys.argv[1:])
Path(f"rank{rank}.json").write_text(json.dumps(rollouts))
sys.exit(code)
