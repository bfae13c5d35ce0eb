"""The math grader beside stock math-verify, on labelled cases and on real responses."""

import argparse
import json
import random
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.grader_data import RealResponse, grade_all, real_responses
from passk_eval.grading.grade import Attempt, Outcome
from passk_eval.grading.math.boxes import has_box

CASES = Path(__file__).resolve().parents[1] / "tests" / "grading" / "cases.jsonl"
GRADERS = ("math", "math-verify")
_ANSWER_BEGINS = re.compile(r"\\boxed|\nA: |(?i:final answer|answer is|answer\**:)")


def accepted(attempts: Sequence[Attempt], grader: str) -> list[bool]:
    return [grade.outcome is Outcome.CORRECT for grade in grade_all(list(attempts), grader)]


def on_cases() -> dict[str, Any]:
    cases = [json.loads(line) for line in CASES.read_text("utf-8").splitlines()]
    attempts = [Attempt(case["response"], case["gold"], case["finish_reason"]) for case in cases]
    expected = [case["expected"] for case in cases]
    figures: dict[str, Any] = {"right": sum(expected), "wrong": expected.count(False)}
    for grader in GRADERS:
        pairs = list(zip(expected, accepted(attempts, grader), strict=True))
        figures[grader] = {
            "false_accepts": pairs.count((False, True)),
            "false_rejects": pairs.count((True, False)),
        }
    return figures


def on_real(real: list[RealResponse], ours: list[bool], stock: list[bool]) -> dict[str, Any]:
    """Every answer that stock math-verify accepts is taken as right, which overstates the loss."""
    figures: dict[str, Any] = {}
    for kind, boxed in ("boxed", True), ("unboxed", False):
        pairs = [
            (by_stock, by_us)
            for each, by_stock, by_us in zip(real, stock, ours, strict=True)
            if has_box(each.attempt.response) == boxed
        ]
        lost, both = pairs.count((True, False)), pairs.count((True, True))
        figures[kind] = {
            "responses": len(pairs),
            "accepted_by_stock": both + lost,
            "lost": lost,
            "lost_share": round(lost / (both + lost), 4),
            "accepted_only_by_us": pairs.count((False, True)),
        }
    labelled = [(each.source_correct, by_us) for each, by_us in zip(real, ours, strict=True)]
    figures["source_labels"] = {
        "agree": labelled.count((True, True)) + labelled.count((False, False)),
        "accepted_only_by_source": labelled.count((True, False)),
        "accepted_only_by_us": labelled.count((False, True)),
    }
    return figures


def cut_before_answer(wrong: Sequence[Attempt], cuts: int, seed: int = 0) -> list[Attempt]:
    """Each response cut at random before its first box or answer statement, else its last line."""
    rng = random.Random(seed)
    attempts = []
    for attempt in wrong:
        text = attempt.response.rstrip()
        answer = _ANSWER_BEGINS.search(text)
        end = answer.start() if answer else text.rfind("\n")
        attempts += [
            attempt._replace(response=text[: rng.randrange(1, end)], finish_reason="length")
            for _ in range(cuts if end > 1 else 0)
        ]
    return attempts


def on_cut_off(wrong: list[Attempt]) -> dict[str, Any]:
    def count(attempts: list[Attempt], grader: str) -> dict[str, float]:
        hits = sum(accepted(attempts, grader))
        return {"cuts": len(attempts), "accepted": hits, "share": round(hits / len(attempts), 5)}

    cuts = cut_before_answer(wrong, 10, seed=1)
    return {
        "wrong_responses": len(wrong),
        "math": count(cuts, "math"),
        "math_without_finish_reason": count([a._replace(finish_reason=None) for a in cuts], "math"),
        "math-verify": count(cuts[::10], "math-verify"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    real = real_responses(parser.parse_args().data)
    ours, stock = (accepted([each.attempt for each in real], grader) for grader in GRADERS)
    # Wrong: no grader accepts the whole response.
    wrong = [
        each.attempt
        for each, by_us, by_stock in zip(real, ours, stock, strict=True)
        if not (each.source_correct or by_stock or by_us)
    ]
    figures = {
        "cases": on_cases(),
        "real_responses": on_real(real, ours, stock),
        "cut_off": on_cut_off(wrong),
    }
    text = json.dumps(figures, indent=2)
    Path("results/grader_accuracy.json").write_text(text + "\n")
    print(text)


if __name__ == "__main__":
    main()
