"""A session's turn: it holds the run's lock, and the engines that are loaded under it."""

import gc
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from passk_eval.errors import name_some
from passk_eval.generation.demand import Need
from passk_eval.generation.plan import BenchmarkPlan
from passk_eval.generation.probe import Probe, ProbeResult
from passk_eval.generation.recorder import Recorder
from passk_eval.generation.scheduler import Scheduler
from passk_eval.generation.session import Session
from passk_eval.grading.pool import GradingPool
from passk_eval.models.engine import Replica, Task
from passk_eval.progress import Meter
from passk_eval.runs import older
from passk_eval.runs.ledger import Interruptions
from passk_eval.runs.regrading import grade_ungraded
from passk_eval.runs.run import RunWriter, write_speed
from passk_eval.signals import deferred_interrupts

log = logging.getLogger(__name__)

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


class Turn:
    """It can begin and end many times. Other commands may write to the run in between."""

    def __init__(self, session: Session, pool: GradingPool) -> None:
        self.session = session
        self.writer = RunWriter(session.run)
        self.begun = False
        self.scheduler: Scheduler | None = None
        """While engines are loaded."""
        self._pool = pool
        self._replicas: Sequence[Replica] = ()
        self._announced = False

    def begin(self, *, verify: bool = False) -> None:
        """Bring the store in line with the plans, but for the samples that they lack.

        The lock must have been taken. With `verify`, every byte of the stored samples is checked.
        """
        self.begun = True
        self.writer.clear_leftovers()
        self.session.refresh()
        for plan in self.session.plans:
            if verify or "damaged" in plan.ledger.faults.values():
                for path in self.writer.set_damaged_aside(plan.name):
                    log.warning("A damaged part was moved to %s; its samples are redrawn.", path)
                plan.ledger.refresh()
            self._take_up(plan)

    def draw(self, needs: Sequence[Need], *, last: bool) -> None:
        """Return when the needs are met, and their samples stored and graded.

        After the `last` request, samples that are under way and no longer needed are given up.
        """
        session = self.session
        with self._sampling() as (scheduler, interrupted):
            recorder = Recorder(self.writer, self._pool, session, scheduler)
            recorder.reports_grades = any(need.adapts for need in needs)
            demand = scheduler.demand
            scheduler.ask(needs, recorder.record)
            meter = Meter(session.model.label, session.stored() if last else 0)
            began = scheduler.now()
            try:
                while not interrupted():
                    # A probe is to come if samples were lost or redrawn, and needs idle engines.
                    gives_up = last and not (scheduler.has_lost_work or recorder.redrawn)
                    if demand.met() and (gives_up or not demand.unanswered):
                        recorder.keep(needs)
                        break
                    scheduler.step()
                    recorder.tick()
                    if meter.due():
                        meter.report(recorder.samples, demand.expected(), recorder.tokens)
            finally:
                recorder.store_samples()
            # An interruption does not wait for grades: the next command gives what is left.
            while not recorder.store_grades() and not interrupted():
                time.sleep(0.005)
            session.seconds += scheduler.now() - began
            if last:
                meter.report(recorder.samples, demand.expected(), recorder.tokens, final=True)
        if recorder.redrawn and session.run.manifest.seeds_repeat is None:
            self.probe()

    def open(self) -> tuple[Scheduler, Recorder]:
        """For a caller that steps the scheduler itself."""
        scheduler = self.scheduler or self._load()
        return scheduler, Recorder(self.writer, self._pool, self.session, scheduler)

    def settle_doubts(self) -> bool:
        """Count or set aside what an interruption left in doubt. False if there is nothing."""
        session = self.session
        doubted = {plan: plan.in_doubt() for plan in session.plans}
        if not any(doubted.values()):
            return False
        failed_before = session.run.manifest.seeds_repeat is False
        if "seeds_repeat" not in session.findings and not failed_before:
            self.probe()
        repeat = session.findings.get("seeds_repeat", False)
        for plan, count in doubted.items():
            if count:
                self._record(plan, plan.ledger.interruptions.settled(repeat))
        if not repeat:
            log.info(
                "%s: drawing %s samples again that were begun after one that was interrupted. "
                "Short answers finish first, and a seed may not give the same sample twice here.",
                *(session.model.label, f"{sum(doubted.values()):,}"),
            )
        return True

    def probe(self, *, weights_may_differ: bool = False) -> ProbeResult:
        """It writes nothing, and a served model's needs no lock."""
        if self.session.plays_episodes:
            return "cannot tell"  # Each costs minutes, and no seed governs its tools.
        probe = Probe(self.session.targets)
        if not probe.chosen:
            return "cannot tell"
        finding = probe.run(self._texts, weights_may_differ=weights_may_differ)
        if finding in ("same", "other seeds"):
            self.session.note(seeds_repeat=finding == "same")
        return finding

    def finish(self) -> None:
        """The needs are met: make the plans the run's own, and the run quick to open."""
        session, writer = self.session, self.writer
        self._unload()
        for plan in session.plans:
            if session.purpose != "games":
                plan.save(writer, finished=True)
            writer.merge_grades(plan.name, plan.entry.grader)
            writer.save_totals(plan.stored_selection())
        if session.purpose == "games":
            session.run.manifest.gate_ended = True
        writer.save_manifest()
        self.end()

    def end(self) -> None:
        """Let go of the GPUs, and then of the lock."""
        session, begun = self.session, self.begun
        self.begun = False
        try:
            self._unload()
            if begun and session.findings:
                self.writer.save_manifest()
            if begun and session.new_tokens and session.seconds:
                write_speed(session.run.folder, session.new_tokens, session.seconds)
        finally:
            self.writer.lock.release()

    def _take_up(self, plan: BenchmarkPlan) -> None:
        name, ledger = plan.name, plan.ledger
        if not ledger.records_interruptions:
            record = Interruptions()
            if plan.was_unfinished:
                record = Interruptions(in_doubt=older.after_gaps(ledger.parts_by_problem()))
            self._record(plan, record)
        if plan.stored_grader != plan.entry.grader:
            log.info("%s: the grader of this command becomes the run's own.", name)
        replaced = plan.replaced()
        if replaced:
            log.info(
                "%s: the prompt, budget or task of problem %s has changed. Its old samples are "
                "kept, and no longer count.",
                *(name, name_some(replaced)),
            )
        plan.save(self.writer, finished=False)
        if ledger.ungraded:
            log.info("%s: grading stored samples of %s.", self.session.model.label, name)
            grade_ungraded(self._pool, plan.grader, name, ledger, plan.table, self.writer)

    def _record(self, plan: BenchmarkPlan, record: Interruptions) -> None:
        self.writer.save_interruptions(plan.name, record)
        plan.ledger.hold_back(record)

    def _texts(self, asked: Sequence[tuple[Task, int]]) -> list[str]:
        indexes: dict[int, list[int]] = {}
        for task, index in asked:
            indexes.setdefault(task.number, []).append(index)
        tasks = {task.number: task for task, _ in asked}
        needs = [Need.of_indexes(tasks[number], each) for number, each in indexes.items()]
        texts: dict[tuple[int, int], str] = {}
        with self._sampling() as (scheduler, interrupted):
            scheduler.ask(
                needs, lambda got: texts.update({(s.task, s.position): s.text for s in got.samples})
            )
            while not scheduler.demand.met() and not interrupted():
                scheduler.step()
        return [texts[task.number, index] for task, index in asked]

    @contextmanager
    def _sampling(self) -> Iterator[tuple[Scheduler, Callable[[], bool]]]:
        """With an engine that is ready, and a function that says if a signal has come."""
        thresholds = gc.get_threshold()
        # Samples form no cycles, and searching them for some takes a seventh of the loop's time.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        try:
            with deferred_interrupts() as interrupted:
                scheduler = self.scheduler or self._load()
                while not scheduler.places and not interrupted():
                    scheduler.step()
                yield scheduler, interrupted
        finally:
            gc.set_threshold(*thresholds)
            if self.scheduler and self.scheduler.random is not None:
                self.session.note(random=self.scheduler.random)

    def _load(self) -> Scheduler:
        session, model = self.session, self.session.model
        if self.begun and not self._announced:
            self._announced = True
            for notice in session.notices():
                log.warning("%s", notice.message)
            log.info("%s: starting; the run is %s.", model.label, session.run.folder)
        model.check_unchanged()
        longest = max(len(each.task.token_ids) + each.task.max_tokens for each in session.targets)
        self._replicas = model.replicas(longest, session.run.folder)
        self.scheduler = Scheduler(self._replicas, model.check_unchanged)
        if self.begun:
            session.loads += 1
        self.scheduler.start()
        return self.scheduler

    def _unload(self) -> None:
        """All at once, since each engine can take seconds and a pre-empted job has few."""
        replicas, self._replicas, self.scheduler = self._replicas, (), None
        if replicas:
            with deferred_interrupts(), ThreadPoolExecutor(len(replicas)) as threads:
                list(threads.map(lambda replica: replica.close(), replicas))
