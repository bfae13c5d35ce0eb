"""A study, laid out for people."""

from collections.abc import Sequence
from statistics import mean

from passk_eval.analysis.drops import Drop, shown_drops
from passk_eval.analysis.study import MethodScore, Study, StudyRow
from passk_eval.report import figures
from passk_eval.report.changes import (
    change_columns,
    change_sentence,
    listing,
    method_name,
    with_drops,
)
from passk_eval.report.charts import Axis, Chart, Dot, Line, Picture, points_axis
from passk_eval.report.command import settings_section
from passk_eval.report.document import (
    Abreast,
    Column,
    Document,
    Element,
    Grid,
    GridScore,
    PageOnly,
    Paragraph,
    Section,
    Table,
    notes,
)
from passk_eval.report.text import shortened
from passk_eval.stats.seeds import MOST_SEEDS, POWER


def study_document(study: Study) -> Document:
    *each, overall = benchmarks(study)
    names = listing([method.name for method in study.methods[1:]])
    sections = [Section(f"b{i}", name, _of_benchmark(study, name)) for i, name in enumerate(each)]
    summary = [PageOnly(lambda: [Paragraph(overall, "title")]), *_of_benchmark(study, overall)]
    blocks: list[Element] = [
        Paragraph(f"{names} against {study.baseline}", "title"),
        Paragraph(_design(study)),
    ]
    if study.unit == "seed":
        blocks += [PageOnly(lambda: [main_table(study)]), *sections, *summary]
        blocks += [_seeds_table(study), *_noise_tables(study), *map(Paragraph, _advice(study))]
    else:
        blocks += [main_table(study), PageOnly(lambda: sections), *summary]
    labels = [evaluation.label for evaluation, _ in study.alignment.sides]
    return [
        *blocks,
        settings_section([PageOnly(lambda: [_sources_table(study)])]),
        PageOnly(lambda: [Paragraph(_question(study))]),
        *notes(study.warnings, labels),
        *(Paragraph(sentence, "conclusion") for sentence in _verdicts(study)),
    ]


def benchmarks(study: Study) -> list[str]:
    return list(dict.fromkeys(score.benchmark for score in study.scores))


def seeds_phrase(study: Study) -> str:
    if study.unit == "checkpoint":
        return "one checkpoint a method"
    counts = [len(method.sources) for method in study.methods]
    return f"{figures.span(min(counts), max(counts))} seeds a method"


def _design(study: Study) -> str:
    sizes = figures.sample_size([each for _, counts in study.alignment.sides for each in counts])
    problems = figures.counted(study.rows[-1].problems, "problem")
    return f"{problems}, {sizes}, {seeds_phrase(study)}; {method_name(study)}"


def _verdicts(study: Study) -> list[str]:
    sentences = []
    for method in study.methods[1:]:
        overall = [row for row in study.overall if row.method == method.name]
        tested = [
            Drop(row.benchmark, row.k, row.difference, row.p_calibrated or row.p_uncorrected)
            for row in study.rows
            if row.method == method.name and row not in overall
        ]
        sentence = change_sentence(method.name, overall, study.alpha)
        sentences.append(with_drops(sentence, shown_drops(tested, study.alpha)))
    return sentences


def _question(study: Study) -> str:
    if study.unit == "seed":
        return "This is about other training seeds, on these problems."
    if study.test == "across-problems":
        return "This is about these checkpoints, on new problems like these."
    return "This is about these checkpoints, on these problems."


def main_table(study: Study) -> Grid:
    """Scores that read the same share the first place."""
    verdicts = {(row.method, row.benchmark, row.k): row.verdict for row in study.rows}
    highest: dict[tuple[str, int], float] = {}
    for score in study.scores:
        place = score.benchmark, score.k
        highest[place] = max(highest.get(place, 0), score.mean)
    cells: dict[str, dict[str, list[GridScore]]] = {}
    for score in study.scores:
        shown = figures.points(score.mean)
        entry = GridScore(
            mean=shown,
            sd=None if score.sd is None else figures.points(score.sd),
            best=shown == figures.points(highest[score.benchmark, score.k]),
            verdict=verdicts.get((score.method, score.benchmark, score.k)),
        )
        cells.setdefault(score.method, {}).setdefault(score.benchmark, []).append(entry)
    measures = "/".join(f"pass@{k}" for k in dict.fromkeys(row.k for row in study.rows))
    meaning = f"mark a significant gain and loss against {study.baseline}, at p < {study.alpha:g}."
    if study.unit == "seed":
        meaning += " Beneath each mean is the standard deviation between seeds."
    return Grid(measures, cells, meaning)


def _of_benchmark(study: Study, benchmark: str) -> Document:
    return [PageOnly(lambda: [_charts(study, benchmark)]), _benchmark_table(study, benchmark)]


def _sources_table(study: Study) -> Table:
    names = Column("method", [method.name for method in study.methods], figures=False)
    sources = Column("sources", ["\n".join(x.sources) for x in study.methods], figures=False)
    return Table([names, sources], "Each method's sources")


def _by_k(study: Study, benchmark: str) -> list[MethodScore]:
    return sorted((x for x in study.scores if x.benchmark == benchmark), key=lambda x: x.k)


def _leading(header: str, rows: Sequence[MethodScore | StudyRow]) -> list[Column]:
    return [
        Column(header, [row.method for row in rows], figures=False),
        Column("k", [str(row.k) for row in rows]),
    ]


