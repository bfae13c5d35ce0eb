import json
from pathlib import Path

import pytest

import passk_eval
from passk_eval.sources.resolve import resolve
from tests.fake_server import Answer, error
from tests.stored_runs import samples_of

ONE = ["generate", "weak", "--limit", 1, "-n", 1]
FOUR = ["generate", "weak", "--limit", 2, "-n", 2]
SEQUENTIAL = ["gate", "weak", "strong", "--test", "sequential", "-k", 1, "--min-gain", 5]
BY_RATE = """
    import random
    def play(model, seed):
        return random.Random(seed).random() < {"weak": 0.2, "strong": 0.8}[model]
"""


def run_of(done):
    assert done.code == 0, done.err
    return done.json["rows"][0]["run"]


def counts_of(run):
    return resolve([run], passk_eval.Options()).complete()[0].benchmarks[0]


def codes(done):
    return {each["code"] for each in done.json["warnings"]}


def test_the_example_reaches_a_sequential_verdict_and_replays_it(play, examples, server, cli):
    pytest.importorskip("openai")
    source = (examples / "runner.py").read_text()
    done = play(source, *SEQUENTIAL, "--concurrency", 8, "--html", "gate.html")
    assert done.code == 0, done.err
    asked = len(server.sampled)
    again = play(source, *SEQUENTIAL, "--resume")
    assert again.json["checks"] == done.json["checks"]
    assert len(server.sampled) == asked


def test_episodes_are_shown_as_conversations(play, examples, cli):
    pytest.importorskip("openai")
    source = (examples / "runner.py").read_text()
    done = play(source, "compare", "weak", "strong", "-n", 1, "-k", 1, "--html", "page.html")
    assert done.json["rows"][0]["verdict"] == "better"
    assert "-&gt; add(" in Path("page.html").read_text()
    [run] = Path("results/runs").glob("strong*")
    shown = cli("show", run, samples_of(run).id[0]).out
    assert shown.index("[user]") < shown.index('-> add({"a"') < shown.index("[tool]")
    assert "holds episodes" in cli("score", run, "--grader", "math").err


def test_pick_and_study_take_episodes(play, server):
    server.rates["middling"] = 0.5
    source = BY_RATE.replace('"weak": 0.2', '"weak": 0.2, "middling": 0.3')
    picked = play(source, "pick", "weak", "middling", "strong", "-k", 1, "-n", 16)
    assert (picked.code, "strong" in picked.out) == (0, True), picked.err
    arms = ["sft=weak", "rl=strong"]
    studied = play(source, "study", *arms, "-n", 2, "-k", 1)
    assert studied.code == 0, studied.err


def test_bare_verdicts_are_neither_blank_nor_copies(play):
    done = play(BY_RATE, *SEQUENTIAL)
    assert (done.code, codes(done)) == (0, set()), done.err


def test_a_runner_that_ignores_its_seed_gets_no_pass_from_its_luck(play):
    lucky = """
        import random
        def play(model, id):
            return random.Random(id).random() < {"weak": 0.4, "strong": 0.47}[model]
    """
    done = play(lucky, "gate", "weak", "strong", "--test", "sequential", "-k", 1)
    assert done.code == 2
    assert "copies" in done.err


def test_a_few_brief_episodes_that_are_alike_are_no_copies(play):
    source = "def play(model): return {'correct': model == 'strong', 'messages': 'Done.'}"
    done = play(source, *SEQUENTIAL, "--limit", 5)
    assert (done.code, codes(done) & {"copies"}) == (0, set()), done.err


def test_parameters_are_filled_by_name(play, server):
    source = """
        def play(ground_truth, /, *, level, **given):
            content = repr([ground_truth, level, sorted(given.items())])
            return {"correct": 1, "messages": content, "tokens": 7, "finish_reason": "length"}
    """
    [sample] = samples_of(run_of(play(source, *ONE, "--top-p", 0.5, "-T", "level=3"))).itertuples()
    seed = sample.seed % 2**31
    for part in ("['0', 3,", "'top_p', 0.5", f"'seed', {seed}", server.url, "'model', 'weak'"):
        assert part in sample.response
    assert (sample.tokens, sample.finish_reason) == (7, "length")


