"""A source that holds samples: scanned once, graded where it has no verdicts, read on demand."""

import re
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from passk_eval import conditions
from passk_eval.errors import PasskError
from passk_eval.evaluation import UNNAMED_BENCHMARK, BenchmarkCounts, GradedSample
from passk_eval.grading.catalog import grader_of
from passk_eval.grading.grade import Attempt, Grade, Outcome, runs_programs
from passk_eval.grading.grader import Grader
from passk_eval.notices import Notice
from passk_eval.options import Options, expanded
from passk_eval.problems.catalog import builtin_name
from passk_eval.readers.answer_keys import choose_grader
from passk_eval.readers.detect import Opened
from passk_eval.readers.misreading import SpotCheck
from passk_eval.readers.result_file import FileSample, LeftOut, ResultFile
from passk_eval.readers.scan import Scan
from passk_eval.readers.scanned import (
    HAS_ANSWER,
    HAS_REASON,
    JUDGED,
    OPENS_FILE,
    OPENS_SEED,
    OPENS_STRETCH,
    TRUNCATED,
    UNBOXED,
    ScannedBenchmark,
    ScannedProblem,
)
from passk_eval.samples.arrangement import Arrangement, Rows, arrangement_notices, usual_groups
from passk_eval.samples.table import ANSWER_OUTCOMES, CODES, PROGRAM_OUTCOMES, SampleTable, sums
from passk_eval.sources.file_grading import Answers, grade_stream

if TYPE_CHECKING:
    from passk_eval.grading.pool import GradingPool

_OUTCOMES = list(CODES)
_SHORTEST_PASS = 4
_NAMES_A_JOB = re.compile(r"(?i)seed|run|(?<![a-z])r?s\d")


