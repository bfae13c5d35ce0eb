"""Which problem of one source is which problem of the other. That takes no scores."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import NamedTuple

from passk_eval.errors import PasskError, name_some
from passk_eval.evaluation import (
    UNNAMED_BENCHMARK,
    BenchmarkCounts,
    BenchmarkOutline,
    Evaluation,
    Outline,
)
from passk_eval.notices import Notice
from passk_eval.selection import check_counts, counts_of, pooled, spoken, take
from passk_eval.stats.counts import Paired

_TYPESETTING = re.compile(
    r"\\(?:left|right|boxed|text|textbf|mathrm|mbox)(?![a-zA-Z])"
    r"|\\[,;!: ]|\^\{?\\circ\}?|\\?[$%]|\s"
)
_BRACED_CHARACTER = re.compile(r"\{(\w)\}")
_NUMBER = re.compile(r"[-+]?(?:\d{1,3}(?:,\d{3}){1,9}|\d{0,40})(?:\.\d{0,40})?")
_MOST_TEXT_SEARCHES = 4_000_000


@dataclass(frozen=True, eq=False)
class PairedOutline:
    """Row i of each side is the same problem. Each side keeps its own name and ids."""

    name: str
    base: BenchmarkOutline
    candidate: BenchmarkOutline


@dataclass(frozen=True, eq=False)
class PairedBenchmark(PairedOutline):
    base: BenchmarkCounts
    candidate: BenchmarkCounts

    @property
    def counts(self) -> Paired:
        return Paired(counts_of(self.base), counts_of(self.candidate))


@dataclass(frozen=True, eq=False)
class Lineup:
    """Two sources on the same problems, whether or not they have been sampled yet."""

    base: Outline
    candidate: Outline
    benchmarks: tuple[PairedOutline, ...]
    notices: tuple[Notice, ...] = ()
    """Doubts about which problem is which."""
    unshared: str = ""
    """What only one side has, in words."""

    @property
    def labels(self) -> tuple[str, str]:
        return self.base.label, self.candidate.label

    @property
    def sides(self) -> Sequence[tuple[Outline, Sequence[BenchmarkOutline]]]:
        """Each source, with its paired benchmarks."""
        return (
            (self.base, [pair.base for pair in self.benchmarks]),
            (self.candidate, [pair.candidate for pair in self.benchmarks]),
        )

    def scored(self, base: Evaluation, candidate: Evaluation) -> "Pairing":
        """With these sources' counts, on those of the paired problems that both have."""
        ours = {each.name: each for each in base.benchmarks}
        theirs = {each.name: each for each in candidate.benchmarks}
        pairs = []
        for pair in self.benchmarks:
            if pair.base.name not in ours or pair.candidate.name not in theirs:
                continue
            first, second = ours[pair.base.name], theirs[pair.candidate.name]
            found = zip(_rows(first, pair.base.ids), _rows(second, pair.candidate.ids), strict=True)
            rows = [(i, j) for i, j in found if i is not None and j is not None]
            if rows:
                first_rows, second_rows = zip(*rows, strict=True)
                pairs.append(
                    PairedBenchmark(pair.name, take(first, first_rows), take(second, second_rows))
                )
        return Pairing(base, candidate, tuple(pairs), self.notices, self.unshared)


def _rows(benchmark: BenchmarkOutline, ids: Sequence[str]) -> list[int | None]:
    row_of = {id: row for row, id in enumerate(benchmark.ids)}
    return [row_of.get(id) for id in ids]


@dataclass(frozen=True, eq=False)
class Pairing(Lineup):
    """A lineup with its scores."""

    base: Evaluation
    candidate: Evaluation
    benchmarks: tuple[PairedBenchmark, ...]

    @property
    def sides(self) -> tuple[tuple[Evaluation, list[BenchmarkCounts]], ...]:
        return (
            (self.base, [pair.base for pair in self.benchmarks]),
            (self.candidate, [pair.candidate for pair in self.benchmarks]),
        )

    def tested(self, pool: bool) -> tuple[PairedBenchmark, ...]:
        """The benchmarks as they are, or joined into one."""
        if not pool or len(self.benchmarks) == 1:
            return self.benchmarks
        base = pooled([pair.base for pair in self.benchmarks], self.base.label)
        candidate = pooled([pair.candidate for pair in self.benchmarks], self.candidate.label)
        return (PairedBenchmark(base.name, base, candidate),)


def pair_up(base: Evaluation, candidate: Evaluation, *, common: bool = False) -> Pairing:
    return align([base, candidate], common=common)[0].scored(base, candidate)


