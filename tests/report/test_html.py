"""The report, in real Chromium and Firefox."""

import re
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from benchmarks import report_size
from passk_eval.report.comparison import comparison_document
from passk_eval.report.html import page_text
from tests.evaluations import sampled, write_counts, write_rows

HOSTILE = "\"'></pre></title><script>document.title='x'</script><img src=x onerror=alert(1)>&lt;"
ODDS = np.random.default_rng(1).normal(-2, 3, 500)
IS_CUT = "e.scrollWidth > e.clientWidth + 1 || e.scrollHeight > e.clientHeight + 4"
IS_ON_SCREEN = (
    "(b => b.height > 0 && b.top >= 0 && b.bottom <= innerHeight)(e.getBoundingClientRect())"
)
IS_WITHIN = "e.getBoundingClientRect().right <= innerWidth"
QUICK = "--iterations", 2000


def counts(name, odds=ODDS, n=1024, seed=0):
    return write_counts(Path(name), n, math=sampled(1 / (1 + np.exp(-odds)), n, seed))


def responses(
    name, correct, benchmark="math", mark="", problem="Question {id}?", text="Attempt {i} "
):
    """Four samples a problem, of which `correct[id]` are right. No grader is needed."""
    rows = (
        {
            "benchmark": benchmark,
            "id": f"q{id}{mark}",
            "problem": problem.replace("{id}", str(id)) + mark,
            "gold": r"\frac{1}{2}",
            "response": text and mark + text.replace("{i}", str(i)) + rf"\boxed{{{4 + (i >= c)}}}",
            "correct": i < c,
            "finish_reason": "stop",
        }
        for id, c in enumerate(correct)
        for i in range(4)
    )
    return write_rows(Path(name), rows)


def small(**traits):
    sides = ("base.jsonl", [3, 0, 2, 0]), ("rl.jsonl", [0, 1, 4, 0])
    return "compare", *(responses(*side, **traits) for side in sides)


def fits(tab):
    return tab.run("() => document.documentElement.scrollWidth <= innerWidth")


def test_a_real_comparison_has_every_part_and_a_verdict_for_each_benchmark(report, shared_data):
    sides = [shared_data / "counts" / "deepscaler" / f"{x}.jsonl" for x in ("base", "rl")]
    tab = report("compare", *sides, "--pool")
    assert tab.text("h1").startswith("Over all problems, rl is better at pass@1 by 7.6")
    assert all(x in tab.text("header table") for x in ("60.4", "68.0", "89.1", "87.1"))
    assert tab.each("h2") == [
        *("pass@k at every k", "Problem by problem", "Forgotten: 33", "Gained: 12"),
        *("If the lone correct samples were wrong", "Health of the samples", "To reproduce it"),
    ]
    assert len(tab.each("path.band.better")) == len(tab.each("path.band.worse")) == 1
    tab = report("compare", *sides)
    assert [x.split()[0] for x in tab.each("figcaption") if "worse at k=" in x] == ["olympiadbench"]
    assert tab.each(".panels figure", "!!e.querySelector('path.band')") == [True] * 4
    assert "-100" not in "".join(tab.each("#curves", "e.textContent"))


def test_where_all_problems_change_alike_a_panel_says_that_it_has_no_band(report):
    base = write_counts(Path("a.jsonl"), 8, easy=[3, 8, 5] * 9, hard=[0, 1, 4])
    tab = report(
        "compare", base, write_counts(Path("b.jsonl"), 8, easy=[8, 4, 6] * 9, hard=[2, 0, 4])
    )
    assert "No band at k=6 to 8" in tab.each(".panels figure")[0]
    assert "pass@8: 100.0 → 100.0, 0.0 (no band)" in tab.each("circle title", "e.textContent")


