"""The verdict of a gate, or of a pick, laid out for people."""

from passk_eval.analysis.drops import Drop
from passk_eval.analysis.gate import Check, Cost, GateResult
from passk_eval.analysis.pick import Pick
from passk_eval.errors import name_some
from passk_eval.report import figures
from passk_eval.report.changes import (
    change_sentence,
    drops_phrase,
    interval_column,
    listing,
    only_calibrated_decides,
)
from passk_eval.report.charts import Chart, Dot, Line, Picture, count_axis, points_axis
from passk_eval.report.command import sides_section
from passk_eval.report.comparison import evidence, health_section, names, scope, title
from passk_eval.report.document import (
    Abreast,
    Column,
    Document,
    PageOnly,
    Paragraph,
    Section,
    Table,
    Tone,
    notes,
)
from passk_eval.report.names import renamed, short_names
from passk_eval.selection import AVERAGE, POOLED

_TONES: dict[str, Tone] = {"passed": "good", "unclear": "open", "failed": "bad"}
_SHADES = {"passed": "band better", "failed": "band worse", "unclear": "band"}
_CONCLUSIONS = {
    "passed": "PASSED: {name} meets every check",
    "unclear": "UNCLEAR: {name} does not pass; it is not shown to meet {checks}",
    "failed": "FAILED: {name} is shown to miss {checks}",
}
_REMEDIES = {
    "max-truncated": "Fewer samples are cut off with a larger --max-tokens for both sides.",
    "max-length-ratio": "`passk-eval lengths` shows what the extra tokens buy.",
}
_AFTER_A_DROP = "`passk-eval compare --html FILE` shows which problems were lost."


def gate_document(result: GateResult) -> Document:
    comparison = result.comparison
    blocks = list(_games(result) if result.cost else evidence(comparison))
    for check in result.checks:
        reason = renamed(check.reason, [comparison.base, comparison.candidate])
        text = f"{check.name} {check.status}: {reason} {check.advice or ''}"
        blocks.append(Paragraph(text.strip(), "item", _TONES[check.status]))
    if result.waived:
        waived = ", ".join(result.waived)
        blocks.append(Paragraph(f"Waived, so not ruled out as the cause: {waived}."))
    if result.cost:
        blocks.append(Paragraph(_cost_sentence(result, result.cost)))
    if not result.passed:
        blocks.append(Paragraph(_next_step(result)))
    return [*blocks, Paragraph(_conclusion(result), "conclusion", _TONES[result.status])]


def _conclusion(result: GateResult) -> str:
    name = names(result.comparison)[1]
    deciding = [check for check in result.checks if check.status == result.status]
    flags = listing(list(dict.fromkeys(f"--{check.name}" for check in deciding)))
    sentence = _CONCLUSIONS[result.status].format(name=name, checks=flags)
    # A benchmark's own failed check shows a drop, which `worse`, with its correction, may not.
    drops = [
        Drop(check.benchmark, check.k, check.value, result.comparison.alpha)
        for check in result.checks
        if check.status == "failed" and check.k and check.high < 0
        if check.benchmark not in (AVERAGE, POOLED)
    ]
    drops += result.worse
    if drops:
        sentence += f", {'but' if result.passed else 'and'} is {drops_phrase(drops)}"
    rows, alpha = result.comparison.overall, result.comparison.alpha
    missed = [row for row in rows if only_calibrated_decides(row, alpha)]
    if missed and result.status == "unclear":
        return f"{sentence}. {change_sentence(name, missed, alpha)}"
    return f"{sentence}."


def _next_step(result: GateResult) -> str:
    failed = [check for check in result.checks if check.status == "failed"]
    if failed:
        # A gain that is too small has lost no problems.
        missed = [check for check in failed if check.value < 0 or not check.k]
        remedies = dict.fromkeys(_REMEDIES.get(check.name, _AFTER_A_DROP) for check in missed)
        return (
            "A check fails when its whole interval misses its limit, so more samples are "
            f"unlikely to change this. Keep the base. {' '.join(remedies)}"
        ).rstrip()
    sides = result.comparison.pairing.sides
    step = "Keep the base, or follow the advice above once and accept its answer."
    if result.ending == "too small":
        step = "Keep the base, or lower --resolution to go on looking for a smaller gain."
    elif result.ending:
        step = "Keep the base, or run the same command with a larger --budget."
    if result.ending and any("served_model" in x.provenance for x, _ in sides):
        step += " Add --resume, or served models start a new try."
    return (
        f"A check passes only when its whole interval clears its limit. {step} "
        "Trying other seeds or tests in search of a pass makes a false pass likely."
    )


def _cost_sentence(result: GateResult, cost: Cost) -> str:
    """The saving is by the larger of what was used and what was drawn."""
    used, drawn, full = cost.samples, cost.new_samples, cost.full_samples
    tokens = f" ({figures.rounded(cost.tokens)} tokens)" if cost.tokens else ""
    text, protocol = f"The games used {used:,} samples{tokens}", "The full protocol takes"
    if isinstance(result, Pick):
        choosing = result.choosing
        text = f"The choice used {choosing.samples:,} samples, and the gate {used:,}"
        used, drawn = used + choosing.samples, drawn + choosing.new_samples
        full = choosing.full_samples
        protocol = f"Full runs of the {len(result.ranking) + 1} models take"
    now = f"{drawn:,} were drawn now" if drawn else "all were stored"
    text += f"; {now}. {protocol} {full:,}"
    if not used:
        return f"{text}."
    saving = full / max(used, drawn)
    return f"{text}, {saving:,.{int(saving < 10)}f} times as many."


