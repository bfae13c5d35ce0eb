"""What a server says about itself and a model, before anything is sampled."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from passk_eval.errors import PasskError, name_some
from passk_eval.models.server.client import METRICS, Ask, count, field
from passk_eval.models.server.faults import Fault

LLAMA_CPP = "llamacpp"
SGLANG = "sglang"
_NO_SUCH_ROUTE = (200, 404, 405, 501)
_NOT_NOW = (429, 500, 502, 503, 504)
# Where a server tells more of its weights than its list of models does.
_WEIGHTS_ROUTES = {LLAMA_CPP: "/props", SGLANG: "/model_info", "vllm": "/weight_info"}
_ENGINE = re.compile(r'^vllm:num_requests_running\{.*?\bengine="(\d+)"', re.MULTILINE)
_MOST_CONTEXT = 2**31 - 1
_MOST_SLOTS = 10_000


class Weights(NamedTuple):
    """What a server reports of its weights: no proof of them, but it shows a swap."""

    path: str | None = None
    version: str | None = None
    """Only a server whose weights can be swapped while it runs has one."""


@dataclass(frozen=True, kw_only=True)
class Listing:
    """Every field is empty where the server does not tell."""

    maker: str = ""
    version: str = ""
    weights: Weights = Weights()  # noqa: RUF009 (a tuple)
    context: int | None = None
    slots: int | None = None
    """How many requests it works on at once."""
    engines: int | None = None
    """How many copies of the model it runs."""

    @property
    def engine(self) -> str:
        return " ".join(filter(None, [self.maker, self.version, "server"]))


async def read_listing(ask: Ask, name: str) -> Listing:
    try:
        cards = model_cards(await ask("models", None))
    except Fault as fault:
        if fault.status not in _NO_SUCH_ROUTE:
            raise
        cards = None
    if cards is None:
        return Listing()
    if name not in cards:
        raise PasskError(
            f"no model {name} is served there. It serves {name_some(cards, 8) or 'none'}: give "
            "one of those names as the source."
        )
    card = cards[name]
    # An adapter's card leaves the context to its base.
    context = (cards.get(str(card.get("parent") or name)) or card).get("max_model_len")
    maker, version, slots, engines = card.get("owned_by"), None, None, None
    if maker == LLAMA_CPP:
        # llama.cpp lists its models to anyone, so this is where a bad key shows.
        props = await _look_up(ask, "/props", fatal=(401,))
        context = field(props, "default_generation_settings", "n_ctx")
        version, slots = props.get("build_info"), props.get("total_slots")
    elif maker == "vllm":
        version = (await _look_up(ask, "/version")).get("version")
        with suppress(Fault):
            engines = len(set(_ENGINE.findall(await ask(METRICS, None)))) or None
    return Listing(
        maker=maker if maker in (LLAMA_CPP, "vllm", SGLANG) else "",
        version=re.sub(r"[^ -~]", "", str(version or "")[:40]),
        weights=await read_weights(ask, card),
        context=count(context, _MOST_CONTEXT),
        slots=count(slots, _MOST_SLOTS),
        engines=engines,
    )


def model_cards(reply: Any) -> dict[str, dict[str, Any]] | None:
    """By name; `None` if the reply is no list of models."""
    cards = reply.get("data") if isinstance(reply, dict) else reply
    if not isinstance(cards, list):
        return None
    named: dict[str, dict[str, Any]] = {}
    for card in (card for card in cards if isinstance(card, dict)):
        aliases = card["aliases"] if isinstance(card.get("aliases"), list) else []
        named |= {str(name): card for name in [card.get("id"), *aliases]}
    return named


async def read_weights(ask: Ask, card: dict[str, Any], *, had_version: bool = False) -> Weights:
    maker = str(card.get("owned_by"))
    # Most vLLM servers lack the route, and a gateway may say so with any error.
    fatal = () if maker == "vllm" and not had_version else _NOT_NOW
    told = await _look_up(ask, _WEIGHTS_ROUTES[maker], fatal) if maker in _WEIGHTS_ROUTES else {}
    path, version = card.get("root"), told.get("weight_version")
    if not card.get("parent"):  # An adapter has a path of its own.
        path = told.get("model_path") or path
    return Weights(str(path) if path else None, None if version is None else str(version))


async def _look_up(ask: Ask, route: str, fatal: tuple[int, ...] = ()) -> dict[str, Any]:
    """Empty where the server lacks this route, or a gateway keeps it closed."""
    try:
        reply = await ask(route, None)
    except Fault as fault:
        if not fault.status or fault.status in fatal:
            raise
        return {}
    return reply if isinstance(reply, dict) else {}