def align(sources: Sequence[Outline], *, common: bool = False) -> list[Lineup]:
    """The first source against each of the others, all on the same problems in the same order.

    With `common`, what some source lacks is left out with a warning instead of refused.
    """
    for source in sources:
        check_counts(source)
    base, *candidates = sources
    matched = [_match(base, candidate, common) for candidate in candidates]
    shared = {}
    for ours in base.benchmarks:
        found = (set(each.partners.get(ours.name, ({}, ours))[0]) for each in matched)
        rows = sorted(set(range(len(ours.ids))).intersection(*found))
        if rows:
            shared[ours.name] = rows, take(ours, rows)
    if not shared:
        labels = name_some(each.label for each in sources)
        raise PasskError(f"no problem is in all of {labels}. Leave out the source that is odd.")
    lineups = []
    for candidate, (partners, odd, notices) in zip(candidates, matched, strict=True):
        pairs = []
        for name, (rows, ours) in shared.items():
            where, theirs = partners[name]
            theirs = take(theirs, [where[row] for row in rows])
            pairs.append(PairedOutline(_shared_name(ours, theirs), ours, theirs))
        lineups.append(Lineup(base, candidate, tuple(pairs), tuple(notices), odd))
    return lineups


@dataclass
class _Matches:
    base: list[int] = field(default_factory=list)
    candidate: list[int] = field(default_factory=list)
    clashes: list[tuple[str, str]] = field(default_factory=list)
    """An id that means another problem on each side, and what differs."""
    other_golds: list[str] = field(default_factory=list)
    """Ids of the same problem, whose golds may or may not be spellings of one answer."""
    only_base: list[str] = field(default_factory=list)
    only_candidate: list[str] = field(default_factory=list)
    by_position: bool = False
    """Some pair rests on nothing but the problems' order."""
    against_ids: bool = False
    """The texts pair up, but an id that both sides use means another problem on each."""


class _Matched(NamedTuple):
    partners: dict[str, tuple[dict[int, int], BenchmarkOutline]]
    """By the base's benchmark: the candidate's row for each of its rows, and that benchmark."""
    odd: str
    """What only one side has."""
    notices: list[Notice]


def _match(base: Outline, candidate: Outline, common: bool) -> _Matched:
    labels = base.label, candidate.label
    benchmarks, odd = _pair_benchmarks(base, candidate)
    partners, notices = {}, []
    for ours, theirs in benchmarks:
        name = spoken(_shared_name(ours, theirs))
        matches = _match_problems(ours, theirs)
        if not matches.base and _has_texts(ours) and _has_texts(theirs):
            matches = _under_other_instructions(ours, theirs) or matches
        odd += [f"in {name}, {oddity}" for oddity in _oddities(matches, labels)]
        if matches.base:
            partners[ours.name] = dict(zip(matches.base, matches.candidate, strict=True)), theirs
            notices += _doubts(name, matches)
    listed = "; ".join(odd[:6]) + ("; and more" if len(odd) > 6 else "")
    if not partners:
        raise PasskError(
            f"{base.label} and {candidate.label} have no problem in common: {listed}. "
            "Check that both cover the same benchmark, with the same ids or prompts."
        )
    if odd and not common:
        raise PasskError(
            f"{base.label} and {candidate.label} cover different problems: {listed}. "
            "Complete the shorter one, pick benchmarks with -b, or pass --common to compare the "
            "problems that they share."
        )
    return _Matched(partners, listed, notices)


def _shared_name(ours: BenchmarkOutline, theirs: BenchmarkOutline) -> str:
    return theirs.name if ours.name == UNNAMED_BENCHMARK else ours.name


def _pair_benchmarks(
    base: Outline, candidate: Outline
) -> tuple[list[tuple[BenchmarkOutline, BenchmarkOutline]], list[str]]:
    ours, theirs = ({each.name: each for each in side.benchmarks} for side in (base, candidate))
    if len(ours) == len(theirs) == 1:
        first, second = base.benchmarks[0], candidate.benchmarks[0]
        # Tools name one benchmark differently; then the problems' texts must vouch for it.
        vouched = _has_texts(first) and _has_texts(second)
        if vouched or UNNAMED_BENCHMARK in (first.name, second.name):
            return [(first, second)], []
    for unnamed, named in ((base, candidate), (candidate, base)):
        names = [each.name for each in named.benchmarks]
        if [each.name for each in unnamed.benchmarks] == [UNNAMED_BENCHMARK] and (
            UNNAMED_BENCHMARK not in names
        ):
            raise PasskError(
                f"{unnamed.label} names no benchmark, and {named.label} has several: "
                f"{name_some(names)}. Pick one with -b, or give the first a `benchmark` column."
            )
    odd = [
        f"only {side.label} has {name_some(name for name in own if name not in other)}"
        for side, own, other in ((base, ours, theirs), (candidate, theirs, ours))
        if own.keys() - other.keys()
    ]
    return [(ours[name], theirs[name]) for name in ours if name in theirs], odd


