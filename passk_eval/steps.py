"""Which training run and step a source comes from, going by its name or its file."""

import re
from collections.abc import Sequence

from passk_eval.evaluation import Evaluation

_STEP = re.compile(
    r"(?:global[-_]?)?(?<![a-z])(?:steps?|checkpoint|ckpt|iter(?:ation)?)[-_= ]?(\d{1,12})"
    r"(?![a-z\d])",
    re.I,
)
_TIME_OR_HASH = re.compile(r"[0-9a-f]{6,}|\d+")
_NUMBERED_FILE = re.compile(r"(?<![^/])(\d{1,12})(?=(?:\.[a-z]+)*/?$)")
FEWEST_TO_DRAW = 3

Trainings = dict[str, dict[int, str]]
"""By a run's name without the step: its sources by step, in order."""


def trainings(evaluations: Sequence[Evaluation]) -> Trainings:
    """Empty unless some run has several steps. A source without a step is in none."""
    placed = list(filter(None, map(_place, evaluations)))
    runs: Trainings = {}
    for run, step, label in placed:
        runs.setdefault(run, {}).setdefault(step, label)
    alike = len({_TIME_OR_HASH.sub("", run) for run, _, label in placed if run != label}) < 2
    if alike and len(runs) == len(placed) == len({step for _, step, _ in placed}) >= FEWEST_TO_DRAW:
        # Names that also hold a time or a hash: steps that all differ are those of one run.
        runs = {"": {step: label for _, step, label in placed}}
    if all(len(sources) < 2 for sources in runs.values()):
        return {}
    return {run: dict(sorted(sources.items())) for run, sources in runs.items()}


def in_step_order(evaluations: Sequence[Evaluation]) -> list[Evaluation]:
    """Each run's steps trade places among themselves, and other sources stay where they are."""
    ordered = list(evaluations)
    for sources in trainings(evaluations).values():
        labels = [each.label for each in evaluations]
        places = [labels.index(label) for label in sources.values()]
        for to, origin in zip(sorted(places), places, strict=True):
            ordered[to] = evaluations[origin]
    return ordered


def certain_step(named: re.Match[str]) -> int | None:
    """Files called iter1 and iter2 may as well be two passes of sampling."""
    return None if named[0].casefold().startswith("iter") else int(named[1])


def step_in_name(name: str) -> re.Match[str] | None:
    """The last training step that a name gives, as in global_step_40. Group 1 is its number."""
    return next(reversed([*_STEP.finditer(name)]), None)


def named_step(label: str) -> tuple[str, int] | None:
    """The name without its step, and the step, where the name says that it is one."""
    return _split(step_in_name(label))


def _place(evaluation: Evaluation) -> tuple[str, int, str] | None:
    label, recorded = evaluation.label, evaluation.provenance.get("step")
    found = named_step(label) or _split(_NUMBERED_FILE.search(label))
    if found:
        return *found, label
    return (label, recorded, label) if isinstance(recorded, int) else None


def _split(step: re.Match[str] | None) -> tuple[str, int] | None:
    return step and (step.string[: step.start()] + step.string[step.end() :], int(step[1]))
