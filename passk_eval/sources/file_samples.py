"""A source that holds samples: scanned once, graded where it has no verdicts, read on demand."""

import re
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import compress, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from passk_eval import conditions
from passk_eval.errors import PasskError
from passk_eval.evaluation import UNNAMED_BENCHMARK, BenchmarkCounts, Flags, GradedSample
from passk_eval.grading.catalog import grader_of
from passk_eval.grading.grade import Attempt, Outcome, runs_programs
from passk_eval.grading.grader import Grader
from passk_eval.notices import Notice
from passk_eval.options import Options, expanded
from passk_eval.progress import Meter
from passk_eval.readers.answer_keys import choose_grader
from passk_eval.readers.detect import Opened
from passk_eval.readers.misreading import SpotCheck, spot_rows
from passk_eval.readers.result_file import LeftOut
from passk_eval.readers.scan import Scan
from passk_eval.readers.scanned import (
    HAS_ANSWER,
    HAS_REASON,
    JUDGED,
    TRUNCATED,
    UNBOXED,
    ScannedProblem,
)
from passk_eval.samples.arrangement import Arrangement, Rows, arrangement_notices
from passk_eval.samples.table import ANSWER_OUTCOMES, CODES, PROGRAM_OUTCOMES, SampleTable, sums

if TYPE_CHECKING:
    from passk_eval.grading.pool import GradingPool

_OUTCOMES = list(CODES)
_BATCH_SAMPLES = 1024
_BATCH_CHARACTERS = 2_000_000
_BATCHES_IN_FLIGHT = 16
_QUIET_SECONDS = 5
_MOSTLY_DISTINCT = 0.9


