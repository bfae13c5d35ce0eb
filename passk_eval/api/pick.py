"""`pick`: choose among checkpoints, and gate the winner on samples that had no part in that."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from passk_eval.analysis.gate import require_tokens
from passk_eval.analysis.pick import Halving, Pick
from passk_eval.api.dry_run import DryRun, dry_run_of, priced
from passk_eval.api.gate import allowing_own_settings, decide, refuse_early
from passk_eval.api.history import recorded
from passk_eval.api.sequential import longest, with_drawn
from passk_eval.arguments import keywords_of
from passk_eval.checks import check
from passk_eval.checks.games import in_order
from passk_eval.checks.pairing import align
from passk_eval.criteria import PickCriteria
from passk_eval.errors import PasskError
from passk_eval.generation.games import MatchSampler
from passk_eval.generation.sampler import confirm_weights
from passk_eval.generation.session import Session
from passk_eval.notices import Notice
from passk_eval.options import DEFAULT_N, Options, Source, expanded
from passk_eval.runs.disk import disk_faults, make_folder
from passk_eval.sources.checkpoints import for_choosing
from passk_eval.sources.resolve import Sides, listed, matches, path_of, resolve
from passk_eval.sources.training import is_broken_step, saved_steps
from passk_eval.stats.games import BASE, GameRequest, unplayed

log = logging.getLogger(__name__)

_TRIAL_SAMPLES = 8
"""Of one problem: enough for a server's copies to show."""


@keywords_of(PickCriteria)
def pick(
    base: Source,
    checkpoints: Source | Sequence[Source],
    *,
    options: Options | None = None,
    **settings: Any,
) -> Pick:
    """Choose the checkpoint with the best pass@k that keeps the guards, and gate it.

    A checkpoint may be a training folder, a pattern or a served model. The choice uses about
    `choosing_budget` samples, by default a fifth of one full run. The other settings are those of
    a sequential `gate`, whose error rate holds however many checkpoints there are.
    """
    return _open(base, checkpoints, PickCriteria(**settings), options or Options()).pick()


class Choice:
    """Among the sides after the first, which is the base. Making one refuses all that can be
    known before a model loads, for every checkpoint."""

    def __init__(self, sides: Sides, given: PickCriteria) -> None:
        self._given, self._all = given, sides
        self._criteria = allowing_own_settings(given, sides.options)
        self._sides = _without_twins(sides)
        self._own = [each for each in self._sides.each if isinstance(each, Session)]
        self._lineups = align(self._sides.outlines(), common=given.common)
        for lineup in self._lineups:
            refuse_early(self._sides, lineup, self._criteria)
        self._apart = [for_choosing(each) for each in self._own]
        problems = in_order(self._lineups[0])
        self._sampler = MatchSampler(self._apart, problems)
        self._halving = Halving(
            self._sampler,
            [each.run.manifest.fingerprint for each in self._own],
            [name for name, _ in problems],
            self._criteria,
            sides.options.n or DEFAULT_N,
            given.choosing_budget,
        )

    def pick(self) -> Pick:
        halving = self._halving
        if halving.rounds and self._sides.options.generate:
            self._choose()
        elif not self._is_stored():
            raise PasskError(
                "the stored samples end before the choice is made, and sampling is off. Leave "
                "out --no-generate to go on; served models need --resume."
            )
        labels, pair = self._labels(), self._pair()
        picked = labels[halving.order[0]]
        log.info("Picked %s. The gate now tests it, on other samples.", picked)
        verdict = decide(pair, pair.lineup(common=self._given.common), self._criteria)
        result = Pick(
            **vars(verdict),
            picked=picked,
            ranking=halving.ranking(labels),
            choosing=with_drawn(halving.cost(), self._apart),
        )
        return recorded(result, pair, self._given, self._all)

    def dry_run(self, tokens_per_second: float | None) -> "PickDryRun":
        halving, sides, left = self._halving, self._sides, 0
        if self._is_stored():
            pair = self._pair()
            lineup = pair.lineup(common=self._given.common)
            run = dry_run_of(pair, lineup, self._criteria, tokens_per_second)
        else:
            left = max(1, halving.budget - halving.samples)
            gate = self._given.budget or halving.full_run
            used = [each for each in self._apart if each.run.manifest.benchmarks]
            # The winner is not known, so all are taken to cost the same.
            sessions = [*self._own, *used]
            owed = [(left + gate) / len(sessions)] * len(sessions)
            notices = [x for each in self._lineups for x in check(each, pool=self._given.pool)]
            notices += sides.notices
            most_tokens = (left + gate) * longest(sides)
            run = priced(
                sides, "sequential", sessions, owed, most_tokens, tokens_per_second, notices
            )
            own, apart = run.sides[: len(self._own)], run.sides[len(self._own) :]
            apart = tuple(replace(each, source=f"{each.source} (choosing)") for each in apart)
            run = replace(run, sides=own + apart)
        return PickDryRun(
            **vars(run),
            checkpoints=tuple(self._labels()[1:]),
            rounds=halving.rounds,
            choosing_samples=left,
        )

    def _choose(self) -> None:
        confirm_weights(self._apart)
        with self._sampler.locking():
            # After a kill, --resume must find these runs, and no older ones of the same names.
            for folder in (x.run.folder for x in self._own if not x.model.own_engine):
                with disk_faults(folder):
                    make_folder(folder)
            self._try_out()
            for requests in self._halving.steps():
                log.info("%s", self._halving.stage)
                self._sampler.draw(requests)
        for session, apart in zip(self._own, self._apart, strict=True):
            # A server is probed only once.
            if apart.run.manifest.random is not None:
                session.note(random=apart.run.manifest.random)

    def _try_out(self) -> None:
        """A base that does not load, or a server that will not do, must not wait for its turn."""
        tried = [i for i, x in enumerate(self._own) if i == BASE or not x.model.own_engine]
        trial = GameRequest(_TRIAL_SAMPLES, 1, 0)
        while any(unplayed(self._sampler.tape(side, 0, "correct"), trial) for side in tried):
            self._sampler.draw(lambda side: {0: [trial]} if side in tried else {})
        if self._criteria.max_length_ratio:
            sizes = np.zeros(len(self._apart[BASE].targets), np.int64)
            sizes[0] = _TRIAL_SAMPLES
            for side in tried:
                read = self._sampler.samples_read(side, sizes)
                require_tokens(self._lineups[0].scored(read, read))

    def _is_stored(self) -> bool:
        for session in self._apart:
            session.grade_in_memory()
        return next(self._halving.steps(), None) is None

    def _labels(self) -> list[str]:
        """As they were given. One name on several servers also gets its server."""
        given = list(self._sides.labels)
        pairs = zip(given, self._own, strict=True)
        return [label if given[1:].count(label) < 2 else x.model.label for label, x in pairs]

    def _pair(self) -> Sides:
        return _only(self._sides, [BASE, self._halving.order[0]])


