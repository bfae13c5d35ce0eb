"""Small files that a release refused or scored wrongly, with their right scores."""

from pathlib import Path

import pytest

CASES = Path(__file__).parent / "cases"


@pytest.mark.parametrize(
    ("command", "problems", "score", "warning"),
    [
        ("batch.jsonl", 3, 7 / 12, None),
        ("evalchemy.json", 3, 7 / 12, None),
        ("evalplus.json", 3, 6 / 12, None),
        ("evalplus.json --correct-column base_status", 3, 7 / 12, None),
        ("evalscope.jsonl", 3, 7 / 12, None),
        ("lighteval-several-golds.parquet", 3, 2 / 3, None),
        ("livecodebench.json", 3, 7 / 12, None),
        ("n-beside-the-rows.json --id-column i --n-column k", 3, 7 / 12, None),
        ("opencompass.json", 3, 2 / 3, None),
        ("rows-under-a-summary.json", 260, 1 / 4, None),
        ("samples-as-objects.jsonl --correct-column rollouts.correct", 3, 7 / 12, None),
        ("samples-as-pairs.jsonl --response-column all_answers", 3, 7 / 12, None),
        ("steps-in-one-table.csv --correct-column canonical_correct", 3, 7 / 12, "mixed_models"),
        ("thousands-point.csv", 2, 1 / 2, "doubtful_cells"),
    ],
)
def test_the_right_score(cli, command, problems, score, warning):
    name, *flags = command.split()
    result = cli("score", CASES / name, *flags, "-k", 1, "--format", "json").json
    (row,) = result["rows"]
    assert (row["problems"], row["estimate"]) == (problems, pytest.approx(score))
    codes = {each["code"] for each in result["warnings"]} & {"mixed_models", "doubtful_cells"}
    assert codes == ({warning} if warning else set())


@pytest.mark.parametrize(
    ("command", "problems", "score"),
    [
        ("answer-in-korean/x.jsonl", 4, 0.75),
        ("evalchemy-code-task-alone", 4, 0.5),
        ("evalscope-without-index", 4, 0.5),
        ("gold-under-another-name --gold-column refr", 4, 1),
        ("hashes-after-a-sentence/x.jsonl", 4, 0.75),
        ("judge-verdict-codes/rollouts.json", 3, 0.5),
        ("option-without-full-stop/x.jsonl", 4, 0.75),
        ("reward-ignored-prose-as-math/results.jsonl", 4, 0.75),
        ("reward-taken-as-gold/results.jsonl", 3, 1),
        ("rows-without-any-id/x.json --response-column prediction --gold-column answer", 4, 0.75),
    ],
)
def test_files_that_the_second_release_misread(cli, command, problems, score):
    name, *flags = command.split()
    source = CASES / "misread" / name
    (row,) = cli("score", source, *flags, "-k", 1, "--format", "json").json["rows"]
    assert (row["problems"], row["estimate"]) == (problems, pytest.approx(score))
