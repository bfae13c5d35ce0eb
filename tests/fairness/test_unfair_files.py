"""Result files on which the candidate is no better, or was not shown to be."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import passk_eval
from tests.conftest import SHARED
from tests.fairness.cases import (
    GAIN,
    GATE,
    RATES,
    assert_refused,
    codes,
    counts,
    in_finishing_order,
    responses,
    stopped,
    verdicts,
    verl,
    write,
)


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("repeated-rows", "written twice"),
        ("own-verdicts", "own verdicts"),
        ("cut-short", "cut short"),
        ("stopped-in-batches", "stopped on right"),
        ("other-system-prompt", "system: Be brief"),
        ("lone-source", "tiny benchmark misc"),
        ("training-seeds", "passk-eval study"),
    ],
)
def test_the_known_cases(gate, cli, case, cause):
    if not (sides := sorted((SHARED / "faults" / "gate" / case).glob("*"))):
        pytest.skip("the cases in ../shared/faults are absent")
    assert_refused(gate(*sides), cause)
    warned = cli("compare", *sides, "-k", 1, "--format", "json").json["warnings"]
    assert any(cause in warning["message"] for warning in warned)


def numbered(rows, n=32):
    return [row | {"sample": place % n} for place, row in enumerate(rows)]


def shuffled(rows):
    return [rows[place] for place in np.random.default_rng(0).permutation(len(rows))]


@pytest.mark.parametrize(
    "doubled",
    [
        lambda rows: numbered(rows) * 2,
        lambda rows: numbered(rows) + numbered(rows)[:50],
        lambda rows: rows * 2,
        lambda rows: (rows * 2)[:-1],
        lambda rows: [row for row in rows for _ in range(3)],
        lambda rows: counts(rows * 2),
        lambda rows: shuffled(responses(rows) * 2),
    ],
)
def test_rows_written_twice(gate, doubled):
    base, candidate = verdicts(1), verdicts(8, gain=0.012)
    assert gate(write("a.jsonl", base), write("b.jsonl", candidate)).code == 1
    assert_refused(
        gate(write("a.jsonl", doubled(base)), write("b.jsonl", doubled(candidate))), "twice"
    )


def test_a_file_beside_its_own_first_half(gate):
    rows = responses(verdicts(2, 64, GAIN), lambda place: f"Try {place}." * 40)
    write("b/final.jsonl", rows)
    write("b/partial.jsonl", rows[: len(rows) // 2])
    assert_refused(gate(write("a.jsonl", verdicts(1)), "b"), "twice")


def test_lenient_verdicts_against_our_grader_and_the_way_out(gate):
    rows = responses(verdicts(1, 8))
    sides = write("a.jsonl", rows), write("b.jsonl", [row | {"correct": True} for row in rows])
    assert_refused(gate(*sides), "own verdicts", "--regrade")
    assert gate(*sides, "--regrade").code == 1


def test_the_same_responses_under_two_judges_of_their_own(gate):
    rows = verdicts(1, 8)
    strict = [text | row for text, row in zip(responses(rows), rows, strict=True)]
    lenient = [row | {"correct": True} for row in strict]
    assert_refused(gate(write("a.jsonl", strict), write("b.jsonl", lenient)), "graders differ")


def test_a_tools_reward_against_its_accuracy(gate):
    base = [row | {"acc": row["score"]} for row in verl(verdicts(1), "Be brief.")]
    candidate = verl(verdicts(2, gain=GAIN), "Be brief.")
    assert_refused(gate(write("a.jsonl", base), write("b.jsonl", candidate)), "acc", "score")


@pytest.mark.parametrize("form", [list, counts, responses])
def test_a_job_that_died(gate, form):
    candidate = in_finishing_order(verdicts(2, 48))[:1400]
    sides = write("a.jsonl", verdicts(1, 48)), write("b.jsonl", form(candidate))
    assert_refused(gate(*sides), "b.jsonl", "cut short")


@pytest.mark.parametrize("right_first", [True, False])
def test_a_job_that_died_on_problems_that_are_alike_shows_in_the_order_of_its_rows(
    gate, right_first
):
    rates = np.linspace(0.35, 0.55, 40)
    cut = in_finishing_order(verdicts(2, 48, rates=rates), right_first=right_first)[:1400]
    sides = write("whole.jsonl", verdicts(1, 48, rates=rates)), write("cut.jsonl", cut)
    assert_refused(gate(*sides[:: 1 if right_first else -1]), "cut.jsonl", "cut short")


def numbered_as_they_stand(rows):
    places = Counter()
    for row in rows:
        places[row["id"]] += 1
        yield row | {"sample": places[row["id"]] - 1}


@pytest.mark.parametrize("form", [list, numbered_as_they_stand, responses])
def test_n_takes_a_random_subset_of_rows_in_finishing_order(cli, gate, form):
    finished = list(form(in_finishing_order(verdicts(2, 64))))
    sides = write("a.jsonl", list(form(verdicts(1, 16)))), write("b.jsonl", finished)
    assert gate(*sides, "-n", 16).code == 1

    def candidate(*flags):
        (row,) = cli("compare", *sides, "-k", 1, "--format", "json", *flags).json["rows"]
        return row["candidate"]

    assert candidate("-n", 16) == candidate("-n", 16) == pytest.approx(candidate(), abs=0.05)


@pytest.mark.parametrize("form", [list, numbered_as_they_stand])
def test_first_rows_cannot_reach_a_gate_as_counts_or_as_a_run(cli, gate, form):
    finished = list(form(in_finishing_order(verdicts(2, 64))))
    write("a.jsonl", responses(verdicts(1, 16), "Base {}.".format))
    write("b.jsonl", [a | b for a, b in zip(finished, responses(finished), strict=True)])
    counted = cli("score", "b.jsonl", "-n", 16, "--regrade", "--format", "counts")
    Path("counts.jsonl").write_text(counted.out)
    assert_refused(gate("a.jsonl", "counts.jsonl"), "-n keeps", "finish first")
    assert cli("grade", "b.jsonl", "--out", "whole").code == 0
    assert_refused(gate("a.jsonl", "whole", "-n", 16), "-n keeps", "finish first")
    passk_eval.grade("b.jsonl", options=passk_eval.Options(n=16, out="cut"))
    assert_refused(gate("a.jsonl", "cut"), "-n keeps", "finish first")


def test_a_files_tool_calls_are_no_wrong_answers(gate):
    call = {"response": "", "finish_reason": "tool_calls", "completion_tokens": 20}
    rows = [row | {"completion_tokens": 9} for row in responses(verdicts(1))]
    base = write("a.jsonl", [row | call if place % 2 else row for place, row in enumerate(rows)])
    candidate = write("b.jsonl", responses(verdicts(2), "Attempt {}.".format))
    assert_refused(gate(base, candidate), "a.jsonl", "call of a tool")
    assert_refused(gate(base, candidate, "--grader", "math"), "--allow blank-replies")


def test_n_hides_no_fault_of_the_whole_file(gate):
    base = write("a.jsonl", verdicts(1, 32))
    cut_short = write("cut.jsonl", in_finishing_order(verdicts(2, 64))[:1900])
    assert_refused(gate(base, cut_short, "-n", 16), "cut.jsonl", "cut short")
    doubled = write("twice.jsonl", [row for row in verdicts(2, 16) for _ in range(2)])
    assert_refused(gate(base, doubled, "-n", 31), "twice.jsonl", "written twice")


@pytest.mark.parametrize("form", [list, counts])
@pytest.mark.parametrize(("on", "batch"), [(True, 8), (True, 1), (False, 8), (False, 1)])
def test_stopping_on_right_or_wrong_answers(gate, form, on, batch):
    early = write("b.jsonl", form(stopped(verdicts(2, 128), 8, on, batch)))
    sides = write("a.jsonl", verdicts(1, 128)), early
    assert_refused(gate(*sides[:: 1 if on else -1]), "b.jsonl", "stopped")


def test_wrong_answers_that_were_tried_again_or_filtered_out(gate):
    rows, base = verdicts(2), write("a.jsonl", verdicts(1))
    again = [row for row, first in zip(verdicts(3), rows, strict=True) if not first["correct"]]
    filtered = [row for place, row in enumerate(rows) if row["correct"] or place % 3]
    for changed in (rows + again, filtered):
        assert_refused(gate(base, write("b.jsonl", changed)), "depends on the outcome")


def test_other_system_prompts(gate):
    base = write("a.jsonl", verl(verdicts(1), "Be brief."))
    candidate = write("b.jsonl", verl(verdicts(2, gain=GAIN), "Think."))
    assert_refused(gate(base, candidate), "prompt differs", "Be brief.", "Think.")
    assert gate(base, candidate, "--allow-mismatch").code == 0


def test_a_system_prompt_that_changes_halfway_through_a_side(gate):
    rows = verl(verdicts(2, 16), "Be brief.") + verl(verdicts(3, 16, GAIN), "Think.")
    sides = write("a.jsonl", verl(verdicts(1), "Be brief.")), write("b.jsonl", rows)
    assert gate(*sides).code == 2


@pytest.mark.parametrize(
    ("ours", "theirs", "cause"),
    [
        ({"problem": "Say 7."}, {"problem": "Say 7. Hint: it is 7."}, "Hint"),
        (
            {"messages": [{"role": "user", "content": "Say 7."}]},
            {"messages": [{"role": x, "content": "Say 7."} for x in ("system", "user")]},
            "prompt differs",
        ),
        ({}, {"relative_tolerance": 0.2}, "relative_tolerance"),
        ({"repetition_penalty": 1}, {"repetition_penalty": 1.5}, "repetition_penalty"),
        ({"temperature": 1.0}, {"temperature": 0.2}, "temperature"),
        ({"sampling_params": {"max_tokens": 512}}, {"max_tokens": 4096}, "max_tokens"),
    ],
)
def test_other_terms_in_plain_files(gate, ours, theirs, cause):
    base = write("a.jsonl", [row | ours for row in responses(verdicts(1, 4))])
    candidate = write("b.jsonl", [row | theirs for row in responses(verdicts(2, 4, 0.3))])
    assert_refused(gate(base, candidate), cause)


def by_source(seed, gain, stray):
    rows = [row | {"source": "olympiads"} for row in counts(verdicts(seed, 64, gain))]
    return rows + [{"id": i, "source": "misc", "n": 64, "c": c} for i, c in enumerate(stray)]


@pytest.mark.parametrize("size", [1, 4])
def test_a_stray_source_that_carries_the_pass(gate, size):
    sides = (
        write("a.jsonl", by_source(1, 0, [3] * size)),
        write("b.jsonl", by_source(2, -0.05, [40] * size)),
    )
    assert_refused(gate(*sides), "tiny benchmark misc", "50%")
    assert gate(*sides, "--pool").code in (1, 3)
    assert gate(*sides, "-b", "olympiads", "-b", "misc").code == 0


def test_a_stray_source_that_does_not_matter(gate):
    sides = write("a.jsonl", by_source(1, 0, [3])), write("b.jsonl", by_source(2, GAIN, [40]))
    assert gate(*sides).code == 0


def test_common_says_how_much_it_dropped_and_how_that_scored(gate):
    base = [{"id": i, "n": 10, "c": 5 if i < 30 else 1} for i in range(40)]
    candidate = [{"id": i, "n": 10, "c": 8} for i in range(30)]
    out = gate(write("a.jsonl", base), write("b.jsonl", candidate), "--common").out
    assert "10 of the 40 problems of a (25%), with pass@1 10.0 against 50.0" in out


def training_seeds(first_seed, gains):
    return [verdicts(first_seed + place, 16, gain) for place, gain in enumerate(gains)]


@pytest.mark.parametrize(
    "layout", ["{}/seed{}/out.jsonl", "{}/run_{}.jsonl", "concatenated", "by id"]
)
def test_training_seeds(gate, layout):
    for side, gains in (("a", (-0.08, 0.1, 0)), ("b", (0, 0.2, 0.08))):
        seeds = training_seeds(ord(side) * 10, gains)
        if layout == "concatenated":
            write(f"{side}/all.jsonl", [row for rows in seeds for row in rows])
        if layout == "by id":
            rows = [row | {"seed": seed} for seed, rows in enumerate(seeds) for row in rows]
            write(f"{side}/all.jsonl", sorted(rows, key=lambda row: row["id"]))
        for number, rows in enumerate(seeds if "{" in layout else ()):
            write(layout.format(side, number), rows)
    assert_refused(gate("a", "b"), "training seeds", "study")


def test_training_seeds_with_one_score_and_other_strengths(gate):
    for number, rates in enumerate((RATES, RATES[::-1])):
        write(f"b/seed{number}/out.jsonl", verdicts(number, 16, GAIN, rates))
    assert_refused(gate(write("a.jsonl", verdicts(9)), "b"), "training seeds")


def test_importing_does_not_hide_training_seeds_or_a_prompt(gate, cli):
    for number, rows in enumerate(training_seeds(0, (0, 0.25))):
        write(f"seeds/seed{number}/out.jsonl", responses(rows))
    write("plain.jsonl", responses(verdicts(5, 4)))
    write("brief.jsonl", verl(verdicts(6, 2), "Be brief."))
    write("think.jsonl", verl(verdicts(7, 2), "Think."))
    for source in ("seeds", "plain.jsonl", "brief.jsonl", "think.jsonl"):
        assert cli("grade", source, "--out", f"run-{source[:5]}", "--workers", 1).code == 0
    assert_refused(gate("run-plain", "run-seeds"), "training seeds")
    assert_refused(gate("run-brief", "run-think"), "Be brief.")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (numbered(verdicts(2, gain=GAIN)) * 2, "written twice"),
        (stopped(verdicts(2, 128), 8), "stopped"),
        ([row | {"prompt": "Think."} for row in verdicts(2, gain=GAIN)], "text differs"),
    ],
)
def test_exporting_counts_does_not_hide_a_fault(gate, cli, tmp_path, rows, cause):
    base = [row | {"prompt": "Be brief."} for row in verdicts(1)]
    for name, each in (("a", base), ("b", rows)):
        exported = cli("score", write(f"{name}.jsonl", each), "-k", 1, "--format", "counts")
        (tmp_path / f"{name}-counts.jsonl").write_text(exported.out)
    assert_refused(gate("a-counts.jsonl", "b-counts.jsonl"), cause)


@pytest.mark.parametrize(
    "failure",
    [
        {"response": "", "completion_tokens": 0},
        {"finish_reason": "cancelled", "response": "Let me"},
        {"finish_reason": "insufficient_system_resource", "response": "Let me"},
        {"finish_reason": "content_filter", "response": "I"},
        {"response": ""},
        {"response": "Error code: 503"},
    ],
)
def test_a_failing_server_behind_a_file(gate, failure):
    base = [row | failure if i % 5 == 0 else row for i, row in enumerate(responses(verdicts(1)))]
    sides = write("a.jsonl", base), write("b.jsonl", responses(verdicts(2)))
    assert_refused(gate(*sides), "replies in a.jsonl", "count as wrong")


@pytest.mark.parametrize(("says", "counted"), [("length", True), ("stop", True), ("length", False)])
def test_replies_that_were_cut_on_one_side(gate, says, counted):
    def side(seed, ceiling):
        rows = responses(verdicts(seed, 8))
        for row, tokens in zip(
            rows, np.random.default_rng(seed).integers(20, 500, 320), strict=True
        ):
            row["response"] = "so " * min(tokens, ceiling) + row["response"] * int(tokens < ceiling)
            row["finish_reason"] = "stop" if tokens < ceiling else says
            row |= {"completion_tokens": int(min(tokens, ceiling))} if counted else {}
        return rows

    sides = write("a.jsonl", side(1, 200)), write("b.jsonl", side(2, 8192))
    assert_refused(gate(*sides), "a.jsonl are cut at", "budgets differ")


def test_a_greedy_side_against_one_that_samples(gate, cli):
    greedy = [row for row in verdicts(1, 1) for _ in range(8)]
    sampled = write("b.jsonl", responses(verdicts(2, 8)))
    long = write("long.jsonl", responses(greedy, lambda place: "Let me think. " * 30))
    assert_refused(gate(sampled, long), "greedily")
    # Its pass@8 is its pass@1, which any side that samples beats.
    short = write("short.jsonl", responses(greedy, lambda place: ""))
    assert_refused(cli("gate", short, sampled, *GATE, "-k", 8), "copies")


def test_ids_that_number_the_samples_are_no_new_problems(gate):
    def side(seed, gains):
        rows = verdicts(seed, 64, rates=0.4 + np.array(gains))
        return [row | {"id": i, "problem": f"Say {row['id']}."} for i, row in enumerate(rows)]

    sides = write("a.jsonl", side(1, [0] * 6)), write("b.jsonl", side(2, [0.5, 0.5, 0, 0, 0, 0]))
    assert_refused(gate(*sides, "--test", "across-problems"), "samples as problems")


def test_compare_warns_of_what_the_gate_refuses(cli):
    sides = write("a.jsonl", verdicts(1)), write("b.jsonl", numbered(verdicts(2)) * 2)
    assert codes(cli("compare", *sides, "--format", "json")) >= {"repeated_samples"}


def test_a_base_whose_replies_are_all_empty(gate):
    base = [row | {"response": ""} for row in responses(verdicts(1, 1))]
    sides = write("a.jsonl", base), write("b.jsonl", responses(verdicts(2, 1)))
    assert_refused(gate(*sides), "100% of the replies in a.jsonl")


def test_common_on_the_problems_that_finished_before_a_job_died(gate):
    rates = np.random.default_rng(0).beta(0.6, 0.6, 600)
    base = write("a.jsonl", verdicts(1, 1, rates=rates))
    finished = in_finishing_order(verdicts(2, 1, rates=rates))[:350]
    assert_refused(gate(base, write("b.jsonl", finished), "--common"), "harder", "cut short")


@pytest.mark.parametrize(("n", "kept"), [(1, slice(None, None, 2)), (64, slice(100, None))])
def test_common_on_any_problems_or_on_easy_ones_with_many_samples_is_fair(gate, n, kept):
    rates = np.linspace(0.05, 0.6, 300)
    base, candidate = (counts(verdicts(*x, rates)) for x in ((1, n, 0), (2, n, 0.25)))
    assert gate(write("a.jsonl", base), write("b.jsonl", candidate[kept]), "--common").code == 0
