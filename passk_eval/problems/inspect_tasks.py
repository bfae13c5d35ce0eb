"""`-b inspect:TASK`: an Inspect task, and its samples as problems."""

import inspect
import sys
from collections import Counter
from contextlib import redirect_stdout, suppress
from importlib import metadata, util
from pathlib import Path
from typing import Any

from passk_eval.digest import digest
from passk_eval.errors import PasskError, name_some
from passk_eval.grading.plugin import describe_error
from passk_eval.grading.plugin_grader import source_digest
from passk_eval.options import Options, expanded
from passk_eval.problems.benchmark import EPISODES, Benchmark, Problem

_LIMITS = ("message", "token", "turn", "time", "working", "cost")


def inspect_benchmark(name: str, spec: str, options: Options) -> Benchmark:
    task = load_task(spec, options)
    samples = samples_of(task)
    problems = [problem for problem, _ in samples.values()]
    return Benchmark(
        name,
        tuple(problems[: options.limit]),
        EPISODES,
        whole=len(problems) <= (options.limit or len(problems)),
        natural_ids=all(sample.id is not None for sample in task.dataset),
        columns={
            id: {k: v for k, v in (sample.metadata or {}).items() if len(str(v)) <= 200}
            for id, (_, sample) in samples.items()
        },
        inspect_task=spec,
        runner=_identity(spec, task),
    )


def load_task(spec: str, options: Options) -> Any:
    if not (util.find_spec("inspect_ai") and util.find_spec("openai")):
        raise PasskError(
            f"-b inspect:{spec} needs Inspect. Install the extra: pip install 'passk-eval[inspect]'"
        )
    from inspect_ai._eval.loader import load_tasks

    file = _file_of(spec)
    if file and not file.is_file():
        raise PasskError(f"-b inspect:{spec}: there is no file {file}. Check the path.")
    try:
        with redirect_stdout(sys.stderr):  # Standard output is for the result.
            whole = "@".join([str(file), *spec.split("@")[1:]]) if file else spec
            tasks = load_tasks([whole], dict(options.task_arguments))
    except Exception as error:
        raise PasskError(
            f"-b inspect:{spec} failed to load: {describe_error(error, file or Path())}. Check its "
            "name, and its arguments, which are given with -T KEY=VALUE."
        ) from None
    if len(tasks) != 1:
        found = f"the tasks {name_some(each.name for each in tasks)}" if tasks else "no task"
        raise PasskError(
            f"-b inspect:{spec} names {found}. Write inspect:FILE.py@NAME, or "
            "inspect:PACKAGE/NAME for a package that is installed, such as inspect_evals."
        )
    [task] = tasks
    if task.sample_source or not task.scorer:
        lacking = "a fixed list of samples" if task.sample_source else "a scorer"
        raise PasskError(f"The Inspect task {task.name} lacks {lacking}, which a verdict needs.")
    _check_arguments(task, options)
    return task


def samples_of(task: Any) -> dict[str, tuple[Problem, Any]]:
    """By id, each as our problem and as Inspect's sample. A shuffle changes neither."""
    found: dict[str, tuple[Problem, Any]] = {}
    seen: Counter[str] = Counter()
    for sample in task.dataset:
        text = sample.input
        if not isinstance(text, str):
            text = "\n\n".join(message.text for message in text)
        gold = sample.target if isinstance(sample.target, str) else ", ".join(sample.target)
        content = digest([text, gold, sample.choices, sample.metadata])[:16]
        seen[content] += 1
        id = str(sample.id)
        if sample.id is None:
            id = content if seen[content] == 1 else f"{content}-{seen[content]}"
        if id in found:
            raise PasskError(f"Two samples of {task.name} have the id {id}. Give each its own.")
        found[id] = Problem(id, text, gold, {"sample": content}), sample
    return dict(sorted(found.items())) if task.dataset.shuffled else found


def _identity(spec: str, task: Any) -> dict[str, Any]:
    identity = {"name": f"inspect {task.name}", "version": str(task.version)}
    file = _file_of(spec)
    if file:
        identity["sha256"] = source_digest(file)
    else:
        with suppress(metadata.PackageNotFoundError):
            identity["package"] = metadata.version(task.name.partition("/")[0])
        source = inspect.getsourcefile(_function_of(task))
        if source:
            identity["sha256"] = source_digest(Path(source))
    limits = {f"{kind}_limit": getattr(task, f"{kind}_limit") for kind in _LIMITS}
    return identity | {name: limit for name, limit in limits.items() if limit is not None}


def _file_of(spec: str) -> Path | None:
    file = spec.partition("@")[0]
    return expanded(file) if file.endswith(".py") else None


def _function_of(task: Any) -> Any:
    from inspect_ai._util.registry import registry_lookup

    return inspect.unwrap(registry_lookup("task", task.registry_name))  # type: ignore[arg-type]


def _check_arguments(task: Any, options: Options) -> None:
    """Inspect passes over one that the task does not take."""
    parameters = inspect.signature(_function_of(task)).parameters
    unknown = options.task_arguments.keys() - parameters.keys()
    if unknown and not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        raise PasskError(
            f"The Inspect task {task.name} has no argument {name_some(sorted(unknown))}. It takes "
            f"{name_some(parameters, 20) or 'none'}."
        )
