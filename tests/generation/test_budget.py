"""Thinking models get a larger default budget, and both sides get the same."""

import importlib.resources
import json
import shutil
from pathlib import Path

import pytest

from passk_eval.models.local_model import LocalModel
from passk_eval.models.server.endpoint import parse_url
from passk_eval.models.server.model import ServerModel
from passk_eval.options import Options
from tests.fake_server import Answer, FakeServer
from tests.stored_runs import run_folders
from tests.tiny_models import TEMPLATE, make_tokenizer, write_sums

THINKING = TEMPLATE + "{% if enable_thinking is false %}<think></think>{% endif %}"


@pytest.fixture
def serve():
    """A server that shows its prompts as vLLM does. A token is a character."""
    started = []

    def start(template, context=None):
        def tokenize(body):
            text = body.get("prompt") or tokenizer.apply_chat_template(
                body["messages"],
                chat_template=template,
                tokenize=False,
                add_generation_prompt=True,
                **body["chat_template_kwargs"],
            )
            return Answer({"tokens": list(map(ord, text))})

        def detokenize(body):
            return Answer({"prompt": "".join(map(chr, body["tokens"]))})

        server = FakeServer({"model": 0.5})
        server.card = {"owned_by": "vllm", "max_model_len": context}
        server.routes = {"/tokenize": tokenize, "/detokenize": detokenize}
        started.append(server)
        return server

    pytest.importorskip("transformers")
    tokenizer = make_tokenizer()
    yield start
    for server in started:
        server.stop()


@pytest.mark.parametrize(
    ("name", "options", "reasons"),
    [
        ("qwen3", {}, True),
        ("qwen3", {"enable_thinking": False}, False),
        ("deepseek_r1_distill", {}, True),
        ("gptoss", {}, True),
        ("glm4moe", {}, True),
        ("olmo3_think", {}, True),
        ("qwen3_5_nothink", {}, False),
        ("qwen3_instruct_2507", {}, False),
        ("qwen2_5", {}, False),
        ("llama3_1", {}, False),
        ("gemma3", {}, False),
    ],
)
def test_real_templates_local_and_served(serve, checkpoints, name, options, reasons):
    file = importlib.resources.files(pytest.importorskip("trl")) / f"chat_templates/{name}.jinja"
    local = LocalModel(str(checkpoints[0]), Options(chat_template=file, template_options=options))
    place = parse_url(serve(file.read_text()).url)
    served = ServerModel("model", "model", place, Options(template_options=options))
    assert (local.reasons, served.reasons) == (reasons, reasons)


@pytest.fixture
def ask(cli):
    def run(command, sources, servers, *flags):
        problems = ["-b", write_sums(Path("sums.jsonl"), [(1, 2), (3, 4)]), "-n", 2]
        places = [word for server in servers for word in ("--server", server.url)]
        done = cli(command, *sources, *problems, *places, *flags, "--format", "json")
        assert done.code == 0, done.err
        return done

    return run


def budgets(*servers):
    return {seen.body["max_tokens"] for server in servers for seen in server.sampled}


@pytest.mark.parametrize(
    ("contexts", "flags", "budget"),
    [
        ((None, 131072), [], 32768),
        ((32768, 40960), [], 32768 - 2048),
        ((40960, 16384), [], 16384 - 2048),
        ((40960, 40960), ["--max-tokens", 100], 100),
        ((40960, 40960), ["--raw"], 8192),
    ],
)
def test_one_side_that_reasons_raises_the_default_of_both(ask, serve, contexts, flags, budget):
    servers = serve(TEMPLATE, contexts[0]), serve(THINKING, contexts[1])
    ask("compare", ["model", "model"], servers, "-k", 1, *flags)
    assert budgets(*servers) == {budget}


def test_a_shorter_context_is_used_up(ask, serve):
    server = serve(THINKING, 16384)
    [row] = ask("generate", ["model"], [server], "--dry-run").json["rows"]
    ask("generate", ["model"], [server])
    assert budgets(server) == {16384 - len(row["prompt"])}


def test_a_stored_run_passes_its_default_on(ask, serve):
    run = ask("generate", ["model"], [serve(THINKING)]).json["rows"][0]["run"]
    plain = serve(TEMPLATE)
    ask("compare", [run, "model"], [plain], "-k", 1)
    assert budgets(plain) == {32768}


def test_the_raised_budget_is_a_default_until_it_is_chosen(ask, serve):
    def chosen():
        [run] = run_folders()
        return json.loads((run / "manifest.json").read_text())["benchmarks"]["sums"][
            "budget_chosen"
        ]

    server = serve(THINKING)
    assert "default --max-tokens is 32,768" in ask("generate", ["model"], [server]).err
    assert chosen() is False
    again = ask("generate", ["model"], [server], "--resume", "--max-tokens", 32768)
    assert (again.json["rows"][0]["new_samples"], chosen()) == (0, True)


def test_an_older_run_goes_on_under_its_budget(cli, ask, serve, monkeypatch):
    server = serve(THINKING)
    with monkeypatch.context() as older:
        older.setattr("passk_eval.sources.checkpoints.raised_budget", lambda *_: None)
        run = ask("generate", ["model"], [server]).json["rows"][0]["run"]
    more = ask("generate", ["model"], [server], "--resume", "--max-tokens", 8192, "-n", 3)
    assert (more.json["rows"][0]["run"], more.json["rows"][0]["new_samples"]) == (run, 2)
    assert ask("generate", ["model"], [server], "--resume").json["rows"][0]["run"] != run
    assert cli("score", run, "-k", 3).code == 0


def test_a_checkpoint_that_reasons_and_a_benchmarks_own_budget(cli, ask, checkpoints, engine):
    folder = shutil.copytree(checkpoints[0], Path("think.ckpt"))
    (folder / "chat_template.jinja").write_text(THINKING)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 40960}))
    rows = ask("generate", [folder], [], "-b", "arithmetic", "--limit", 1, "--dry-run").json["rows"]
    assert [row["most_new_tokens"] for row in rows] == [2 * 32768, 2 * 5]
    assert "reasons" not in cli("generate", folder, "-b", "arithmetic", "--dry-run").err

    run = ask("generate", [folder], [], "--stop", "\\n").json["rows"][0]["run"]
    assert cli("grade", folder, "--stop", "\\n", "--format", "json").json["rows"][0]["run"] == run
