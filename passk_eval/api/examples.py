"""`show`: a source's problems, with their commonest answers and some of their samples."""

import difflib
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from passk_eval.errors import PasskError, name_some
from passk_eval.evaluation import BenchmarkCounts, Evaluation, GradedSample
from passk_eval.grading.grade import Outcome, runs_programs
from passk_eval.notices import Notice
from passk_eval.options import Options, Source
from passk_eval.selection import is_lone
from passk_eval.sources.resolve import resolve
from passk_eval.tables.cells import as_id

_MOST_ANSWERS = 10


@dataclass(frozen=True)
class AnswerCount:
    answer: str
    outcome: str
    count: int


@dataclass(frozen=True, kw_only=True)
class ProblemExamples:
    """What the source does not hold is `None` or empty."""

    benchmark: str
    id: str
    n: int
    c: int
    text: str | None
    gold: str | None
    outcomes: dict[str, int]
    answers: tuple[AnswerCount, ...]
    """The commonest first."""
    samples: tuple[GradedSample, ...]
    is_code: bool = False
    """Then an answer says how a program's tests ended, and `unanswered` means no code."""


@dataclass(frozen=True, kw_only=True)
class Examples:
    source: str
    rows: tuple[ProblemExamples, ...]
    warnings: tuple[Notice, ...] = ()


def examples_of(
    evaluation: Evaluation,
    benchmark: BenchmarkCounts,
    rows: Sequence[int],
    *,
    examples: int = 0,
    outcomes: Collection[str] = tuple(Outcome),
) -> list[ProblemExamples]:
    """These rows of the benchmark, each with its first `examples` samples of each outcome."""
    tallies = {benchmark.ids[row]: _Tally() for row in rows}
    if evaluation.samples and tallies:
        for sample in evaluation.samples(benchmark.name, tallies.keys(), examples > 0):
            tallies[sample.id].add(sample, examples if sample.outcome in outcomes else 0)
    return [tallies[benchmark.ids[row]].view(benchmark, row) for row in rows]


@dataclass
class _Tally:
    outcomes: Counter[str] = field(default_factory=Counter)
    answers: Counter[tuple[str, str]] = field(default_factory=Counter)
    kept: dict[str, list[GradedSample]] = field(default_factory=dict)

    def add(self, sample: GradedSample, examples: int) -> None:
        self.outcomes[sample.outcome] += 1
        if sample.answer is not None:
            self.answers[sample.answer, sample.outcome] += 1
        if examples:
            # Samples come in any order, and the same ones should be shown every time.
            kept = self.kept.setdefault(sample.outcome, [])
            kept.append(sample)
            if len(kept) > examples:
                kept.remove(max(kept, key=lambda each: each.index))

    def view(self, benchmark: BenchmarkCounts, row: int) -> ProblemExamples:
        ranked = sorted(self.answers.items(), key=lambda item: (-item[1], item[0]))
        return ProblemExamples(
            benchmark=benchmark.name,
            id=benchmark.ids[row],
            n=int(benchmark.n[row]),
            c=int(benchmark.c[row]),
            text=(benchmark.texts[row] or None) if benchmark.texts else None,
            gold=(benchmark.golds[row] or None) if benchmark.golds else None,
            outcomes={o.value: self.outcomes[o] for o in Outcome if self.outcomes[o]},
            answers=tuple(AnswerCount(*key, count) for key, count in ranked[:_MOST_ANSWERS]),
            samples=tuple(
                sample
                for outcome in Outcome
                for sample in sorted(self.kept.get(outcome, ()), key=lambda each: each.index)
            ),
            is_code=runs_programs(benchmark.conditions.get("grader")),
        )


def show(
    source: Source,
    problem: str | None = None,
    *,
    lone: bool = False,
    outcome: str | None = None,
    responses: int = 3,
    options: Options | None = None,
) -> Examples:
    """List a source's problems. Nothing is ever sampled.

    `problem`, `lone` and `outcome` each narrow the list, and add the first `responses` samples of
    each outcome (or of that one).
    """
    if responses < 0:
        raise PasskError(f"--responses is {responses}. Give a value of 0 or more.")
    if outcome not in (None, *Outcome):
        raise PasskError(f"--outcome is one of {', '.join(Outcome)}; got {outcome!r}.")
    options = replace(options or Options(), generate=False, unreadable_is_wrong=True)
    [evaluation] = resolve([source], options, first_rows=True).complete()
    if problem is None:
        chosen = [(each, list(range(len(each.ids)))) for each in evaluation.benchmarks]
    else:
        chosen = [_find(evaluation, problem)]
    if lone:
        chosen = [(b, [i for i in rows if is_lone(b.n[i], b.c[i])]) for b, rows in chosen]
    examples = responses if problem is not None or lone or outcome else 0
    outcomes = [outcome] if outcome else [Outcome.CORRECT] if lone else list(Outcome)
    views = [
        view
        for benchmark, rows in chosen
        for view in examples_of(evaluation, benchmark, rows, examples=examples, outcomes=outcomes)
        if not outcome or outcome in view.outcomes
    ]
    warnings = list(evaluation.notices)
    if evaluation.samples is None:
        message = f"{evaluation.label} holds counts alone, without answers or responses."
        if outcome:
            raise PasskError(f"{message} --outcome needs a run or a file of samples.")
        warnings.append(Notice("counts_only", message))
    return Examples(source=evaluation.label, rows=tuple(views), warnings=tuple(warnings))


def _find(evaluation: Evaluation, problem: str) -> tuple[BenchmarkCounts, list[int]]:
    """By its id, or by BENCHMARK/ID."""
    everything = [(b, row, id) for b in evaluation.benchmarks for row, id in enumerate(b.ids)]
    found = [(b, [row]) for b, row, id in everything if id in (problem, as_id(problem))]
    found = found or [(b, [row]) for b, row, id in everything if f"{b.name}/{id}" == problem]
    if len(found) > 1:
        raise PasskError(
            f"several benchmarks of {evaluation.label} have a problem {problem}. "
            f"Name one of them: {name_some(f'{b.name}/{b.ids[row]}' for b, [row] in found)}."
        )
    if not found:
        ids = list(dict.fromkeys(id for _, _, id in everything))
        close = difflib.get_close_matches(problem, ids)
        hint = f"Did you mean {name_some(close)}?" if close else f"It has {name_some(ids)}."
        raise PasskError(f"{evaluation.label} has no problem {problem!r}. {hint}")
    return found[0]
