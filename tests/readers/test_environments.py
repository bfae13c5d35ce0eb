"""The rollouts of verifiers and of NeMo Gym, as their source lays them out."""

import json

import pytest

from passk_eval.errors import PasskError

RUN = "evals/sums--org--m/0a1b2c3d"


def codes(evaluation):
    return {notice.code for notice in evaluation.notices}


def rollout(problem, reward, **more):
    return {
        "prompt": [{"role": "user", "content": f"What is {problem}?"}],
        "completion": [{"role": "assistant", "content": "It is \\boxed{4}."}],
        "task": "default",
        "answer": "4",
        "reward": reward,
    } | more


def test_verifiers_run_with_its_metadata(write, load, counts):
    rows = [rollout(i % 2, float(i < 3), example_id=i % 2, is_truncated=i == 3) for i in range(4)]
    write(f"{RUN}/results.jsonl", rows)
    assert counts(RUN) == {"sums": [(2, 2), (1, 2)]}
    about = {"env_id": "org/math500", "model": "m", "sampling_args": {"temperature": 0.7}}
    write(f"{RUN}/metadata.json", [about | {"num_examples": 2, "rollouts_per_example": 3}])
    evaluation = load(RUN)
    (found,) = evaluation.benchmarks
    assert (found.name, found.conditions["temperature"]) == ("math500", 0.7)
    assert found.health.truncated.tolist() == [0, 1]
    assert codes(evaluation) == {"missing_samples"}
    assert counts(RUN, regrade=True) == {"math500": [(2, 2), (2, 2)]}


def test_verifiers_ids_that_do_not_follow_the_problems(write, counts):
    rows = [rollout(i % 2, float(i % 2), id=i // 2) for i in range(4)]
    assert counts(write("results.jsonl", rows)) == {"all": [(0, 2), (2, 2)]}


def test_verifiers_reward_that_also_pays_for_the_format(write, counts):
    rows = [
        rollout(0, right + 0.2, example_id=0, correct_answer=right, format_reward_func=1.0)
        for right in (1.0, 0.0)
    ]
    assert counts(write("results.jsonl", rows)) == {"all": [(1, 2)]}
    with pytest.raises(PasskError, match="Partial credit"):
        counts(write("results.jsonl", [rollout(0, 0.75, example_id=0)]))


def test_verifiers_outage_is_no_sample_but_a_bad_tool_call_is(write, load, counts):
    errors = [None, {"error": "ToolParseError"}, {"error": "SandboxError"}]
    write("results.jsonl", [rollout(0, float(not x), example_id=0, error=x) for x in errors])
    assert counts("results.jsonl") == {"all": [(1, 2)]}
    assert codes(load("results.jsonl")) == {"missing_samples"}


def test_verifiers_episodes(write, load, counts):
    def episode(number, score, ok=True):
        nodes = [
            {"message": {"role": "user", "content": "?"}, "sampled": False},
            {"message": {"role": "assistant", "content": f"Try {number}"}, "sampled": True},
        ]
        trace = {"agent": {}, "ok": ok, "nodes": nodes, "rewards": {"r": {"score": score}}}
        judge = {"agent": {"trainable": False}, "ok": True}
        task = {"key": f"k{number % 2}", "data": {"prompt": f"Sum {number % 2}?"}}
        return {"id": number, "env": {"id": "e"}, "task": task, "ok": ok, "traces": [judge, trace]}

    write("traces.jsonl", [episode(0, 1.0), episode(1, 0.0), episode(2, 0.0), episode(3, 0, False)])
    assert counts("traces.jsonl") == {"e": [(1, 2), (0, 1)]}
    assert next(load("traces.jsonl").samples("e", None, True)).response == "Try 0"


def gym(task, number, reward, agent="sums_simple_agent"):
    message = {"role": "assistant", "content": [{"type": "output_text", "text": "\\boxed{4}"}]}
    return {
        "responses_create_params": {"input": [{"role": "user", "content": f"Sum {task}?"}]},
        "response": {"output": [{"type": "reasoning"}, message], "usage": {"output_tokens": 7}},
        "reward": reward,
        "expected_answer": "4",
        "agent_ref": {"name": agent},
        "_ng_task_index": task,
        "_ng_rollout_index": number,
    }


def test_nemo_gym_s_folder(write, load, counts):
    rows = [gym(0, 1, 0.0), gym(1, 0, 1.0, "quiz_agent"), gym(0, 0, 1.0)]
    write("run/rollouts.jsonl", rows)
    tasks = [{k: v for k, v in row.items() if k not in ("response", "reward")} for row in rows]
    write("run/rollouts_materialized_inputs.jsonl", tasks)
    write("run/rollouts_aggregate_metrics.json", json.dumps([{"agent_ref": {}, "key_metrics": {}}]))
    write("run/rollouts_failures.jsonl", [gym(0, 1, 0.0) | {"_ng_failure_class": "timeout"}])
    assert counts("run") == {"sums": [(1, 2)], "quiz": [(1, 1)]}
    assert counts("run", regrade=True)["sums"] == [(2, 2)]
    assert not codes(load("run"))
    write("run/rollouts_failures.jsonl", [gym(0, 2, 0.0) | {"_ng_failure_class": "timeout"}])
    assert codes(load("run/rollouts.jsonl")) == {"missing_samples"}


def test_nemo_gym_before_it_numbered_its_tasks(write, counts):
    rows = [gym(0, 0, 1.0), gym(1, 0, 0.0), gym(0, 1, 0.0)]
    rows = [{k: v for k, v in row.items() if not k.startswith(("_", "agent"))} for row in rows]
    assert counts(write("a.jsonl", rows)) == {"all": [(1, 2), (0, 1)]}