def _oddities(matches: _Matches, labels: tuple[str, str]) -> list[str]:
    odd = [
        f"only {label} has {name_some(ids)}"
        for label, ids in zip(labels, (matches.only_base, matches.only_candidate), strict=True)
        if ids
    ]
    for part in ("text", "gold"):
        ids = [id for id, differing in matches.clashes if differing == part]
        if ids:
            odd.append(f"the {part} differs for {name_some(ids)}")
    return odd


def _doubts(name: str, matches: _Matches) -> list[Notice]:
    notices = []
    if matches.other_golds:
        message = (
            f"In {name}, the gold answers of {name_some(matches.other_golds)} are written "
            "differently on the two sides. Check that they mean the same."
        )
        notices.append(Notice("golds_differ", message))
    if matches.against_ids:
        message = (
            f"In {name}, the same id means another problem on each side, so the problems are "
            "paired by their texts."
        )
        notices.append(Notice("paired_by_text", message))
    if matches.by_position:
        message = (
            f"The problems of {name} share no ids or texts, so they are paired by their order. "
            "If they have ids or texts, name those with --id-column or --problem-column."
        )
        notices.append(Notice("paired_by_position", message))
    return notices


def _match_problems(base: BenchmarkOutline, candidate: BenchmarkOutline) -> _Matches:
    """By id, unless the texts know better: each tool numbers problems in its own way."""
    where = {id: index for index, id in enumerate(candidate.ids)}
    same_id = {index: where[id] for index, id in enumerate(base.ids) if id in where}
    natural = base.natural_ids and candidate.natural_ids
    if _has_texts(base) and _has_texts(candidate):
        by_id = _checked(base, candidate, same_id if natural else {})
        if len(by_id.base) == min(len(base.ids), len(candidate.ids)):
            return by_id
        by_text = _checked(base, candidate, _by_text(base, candidate))
        by_text.against_ids = any(part == "text" for _, part in by_id.clashes)
        return by_id if natural and len(by_id.base) >= len(by_text.base) else by_text
    if natural:
        return _checked(base, candidate, same_id)
    partners = same_id or _in_order(base, candidate)
    matches = _checked(base, candidate, partners)
    # Row numbers are as good as ids where the other side names its problems by just those.
    named = base.natural_ids or candidate.natural_ids
    ids_vouch = named and len(same_id) == len(base.ids) == len(candidate.ids)
    texts_vouch = all(_text(base, i) and _text(candidate, j) for i, j in partners.items())
    matches.by_position = not (ids_vouch or texts_vouch)
    return matches


def _under_other_instructions(
    base: BenchmarkOutline, candidate: BenchmarkOutline
) -> _Matches | None:
    """What all of a side's texts begin or end with is no part of the problems. That the prompts
    differ is found later, from the whole texts."""
    sides = []
    for side in (base, candidate):
        texts = [text.split() for text in side.texts or ()]
        start = _shared_words(texts)
        end = _shared_words([text[start:][::-1] for text in texts])
        sides.append(replace(side, texts=tuple(" ".join(x[start : len(x) - end]) for x in texts)))
    matches = _match_problems(*sides) if all(map(_has_texts, sides)) else None
    # What is left of two other sets of problems may be alike by chance.
    is_most = matches and 2 * len(matches.base) > min(len(base.ids), len(candidate.ids))
    return matches if is_most else None


def _shared_words(texts: Sequence[Sequence[str]]) -> int:
    """How many words all the texts begin with."""
    differing = (at for at, each in enumerate(zip(*texts, strict=False)) if len(set(each)) > 1)
    return next(differing, min(map(len, texts)))


def _has_texts(benchmark: BenchmarkOutline) -> bool:
    return benchmark.texts is not None and all(benchmark.texts)


def _text(benchmark: BenchmarkOutline, index: int) -> str:
    return benchmark.texts[index] if benchmark.texts else ""


