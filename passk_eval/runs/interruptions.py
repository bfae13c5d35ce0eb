"""interruptions.json: the samples that an interruption may have picked, which do not count.

An interruption abandons long samples and keeps short ones, which are more often right. So a
sample counts only once all that were begun before it are stored, and is in doubt until then. The
record is kept up to date while sampling, since `kill -9` gives no notice. No sample is deleted.
"""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path

from passk_eval.errors import PasskError
from passk_eval.runs.disk import replacing

INTERRUPTIONS = "interruptions.json"

Keys = list[list[int]]
"""A problem's row and an index, for each sample."""


@dataclass(frozen=True, kw_only=True)
class Interruptions:
    abandoned: Keys = field(default_factory=list)
    """Asked for, and never received."""
    in_doubt: dict[str, Keys | None] = field(default_factory=dict)
    """By part, `None` for all of it. They count if a seed proves to give the same sample again."""
    set_aside: dict[str, Keys | None] = field(default_factory=dict)
    """Likewise, where it did not: these are drawn again."""

    def settled(self, seeds_repeat: bool) -> "Interruptions":
        if seeds_repeat:
            return replace(self, in_doubt={})
        return replace(self, in_doubt={}, set_aside=self.set_aside | self.in_doubt)


def write_interruptions(folder: Path, record: Interruptions) -> None:
    with replacing(folder / INTERRUPTIONS) as file:
        file.write(json.dumps(vars(record), separators=(",", ":")).encode() + b"\n")


def read_interruptions(folder: Path) -> Interruptions | None:
    """`None` where this release has drawn nothing."""
    path = folder / INTERRUPTIONS
    try:
        return Interruptions(**json.loads(path.read_bytes()))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError) as error:
        raise PasskError(
            f"{path} is damaged, and it says which samples count after an interruption. Restore "
            "it, or delete it and run the same generate command again."
        ) from error
