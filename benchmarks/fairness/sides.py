"""One side of a comparison, sampled fairly or with a fault, as the readers would hand it over."""

import zlib
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from passk_eval.evaluation import BenchmarkCounts, Evaluation, Flags, Ints
from passk_eval.grading.grade import Outcome
from passk_eval.samples.arrangement import Arrangement, Rows, arrangement_notices
from passk_eval.samples.table import AT_LIMIT, CODES, STOPPED, SampleTable, sums
from passk_eval.stats.estimators import Floats

Random = np.random.Generator
BUDGET = 8192


@dataclass(frozen=True)
class Samples:
    """Problem by problem."""

    n: Ints
    correct: Flags
    arrangement: Arrangement = Arrangement()  # noqa: RUF009
    texts: NDArray[np.integer] | None = None
    long: bool = False
    tokens: NDArray[np.int32] | None = None
    cut: Flags | None = None
    says_cut: bool = True
    budget: int | None = None

    def evaluation(self, label: str) -> Evaluation:
        n, correct = self.n, self.correct
        outcome = np.where(correct, CODES[Outcome.CORRECT], CODES[Outcome.WRONG]).astype(np.int8)
        table = SampleTable(n=n, outcome=outcome)
        if self.texts is not None:
            text_bytes = np.full(len(correct), 1000 if self.long else 10, np.int32)
            table = replace(table, text_hash=self.texts.astype(np.uint32), text_bytes=text_bytes)
        if self.tokens is not None and self.cut is not None:
            outcome[self.cut & ~correct] = CODES[Outcome.UNANSWERED]
            finish = np.where(self.cut & self.says_cut, AT_LIMIT, STOPPED).astype(np.int8)
            table = replace(
                table, tokens=self.tokens, finish=finish, failures=(Outcome.UNANSWERED,)
            )
        counts = BenchmarkCounts(
            name="simulated",
            ids=tuple(map(str, range(len(n)))),
            n=n,
            c=sums(n, correct),
            health=table.health(),
            conditions={"max_tokens": self.budget} if self.budget else {},
        )
        rows = Rows(n, correct, self.arrangement.starts(n), self.arrangement)
        notices = tuple(arrangement_notices(label, [rows]))
        return Evaluation(label=label, benchmarks=(counts,), notices=notices)


def generator(*names: object) -> Random:
    return np.random.default_rng(zlib.crc32(repr(names).encode()))


def shifted(rates: Floats, logits: float | Floats) -> Floats:
    odds = rates * np.exp(logits)
    return odds / (odds + 1 - rates)


def even(rng: Random, rates: Floats, n: int | Ints) -> Samples:
    sizes = np.broadcast_to(n, len(rates)).astype(np.int64)
    return Samples(sizes, rng.random(sizes.sum()) < np.repeat(rates, sizes))


def any_n(rng: Random, rates: Floats, n: int) -> Samples:
    return even(rng, rates, rng.integers(max(1, n // 8), n + 1, len(rates)))


def some_short(rng: Random, rates: Floats, n: int) -> Samples:
    return even(rng, rates, np.where(rng.random(len(rates)) < 0.2, n // 4, n))


def _grid(rng: Random, rates: Floats, n: int) -> Flags:
    return rng.random((len(rates), n)) < rates[:, None]


def in_finishing_order(
    rng: Random, rates: Floats, n: int, lost: float, *, at_random: bool = False
) -> Samples:
    """Wrong answers take 1.8 times as long. The slowest share is lost, or any such share."""
    correct = _grid(rng, rates, n)
    times = rng.lognormal(0.6 * ~correct, 0.6)
    order = np.argsort(times)
    correct, times = np.take_along_axis(correct, order, 1), np.sort(times)
    kept = rng.random(times.shape) >= lost if at_random else times <= np.quantile(times, 1 - lost)
    kept[:, 0] = True
    return Samples(kept.sum(axis=1), correct[kept], Arrangement(interleaved=True))


def cut_short_counts(rng: Random, rates: Floats, n: int, lost: float) -> Samples:
    return replace(in_finishing_order(rng, rates, n, lost), arrangement=Arrangement())


def shuffled(rng: Random, rates: Floats, n: int) -> Samples:
    return replace(any_n(rng, rates, n), arrangement=Arrangement(interleaved=True))


def stopped(rng: Random, rates: Floats, n: int, after: int, *, on: bool = True) -> Samples:
    """In batches of 8, until `after` samples are right, or wrong."""
    correct = _grid(rng, rates, n)
    enough = np.cumsum(correct == on, axis=1)[:, 7::8] >= after
    sizes = np.where(enough.any(axis=1), 8 * (enough.argmax(axis=1) + 1), n)
    return Samples(sizes, correct[np.arange(n) < sizes[:, None]])


def seeds(rng: Random, rates: Floats, n: int, files: int, spread: float = 0) -> Samples:
    """The seeds' logits are evenly spaced, with this standard deviation."""
    steps = np.linspace(-1, 1, files)
    each = [_grid(rng, shifted(rates, x), n // files) for x in spread * steps / steps.std()]
    sizes = np.full(len(rates), n // files * files)
    return Samples(sizes, np.hstack(each).ravel(), Arrangement([n // files] * files))


def written_twice(rng: Random, rates: Floats, n: int, *, in_order: bool) -> Samples:
    twice = np.tile(_grid(rng, rates, n // 2), 2)
    twice = twice if in_order else rng.permuted(twice, axis=1)
    return Samples(np.full(len(rates), n), twice.ravel())


def few_answers(rng: Random, rates: Floats, n: int, wrong: int, wordings: int) -> Samples:
    """A model with so many wrong answers and ways to put an answer, all equally likely."""
    side = even(rng, rates, n)
    answers = np.where(side.correct, 0, rng.integers(1, wrong + 1, len(side.correct)))
    return replace(side, texts=answers * wordings + rng.integers(wordings, size=len(answers)))


def favourite_texts(rng: Random, rates: Floats, n: int, *, long: bool) -> Samples:
    """A model whose texts follow Zipf's law, with half to all of its samples unique."""
    side = even(rng, rates, n)
    ranks = rng.zipf(1.15 if long else 2, len(side.correct)) % (1 << 30)
    return replace(side, texts=2 * ranks + side.correct, long=long)


def cached(rng: Random, rates: Floats, n: int, texts: int, hits: float = 1) -> Samples:
    """A share `hits` of the requests get one of so many long texts that were drawn once."""
    which = rng.integers(texts, size=(len(rates), n))
    which = np.where(rng.random(which.shape) < hits, which, texts + np.arange(n))
    correct = np.take_along_axis(_grid(rng, rates, texts + n), which, 1)
    return Samples(np.full(len(rates), n), correct.ravel(), texts=which.ravel(), long=True)


def with_lengths(
    rng: Random, rates: Floats, n: int, *, cut: float = 0, typical: int = 1000, known: bool = True
) -> Samples:
    """A share `cut` meets a ceiling below the budget. With a `known` budget it says "stop"."""
    side = even(rng, rates, n)
    tokens = np.ceil(rng.lognormal(np.log(typical) + 0.4 * ~side.correct, 0.7))
    ceiling = min(BUDGET, int(np.quantile(tokens, 1 - cut))) if cut else BUDGET
    over = tokens >= ceiling
    return replace(
        side,
        correct=side.correct & ~over,
        tokens=np.minimum(tokens, ceiling).astype(np.int32),
        cut=over,
        says_cut=not (cut and known),
        budget=BUDGET if known else None,
    )
