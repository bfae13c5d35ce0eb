"""Prompts to token ids, and a sample's ids to its text.

Engines get ids, and so cannot add a second BOS.
"""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from passk_eval.errors import MissingExtra, PasskError
from passk_eval.markers import REASONING_MARKERS
from passk_eval.models.checkpoint import mistral_tokenizer
from passk_eval.models.engine import RenderedPrompt, Task
from passk_eval.problems.benchmark import Messages

# Some templates write today's date, which would give checkpoints sampled on different days
# different prompts. This is the one that Llama 3 falls back on.
_TEMPLATE_DATE = datetime(2024, 7, 26)
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_LEAD_TOKENS = 5


def load_tokenizer(folder: Path, trust_remote_code: bool) -> Any:
    try:
        import transformers
    except ImportError:
        raise MissingExtra("Sampling from a checkpoint", "transformers") from None
    remedy = "Save the tokenizer into the checkpoint's folder."
    try:
        if mistral_tokenizer(folder):
            remedy = 'It is in Mistral\'s format: pip install "mistral-common[sentencepiece]"'
            return transformers.MistralCommonBackend.from_pretrained(folder)
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            folder, trust_remote_code=trust_remote_code
        )
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise needs_remote_code(folder) from error
        cause = " ".join(str(error).split())[:200]
        raise PasskError(f"{folder}: the tokenizer does not load ({cause}). {remedy}") from error
    # Without its files, transformers builds an empty tokenizer and does not complain.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise PasskError(f"{folder} holds no tokenizer. {remedy}")
    return tokenizer


def needs_remote_code(folder: Path) -> PasskError:
    return PasskError(f"{folder} runs code of its own. If you trust it, add --trust-remote-code.")


def is_mistral(tokenizer: Any) -> bool:
    """Mistral's own class builds a chat in code, and reads no special token out of a text."""
    return type(tokenizer).__name__ == "MistralCommonBackend"


def special_tokens(tokenizer: Any) -> dict[str, int]:
    """Those that plain decoding leaves out."""
    if is_mistral(tokenizer):
        return dict(zip(tokenizer.all_special_tokens, tokenizer.all_special_ids, strict=True))
    added = tokenizer.added_tokens_decoder.items()
    return {token.content: number for number, token in added if token.special}


def render(
    tokenizer: Any, prompt: str | Messages, template: str | None, variables: Mapping[str, Any]
) -> RenderedPrompt:
    if isinstance(prompt, str):
        written_bos = bool(tokenizer.bos_token) and prompt.startswith(tokenizer.bos_token)
        return RenderedPrompt(prompt, _encode(tokenizer, prompt, special=not written_bos))
    source = template or getattr(tokenizer, "chat_template", None)
    if isinstance(source, str) and _TODAY.search(source):
        template = _TODAY.sub(lambda call: repr(_TEMPLATE_DATE.strftime(call[2])), source)
    chat = {"add_generation_prompt": True, **variables}
    try:
        if not is_mistral(tokenizer):
            text = tokenizer.apply_chat_template(
                prompt, chat_template=template, tokenize=False, **chat
            )
        elif template:
            from transformers.utils.chat_template_utils import render_jinja_template

            named = tokenizer.special_tokens_map | chat
            [text], _ = render_jinja_template([prompt], chat_template=template, **named)
        else:
            ids = tokenizer.apply_chat_template(prompt, return_dict=False, **chat)
            return RenderedPrompt(tokenizer.decode(ids), ids)
    except Exception as error:
        raise PasskError(
            f"the chat template refused the prompt ({error}). If it takes no system message, "
            "add --system-prompt '' and put the instruction in --prompt-template."
        ) from error
    return RenderedPrompt(text, _encode(tokenizer, text, special=False))


def _encode(tokenizer: Any, text: str, *, special: bool) -> list[int]:
    if is_mistral(tokenizer):
        known = special_tokens(tokenizer)
        ids = [tokenizer.bos_token_id] if special else []
        for piece in re.split(f"({'|'.join(map(re.escape, known))})", text):
            ids += (
                [known[piece]]
                if piece in known
                else tokenizer.encode(piece, add_special_tokens=False)
            )
        return ids
    ids = tokenizer(text, add_special_tokens=special, verbose=False)["input_ids"]
    # Some tokenizers close every text with EOS, after which a model starts a new document.
    closed = special and len(ids) > 1 and ids[-1] == tokenizer.eos_token_id
    return ids[:-1] if closed and not text.endswith(tokenizer.eos_token) else ids


class Endings:
    """Where a sample ends, and its text: the same on both backends, and in training."""

    def __init__(self, tokenizer: Any, end_tokens: Sequence[int]) -> None:
        self._tokenizer = tokenizer
        self._end_tokens = {*end_tokens, tokenizer.eos_token_id} - {None}
        self._special = special_tokens(tokenizer)
        self._unseen = {i for text, i in self._special.items() if text not in REASONING_MARKERS}
        self._stop_ids: dict[tuple[str, ...], set[int]] = {}
        self._decode_lead = cache(self._decode)

    def stop_ids(self, task: Task) -> set[int]:
        """A stop string that is a special token stops by its id, since no text may show it."""
        if task.stop not in self._stop_ids:
            special = (self._special[stop] for stop in task.stop if stop in self._special)
            self._stop_ids[task.stop] = self._end_tokens.union(special)
        return self._stop_ids[task.stop]

    def finish(self, task: Task, tokens: Sequence[int]) -> tuple[str, str] | None:
        """The text and the finish reason, if the last token ended the sample."""
        if tokens[-1] in self.stop_ids(task) or len(tokens) >= task.max_tokens:
            return self.read(task, tokens)
        if task.stop and self._may_stop(task, tokens):
            text, reason = self.read(task, tokens)
            return (text, reason) if reason == "stop" else None
        return None

    def read(self, task: Task, tokens: Sequence[int]) -> tuple[str, str]:
        """The text and the finish reason of a sample that has ended."""
        ended = bool(tokens) and tokens[-1] in self.stop_ids(task)
        text = self._text(task, tokens[:-1] if ended else tokens)
        found = [(text.find(s) + len(s), text.find(s)) for s in task.stop if s in text]
        if found:
            return text[: min(found)[1]], "stop"
        return text, "stop" if ended else "length"

    def _may_stop(self, task: Task, tokens: Sequence[int]) -> bool:
        """Looks at the tail alone, or a long sample would be decoded whole at every step."""
        window = max(len(stop.encode()) for stop in task.stop) + _LEAD_TOKENS
        if len(tokens) <= window:
            return True
        tail = self._decode(tokens[-window:])
        return any(stop in tail for stop in task.stop)

    def _text(self, task: Task, tokens: Sequence[int]) -> str:
        # Decoded after the prompt's last tokens, since SentencePiece drops a leading space.
        lead = tuple(task.token_ids[-_LEAD_TOKENS:])
        before, whole = self._decode_lead(lead), self._decode([*lead, *tokens])
        return whole[len(before) :] if whole.startswith(before) else self._decode(tokens)

    def _decode(self, tokens: Sequence[int]) -> str:
        """Without special tokens, except those that show a grader where the reasoning ends."""
        has_markers = len(self._unseen) < len(self._special)
        return str(
            self._tokenizer.decode(
                [token for token in tokens if token not in self._unseen],
                skip_special_tokens=not has_markers,
                clean_up_tokenization_spaces=False,
            )
        )
