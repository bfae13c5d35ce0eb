"""What a checkpoint's run should hold of one benchmark, set against what it holds."""

import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from passk_eval import conditions
from passk_eval.digest import digest
from passk_eval.errors import PasskError, name_some
from passk_eval.evaluation import Ints, StopRule
from passk_eval.generation.demand import CORRECT, MISSING, WRONG, Need, StoppingNeed
from passk_eval.grading.catalog import grader_of
from passk_eval.grading.grade import EPISODE
from passk_eval.models.engine import Model, Task
from passk_eval.options import DEFAULT_N, Options
from passk_eval.problems.benchmark import (
    PLACEHOLDER,
    Benchmark,
    Problem,
    Protocol,
    apply_options,
    build_prompt,
)
from passk_eval.runs.counting import CORRECT_CODE, Selection
from passk_eval.runs.ledger import ABSENT, Ledger
from passk_eval.runs.manifest import Entry
from passk_eval.runs.problems import StoredProblem, problems_stamp, read_problems
from passk_eval.runs.reading import planned_selection, stop_rule
from passk_eval.runs.run import Run, RunWriter

_MOST_TOKENS = 2**31 - 1
"""What the store's columns hold."""


Purpose = Literal["store", "score", "games"]
"""Only to store samples do a plug-in's old grades count. Games leave a stored plan as it is."""


class StoredPlan(NamedTuple):
    entry: Entry | None
    table: list[StoredProblem]