def _checked(
    base: BenchmarkOutline, candidate: BenchmarkOutline, partners: dict[int, int]
) -> _Matches:
    matches = _Matches()
    for ours, theirs in sorted(partners.items()):
        _check_and_add(matches, base, ours, candidate, theirs)
    taken = set(partners.values())
    matches.only_base = [id for index, id in enumerate(base.ids) if index not in partners]
    matches.only_candidate = [id for index, id in enumerate(candidate.ids) if index not in taken]
    return matches


def _in_order(base: BenchmarkOutline, candidate: BenchmarkOutline) -> dict[int, int]:
    """Only golds can vouch for an order."""
    vouched = len(base.ids) == len(candidate.ids) and all(
        side.golds and all(side.golds) for side in (base, candidate)
    )
    return {index: index for index in range(len(base.ids))} if vouched else {}


def _check_and_add(
    matches: _Matches, base: BenchmarkOutline, ours: int, candidate: BenchmarkOutline, theirs: int
) -> None:
    id = base.ids[ours]
    texts = _text(base, ours), _text(candidate, theirs)
    golds = base.golds and base.golds[ours], candidate.golds and candidate.golds[theirs]
    confirmed = False
    if texts[0] and texts[1]:
        confirmed = texts[0] == texts[1] or _same_text(words(texts[0]), words(texts[1]))
        if not confirmed:
            matches.clashes.append((id, "text"))
            return
    if golds[0] and golds[1] and golds[0] != golds[1]:
        first, second = gold_key(golds[0]), gold_key(golds[1])
        if first != second:
            if not confirmed or (_is_plain(first) and _is_plain(second)):
                matches.clashes.append((id, "gold"))
                return
            matches.other_golds.append(id)
    matches.base.append(ours)
    matches.candidate.append(theirs)


def _by_text(base: BenchmarkOutline, candidate: BenchmarkOutline) -> dict[int, int]:
    """By text and gold; then what is left by text alone; then by one text inside the other."""
    left = [dict(enumerate(map(words, side.texts or ()))) for side in (base, candidate)]
    partners: dict[int, int] = {}

    def settle(found: dict[int, int]) -> None:
        partners.update(found)
        for ours, theirs in found.items():
            del left[0][ours], left[1][theirs]

    for with_gold in (True, False):
        ours, theirs = (
            _keyed(texts, side.golds if with_gold else None)
            for texts, side in zip(left, (base, candidate), strict=True)
        )
        settle({index: theirs[key] for key, index in ours.items() if key in theirs})
    if len(left[0]) * len(left[1]) <= _MOST_TEXT_SEARCHES:
        hits = [(i, j) for i, a in left[0].items() for j, b in left[1].items() if _same_text(a, b)]
        ours_hit, theirs_hit = Counter(i for i, _ in hits), Counter(j for _, j in hits)
        settle({i: j for i, j in hits if ours_hit[i] == theirs_hit[j] == 1})
    return partners


def _keyed(texts: dict[int, str], golds: tuple[str, ...] | None) -> dict[object, int]:
    """A repeated problem pairs by its turn."""
    turns: Counter[object] = Counter()
    keyed: dict[object, int] = {}
    for index, text in texts.items():
        key = text, golds and gold_key(golds[index])
        turns[key] += 1
        keyed[key, turns[key]] = index
    return keyed


def words(text: str) -> str:
    return " ".join(text.split())


def _same_text(first: str, second: str) -> bool:
    """Some tools store the whole prompt. That is the same problem, if not on the same terms."""
    short, long = (first, second) if len(first) <= len(second) else (second, first)
    start = long.find(short)
    if start < 0:
        return False
    end = start + len(short)
    edges = long[max(0, start - 1) : start + 1], long[end - 1 : end + 1]
    return not any(len(edge) == 2 and edge.isalnum() for edge in edges)


def gold_key(gold: str) -> Fraction | str:
    """The same for the usual spellings of one answer."""
    text = _TYPESETTING.sub("", gold.rpartition("####")[2]).replace("{,}", ",")
    text = _BRACED_CHARACTER.sub(r"\1", text.replace("dfrac", "frac").replace("tfrac", "frac"))
    if text.startswith("{") and text.endswith("}"):
        text = text[1:-1]
    if _NUMBER.fullmatch(text) and any(map(str.isdigit, text)):
        return Fraction(text.replace(",", ""))
    return text.strip("()").upper() if len(text.strip("()")) == 1 else text


def _is_plain(key: Fraction | str) -> bool:
    return isinstance(key, Fraction) or len(key) == 1
