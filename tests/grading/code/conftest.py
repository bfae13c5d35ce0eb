import shutil

import pytest

from passk_eval.grading.catalog import grader_of
from passk_eval.grading.grade import Attempt
from passk_eval.options import Options
from tests.grading.judging import Grading

PROMPT = 'def add(a, b):\n    """The sum."""\n'
TEST = "def check(candidate):\n    assert candidate(1, 2) == 3\n    assert candidate(5, 7) == 12\n"


@pytest.fixture(autouse=True)
def needs_bubblewrap():
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")


@pytest.fixture(scope="session")
def one_worker():
    """So that each program follows the last in the same sandbox."""
    with Grading(grader_of("python", Options(time_limit=2)), workers=1) as queue:
        yield queue


@pytest.fixture
def grade(one_worker):
    """The grade of a response; by default, to the problem of adding two numbers."""

    def grade_one(response, problem=PROMPT, queue=one_worker, **details):
        details = details or {"test": TEST, "entry_point": "add"}
        attempt = Attempt(response, "", "stop", problem, details, "code", "1")
        return queue.submit([attempt]).result()[0]

    return grade_one
