import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.ifeval_accuracy import measure
from passk_eval.grading import ifeval
from passk_eval.grading.grade import Attempt, Outcome
from passk_eval.grading.ifeval import CHECKS, count_capital_words, count_sentences

ENGLISH = "the weather is fine today and we are going for a long walk in the hills"
GERMAN = "das wetter ist heute schön und wir machen einen langen spaziergang"
AT_LEAST = "at least"

# Each type: its arguments, a response that follows it, and near misses.
CASES = {
    "keywords:existence": ({"keywords": ["cat", "c++"]}, "A Cat in C++", "A cat in C"),
    "keywords:frequency": (
        {"keyword": "go", "relation": AT_LEAST, "frequency": 2},
        "Go go",
        "go",
    ),
    "keywords:forbidden_words": ({"forbidden_words": ["can"]}, "a candle", "We Can."),
    "keywords:letter_frequency": (
        {"letter": "#", "let_relation": "less than", "let_frequency": 2},
        "#one",
        "#one #two",
    ),
    "language:response_language": ({"language": "de"}, GERMAN, ENGLISH, "123 456"),
    "length_constraints:number_sentences": (
        {"relation": "less than", "num_sentences": 3},
        "Dr. Lee paid 3.50. She left.",
        "One. Two! Three?",
    ),
    "length_constraints:number_paragraphs": (
        {"num_paragraphs": 2},
        "a\n***\nb\n***",
        "a\n\nb",
        "a *** *** b",
    ),
    "length_constraints:number_words": ({"relation": AT_LEAST, "num_words": 3}, "a b c", "a b -"),
    "length_constraints:nth_paragraph_first_word": (
        {"num_paragraphs": 2, "nth_paragraph": 2, "first_word": "elm"},
        'Oak.\n\n"Elm," she said.',
        "Oak.\n\nElms grow.",
        "Oak.\n\nElm.\n\nAsh.",
    ),
    "detectable_content:number_placeholders": ({"num_placeholders": 2}, "[a] [b]", "[a] [b\n]"),
    "detectable_content:postscript": ({"postscript_marker": "P.P.S"}, "Hi\np.p.s. x", "P.S. x"),
    "detectable_format:number_bullet_lists": (
        {"num_bullets": 2},
        "**Title**\n* a\n  - b",
        "* a\n* b\n* c",
    ),
    "detectable_format:constrained_response": ({}, "My answer is no.", "No."),
    "detectable_format:number_highlighted_sections": (
        {"num_highlights": 2},
        "*a* **b**",
        "**a** * *",
    ),
    "detectable_format:multiple_sections": (
        {"section_spliter": "Day", "num_sections": 2},
        "Day 1 a Day 2 b",
        "Day 1 a day 2 b",
    ),
    "detectable_format:json_format": ({}, '```json\n{"a": 1}\n```', 'Here: {"a": 1}'),
    "detectable_format:title": ({}, "<<Joy>>\ntext", "<< >>", "<<Joy\n>>"),
    "combination:two_responses": ({}, "a\n******\nb", "a\n******\na", "a******b******c"),
    "combination:repeat_prompt": ({"prompt_to_repeat": "Say hi."}, "say hi. Hi", "Ok. Say hi."),
    "startend:end_checker": ({"end_phrase": "Bye now."}, '"Ok. bye now."\n', "Bye now. Ok."),
    "startend:quotation": ({}, ' "a" ', '"', '"a" b'),
    "change_case:capital_word_frequency": (
        {"capital_relation": AT_LEAST, "capital_frequency": 2},
        "SO VERY nice",
        "SO-VERY Nice",
    ),
    "change_case:english_capital": ({}, ENGLISH.upper(), ENGLISH.title(), GERMAN.upper()),
    "change_case:english_lowercase": ({}, ENGLISH, ENGLISH.capitalize(), GERMAN),
    "punctuation:no_comma": ({}, "a b", "a, b"),
}


def attempt(response, *kinds):
    details = {"instruction_id_list": list(kinds), "kwargs": [CASES[kind][0] for kind in kinds]}
    return Attempt(response, "", details=details)


