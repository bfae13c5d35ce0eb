import pytest

from passk_eval.evaluation import Evaluation
from passk_eval.steps import in_step_order, trainings


def steps(labels):
    runs = trainings([Evaluation(label=label, benchmarks=()) for label in labels])
    return [list(run) for run in runs.values()]


@pytest.mark.parametrize(
    "pattern",
    [
        "runs/qwen2.5/global_step_{}/actor",
        "out/checkpoint-{}",
        "step{}.jsonl",
        "val/{}.jsonl",
        "iter_00{}.ckpt",
        "step_{0}/samples_aime24_2026-01-21T03-{0}.jsonl",
    ],
)
def test_steps_are_read_from_names_and_sorted_as_numbers(pattern):
    assert steps(["base", *map(pattern.format, (100, 20, 3))]) == [[3, 20, 100]]


def test_runs_are_told_apart():
    labels = [f"logs/{run}/step{step}.jsonl" for run in ("grpo", "fgrpo") for step in (1, 2, 3)]
    assert steps(labels) == [[1, 2, 3], [1, 2, 3]]


@pytest.mark.parametrize(
    "labels", ["seed1 seed2 seed3", "qwen-1.5 qwen-3 qwen-7", "x/step1 y/step2 z/step3"]
)
def test_other_numbers_and_other_models_steps_are_no_training(labels):
    assert steps(labels.split()) == []


def test_a_step_that_a_file_records_is_used():
    sources = [Evaluation(label="abc"[i], benchmarks=(), provenance={"step": i}) for i in range(3)]
    assert list(trainings(sources).values()) == [{0: "a", 1: "b", 2: "c"}]


def test_steps_trade_places_within_their_run():
    given = ["a/step100", "base", "b/step9", "a/step20", "b/step1"]
    ordered = in_step_order([Evaluation(label=label, benchmarks=()) for label in given])
    assert " ".join(each.label for each in ordered) == "a/step20 base b/step1 a/step100 b/step9"