class FileSamples:
    """With `options.n`, each problem's first rows count, or `at_random` any of them."""

    def __init__(self, source: str, opened: Opened, options: Options, *, at_random: bool) -> None:
        self._source, self._options, self._at_random = source, options, at_random
        self._tool = opened.files[0].tool
        self._scan = Scan(source, opened.files, options)
        if not self._scan.benchmarks:
            raise PasskError(f"{source} holds no sample that can be scored.")
        tasks = list(self._scan.benchmarks)
        self._names = _our_names(tasks) if self._tool else {task: task for task in tasks}
        self.benchmarks = {self._names[task]: x for task, x in self._scan.benchmarks.items()}
        self.notices = [*opened.notices, *self._scan.notices]
        self.specs: dict[str, Grader] = {}
        """The grader of each benchmark that has no verdicts of its own."""
        self._answers = Answers()
        self._unfit: list[LeftOut] = []
        self._choose_graders()
        self._kept = {k: v.kept(options.n, at_random=at_random) for k, v in self.benchmarks.items()}

    def _choose_graders(self) -> None:
        for name, benchmark in list(self.benchmarks.items()):
            if benchmark.own_verdicts:
                continue
            keys = [problem.key for problem in benchmark.problems.values()]
            try:
                grader = choose_grader(
                    self._source,
                    name,
                    keys,
                    benchmark.first,
                    self._options,
                    from_tool=bool(self._tool),
                )
            except LeftOut as error:
                self._leave_out(name, error)
                continue
            self.specs[name] = grader_of(grader, self._options)
            for problem in benchmark.problems.values():
                problem.key = problem.key.read_by(grader)

    def _leave_out(self, name: str, error: LeftOut) -> None:
        """With no benchmark left, that is a refusal."""
        self._unfit.append(error)
        del self.benchmarks[name]
        self.specs.pop(name, None)
        if not self.benchmarks:
            raise self._unfit[0] from None
        self.notices.append(Notice("left_out", f"Left out: {error}"))

    def _read(self, names: Collection[str]) -> Iterator[tuple[str, FileSample, int]]:
        tasks = [task for task, name in self._names.items() if name in names]
        for sample, row in self._scan.read_again(tasks):
            yield self._names[sample.benchmark], sample, row

    def _attempts(self, spots: Mapping[str, SpotCheck]) -> Iterator[tuple[int, Attempt]]:
        """With its row, each sample that needs a grader."""
        for name, sample, row in self._read(self.specs):
            problem = self.benchmarks[name].problems[sample.id]
            attempt = _attempt(name, problem, sample.response or "", sample.finish_reason)
            if name in spots:
                spots[name].see(sample, row, attempt)
            yield row, attempt

    def attempts(self) -> Iterator[tuple[int, Attempt]]:
        """Those that count, each with its place in its problem."""
        for row, attempt in self._attempts({}):
            if self._kept[attempt.benchmark][row]:
                yield int(self.benchmarks[attempt.benchmark].places[row]), attempt

    def grade(self) -> None:
        """Also the rows that -n leaves out, which may show a fault of the others."""
        if self.specs:
            self._grade()
        rows = [self._rows(name) for name in self.benchmarks]
        self.notices += arrangement_notices(self._source, rows)

    def _grade(self) -> None:
        graded = {name: self.benchmarks[name] for name in self.specs}
        golds = [_attempt(k, x, "", None) for k, v in graded.items() for x in v.problems.values()]
        total = sum(len(each.rows) for each in graded.values())
        spots = self._spot_checks()
        seen: dict[str, dict[int, Grade]] = {name: {} for name in spots}
        batches = grade_stream(
            self._attempts(spots), self.specs, golds, total=total, workers=self._options.workers
        )
        for name, places, grades in batches:
            rows = graded[name].rows
            rows["outcome"][places] = [CODES[grade.outcome] for grade in grades]
            marks = [
                TRUNCATED * grade.truncated | UNBOXED * grade.unboxed | JUDGED * grade.judged
                for grade in grades
            ]
            rows["marks"][places] |= np.array(marks, np.uint8)
            self._answers.add(name, [grade.answer for grade in grades])
            if name in spots:
                pairs = zip(places, grades, strict=True)
                seen[name] |= {row: grade for row, grade in pairs if row in spots[name].attempts}
        for name, spot in spots.items():
            self._check_reading(name, spot, seen[name])
        guessing = [graded[name] for name, spec in self.specs.items() if spec.name != "python"]
        unknown = sum(int((~each.marked(HAS_REASON)).sum()) for each in guessing)
        if unknown:
            share = "" if unknown == total else f" for {unknown:,} of its {total:,} samples"
            message = f"{self._source} gives no finish reason{share}, so cut-offs are guessed."
            if not self._tool:
                message += " --finish-reason-column names one."
            self.notices.append(Notice("no_finish_reason", message))

    def check_reading(self, pool: "GradingPool") -> None:
        """Instead of `grade`, for a caller that grades the samples itself."""
        spots = self._spot_checks()
        deque(self._attempts(spots) if spots else (), maxlen=0)
        for name, spot in spots.items():
            grades = pool.grade(self.specs[name], list(spot.attempts.values()))
            self._check_reading(name, spot, dict(zip(spot.attempts, grades, strict=True)))

    def _spot_checks(self) -> dict[str, SpotCheck]:
        """A grader that the user chose stands, whatever it finds."""
        return {
            name: SpotCheck(len(self.benchmarks[name].rows), self.benchmarks[name].first)
            for name in self.specs
            if not self._options.grader_for(name) and not self._options.boxed_only
        }

    def _check_reading(self, name: str, spot: SpotCheck, grades: Mapping[int, Grade]) -> None:
        grader = self.specs[name].name
        fault = None
        if not self._options.regrade:
            fault = spot.disagreement(grades, from_tool=bool(self._tool))
        if not fault and grader in ("math", "multiple-choice"):
            fault = spot.misfit(grades, grader)
        if fault:
            where = self._source if name == UNNAMED_BENCHMARK else f"{name} in {self._source}"
            self._leave_out(name, LeftOut(f"{where}: {fault}"))

    def _rows(self, name: str) -> Rows:
        benchmark = self.benchmarks[name]
        rows = _arranged(benchmark)
        if self._kept[name].all():
            return rows
        if self._at_random:
            return replace(rows, kept="random")
        by_number = np.empty_like(rows.correct)
        by_number[np.repeat(np.cumsum(rows.n) - rows.n, rows.n) + benchmark.places] = rows.correct
        return replace(rows, kept="first", by_number=by_number)

    def settings_to_store(self, name: str) -> dict[str, Any]:
        benchmark = self.benchmarks[name]
        # A tool numbers its samples as it asks for them.
        cut = not self._tool and not self._kept[name].all()
        arrangement = replace(_arranged(benchmark).arrangement, cut_by_row=cut)
        if arrangement == Arrangement():
            return benchmark.settings
        return benchmark.settings | {conditions.ARRANGEMENT: asdict(arrangement)}

    def digests(self) -> Iterator[tuple[str, str, int, int]]:
        """Each problem's benchmark, id, n, and a sum that tells its samples from others."""
        for name, benchmark in self.benchmarks.items():
            n, totals = sums(benchmark.n, self._kept[name]), benchmark.digests(self._kept[name])
            for id, size, total in zip(benchmark.problems, n, totals, strict=True):
                yield name, id, int(size), int(total)

    def _table(self, name: str) -> SampleTable:
        benchmark, kept = self.benchmarks[name], self._kept[name]
        rows = benchmark.rows if kept.all() else benchmark.rows[kept]
        table = SampleTable(n=sums(benchmark.n, kept), outcome=rows["outcome"])
        # With no text even for a right answer, the file has left its responses out.
        withheld = table.correct.any() and rows["text_bytes"].max() == 0
        if not withheld:
            table = replace(table, finish=rows["finish"])
        if not withheld and benchmark.has("text_bytes"):
            table = replace(table, text_hash=rows["text_hash"], text_bytes=rows["text_bytes"])
        if benchmark.has("tokens"):
            table = replace(table, tokens=rows["tokens"])
        if benchmark.settings.get("max_tokens"):
            table = replace(table, budgets=np.full(len(table.n), benchmark.settings["max_tokens"]))
        truncated = benchmark.marked(TRUNCATED)[kept]
        if benchmark.marked(HAS_REASON).all():
            table = replace(table, truncated=truncated)
        if benchmark.own_verdicts:
            says_answers = benchmark.marked(HAS_ANSWER).all()
            return replace(table, failures=(Outcome.UNANSWERED,) if says_answers else ())
        if runs_programs(self.specs[name].identity()):
            return replace(table, failures=PROGRAM_OUTCOMES)
        if self.specs[name].is_plugin:
            table = replace(table, judged=benchmark.marked(JUDGED)[kept])
        unboxed = benchmark.marked(UNBOXED)[kept]
        return replace(table, failures=ANSWER_OUTCOMES, truncated=truncated, unboxed=unboxed)

    def counts(self, name: str) -> BenchmarkCounts:
        benchmark, table = self.benchmarks[name], self._table(name)
        problems = list(benchmark.problems.values())
        settings, details = dict(benchmark.settings), None
        if name in self.specs:
            settings["grader"] = self.specs[name].identity()
            details = _details(problems, self.specs[name])
        elif self._tool:
            column = benchmark.files[0].verdicts
            settings["grader"] = {"name": f"{self._tool}'s own", "column": column}
        elif table.text_hash is not None:
            settings["grader"] = conditions.OWN_VERDICTS
        texts = tuple(problem.text for problem in problems)
        golds = tuple(problem.key.gold for problem in problems)
        conversations = tuple(problem.conversation for problem in problems)
        return BenchmarkCounts(
            name=name,
            ids=tuple(benchmark.problems),
            n=table.n,
            c=sums(table.n, table.correct),
            texts=texts if any(texts) else None,
            golds=golds if any(golds) else None,
            conversations=conversations if any(conversations) else None,
            details=details,
            origin="tool" if self._tool else "plain",
            natural_ids=benchmark.files[0].natural_ids,
            health=table.health(),
            conditions=settings,
        )

    def graded_samples(
        self, name: str, ids: Collection[str] | None, with_text: bool
    ) -> Iterator[GradedSample]:
        if name not in self.benchmarks:
            return
        benchmark, kept = self.benchmarks[name], self._kept[name]
        wanted = benchmark.problems.keys() if ids is None else benchmark.problems.keys() & set(ids)
        left = sum(benchmark.problems[id].n for id in wanted)
        if not left:
            return
        outcomes, answers = benchmark.rows["outcome"], self._answers.in_order(name)
        for _, sample, row in self._read([name]):
            answer = next(answers, sample.answer or None)
            if sample.id not in wanted:
                continue
            if kept[row]:
                yield GradedSample(
                    benchmark=name,
                    id=sample.id,
                    index=int(benchmark.places[row]),
                    outcome=_OUTCOMES[outcomes[row]].value,
                    answer=answer,
                    response=sample.response if with_text else None,
                    finish_reason=sample.finish_reason,
                    tokens=sample.tokens,
                )
            left -= 1
            if not left:
                return


