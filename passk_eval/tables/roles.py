"""The names that people give the columns of a result. In each list, the best comes first."""

import re

ID = ("id", "problem_id", "task_id", "question_id", "unique_id", "doc_id", "prompt_id")
RARE_ID = (
    "custom_id", "qid", "example_id", "instance_id", "problem_idx", "problem_index", "problem_num",
    "question_idx", "question_index", "prompt_idx", "prompt_index",
)  # fmt: skip
"""Used where there is neither an `ID` nor a problem's text."""
BENCHMARK = ("benchmark", "source", "data_source")
PROBLEM = ("problem", "question", "prompt", "input", "query")
PROMPT = ("messages", "full_prompt", "formatted_prompt", "origin_prompt", "prompt", "input")
GOLD = (
    "gold", "gold_answer", "ground_truth", "expected_answer", "correct_answer", "gt", "target",
    "reference", "reward_model.ground_truth",
)  # fmt: skip
ANSWER = ("answer", "final_answer")
"""Beside a verdict, these are as often the model's. For grading they can only be the gold."""
RESPONSE = (
    "response", "responses", "completion", "completions", "generation", "generations",
    "output", "outputs", "model_output", "model_response", "model_outputs", "model_responses",
)  # fmt: skip
CORRECT = ("correct", "is_correct", "passed", "verdict", "correctness", "acc")
N = ("n", "num_samples", "n_samples")
C = ("c", "num_correct", "n_correct", "correct_count")
SAMPLES = (*RESPONSE, "samples", "rollouts", "attempts", "trials", "candidates", "choices")
"""A list of one problem's samples."""

MAYBE_ID = re.compile(
    r"(?!.*(?:run|model|job|exp|sample|rollout|gen|request|trial|attempt|seed|step|token))"
    r"(?:(?:.*_)?(?:u?u?id|idx|index|num|number|no|hash)|.?id|i)"
)
