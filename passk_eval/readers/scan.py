"""One pass over the joined files of a run, which finds their faults before any grading."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import filterfalse
from pathlib import Path
from typing import Any

from passk_eval.errors import PasskError
from passk_eval.evaluation import UNNAMED_BENCHMARK
from passk_eval.notices import Notice
from passk_eval.options import Options
from passk_eval.problems.catalog import builtin_name
from passk_eval.readers.answer_keys import AnswerKey, read_answer_key, shown_gold
from passk_eval.readers.detect import PICK_FILES
from passk_eval.readers.result_file import FileSample, ResultFile, check_spelling, sampling_settings
from passk_eval.readers.scanned import (
    OPENS_FILE,
    OPENS_SEED,
    OPENS_STRETCH,
    ScannedBenchmark,
    ScannedProblem,
    numbering_notices,
)
from passk_eval.tables.cells import as_id
from passk_eval.tables.limits import check_problems
from passk_eval.tables.record import dig

_SEED_FOLDER = re.compile(r"(?:seed|rs)[-_=]?\d+", re.I)
_CHECKED_PROMPTS = 4
"""Of each problem."""
_MOST_TRAINING_SEEDS = 32
_SEED_COLUMNS = ("training_seed", "train_seed", "seed")
_Key = tuple[str, str]
"""A benchmark and an id."""
_Drawn = dict[tuple[str, _Key], tuple[ResultFile, int]]
"""For a seed and a problem: the first file that has them, and its first response's hash."""


