import gzip
import json
from pathlib import Path

import pytest

from passk_eval.errors import PasskError
from passk_eval.sources.files import is_result_source

VERDICTS = "id,correct\n1,1\n2,0\n"


def test_a_folder_or_a_glob_joins_its_files_in_natural_order(write, load, counts):
    write("run [a]/part10.csv", VERDICTS)
    write("run [a]/part2.csv", "id,correct\n1,0\n2,0\n")
    Path("run [a]/part2.csv.gz").write_bytes(gzip.compress(b"id,correct\n1,0\n2,0\n"))
    Path("run [a]/latest.csv").symlink_to("part2.csv")
    write("run [a]/metrics.json", json.dumps({"acc": 0.25, "num_samples": 4}))
    Path("run [a]/loop").symlink_to(".")
    write("run [a]/notes.txt", "anything")
    for source in ("run [a]", "run*/part*", "*/*.csv", "run*"):
        assert counts(source) == {"all": [(1, 2), (0, 2)]}
    assert counts("run*/part*", n=1) == {"all": [(0, 1), (0, 1)]}
    assert load("run [a]").provenance["files"] == 2


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("id,n,c\n1,4,1\n", "several formats"),
        ("id,corect\n1,1\n", "b.csv.*fit no known format.*leave it out"),
        ("", "b.csv has no rows"),
    ],
)
def test_no_part_of_a_run_is_dropped_in_silence(write, load, other, message):
    write("run/a.csv", VERDICTS)
    write("run/b.csv", other)
    with pytest.raises(PasskError, match=message):
        load("run")


def test_a_copy_of_a_file_is_not_more_samples(write, load):
    for name in ("a.csv", "a - Copy.csv"):
        write(name, "id,response,correct\n1,Four,1\n")
    with pytest.raises(PasskError, match="the very same responses"):
        load(".")


def test_joining_folders_gets_a_warning(write, load):
    write("base/a.csv", VERDICTS)
    write("tuned/a.csv", VERDICTS)
    assert [notice.code for notice in load(".").notices] == ["joined_folders"]


def test_a_glob_without_a_match(write, load):
    with pytest.raises(PasskError, match="matches no result file"):
        load("*.jsonl")


def test_what_is_a_result_source(write):
    write("results/a.csv", VERDICTS)
    write("no-extension", VERDICTS)
    write("base.ckpt", "weights")
    write("model/config.json", "{}")
    write("sharded/actor/model_world_size_8_rank_0.pt", "")
    write("sharded/actor/huggingface/config.json", "{}")
    Path("weights").write_bytes(b'\x10\0\0\0\0\0\0\0{"a": {}}')
    for source in ("results", "results/a.csv", "no-extension", "out/*", "absent.jsonl.gz"):
        assert is_result_source(source), source
    for source in ("base.ckpt", "model", "sharded", "weights", "org/model", "x" * 5000):
        assert not is_result_source(source), source


def test_a_stored_run_is_never_read_as_plain_files(write, load, cli):
    write("a.jsonl", [{"id": 1, "response": "\\boxed{4}", "gold": 4}])
    assert cli("grade", "a.jsonl", "--out", "runs").code == 0
    (run,) = (path.parent for path in Path("runs").glob("*/manifest.json"))
    assert not is_result_source(str(run))
    for source in ("runs", "runs/**/*.parquet"):
        with pytest.raises(PasskError, match="parts of the stored run"):
            load(source)


def left_out(evaluation):
    return " ".join(each.message for each in evaluation.notices if each.code == "left_out")


def test_a_task_without_golds_is_named(write, load):
    write("run/sums.json", json.dumps([{"id": i, "correct": True} for i in range(2)]))
    write("run/essays.json", json.dumps([{"id": i, "response": "Once"} for i in range(2)]))
    assert "essays.json" in left_out(load("run"))


def test_a_task_of_which_lm_eval_kept_only_the_score_is_named(write, load, logs):
    for path in logs.glob("lm-eval/*"):
        if "likelihood" not in path.name:
            write(f"run/{path.name}", path.read_text())
    assert "only scores for sums_likelihood" in left_out(load("run"))


def dump(step, problems=4):
    rows = [
        {"input": f"Is it {i}?", "output": "É", "gts": "4", "score": int(i < step), "step": step}
        for i in range(problems)
    ]
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()


@pytest.mark.parametrize(
    "sources", [["dumps"], ["dumps/*"], [f"dumps/{x}.jsonl" for x in (1, 10, 2)]]
)
@pytest.mark.parametrize(
    "half", [b"", dump(10)[:-20], dump(10)[: dump(10).index(b"\x89")], dump(10, problems=2)]
)
def test_a_half_written_dump_is_named_and_the_rest_are_scored(write, cli, sources, half):
    for step in (1, 2):
        write(f"dumps/{step}.jsonl", dump(step).decode())
    Path("dumps/10.jsonl").write_bytes(half)
    result = cli("score", *sources, "-k", 1, "--format", "json").json
    assert [row["estimate"] for row in result["rows"]] == [0.25, 0.5]
    assert any("dumps/10.jsonl is half-written" in each["message"] for each in result["warnings"])


def test_a_half_written_dump_alone_is_refused(write, cli):
    write("10.jsonl", dump(10)[:-20].decode())
    assert "ends in the middle" in cli("score", "10.jsonl").err


def test_the_numbered_files_of_one_job_are_no_steps(write, cli):
    for worker in range(2):
        write(f"run/{worker}.jsonl", [{"id": worker, "correct": True}])
    assert [row["problems"] for row in cli("score", "run", "--format", "json").json["rows"]] == [2]
