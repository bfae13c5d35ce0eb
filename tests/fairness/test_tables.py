"""From every warning to the gate's outcome, and from every option to whether it is a condition."""

from dataclasses import fields
from pathlib import Path

import pytest

from passk_eval import Options, conditions
from passk_eval.analysis.gate import judge
from passk_eval.checks.pairing import pair_up
from passk_eval.criteria import Criteria
from passk_eval.errors import PasskError
from passk_eval.notices import KINDS, Notice
from tests.evaluations import benchmark, evaluation
from tests.fairness.cases import assert_refused, write_problems

# Whether the gate passes: as it is, with --allow-mismatch, with -b, and on a gain that is so large
# and so widely spread that no doubt could undo it.
OUTCOMES = {
    (True, True, True, True): """
        k_left_out test_changed small_pilot not_confirmed few_problems no_variation identical
        truncated_could_explain unanswered_could_explain timed_out_could_explain
        unboxed_could_explain truncated unanswered timed_out uneven_n engine_differs not_checked
        paired_by_text problems_left_out problems_differ context_limits_budget mixed_engines
        joined_folders reused_numbers no_finish_reason empty_responses judge_unused no_judgement
        counts_only unmeasured_rates no_sandbox doubtful_cells seeds_not_covered not_seeds
        uncorrected redrawn unreadable_run unreadable_step
        earlier_tries own_settings unreadable_verdict best_of_many budget_not_reached judge_only
    """,
    (False, False, False, False): """
        cached_replies looks_stopped failed_replies cut_replies grader_versions_differ
        problems_changed unfinished missing_samples mixed_models repeated_seed training_seeds
        biased_order repeated_samples unreadable_results
    """,
    (False, True, False, False): """
        settings_differ prompts_differ details_differ golds_differ paired_by_position
        unchecked_grades texts_differ budget_ignored
    """,
    (False, False, True, False): "left_out",
    (True, True, False, True): "limited",
    (False, False, False, True): """
        copies counted_twice blank_replies right_rows_first wrong_rows_first tiny_benchmark
        repeated_problems chosen_problems
    """,
}
EXPECTED = {code: outcome for outcome, listed in OUTCOMES.items() for code in listed.split()}


def weak_gain(code):
    """A pass that depends on whatever the warning doubts."""
    n, base, candidate = [64] * 12, [24] * 12, [24] * 10 + [60] * 2
    if code == "tiny_benchmark":
        return [[benchmark(base, n), benchmark([c], 64, "stray")] for c in (0, 64)]
    if code == "repeated_problems":
        candidate = [30, 32] * 6
    if code == "blank_replies":
        return [benchmark(base, n, health={"blank": [16] * 12})], [benchmark(candidate, n)]
    if code == "chosen_problems":
        return [benchmark(base * 9, 64)], [benchmark(candidate, n)]
    if code.endswith("rows_first"):
        return [benchmark([48, *base[1:]], [128, *n[1:]])], [
            benchmark([24, 48, *candidate[2:]], [64, 128, *n[2:]])
        ]
    return [[benchmark(c, n)] for c in (base, candidate)]


def strong_gain():
    health = {"blank": [0] * 12, "failed": [0] * 12}
    return [[benchmark(c * 4, 64, health=health)] for c in ([3, 4, 7], [54, 51, 50])]


def passes(code, *, strong=False, named=False, **flags):
    sides = strong_gain() if strong else weak_gain(code)
    across = code == "repeated_problems" and not strong
    criteria = Criteria(k=1, test="across-problems" if across else "calibrated", **flags)
    notices = (Notice(code, "The cause."),)
    given = {"notices": notices, "named": ["toy"] if named else []}
    sources = (evaluation(x, *y, **given) for x, y in zip("ab", sides, strict=True))
    pairing = pair_up(*sources, common=True)
    try:
        assert judge(pairing, criteria).passed
    except PasskError as refusal:
        assert "The cause." in str(refusal) or "lost samples" in str(refusal)
        return False
    return True


@pytest.mark.parametrize("code", KINDS)
def test_each_warning_has_its_outcome(code):
    assert code in EXPECTED, "say in OUTCOMES what the gate does on this warning"
    ways = {}, {"allow_mismatch": True}, {"named": True}, {"strong": True}
    assert tuple(passes(code, **way) for way in ways) == EXPECTED[code]


# The flags that change a condition of a served model's run, and a word of the refusal.
CONDITIONS = {
    "temperature": ("--temperature 0.5", "temperature"),
    "top_p": ("--top-p 0.5", "top_p"),
    "top_k": ("--top-k 5", "top_k"),
    "min_p": ("--min-p 0.1", "min_p"),
    "presence_penalty": ("--presence-penalty 1", "presence_penalty"),
    "max_tokens": ("--max-tokens 2000", "max_tokens"),
    "stop": ("--stop END", "stop"),
    "system_prompt": ("--system-prompt Hurry", "prompt"),
    "prompt_template": ("--prompt-template Now:{problem}", "prompt"),
    "template_options": ("--template-option enable_thinking=false", "enable_thinking"),
    "request_fields": ("--request-field typical_p=0.5", "typical_p"),
    "grader": ("--grader judge.py:grade", "grader"),
    "boxed_only": ("--boxed-only", "boxed_only"),
    "limit": ("--limit 2", "different problems"),
    "gold_column": ("--gold-column other_gold", "gold differs"),
    "problem_column": ("--problem-column other_text", "text differs"),
}
# These take another kind of source to show. Each must still be declared a condition.
OTHER_CONDITIONS = """
    benchmarks split subset id_column benchmark_column response_column finish_reason_column
    correct_column n_column c_column chat chat_template engine_options regrade time_limit sandbox
    runner task_arguments scorer score_threshold
"""
NO_CONDITIONS = {
    "unreadable_is_wrong": "--unreadable-is-wrong",
    "n": "-n 3",
    "stop_after": "--stop-after 2",
    "min_samples": "--stop-after 2 --min-samples 2",
    "sampling_seed": "--sampling-seed 5",
    "concurrency": "--concurrency 2",
    "request_timeout": "--request-timeout 50",
    "retry_for": "--retry-for 5",
    "workers": "--workers 2",
    "resume": "--fresh",
    **dict.fromkeys(("server", "api_key_env", "base_model", "trust_remote_code"), ""),
    **dict.fromkeys(("out", "generate", "backend", "replicas", "tensor_parallel"), ""),
    **dict.fromkeys(("ray_address", "for_base", "for_candidate"), ""),
}


@pytest.mark.parametrize("option", [each.name for each in fields(Options)])
def test_each_option_is_a_condition_or_not(option, request):
    is_condition = option in CONDITIONS or option in OTHER_CONDITIONS.split()
    assert is_condition != (option in NO_CONDITIONS), "say here whether this is a condition"
    assert is_condition == (option not in conditions.NOT_CONDITIONS)
    flags, cause = CONDITIONS.get(option) or (NO_CONDITIONS.get(option), None)
    if not flags:
        return
    sample, gate = map(request.getfixturevalue, ("sample", "gate"))
    write_problems(lambda i: {"other_gold": str(i + 1), "other_text": f"Say {i}. Go."}, size=3)
    Path("judge.py").write_text("def grade(response, gold):\n    return True\n")
    finished = gate(sample("base", n=4), sample("twin", *flags.split(), n=4))
    if cause:
        assert_refused(finished, cause)
    else:
        assert finished.code != 2, finished.err