class Scan:
    def __init__(self, source: str, files: Sequence[ResultFile], options: Options) -> None:
        self.benchmarks: dict[str, ScannedBenchmark] = {}
        self._source, self._joined, self._options = source, Joined(files), options
        self._problems = 0
        self._warnings: dict[str, str] = {}
        digests = [self._add_file(file, samples) for file, samples in self._joined]
        benchmarks = list(self.benchmarks.values())
        if not any(x.own_verdicts or (x.rows["text_bytes"] > 0).any() for x in benchmarks):
            self._warnings["empty_responses"] = (
                f"Every response in {files[0].path} is empty. If the texts are in another "
                "column, name it with --response-column."
            )
        for name, benchmark in self.benchmarks.items():
            self._check_ids_name_problems(benchmark)
            for notice in numbering_notices(benchmark, self.read_again([name])):
                self._warnings.setdefault(notice.code, notice.message)
        self.notices = self._joined.notices
        said = {notice.code for notice in self.notices}
        self.notices += [Notice(*each) for each in self._warnings.items() if each[0] not in said]
        _refuse_copies(files, digests)
        _refuse_twin_folders(self.benchmarks)
        for benchmark in benchmarks:
            _check_sizes(benchmark, options.n)
        if files[0].tool:
            self.benchmarks = {
                ours: self.benchmarks[x] for x, ours in _our_names(self.benchmarks).items()
            }

    def read_again(self, names: Iterable[str]) -> Iterator[tuple[str, FileSample, int]]:
        """The samples that were scanned, each with its benchmark's name and its row.

        A running job may have added more.
        """
        wanted = {self.benchmarks[name].task: (name, self.benchmarks[name]) for name in names}
        seen: Counter[int] = Counter()
        for _, samples in self._joined if wanted else ():
            for sample in samples:
                name, benchmark = wanted.get(sample.benchmark, ("", None))
                if benchmark is None or sample.id not in benchmark.problems:
                    continue
                problem = benchmark.problems[sample.id]
                before = seen[id(problem)]
                if before < problem.n:
                    seen[id(problem)] = before + 1
                    yield name, sample, benchmark.starts[sample.id] + before
        if seen.total() < sum(len(each.rows) for _, each in wanted.values()):
            raise PasskError(f"{self._source} changed while it was read. Run the command again.")

    def _add_file(self, file: ResultFile, samples: Iterable[FileSample]) -> int:
        """Gives the sum of the responses' hashes."""
        digest, name, last = 0, None, None
        for sample in samples:
            if sample.benchmark != name:
                name, benchmark = sample.benchmark, self._benchmark_of(file, sample)
            if sample.correct is None:
                _check_gradable(benchmark, sample)
            elif not benchmark.own_verdicts:
                raise _mixed_verdicts(sample)
            problem = benchmark.problems.get(sample.id) or self._new_problem(
                benchmark, file, sample
            )
            marks = 0
            if problem is not last:
                last, marks = problem, OPENS_STRETCH
                problem.stretches += 1
                if problem.file is not file or not problem.n:
                    marks |= OPENS_FILE
                    self._enter_file(problem, file)
                if problem.stretches <= _CHECKED_PROMPTS:
                    self._check_same_prompt(problem, sample)
            if benchmark.seed_column and _opens_seed(benchmark, sample):
                marks |= OPENS_SEED
            if sample.gold != problem.raw_gold or sample.problem != problem.text:
                self._check_same_problem(problem, sample)
            digest += problem.add(sample, marks)
        return digest

    def _benchmark_of(self, file: ResultFile, sample: FileSample) -> ScannedBenchmark:
        benchmark = self.benchmarks.get(sample.benchmark)
        if benchmark is None:
            check_spelling(sample.benchmark, self.benchmarks, sample.place)
            benchmark = ScannedBenchmark(
                sample.benchmark,
                sample.correct is not None,
                [file],
                _settings(file, sample),
                sample.whole_row,
            )
            benchmark.seed_column = next((x for x in _SEED_COLUMNS if x in sample.extras), None)
            self.benchmarks[sample.benchmark] = benchmark
        elif benchmark.files[-1] is not file:
            _check_settings(benchmark, file, _settings(file, sample))
            benchmark.files.append(file)
        return benchmark

    def _new_problem(
        self, benchmark: ScannedBenchmark, file: ResultFile, sample: FileSample
    ) -> ScannedProblem:
        self._problems += 1
        check_problems(self._problems, sample.place)
        if benchmark.own_verdicts:
            key, opener = AnswerKey(shown_gold(sample)), ""
        else:
            key, opener = read_answer_key(sample, self._options), sample.opener
        problem = ScannedProblem(
            sample.id, sample.problem, key, sample.place, sample.gold, file, opener
        )
        benchmark.problems[sample.id] = problem
        return problem

    def _enter_file(self, problem: ScannedProblem, file: ResultFile) -> None:
        if not (file.model and problem.file.model) and _in_other_folders(
            problem.file.path, file.path
        ):
            self._warnings.setdefault(
                "joined_folders",
                f"{problem.file.path} and {file.path} are joined as samples of one model, though "
                "they are in different folders. If they are of two, give each as its own source.",
            )
        problem.file = file

    def _check_same_prompt(self, problem: ScannedProblem, sample: FileSample) -> None:
        turns = sample.prompt
        conversation = json.dumps(turns, sort_keys=True) if turns else ""
        if conversation and problem.conversation and conversation != problem.conversation:
            self._note_other_text(problem, sample)
        problem.conversation = problem.conversation or conversation

    def _check_ids_name_problems(self, benchmark: ScannedBenchmark) -> None:
        problems = [(p.text, p.key.gold) for p in benchmark.problems.values() if p.text]
        if problems and 2 * len(set(problems)) <= len(problems):
            self._warnings["repeated_problems"] = (
                f"{benchmark.files[0].path} has {len(problems):,} ids for {len(set(problems)):,} "
                "different problems, and each id is scored as a problem. If the ids number the "
                "samples, give --id-column the column of problem texts."
            )

    def _check_same_problem(self, problem: ScannedProblem, sample: FileSample) -> None:
        gold, first = (as_id(each) for each in (sample.gold, problem.raw_gold))
        if bool(gold) != bool(first) and sample.correct is None:
            raise PasskError(
                f"{(problem if gold else sample).place}: the gold is empty. Fill it in."
            )
        if gold != first and gold and first:
            raise PasskError(
                f"{sample.place}: problem {sample.id} has the gold {gold[:40]!r}, but "
                f"{first[:40]!r} at {problem.place}. If these are two problems, tell them apart "
                "with --id-column or --benchmark-column; if that is no gold, use --gold-column."
            )
        words, first_words = (as_id(text).split() for text in (sample.problem, problem.text))
        if words and first_words and words != first_words:
            self._note_other_text(problem, sample)

    def _note_other_text(self, problem: ScannedProblem, sample: FileSample) -> None:
        self._warnings.setdefault(
            "texts_differ",
            f"{sample.place}: problem {sample.id} has another text than at {problem.place}, and "
            "both count as one problem. Check that ids are not reused.",
        )


