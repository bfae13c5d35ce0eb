import pytest

from passk_eval.checks import pair_notices
from passk_eval.checks.pairing import pair_up
from passk_eval.errors import PasskError
from passk_eval.evaluation import StopRule
from tests.evaluations import benchmark, evaluation


def paired(base, candidate, **flags):
    return pair_up(evaluation("old", base), evaluation("new", candidate), **flags)


def codes(pairing):
    return [notice.code for notice in pair_notices(pairing)]


def test_problems_pair_by_id_and_their_health_follows():
    candidate = benchmark([30, 10, 20], ids="cab", health={"truncated": [3, 1, 2]})
    (pair,) = paired(benchmark([1, 2, 3], ids="abc"), candidate).benchmarks
    assert pair.candidate.c.tolist() == [10, 20, 30]
    assert pair.candidate.health.truncated.tolist() == [1, 2, 3]


def test_different_problems_are_refused_by_name_unless_common():
    base, candidate = benchmark([1, 2, 3], ids="abx"), benchmark([1, 2, 3], ids="aby")
    with pytest.raises(PasskError, match=r"only old has x.*only new has y.*--common"):
        paired(base, candidate)
    pairing = paired(base, candidate, common=True)
    assert pairing.benchmarks[0].base.ids == ("a", "b")
    assert codes(pairing) == ["problems_left_out"]


def test_nothing_shared_is_refused_even_with_common():
    with pytest.raises(PasskError, match="no problem in common"):
        paired(benchmark([1], ids="a"), benchmark([1], ids="b"), common=True)


def test_a_missing_benchmark_is_refused_unless_common():
    base = evaluation("old", benchmark([1], name="a"), benchmark([1], name="b"))
    candidate = evaluation("new", benchmark([1], name="a"))
    with pytest.raises(PasskError, match="only old has b"):
        pair_up(base, candidate)
    assert [pair.name for pair in pair_up(base, candidate, common=True).benchmarks] == ["a"]


def test_an_unnamed_benchmark_pairs_with_the_only_other_one():
    assert paired(benchmark([1], name="all"), benchmark([2])).benchmarks[0].name == "toy"
    several = evaluation("new", benchmark([1], name="a"), benchmark([1], name="b"))
    with pytest.raises(PasskError, match="Pick one with -b"):
        pair_up(evaluation("old", benchmark([1], name="all")), several)


def test_other_names_pair_only_where_the_texts_vouch():
    with pytest.raises(PasskError, match="only old has aime24"):
        paired(benchmark([1], name="aime24"), benchmark([1], name="aime25"))
    sides = [benchmark([1], name=name, texts=("1+1",)) for name in ("aime24", "aime_2024")]
    assert paired(*sides).benchmarks[0].name == "aime24"


@pytest.mark.parametrize(
    ("text", "other", "same"),
    [
        ("What is  1+1?\n", "What is 1+1?", True),
        ("What is 1+1?", "Question: What is 1+1?\nAnswer:", True),
        ("What is 1+1", "What is 1+12", False),
        ("What is 1+1?", "What is 2+2?", False),
    ],
)
def test_texts_check_the_pairing(text, other, same):
    sides = [benchmark([1, 1], texts=("x", each)) for each in (text, other)]
    if same:
        assert codes(paired(*sides)) == []
    else:
        with pytest.raises(PasskError, match="the text differs for 1"):
            paired(*sides)


@pytest.mark.parametrize("longer", ["What is 1+1? Hint: it is 2.", "Be careful! What is 1+1?"])
def test_a_text_inside_another_is_the_same_problem_on_other_terms(longer):
    sides = [benchmark([1, 1], texts=("x", each)) for each in ("What is 1+1?", longer)]
    assert codes(paired(*sides)) == codes(paired(*sides[::-1])) == ["prompts_differ"]


@pytest.mark.parametrize(
    ("gold", "other"),
    [
        ("025", "25.0"),
        ("1,000", "1000"),
        (r"\dfrac{1}{2}", r"$\frac12$"),
        (r"90^\circ", "90"),
        ("(b)", "B"),
        ("Add them.\n#### 18", "18"),
        (r"\left( 3, \pi \right)", r"(3,\pi)"),
    ],
)
def test_spellings_of_one_gold_pair(gold, other):
    assert codes(paired(*(benchmark([1], golds=(each,)) for each in (gold, other)))) == []


