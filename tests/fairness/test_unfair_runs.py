"""Runs of two models that are equally able, which met other terms or a server that misbehaved."""

import shutil
from pathlib import Path

import pytest

from tests.fairness.cases import assert_refused, codes, write_problems
from tests.fake_server import Answer, completion
from tests.stored_runs import parts_of, run_folders, samples_of


def export(cli, source):
    path = Path(f"{Path(source).name}-counts.jsonl")
    path.write_text(cli("score", source, "-k", 1, "--format", "counts").out)
    return path


def chat(system):
    def row(number):
        turns = {"system": system, "user": f"Say {number}."}
        return {"problem": [{"role": role, "content": text} for role, text in turns.items()]}

    return row


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        (lambda _: {}, lambda i: {"problem": f"Say {i}. Hint: do."}, "text differs"),
        (chat("Be brief."), chat("Hint: be right."), "prompt differs"),
        (lambda _: {}, lambda _: {"relative_tolerance": 0.05}, "relative_tolerance"),
    ],
)
def test_a_problem_file_that_was_edited_between_the_runs(gate, sample, cli, before, after, cause):
    write_problems(before)
    base = sample("base")
    write_problems(after)
    twin = sample("twin")
    assert_refused(gate(base, twin), cause)
    assert gate(base, twin, "--allow-mismatch").code == 0
    assert_refused(gate(export(cli, base), twin), cause)
    assert_refused(gate(export(cli, base), export(cli, twin)), cause)


def test_an_edited_gold_shows_in_exported_counts(gate, sample, cli):
    base = export(cli, sample("base"))
    write_problems(lambda number: {"gold": str(number + 1)})
    assert_refused(gate(base, sample("twin")), "gold answer differs")


def test_a_column_that_no_grader_reads_may_change(gate, sample):
    base = sample("base")
    write_problems(lambda number: {"difficulty": number})
    assert gate(base, sample("better")).code == 0


def test_b_checks_the_content_of_a_problem_file(gate, sample):
    sides = sample("base"), sample("better")
    assert gate(*sides, "-b", "say.jsonl").code == 0
    write_problems(lambda number: {"gold": "1"} if number == 103 else {})
    assert_refused(gate(*sides, "-b", "say.jsonl"), "has changed", "p103")
    assert gate(*sides, "-b", "say").code == 0


def test_a_plug_in_whose_data_file_was_edited(gate, sample, server):
    Path("judge.py").write_text(
        "from pathlib import Path\n"
        "def grade(response, gold):\n"
        "    slack = int(Path(__file__).with_name('slack').read_text())\n"
        "    return int(response.partition('{')[2][:-1]) - int(gold) <= slack\n"
    )
    grader = "--grader", "judge.py:grade"
    Path("slack").write_text("0")
    base = sample("base", *grader)
    Path("slack").write_text("1")
    twin = sample("twin", *grader)
    assert_refused(gate(base, twin), "plug-in", "--grader")
    assert gate(base, twin, *grader).code == 1
    served = "--server", server.url, "-b", "say.jsonl", "-n", 12, "--out", base, "--resume"
    assert gate("base", "twin", *served, *grader).code == 1


def test_a_request_field_on_one_side(gate, sample):
    sides = sample("base"), sample("twin", "--request-field", "repetition_penalty=1.5")
    assert_refused(gate(*sides), "repetition_penalty", "1.5")


def test_other_temperatures_in_exported_counts(gate, sample, cli):
    base, better = sample("base"), sample("better", "--temperature", 0.3)
    assert_refused(gate(export(cli, base), export(cli, better)), "temperature", "0.3")
    assert_refused(gate(base, export(cli, better)), "temperature", "0.3")


FAILURES = [("", "stop", 0), ("Let me", "cancelled", 2), ("So", "insufficient_system_resource", 1)]


def failing(server, failure):
    def script(body, tries):
        fails = body["model"] == "base" and "Say 103" in body["messages"][-1]["content"]
        return Answer(completion(body, *failure)) if fails else None

    server.script = script


@pytest.mark.parametrize("failure", FAILURES)
def test_a_server_that_keeps_failing_stops_the_gate(gate, server, failure):
    failing(server, failure)
    flags = "-b", write_problems(), "-n", 4, "--server", server.url, "--retry-for", 0
    finished = gate("base", "twin", *flags)
    assert finished.code == 2 and "unexpected" not in finished.err
    assert (failure[1] if failure[0] else "no tokens") in finished.err