def _opens_seed(benchmark: ScannedBenchmark, sample: FileSample) -> bool:
    seed = str(sample.extras.get(benchmark.seed_column or ""))
    benchmark.seeds.add(seed)
    if len(benchmark.seeds) > _MOST_TRAINING_SEEDS:
        benchmark.seed_column = None
    last = benchmark.last_seeds.get(sample.id)
    benchmark.last_seeds[sample.id] = seed
    return seed != last


def _settings(file: ResultFile, sample: FileSample) -> dict[str, Any]:
    """A plain file may have them as columns."""
    if file.tool or file.settings:
        return dict(file.settings)
    extras = sample.extras
    found = sampling_settings(dig(extras, "sampling_params") or extras, whole=False)
    return {name: value for name, value in found.items() if name != "stop"}


@lru_cache(maxsize=16)
def _in_other_folders(first: Path, second: Path) -> bool:
    return _run_folder(first) != _run_folder(second)


def _check_gradable(benchmark: ScannedBenchmark, sample: FileSample) -> None:
    if benchmark.own_verdicts:
        raise _mixed_verdicts(sample)
    if sample.response is None:
        raise PasskError(
            f"{sample.place}: there is no response to grade. A missing sample is not a wrong "
            "one: sample it again, or remove it."
        )


def _mixed_verdicts(sample: FileSample) -> PasskError:
    return PasskError(
        f"{sample.place}: this sample has {'no' if sample.correct is None else 'a'} "
        "verdict, unlike those before it. Give every sample one, or use --regrade."
    )


def _check_settings(
    benchmark: ScannedBenchmark, file: ResultFile, settings: dict[str, Any]
) -> None:
    for name, value in benchmark.settings.items():
        if settings.get(name, value) != value:
            raise PasskError(
                f"{benchmark.files[0].path} was sampled with {name} {value}, and {file.path} with "
                f"{settings[name]}, so they are not one run. {PICK_FILES}"
            )


def _refuse_copies(files: Sequence[ResultFile], digests: Sequence[int]) -> None:
    seen: dict[int, ResultFile] = {}
    for file, digest in zip(files, digests, strict=True):
        if digest and file.seed is None:
            first = seen.setdefault(digest, file)
            if first is not file:
                raise PasskError(
                    f"{first.path} and {file.path} hold the very same responses, so the second "
                    "adds no samples. Leave it out, and sample with another seed for more."
                )


def _refuse_twin_folders(benchmarks: dict[str, ScannedBenchmark]) -> None:
    """Folders are taken for benchmarks, but these two have the same problems: they are models."""
    seen: dict[int, str] = {}
    for name, benchmark in benchmarks.items():
        problems = frozenset((p.text, p.key.gold) for p in benchmark.problems.values())
        if (
            benchmark.files[0].named_by_folder
            and not builtin_name(name)
            and any(map(any, problems))
        ):
            first = seen.setdefault(hash(problems), name)
            if first != name:
                raise PasskError(
                    f"the folders {first} and {name} hold the same problems, so they look like two "
                    "runs, not two benchmarks. Give each as a source of its own, or move the "
                    "files of one run into one folder."
                )


