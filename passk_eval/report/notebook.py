"""The public results' documents, and how a result shows its own in Python."""

import functools
import textwrap
from collections.abc import Callable
from typing import Any

from passk_eval.analysis.comparison import Comparison
from passk_eval.analysis.gate import GateResult
from passk_eval.analysis.lengths import Lengths
from passk_eval.analysis.pick import Pick
from passk_eval.analysis.power import Plan
from passk_eval.analysis.result import Result
from passk_eval.analysis.scores import Scores
from passk_eval.analysis.study import Study
from passk_eval.analysis.summary import RunSummary
from passk_eval.analysis.watch import WatchResult
from passk_eval.report.comparison import comparison_document
from passk_eval.report.document import Document, Paragraph
from passk_eval.report.figures import counted, points
from passk_eval.report.gate import gate_document, pick_document
from passk_eval.report.lengths import lengths_document
from passk_eval.report.listings import summary_document
from passk_eval.report.plan import plan_document
from passk_eval.report.scores import measure_name, scores_document
from passk_eval.report.study import study_document
from passk_eval.report.terminal import terminal_text
from passk_eval.report.text import one_line
from passk_eval.report.watch import watch_document

_DOCUMENTS: dict[type, Callable[[Any], Document]] = {
    Comparison: comparison_document,
    GateResult: gate_document,
    Lengths: lengths_document,
    Pick: pick_document,
    Plan: plan_document,
    RunSummary: summary_document,
    Scores: scores_document,
    Study: study_document,
    WatchResult: watch_document,
}
_LONGEST_GIST = 200


def document_of(result: Result) -> Document:
    return _DOCUMENTS[type(result)](result)


def displayed(command: Callable[..., Any]) -> Callable[..., Any]:
    """A public function whose result, or each that it yields, can print itself."""

    @functools.wraps(command)
    def with_display(*args: Any, **keywords: Any) -> Any:
        given, display = command(*args, **keywords), DocumentDisplay()
        if isinstance(given, Result):
            return given.shown_by(display)
        return (each.shown_by(display) for each in given)

    return with_display


class DocumentDisplay:
    def gist(self, result: Result) -> str:
        paragraphs = [block for block in document_of(result) if isinstance(block, Paragraph)]
        titles, conclusions, notes = (
            [one_line(each.text) for each in paragraphs if each.role == role]
            for role in ("title", "conclusion", "note")
        )
        if isinstance(result, Scores) and len(result.evaluations) == 1:
            overall = [row for row in result.rows if row.benchmark == result.rows[-1].benchmark]
            titles += [f"{measure_name(row)} {points(row.estimate)}%" for row in overall]
        gist = textwrap.shorten(" ".join(conclusions) or ", ".join(titles), _LONGEST_GIST)
        return f"{gist} ({counted(len(notes), 'note')})" if notes else gist

    def text(self, result: Result) -> str:
        return terminal_text(document_of(result), width=100).rstrip()

    def html(self, result: Result) -> str:
        from passk_eval.report.html import notebook_text

        return notebook_text(document_of(result))
