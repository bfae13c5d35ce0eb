"""An engine whose samples are episodes. It runs in a process of its own, as any engine does."""

import asyncio
import os
import queue
import threading
import traceback
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from passk_eval.errors import PasskError
from passk_eval.finishes import NO_MESSAGES
from passk_eval.models.engine import Request, Sample, Task
from passk_eval.models.episodes import Crash, Episode, EpisodeSpec, Player, conversation
from passk_eval.models.episodes.runner import RunnerPlayer
from passk_eval.models.server.client import Client, explain
from passk_eval.models.server.completion import SEEDS
from passk_eval.models.server.faults import Fault, Retrier
from passk_eval.models.server.listing import read_listing

# A runner that has never given a verdict is more likely broken than unlucky.
_UNPROVEN_TRIES, _TRIES = 3, 6
_PAUSE_SECONDS = 0.5
_LISTING_SECONDS = 30
_CLOSE_SECONDS = 10


class EpisodeEngine:
    eager = False
    leaves_room = True

    def __init__(self, spec: EpisodeSpec) -> None:
        _hide_keys_in_output(spec)
        slots = spec.options.open_episodes
        # The scheduler refills once an eighth is free, and all that waits is lost to a stop.
        self.capacity = slots + slots // 7
        self._spec, self._tries = spec, _UNPROVEN_TRIES
        self._slots = asyncio.Semaphore(slots)
        self._retrier = Retrier(str(spec.endpoint), spec.options.retry_for)
        self._done: queue.SimpleQueue[Future[Sample]] = queue.SimpleQueue()
        self._open: set[Future[Sample]] = set()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._player = _load_player(spec, slots)
        self.version = f"{spec.listing.engine} {self._player.version}"

    def add(self, request: Request) -> None:
        for index in request.indexes:
            future = asyncio.run_coroutine_threadsafe(self._sample(request.task, index), self._loop)
            self._open.add(future)
            future.add_done_callback(self._done.put)

    def busy(self) -> bool:
        return bool(self._open)

    def step(self) -> list[Sample]:
        try:
            future = self._done.get(timeout=0.005)
        except queue.Empty:
            return []
        self._open.remove(future)
        if future.cancelled():
            return []
        try:
            return [future.result()]
        except PasskError as error:
            raise PasskError(self._spec.endpoint.hide(str(error))) from None

    def close(self) -> None:
        """Gives open episodes a moment to take down their sandboxes."""

        async def end() -> None:
            episodes = [each for each in asyncio.all_tasks() if each.get_name() == "episode"]
            for episode in episodes:
                episode.cancel()
            await asyncio.gather(*episodes, return_exceptions=True)
            await self._player.close()

        with suppress(Exception):
            asyncio.run_coroutine_threadsafe(end(), self._loop).result(_CLOSE_SECONDS)

    async def _sample(self, task: Task, index: int) -> Sample:
        asyncio.current_task().set_name("episode")  # type: ignore[union-attr]
        try:
            async with self._slots:
                episode = await self._play(task, (task.first_seed + index) % SEEDS)
        except Fault as fault:
            raise PasskError(f"{task.name}: {explain(fault, self._spec.endpoint)}") from None
        except PasskError as error:
            raise PasskError(f"{task.name}: {error}") from None
        text = conversation(episode.messages).encode(errors="replace").decode()
        return Sample(
            task.number,
            index,
            self._spec.endpoint.hide(text) or NO_MESSAGES,
            episode.finish_reason,
            episode.tokens,
            episode.redrawn,
            episode.correct,
        )

    async def _play(self, task: Task, seed: int) -> Episode:
        """Always with the same seed: long episodes crash more often than short ones."""
        crashes, redrawn = 0, False
        while True:
            try:
                episode = await self._player.play(task, seed)
            except Crash as crash:
                print(f"{task.name}, seed {seed}:")
                traceback.print_exception(crash.__cause__ or crash)
                if await self._server_stayed():
                    crashes += 1
                    if crashes >= self._tries:
                        raise PasskError(
                            f"an episode crashed {crashes} times, and a crash never "
                            "counts as wrong. Remove the cause, and go on with --resume. "
                            + self._spec.endpoint.scrub(str(crash))
                        ) from None
                    await asyncio.sleep(crashes * _PAUSE_SECONDS)
            else:
                # A runner may have taken a server that was away for a wrong answer.
                if await self._server_stayed():
                    self._tries = _TRIES
                    return episode._replace(redrawn=redrawn or episode.redrawn)
            redrawn = True

    async def _server_stayed(self) -> bool:
        """False if it had to be waited for. No episode of other weights is stored."""
        spec, tries = self._spec, 0

        async def look(seconds: float) -> None:
            nonlocal tries
            async with Client(spec.endpoint) as client:
                try:
                    listing = await read_listing(partial(client.ask, seconds=seconds), spec.model)
                except Fault as fault:
                    tries += fault.status != 429
                    raise
            if listing.weights != spec.listing.weights:
                raise PasskError(
                    f"the server now has other weights under the name {spec.model}. Serve the "
                    "first again, or sample these with --fresh."
                )

        await self._retrier.run(look, _LISTING_SECONDS)
        return not tries


def _load_player(spec: EpisodeSpec, slots: int) -> Player:
    if not spec.inspect_tasks:
        return RunnerPlayer(spec, slots)
    from passk_eval.models.episodes.inspect_player import InspectPlayer

    return InspectPlayer(spec, slots)


def _hide_keys_in_output(spec: EpisodeSpec) -> None:
    """All that this process and its children print passes through here on its way to the log."""
    reading, writing = os.pipe()
    log = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(writing, 1)
    os.dup2(writing, 2)

    def copy() -> None:
        for line in os.fdopen(reading, errors="replace"):
            with suppress(OSError):  # A full disk must not block whoever prints.
                log.write(spec.endpoint.hide(line))

    threading.Thread(target=copy, daemon=True).start()
