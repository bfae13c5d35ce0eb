"""A DataFrame, a Dataset or a list of dicts gives what the same rows give from a file."""

from types import SimpleNamespace

import datasets
import numpy as np
import pandas as pd
import pytest

import passk_eval
from passk_eval import Options, PasskError
from passk_eval.api.examples import show

ROWS = {
    "counts": [{"id": i, "n": 8, "c": i % 9} for i in range(1100)],
    "verdicts": [{"id": i % 20, "correct": i % 3 == 0} for i in range(80)],
    "lists": [{"problem": f"Q{i}", "correct": [True, False, i > 2]} for i in range(9)],
    "objects": [{"id": i, "rollouts": [{"correct": i > 1}, {"correct": True}]} for i in range(9)],
    "responses": [{"id": i % 2, "response": f"\\boxed{{{i}}}", "gold": 2} for i in range(4)],
    "verl": [{"input": f"Q{i % 3}", "output": "", "gts": "4", "score": i % 2.0} for i in range(9)],
}
KINDS = {
    "rows": list,
    "DataFrame": pd.DataFrame,
    "DataFrame of arrays": lambda rows: datasets.Dataset.from_list(rows).to_pandas(),
    "DataFrame with nulls": lambda rows: pd.DataFrame(rows).convert_dtypes(),
    "Dataset": lambda rows: datasets.Dataset.from_list(rows).with_format("numpy"),
}


def figures(source, **flags):
    rows = passk_eval.score([source], k=[1, 2], options=Options(workers=1, **flags)).rows
    return [(row.problems, row.estimate, row.low, row.high) for row in rows]


@pytest.mark.parametrize("shape", ROWS)
def test_like_a_file(write, shape):
    expected = figures(write("a.jsonl", ROWS[shape]))
    assert all(figures(make(ROWS[shape])) == expected for make in KINDS.values())


def test_every_command_takes_one(write):
    base, candidate = pd.DataFrame(ROWS["verdicts"]), [{"id": i, "n": 4, "c": 4} for i in range(20)]
    assert passk_eval.score(base).rows[0].source == "DataFrame"
    assert passk_eval.score(candidate).rows[0].source == "rows"
    assert len(show(base).rows) == 20
    assert passk_eval.plan(base, k=1, sizes=[4]).rows
    assert passk_eval.gate(base, candidate, k=1, test="calibrated").passed
    seeds = {"A": [base, base.iloc[:60]], "B": [candidate, ROWS["counts"][:20]]}
    assert {row.method for row in passk_eval.study(seeds, k=1).rows} >= {"B"}
    with pytest.raises(PasskError, match="must be a path"):
        passk_eval.grade(base)
    other = base.copy()
    assert [x.source for x in passk_eval.score([base, other], k=1).rows] == [
        "DataFrame 1",
        "DataFrame 2",
    ]
    other.attrs["name"] = "step 200"
    assert passk_eval.score([base, other], k=1).rows[1].source == "step 200"
    assert passk_eval.compare(write("a.jsonl", candidate), base, k=1).rows[0].problems == 20


def test_what_pandas_numpy_and_vllm_leave_in_cells():
    grouped = pd.DataFrame(ROWS["verdicts"]).groupby("id").correct.agg(n="size", c="sum")
    assert figures(grouped) == figures(ROWS["verdicts"])
    rows = [{"id": np.int64(1), "correct": np.array([True, False]), "gold": np.float32(0.1)}]
    assert show(rows).rows[0].gold == "0.1"
    outputs = [SimpleNamespace(text=f"\\boxed{{{x}}}", finish_reason="stop") for x in (4, 5)]
    rows = [{"id": 1, "gold": 4, "response": SimpleNamespace(outputs=outputs)}]
    assert figures(rows)[0][1] == 0.5


def circular():
    row = {"id": 1}
    return [row | {"self": row.setdefault("self", row)}]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "must be .*a DataFrame, a Dataset or a list of dicts; got None"),
        (3, "got int"),
        (b"a.csv", "got bytes"),
        ([], "got list"),
        ({"id": 1}, "got dict"),
        (np.zeros((2, 2)), "ndarray"),
        (pd.Series([1]), "Series"),
        (datasets.DatasetDict(), "got DatasetDict"),
        (pd.DataFrame(), "DataFrame has no rows"),
        (pd.DataFrame([[1, 2]]), "fit no known format: 0, 1"),
        (pd.DataFrame([[1, 2, 3]], columns=["id", "c", "c"]), "several columns are called c"),
        (pd.DataFrame({"id": 1, "response": ["4", None], "gold": 4}), "row 1: .*no response"),
        (pd.DataFrame({"id": 1, "correct": [1, np.nan]}), "row 1: the verdict `correct` is empty"),
        ([{"id": 1, "correct": True}, 7], "row 1 is int"),
        ([{"id": 1, "correct": object()}], "neither right nor wrong"),
        ([{"pid": 1, "reward": 1.0}], "--id-column pid --correct-column reward"),
        (circular(), "nested deeper"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_a_message(source, message):
    with pytest.raises(PasskError, match=message):
        passk_eval.plan(source)
