"""What is taken for maths, and that no text is lost or let loose in typesetting it."""

from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from passk_eval.report.passages import answer, excerpt, opening, size_of

BITS = [
    *("$", "$$", r"\(", r"\)", r"\[", r"\]", "{", "}", "^", "_", "&", "%", "\n", " ", "x", "12"),
    *(r"\frac", r"\boxed{", r"\text{", r"\href{", r"\left(", r"\right)", r"\\", "```", "<b>"),
    *(r"\begin{cases}", r"\end{cases}", r"\hspace{", "9em", '"', "&#x3c;", r"\unicode{", "\x1b"),
]


def typeset(text):
    return [piece.text for piece in excerpt(text, 10**6, 10**6) if piece.mathml]


@pytest.mark.parametrize(
    "formula",
    [
        *("$x$", "$ x + 1 $", r"$ \frac12$", r"\(a<b\)", "$$a$$", r"\[a \\[2pt] b\]", "$a +\nb$"),
        *(r"\boxed{\frac{\sqrt{2}}{2}}", r"\begin{align*}a &= b\end{align*}", "$50% + 1$"),
        r"\[\begin{aligned}a &= 1 \\ &= 2\end{aligned}\]",
    ],
)
def test_maths_is_found(formula):
    assert typeset(f"So {formula}, then.") == [formula]


@pytest.mark.parametrize(
    "text",
    [
        *("$5 and $6", "$5-$10", "5$ or 6$", r"\$x\$", "```sh\necho $a$b\n```", "$\\frac{1}{2$"),
        *(r"$\phantom{7}$", r"$\nosuchthing$", r"$\def\a{\a\a}\a$", "$" + "{" * 290 + "$"),
    ],
)
def test_money_code_and_what_cannot_be_shown_in_full_stay_as_written(text):
    assert typeset(text) == []


@pytest.mark.parametrize(
    ("tex", "sign"), [(r"\not=", "≠"), (r"\not\equiv", "≢"), (r"\not\in", "∉")]
)
def test_a_negation_is_never_lost(tex, sign):
    assert sign in excerpt(f"$a {tex} b$", 999, 99)[1].mathml
    assert typeset(r"$a \not< b$") == []


def test_an_answer_is_tex_without_marks():
    found = [answer(text, 999, 99)[0].mathml for text in (r"\frac12", "x^2", "B", '{"a_b": "\\n"}')]
    assert [bool(each) for each in found] == [True, True, False, False]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(BITS), max_size=30).map("".join), st.integers(0, 900))
def test_a_passage_is_the_text_s_two_ends_within_its_room_and_inert(text, room):
    text = f"${text}$ and {text}"
    pieces = excerpt(text, room, 10**6)
    kept = [piece for piece in pieces if piece.kind != "gap"]
    assert size_of(kept) <= room
    start, gap, end = "".join("\0" if x.kind == "gap" else x.text for x in pieces).partition("\0")
    assert text.startswith(start) and text.endswith(end) and (gap or start == text)
    for markup in filter(None, (piece.mathml for piece in pieces)):
        plain = str(markup).replace("<wbr>", "").replace("<br>", "")
        for element in ElementTree.fromstring(f"<math>{plain}</math>").iter():
            assert element.tag.startswith("m") and not {"href", "style"} & set(element.keys())


@pytest.mark.parametrize("gold", [r"10,\!080", "10{,}000", "52_8", r"50\%", "x^n", r"$\frac12$"])
def test_a_gold_is_typeset(gold):
    assert not "".join(piece.text for piece in answer(gold, 1000, 200) if not piece.mathml)


@pytest.mark.parametrize("room", [100, 300, 3000])
def test_a_preview_never_cuts_into_a_formula(room):
    text = r"Find the value of $\frac{x + 1}{x - 1} + \sqrt{x^2 + 1}$ if $x = \frac{3}{4}$."
    for longest in range(1, len(text)):
        shown = opening(text, room, longest)
        assert shown and "\\" not in "".join(piece.text for piece in shown if not piece.mathml)