@dataclass(frozen=True, kw_only=True)
class PickDryRun(DryRun):
    checkpoints: tuple[str, ...]
    rounds: int
    choosing_samples: int
    """The part of `new_samples` that the choice takes."""


def dry_run(
    base: Source,
    checkpoints: Sequence[Source],
    *,
    tokens_per_second: float | None = None,
    options: Options,
    **settings: Any,
) -> PickDryRun:
    """`settings` are those of `pick`."""
    return _open(base, checkpoints, PickCriteria(**settings), options).dry_run(tokens_per_second)


def _open(
    base: Source, checkpoints: Source | Sequence[Source], given: PickCriteria, options: Options
) -> Choice:
    sources = [path_of(each) for each in listed(checkpoints)]
    notices: list[Notice] = []
    if not options.of_side("for_candidate").server:
        sources, notices = _on_disk(sources)
    if not sources:
        raise PasskError("there is nothing to pick from. Name checkpoints, or a training folder.")
    # Most checkpoints never get a run of their own, which --no-generate would ask of them.
    opening = replace(options, generate=True)
    sides = resolve([base, *sources], opening, is_pair=True, for_gate=True, for_games=True)
    return Choice(replace(sides, options=options, notices=[*sides.notices, *notices]), given)


def _on_disk(sources: Sequence[str]) -> tuple[list[str], list[Notice]]:
    """Patterns and training folders, as the checkpoints that they hold."""
    found: list[str] = []
    broken: list[Path] = []
    for source in sources:
        matched = matches(source)
        if not matched:
            raise PasskError(f"{source} matches nothing. Check the pattern, or name the folder.")
        for path in map(path_of, matched):
            steps = saved_steps(path)
            if steps.unfinished and not steps.whole:
                raise PasskError(
                    f"{path} has no checkpoint that its trainer has marked as whole. Wait until "
                    "one is saved, or name the checkpoints themselves."
                )
            broken += steps.unfinished.values()
            if path != source and is_broken_step(expanded(path)):
                broken.append(expanded(path))
            else:
                found += [str(each) for each in steps.whole.values()] or [path]
    said = "{} is half-written or deleted, so it is left out."
    notices = [Notice("left_out", said.format(each)) for each in broken]
    return list(dict.fromkeys(found)), notices


def _without_twins(sides: Sides) -> Sides:
    """The same weights under two names would have two chances, and the base's need none."""
    firsts = [sides.each.index(each) for each in sides.each]
    kept = sorted(set(firsts))
    if kept == [BASE]:
        kept.append(1)  # The gate says what there is to say.
    notices = [
        Notice("left_out", f"{label} is left out: it has the weights of {sides.labels[first]}.")
        for place, (label, first) in enumerate(zip(sides.labels, firsts, strict=True))
        if place not in kept
    ]
    return replace(_only(sides, kept), notices=[*sides.notices, *notices])


def _only(sides: Sides, places: Sequence[int]) -> Sides:
    labels, each = [sides.labels[i] for i in places], [sides.each[i] for i in places]
    return replace(sides, labels=labels, each=each)
