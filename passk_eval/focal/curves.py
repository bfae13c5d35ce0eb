"""Reward per training step, read from a run's log, and its moving average."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from passk_eval.errors import PasskError
from passk_eval.focal.workspace import LOG, partial_folder
from passk_eval.options import expanded
from passk_eval.report.document import Column, Document, Table
from passk_eval.tables.cells import as_count, as_text, find_column
from passk_eval.tables.encoding import read_text
from passk_eval.tables.record import Row
from passk_eval.tables.rows import read_rows

_TRAINER_STATE = "trainer_state.json"
_STEP_COLUMNS = ("step", "global_step", "_step")
_REWARD_COLUMNS = ("reward", "train/reward", "critic/score/mean")


@dataclass(frozen=True, kw_only=True)
class Curve:
    run: str
    steps: list[int]
    rewards: list[float]
    smoothed: list[float]
    clipped: float | None
    """The mean share of tokens that were clipped, if the log has it."""


def read_curve(
    run: str, smoothing: float, *, step_column: str | None = None, reward_column: str | None = None
) -> Curve:
    """Of a `focal train` folder, finished or not, a TRL checkpoint, or a table of steps."""
    if not 0 <= smoothing < 1:
        raise PasskError(f"--smoothing is {smoothing}. Give 0 for none, or up to just below 1.")
    path = _log_of(run)
    rewards: dict[int, float] = {}
    clipped: list[float] = []
    refusal = PasskError(f"{path} holds no reward yet. Wait for the first step.")
    for row in _rows(path):
        # Trainers log other things, such as validation scores, in rows of their own.
        try:
            column = find_column(row, "reward", _REWARD_COLUMNS, reward_column)
        except PasskError as error:
            refusal = error
            continue
        reward = _number(row, column)
        if reward is None:
            continue
        column = str(find_column(row, "step", _STEP_COLUMNS, step_column))
        step = as_count(row.values[column], row.place, column)
        if step in rewards:
            raise PasskError(
                f"{row.place}: step {step} has a second reward. Give each run a file of its own, "
                "with one row per step."
            )
        rewards[step] = reward
        share = _number(row, find_column(row, "clipped", ["clipped"], None, required=False))
        if share is not None:
            clipped.append(share)
    if not rewards:
        raise refusal
    steps = sorted(rewards)
    raw = [rewards[step] for step in steps]
    return Curve(
        run=run,
        steps=steps,
        rewards=raw,
        smoothed=moving_average(raw, smoothing),
        clipped=sum(clipped) / len(clipped) if clipped else None,
    )


def moving_average(values: list[float], smoothing: float) -> list[float]:
    """An exponential one, divided by its total weight so that no start value lingers."""
    total = weight = 0.0
    averages = []
    for value in values:
        total, weight = smoothing * total + value, smoothing * weight + 1
        averages.append(total / weight)
    return averages


def _log_of(run: str) -> Path:
    path = expanded(run)
    for place in (path, path / LOG, path / _TRAINER_STATE, partial_folder(path) / LOG):
        if place.is_file():
            return place
    found = f"holds no {LOG} or {_TRAINER_STATE}" if path.is_dir() else "does not exist"
    raise PasskError(
        f"{run} {found}. Give a folder that `focal train` wrote, a TRL checkpoint, "
        "or a table with the columns step and reward."
    )


def _rows(path: Path) -> Iterator[Row]:
    if path.name == _TRAINER_STATE:
        try:
            history = json.loads(read_text(path))["log_history"]
            return iter([Row(f"{path}, entry {i + 1}", dict(e)) for i, e in enumerate(history)])
        except (ValueError, KeyError, TypeError) as error:
            raise PasskError(f"{path} has no readable log_history. Try another one.") from error
    return read_rows(path) if path.stat().st_size else iter(())


def _number(row: Row, column: str | None) -> float | None:
    text = as_text(row.values[column]).strip() if column else ""
    if not text:
        return None
    with suppress(ValueError):
        # A mean reward has no thousands, so a lone comma is a decimal mark.
        number = float(text.replace(",", ".", 1))
        if math.isfinite(number):
            return number
    raise PasskError(f"{row.place}: `{column}` is `{text[:40]}`, but it must be a number.")


def curves_document(curves: Sequence[Curve]) -> Document:
    columns = [
        Column("run", [curve.run for curve in curves], figures=False),
        Column("last step", [f"{curve.steps[-1]:,}" for curve in curves]),
        Column("first reward", [f"{curve.rewards[0]:.3f}" for curve in curves]),
        Column("last average", [f"{curve.smoothed[-1]:.3f}" for curve in curves]),
    ]
    if any(curve.clipped is not None for curve in curves):
        shares = ["?" if curve.clipped is None else f"{curve.clipped:.2%}" for curve in curves]
        columns.append(Column("clipped", shares))
    return [Table(columns)]
