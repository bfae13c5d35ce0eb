"""Plays episodes of Inspect tasks: one evaluation runs throughout, and is fed a sample at a time.

The task keeps its solver, tools, sandbox, scorer and limits. Its epochs, reply cache, sampling
settings and rules for errors give way to ours, since a pass rests on those.
"""

import asyncio
import contextvars
import itertools
import os
import random
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl

import inspect_ai
from inspect_ai.model import GenerateConfig, Model, ModelOutput, modelapi
from inspect_ai.model._providers.openai_compatible import OpenAICompatibleAPI
from inspect_ai.solver._task_state import sample_state
from inspect_ai.util._display import init_display_type

from passk_eval.errors import PasskError, name_some
from passk_eval.finishes import TIME_LIMIT
from passk_eval.models.engine import Task
from passk_eval.models.episodes import Crash, Episode, EpisodeSpec, verdict_of
from passk_eval.models.server.completion import SEEDS, RequestWriter
from passk_eval.problems.inspect_tasks import load_task, samples_of

_PROVIDER = "passk"
_RETRIES_OF_A_REQUEST = 4
_WORDS = {"c": 1, "p": 0.5, "i": 0, "n": 0, "yes": 1, "true": 1, "no": 0, "false": 0}
_NO_VERDICT = ("grader_failed", "scoring_failed", "excluded")
_CUT = ("max_tokens", "model_length")


@dataclass
class _Open:
    """An episode under way."""

    task: Task
    seeds: random.Random
    ended: asyncio.Future[Any] = field(default_factory=asyncio.Future)
    tokens: int = 0
    redrawn: bool = False


_OPEN: dict[int, _Open] = {}
"""By epoch, which no two episodes of this process share."""


def _current() -> _Open:
    return _OPEN[sample_state().epoch]  # type: ignore[union-attr]


class _ServedApi(OpenAICompatibleAPI):
    spec: EpisodeSpec

    def completion_params(self, config: GenerateConfig, tools: bool) -> dict[str, Any]:
        """Every sampling setting is sent as for a plain sample, and each request has its seed."""
        spec, episode = self.spec, _current()
        _, ours = RequestWriter(spec.model, spec.listing.maker, {}, spec.options).write(
            episode.task, 0
        )
        for name in ("messages", "n", "stream"):
            ours.pop(name, None)
        if spec.options.max_tokens is None:
            del ours["max_tokens"]
        if "seed" in ours:
            ours["seed"] = episode.seeds.randrange(SEEDS)
        params = super().completion_params(config, tools)
        if "stop" in ours:
            ours["stop"] += params.get("stop", [])
        return params | {"extra_body": params.get("extra_body", {}) | ours}

    async def generate(self, *args: Any, **kwargs: Any) -> Any:
        episode = _current()
        try:
            result = await super().generate(*args, **kwargs)
        except Exception as error:
            episode.redrawn |= getattr(error, "status_code", None) != 429
            raise
        output = result[0] if isinstance(result, tuple) else result
        if isinstance(output, ModelOutput):
            if not output.choices or output.stop_reason in ("unknown", "content_filter"):
                raise RuntimeError("the server gave up on a reply")
            episode.tokens += output.usage.output_tokens if output.usage else 0
        return result


@modelapi(name=_PROVIDER)
def _served_api() -> type[OpenAICompatibleAPI]:
    return _ServedApi


class _Uncached(Model):
    """A cached reply would be a copy of another episode's."""

    async def generate(self, *args: Any, **kwargs: Any) -> ModelOutput:
        return await super().generate(*args[:4], **kwargs | {"cache": False})


class _Feed(inspect_ai.SampleSource):
    """A task's samples, as they are asked for."""

    def __init__(self, task: Any) -> None:
        self.samples = samples_of(task)
        self._context: asyncio.Future[contextvars.Context] = asyncio.Future()
        self._pushed = asyncio.Event()

    async def push(self, sample: Any, epoch: int) -> None:
        # Inspect takes a sample only from within the task that is to run it.
        context = await asyncio.shield(self._context)
        context.run(inspect_ai.enqueue_sample, sample, epoch=epoch)
        self._pushed.set()

    async def next_samples(self) -> list[Any]:
        if not self._context.done():
            self._context.set_result(contextvars.copy_context())
        await self._pushed.wait()
        self._pushed.clear()
        return []

    async def sample_complete(self, sample: Any) -> None:
        _OPEN[sample.epoch].ended.set_result(sample)

    async def sample_abandoned(self, sample: Any, epoch: int) -> None:
        _OPEN[epoch].ended.set_exception(Crash("Inspect cancelled it"))


