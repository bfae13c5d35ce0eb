"""The key-value cache of the transformers backend: the running batch, and prefixes to reuse."""

import inspect
from collections import OrderedDict
from collections.abc import Sequence
from itertools import accumulate, pairwise, starmap, takewhile
from typing import Any, NamedTuple

import torch
from torch.nn.functional import embedding, pad
from torch.nn.utils.rnn import pad_sequence
from transformers.cache_utils import DynamicCache, DynamicLayer, DynamicSlidingWindowLayer

States = list[Any]
"""A sequence's keys and values, in pieces that other sequences may share.

Each piece is a tensor with a row for each token, which holds all layers side by side.
"""

PREFILL_TOKENS = 16_384


class Batch:
    """Sequences that advance together. They are padded on the left, and so end together."""

    def __init__(self, model: Any, device: Any) -> None:
        self._model, self._device = model, device
        self._accepted = set(inspect.signature(model.forward).parameters)
        self.start([[0]])
        layers = getattr(self._cache, "layers", ())
        attending = [layer for layer in layers if getattr(layer, "keys", None) is not None]
        self.token_bytes: int = sum(x.keys.nbytes + x.values.nbytes for x in attending) or 1
        self.portable = (
            type(self._cache) is DynamicCache
            and {*map(type, layers)} <= {DynamicLayer, DynamicSlidingWindowLayer}
            and len(attending) == len(layers)
        )
        """Whether states can be taken out and put back. A recurrent layer's cannot."""
        parts = self._parts(self._cache) if self.portable else ()
        self._layout = [(part.shape[1], part.shape[3], part.device) for part in parts]
        self._dtype = parts[0].dtype if parts else None
        self.keep([])

    @property
    def width(self) -> int:
        return int(self._mask.shape[1])

    def start(self, sequences: Sequence[Sequence[int]]) -> Any:
        """Begin anew with these, and return the logits of their next tokens."""
        self._mask = self._padded([[1] * len(each) for each in sequences], "left")
        logits, self._cache = self._forward(self._padded(sequences, "left"), self._mask, None)
        return logits

    def join(self, states: Sequence[States]) -> None:
        cache, mask = self._unpack(states)
        if not len(self._mask):
            self._cache, self._mask = cache, mask
            return
        self._mask = _stacked(self._mask, mask, 1)
        # Layer by layer, or the cache would be in memory twice.
        for layer, new in zip(self._cache.layers, cache.layers, strict=True):
            layer.keys = _stacked(layer.keys, new.keys, 2)
            layer.values = _stacked(layer.values, new.values, 2)

    def advance(self, tokens: Sequence[int]) -> Any:
        """Give each row a further token, and return the logits of the one after it."""
        self._mask = pad(self._mask, (0, 1), value=1)
        ids = torch.tensor(tokens, device=self._device)[:, None]
        logits, self._cache = self._forward(ids, self._mask, self._cache)
        return logits

    def keep(self, rows: Sequence[int]) -> None:
        """A row may be named several times, and then splits."""
        if not rows:
            self._cache, self._mask = None, torch.zeros((0, 0), device=self._device)
        elif list(rows) != list(range(len(self._mask))):
            order = torch.tensor(rows, device=self._device)
            self._mask = self._mask[order]
            empty = self.width - int(self._mask.sum(1).max())
            if self.portable and empty:
                self._mask = self._mask[:, empty:]
                for layer in self._cache.layers:
                    layer.keys, layer.values = layer.keys[:, :, empty:], layer.values[:, :, empty:]
            self._cache.reorder_cache(order)

    def last_states(self, rows: Sequence[int]) -> list[States]:
        """Of each of these rows' latest token."""
        packed = self._pack(self._cache, slice(-1, None))
        return [[packed[row].clone()] for row in rows]

    def complete(self, sequences: Sequence[Sequence[int]], known: Sequence[States]) -> list[States]:
        """The states of each sequence, given those of its first tokens. The batch is untouched."""
        states = list(known)
        lacking = {i: each[sum(map(len, known[i])) :] for i, each in enumerate(sequences)}
        # Rows of a like length go together, which saves padding.
        order = sorted(filter(lacking.get, lacking), key=lambda i: len(lacking[i]))
        while order:
            width = len(lacking[order[-1]])
            alike = [i for i in order if 2 * len(lacking[i]) + 8 > width]
            group = alike[-max(1, PREFILL_TOKENS // width) :]
            del order[-len(group) :]
            cache, mask = self._unpack([known[i] for i in group])
            # On the right, since a gap would count against a sliding window.
            ids = self._padded([lacking[i] for i in group], "right")
            real = self._padded([[1] * len(lacking[i]) for i in group], "right")
            _, cache = self._forward(ids, torch.cat([mask, real], dim=1), cache)
            for i, new in zip(group, self._pack(cache, slice(-width, None)), strict=True):
                states[i] = [*known[i], new[: len(lacking[i])].clone()]
        return states

    def _forward(self, ids: Any, mask: Any, cache: Any) -> tuple[Any, Any]:
        optional = {
            "position_ids": (mask.cumsum(-1) - 1).clamp(min=0)[:, -ids.shape[1] :],
            "logits_to_keep": 1,
        }
        # Renamed between releases of transformers.
        name = "cache" if "cache" in self._accepted else "past_key_values"
        output = self._model(
            input_ids=ids,
            attention_mask=mask,
            use_cache=True,
            **{name: cache},
            **{key: value for key, value in optional.items() if key in self._accepted},
        )
        return output.logits[:, -1], getattr(output, name)

    def _padded(self, rows: Sequence[Sequence[int]], side: str) -> Any:
        tensors = [torch.tensor(row, dtype=torch.long) for row in rows]
        return pad_sequence(tensors, batch_first=True, padding_side=side).to(self._device)

    @staticmethod
    def _parts(cache: Any) -> list[Any]:
        return [part for layer in cache.layers for part in (layer.keys, layer.values)]

    def _pack(self, cache: Any, tokens: slice) -> Any:
        parts = [part[:, :, tokens].transpose(1, 2).flatten(2) for part in self._parts(cache)]
        return torch.cat([part.to(self._device) for part in parts], dim=2)

    def _unpack(self, states: Sequence[States]) -> tuple[Any, Any]:
        """A cache and its mask. A shared piece is copied only here."""
        pieces = {id(piece): piece for each in states for piece in each}
        # The table's first row is the padding.
        sizes = [heads * size for heads, size, _ in self._layout]
        blank = torch.zeros((1, sum(sizes)), dtype=self._dtype, device=self._device)
        table = torch.cat([blank, *pieces.values()]).split(sizes, dim=1)
        ends = accumulate(map(len, pieces.values()), initial=1)
        spans = dict(zip(pieces, starmap(range, pairwise(ends)), strict=True))
        places = self._padded([[i for x in each for i in spans[id(x)]] for each in states], "left")
        parts = [
            embedding(places, part.contiguous())
            .unflatten(2, (heads, size))
            .transpose(1, 2)
            .to(device)
            for part, (heads, size, device) in zip(table, self._layout, strict=True)
        ]
        return _cache_of(parts), (places > 0).long()


def _stacked(upper: Any, lower: Any, tokens: int) -> Any:
    """The rows of both, padded on the left along the dimension `tokens`."""
    shape = [len(upper) + len(lower), *upper.shape[1:]]
    shape[tokens] = width = max(upper.shape[tokens], lower.shape[tokens])
    both = upper.new_zeros(shape)
    for rows, source in zip(both.split([len(upper), len(lower)]), (upper, lower), strict=True):
        rows.narrow(tokens, width - source.shape[tokens], source.shape[tokens]).copy_(source)
    return both


def _cache_of(parts: Sequence[Any]) -> Any:
    """Every layer keeps all tokens; the model's mask applies any sliding window."""
    cache = DynamicCache()
    for number, pair in enumerate(zip(parts[::2], parts[1::2], strict=True)):
        # An update copies, and so will the model's own next one.
        cache.update(*(part[:, :, :0] for part in pair), number)
        cache.layers[number].keys, cache.layers[number].values = pair
    return cache


class _Entry(NamedTuple):
    states: States
    """Of the prompt without its last token, or of the last token of a longer prefix."""
    logits: Any = None

    @property
    def size(self) -> int:
        return sum(each.nbytes for each in (*self.states, self.logits) if each is not None)


class Prefixes:
    """What the model made of prompts and likely beginnings. Forgets what was used longest ago."""

    def __init__(self, batch: Batch, most_bytes: int) -> None:
        self._batch, self._room = batch, most_bytes
        self._entries: OrderedDict[tuple[Any, ...], _Entry] = OrderedDict()
        self._last_prompt: tuple[Sequence[int], States] = ((), [])

    def logits(self, task: int, tokens: Sequence[int]) -> Any:
        """Of the token after these of a response; `None` if they are not kept."""
        entry = self._get((task, *tokens))
        return entry and entry.logits

    def keep(self, task: int, tokens: Sequence[int], states: States, logits: Any) -> None:
        self._put((task, *tokens), _Entry(states, logits.clone()))

    def states(self, rows: Sequence[tuple[int, Sequence[int], Sequence[int]]]) -> list[States]:
        """Of all tokens but the last, for each (task, prompt, response so far)."""
        prompts = self._prompts({task: prompt[:-1] for task, prompt, _ in rows})
        known = []
        for task, _, tokens in rows:
            entries = (self._get((task, *tokens[:length])) for length in range(len(tokens)))
            kept = [x for entry in takewhile(bool, entries) if entry for x in entry.states]
            known.append([*prompts[task], *kept])
        return self._batch.complete([[*prompt, *tokens][:-1] for _, prompt, tokens in rows], known)

    def _prompts(self, prompts: dict[int, Sequence[int]]) -> dict[int, States]:
        entries = {task: self._get((task, None)) for task in prompts}
        states = {task: entry.states for task, entry in entries.items() if entry}
        new = [task for task in prompts if task not in states]
        # The first goes alone, so that the others get the system prompt or examples from it.
        first = 0 if self._last_prompt[0] else 1
        for tasks in filter(None, (new[:first], new[first:])):
            sequences = [prompts[task] for task in tasks]
            found = self._batch.complete(sequences, list(map(self._shared_start, sequences)))
            found = [[torch.cat(each)] if each else [] for each in found]
            self._last_prompt = sequences[-1], found[-1]
            for task, each in zip(tasks, found, strict=True):
                states[task] = each
                self._put((task, None), _Entry(each))
        return states

    def _shared_start(self, prompt: Sequence[int]) -> States:
        last, states = self._last_prompt
        differing = (i for i, (a, b) in enumerate(zip(last, prompt, strict=False)) if a != b)
        shared = next(differing, len(prompt))
        return [piece[:shared] for piece in states]

    def _get(self, key: tuple[Any, ...]) -> _Entry | None:
        if key in self._entries:
            self._entries.move_to_end(key)
        return self._entries.get(key)

    def _put(self, key: tuple[Any, ...], entry: _Entry) -> None:
        if key not in self._entries:
            self._entries[key] = entry
            self._room -= entry.size
        while self._room < 0:
            self._room += self._entries.popitem(last=False)[1].size
