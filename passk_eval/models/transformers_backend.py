"""transformers, run once for each distinct prefix.

A row of the batch is a prefix together with all the samples that share it. Each of them draws its
own next token, and the row splits where they differ, so the distribution is that of sampling each
alone. `model.generate` is never called, and so no generation_config.json can reach it.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from passk_eval.models.batch import PREFILL_TOKENS, Batch, Prefixes
from passk_eval.models.engine import EngineSpec, Request, Sample, Task
from passk_eval.models.lora import apply_adapter
from passk_eval.models.tokenizer import Endings, load_tokenizer
from passk_eval.models.weights import load_model
from passk_eval.options import Sampling

_SPREAD_MARGIN = 1.3
_SMALL_BYTES = 2**30
"""Two such models fit any machine. A job's share of a larger memory is hard to know."""
_LOGIT_CELLS = 2**21
"""Logits are turned into tokens this many at a time, which keeps them in a CPU's cache."""
_SHORT = 12
"""The tokens at a response's start that are remembered, and for which its siblings wait."""
_LIKELY = 0.0005
"""A prefix with a smaller chance will hardly be met again."""
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@dataclass(slots=True)
class _Row:
    task: Task
    tokens: list[int]
    """Generated so far."""
    indexes: list[int]
    chance: float = 1.0

    def __len__(self) -> int:
        return len(self.task.token_ids) + len(self.tokens)


