"""A user's runner, named as FILE.py:FUNCTION: loads it, calls it, and reads what it returns."""

import asyncio
import copy
import inspect
import json
import reprlib
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from functools import partial
from numbers import Real
from typing import Any

from passk_eval.errors import PasskError, name_some
from passk_eval.finishes import plain_finish
from passk_eval.grading.plugin import SYNONYMS, describe_error, load_function
from passk_eval.grading.plugin_grader import place_of, source_digest
from passk_eval.models.engine import Task
from passk_eval.models.episodes import Crash, Episode, EpisodeSpec, verdict_of
from passk_eval.options import Options, Sampling, flag_of

_OF_THE_PROBLEM = ("problem", "gold", "id", "details", "benchmark", "messages")
_SETTINGS = (*vars(Sampling()), "max_tokens", "stop", "request_fields", "template_options")
_OFFERED = (*_OF_THE_PROBLEM, "model", "base_url", "api_key", "seed", *_SETTINGS)
_MOST_TOKENS = 2**31 - 1


class Runner:
    def __init__(self, options: Options) -> None:
        self.name = options.runner or ""
        self.path, function = place_of(self.name, "--runner", "play")
        with redirect_stdout(sys.stderr):  # Standard output is for the result.
            module, self.function = load_function(self.path, function, "runner")
        self.identity = {"name": function, "sha256": source_digest(self.path)}
        if hasattr(module, "VERSION"):
            self.identity["version"] = str(module.VERSION)
        self._parameters = inspect.signature(self.function).parameters
        self._roles = self._match_parameters(options)
        if "max_tokens" in self._roles:
            self.identity["budget"] = "--max-tokens"

    def call(self, offered: Mapping[str, Any]) -> Any:
        """Each episode gets copies, so that it cannot change what the next is given."""
        values = {name: copy.deepcopy(offered[role]) for name, role in self._roles.items()}
        first = [p for p in self._parameters.values() if p.kind is p.POSITIONAL_ONLY]
        return self.function(*[values.pop(p.name, p.default) for p in first], **values)

    def _match_parameters(self, options: Options) -> dict[str, str]:
        """What to pass, by the parameters' names."""
        offered, everything = [*_OFFERED, *options.task_arguments], self._parameters.values()
        parameters = [p for p in everything if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        roles = {p.name: p.name if p.name in offered else SYNONYMS.get(p.name) for p in parameters}
        filled = {name: role for name, role in roles.items() if role and role in offered}
        if any(p.kind is p.VAR_KEYWORD for p in everything):
            filled = {name: name for name in offered} | filled
        unknown = [p.name for p in parameters if p.name not in filled and p.default is p.empty]
        if unknown:
            raise PasskError(
                f"The runner {self.name} takes {name_some(unknown)}, which cannot be filled in. "
                f"Give a value with -T {unknown[0]}=VALUE, or take any of {', '.join(_OFFERED)}."
            )
        for name in options.task_arguments:
            if name in _OFFERED:
                raise PasskError(f"-T {name} is not taken: the runner is given its {name} by us.")
        # Otherwise the run would record a setting that no episode had.
        wanted = {name: flag_of(name) for name in _SETTINGS if name in options.given()}
        wanted |= {name: f"-T {name}" for name in options.task_arguments}
        if options.system_prompt or options.prompt_template:
            wanted["messages"] = "--system-prompt or --prompt-template"
        for name, flag in wanted.items():
            if name not in filled:
                raise PasskError(
                    f"{flag} would have no effect, since the runner {self.name} does not take "
                    f"`{name}`. Add that parameter, or leave the flag out."
                )
        return filled


class RunnerPlayer:
    version = "with a runner"

    def __init__(self, spec: EpisodeSpec, slots: int) -> None:
        self._spec = spec
        self._runner = Runner(spec.options)
        self._threads = ThreadPoolExecutor(slots)

    async def play(self, task: Task, seed: int) -> Episode:
        call = partial(self._runner.call, self._arguments(task, seed))
        try:
            # Of an async function, this only makes the coroutine.
            result = await asyncio.get_running_loop().run_in_executor(self._threads, call)
            if inspect.isawaitable(result):
                result = await result
        except BaseException as error:
            if asyncio.current_task().cancelling():  # type: ignore[union-attr]
                raise
            raise Crash(describe_error(error, self._runner.path)) from error
        return self._read(result)

    async def close(self) -> None:
        """A thread cannot be cancelled. It ends with the process."""

    def _arguments(self, task: Task, seed: int) -> dict[str, Any]:
        spec, problem = self._spec, task.problem
        assert problem
        return {
            **{name: getattr(spec.options, name) for name in _SETTINGS},
            **spec.options.task_arguments,
            "problem": problem.text,
            "gold": problem.gold,
            "id": problem.id,
            "details": dict(problem.details),
            "benchmark": task.benchmark,
            "messages": task.prompt,
            "model": spec.model,
            "base_url": spec.endpoint.as_given,
            "api_key": spec.api_key,
            "seed": seed,
            "max_tokens": task.max_tokens,
            "stop": list(task.stop) or None,
        }

    def _read(self, result: Any) -> Episode:
        fields = result if isinstance(result, Mapping) else {"correct": result}
        finish = str(fields.get("finish_reason") or "stop")
        if not plain_finish(finish):
            raise Crash(f'it gave the finish reason {finish[:60]!r}, and not "stop" or "length"')
        correct = verdict_of(fields.get("correct"), self._spec.options.score_threshold)
        if correct is None:
            # Not the value itself: a key that is cut short could not be hidden.
            given = f"a dict of {name_some(map(str, result))}" if fields is result else None
            raise PasskError(
                f"the runner returned {given or type(result).__name__}, which says neither right "
                'nor wrong. Return True or False, or a dict with one of them under "correct".'
            )
        tokens = fields.get("tokens") or 0
        if not isinstance(tokens, Real) or not 0 <= float(tokens) <= _MOST_TOKENS:
            raise PasskError(
                f"the runner returned {reprlib.repr(tokens)} as its tokens. Give the number that "
                "the model wrote in the episode."
            )
        return Episode(correct, _plain_messages(fields.get("messages")), int(float(tokens)), finish)


def _plain_messages(messages: Any) -> list[Mapping[str, Any]]:
    """A client's own objects become dicts, and a text becomes the model's turn."""

    def plain(value: Any) -> Any:
        return value.model_dump() if hasattr(value, "model_dump") else str(value)

    data = json.loads(json.dumps(messages or [], default=plain))
    listed = data if isinstance(data, list) else [data]
    return [each if isinstance(each, dict) else {"content": each} for each in listed]
