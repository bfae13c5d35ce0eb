"""The size of the HTML report for 1,547 problems with long responses. The target is under 5 MB."""

import argparse
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.figures import save_figures
from passk_eval.analysis.comparison import Comparison, compare_pairing
from passk_eval.checks.pairing import pair_up
from passk_eval.criteria import Method
from passk_eval.evaluation import BenchmarkCounts, Evaluation, GradedSample, Ints
from passk_eval.report.comparison import comparison_document
from passk_eval.report.html import page_text
from passk_eval.tables.rows import read_rows

PROBLEMS = 1547
SAMPLES = 16
ESCAPED = "<&\x1b>𝔵" * 8000
"""Each character takes four or five bytes in the page."""
MATHS = r"$\frac{a_1}{b^2}$ " * 2000
"""Typeset, it takes eight times its length."""


def comparison(base: Ints, candidate: Ints, texts: Sequence[str]) -> Comparison:
    """Problems, golds, answers and responses are all cut from `texts`."""
    sides = (_evaluation(name, c, texts) for name, c in (("base", base), ("rl", candidate)))
    return compare_pairing(pair_up(*sides), [1, SAMPLES], Method())


def _evaluation(label: str, c: Ints, texts: Sequence[str]) -> Evaluation:
    def samples(name: str, ids: Collection[str] | None, text: bool) -> Iterator[GradedSample]:
        for id in ids or ():
            row = int(id.rpartition("/")[2])
            for index in range(SAMPLES):
                response = texts[(row + index) % len(texts)]
                outcome = "correct" if index < c[row] else "wrong"
                answer = f"{index}{response[:200]}"
                yield GradedSample(
                    benchmark=name,
                    id=id,
                    index=index,
                    outcome=outcome,
                    answer=answer,
                    response=response,
                )

    problems = [texts[row % len(texts)] for row in range(PROBLEMS)]
    counts = BenchmarkCounts(
        name="math",
        ids=tuple(f"test/intermediate_algebra/{row}" for row in range(PROBLEMS)),
        n=np.full(PROBLEMS, SAMPLES),
        c=c,
        texts=tuple(text[:2000] for text in problems),
        golds=tuple(text[:200] for text in problems),
    )
    return Evaluation(label=label, benchmarks=(counts,), samples=samples)


def all_flipped() -> tuple[Ints, Ints]:
    """The worst case: every problem is forgotten or gained, so each has an entry."""
    rows = np.arange(PROBLEMS)
    solved = 1 + rows % SAMPLES
    return solved * (rows % 3 > 0), solved * (rows % 3 == 0)


def _a_fifth_flipped() -> tuple[Ints, Ints]:
    """Few enough that each text is long, and enough to use up the whole budget."""
    base, candidate = all_flipped()
    return base, np.where(np.arange(PROBLEMS) % 5, base, candidate)


def _measure(base: Ints, candidate: Ints, texts: Sequence[str]) -> dict[str, Any]:
    compared = comparison(base, candidate, texts)
    started = time.process_time()
    size = len(page_text(comparison_document(compared)).encode())
    return {
        "forgotten_or_gained": int(((base > 0) != (candidate > 0)).sum()),
        "megabytes": round(size / 1e6, 2),
        "cpu_seconds": round(time.process_time() - started, 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    rows = read_rows(parser.parse_args().data / "responses" / "mip_reasoning.jsonl.gz")
    traces = sorted((row.values["response"] for row in rows), key=len)[-200:]
    rng = np.random.default_rng(0)
    rates = rng.beta(0.4, 0.6, PROBLEMS)
    figures = {
        "problems": PROBLEMS,
        "mean_response_characters": round(sum(map(len, traces)) / len(traces)),
        "same_rates": _measure(rng.binomial(SAMPLES, rates), rng.binomial(SAMPLES, rates), traces),
        "all_flipped": _measure(*all_flipped(), traces),
        "a_fifth_flipped_all_maths": _measure(*_a_fifth_flipped(), [MATHS]),
        "all_flipped_and_escaped": _measure(*all_flipped(), [ESCAPED]),
    }
    save_figures("report_size", figures)


if __name__ == "__main__":
    main()
