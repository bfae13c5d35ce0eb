"""Where a server is and what it may be shown. Secrets leave this module only in requests."""

import base64
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from passk_eval.errors import PasskError

KEY_VARIABLE = "PASSK_EVAL_API_KEY"
_OPENAI = "https://api.openai.com"
_ROUTE = re.compile(r"/(?:(?:chat/)?completions|models)$")
_DEFAULT_PORTS = {"http": 80, "https": 443}
_FRAGMENT = 8
_SHORTEST_SECRET = 6


@dataclass(frozen=True)
class Endpoint:
    origin: str
    path: str
    query: str = field(default="", repr=False)
    authorization: str | None = field(default=None, repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)
    key_source: str | None = None
    """Where the credentials came from, for messages."""
    as_given: str = field(default="", repr=False, compare=False)

    def __str__(self) -> str:
        return self.origin + self.path

    @property
    def host(self) -> str:
        return urlsplit(self.origin).netloc

    def url(self, route: str) -> str:
        """A route with a leading slash lies beside /v1, where servers keep their own."""
        path = self.path.removesuffix("/v1") if route.startswith("/") else self.path + "/"
        return self.origin + path + route + (f"?{self.query}" if self.query else "")

    def hide(self, text: str) -> str:
        """The text as it is, but for whole secrets. Values such as a query's "1" are none."""
        for secret in sorted(self.secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[hidden]")
        return re.sub(r"(?<=://)[^/\s:]*:[^/\s]*@", "", text)

    def scrub(self, text: str) -> str:
        """One line without any word that holds a secret, or a piece of one."""
        pieces = {
            secret[start : start + _FRAGMENT]
            for whole in self.secrets
            for secret in whole.split()
            for start in range(max(1, len(secret) - _FRAGMENT + 1))
        }
        words = re.sub(r"(?<=://)[^/\s]*@", "", text[:4000]).split()
        line = " ".join("[hidden]" if any(p in word for p in pieces) else word for word in words)
        return line if len(line) <= 400 else line[:397] + "..."


def endpoints(urls: Sequence[str], key_variables: Sequence[str], count: int) -> list[Endpoint]:
    """One for each of `count` served models."""
    parsed = [parse_url(url) for url in _spread(urls, count, "--server")]
    if key_variables:
        names = _spread(key_variables, count, "--api-key-env")
        return [_with_named_key(each, name) for each, name in zip(parsed, names, strict=True)]
    alone = len({each.origin for each in parsed}) == 1
    return [_with_default_key(each, alone) for each in parsed]


def parse_url(text: str) -> Endpoint:
    text = text.strip()
    try:
        parts = urlsplit(text if "://" in text else f"http://{text}")
        host, port = parts.hostname, parts.port
        # An unescaped / ? or # in a password would make the rest of it a path, which is shown.
        stray = "@" in parts.path + parts.query + parts.fragment and ":" in parts.netloc
        if parts.scheme not in _DEFAULT_PORTS or not host or stray or re.search(r"\s", text):
            raise ValueError
        host.encode("idna")  # As the resolver will, which refuses an empty or endless label.
    except ValueError:
        raise PasskError(
            "--server is no HTTP address. Write it as http://HOST:PORT/v1, with any special "
            "character of a password percent-encoded."
        ) from None
    origin = f"{parts.scheme}://{f'[{host}]' if ':' in host else host}"
    if port not in (None, _DEFAULT_PORTS[parts.scheme]):
        origin += f":{port}"
    values = [value for _, value in parse_qsl(parts.query)]
    endpoint = Endpoint(
        origin,
        _ROUTE.sub("", parts.path.rstrip("/")) or "/v1",
        parts.query,
        secrets=(parts.query, *values),
        as_given=text,
    )
    if parts.username is None:
        return endpoint
    login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
    token = base64.b64encode(login.encode()).decode()
    secret = parts.password or parts.username
    return replace(
        endpoint,
        authorization=f"Basic {token}",
        secrets=(*endpoint.secrets, token, secret, unquote(secret)),
        key_source="the URL",
    )


def _spread(values: Sequence[str], count: int, flag: str) -> list[str]:
    if len(values) not in (1, count):
        raise PasskError(
            f"{flag} is given {len(values)} times. Give it once, or once for each served model "
            f"({count} here), in their order."
        )
    return list(values) * (count // len(values))


def _with_named_key(endpoint: Endpoint, variable: str) -> Endpoint:
    if not variable:
        return endpoint
    if not os.environ.get(variable, "").strip():
        # It may be the key itself, given by mistake.
        shown = variable if re.fullmatch(r"[A-Z]+(?:_[A-Z0-9]{1,12})+", variable) else "a variable"
        raise PasskError(
            f"--api-key-env names {shown}, which is not set. Put the key in an environment "
            "variable, and give that variable's name."
        )
    if endpoint.authorization:
        raise PasskError(f"{endpoint} has a password in its URL and --api-key-env. Keep one.")
    return _with_key(endpoint, variable)


def _with_default_key(endpoint: Endpoint, alone: bool) -> Endpoint:
    """Unasked, a key goes only where nothing suggests that it is another host's."""
    variables = [KEY_VARIABLE] if alone else []
    if endpoint.origin in _openai_origins():
        variables.append("OPENAI_API_KEY")
    found = [name for name in variables if os.environ.get(name, "").strip()]
    return _with_key(endpoint, found[0]) if found and not endpoint.authorization else endpoint


def _openai_origins() -> list[str]:
    try:
        return [parse_url(os.environ.get("OPENAI_BASE_URL") or _OPENAI).origin]
    except PasskError:
        return []


def _with_key(endpoint: Endpoint, variable: str) -> Endpoint:
    key = os.environ[variable].strip().removeprefix("Bearer ")
    if not (key.isascii() and key.isprintable()):
        raise PasskError(f"{variable} holds a line break or an odd character. Set it to the key.")
    return replace(
        endpoint,
        authorization=f"Bearer {key}",
        secrets=(*endpoint.secrets, key, quote(key, safe="")),
        key_source=variable,
    )