def test_other_golds_are_refused_unless_they_may_be_spellings_for_the_same_text():
    def sides(*golds, texts=None):
        return [benchmark([1, 1], golds=("0", gold), texts=texts) for gold in golds]

    for refused in (sides("7", "8", texts=("p", "q")), sides("0.5", r"\frac12")):
        with pytest.raises(PasskError, match="the gold differs for 1"):
            paired(*refused)
    assert codes(paired(*sides("0.5", r"\frac12", texts=("p", "q")))) == ["golds_differ"]


def test_made_up_ids_pair_by_text_then_gold():
    base = benchmark([1, 2, 3], texts=("p", "p", "q r"), golds=("1", "2", "3"), natural_ids=False)
    candidate = benchmark([30, 20, 10], texts=("Q: q r", "p", "p"), golds=("3", "2", "1"))
    assert paired(base, candidate).benchmarks[0].candidate.c.tolist() == [10, 20, 30]


def test_pairing_by_order_alone_is_said():
    side = benchmark([1, 2], natural_ids=False)
    assert codes(paired(side, side)) == ["paired_by_position"]


@pytest.mark.parametrize(
    ("ids", "warnings"),
    [("xyz", []), ("bcd", ["paired_by_text"]), ("abc", ["paired_by_text"]), ("cxy", [])],
)
def test_tools_with_other_ids_pair_by_text(ids, warnings):
    base = benchmark([1, 2, 3], ids="abc", texts=("p", "q", "r s"))
    candidate = benchmark([30, 10, 20], ids=ids, texts=("Question: r s\nAnswer:", "p", "q"))
    pairing = paired(base, candidate)
    assert pairing.benchmarks[0].candidate.c.tolist() == [10, 20, 30]
    assert codes(pairing) == warnings


def test_pairing_by_text_still_checks_golds_and_coverage():
    base = benchmark([1, 2], ids="ab", texts=("p", "q"), golds=("1", "2"))
    with pytest.raises(PasskError, match="the gold differs for b"):
        paired(base, benchmark([1, 2], ids="xy", texts=("p", "q"), golds=("1", "3")))
    with pytest.raises(PasskError, match=r"only old has b.*only new has y"):
        paired(base, benchmark([1, 2], ids="xy", texts=("p", "r")))


def test_ids_tell_apart_problems_with_one_text():
    base, candidate = (benchmark([1, 2], ids=ids, texts=("p", "p")) for ids in ("ab", "ba"))
    assert paired(base, candidate).benchmarks[0].candidate.c.tolist() == [2, 1]


def test_row_numbers_pair_silently_only_with_the_very_same_ids():
    rows = benchmark([1, 2, 3], texts=("p", "q", "r"), golds=("7", "8", "9"), natural_ids=False)
    assert codes(paired(rows, benchmark([3, 2, 1], ids="210"))) == []
    assert "paired_by_position" in codes(paired(rows, benchmark([1, 2, 3], ids="123"), common=True))
    in_order = benchmark([1, 2, 3], ids="abc", golds=("7", "8", "9"))
    assert codes(paired(rows, in_order)) == ["paired_by_position"]


def test_settings_that_both_know_are_compared():
    prompt = "Please reason step by step and put your final answer at the very end in "
    base = {"max_tokens": 8192, "top_p": 1, "stop": (), "prompt": {"system": prompt + "a box"}}
    candidate = {
        "max_tokens": 4096,
        "top_p": 1.0,
        "stop": [],
        "prompt": {"system": prompt + "bold"},
    }
    pairing = paired(
        benchmark([1], conditions=base | {"top_k": 5}), benchmark([1], conditions=candidate)
    )
    budget, wording = (notice.message for notice in pair_notices(pairing))
    assert "max_tokens differs on toy: 8192 in old, 4096 in new" in budget
    assert "prompt system" in wording and "a box" in wording and "bold" in wording


def test_counts_that_break_their_rule_are_refused():
    broken = benchmark([16, 3], n=[40, 500], stop_rule=StopRule(16, 1024))
    with pytest.raises(PasskError, match="the counts of 1 cannot come from stopping"):
        paired(broken, benchmark([1, 1]))
