"""The probe for randomness: tells a model that repeats itself from a cache or a fixed seed.

Both give copies. At a high temperature a model's copies vanish, and those of a cache stay.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable

from passk_eval.models.server import faults
from passk_eval.models.server.faults import Fault, FaultKind

_SUSPICIOUS_COPIES = 3
_WATCHED_SAMPLES = 64
_FEWEST_TRIALS = 16
_TRIALS_PER_COPY = 5
_MOST_PROMPTS = 3
# Shorter answers can honestly all be the same, even at a high temperature.
_TELLING_CHARACTERS = 80


class RandomnessProbe:
    """It costs no request until half of some problem's samples are copies."""

    def __init__(self) -> None:
        self._texts: defaultdict[int, dict[int, int]] = defaultdict(dict)
        """By task and index, since a sample that is drawn again is no copy of itself."""
        self._probed: set[int] = set()
        self._probing = False
        self._passed = False

    async def watch(
        self, task: int, index: int, text: str, draw_hot: Callable[[int], Awaitable[str]]
    ) -> bool | None:
        """Take note of a sample. Returns whether the server is random, if a probe now tells.

        `draw_hot` takes a trial's number, and answers the task's prompt at a high temperature.
        """
        texts = self._texts[task]
        if self._is_over() or task in self._probed or len(texts) >= _WATCHED_SAMPLES:
            return None
        texts[index] = hash(text)
        samples = len(texts)
        copies = samples - len(set(texts.values()))
        if copies < max(_SUSPICIOUS_COPIES, samples / 2) or self._probing:
            return None
        self._probed.add(task)
        self._probing = True
        try:
            # No fewer trials than showed the copies, or a cache of many texts would pass.
            random = await _probe(max(samples, _FEWEST_TRIALS), draw_hot)
        finally:
            self._probing = False
        self._passed = bool(random)
        return random

    def _is_over(self) -> bool:
        return self._passed or len(self._probed) >= _MOST_PROMPTS


async def _probe(trials: int, draw_hot: Callable[[int], Awaitable[str]]) -> bool | None:
    texts: Counter[str] = Counter()
    for trial in range(3 * trials):
        try:
            text = await draw_hot(trial)
        except Fault as fault:
            if fault.kind is FaultKind.REFUSED:
                return None
            await asyncio.sleep(faults.FIRST_WAIT_SECONDS)
            continue
        texts[text] += 1
        if texts.total() - len(texts) > trials / _TRIALS_PER_COPY:
            if len(texts) == 1 and len(text) >= _TELLING_CHARACTERS:
                return False
            return None
        if texts.total() == trials:
            return True
    return None
