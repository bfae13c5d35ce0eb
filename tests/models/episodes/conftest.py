import json
import random
import re
import textwrap
from pathlib import Path

import pytest

from tests.fake_server import Answer, FakeServer, completion
from tests.tiny_models import write_sums


@pytest.fixture
def server(monkeypatch):
    """Its models call the tool, if there is one, and then say the sum: rightly, at their rate."""
    for name in ("PASSK_EVAL_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    server = FakeServer({"weak": 0.2, "strong": 0.8})

    def with_tools(body, tries):
        question = next(x["content"] for x in body["messages"] if x["role"] == "user")
        a, b = map(int, re.search(r"(\d) ?\+ ?(\d)", question).groups())
        if body.get("tools") and body["messages"][-1]["role"] != "tool":
            function = {"name": "add", "arguments": json.dumps({"a": a, "b": b})}
            calls = [{"id": "1", "type": "function", "function": function}]
            reply = completion(body, None, "tool_calls", role="assistant", tool_calls=calls)
        else:
            rng = random.Random(body.get("seed"))
            right = rng.random() < server.rates[body["model"]]
            text = f"Thought {rng.random()}. ANSWER: {a + b + (not right)}"
            reply = completion(body, text, role="assistant")
        reply["usage"] |= {"prompt_tokens": 1, "total_tokens": 2}
        return Answer(reply | {"model": body["model"]})

    server.script = server.with_tools = with_tools
    yield server
    server.stop()


@pytest.fixture
def examples():
    return Path(__file__).parents[3] / "docs/examples/episodes"


@pytest.fixture
def write(tmp_path):
    def write(name, source):
        (tmp_path / name).write_text(textwrap.dedent(source))

    return write


@pytest.fixture
def served(cli, server):
    return lambda *words: cli(*words, "--server", server.url, "--format", "json")


@pytest.fixture
def play(served, write, tmp_path):
    """Runs a command with this runner, on sums."""
    write_sums(tmp_path / "sums.jsonl", [(a, b) for a in range(5) for b in range(5)])

    def play(source, *words):
        write("runner.py", source)
        return served(*words, "-b", "sums.jsonl", "--runner", "runner.py:play")

    return play