class InspectPlayer:
    version = f"with Inspect {inspect_ai.__version__}"

    def __init__(self, spec: EpisodeSpec, slots: int) -> None:
        self._spec, self._slots = spec, slots
        # Inspect's own records may quote a key. They are removed with this folder.
        spec.scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.environ["INSPECT_TRACE_FILE"] = str(spec.scratch / "trace.log")
        # Its display and its log wrap lines, and half a key could not be hidden.
        init_display_type("none")
        self._tasks = {
            name: load_task(task, spec.options) for name, task in spec.inspect_tasks.items()
        }
        self._feeds: dict[str, _Feed] = {}
        self._evaluation: asyncio.Task[Any] | None = None
        self._epochs = itertools.count(1)

    async def play(self, task: Task, seed: int) -> Episode:
        evaluation = self._evaluation = self._evaluation or self._start()
        assert task.problem
        feed = self._feeds[task.benchmark]
        problem, sample = feed.samples.get(task.problem.id, (None, None))
        if sample is None or problem != task.problem:
            raise PasskError(
                "the task's samples differ each time that it is loaded. Give its shuffle a seed, "
                "or switch that off with -T."
            )
        if sample.id is None:
            sample = sample.model_copy(update={"id": task.problem.id})
        epoch = next(self._epochs)
        episode = _OPEN[epoch] = _Open(task, random.Random(seed))
        pushing = asyncio.create_task(feed.push(sample, epoch))
        await asyncio.wait([episode.ended, evaluation], return_when=asyncio.FIRST_COMPLETED)
        pushing.cancel()
        if not episode.ended.done():
            raise PasskError(f"Inspect stopped: {self._spec.endpoint.scrub(_cause(evaluation))}")
        del _OPEN[epoch]
        return self._read(episode.ended.result(), episode)

    async def close(self) -> None:
        if self._evaluation:
            self._evaluation.cancel()
            await asyncio.wait([self._evaluation])

    def _start(self) -> asyncio.Task[Any]:
        spec, slots = self._spec, self._slots
        for name, task in self._tasks.items():
            self._feeds[name] = _Feed(task)
            inspect_ai.task_with(task, dataset=self._feeds[name], early_stopping=None)
            task.model = None
        evaluation = inspect_ai.eval_async(
            list(self._tasks.values()),
            model=self._model(),
            epochs=inspect_ai.Epochs(1, []),
            fail_on_error=False,
            score_on_error=False,
            retry_on_error=0,
            max_tasks=len(self._tasks),
            max_samples=slots,
            max_sandboxes=slots,
            max_connections=max(slots, 256),
            max_retries=_RETRIES_OF_A_REQUEST,
            log_level="critical",
            log_dir=str(spec.scratch),
            log_samples=False,
            log_realtime=False,
            score_display=False,
            ctl_server=False,
        )
        return asyncio.create_task(evaluation)

    def _model(self) -> Model:
        spec, endpoint = self._spec, self._spec.endpoint
        api: Any = _served_api(
            model_name=f"{_PROVIDER}/{spec.model}",
            base_url=str(endpoint),
            api_key=spec.api_key,
            client_timeout=spec.options.request_timeout or 3600,
            stream=False,
            max_retries=0,  # The client's own would go unrecorded.
            default_query=dict(parse_qsl(endpoint.query)),
            default_headers={"Authorization": endpoint.authorization or f"Bearer {spec.api_key}"},
        )
        api.spec = spec
        return _Uncached(api, GenerateConfig())

    def _read(self, sample: Any, episode: _Open) -> Episode:
        limit = sample.limit and sample.limit.type
        if sample.error:
            print(sample.error.traceback)
            raise Crash(sample.error.message)
        if limit == "operator":
            raise Crash("an operator ended it")
        _refuse_own_judge(sample)
        finish = "stop"
        if limit in ("time", "working"):
            finish = TIME_LIMIT
        elif limit or (sample.output.choices and sample.output.stop_reason in _CUT):
            finish = "length"
        messages = list(map(_plain_message, sample.messages))
        if limit:
            messages.append({"role": "limit", "content": f"Ended at the task's {limit} limit."})
        return Episode(self._verdict(sample), messages, episode.tokens, finish, episode.redrawn)

    def _verdict(self, sample: Any) -> bool:
        options = self._spec.options
        values: dict[str, Any] = {}
        for scorer, score in (sample.scores or {}).items():
            if score.reason in _NO_VERDICT or score.value != score.value:
                raise Crash(f"{scorer} could not score it")
            if isinstance(score.value, dict):
                values |= {f"{scorer}.{key}": each for key, each in score.value.items()}
            else:
                values[scorer] = score.value
        if not values:
            raise Crash("its scorer gave no score")
        names = [name for name in values if options.scorer in (None, name, name.split(".")[-1])]
        if len(names) != 1:
            raise PasskError(
                f"the task gives the scores {name_some(values, 12)}. Name the one that says "
                "whether an episode is correct with --scorer."
            )
        name, value = names[0], values[names[0]]
        if isinstance(value, str):
            with suppress(ValueError):
                value = float(_WORDS.get(value.lower(), value))
        if value is None or value != value:
            raise Crash("its scorer left it unscored")
        verdict = verdict_of(value, options.score_threshold)
        if verdict is None:
            raise PasskError(f"{name} gave {value!r:.60}, which says neither right nor wrong.")
        return verdict


def _refuse_own_judge(sample: Any) -> None:
    """A scorer, or a role such as a simulated user, that names no model gets ours."""
    scoring = itertools.dropwhile(
        lambda event: (event.event, getattr(event, "type", None)) != ("span_begin", "scorers"),
        sample.events,
    )
    in_roles = (event for event in sample.events if event.event == "model" and event.role)
    for event in itertools.chain(scoring, in_roles):
        if event.event == "model" and event.model.startswith(f"{_PROVIDER}/"):
            raise PasskError(
                f"the task's {event.role or 'scorer'} is the model under test, so each checkpoint "
                "would judge itself, or meet another task. Name a fixed model for that in the "
                "task, or by its argument (-T)."
            )


def _plain_message(message: Any) -> dict[str, Any]:
    plain = message.model_dump(include={"role", "content"})
    calls = getattr(message, "tool_calls", None) or ()
    plain["tool_calls"] = [{"name": each.function, "arguments": each.arguments} for each in calls]
    if getattr(message, "error", None):
        plain["content"] = f"Error: {message.error.message}"
    return plain


def _cause(evaluation: asyncio.Task[Any]) -> str:
    if evaluation.exception():
        return str(getattr(evaluation.exception(), "message", evaluation.exception()))
    return "; ".join(log.error.message for log in evaluation.result() if log.error)