@pytest.mark.parametrize(
    ("kind", "command"), [("def", ["generate", "weak", "-n", 1]), ("async def", SEQUENTIAL)]
)
def test_concurrency_bounds_the_open_episodes(play, kind, command):
    source = f"""
        import asyncio, random, time
        {kind} play(model, seed):
            print(1, file=open("open", "a"), flush=True)
            {"time.sleep" if kind == "def" else "await asyncio.sleep"}(0.1)
            print(-1, file=open("open", "a"), flush=True)
            return model == "strong"
    """
    assert play(source, *command, "--concurrency", 6).code == 0
    steps = list(map(int, Path("open").read_text().split()))
    assert max(sum(steps[:end]) for end in range(len(steps))) == 6


def test_a_crash_is_played_again_with_its_seed_and_recorded(play, cli):
    source = """
        tried = set()
        def play(seed):
            if seed % 2 and seed not in tried:
                tried.add(seed)
                raise OSError("the sandbox is gone")
            return True
    """
    run = run_of(play(source, *FOUR))
    counts = counts_of(run)
    assert (counts.c.sum(), counts.health.redrawn.sum()) == (4, 2)
    assert "the sandbox is gone" in Path(run, "episodes.log").read_text()


def test_a_runner_that_has_given_verdicts_is_borne_with_for_longer(play):
    source = """
        tries = []
        def play():
            tries.append(1)
            if 2 <= len(tries) <= 4:
                raise OSError("the sandbox is gone")
            return True
    """
    counts = counts_of(run_of(play(source, *ONE, "-n", 2, "--concurrency", 1)))
    assert (counts.c.sum(), counts.health.redrawn.sum()) == (2, 1)


@pytest.mark.parametrize(("takes", "code"), [("model", 0), ("model, max_tokens", 2)])
def test_a_limit_of_the_runners_own_stands_and_our_default_does_not(play, takes, code):
    source = f"""
        def play({takes}):
            return model == "strong" or {{"correct": False, "finish_reason": "length"}}
    """
    done = play(source, "gate", "weak", "strong", "--test", "calibrated", "-k", 1, "-n", 1)
    assert (done.code, "nobody chose" in done.err) == (code, bool(code)), done.err


@pytest.mark.parametrize(
    ("body", "told"),
    [
        ("raise KeyError(3)", "crashed 3 times"),
        ("import os; os._exit(3)", "exit code 3"),
        ("return {'correct': False, 'finish_reason': 'error'}", "finish reason 'error'"),
        ("return None", "neither right nor wrong"),
        ("return 0.5", "--score-threshold"),
        ("return {'correct': 1, 'tokens': 'many'}", "as its tokens"),
    ],
)
def test_what_is_no_verdict_is_never_stored(play, body, told):
    done = play(f"def play(): {body}", *ONE)
    assert (done.code, told in done.err) == (2, True), done.err
    assert not list(Path().rglob("samples/*.parquet"))


def test_a_threshold_decides_partial_credit(play):
    source = "def play(gold): return int(gold) / 4"
    done = play(source, "score", "weak", "--limit", 4, "-n", 1, "--score-threshold", 0.5)
    assert done.json["rows"][0]["estimate"] == 0.5


def test_a_stopped_run_is_resumed_without_its_quick_episodes_or_a_probe(play):
    source = """
        import os, time
        def play(id, seed, gold):
            print(seed, file=open("played", "a"), flush=True)
            if gold == "1" and not os.path.exists("mended"):
                time.sleep(0.5)
                os._exit(1)
            time.sleep(0.1)
            return True
    """
    command = ["generate", "weak", "--limit", 4, "-n", 1]
    assert play(source, *command).code == 2
    Path("mended").touch()
    Path("played").unlink()
    run = run_of(play(source, *command, "--resume"))
    # The first had ended before the lost one began, in the order of asking.
    assert len(Path("played").read_text().split()) == 3
    assert counts_of(run).drawing.set_aside == 2


def test_an_episode_during_which_the_server_was_away_is_played_again(play, server):
    listings = []

    def models(body):
        listings.append(body)
        return error(502) if len(listings) == 2 else Answer({"data": [{"id": "weak"}]})

    server.routes["/v1/models"] = models
    run = run_of(play("played = []\ndef play(): played.append(1); return len(played) > 1", *ONE))
    counts = counts_of(run)
    assert (counts.c.sum(), counts.health.redrawn.sum()) == (1, 1)


