"""A served model whose samples are episodes."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from passk_eval import conditions
from passk_eval.errors import PasskError
from passk_eval.models.engine import RenderedPrompt, Replica
from passk_eval.models.episodes import EpisodeSpec
from passk_eval.models.episodes.runner import Runner
from passk_eval.models.process_replica import ProcessReplica
from passk_eval.models.server.client import converse
from passk_eval.models.server.completion import check_request_fields
from passk_eval.models.server.endpoint import Endpoint
from passk_eval.models.server.listing import read_listing
from passk_eval.models.server.model import served_identity, untokenised
from passk_eval.options import Options, flag_of
from passk_eval.problems.benchmark import EPISODES, Benchmark, Messages

_NEVER = ("grader", "boxed_only", "time_limit", "chat_template")
_NOT_FOR_INSPECT = ("runner", "system_prompt", "prompt_template")
_SHORTEST_KEY = 8


class EpisodeModel:
    own_engine = reasons = False
    context: int | None = None
    """Only the server knows how long a conversation has grown."""

    def __init__(
        self,
        name: str,
        label: str,
        endpoint: Endpoint,
        options: Options,
        benchmarks: Sequence[Benchmark],
    ) -> None:
        _check_flags(options, benchmarks)
        self.label = label
        self._runner = Runner(options).identity if options.runner else None
        listing = converse(endpoint, options.retry_for, partial(read_listing, name=name))
        self.identity: Any = served_identity(name, endpoint, listing, options)
        self.identity["episodes"] = conditions.of_runner(self._runner or {}, options)
        self._spec = EpisodeSpec(
            model=name,
            endpoint=replace(endpoint, secrets=(*endpoint.secrets, *_other_keys(options))),
            listing=listing,
            options=options,
            inspect_tasks={x.name: x.inspect_task for x in benchmarks if x.inspect_task},
            scratch=Path(),
        )

    def playing(self, benchmark: Benchmark) -> Benchmark:
        """The runner writes its own prompts, and gives its own verdicts."""
        runner = conditions.of_runner(self._runner or benchmark.runner or {}, self._spec.options)
        return replace(benchmark, protocol=EPISODES, runner=runner)

    def uses_chat(self, wanted: bool | None) -> bool:
        return True

    def render(self, prompt: str | Messages) -> RenderedPrompt:
        return untokenised(prompt)

    def replicas(self, longest: int, folder: Path) -> list[Replica]:
        spec = replace(self._spec, scratch=folder.absolute() / ".scratch")
        return [ProcessReplica(f"playing with {self.label}", spec, folder / "episodes.log")]

    def check_unchanged(self) -> None:
        if self._runner and Runner(self._spec.options).identity != self._runner:
            raise PasskError(
                f"The runner {self._spec.options.runner} has changed since this command began. "
                "Undo that and go on with --resume, or start again."
            )


def refuse_local(checkpoint: str, options: Options) -> PasskError:
    name = Path(checkpoint).name or "model"
    serve = ["vllm", "serve", checkpoint, "--served-model-name", name]
    if Path(checkpoint, "adapter_config.json").is_file():
        base = options.base_model or "BASE_MODEL"
        serve = ["vllm", "serve", base, "--enable-lora", "--lora-modules", f"{name}={checkpoint}"]
    return PasskError(
        f"episodes are played against a server, and {checkpoint} is not served. Start one with "
        f"`{shlex.join(serve)} --enable-auto-tool-choice --tool-call-parser hermes` (or the "
        f"parser of your model's family). Then give {name} as the source, with --server "
        "http://localhost:8000/v1."
    )


def _check_flags(options: Options, benchmarks: Sequence[Benchmark]) -> None:
    check_request_fields(options)
    given, tasks = options.given(), [each for each in benchmarks if each.inspect_task]
    if not benchmarks:
        raise PasskError("--runner needs problems to play. Name them with -b.")
    if tasks and len(tasks) < len(benchmarks):
        raise PasskError("-b names Inspect tasks and other benchmarks. Give each kind a command.")
    idle = [*_NEVER, *(_NOT_FOR_INSPECT if tasks else ["scorer"])]
    flags = [flag_of(name) for name in idle if name in given]
    if options.chat is False:
        flags.append("--raw")
    if flags:
        player = "an Inspect task" if tasks else "the runner"
        raise PasskError(
            f"{flags[0]} does not apply, since {player} plays and judges its episodes itself. "
            "Leave it out."
        )


def _other_keys(options: Options) -> list[str]:
    """A judge's or the other side's, which a tool may print and an error may quote."""
    named: Mapping[str, Any] = {**os.environ, **options.task_arguments, **options.request_fields}
    keys = [
        str(value)
        for name, value in named.items()
        if conditions.is_secret(name) or name in options.api_key_env
    ]
    return [key for key in keys if len(key) >= _SHORTEST_KEY and not key.startswith("/")]
