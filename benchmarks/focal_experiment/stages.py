"""The work, through the command line. A stage that has finished is not done again."""

import contextlib
import io
import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.focal_experiment import design
from benchmarks.focal_experiment.pretrain import pretrain
from benchmarks.focal_experiment.task import write_problems
from passk_eval.cli.main import main

BASE = "base"


def train_all() -> None:
    write_problems(Path("train.jsonl"), "train", design.TRAINING_PROBLEMS)
    _once("pretrain", partial(pretrain, Path(BASE), design.HEADS))
    for run in design.RUNS:
        _once(f"train {run.name}", partial(train, BASE, run.name, run))


def train(base: str, output: str, run: design.Run) -> str:
    return passk_eval(
        f"focal train {base} {output} -b train.jsonl {design.ASKING} {design.TRAINING} "
        f"--method {run.method} --gamma {run.gamma} --seed {run.seed} --overwrite"
    )


def judge_all() -> None:
    """Each plain run against the base model, and each focal run against its plain twin."""
    write_problems(Path("held-out.jsonl"), "held-out", design.HELD_OUT_PROBLEMS)
    for run in design.RUNS:
        command = (
            f"compare {run._replace(gamma=0).name if run.gamma else BASE} {run.name} "
            f"-b held-out.jsonl {design.ASKING} {design.JUDGING} --format json"
        )
        _once(f"judge {run.name}", partial(passk_eval, command))


def passk_eval(command: str) -> str:
    """In this process, which saves loading torch for each command."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        if main(command.split()):
            raise SystemExit(f"failed: passk-eval {command}")
    return output.getvalue()


def record_of(stage: str) -> Path:
    return Path("stages", stage.replace(" ", "-") + ".json")


def _once(stage: str, work: Callable[[], str | None]) -> None:
    record = record_of(stage)
    if record.exists():
        return
    print(stage, flush=True)
    start = os.times()
    output = work()
    end = os.times()
    spent = {"cpu_seconds": sum(end[:4]) - sum(start[:4]), "seconds": end.elapsed - start.elapsed}
    record.parent.mkdir(exist_ok=True)
    record.with_suffix(".new").write_text(json.dumps({**spent, "output": output}))
    record.with_suffix(".new").replace(record)