def _benchmark_table(study: Study, benchmark: str) -> Table:
    scores = _by_k(study, benchmark)
    tested = {(row.method, row.k): row for row in study.rows if row.benchmark == benchmark}
    means = [figures.points(score.mean) for score in scores]
    columns = [Column("score", means)]
    if study.unit == "seed":
        columns = [
            Column("seeds", [str(score.seeds) for score in scores], detail=True),
            Column("mean", means),
            Column("sd", [figures.points(score.sd or 0, 2) for score in scores], detail=True),
        ]
    changes = change_columns([tested.get((x.method, x.k)) for x in scores], study.alpha)
    caption = f"Each method on {benchmark}, in points"
    return Table([*_leading(benchmark, scores), *columns, *changes], caption)


def _seeds_table(study: Study) -> Table:
    """The overall score of each seed, under its name."""
    scores = _by_k(study, benchmarks(study)[-1])
    seeds = {method.name: method.seeds for method in study.methods}
    names = list(dict.fromkeys(name for each in seeds.values() for name in each))
    found = [dict(zip(seeds[x.method], map(figures.points, x.values), strict=True)) for x in scores]
    if len(names) > max(map(len, seeds.values())) or max(map(len, names)) > 8:
        columns = [Column("scores", [" ".join(each.values()) for each in found], figures=False)]
    else:
        columns = [Column(f"seed {x}", [each.get(x, "") for each in found]) for x in names]
    if all(score.tokens for score in scores):
        columns.append(Column("tokens", [f"{score.tokens:,.0f}" for score in scores]))
    return Table([*_leading("each seed", scores), *columns], "The overall score of each seed")


def _noise_tables(study: Study) -> list[Table]:
    rows = sorted((row for row in study.overall if row.detectable), key=lambda row: row.k)
    sampling, training = [], []
    for row in rows:
        share = round(100 * (row.sampling_share or 0))
        least = 0 if row.sampling_is_bound else share
        sampling.append(f"{figures.span(least, share)}%")
        training.append(f"{figures.span(100 - share, 100 - least)}%")
    columns = [
        *_leading("variance", rows),
        Column("sampling", sampling, detail=True),
        Column("training", training, detail=True),
        Column("detectable", [figures.points(row.detectable or 0) for row in rows]),
    ]
    needs = [_needed(row) for row in rows]
    if any(needs):
        columns.append(Column("to show the change", needs, figures=False))
    return [Table(columns, "What the spread between seeds is made of")] if rows else []


def _needed(row: StudyRow) -> str:
    if row.verdict != "inconclusive":
        return ""
    seeds = f"about {row.seeds_needed}" if row.seeds_needed else f"over {MOST_SEEDS:,}"
    if not row.samples_needed:
        return f"{seeds} seeds"
    return f"{seeds} seeds, or n={float(f'{row.samples_needed:.2g}'):,.0f}"


def _advice(study: Study) -> list[str]:
    """What the spread between seeds is made of, and so what would narrow the intervals."""
    rows = [row for row in study.overall if row.detectable]
    found: dict[str, list[str]] = {}
    for k in dict.fromkeys(row.k for row in rows):
        same = [row for row in rows if row.k == k]
        share = mean(row.sampling_share or 0 for row in same)
        if share < 0.5:
            little = "less" if share >= 0.1 else "hardly at all"
            finding = f"the spread is mostly training: more seeds would help, more samples {little}"
        elif any(row.sampling_is_bound for row in same):
            finding = (
                f"it takes {2 * k:,} samples a problem to tell sampling noise from training: more "
                "seeds would help, and more samples may"
            )
        else:
            finding = "the spread is mostly sampling noise: more samples would help, as seeds would"
        found.setdefault(finding, []).append(f"pass@{k}")
    sentences = [f"At {listing(ks)}, {finding}." for finding, ks in found.items()]
    meaning = f"These seeds would show a change of the detectable size {POWER:.0%} of the time."
    if any(row.verdict == "inconclusive" for row in rows):
        meaning += " The last column is what each method would need for a change of the size seen."
    return [*sentences, meaning] if rows else []


def _charts(study: Study, benchmark: str) -> Abreast:
    legend = [("mean baseline", "the baseline")]
    if study.unit == "seed":
        legend = [("dot seed", "a seed"), ("mean", "a method's mean"), *legend]
    scores = [score for score in study.scores if score.benchmark == benchmark]
    by_k = [[x for x in scores if x.k == k] for k in dict.fromkeys(x.k for x in scores)]
    return Abreast([[Picture([_chart(study, same)], legend)] for same in by_k])


def _chart(study: Study, scores: Sequence[MethodScore]) -> Chart:
    """A row for each method. Its seeds step down the row, so that equal scores all show."""
    count, measure = len(scores), f"pass@{scores[0].k}"
    ticks = [(row, shortened(score.method, 20)) for row, score in enumerate(scores)]
    chart = Chart(
        f"{measure} of each seed on {scores[0].benchmark}",
        points_axis(f"{measure} (%)", (value for score in scores for value in score.values)),
        Axis("", ticks, lambda row: 1 - (row + 0.5) / count),
        width=440,
        height=50 + 36 * count,
        left=14 + 7 * max(len(name) for _, name in ticks),
    )
    level = scores[0].mean
    chart.lines.append(Line([(level, -0.5), (level, count - 0.5)], "mean baseline"))
    for row, (method, score) in enumerate(zip(study.methods, scores, strict=True)):
        if score.seeds > 1:
            chart.lines.append(Line([(score.mean, row - 0.36), (score.mean, row + 0.36)], "mean"))
        for place, (source, value) in enumerate(zip(method.sources, score.values, strict=True)):
            aside = 0.6 * ((place + 0.5) / score.seeds - 0.5)
            style = "seed" if row else "seed baseline"
            tip = f"{source}: {figures.points(value)}"
            chart.dots.append(Dot(value, row + aside, style, tip, 6))
    return chart
