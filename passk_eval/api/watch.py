"""`watch`: follow a trainer's folder, and play each checkpoint that it finishes."""

import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from passk_eval.analysis.watch import PlayedStep, StepRow, WatchResult, last_row, measures
from passk_eval.api.watch_record import WatchRecord
from passk_eval.arguments import keywords_of
from passk_eval.criteria import Alarm
from passk_eval.errors import PasskError
from passk_eval.generation.budget import raised_budget
from passk_eval.generation.session import Session
from passk_eval.models.local_model import LocalModel
from passk_eval.notices import Notice
from passk_eval.options import Options, expanded, flag_of
from passk_eval.problems.loading import load_benchmarks
from passk_eval.runs.lock import WriterLock
from passk_eval.runs.manifest import has_manifest
from passk_eval.sources import training
from passk_eval.sources.resolve import names_checkpoint, stored_run

log = logging.getLogger(__name__)

POLL_SECONDS = 2.0
GPU_SHARE = 0.3
_NEEDS_ROOM = "A watch must read each step, and needs room in --out for the weights of one."
_NOT_FOR_A_WATCH = ("server", "runner", "for_base", "for_candidate", "stop_after")


@keywords_of(Alarm)
def watch(
    base: str, folder: str, *, options: Options | None = None, **settings: Any
) -> Iterator[WatchResult]:
    """Yield the run so far after each checkpoint in `folder` has played `games` against the base.

    `alarm_step` is set once pass@k is shown to have fallen by more than `margin` points. That ends
    the watch, unless it is to `keep_going`. It waits for new steps until the trainer's last; with
    `once`, it takes those that are there. Steps that `options.out` has on record come first.
    """
    return Watch(base, folder, Alarm(**settings), options or Options()).results()


