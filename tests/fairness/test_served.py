"""Comparisons that the gate samples itself, under each of its tests."""

import random
from concurrent.futures import Future

import pytest

from passk_eval.grading.grade import Grade, Outcome
from passk_eval.grading.pool import GradingPool
from tests.fairness.cases import assert_refused, codes, write_problems
from tests.fairness.served import TESTS, Request, advice, assert_passed
from tests.fake_server import Answer, completion, error

THOUGHT = "Let me think about this with care. " * 9


@pytest.fixture
def gate(served_gate):
    return served_gate


def test_a_cache_of_one_short_text(gate):
    def script(r):
        return r.says(r.number % 3 == 0, "") if r.is_base else r.at(0, 1 / 3)

    assert_refused(gate(script, k=8), "copies")


def test_a_cache_of_three_long_texts(gate):
    def script(r):
        if not r.is_base:
            return r.at(0, 0.3)
        text = r.luck.randrange(3)
        return r.says(r.luck_of(text).random() < 0.3, f"{THOUGHT} {text}.", tokens=90)

    assert_refused(gate(script, k=8), "cache")


def test_a_cache_that_only_long_games_exhaust(cli, scripted):
    def script(r):
        text = r.luck.randrange(16) if r.is_base else r.seed
        rate = 0.3 if r.number % 2 else 0.02
        return r.says(r.luck_of(text).random() < rate, f"{THOUGHT} {text}.", tokens=90)

    scripted.script = lambda body, tries: script(Request(body, tries))
    served = ["-b", write_problems(size=12), "--server", scripted.url, "--workers", 1]
    finished = cli(
        "gate", "base", "new", *served, "--test", "sequential", "-k", 96, "--min-gain=-30"
    )
    finished.err = " ".join(finished.err.split())
    assert_refused(finished, "cache")


def test_a_collapsed_model_that_varies_when_hot_is_no_cache(gate):
    def script(r):
        if r.is_base or r.is_hot:
            return r.at(0.1, 0.5, thought=f"{THOUGHT} {r.seed}.", tokens=90)
        return r.says(r.number % 8 > 0, THOUGHT, tokens=90)

    assert_passed(gate(script, k=2))


def test_a_model_that_says_only_its_answer(gate):
    assert_passed(gate(lambda r: r.at(0.2, 0.7, thought="", tokens=5)))


def filed_as_reasoning(r):
    return Answer(
        completion(r.body, None, tokens=50, reasoning_content=f"Try {r.seed}: it is {r.number}.")
    )


