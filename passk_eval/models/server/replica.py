"""A server as a replica: a thread whose event loop keeps a bounded number of requests open."""

import asyncio
import contextlib
import logging
import resource
import threading
import time
from collections.abc import Callable, Sequence
from functools import cache, partial

from passk_eval.errors import PasskError
from passk_eval.models.engine import Died, Event, Finished, Probed, Ready, Request, Sample, Task
from passk_eval.models.server.client import Client, explain, field
from passk_eval.models.server.completion import TOOL_CALL, RequestWriter, ServerReply, read_reply
from passk_eval.models.server.endpoint import Endpoint
from passk_eval.models.server.faults import Fault, FaultKind, Retrier
from passk_eval.models.server.listing import Listing, model_cards, read_weights
from passk_eval.models.server.probe import RandomnessProbe
from passk_eval.options import Options

log = logging.getLogger(__name__)

REQUESTS_PER_GPU = 256
_LISTING_SECONDS = 30
_SPARE_FILES = 256
_MOST_ENGINES = 128
_JITTER_SECONDS, _LATE_SECONDS = 0.1, 5.0
_NO_TOOLS = (
    f"{TOOL_CALL}, which is no answer, and is not stored. Play episodes with tools through "
    "--runner FILE.py:FUNCTION or -b inspect:TASK (docs/episodes.md). For plain answers, add "
    "--request-field tool_choice=none, and --fresh."
)
_NOT_RANDOM = (
    "the server gives the same text for different seeds, even at temperature 2, so its samples "
    "are not independent. Switch off its response cache, fixed seed or greedy decoding, and "
    "start again with --fresh."
)


