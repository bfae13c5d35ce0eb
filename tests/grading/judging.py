"""Short ways to grade, for tests."""

from passk_eval.grading.grade import Attempt, Outcome
from passk_eval.grading.math import verdict
from passk_eval.grading.pool import GradingPool


class Grading:
    """A pool that always uses one grader."""

    def __init__(self, grader, workers=None):
        self.grader, self.pool = grader, GradingPool(workers)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.pool.close()

    def submit(self, attempts):
        return self.pool.submit(self.grader, attempts)

    def check_golds(self, attempts):
        self.pool.check_golds(self.grader, attempts)


def grade(response, gold, finish_reason="stop", *, boxed_only=False, problem="", **details):
    """The math grader run in this process, for input that is known to be harmless."""
    attempt = Attempt(response, gold, finish_reason, problem, details)
    result, _, pair = verdict.read_answer(attempt, boxed_only)
    if pair is None:
        return result
    return result._replace(outcome=verdict.judge_without_sympy(pair) or verdict.judge(pair))


def accepts(gold, answer, **details):
    return grade(rf"So we get $\boxed{{{answer}}}$.", gold, **details).outcome is Outcome.CORRECT