def test_the_runner_and_its_arguments_are_conditions(play, cli):
    source = "VERSION = 2\ndef play(level=1): return True"
    first = run_of(play(source, *FOUR))
    assert run_of(play(source, *FOUR, "--resume")) == first
    edited = run_of(play(source + " # Edited.", *FOUR, "--resume"))
    harder = run_of(play(source, *FOUR, "--resume", "-T", "level=2"))
    assert "runner sha256 differs" in cli("gate", first, edited, "-k", 1).err
    assert "runner arguments level differs" in cli("gate", first, harder, "-k", 1).err


def test_one_side_may_have_its_own_runner(play, write):
    write("better.py", "def play(): return True")
    own = ["--for-candidate", "runner=better.py:play"]
    done = play(
        "def play(): return False",
        "gate",
        "weak",
        "weak",
        "-n",
        2,
        "-k",
        1,
        "--test",
        "calibrated",
        *own,
    )
    assert done.code == 0, done.err


def test_a_changed_gold_is_played_again(play):
    source = "def play(gold): return gold == '0'"
    command = ["score", "weak", "--limit", 1, "-n", 1, "--resume"]
    assert play(source, *command).json["rows"][0]["estimate"] == 1
    row = json.loads(Path("sums.jsonl").read_text().splitlines()[0])
    Path("sums.jsonl").write_text(
        json.dumps({k: "9" if v in (0, "0") and k != "id" else v for k, v in row.items()})
    )
    assert play(source, *command).json["rows"][0]["estimate"] == 0


def test_no_key_is_stored_or_printed(play, server, monkeypatch):
    keys = server.key, judge, argument = "sk-served-51c0ffee", "sk-judge-7e57ab1e", "tok-9d41c0de"
    monkeypatch.setenv("PASSK_EVAL_API_KEY", server.key)
    monkeypatch.setenv("JUDGE_API_KEY", judge)
    source = """
        import os
        def play(api_key, gold, hub_token):
            text = f"{api_key} {os.environ['JUDGE_API_KEY']} {hub_token}"
            print(text)
            if gold == "1":
                raise ValueError(text)
            return {"correct": True, "messages": [{"role": "tool", "content": text}]}
    """
    done = play(source, *FOUR, "-T", f"hub_token={argument}")
    [run] = Path("results/runs").glob("weak*")
    assert set(samples_of(run).response) == {"[tool]\n[hidden] [hidden] [hidden]"}
    stored = b"".join(x.read_bytes() for x in Path("results").rglob("*") if x.is_file())
    assert not [key for key in keys if key in done.err + done.out or key.encode() in stored]


@pytest.mark.parametrize(
    ("source", "flags", "told"),
    [
        ("def play(task): pass", [], "-T task=VALUE"),
        ("def other(): pass", [], "It has: other"),
        ("import absent", [], "failed to load"),
        ("def play(): pass", ["--temperature", 0.5], "does not take `temperature`"),
        ("def play(): pass", ["-T", "level=1"], "does not take `level`"),
        ("def play(): pass", ["--grader", "math"], "--grader does not apply"),
    ],
)
def test_refusals_before_any_episode(play, source, flags, told):
    assert told in play(source, *ONE, *flags).err


def test_a_checkpoint_gets_the_command_that_serves_it(cli, checkpoints):
    done = cli("score", checkpoints[0], "-b", "arithmetic", "--runner", "runner.py:play")
    assert f"vllm serve {checkpoints[0]} --served-model-name" in done.err


def test_a_configuration_key_and_a_field(server, write, cli):
    write("runner.py", BY_RATE)
    write("passk-eval.toml", f'runner = "runner.py:play"\nserver = "{server.url}"')
    assert cli("score", "weak", "-b", "arithmetic", "--limit", 2, "-n", 2).code == 0
    options = passk_eval.Options(
        benchmarks="arithmetic", limit=20, n=4, runner="runner.py:play", server=server.url
    )
    assert passk_eval.gate("weak", "strong", options=options, k=1, test="calibrated").passed
