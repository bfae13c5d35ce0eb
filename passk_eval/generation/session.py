"""A model's run, and what one command asks of it. A session only reads; a `Turn` writes."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from passk_eval.conditions import run_identity
from passk_eval.errors import PasskError
from passk_eval.evaluation import Evaluation, Outline
from passk_eval.generation.budget import as_filed, with_budget
from passk_eval.generation.demand import Need
from passk_eval.generation.plan import BenchmarkPlan, PlannedTask, Purpose
from passk_eval.grading.pool import GradingPool
from passk_eval.models.engine import Model, PlaysEpisodes
from passk_eval.notices import Notice
from passk_eval.options import Options
from passk_eval.problems.benchmark import Benchmark
from passk_eval.runs.reading import (
    evaluation_of,
    grade_in_memory,
    outline_of,
    refuse_unfinished,
    stored_benchmark,
)
from passk_eval.runs.regrading import attempt
from passk_eval.runs.run import Run, check_disjoint, find_run


class Session:
    def __init__(
        self,
        model: Model,
        options: Options,
        purpose: Purpose = "score",
        raised_budget: int | None = None,
    ) -> None:
        self.model, self.options, self.purpose = model, options, purpose
        self.raised_budget = raised_budget
        self.run = self._find_run()
        self.plans: list[BenchmarkPlan] = []
        self.targets: list[PlannedTask] = []
        """Each problem of each plan. A task's number is its place here."""
        self.new_samples: Counter[str] = Counter()
        """By benchmark."""
        self.new_tokens = self.loads = 0
        self.seconds = 0.0
        """Of sampling, storing and grading, without the loads."""
        self.findings: dict[str, bool] = {}
        """What this command's probes found, by the field of the manifest that records it."""

    def plan(self, benchmarks: Iterable[Benchmark]) -> None:
        self._adopt([self._plan(benchmark) for benchmark in benchmarks])

    def refresh(self) -> None:
        """Take in what other commands have stored."""
        self.run.reload()
        self.note(**self.findings)
        plans = []
        for plan in self.plans:
            if plan.is_stale():
                plans.append(self._plan(plan.benchmark))
            else:
                plan.ledger.refresh()
                plans.append(plan)
        if plans != self.plans:
            self._adopt(plans)

    def note(self, **findings: bool) -> None:
        """A probe that has failed once stays failed: the run holds samples from that time."""
        for name, passed in findings.items():
            passed = passed and getattr(self.run.manifest, name) is not False
            self.findings[name] = passed
            setattr(self.run.manifest, name, passed)

    def to_probe(self) -> "Session":
        """This session; or if none of its problems has samples yet, one of those that have."""
        if any(plan.has_samples() for plan in self.plans):
            return self
        options = replace(self.options, grader=())
        session = Session(self.model, options, self.purpose, self.raised_budget)
        stored = (stored_benchmark(self.run, name, None) for name in self.run.manifest.benchmarks)
        # It grades nothing, so any grader can stand in for a plug-in.
        session.plan(
            replace(each, protocol=replace(each.protocol, grader=each.protocol.grader or "math"))
            for each in stored
            if each
        )
        return session

    def start_new_run(self) -> None:
        """For a served model whose name now stands for other weights."""
        if self.run.folder == self.options.out:
            raise PasskError(
                f"{self.model.label} no longer gives the samples that {self.run.folder} holds, so "
                "it has other weights or another engine. Serve the first again, or give --out the "
                "folder that holds runs."
            )
        identity = self.model.identity
        self.model.identity = {**identity, "round": identity["round"] + 1}
        self.run = self._find_run()
        self.findings = {}
        self.plan([plan.benchmark for plan in self.plans])

    @property
    def plays_episodes(self) -> bool:
        return isinstance(self.model, PlaysEpisodes)

    def needs(self) -> list[Need]:
        """For all that the plans lack."""
        return [target.need() for target in self.targets]

    def lacking(self) -> tuple[int, int]:
        """The most samples and tokens that the plans still need."""
        sizes = [plan.lacking() for plan in self.plans]
        return sum(samples for samples, _ in sizes), sum(tokens for _, tokens in sizes)

    def stored(self) -> int:
        return sum(plan.selection().stored() for plan in self.plans)

    def notices(self) -> list[Notice]:
        """What to say before sampling."""
        return [x for x in self.outline().notices if x.code == "context_limits_budget"]

    def check(self, pool: GradingPool) -> None:
        """Refuse now what would otherwise fail after a model has loaded."""
        for plan in self.plans:
            golds = [attempt(plan.name, row.problem) for row in plan.wanted]
            pool.check_golds(plan.grader, golds)
        if self.purpose == "games" or self.lacking()[0]:
            self.model.replicas(1, self.run.folder)

    def outline(self) -> Outline:
        chosen = [(plan.selection(), plan.entry) for plan in self.plans]
        return outline_of(self.run, self.model.label, chosen)

    def evaluation(self) -> Evaluation:
        """Of the finished plans. What is ungraded is graded in memory."""
        for plan in self.plans:
            if not plan.rule:
                refuse_unfinished(self.run, plan.selection())
        self.grade_in_memory()
        chosen = [(plan.selection(), plan.entry) for plan in self.plans]
        for selection, _ in chosen:
            refuse_unfinished(self.run, selection)
        return evaluation_of(self.run, self.model.label, chosen)

    def grade_in_memory(self) -> None:
        for plan in self.plans:
            if plan.ledger.ungraded:
                workers = self.options.workers
                grade_in_memory(plan.name, plan.ledger, plan.table, plan.grader, workers)

    def _find_run(self) -> Run:
        options = as_filed(self.options, self.raised_budget)
        identity = run_identity(self.model.identity, options)
        return find_run(options.out, self.model.label, identity, options.engine_options)

    def _plan(self, benchmark: Benchmark) -> BenchmarkPlan:
        if isinstance(self.model, PlaysEpisodes):
            benchmark = self.model.playing(benchmark)
        elif self.options.runner or benchmark.inspect_task:
            raise PasskError(
                f"episodes need a served model, and this command loads {self.model.label} itself. "
                "Serve the checkpoints, and use gate or pick."
            )
        benchmark = with_budget(benchmark, self.raised_budget)
        return BenchmarkPlan(self.run, self.model, benchmark, self.options, self.purpose)

    def _adopt(self, plans: list[BenchmarkPlan]) -> None:
        self.plans = plans
        rows = [(plan, row) for plan in plans for row in plan.wanted]
        self.targets = [
            PlannedTask(plan.task(i, row), plan, row) for i, (plan, row) in enumerate(rows)
        ]
        check_disjoint((each.task.first_seed, each.plan.n) for each in self.targets)
