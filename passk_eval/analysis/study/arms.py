"""A study's methods and their seeds: named, matched, and lined up on the same problems."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from passk_eval.analysis.comparison import sample_sizes
from passk_eval.analysis.test_choice import SampleSize
from passk_eval.checks import pair_notices, source_notices
from passk_eval.checks.pairing import Lineup, Pairing, align
from passk_eval.errors import PasskError, name_some
from passk_eval.evaluation import BenchmarkCounts, Evaluation, Outline
from passk_eval.notices import Effect, Notice
from passk_eval.steps import named_step

_SEED = re.compile(r"(?i)(?<![a-z0-9])(?:seed|s|run|trial|rep)[-_=]?(\d+)(?![a-z0-9])")
_TOKEN = re.compile(r"\d+|[^\W\d_]+|.", re.S)


@dataclass(frozen=True)
class Arm:
    """One training method, with a source for each of its seeds."""

    name: str
    seeds: tuple[str, ...]
    """What tells each source from the method's others."""
    sources: tuple[str, ...]


def name_seeds(labels: Mapping[str, Sequence[str]], *, paired: bool) -> list[Arm]:
    """Refuses methods whose seeds cannot be tested against each other."""
    methods = [Arm(name, _seed_names(each), tuple(each)) for name, each in labels.items()]
    lone = [method for method in methods if len(method.sources) == 1]
    if lone and len(lone) < len(methods):
        other = next(method for method in methods if method not in lone)
        raise PasskError(
            f"{lone[0].name} has one seed ({lone[0].sources[0]}) and {other.name} has "
            f"{len(other.sources)}. One seed shows no spread, so the two cannot be tested. Give "
            "every method two or more seeds, or one checkpoint each. For an untrained model, "
            "use `passk-eval score` or `compare`."
        )
    first = methods[0]
    for method in methods[1:] if paired and not lone else ():
        if set(method.seeds) != set(first.seeds):
            raise PasskError(
                f"--paired matches seeds by name, but {first.name} has "
                f"{name_some(first.seeds, 12)} and {method.name} has "
                f"{name_some(method.seeds, 12)}. Give both the same seeds, named as in grpo-s1 "
                "and fgrpo-s1, or drop --paired."
            )
    return methods


def _seed_names(labels: Sequence[str]) -> tuple[str, ...]:
    """A number after "seed" or the like, or else the part of the names that differs."""
    tokens = [_TOKEN.findall(label.rstrip("/")) for label in labels]
    start = _shared(tokens)
    end = _shared([each[start:][::-1] for each in tokens])
    differing = ["".join(each[start : len(each) - end]) for each in tokens]
    for parts in (*zip(*map(_SEED.findall, labels), strict=False), differing):
        names = tuple(re.sub(r"^0+(?=\d)", "", part) for part in parts)
        if all(names) and len(set(names)) == len(labels):
            return names
    return tuple(labels)


def _shared(lists: Sequence[Sequence[str]]) -> int:
    return len(list(takewhile(lambda same: len(set(same)) == 1, zip(*lists, strict=False))))


def refuse_repeats(methods: Sequence[Arm], keys: Iterable[Hashable | None]) -> None:
    """Sources with the same key are one source. `keys` run over all the methods' sources."""
    placed = [(method.name, source) for method in methods for source in method.sources]
    seen: dict[Hashable, tuple[str, str]] = {}
    for (name, source), key in zip(placed, keys, strict=True):
        if key is not None and key in seen:
            earlier, alias = seen[key]
            also = "" if alias == source else f", which is the same as {alias},"
            where = f"twice in {name}" if earlier == name else f"in both {earlier} and {name}"
            raise PasskError(
                f"{source}{also} is {where}. Each source is one seed of one method: narrow the "
                "pattern, or list the sources."
            )
        seen[key] = name, source


def seed_notices(name: str, seeds: Sequence[Evaluation]) -> list[Notice]:
    """Where a method's sources look like something else than separate trainings."""
    steps = [named_step(each.label) for each in seeds]
    runs = [run for run, _ in filter(None, steps)]
    drawn = {
        (each.provenance["checkpoint"], each.provenance.get("sampling_seed"))
        for each in seeds
        if "checkpoint" in each.provenance
    }
    if len(set(runs)) < len(runs):
        what = "steps of one training run"
    elif len({checkpoint for checkpoint, _ in drawn}) < len(drawn):
        what = "sampling seeds of one checkpoint"
    else:
        return []
    message = (
        f"Some sources of {name} look like {what}. Those vary less than training seeds do, so "
        "the p-values may be too small. Give one source for each training run."
    )
    return [Notice("not_seeds", message)]


