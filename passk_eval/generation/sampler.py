"""Gives a command's sessions their turns, and shares their runs with other commands.

An engine is loaded only under its run's lock, and a command waits only with nothing in hand. So
no two commands wait for each other, and one that waits holds no GPU.
"""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from passk_eval.generation.demand import Need
from passk_eval.generation.session import Session
from passk_eval.generation.turn import Turn
from passk_eval.grading.pool import GradingPool
from passk_eval.runs.lock import POLL_SECONDS, using

log = logging.getLogger(__name__)

_LONGEST_PAUSE_SECONDS = 2

NeedsOf = Callable[[Session], list[Need]]
"""Called anew whenever the session's samples may have changed."""


class Sampler:
    def __init__(self, turns: Sequence[Turn]) -> None:
        self.turns = list(turns)
        self._unfinished: set[Turn] = set()
        self._costs: dict[Turn, float] = {}
        self._awaited: tuple[Turn, str] | None = None
        self._pause = POLL_SECONDS

    def meet(self, needs: NeedsOf, *, last: bool = False) -> None:
        """Draw until every session's needs are met, by this command or by another."""
        # A loaded model goes first, which halves the loads.
        pending = sorted(self.turns, key=lambda turn: turn.scheduler is None)
        while pending:
            left = [turn for turn in pending if not self._serve(turn, needs, last)]
            if left == pending:
                self._wait(left[0])
            pending = left

    def begin_all(self) -> None:
        """For sessions that draw side by side."""
        while True:
            held = next((turn for turn in self.turns if not self._begin(turn)), None)
            if held is None:
                return
            self._wait(held)

    def cost_of_a_round(self) -> float:
        """In samples: what the last round's loads, and its engines' running dry, were worth."""
        return sum(self._costs.values())

    def finish(self) -> None:
        """A run that another command holds is left for that one to finish."""
        for turn in self.turns:
            wanted = turn in self._unfinished or _has_news(turn.session)
            if wanted and self._begin(turn):
                turn.finish()

    def _serve(self, turn: Turn, needs: NeedsOf, last: bool) -> bool:
        """False if the session lacks samples, and another command holds its run."""
        lacking = _unmet(needs, turn)
        if lacking and not turn.begun:
            turn.session.refresh()
            if _unmet(needs, turn) and not self._begin(turn):
                return False
            lacking = _unmet(needs, turn)
        while lacking:
            self._make_room(turn)
            if not turn.settle_doubts():
                self._draw(turn, lacking, last)
            lacking = _unmet(needs, turn)
        if last and turn.begun:
            turn.finish()
            self._unfinished.discard(turn)
        elif turn.scheduler is None or not turn.session.model.own_engine:
            turn.end()  # Taking it up again costs no load, so others may have the run meanwhile.
        return True

    def _begin(self, turn: Turn) -> bool:
        if not turn.begun:
            if not turn.writer.lock.take():
                return False
            turn.begin()
        self._unfinished.add(turn)
        return True

    def _draw(self, turn: Turn, needs: list[Need], last: bool) -> None:
        session = turn.session
        loads, samples, seconds = session.loads, session.new_samples.total(), session.seconds
        self._unfinished.add(turn)
        turn.draw(needs, last=last)
        assert turn.scheduler
        speed = (session.new_samples.total() - samples) / max(session.seconds - seconds, 1e-9)
        # On average, an engine is half full while it runs dry.
        self._costs[turn] = turn.scheduler.places / 2
        if session.loads > loads and not turn.scheduler.leaves_room:
            self._costs[turn] += speed * turn.scheduler.load_seconds

    def _make_room(self, turn: Turn) -> None:
        """An engine vouches for room for one more, so two at most are loaded."""
        if turn.session.model.own_engine:
            loaded = [other for other in self.turns if other is not turn and other.scheduler]
            for other in loaded:
                if other is not loaded[0] or not _fits_beside(turn, other):
                    other.end()

    def _wait(self, turn: Turn) -> None:
        for each in self.turns:
            each.end()
        holder = turn.writer.lock.holder()
        if self._awaited != (turn, holder):
            self._awaited, self._pause = (turn, holder), POLL_SECONDS
            session = turn.session
            log.info(
                "%s: waiting for %s, which is drawing samples into %s.",
                *(session.model.label, holder, session.run.folder),
            )
        time.sleep(self._pause)
        self._pause = min(1.1 * self._pause, _LONGEST_PAUSE_SECONDS)