def test_a_loss_that_only_the_band_shows_is_explained(report):
    sides = counts("a.jsonl", seed=1), counts("b.jsonl", 1.04 * ODDS + 0.02, seed=2)
    tab = report("compare", *sides, *QUICK)
    assert re.search("worse at pass@256 .* calibrated test .* unclear", tab.text("h1"))
    assert re.search(r"worse at k=\d to \d{3}", tab.text("#curves .finding"))
    assert re.fullmatch(
        r".* pass@256 because .* only 256 .*: trust the band[^.]*\.", tab.text("#band")
    )


def test_more_tries_are_not_taken_for_forgetting(report):
    tab = report("compare", counts("a.jsonl", seed=1), counts("b.jsonl", n=64, seed=2))
    (seen, forgotten), (_, gained) = (
        map(int, re.findall(r"\d+", tab.text(f"#{kind} h2"))) for kind in ("forgotten", "gained")
    )
    assert seen > 2 * forgotten and abs(forgotten - gained) <= 5
    assert "The base had 16 times the tries" in tab.text("#forgotten")
    assert f"forgotten (about {forgotten} with equal tries)" in tab.text("#problems")


def test_a_phone_shows_whole_names_and_the_headline_s_interval_first(report):
    names = [
        f"hendrycks_math_{x}" for x in ("algebra", "counting_and_probability", "x" * 50, *"abcde")
    ]
    Path("long/way").mkdir(parents=True)
    sides = [
        write_counts(Path(f"long/way/{x}.jsonl"), 512, **{name: [c, 90, 0] for name in names})
        for x, c in (("a", 1), ("b", 300))
    ]
    tab = report("compare", *sides, *QUICK, width=390)
    assert fits(tab) and not any(tab.each(".scroll, th, figcaption, figcaption b", IS_CUT))
    assert tab.each("header tr.narrow th") == ["average", *names]
    assert tab.each("figcaption b") == names
    on_screen = tab.each("header td", f"{IS_ON_SCREEN} ? e.innerText : ''")
    assert all(x.startswith("[") for x in (on_screen[4], on_screen[13]))
    assert "long/way" not in tab.text("header")


def test_every_dot_opens_its_own_problem_and_leads_back(report):
    base = write_counts(Path("a.jsonl"), math=[1] * 7 + [2, 2, 3, 4, 5, 6, 40, 41, 0, 0, 500])
    candidate = write_counts(Path("b.jsonl"), math=[0] * 15 + [1, 2, 500])
    tab = report("compare", base, candidate, "-k", 1, width=390)
    assert "dots are links" in tab.text("#problems")
    assert min(tab.each("svg a", "e.getBoundingClientRect().width")) >= 24
    reached = []
    for number, tip in enumerate(tab.each("svg a title", "e.textContent")):
        tab.click("svg a .dot", number)
        opened = tab.run("() => document.querySelector(':target').parentElement.innerText")
        names = re.findall(r"math/\d+", opened)
        assert re.findall(r"math/\d+", tip) == names[:3] and tab.each(":target", IS_ON_SCREEN) == [
            True
        ]
        reached += names
        tab.click(":target")
        assert tab.each(":target title", "e.textContent") == [tip]
        assert tab.each("#problems svg", IS_ON_SCREEN) == [True]
    assert sorted(reached) == sorted(f"math/{id}" for id in range(17))


def test_a_problem_inside_a_group_leads_back_to_the_chart(report):
    sides = responses("a.jsonl", [1] * 5), responses("b.jsonl", [0] * 5)
    tab = report("compare", *sides, width=390)
    tab.click(".group .problem summary", 4)
    tab.click(".problem[open] .back")
    assert tab.each("svg a:target text", "e.textContent") == ["5"]
    assert tab.each("#problems svg", IS_ON_SCREEN) == [True]