class Watch:
    def __init__(self, base: str, folder: str, alarm: Alarm, options: Options) -> None:
        """With every refusal that needs no checkpoint."""
        _refuse_unfit(base, folder, options)
        self._folder, self._alarm, self._options = folder, alarm, options
        self._benchmarks = load_benchmarks(options.benchmarks, options)
        if any(each.inspect_task for each in self._benchmarks):
            raise PasskError("an Inspect task needs a server, and watch uses none. Leave it out.")
        model = LocalModel(base, options, GPU_SHARE)
        self._budget = raised_budget([(model, options)], self._benchmarks)
        self.record = WatchRecord(self._session(model), training.lasting_name(folder), alarm)
        self.record.read()
        if alarm.once and not (any(training.saved_steps(folder)) or self.record.entries):
            raise PasskError(
                f"there is no checkpoint-STEP or global_step_STEP in {folder}. Check the path, or "
                "leave out --once to wait for the first."
            )
        self._shown: list[PlayedStep] = []
        self._rows: list[StepRow] = []
        self._unreadable: dict[int, tuple[str, Notice]] = {}
        self._awaited = ""

    @property
    def is_up_to_date(self) -> bool:
        """False while recorded steps are still to be yielded."""
        return len(self._rows) == len(self.record.steps)

    def results(self) -> Iterator[WatchResult]:
        if self.record.steps:
            log.info("Going on from step %d, by %s.", self.record.steps[-1].step, self.record.path)
        taken: set[int] = set()
        due: set[int] = set()
        last_wanted = max(training.saved_steps(self._folder).whole, default=-1)
        while True:
            saved = training.saved_steps(self._folder)
            new = self._new_steps(saved.whole)
            if self._alarm.once:
                new = {x: new[x] for x in new if x <= last_wanted and x not in taken}
            for gone in sorted(due - saved.whole.keys() - taken):
                log.info("Step %d was deleted before its turn.", gone)
            due, step = set(new), min(new, default=None)
            # The record may be of another training, until this one's steps are seen to fit it.
            fits = step is None or all(each.step < step for each in self.record.steps)
            if fits and (saved.whole or self._alarm.once):
                for result in self._unshown():
                    yield result
                    if result.alarm_step is not None and not self._alarm.keep_going:
                        return
            if step is not None:
                taken.add(step)
                self._take(step, saved.whole[step], new[step])
            elif self._alarm.once:
                for path in saved.unfinished.values():
                    log.info("%s is not whole yet, and is left for next time.", path)
                return
            elif saved.whole and training.is_last_step(saved.whole[max(saved.whole)]):
                log.info("Step %d was the trainer's last.", max(saved.whole))
                return
            else:
                self._wait(saved)

    def result(self) -> WatchResult:
        """Up to the step that was yielded last. Of the steps' warnings, it has that one's."""
        alarm, shown, base = self._alarm, self._shown, self.record.base
        alarms = (row.step for row in self._rows if row.evidence >= 1 / alarm.alpha)
        warnings = [notice for _, notice in self._unreadable.values()]
        return WatchResult(
            base=base.model.label,
            folder=self._folder,
            benchmarks=tuple(plan.name for plan in base.plans),
            k=alarm.k,
            margin=alarm.margin / 100,
            alpha=alarm.alpha,
            alarm_step=next(alarms, None),
            rows=tuple(self._rows),
            base_measures=measures([each.base for each in shown], alarm.alpha) if shown else None,
            warnings=(*warnings, *(shown[-1].warnings if shown else ())),
        )

    def _unshown(self) -> Iterator[WatchResult]:
        steps = self.record.steps
        while self._shown != steps[: len(self._shown)]:
            del self._shown[-1], self._rows[-1]
        for step in steps[len(self._shown) :]:
            self._shown.append(step)
            self._rows.append(last_row(self._shown, self._alarm))
            yield self.result()

    def _new_steps(self, whole: dict[int, Path]) -> dict[int, str]:
        """The stamps of those that may not have played yet."""
        seen = {(each.played.step, each.stamp) for each in self.record.entries}
        seen |= {(step, stamp) for step, (stamp, _) in self._unreadable.items()}
        stamps = {step: training.stamp_of(path) for step, path in whole.items()}
        return {step: x for step, x in stamps.items() if x and (step, x) not in seen}

    def _take(self, step: int, path: Path, stamp: str) -> None:
        record = self.record
        with self._room_for_a_copy() as copy:
            record.read()  # Another watch of the same training may have gone on.
            if not self._new_steps({step: path}):
                return
            session = self._open(step, path, stamp, copy)
            if not session:
                return
            self._unreadable.pop(step, None)
            weights = step, session.run.manifest.fingerprint
            same = [x for x in record.entries if (x.played.step, x.fingerprint) == weights]
            if same:
                same[-1].stamp = stamp
                record.write()
                return
            self._leave_abandoned(step)
            log.info("Step %d: playing %s games.", step, f"{self._alarm.games:,}")
            record.play(step, stamp, session)

    def _open(self, step: int, path: Path, stamp: str, copy: Path) -> Session | None:
        """On a copy, which the trainer cannot delete. `None` if the step is to be passed over."""
        try:
            training.copy_step(path, copy, self._options.base_model)
            model = LocalModel(str(copy), self._options, GPU_SHARE)
            model.label = str(path)
            # Whoever chooses a step by these samples has chosen their luck, so no gate gets them.
            model.identity |= {"stream": "watch"}
            session = self._session(model)
            if training.stamp_of(path) == stamp:
                return session
            cause = ""
        except OSError as error:
            cause = f"{path} cannot be copied to {copy.parent}: {error.strerror}. {_NEEDS_ROOM}"
        except PasskError as error:
            cause = str(error).replace(str(copy), str(path))
        time.sleep(POLL_SECONDS)  # A trainer that is at work on the step will show it.
        if not cause or training.stamp_of(path) != stamp:
            log.info("%s was deleted or written to while it was copied, and is passed over.", path)
        elif not self.record.entries or cause.endswith(_NEEDS_ROOM):
            raise PasskError(cause)  # Every step is likely to fail so.
        else:
            notice = Notice("unreadable_step", f"Step {step} is left out: {cause}")
            self._unreadable[step] = stamp, notice
            log.warning("%s", notice.message)
        return None

    def _leave_abandoned(self, step: int) -> None:
        """A trainer that saves other weights for a past step has gone back, or begun anew.

        Then the steps that count are those up to the latest earlier one that is still there.
        """
        counted = [each for each in self.record.entries if each.counts]
        whole = training.saved_steps(self._folder).whole
        stamps = {(number, training.stamp_of(path)) for number, path in whole.items()}
        played = {each.played.step for each in counted}
        intact = {x.played.step for x in counted if (x.played.step, x.stamp) in stamps}
        is_late = step not in played and max(intact, default=-1) > step
        if max(played, default=-1) < step or is_late:
            return
        kept = max((number for number in intact if number < step), default=-1)
        log.warning(
            "The trainer has saved step %d anew, so the games from step %d on no longer count.",
            *(step, min(number for number in played if number > kept)),
        )
        for entry in counted:
            entry.counts = entry.played.step <= kept

    @contextmanager
    def _room_for_a_copy(self) -> Iterator[Path]:
        lock, copy = WriterLock(self.record.folder), self.record.folder / ".checkpoint"
        while not lock.take():
            self._await(f"{lock.holder()}, which watches the same training")
        try:
            shutil.rmtree(copy, ignore_errors=True)  # A killed watch leaves its own.
            yield copy.resolve()
        finally:
            shutil.rmtree(copy, ignore_errors=True)
            lock.release()

    def _session(self, model: LocalModel) -> Session:
        session = Session(model, self._options, "games", self._budget)
        session.plan(self._benchmarks)
        return session

    def _wait(self, saved: training.SavedSteps) -> None:
        folder = training.training_folder(self._folder)
        if not folder.is_dir():
            self._await(f"{folder}, which does not exist yet")
        elif saved.whole:
            self._await(f"a whole checkpoint after step {max(saved.whole)}")
        else:
            self._await(f"a whole checkpoint in {folder}")

    def _await(self, what: str) -> None:
        if what != self._awaited:
            self._awaited = what
            log.info("Waiting for %s.", what)
        time.sleep(POLL_SECONDS)


def _refuse_unfit(base: str, folder: str, options: Options) -> None:
    for name in _NOT_FOR_A_WATCH:
        if name in options.given():
            raise PasskError(
                f"watch takes no {flag_of(name)}: it loads each checkpoint itself, and plays it "
                "with the base's settings. Leave it out."
            )
    if not options.generate:
        raise PasskError("watch draws new samples for each step. Leave out generate=False.")
    if not options.benchmarks:
        raise PasskError("name the benchmarks to watch with -b, or in passk-eval.toml.")
    if has_manifest(options.out):
        raise PasskError(f"--out {options.out} is itself a run. Give the folder that holds runs.")
    if stored_run(base) or not names_checkpoint(base, options):
        raise PasskError(
            f"{base} cannot be sampled further, which watch needs. Give the base's checkpoint: "
            "its samples in --out are reused."
        )
    training.refuse_other_folder(folder)
    steps = training.saved_steps(folder).whole.values()
    if any(expanded(base).resolve().is_relative_to(path.resolve()) for path in steps):
        log.warning("%s is needed at every step. If the trainer may delete it, give a copy.", base)