def _arranged(benchmark: ScannedBenchmark) -> Rows:
    n, starts = benchmark.n, benchmark.marked(OPENS_FILE)
    in_files, stretches = starts.sum(), benchmark.marked(OPENS_STRETCH).sum()
    # Within one file, files may have been concatenated, or a column may name each row's seed.
    for bit in (OPENS_STRETCH, OPENS_SEED) if benchmark.seed_column else (OPENS_STRETCH,):
        if starts.sum() == len(n) and _SHORTEST_PASS * benchmark.marked(bit).sum() <= n.sum():
            starts = benchmark.marked(bit)
    groups = usual_groups(n, starts)
    # Files of uneven sizes may be one job's output, split by time.
    if not groups and not (in_files > len(n) and _are_of_several_jobs(benchmark.files)):
        starts = Arrangement().starts(n)
    interleaved = bool(stretches > max(2 * in_files, n.sum() / 16))
    return Rows(n, benchmark.correct, starts, Arrangement(groups, interleaved))


def _are_of_several_jobs(files: Sequence[ResultFile]) -> bool:
    names = {re.sub(r"\d", "", file.path.name) for file in files}
    folders = {file.path.parent for file in files}
    return len(folders) > 1 or len(names) > 1 or any(map(_NAMES_A_JOB.search, names))


def _details(problems: Sequence[ScannedProblem], grader: Grader) -> tuple[dict[str, Any], ...]:
    """A plug-in is given every column, also those of one sample. What it names, it may read."""
    details = [problem.key.details for problem in problems]
    if grader.is_plugin:
        source = expanded(grader.name.rpartition(":")[0]).read_text(errors="replace")
        words = set(re.findall(r"\w+", source))
        details = [{name: value for name, value in x.items() if name in words} for x in details]
    return tuple(map(conditions.brief, details))


def _attempt(name: str, problem: ScannedProblem, response: str, reason: str | None) -> Attempt:
    key = problem.key
    return Attempt(response, key.gold, reason, problem.text, key.details, name, problem.id)


def _our_names(tasks: Collection[str]) -> dict[str, str]:
    """Built-ins get our names, so that sides from different tools pair, unless two would merge."""
    wanted = [builtin_name(task) or task for task in tasks]
    return {
        task: name if wanted.count(name) == 1 else task
        for task, name in zip(tasks, wanted, strict=True)
    }
