"""python -m benchmarks.fairness [--trials N]: writes results/fairness.json."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from benchmarks.fairness import sides
from benchmarks.fairness.sides import Random, Samples, generator, shifted
from benchmarks.figures import save_figures
from passk_eval.analysis.gate import judge
from passk_eval.checks import check
from passk_eval.checks.pairing import PairedBenchmark, Pairing, pair_up
from passk_eval.criteria import Criteria
from passk_eval.errors import PasskError
from passk_eval.notices import Effect
from passk_eval.selection import take
from passk_eval.stats.estimators import Floats

Sampler = Callable[[Random, Floats, int], Samples]

RATES: dict[str, Callable[[Random, int], Floats]] = {
    "mixed": lambda rng, size: rng.beta(0.6, 0.8, size),
    "rare": lambda rng, size: rng.beta(0.25, 4, size),
    "alike": lambda rng, size: rng.beta(20, 30, size),
}
SIZES = [(30, 16), (30, 64), (30, 256), (200, 64)]
"""Problems, and n."""
GAIN = 0.5
"""In logits: about 8 points where rates are mixed."""
CRITERIA = Criteria(k=1, test="calibrated")

FAIR: dict[str, dict[str, Sampler]] = {
    "n depends on the outcome": {
        "any n from an eighth up": sides.any_n,
        "a fifth of the problems have a quarter": sides.some_short,
    },
    "finishing order": {
        "shuffled rows, uneven n": sides.shuffled,
        "finishing order, complete": partial(sides.in_finishing_order, lost=0),
    },
    "training seeds": {
        f"{files} sampling seeds": partial(sides.seeds, files=files) for files in (2, 4, 16)
    },
    "rows written twice": {"one n": sides.even},
    "cached replies": {
        "one right and one wrong text": partial(sides.few_answers, wrong=1, wordings=1),
        "four letters": partial(sides.few_answers, wrong=3, wordings=1),
        "two answers in three wordings": partial(sides.few_answers, wrong=1, wordings=3),
        "short texts, by Zipf's law": partial(sides.favourite_texts, long=False),
        "long texts, by Zipf's law": partial(sides.favourite_texts, long=True),
    },
    "cut replies": {
        "budget recorded": sides.with_lengths,
        "short replies": partial(sides.with_lengths, typical=40),
        "budget not recorded": partial(sides.with_lengths, known=False),
    },
}
HARDEST_FAIR = {
    "finishing order, a fifth lost at random": partial(
        sides.in_finishing_order, lost=0.2, at_random=True
    )
}
"""Only the size of a possible bias tells this from a job that was cut short."""

FAULTS: dict[str, tuple[Callable[..., Samples], str, list[Any]]] = {
    "job cut short, rows in order": (
        sides.in_finishing_order,
        "lost",
        [0.2, 0.1, 0.05, 0.02, 0.01],
    ),
    "job cut short, counts only": (
        sides.cut_short_counts,
        "lost",
        [0.2, 0.1, 0.05, 0.02, 0.01],
    ),
    "stopped on right answers": (sides.stopped, "after", [4, 16, 32, 48]),
    "stopped on wrong answers": (partial(sides.stopped, on=False), "after", [4, 16, 32, 48]),
    "three training seeds": (partial(sides.seeds, files=3), "spread", [0.4, 0.3, 0.2, 0.1, 0.07]),
    "unnumbered verdicts twice": (sides.written_twice, "in_order", [True, False]),
    "cache of several texts": (sides.cached, "texts", [2, 4, 16, 32, 64, 128]),
    "cache that sometimes hits": (partial(sides.cached, texts=4), "hits", [0.8, 0.5, 0.3, 0.2]),
    'cut, but says "stop"': (sides.with_lengths, "cut", [0.1, 0.05, 0.02, 0.01, 0.005]),
    "cut, budget not recorded": (
        partial(sides.with_lengths, known=False),
        "cut",
        [0.1, 0.05, 0.02, 0.01, 0.005],
    ),
}


def paired(base: Samples, candidate: Samples) -> Pairing:
    ours, theirs = base.evaluation("base"), candidate.evaluation("candidate")
    pair = PairedBenchmark("simulated", ours.benchmarks[0], theirs.benchmarks[0])
    return Pairing(ours, theirs, (pair,), ())


def is_suspect(pairing: Pairing) -> bool:
    return any(x.effect is not Effect.NONE or x.kind.retest for x in check(pairing))


def is_refused(pairing: Pairing) -> bool:
    if not is_suspect(pairing):
        return False
    try:
        judge(pairing, CRITERIA)
    except PasskError:
        return True
    return False


def false_refusals(name: str, sample: Sampler, trials: int) -> dict[str, float]:
    """In percent, by rates and size. Both sides are of this kind, and the candidate is better."""
    found = {}
    for (kind, draw), (problems, n) in product(RATES.items(), SIZES):
        rng, refused = generator(name, kind, problems, n), 0
        for _ in range(trials):
            rates = draw(rng, problems)
            refused += is_refused(
                paired(sample(rng, rates, n), sample(rng, shifted(rates, GAIN), n))
            )
        found[f"{kind}, {problems} x {n}"] = round(100 * refused / trials, 2)
    return found


def power(name: str, trials: int) -> list[dict[str, Any]]:
    """For equal checkpoints with mixed rates at n=64, of which the candidate has the fault."""
    fault, parameter, values = FAULTS[name]
    is_fair = {"cut": 0} if parameter == "cut" else None
    rows = []
    for problems, value in product((30, 200), values):
        rng, found, bias = generator(name, problems, value), 0, 0.0
        for _ in range(trials):
            rates = RATES["mixed"](rng, problems)
            base = fault(rng, rates, 64, **is_fair) if is_fair else sides.even(rng, rates, 64)
            pairing = paired(base, fault(rng, rates, 64, **{parameter: value}))
            found += is_suspect(pairing)
            bias += float(pairing.benchmarks[0].counts.differences(1).mean())
        percentages = {"found": 100 * found / trials, "bias": round(100 * bias / trials, 1)}
        rows.append({"problems": problems, parameter: value, **percentages})
    return rows


def with_common(trials: int, problems: int, lost: float, *, at_random: bool) -> float:
    """How often, in percent, `--common` doubts a candidate with one sample that lacks problems."""
    rng, found = generator("common", problems, lost, at_random), 0
    for _ in range(trials):
        rates = RATES["mixed"](rng, problems)
        base, candidate = (sides.even(rng, rates, 1).evaluation(label) for label in "ab")
        (counts,) = candidate.benchmarks
        times = rng.lognormal(0 if at_random else 0.6 * (1 - counts.c), 0.6, problems)
        kept = take(counts, np.argsort(times)[: round((1 - lost) * problems)].tolist())
        found += is_suspect(pair_up(base, replace(candidate, benchmarks=(kept,)), common=True))
    return 100 * found / trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200, help="for each kind and size")
    trials = parser.parse_args().trials
    save_figures(
        "fairness",
        {
            "trials": trials,
            "false_refusals": {
                check: {name: false_refusals(name, each, trials) for name, each in kinds.items()}
                for check, kinds in FAIR.items()
            },
            "hardest_fair": {
                name: false_refusals(name, each, trials // 5) for name, each in HARDEST_FAIR.items()
            },
            "missing_problems": {
                f"{lost:.0%} of {size}": {
                    "at random": with_common(trials, size, lost, at_random=True),
                    "the slowest": with_common(trials // 5, size, lost, at_random=False),
                }
                for size, lost in product((200, 1000), (0.1, 0.3))
            },
            "power": {name: power(name, trials // 5) for name in FAULTS},
        },
    )


if __name__ == "__main__":
    main()