class BenchmarkPlan:
    def __init__(
        self, run: Run, model: Model, benchmark: Benchmark, options: Options, purpose: Purpose
    ) -> None:
        self._run, self._model, self._purpose, self.name = run, model, purpose, benchmark.name
        folder = run.benchmark_folder(self.name)
        self._stamp = problems_stamp(folder)
        self._stored = StoredPlan(run.manifest.benchmarks.get(self.name), read_problems(folder))
        if purpose == "games":
            options = replace(options, stop_after=None, min_samples=0)
        self.n = options.n or DEFAULT_N
        self.chat = model.uses_chat(apply_options(benchmark, options).chat)
        self.benchmark, self.protocol = benchmark, apply_options(benchmark, options, chat=self.chat)
        if not self.protocol.grader:
            raise PasskError(
                f"{self.name} has no built-in grader. Give one with --grader "
                f"{self.name}=FILE.py:FUNCTION; docs/problems.md shows how."
            )
        if self.protocol.grader == EPISODE and not benchmark.runner:
            raise PasskError(
                f"{self.name} was played as episodes, and code is never run on a stored run's "
                "word. Name it again with -b, and its --runner if it had one."
            )
        self.grader = grader_of(self.protocol.grader, options)
        self.rule = stop_rule(options.stop_after, options.min_samples, self.n)
        run.check_parts(self.name)

        old_entry, old_table = self._stored
        table = list(old_table)
        numbers = _find_or_add(table, benchmark, self.protocol, self.chat, model)
        entry = self._entry(options, numbers)
        self._rechecks = purpose != "store" and not self.grader.is_stable
        self.ledger = Ledger(folder, table, entry.grader, trusting=not self._rechecks)
        self.wanted = [table[number] for number in numbers]
        before = None
        if old_entry and not old_entry.extra:
            before = planned_selection(self.name, self.ledger, table, old_entry)
        self.was_unfinished = bool(before and before.lacking())
        self.entry, self.table = _replan(
            entry, table, self.selection(), before, whole=benchmark.whole
        )
        self.wanted = [self.table[number] for number in numbers]
        # A gate's request must not leave a finished run unfinished, however it ends.
        finished = not self.was_unfinished and bool(run.manifest.benchmarks)
        self._waits = purpose == "games" or (purpose == "score" and finished)

    @property
    def stored_grader(self) -> dict[str, Any]:
        return (self._stored.entry or self.entry).grader

    def selection(self) -> Selection:
        sizes = [self.n] * len(self.wanted)
        return Selection(self.name, self.ledger, self.wanted, sizes, self.rule)

    def stored_selection(self) -> Selection:
        """What `score` counts in the run, which can be more than this plan asks for."""
        entry, table = self._stored
        return planned_selection(self.name, self.ledger, table, entry or self.entry)

    def lacking(self) -> tuple[int, int]:
        """The most samples and tokens that are still to draw."""
        counts = self.selection().most_lacking()
        return sum(counts), sum(c * r.max_tokens for c, r in zip(counts, self.wanted, strict=True))

    def stored_lengths(self) -> tuple[Ints, Ints]:
        """For each problem, its graded samples, beyond the plan too, and their tokens."""
        slots = [self.ledger.slots(row.number, sys.maxsize) for row in self.wanted]
        outcomes, tokens = self.ledger["outcome"], self.ledger["tokens"]
        sums = np.array([((outcomes[each] >= 0).sum(), tokens[each].sum()) for each in slots])
        return sums[:, 0], sums[:, 1]

    def has_samples(self) -> bool:
        slots = (self.ledger.slots(row.number, sys.maxsize) for row in self.wanted)
        return any((self.ledger["stored"][each] != ABSENT).any() for each in slots)

    def in_doubt(self) -> int:
        """How many samples of its problems an interruption has left in doubt."""
        return self.ledger.in_doubt([row.number for row in self.wanted])

    def has_news(self) -> bool:
        """Whether the store would be the better for a write, even if no sample is lacking."""
        if self.ledger.ungraded and (self.rule or not self._rechecks):
            return True
        return self._to_store(finished=self._purpose != "games") != self._stored

    def save(self, writer: RunWriter, *, finished: bool) -> None:
        entry, table = self._to_store(finished=finished)
        if table != self._stored.table:
            writer.save_problems(self.name, table)
            self._stamp = problems_stamp(self.ledger.folder)
        if entry != self._stored.entry:
            writer.save_entry(self.name, entry)
        self._stored = StoredPlan(entry, table)

    def is_stale(self) -> bool:
        """Whether another command has changed the run's plan since this one read it."""
        entry = self._run.manifest.benchmarks.get(self.name)
        return entry != self._stored.entry or self._stamp != problems_stamp(self.ledger.folder)

    def replaced(self) -> list[str]:
        """Ids that were sampled before under another prompt or budget."""
        stored = self._stored.table
        old = {row.problem.id for row in stored if row.planned}
        return [row.problem.id for row in self.table[len(stored) :] if row.problem.id in old]

    def task(self, number: int, row: StoredProblem) -> Task:
        return Task(
            number=number,
            name=f"{self.name}, problem {row.problem.id}",
            prompt=build_prompt(row.problem, self.protocol, chat=self.chat),
            token_ids=row.token_ids,
            max_tokens=row.max_tokens,
            stop=self.protocol.stop,
            first_seed=self._run.first_seed(self.name, row.key, row.max_tokens),
            benchmark=self.name,
            problem=row.problem if self.benchmark.runner else None,
        )

    def _to_store(self, *, finished: bool) -> tuple[Entry, list[StoredProblem]]:
        entry, old = self.entry, self._stored.entry
        if old and old.budget_chosen is not False:
            entry = replace(entry, budget_chosen=old.budget_chosen)
        if old and self.table == self._stored.table:
            # The same problems need no new write.
            entry = replace(entry, source=old.source, context=old.context)
        if self._waits and not finished:
            return _leave_plan(self._stored, entry, self.table)
        return entry, self.table

    def _entry(self, options: Options, numbers: Sequence[int]) -> Entry:
        (old, old_table), benchmark = self._stored, self.benchmark
        # As the benchmark states it: flags are part of the run's identity, or of one command.
        protocol = asdict(benchmark.protocol) | {"stop": list(benchmark.protocol.stop)}
        current = {row.number for row in old_table if row.planned}
        if old and old.protocol == protocol and current.issuperset(numbers):
            prompt = old.settings["prompt"]  # Spares loading a tokenizer when nothing is new.
        else:
            shape = build_prompt(Problem("", PLACEHOLDER, ""), self.protocol, chat=self.chat)
            prompt = self._model.render(shape).text
        settings = conditions.of_benchmark(options, self.protocol) | {"prompt": prompt}
        if benchmark.runner:
            settings["runner"] = dict(benchmark.runner)
        if benchmark.inspect_task:
            settings["max_tokens"] = options.max_tokens or 0  # Otherwise the task's own.
        has_own_limits = benchmark.runner is not None and "budget" not in benchmark.runner
        return Entry(
            folder=self._run.benchmark_folder(self.name).name,
            protocol=protocol,
            settings=settings,
            grader=self.grader.identity(),
            stop_after=options.stop_after,
            min_samples=options.min_samples,
            natural_ids=benchmark.natural_ids,
            source=benchmark.source,
            whole=benchmark.whole or bool(old and old.whole and not old.extra),
            budget_chosen=options.max_tokens is not None or has_own_limits,
            context=self._model.context,
        )


class PlannedTask(NamedTuple):
    """A problem to sample, and where its samples belong."""

    task: Task
    plan: BenchmarkPlan
    row: StoredProblem

    def verdicts(self, n: int) -> NDArray[np.int8]:
        """CORRECT, WRONG or MISSING for each of the first n. An ungraded sample is MISSING."""
        outcomes = self.plan.ledger.outcomes(self.row.number, n)
        known = np.where(outcomes == CORRECT_CODE, CORRECT, WRONG).astype(np.int8)
        known[outcomes < 0] = MISSING
        return known

    def need(self) -> Need:
        plan = self.plan
        if plan.rule:
            return StoppingNeed(self.task, self.verdicts(plan.n), plan.rule)
        absent = plan.ledger.outcomes(self.row.number, plan.n) == ABSENT
        return Need(self.task, np.where(absent, MISSING, WRONG).astype(np.int8))