def _games(result: GateResult) -> Document:
    """Games put most samples on hard problems, so their counts give no curves and no forgetting."""
    comparison, checks = result.comparison, [check for check in result.checks if check.k]
    decimals = figures.decimals_to_show(edge for x in checks for edge in (x.low, x.high))
    table = Table(
        [
            Column("check", [_label(check, result) for check in checks], figures=False),
            Column("k", [str(check.k) for check in checks]),
            Column("games", [f"{check.games:,}" for check in checks], detail=True),
            Column("samples", [f"{check.samples:,}" for check in checks], detail=True),
            Column("change", [figures.signed(check.value, decimals) for check in checks]),
            interval_column(checks, comparison.alpha, decimals),
            Column("status", [check.status for check in checks], figures=False),
        ],
        "The checks, in points",
    )
    row = comparison.rows[-1]
    return [
        title(comparison),
        Paragraph(f"{figures.counted(row.problems, 'problem')}, {row.benchmark}; sequential test"),
        table,
        Section("games", "The interval over the games", [PageOnly(lambda: _traces(result))]),
        health_section(comparison),
        sides_section(comparison),
        Paragraph("Quote the interval: a test that stops early tends to overstate the change."),
        scope(comparison),
        *notes(comparison.warnings, [comparison.base, comparison.candidate]),
    ]


def _label(check: Check, result: GateResult) -> str:
    overall = result.checks[0].benchmark
    return check.name if check.benchmark == overall else f"{check.name} on {check.benchmark}"


def _traces(result: GateResult) -> Document:
    interval = f"{figures.confidence(result.comparison.alpha)} interval"
    pictures = []
    for check in result.checks:
        if check.trace:
            ending = f"{check.status} after {figures.counted(check.games or 0, 'game')}"
            picture = Picture(
                [_trace(check)],
                legend=[(_SHADES[check.status], interval), ("threshold", "threshold")],
                name=f"{_label(check, result)} at pass@{check.k}",
                findings=[(f"status {_TONES[check.status]}", ending)],
            )
            pictures.append([picture])
    if not pictures:
        return [Paragraph("The budget ended before any game did.")]
    meaning = (
        "In a game, each side gets up to k tries at one problem, drawn at random. A check passes "
        "once its interval lies above the threshold, and fails once it lies below. The interval "
        "holds at every game at once; the first ones may be wider than the chart."
    )
    return [Paragraph(meaning), Abreast(pictures, are_panels=True)]


def _trace(check: Check) -> Chart:
    """The first intervals span everything, so the chart is cut to a few times the last."""
    room = check.high - check.low
    least = max(-1.0, min(check.low, check.threshold) - room)
    most = min(1.0, max(check.high, check.threshold) + room)
    change = points_axis(f"change in pass@{check.k}, points", [least, most], signed=True)
    (least, _), (most, _) = change.ticks[0], change.ticks[-1]
    last = check.trace[-1][0]
    description = f"The interval of {check.name} over the games, and its threshold"
    chart = Chart(description, count_axis("games", last), change, 420, 290)
    highs = [(games, min(most, max(least, high))) for games, _, _, high in check.trace]
    lows = [(games, min(most, max(least, low))) for games, _, low, _ in check.trace]
    outline = [(0, most), *highs, *reversed(lows), (0, least)]
    chart.lines.append(Line(outline, _SHADES[check.status]))
    chart.lines.append(Line([(0, check.threshold), (last, check.threshold)], "line threshold"))
    # The last, and a few before it, tell their figures.
    for games, samples, low, high in check.trace[::-8]:
        tip = (
            f"After {figures.counted(games, 'game')} and {figures.counted(samples, 'sample')}: "
            f"[{figures.signed(low)}, {figures.signed(high)}]"
        )
        chart.dots += [Dot(games, y, "edge", tip) for y in (low, high) if least <= y <= most]
    return chart


def pick_document(result: Pick) -> Document:
    """The ranking, and then the gate's own document."""
    *gate, conclusion = gate_document(result)
    if len(result.ranking) == 1:
        return [*gate, Paragraph("There was only one checkpoint, so none was chosen."), conclusion]
    names = short_names([result.comparison.base, *(row.source for row in result.ranking)])[1:]
    title = f"{len(names)} checkpoints, ranked by successive halving"
    meaning = (
        f"Each one's pass@{result.checks[0].k} minus that of {names[0]}, in points, on the games "
        "that both played. Luck favours the winner in these figures."
    )
    ranking: Document = [
        Paragraph(title, "title"),
        _ranking_table(result, names),
        Paragraph(meaning),
    ]
    return [
        Section("ranking", "The choice", ranking),
        *gate,
        Paragraph(f"Picked: {result.picked}", "item"),
        Paragraph(_guaranteed(result), "item"),
        Paragraph(_not_guaranteed(result, names), "item"),
        conclusion,
    ]


def _ranking_table(result: Pick, names: list[str]) -> Table:
    rows, others = result.ranking, result.ranking[1:]
    columns = [
        Column("checkpoint", names, figures=False),
        Column("rounds", [str(row.rounds) for row in rows], detail=True),
        Column("games", [f"{row.games:,}" for row in rows], detail=True),
        Column("difference", ["picked", *(figures.signed(x.difference or 0) for x in others)]),
        interval_column([None, *others], result.comparison.alpha),
    ]
    if any(row.likely_misses for row in rows):
        misses = [", ".join(row.likely_misses) for row in rows]
        columns.append(Column("seems to miss", misses, figures=False))
    return Table(columns, "The checkpoints, best first")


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
        return f"{sentence}, and no interval reaches 0."
    sentence += f"; {name_some(close, 3)} may score as high or higher."
    if result.passed:  # Otherwise it would be advice to try again.
        sentence += " A larger --choosing-budget makes the choice surer."
    return sentence
