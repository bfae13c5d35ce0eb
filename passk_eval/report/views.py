"""Problems and their responses in a terminal."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.cells import cell_len, set_cell_size

from passk_eval.api.examples import Examples, ProblemExamples
from passk_eval.errors import name_some
from passk_eval.evaluation import UNNAMED_BENCHMARK, GradedSample
from passk_eval.report.document import Column, Document, Paragraph, Table, notes
from passk_eval.report.figures import counted, in_words
from passk_eval.report.terminal import stdout_width
from passk_eval.report.text import one_line
from passk_eval.selection import is_lone

_EXCERPT = 800
_NOT_WORTH_CUTTING = 100
_GOLD_WIDTH = 14


def listing_document(views: Examples) -> Document:
    """A line for each problem, and where to look next."""
    blocks: list[Paragraph | Table] = [
        Paragraph(f"{views.source}   {counted(len(views.rows), 'problem')}", "title")
    ]
    blocks += [
        _table(name, list(rows)) for name, rows in groupby(views.rows, lambda r: r.benchmark)
    ]
    lone = [problem_name(row.benchmark, row.id) for row in views.rows if is_lone(row.n, row.c)]
    if lone:
        text = f"Large k rests on lone correct samples, which --lone shows: {name_some(lone)}."
        blocks.append(Paragraph(text))
    if any(row.outcomes for row in views.rows):
        is_marked = any(row.answers and not row.is_code for row in views.rows)
        key = "* marks a correct answer. " if is_marked else ""
        blocks.append(Paragraph(f"{key}Add a problem's id to read its responses."))
    return [*blocks, *notes(views.warnings)]


def responses_document(views: Examples, *, full: bool) -> Document:
    """Each problem with its text, its answers and its samples."""
    parts = [part for view in views.rows for part in _problem(view, full)]
    texts = [sample.response or "" for view in views.rows for sample in view.samples]
    closing = []
    if not views.rows:
        closing.append(Paragraph(f"No problem of {views.source} has such a sample."))
    if any(_left_out(view) for view in views.rows):
        closing.append(Paragraph("--responses N shows more samples of each outcome."))
    if not full and any(excerpt(text, _EXCERPT) != text for text in texts):
        closing.append(Paragraph("--full shows responses whole."))
    return [*parts, *closing, *notes(views.warnings)]


def problem_name(benchmark: str, id: str) -> str:
    """As `show` takes it."""
    return id if benchmark == UNNAMED_BENCHMARK else f"{benchmark}/{id}"


def outcomes_phrase(view: ProblemExamples) -> str:
    outcomes = view.outcomes or {"correct": view.c}
    return ", ".join(
        f"{count:,} {outcome_name(outcome, view.is_code)}" for outcome, count in outcomes.items()
    )


def outcome_name(outcome: str, is_code: bool) -> str:
    return "no code" if is_code and outcome == "unanswered" else in_words(outcome)


def sample_heading(sample: GradedSample, is_code: bool = False) -> str:
    parts = [f"Sample {sample.index}: {outcome_name(sample.outcome, is_code)}"]
    if is_code and sample.answer and sample.outcome != "correct":
        parts.append(_cut(sample.answer, 200))
    elif sample.answer is not None and not is_code:
        parts.append(f"read as {_cut(sample.answer, 60)}")
    if sample.finish_reason == "length":
        parts.append("truncated")
    return ", ".join(parts)


def excerpt(text: str, most: int) -> str:
    """The start and, at more length, the end, where the answer stands."""
    if len(text) <= most + _NOT_WORTH_CUTTING:
        return text
    head, tail = most // 4, most - most // 4
    left_out = counted(len(text) - most, "character")
    return f"{text[:head]}\n[... {left_out} left out ...]\n{text[len(text) - tail :]}"


def _table(benchmark: str, rows: Sequence[ProblemExamples]) -> Table:
    header = "problem" if benchmark == UNNAMED_BENCHMARK else benchmark
    columns = [
        Column(header, [row.id for row in rows], figures=False),
        Column("correct", [f"{row.c}/{row.n}" for row in rows]),
    ]
    if any(row.gold for row in rows):
        columns.append(Column("gold", [_cut(r.gold or "", _GOLD_WIDTH) for r in rows], False))
    used = sum(max(cell_len(one_line(x)) for x in [c.header, *c.cells]) + 2 for c in columns)
    room = max(24, stdout_width() - used)
    if all(row.is_code and row.outcomes for row in rows):
        columns.append(Column("failures", [_cut(_failures(row), room) for row in rows], False))
    elif any(row.answers for row in rows):
        columns.append(Column("commonest answers", [_answers(row, room) for row in rows], False))
    elif any(row.text for row in rows):
        columns.append(Column("text", [_cut(row.text or "", room) for row in rows], False))
    return Table(columns)


def _failures(view: ProblemExamples) -> str:
    failed = sorted(view.outcomes.items(), key=lambda item: -item[1])
    return ", ".join(
        f"{count} {outcome_name(each, True)}" for each, count in failed if each != "correct"
    )


def _answers(view: ProblemExamples, room: int) -> str:
    """As many as fit, up to three."""
    line = ""
    for each in view.answers[:3]:
        star = "*" if each.outcome == "correct" else ""
        tally = f"{star} ({each.count})"
        answer = _cut(each.answer, max(16, room // 2) if line else room - len(tally))
        longer = f"{line}  {answer}{tally}".lstrip()
        if cell_len(longer) > room:
            break
        line = longer
    return line


def _problem(view: ProblemExamples, full: bool) -> Iterator[Paragraph | Table]:
    name, answers = problem_name(view.benchmark, view.id), view.answers
    yield Paragraph(f"{name}   {counted(view.n, 'sample')}: {outcomes_phrase(view)}", "title")
    if view.text:
        yield Paragraph(view.text.strip("\r\n"), "quote")
    if view.gold:
        yield Paragraph(f"Gold: {view.gold}")
    if answers:
        texts = [_cut(each.answer, stdout_width() - 25) for each in answers]
        yield Table(
            [
                Column("result" if view.is_code else "answer", texts, figures=False),
                Column("samples", [f"{each.count:,}" for each in answers]),
                Column("outcome", [in_words(each.outcome) for each in answers], figures=False),
            ]
        )
    for sample in view.samples:
        if sample.response is not None:
            text = sample.response if full else excerpt(sample.response, _EXCERPT)
            yield Paragraph(sample_heading(sample, view.is_code), "title")
            yield Paragraph(text.strip("\r\n"), "quote")


def _left_out(view: ProblemExamples) -> bool:
    shown = [sample.outcome for sample in view.samples if sample.response is not None]
    return any(shown.count(outcome) < view.outcomes[outcome] for outcome in set(shown))


def _cut(text: str, width: int) -> str:
    line = one_line(text[: 4 * width])
    return line if cell_len(line) <= width else set_cell_size(line, width - 3) + "..."