def test_a_study_s_page_has_the_terminal_s_tables_and_on_a_phone_the_average(report, cli):
    for seed, method in product(range(3), ("old", "new")):
        gain = seed + 20 * (method == "new")
        benchmarks = {f"benchmark{i}": [gain, gain + i, 2] for i in range(6)}
        write_counts(Path(f"{method}-s{seed}.jsonl"), 64, **benchmarks)
    command = "study", "old=old-s*", "new=new-s*", "-k", 1
    cells = set(report(*command).each("td, th"))
    tables = [line.split("|") for line in cli(*command, "--format", "markdown").out.splitlines()]
    assert {x.strip() for row in tables for x in row[1:-1] if "---" not in x} <= cells
    assert "seed 2" in cells
    tab = report(*command, width=390)
    seen = tab.each("header .scroll:first-of-type :is(th, td)", f"{IS_WITHIN} ? e.innerText : ''")
    assert "average" in seen and tab.text("header td b") + "*" in seen and fits(tab)


def test_the_keyboard_goes_from_a_dot_to_its_problem_and_back(report):
    tab = report(*small())
    tab.run("() => document.querySelector('svg a').focus()")
    focus = lambda: tab.run("() => document.activeElement.textContent")  # noqa: E731
    dot = focus()
    assert "Attempt" not in tab.text("#forgotten")
    tab.press("Enter")
    assert "Back to the chart" in focus() and "Attempt 0" in tab.text("#forgotten")
    tab.press("Enter")
    assert focus() == dot
    tab.press("Tab")
    assert "math/q1" in focus()
    for key in ("Enter", "Tab", "Space"):
        tab.press(key)
    assert r"\boxed{4}" in tab.text("#gained")


def test_maths_is_typeset_with_its_raw_text_at_hand_and_nothing_hidden(report):
    problem = (
        "It costs $5 or $6.\n" * 40 + r"Find $\frac{x^2}{2}$ if \[\sqrt{x} = 3.\] The end {id}."
    )
    steps = "Step \\(" + " + ".join(["a_1 b"] * 40) + "\\).\n"
    tab = report(*small(problem=problem, text=steps * 60), width=390)
    tab.click("#forgotten summary")
    question = tab.text("#forgotten .question")
    assert "\\" not in tab.text("#forgotten") and "It costs $5 or $6." in question
    above, below = tab.each("#forgotten .question mfrac > *", "e.getBoundingClientRect().top")
    assert above < below
    assert fits(tab) and not any(tab.each("#forgotten .text", IS_CUT))
    assert all(re.search(r"\d characters left out", x) for x in tab.each("#forgotten .pair .text"))
    assert tab.each("#forgotten .text menclose", "e.textContent") == ["4", "5"]
    assert "✓" in tab.each("#forgotten .pair > div")[0]
    assert "✓" not in tab.each("#forgotten .pair > div")[1]
    tab.click("#forgotten input")
    assert tab.text("#forgotten .question") == problem.replace("{id}", "0")


def test_an_empty_response_says_so(report):
    tab = report("compare", responses("a.jsonl", [3, 1]), responses("b.jsonl", [0, 1], text=""))
    tab.click("circle.forgotten")
    assert tab.each("#forgotten .pair .text")[1] == "The response is empty."
    assert "truncated" in tab.text("#health")


