"""Every command in the README, the docs and --help, run on tiny real checkpoints.

The hub's data sets are stood in for by two sums. A command that needs GPUs, a cluster, a server or
someone else's code is only parsed.
"""

import glob
import json
import re
import shlex
import shutil
from itertools import product
from pathlib import Path

import pytest
import typer

from passk_eval.cli.main import build_app
from passk_eval.problems.hub import Dataset
from passk_eval.tables.record import Row
from tests.tiny_models import save_variant, write_sums

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS_MORE = re.compile(r"--server|--ray-address|--replicas|SynLogic|-b humaneval")
SMALL_JOBS = """
max-tokens = 2
limit = 2

[study]
samples = 4

[lengths]
samples = 4

[pick]
k = 2
budget = 40

[watch]
k = 2
games = 4

[focal.train]
steps = 1
prompts = 2
updates = 1
max-tokens = 2
overwrite = true

[focal.tail-miss]
max-tokens = 2

[focal.simulate]
steps = 2
"""
COUNTS = (
    "base.jsonl", "rl.jsonl", "pilot.jsonl", "step100.jsonl", "step200.jsonl",
    "R1-Distill-Qwen-1.5B.jsonl", "DeepScaleR-1.5B.jsonl",
)  # fmt: skip


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S)
    return [text for language, text in found if language in languages]


def commands_of(page):
    # test_demo.py runs those that belong in the demo's folder.
    scripts = [text for text in blocks(page, "sh", "bash") if "cd docs/examples/demo" not in text]
    lines = "".join(scripts).replace("\\\n", " ").splitlines()
    found = (re.match(r"(?:exec )?passk-eval (.*)", line) for line in lines)
    return [re.sub(r"\$\(\(.*\)\)", "1", each[1]) for each in found if each]


def every_command(command=None):
    command = command or typer.main.get_command(build_app())
    yield command
    for each in getattr(command, "commands", {}).values():
        yield from every_command(each)


def hub_dataset(*_, **__):
    return Dataset(hub_rows(), None, 2)


def hub_rows():
    instruction = {"instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]}
    for id, text, gold in ((67, "1+2=", "3"), (68, "3+4=", "7")):
        ids = dict.fromkeys(("id", "unique_id", "key"), id)
        yield Row(f"row {id}", ids | instruction | {"problem": text, "answer": gold})


@pytest.fixture
def workspace(cli, checkpoints, engine, monkeypatch):
    """The files that the examples speak of."""
    monkeypatch.setattr("passk_eval.problems.loading.open_dataset", hub_dataset)
    Path("passk-eval.toml").write_text(SMALL_JOBS)
    base, better = checkpoints
    copies = {"base.ckpt": base, "fgrpo.ckpt": better, "new.ckpt": better, "quantized.ckpt": base}
    copies |= {"run/global_step_100/actor": base, "run/global_step_200/actor": better}
    copies |= {"training/checkpoint-1": base, "training/checkpoint-2": better}
    for name, source in copies.items():
        shutil.copytree(source, name)
    for step in (1, 2):
        state = json.dumps({"global_step": step, "max_steps": 2})
        Path(f"training/checkpoint-{step}/trainer_state.json").write_text(state)
    for place, seed in enumerate(product(("grpo", "fgrpo"), "123")):
        save_variant(better, Path("ckpts", "-s".join(seed)), place)
    for name in ("train.jsonl", "held-out.jsonl", "my.jsonl"):
        write_sums(Path(name))
    for gain, name in enumerate(COUNTS):
        rows = [{"id": id, "n": 1024, "c": 9 * id + gain} for id in range(2)]
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    Path("responses.jsonl").write_text('{"id": 1, "response": "\\\\boxed{4}", "gold": "4"}\n')
    Path("my_grader.py").write_text("def grade(response, gold):\n    return gold in response\n")


def only_parse(words):
    group = typer.main.get_command(build_app())
    group.commands[words[0]].make_context(words[0], words[1:])


def run(cli, line):
    words = shlex.split(line.partition(" > ")[0], comments=True)
    if NEEDS_MORE.search(line):
        return only_parse(words)
    words = [match for word in words for match in sorted(glob.glob(word)) or [word]]  # noqa: PTH207
    if words[:2] == ["focal", "train"]:
        shutil.rmtree(words[3], ignore_errors=True)
    done = cli(*words)
    assert done.code in ((0, 1, 3) if words[0] in ("gate", "pick") else (0,)), f"{line}\n{done.err}"
    return None


@pytest.mark.parametrize("page", [p for p in PAGES if commands_of(p)], ids=lambda page: page.name)
def test_a_page_works_from_top_to_bottom(cli, workspace, page):
    for line in commands_of(page):
        run(cli, line)
    for program in blocks(page, "python") if page.name == "runs.md" else ():
        exec(program, {})


def test_the_api_example(workspace, capsys):
    for program in blocks(ROOT / "docs" / "api.md", "python"):
        exec(program, {})
    assert "arithmetic" in capsys.readouterr().out


def test_every_help_has_an_example_that_works(cli, workspace):
    examples = [x for c in every_command() for x in re.findall(r"Example: passk-eval (.*)", c.help)]
    run(cli, "focal train base.ckpt grpo.ckpt -b train.jsonl --gamma 0")
    for line in dict.fromkeys(examples):
        # Counts cannot be cut to the small jobs' n.
        run(cli, line + " --no-config" * bool(re.match(r"study .*jsonl", line)))


def test_the_example_configuration_is_accepted(cli):
    Path("passk-eval.toml").write_text(blocks(ROOT / "docs" / "configuration.md", "toml")[0])
    assert cli("benchmarks").code == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        titles = re.findall(r"^#+ (.*)", path.read_text(), re.M) if anchor else []
        slugs = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
        assert not anchor or anchor in slugs, target
