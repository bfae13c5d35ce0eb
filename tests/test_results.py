"""Results in a notebook or a training script."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest

import passk_eval
from tests.evaluations import write_rows
from tests.fake_server import FakeServer
from tests.tiny_models import write_sums

ODD = "<img src=x> $a$ @/../ü"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    files = []
    for gain in range(4):
        rows = [
            {"benchmark": name, "id": id, "correct": sample < id % 3 + 2 * gain}
            | {"completion_tokens": 10 * sample + 5}
            for name in (ODD, ODD.replace("@", "!"))
            for id in range(20)
            for sample in range(8)
        ]
        files.append(write_rows(folder / f"model{gain}.jsonl", rows))
    responses = write_rows(folder / "r.jsonl", [{"id": 1, "response": "4", "gold": "4"}])
    server = FakeServer({"base": 0.1, "first": 0.5, "second": 0.9})
    sums = str(write_sums(folder / "sums.jsonl"))
    served = passk_eval.Options(server=server.url, benchmarks=sums, n=30, out=folder, workers=1)
    try:
        picked = passk_eval.pick("base", ["first", "second"], k=1, options=served)
    finally:
        server.stop()
    return {
        "pick": picked,
        "score": passk_eval.score(files[0]),
        "scores": passk_eval.score(files, k=2, metric=["pass@k", "pass^k"]),
        "compare": passk_eval.compare(files[0], files[3], k=[1, 2]),
        "gate": passk_eval.gate(files[0], files[3], k=1, no_worse={2: 1}, test="calibrated"),
        "plan": passk_eval.plan(files[0], k=1, sizes=[8]),
        "study": passk_eval.study({"old": files[:2], "new": files[2:]}),
        "lengths": passk_eval.lengths(*files[:2], k=1, budgets=[20]),
        "grade": passk_eval.grade(responses, options=passk_eval.Options(out=folder, workers=1)),
    }


def test_every_result_shows_itself(results):
    public = [getattr(passk_eval, name) for name in passk_eval.__all__]
    public.remove(passk_eval.WatchResult)  # It needs real checkpoints, and has its own tests.
    assert {type(x) for x in results.values()} == {x for x in public if hasattr(x, "to_frame")}
    for result in results.values():
        assert repr(result).startswith(f"<{type(result).__name__}: ") and len(repr(result)) < 250
        assert "\n" not in repr(result) and "\n" in str(result)
        assert "<table>" in result._repr_html_() and "<img" not in result._repr_html_()
        assert len(result.to_frame())
    assert "better at pass@1" in repr(results["compare"])


def test_a_pickled_result_shows_itself_in_another_process(results):
    shown = [*results.values(), results["gate"].comparison]
    script = "import pickle, sys; print(ascii(list(map(str, pickle.load(sys.stdin.buffer)))))"
    pickled = pickle.dumps(shown)
    said = subprocess.run([sys.executable, "-c", script], input=pickled, capture_output=True)
    assert said.stdout.decode().strip() == ascii(list(map(str, shown))), said.stderr
    assert pickle.loads(pickled) == shown and "verdict" in str(shown[-1])


def test_metrics_are_floats_under_keys_that_every_tracker_takes(results):
    for result in results.values():
        metrics = result.to_metrics()
        assert metrics and {type(value) for value in metrics.values()} == {float}
        for key in metrics:
            assert re.fullmatch(r"[\w./-]{1,250}", key) and ".." not in Path(key).parts
            assert not any(other.startswith(f"{key}/") for other in metrics)


def test_metrics_hold_every_row_under_a_key_of_its_own(results):
    scores, comparison = results["score"], results["compare"]
    assert scores.to_metrics()["average/pass_at_1"] == scores.rows[-1].estimate
    assert comparison.to_metrics()["average/pass_at_2_difference"] == comparison.rows[-1].difference
    assert comparison.to_metrics()["average/pass_at_1_verdict"] == 1
    assert results["gate"].to_metrics()["passed"] == 1
    study = results["study"]
    assert study.to_metrics()["new/average/pass_at_8_p_value"] == study.rows[-1].p_value
    for name in ("score", "scores", "compare", "study", "lengths"):
        lows = [x for key, x in results[name].to_metrics().items() if re.search(r"\d_low", key)]
        assert lows == [row.low for row in results[name].rows]
