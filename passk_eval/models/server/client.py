"""JSON over HTTP: a request gives a value or a `Fault`."""

import asyncio
import json
import socket
import threading
import time
import urllib.request
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Self
from urllib.parse import urlsplit

import aiohttp

from passk_eval.errors import PasskError
from passk_eval.models.server.endpoint import KEY_VARIABLE, Endpoint
from passk_eval.models.server.faults import NO_CONNECTION, Fault, FaultKind, Retrier, Returned
from passk_eval.version import VERSION

METRICS = "/metrics"
"""The one route whose reply is text."""

_CONNECT_SECONDS = 30
# Timers overflow on a limit that is as good as none.
_FOREVER_SECONDS = 1e9
_LONGEST_REPLY = 64 << 20
_QUESTION_SECONDS = 15
_QUESTION_PATIENCE = 3.0
_KINDS = {
    408: FaultKind.TIMED_OUT,
    409: FaultKind.BROKEN,
    429: FaultKind.BUSY,
    501: FaultKind.REFUSED,
    502: FaultKind.AWAY,
    503: FaultKind.BUSY,
    504: FaultKind.TIMED_OUT,
    524: FaultKind.TIMED_OUT,
    529: FaultKind.BUSY,
}


class Client:
    """Belongs to the event loop that makes it."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        headers = {"User-Agent": f"passk-eval/{VERSION}", "Cache-Control": "no-cache, no-store"}
        if endpoint.authorization:
            headers["Authorization"] = endpoint.authorization
        self._headers = headers
        self._session = aiohttp.ClientSession(
            # Idle connections are dropped before uvicorn drops them, at 5 seconds.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4, socket_factory=_socket),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=_proxy(endpoint),
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def ask(self, route: str, body: Any, seconds: float) -> Any:
        """A GET where `body` is `None`."""
        scrub = self._endpoint.scrub
        total = min(seconds, _FOREVER_SECONDS)
        try:
            async with self._session.request(
                "GET" if body is None else "POST",
                self._endpoint.url(route),
                json=body,
                headers=self._headers,
                # A redirect would take prompts and the key to an address that nobody named.
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=total, sock_connect=_CONNECT_SECONDS),
            ) as response:
                content = await _read(response)
        except aiohttp.ClientSSLError as error:
            raise Fault(
                FaultKind.REFUSED, "no secure connection", scrub(str(error.os_error))
            ) from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            raise Fault(FaultKind.AWAY, NO_CONNECTION) from None
        except (aiohttp.ClientError, OSError) as error:
            if isinstance(error, TimeoutError):
                raise Fault(FaultKind.TIMED_OUT, "time-out", f"no reply in {seconds:g} s") from None
            raise Fault(FaultKind.BROKEN, "connection lost") from None
        if response.status != 200:
            raise self._status_fault(response, content)
        try:
            return content if route == METRICS else json.loads(content)
        except (ValueError, RecursionError):
            raise Fault(FaultKind.BROKEN, "incomplete reply", "it is not JSON", 200) from None

    def _status_fault(self, response: aiohttp.ClientResponse, content: str) -> Fault:
        status = response.status
        kind = _KINDS.get(status, FaultKind.BROKEN if status >= 500 else FaultKind.REFUSED)
        # Refusals of a key quote it, often masked in ways that scrubbing would miss.
        detail = "" if status in (401, 403) else error_text(content)
        if 300 <= status < 400:
            detail = f"a redirect to {response.headers.get('Location', '').partition('?')[0]}"
        wait = retry_after(response.headers.get("Retry-After", ""))
        return Fault(kind, f"HTTP {status}", self._endpoint.scrub(detail), status, wait)


Ask = Callable[[str, Any], Awaitable[Any]]


def converse(
    endpoint: Endpoint, patience: float, questions: Callable[[Ask], Awaitable[Returned]]
) -> Returned:
    """Put a few quick questions from ordinary code. A server that is not there fails soon."""

    async def run() -> Returned:
        async with Client(endpoint) as client:

            async def ask(route: str, body: Any) -> Any:
                started = time.monotonic()

                async def attempt(seconds: float) -> Any:
                    try:
                        return await client.ask(route, body, seconds)
                    except Fault as fault:
                        late = time.monotonic() - started > _QUESTION_PATIENCE
                        if fault.status == 200 or (late and fault.kind is not FaultKind.BUSY):
                            fault.kind = FaultKind.REFUSED
                        raise

                return await retrier.run(attempt, _QUESTION_SECONDS)

            return await questions(ask)

    def settle() -> None:
        try:
            outcome.set_result(asyncio.run(run()))
        except Exception as error:
            outcome.set_exception(error)

    retrier = Retrier(str(endpoint), patience)
    outcome: Future[Returned] = Future()
    # A notebook already runs a loop in this thread. A daemon, or Ctrl-C would wait for it.
    threading.Thread(target=settle, daemon=True).start()
    try:
        return outcome.result()
    except Fault as fault:
        raise PasskError(f"{endpoint}: {explain(fault, endpoint)}") from None
    except PasskError as error:
        raise PasskError(f"{endpoint}: {error}") from None


def explain(fault: Fault, endpoint: Endpoint) -> str:
    """A fault that is not tried again, with its remedy."""
    if fault.status in (401, 403) and endpoint.key_source:
        return f"{fault}: the credentials in {endpoint.key_source} were refused. Correct them."
    if fault.status in (401, 403):
        return (
            f"{fault}: it wants a key, and none was sent. Put it in {KEY_VARIABLE}, or name its "
            "variable with --api-key-env; with two servers, only --api-key-env counts."
        )
    detail = fault.detail.lower()
    if "template" in detail:
        remedy = "For a model without a chat template, add --raw."
    elif "context" in detail or "max_tokens" in detail:
        remedy = "Lower --max-tokens, or give the server a longer context."
    elif fault.status in (400, 422):
        remedy = "To leave a field out of requests, add --request-field NAME=null."
    else:
        remedy = "Check that the server is up, and that --server is the URL that ends in /v1."
    return f"{fault}. {remedy}"


def field(value: Any, *keys: str) -> Any:
    """`None` where a server's JSON has another shape."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def count(value: Any, most: int) -> int | None:
    """A whole number from 1 to `most`; a server's word is not taken for anything else."""
    believable = type(value) in (int, float) and 0 < value <= most and value == int(value)
    return int(value) if believable else None