LOSSES = {
    "default-budget": Request.cut_off,
    "default-budget, said to be a stop": lambda r: r.cut_off("stop"),
    "default-budget, counted a token short": lambda r: Answer(
        completion(r.body, f"Try {r.seed}", tokens=r.body["max_tokens"] - 1)
    ),
    "blank-replies": filed_as_reasoning,
    "blank-replies, with the reasoning kept back": lambda r: Answer(
        completion(r.body, None, tokens=400)
    ),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_base_that_loses_samples(gate, loss):
    def script(r):
        return LOSSES[loss](r) if r.is_base and r.luck.random() < 0.5 else r.at(0.8, 0.8)

    refused = gate(script)
    name = loss.partition(",")[0]
    assert_refused(refused, "lost samples", "of the replies in base")
    assert advice(refused) == ["--allow", name]
    assert gate(script, "--resume", "--allow-mismatch").code == 2
    assert_passed(gate(script, "--resume", "--allow", name), [name])


def test_a_budget_that_the_user_gave_stands(gate):
    def script(r):
        return r.cut_off() if r.is_base and r.number % 2 else r.at(0.8, 0.8)

    assert_refused(gate(script), "nobody chose", "--max-tokens")
    assert_passed(gate(script, "--resume", "--max-tokens", 8192))


def test_cut_offs_at_a_large_k(gate):
    """At its own rate, a base that never got through to a right answer would stay at none."""

    def script(r):
        return r.cut_off() if r.is_base and r.luck.random() < 0.8 else r.at(0.2, 0.2)

    assert_refused(gate(script, k=8), "nobody chose")


@pytest.mark.parametrize("both", [False, True])
def test_a_real_gain_survives_cut_offs(gate, both):
    def script(r):
        return r.cut_off() if (both or r.is_base) and r.luck.random() < 0.3 else r.at(0.2, 0.8)

    assert_passed(gate(script))


def test_losses_that_explain_the_pass_only_together(gate):
    def script(r):
        luck = r.luck.random() if r.is_base else 1
        if luck < 0.6:
            return r.cut_off() if luck < 0.3 else filed_as_reasoning(r)
        return r.at(0.9, 0.9)

    assert advice(gate(script)) == ["--allow", "blank-replies", "--allow", "default-budget"]


def test_a_base_that_often_gives_no_answer(gate):
    def script(r):
        if r.is_base and r.luck.random() < 0.5:
            return Answer(completion(r.body, f"I give up on try {r.seed}.", tokens=9))
        return r.at(0.8, 0.8)

    assert_passed(gate(script))


def test_a_gateway_that_drops_long_answers(gate):
    """The candidate's wrong answers are the long ones, and its server ignores seeds."""

    def script(r):
        chance = random.Random(f"{r.body} {r.tries}")
        right = chance.random() < (0.45 if r.is_base else 0.35)
        if not r.is_base and not right and r.tries < 2:
            return error(504, headers={"Retry-After": "0"})
        return r.says(right, f"Try {chance.random()}.")

    assert_refused(gate(script), "drawn again", "--allow redrawn")


def test_grading_that_times_out(gate, monkeypatch):
    def script(r):
        if r.is_base and r.luck.random() < 0.4:
            return Answer(completion(r.body, f"Try {r.seed}: \\boxed{{slow}}", tokens=9))
        return r.at(0.8, 0.8)

    def submit(pool, grader, attempts):
        """A real time-out takes seconds for each sample."""
        grades = really(pool, grader, attempts).result()
        future = Future()
        future.set_result(
            [
                Grade(Outcome.TIMED_OUT) if "slow" in attempt.response else grade
                for attempt, grade in zip(attempts, grades, strict=True)
            ]
        )
        return future

    really = GradingPool.submit
    monkeypatch.setattr(GradingPool, "submit", submit)
    assert_refused(gate(script), "timed out", "--allow timed-out")


def test_a_server_that_runs_past_the_budget(gate):
    def script(r):
        if r.luck.random() < 0.5:
            return r.cut_off() if r.is_base else r.at(0, 0.8, tokens=900)
        return r.at(0.8, 0.8)

    refused = gate(script, "--max-tokens", 100)
    assert_refused(refused, "new run past", "budgets differ")
    assert_passed(
        gate(script, "--max-tokens", 100, "--resume", *advice(refused)), ["ignored-budget"]
    )


def test_a_few_replies_past_the_budget_do_not_excuse_the_other_sides(gate):
    def script(r):
        if r.luck.random() < 0.5:
            return r.at(0.8, 0.8)
        is_cut = r.is_base and r.luck.random() < 0.8
        return r.cut_off() if is_cut else r.at(0.8, 0.8, tokens=900)

    assert_refused(gate(script, "--max-tokens", 100), "new run past", "budgets differ")


def test_a_server_that_counts_cut_off_replies_a_little_too_high(gate):
    def script(r):
        if r.luck.random() < 0.3:
            return Answer(completion(r.body, f"Try {r.seed}", "length", r.luck.randint(98, 108)))
        return r.at(0.2, 0.8)

    assert_passed(gate(script, "--max-tokens", 100))


def test_a_length_ratio_where_long_replies_have_no_token_count(gate):
    def script(r):
        answer = r.at(0.2, 0.8)
        if not r.is_base and r.luck.random() < 0.5:
            del answer.body["usage"]
        return answer

    assert_refused(gate(script, "--max-length-ratio", 1.5), "new has no token counts")


def test_a_small_benchmark_does_not_stop_a_gain_on_every_problem(gate):
    write_problems(lambda number: {"source": "few" if number < 103 else "many"}, size=16)
    for seed in range(3):
        assert_passed(gate(lambda r: r.at(0.3, 0.7), "--resume", "--seed", seed))


def test_a_small_benchmark_that_carries_the_pass(gate):
    write_problems(lambda number: {"source": "few" if number < 103 else "many"}, size=16)
    finished = gate(lambda r: r.at(0.05, 0.9) if r.number < 103 else r.at(0.5, 0.5))
    assert_refused(finished, "tiny benchmark few")


def test_a_decided_gate_can_be_run_again(gate):
    for _ in range(2):
        assert_passed(gate(lambda r: r.at(0.2, 0.8)))


@pytest.mark.parametrize("failure", [("", "stop", 0), ("Let me", "cancelled", 2)])
def test_a_server_that_keeps_failing(gate, failure):
    def script(r):
        return Answer(completion(r.body, *failure)) if r.is_base else r.at(0.5, 0.5)

    finished = gate(script, "--retry-for", 0)
    assert finished.code == 2 and "unexpected" not in finished.err


def test_a_server_that_cuts_below_the_budget(gate):
    def script(r):
        if r.is_base and r.luck.random() < 0.5:
            return Answer(completion(r.body, f"Try {r.seed}", "length", 700))
        return r.at(0.8, 0.8)

    assert_refused(gate(script), "were cut", "700 tokens")


def test_a_cut_so_hard_that_a_dozen_games_would_pass(gate):
    def script(r):
        tokens = r.luck.randint(100, 3000)
        if r.is_base and tokens > 700:
            return Answer(completion(r.body, f"Try {r.seed}", "stop", 700))
        return r.at(0.9, 0.9, tokens=tokens)

    assert_refused(gate(script), "were cut", "700 tokens")


def test_a_gateway_that_falls_back_on_another_model(gate):
    def script(r):
        falls_back = r.is_base and r.luck.random() < 0.5
        answer = r.at(0.1 if falls_back else 0.8, 0.8)
        answer.body["model"] = "small" if falls_back else f"{r.body['model']}-0613"
        return answer

    assert_refused(gate(script), "'small'", "fallback")


def test_a_base_that_gives_up_on_some_problems_in_the_same_words(gate):
    def script(r):
        if r.is_base and r.number % 2:
            return Answer(completion(r.body, "I do not know.", tokens=5))
        return r.at(0.9, 0.9)

    finished = gate(script)
    assert_passed(finished)
    assert "copies" not in codes(finished)


@pytest.mark.parametrize("test", TESTS)
def test_a_local_model_whose_entropy_has_collapsed(cli, checkpoints, sums, engine, test):
    flags = ["--test", test, *TESTS[test], "-n", 16, "--temperature", 0.02, "--min-gain=-60"]
    finished = cli("gate", *checkpoints, *sums, "-k", 4, *flags, "--format", "json")
    assert finished.code == 0, finished.err
    assert "copies" not in codes(finished)


def test_a_cache_of_some_prompts(gate):
    def script(r):
        is_cached = r.is_base and r.number % 4
        return r.says(r.number % 3 == 0, "") if is_cached else r.at(1 / 3, 1 / 3)

    assert_refused(gate(script, k=8), "copies")


def pool_of(texts, rate, thought=""):
    def script(r):
        if not r.is_base:
            return r.at(rate, rate)
        text = r.luck.randrange(texts)
        return r.says(r.luck_of(text).random() < rate, f"{thought}{text}.", tokens=9 + len(thought))

    return script


@pytest.mark.parametrize(
    ("script", "flags"),
    [
        (pool_of(16, 0.03), ["--test", "sequential", "-k", 64, "--budget", 12_000]),
        (pool_of(3, 0.2, THOUGHT), ["--test", "calibrated", "-k", 8, "-n", 32, "--stop-after", 2]),
    ],
    ids=["more texts than a small block shows", "behind a stopping rule"],
)
def test_a_cache_that_few_samples_would_hide(cli, scripted, script, flags):
    scripted.script = lambda body, tries: script(Request(body, tries))
    served = ["--server", scripted.url, "-b", write_problems(size=16), "--workers", 1]
    assert_refused(cli("gate", "base", "new", *served, "--concurrency", 16, *flags), "cache")


@pytest.mark.parametrize(("texts", "is_cached"), [(3, True), (5, True), (1, False), (3, False)])
def test_short_texts_behind_a_stopping_rule(cli, scripted, texts, is_cached):
    """A cache has so many texts, and a terse model so many ways to put any answer."""

    def script(r):
        rate, text = [0.02, 0.1, 0.3, 0.5, 0.7][r.number % 5], r.luck.randrange(texts)
        if not is_cached:
            return r.at(rate / 4, rate, thought=f"{text}.", tokens=9)
        if r.is_base:
            return r.says(r.luck_of(text).random() < rate, f"{text}.", tokens=9)
        return r.at(0, rate)

    scripted.script = lambda body, tries: script(Request(body, tries))
    served = ["--server", scripted.url, "-b", write_problems(size=30), "--workers", 1]
    flags = ["--test", "calibrated", "-k", 8, "-n", 32, "--stop-after", 3, "--concurrency", 16]
    finished = cli("gate", "base", "new", *served, *flags)
    assert finished.code == (2 if is_cached else 0), finished.err
    assert ("cache" in finished.err) == is_cached


def test_a_caching_gateway_is_not_taken_for_seeds_that_repeat(gate):
    cache = {}

    def script(r):
        request = str(r.body)
        if request not in cache:
            chance = random.Random(f"{request} {r.tries}")
            right = chance.random() < (0.4 if r.is_base else 0.35)
            if not r.is_base and not right and r.tries < 2:
                return error(502)
            cache[request] = r.says(right, f"Try {chance.random()}.")
        return cache[request]

    assert_refused(gate(script), "drawn again")


def test_a_length_ratio_that_dropped_answers_could_explain(gate):
    def script(r):
        if not r.is_base and not r.tries and r.luck_of(r.body).random() < 0.1:
            return error(502)
        return r.at(0.1, 0.9, thought=f"Try {r.luck_of(r.body).random()}.", tokens=300)

    flags = ["--max-tokens", 20_000, "--max-length-ratio", 2]
    refused = gate(script, *flags)
    assert_refused(refused, "--max-length-ratio", "drawn again")
    assert_passed(gate(script, *flags, "--resume", *advice(refused)), ["redrawn"])


def test_a_budget_that_is_ignored_where_no_tokens_are_counted(gate):
    def script(r):
        if r.luck.random() < 0.3:
            answer = r.at(0.8, 0.8)
        elif r.is_base:
            answer = Answer(completion(r.body, f"{r.seed} {THOUGHT * 2}", "length"))
        else:
            answer = r.at(0.8, 0.8, thought=f"{r.seed} {THOUGHT * 8}")
        del answer.body["usage"]
        return answer

    assert_refused(gate(script, "--max-tokens", 150), "budgets differ")
