import json
import shutil
import sys

import pytest

from passk_eval import Options, score
from passk_eval.errors import PasskError
from passk_eval.grading.catalog import find_grader
from passk_eval.grading.grade import Attempt, Grade, Outcome
from tests.grading.judging import Grading

ATTEMPT = Attempt("text", "gold", "stop", "problem?", {"level": 3}, "mine", "7")


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def write_grader(source):
        (tmp_path / "my_reward.py").write_text(source)
        return f"{tmp_path / 'my_reward.py'}:f"

    yield write_grader
    sys.modules.pop("my_reward", None)


@pytest.mark.parametrize(
    ("parameters", "check"),
    [
        ("response, gold", "(response, gold) == ('text', 'gold')"),
        ("gold, response", "(response, gold) == ('text', 'gold')"),
        ("a, b, /", "(a, b) == ('text', 'gold')"),
        ("completion, answer", "(completion, answer) == ('text', 'gold')"),
        ("response", "response == 'text'"),
        ("response, gold, *, problem, details", "problem == 'problem?' and details['level'] == 3"),
        ("solution_str, ground_truth, method='strict'", "method + ground_truth == 'strictgold'"),
        (
            "data_source, solution_str, ground_truth, extra_info=None",
            "(data_source, solution_str, extra_info) == ('mine', 'text', {'level': 3})",
        ),
        ("solution_str, **others", "others['ground_truth'] + others['data_source'] == 'goldmine'"),
    ],
)
def test_arguments_are_passed_by_their_names(write, parameters, check):
    grader = find_grader(write(f"def f({parameters}): return {check}"))
    assert grader.read(ATTEMPT).grade.outcome is Outcome.CORRECT


def test_verl_arguments_come_from_the_details_where_there_are_any(write):
    source = "def f(data_source, solution_str, extra_info): return data_source + extra_info == 'ab'"
    attempt = Attempt("", "", details={"data_source": "a", "extra_info": "b"})
    assert find_grader(write(source)).read(attempt).grade.outcome is Outcome.CORRECT


@pytest.mark.parametrize(
    ("result", "grade"),
    [
        ("1.0", Grade(Outcome.CORRECT)),
        ("__import__('numpy').bool_(True)", Grade(Outcome.CORRECT)),
        ("0", Grade(Outcome.WRONG)),
        ("-1.0", Grade(Outcome.WRONG)),
        ("{'score': 1}", Grade(Outcome.CORRECT)),
        ("{'score': 0.4, 'acc': True, 'pred': 12}", Grade(Outcome.CORRECT, "12")),
        ("{'score': 1.0, 'acc': False}", Grade(Outcome.WRONG)),
        ("{'correct': False, 'answer': None}", Grade(Outcome.UNANSWERED)),
    ],
)
def test_results(write, result, grade):
    assert (
        find_grader(write(f"def f(response, gold): return {result}")).read(ATTEMPT).grade == grade
    )


@pytest.mark.parametrize(
    "result", ["None", "0.5", "2", "'False'", "(False, True)", "float('nan')", "{'reward': 'x'}"]
)
def test_an_ambiguous_result_is_an_error(write, result):
    with pytest.raises(PasskError, match=r"problem 7 .benchmark mine.*neither right nor wrong"):
        find_grader(write(f"def f(response, gold): return {result}")).read(ATTEMPT)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def g(response, gold): pass", "no function named f. It has: g"),
        ("import no_such_module", r"failed to load: ModuleNotFoundError.*line 1"),
        ("def f(x, y, z): pass", r"takes \(x, y, z\)"),
        ("def f(): pass", r"takes \(\)"),
        ("def f(:", "cannot be read"),
    ],
)
def test_a_broken_file_is_refused_before_any_sample(write, source, message):
    with pytest.raises(PasskError, match=message), Grading(find_grader(write(source))) as pool:
        pool.check_golds([ATTEMPT])


@pytest.mark.parametrize("fault", ["1 / 0", "raise SystemExit"])
def test_a_grader_that_raises_is_an_error(write, fault):
    spec = find_grader(write(f"def f(response, gold):\n    {fault}"))
    message = r"failed on problem 7 .benchmark mine.*my_reward.py, line 2"
    with Grading(spec) as pool, pytest.raises(PasskError, match=message):
        pool.submit([ATTEMPT] * 5).result()


def test_a_grader_may_print_set_alarms_await_and_import_its_neighbours(write, tmp_path, capfd):
    (tmp_path / "rules.py").write_text("def same(a, b): return a == b")
    name = write(
        "import signal\nfrom rules import same\n"
        "async def f(response, gold):\n"
        "    signal.signal(signal.SIGALRM, print)\n"
        "    print('thinking', flush=True)\n"
        "    return same(response, gold)"
    )
    with Grading(find_grader(name), workers=2) as pool:
        grades = pool.submit([Attempt(str(n % 2), "1") for n in range(40)]).result()
    assert [grade.outcome for grade in grades] == [Outcome.WRONG, Outcome.CORRECT] * 20
    assert capfd.readouterr().out == ""


def test_identity_follows_content_and_not_the_path(write, tmp_path):
    (tmp_path / "rules.py").write_text("LIMIT = 1")
    name = write("from rules import LIMIT\ndef f(response, gold): return True")
    first = find_grader(name).identity()
    copy = shutil.copytree(tmp_path, tmp_path / "elsewhere")
    assert find_grader(f"{copy / 'my_reward.py'}:f").identity() == first
    (tmp_path / "rules.py").write_text("LIMIT = 2")
    assert find_grader(name).identity() != first
    assert find_grader("math").identity() != find_grader("math", boxed_only=True).identity()


@pytest.mark.parametrize(
    ("name", "message"), [("gone.py:f", "there is no file"), ("mine.py", "names no function")]
)
def test_a_bad_name_is_refused(name, message):
    with pytest.raises(PasskError, match=message):
        find_grader(name).identity()


@pytest.mark.parametrize("target", ["", "aime24="])
def test_details_are_the_same_whether_it_is_named_for_one_benchmark_or_all(write, tmp_path, target):
    row = {
        "data_source": "HuggingFaceH4/aime_2024",
        "prompt": [{"role": "user", "content": "2+2?"}],
        "reward_model": {"ground_truth": "4"},
        "extra_info": {"level": 3},
        "responses": ["4"],
    }
    (tmp_path / "verl.jsonl").write_text(json.dumps(row))
    name = write("def f(response, details): return details['extra_info'] == {'level': 3}")
    scores = score(tmp_path / "verl.jsonl", k=[1], options=Options(grader=target + name))
    assert [(row.benchmark, row.estimate) for row in scores.rows] == [("aime24", 1.0)]