def error_text(body: str) -> str:
    """The message in an error's body, wherever this kind of server puts it."""
    try:
        value = json.loads(body)
    except (ValueError, RecursionError):
        return "" if body.lstrip().startswith("<") else body
    while True:
        inner = field(value, "error") or field(value, "message") or field(value, "detail")
        if not inner:
            break
        value = inner
    return value if isinstance(value, str) else json.dumps(value)


def retry_after(header: str) -> float:
    """Seconds, from a number or a date; 0 for anything else, and for decades."""
    try:
        date = parsedate_tz(header)
        seconds = mktime_tz(date) - time.time() if date else float(header)
    except (ValueError, OverflowError):
        return 0.0
    return seconds if 0 < seconds < _FOREVER_SECONDS else 0.0


async def _read(response: aiohttp.ClientResponse) -> str:
    content = bytearray()
    async for chunk in response.content.iter_any():
        content += chunk
        if len(content) > _LONGEST_REPLY:
            detail = f"over {_LONGEST_REPLY >> 20} MiB"
            raise Fault(FaultKind.REFUSED, "enormous reply", detail, response.status)
    return content.decode(errors="replace")


def _proxy(endpoint: Endpoint) -> str | None:
    parts = urlsplit(endpoint.origin)
    host = parts.hostname or ""
    local = host in ("localhost", "::1", "0.0.0.0") or host.startswith("127.")
    if local or urllib.request.proxy_bypass(parts.netloc):
        return None
    proxy = urllib.request.getproxies().get(parts.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _socket(address: Any) -> socket.socket:
    """A reply can take an hour. Probes keep firewalls open, and find out a machine that is gone."""
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in (("TCP_KEEPIDLE", 60), ("TCP_KEEPINTVL", 15), ("TCP_KEEPCNT", 8)):
        if hasattr(socket, name):
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return made
