"""A choice among checkpoints and its gate, laid out for people."""

from typing import TYPE_CHECKING

from passk_eval.analysis.pick import Pick
from passk_eval.report import figures
from passk_eval.report.changes import listing
from passk_eval.report.document import Column, Document, Paragraph, Section, Table
from passk_eval.report.gate import gate_document
from passk_eval.report.listings import dry_run_document
from passk_eval.report.names import short_names

if TYPE_CHECKING:
    from passk_eval.api.pick import PickDryRun

_MOST_NAMED = 3


def pick_document(result: Pick) -> Document:
    """The ranking, and then the gate's own document."""
    *gate, conclusion = gate_document(result, _cost_sentence(result))
    if len(result.ranking) == 1:
        return [*gate, Paragraph("There was only one checkpoint, so none was chosen."), conclusion]
    names = short_names([result.comparison.base, *(row.source for row in result.ranking)])[1:]
    title = f"{len(names)} checkpoints, ranked by successive halving"
    meaning = (
        f"Each one's pass@{result.checks[0].k} less that of {names[0]}, in points, on the games "
        "that both played. Luck favours the winner in these figures."
    )
    ranking: Document = [Paragraph(title, "title"), _table(result, names), Paragraph(meaning)]
    return [
        Section("ranking", "The choice", ranking),
        *gate,
        Paragraph(f"Picked: {result.picked}", "item"),
        Paragraph(_guaranteed(result), "item"),
        Paragraph(_not_guaranteed(result, names), "item"),
        conclusion,
    ]


def pick_dry_run_document(run: "PickDryRun") -> Document:
    _, table, *cost = dry_run_document(run)
    title = f"Dry run of a pick among {figures.counted(len(run.checkpoints), 'checkpoint')}"
    plan = "Choosing needs no new samples."
    if run.choosing_samples:
        plan = (
            f"Choosing takes {figures.counted(run.rounds, 'round')} and about "
            f"{run.choosing_samples:,} more samples. The gate on the winner comes after it."
        )
    return [Paragraph(title, "title"), table, Paragraph(plan), *cost]


def _table(result: Pick, names: list[str]) -> Table:
    rows, others = result.ranking, result.ranking[1:]
    intervals = figures.intervals(
        [figures.signed(row.low or 0) for row in others],
        [figures.signed(row.high or 0) for row in others],
    )
    columns = [
        Column("checkpoint", names, figures=False),
        Column("rounds", [str(row.rounds) for row in rows], detail=True),
        Column("games", [f"{row.games:,}" for row in rows], detail=True),
        Column("difference", ["picked", *(figures.signed(x.difference or 0) for x in others)]),
        Column(f"{figures.confidence(result.comparison.alpha)} interval", ["", *intervals]),
    ]
    if any(row.likely_misses for row in rows):
        misses = [", ".join(row.likely_misses) for row in rows]
        columns.append(Column("seems to miss", misses, figures=False))
    return Table(columns, "The checkpoints, best first")


def _cost_sentence(result: Pick) -> str:
    """The saving is by the larger of what was used and what was drawn."""
    choosing, gate = result.choosing, result.cost
    assert gate
    drawn = choosing.new_samples + gate.new_samples
    paid = max(choosing.samples + gate.samples, drawn, 1)
    sentence = f"The choice used {choosing.samples:,} samples, and the gate {gate.samples:,}"
    if drawn:
        loads = figures.counted(choosing.loads + gate.loads, "model load")
        sentence += f"; {drawn:,} were drawn now, with {loads}"
    saving = choosing.full_samples / paid
    return (
        f"{sentence}. Full runs of the {len(result.ranking) + 1} models take "
        f"{choosing.full_samples:,}, {saving:,.{int(saving < 10)}f} times as many."
    )


def _guaranteed(result: Pick) -> str:
    sentence = (
        "Guaranteed: the gate's samples had no part in the choice, so a checkpoint that misses a "
        f"check passes at most {100 * result.comparison.alpha / 2:g}% of the time, however many "
        "there were."
    )
    if result.passed:
        return sentence
    return f"{sentence} The runner-up is not tested: that would be a second try."


def _not_guaranteed(result: Pick, names: list[str]) -> str:
    pairs = list(zip(names, result.ranking, strict=True))
    close = [name for name, row in pairs[1:] if (row.high or 0) >= 0]
    name, second = pairs[1]
    sentence = (
        f"Not guaranteed: that {names[0]} is the best. The runner-up, {name}, differed by "
        f"{figures.signed(second.difference or 0)} points over "
        f"{figures.counted(second.games, 'game')}"
    )
    if not close:
        return f"{sentence}, and every other one's interval lies below it."
    if len(close) > _MOST_NAMED:
        close[_MOST_NAMED - 1 :] = [f"{len(close) - _MOST_NAMED + 1} more"]
    sentence += f"; {listing(close)} may score as high or higher."
    if result.passed:  # Otherwise it would be advice to try again.
        sentence += " A larger --choosing-budget makes the choice surer."
    return sentence
