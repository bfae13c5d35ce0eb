import pytest

from passk_eval.notices import Notice
from passk_eval.report.names import messages

LABELS = ["x/a.csv", "x/b.csv", "x/c.csv"]


@pytest.mark.parametrize(
    ("texts", "said"),
    [
        ([f"{label} is odd. Look." for label in LABELS], "Each source is odd. Look."),
        (["In x/a.csv: 5%.", "In x/c.csv: 5%."], "In each of a, c: 5%."),
        (["x/a.csv has 5%. Look.", "x/b.csv has 9%. Look."], "a has 5%. b has 9%. Look."),
        (["x/a.csv's rows (x/b.csv) differ."], "a's rows (b) differ."),
        (["Run `passk-eval grade x/a.csv`."], "Run `passk-eval grade x/a.csv`."),
        (["See x/a.csv.gz and y/x/a.csv."], "See x/a.csv.gz and y/x/a.csv."),
    ],
)
def test_one_kind_of_warning_is_said_once(texts, said):
    assert messages([Notice("truncated", text) for text in texts], LABELS) == [said]


def test_other_kinds_stay_apart():
    assert messages([Notice("truncated", "One."), Notice("copies", "Two.")]) == ["One.", "Two."]
