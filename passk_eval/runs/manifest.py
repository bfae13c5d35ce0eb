"""manifest.json: what a run is, and which benchmarks it holds."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from passk_eval.errors import PasskError
from passk_eval.notices import KINDS, Notice
from passk_eval.runs.disk import replacing
from passk_eval.version import VERSION

MANIFEST = "manifest.json"
FORMAT = "passk-eval run"
FORMAT_VERSION = 2


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One benchmark of a run."""

    folder: str
    protocol: dict[str, Any]
    """The fields of its `Protocol`; empty for responses that came from a file."""
    settings: dict[str, Any]
    grader: dict[str, Any]
    """The identity of the grader whose grades count."""
    stop_after: int | None = None
    min_samples: int = 0
    natural_ids: bool = True
    whole: bool = True
    """False while --limit has left problems out."""
    source: str | None = None
    """OWNER/NAME@COMMIT, for problems from the hub."""
    budget_chosen: bool | None = None
    context: int | None = None
    extra: bool = False
    """A gate added it for samples of its own, and the run is finished without it."""


@dataclass(kw_only=True)
class Manifest:
    fingerprint: str
    source: str
    """The checkpoint or file as the user named it. For people: nothing is looked up by it."""
    identity: dict[str, Any]
    """What the fingerprint is a digest of."""
    engines: list[str] = field(default_factory=list)
    warnings: list[dict[str, str]] = field(default_factory=list)
    """Those of the files that the responses came from."""
    random: bool | None = None
    """What a server's probe for randomness found."""
    seeds_repeat: bool | None = None
    gate_ended: bool = False
    """A sequential gate on this run has come to its end."""
    benchmarks: dict[str, Entry] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION
    """As it was read."""

    def holds_only_extras(self) -> bool:
        return all(entry.extra for entry in self.benchmarks.values())

    def own_benchmarks(self) -> list[str]:
        """Those that count where none is named."""
        own = [name for name, entry in self.benchmarks.items() if not entry.extra]
        return own or list(self.benchmarks)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    manifest.format_version = FORMAT_VERSION
    head = {"format": FORMAT, "format_version": FORMAT_VERSION, "written_by": VERSION}
    with replacing(folder / MANIFEST) as file:
        file.write(json.dumps(head | asdict(manifest), indent=2, default=str).encode() + b"\n")


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        content = json.loads(path.read_bytes())
        if content["format_version"] > FORMAT_VERSION:
            raise PasskError(
                f"{folder} is a run of format version {content['format_version']}, and this "
                f"passk-eval ({VERSION}) reads up to {FORMAT_VERSION}. Upgrade passk-eval."
            )
        for code in {each["code"] for each in content.get("warnings", ())} - KINDS.keys():
            raise PasskError(
                f"{folder} holds a warning, {code}, from a newer passk-eval than this one "
                f"({VERSION}). Upgrade passk-eval."
            )
        entries = {name: Entry(**entry) for name, entry in content["benchmarks"].items()}
        if not all(re.fullmatch(r"\w[\w.-]*", entry.folder) for entry in entries.values()):
            raise ValueError("a benchmark's folder lies outside the run")
        fields = {name: content[name] for name in Manifest.__dataclass_fields__ if name in content}
        fields["warnings"] = [asdict(Notice(**each)) for each in content.get("warnings", ())]
        fields["benchmarks"] = entries
        return Manifest(**fields)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise PasskError(
            f"{path} is damaged ({type(error).__name__}: {error}). Restore it, or delete it and "
            "run the same generate command again, which takes up the stored samples."
        ) from error


def has_manifest(folder: Path) -> bool:
    """Other tools write a manifest.json too."""
    path = folder / MANIFEST
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return FORMAT.encode() in file.read(200) or any(folder.glob("*/problems.parquet"))
