"""Tables in the paper's style, which pdfLaTeX sets with booktabs alone, whatever the names."""

import re
import unicodedata
from collections.abc import Sequence

from passk_eval.analysis.comparison import Comparison
from passk_eval.analysis.gate import GateResult
from passk_eval.analysis.scores import Scores
from passk_eval.analysis.study import Study
from passk_eval.report.changes import method_name
from passk_eval.report.document import Document, Marks, Table, text_blocks
from passk_eval.report.figures import points, unpadded
from passk_eval.report.names import short_names
from passk_eval.report.scores import measure_name
from passk_eval.report.study import main_table, seeds_phrase
from passk_eval.report.text import one_line
from passk_eval.selection import AVERAGE

_ESCAPES = (
    {character: "\\" + character for character in "&%$#_{}"}
    # After a row's end, a bracket or a star would be read as its option.
    | {character: "{" + character + "}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": "$-$",
        "→": r"$\to$",
        "≤": r"$\le$",
        "≥": r"$\ge$",
    }
)
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_ESCAPES |= {
    letter: f"$\\{name}$"
    for letter, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK.split(), strict=True)
}
_IN_THE_DEFAULT_FONTS = re.compile(r"[ -~À-ÏÑ-Ýß-ïñ-ýÿłŁœŒčČšŠžŽřŘőŐűŰ±°µ–—‘’“”…]")
_CHANGES = {"better": r"\textbf{%s}$^{*}$", "worse": r"\underline{%s}$^{\dagger}$"}
_MARKS = Marks(
    best=r"\textbf{%s}",
    better="$^{*}$",
    worse=r"$^{\dagger}$",
    legend=r"The highest score is bold; $^{*}$ and $^{\dagger}$",
    spread=r"\raisebox{0.6ex}{\scriptsize$\pm$%s}",
)


def latex_text(result: object, document: Document) -> str:
    """A result that has no table in the paper's style gives the last one of its document."""
    if isinstance(result, GateResult):
        return _comparison(result.comparison)
    if isinstance(result, Comparison):
        return _comparison(result)
    if isinstance(result, Scores):
        return _scores(result)
    if isinstance(result, Study):
        return _study(result)
    tables = [block for block in text_blocks(document, _MARKS) if isinstance(block, Table)]
    if not tables:
        return "% There is nothing to list.\n"
    table = tables[-1]
    columns = [
        [escaped(unpadded(x).replace("-", "−") if column.figures else x) for x in column.cells]
        for column in table.columns
    ]
    header = [escaped(column.header) for column in table.columns]
    return _table(header, list(zip(*columns, strict=True)), escaped(table.caption))


def _comparison(comparison: Comparison) -> str:
    base: dict[str, list[str]] = {}
    candidate: dict[str, list[str]] = {}
    for row in (*comparison.slices, *comparison.rows):
        base.setdefault(row.benchmark, []).append(points(row.base))
        marked = _CHANGES.get(row.verdict, "%s") % points(row.candidate)
        candidate.setdefault(row.benchmark, []).append(marked)
    measures = "/".join(f"pass@{row.k}" for row in comparison.overall)
    caption = (
        rf"{measures} (\%). $^{{*}}$ and $^{{\dagger}}$ mark a significant gain and loss at "
        rf"$p < {comparison.alpha:g}$ ({escaped(method_name(comparison))})."
    )
    names = short_names([comparison.base, comparison.candidate])
    return _by_benchmark(list(zip(names, (base, candidate), strict=True)), caption)


def _scores(scores: Scores) -> str:
    cells: dict[str, dict[str, list[str]]] = {}
    for row in (*scores.slices, *scores.rows):
        cells.setdefault(row.source, {}).setdefault(row.benchmark, []).append(points(row.estimate))
    measures = "/".join(dict.fromkeys(map(measure_name, scores.rows)))
    rows = list(zip(short_names(list(cells)), cells.values(), strict=True))
    return _by_benchmark(rows, rf"{escaped(measures)} (\%).")


def _by_benchmark(rows: Sequence[tuple[str, dict[str, list[str]]]], caption: str) -> str:
    names = sorted(dict.fromkeys(name for _, cells in rows for name in cells), key=AVERAGE.__eq__)
    header = ["Model", *map(_heading, names)]
    body = [
        [escaped(label), *("/".join(cells.get(name, ["--"])) for name in names)]
        for label, cells in rows
    ]
    return _table(header, body, caption)


def _study(study: Study) -> str:
    grid = main_table(study)
    methods, *columns = grid.table(_MARKS).columns
    body = zip(map(escaped, methods.cells), *(column.cells for column in columns), strict=True)
    scope = f"{seeds_phrase(study)}, so training seeds are not covered"
    if study.unit == "seed":
        scope = rf"mean $\pm$ standard deviation over {seeds_phrase(study)}"
    caption = (
        rf"{grid.header} (\%), {scope}. {_MARKS.legend} mark a significant gain and loss "
        rf"against {escaped(study.baseline)} at $p < {study.alpha:g}$ ({method_name(study)})."
    )
    return _table(["Method", *(_heading(x.header) for x in columns)], list(body), caption)


def _heading(benchmark: str) -> str:
    return "Avg." if benchmark == AVERAGE else escaped(benchmark)


def escaped(text: str) -> str:
    """A character that the default fonts lack stands as its code point, for the author to set."""
    return "".join(
        _ESCAPES.get(each)
        or (each if _IN_THE_DEFAULT_FONTS.match(each) else f"(U+{ord(each):04X})")
        for each in unicodedata.normalize("NFC", one_line(text))
    )


def _table(header: Sequence[str], body: Sequence[Sequence[str]], caption: str) -> str:
    """Of cells that are LaTeX already."""
    lines = [
        r"% Needs \usepackage{booktabs}. With graphicx too, a wide table shrinks to fit.",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{caption}}}",
        r"\providecommand{\resizebox}[3]{#3}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'c' * (len(header) - 1)}}}",
        r"\toprule",
        " & ".join(header) + r" \\",
        r"\midrule",
        *(" & ".join(row) + r" \\" for row in body),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
