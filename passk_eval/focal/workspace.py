"""Where a training run lives: OUTPUT.partial while it runs, renamed to OUTPUT when it is whole."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from passk_eval.errors import PasskError, name_some
from passk_eval.sources.training import saved_steps

LOG = "rewards.jsonl"
SETTINGS = "training.json"


def partial_folder(output: Path) -> Path:
    whole = output.resolve()
    return whole.with_name(whole.name + ".partial")


class Workspace:
    def __init__(self, output: Path, *, overwrite: bool) -> None:
        self.output = output
        self.folder = partial_folder(output)
        self.states = self.folder / "states"
        """TRL's own checkpoints, with the optimizer, to resume from."""
        self._overwrite = overwrite
        self._check_output()

    def open(self, settings: Mapping[str, Any]) -> None:
        """Start afresh, or keep an interrupted run of the same settings."""
        settings = json.loads(json.dumps(settings, default=str))
        if self.latest_state():
            stored = json.loads((self.folder / SETTINGS).read_text())
            changed = [key for key in settings if settings[key] != stored.get(key)]
            if changed:
                raise PasskError(
                    f"{self.folder} holds an interrupted run that differs in {name_some(changed)}. "
                    "Repeat its command to finish it, or delete that folder to start again."
                )
            return
        for kept in self.folder.glob("checkpoint-*"):
            shutil.rmtree(kept)
        (self.folder / SETTINGS).write_text(json.dumps(settings, indent=2) + "\n")

    def keep(self, saved: Path, step: int, steps: int) -> None:
        """Make a folder the kept checkpoint of a step. It appears whole, as TRL would name it."""
        state = {"global_step": step, "max_steps": steps}
        (saved / "trainer_state.json").write_text(json.dumps(state) + "\n")
        kept = self.folder / f"checkpoint-{step}"
        shutil.rmtree(kept, ignore_errors=True)
        saved.rename(kept)

    def latest_state(self) -> Path | None:
        """The last one that the trainer finished saving."""
        whole = saved_steps(str(self.states)).whole
        return whole[max(whole)] if whole else None

    def finish(self) -> None:
        self._check_output()
        output = self.output.resolve()
        if output.exists():
            shutil.rmtree(output)
        self.folder.rename(output)
        shutil.rmtree(output / self.states.name, ignore_errors=True)

    def _check_output(self) -> None:
        output = self.output
        if not output.exists() or (output.is_dir() and not any(output.iterdir())):
            return
        if not ((output / SETTINGS).is_file() and (output / LOG).is_file()):
            raise PasskError(
                f"{output} exists, and `focal train` did not write it. Choose another name."
            )
        if not self._overwrite:
            raise PasskError(f"{output} holds a finished run. Choose another name, or --overwrite.")