class FileSamples:
    """With `options.n`, each problem's first rows count, or `at_random` any of them."""

    def __init__(self, source: str, opened: Opened, options: Options, *, at_random: bool) -> None:
        self._source, self._options, self._at_random = source, options, at_random
        self._tool = opened.files[0].tool
        self._scan = Scan(source, opened.files, options)
        if not self._scan.benchmarks:
            raise PasskError(f"{source} holds no sample that can be scored.")
        self.benchmarks = dict(self._scan.benchmarks)
        self.notices = [*opened.notices, *self._scan.notices]
        self.specs: dict[str, Grader] = {}
        """The grader of each benchmark that has no verdicts of its own."""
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

    def _leave_out(self, name: str, error: LeftOut) -> None:
        """With no benchmark left, that is a refusal."""
        self._unfit.append(error)
        del self.benchmarks[name]
        self.specs.pop(name, None)
        if not self.benchmarks:
            raise self._unfit[0] from None
        self.notices.append(Notice("left_out", f"Left out: {error}"))

    def attempts(self) -> Iterator[tuple[int, Attempt]]:
        """Those that count, as the file has them, each with its place in its problem."""
        for name, sample, row in self._scan.read_again(self.specs):
            benchmark = self.benchmarks[name]
            if self._kept[name][row]:
                problem, response = benchmark.problems[sample.id], sample.response or ""
                yield (
                    int(benchmark.places[row]),
                    _attempt(name, problem, response, sample.finish_reason),
                )

    def grade(self) -> None:
        chosen = {name: self._rows_to_grade(name) for name in self.benchmarks}
        if self.specs:
            from passk_eval.grading.pool import GradingPool

            with GradingPool(self._options.workers) as pool:
                self._grade(pool, chosen)
            self._note_guessed_cut_offs()
        rows = [self._rows(name) for name in self.benchmarks if chosen[name].all()]
        self.notices += arrangement_notices(self._source, rows)

    def check_reading(self, pool: "GradingPool") -> None:
        """Instead of `grade`, for a caller that grades the samples itself."""
        self._grade(pool, {name: spot.rows for name, spot in self._spot_checks().items()})

    def _rows_to_grade(self, name: str) -> Flags:
        """Those that -n leaves out may show a fault of the others. But a random subset of one
        job's rows, equally many for each problem and no copies, can have none."""
        benchmark, kept = self.benchmarks[name], self._kept[name]
        if self._at_random and not (benchmark.own_verdicts or kept.all() or np.ptp(benchmark.n)):
            hashes = benchmark.rows["text_hash"]
            is_one_job = benchmark.arranged().starts.sum() == len(benchmark.n)
            if is_one_job and len(np.unique(hashes)) >= _MOSTLY_DISTINCT * len(hashes):
                return kept | spot_rows(len(kept))
        return np.ones_like(kept)

    def _grade(self, pool: "GradingPool", chosen: Mapping[str, Flags]) -> None:
        """As the samples stream by, with a bounded amount of text in flight."""
        golds: dict[Grader, list[Attempt]] = defaultdict(list)
        for name, spec in self.specs.items():
            golds[spec] += [_attempt(name, x) for x in self.benchmarks[name].problems.values()]
        for spec, attempts in golds.items():
            pool.check_golds(spec, attempts)
        spots = self._spot_checks()
        chosen = {name: rows for name, rows in chosen.items() if name in self.specs}
        submitted = (
            (name, [row for row, _ in batch], pool.submit(self.specs[name], [x for _, x in batch]))
            for name, batch in _batches(self._attempts_to_grade(chosen, spots))
        )
        meter = Meter("grading", quiet_seconds=_QUIET_SECONDS)
        done, total = 0, sum(int(rows.sum()) for rows in chosen.values())
        waiting = deque(islice(submitted, _BATCHES_IN_FLIGHT - 1))
        while waiting:
            waiting.extend(islice(submitted, 1))
            name, rows, future = waiting.popleft()
            grades = future.result()
            self.benchmarks[name].enter(rows, grades)
            if name in spots:
                spots[name].grades += compress(grades, spots[name].rows[rows])
            done += len(grades)
            meter.report(done, total - done)
        meter.report(done, 0, final=True)
        for name, spot in spots.items():
            self._check_reading(name, spot)

    def _attempts_to_grade(
        self, chosen: Mapping[str, Flags], spots: Mapping[str, SpotCheck]
    ) -> Iterator[tuple[int, Attempt]]:
        for name, sample, row in self._scan.read_again(chosen):
            if not chosen[name][row]:
                continue
            problem = self.benchmarks[name].problems[sample.id]
            attempt = _attempt(name, problem, sample.response or "", sample.finish_reason)
            if name in spots and spots[name].rows[row]:
                spots[name].see(sample, attempt)
            yield row, attempt

    def _note_guessed_cut_offs(self) -> None:
        graded = {name: self.benchmarks[name].marked(HAS_REASON) for name in self.specs}
        unknown = sum(int((~x).sum()) for k, x in graded.items() if self.specs[k].name != "python")
        if unknown:
            total = sum(map(len, graded.values()))
            share = "" if unknown == total else f" for {unknown:,} of its {total:,} samples"
            message = f"{self._source} gives no finish reason{share}, so cut-offs are guessed."
            if not self._tool:
                message += " --finish-reason-column names one."
            self.notices.append(Notice("no_finish_reason", message))

    def _spot_checks(self) -> dict[str, SpotCheck]:
        """A grader that the user chose stands, whatever it finds."""
        return {
            name: SpotCheck(len(self.benchmarks[name].rows), self.benchmarks[name].first)
            for name in self.specs
            if not self._options.grader_for(name) and not self._options.boxed_only
        }

    def _check_reading(self, name: str, spot: SpotCheck) -> None:
        grader = self.specs[name].name
        fault = None
        if not self._options.regrade:
            fault = spot.disagreement(from_tool=bool(self._tool))
        if not fault and grader in ("math", "multiple-choice"):
            fault = spot.misfit(grader)
        if fault:
            where = self._source if name == UNNAMED_BENCHMARK else f"{name} in {self._source}"
            self._leave_out(name, LeftOut(f"{where}: {fault}"))

    def _rows(self, name: str) -> Rows:
        benchmark = self.benchmarks[name]
        rows = benchmark.arranged()
        if self._kept[name].all():
            return rows
        if self._at_random:
            return replace(rows, kept="random")
        return replace(rows, kept="first", by_number=benchmark.by_number(rows.correct))

    def settings_to_store(self, name: str) -> dict[str, Any]:
        benchmark = self.benchmarks[name]
        # A tool numbers its samples as it asks for them.
        cut = not self._tool and not self._kept[name].all()
        arrangement = replace(benchmark.arranged().arrangement, cut_by_row=cut)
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
        outcomes, answers = benchmark.rows["outcome"], benchmark.answers
        for _, sample, row in self._scan.read_again([name]):
            if sample.id not in wanted:
                continue
            if kept[row]:
                yield GradedSample(
                    benchmark=name,
                    id=sample.id,
                    index=int(benchmark.places[row]),
                    outcome=_OUTCOMES[outcomes[row]].value,
                    answer=answers[row] if name in self.specs else sample.answer or None,
                    response=sample.response if with_text else None,
                    finish_reason=sample.finish_reason,
                    tokens=sample.tokens,
                )
            left -= 1
            if not left:
                return


def _details(problems: Sequence[ScannedProblem], grader: Grader) -> tuple[dict[str, Any], ...]:
    """A plug-in is given every column, also those of one sample. What it names, it may read."""
    details = [problem.key.details for problem in problems]
    if grader.is_plugin:
        source = expanded(grader.name.rpartition(":")[0]).read_text(errors="replace")
        words = set(re.findall(r"\w+", source))
        details = [{name: value for name, value in x.items() if name in words} for x in details]
    return tuple(map(conditions.brief, details))


def _attempt(
    name: str, problem: ScannedProblem, response: str = "", reason: str | None = None
) -> Attempt:
    gold, details = problem.key.gold, problem.key.details
    return Attempt(response, gold, reason, problem.text, details, name, problem.id, problem.opener)


def _batches(
    attempts: Iterable[tuple[int, Attempt]],
) -> Iterator[tuple[str, list[tuple[int, Attempt]]]]:
    batches = defaultdict(list)
    samples = characters = 0
    for row, attempt in attempts:
        batches[attempt.benchmark].append((row, attempt))
        samples += 1
        characters += len(attempt.response)
        if samples >= _BATCH_SAMPLES or characters >= _BATCH_CHARACTERS:
            yield from batches.items()
            batches.clear()
            samples = characters = 0
    yield from batches.items()
