"""A comparison problem by problem: a chart of both sides' rates, whose links lead to the problems
that were forgotten or gained."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence

from passk_eval.analysis.changes import Change, EqualTries, at_equal_tries, problem_changes
from passk_eval.analysis.comparison import Comparison
from passk_eval.api.examples import ProblemExamples, examples_of
from passk_eval.checks.pairing import PairedBenchmark, Pairing
from passk_eval.conditions import of_episodes
from passk_eval.errors import name_some
from passk_eval.evaluation import GradedSample
from passk_eval.problems.catalog import is_private
from passk_eval.report import passages
from passk_eval.report.charts import Axis, Chart, ChartLink, Dot, Line, Picture, Point
from passk_eval.report.document import Abreast, Column, Element, Paragraph, Section, Table
from passk_eval.report.figures import counted
from passk_eval.report.passages import Piece, ProblemGroup, ProblemList, QuotedProblem, QuotedSide
from passk_eval.report.views import outcome_name, outcomes_phrase, problem_name
from passk_eval.selection import is_lone

# Shares of an axis: the middle of the lanes of 0 and 1, and where the other rates begin.
_LANE, _INNER = 0.06, 0.15
_LINK_WIDTH = 36
"""Enough for a finger, where a phone shrinks the chart to two thirds."""
_RARE_TICKS = (0.0001, 0.001, 0.01, 0.1)
_TICK_GAP = 0.115

_BUDGET = 4_200_000
"""Bytes for all problems, which share it equally."""
_MARKUP, _LEAST_ROOM = 1_330, 300
"""Bytes that a problem takes besides its texts, and the fewest that those get."""
_ANSWER_MARKUP = 30
_LONGEST_QUESTION, _LONGEST_RESPONSE, _LONGEST_GOLD, _LONGEST_LINE = 12_000, 6_000, 600, 200
"""Characters."""
_PROGRAM = re.compile(r"^(?:def|assert) ", re.MULTILINE)

BothViews = tuple[ProblemExamples, ProblemExamples]


def problem_sections(comparison: Comparison) -> Iterator[Section]:
    changes, fair = problem_changes(comparison), at_equal_tries(comparison.pairing)
    chart, targets = _scatter(changes)
    legend = [("dot forgotten", "forgotten"), ("dot gained", "gained"), ("dot", "other")]
    hint = (
        "The numbered dots are links: tap one, or use Tab and Enter, to read the forgotten or "
        "gained problems that it stands for."
    )
    meaning = (
        "Each dot is a problem, or a larger one several, placed by the share of its samples that "
        "were correct. Above the diagonal the candidate does better. The axes are in log-odds, "
        "which spreads out the rare successes that decide large k; never and always have lanes of "
        "their own."
    )
    caution = "These are counts of samples, not tests: small changes are mostly chance."
    picture = Picture([chart], legend, aside=hint if targets else "")
    words: list[Element] = [Paragraph(meaning), _tally(changes, fair), Paragraph(caution)]
    yield Section("problems", "Problem by problem", [Abreast([[picture], words])])
    quoted = quoted_problems(comparison.pairing, [x for group in targets.values() for x in group])
    for kind in ("forgotten", "gained"):
        own = {anchor: group for anchor, group in targets.items() if _kind(group[0]) == kind}
        groups = [
            ProblemGroup(anchor, counts_phrase(group), [quoted[change] for change in group])
            for anchor, group in own.items()
        ]
        heading = f"{kind.title()}: {sum(map(len, own.values())):,}"
        blocks: list[Element] = [Paragraph(_list_meaning(kind, own)), ProblemList(groups)]
        if fair.is_uneven:
            heading += f", or about {getattr(fair, kind):,.0f} with equal tries"
        if fair.is_uneven and kind == "forgotten":
            blocks.insert(0, Paragraph(_uneven_tries(fair), "note"))
        yield Section(kind, heading, blocks)


def _list_meaning(kind: str, groups: Mapping[str, Sequence[Change]]) -> str:
    if not groups:
        return "None."
    solver, other = ("base", "candidate") if kind == "forgotten" else ("candidate", "base")
    text = f"Solved by the {solver}, and by no sample of the {other}."
    sides = [(getattr(x.pair, solver), x.row) for group in groups.values() for x in group]
    lone = sum(is_lone(side.n[row], side.c[row]) for side, row in sides)
    if lone:
        text += (
            f" {lone:,} of them {'rests' if lone == 1 else 'rest'} on a single sample, which may "
            "be luck or a slip of the grader."
        )
    return text


def _uneven_tries(fair: EqualTries) -> str:
    (fewer, _), (more, side) = sorted(
        [(fair.base_tries, "base"), (fair.candidate_tries, "candidate")]
    )
    cause = "On some problems one side had more tries, and so more chances to solve them."
    if more >= 1.1 * fewer:
        cause = (
            f"The {side} had {round(more / fewer, 1):g} times the tries ({more:,.0f} samples a "
            f"problem against {fewer:,.0f}), so it solves more problems by chance."
        )
    return (
        f"{cause} With equal tries, about {fair.forgotten:,.0f} would be forgotten and "
        f"{fair.gained:,.0f} gained."
    )


def _kind(change: Change) -> str:
    if change.forgotten or change.gained:
        return "forgotten" if change.forgotten else "gained"
    if change.base_rate == change.candidate_rate:
        return "solved equally often" if change.base_rate else "never solved by either"
    return f"solved {'more' if change.candidate_rate > change.base_rate else 'less'} often"


def _tally(changes: Sequence[Change], fair: EqualTries) -> Table:
    kinds = [_kind(change) for change in changes]
    order = [
        *("gained", "solved more often", "solved equally often"),
        *("solved less often", "forgotten", "never solved by either"),
    ]
    counts = [f"{kinds.count(kind):,}" for kind in order]
    evened = {"forgotten": fair.forgotten, "gained": fair.gained} if fair.is_uneven else {}
    names = [f"{x} (about {evened[x]:,.0f} with equal tries)" if x in evened else x for x in order]
    columns = [Column("by the candidate", names, figures=False), Column("problems", counts)]
    return Table(columns, "Problems by how they changed")


def _scatter(changes: Sequence[Change]) -> tuple[Chart, dict[str, list[Change]]]:
    """The chart, and by anchor the forgotten or gained problems that each of its links leads to."""
    rates = (rate for change in changes for rate in (change.base_rate, change.candidate_rate))
    rarest = min((min(rate, 1 - rate) for rate in rates if 0 < rate < 1), default=0.5)
    reach = 1.05 * _log_odds(1 - min(0.1, rarest))
    title = "Each problem's base rate against its candidate rate"
    chart = Chart(title, _axis("base", reach), _axis("candidate", reach), 480, 450, left=66)
    chart.lines.append(Line([(0, 0), (1, 1)], "guide"))
    places: dict[tuple[float, float], list[Change]] = {}
    for change in changes:
        if not (change.forgotten or change.gained):
            places.setdefault((change.base_rate, change.candidate_rate), []).append(change)
    for place, here in sorted(places.items(), key=lambda item: -len(item[1])):
        radius = min(13.0, 2.2 + math.sqrt(len(here)))
        chart.dots.append(Dot(*place, "dot other", _tip(here), radius))
    targets: dict[str, list[Change]] = {}
    for kind in ("forgotten", "gained"):
        for stack in _stacks(chart, [change for change in changes if _kind(change) == kind]):
            anchor = f"p{len(targets)}"
            place = stack[-1].base_rate, stack[-1].candidate_rate
            dot = Dot(*place, f"dot {kind}", _tip(stack), _LINK_WIDTH / 2)
            chart.links.append(ChartLink(dot, f"{len(stack):,}", anchor))
            targets[anchor] = stack
    return chart, targets


def _place(chart: Chart, change: Change) -> Point:
    return chart.across(change.base_rate), chart.down(change.candidate_rate)


def _stacks(chart: Chart, lane: Sequence[Change]) -> list[list[Change]]:
    """The problems whose dots would touch, the most often solved first."""
    by_rate = sorted(lane, key=lambda change: -change.base_rate - change.candidate_rate)
    stacks: list[list[Change]] = []
    for change in reversed(by_rate):
        place = _place(chart, change)
        if not stacks or math.dist(place, _place(chart, stacks[-1][0])) >= _LINK_WIDTH:
            stacks.append([])
        stacks[-1].append(change)
    return [stack[::-1] for stack in reversed(stacks)]


def _axis(side: str, reach: float) -> Axis:
    def place(rate: float) -> float:
        if rate in (0, 1):
            return abs(rate - _LANE)
        return 0.5 + (0.5 - _INNER) * _log_odds(rate) / reach

    rare = [0.0]
    for rate in _RARE_TICKS:
        if min(place(rate) - place(rare[-1]), 0.5 - place(rate)) >= _TICK_GAP:
            rare.append(rate)
    rates = [*rare[1:], 0.5, *(1 - rate for rate in reversed(rare[1:]))]
    ticks = [(rate, f"{100 * rate:g}%") for rate in rates]
    return Axis(f"{side}: samples correct", [(0, "never"), *ticks, (1, "always")], place)


def _log_odds(rate: float) -> float:
    return math.log(rate / (1 - rate))


def _tip(here: Sequence[Change]) -> str:
    names = (problem_name(each.pair.name, each.pair.base.ids[each.row]) for each in here)
    tip = f"{counts_phrase(here)}: {name_some(names, 3)}"
    return f"{tip} ({counted(len(here), 'problem')})" if len(here) > 1 else tip


def quoted_problems(pairing: Pairing, changes: Sequence[Change]) -> dict[Change, QuotedProblem]:
    views = _views(pairing, changes)
    room = max(_LEAST_ROOM, _BUDGET // (len(views) or 1) - _MARKUP)
    return {x: _problem(x, views[x], room, _is_withheld(pairing, x)) for x in changes}


def counts_phrase(changes: Sequence[Change]) -> str:
    """As in "3/64 → 0/64", or for several problems "3–5/64 → 0/64"."""

    def span(side: str, count: str) -> str:
        values = [getattr(getattr(each.pair, side), count)[each.row] for each in changes]
        return "–".join(map(str, sorted({min(values), max(values)})))

    return " → ".join(f"{span(side, 'c')}/{span(side, 'n')}" for side in ("base", "candidate"))


def _is_withheld(pairing: Pairing, change: Change) -> bool:
    names = change.pair.base.name, change.pair.candidate.name
    only_one = len(pairing.benchmarks) == 1
    labels = (pairing.base.label, pairing.candidate.label) if only_one else ()
    return any(map(is_private, [*names, *labels]))


def _views(pairing: Pairing, changes: Sequence[Change]) -> dict[Change, BothViews]:
    by_pair: dict[PairedBenchmark, list[Change]] = {}
    for change in changes:
        by_pair.setdefault(change.pair, []).append(change)
    views: dict[Change, BothViews] = {}
    for pair, same in by_pair.items():
        rows = [change.row for change in same]
        base = examples_of(pairing.base, pair.base, rows, examples=1)
        candidate = examples_of(pairing.candidate, pair.candidate, rows, examples=1)
        views.update(zip(same, zip(base, candidate, strict=True), strict=True))
    return views


def _problem(change: Change, views: BothViews, room: int, withheld: bool) -> QuotedProblem:
    """The responses get the room that the question leaves."""
    base, candidate = views
    name, counts = problem_name(change.pair.name, base.id), counts_phrase([change])
    if len(name) > _LONGEST_LINE:
        name = name[:_LONGEST_LINE] + "…"
    text, gold = base.text or candidate.text or "", base.gold or candidate.gold or ""
    if withheld:
        remark = "Its authors ask that this benchmark is not republished. Use passk-eval show."
        return QuotedProblem(name, counts, remark)
    if not (text or gold or base.outcomes or candidate.outcomes):
        return QuotedProblem(name, counts, "The sources hold counts alone: no text, no responses.")
    is_code = base.is_code or bool(_PROGRAM.search(text))
    gist = passages.opening(text, min(3000, room // 6), 120)
    question = passages.excerpt(text, room // 3, _LONGEST_QUESTION, is_code=is_code)
    answer = passages.answer(gold, room // 3, _LONGEST_GOLD)
    room -= passages.size(name) + passages.size_of([*gist, *question, *answer])
    # The $ of a tool's shell command opens no formula.
    is_code = is_code or of_episodes(change.pair.base.conditions)
    return QuotedProblem(
        name,
        counts,
        gist=gist,
        question=question if text else (),
        gold=answer if gold else (),
        sides=[
            _side("Base", base, room // 2, is_code),
            _side("Candidate", candidate, room // 2, is_code),
        ],
    )


def _side(name: str, view: ProblemExamples, room: int, is_code: bool) -> QuotedSide:
    sample, most = _example(view), 2 if room < 1500 else 6
    found = [(x.answer, x.outcome == "correct", x.count) for x in view.answers]
    # The correct answer is the one that matters, and is often too rare to be among the commonest.
    if sample and sample.outcome == "correct" and sample.answer and not any(x[1] for x in found):
        found.append((sample.answer, True, 0))
    found.sort(key=lambda each: not each[1])
    share = room // (3 * most + 3)
    answers = [(passages.answer(x[0], share, _LONGEST_LINE), x[1], x[2]) for x in found[:most]]
    if len(found) > most:
        answers.append(([Piece("prose", "and others")], False, 0))
    heading = f"{name}: {outcomes_phrase(view)}"
    if not sample:
        return QuotedSide(heading, answers, [Piece("prose", "This source holds no responses.")], [])
    outcome = outcome_name(sample.outcome, view.is_code)
    tick = "✓ " if sample.outcome == "correct" else ""
    caption = [Piece("prose", f"Sample {sample.index}: {tick}{outcome}")]
    if sample.answer and not view.is_code:
        read = passages.answer(sample.answer, share, _LONGEST_LINE)
        caption += [Piece("prose", ", read as "), *read]
    if sample.finish_reason == "length":
        caption.append(Piece("prose", ", truncated"))
    room -= passages.size_of(caption)
    room -= sum(_ANSWER_MARKUP + passages.size_of(answer) for answer, _, _ in answers)
    response = [Piece("remark", "The response is empty.")]
    if sample.response and sample.response.strip():
        response = passages.excerpt(sample.response, room, _LONGEST_RESPONSE, is_code=is_code)
    return QuotedSide(heading, answers, caption, response)


def _example(view: ProblemExamples) -> GradedSample | None:
    """A correct sample if there is one, or else one of the commonest outcome."""
    samples = [sample for sample in view.samples if sample.response is not None]
    return max(
        samples, key=lambda s: (s.outcome == "correct", view.outcomes[s.outcome]), default=None
    )