@pytest.mark.parametrize("failure", FAILURES)
def test_failures_that_the_first_release_stored_as_wrong(gate, sample, failure):
    (run,) = run_folders(sample("base"))
    frame = samples_of(run, "say")
    frame.loc[::5, ["response", "finish_reason", "tokens"]] = failure
    for folder in ("samples", "grades"):
        shutil.rmtree(run / "say" / folder)
    (run / "say" / "totals.json").unlink()
    (run / "say" / "samples").mkdir()
    frame.to_parquet(run / "say" / "samples" / "1-0123456789abcdef.parquet", index=False)
    assert_refused(gate(run, sample("twin")), "gave up")


@pytest.mark.parametrize(("says", "counts"), [("length", True), ("stop", True), ("length", False)])
def test_a_server_that_cuts_replies_below_the_budget(gate, sample, server, says, counts):
    def script(body, _):
        answer = server.properly(body)
        if body["model"] == "base" and answer.body["usage"]["completion_tokens"] >= 700:
            answer = Answer(
                completion(body, f"{body['seed']:020}" + "Let me think" * 200, says, 700)
            )
        if not counts:
            del answer.body["usage"]
        return answer

    server.script = script
    finished = gate(sample("base"), sample("twin"))
    assert_refused(finished, "were cut", "budget of 8,192", "700 tokens" if counts else "short")


def test_replies_that_end_at_the_budget_are_no_fault(gate, sample, server):
    server.script = lambda body, _: (
        Answer(completion(body, "Let me", "length", 8192)) if body["seed"] % 7 == 0 else None
    )
    assert gate(sample("base"), sample("better")).code == 0


@pytest.mark.parametrize("test", ["calibrated", "sequential"])
def test_replicas_that_each_repeat_one_text(gate, server, test):
    def script(body, _):
        replica = body["seed"] % 4
        return server.properly(body, f"{body['model']} {body['messages'][-1]} {replica}")

    server.rates["twin"], server.script = 0.45, script
    flags = "-b", write_problems(), "-n", 24, "--server", server.url, "--test", test
    budget = ["--budget", 600, "--min-gain", 20] * (test == "sequential")
    assert_refused(gate("base", "twin", *flags, *budget), "repeats 4 distinct texts", "cache")


def test_another_runs_parts_are_refused_by_name_and_kept(gate, sample):
    (better,), base = run_folders(sample("better")), sample("base")
    (twin,) = run_folders(sample("twin"))
    foreign = [part.name for part in parts_of(better, "say")]
    shutil.copytree(better / "say", twin / "say", dirs_exist_ok=True)
    before = parts_of(twin, "say")
    assert_refused(gate(base, twin), foreign[0], "another run")
    assert parts_of(twin, "say") == before


def test_another_dtype_is_named_beside_the_verdict(cli, checkpoints, sums, engine):
    for dtype in ("float32", "bfloat16"):
        flags = *sums, "-n", 4, "-E", f"dtype={dtype}", "--out", dtype
        assert cli("generate", checkpoints[0], *flags).code == 0
    finished = cli(
        "gate", "float32", "bfloat16", "-k", 1, "--test", "calibrated", "--format", "json"
    )
    assert finished.code == 1 and "engine_differs" in codes(finished)
    assert "dtype" in finished.out and "bfloat16" in finished.out


def test_two_versions_of_a_grader_never_meet(gate, sample, cli, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("passk_eval.grading.math.verdict.VERSION", 0)
        base = sample("base")
        exported = export(cli, base)
    better = sample("better")
    regraded = gate(base, better)
    assert regraded.code == 0 and "Grading" in regraded.err
    assert_refused(gate(exported, better, "--allow-mismatch"), "grader version", "Export")


@pytest.mark.parametrize("flags", [[], ["--stop-after", 4]])
def test_cut_offs_at_the_default_budget_in_runs_and_their_counts(gate, sample, server, cli, flags):
    server.rates.update(base=0.75, twin=0.75)
    server.script = lambda body, _: (
        Answer(completion(body, f"Let {body['seed']}", "length", 8192))
        if body["model"] == "base" and body["seed"] % 5 < 3
        else None
    )
    sides = sample("base", *flags, n=20), sample("twin", *flags, n=20)
    for sources in (sides, [export(cli, side) for side in sides]):
        assert_refused(gate(*sources), "nobody chose")
        assert gate(*sources, "--max-tokens", 8192).code == 0