@dataclass(frozen=True, eq=False)
class Alignment:
    methods: tuple[Arm, ...]
    lineups: tuple[Lineup, ...]
    """The first source against each of the others, in the order of `methods`."""
    mismatches: tuple[Lineup, ...]
    """Lineups that are there for their warnings."""
    pairings: tuple[Pairing, ...] = ()
    """The `lineups`, once they are scored."""

    def scored(self, evaluations: Sequence[Evaluation]) -> "Alignment":
        first, *others = evaluations
        pairs = zip(self.lineups, others, strict=True)
        return replace(self, pairings=tuple(lineup.scored(first, other) for lineup, other in pairs))

    @property
    def has_seeds(self) -> bool:
        return len(self.methods[0].sources) > 1

    @property
    def sides(self) -> list[tuple[Evaluation, list[BenchmarkCounts]]]:
        return [self.pairings[0].sides[0], *(pairing.sides[1] for pairing in self.pairings)]

    def counts(self, pool: bool) -> dict[str, list[list[BenchmarkCounts]]]:
        """By method, seed and benchmark."""
        tested = [pairing.tested(pool) for pairing in self.pairings]
        each = iter([[x.base for x in tested[0]], *([x.candidate for x in p] for p in tested)])
        return {method.name: [next(each) for _ in method.sources] for method in self.methods}

    def sample_sizes(self) -> list[SampleSize]:
        return [size for lineup in self.lineups for size in sample_sizes(lineup)]

    def pairing_notices(self) -> list[Notice]:
        lineups = (*(self.pairings or self.lineups), *self.mismatches)
        return _once((each.candidate.label, x) for each in lineups for x in pair_notices(each))

    def notices(self) -> list[Notice]:
        sides = self.sides
        notices = self.pairing_notices()
        notices += _once((side[0].label, x) for side in sides for x in source_notices(*side))
        evaluations = iter(evaluation for evaluation, _ in sides)
        for method in self.methods:
            notices += seed_notices(method.name, [next(evaluations) for _ in method.sources])
        alike: dict[bytes, list[str]] = {}
        for evaluation, counts in sides:
            key = b"".join(each.n.tobytes() + each.c.tobytes() for each in counts)
            alike.setdefault(key, []).append(evaluation.label)
        for labels in alike.values():
            if len(labels) > 1:
                message = (
                    f"{name_some(labels)} have the same counts on every problem. Check that they "
                    "are not copies of one source."
                )
                notices.append(Notice("identical", message))
        return notices


def line_up(methods: Sequence[Arm], evaluations: Sequence[Outline], *, common: bool) -> Alignment:
    refuse_repeats(methods, (each.provenance.get("fingerprint") for each in evaluations))
    for method, each in zip(methods, evaluations, strict=False):
        if len(method.sources) == 1 and any(x.code == "training_seeds" for x in each.notices):
            raise PasskError(
                f"{each.label} is one source, but its parts differ as training seeds do. Make "
                f"each part a seed, as in {method.name}='{each.label.rstrip('/')}/*'."
            )
    pairings = align(evaluations, common=common)
    # A first source that records little cannot show how the others differ from each other.
    fullest = max(evaluations, key=lambda each: len(each.benchmarks[0].conditions))
    others = [each for each in evaluations[1:] if each is not fullest]
    needed = others and fullest is not evaluations[0]
    mismatches = align([fullest, *others], common=common) if needed else []
    return Alignment(tuple(methods), tuple(pairings), tuple(mismatches))


def _once(notices: Iterable[tuple[str, Notice]]) -> list[Notice]:
    """The first warning of a kind stands for all sources; of a mismatch, for all with the same."""
    groups: dict[tuple[str, str], dict[str, Notice]] = {}
    for label, notice in notices:
        is_mismatch = notice.effect is Effect.MISMATCH or notice.code == "engine_differs"
        names_source = label in notice.message
        gist = notice.message.replace(label, "") if is_mismatch or not names_source else ""
        groups.setdefault((notice.code, gist), {}).setdefault(label, notice)
    merged = []
    for group in groups.values():
        (_, first), *rest = group.items()
        named = [label for label, notice in rest if notice != first]
        also = f" Likewise for {name_some(named, 3)}." if named else ""
        merged.append(Notice(first.code, first.message + also))
    return merged
