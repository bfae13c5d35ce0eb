"""The public interface as lines. `python -m tests.promises.interface` pins the new ones."""

import contextlib
import dataclasses
import inspect
import io
import json
import shutil
import tempfile
from pathlib import Path

import typer

import passk_eval
import passk_eval.focal
from passk_eval.cli.main import build_app, main

PINNED = Path(__file__).with_name("interface.txt")
FORMAT_1 = Path(__file__).with_name("format_1")
JOB = r"tiny.ckpt -b sums.jsonl --raw --stop \n --max-tokens 3 --out runs"
JSON_COMMANDS = {
    "generate": f"generate {JOB} -n 32",
    "generate --dry-run": f"generate {JOB} -n 32 --dry-run",
    "grade": "grade runs",
    "score": "score runs -b sums",
    "compare": "compare runs runs -b sums --curve",
    "gate": "gate runs runs -b sums -k 1 --test calibrated",
    "study": "study A=a*.jsonl B=b*.jsonl",
    "lengths": "lengths runs runs -b sums",
    "gate --test sequential": f"gate tiny.ckpt {JOB} -k 1 --test sequential --budget 8",
    "gate --dry-run": f"gate tiny.ckpt {JOB} --dry-run",
    "runs": "runs --out runs",
    "plan": "plan runs -b sums -k 1 --sizes 16",
    "show": "show runs sums/a",
    "benchmarks": "benchmarks",
    "focal tail-miss": "focal tail-miss",
    "focal simulate": "focal simulate --steps 2 --seeds 1",
}
_METHODS = ("to_frame", "to_metrics", "overall", "passed", "status")


def python_names():
    for module in (passk_eval, passk_eval.focal):
        for name in module.__all__:
            yield from _described(f"{module.__name__}.{name}", getattr(module, name))
    from passk_eval.focal import trainer

    yield from _described(f"{trainer.__name__}.method_config", trainer.method_config)
    yield from _described(f"{trainer.__name__}.FocalGRPOTrainer", trainer.FocalGRPOTrainer.__init__)


def _described(name, thing):
    yield name
    if inspect.isfunction(thing) or thing is passk_eval.Options:
        for place, each in enumerate(inspect.signature(thing).parameters.values()):
            default = "" if each.default is each.empty else f"={each.default!r}"
            position = {each.KEYWORD_ONLY: "*", each.VAR_KEYWORD: "**"}.get(each.kind, place)
            yield f"{name}({position}, {each.name}{default})"
    elif dataclasses.is_dataclass(thing):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(thing) if field.repr)
        yield from (f"{name}.{each}" for each in _METHODS if hasattr(thing, each))


def flags(command=None, path="passk-eval"):
    command = command or typer.main.get_command(build_app())
    yield path
    for each in command.params:
        if each.param_type_name == "option":
            yield from (f"{path} {flag}" for flag in [*each.opts, *each.secondary_opts])
    for name, each in getattr(command, "commands", {}).items():
        yield from flags(each, f"{path} {name}")


def json_fields():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(FORMAT_1, ".", dirs_exist_ok=True)
        for c, name in enumerate(("a1", "a2", "b1", "b2")):
            Path(f"{name}.jsonl").write_text(json.dumps({"id": 1, "n": 4, "c": c}))
        outputs = {name: _json_of(line) for name, line in JSON_COMMANDS.items()}
    for name, output in outputs.items():
        yield from _paths(f"{name} json: ", output)


def _json_of(line):
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())) as output:
        assert main([*line.split(), "--format", "json"]) in (0, 1), line
    output.seek(0)
    return json.load(output)


def _paths(prefix, value):
    if isinstance(value, list):
        for each in value:
            yield from _paths(f"{prefix}[]", each)
    elif isinstance(value, dict):
        for key, each in value.items():
            yield f"{prefix}.{key}"
            yield from _paths(f"{prefix}.{key}", each)


def current():
    return {*python_names(), *flags(), *json_fields()}


def pinned():
    return set(PINNED.read_text().splitlines())


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned() | current())))