@contextmanager
def sampling(sessions: Sequence[Session]) -> Iterator[Sampler]:
    """Checks them all first. They share one grading pool."""
    with GradingPool(sessions[0].options.workers) as pool, ExitStack() as ending:
        for session in sessions:
            if session.purpose == "games" or session.lacking()[0] or _has_news(session):
                session.check(pool)
        turns = [Turn(session, pool) for session in sessions]
        for turn in turns:
            # This makes its folder too: the next --resume must find it, though its turn never came.
            ending.enter_context(using(turn.session.run.folder))
            ending.callback(turn.end)
        sampler = Sampler(turns)
        yield sampler
        sampler.finish()


def finish_all(sessions: Sequence[Session]) -> None:
    """Draw what the sessions' plans lack, one model after another."""
    confirm_weights(sessions)
    with sampling(sessions) as sampler:
        for turn in sampler.turns:
            session = turn.session
            if session.purpose == "store":
                # A second `generate` is more likely a mistake than a wish to wait.
                turn.writer.lock.take_or_refuse()
                turn.begin(verify=True)
            log.info("%s: %s", session.model.label, _describe_size(session))
        sampler.meet(Session.needs, last=True)


def confirm_weights(sessions: Sequence[Session]) -> bool:
    """Give each served model that has shown other weights a new run, and say if there was one."""
    changed = False
    for session in filter(_may_show_other_weights, sessions):
        with GradingPool(1) as pool:
            turn = Turn(session.to_probe(), pool)
            try:
                finding = turn.probe(weights_may_differ=True)
            finally:
                turn.end()
        if finding == "other weights":
            folder = session.run.folder
            session.start_new_run()
            changed = True
            log.warning(
                "%s repeats its seeds, and no longer gives the samples in %s: it has other "
                "weights, or another engine. That run is kept, and a new one begins.",
                *(session.model.label, folder),
            )
    return changed


def _may_show_other_weights(session: Session) -> bool:
    manifest = session.run.manifest
    if session.plays_episodes:
        return False
    if session.model.own_engine or not manifest.benchmarks or manifest.seeds_repeat is False:
        return False
    # Naming a served run of format 1 with --out tops it up with no probe, as it always has.
    return not (session.run.folder == session.options.out and manifest.format_version == 1)


def _has_news(session: Session) -> bool:
    """Whether the store lacks a plan, grades, or the word that a gate on it has ended."""
    manifest = session.run.manifest
    if session.purpose == "games" and manifest.holds_only_extras() and not manifest.gate_ended:
        return True
    return any(plan.has_news() for plan in session.plans)


def _fits_beside(new: Turn, loaded: Turn) -> bool:
    """What an engine says of the room that it leaves holds for another that is set up alike."""
    ours, theirs = new.session.options, loaded.session.options
    alike = (ours.backend, ours.engine_options) == (theirs.backend, theirs.engine_options)
    return alike and bool(loaded.scheduler and loaded.scheduler.leaves_room)


def _unmet(needs: NeedsOf, turn: Turn) -> list[Need]:
    return [need for need in needs(turn.session) if not need.met()]


def _describe_size(session: Session) -> str:
    (samples, tokens), stored = session.lacking(), session.stored()
    if not samples:
        return f"all {stored:,} samples are stored."
    bound = ""
    if any(plan.rule or plan.in_doubt() for plan in session.plans):
        bound = "at most "
    return f"{bound}{samples:,} samples to draw (up to {tokens:,} tokens), {stored:,} stored."
