import random
import re

import pytest

from tests.fairness.cases import GATE, write_problems
from tests.fairness.served import TESTS, Request
from tests.fake_server import Answer, FakeServer, completion

OTHER_TESTS = [["--test", "subsample", "-m", 2, "--iterations", 500], ["--test", "across-problems"]]


@pytest.fixture
def gate(cli):
    """At k=1 with the calibrated test. Line breaks are taken out of what it prints.

    The other tests that take runs and files must agree: none passes what that one refuses, and
    none refuses what it passes.
    """

    def run(*arguments):
        finished = cli("gate", *GATE, *arguments)
        for test in [] if "--test" in arguments or "--server" in arguments else OTHER_TESTS:
            other = cli("gate", *GATE, *test, *arguments)
            if "the subsample test" not in other.err:
                assert {finished.code, other.code} != {0, 2}, (test, other.err, finished.err)
        finished.err = " ".join(finished.err.split())
        finished.out = " ".join(finished.out.split())
        return finished

    return run


class Served(FakeServer):
    """`base` and `twin` are equally able. Any model does better when it is helped.

    Seeds change with the server's port, so any four in a row hold the same number of right answers.
    """

    def __init__(self):
        super().__init__({"base": 0.25, "twin": 0.25, "better": 0.75})

    def properly(self, body, seed=None, **more):
        prompt = " ".join(message["content"] for message in body["messages"])
        number, seed = int(re.search(r"Say (\d+)", prompt)[1]), seed or body["seed"]
        helped = "Hint" in prompt or body.get("repetition_penalty", 1) > 1
        rng = random.Random(seed)
        luck = rng.random() if isinstance(seed, str) else seed % 4 / 4
        right = luck < self.rates[body["model"]] + 0.5 * helped
        text = f"Draw {seed} gives \\boxed{{{number + (not right)}}}"
        return Answer(completion(body, text, tokens=rng.randint(50, 1500)), **more)


@pytest.fixture
def server():
    served = Served()
    yield served
    served.stop()


@pytest.fixture
def sample(cli, server, tmp_path):
    """Samples a served model into a folder, and gives that folder."""
    write_problems()

    def run(model, *flags, out=None, n=12):
        given = ["-b", "say.jsonl", "-n", n, "--server", server.url, "--out", out or model]
        finished = cli("generate", model, *given, "--workers", 1, *flags)
        assert finished.code == 0, finished.err
        return tmp_path / (out or model)

    return run


@pytest.fixture
def scripted():
    served = FakeServer({"base": 0, "new": 0})
    yield served
    served.stop()


@pytest.fixture(params=["fixed", "sequential"])
def served_gate(request, cli, scripted):
    """The three fixed tests share their samples, and must end alike."""
    write_problems(size=16)

    def run(script, *flags, k=1):
        scripted.script = lambda body, tries: script(Request(body, tries))
        served = ["--server", scripted.url, "-b", "say.jsonl", "-n", 16, "--concurrency", 16]
        command = ["gate", "base", "new", *served, "--workers", 1, "-k", k, "--format", "json"]

        def under(test, *more):
            return cli(*command, "--test", test, *TESTS[test], *flags, *more)

        finished = under("calibrated" if request.param == "fixed" else "sequential")
        if request.param == "fixed" and "sampling from" not in finished.err:
            for test in ("subsample", "across-problems"):
                other = under(test, "--resume", "--no-generate")
                assert other.code == finished.code, (test, other.err, other.out)
        finished.err = " ".join(finished.err.split())
        return finished

    return run
