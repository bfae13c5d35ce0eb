"""The history of a store's verdicts: recording a gate's, naming earlier tries, and listing them.

Each verdict is a file of its own, named after its content. So gates that end at once need no lock,
and a replay finds the file that it would write.
"""

import json
import logging
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from passk_eval.analysis.gate import GateResult
from passk_eval.analysis.pick import Pick
from passk_eval.criteria import Criteria
from passk_eval.digest import digest
from passk_eval.errors import PasskError
from passk_eval.evaluation import Evaluation
from passk_eval.notices import Notice
from passk_eval.options import expanded
from passk_eval.sources.resolve import Sides
from passk_eval.sources.spelling import gate_command

log = logging.getLogger(__name__)

AnyGate = TypeVar("AnyGate", bound=GateResult)

_FOLDER = ".history"
_CHECK_FIELDS = ("name", "benchmark", "k", "threshold", "value", "low", "high", "status")


@dataclass(frozen=True, kw_only=True)
class HistoryRow:
    date: str
    base: str
    candidate: str
    test: str
    checks: Sequence[dict[str, Any]]
    result: str
    cost: dict[str, int]
    """The samples that the verdict rests on, and the samples and tokens that were drawn for it."""
    command: str
    weights: str
    """Equal for gates on the same two sets of weights, or served names."""
    attempt: str
    """Equal for a sequential gate and its continuations, which are one try."""
    among: Sequence[str] = ()
    """Of a pick: the `weights` of a gate on each checkpoint that it chose from."""


@dataclass(frozen=True)
class History:
    out: str
    rows: tuple[HistoryRow, ...]
    """Newest first."""
    warnings: tuple[Notice, ...]


def list_history(out: Path) -> History:
    out = expanded(out)
    if out.is_file():
        raise PasskError(f"--out {out} is a file. Give the folder that holds the runs.")
    rows, notices = [], []
    for path in sorted((out / _FOLDER).glob("[!.]*.verdict")):
        try:
            rows.append(_read(path))
        except (OSError, ValueError, TypeError, KeyError):
            message = f"{path} cannot be read, so a verdict is left out. Restore it, or delete it."
            notices.append(Notice("unreadable_verdict", message))
    rows.sort(key=lambda row: row.date, reverse=True)
    return History(str(out), tuple(rows), tuple(notices))


def _read(path: Path) -> HistoryRow:
    """A later release may have added fields."""
    stored = json.loads(path.read_bytes())
    datetime.fromisoformat(stored["date"])
    return HistoryRow(**{x.name: stored[x.name] for x in fields(HistoryRow) if x.name in stored})


def recorded(
    result: AnyGate, sides: Sides, criteria: Criteria, choice: Sides | None = None
) -> AnyGate:
    """Store the verdict unless it is a replay, and give it back with the earlier tries named.

    `choice` has the base and all that a pick chose from.
    """
    from passk_eval.runs.disk import replacing

    row, out = _row(result, sides, criteria), sides.options.out
    if choice and isinstance(result, Pick):
        row = _of_a_pick(row, result, choice, criteria)
    path = out / _FOLDER / f"{digest([row.attempt, row.checks, *row.among])[:16]}.verdict"
    try:
        if not path.exists():
            with replacing(path) as file:
                file.write(json.dumps(asdict(row), indent=1).encode() + b"\n")
    except (PasskError, OSError):
        log.warning("The verdict is not recorded, since %s cannot be written.", path.parent)
    history = list_history(out) if out.is_dir() else History(str(out), (), ())
    notices = [*history.warnings, *_earlier_tries(row, history, criteria.alpha)]
    warnings = (*result.comparison.warnings, *notices)
    return replace(result, comparison=replace(result.comparison, warnings=warnings))


