import json
from pathlib import Path

import pytest

from passk_eval.api.examples import show
from tests.fake_server import FakeServer

HOSTILE = "[bold red]x[/] \x1b[2J\x1b]0;title\x07 \u202e<b>"


def write(rows):
    Path("r.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return "r.jsonl"


@pytest.fixture
def source(cli):
    answers = {("a", "1"): "4 5 5 5 6 -", ("a", "2"): "4 4 4 4 4 4", ("b", "1"): "7 7 7 7 7 7"}
    return write(
        {
            "benchmark": benchmark,
            "id": id,
            "problem": f"Question {benchmark}{id}?",
            "gold": "4",
            "response": "Let me think" if answer == "-" else rf"Try {index}. \boxed{{{answer}}}",
            "finish_reason": "length" if answer == "-" else "stop",
        }
        for (benchmark, id), given in answers.items()
        for index, answer in enumerate(given.split())
    )


def test_the_listing_has_counts_and_commonest_answers(cli, source):
    out = cli("show", source).out
    assert ["1", "1/6", "4", "5", "(3)", "4*", "(1)", "6", "(1)"] in map(
        str.split, out.splitlines()
    )
    assert "--lone shows: a/1." in " ".join(out.split())
    assert "Try 0" not in out


def test_without_answers_the_listing_has_each_problem_s_text(cli):
    out = cli("show", write([{"problem": "What is " + "very " * 40, "correct": True}])).out
    [line] = (line for line in out.splitlines() if "1/1" in line)
    assert "What is very" in line and line.endswith("...") and len(line) <= 80


def test_one_problem_shows_its_responses_by_outcome(cli, source):
    out = cli("show", source, "a/1", "--responses", 2).out
    headings = [line for line in out.splitlines() if line.startswith("Sample")]
    assert headings == [
        "Sample 0: correct, read as 4",
        "Sample 1: wrong, read as 5",
        "Sample 2: wrong, read as 5",
        "Sample 5: unanswered, truncated",
    ]
    assert "6 samples: 1 correct, 4 wrong, 1 unanswered\n  | Question a1?" in out
    assert "--responses N" in out


def test_lone_shows_only_samples_that_alone_solve_a_problem(cli, source):
    [row] = cli("show", source, "--lone", "--format", "json").json["rows"]
    assert (row["benchmark"], row["id"], row["n"], row["c"]) == ("a", "1", 6, 1)
    assert [sample["response"] for sample in row["samples"]] == [r"Try 0. \boxed{4}"]


def test_an_outcome_is_followed_across_problems(cli, source):
    views = show(source, outcome="wrong", responses=1)
    assert [(v.benchmark, [s.answer for s in v.samples]) for v in views.rows] == [
        ("a", ["5"]),
        ("b", ["7"]),
    ]
    assert [view.c for view in views.rows] == [1, 0]
    assert "No problem" in cli("show", source, "--outcome", "timed_out").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["1"], "a/1, b/1"), (["22"], "Did you mean 2?"), (["--responses", "-1"], "0 or more")],
)
def test_refusals(cli, source, arguments, message):
    done = cli("show", source, *arguments)
    assert (done.code, done.out) == (2, "") and message in done.err


def test_counts_alone_can_be_listed(cli):
    source = write([{"id": 7, "n": 8, "c": 1}, {"id": 8, "n": 1, "c": 1}])
    assert "counts alone" in cli("show", source).out
    assert [row.id for row in show(source, lone=True).rows] == ["7"]
    assert "8 samples: 1 correct" in cli("show", source, "7.0").out
    assert cli("show", source, "--outcome", "wrong").code == 2


def test_a_long_response_keeps_its_end_and_full_keeps_all(cli):
    source = write([{"id": 1, "gold": "4", "response": "word " * 2000 + r"\boxed{4}"}])
    short = cli("show", source, 1).out
    assert "characters left out" in short and r"\boxed{4}" in short and len(short) < 2000
    assert cli("show", source, 1, "--full").out.count("word") == 2000


def test_hostile_text_stays_text(cli):
    response = f"{HOSTILE}\nSample 9: correct\n\\boxed{{{HOSTILE}}}"
    row = {"benchmark": HOSTILE, "id": HOSTILE, "problem": HOSTILE, "gold": "4"}
    source = write([row | {"response": response}, row | {"response": r"\boxed{4}"}])
    for arguments in ([], [HOSTILE], ["--lone"]):
        out = cli("show", source, *arguments).out
        assert "[bold red]x[/]" in out and not set(out) & set("\x1b\x07\u202e")
        assert "\nSample 9" not in out
    [listed] = cli("show", source, HOSTILE, "--format", "json").json["rows"]
    assert listed["samples"][1]["response"] == response


def test_a_checkpoint_is_shown_from_its_run_and_never_sampled(cli, checkpoints, sums):
    flags = [*sums, "-n", 8, "--backend", "transformers"]
    refused = cli("show", checkpoints[1], *flags)
    assert refused.code == 2 and not list(Path().glob("results/runs/*/**/*.parquet"))
    assert cli("generate", checkpoints[1], *flags).code == 0
    rows = cli("show", checkpoints[1], *flags, "--format", "json").json["rows"]
    assert [sum(row["outcomes"].values()) for row in rows] == [8] * 6
    [run] = Path("results/runs").iterdir()
    [row] = show(run, rows[0]["id"], responses=8).rows
    assert sorted(sample.index for sample in row.samples) == list(range(8))
    assert sum(sample.outcome == "correct" for sample in row.samples) == row.c == rows[0]["c"]


def test_an_episode_is_quoted_as_it_was_played(cli):
    Path("tasks.jsonl").write_text('{"id": 1, "problem": "List the files.", "answer": "ok"}\n')
    Path("runner.py").write_text(
        "def play(model):\n"
        "    messages = [{'role': 'assistant', 'content': 'ls $HOME/$USER'}]\n"
        "    return {'correct': model == 'base', 'messages': messages}\n"
    )
    server = FakeServer({"base": 1, "new": 0})
    flags = "--server", server.url, "-b", "tasks.jsonl", "--runner", "runner.py:play", "-n", 1
    try:
        assert cli("compare", "base", "new", *flags, "--html", "page.html").code == 0
    finally:
        server.stop()
    page = Path("page.html").read_text()
    assert "ls $HOME/$USER" in page and "<math" not in page
    assert "Add a problem's id" in cli("show", *Path("results/runs").glob("base*")).out
