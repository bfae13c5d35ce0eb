"""A comparison, laid out for people."""

from passk_eval.analysis.comparison import Comparison, sample_sizes
from passk_eval.analysis.drops import drops_in_counts
from passk_eval.report import figures
from passk_eval.report.changes import change_columns, change_sentence, score_columns, with_drops
from passk_eval.report.command import sides_section
from passk_eval.report.curve import band_sentence, curve_section, curve_sentence
from passk_eval.report.document import (
    Column,
    Document,
    PageOnly,
    Paragraph,
    Section,
    Table,
    names_column,
    notes,
)
from passk_eval.report.names import short_names, slice_names
from passk_eval.report.problems import problem_sections
from passk_eval.report.soundness import health_section, lone_section


def comparison_document(comparison: Comparison) -> Document:
    """The tables, what to bear in mind, and last the result in words."""
    ending = [Paragraph(_verdict_sentence(comparison), "conclusion")]
    if comparison.curve:
        ending += [
            Paragraph(curve_sentence(comparison.curve, names(comparison)[1]), "conclusion"),
            Paragraph(band_sentence(comparison, comparison.curve)),
        ]
    return [*evidence(comparison), *ending]


def evidence(comparison: Comparison) -> Document:
    return [
        title(comparison),
        Paragraph(_method_sentence(comparison)),
        _rows_table(comparison),
        *_slices(comparison),
        curve_section(comparison, names(comparison)),
        problem_sections(comparison),
        lone_section(comparison),
        health_section(comparison),
        sides_section(comparison),
        *_key(comparison),
        scope(comparison),
        *notes(comparison.warnings, [comparison.base, comparison.candidate]),
    ]


def title(comparison: Comparison) -> Paragraph:
    return Paragraph(" -> ".join(names(comparison)), "title")


def names(comparison: Comparison) -> list[str]:
    return short_names([comparison.base, comparison.candidate])


def _key(comparison: Comparison) -> list[Paragraph]:
    if comparison.test != "subsample":
        return []
    text = '"p calib." is from the calibrated test, which uses all samples at once.'
    if comparison.needs_calibrated:
        text += " A verdict needs both tests."
    return [Paragraph(text)]


def method_name(comparison: Comparison) -> str:
    name = {
        "subsample": f"subsampling test, m={comparison.m}, {comparison.iterations:,} iterations",
        "calibrated": "calibrated test",
        "sequential": "sequential test",
        "across-problems": "paired t-test across problems",
    }[comparison.test]
    return f"{name}, Holm's correction of p" if comparison.correction == "holm" else name


def _verdict_sentence(comparison: Comparison) -> str:
    rows, alpha, pairing = comparison.overall, comparison.alpha, comparison.pairing
    sentence = change_sentence(names(comparison)[1], rows, alpha)
    if len(pairing.benchmarks) == 1:
        return sentence
    drops = drops_in_counts(pairing, [row.k for row in rows], comparison.test, alpha)
    return with_drops(sentence, drops)


def scope(comparison: Comparison) -> PageOnly:
    """A page goes to people who did not choose the test."""
    text = "This is about these problems, and not about new ones or other training seeds."
    if comparison.test == "across-problems":
        text = "This is about new problems like these, and not about other training seeds."
    return PageOnly(lambda: [Paragraph(text)])


def _method_sentence(comparison: Comparison) -> str:
    sizes = dict.fromkeys(figures.sample_size(counts) for _, counts in comparison.pairing.sides)
    problems = figures.counted(comparison.rows[-1].problems, "problem")
    text = f"{problems}, {' against '.join(sizes)}; {method_name(comparison)}"
    if all(notice.code != "test_changed" for notice in comparison.warnings):
        return text
    if any(size.rule for size in sample_sizes(comparison.pairing)):
        return f"{text} (the paper's test does not allow early stopping)"
    if comparison.rows[-1].k > comparison.m:
        return f"{text} (the paper's test needs k <= {comparison.m})"
    return f"{text} (the paper's test needs n >= {2 * comparison.m})"


def _rows_table(comparison: Comparison) -> Table:
    rows = comparison.rows
    *changes, verdicts = change_columns(rows, comparison.alpha)
    if comparison.test == "subsample":
        calibrated = [figures.p_value(row.p_calibrated or 1, comparison.alpha) for row in rows]
        changes.append(Column("p calib.", calibrated, detail=True))
    columns = [
        names_column("benchmark", [row.benchmark for row in rows]),
        Column("k", [str(row.k) for row in rows]),
        *score_columns(rows),
        *changes,
        verdicts,
    ]
    return Table(columns, "pass@k of both sides, in points", len(comparison.overall))


def _slices(comparison: Comparison) -> Document:
    rows = comparison.slices
    if not rows:
        return []
    column, values = slice_names([row.benchmark for row in rows])
    step = len(comparison.overall)
    columns = [
        names_column(column, values),
        Column("size", [f"{x.problems:,}" if i % step == 0 else "" for i, x in enumerate(rows)]),
        Column("k", [str(row.k) for row in rows]),
        *score_columns(rows),
        *change_columns(rows, comparison.alpha),
    ]
    test = "t-test" if comparison.test == "across-problems" else "calibrated test"
    key = (
        f"By the {test}. P-values are corrected for {len(rows) // step} slices; intervals are not."
    )
    return [Section("slices", f"By {column}", [Table(columns, f"By {column}"), Paragraph(key)])]