def _row(result: GateResult, sides: Sides, criteria: Criteria) -> HistoryRow:
    comparison = result.comparison
    pairing = comparison.pairing
    counts = [each for _, benchmarks in pairing.sides for each in benchmarks]
    if result.cost:
        # The games are the same however far they go.
        samples, seen = result.cost.samples, sorted(x.name for x in sides.outlines()[0].benchmarks)
        seen.append(str(comparison.rows[0].problems))
    else:
        samples = sum(int(each.n.sum()) for each in counts)
        seen = sorted(
            digest([x.name, sorted(zip(x.ids, x.n.tolist(), x.c.tolist(), strict=True))])
            for x in counts
        )
    # These change where a test ends, or whether it is refused, but not its chances.
    asked = Criteria(**{each.name: getattr(criteria, each.name) for each in fields(Criteria)})
    asked = replace(asked, budget=None, resolution=None, allow=(), allow_mismatch=False)
    identities = [pairing.base.identity, pairing.candidate.identity]
    return HistoryRow(
        date=datetime.now(UTC).isoformat(timespec="microseconds"),
        base=comparison.base,
        candidate=comparison.candidate,
        test=comparison.test,
        checks=[{name: getattr(check, name) for name in _CHECK_FIELDS} for check in result.checks],
        result=result.status,
        cost={
            "samples": samples,
            "new_samples": sum(sum(each.new_samples.values()) for each in sides.sessions),
            "new_tokens": sum(each.new_tokens for each in sides.sessions),
        },
        command=gate_command(sides.labels, criteria, sides.options),
        weights=digest([_weights(pairing.base), _weights(pairing.candidate)])[:16],
        attempt=digest([identities, seen, gate_command([], asked)])[:16],
    )


def _of_a_pick(row: HistoryRow, result: Pick, choice: Sides, criteria: Criteria) -> HistoryRow:
    base, *others = (
        _model(x.run.manifest.identity) or x.run.manifest.fingerprint for x in choice.sessions
    )
    return replace(
        row,
        cost={name: paid + getattr(result.choosing, name) for name, paid in row.cost.items()},
        command=gate_command(choice.labels, criteria, choice.options),
        among=sorted({row.weights, *(digest([base, each])[:16] for each in others)}),
    )


def _model(identity: Mapping[str, Any]) -> object:
    model = identity.get("model", {})
    return model.get("weights") or model.get("served_model")


def _weights(side: Evaluation) -> object:
    """A file that names no model is known by its samples alone."""
    from passk_eval.runs.manifest import read_manifest

    facts = side.provenance
    if "run" in facts:
        return _model(read_manifest(Path(facts["run"])).identity) or side.identity
    return [facts["model"], facts.get("step")] if "model" in facts else side.identity


def _earlier_tries(row: HistoryRow, history: History, alpha: float) -> list[Notice]:
    # To test another checkpoint of a pick, before or after it, is one more try too.
    ours = {row.weights, *row.among}
    same = [each for each in history.rows if not ours.isdisjoint([each.weights, *each.among])]
    began = min((each.date for each in same if each.attempt == row.attempt), default=row.date)
    # Oldest first, so that each try ends up with its last result.
    tries = {each.attempt: each for each in reversed(same) if each.date < began}
    if not tries:
        return []
    results = Counter(each.result for each in tries.values())
    last = datetime.fromisoformat(max(each.date for each in tries.values())).astimezone()
    risk = min(1, (len(tries) + 1) * alpha / 2)
    models = "these two models"
    if any(each.weights != row.weights for each in tries.values()):
        models = "the checkpoints of one pick"
    message = (
        f"This is try {len(tries) + 1} on {models}. Earlier tries: "
        f"{', '.join(f'{count} {result}' for result, count in results.most_common())}, the last "
        f"on {last:%Y-%m-%d}. A candidate that is no better passes one of so many tries up to "
        f"{risk:.0%} of the time. See `passk-eval history --out {shlex.quote(history.out)}`."
    )
    return [Notice("earlier_tries", message)]