def test_all_25_types_have_a_case():
    assert CASES.keys() == CHECKS.keys() and len(CASES) == 25


@pytest.mark.parametrize("kind", CASES)
def test_each_type_tells_following_from_nearly_following(kind):
    _, good, *misses = CASES[kind]
    assert ifeval.grade(attempt(good, kind)).outcome is Outcome.CORRECT
    assert [ifeval.grade(attempt(miss, kind)).answer for miss in misses] == [
        f"missed {kind}"
    ] * len(misses)


def test_the_published_gpt4_figures_are_reproduced_within_one_point(shared_data):
    figures = measure(shared_data)
    assert (figures["prompts"], figures["instructions"]) == (541, 834)
    assert figures["measured"] == pytest.approx(figures["published"], abs=0.01)


def test_loose_forgives_a_preamble_and_bold_but_strict_does_not():
    wordy = attempt('Sure, here:\n**"a"**', "startend:quotation", "punctuation:no_comma")
    assert ifeval.grade(wordy).outcome is Outcome.WRONG
    assert ifeval.grade_loose(wordy).outcome is Outcome.CORRECT


def test_loose_does_not_pass_by_trimming_everything_away():
    assert ifeval.grade_loose(attempt("a, b", "punctuation:no_comma")).outcome is Outcome.WRONG


@pytest.mark.parametrize(
    ("response", "outcome"),
    [
        ("<think>Well, no commas.</think>\nFine.", Outcome.CORRECT),
        ("Well, no commas.</think>\nFine.", Outcome.CORRECT),
        ("<think>no commas", Outcome.UNANSWERED),
        (" \n", Outcome.UNANSWERED),
        ("A quiz.\n\nQuestion: red, or blue?", Outcome.WRONG),
    ],
)
def test_only_reasoning_is_left_out(response, outcome):
    assert ifeval.grade(attempt(response, "punctuation:no_comma")).outcome is outcome


def test_instructions_may_stand_in_the_gold_with_floats_and_nulls():
    arguments = {"num_bullets": 1.0, "language": None}
    kind = "detectable_format:number_bullet_lists"
    gold = json.dumps({"instruction_id_list": [kind], "kwargs": [arguments]})
    assert ifeval.grade(Attempt("* a", gold)).outcome is Outcome.CORRECT


@pytest.mark.parametrize(
    ("kinds", "arguments", "reason"),
    [
        ([], [], "needs the lists"),
        (["no:such"], [{}], "25 instruction types"),
        (["punctuation:no_comma"], [], "1 instructions, but 0"),
        (["keywords:existence"], [{"keywords": "cat"}], "keywords='cat'"),
        (["language:response_language"], [{"language": "xx"}], "language='xx'"),
        (["length_constraints:number_words"], [{"relation": "over", "num_words": 1}], "relation"),
        (["length_constraints:number_words"], [{"relation": AT_LEAST}], "num_words=None"),
    ],
)
def test_instructions_that_cannot_be_checked_are_refused(kinds, arguments, reason):
    details = {"instruction_id_list": kinds, "kwargs": arguments}
    assert reason in ifeval.check_gold(Attempt("", "42", details=details))


def test_counting():
    assert count_sentences('He said "Go." We left at 5 p.m. on time... J. R. Smith stayed') == 2
    assert count_capital_words("I'm at NASA, in the U.S.A. with ex-CEO Al") == 3


@given(st.text(max_size=60))
def test_loose_accepts_whatever_strict_accepts(response):
    for kind in CASES:
        if ifeval.grade(attempt(response, kind)).outcome is Outcome.CORRECT:
            assert ifeval.grade_loose(attempt(response, kind)).outcome is Outcome.CORRECT


@pytest.mark.parametrize("piece", ["[", "<<", "* ", "\n", "a."])
def test_a_huge_repetitive_response_is_graded(piece):
    assert ifeval.grade(attempt("x" + piece * 200_000, *CASES)).outcome is Outcome.WRONG


def test_any_word_for_a_token_limit_is_a_cut():
    details = {"instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]}
    assert ifeval.grade(Attempt("Yes", "", "max_tokens", details=details)).truncated