@pytest.mark.parametrize("flags", [[], ["--pool"]])
def test_a_benchmark_with_one_sample_leaves_the_other_its_curve(report, flags):
    for name, gain in (("a", 0), ("b", 9)):
        many = [
            {"benchmark": "many", "id": i, "n": 64, "c": i + gain + gain * i // 20}
            for i in range(9)
        ]
        write_rows(Path(f"{name}.jsonl"), [*many, {"benchmark": "once", "id": 0, "n": 1, "c": 1}])
    tab = report("compare", "a.jsonl", "b.jsonl", *flags)
    assert tab.text("#curves .finding").startswith("On many, b is better at k=1")
    assert len(tab.each("#curves path.line")) == 3 and "no curve for once" in tab.text("#curves")


def test_one_success_in_1024_stands_clear_of_none_and_two(report):
    sides = [write_counts(Path(name), toy=[0, 1, 2, 1024]) for name in ("a.jsonl", "b.jsonl")]
    xs = sorted(report("compare", *sides, *QUICK).each("circle.dot", "e.cx.baseVal.value"))
    assert xs[1] - xs[0] > 20 and xs[2] - xs[1] > 10


def test_hostile_text_stays_text(report):
    maths = r"$\text{<img src=x>}\href{javascript:1}{a}\style{position:fixed}{b}\class{gap}{c}$"
    sides = [
        responses(f"<img src=x>{name}.jsonl", correct, HOSTILE, HOSTILE + "\x1b\u202e", text=maths)
        for name, correct in (("a", [3, 0]), ("b", [0, 1]))
    ]
    tab = report("compare", *sides, "--system-prompt", HOSTILE, width=360)
    assert not tab.each("script, img, [onerror], [style], math [href], .gap")
    assert HOSTILE in tab.text("h1")
    tab.click("#gained summary")
    assert tab.text("#gained .question") == rf"Question 1?{HOSTILE}\x1b\u202e"
    assert fits(tab)


@pytest.mark.parametrize(("n", "c"), [(1, 1), (8, 0), (8, 8), (2, 1)])
def test_one_problem_and_flat_curves_still_draw(report, n, c):
    sides = (write_counts(Path(name), n, toy=[c]) for name in ("a.jsonl", "b.jsonl"))
    assert len(report("compare", *sides).each("circle.dot")) == 1


def test_print_holds_the_ends_of_an_open_problem_and_every_closed_one(report, tab):
    if not hasattr(tab, "page"):
        pytest.skip("only Chromium can be told to lay a page out for print")
    long = {"problem": "Line.\n" * 80 + "The end {id}.", "text": "Step.\n" * 80}
    sides = responses("a.jsonl", [1] * 20, **long), responses("b.jsonl", [0] * 20, **long)
    report("compare", *sides, width=700)
    tab.run("() => { document.querySelector('.problem').open = true }")
    tab.page.emulate_media(media="print")
    printed, cut = tab.text("#forgotten"), tab.each(".text, .scroll, pre", IS_CUT)
    tab.page.emulate_media(media="screen")
    assert printed.count("math/q") == 20 and printed.count("Step.") == 160 and not any(cut)


def test_gpqa_is_not_republished(cli):
    cli(*small(benchmark="gpqa_diamond"), "--html", "report.html")
    text = Path("report.html").read_text()
    assert "gpqa_diamond/q0" in text and "not republished" in text
    assert "Question" not in text and "Attempt" not in text


def test_the_worst_case_of_1547_problems_is_under_5_mb():
    worst = report_size.comparison(*report_size.all_flipped(), ["<x> & so on, $a+b$. " * 120])
    assert len(page_text(comparison_document(worst)).encode()) < 5_000_000


@pytest.mark.parametrize(
    ("n", "base", "finding"),
    [(2, 0, None), (16, 0, "could change"), (16, 1, "No verdict rests on them")],
)
def test_lone_samples_raise_an_alarm_only_where_a_verdict_rests_on_rare_ones(cli, n, base, finding):
    sides = [write_counts(Path(f"{x}.jsonl"), n, toy=[c] * 40) for x, c in (("a", base), ("b", 1))]
    assert cli("compare", *sides, "--html", "report.html").code == 0
    page = Path("report.html").read_text()
    assert finding in page if finding else "lone correct" not in page


def test_a_lone_correct_sample_may_stand_in_no_box(cli):
    for name, right in (("a", "The answer is 4."), ("b", r"\boxed{4}")):
        texts = [right, *[r"\boxed{5}"] * 7]
        rows = ({"id": id, "gold": "4", "response": text} for id in range(3) for text in texts)
        write_rows(Path(f"{name}.jsonl"), rows)
    finished = cli("compare", "a.jsonl", "b.jsonl", "--workers", 1, "--html", "report.html")
    assert finished.code == 0 and "all 6" in Path("report.html").read_text()
