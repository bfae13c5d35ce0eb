"""The games of one watch: playing a step's, and the record from which a restart goes on."""

import json
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from passk_eval.analysis.watch import PlayedStep, Totals
from passk_eval.checks import check, refuse_unsound
from passk_eval.checks.games import GameSamples, in_order
from passk_eval.checks.pairing import align
from passk_eval.criteria import Alarm
from passk_eval.digest import digest
from passk_eval.errors import PasskError
from passk_eval.generation.games import MatchSampler, ProblemKey
from passk_eval.generation.session import Session
from passk_eval.notices import Needs, Notice
from passk_eval.runs.disk import replacing
from passk_eval.stats.betting import looks_at
from passk_eval.stats.games import BASE, CANDIDATE, YES, GameRequest, game_end, problem_weights

_FORMAT = 1

Game = tuple[int, int, int]
"""A problem, the index of the first sample, and whether it was solved."""


@dataclass
class WatchedStep:
    played: PlayedStep
    stamp: str
    """Of the step's folder, when it was last found to hold these weights."""
    fingerprint: str
    counts: bool = True
    """False once the trainer has gone back to an earlier step, or begun anew."""


class WatchRecord:
    """It is filed by all that gives a game its meaning. The margin and alpha only judge games."""

    def __init__(self, base: Session, training: str, alarm: Alarm) -> None:
        self.base, self._alarm = base, alarm
        asked = {
            plan.name: [plan.entry.grader, sorted(digest([x.key, x.problem]) for x in plan.wanted)]
            for plan in base.plans
        }
        fingerprint = base.run.manifest.fingerprint
        self._key = digest([fingerprint, training, asked, alarm.k, alarm.pool, alarm.seed])
        self.folder = base.options.out / ".watches" / self._key[:12]
        self.path = self.folder / "steps.watch"
        self.entries: list[WatchedStep] = []
        self._used: dict[str, Counter[int]] = {}
        """By a run's fingerprint and problem. A sample's luck must count only once."""

    @property
    def steps(self) -> list[PlayedStep]:
        return [entry.played for entry in self.entries if entry.counts]

    def read(self) -> None:
        if not self.path.exists():
            return
        try:
            stored = json.loads(self.path.read_bytes())
            if stored["format"] != _FORMAT:
                raise PasskError(f"{self.path} is from a later passk-eval. Upgrade to go on.")
            self.entries = [_watched(**each) for each in stored["entries"]]
            self._used = {run: Counter(dict(ends)) for run, ends in stored["used"].items()}
        except (ValueError, LookupError, TypeError, AttributeError):
            raise PasskError(
                f"{self.path} is damaged. Restore it, or delete it to watch anew from the steps "
                "that are left. Stored samples are intact."
            ) from None

    def write(self) -> None:
        stored = {
            "format": _FORMAT,
            "entries": list(map(asdict, self.entries)),
            "used": {run: sorted(ends.items()) for run, ends in self._used.items()},
        }
        with replacing(self.path) as file:
            file.write(json.dumps(stored).encode() + b"\n")

    def play(self, step: int, stamp: str, checkpoint: Session) -> None:
        """Unless it ends, nothing is recorded, and the same games are played next time."""
        sessions, criteria = (self.base, checkpoint), self._alarm.criteria()
        (lineup,) = align([each.outline() for each in sessions])
        refuse_unsound(check(lineup, pool=criteria.pool), criteria, lineup)
        problems = in_order(lineup)
        drawn = self._draw_problems([name for name, _ in problems])
        # The checkpoint is likelier to fail. Only one engine at a time takes a trainer's memory.
        theirs, their_ends = self._games(checkpoint, problems, drawn)
        ours, our_ends = self._games(self.base, problems, drawn)
        ends = our_ends, their_ends

        samples = GameSamples(MatchSampler(sessions, problems), lineup)
        sizes = np.zeros((2, len(problems)), np.int64)
        nothing = samples.counts(sizes)
        for side in (BASE, CANDIDATE):
            sizes[side, list(ends[side])] = list(ends[side].values())
        read = samples.counts(sizes)
        firsts = samples.by_game([ours, theirs], read)
        games = {Needs.ANY: read, Needs.FIRSTS: firsts, Needs.BLOCK: nothing}
        findings = check(lineup, pool=criteria.pool, games=games)
        refuse_unsound(findings, criteria, lineup)

        totals = []
        for side, side_games in enumerate((ours, theirs)):
            used = self._used_of(sessions[side])
            totals.append(_totals(samples, side, side_games, (ends[side] - used).total()))
            used |= ends[side]
        results = np.array([new - old for (*_, old), (*_, new) in zip(ours, theirs, strict=True)])
        played = PlayedStep(
            step=step,
            source=checkpoint.model.label,
            run=checkpoint.run.folder.name,
            time=time.time(),
            looks=looks_at(results).tolist(),
            base=totals[BASE],
            checkpoint=totals[CANDIDATE],
            warnings=tuple(Notice(each.code, each.message) for each in findings),
        )
        self.entries.append(WatchedStep(played, stamp, checkpoint.run.manifest.fingerprint))
        self.write()

    def _used_of(self, session: Session) -> Counter[int]:
        return self._used.setdefault(session.run.manifest.fingerprint, Counter())

    def _draw_problems(self, benchmarks: Sequence[str]) -> list[int]:
        """The same for every training from this base, so the next needs no new sample of it."""
        weights = problem_weights(np.array(benchmarks), None, self._alarm.pool)
        seed = digest([self.base.run.manifest.fingerprint, self._alarm.seed, len(self.entries)])
        rng = np.random.default_rng(int(seed, 16))
        return rng.choice(len(weights), self._alarm.games, p=weights / weights.sum()).tolist()

    def _games(
        self, session: Session, problems: Sequence[ProblemKey], drawn: Sequence[int]
    ) -> tuple[list[Game], Counter[int]]:
        """One side's games, and where they end on each problem."""
        sampler, k, used = MatchSampler([session], problems), self._alarm.k, self._used_of(session)
        requests = {p: [GameRequest(count, k, used[p])] for p, count in Counter(drawn).items()}
        with sampler.locking():
            sampler.draw(lambda _: requests)
        tapes = {problem: sampler.tape(0, problem, "correct") for problem in requests}
        games, ends = [], Counter({problem: used[problem] for problem in requests})
        for problem in drawn:
            end = game_end(tapes[problem], ends[problem], k)
            assert end
            games.append((problem, ends[problem], int(tapes[problem][end - 1] == YES)))
            ends[problem] = end
        return games, ends


def _totals(samples: GameSamples, side: int, games: Sequence[Game], used: int) -> Totals:
    def first(trait: str) -> int:
        return sum(samples.sampler.tape(side, p, trait)[start] == YES for p, start, _ in games)

    lengths = [int(samples.sampler.tokens(side, p)[start]) for p, start, _ in games]
    return Totals(
        games=len(games),
        solved=sum(solved for *_, solved in games),
        samples=used,
        first_solved=first("correct"),
        first_truncated=first("truncated"),
        first_tokens=sum(lengths),
        first_tokens_squared=sum(length**2 for length in lengths),
    )


def _watched(played: dict[str, Any], **rest: Any) -> WatchedStep:
    return WatchedStep(_played(**played), **rest)


def _played(
    base: dict[str, int], checkpoint: dict[str, int], warnings: list[dict[str, str]], **rest: Any
) -> PlayedStep:
    notices = tuple(Notice(**each) for each in warnings)
    return PlayedStep(
        base=Totals(**base), checkpoint=Totals(**checkpoint), warnings=notices, **rest
    )