def _find_or_add(
    table: list[StoredProblem],
    benchmark: Benchmark,
    protocol: Protocol,
    chat: bool,
    model: Model,
) -> list[int]:
    """The row of each problem. A problem keeps its samples if the same was asked of the model."""

    if min(protocol.max_tokens, model.context or protocol.max_tokens) > _MOST_TOKENS:
        raise PasskError(
            f"--max-tokens is {protocol.max_tokens:,}, more than any model writes. "
            f"Give a value from 1 to {_MOST_TOKENS:,}, such as the model's context."
        )

    def budget(token_ids: Sequence[int]) -> int:
        room = protocol.max_tokens if model.context is None else model.context - len(token_ids)
        return min(protocol.max_tokens, room)

    known = {row.key: row for row in table if row.max_tokens == budget(row.token_ids)}
    numbers = []
    for rank, problem in enumerate(benchmark.problems):
        prompt = build_prompt(problem, protocol, chat=chat)
        asked: list[Any] = [problem.id, prompt, protocol.stop]
        if benchmark.runner:  # An episode's verdict cannot be given again.
            asked += [benchmark.runner, problem.gold, problem.details]
        key = digest(asked)[:32]
        if key not in known:
            text, token_ids = model.render(prompt)
            known[key] = StoredProblem(
                number=len(table),
                problem=problem,
                key=key,
                prompt=text,
                token_ids=list(token_ids),
                max_tokens=budget(token_ids),
            )
            table.append(known[key])
        row = known[key]
        # Compared as JSON, which is how details come back from the store.
        same = digest(asdict(row.problem)) == digest(asdict(problem))
        table[row.number] = replace(row, problem=row.problem if same else problem, rank=rank)
        numbers.append(row.number)
    too_long = [table[number] for number in numbers if table[number].max_tokens < 1]
    if too_long:
        raise PasskError(
            f"{benchmark.name}: the prompt of problem {name_some(r.problem.id for r in too_long)} "
            f"is too long for {model.label}: {len(too_long[0].token_ids):,} tokens, in a context "
            f"of {model.context:,}. Shorten it, leave it out, or raise -E max_model_len=N."
        )
    return numbers


def _leave_plan(
    stored: StoredPlan, entry: Entry, table: list[StoredProblem]
) -> tuple[Entry, list[StoredProblem]]:
    """Room for a request's samples, while the run goes on counting what it did."""
    if stored.entry is None:
        return replace(entry, extra=True), table
    rows = [replace(old, problem=table[old.number].problem) for old in stored.table]
    rows += [replace(row, planned=0) for row in table[len(rows) :]]
    return replace(stored.entry, grader=entry.grader, budget_chosen=entry.budget_chosen), rows


def _replan(
    entry: Entry,
    table: list[StoredProblem],
    asked: Selection,
    before: Selection | None,
    *,
    whole: bool,
) -> tuple[Entry, list[StoredProblem]]:
    """After `-n 1024`, asking for `-n 64` keeps all 1024; `--limit` leaves the others alone.

    `entry` carries the request's rule. With `whole`, problems that were not asked for have left
    the benchmark.
    """
    n = asked.planned[0]
    wanted = {row.problem.id: row.number for row in asked.problems}
    old = {row.problem.id: row.planned for row in before.problems} if before else {}
    same_rule = before is None or _terms(before.rule) == _terms(asked.rule)
    if before is None:
        planned, keeps_rule = dict.fromkeys(wanted, n), False
    elif not whole and old.keys() - wanted.keys():
        # The others were sampled under the old rule, and would be biased if read under another.
        raised = {id: max(n, old.get(id, 0)) for id in wanted} if same_rule else {}
        planned, keeps_rule = old | raised, True
    else:
        finished = not before.lacking()
        keeps_rule = finished and not asked.lacking() and all(old.get(id, 0) >= n for id in wanted)
        kept = {row.problem.id: row.planned for row in asked.problems}
        if not keeps_rule and not (finished and same_rule):
            # Back to what all have completed, since nothing says that the rest will come.
            completed = before.completed_by_all()
            kept = {id: min(each, completed) for id, each in kept.items()}
        planned = {id: max(n, each) for id, each in kept.items()}
    if before and keeps_rule:
        after, floor = _terms(before.rule)
        entry = replace(entry, stop_after=after, min_samples=floor)

    def planned_for(row: StoredProblem) -> int:
        if row.problem.id not in wanted:
            return row.planned if row.problem.id in planned else 0
        # An edited problem has several rows, and only the one that was asked for counts.
        return planned.get(row.problem.id, 0) if wanted[row.problem.id] == row.number else 0

    return entry, [replace(row, planned=planned_for(row)) for row in table]


def _terms(rule: StopRule | None) -> tuple[int | None, int]:
    return (rule.after, rule.floor) if rule else (None, 0)
