"""How a request can fail, and when it is sent again."""

import asyncio
import enum
import logging
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TypeVar

from passk_eval.errors import PasskError
from passk_eval.progress import duration

log = logging.getLogger(__name__)

NO_CONNECTION = "no connection"
FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 15.0
TIMEOUTS = 4
# A server that has never answered properly is more likely misconfigured than restarting.
UNPROVEN_ATTEMPTS = 6
_NOTE_EVERY_SECONDS = 300.0

Returned = TypeVar("Returned")


class FaultKind(enum.Enum):
    REFUSED = enum.auto()
    """The same request would be refused again."""
    BUSY = enum.auto()
    AWAY = enum.auto()
    BROKEN = enum.auto()
    TIMED_OUT = enum.auto()


class Fault(Exception):
    """`name` is what it is counted as. `detail` holds no secret."""

    def __init__(
        self,
        kind: FaultKind,
        name: str,
        detail: str = "",
        status: int = 0,
        retry_after: float = 0.0,
    ) -> None:
        super().__init__(f"{name} ({detail.rstrip('.')})" if detail else name)
        self.kind = kind
        self.name = name
        self.detail = detail
        self.status = status
        self.retry_after = retry_after

    @property
    def turned_away(self) -> bool:
        """The server cannot have begun an answer. A bare 503 may be a gateway that lost one."""
        if self.kind is FaultKind.BUSY and self.retry_after:
            return True
        return self.name == NO_CONNECTION or self.status in (404, 429)


class Retrier:
    """Shared by all requests to a server, so that one Retry-After holds them all back."""

    def __init__(self, server: str, patience: float) -> None:
        self.replies = 0
        self.retried: Counter[str] = Counter()
        self._server = server
        self._patience = patience
        self._paused_until = 0.0
        self._noted: dict[str, float] = {}

    async def run(
        self, attempt: Callable[[float], Awaitable[Returned]], seconds: float
    ) -> Returned:
        """Call `attempt` with its time limit until it works. A refusal is passed on as it is."""
        failures = timeouts = 0
        # Time spent generating does not count against patience, only time spent waiting.
        waited = 0.0
        while True:
            while self._paused_until > time.monotonic():
                pause = self._paused_until - time.monotonic()
                await asyncio.sleep(pause + random.uniform(0, FIRST_WAIT_SECONDS))
            replies_before = self.replies
            try:
                result = await attempt(seconds)
            except Fault as fault:
                if fault.kind is FaultKind.REFUSED:
                    raise
                if fault.kind is FaultKind.TIMED_OUT:
                    timeouts += 1
                    if timeouts >= TIMEOUTS:
                        raise _too_slow(fault) from None
                    seconds *= 2
                failures += 1
                wait = max(fault.retry_after, _backoff(failures))
                self._check_patience(fault, failures, waited + fault.retry_after)
                self._paused_until = max(self._paused_until, time.monotonic() + fault.retry_after)
                self._note(fault)
                await asyncio.sleep(wait)
                # Under a rate limit, an unlucky request may lose its turn many times.
                others_got_through = fault.kind is FaultKind.BUSY and self.replies > replies_before
                waited = 0.0 if others_got_through else waited + wait
            else:
                self.replies += 1
                return result

    def _check_patience(self, fault: Fault, failures: int, waited: float) -> None:
        if fault.retry_after > self._patience:
            raise PasskError(
                f"{fault}, with a wait of {duration(fault.retry_after)}. Come back then, or "
                "raise --retry-for."
            )
        if fault.kind is FaultKind.BROKEN and not self.replies and failures >= UNPROVEN_ATTEMPTS:
            raise PasskError(f"{fault}, {failures} times in a row. See the server's log.")
        if waited >= self._patience:
            advice = (
                "Lower --concurrency" if fault.kind is FaultKind.BUSY else "See the server's log"
            )
            raise PasskError(
                f"{fault}, still after {duration(waited)} of waiting. {advice}, or raise "
                "--retry-for."
            )

    def _note(self, fault: Fault) -> None:
        self.retried[fault.name] += 1
        now = time.monotonic()
        if now >= self._noted.get(fault.name, now):
            self._noted[fault.name] = now + _NOTE_EVERY_SECONDS
            log.info("%s: %s. Trying again.", self._server, fault)


def _backoff(failures: int) -> float:
    ceiling = min(LONGEST_WAIT_SECONDS, FIRST_WAIT_SECONDS * 2 ** min(failures - 1, 20))
    return random.uniform(ceiling / 2, ceiling)


def _too_slow(fault: Fault) -> PasskError:
    return PasskError(
        f"{fault}, {TIMEOUTS} times. A fresh draw in its place would favour short answers. "
        "Raise --request-timeout, or lower --concurrency."
    )