class ServerReplica:
    """It can be started again after `close`, and keeps what it has learnt of the server."""

    def __init__(
        self,
        endpoint: Endpoint,
        model: str,
        listing: Listing,
        writer: RequestWriter,
        options: Options,
    ) -> None:
        self.name = f"sampling from {endpoint}"
        self._endpoint = endpoint
        self._model = model
        self._listing = listing
        self._timeout = options.request_timeout
        self._concurrency = options.concurrency or _default_concurrency(listing)
        self._size_is_a_guess = not (options.concurrency or listing.slots)
        self._writer = writer
        self._retrier = Retrier(str(endpoint), options.retry_for)
        self._greedy = options.temperature == 0 or options.top_k == 1
        self._probe = RandomnessProbe()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None
        self._may_have_restarted = False
        self._checked = self._slowest_reply = 0.0
        self._authors: set[str] = set()
        self._samples = self._reported_repeats = 0

    def start(self, post: Callable[[Event], None]) -> None:
        _allow_open_files(self._concurrency + _SPARE_FILES)
        self._waiting: asyncio.Queue[tuple[Task, int]] = asyncio.Queue()
        self._closing = asyncio.Event()
        self._checking = asyncio.Lock()
        # Nobody has watched the server since the last round.
        self._may_have_restarted = bool(self._loop and any(self._listing.weights))
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, args=[post], daemon=True)
        self._thread.start()

    def send(self, requests: Sequence[Request]) -> None:
        def enqueue() -> None:
            for task, indexes in requests:
                for index in indexes:
                    self._waiting.put_nowait((task, index))

        self._in_loop(enqueue)

    def close(self) -> None:
        thread, self._thread = self._thread, None
        if thread:
            self._in_loop(self._closing.set)
            thread.join(10)
            self._report()

    def _in_loop(self, action: Callable[[], None]) -> None:
        if self._loop:
            with contextlib.suppress(RuntimeError):  # It has ended, and has said why.
                self._loop.call_soon_threadsafe(action)

    def _run(self, post: Callable[[Event], None]) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:  # type: ignore[arg-type, return-value]
                runner.run(self._serve(post))
        except PasskError as error:
            goes_on = self._samples and "--fresh" not in str(error)
            post(Died(f"{error} Then go on with --resume." if goes_on else str(error)))
        except Exception as error:
            post(Died(self._endpoint.scrub(f"unexpected {type(error).__name__}: {error}.")))

    async def _serve(self, post: Callable[[Event], None]) -> None:
        async with Client(self._endpoint) as client:
            tasks: list[asyncio.Task[object]] = [
                asyncio.create_task(self._work(client, post)) for _ in range(self._concurrency)
            ]
            tasks.append(asyncio.create_task(self._closing.wait()))
            post(Ready(2 * self._concurrency, self._listing.engine))
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            for task in done:
                task.result()

    async def _work(self, client: Client, post: Callable[[Event], None]) -> None:
        while True:
            task, index = await self._waiting.get()
            try:
                sample = await self._sample(client, task, index)
                if self._listing.weights.version is not None:
                    await self._check_not_swapped(client)
                await self._watch_for_copies(client, task, sample, post)
            except Fault as fault:
                cause = _NO_TOOLS if fault.name == TOOL_CALL else explain(fault, self._endpoint)
                raise PasskError(f"{task.name}: {cause}") from None
            except PasskError as error:
                raise PasskError(f"{task.name}: {error}") from None
            self._samples += 1
            if self._size_is_a_guess and self._is_held_back():
                _suggest_more_requests(str(self._endpoint), self._concurrency)
            post(Finished([sample]))

    def _is_held_back(self) -> bool:
        """Work keeps waiting on our side, and the server has never asked for less."""
        long_job = self._samples >= 2 * self._concurrency
        return long_job and not self._waiting.empty() and not self._retrier.retried

    async def _sample(self, client: Client, task: Task, index: int) -> Sample:
        failed: list[tuple[Fault, float]] = []

        async def attempt(seconds: float) -> ServerReply:
            asked = False
            try:
                if self._may_have_restarted:
                    await self._check_same_model(client)
                asked, began = True, time.monotonic()
                reply = await self._ask(client, task, index, seconds)
            except Fault as fault:
                if asked:
                    failed.append((fault, time.monotonic() - began))
                if fault.status == 404 and self._samples:
                    fault.kind = FaultKind.AWAY  # A gateway whose server is restarting.
                if fault.kind in (FaultKind.AWAY, FaultKind.BROKEN) and any(self._listing.weights):
                    self._may_have_restarted = True
                raise
            self._slowest_reply = max(self._slowest_reply, time.monotonic() - began)
            return reply

        reply = await self._retrier.run(attempt, self._seconds_for(task))
        # A gateway can give any status for an answer that it has waited for in vain. That takes
        # longer than the answers which it lets through.
        late = min(self._slowest_reply + _JITTER_SECONDS, _LATE_SECONDS)
        redrawn = any(not x.turned_away or (x.status and took > late) for x, took in failed)
        return Sample(task.number, index, *reply, redrawn=redrawn)

    async def _ask(self, client: Client, task: Task, index: int, seconds: float) -> ServerReply:
        while True:
            route, body = self._writer.write(task, index)
            try:
                reply = await client.ask(route, body, seconds)
                self._check_author(field(reply, "model"))
                return read_reply(reply, task.max_tokens, self._endpoint.scrub)
            except Fault as refusal:
                if not self._writer.adapt(body, refusal):
                    raise

    def _check_author(self, name: object) -> None:
        """Replies may all have another name for the model, or add a date to it."""
        if not name or not isinstance(name, str) or name in self._authors:
            return
        self._authors.add(name)
        others = sorted(x for x in self._authors if self._model.casefold() not in x.casefold())
        if 0 < len(others) < len(self._authors):
            raise PasskError(
                f"some replies come from {self._model}, and some from "
                f"{self._endpoint.scrub(others[0])[:80]!r}. Switch off the gateway's fallback to "
                "other models, and start again with --fresh."
            )

    def _seconds_for(self, task: Task) -> float:
        """Generous by default, since a time-out throws away the longest answers' work."""
        return self._timeout or 120 + task.max_tokens / 4

    async def _watch_for_copies(
        self, client: Client, task: Task, sample: Sample, post: Callable[[Event], None]
    ) -> None:
        async def draw_hot(trial: int) -> str:
            route, body = self._writer.write_hot(task, trial)
            reply = await client.ask(route, body, self._seconds_for(task))
            return read_reply(reply, task.max_tokens, self._endpoint.scrub).text

        if self._greedy:
            return
        random = await self._probe.watch(task.number, sample.position, sample.text, draw_hot)
        if random is not None:
            post(Probed(random))
        if random is False:
            raise PasskError(_NOT_RANDOM)

    async def _check_not_swapped(self, client: Client) -> None:
        """After a reply, so that no sample of other weights is stored. Replies share a check."""

        async def attempt(_: float) -> None:
            await self._check_same_model(client)

        replied = time.monotonic()
        async with self._checking:
            if self._checked <= replied:
                started = time.monotonic()
                await self._retrier.run(attempt, _LISTING_SECONDS)
                self._checked = started

    async def _check_same_model(self, client: Client) -> None:
        ask = partial(client.ask, seconds=_LISTING_SECONDS)
        card = (model_cards(await ask("models", None)) or {}).get(self._model)
        if card is None:
            raise Fault(FaultKind.AWAY, "model not served", f"{self._model} is no longer listed")
        first = self._listing.weights
        weights = await read_weights(ask, card, had_version=first.version is not None)
        if weights != first:
            moved = weights.path != first.path
            change = "loaded from another path" if moved else "with another version of its weights"
            raise PasskError(
                f"the server now has {self._model} {change}. Serve the first weights again, or "
                "sample these with --fresh."
            )
        self._may_have_restarted = False

    def _report(self) -> None:
        """The requests that were sent again, if there are new ones."""
        retried = self._retrier.retried
        if retried.total() > self._reported_repeats:
            self._reported_repeats = retried.total()
            causes = ", ".join(f"{name} {n:,}" for name, n in retried.most_common())
            samples = f"{self._samples:,}"
            log.info(
                "%s gave %s samples. Requests sent again: %s.", self._endpoint, samples, causes
            )


def _default_concurrency(listing: Listing) -> int:
    """No more than the server can use: a request that queues there uses up its time."""
    if listing.slots:
        return 2 * listing.slots
    _, files = resource.getrlimit(resource.RLIMIT_NOFILE)
    affordable = (files - _SPARE_FILES) // REQUESTS_PER_GPU if files >= 0 else _MOST_ENGINES
    return REQUESTS_PER_GPU * max(1, min(listing.engines or 1, affordable, _MOST_ENGINES))


@cache
def _suggest_more_requests(server: str, concurrency: int) -> None:
    """Once for a server, however many models and rounds it samples."""
    log.info(
        f"{server} has {concurrency:,} requests open, and more are waiting here. If that is under "
        f"{REQUESTS_PER_GPU} for each of its GPUs, raise --concurrency."
    )


def _allow_open_files(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        if 0 <= hard < wanted:
            raise PasskError(
                f"this process may open {hard:,} files, too few for its connections. Lower "
                "--concurrency, or raise `ulimit -n`."
            )
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