class TransformersEngine:
    # Its work grows with the rows in a batch, and a small request costs it little.
    eager = False

    def __init__(self, spec: EngineSpec) -> None:
        self.version = f"transformers {transformers.__version__}"
        self._spec = spec
        arguments = {k: v for k, v in spec.options.items() if k != "max_model_len"}
        self._device = torch.device(
            arguments.pop("device", "cuda" if torch.cuda.is_available() else "cpu")
        )
        self._max_rows = int(arguments.pop("max_num_seqs", 512))
        cache_bytes = arguments.pop("cache_bytes", None)
        self.capacity = max(4096, 2 * self._max_rows)
        self._model = self._load(arguments)
        with torch.inference_mode():
            self._batch = Batch(self._model, self._device)
        cache_bytes = int(cache_bytes or self._spare_bytes())
        self._cache_tokens = cache_bytes // self._batch.token_bytes
        # A step copies the cache about three times, and reads the weights once.
        self._cheap_padding = self._model.get_memory_footprint() // (3 * self._batch.token_bytes)
        small = self._model.get_memory_footprint() <= _SMALL_BYTES
        self.leaves_room = small and self._device.type == "cpu"
        self._prefixes = Prefixes(self._batch, cache_bytes // 4)
        tokenizer = load_tokenizer(spec.tokenizer, spec.trust_remote_code)
        self._endings = Endings(tokenizer, spec.end_tokens)
        self._asked: dict[int, _Row] = {}
        self._waiting: deque[_Row] = deque()
        self._rows: list[_Row] = []
        self._finished: list[Sample] = []
        # The last batch's samples and its most rows tell how far the next will split.
        self._batch_samples = self._peak_rows = 1

    def add(self, request: Request) -> None:
        row = self._asked.setdefault(request.task.number, _Row(request.task, [], []))
        row.indexes.extend(request.indexes)

    def busy(self) -> bool:
        return bool(self._rows or self._waiting or self._asked)

    def step(self) -> list[Sample]:
        with torch.inference_mode():
            self._follow_known_prefixes()
            if self._rows or self._waiting:
                logits = self._next_logits(self._admit())
                self._remember(logits)
                self._keep(*self._branch(self._rows, logits))
        return self._release()

    def _follow_known_prefixes(self) -> None:
        """New samples go as far as they can without the model."""
        rows, self._asked = list(self._asked.values()), {}
        unknown: list[_Row] = []
        while rows:
            found = [(row, self._prefixes.logits(row.task.number, row.tokens)) for row in rows]
            unknown += (row for row, logits in found if logits is None)
            known = [pair for pair in found if pair[1] is not None]
            rows = self._branch([row for row, _ in known], [logits for _, logits in known])[0]
        self._waiting.extend(sorted(unknown, key=lambda row: row.task.number))

    def _admit(self) -> list[_Row]:
        """Waiting rows that leave room to split. A running batch takes all of them, or none."""
        if self._rows and not (self._batch.portable and self._waiting):
            return []
        rows = list(self._rows)
        prompts: set[int] = set()
        samples = sum(len(row.indexes) for row in rows)
        width, tokens = max(map(len, rows), default=0), 0
        for row in self._waiting:
            shared = self._batch.portable and row.task.number in prompts
            tokens += len(row.tokens) if shared else len(row)
            width, more = max(width, len(row)), samples + len(row.indexes)
            if rows and (tokens > PREFILL_TOKENS or not self._has_room(more, len(rows) + 1, width)):
                break
            rows.append(row)
            prompts.add(row.task.number)
            samples = more
        count = len(rows) - len(self._rows)
        if not self._rows:
            self._batch_samples, self._peak_rows = samples, count
        elif count < len(self._waiting) or sum(width - len(x) for x in rows) > self._cheap_padding:
            return []
        else:
            self._batch_samples += sum(len(row.indexes) for row in self._waiting)
        return [self._waiting.popleft() for _ in range(count)]

    def _has_room(self, samples: int, rows: int, width: int) -> bool:
        spread = min(1.0, _SPREAD_MARGIN * self._peak_rows / self._batch_samples)
        return max(rows, samples * spread) <= self._row_limit(width)

    def _next_logits(self, new: list[_Row]) -> Any:
        self._rows += new
        if new and not self._batch.portable:
            return self._batch.start([[*row.task.token_ids, *row.tokens] for row in new])
        if new:
            prefixes = [(row.task.number, row.task.token_ids, row.tokens) for row in new]
            self._batch.join(self._prefixes.states(prefixes))
        return self._batch.advance([(row.tokens or row.task.token_ids)[-1] for row in self._rows])

    def _remember(self, logits: Any) -> None:
        rows = self._rows if self._batch.portable else ()
        likely = [i for i, r in enumerate(rows) if r.chance >= _LIKELY and len(r.tokens) <= _SHORT]
        for i, states in zip(
            likely, self._batch.last_states(likely) if likely else (), strict=True
        ):
            self._prefixes.keep(rows[i].task.number, rows[i].tokens, states, logits[i])

    def _branch(self, rows: list[_Row], logits: Sequence[Any]) -> tuple[list[_Row], list[int]]:
        """Draw every sample's next token. Returns the rows that go on, and each one's parent."""
        children: list[_Row] = []
        parents: list[int] = []
        if not rows:
            return children, parents
        chunk = max(1, _LOGIT_CELLS // len(logits[0])) if logits[0].is_cpu else 256
        for start in range(0, len(rows), chunk):
            end = start + chunk
            drawn = self._draw(rows[start:end], torch.stack(list(logits[start:end])))
            for (owner, token, chance), indexes in drawn.items():
                row = rows[start + owner]
                tokens = [*row.tokens, token]
                ending = self._endings.finish(row.task, tokens)
                if ending:
                    number = row.task.number
                    self._finished += (Sample(number, i, *ending, len(tokens)) for i in indexes)
                else:
                    children.append(_Row(row.task, tokens, indexes, row.chance * chance))
                    parents.append(start + owner)
        return children, parents

    def _draw(self, rows: list[_Row], logits: Any) -> dict[tuple[int, int, float], list[int]]:
        """The samples by their row, the token that they drew, and its chance."""
        owners = np.repeat(np.arange(len(rows)), [len(row.indexes) for row in rows])
        indexes = [index for row in rows for index in row.indexes]
        firsts = np.array([row.task.first_seed for row in rows], np.uint64)
        positions = np.array([len(row.tokens) for row in rows], np.uint64)
        quantiles = uniforms(firsts[owners] + np.array(indexes, np.uint64), positions[owners])
        sums = _cumulative(logits, [row.tokens for row in rows], self._spec.sampling)
        tokens, chances = _tokens_at(sums, owners, quantiles)
        branches: dict[tuple[int, int, float], list[int]] = {}
        keys = zip(owners.tolist(), tokens.tolist(), chances.tolist(), strict=True)
        for key, index in zip(keys, indexes, strict=True):
            branches.setdefault(key, []).append(index)
        return branches

    def _keep(self, children: list[_Row], parents: list[int]) -> None:
        """Go on with the rows that fit in memory. The rest wait, and are prefilled again."""
        limit = self._row_limit(self._batch.width + 1)
        self._peak_rows = max(self._peak_rows, len(children))
        self._waiting.extendleft(reversed(children[limit:]))
        self._rows = children[:limit]
        self._batch.keep(parents[:limit])

    def _release(self) -> list[Sample]:
        """A problem's short answers leave together, in order.

        The very shortest are mostly wrong. Seen alone, they would make the problem look hard, and
        more samples would be asked for than it needs.
        """
        rows = chain(self._rows, self._waiting) if self._finished else ()
        young = {row.task.number for row in rows if len(row.tokens) < _SHORT}
        done = sorted(each for each in self._finished if each.task not in young)
        self._finished = [each for each in self._finished if each.task in young]
        return done

    def _row_limit(self, width: int) -> int:
        return max(1, min(self._max_rows, self._cache_tokens // width))

    def _load(self, arguments: dict[str, Any]) -> Any:
        # Half precision is slow on most CPUs.
        arguments.setdefault("dtype", "float32" if self._device.type == "cpu" else "auto")
        model = load_model(self._spec, arguments)
        if self._spec.adapter:
            model = apply_adapter(model, self._spec.adapter)
        if "device_map" in arguments:
            self._device = model.device
            return model.eval()
        return model.to(self._device).eval()

    def _spare_bytes(self) -> int:
        if self._device.type != "cuda":
            return 2**31
        free = torch.cuda.mem_get_info(self._device)[0]
        return int(free * 0.6 * (self._spec.gpu_share or 1))


def uniforms(seeds: NDArray[np.uint64], positions: NDArray[np.uint64]) -> NDArray[np.float64]:
    """Value number `position` of the SplitMix64 stream of each seed, in [0, 1).

    No generator state is shared, so a draw does not depend on what else is in the batch.
    """
    bits = _mix(_mix(seeds) + (positions + np.uint64(1)) * _GOLDEN)
    return (bits >> np.uint64(11)) * 2.0**-53


def _cumulative(logits: Any, responses: Sequence[Sequence[int]], sampling: Sampling) -> Any:
    """Each row's running sum of token weights, after the response so far; in vLLM's order."""
    temperature, top_k, top_p = sampling.temperature, sampling.top_k, sampling.top_p
    # Apple's GPUs lack double precision.
    logits = (logits.cpu() if logits.is_mps else logits).float()
    if sampling.presence_penalty:
        present = np.zeros(logits.shape, bool)
        for row, tokens in zip(present, responses, strict=True):
            row[tokens] = True
        logits = logits - sampling.presence_penalty * torch.from_numpy(present).to(logits.device)
    top = logits.amax(-1, keepdim=True)
    if not torch.isfinite(top).all():
        raise FloatingPointError(
            "the model gave NaN or infinite logits. Check its weights, or try -E dtype=float32"
        )
    if temperature == 0:
        weights = torch.zeros_like(logits).scatter_(-1, logits.argmax(-1, keepdim=True), 1.0)
    else:
        weights = (logits - top).div_(temperature).exp_()
    if sampling.min_p:
        weights.masked_fill_(weights < sampling.min_p, 0.0)
    if 0 < top_k < weights.shape[-1]:
        weights.masked_fill_(weights < weights.topk(top_k).values[:, -1:], 0.0)
    if top_p < 1:
        ordered, order = weights.sort(descending=True)
        sums = ordered.cumsum(-1, dtype=torch.float64)
        weights.scatter_(-1, order, ordered * (sums - ordered < top_p * sums[:, -1:]))
    # Single precision would lose the rare tokens that a large k rests on.
    return weights.cumsum(-1, dtype=torch.float64)


def _tokens_at(
    sums: Any, rows: NDArray[np.int64], uniform: NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The token at each quantile of its row's distribution, and its chance. `rows` is sorted."""
    columns = np.arange(len(rows)) - np.searchsorted(rows, rows)
    grid = np.zeros((len(sums), columns.max() + 1))
    grid[rows, columns] = uniform
    totals = sums[:, -1:]
    tokens = torch.searchsorted(sums, torch.from_numpy(grid).to(sums.device) * totals, right=True)
    below = sums.gather(1, (tokens - 1).clamp(min=0)) * (tokens > 0)
    chances = (sums.gather(1, tokens) - below) / totals
    return tokens.cpu().numpy()[rows, columns], chances.cpu().numpy()[rows, columns]


def _mix(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))
