"""A model that a server holds. Its weights are out of sight, so its name is all that we have."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from passk_eval.digest import digest
from passk_eval.errors import PasskError
from passk_eval.markers import REASONING_MARKERS, shows_reasoning, skips_reasoning
from passk_eval.models.engine import RenderedPrompt, Replica
from passk_eval.models.server.client import Ask, converse, field
from passk_eval.models.server.completion import RequestWriter, check_request_fields
from passk_eval.models.server.endpoint import Endpoint
from passk_eval.models.server.faults import Fault, FaultKind
from passk_eval.models.server.listing import LLAMA_CPP, SGLANG, Listing, read_listing
from passk_eval.models.server.replica import ServerReplica
from passk_eval.options import Options
from passk_eval.problems.benchmark import Messages

_TRIAL: Messages = [{"role": "user", "content": "1"}]
_THOUGHT, _ANSWER = "<think>2718281828</think>", "3141592653"
_TALK: Messages = [*_TRIAL, {"role": "assistant", "content": _THOUGHT + _ANSWER}, *_TRIAL]
_NO_THINKING = {"enable_thinking": False, "thinking": False}
_MARKER = re.compile(r"<.+>|\[.+\]")


class ServerModel:
    own_engine = False

    def __init__(self, name: str, label: str, endpoint: Endpoint, options: Options) -> None:
        check_request_fields(options)
        if options.chat_template:
            raise PasskError(
                "--chat-template does not reach a server. Start the server with that template."
            )
        self.label = label
        self._endpoint = endpoint
        self._options = options
        self._listing = converse(endpoint, options.retry_for, partial(read_listing, name=name))
        self._prompts = ServerPrompts(name, self._listing.maker, options.template_options)
        converse(endpoint, options.retry_for, self._prompts.explore)
        texts = [*options.stop, *sorted(REASONING_MARKERS)]
        markers = partial(self._prompts.special_tokens, texts=texts)
        special = converse(endpoint, options.retry_for, markers)
        writer = RequestWriter(name, self._listing.maker, special, options)
        self._replica = ServerReplica(endpoint, name, self._listing, writer, options)
        self._uncounted = False
        self.reasons = self._prompts.reasons
        self.context = self._listing.context
        self.identity: Any = served_identity(name, endpoint, self._listing, options)

    def uses_chat(self, wanted: bool | None) -> bool:
        if wanted and not self._prompts.has_template:
            raise PasskError(
                f"{self.label} has no chat template on {self._endpoint}. Start the server with "
                "one, or send plain text with --raw."
            )
        return self._prompts.has_template if wanted is None else wanted

    def render(self, prompt: str | Messages) -> RenderedPrompt:
        if not self._prompts.tokenises(prompt):
            self._uncounted = True
            return untokenised(prompt)
        question = partial(self._prompts.render, prompt=prompt)
        return converse(self._endpoint, self._options.retry_for, question)

    def replicas(self, longest: int, folder: Path) -> list[Replica]:
        if self._uncounted and self.context and longest >= self.context:
            raise PasskError(
                f"{self.label} has a context of {self.context:,} tokens, and its server does not "
                "count a prompt's share. Lower --max-tokens, to leave room for the longest prompt."
            )
        return [self._replica]

    def check_unchanged(self) -> None:
        """The replica checks the little that can be checked."""


class ServerPrompts:
    """Prompts as the server will see them, by the routes that it has for that."""

    def __init__(self, name: str, maker: str, template_options: Mapping[str, Any]) -> None:
        self.has_template = True
        self.reasons = False
        self._name = name
        self._maker = maker
        self._variables = dict(template_options)
        self._tokenises: set[type] = set()

    async def explore(self, ask: Ask) -> None:
        """Find out which kinds of prompt the server will tokenise for us."""
        for prompt in ("1", _TRIAL) if self._maker else ():
            try:
                await self.render(ask, prompt)
                self._tokenises.add(type(prompt))
            except Fault as fault:
                if not fault.status:
                    raise
                if prompt is _TRIAL and "chat template" in fault.detail.lower():
                    self.has_template = False
        if self.tokenises(_TRIAL):
            self.reasons = await self._template_reasons(ask)

    async def _template_reasons(self, ask: Ask) -> bool:
        """The template is out of sight. Many show reasoning only by how they leave it out."""
        prompt = (await self.render(ask, _TRIAL)).text
        if shows_reasoning(prompt):
            return not skips_reasoning(prompt)
        try:
            text = (await self._render_chat(ask, _TALK, self._variables | _NO_THINKING)).text
        except Fault as fault:
            if not fault.status:
                raise
            return False
        if _ANSWER in text and _THOUGHT not in text:
            return True
        return shows_reasoning(text.replace(_THOUGHT, ""))

    def tokenises(self, prompt: str | Messages) -> bool:
        return type(prompt) in self._tokenises

    async def special_tokens(self, ask: Ask, texts: Sequence[str]) -> dict[str, int]:
        """The id of each text that is one token such as <|im_end|>."""
        markers = filter(_MARKER.fullmatch, texts) if str in self._tokenises else ()
        encoded = {text: await self._encode(ask, text, special=False) for text in markers}
        return {text: ids[0] for text, ids in encoded.items() if len(ids) == 1}

    async def render(self, ask: Ask, prompt: str | Messages) -> RenderedPrompt:
        if not isinstance(prompt, str):
            return await self._render_chat(ask, prompt, self._variables)
        ids = await self._encode(ask, prompt, special=True)
        if len(ids) > 1 and ids[0] == ids[1]:
            # The text may spell out the BOS that the tokenizer adds.
            ids = await self._encode(ask, prompt, special=False)
        return RenderedPrompt(prompt, ids)

    async def _render_chat(
        self, ask: Ask, messages: Messages, variables: Mapping[str, Any]
    ) -> RenderedPrompt:
        chat = {"model": self._name, "messages": messages, "chat_template_kwargs": variables}
        if self._maker == LLAMA_CPP:
            return await self.render(ask, _text(await ask("/apply-template", chat), "prompt"))
        ids = _token_ids(await ask("/tokenize", chat))
        return RenderedPrompt(await self._decode(ask, ids), ids)

    async def _decode(self, ask: Ask, ids: list[int]) -> str:
        body = {"model": self._name, "tokens": ids}
        if self._maker == SGLANG:
            return _text(await ask("/detokenize", body | {"skip_special_tokens": False}), "text")
        return _text(await ask("/detokenize", body), "prompt")

    async def _encode(self, ask: Ask, text: Any, *, special: bool) -> list[int]:
        body = {"prompt": text, "add_special_tokens": special}
        if self._maker == LLAMA_CPP:
            body = {"content": text, "add_special": special}
        return _token_ids(await ask("/tokenize", body | {"model": self._name}))


def served_identity(
    name: str, endpoint: Endpoint, listing: Listing, options: Options
) -> dict[str, Any]:
    path, version = listing.weights
    identity: dict[str, Any] = {
        "server": str(endpoint),
        "served_model": name,
        "loaded_from": path and digest(path),
        "template_options": dict(options.template_options),
        "request_fields": dict(options.request_fields),
    }
    if version is not None:
        identity["weights_version"] = digest(version)
    return identity


def untokenised(prompt: str | Messages) -> RenderedPrompt:
    """What is known of a prompt where the server keeps its template to itself."""
    if isinstance(prompt, str):
        return RenderedPrompt(prompt, ())
    return RenderedPrompt("\n".join(f"[{m['role']}]\n{m['content']}" for m in prompt), ())


def _text(reply: Any, key: str) -> str:
    text = field(reply, key)
    if not isinstance(text, str):
        raise _lacking("prompt")
    return text.encode(errors="replace").decode()


def _token_ids(reply: Any) -> list[int]:
    ids = field(reply, "tokens")
    if not isinstance(ids, list) or not all(type(id) is int and 0 <= id < 2**31 for id in ids):
        raise _lacking("token ids")
    return ids


def _lacking(what: str) -> Fault:
    return Fault(FaultKind.REFUSED, "incomplete reply", f"a tokenizer route gave no {what}", 200)