def _check_sizes(benchmark: ScannedBenchmark, n: int | None) -> None:
    fewest = min(benchmark.problems.values(), key=lambda problem: problem.n)
    files = benchmark.files
    if n is None and all(file.aligned for file in files):
        seeds = len({file.seed or file.path for file in files})
        if fewest.n < seeds:
            raise PasskError(
                f"{fewest.place}: this problem is in only {fewest.n} of the {seeds} files, so some "
                "are unfinished or of another benchmark. Finish them, or leave them out."
            )
    if n is not None and fewest.n < n:
        raise PasskError(
            f"{fewest.place}: problem {fewest.id} has only {fewest.n:,} samples, fewer than "
            f"-n {n}. Drop -n, or use -n {fewest.n}."
        )


class Joined:
    """Can be iterated many times."""

    def __init__(self, files: Sequence[ResultFile]) -> None:
        self.files = files
        self._repeats: dict[str, None] = {}

    @property
    def notices(self) -> list[Notice]:
        repeats = [Notice("repeated_seed", message) for message in self._repeats]
        return [*repeats, *dict.fromkeys(each for file in self.files for each in file.notices)]

    def __iter__(self) -> Iterator[tuple[ResultFile, Iterator[FileSample]]]:
        """Each file with its samples, which must be read before the next file's."""
        folders = [_run_folder(file.path) for file in self.files]
        several = len(set(folders)) > 1
        names = [
            folder.name if file.named_by_folder and (several or builtin_name(folder.name)) else None
            for file, folder in zip(self.files, folders, strict=True)
        ]
        seeds = Counter((name, file.seed) for name, file in zip(names, self.files, strict=True))
        drawn: _Drawn = {}
        for file, name in zip(self.files, names, strict=True):
            samples = _named(file.samples(), name) if name else file.samples()
            if file.seed is not None and seeds[name, file.seed] > 1:
                samples = self._new_draws(file, samples, drawn)
            yield file, samples

    def _new_draws(
        self, file: ResultFile, samples: Iterator[FileSample], drawn: _Drawn
    ) -> Iterator[FileSample]:
        is_new: dict[_Key, bool] = {}
        for sample in samples:
            key = sample.benchmark, sample.id
            if key not in is_new:
                is_new[key] = self._is_new_draw(file, sample, drawn)
            if is_new[key]:
                yield sample

    def _is_new_draw(self, file: ResultFile, sample: FileSample, drawn: _Drawn) -> bool:
        """Files with one seed may split the problems between them, or repeat each other."""
        text = hash(sample.response)
        key = file.seed or "", (sample.benchmark, sample.id)
        earlier, earlier_text = drawn.setdefault(key, (file, text))
        if earlier is file:
            return True
        if earlier_text != text and file.tool != "Inspect":
            raise PasskError(
                f"{earlier.path} and {file.path} have the same seed but other responses to problem "
                f"{sample.id}, so they come from different models or settings. {PICK_FILES}"
            )
        self._repeats[
            f"{file.path} repeats problems of {earlier.path} with the same seed. "
            "Those are the same samples, and count once."
        ] = None
        return False


def _named(samples: Iterator[FileSample], folder: str) -> Iterator[FileSample]:
    for sample in samples:
        if sample.benchmark == UNNAMED_BENCHMARK:
            sample.benchmark = folder
        yield sample


def _run_folder(path: Path) -> Path:
    """A file's folder, less any level that only tells seeds apart, such as seed-1."""
    return Path(*filterfalse(_SEED_FOLDER.fullmatch, path.absolute().parent.parts))


def _our_names(tasks: Collection[str]) -> dict[str, str]:
    """Built-ins get our names, so that sides from different tools pair, unless two would merge."""
    wanted = [builtin_name(task) or task for task in tasks]
    return {
        task: name if wanted.count(name) == 1 else task
        for task, name in zip(tasks, wanted, strict=True)
    }
