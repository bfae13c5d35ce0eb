"""Checks on one benchmark and on lengths, and waivers by name."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import passk_eval
from passk_eval.analysis.gate import judge
from passk_eval.checks.pairing import pair_up
from passk_eval.conditions import differences
from passk_eval.criteria import Criteria
from passk_eval.errors import PasskError
from passk_eval.evaluation import Drawing
from passk_eval.stats.ratio import ratio_of_means
from tests.evaluations import benchmark, evaluation, write_counts
from tests.fairness.cases import assert_refused, counts, verdicts, write, write_problems
from tests.fairness.served import advice, assert_passed
from tests.fake_server import Answer


def statuses(finished):
    return [(x["name"], x["benchmark"], x["status"]) for x in finished.json["checks"]]


def two_benchmarks():
    write_problems(lambda number: {"source": "aime" if number % 2 else "math"}, size=16)


@pytest.mark.parametrize("flags", [["aime:1:10"], ["each:1:10"], ["AIME:1:10", "--pool"]])
def test_a_benchmark_that_falls_behind_a_rising_average(served_gate, flags):
    two_benchmarks()

    def script(r):
        return r.at(0.6, 0.2) if r.number % 2 else r.at(0.05, 0.95)

    finished = served_gate(script, "--min-gain=-50", "--no-worse", *flags)
    assert finished.code == 3 and ("no-worse", "aime", "failed") in statuses(finished)
    assert "pass@1 on aime changed by -" in finished.out
    assert served_gate(script, "--min-gain=-50", "--no-worse", "math:1:10", "--resume").code == 0


def test_checks_that_cannot_be_made_are_refused_before_any_sample(served_gate, scripted):
    for flags, cause in [
        (["--no-worse", "aime:1:1"], "not among the gate's benchmarks: say"),
        (["--no-worse", "say:x:1"], "BENCHMARK:K:POINTS"),
        (["--max-length-ratio", 0], "--max-length-ratio"),
        (["--allow", "temprature"], "temperature"),
    ]:
        assert_refused(served_gate(None, *flags), cause)
    assert not scripted.sampled


@pytest.mark.parametrize(("ratio", "code"), [(1, 0), (5, 3)])
def test_the_length_ratio(served_gate, ratio, code):
    def script(r):
        tokens = r.luck.randint(20, 60) * (1 if r.is_base else ratio)
        return r.at(0.2, 0.8, tokens=tokens)

    finished = served_gate(script, "--max-length-ratio", 2, "--max-tokens", 400)
    check = finished.json["checks"][-1]
    assert (finished.code, check["name"], check["threshold"]) == (code, "max-length-ratio", 2)
    assert check["low"] < ratio < check["high"]
    if "cost" in finished.json:
        assert finished.json["cost"]["samples"] == max(
            x["samples"] for x in finished.json["checks"]
        )


def test_the_length_ratio_needs_token_counts(served_gate):
    def script(r):
        answer = r.at(0.2, 0.8)
        del answer.body["usage"]
        return answer

    assert_refused(served_gate(script, "--max-length-ratio", 2), "no token counts")


def test_the_ratios_interval_agrees_with_a_paired_t_test():
    rng = np.random.default_rng(0)
    base = rng.uniform(200, 900, 200)
    candidate = base * rng.normal(1.3, 0.1, 200)
    for edge in ratio_of_means([base], [candidate], 0.05)[1:]:
        assert stats.ttest_rel(candidate, edge * base).pvalue == pytest.approx(0.05, abs=0.003)


def test_one_of_many_checks_fails_only_at_a_share_of_alpha(tmp_path):
    names = [f"b{number}" for number in range(8)]
    base = write_counts(tmp_path / "a.jsonl", 100, **dict.fromkeys(names, [50] * 30))
    new = dict.fromkeys(names, [50] * 30) | {"b0": [42] * 30}
    candidate = write_counts(tmp_path / "b.jsonl", 100, **new)

    def status(key):
        flags = {"k": 1, "min_gain": -5, "test": "calibrated", "no_worse": {key: 4.9}}
        return passk_eval.gate(base, candidate, **flags).status

    assert (status("b0:1"), status("each:1")) == ("failed", "unclear")


def test_the_advice_waives_only_the_difference_that_it_names(gate):
    def side(name, seed, gain, **settings):
        return write(name, [row | settings for row in verdicts(seed, 16, gain)])

    base = side("a.jsonl", 1, 0, temperature=1.0, max_tokens=512)
    hotter = side("b.jsonl", 2, 0.3, temperature=1.2, max_tokens=512)
    longer = side("c.jsonl", 2, 0.3, temperature=1.2, max_tokens=4096)
    flags = advice(gate(base, hotter))
    assert flags == ["--allow", "temperature"]
    assert_passed(gate(base, hotter, *flags, "--format", "json"), ["temperature"])
    assert "Waived, so not ruled out as the cause: temperature." in gate(base, hotter, *flags).out
    assert advice(gate(base, longer, *flags)) == ["--allow", "max-tokens"]
    both = ["temperature", "max-tokens"]
    assert_passed(gate(base, longer, "--allow-mismatch", "--format", "json"), both)
    assert passk_eval.gate(base, longer, k=1, test="calibrated", allow=both).passed
    Path("passk-eval.toml").write_text('[gate]\nallow = ["temperature", "max_tokens"]')
    assert gate(base, longer).code == 0


def test_one_request_field_does_not_waive_another(gate, sample):
    fields = "--request-field", "typical_p=0.5", "--request-field", "repetition_penalty=1.5"
    sides = sample("base"), sample("twin", *fields)
    refused = gate(*sides, "--allow", "request-fields.typical-p")
    assert advice(refused) == ["--allow", "request-fields.repetition-penalty"]
    assert gate(*sides, "--allow", "request-fields").code == 0


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        (["--system-prompt", "Hint."], ["system-prompt"]),
        (["--system-prompt", ""], ["system-prompt"]),
        (["--prompt-template", "Hint: {problem} Go."], ["prompt-template"]),
        (
            ["--system-prompt", "", "--prompt-template", "Hint: {problem} Go."],
            ["system-prompt", "prompt-template"],
        ),
    ],
)
def test_each_part_of_the_prompt_has_its_own_waiver(gate, sample, flags, names):
    sides = sample("base"), sample("better", *flags)
    advised = advice(gate(*sides, "--allow", "prompt"))
    assert advised[1::2] == names
    assert_passed(gate(*sides, *advised, "--format", "json"), names)


@pytest.mark.parametrize("system", ["Be brief.", "Hint.", ""])
def test_another_system_prompt_does_not_hide_another_chat_template(system):
    def record(system, ending):
        turn = f"<system>{system}" if system else ""
        return {"system_prompt": system, "prompt": f"{turn}<user>{{problem}}{ending}"}

    found = differences(record("Be brief.", "<bot>"), record(system, "<bot><think>"))
    assert "prompt" in [each.name for each in found]


def test_a_longer_prompt_in_one_context_is_not_another_budget(gate, sample, server):
    server.routes["/tokenize"] = lambda body: Answer(
        {"tokens": list(str(body.get("messages") or body["prompt"]).encode())}
    )
    server.routes["/detokenize"] = lambda body: Answer({"prompt": bytes(body["tokens"]).decode()})
    server.card = {"owned_by": "vllm", "max_model_len": 4096}
    base, hinted = sample("base"), sample("better", "--system-prompt", "Hint.")
    assert advice(gate(base, hinted)) == ["--allow", "system-prompt"]
    server.card["max_model_len"] = 2048
    halved = sample("base", out="halved")
    assert advice(gate(halved, hinted, "--allow", "system-prompt")) == ["--allow", "max-tokens"]


def test_a_waiver_for_a_difference_that_is_not_there_is_not_listed(gate):
    sides = (write(f"{x}.jsonl", counts(verdicts(x, gain=x / 4))) for x in (0, 1))
    assert_passed(gate(*sides, "--allow", "prompt", "--format", "json"))


def test_long_copies_are_a_collapsed_model_only_where_the_engine_is_known_to_be_random():
    diverse = benchmark([1] * 15 + [0] * 15, 64, health={"distinct": [64] * 30})
    copies = {"distinct": [1] * 30, "long_repeats": [63] * 30}
    collapsed = benchmark([64] * 27 + [0] * 3, 64, health=copies)

    def judged(random):
        candidate = replace(collapsed, drawing=Drawing(random=random))
        pairing = pair_up(evaluation("old", diverse), evaluation("new", candidate))
        return judge(pairing, Criteria(k=32, test="calibrated"))

    assert judged(True).passed
    with pytest.raises(PasskError, match="came from a cache"):
        judged(None)


def test_one_time_out_in_two_thousand_can_decide_a_large_k():
    base = benchmark([0] * 30, 2048, health={"timed_out": [1] * 30})
    pairing = pair_up(evaluation("old", base), evaluation("new", benchmark([1] * 30, 2048)))
    with pytest.raises(PasskError, match="timed out"):
        judge(pairing, Criteria(k=256, test="calibrated"))


def test_copies_on_both_sides_are_retested_at_k_1():
    """All of the base's prompts are cached, and a quarter of the candidate's."""
    base = benchmark([32] * 10 + [0] * 30, 32, health={"distinct": [1] * 40})
    several = benchmark([0] * 10 + [11] * 30, 32, health={"distinct": [1] * 10 + [32] * 30})
    with pytest.raises(PasskError, match="copies"):
        judge(
            pair_up(evaluation("old", base), evaluation("new", several)),
            Criteria(k=8, test="calibrated"),
        )
